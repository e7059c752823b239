"""Which spellings stand for the same name, category or number."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._base.checks import Array, Floats

MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
# For each decimal mark, what may group the digits.
GROUPERS = {".": "[, '’]", ",": "[. '’]"}
NUMBERS = {
    mark: rf"^[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:{group}\d\d\d?)*{group}\d{{3}})(?:[{mark}]\d*)?"
    rf"|[{mark}]\d+)(?:e[-+]?\d+)?$|^[-+]?(?:inf|infinity|nan)$"
    for mark, group in GROUPERS.items()
}
REWRITES = {"−": "-", r"^([-+]?)[$€£¥] ?| ?[$€£¥]$": r"\1", "^true$": "1", "^false$": "0"}
# What someone meant as a number, even with a unit, brackets or odd grouping.
NUMERAL = re.compile(
    r"[-+−($€£¥ ']*[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?(?:[-%)$€£¥]|(?<=\s)[^\W\d]{1,3})?"
)


def tidy(value: object) -> str:
    """Texts that look alike are alike."""
    return unicodedata.normalize("NFC", str(value).replace("\N{NO-BREAK SPACE}", " ")).strip()


def folded(value: object) -> str:
    """Without case, width, spacing, quotes or a final point. LightGBM stores _ for a space."""
    text = unicodedata.normalize("NFKC", str(value)).casefold()
    return re.sub(r"[\s_\0\u200b\ufeff]+", " ", text).strip(' "').removesuffix(".")


def finder(known: Iterable[Any]) -> Callable[[str], list[Any]]:
    """Gives the known value that a text spells, or else all those that it nearly spells."""
    exact, alike = {tidy(value): value for value in known}, defaultdict(list)
    for text, value in exact.items():
        alike[folded(text)].append(value)
    return lambda text: [exact[text]] if text in exact else alike.get(folded(text), [])


def matches(cells: pa.Array, pattern: str) -> Array:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(False)


def parsed(
    cells: pa.Array, decimal: str, thousands: str, markers: list[str]
) -> tuple[Floats, Array]:
    """Each cell's number or NaN, and whether it is a word: neither a number nor missing."""
    missing = pa.array(markers)
    cells = pc.if_else(pc.is_in(cells, missing), None, cells)
    with suppress(pa.ArrowInvalid):
        if decimal == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
            plain = cells if decimal == "." else pc.replace_substring(cells, decimal, ".")
            plain[:64].cast("f8")  # Arrow is slow to refuse a whole column of words.
            return plain.cast("f8").to_numpy(False), np.zeros(len(cells), bool)
    coded = cells.dictionary_encode("encode")
    texts = pc.utf8_trim_whitespace(pc.utf8_normalize(coded.dictionary, "NFKC"))
    texts = pc.utf8_lower(pc.if_else(pc.is_in(texts, missing), None, texts))
    for old, new in (REWRITES | ({re.escape(thousands): ""} if thousands else {})).items():
        texts = pc.replace_substring_regex(texts, old, new)
    fits = matches(texts, NUMBERS[decimal])
    digits = pc.replace_substring_regex(pc.if_else(fits, texts, None), GROUPERS[decimal], "")
    numbers = pc.replace_substring(digits, decimal, ".").cast("f8").to_numpy(False)
    codes = coded.indices.to_numpy()
    return numbers[codes], (texts.is_valid().to_numpy(False) & ~fits)[codes]
