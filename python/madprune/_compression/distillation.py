"""The transfer set: real and made-up rows, and what a compressed forest should answer on them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._base.checks import Array, Floats, Indices
from .._base.progress import counting
from .._members.run import ensemble_answers, packed
from .._members.sampling import draw
from .._model.ensemble import Ensemble
from .._model.tree import Tree
from .._scoring.class_weights import implied_class_weights
from .._scoring.likeness import decisive_power, sharpen
from .._serving.packing import leaf_finder
from .grid import Grid
from .source import Examples, Source, dense_blocks, dense_rows
from .synthesis import Synthesizer, find_partners
from .tuning import tune

# Made-up rows for each real one, within these limits. Many real rows get two each even so.
MADE_UP_PER_ROW, MIN_MADE_UP, USUAL_MADE_UP, MAX_MADE_UP = 12, 30_000, 60_000, 2**18
# Fewer are made up if they would have more cells, or more class probabilities, than this.
MAX_CELLS = 10**9
MAX_TARGETS = 2**22
# Of `find_partners`. Far partners show more of the source, but a label only holds nearby.
REACH, REACH_WITH_LABELS = 50, 12
# Where there is no `Tuning`.
UNKNOWN_SIGNAL = 0.3
# With nothing to calibrate on, targets are still sharpened, which spends the nodes on the
# boundaries between classes. The finished model gets its scale back.
IMITATION_POWER = 1.3

# Each of these runs from its value where the labels are mostly noise to that where they are not.
# The share of a real row's target that is its label, and the row's weight.
OWN_LABEL = (0.0, 0.5)
REAL_WEIGHT = (0.1, 1.0)
# The share of a made-up row's target that is its parent's label.
PARENT_LABEL = (0.0, 0.3)
# The ridge penalty blurs probabilities, so the targets are sharpened beyond calibration.
EXTRA_POWER = (1.0, 1.3)
# Of the penalty on each step from a node to its child. A regression forest's values are noisier
# than probabilities, or than a booster's, which has been regularised already.
RIDGE, REGRESSION_FOREST_RIDGE = 1.0, 60.0


@dataclass(frozen=True, eq=False)
class TransferSet:
    """The real rows come first, then the made-up ones, then the probes, which have no weight."""

    n_real: int
    # The first of the source's, perhaps with their thresholds moved onto the grid.
    trees: list[Tree]
    # (trees, rows): the node that each row reaches.
    leaves: Array
    grid: Grid
    # (the grid's axes, rows)
    bins: Array
    # Of each column, to the source.
    importance: Floats
    # (rows, outputs): probabilities, or scores if the source `fits_scores`.
    targets: Floats
    # In units of one real row.
    weights: Floats
    # The penalty on the squared step from a node to its child.
    ridge: float
    # Of a regression's answers.
    bounds: tuple[float, float] | None
    seed: int

    def sample(self, count: int) -> "TransferSet":
        """At most so many rows, drawn by weight, for growing trees on. It has no source's trees."""
        drawn = draw(self.weights, count, np.random.default_rng(self.seed))
        rows, repeats = np.unique(drawn, return_counts=True)
        bins, weights = (
            np.ascontiguousarray(self.bins[:, rows]),
            repeats * self.weights.sum() / count,
        )
        return replace(self, trees=[], bins=bins, targets=self.targets[rows], weights=weights)


def transfer_set(
    source: Source,
    examples: Examples,
    probes: Any,
    *,
    candidates: list[Tree],
    grid: Grid,
    importance: Floats,
    seed: int,
) -> TransferSet:
    rng = np.random.default_rng(seed)
    tuning = tune(source, examples, rng)
    teacher = source.shrunk(tuning.shrinkage) if tuning and tuning.shrinkage else source.narrowed
    n_real, n_probes = len(examples.weights), probes.shape[0]
    # If the caller has only a few rows, the source's answers stand for the many that it saw.
    n_known = max(n_real, source.n_training_rows)
    n_rows = n_real + _n_made_up(source, n_known) + n_probes
    asked = _Asked(teacher, source.fits_scores, candidates, grid, n_rows)
    reach = REACH_WITH_LABELS if tuning else REACH
    parents, shares = _make_up(asked, examples, n_probes, reach, rng)
    for block in dense_blocks(n_probes, probes.shape[1]):
        asked.add(dense_rows(probes, block))
    finish = partial(
        TransferSet, n_real, candidates, asked.leaves, grid, asked.bins, importance, seed=seed
    )
    signal = tuning.signal if tuning else UNKNOWN_SIGNAL
    trust = max(signal, tuning.novelty if tuning else 0)
    real_weights = examples.weights * _between(REAL_WEIGHT, trust)
    weights = np.concatenate([real_weights, n_known * shares, np.zeros(n_probes)])
    if source.is_boosted:
        bounds = (
            (float(min(asked.extremes)), float(max(asked.extremes)))
            if source.signature.classes is None
            else None
        )
        return finish(asked.answers, weights, RIDGE, bounds)
    answers, mean = asked.answers, None
    if source.signature.classes is None:
        mean = np.average(answers[:n_real, 0], weights=examples.weights)
    ridge = RIDGE if mean is None else REGRESSION_FOREST_RIDGE
    if tuning is None or examples.truth is None:
        power = IMITATION_POWER if mean is None else 1
        if source.ensemble.rule == "samme":
            power = decisive_power(answers[-n_probes:])
        return finish(sharpen(answers, power, mean), weights, ridge, source.bounds)
    extra = _between(EXTRA_POWER, signal) if tuning.power > 1 and mean is None else 1
    targets, worth = sharpen(answers, tuning.power * extra, mean), np.ones(n_real)
    if mean is None:
        worth = _label_worth(targets[:n_real], examples.truth.argmax(axis=1), examples.weights)
    for rows, origins, share in [
        (slice(n_real), np.arange(n_real), _between(OWN_LABEL, trust)),
        (slice(n_real, -n_probes), parents, _between(PARENT_LABEL, signal)),
    ]:
        label_share = share * worth[origins]
        total = 1 - share + label_share
        targets[rows] += (label_share / total)[:, None] * (examples.truth[origins] - targets[rows])
        weights[rows] *= total
    return finish(targets, weights, ridge, source.bounds)


def _between(ends: tuple[float, float], share: float) -> float:
    return ends[0] + share * (ends[1] - ends[0])


def _n_made_up(source: Source, n_known: int) -> int:
    wanted = min(max(MADE_UP_PER_ROW * n_known, MIN_MADE_UP), USUAL_MADE_UP)
    most = min(
        MAX_MADE_UP, MAX_CELLS // len(source.columns), MAX_TARGETS // source.signature.n_answers
    )
    return max(1, min(max(wanted, 2 * n_known), most))


class _Asked:
    """Rows' leaves and the teacher's answers. The rows themselves are dropped a block at a time."""

    def __init__(
        self, teacher: Ensemble, fits_scores: bool, candidates: list[Tree], grid: Grid, n_rows: int
    ) -> None:
        self.teacher, self.fits_scores, self.count = teacher, fits_scores, 0
        width = (
            len(teacher.stage.base)
            if teacher.stage and fits_scores
            else teacher.signature.n_answers
        )
        self.leaves = np.empty((len(candidates), n_rows), dtype=np.int32)
        self.bins = np.empty((len(grid.axes), n_rows), dtype=np.uint8)
        self.answers = np.empty((n_rows, width))
        self.find_leaves = leaf_finder(
            candidates, teacher.signature.n_features, teacher.preparation
        )
        self.extremes: list[float] = []
        self.find_bins = grid.binner() if grid.axes else None

    def add(self, rows: Array) -> None:
        places, forest = slice(self.count, self.count + len(rows)), packed(self.teacher)
        self.leaves[:, places] = self.find_leaves(rows)
        if self.find_bins:
            self.bins[:, places] = self.find_bins(rows)
        if forest and self.teacher.stage and self.fits_scores:
            self.answers[places] = scores = forest._engine.raw_scores(rows)
            # A link only rises.
            self.extremes += [
                *forest._engine.scores(rows[[scores[:, 0].argmin(), scores[:, 0].argmax()]])[:, 0]
            ]
        else:
            self.answers[places] = ensemble_answers(self.teacher, rows)
        self.count = places.stop


def _make_up(
    asked: _Asked, examples: Examples, n_spare: int, reach: int, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Add the real rows, then made-up ones. Returns their parents and shares of the weight."""
    n_real, width = examples.table.shape
    for block in dense_blocks(n_real, width):
        asked.add(dense_rows(examples.table, block))
    need = np.ones(n_real)
    if not asked.fits_scores:
        answers = asked.answers[:n_real]
        if asked.teacher.rule == "samme":
            answers = sharpen(answers, decisive_power(answers))
        # Rows deep inside a class teach little, so they get fewer, heavier offspring.
        doubt = (1 - answers.max(axis=1)).clip(1e-9)
        need = doubt + 0.1 * doubt.mean()
    parents = draw(examples.weights * need, len(asked.answers) - n_real - n_spare, rng)
    partners = find_partners(asked.leaves[:, :n_real], parents, reach, rng)
    synthesizer = Synthesizer(examples.table, examples.ties, rng)
    for block in counting(dense_blocks(len(parents), width), "making up rows, block"):
        asked.add(synthesizer.rows(parents[block], partners[block]))
    shares = 1 / need[parents]
    return parents, shares / shares.sum()


def _label_worth(answers: Floats, labels: Array, weights: Floats) -> Floats:
    """For each row. Unweighted labels would undo a source's class weights."""
    by_class = implied_class_weights(labels, weights, answers.shape[1], lambda: answers)
    worth = np.ones(len(labels)) if by_class is None else by_class[labels]
    return worth / np.average(worth, weights=weights)
