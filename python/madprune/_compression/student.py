"""Fit a sum of trees under a budget, one tree at a time against all the others.

The objective is the loss on the transfer set, plus a ridge penalty on each node's step from its
parent, plus one price for every split. A visit values the tree and its rivals on what the others
leave unexplained, and keeps the best, trimmed to the splits that are worth the price. The price
follows the budget, so nodes flow to whichever trees use them best.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from madcore._compression import trim

from .._base.checks import Array, Floats
from .._base.progress import counting
from .._serving.packed import PackedForest
from .additive import Additive
from .budget import Budget
from .candidate import Candidate
from .distillation import TransferSet
from .growth import Growth
from .rescaling import rescaled
from .scale import Scale
from .source import Source

SWEEPS = 6
# Each visit takes a share of Newton's step, which rises to 1 over the sweeps. The first is short,
# so that the first trees do not explain everything: this with all of the source's nodes, and
# longer as the square root of the budget falls, up to a limit.
SHORTEST_STEP, LONGEST_FIRST_STEP = 0.025, 0.3
# From this share of a vote's nodes up, its own splits keep closer to it than new ones, and are
# several times quicker.
TRIMMING_SUFFICES = 1 / 20
USUAL_MAX_TREES, MAX_TREES = 64, 256
# What one tree has room for: the nodes that a sample can support, or a share of a source's tree.
GROWN_NODES, TRIMMED_SHARE = 300, 1 / 3
# Where bytes count, a leaf of many classes holds values for only this many.
VALUES_PER_LEAF = 4
# A model with room for this many times its nodes has wasted its budget.
WASTEFUL = 1.5
# The gain of a split on a column that is not allowed.
FORBIDDEN = -1e30
# Rivals are grown two at a time for each so many trees.
TREES_PER_PAIR = 32


def grows(source: Source, budget: Budget) -> bool:
    is_loose = budget.expected_nodes >= TRIMMING_SUFFICES * source.n_nodes
    return bool(source.is_boosted or budget.features or budget.limits or not is_loose)


def count_trees(source: Source, budget: Budget) -> int:
    """More trees average better, but cost time, and each needs enough nodes to say something."""
    n_nodes = budget.expected_nodes
    usual = min(np.sqrt(n_nodes), USUAL_MAX_TREES)
    if grows(source, budget):
        return int(min(max(usual, n_nodes / GROWN_NODES), MAX_TREES))
    room = TRIMMED_SHARE * source.n_nodes / len(source.trees)
    return int(min(max(usual, n_nodes / room), source.n_distinct, MAX_TREES))


class Student:
    def __init__(
        self, source: Source, transfer: TransferSet, wanted: Scale | None, budget: Budget
    ) -> None:
        self.source, self.transfer, self.wanted, self.budget = source, transfer, wanted, budget
        self.growth = None
        if grows(source, budget) and transfer.grid.axes:
            self.growth = Growth(transfer, source.directions)
        # For each column, how often new splits try it. No split may read one that has 0.
        self.appeal = np.sqrt(transfer.importance + 1e-4 * transfer.importance.max() + 1e-300)
        if budget.features is not None:
            self.appeal *= budget.features.chosen(source, transfer)
        self.forest = self._fit()
        if self._was_crowded_out():
            self.appeal[source.is_categorical] = 0
            self.forest = self._fit()

    def _was_crowded_out(self) -> bool:
        """By sets of categories that did not fit in the end. The first costs far the most."""
        budget, forest = self.budget, self.forest
        return bool(
            budget.limits
            and self.growth
            and self.appeal[self.source.is_categorical].any()
            and forest._model.sets is None
            and budget.affordable_nodes(forest) > WASTEFUL * forest.n_nodes
        )

    def _fit(self) -> PackedForest:
        source, budget, n_trees = self.source, self.budget, count_trees(self.source, self.budget)
        n_kept = VALUES_PER_LEAF if budget.limits else source.signature.n_answers
        self.model = Additive(source, self.transfer, n_trees, n_kept)
        # What a split must be worth, and for each tree the prices of its better splits.
        self.price = 0.0
        self.bids: dict[int, Floats] = {}
        n_nodes = budget.expected_nodes
        first_step = min(SHORTEST_STEP * np.sqrt(source.n_nodes / n_nodes), LONGEST_FIRST_STEP)
        for sweep, step in counting(enumerate(np.geomspace(first_step, 1, SWEEPS)), "sweep"):
            if sweep and budget.max_flash is not None:
                self.model.fill_bits()
            if sweep and budget.limits:
                n_nodes = budget.affordable_nodes(self.model.packed())
            self._sweep(n_nodes, step, is_first=not sweep)
        forest = self._settle(n_nodes)
        while not budget.admits(forest):
            if forest.n_nodes == 1:
                assert budget.smallest is not None
                return budget.smallest
            forest = self._settle(int(0.99 * budget.affordable_nodes(forest)))
        return forest

    def _sweep(self, n_nodes: float, step: float, is_first: bool) -> None:
        """In the first, the budget is handed out as the places fill."""
        trees, regrown = self.model.trees, self._regrown(n_nodes, step)
        for slot, present in enumerate(trees):
            rivals = [self._offered(slot) if is_first else present, *islice(regrown, 1)]
            allowance = n_nodes * (slot + 1) / len(trees) if is_first else n_nodes
            self._visit(slot, rivals, step, allowance)

    def _regrown(self, n_nodes: float, step: float) -> Iterator[Candidate]:
        """A rival for each tree in turn. A few are grown at once, just before their visits."""
        if self.growth is None:
            return
        model, n_trees = self.model, len(self.model.trees)
        self.growth.resample(model.need(), model.width)
        # Each overlooks the changes to the others, so they must be a small part of the model.
        at_once = 2 * max(n_trees // TREES_PER_PAIR, 1)
        for first in range(0, n_trees, at_once):
            yield from self.growth.regrown(
                model.trees[first : first + at_once],
                model.residuals,
                step=step,
                price=self.price,
                more_nodes=int(2 * n_nodes / n_trees) + 2,
                appeal=self.appeal,
            )

    def _visit(self, slot: int, rivals: list[Candidate], step: float, n_nodes: float) -> None:
        """Keep the rival whose splits gain most beyond their price."""
        sums = self.model.sums(self.model.trees[slot], rivals, step)
        costs = list(map(self._appraise, rivals, sums))
        self._bid(slot, rivals[0], n_nodes)
        profits = [(tree.prices - self.price).clip(0) for tree in rivals]
        best = int(np.argmax([(a * b).sum() for a, b in zip(profits, costs, strict=True)]))
        if best:
            self._bid(slot, rivals[best], n_nodes)
        self.model.put(slot, rivals[best], rivals[best].prices > self.price, sums[best])

    def _offered(self, slot: int) -> Candidate:
        """What starts in an empty place: one of the source's trees, while they last."""
        if slot >= min(len(self.transfer.trees), self.source.n_distinct):
            return self.model.trees[slot]
        tree, leaves = self.transfer.trees[slot], self.transfer.leaves[slot]
        return Candidate.of_source(tree, leaves, self.model.width)

    def _appraise(self, tree: Candidate, sums: Array) -> Floats:
        """Price the tree's splits afresh. Returns what each costs, in plain splits."""
        gains = trim.split_gains(tree.parents, sums, self.transfer.ridge)
        gains[(tree.left >= 0) & (self.appeal[tree.feature] == 0)] = FORBIDDEN
        costs = np.ones(len(gains))
        if self.budget.limits:
            per_category = max(limit.per_category for limit in self.budget.limits)
            costs += per_category * tree.set_sizes(self.transfer.grid)
        tree.prices = trim.split_prices(tree.parents, gains, costs)
        return costs

    def _bid(self, slot: int, tree: Candidate, n_nodes: float) -> None:
        """Set the price at which the splits worth keeping make about `n_nodes` nodes."""
        # The price moves slowly, so splits far below it need not be ranked.
        self.price /= 4
        self.bids[slot] = tree.prices[tree.prices > self.price]
        n_splits = int(max((n_nodes - len(self.bids)) / 2, n_nodes / 3))
        bids = np.concatenate(list(self.bids.values()))
        if len(bids) > n_splits:
            self.price = np.partition(bids, -n_splits - 1)[-n_splits - 1]

    def _settle(self, max_nodes: int) -> PackedForest:
        """Keep the dearest splits of all the trees that fit in `max_nodes`, and refit."""
        model = self.model
        prices = np.concatenate([tree.prices for tree in model.trees])
        ends = np.cumsum([len(tree.prices) for tree in model.trees])
        worthwhile = np.flatnonzero(prices > 0)
        # Stable, because a split may tie with its parent, which comes first.
        dearest = worthwhile[np.argsort(-prices[worthwhile], kind="stable")]
        # A split adds two nodes, and a tree's first also adds the root.
        n_nodes = np.cumsum(2 + np.isin(dearest, [0, *ends]))
        chosen = np.zeros(len(prices), dtype=bool)
        chosen[dearest[n_nodes <= max_nodes]] = True
        for slot, splits in enumerate(np.split(chosen, ends[:-1])):
            tree = model.trees[slot]
            model.put(slot, tree, splits, *model.sums(tree, [tree]))
        self.finished = model if self.wanted is None else rescaled(model, self.wanted)
        return self.finished.packed()

    @cached_property
    def narrowed(self) -> PackedForest:
        """`forest`, for rows that hold only the source's columns."""
        return self.finished.packed(narrowed=True)

    def answers_on(self, narrowed_rows: Any) -> Floats:
        return self.narrowed._engine.scores(narrowed_rows)
