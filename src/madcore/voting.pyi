from typing import Any

from numpy.typing import NDArray

def vote_labels(
    labels: NDArray[Any],
    signed: bool,
    weights: NDArray[Any] | None,
    winners: NDArray[Any],
    n_threads: int,
    n_classes: int = 0,
) -> bool: ...
def average_scores(
    scores: NDArray[Any], weights: NDArray[Any] | None, mean: NDArray[Any], n_threads: int
) -> bool: ...
