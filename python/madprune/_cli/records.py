"""The formats that name and type their own columns: Parquet and JSON."""

import json
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from .spelling import folded
from .text import whole_records

BATCH_CELLS = 2**20
Batches = Iterator[list[pa.Array]]


def read_parquet(path: Path) -> tuple[list[str], list[str], Batches]:
    """The names, those of them that were a pandas index, and the columns."""
    from pyarrow import parquet

    file = parquet.ParquetFile(path.open("rb"), buffer_size=2**20, pre_buffer=False)
    names, of_pandas = file.schema_arrow.names, file.schema_arrow.pandas_metadata or {}
    stored = of_pandas.get("index_columns", ())
    index = [name for name in names if name in stored or name.startswith("__index_level_")]
    batches = file.iter_batches(1 + BATCH_CELLS // (len(names) or 1))
    return names, index, (batch.columns for batch in batches)


def read_json(
    path: Path, pieces: Iterator[str], expected: Collection[str], may_omit: bool
) -> tuple[list[str], Batches]:
    """The fields of the first records, and the columns."""
    groups = filter(None, _records(path, pieces))
    first = next(groups, {})
    names = list(dict.fromkeys(chain.from_iterable(first.values())))
    present, wanted = set(map(folded, names)), set(map(folded, expected))
    names += [name for name in expected if may_omit and folded(name) not in present]
    needed = {name for name in names if not may_omit and (not wanted or folded(name) in wanted)}

    def columns(records: dict[int, dict[str, Any]]) -> list[pa.Array]:
        for number, record in records.items():
            if not record.keys() >= needed:
                raise ValueError(
                    f"record {number} of {path} lacks the field {min(needed - record.keys())!r}; "
                    "write null for a missing value, or pass --absent-is-missing"
                )
        return [_column([record.get(name) for record in records.values()]) for name in names]

    return names, map(columns, filter(None, chain([first], groups)))


def _records(path: Path, pieces: Iterator[str]) -> Iterator[dict[int, dict[str, Any]]]:
    """By their lines, or their places in a list."""
    start, count = next(pieces).removeprefix("\ufeff"), 0
    pieces, is_list = chain([start], pieces), start.lstrip().startswith("[")
    for text in ["".join(pieces)] if is_list else whole_records(pieces, _end_of_lines, path):
        records: dict[int, Any] = {}
        for line in [text] if is_list else text[:-1].split("\n"):
            count += 1
            try:
                if line.strip():
                    value = json.loads(line)
                    records.update(enumerate(value, 1) if is_list else [(count, value)])
            except (ValueError, RecursionError) as error:
                line_number = count + getattr(error, "lineno", 1) - 1
                cause = getattr(error, "msg", error)
                raise ValueError(
                    f"line {line_number} of {path} is no JSON record: {cause}"
                ) from None
        for number in (number for number, each in records.items() if type(each) is not dict):
            raise ValueError(f"record {number} of {path} is no JSON object")
        yield records


def _end_of_lines(text: str) -> int:
    return text.rfind("\n") + 1


def _column(values: list[Any]) -> pa.Array:
    """Values of mixed types become text, so that none changes its neighbours."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({str}, {bool}, {float}) or (kinds <= {int, float} and _fit(values, kinds)):
        return pa.array(values)
    return pa.array([v if v is None or type(v) is str else json.dumps(v) for v in values])


def _fit(numbers: list[Any], kinds: set[type]) -> bool:
    return max(map(abs, filter(None, numbers)), default=0) < 2 ** (53 if float in kinds else 63)
