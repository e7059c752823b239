"""The text of a file, a pipe or a sheet, a piece at a time."""

import codecs
import csv
import io
import json
import os
import select
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from .messages import listing, note
from .spelling import MISSING

COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PIECE_BYTES = 2**21
MAX_RECORD = 2**27


@dataclass(frozen=True)
class Format:
    """The flags that say how a file is written. None leaves it to the file."""

    delimiter: str | None = None
    header: bool | None = None
    totals: bool | None = None
    skip: int | None = None
    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    thousands: str = ""
    absent: bool = False
    missing: Iterable[str] = ()
    text: Iterable[str] = ()
    drop: Iterable[str] = ()
    unknown: Iterable[str] = ()

    @property
    def mark(self) -> str | None:
        """The decimal mark, if a flag gives it."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands)

    @property
    def markers(self) -> list[str]:
        return [*MISSING, *self.missing]


def pieces_of(path: Path, form: Format) -> Iterator[str]:
    """Every line ends in \\n, but a piece may end anywhere."""
    suffix, decoder = path.suffix.lower(), None
    if suffix in WORKBOOKS:
        yield _sheet(path, form)
        return
    opener = import_module(COMPRESSED.get(suffix, "io")).open
    with opener(sys.stdin.fileno() if str(path) == "-" else path, "rb") as stream:
        try:
            while chunk := _arrived(stream):
                encoding = form.encoding or json.detect_encoding(chunk)
                decoder = decoder or io.IncrementalNewlineDecoder(
                    codecs.getincrementaldecoder(encoding)(), translate=True
                )
                yield decoder.decode(chunk)
            yield decoder.decode(b"", final=True) if decoder else ""
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {getattr(error, 'encoding', 'such')} text; pass --encoding, such "
                "as cp1252 (gzip, Parquet and Excel files are known by their endings)"
            ) from None
        except Exception as error:  # Each decompressor has its own.
            raise ValueError(f"cannot read {path}: {error}") from error


def _arrived(stream: Any) -> bytes:
    """Of a pipe, what has come so far. One that comes in bulk gets a moment to refill."""
    if stream.seekable():
        return stream.read(PIECE_BYTES) + stream.readline(PIECE_BYTES)  # Saves cutting the text.
    # A Ctrl-C that came just before an endless wait would go unanswered.
    while os.name == "posix" and not select.select([stream], [], [], 0.2)[0]:
        pass
    gathered = bytearray(chunk := stream.read1(PIECE_BYTES))
    while os.name == "posix" and len(chunk) >= 4096 and len(gathered) < PIECE_BYTES:
        chunk = stream.read1(PIECE_BYTES) if select.select([stream], [], [], 0.02)[0] else b""
        gathered += chunk
    return bytes(gathered)


def whole_records(
    pieces: Iterable[str], end_of: Callable[[str], int], path: Path, width: int = 0
) -> Iterator[str]:
    """Cut again, where `end_of` says that the last whole record ends."""
    # Each column of a batch has a price, so a wide file needs longer ones.
    rest, least = "", min(width * PIECE_BYTES // 256 * path.is_file(), MAX_RECORD // 8)
    for piece in pieces:
        text = rest + piece
        end = end_of(text) if len(text) >= least else 0
        rest = text[end:]
        if len(rest) > MAX_RECORD:
            raise ValueError(f"{path} has a record over {MAX_RECORD >> 20} MiB; is a quote open?")
        if end:
            yield text[:end]
    if rest:
        rest = rest.removesuffix("\n") + "\n"
        if unclosed := rest[end_of(rest) :]:
            raise ValueError(f"{path} never closes a quote in the row {unclosed[:60]!r}")
        yield rest


def _sheet(path: Path, form: Format) -> str:
    """As CSV, since people lay a sheet out as they do a text file."""
    from python_calamine import CalamineError, CalamineWorkbook

    name = form.sheet
    try:
        with path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        names = [name] if name else book.sheet_names
        sheets = [book.get_sheet_by_name(each, load_merged_cells=False) for each in names]
    except CalamineError as error:
        raise ValueError(
            f"cannot read {path}{f' --sheet {name!r}' * bool(name)}: {error}"
        ) from None
    tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1]
    tables = tables or [sheet for sheet in sheets if sheet.height] or sheets[:1]
    if len(tables) > 1:
        raise ValueError(f"{path} has tables on {listing(t.name for t in tables)}; pass --sheet")
    if len(sheets) > 1:
        note(f"took the sheet {tables[0].name!r} of {path}")

    def written(cell: Any) -> Any:
        if type(cell) is not float:
            return getattr(cell, "value", cell)  # Of an error cell.
        text = repr(cell).removesuffix(".0")
        # A fourth decimal keeps it from being read as thousands.
        return (text + "0" * (text[-4:-3] == "." and "e" not in text)).replace(
            ".", form.mark or "."
        )

    rows = (map(written, row) for row in tables[0].to_python(preserve_errors=True))
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()
