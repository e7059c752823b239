"""A limit on how many of the caller's columns a model reads."""

from dataclasses import dataclass, replace

import numpy as np

from madcore._compression.trim import split_gains

from .._base.checks import Array, Floats, Indices
from .._serving.flat import FlatForest, Outline
from .additive import Additive
from .candidate import Candidate
from .distillation import TransferSet
from .growth import Growth
from .source import Source

# The columns are chosen by boosting small trees on a sample, in at most so many rounds.
N_ROWS, MAX_ROUNDS, TREES_PER_ROUND, NODES_PER_TREE, STEP = 16_000, 32, 4, 62, 0.7


@dataclass(frozen=True, eq=False)
class FeatureLimit:
    count: int
    # For each of the source's columns, the caller's column that it is made from.
    origins: Indices
    # If given, those that an earlier fold settled on.
    among: Indices | None = None

    def chosen(self, source: Source, transfer: TransferSet) -> Array:
        """Which of the source's columns may be read.

        The caller's join one by one, each the best at explaining what those before it cannot. So
        of two that say the same, only one is taken.
        """
        if self.among is not None:
            return np.isin(self.origins, self.among)
        some, taken = transfer.sample(N_ROWS), np.zeros(self.origins.max() + 1, dtype=bool)
        # What tells apart the columns that nothing is left for.
        importance = np.bincount(self.origins, transfer.importance) / (
            transfer.importance.sum() or 1
        )
        n_rounds = min(self.count, MAX_ROUNDS)
        model = Additive(source, some, TREES_PER_ROUND * n_rounds, source.signature.n_answers)
        growth = Growth(some, source.directions) if some.grid.axes else None
        for number in range(n_rounds):
            worth = 1e-6 * importance
            if growth:
                growth.resample(model.need(), model.width)
                for _ in range(TREES_PER_ROUND):
                    tree, _, gains = _grown(model, growth, np.ones(len(self.origins)))
                    worth += np.bincount(self.origins[tree.feature], gains, len(worth))
            ranked = np.argsort(np.where(taken, np.inf, -worth), kind="stable")
            taken[ranked[: self.count * (number + 1) // n_rounds - taken.sum()]] = True
            for slot in range(TREES_PER_ROUND * number, TREES_PER_ROUND * (number + 1)):
                if growth and taken[self.origins[some.grid.columns]].any():
                    tree, sums, gains = _grown(model, growth, taken[self.origins] * 1.0)
                    model.put(slot, tree, tree.left >= 0, sums)
        return taken[self.origins]


def _grown(model: Additive, growth: Growth, appeal: Floats) -> tuple[Candidate, Array, Floats]:
    """One more tree, its sums, and the gains of its splits."""
    empty = model.trees[-1]
    (tree,) = growth.regrown(
        [empty],
        model.residuals,
        step=STEP,
        appeal=appeal,
        n_columns=len(appeal),
        price=0,
        more_nodes=NODES_PER_TREE,
    )
    (sums,) = model.sums(empty, [tree], STEP)
    return tree, sums, split_gains(tree.parents, sums, model.transfer.ridge)


def columns_read(model: FlatForest) -> list[int]:
    """The caller's."""
    read, inputs = np.unique(Outline(model).features), model.preparation.inputs
    if inputs is not None:
        columns = [chain.column for chain in inputs.chains]
        read = np.unique(np.repeat(columns, [chain.width for chain in inputs.chains])[read])
    return read.tolist()


def omitting_unread(model: FlatForest) -> FlatForest:
    """The same model, whose records need only the fields that it reads."""
    preparation, read = model.preparation, set(columns_read(model))
    if preparation.inputs is None:
        return replace(model, preparation=replace(preparation, omits_unread=True))
    chains = tuple(c for c in preparation.inputs.chains if c.width or c.column in read)
    inputs = replace(preparation.inputs, chains=chains)
    return replace(model, preparation=replace(preparation, inputs=inputs))
