"""Cells as the categories or labels that a model knows."""

from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

from .._base.checks import Array
from .messages import listing, note
from .needs import known_classes
from .rows import Rows
from .spelling import finder, tidy


class Categories:
    """Reads a column as the labels or categories that a model knows: text, numbers or truths."""

    def __init__(self, known: Collection[Any]) -> None:
        self.known = [value for value in known if value is not None and value == value]
        self._missing = None if any(value is None for value in known) else np.nan
        self._numbers = {value: value for value in self.known if isinstance(value, Real | np.bool_)}
        self._find = finder(value for value in self.known if value not in self._numbers)
        self._digits = {str(value): value for value in self._numbers if not value % 1}
        self.has_known, self.n_unknown, self._has_respelt = False, 0, False

    def read(self, rows: Rows, name: str) -> tuple[Array, Array, Array]:
        """Each row's code, the object for each code, and the rows whose cell is unknown."""
        codes, cells = rows.distinct(name)
        numbers = np.full(len(cells), np.nan)
        if self._numbers:
            numbers[codes] = rows.parsed(name)[0]
        values, states = np.full(len(cells), self._missing, object), np.zeros(len(cells), np.int8)
        # pandas reads None as missing, so a model that lacks that category learnt it so.
        markers = {None, "None", *rows.notation.form.markers}
        for place, (cell, number) in enumerate(zip(cells, numbers.tolist(), strict=True)):
            found = [] if cell is None else self._find(cell)
            if name in rows.notation.verbatim:
                found = [each for each in found if tidy(each) == cell]
            if cell in markers and list(map(tidy, found)) != [cell]:
                continue
            if len(found) > 1:
                row = int((codes == place).argmax())
                rows.refuse(name, row, f"which could be {listing(found)}; mend it")
            if found and tidy(found[0]) != cell and not self._has_respelt:
                note(f"read {name!r} as the model spells it: {cell!r} as {str(found[0])!r}")
                self._has_respelt = True
            if not found and (number := self._digits.get(cell or "", number)) in self._numbers:
                found = [self._numbers[number]]
            values[place] = found[0] if found else cell if np.isnan(number) else number
            states[place] = 1 if found else -1
        unknown = np.flatnonzero((states < 0).take(codes) if states.min() < 0 else ())
        self.has_known |= bool(states.max() > 0)
        self.n_unknown += len(unknown)
        return codes, values, unknown


def could_be_labels(model: Any, rows: Rows, name: str) -> bool:
    classes = known_classes(model)
    if classes is None:
        return rows.is_numeric(name)
    return not len(Categories(classes).read(rows, name)[2])
