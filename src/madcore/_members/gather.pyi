from typing import Any

from numpy.typing import NDArray

def gather_rows(
    table: NDArray[Any], index: NDArray[Any], out: NDArray[Any], n_threads: int
) -> None: ...
def add_rows(
    table: NDArray[Any],
    index: NDArray[Any],
    weights: NDArray[Any],
    sums: NDArray[Any],
    n_threads: int,
) -> None: ...
