from typing import Any

from numpy.typing import NDArray

def mix_cells(
    table: NDArray[Any],
    origins: NDArray[Any],
    picks: NDArray[Any],
    shares: NDArray[Any],
    is_free: NDArray[Any],
    mixed: NDArray[Any],
    n_threads: int,
) -> None: ...
