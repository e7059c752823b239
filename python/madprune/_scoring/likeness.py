"""Whether a smaller model can stand in for its source, judged on probes.

Probes have no labels, so the source's own probabilities serve as the chance of each class. That
needs no held-out rows, and is steady where a rare class would make real labels noisy.
"""

from collections.abc import Callable
from copy import copy
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.stats import median_abs_deviation

from .._base.checks import Array, Floats
from .._members.probes import Probes
from .._members.run import combine, member_outputs
from .._model.ensemble import Ensemble
from .._model.output import Threshold
from .._readers.scikit_learn.rewrapping import Ending
from .._voting.outputs import Outputs
from .criteria import labels_of
from .ranking import auc
from .scorer import Scorer

# Averaging blurs a vote, so the presumed chances are its probabilities to this power.
SHARPENING = 1.3
# The presumed losses allowed. Each leaves room for the true one to be twice as large.
MAX_ACCURACY_LOSS = 0.005
MAX_BALANCED_LOSS = 0.01
MAX_AUC_LOSS = 0.004
# With more classes a vote is blurred further, which overstates the loss.
MAX_AUC_LOSS_OF_MANY = 0.008
MAX_R2_LOSS = 0.01
MAX_TYPICAL_ERROR = 1.05
# Under a score that the caller names, as a share of it.
MAX_SCORE_LOSS = 0.005
CLASSES_RANKED = 4
RARE, RARE_SHARPENING = 0.04, 1.17
# A class is kept if it keeps this share of its recall. One predicted on fewer rows is passed over.
RECALL_KEPT = 2 / 3
MIN_PREDICTED = 10
THRESHOLDS = np.arange(1, 10) / 10
# With more classes, it is quicker to pick out the few probabilities that reach any threshold.
MAX_SORTED_CLASSES = 16
MAX_FLAGGED_SHIFT = 0.02
# At a model's own threshold, also as a share of the rarer label.
MAX_FLAGGED_CHANGE = 0.1
# A forest's error on a new row is at least about this share of its trees' standard deviation.
ERROR_PER_SPREAD = 0.6
# The mean of (change / error)², each capped: so a few wrecked rows count, whatever their scale.
MAX_RELATIVE_CHANGE, WRECKED = 0.5, 100
LABELS_PER_PROBE = 5


def sharpen(answers: Floats, power: float, mean: float | None = None) -> Floats:
    """Undo the blur of averaging. `mean` is that of a regression's answers, and otherwise None."""
    if mean is not None:
        return mean + power * (answers - mean)
    raised = (answers.clip(0) / answers.max(axis=1, keepdims=True)) ** power
    return raised / raised.sum(axis=1, keepdims=True)


def decisive_power(answers: Floats) -> float:
    """The power at which AdaBoost's probabilities, which are nearly equal, become usual ones."""
    powers = np.geomspace(1, 2**16, 49)
    return next((p for p in powers if sharpen(answers, p).max(axis=1).mean() >= 0.9), powers[-1])


def flagged_shares(answers: Floats, thresholds: Floats) -> Floats:
    """(classes, thresholds): the share of the rows whose probability is at least the threshold."""
    (n_rows, n_classes), rising = answers.shape, np.sort(thresholds)
    if n_classes <= MAX_SORTED_CLASSES:
        below = [np.searchsorted(np.sort(column), thresholds) for column in answers.T]
        return 1 - np.array(below) / n_rows
    places = np.flatnonzero(answers >= rising[0])
    passed = np.searchsorted(rising, answers.take(places), "right") - 1
    counts = np.bincount(passed * n_classes + places % n_classes, minlength=len(rising) * n_classes)
    flagged = counts.reshape(-1, n_classes)[::-1].cumsum(axis=0)[::-1]
    return 1 - (n_rows - flagged[np.searchsorted(rising, thresholds)].T) / n_rows


def flagged_shift(source: Floats, answers: Floats) -> float:
    """The worst, on both sides of each threshold, since few trees put many rows exactly on it."""
    return flagged_shift_from(source)(answers)


def flagged_shift_from(source: Floats) -> Callable[[Floats], float]:
    thresholds = np.concatenate([THRESHOLDS - 1e-9, THRESHOLDS + 1e-9])
    shares = flagged_shares(source, thresholds)
    return lambda answers: float(np.abs(flagged_shares(answers, thresholds) - shares).max())


def _anything(answers: Floats) -> bool:
    """The further test of a model that has no wrappers."""
    return True


class ClassLikeness:
    """`truth` is (rows, classes): the chances of each class, or one-hot labels."""

    def __init__(
        self,
        source: Floats,
        truth: Floats,
        classes: Array,
        scoring: Any = None,
        threshold: Threshold | None = None,
    ) -> None:
        self.threshold, self.final = threshold, _anything
        self.source, self.truth, self.classes, self.scoring = source, truth, classes, scoring
        self.totals = truth.sum(axis=0)
        rarest = [code for code in np.argsort(self.totals) if self.totals[code]]
        self.ranked = rarest[: 1 if len(classes) == 2 else CLASSES_RANKED]
        self.hits, self.ranked_truth = self._hits(source), truth
        self.max_accuracy_loss = MAX_ACCURACY_LOSS
        self.max_auc_loss = MAX_AUC_LOSS if len(classes) == 2 else MAX_AUC_LOSS_OF_MANY

    def allow_for_noise(self, half: Floats) -> None:
        """A refitted model averages away the source's noise, which only seems to be a loss.

        Half of the members answer with `half`, which differs from all by as much noise again.
        """
        self.max_auc_loss += 2 * max(self._source_auc - self._auc(half), 0)
        self.max_accuracy_loss += max((self.hits - self._hits(half)).sum() / len(half), 0) / 2

    def _hits(self, answers: Floats) -> Array:
        labels = labels_of(answers, self.threshold)
        return np.bincount(labels, self.truth[np.arange(len(labels)), labels], len(self.totals))

    def _auc(self, answers: Floats) -> float:
        truth = self.ranked_truth
        return float(
            np.mean([auc(answers[:, c], truth[:, c], 1 - truth[:, c])[0] for c in self.ranked])
        )

    @cached_property
    def _source_auc(self) -> float:
        return self._auc(self.source)

    def keeps_classes(self, answers: Floats) -> bool:
        predicted = np.bincount(labels_of(self.source, self.threshold), minlength=len(self.totals))
        is_kept = self._hits(answers) >= RECALL_KEPT * self.hits
        return bool(is_kept[predicted >= MIN_PREDICTED].all())

    def keeps_ranking(self, answers: Floats) -> bool:
        return not self._source_auc - self._auc(answers) > self.max_auc_loss  # Or NaN: one class.

    def keeps_scale(self, answers: Floats) -> bool:
        return flagged_shift(self.source, answers) <= MAX_FLAGGED_SHIFT

    def _keeps_labels(self, answers: Floats) -> bool:
        lost, present = self.hits - self._hits(answers), self.totals > 0
        if self.threshold is None:
            return (
                lost.sum() <= self.max_accuracy_loss * len(answers)
                and np.mean(lost[present] / self.totals[present]) <= MAX_BALANCED_LOSS
            )
        # A threshold says what each kind of error costs, so a changed label costs its distance.
        before, after = (labels_of(each, self.threshold) for each in (self.source, answers))
        level = float(np.clip(self.threshold.value, 0, 1))
        distances = np.abs(self.source[:, self.threshold.positive] - level)
        allowed = self.max_accuracy_loss * 2 * level * (1 - level)
        rarer = min(before.mean(), 1 - before.mean())
        return np.mean(distances * (before != after)) <= allowed and (
            abs(after.mean() - before.mean()) <= min(MAX_FLAGGED_SHIFT, MAX_FLAGGED_CHANGE * rarer)
        )

    def holds(self, answers: Floats) -> bool:
        return (
            self._keeps_labels(answers)
            and self.keeps_classes(answers)
            and self.keeps_ranking(answers)
            and (self.scoring is None or _keeps_score(self._scorer, answers))
            and self.final(answers)
        )

    @cached_property
    def _scorer(self) -> Scorer:
        offsets = np.random.default_rng(0).random((len(self.truth), 1))
        levels = (np.arange(LABELS_PER_PROBE) + offsets) / LABELS_PER_PROBE
        labels = (self.truth.cumsum(axis=1)[:, None, :-1] <= levels[..., None]).sum(axis=2)
        full = self.source.repeat(LABELS_PER_PROBE, axis=0)
        return Scorer(self.scoring, self.classes, labels.ravel(), full, threshold=self.threshold)


class ValueLikeness:
    """`errors` is the size of the source's own error on each row."""

    def __init__(self, source: Floats, errors: Floats, scoring: Any = None) -> None:
        self.source, self.scoring, self.final = source, scoring, _anything
        self.errors = np.maximum(errors, 1e-9 * np.abs(source).max() + 1e-300)

    def keeps_classes(self, answers: Floats) -> bool:
        return True

    def keeps_typical_error(self, answers: Floats, factor: float) -> bool:
        errors = np.hypot(self.errors, (answers - self.source)[:, 0])
        return bool(np.median(errors) <= factor * np.median(self.errors))

    def holds(self, answers: Floats) -> bool:
        changes, errors = (answers - self.source)[:, 0], self.errors
        relative = np.minimum(np.abs(changes) / errors, np.sqrt(WRECKED)) ** 2
        return (
            np.mean(changes**2) <= MAX_R2_LOSS * (self.source.var() + np.mean(errors**2))
            and self.keeps_typical_error(answers, MAX_TYPICAL_ERROR)
            and relative.mean() <= MAX_RELATIVE_CHANGE
            and (self.scoring is None or _keeps_score(self._scorer, answers))
            and self.final(answers)
        )

    @cached_property
    def _scorer(self) -> Scorer:
        full = self.source.repeat(LABELS_PER_PROBE, axis=0)
        noise = np.random.default_rng(0).normal(size=len(full)) * self.errors.repeat(
            LABELS_PER_PROBE
        )
        # Within the source's range, since some scores take only positive values.
        return Scorer(self.scoring, None, (full[:, 0] + noise).clip(full.min(), full.max()), full)


Likeness = ClassLikeness | ValueLikeness


def _keeps_score(scorer: Scorer, answers: Floats) -> bool:
    loss = scorer.loss(answers.repeat(LABELS_PER_PROBE, axis=0))
    return not loss > MAX_SCORE_LOSS * abs(scorer.full_score)


def likeness_on(
    probes: Probes, ensemble: Ensemble, residuals: Any, scoring: Any, ending: Ending | None = None
) -> tuple[Likeness, Outputs]:
    """Also the members' outputs on the probes. `residuals` are a regression's, on the real rows."""
    if ending is not None:
        likeness, outputs = likeness_on(probes, ensemble, residuals, None)
        return with_ending(likeness, ending, scoring), outputs
    outputs = member_outputs(ensemble, probes.table)
    source = combine(outputs, ensemble.weights, ensemble.rule)
    if ensemble.classes is not None:
        power = decisive_power(source) if ensemble.rule == "samme" else SHARPENING
        likeness = ClassLikeness(source, sharpen(source, power), ensemble.classes, scoring)
        # Many rows of a rare class get only a vote or two, and are ranked by those.
        if len(ensemble.classes) == 2 and source.mean(axis=0).min() < RARE:
            likeness.ranked_truth = sharpen(source, power * RARE_SHARPENING / SHARPENING)
        return likeness, outputs
    # A median passes over its wild members, and so must the measure of their spread.
    spread_of = (
        partial(median_abs_deviation, scale="normal") if ensemble.rule == "median" else np.std
    )
    blocks = (outputs.take(rows=rows).dense()[..., 0] for rows in outputs.blocks())
    spread = np.concatenate([spread_of(block, axis=0) for block in blocks])
    # Residuals understate the error where rows are memorised, and the spread where trees underfit.
    nearby = 0 if residuals is None else np.sqrt(np.mean(residuals[probes.origins] ** 2, axis=1))
    return ValueLikeness(source, np.maximum(ERROR_PER_SPREAD * spread, nearby), scoring), outputs


def final_test(
    likeness: Likeness, given: Floats, ending: Ending, scoring: Any
) -> Callable[[Floats], bool]:
    """The wrappers' test alone. `given` is what the source gives them, which may be its scores."""
    inner = copy(likeness)
    inner.source = given
    return with_ending(inner, ending, scoring).final


def with_ending(likeness: Likeness, ending: Ending, scoring: Any) -> Likeness:
    """The same, which also holds the wrappers' answers to the source's."""
    source = ending.of_one(likeness.source)
    if isinstance(likeness, ValueLikeness):
        steps = likeness.errors[:, None]
        low, high = (ending.of_one(likeness.source + step) for step in (-steps, steps))
        final: Any = ValueLikeness(source, np.nan_to_num(np.abs(high - low)[:, 0] / 2), scoring)
        likeness.final = lambda answers: final.holds(ending.of_one(answers))
        return likeness
    truth = source if ending.is_calibrated else likeness.truth
    final = ClassLikeness(source, truth, likeness.classes, scoring, ending.threshold)

    def holds(answers: Floats) -> bool:
        final.max_accuracy_loss, final.max_auc_loss = (
            likeness.max_accuracy_loss,
            likeness.max_auc_loss,
        )
        answers = ending.of_one(answers)
        return final.holds(answers) and (not ending.is_calibrated or final.keeps_scale(answers))

    likeness.final = holds
    return likeness
