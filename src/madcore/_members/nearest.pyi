from typing import Any

from numpy.typing import NDArray

def nearest_points(
    points: NDArray[Any], queries: NDArray[Any], count: int, n_threads: int
) -> tuple[NDArray[Any], NDArray[Any]]: ...
