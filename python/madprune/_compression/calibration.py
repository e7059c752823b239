"""Probabilities that are calibrated on the labels, for `compress(calibrate=True)`."""

from operator import itemgetter
from typing import Any

import numpy as np
from sklearn.isotonic import IsotonicRegression

from .._base.checks import Array, Floats
from .._base.progress import counting
from .._members.copies import has_near_copies
from .._members.probes import NEIGHBORS
from .._members.run import ensemble_answers
from .._members.sampling import Distinct, dealt, sample_rows
from .._readers.scikit_learn.lookalikes import trainer_like
from .._scoring.likeness import sharpen
from .cuts import MAX_AXES
from .scale import Scale
from .source import Examples, Source, come_again, dense_rows
from .tuning import best_power, squared_error

N_FOLDS = 5
MAX_ROWS = 30_000
MIN_ROWS_OF_CLASS = N_FOLDS
# Beyond any real cell.
FAR = 1e37


def calibrated(
    model: Any, source: Source, examples: Examples, probes: Any, importance: Array
) -> Floats:
    """The chances of each class on the probes.

    The source may have memorised the labels, and its out-of-bag votes may lack a weighted class.
    So a model like it is cross-validated, and its calibrated answers on the probes lend the
    source's their distribution.
    """
    assert examples.truth is not None
    on_probes = ensemble_answers(source.narrowed, probes)
    labels, distinct = examples.truth.argmax(axis=1), Distinct.of(examples.table)
    if has_near_copies(examples.table, distinct.firsts, labels):
        raise ValueError(
            "calibrate=True cannot learn from rows that are near copies of one another, as after "
            "SMOTE; pass the rows as they were before"
        )
    weights = examples.weights * _evidence(distinct, labels, come_again(examples.table, probes))
    rows = np.flatnonzero(weights)
    sampled, corrections = sample_rows(labels[rows], len(rows), MAX_ROWS)
    some = examples.take(rows[sampled])
    weights = weights[rows[sampled]] * (1 if corrections is None else corrections)
    truth = some.truth
    assert truth is not None
    if truth.sum(axis=0).min() < MIN_ROWS_OF_CLASS:
        raise ValueError(f"calibrate=True needs {MIN_ROWS_OF_CLASS} distinct rows of every class")
    trainer = trainer_like(model, source.ensemble, len(source.columns))
    tables: Any = some.table, probes
    if source.is_boosted:  # Its likeness takes only dense rows, and no column that is all NaN.
        columns = np.argsort(-importance, kind="stable")[:MAX_AXES]
        dense = (dense_rows(table[:, columns], slice(None)) for table in tables)
        tables = tuple(np.nan_to_num(rows, nan=-FAR, posinf=FAR, neginf=-FAR) for rows in dense)
    own = ensemble_answers(source.narrowed, some.table), on_probes
    # It does no better on new rows than on these, so the worse of the two is the nearer.
    _, power, chances = max(
        (
            _calibrate(*pair, truth, weights)
            for pair in (_cross_validated(trainer, truth, *tables), own)
        ),
        key=itemgetter(0),
    )
    answers = sharpen(on_probes, power)
    return Scale(chances, by_rank=True).apply(answers, answers)


def _evidence(distinct: Distinct, labels: Array, all_recur: bool) -> Floats:
    """Each row's weight. Of copies only the first has any, or the folds would share them.

    But rows that will come again are no copies: each has its own label, and counts.
    """
    if all_recur:
        return np.ones(len(labels))
    recurrence, groups = distinct.recurrence(labels), distinct.groups
    counts = (recurrence >= NEIGHBORS)[groups]
    counts[distinct.firsts] = True
    return counts * (recurrence / np.bincount(groups, counts))[groups]


def _calibrate(
    on_rows: Floats, on_probes: Floats, truth: Floats, weights: Floats
) -> tuple[float, float, Floats]:
    """A model's error once calibrated, the power that sharpened it, and the probes' chances."""
    power = best_power(lambda p: squared_error(sharpen(on_rows, p), truth, weights), 0.1, 2**16)[0]
    # Sharpened first, since AdaBoost's answers would all fall between the same two knots.
    on_rows, on_probes = sharpen(on_rows, power), sharpen(on_probes, power)
    for code, right in enumerate(truth.T):
        curve = IsotonicRegression(out_of_bounds="clip")
        on_rows[:, code] = curve.fit_transform(on_rows[:, code], right, sample_weight=weights)
        on_probes[:, code] = curve.predict(on_probes[:, code])
    return squared_error(on_rows, truth, weights), power, on_probes


def _cross_validated(trainer: Any, truth: Floats, table: Any, probes: Any) -> tuple[Floats, Floats]:
    """Each row's answer from a model that has not seen it, and each probe's from one of those."""
    labels, answers = truth.argmax(axis=1), np.empty(truth.shape)
    on_probes = np.empty((probes.shape[0], truth.shape[1]))
    folds = dealt(labels, N_FOLDS)
    for fold in counting(range(N_FOLDS), "calibrating, fold"):
        held = folds == fold
        trainer.fit(table[~held], labels[~held])
        answers[held] = trainer.predict_proba(table[held])
        on_probes[fold::N_FOLDS] = trainer.predict_proba(probes[fold::N_FOLDS])
    return answers, on_probes
