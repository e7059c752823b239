from typing import Any

from numpy.typing import NDArray

def read_plain(
    text: bytes,
    delimiter: int,
    decimal: int,
    markers: bytes,
    is_number: bytes,
    numbers: NDArray[Any],
    spans: NDArray[Any],
) -> bool: ...
def count_lines(text: bytes) -> int: ...
