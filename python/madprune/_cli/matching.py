"""Give a fitted model a table's columns in the order and the types that it was trained on."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._serving.packed import PackedForest
from .._serving.runtime.tables import Categorical
from .categories import Categories, could_be_labels
from .messages import counted, in_flags, listing, note
from .needs import attribute, names_of, needs_pandas, reading_of
from .rows import Rows
from .spelling import finder, tidy
from .table import Table
from .training import why_no_feature

# One record of a pipe may well hold a new category. So many in a row are a mistake.
MAX_UNKNOWN_RECORDS = 100


class Feed:
    """Makes a model's X from each batch of a table. `others` must be able to read it too."""

    def __init__(self, model: Any, table: Table, target: str | None, *others: Any) -> None:
        self.model, self.table, self._names = model, table, names_of(model)
        offered = [name for name in table.offered if name != target]
        width = attribute(model, "n_features_in_") or len(offered)
        chains, self._own, texts = reading_of(model, width)
        for other in (each for each in others if attribute(each, "n_features_in_") == width):
            chains = [*chains, *reading_of(other, width)[0]]
        read = {chain.column for chain in chains}
        are_packed = all(isinstance(each, PackedForest) for each in (model, *others))
        wanted = sorted(read) if are_packed else range(width)
        if self._names and table.has_header:
            self.columns = self._by_name(wanted, offered, target)
        else:
            by_position = self._by_position(width, offered, may_hold_target=target is None)
            self.columns = {place: by_position[place] for place in wanted}
        known = {place: list(values) for place, values in self._own.items() if place in read}
        for chain in {(c.column, id(c.categories)): c for c in chains if c.categories}.values():
            known.setdefault(chain.column, []).extend(chain.categories or ())
        self._width, self._categories = width, {p: Categories(v) for p, v in known.items()}
        plain = {p: n for p, n in self.columns.items() if p in read and p not in known}
        rows, verbatim = table.first, table.notation.verbatim
        # CatBoost keeps only hashes of its categories, and hashes a truth as a number.
        hashed = {plain[place] for place in texts or ()}
        truths = {name for name in hashed if rows.narrowest_type(name) is bool}
        if hashed:
            note(f"the model lists no categories, so {listing(sorted(hashed))} go unchecked")
        table.notation.witnesses = [
            name
            for name in plain.values()
            if (rows.is_meant_as_numbers(name) if texts is None else name not in hashed - truths)
            and (are_packed or name not in verbatim)
        ]
        self.numbers = set(table.notation.witnesses)
        # A step of the user's own may need whole numbers and truths as pandas would give them.
        self._types = {
            n: rows.narrowest_type(n) for n in (self.numbers if texts is None else truths)
        }
        self._needs_pandas = needs_pandas(model)

    def __call__(self, rows: Rows, as_frame: bool = False) -> Any:
        columns = {place: self._column(rows, place, name) for place, name in self.columns.items()}
        blanks = {is_own: np.full(len(rows), np.nan if is_own else 0.0) for is_own in (False, True)}
        cells = [columns.get(place, blanks[place in self._own]) for place in range(self._width)]
        as_frame |= self._needs_pandas
        if self._names and not as_frame:
            return dict(zip(self._names, cells, strict=True))
        cells = [c.dtype.categories[c.codes] if isinstance(c, Categorical) else c for c in cells]
        if not as_frame:
            return np.array(cells).T
        import pandas as pd

        series = [pd.Series(column, dtype=column.dtype) for column in cells]
        for place, categories in self._categories.items():
            if place in self._own:
                listed = dict.fromkeys([*categories.known, *series[place].dropna().unique()])
                series[place] = pd.Categorical(series[place], list(listed))
            elif not any(isinstance(value, str) for value in categories.known):
                series[place] = series[place].infer_objects()
        frame = pd.DataFrame(dict(zip(self._names or range(self._width), series, strict=True)))
        return frame if self._names or self._own else frame.to_numpy()

    @contextmanager
    def blaming(self, rows: Rows) -> Iterator[None]:
        """Where the model itself refuses a row, say which of the file's it is."""
        try:
            yield
        except ValueError as error:
            is_fitted = hasattr(self.model, "predict") and not isinstance(error, AttributeError)
            if not (cause := is_fitted and self._refusal(rows)):
                of_file = re.sub(r"^X(?= )", lambda _: str(self.table.path), in_flags(error))
                raise ValueError(of_file) from error
            while len(rows) > 1:
                halves = rows.take(slice(len(rows) // 2)), rows.take(slice(len(rows) // 2, None))
                rows = halves[0] if self._refusal(halves[0]) else halves[1]
            cause = (self._refusal(rows) or cause).partition("\n")[0].removeprefix("in row 0, ")
            odd = [
                n for n in rows.columns if n in self.numbers and not abs(rows.numbers(n)[0]) < 3e38
            ]
            raise ValueError(
                f"{self.table.path}, data row {rows.positions[0] + 1}: {cause}"
                + f" (see column {listing(odd)})" * bool(odd)
            ) from error

    def _refusal(self, rows: Rows) -> str | None:
        try:
            self.model.predict(self(rows))
        except ValueError as error:
            return str(error)
        return None

    def _column(self, rows: Rows, place: int, name: str) -> Any:
        if place not in self._categories:
            values = rows.numbers(name) if name in self.numbers else rows.text(name)
            with np.errstate(invalid="ignore"):
                typed = values.astype(self._types[name]) if name in self._types else values
            return typed if typed is values or (typed == values).all() else values
        categories, table = self._categories[place], self.table
        was_clean = not categories.n_unknown
        codes, values, unknown = categories.read(rows, name)
        if len(unknown) and name not in table.open_ended:
            patience = MAX_UNKNOWN_RECORDS if table.is_json and table.is_pipe else 0
            if categories.known and not categories.has_known and categories.n_unknown > patience:
                cure = f"if all are new categories, pass --unknown {name!r}"
                cause = f"and none that the model knows: {listing(categories.known)}"
                rows.refuse(name, unknown[0], f"{cause}; {cure}")
            if was_clean:
                new = listing(dict.fromkeys(values[codes[unknown]]))
                note(f"the model does not know {new} in column {name!r}")
        return Categorical(codes, SimpleNamespace(categories=values))

    def _by_name(
        self, wanted: Sequence[int], offered: list[str], target: str | None
    ) -> dict[int, str]:
        table, exact = self.table, set(map(tidy, self._names))
        candidates = [*offered, *table.index, *filter(None, [target])]
        find = finder(candidates)
        columns, lacking = {}, []
        for place in wanted:
            name = tidy(self._names[place])
            found = [each for each in find(name) if each == name or each not in exact]
            columns[place] = found[0] if len(found) == 1 else name
            lacking += [name] * (len(found) != 1)
        if lacking or len(set(columns.values())) < len(columns):
            raise ValueError(
                f"{table.path} lacks columns that the model needs: "
                f"{listing(lacking or self._names)}; it has {listing(offered)}"
            )
        if target in columns.values():
            raise ValueError(
                f"{target!r} is one of the model's inputs; name the labels with --target"
            )
        if unused := sorted(set(offered).difference(columns.values())):
            note(f"the model does not read {listing(unused)}")
        return columns

    def _by_position(self, width: int, columns: list[str], may_hold_target: bool) -> list[str]:
        rows = self.table.first
        is_one_over = may_hold_target and len(columns) == width + 1
        # The one too many might be the first: an identifier or a date.
        if (
            is_one_over
            and could_be_labels(self.model, rows, columns[-1])
            and not why_no_feature(rows, columns[0])
        ):
            note(f"took the last column, {columns[-1]!r}, for the target")
            return columns[:-1]
        if len(columns) != width:
            raise ValueError(
                f"the model takes {counted(width, 'column')} by position, but {self.table.path} "
                f"offers {len(columns):,}: {listing(columns)}; see --drop and --target"
            )
        return columns
