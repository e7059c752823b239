"""A batch of a table's rows, whose columns are read as text, as numbers or as categories."""

import re
from collections.abc import Collection, Sequence
from itertools import product
from pathlib import Path
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._base.checks import Array, Floats
from .spelling import NUMERAL, matches, parsed, tidy
from .text import Format

MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = (
    r"(?i)^(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}"
    rf"|\d\d?[- .]+{MONTH}[- .,]+\d{{2,4}}|{MONTH}\.? \d\d?,? \d{{4}})(?:,?[ T]\d.*)?$"
)
# Fewer distinct numerals than this may be the codes of categories.
MANY_NUMERALS = 10


class Notation:
    """How one file writes its numbers, which all its batches learn together."""

    def __init__(self, path: Path, form: Format, has_usual_points: bool) -> None:
        if form.decimal == form.thousands:
            raise ValueError("--thousands and --decimal must differ")
        self.path, self.form, self.has_usual_points = path, form, has_usual_points
        self.decimal = form.mark
        self.verbatim: set[str] = set()
        # The columns whose cells may show the decimal mark.
        self.witnesses: Collection[str] = ()
        self.missing_numbers = [float(m) for m in form.missing if re.fullmatch(r"-?\d+\.?\d*", m)]


class Rows:
    def __init__(self, columns: dict[str, pa.Array], positions: Array, notation: Notation) -> None:
        # A position counts the empty rows before it.
        self.columns, self.positions, self.notation = columns, positions, notation
        self._parsed: dict[tuple[str, str], tuple[Floats, Array]] = {}

    @classmethod
    def joined(cls, batches: Sequence["Rows"]) -> "Rows":
        def column(name: str) -> pa.Array:
            is_mixed = len({rows.columns[name].type for rows in batches}) > 1
            return pa.concat_arrays(
                [r.cells(name) if is_mixed else r.columns[name] for r in batches]
            )

        positions = np.concatenate([rows.positions for rows in batches])
        return cls(
            {name: column(name) for name in batches[0].columns}, positions, batches[0].notation
        )

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: slice | Array) -> "Rows":
        columns = {
            n: c[rows] if isinstance(rows, slice) else c.take(rows) for n, c in self.columns.items()
        }
        return Rows(columns, self.positions[rows], self.notation)

    def is_filled(self, name: str) -> Array:
        if pa.types.is_string((column := self.columns[name]).type):
            return pc.binary_length(pc.utf8_trim_whitespace(column)).fill_null(0).to_numpy() > 0
        return column.is_valid().to_numpy(False)

    def not_empty(self, ignored: Collection[str]) -> "Rows":
        filled = np.zeros(len(self), bool)
        for name in self.columns:
            if name not in ignored and (filled := filled | self.is_filled(name)).all():
                return self
        return self.take(np.flatnonzero(filled))

    def cells(self, name: str) -> pa.Array:
        """The text as written, marks for missing values included."""
        try:
            cells = pc.utf8_trim_whitespace(self.columns[name].cast("string"))
        except pa.ArrowException:
            self.refuse(name, 0, "which is neither text nor a number; pass --drop")
        is_time = pa.types.is_timestamp(self.columns[name].type)
        return pc.replace_substring_regex(cells, r"\.0+$", "") if is_time else cells

    def as_written(self, name: str) -> pa.Array:
        """Numbers and truths keep the type that JSON or Parquet gave them."""
        kind = self.columns[name].type
        is_plain = pa.types.is_primitive(kind) and not pa.types.is_temporal(kind)
        return self.columns[name] if is_plain else self.cells(name)

    def distinct(self, name: str) -> tuple[Array, list[str | None]]:
        """For each row, its place in the list of the column's cells."""
        is_text = pa.types.is_string(self.columns[name].type)
        coded = (self.columns[name] if is_text else self.cells(name)).dictionary_encode("encode")
        return coded.indices.to_numpy(), [c and tidy(c) for c in coded.dictionary.to_pylist()]

    def text(self, name: str) -> Array:
        """Objects, with NaN where a cell is missing."""
        codes, cells = self.distinct(name)
        markers = () if name in self.notation.verbatim else self.notation.form.markers
        return np.array([c if c and c not in markers else np.nan for c in cells], object)[codes]

    def parsed(self, name: str, decimal: str | None = None) -> tuple[Floats, Array]:
        """Each cell's number or NaN, and whether it is a word."""
        column, form = self.columns[name], self.notation.form
        is_typed = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
        decimal = "." if pa.types.is_decimal(column.type) else decimal
        key = name, "" if is_typed else decimal or self.notation.decimal or self._decimal(name)
        if key not in self._parsed:
            if is_typed:
                found = column.to_numpy(False).astype(float, copy=False), np.zeros(len(self), bool)
            else:
                found = parsed(self.cells(name), key[1], form.thousands, form.markers)
            if marks := self.notation.missing_numbers:
                found = np.where(np.isin(found[0], marks), np.nan, found[0]), found[1]
            self._parsed[key] = found
        return self._parsed[key]

    def numbers(self, name: str) -> Floats:
        numbers, words = self.parsed(name)
        if words.any():
            self._refuse_word(name, int(words.argmax()))
        return numbers

    def if_numeric(self, name: str) -> Floats | None:
        """Its numbers, by whichever decimal mark fits. That settles nothing for the file."""
        marks = () if name in self.notation.verbatim else self.notation.decimal or ".,"
        readings = (self.parsed(name, mark) for mark in marks)
        return next((numbers for numbers, words in readings if not words.any()), None)

    def is_numeric(self, name: str) -> bool:
        return not pa.types.is_nested(self.columns[name].type) and self.if_numeric(name) is not None

    def narrowest_type(self, name: str) -> type:
        """That of a column of numbers, as it is written."""
        if pa.types.is_floating(self.columns[name].type):
            return float
        patterns = {bool: "(?i)^(true|false)$", int: r"^[-+]?\d+$"}
        return next((t for t in patterns if matches(self.cells(name), patterns[t]).all()), float)

    def is_dates(self, name: str) -> bool:
        n_dates = 0 if self.is_numeric(name) else matches(self.cells(name), DATE).sum()
        return n_dates > 0 and 2 * n_dates > self.parsed(name, ".")[1].sum()

    def is_meant_as_numbers(self, name: str) -> bool:
        """Even if some cells are no numbers. A dash, however common, makes no category."""
        if self.is_numeric(name) or name in self.notation.verbatim or self.is_dates(name):
            return self.is_numeric(name)
        codes, cells = self.distinct(name)
        counts, markers = np.bincount(codes), self.notation.form.markers
        numerals = np.array([bool(NUMERAL.fullmatch(cell or "")) for cell in cells])
        words = ~numerals & [c not in markers and any(map(str.isalnum, c or "")) for c in cells]
        is_varied = numerals.sum() > MANY_NUMERALS * max(words.sum(), 1)
        return is_varied or counts[numerals].sum() > counts[words].sum()

    def refuse(self, name: str, row: int, cause: str) -> NoReturn:
        cell, where = str(self.columns[name][row].as_py())[:60], self.positions[row] + 1
        raise ValueError(
            f"{self.notation.path}: column {name!r}, data row {where} has {cell!r}, {cause}"
        )

    def _refuse_word(self, name: str, row: int) -> NoReturn:
        cell = self.cells(name)[row].as_py()[:60]
        cure = f"mend it{', delete a row of units' * (row == 0)}, or pass --missing={cell!r}"
        if re.fullmatch(r"[-+]?\d*[.,][\d.,]*\d", cell):
            cure = "if the file mixes decimal marks mend it, or else see --decimal and --thousands"
        self.refuse(name, row, f"which is no number; {cure}; for categories, see --text")

    def _decimal(self, name: str) -> str:
        """The file's decimal mark, once a cell makes it matter. 5.358 alone could mean 5358."""
        notation, cells = self.notation, self.cells(name)
        is_marked = matches(cells, r"\d[.,]\d|^\W*[.,]\d")
        if not is_marked.any():
            return "."
        witnesses = product((self.take(slice(256)), self), [name, *notation.witnesses])
        for mark in filter(None, (rows._shown_decimal(each) for rows, each in witnesses)):
            notation.decimal = mark
            # Between commas, 1,2 may be a list: any point outweighs it.
            if mark == "." or not notation.has_usual_points:
                break
        if notation.decimal:
            return notation.decimal
        doubtful = is_marked & ~self.parsed(name, ".")[1]
        if not doubtful.any() or (notation.has_usual_points and not matches(cells, ",").any()):
            notation.decimal = "." if doubtful.any() else None
            return "."
        row = int(doubtful.argmax())
        mark = "." if "." in cells[row].as_py() else ","
        self.refuse(
            name, row, f"which can be read in two ways; pass --decimal {mark} or --thousands {mark}"
        )

    def _shown_decimal(self, name: str) -> str | None:
        if not matches(self.cells(name), "[.,]").any() or pa.types.is_floating(
            self.columns[name].type
        ):
            return None
        (points, no_point), (commas, no_comma) = (self.parsed(name, mark) for mark in ".,")
        if (no_point != no_comma).any():
            return "." if no_point.sum() <= no_comma.sum() else ","
        # Whatever writes 987 without decimals would not write 5,350 with a needless zero.
        is_grouped = (points == commas).any() and matches(self.cells(name), r",\d\d0$").any()
        return "." if is_grouped and self.notation.has_usual_points else None
