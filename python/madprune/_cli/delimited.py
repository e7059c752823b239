"""Find the table in delimited text, and have Arrow read it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from madcore._records.plain_text import count_lines, read_plain

from .messages import counted, listing, note
from .spelling import NUMERAL, folded, tidy
from .text import MAX_RECORD, WORKBOOKS, Format, whole_records

DELIMITERS = ",;\t|"
ROWS_FOR_LAYOUT, ROWS_FOR_HEADER = 100, 1000


class Delimited:
    def __init__(
        self, path: Path, form: Format, pieces: Iterator[str], expected: Collection[str]
    ) -> None:
        self._path, self._form, start = path, form, ""
        self._names = list(expected)
        self._expected = {folded(name) for name in expected if not NUMERAL.fullmatch(name)}
        while start.count("\n") < 2 + (form.skip or 0) and len(start) < MAX_RECORD:
            if (piece := next(pieces, None)) is None:
                break
            start += piece
        start = start.removeprefix("\ufeff").split("\n", form.skip or 0)[-1]
        if not start.strip():
            raise ValueError(f"{path} holds no rows of data")
        csv.field_size_limit(2 * MAX_RECORD)
        self.delimiter = (
            ","
            if path.suffix.lower() in WORKBOOKS
            else form.delimiter or self._find_delimiter(start)
        )
        rows = _rows(start, self.delimiter, ROWS_FOR_HEADER)
        self._width = _usual_width(rows.values())
        self.header, n_lines = self._find_header(rows)
        self._line = (form.skip or 0) + n_lines
        # Stops at a quote that opens a cell and never closes. Other quotes are plain text.
        edge = re.escape(self.delimiter)
        # The groups are atomic because early releases of Python 3.11 repeat others wrongly.
        self._closed = re.compile(rf'(?>[^"]+|(?<=[^{edge}\n])"|"(?>[^"]+|"")*+")*+')
        body = chain(["".join(start.split("\n", n_lines)[n_lines:])], pieces)
        self._texts = whole_records(body, self._end_of_records, path, self._width)
        self.number_places: Collection[int] = ()
        self._untidy: set[int] = set()
        self.decimal: str | None = None

    def __iter__(self) -> Iterator[list[pa.Array]]:
        for text in self._texts:
            data = text.encode()
            n_lines = count_lines(data)
            if not (columns := self._if_plain(data, n_lines)):
                columns = self._as_text(text, data)
                self._untidy.update(p for p in self.number_places if self._is_untidy(columns[p]))
            yield columns
            self._line += n_lines

    def _is_untidy(self, column: pa.Array) -> bool:
        """Truths or grouped digits in one column need not keep the others from the kernel."""
        cells = set(column[:ROWS_FOR_LAYOUT].to_pylist()).difference(self._form.markers)
        return not set("".join(cells)) <= set(f"0123456789eE+-{self.decimal or '.,'}")

    def _if_plain(self, data: bytes, n_rows: int) -> list[pa.Array] | None:
        """The columns that are known to hold numbers come as numbers."""
        if not self.number_places or len(data) < n_rows * self._width:
            return None
        is_number = bytes(
            p in self.number_places and p not in self._untidy for p in range(self._width)
        )
        numbers = np.empty((sum(is_number), n_rows))
        spans = np.empty((self._width - len(numbers), n_rows, 2), np.int32)
        markers = "".join(f"{marker}\n" for marker in self._form.markers).encode()
        marks = ord(self.delimiter), ord(self.decimal) if self.decimal else -1
        if not read_plain(data, *marks, markers, is_number, numbers, spans):
            return None
        # As offsets, the spans make a text of each cell, and of each stretch between two.
        view, cells = pa.py_buffer(data), pa.array(np.arange(0, 2 * n_rows, 2))
        texts = (pa.StringArray.from_buffers(2 * n_rows - 1, pa.py_buffer(s), view) for s in spans)
        kinds = (text.take(cells) for text in texts), map(pa.array, numbers)
        return [next(kinds[flag]) for flag in is_number]

    def _as_text(self, text: str, data: bytes) -> list[pa.Array]:
        misfits: list[Any] = []
        names = list(map(str, range(self._width)))
        reading = pa.csv.ReadOptions(
            use_threads=False, block_size=len(data) + 1, column_names=names
        )
        parsing = pa.csv.ParseOptions(delimiter=self.delimiter, ignore_empty_lines=self._width > 1)
        parsing.newlines_in_values = True
        parsing.invalid_row_handler = lambda row: misfits.append(row) or "skip"  # type: ignore[func-returns-value]
        converting = pa.csv.ConvertOptions(column_types=dict.fromkeys(names, "string"))
        table = pa.csv.read_csv(pa.py_buffer(data), reading, parsing, converting)
        for row in (row for row in misfits if row.text.strip()):
            line = self._line + 1 + text.count("\n", 0, f"\n{text}".find(f"\n{row.text}\n"))
            raise ValueError(
                f"line {line} of {self._path} has {counted(row.actual_columns, 'cell')}, not "
                f"{self._width}, between {self.delimiter!r}; mend it, or pass --delimiter"
            )
        return [column.combine_chunks() for column in table.columns]

    def _end_of_records(self, text: str) -> int:
        end = text.rfind("\n") + 1
        while '"' in text and (match := self._closed.match(text, 0, end)) and match.end() < end:
            end = text.rfind("\n", 0, match.end()) + 1
        return end

    def _find_delimiter(self, start: str) -> str:
        def merit(delimiter: str) -> tuple[int, int, int]:
            rows = _rows(start, delimiter, ROWS_FOR_LAYOUT).values()
            width = _usual_width(rows)
            fitting = [row for row in rows if len(row) == width > 1]
            # Split at its decimal commas, 1,5;2,5 is a row too, but its cells keep a separator.
            odd = [c for c in chain(*fitting[:9]) if set(c[:999]) & set(DELIMITERS)]
            n_odd = sum(not NUMERAL.fullmatch(cell) or "\t" in cell for cell in odd)
            return any(map(self._is_expected, fitting[:9])), len(fitting), -n_odd

        merits = {delimiter: merit(delimiter) for delimiter in DELIMITERS if delimiter in start}
        best = [
            each for each, value in merits.items() if value == max(merits.values()) and value[1]
        ]
        if len(best) > 1:
            raise ValueError(f"{listing(best)} both divide {self._path} evenly; pass --delimiter")
        return best[0] if best else ","

    def _is_expected(self, row: list[str]) -> bool:
        if len(row) > 2 and row == self._names:  # Even if they are numerals.
            return True
        return 2 * len(self._expected.intersection(map(folded, row))) > len(self._expected)

    def _find_header(self, rows: dict[tuple[int, int], list[str]]) -> tuple[list[str], int]:
        """The names, if any, and the lines that stand above the first row of data."""
        form, top = self._form, list(rows.values())[:ROWS_FOR_LAYOUT]
        # A spreadsheet pads its title to the table's width.
        filled = [sum(map(bool, row)) * (len(row) == self._width) for row in top]
        named = next((n for n, row in enumerate(top) if self._is_expected(row)), None)
        if form.skip is not None or form.header is False:
            first = 0
        elif named is not None:
            first = named
        else:
            first = next(n for n, count in enumerate(filled) if 2 * count >= max(filled))
        (above, below), row = list(rows)[first], top[first]
        body = [each for each in list(rows.values())[first + 1 :] if len(each) == len(row)]
        has_header = form.header
        if has_header is None and len(row) == self._width:
            has_header = first == named or _is_header(row, body, form.markers)
        if has_header is None or (has_header and len(row) != self._width):
            raise ValueError(
                f"line {(form.skip or 0) + above + 1} of {self._path} ({listing(row)}) "
                + ("could be names or data" if len(row) == self._width else "fits no row below it")
                + "; pass --header or --no-header, or --skip if it is a title"
            )
        if first and not has_header:
            raise ValueError(
                f"{self._path} starts with {counted(above, 'line')} unlike its rows, and no header "
                f"follows; pass --skip {above} if that is a title, or else --no-header"
            )
        if first:
            note(f"skipped {counted(above, 'line')} above the table in {self._path}")
        return (list(map(tidy, row)), below) if has_header else ([], 0)


def _rows(start: str, delimiter: str, most: int) -> dict[tuple[int, int], list[str]]:
    """The first that hold anything, by the lines before them and the lines up to their end."""
    reader = csv.reader(io.StringIO(start), delimiter=delimiter)
    read = [(0, []), *((reader.line_num, [c.strip() for c in row]) for row in islice(reader, most))]
    rows = {(above, below): row for (above, _), (below, row) in pairwise(read) if any(row)}
    return rows or {(0, 1): [""]}


def _usual_width(rows: Collection[list[str]]) -> int:
    """In a tie, the first row's."""
    return Counter(map(len, rows)).most_common(1)[0][0]


def _is_header(first: list[str], body: list[list[str]], markers: list[str]) -> bool | None:
    """None if in doubt: a wrong guess would lose a row, or take the names for one."""
    is_numeral = [bool(NUMERAL.fullmatch(cell)) for cell in first]
    digits = [int(cell) for cell in first if cell.isdecimal() and len(cell) < 9]
    counts_up = len(digits) > 2 and digits[0] < 2 and all(a + 1 == b for a, b in pairwise(digits))
    over_numbers, over_text, recurs = [], [], []
    for cell, numeral, column in zip(first, is_numeral, zip(*body, strict=True), strict=False):
        present = [each for each in column if each not in markers]
        if 2 * sum(bool(NUMERAL.fullmatch(each)) for each in present[:50]) > len(present[:50]):
            over_numbers.append(not numeral and cell not in markers)
        elif present:
            over_text.append(cell in present)
            recurs += [cell in present] * (4 * len(set(present)) < len(present))
    if counts_up:
        return True if any(over_numbers) or (over_text and all(is_numeral)) else None
    if any(over_numbers):
        return None if 2 * sum(is_numeral) > len(first) else True
    if not over_numbers:
        return None if any(over_text) else not any(is_numeral)
    return None if recurs and not any(recurs) else False
