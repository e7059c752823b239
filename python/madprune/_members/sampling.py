"""Which rows to work on: a sample of many, one of each that repeats, and a row's neighbours."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances_chunked
from sklearn.neighbors import NearestNeighbors

from madcore._forest.trees import distinct_rows
from madcore._members.nearest import nearest_points

from .._base.checks import Array, Floats, Indices, contiguous
from .._base.containers import as_numbers, fingerprints, take_rows
from .._base.threads import thread_count

MAX_DENSE_CELLS = 2**22
# For more neighbours than this, partitioning is several times faster than scikit-learn's heaps.
MAX_HEAPED = 100


def sample_rows(strata: Array | None, n_rows: int, limit: int) -> tuple[Any, Floats | None]:
    """About `limit` rows at most, and weights that undo any favour shown to rare strata."""
    if n_rows <= limit:
        return slice(None), None
    strata = np.zeros(n_rows, dtype=np.intp) if strata is None else strata
    counts = np.maximum(np.bincount(strata), 1)
    # A quarter of the sample is shared out equally among the strata, where they need it.
    chances = np.clip(limit / 4 / len(counts) / counts, 0.75 * limit / n_rows, 1)
    rows = np.flatnonzero(np.random.default_rng(0).random(n_rows) < chances[strata])
    weights = chances.min() / chances[strata[rows]]
    return rows, None if weights.min() == 1 else weights


def dealt(keys: Array, n_parts: int) -> Indices:
    """Each row's part. They are dealt in the order of `keys`, so every part gets every class."""
    order = np.lexsort((np.random.default_rng(0).permutation(len(keys)), keys))
    return np.argsort(order) % n_parts


def draw(chances: Floats, count: int, rng: np.random.Generator) -> Indices:
    """Systematic sampling: each row is drawn within one of its expected number of times."""
    edges = np.cumsum(chances)
    return np.searchsorted(edges[:-1], (np.arange(count) + rng.random()) * (edges[-1] / count))


@dataclass(frozen=True)
class Distinct:
    """Rows that are equal form a group. Groups are in the order of their first rows."""

    firsts: Indices
    # For each row.
    groups: Indices

    @classmethod
    def of(cls, table: Any) -> "Distinct":
        prints = fingerprints(table).view(np.float64)[:, None]  # They are compared as bits.
        groups = distinct_rows(prints, np.arange(len(prints), dtype=np.int64))[1]
        return cls(np.flatnonzero(np.diff(np.maximum.accumulate(groups), prepend=-1)), groups)

    def recurrence(self, strata: Array | None) -> Floats:
        """Each group's size, over the usual size in its stratum.

        Oversampling repeats a whole class, and says nothing of new rows. One row that repeats far
        more than the others of its class will come again.
        """
        sizes = np.bincount(self.groups).astype(np.float64)
        own = np.zeros(len(sizes), dtype=np.intp) if strata is None else strata[self.firsts]
        for stratum in np.unique(own) if sizes.max() > 1 else ():
            sizes[own == stratum] /= np.median(sizes[own == stratum])
        return sizes


def dense_if_small(table: Any) -> Any:
    """So that the same rows give the same result in either form."""
    is_small = sparse.issparse(table) and table.shape[0] * table.shape[1] <= MAX_DENSE_CELLS
    return table.toarray() if is_small else table


def nearest(table: Any, among: Indices, queries: Indices, ranks: Indices) -> tuple[Floats, Indices]:
    """Distances from some rows of `among` to their neighbours in it, and the places of those.

    `ranks` rise from 0, for the nearest. Columns count alike, whatever their units. `queries` are
    places in `among` too.
    """
    is_all = np.array_equal(among, np.arange(table.shape[0]))
    points = dense_if_small(as_numbers(table if is_all else take_rows(table, among)))
    ranks = ranks[ranks < len(among)]
    if sparse.issparse(points):
        distances, places = _nearest_sparse(points, queries, ranks[-1] + 1)
        return distances[:, ranks], places[:, ranks]
    threads = thread_count(points.size * len(queries) * 0.05)
    return nearest_points(contiguous(points), queries, ranks, threads)


def _nearest_sparse(points: Any, queries: Indices, count: int) -> tuple[Floats, Indices]:
    points.data = np.nan_to_num(points.data)
    points = points @ sparse.diags(1 / np.maximum(abs(points).max(axis=0).toarray()[0], 1e-30))
    if count > MAX_HEAPED:
        closest = partial(_closest, count=count)
        parts = pairwise_distances_chunked(
            points[queries], points, reduce_func=closest, working_memory=8
        )
        distances, places = zip(*parts, strict=True)
        return np.concatenate(distances), np.concatenate(places)
    search = NearestNeighbors(algorithm="brute").fit(points)
    return search.kneighbors(points[queries], count)


def _closest(distances: Floats, _start: int, *, count: int) -> tuple[Floats, Indices]:
    places = np.argpartition(distances, count - 1)[:, :count]
    places = np.take_along_axis(places, np.take_along_axis(distances, places, 1).argsort(), 1)
    return np.take_along_axis(distances, places, 1), places
