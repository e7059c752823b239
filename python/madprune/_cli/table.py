"""A file's named columns, in batches of rows. Nothing is retyped without a word."""

import re
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from .delimited import Delimited
from .messages import counted, listing, naming, note
from .records import read_json, read_parquet
from .rows import Notation, Rows
from .spelling import finder, tidy
from .text import Format, pieces_of
from .totals import without_totals

PARQUET = (".parquet", ".pq")
JSON_START = re.compile(r'\ufeff?\s*(\[\s*)?\{\s*["}]')


class Table:
    """`first` holds the first rows, or all of them if `whole`. `expected` are a model's names."""

    def __init__(
        self, path: Path, form: Format, expected: Collection[str] = (), whole: bool = True
    ) -> None:
        self.path, self.form, self.is_json = path, form, False
        self.is_pipe = str(path) == "-" or not path.is_file()
        self._text: Delimited | None = None
        self.index: list[str] = []
        header, batches = self._open(expected)
        self.has_header = bool(header)
        is_local = self._text and self._text.delimiter != ","
        self.notation = Notation(path, form, has_usual_points=not is_local)
        self._batches = self._numbered(header, batches)
        if self._text and form.totals is not False:
            self._batches = without_totals(self._batches, form.totals, self.is_pipe)
        # A small file is then read to its end before anything is printed.
        start = list(islice(self._batches, None if whole else 1 if self.is_pipe else 2))
        if not start:
            raise ValueError(f"{path} holds no rows of data")
        self.first = Rows.joined(start) if whole else start[0]
        self._batches = chain(() if whole else start[1:], self._batches)
        # Stray separators make columns with neither a name nor a value.
        named = zip_longest(self.first.columns, header)
        used = [name for name, cell in named if cell or self.first.is_filled(name).any()]
        self.names = used if header else list(self.first.columns)[: int(used[-1])]
        self.notation.verbatim = self.found(form.text, "--text")
        self.open_ended = self.found(form.unknown, "--unknown")
        left_out = self.found(form.drop, "--drop").union(self.index)
        self.offered = [name for name in self.names if name not in left_out]
        if not self.offered:
            raise ValueError(f"--drop leaves no column of {path}")
        if whole:
            self._say_read(len(self.first), self.first)

    def batches(self, numbers: Collection[str]) -> Iterator[Rows]:
        """The columns `numbers` will be asked for as nothing else, which is faster."""
        rows: Rows | None = self.first
        n_rows, places = 0, {n for n, name in enumerate(self.first.columns) if name in numbers}
        with naming(self.path), ThreadPoolExecutor(1) as reader:
            while rows:
                # A thread that waited on a pipe would outlast Ctrl-C.
                ahead = n_rows and not self.is_pipe and reader.submit(next, self._batches, None)
                yield rows
                n_rows, last = n_rows + len(rows), rows
                if self._text:
                    self._text.number_places, self._text.decimal = places, self.notation.decimal
                rows = ahead.result() if ahead else next(self._batches, None)
        self._say_read(n_rows, last)

    def find(self, name: str, flag: str) -> str:
        """The column that a flag names, by its name or by its number from 1."""
        if len(found := finder(self.names)(tidy(name))) == 1:
            return found[0]
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return self.names[int(name) - 1]
        raise ValueError(f"{flag} {name!r} is none of {self.path}'s columns: {listing(self.names)}")

    def found(self, names: Iterable[str], flag: str) -> set[str]:
        return {self.find(name, flag) for name in names}

    def _open(self, expected: Collection[str]) -> tuple[list[str], Iterable[list[pa.Array]]]:
        path, form = self.path, self.form
        if path.suffix.lower() in PARQUET:
            names, self.index, batches = read_parquet(path)
            return names, batches
        pieces = filter(None, pieces_of(path, form))
        start = next(pieces, "")
        self.is_json = bool(JSON_START.match(start)) or path.suffix.lower() in (".jsonl", ".ndjson")
        if self.is_json:
            return read_json(path, chain([start], pieces), expected, form.absent)
        self._text = Delimited(path, form, chain([start], pieces), expected)
        return self._text.header, self._text

    def _numbered(self, header: list[str], batches: Iterable[list[pa.Array]]) -> Iterator[Rows]:
        """The rows that hold anything, each with its place among all."""
        n_rows, names = 0, _as_pandas_names(map(tidy, header))
        for columns in batches:
            names = names or [str(place + 1) for place in range(len(columns))]
            positions = np.arange(n_rows, n_rows := n_rows + len(columns[0]))
            rows = Rows(dict(zip(names, columns, strict=True)), positions, self.notation)
            if len(rows := rows if self.is_json else rows.not_empty(self.index)):
                yield rows

    def _say_read(self, n_rows: int, last: Rows) -> None:
        n_empty = last.positions[-1] + 1 - n_rows
        note(
            f"read {counted(n_rows, 'row')} and {counted(len(self.names), 'column')} from "
            f"{self.path}, {'with a' if self.has_header else 'without a'} header"
            + f", besides {counted(n_empty, 'empty row')}"
            * bool(n_empty)
        )


def _as_pandas_names(header: Iterable[str]) -> list[str]:
    """Blank and repeated names become what pandas makes of them, which is what models know."""
    names: dict[str, Any] = {}
    repeats: Counter[str] = Counter()
    for place, cell in enumerate(header):
        name = stem = cell or f"Unnamed: {place}"
        while name in names:
            repeats[stem] += 1
            name = f"{stem}.{repeats[stem]}"
        names[name] = None
    return list(names)


def open_table(arguments: Namespace, path: Path, *options: Any) -> Table:
    flags = {field.name: getattr(arguments, field.name) for field in fields(Format)}
    with naming(path):
        return Table(path, Format(**flags), *options)
