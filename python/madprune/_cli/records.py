"""The formats that name and type their own columns: Parquet and JSON."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from .spelling import folded
from .text import whole_records

NULL_FIELD = re.compile(r'"([^"]*+)": ?null')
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
    start = next(pieces).removeprefix("\ufeff")
    pieces, is_list = chain([start], pieces), start.lstrip().startswith("[")
    texts = whole_records(pieces, _end_of_lines, path)
    if is_list or (may_omit and not expected):  # Then any record may bring a new field.
        texts = iter(["".join(pieces)])
    first, n_lines = dict[int, Any](), 0
    while not first and (text := next(texts, "")):
        first, n_lines = _records(path, text, n_lines, is_list), n_lines + text.count("\n")
    names = list(dict.fromkeys(chain.from_iterable(first.values())))
    present, wanted = set(map(folded, names)), set(map(folded, expected))
    names += [name for name in expected if may_omit and folded(name) not in present]
    needed = {name for name in names if not wanted or folded(name) in wanted}
    spelt = {folded(name): name for name in needed}
    respelt = lru_cache(2**16)(lambda key: spelt.get(folded(key), key))

    def columns_of(records: dict[int, Any]) -> list[pa.Array]:
        for number, record in records.items():
            if not record.keys() >= needed:
                record |= {respelt(key): value for key, value in record.items()} | record
            if not (may_omit or record.keys() >= needed):
                raise ValueError(
                    f"record {number} of {path} lacks the field {min(needed - record.keys())!r}; "
                    "write null for a missing value, or pass --absent-is-missing"
                )
        return [_column([record.get(name) for record in records.values()]) for name in names]

    def batches(n_lines: int) -> Batches:
        yield (columns := columns_of(first))
        for text in texts:
            schema = pa.schema(zip(names, (column.type for column in columns), strict=True))
            n_lines, above = n_lines + text.count("\n"), n_lines
            found = _as_before(text, schema)
            yield (columns := found or columns_of(_records(path, text, above, False)))

    return names, batches(n_lines) if names else iter(())


def _as_before(text: str, schema: pa.Schema) -> list[pa.Array] | None:
    """Arrow is several times faster, but fixes each type and takes an absent field for null."""
    from pyarrow.json import ParseOptions, read_json

    with suppress(pa.ArrowException):
        options = ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
        columns = read_json(pa.py_buffer(text.encode()), parse_options=options).columns
        n_nulls = sum(column.null_count for column in columns)
        written = Counter(NULL_FIELD.findall(text) if n_nulls else ())
        if all(written[n] == c.null_count for n, c in zip(schema.names, columns, strict=True)):
            return [column.combine_chunks() for column in columns]
    return None


def _records(path: Path, text: str, above: int, is_list: bool) -> dict[int, Any]:
    """By their lines, or their places in a list."""
    records: dict[int, Any] = {}
    for number, line in enumerate([text] if is_list else text.split("\n"), above + 1):
        try:
            if line.strip():
                value = json.loads(line)
                records.update(enumerate(value, 1) if is_list else [(number, value)])
        except (ValueError, RecursionError) as error:
            place, cause = number + getattr(error, "lineno", 1) - 1, getattr(error, "msg", error)
            raise ValueError(f"line {place} of {path} is no JSON record: {cause}") from None
    for number in (number for number, each in records.items() if type(each) is not dict):
        raise ValueError(f"record {number} of {path} is no JSON object")
    return records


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
