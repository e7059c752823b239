from typing import Any

from numpy.typing import NDArray

def to_words(values: NDArray[Any], words: NDArray[Any]) -> None: ...
def hash_rows(
    cells: NDArray[Any], keys: NDArray[Any], prints: NDArray[Any], n_threads: int
) -> None: ...
