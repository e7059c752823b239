"""Make up rows like the real ones, for the source to answer."""

from typing import Any

import numpy as np

from madcore._compression.synthesis import blend

from .._base.checks import Array, Indices
from .._base.threads import thread_count
from .source import BLOCK_CELLS, dense_rows

# A column with at most this many values, such as category codes, never gets a new one.
FEW_VALUES = 64
ROWS_EXAMINED = 4096
PARTNER_TREES, ORDERS = 32, 8


def with_few_values(sample: Array, ties: Indices | None) -> Array:
    """`ties` for `blend`, in which each other column that has few values is a group of its own."""
    ordered, width = np.sort(sample, axis=0), sample.shape[1]
    n_values = 1 + (ordered[1:] > ordered[:-1]).sum(axis=0)
    is_few = n_values <= np.clip(len(sample) // 2, 2, FEW_VALUES)
    ties = np.full(width, -1) if ties is None else ties
    return np.where(is_few & (ties < 0), ties.max() + 1 + np.arange(width), ties).astype(np.int32)


def find_partners(leaves: Array, parents: Indices, reach: int, rng: np.random.Generator) -> Indices:
    """For each of `parents`, a row in the same leaf of some tree or in one close by.

    With the rows sorted by leaf, it is at most `reach` places away.
    Unlike a search for nearest neighbours this takes no time, needs no scaling of the columns,
    and ignores those that the source ignores.
    """
    n_rows = leaves.shape[1]
    # A leaf of many rows, as a booster's are, is sorted by the leaves of other trees.
    groups = np.array_split(leaves[:PARTNER_TREES], min(ORDERS, len(leaves)))
    orders = np.stack([np.lexsort([rng.permutation(n_rows), *own[::-1]]) for own in groups])
    places = np.empty_like(orders)
    np.put_along_axis(places, orders, np.arange(n_rows), axis=1)
    trees = rng.integers(len(orders), size=len(parents))
    own = places[trees, parents]
    return orders[trees, rng.integers((own - reach).clip(0), (own + reach + 1).clip(max=n_rows))]


class Synthesizer:
    """Blends real rows with neighbours, after MUNGE (Buciluă et al. 2006)."""

    def __init__(self, table: Any, ties: Indices | None, rng: np.random.Generator) -> None:
        self.table, self.rng = table, rng
        n_rows, width = table.shape
        count = min(n_rows, ROWS_EXAMINED, max(1, BLOCK_CELLS // width))
        self.ties = with_few_values(
            dense_rows(table, rng.choice(n_rows, count, replace=False)), ties
        )

    def rows(self, parents: Indices, partners: Indices) -> Array:
        rows = dense_rows(self.table, parents)
        seeds = self.rng.integers(2**64, size=len(rows), dtype=np.uint64)
        blend(rows, dense_rows(self.table, partners), self.ties, seeds, thread_count(4 * rows.size))
        return rows
