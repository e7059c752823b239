"""Made-up rows that stand in for new ones, on which a smaller model is held to its source.

Members have memorised their training rows, and agree on them far more than they will on new ones.
A probe is mixed from a real row's nearest neighbours, so it is as plausible as a new row, and about
as unfamiliar. Each cell is copied from one of them, unless its column is continuous there.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._base.checks import Array, Indices
from .._base.containers import take_rows
from .sampling import Distinct, dense_if_small, draw, nearest

NEIGHBORS = 8
PROBES_PER_SEARCH = 6
MIN_PROBES = 500
# Limits on the rows that are searched, and on the cells of those and of the probes.
MAX_SEARCHED = 2**15
MAX_CELLS = 2**23


@dataclass(frozen=True)
class Probes:
    # In the same kind of container as the real rows.
    table: Any
    # (probes, neighbours): the real rows that each was made from.
    origins: Indices


def make_probes(
    table: Any,
    strata: Array | None,
    count: int,
    *,
    weights: Any = None,
    n_neighbors: int = NEIGHBORS,
    ties: Indices | None = None,
) -> Probes:
    """`strata` are the rows' class codes, if any. `weights` undo the bias of a sample.

    Columns that share one of `ties`, other than -1, are copied together.
    """
    rng, n_rows, is_sparse = np.random.default_rng(0), table.shape[0], sparse.issparse(table)
    table = dense_if_small(table)
    width = 1 + table.nnz // n_rows if sparse.issparse(table) else math.prod(table.shape[1:])
    most = max(MAX_CELLS // width, MIN_PROBES)
    distinct = Distinct.of(table)
    recurrence = distinct.recurrence(strata)
    # Parents, and as many other rows as can be searched.
    chances = recurrence if weights is None else recurrence * weights[distinct.firsts]
    parents = draw(chances, -(-min(count, most) // PROBES_PER_SEARCH), rng)
    searched = np.union1d(parents, rng.permutation(len(recurrence))[: min(MAX_SEARCHED, most)])
    queries, repeats = np.unique(np.searchsorted(searched, parents), return_inverse=True)
    near = searched[nearest(table, distinct.firsts[searched], queries, n_neighbors)[1]][repeats]
    recurs = recurrence[parents] >= NEIGHBORS
    near[recurs] = parents[recurs, None]
    origins = distinct.firsts[near].repeat(PROBES_PER_SEARCH, axis=0)
    mixed = _mix(table, origins, ties, rng)
    return Probes(sparse.csr_matrix(mixed) if is_sparse else mixed, origins)


def _mix(table: Any, origins: Indices, ties: Indices | None, rng: np.random.Generator) -> Any:
    n_probes, n_origins = origins.shape
    leaders: Any = slice(None)
    if ties is not None:
        _, firsts, groups = np.unique(ties, return_index=True, return_inverse=True)
        leaders = np.where(ties < 0, np.arange(len(ties)), firsts[groups])
    if sparse.issparse(table):
        # A cell's origin is a hash of its place, so that no dense array is needed.
        keys: list[Any] = [rng.integers(2**31, size=size) for size in (n_probes, table.shape[1])]
        cells = table.tocsr()[origins.ravel()].tocoo()
        probes, origin = np.divmod(cells.row, n_origins)
        taken = (keys[0][probes] * keys[1][leaders][cells.col] >> 24) % n_origins == origin
        places = probes[taken], cells.col[taken]
        return sparse.csr_matrix((cells.data[taken], places), (n_probes, table.shape[1]))
    is_frame = hasattr(table, "iloc")
    if len(table.shape) != 2 or not (is_frame or isinstance(table, np.ndarray)):
        return take_rows(table, origins[:, 0])  # Documents, say, which have no cells to mix.
    width = table.shape[1]
    picks = rng.integers(n_origins, size=(n_probes, width))[:, leaders]
    rows = origins.take(picks + n_origins * np.arange(n_probes)[:, None])
    if not is_frame:
        mixed = table[rows, np.arange(width)]
        is_free = True if ties is None else ties < 0
        return _rotate(table, origins, mixed, is_free, rng) if table.dtype.kind == "f" else mixed
    import pandas as pd

    columns = [table.iloc[rows[:, place], place].reset_index(drop=True) for place in range(width)]
    return pd.concat(columns, axis=1)


def _rotate(
    table: Array, origins: Indices, mixed: Array, is_free: Any, rng: np.random.Generator
) -> Array:
    """Where the neighbours' values all differ, combine them so as to keep their covariance."""
    origins, n_origins = origins[::PROBES_PER_SEARCH], origins.shape[1]
    shares = rng.normal(size=(len(origins), PROBES_PER_SEARCH, n_origins))
    shares -= shares.mean(axis=2, keepdims=True)
    shares /= np.maximum(np.linalg.norm(shares, axis=2, keepdims=True), 1e-9)
    shares += 1 / n_origins
    by_origin = table[np.ascontiguousarray(origins.T)]
    differ = [(by_origin[:n] != by_origin[n]).all(axis=0) for n in range(n_origins)]
    with np.errstate(invalid="ignore"):
        combined = shares @ by_origin.swapaxes(0, 1)
    is_combined = np.all(differ, axis=0) & is_free & np.isfinite(combined).all(axis=1)
    # Neighbours lie toward the middle of the data, so each column gets its real spread back.
    for column in np.flatnonzero(is_combined.any(axis=0)):
        searches = np.flatnonzero(is_combined[:, column])
        probes = (PROBES_PER_SEARCH * searches[:, None] + np.arange(PROBES_PER_SEARCH)).ravel()
        order = combined[:, :, column].ravel().take(probes).argsort()
        real = np.sort(by_origin[0, searches, column])
        mixed[probes.take(order), column] = real.repeat(PROBES_PER_SEARCH)
    return mixed
