"""What the commands say."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

MAX_LISTED = 8
# How the library's messages name what are flags here.
ARGUMENT = re.compile(
    r"\b(max_(?:loss|nodes|bytes|flash|features|cost)|n_members)\b"
    r"|\b(fresh|calibrate|unbounded|whole_codes|float32)=True"
)


@cache  # Each batch would say it again.
def note(text: str) -> None:
    clear = "\r\x1b[K" * sys.stderr.isatty()  # Of any status line.
    print(f"{clear}madprune:", " ".join(text.split("\n")), file=sys.stderr)


def in_flags(message: object) -> str:
    text = str(message).replace("validation=(X, y)", "--validation FILE")
    text = re.sub(r"call to_\w+\((\w+=True)\)", r"pass \1", text)
    text = text.replace("leave out y", "--drop the labels")
    return ARGUMENT.sub(lambda m: "--" + (m[1] or m[2]).removeprefix("n_").replace("_", "-"), text)


@contextmanager
def naming(path: object) -> Iterator[None]:
    """A library's error does not say which of the user's files it is about."""
    try:
        yield
    except ValueError as error:
        if re.search(rf"(?<!\S){re.escape(str(path))}(?![^\s:,;'])", str(error)):
            raise
        raise ValueError(f"{path}: {in_flags(error)}") from error


def print_json(value: object) -> None:
    """A score can be undefined, and JSON has no NaN."""
    print(json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=2))


def listing(things: Iterable[object]) -> str:
    """The first few, quoted so that no control character of a file reaches the terminal."""
    quoted = [repr(str(thing)[:60]) for thing in things]
    rest = len(quoted) - MAX_LISTED
    return ", ".join(quoted[:MAX_LISTED]) + (f" and {rest} more" if rest > 0 else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
