"""The margin matrix D, +1 where a member is right and -1 where it is wrong, held as bits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from madcore._voting.gram import add_differences, mirror, weigh_differences, zero_square
from madcore._voting.margin import count_bits, pack_hits, sum_over_rows

from .._base.blocks import row_blocks
from .._base.checks import Array, Floats, check_paired_pool, check_pool_size, contiguous
from .._base.threads import thread_count
from .labels import (
    as_labels,
    encode,
    is_plain_integer,
    label_blocks,
    places_in,
    small_integers,
    unsigned,
)

BLOCK_VOTES = 1 << 24
BLOCK_PAIRS = 1 << 39
BLOCK_WEIGHED_PAIRS = 1 << 33
# A quarter of the rows that the Gram kernel takes at once.
ROW_MULTIPLE = 4032
# Rows of one weight are counted together, while there are this many of them on average,
# and enough members to repay the sorting.
MIN_ROWS_PER_WEIGHT = 256
MIN_GROUPED_MEMBERS = 100


def check_predictions(
    predictions: ArrayLike, y: ArrayLike, ndim: int | tuple[int, ...] = 2
) -> tuple[Array, Array]:
    labels, truth = as_labels(predictions, "predictions", ndim), as_labels(y, "y", 1)
    check_pool_size(labels.shape[0], "predictions")
    if math.isnan(labels.size + truth.size):
        raise ValueError("predictions or y has chunks of unknown size; call compute_chunk_sizes()")
    if len(truth) != labels.shape[1]:
        raise ValueError(
            f"y has {len(truth)} rows, but predictions has {labels.shape[1]}: "
            "its members belong on the first axis, and its rows on the second"
        )
    return labels, truth


def hit_bits(labels: Array, truth: Array) -> Array:
    """(members, words) bits, set where integer labels equal a truth of the same type."""
    bits = np.empty((labels.shape[0], -(-labels.shape[1] // 64)), dtype=np.uint64)
    truth = contiguous(truth)
    pack_hits(unsigned(labels), unsigned(truth), bits, thread_count(labels.nbytes * 0.05))
    return bits


def voters(labels: Array, label: int) -> Array:
    """Bits set where a member gives this label; for a mask, where it is true."""
    return hit_bits(labels, np.full(labels.shape[1], label, dtype=labels.dtype))


def unpack_bits(bits: Array, n_rows: int) -> Array:
    return np.unpackbits(bits.view(np.uint8), axis=-1, count=n_rows, bitorder="little").view(bool)


def hit_blocks(labels: Array, y: Array) -> Iterator[tuple[slice, Array]]:
    """`hit_bits` for labels of any type, a block of rows at a time."""
    n_members = labels.shape[0]
    budget = min(BLOCK_VOTES, BLOCK_PAIRS // n_members)
    for rows in row_blocks(labels.shape[1], n_members, budget, ROW_MULTIPLE):
        yield rows, _hits(labels[:, rows], y[rows])


def _hits(labels: Array, y: Array) -> Array:
    bits = _integer_hits(labels, y) if is_plain_integer(labels) else None
    if bits is None:
        parts = [_other_hits(labels[:, rows], y[rows]) for rows in label_blocks(labels, 64)]
        bits = np.concatenate(parts, axis=1)
    return bits


def _integer_hits(labels: Array | None, y: Array) -> Array | None:
    """None unless the truth converts to the labels' type without loss."""
    integers = y if y.dtype.kind in "biu" else small_integers(y)
    if labels is None or integers is None:
        return None
    truth = integers.astype(labels.dtype)
    return hit_bits(labels, truth) if (truth == integers).all() else None


def _other_hits(labels: Array, y: Array) -> Array:
    bits = _integer_hits(small_integers(labels), y)
    if bits is not None:
        return bits
    classes, codes = encode(labels, "predictions")
    truth = places_in(classes, y, "y")
    return hit_bits(codes.astype(truth.dtype, copy=False), truth)


def weigh_hits(bits: Array, values: Floats | None) -> Floats:
    """For each member, the sum of `values` over the rows where it is right; their count if None."""
    sums = np.empty(len(bits))
    if values is None:
        count_bits(contiguous(bits), sums, thread_count(bits.size * 0.2))
    else:
        sum_over_rows(bits, contiguous(values, np.float64), sums, thread_count(bits.size * 4))
    return sums


@dataclass(frozen=True)
class MarginSums:
    """DᵀD, Dᵀ1 and 1ᵀ1, with rows weighted. Those of separate blocks of rows add up."""

    gram: Floats
    totals: Floats
    weight: float

    def __add__(self, other: "MarginSums") -> "MarginSums":
        return MarginSums(
            self.gram + other.gram, self.totals + other.totals, self.weight + other.weight
        )


def margin_sums(labels: Array, y: Array, sample_weight: Floats | None) -> MarginSums:
    n_members = labels.shape[0]
    check_paired_pool(n_members, "predictions")
    threads = thread_count(n_members**2 * 0.5)
    differences = zero_square(n_members, threads)
    right = np.zeros(n_members)
    for rows, bits in hit_blocks(labels, y):
        weights = None if sample_weight is None else sample_weight[rows]
        right += weigh_hits(bits, weights)
        add_weighted_differences(bits, weights, differences)
    weight = float(len(y) if sample_weight is None else sample_weight.sum())
    mirror(differences, -2, weight, threads)
    return MarginSums(differences, 2 * right - weight, weight)


def add_weighted_differences(
    bits: Array, weights: Floats | None, total: Floats, share: float = 1
) -> None:
    """Below the diagonal, add a share of the weight of the rows where two members' bits differ."""
    if weights is None:
        add_differences(bits, share, total, _pair_threads(bits))
        return
    weights = share * weights
    values = np.unique(weights)
    if len(values) * MIN_ROWS_PER_WEIGHT > len(weights) or len(bits) < MIN_GROUPED_MEMBERS:
        for rows in row_blocks(len(weights), len(bits) ** 2, BLOCK_WEIGHED_PAIRS, multiple=64):
            part = contiguous(bits[:, rows.start // 64 : -(-rows.stop // 64)])
            weigh_differences(part, weights[rows], total, thread_count(part.size * len(bits) * 0.2))
        return
    hits = unpack_bits(bits, len(weights))
    for value in values[values > 0]:
        grouped = voters(hits.compress(weights == value, axis=1), True)
        add_differences(grouped, value, total, _pair_threads(grouped))


def _pair_threads(bits: Array) -> int:
    return thread_count(bits.size * len(bits) * 0.04)
