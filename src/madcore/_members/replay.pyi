from typing import Any

from numpy.typing import NDArray

def mark_draws(seeds: NDArray[Any], n_draws: int, seen: NDArray[Any], n_threads: int) -> None: ...
