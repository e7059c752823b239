import numpy as np
from numpy.typing import NDArray

def subtree_sums(parents: NDArray[np.int32], sums: NDArray[np.float32]) -> None: ...
def split_gains(
    parents: NDArray[np.int32], sums: NDArray[np.float32], ridge: float
) -> NDArray[np.float64]: ...
def split_prices(
    parents: NDArray[np.int32], gains: NDArray[np.float64], costs: NDArray[np.float64]
) -> NDArray[np.float64]: ...
def solve_values(
    parents: NDArray[np.int32], splits: NDArray[np.bool_], sums: NDArray[np.float32], ridge: float
) -> NDArray[np.float32]: ...
def make_monotonic(
    parents: NDArray[np.int32],
    splits: NDArray[np.bool_],
    sides: NDArray[np.int8],
    sums: NDArray[np.float32],
    values: NDArray[np.float32],
) -> None: ...
def subtree_ranges(
    parents: NDArray[np.int32], values: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
def make_sparse(
    parents: NDArray[np.int32],
    splits: NDArray[np.bool_],
    sums: NDArray[np.float32],
    values: NDArray[np.float32],
    n_classes: int,
    n_kept: int,
) -> None: ...
def shrink_values(
    parents: NDArray[np.int32],
    values: NDArray[np.float64],
    counts: NDArray[np.float64],
    strength: float,
) -> NDArray[np.float64]: ...
