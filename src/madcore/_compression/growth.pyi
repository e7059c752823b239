from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_BINS: int

class Grower:
    def __init__(
        self,
        bins: NDArray[np.uint8],
        n_bins: NDArray[np.int32],
        is_categorical: NDArray[np.bool_],
        directions: NDArray[np.int8],
    ) -> None: ...
    def improve(
        self,
        tasks: Sequence[
            tuple[
                tuple[NDArray[Any], ...], NDArray[np.int32], NDArray[np.float32], NDArray[np.int32]
            ]
        ],
        *,
        ridge: float,
        least_gain: float,
        more_nodes: int,
        n_threads: int,
    ) -> list[tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]]: ...
