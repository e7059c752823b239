"""The caller's rows, as records or as columns, whatever held them."""

from collections.abc import Collection, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from madcore._records.reading import Reader

from ..._base.checks import Array, Floats
from ..._model.signature import Signature, column_names, respelled

# So few cells are sooner made objects than handed over in any other way.
FEW_ROWS = 256
MAX_NAMES_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Categorical:
    """A pandas column of that dtype, whose own codes a booster may ask for."""

    codes: Array
    dtype: Any

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice):
            return Categorical(self.codes[rows], self.dtype)
        return np.nan if self.codes[rows] < 0 else self.dtype.categories[self.codes[rows]]


@dataclass(frozen=True, eq=False)
class Texts:
    """The Arrow array inside a pandas column of text, in which a null is NaN."""

    chunks: Any

    def __len__(self) -> int:
        return len(self.chunks)

    def __getitem__(self, rows: Any) -> Any:
        return Texts(self.chunks[rows]) if isinstance(rows, slice) else self.chunks[rows].as_py()


def are_records(X: Any) -> bool:
    """A record, a list of them, or a dictionary of columns."""
    first = next((row for row in X if row is not None), None) if isinstance(X, list | tuple) else X
    return isinstance(first, Mapping) and not hasattr(type(first), "tocsr")


def open_table(
    X: Any, signature: Signature, needed: Collection[int], owner: str
) -> list[Any] | dict[int, Any]:
    """A list of dictionaries, or else each of the `needed` columns, for `read_column`."""
    names = signature.feature_names
    if hasattr(type(X), "tocsr"):
        raise ValueError(
            f"{owner} prepares its columns itself, so X cannot be a sparse matrix: "
            "end an ordinary Pipeline with the packed last step instead"
        )
    if hasattr(type(X), "columns"):
        return _frame_columns(X, signature, needed, owner)
    if isinstance(X, list | tuple) and not X:
        return []
    if not are_records(X):
        matrix = signature.check(X, _as_matrix, owner)
        return {column: matrix[:, column] for column in needed}
    if names is None:
        raise ValueError(
            f"{owner} was fitted without the names of its columns, so it takes rows by position "
            "and not records; fit it on a data frame"
        )
    if not isinstance(X, Mapping):
        return X if type(X) is list else list(X)
    X = as_record(X, signature)
    if not all(_is_column(X[names[column]]) for column in needed if names[column] in X):
        return [X]
    _check_present(X, names, needed)
    columns = {column: _as_column(X[names[column]]) for column in needed}
    lengths = {len(cells): names[column] for column, cells in columns.items()}
    if len(lengths) > 1:
        counts = " and ".join(f"{name!r} has {count}" for count, name in list(lengths.items())[:2])
        raise ValueError(f"the columns of X differ in their number of rows: {counts}")
    return columns


def as_record(record: Any, signature: Signature) -> Any:
    """Any mapping as a dictionary, whose keys are spelt as the model's names are."""
    if not isinstance(record, Mapping):
        return record
    if signature.matching != "position":
        return dict(record)
    return {respelled(key): value for key, value in record.items() if isinstance(key, str)} | {
        **record
    }


def _check_present(offered: Any, names: Sequence[str], needed: Collection[int]) -> None:
    if absent := [names[column] for column in needed if names[column] not in offered]:
        shown = ", ".join(map(repr, absent[:MAX_NAMES_SHOWN]))
        raise ValueError(
            f"X lacks the field{'s' * (len(absent) > 1)} {shown}"
            f"{', ...' * (len(absent) > MAX_NAMES_SHOWN)}, from row 0 on"
        )


def _is_column(value: Any) -> bool:
    if isinstance(value, str | bytes | Mapping | set | frozenset):
        return False
    return isinstance(value, Sized) and getattr(value, "ndim", 1) == 1


def _as_matrix(rows: Any) -> Any:
    """NumPy alone would turn numbers beside text into text."""
    return np.array(rows, dtype=object) if isinstance(rows, list | tuple) else np.asarray(rows)


def _as_column(cells: Any) -> Any:
    if isinstance(cells, list | tuple | np.ndarray | range | Categorical):
        return cells
    dtype = getattr(cells, "dtype", None)
    if isinstance(dtype, np.dtype):
        return cells.to_numpy() if hasattr(type(cells), "to_numpy") else np.asarray(cells)
    if hasattr(type(cells), "iloc") and dtype is not None:
        if dtype.name == "category":
            return Categorical(cells.array.codes, dtype)
        if len(cells) <= FEW_ROWS:
            return np.asarray(cells.array, dtype=object)
        if dtype.type is str:
            is_on_arrow = dtype.storage != "python"
            return Texts(cells.array.__arrow_array__()) if is_on_arrow else np.asarray(cells.array)
    import narwhals.stable.v2 as nw

    series = nw.from_native(cells, series_only=True, pass_through=True)
    if series is not cells:
        return series
    return cells.to_pylist() if hasattr(cells, "to_pylist") else list(cells)


def _frame_columns(
    X: Any, signature: Signature, needed: Collection[int], owner: str
) -> dict[int, Any]:
    names, offered = signature.feature_names, column_names(X, every=False)
    if names is None or offered is None:
        signature.check(X, lambda frame: frame, owner)
        places = {column: column for column in needed}
    else:
        found = {name: place for place, name in enumerate(offered)}
        _check_present(found, names, needed)
        places = {column: found[names[column]] for column in needed}
        if len(found) < len(offered) and any(offered.count(names[c]) > 1 for c in needed):
            raise ValueError("X has two columns of one name")
    return dict(zip(places, columns_of(X, places.values()), strict=True))


def columns_of(table: Any, places: Collection[int] | None = None) -> list[Any]:
    """Of a frame or a matrix: these, or all."""
    places = range(table.shape[1]) if places is None else places
    if isinstance(table, np.ndarray):
        return [table[:, place] for place in places]
    if hasattr(type(table), "iloc"):  # Narwhals would take four times as long over a small frame.
        if 2 * len(places) < table.shape[1]:
            return [_as_column(table.iloc[:, place]) for place in places]
        every = [column for _, column in table.items()]
        return [_as_column(every[place]) for place in places]
    import narwhals.stable.v2 as nw

    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        if not hasattr(table, "__arrow_c_stream__"):
            raise ValueError(f"cannot read a {type(table).__name__}: pass a table in memory")
        frame = nw.from_arrow(table, backend="pyarrow")
    labels = frame.columns
    return [frame.get_column(labels[place]) for place in places]


def holds_categories(column: Any) -> bool:
    """Text or categories, by its type if that tells."""
    if isinstance(column, np.ndarray):
        return column.dtype.kind in "OUT" and any(isinstance(cell, str) for cell in column)
    if isinstance(column, Categorical | Texts):
        return True
    import narwhals.stable.v2 as nw

    return column.dtype in (nw.String, nw.Categorical, nw.Enum)


def is_all_missing(column: Any) -> bool:
    reader, cells = Reader(()), np.empty(len(column))
    return read_column(reader, column, slice(None), cells) < 0 and bool(np.isnan(cells).all())


def is_small(dtype: Any) -> bool:
    """Whether NumPy would promote it to float32, beside that."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and np.can_cast(dtype, np.float32)


def read_column(reader: Reader, column: Any, rows: slice, out: Floats) -> int:
    """Returns the first of these rows that is of the wrong kind, or -1."""
    cells = column if len(column) == len(out) else column[rows]
    if isinstance(cells, Categorical):
        codes, categories = cells.codes, cells.dtype.categories
        if len(categories) <= len(out):
            known = np.full(len(categories) + 1, np.nan)
            if reader.read_objects(categories.tolist(), known[:-1]) < 0:
                known.take(codes, out=out, mode="wrap")
                return -1
        is_present = codes >= 0
        cells = np.full(len(out), np.nan, dtype=object)
        cells[is_present] = categories.take(codes[is_present]).tolist()
    elif isinstance(cells, Texts):
        if reader.read_arrow(cells.chunks.__arrow_c_stream__(), False, out):
            return -1
        cells = [np.nan if cell is None else cell for cell in cells.chunks.to_pylist()]
    elif hasattr(cells, "to_native"):
        is_text, native = not cells.dtype.is_numeric(), cells.to_native()
        is_arrow = hasattr(native, "__arrow_c_stream__") and not hasattr(type(native), "iloc")
        if is_text and is_arrow and reader.read_arrow(native.__arrow_c_stream__(), True, out):
            return -1
        cells = cells.to_list() if is_text or reader.has_long_integers else cells.to_numpy()
    if not isinstance(cells, np.ndarray):
        return reader.read_objects(list(cells), out)
    if cells.dtype.kind in "biuf" and not reader.has_long_integers:
        out[:] = cells
        return reader.read_numbers(out)
    if cells.dtype.kind in "mM":  # As objects, these would be integers.
        return 0
    return reader.read_objects(cells.tolist(), out)
