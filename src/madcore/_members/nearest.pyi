from typing import Any

from numpy.typing import NDArray

def nearest_points(
    points: NDArray[Any], queries: NDArray[Any], ranks: NDArray[Any], n_threads: int
) -> tuple[NDArray[Any], NDArray[Any]]: ...
