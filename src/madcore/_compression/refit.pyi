from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

PADDED_TO: int

class Loss(IntEnum):
    SQUARED = 0
    LOGISTIC = 1
    SOFTMAX = 2

_Leaves = NDArray[np.int32]
_Floats = NDArray[np.float32]

class Residuals:
    def __init__(
        self, loss: Loss, answers: _Floats, targets: _Floats, weights: _Floats, n_threads: int
    ) -> None: ...
    def pairs(
        self, leaves: _Leaves, values: _Floats, step: float, rows: _Leaves, factors: _Floats
    ) -> _Floats: ...
    def leaf_sums(
        self, leaves: _Leaves, values: _Floats, step: float, rivals: list[tuple[_Leaves, int]]
    ) -> list[_Floats]: ...
    def move(self, leaves: _Leaves, changes: _Floats) -> None: ...
