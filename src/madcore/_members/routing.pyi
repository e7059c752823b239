from typing import Any

from numpy.typing import NDArray

class Router:
    others: list[NDArray[Any]]
    is_sound: bool
    def __init__(self, trees: list[Any], n_features: int, width: int, n_threads: int) -> None: ...
    def run(self, cells: NDArray[Any], reached: NDArray[Any], n_threads: int) -> int: ...
