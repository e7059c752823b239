"""A new candidate for a tree's place: itself with its splits chosen again, and grown further."""

import numpy as np

from madcore._compression.growth import Grower
from madcore._compression.refit import Residuals

from .._base.checks import Array, Floats
from .._base.threads import thread_count
from .._members.sampling import draw
from .candidate import Candidate
from .distillation import TransferSet
from .grid import BinnedTree

# Splits are chosen on about this many rows, fewer with many outputs, and then priced on all.
SAMPLE_ROWS = 6000
SAMPLES_PER_SWEEP = 8
# The columns that one visit tries.
MAX_COLUMNS = 16
# A split is grown if it gains this share of the price, since it may lead to better ones.
HOPEFUL = 0.6


class Growth:
    def __init__(self, transfer: TransferSet, directions: Array) -> None:
        self.transfer, self.rng = transfer, np.random.default_rng(transfer.seed)
        self.grid = grid = transfer.grid
        self.grower = Grower(
            transfer.bins, grid.n_bins, grid.is_categorical, directions[grid.columns]
        )
        self.samples: list[tuple[Array, Array]] = []

    def resample(self, need: Floats, width: int) -> None:
        """Rows are drawn as often as they are needed, and weighted to undo that."""
        count, self.samples = int(SAMPLE_ROWS / (1 + width / 32)), []
        chances = np.minimum(need * (count / need.sum()), 1)
        for _ in range(SAMPLES_PER_SWEEP):
            rows = np.flatnonzero(self.rng.random(len(chances)) < chances)
            rows = rows if len(rows) else draw(need, 1, self.rng)
            self.samples.append((rows.astype(np.int32), (1 / chances[rows]).astype(np.float32)))

    def regrown(
        self,
        trees: list[Candidate],
        residuals: Residuals,
        *,
        step: float,
        price: float,
        more_nodes: int,
        appeal: Floats,
        n_columns: int = MAX_COLUMNS,
    ) -> list[Candidate]:
        """`appeal` is each of the source's columns' chance of being tried, up to a factor."""
        grid, rng, width = self.grid, self.rng, trees[0].values.shape[1]
        chances = appeal[grid.columns]
        if not chances.any():
            return []
        n_columns, tasks = min(n_columns, int(np.count_nonzero(chances))), []
        for tree in trees:
            columns = np.sort(rng.choice(len(chances), n_columns, False, chances / chances.sum()))
            rows, factors = self.samples[rng.integers(len(self.samples))]
            pairs = residuals.pairs(tree.leaves, tree.values, step, rows, factors)
            tasks.append((tree.kept_on(grid), rows, pairs, columns.astype(np.int32)))
        nanoseconds = 2 * len(rows) * n_columns * width + 4 * len(tree.leaves)
        results = self.grower.improve(
            tasks,
            ridge=self.transfer.ridge,
            least_gain=max(HOPEFUL * price, 1e-6),
            more_nodes=more_nodes,
            n_threads=min(thread_count(len(tasks) * nanoseconds), len(tasks)),
        )
        return [
            Candidate.grown(BinnedTree(*arrays), grid, leaves, width) for *arrays, leaves in results
        ]
