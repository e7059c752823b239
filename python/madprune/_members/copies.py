"""Tell whether rows were made from one another. A member that saw one has as good as seen both."""

from typing import Any

import numpy as np
from scipy import sparse

from .._base.checks import Array, Indices
from .._base.containers import as_numbers, take_rows
from .sampling import nearest

ROWS_EXAMINED = 160
# In smooth data of any dimension, log(d16 / d1) is about 2.4 times log(d64 / d16), where dk is the
# distance to the kth neighbour. Jittered copies lie far closer than that.
NEAR, FAR, JITTER_RATIO = 16, 64, 4
JITTERED_OF_ALL, JITTERED_OF_CLASS = 0.5, 0.75
# Copies may be many, or be of only some rows. Then the distance leaps between two of these ranks,
# by this much in its logarithm, in more than these shares of the rows. Real clusters are large.
RANKS, LEAP, LEAPING = 4 ** np.arange(6), 1.4, np.array([0.25, 0.2, 0.5, 0.75])
# Interpolated rows are in line with two of this many neighbours. Real ones next to never are.
LINED_UP, INTERPOLATED = 12, 0.02
MAX_COLUMNS = 512


def has_near_copies(table: Any, distinct: Indices, strata: Array) -> bool:
    """Whether many of the `distinct` rows are jittered from others, or lie between them (SMOTE)."""
    if len(distinct) <= FAR:
        return False
    queries = np.random.default_rng(0).permutation(len(distinct))[:ROWS_EXAMINED]
    ranks = RANKS[: np.searchsorted(RANKS, max(len(distinct) // 2, FAR), "right")]
    wanted = np.union1d(ranks, np.arange(LINED_UP + 1))
    distances, near = nearest(table, distinct, queries, wanted)
    steps = np.diff(np.log(np.maximum(distances[:, np.isin(wanted, ranks)], 1e-12)))
    leaps = (steps[:, :-1] > np.maximum(JITTER_RATIO * steps[:, 1:], LEAP)).mean(axis=0)
    close, wide = steps[:, :2].sum(axis=1), steps[:, 2]
    is_jittered, own = close > JITTER_RATIO * np.maximum(wide, 0.01), strata[distinct[queries]]
    counts = np.bincount(own)
    in_a_class = (np.bincount(own, is_jittered) > JITTERED_OF_CLASS * counts) & (counts >= NEAR)
    return bool(
        is_jittered.mean() > JITTERED_OF_ALL
        or in_a_class.any()
        or (leaps > LEAPING[: len(leaps)]).any()
        or _in_line(table, distinct[near[:, : LINED_UP + 1]]).mean() > INTERPOLATED
    )


def _in_line(table: Any, rows: Indices) -> Array:
    """For each list of rows, whether its first is on a line with two of the others."""
    points = as_numbers(take_rows(table, rows.ravel()))
    if points.shape[1] > MAX_COLUMNS:  # A projection keeps a line straight.
        points = points @ np.random.default_rng(0).normal(size=(points.shape[1], 8))
    points = np.nan_to_num(points.toarray() if sparse.issparse(points) else points).astype(float)
    points = (points / np.maximum(points.std(axis=0), 1e-300)).reshape(*rows.shape, -1)
    steps = points[:, 1:] - points[:, :1]
    products = steps @ steps.transpose(0, 2, 1)
    lengths = np.sqrt(np.maximum(np.einsum("rii->ri", products), 1e-200))
    is_straight = np.abs(products) > (1 - 1e-9) * lengths[:, :, None] * lengths[:, None]
    # On a grid, rows line up along one column, or at distances in a simple ratio.
    is_oblique = (steps != 0).sum(axis=2) > 1
    ratios = 12 * lengths[:, :, None] / lengths[:, None]
    is_uneven = (ratios > 12) & (np.abs(ratios - np.rint(ratios)) > 1e-3 * ratios**0.5)
    return (is_straight & is_uneven & is_oblique[:, :, None]).any(axis=(1, 2))
