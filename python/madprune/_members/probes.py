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

from madcore._members.mixing import mix_cells

from .._base.checks import Array, Indices, contiguous
from .._base.containers import take_rows
from .._base.threads import thread_count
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
    places = nearest(table, distinct.firsts[searched], queries, np.arange(n_neighbors))[1]
    near = searched[places][repeats]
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
    picks = rng.integers(n_origins, size=(n_probes, width), dtype=np.uint32)[:, leaders]
    if not is_frame and table.dtype.kind == "f":
        is_free = np.ones(width, dtype=bool) if ties is None else ties < 0
        return _rotate(table, origins[::PROBES_PER_SEARCH], picks, is_free, rng)
    rows = origins.take(picks + n_origins * np.arange(n_probes)[:, None])
    if not is_frame:
        return table[rows, np.arange(width)]
    import pandas as pd

    columns = [table.iloc[rows[:, place], place].reset_index(drop=True) for place in range(width)]
    return pd.concat(columns, axis=1)


def _rotate(
    table: Array, origins: Indices, picks: Array, is_free: Array, rng: np.random.Generator
) -> Array:
    """Where the neighbours' values all differ, combine them so as to keep their covariance.

    Neighbours lie toward the middle of the data, so each column then gets its real spread back.
    """
    n_origins = origins.shape[1]
    shares = rng.normal(size=(len(origins), PROBES_PER_SEARCH, n_origins))
    shares -= shares.mean(axis=2, keepdims=True)
    shares /= np.maximum(np.linalg.norm(shares, axis=2, keepdims=True), 1e-9)
    shares += 1 / n_origins
    dtype = np.float32 if table.itemsize <= 4 else np.float64
    cells = np.asarray(table)
    if cells.dtype != dtype or not cells.flags.carray:  # Copy only the rows that are needed.
        rows, places = np.unique(origins, return_inverse=True)
        cells, origins = contiguous(cells[rows], dtype), places.reshape(origins.shape)
    mixed = np.empty(picks.shape, dtype)
    plan = contiguous(origins, np.intp), contiguous(picks), shares, is_free.view(np.uint8)
    mix_cells(cells, *plan, mixed, thread_count(mixed.size * 4))
    return mixed.astype(table.dtype, copy=False)
