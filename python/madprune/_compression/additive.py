"""The model being fitted: a sum of trees under a link, and its answers on the transfer set."""

from copy import copy
from dataclasses import replace

import numpy as np

from madcore._compression import refit, trim
from madcore._compression.refit import Loss

from .._base.checks import Array, Floats
from .._base.threads import thread_count
from .._model.tree import Tree
from .._serving.packed import PackedForest
from .candidate import Candidate
from .distillation import TransferSet
from .source import Source

# The standard deviation that rounding the leaves adds: to a logit, or as a share of the residual.
ROUNDING_NOISE = 0.06
MAX_ODDS = 1e30
MAX_LEVEL = np.iinfo(np.int16).max
# Flash is scarce enough to be worth rounding this much further, within these bits.
FLASH_COARSENESS, LEAF_BITS = 2, (4, 15)


class Additive:
    """It predicts link(base + scale × the sum of its leaves). `answers` is always up to date."""

    def __init__(self, source: Source, transfer: TransferSet, n_trees: int, n_kept: int) -> None:
        """Each leaf holds `n_kept` values, if that is fewer than the outputs."""
        self.source, self.transfer, self.n_kept = source, transfer, n_kept
        self.noise, self.n_levels, targets = ROUNDING_NOISE, 0, transfer.targets
        mean = np.average(targets, axis=0, weights=transfer.weights)
        if source.fits_scores:
            spread = (
                np.average(((targets - mean) ** 2).mean(axis=1), weights=transfer.weights) ** 0.5
            )
            self.loss, self.base, self.scale = Loss.SQUARED, mean, float(spread or 1)
            targets, start = (targets - mean) / self.scale, np.zeros(len(mean))
        else:
            start = mean.clip(1e-6)
            self.loss = Loss.LOGISTIC if len(mean) == 2 else Loss.SOFTMAX
            if self.loss == Loss.LOGISTIC:
                targets, start = targets[:, 1:], start[1:] / start[0]
            self.base, self.scale = np.log(start), 1.0
        padding = (
            0,
            -len(start) % refit.PADDED_TO if len(start) > 1 or self.loss == Loss.SOFTMAX else 0,
        )
        answers = np.tile(np.pad(start.astype(np.float32), padding), (len(targets), 1))
        targets = np.pad(targets.astype(np.float32), [(0, 0), padding])
        self.aim(answers, targets, transfer.weights.astype(np.float32))
        self.width, leaves = answers.shape[1], np.zeros(len(answers), dtype=np.int32)
        self.trees = [Candidate.of_source(source.stump, leaves, self.width) for _ in range(n_trees)]

    def aim(self, answers: Array, targets: Array, weights: Array) -> None:
        self.answers, self.targets, self.weights = answers, targets, weights
        n_threads = thread_count(targets.size + 6 * len(targets))
        self.residuals = refit.Residuals(self.loss, answers, targets, weights, n_threads)

    def sharpened(self, factor: float) -> "Additive":
        """A copy whose logits are multiplied by this."""
        new, single = copy(self), np.float32(factor)
        new.trees = list(map(copy, self.trees))
        for tree in new.trees:
            tree.values = tree.values * single
        new.base, new.noise = self.base * factor, self.noise * min(factor, 1)
        # Large powers of the odds must stay within a float32, and not all of a row's vanish.
        odds = self.answers
        odds = odds / odds.max(axis=1, keepdims=True) if self.loss == Loss.SOFTMAX else odds
        odds = np.minimum(odds, MAX_ODDS ** (1 / max(factor, 1))) ** single
        new.aim(odds, self.targets.copy(), self.weights)
        return new

    def probabilities(self, rows: slice = slice(None)) -> Floats:
        odds = self.answers[rows, : len(self.base)].astype(np.float64).clip(1 / MAX_ODDS, MAX_ODDS)
        if self.loss == Loss.LOGISTIC:
            odds = np.hstack([np.ones_like(odds), odds])
        return odds / odds.sum(axis=1, keepdims=True)

    def need(self) -> Floats:
        """How much each row has to say about the next splits."""
        if self.loss == Loss.SQUARED:
            errors = np.abs(self.targets - self.answers).sum(axis=1)
            return self.weights * (errors + errors.mean() + 1e-30)
        own = self.probabilities()
        errors = np.abs(own[:, -len(self.base) :] - self.targets[:, : len(self.base)]).sum(axis=1)
        return self.weights * (errors + 0.5 * (1 - own.max(axis=1)) + 1e-3)

    def sums(self, present: Candidate, rivals: list[Candidate], step: float = 1) -> list[Array]:
        """Those of each rival's nodes, were it to take the place of the present tree."""
        leaves = [(tree.leaves, len(tree.values)) for tree in rivals]
        found = self.residuals.leaf_sums(present.leaves, present.values, step, leaves)
        for tree, sums in zip(rivals, found, strict=True):
            trim.subtree_sums(tree.parents, sums)
        return found

    def put(
        self, slot: int, tree: Candidate, splits: Array, sums: Array, start: Array | None = None
    ) -> None:
        """Give the slot this tree, with these splits and the best values. They add to `start`."""
        present, self.trees[slot] = self.trees[slot], tree
        if tree is not present:
            self._move(present, -present.values)
        values = trim.solve_values(tree.parents, splits, sums, self.transfer.ridge)
        values += 0 if start is None else start
        if self.source.directions.any():
            is_right = tree.right[tree.parents] == np.arange(len(values))
            sides = self.source.directions[tree.feature[tree.parents]] * np.where(is_right, 1, -1)
            trim.make_monotonic(tree.parents, splits, sides.astype(np.int8), sums, values)
        elif self.loss == Loss.SOFTMAX and self.n_kept < len(self.base) - 1:
            trim.make_sparse(tree.parents, splits, sums, values, len(self.base), self.n_kept)
        self._move(tree, values - tree.values)
        tree.values, tree.splits = values, splits

    def _move(self, tree: Candidate, changes: Array) -> None:
        self.residuals.move(tree.leaves, changes if self.loss == Loss.SQUARED else np.exp(changes))

    def _leaf_values(self) -> Array:
        is_leaf = (~tree.splits for tree in self.trees)
        parts = [
            tree.values[own, : len(self.base)]
            for tree, own in zip(self.trees, is_leaf, strict=True)
        ]
        return np.concatenate(parts)

    def _fine_unit(self) -> float:
        noise, rows = self.noise, slice(None, None, 1 + len(self.answers) // 2**14)
        if self.loss == Loss.SQUARED:
            # Not the mean, which on a skewed target belongs to a few large values.
            noise *= 2 * np.quantile(np.abs(self.targets[rows] - self.answers[rows]), 0.4)
        else:  # Logits that hardly vary would all be rounded to one.
            logits = np.log(self.probabilities(rows))
            noise = min(noise, ROUNDING_NOISE * np.ptp(logits, axis=0).max())
        largest = np.abs(self._leaf_values()).max()
        return float(max(noise * np.sqrt(12 / len(self.trees)), largest / MAX_LEVEL, 1e-12))

    def fill_bits(self) -> None:
        """In a C header all leaves have as many bits, so their levels should fill those."""
        wanted = np.ptp(self._leaf_values()) / self._fine_unit() / FLASH_COARSENESS
        # Rounding can add a level at each end.
        self.n_levels = 2 ** int(np.clip(round(np.log2(1 + wanted)), *LEAF_BITS)) - 2

    def packed(self, narrowed: bool = False) -> PackedForest:
        """Leaves are stored as whole multiples of one unit, which makes the file small."""
        unit = self.n_levels and float(np.ptp(self._leaf_values())) / self.n_levels
        unit, base, width = unit or self._fine_unit(), self.base.copy(), len(self.base)
        trees: list[Tree] = []
        for place, tree in enumerate(self.trees, start=1):
            if not tree.splits[0] and (trees or place < len(self.trees)):  # A constant.
                base += self.scale * tree.values[0, :width].astype(np.float64)
                continue
            values = np.rint(tree.values[:, :width] / unit).astype(np.int32)
            shape, counts = tree.trimmed(self.transfer.grid), tree.counts(self.transfer.n_real)
            trees.append(replace(shape, values=values, n_rows=counts))
        return self.source.student(trees, base, unit * self.scale, self.transfer.bounds, narrowed)
