"""The reader of tidy text, against Python's csv module and float."""

import csv
import io
import re
from decimal import Decimal

import numpy as np
import pytest

from madcore._records.plain_text import count_lines, read_plain

NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,4})?")


def read(text, kinds, delimiter=",", decimal="."):
    data, n_rows = text.encode(), text.count("\n")
    assert count_lines(data) == n_rows
    numbers = np.empty((sum(kinds), n_rows))
    spans = np.empty((len(kinds) - sum(kinds), n_rows, 2), np.int32)
    marks = ord(delimiter), ord(decimal) if decimal else -1
    # An array of its own, so that the sanitizers see any read past the end.
    if not read_plain(
        np.array(list(data), np.uint8), *marks, b"\nNA\n", bytes(kinds), numbers, spans
    ):
        return None
    return numbers, [[data[start:stop].decode() for start, stop in column] for column in spans]


@pytest.mark.parametrize("form", ["{!r}", "{:.4f}", "{:.18e}", "{:.19g}", "{:.25f}", "{:.0f}"])
@pytest.mark.parametrize(("delimiter", "decimal"), [",.", ";,"])
def test_every_bit_is_floats(form, delimiter, decimal):
    random = np.random.default_rng(0)
    values = random.normal(size=4000) * 10.0 ** random.integers(-12, 24, 4000)
    cells = [form.format(value) for value in [*values.tolist(), -0.0, 5e-324, 1.7e308]]
    text = "".join(f"{cell}\n" for cell in cells).replace(".", decimal)
    assert read(text, [1], delimiter, decimal)[0].tobytes() == np.array(cells, float).tobytes()


def test_numbers_halfway_between_two_doubles():
    lows = np.random.default_rng(1).uniform(1, 10, 2000) * 10.0 ** (np.arange(2000) % 19)
    halves = [(Decimal(low) + Decimal(np.nextafter(low, np.inf))) / 2 for low in lows]
    cells = [f"{half:.{digits}e}" for half in halves for digits in (16, 17, 18)]
    assert read("\n".join([*cells, ""]), [1])[0][0].tolist() == list(map(float, cells))


def test_it_reads_as_csv_does_or_gives_up():
    random, n_read = np.random.default_rng(2), 0
    tokens = [*'1,,,"-.e é\n', "25", "NA", '"7"', "000", "+"]
    for _ in range(30_000):
        text = (
            "".join(tokens[n] for n in random.integers(len(tokens), size=random.integers(8))) + "\n"
        )
        if found := read(text, [1, 0]):
            numbers, texts = zip(*csv.reader(io.StringIO(text)), strict=True)
            assert all(cell in ("", "NA") or NUMBER.fullmatch(cell) for cell in numbers)
            expected = [float(cell) if cell not in ("", "NA") else np.nan for cell in numbers]
            np.testing.assert_array_equal(found[0][0], expected)
            assert found[1] == [list(texts)]
            n_read += 1
    assert n_read > 500


@pytest.mark.parametrize(
    "text", ["1,a\n,\n", "1,a\n, \n", "1.5,a\n", "1,a,b\n", "1\n", '1,"a""b"\n', "1,a"]
)
def test_it_gives_up(text):
    assert read(text, [1, 0], decimal=None) is None
