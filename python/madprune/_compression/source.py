"""The ensemble to be compressed, and its rows, narrowed to the columns that its trees read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from madcore._compression.trim import shrink_values, subtree_ranges

from .._base.blocks import row_blocks
from .._base.checks import Array, Floats, Indices, contiguous
from .._base.containers import fingerprints
from .._model.ensemble import Ensemble, Member
from .._model.output import OutputStage
from .._model.signature import Signature
from .._model.tree import CATEGORICAL, Tree
from .._readers.scikit_learn.training import monotonic_directions
from .._serving.packed import PackedForest
from .._serving.packing import flatten_trees, pack_ensemble, pack_trees, why_unpackable
from .._serving.unpacking import trees_of

# Rows are made dense this many cells at a time, and no more rows than this.
BLOCK_CELLS = 2**24
BLOCK_ROWS = 2**14
ROWS_FOR_A_MEAN = 1024


@dataclass(frozen=True, eq=False)
class Examples:
    """The caller's rows."""

    # (rows, the source's columns): an array or CSR matrix, in the precision of the trees.
    table: Any
    # (rows, outputs): one-hot labels, or values.
    truth: Floats | None
    # After `take`, these have a mean of 1.
    weights: Floats
    # (trees, rows): which tree never saw which row, if that is known.
    unseen: Array | None
    # For each column, as in `ties_of`.
    ties: Indices | None = None

    def take(self, rows: Indices) -> "Examples":
        return Examples(
            self.table[rows],
            None if self.truth is None else self.truth[rows],
            self.weights[rows] / self.weights[rows].mean(),
            None if self.unseen is None else self.unseen[:, rows],
            self.ties,
        )


class Source:
    """`trees` read only `columns`. The first `n_distinct` differ in their splits."""

    def __init__(self, ensemble: Ensemble, keeps_scores: bool = False) -> None:
        """`keeps_scores` if a wrapper reads them: the probabilities of many classes hide them."""
        # Compression need not be exact, so a mean can stand in for a median.
        reason = why_unpackable(replace(ensemble, rule="mean"))
        if reason is not None:
            raise ValueError(f"cannot compress {reason}")
        self.ensemble, self.signature = ensemble, ensemble.signature
        self.is_boosted, stage = ensemble.stage is not None, ensemble.stage
        # Scores are imitated, unless the answers are probabilities that a softmax can give.
        self.fits_scores = self.signature.classes is None
        if stage is not None and not self.fits_scores:
            is_single = len(stage.base) == 1
            is_softmax = stage.link in ("identity", "softmax") or (
                stage.link == "sigmoid" and is_single
            )
            self.fits_scores = not is_softmax or (keeps_scores and not is_single)
        # For rows whose categories are codes already.
        self.preparation = replace(ensemble.preparation, encoders=None, takes_codes=False)
        if self.is_boosted:
            trees = list(trees_of(pack_ensemble(ensemble)._model))
            self.order, self.n_distinct = np.arange(len(trees)), len(trees)
        else:
            trees = list(map(ensemble.tree_of, ensemble.members))
            self.order, self.n_distinct = _ranking(trees, ensemble.weights)
        self.weights = ensemble.weights[self.order]
        trees = [trees[index] for index in self.order]
        # 0 if they were not counted.
        counted = (member.tree.n_rows for member in ensemble.members if member.tree)
        self.n_training_rows = max((int(n[0]) for n in counted if n is not None), default=0)
        self.parents = [parents_of(tree.left, tree.right) for tree in trees]
        self.n_nodes = sum(map(len, self.parents))
        used = np.zeros(self.signature.n_features, dtype=bool)
        is_categorical = np.zeros_like(used)
        for tree in trees:
            used[tree.feature[tree.left >= 0]] = True
            if tree.kinds is not None:
                is_categorical[tree.feature[(tree.kinds & CATEGORICAL) != 0]] = True
        used[0] |= not used.any()
        self.columns, self.is_categorical = np.flatnonzero(used), is_categorical[used]
        self.directions = monotonic_directions(ensemble)[used]
        places = (np.cumsum(used) - 1).clip(0)
        self.trees = [replace(tree, feature=places[tree.feature.clip(0)]) for tree in trees]
        # An XGBoost file and a PackedForest do not say that they were constrained.
        # A direction binds every score that is fitted, so there must be only one.
        if (
            stage
            and len(stage.base) <= (1 if self.fits_scores else 2)
            and not self.directions.any()
        ):
            self.directions = self._proven_directions(len(stage.base))
        self.spread = max(float(np.ptp(tree.values)) for tree in self.trees) or 1.0
        none = np.zeros(1, dtype=np.intp)
        self.stump = Tree(none - 1, none - 1, none, np.zeros(1), none, np.zeros((1, 1)))

    def _proven_directions(self, n_outputs: int) -> Array:
        """1 or -1 for a column at whose every split all the leaves on one side are the higher."""
        may_fall, may_rise = self.is_categorical.copy(), self.is_categorical.copy()
        for tree, parents, weight in zip(self.trees, self.parents, self.weights, strict=True):
            values = tree.values[:, -1] - tree.values[:, :-1].sum(axis=1)
            # A tree that adds to the first of two classes takes from the second.
            is_of_first = tree.output == 0 and n_outputs == 2
            low, high = subtree_ranges(parents, values * (-weight if is_of_first else weight))
            at = np.flatnonzero(tree.left >= 0)
            left, right, columns = tree.left[at], tree.right[at], tree.feature[at]
            may_fall[columns[high[left] > low[right]]] = True
            may_rise[columns[low[left] < high[right]]] = True
        return may_rise.astype(np.int8) - may_fall

    def narrow(self, table: Any) -> Any:
        """Rows that hold only `columns`. Made-up rows are dense, so absent cells must mean zero."""
        table = table[:, self.columns].astype(self.preparation.precision, copy=False)
        if not (sparse.issparse(table) and self.preparation.absent_is_missing):
            return table
        cells, dense = table.tocoo(), np.full(table.shape, np.nan, dtype=table.dtype)
        dense[cells.row, cells.col] = cells.data
        return dense

    def student(
        self, trees: list[Tree], base: Floats, unit: float, bounds: Any, narrowed: bool
    ) -> PackedForest:
        """The model whose logits, or else scores, are base + unit × the sum of these trees."""
        stage = self.ensemble.stage
        if stage is None or (stage.link == "identity" and not self.fits_scores):
            stage = OutputStage(base, link="identity" if self.fits_scores else "softmax")
        slope = 1 if self.fits_scores else stage.slope
        stage = replace(stage, base=base / slope, divisor=slope / unit, bounds=bounds)
        like = self.narrowed if narrowed else self.ensemble
        if not narrowed:
            trees = [replace(tree, feature=self.columns[tree.feature]) for tree in trees]
        weights = np.ones(len(trees))
        return PackedForest(flatten_trees(trees, weights, like.signature, stage, like.preparation))

    def constant(self, table: Any, in_logits: bool) -> PackedForest:
        """The smallest model there is: one leaf, with the mean answer on rows like these.

        `in_logits`, it has the link of a refitted one.
        """
        if self.is_boosted:
            rows = dense_rows(table, slice(None, None, 1 + table.shape[0] // ROWS_FOR_A_MEAN))
            engine = pack_ensemble(self.narrowed)._engine
            base = (engine.raw_scores if self.fits_scores else engine.scores)(rows).mean(axis=0)
        else:
            base = np.average([tree.values[0] for tree in self.trees], axis=0, weights=self.weights)
            if not (in_logits or self.fits_scores):
                leaf = replace(self.stump, values=np.zeros((1, len(base))))
                return pack_trees([leaf], [0], self.signature, base=base)
        base = base if self.fits_scores else np.log(base.clip(1e-6))
        base = np.diff(base) if len(base) == 2 and not self.fits_scores else base
        leaf = replace(self.stump, values=np.zeros((1, len(base))))
        return self.student([leaf], base, 1.0, self.bounds, narrowed=False)

    def shrunk_values(self, index: int, strength: float) -> Floats:
        """One tree's values, each drawn toward its parent's as if by `strength` more rows."""
        values, counts = contiguous(self.trees[index].values), self.trees[index].row_weights
        if not strength or counts is None:
            return values
        return shrink_values(self.parents[index], values, counts, strength)

    @cached_property
    def narrowed(self) -> Ensemble:
        """The same answers, from rows that hold only `columns`."""
        return self.shrunk(0)

    def shrunk(self, strength: float) -> Ensemble:
        values = (self.shrunk_values(index, strength) for index in range(len(self.trees)))
        members = [
            Member(None, tree=replace(t, values=v)) for t, v in zip(self.trees, values, strict=True)
        ]
        signature = Signature(len(self.columns), self.signature.classes)
        rule, stage = self.ensemble.rule, self.ensemble.stage
        return Ensemble(
            members, self.weights, rule, signature, preparation=self.preparation, stage=stage
        )

    @cached_property
    def bounds(self) -> tuple[float, float] | None:
        """No answer of a regression forest lies outside these."""
        if self.signature.classes is not None or self.is_boosted:
            return None
        leaves = [tree.values[tree.left < 0] for tree in self.trees]
        lows, highs = np.array([(values.min(), values.max()) for values in leaves]).T
        if self.ensemble.rule == "median":
            return float(lows.min()), float(highs.max())
        # A mean of equal numbers can round to just beyond them.
        low, high = (np.average(ends, weights=self.weights) for ends in (lows, highs))
        return float(np.clip(low, lows.min(), lows.max())), float(
            np.clip(high, highs.min(), highs.max())
        )


def _ranking(trees: list[Tree], weights: Floats) -> tuple[Indices, int]:
    """The heaviest first, and repeats last: boosted stumps have many, which would waste nodes."""
    firsts: dict[bytes, int] = {}
    totals = np.zeros(len(trees))
    is_repeat = np.ones(len(trees), dtype=bool)
    for index, tree in enumerate(trees):
        first = firsts.setdefault(tree.feature.tobytes() + tree.threshold.tobytes(), index)
        totals[first] += weights[index]
        is_repeat[first] = False
    return np.lexsort((-totals, is_repeat)), len(firsts)


def parents_of(left: Array, right: Array) -> Array:
    parents, splits = np.zeros(len(left), dtype=np.int32), np.flatnonzero(left >= 0)
    parents[left[splits]] = parents[right[splits]] = splits
    return parents


def come_again(table: Any, probes: Any) -> bool:
    """Whether so few rows are possible that new ones will repeat these, as the probes then do."""
    return bool(np.isin(fingerprints(probes), fingerprints(table)).mean() >= 0.25)


def dense_rows(table: Any, rows: Indices | slice) -> Array:
    part = table[rows]
    return contiguous(part.toarray() if sparse.issparse(part) else part, table.dtype)


def dense_blocks(n_rows: int, width: int) -> Iterator[slice]:
    return row_blocks(n_rows, max(width, BLOCK_CELLS // BLOCK_ROWS), BLOCK_CELLS)
