"""A spreadsheet's last row may hold totals."""

import re
from collections.abc import Iterator

import numpy as np

from .messages import note
from .rows import Rows
from .spelling import NUMERAL

CAPTION = re.compile(r"(?i)\W*(?:(grand |sub-?)?(total[es]?|sum|summe|gesamt\w*)|average|mean)\W*")


def without_totals(
    batches: Iterator[Rows], has_totals: bool | None, is_pipe: bool
) -> Iterator[Rows]:
    """Only a row that is sure to be totals waits to see if it is the last, so a pipe flows."""
    first = last = None
    is_held = False
    for rows in batches:
        if last and is_held:
            yield last
        first, last = first or rows, rows.take(slice(-1, None))
        caption = _caption(last, first)
        is_held = has_totals or bool(caption and caption[2] and any(_signs_of_sums(last, first)))
        if len(rows) > is_held:
            yield rows.take(slice(-1)) if is_held else rows
    if first and last:
        where = f"data row {last.positions[0] + 1} of {last.notation.path}"
        signs = _signs_of_sums(last, first)
        if is_held:
            note(f"left out {where}, which holds totals")
        elif (caption and len(first) > 2 and not is_pipe) or sum(signs) >= max(len(signs), 2):
            raise ValueError(f"{where} looks like totals; pass --totals to drop it, or --no-totals")


def _caption(row: Rows, first: Rows) -> re.Match[str] | None:
    """A word such as Total, unless it is one of its column's categories."""
    for name, column in row.columns.items():
        found = isinstance(cell := column[0].as_py(), str) and CAPTION.fullmatch(cell[:99])
        if found and cell.strip() not in first.text(name)[first.positions < row.positions[0]]:
            return found
    return None


def _signs_of_sums(row: Rows, first: Rows) -> list[int]:
    """For each of its numbers: 2 if it is the sum of many, 1 if it may be a sum, or else 0.

    `first` may be only some of the rows above it.
    """
    cells = {name: str(column[0].as_py()).strip() for name, column in row.columns.items()}
    has_commas = any("," in cell for cell in cells.values()) or not row.notation.has_usual_points
    marks, is_above = (
        row.notation.decimal or ".,"[: 1 + has_commas],
        first.positions < row.positions[0],
    )

    def sign(name: str, mark: str) -> int:
        value, terms = row.parsed(name, mark)[0][0], first.parsed(name, mark)[0][is_above]
        terms = terms[np.isfinite(terms) & (terms != 0)]
        if len(terms) > 2 and abs(value - terms.sum()) < 1e-4 * abs(value):
            return 1 + (len(terms) >= 10)
        return int(len(terms) > 30 and abs(value) >= np.abs(terms).sum())

    return [max(sign(n, mark) for mark in marks) for n in cells if NUMERAL.fullmatch(cells[n])]
