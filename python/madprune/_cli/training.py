"""Which of a table's columns can be learnt from, and as what."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from .._base.checks import Array
from .messages import counted, listing, note
from .rows import Rows
from .spelling import folded
from .table import Table

IDENTIFIER_NAME = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|uuid)|id[\W_].*|index|row.?(?:name|number)s?)"
    r"|.*[a-z](?:Id|ID)|Unnamed: 0"
)
# With fewer rows than this, values are often distinct, or in order, by chance.
MIN_ROWS_FOR_PATTERNS = 10
MAX_FRACTIONAL_LABELS = 20


def target_name(table: Table, target: str | None) -> str:
    if len(table.names) == 1:
        raise ValueError(
            f"{table.path} was read as one column, {table.names[0][:60]!r}; pass --delimiter, "
            "or mend lines that differ in their number of cells"
        )
    return table.offered[-1] if target is None else table.find(target, "--target")


def labelled_rows(labels: Array, table: Table, target: str) -> Array:
    labelled = np.flatnonzero(labels == labels)
    if not len(labelled):
        raise ValueError(f"{table.path} has no {target!r} in any row; pass another --target")
    if len(labelled) < len(labels):
        note(
            f"left out {counted(len(labels) - len(labelled), 'row')} with no value for {target!r} "
            f"(if NA or ? is a class, pass --text {target!r})"
        )
    return labelled


def training_data(table: Table, target: str | None, use: Iterable[str]) -> tuple[Any, Any]:
    """The labelled rows, without the columns that only name or date them."""
    import pandas as pd

    rows, target, wanted = table.first, target_name(table, target), table.found(use, "--use")
    table.notation.witnesses = [name for name in table.offered if rows.is_numeric(name)]
    features = {}
    for name in table.offered + [name for name in table.index if name in wanted]:
        if name != target and name not in wanted and (reason := why_no_feature(rows, name)):
            note(f"left out column {name!r}: {reason} (--use keeps it)")
        elif name != target:
            features[name] = (_finite if rows.is_meant_as_numbers(name) else _unified)(rows, name)
    if not features:
        raise ValueError(f"{table.path} has no column to learn from; --use keeps one left out")
    labels, classes = _labels(rows, target)
    labelled = labelled_rows(labels, table, target)
    X, y = pd.DataFrame(features).iloc[labelled], pd.Categorical(labels[labelled], classes)
    if not 2 <= len(y.categories) <= len(y) / 2:
        raise ValueError(
            f"the target {target!r} has {counted(len(y.categories), 'distinct value')} in "
            f"{counted(len(y), 'row')} of {table.path}; name the column of classes with --target"
        )
    texts = X.select_dtypes(exclude="number").columns
    note(
        f"target {target!r} has {len(y.categories)} classes; "
        f"{counted(X.shape[1] - len(texts), 'numeric feature')}"
        + (f", and as categories {listing(texts)}" if len(texts) else "")
        + f"; {counted(X.isna().to_numpy().sum(), 'missing cell')}"
    )
    return X, y


def why_no_feature(rows: Rows, name: str) -> str | None:
    """Row numbers and dates would give the label away in a file sorted by class."""
    if name in rows.notation.verbatim:
        return None
    if pa.types.is_nested(rows.columns[name].type):
        return "it holds lists or records"
    if rows.is_dates(name):
        return "it holds dates"
    numbers = rows.if_numeric(name)
    is_numeric, values = numbers is not None, rows.text(name) if numbers is None else numbers
    values = values[values == values]
    n_distinct = len(np.unique(values) if is_numeric else set(values))
    if len(values) < MIN_ROWS_FOR_PATTERNS or n_distinct <= len(rows) / 2:
        return None if len(values) else "it is empty"
    is_whole = is_numeric and (values == values.round()).all()
    if IDENTIFIER_NAME.fullmatch(name) and (is_whole or not is_numeric):
        return "it looks like an identifier"
    if not is_numeric:
        return None if rows.is_meant_as_numbers(name) else "nearly every row has its own text"
    is_run = (
        abs(np.sign(np.diff(values)).sum()) == n_distinct - 1 or np.ptp(values) == n_distinct - 1
    )
    return (
        "it looks like a row number" if is_whole and n_distinct == len(values) and is_run else None
    )


def _finite(rows: Rows, name: str) -> Array:
    values = rows.numbers(name)
    for row in np.flatnonzero(np.abs(values) > np.finfo(np.float32).max)[:1]:
        rows.refuse(name, row, "which is too large to train on; mend it, or see --missing")
    return values


def _unified(rows: Rows, name: str) -> Array:
    """The text, with one spelling for Paris and PARIS. Short codes may differ by case alone."""
    cells, firsts, usual = rows.text(name), dict[str, str](), {}
    for cell in dict.fromkeys(cells[cells == cells]) if name not in rows.notation.verbatim else ():
        usual[cell] = first = firsts.setdefault(key := folded(cell), cell)
        if first != cell and len(key) < 4 and key not in ("yes", "no"):
            cure = f"mend it, or if they differ pass --text {name!r}"
            rows.refuse(name, int((cells == cell).argmax()), f"beside {first!r}; {cure}")
    if merged := [cell for cell, first in usual.items() if cell != first]:
        note(f"read {listing(merged)} in column {name!r} as first spelt (--text keeps them apart)")
    return np.array([usual.get(cell, cell) for cell in cells], object)


def _labels(rows: Rows, target: str) -> tuple[Array, Array | None]:
    """As written, but one class for 1 and 1.0; and for numbers, the classes in their order."""
    if not rows.is_numeric(target):
        return _unified(rows, target), None
    text, numbers = rows.text(target), rows.numbers(target)
    distinct, firsts, codes = np.unique(numbers, return_index=True, return_inverse=True)
    spellings, is_class = np.where(np.isnan(distinct), np.nan, text[firsts]), ~np.isnan(distinct)
    if len(distinct) > MAX_FRACTIONAL_LABELS and (distinct != distinct.round())[is_class].any():
        cure = "evaluate compares classifiers, so name the column of classes with --target"
        rows.refuse(target, firsts[0], f"and holds measurements; {cure}")
    return spellings[codes], spellings[is_class]
