"""Scores that are weighted means over rows, under scikit-learn's names for them.

Each takes (..., rows, width) answers and the truth, and gives (..., rows). Higher is better.
"""

from collections.abc import Callable

import numpy as np

from .._base.checks import Array, Floats
from .._model.output import Threshold

Criterion = Callable[[Floats, Array], Floats]

# Where scikit-learn's log loss clips probabilities.
SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)


def true_probability(answers: Floats, truth: Array) -> Floats:
    known = truth < answers.shape[-1]
    return answers[..., np.arange(len(truth)), truth * known] * known


def labels_of(answers: Floats, threshold: Threshold | None) -> Array:
    if threshold is None and answers.shape[-1] == 2:  # `argmax` is slow on short rows.
        return (answers[..., 1] > answers[..., 0]).astype(np.intp)
    if threshold is None:
        return answers.argmax(axis=-1)
    passes = answers[..., threshold.positive] >= threshold.value
    return np.where(passes, threshold.positive, 1 - threshold.positive)


def is_right(answers: Floats, truth: Array, threshold: Threshold | None = None) -> Floats:
    return (labels_of(answers, threshold) == truth).astype(np.float64)


def log_likelihood(answers: Floats, truth: Array) -> Floats:
    return np.log(np.maximum(true_probability(answers, truth), SMALLEST_PROBABILITY))


def negative_brier(answers: Floats, truth: Array) -> Floats:
    squares = np.einsum("...k,...k->...", answers, answers)
    halved = 2 if answers.shape[-1] == 2 else 1  # As scikit-learn does for two classes.
    return (2 * true_probability(answers, truth) - squares - 1) / halved


def negative_squared_error(answers: Floats, truth: Array) -> Floats:
    return -((answers[..., 0] - truth) ** 2)


CLASSIFICATION: dict[str, Criterion] = {
    "accuracy": is_right,
    "balanced_accuracy": is_right,
    "neg_log_loss": log_likelihood,
    "neg_brier_score": negative_brier,
}
REGRESSION: dict[str, Criterion] = {
    "r2": negative_squared_error,  # Less 1, in units of the truth's variance.
    "neg_mean_squared_error": negative_squared_error,
}


def row_shares(scoring: str, truth: Array, sample_weight: Floats | None) -> Floats:
    """What each row counts for in the score."""
    weights = np.ones(len(truth)) if sample_weight is None else sample_weight
    if scoring == "balanced_accuracy":
        totals = np.bincount(truth, weights)
        weights = weights / np.where(totals > 0, totals, 1)[truth]
    shares = weights / weights.sum()
    if scoring == "r2":
        shares /= (truth - truth @ shares) ** 2 @ shares or 1
    return shares
