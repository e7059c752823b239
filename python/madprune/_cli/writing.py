"""Columns of answers as CSV, JSON or JSON Lines."""

import json
import re
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._base.checks import Array
from .messages import note
from .spelling import matches

# A spreadsheet would run these. It shows a lone sign or a signed number as it stands.
FORMULA = re.compile(r"(?![-+]([\d.,]+([eE][-+]?\d+)?)?\Z)\s*[-+=@]|[\t\r]")
MAY_NEED_ESCAPING = r'^[\pZ=+@-]|["\\,\x00-\x1f]'


class Writer:
    def __init__(self, stream: BinaryIO, style: str) -> None:
        self._stream, self._style, self._n_rows = stream, style, 0

    def write(self, columns: dict[str, pa.Array], positions: Array) -> None:
        """The positions that no row has get one of blanks."""
        is_csv, n_rows = self._style == "csv", positions[-1] + 1 - self._n_rows
        if not self._n_rows:
            self._names = self._texts(pa.array(list(columns))).to_pylist()
            self._stream.write(f"{','.join(self._names)}\n".encode() * is_csv)
        # Readers skip a blank line.
        blank = "null" if not is_csv else "" if len(columns) > 1 else '""'
        start, end = {"csv": ("", "\n"), "jsonl": ("{", "}\n"), "json": (",{", "}")}[self._style]

        def lines_of(*cells: pa.Array) -> pa.Array:
            parts: list[Any] = []
            for name, column in zip(self._names, cells, strict=True):
                parts += ["," if is_csv else f",{name}:", self._texts(column).fill_null(blank)]
            return pc.binary_join_element_wise(start + parts[0][1:], *parts[1:], end, "")

        first, *others = cells = list(columns.values())
        if n_rows > len(positions):
            rows = np.full(n_rows, -1)
            rows[positions - self._n_rows] = np.arange(len(positions))
            lines = lines_of(*(column.take(pa.array(rows, mask=rows < 0)) for column in cells))
        elif pa.types.is_dictionary(first.type) and not others:  # Labels alone make few lines.
            lines = lines_of(first.dictionary).take(first.indices)
        else:
            lines = lines_of(*cells)
        text = lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()].to_pybytes()
        self._stream.write(b"[" + text[1:] if self._style == "json" and not self._n_rows else text)
        self._stream.flush()
        self._n_rows += n_rows

    def finish(self) -> None:
        self._stream.write(b"]\n" * (self._style == "json"))

    def _texts(self, column: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(column.type):
            return self._texts(column.dictionary).take(column.indices)
        texts, is_csv = column.cast("string"), self._style == "csv"
        if pa.types.is_floating(column.type):
            values = column.to_numpy(False)
            is_whole = (values == np.floor(values)) & (np.abs(values) < 1e10)
            texts = pc.binary_join_element_wise(texts, pc.if_else(is_whole, ".0", ""), "")
            return pc.if_else(np.isfinite(values), texts, None)
        if pa.types.is_boolean(column.type) and is_csv:
            return pc.ascii_capitalize(texts)
        if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
            return texts
        is_odd = matches(texts, MAY_NEED_ESCAPING)
        escaped = list(map(_as_cell if is_csv else json.dumps, texts.filter(is_odd).to_pylist()))
        plain = texts if is_csv else pc.binary_join_element_wise('"', texts, '"', "")
        return (
            pc.replace_with_mask(plain, is_odd, pa.array(escaped, "string")) if escaped else plain
        )


def _as_cell(text: str) -> str:
    if FORMULA.match(text):
        note("put ' before text that a spreadsheet would run as a formula; --json leaves it as is")
        text = f"'{text}"
    return '"{}"'.format(text.replace('"', '""')) if re.search(r'[",\n\r]', text) else text
