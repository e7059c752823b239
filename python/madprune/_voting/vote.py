"""Voting and margins on arrays of members' predictions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from madcore._voting.margin import sum_over_members
from madcore.voting import average_scores, vote_labels

from .._base.blocks import is_dask, map_rows, row_blocks
from .._base.checks import Array, Floats, check_pool_size, check_weights
from .._base.threads import thread_count
from .labels import as_labels, encode, is_plain_integer, label_blocks, small_integers, unsigned
from .margin import check_predictions, hit_blocks

BLOCK_VOTES = 1 << 27
BLOCK_SCORES = 1 << 24


def vote(predictions: ArrayLike, weights: ArrayLike | None = None, *, axis: int = 0) -> Array:
    """The label with the most votes on each row; a tie goes to the first in sorted order.

    `predictions` is (n_members, n_rows) labels of any type, or the transpose with `axis=1`.
    `weights` is one nonnegative number a member. A Dask array gives a lazy Dask array.
    """
    labels = _members_first(as_labels(predictions, "predictions", 2), axis, "predictions")
    member_weights = uneven_weights(weights, labels.shape[0])
    if is_dask(labels):
        return map_rows(vote, labels, labels.dtype, member_weights)
    winners = np.empty(labels.shape[1], dtype=labels.dtype)
    if labels.size <= BLOCK_VOTES:
        _vote_block(labels, member_weights, winners)
    else:
        for rows in row_blocks(labels.shape[1], labels.shape[0], BLOCK_VOTES):
            _vote_block(labels[:, rows], member_weights, winners[rows])
    return winners


def _vote_block(labels: Array, weights: Floats | None, winners: Array) -> None:
    if is_plain_integer(labels) and _vote_integers(labels, weights, winners):
        return
    for rows in label_blocks(labels):
        classes, codes = None, small_integers(labels[:, rows])
        if codes is None:
            classes, codes = encode(labels[:, rows], "predictions")
        elected = np.empty(codes.shape[1], dtype=codes.dtype)
        _vote_integers(codes, weights, elected, 0 if classes is None else len(classes))
        winners[rows] = elected if classes is None else classes.take(elected)


def _vote_integers(
    labels: Array, weights: Floats | None, winners: Array, n_classes: int = 0
) -> bool:
    threads = thread_count(labels.nbytes * 0.03 if weights is None else labels.size * 0.2)
    signed = labels.dtype.kind == "i"
    return vote_labels(unsigned(labels), signed, weights, unsigned(winners), threads, n_classes)


def soft_vote(
    probabilities: ArrayLike, weights: ArrayLike | None = None, *, axis: int = 0
) -> Floats:
    """The weighted mean of (n_members, n_rows, n_classes) probabilities, in float64.

    With `axis=1` they are (n_rows, n_members, n_classes). A Dask array gives a lazy Dask array.
    """
    scores = _members_first(as_labels(probabilities, "probabilities", 3), axis, "probabilities")
    n_members, n_rows, n_classes = scores.shape
    member_weights = uneven_weights(weights, n_members)
    if scores.dtype.kind not in "biuf":
        raise ValueError(f"probabilities must be numbers, not {scores.dtype}")
    if is_dask(scores):
        return map_rows(soft_vote, scores, np.float64, member_weights)
    mean = np.empty((n_rows, n_classes))
    for rows in row_blocks(n_rows, n_members * n_classes, BLOCK_SCORES):
        block = scores[:, rows]
        if not (
            block.dtype in (np.float32, np.float64)
            and block.flags.aligned
            and block.strides[2] == block.itemsize
        ):
            block = np.array(block, dtype=np.float64, order="C")
        if not average_scores(block, member_weights, mean[rows], thread_count(block.nbytes * 0.05)):
            raise ValueError("probabilities contains NaN or infinity")
    return mean


def margins(predictions: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None) -> Floats:
    """For each row, the share of the vote that is right minus the share that is wrong.

    `predictions` is (n_members, n_rows) labels. The result lies in [-1, 1]. With more than two
    classes, a row can be won with a negative margin, because the wrong votes are split.
    """
    labels, truth = check_predictions(predictions, y)
    if is_dask(labels):
        raise ValueError("margins does not take Dask arrays; compute predictions first")
    member_weights = uneven_weights(weights, labels.shape[0])
    right = np.empty(labels.shape[1])
    for rows, bits in hit_blocks(labels, np.asarray(truth)):
        sum_over_members(bits, member_weights, right[rows], thread_count(bits.size * 4))
    # Summed in the kernel's order, so that a unanimous row comes to exactly 1.
    right /= labels.shape[0] if member_weights is None else member_weights.cumsum()[-1]
    right *= 2
    right -= 1
    return right


def _members_first(array: Array, axis: Any, name: str) -> Array:
    if axis not in (0, 1, -array.ndim, 1 - array.ndim):
        raise ValueError(f"axis must be 0 or 1, wherever the members are, not {axis!r}")
    if axis % array.ndim:
        array = array.swapaxes(0, 1)
    check_pool_size(array.shape[0], name)
    return array


def uneven_weights(weights: ArrayLike | None, n_members: int) -> Floats | None:
    """None where the weights are equal: counting is faster, and its ties are exact."""
    if weights is None:
        return None
    checked = check_weights(weights, n_members, "weights")
    return None if checked[0] == checked[-1] and (checked == checked[0]).all() else checked
