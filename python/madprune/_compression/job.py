"""One ensemble to be compressed: its checked rows, its probes, and what it is to be like."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._base.checks import Floats, check_sample_weight
from .._estimators.parallel import MAX_SEED
from .._members.probes import NEIGHBORS, PROBES_PER_SEARCH, Probes, make_probes
from .._members.provenance import MAX_UNREACHED, out_of_bag, unreached_share
from .._members.run import engine_of, ensemble_answers, given_to, member_input, predict_codes
from .._members.sampling import Distinct, sample_rows
from .._model.ensemble import Ensemble
from .._model.preparation import Preparation
from .._readers.scikit_learn.rewrapping import Ending
from .._readers.scikit_learn.steps import ties_of
from .._readers.scikit_learn.training import encodes_labels
from .._scoring.likeness import (
    ClassLikeness,
    Likeness,
    ValueLikeness,
    final_test,
    likeness_on,
)
from .._scoring.objectives import scoring_for
from .._scoring.scorer import check_scoring, encode_truth
from .._scoring.validation import Validation
from .._scoring.wrong_scale import check_scale
from .._serving.packed import PackedForest
from .._serving.packing import pack_ensemble, why_unpackable
from .budget import Budget
from .calibration import calibrated
from .cuts import MAX_AXES, USUAL_CUTS, Survey, count_cuts
from .distillation import MAX_TARGETS, TransferSet, transfer_set
from .grid import Grid
from .scale import Scale
from .source import Examples, Source
from .student import Student, count_trees, grows
from .synthesis import PARTNER_TREES

# More real rows than this are sampled.
MAX_ROWS = 2**17
MAX_TABLE_CELLS = 2**26
N_PROBES = 12_000
# Without some columns, made-up rows fall on real ones of other classes, so they count for less.
MADE_UP_WITHOUT_COLUMNS = 0.25
# Rows can stand for the training set if they are this share of it, or this many in each class.
ENOUGH_SHARE = 1 / 3
ENOUGH_OF_CLASS = 500
ENOUGH_VALUES = 2000


class Job:
    """Its forests take the rows that the ensemble's transformers give."""

    def __init__(
        self,
        model: Any,
        ensemble: Ensemble,
        given: Any,
        validation: Any,
        *,
        ending: Ending | None,
        scoring: Any,
        calibrate: bool,
        random_state: Any,
    ) -> None:
        (X, y, weights), self.ending = given, ending
        self.model, self.source = model, Source(ensemble, bool(ending and ending.takes_scores))
        classes, scoring = ensemble.classes, scoring_for(ensemble, scoring)
        self.named_scoring, scoring = scoring, check_scoring(scoring, classes is None)
        self.calibrate, self.seed = calibrate, check_random_state(random_state).randint(MAX_SEED)
        if scoring == "agreement":  # Labels would only pull the result away from the source.
            y = None
        if calibrate and (y is None or classes is None):
            raise ValueError("calibrate=True needs a classifier, y, and a scoring that uses labels")
        if calibrate and self.source.fits_scores:
            raise ValueError(
                "calibrate=True takes a booster whose probabilities are a sigmoid or a softmax; "
                "calibrate this one with CalibratedClassifierCV, and compress that"
            )
        has_seen_labels = any(map(encodes_labels, ensemble.transformers))
        # Labels are weighed by the out-of-bag votes of plain forests like the source.
        has_categories = self.source.is_categorical.any() or ensemble.preparation != Preparation()
        self.trusts_labels = not (self.source.is_boosted or has_categories or has_seen_labels)
        if calibrate and has_seen_labels:
            raise ValueError(
                "calibrate=True cannot learn from labels that a TargetEncoder has seen"
            )
        table = member_input(ensemble, X)
        truth = None if y is None else encode_truth(y, classes, table.shape[0], known_only=True)
        self.validation = None
        if validation is not None:
            options = {"used": table, "scoring": scoring, "limit": 8 * MAX_ROWS}
            self.validation = Validation.of(validation, model, ensemble, **options)
        self.examples, self.strata, self.corrections = self._examples(table, truth, weights)
        self.residuals = None
        if classes is None and truth is not None:
            check_scale(ensemble, table, truth, check_sample_weight(weights, len(truth)))
        if classes is None and self.examples.truth is not None:
            answers = ensemble_answers(self.source.narrowed, self.examples.table)
            self.residuals = (answers - self.examples.truth)[:, 0]

    def _examples(self, table: Any, truth: Any, sample_weight: Any) -> tuple[Examples, Any, Any]:
        """The rows that have weight, or a sample; their classes; and what undoes its bias."""
        source, ensemble, n_rows = self.source, self.source.ensemble, table.shape[0]
        weights = check_sample_weight(sample_weight, n_rows)
        weights = np.ones(n_rows) if weights is None else weights
        strata, width = None, ensemble.signature.n_answers
        if ensemble.classes is not None:
            strata = predict_codes(ensemble, table) if truth is None else truth
        stays_sparse = hasattr(table, "nnz") and not source.preparation.absent_is_missing
        cells = 1 + table.nnz // n_rows if stays_sparse else len(source.columns)
        limit = min(MAX_ROWS, MAX_TARGETS // width, MAX_TABLE_CELLS // cells)
        rows = np.flatnonzero(weights)
        sampled, corrections = sample_rows(
            None if strata is None else strata[rows], len(rows), limit
        )
        rows = rows[sampled]
        weights = weights[rows] * (1 if corrections is None else corrections)
        unseen, ties = None, ties_of(ensemble)
        if truth is not None:
            unseen = out_of_bag(self.model, ensemble, table, truth, rows=rows)
            truth = truth[rows, None] if strata is None else truth[rows, None] == np.arange(width)
        ties = np.full(len(source.columns), -1) if ties is None else ties[source.columns]
        is_loose = source.is_categorical & (ties < 0)
        ties[is_loose] = ties.max() + 1 + np.flatnonzero(is_loose)
        examples = Examples(
            source.narrow(table[rows]),
            None if truth is None else truth.astype(np.float64),
            weights / weights.mean(),
            None if unseen is None else unseen[source.order],
            ties,
        )
        return examples, None if strata is None else strata[rows], corrections

    @cached_property
    def probes(self) -> Probes:
        return self.probes_from(NEIGHBORS)

    def probes_from(self, n_neighbors: int) -> Probes:
        count = min(N_PROBES, MAX_TARGETS // 4 // self.source.signature.n_answers)
        options = {
            "weights": self.corrections,
            "n_neighbors": n_neighbors,
            "ties": self.examples.ties,
        }
        return make_probes(self.examples.table, self.strata, count, **options)

    @cached_property
    def likeness(self) -> Likeness:
        if self.source.is_boosted:
            return self._boosted_likeness()
        source, options = self.source, (self.residuals, self.named_scoring, self.ending)
        likeness, outputs = likeness_on(self.probes, source.narrowed, *options)
        if isinstance(likeness, ClassLikeness) and source.ensemble.is_bagged:
            likeness.allow_for_noise(outputs.take(slice(None, None, 2)).mean())
        return likeness

    def _boosted_likeness(self) -> Likeness:
        ensemble, table = self.source.narrowed, self.probes.table
        answers, scoring = (
            ensemble_answers(ensemble, table),
            None if self.ending else self.named_scoring,
        )
        if ensemble.classes is not None:
            chances = answers + 1e-12
            return ClassLikeness(
                answers, chances / chances.sum(axis=1, keepdims=True), ensemble.classes, scoring
            )
        # On training rows the residuals understate its errors, by about what its later trees add.
        early = np.arange(-(-len(ensemble.members) // 2))
        late = answers - ensemble_answers(ensemble.take(early, ensemble.weights[early]), table)
        squares = (
            np.square(late[:, 0] - np.median(late))
            .reshape(-1, PROBES_PER_SEARCH)
            .mean(axis=1)
            .repeat(PROBES_PER_SEARCH)
        )
        if self.residuals is not None:
            squares += np.mean(self.residuals[self.probes.origins] ** 2, axis=1)
        return ValueLikeness(answers, np.sqrt(squares), scoring)

    @cached_property
    def holds_at_the_end(self) -> Callable[[Floats], bool]:
        """The test of a booster's wrappers, on what a model gives them for the probes."""
        assert self.ending is not None
        given = given_to(self.ending, engine_of(self.source.narrowed), self.probes.table)
        return final_test(self.likeness, given, self.ending, self.named_scoring)

    @cached_property
    def scale(self) -> Scale | None:
        if self.source.fits_scores:
            return None
        if not self.calibrate:
            return Scale(self.likeness.source, by_rank=True)
        chances = calibrated(
            self.model, self.source, self.examples, self.probes.table, self.survey.importance
        )
        return Scale(chances, by_rank=False)

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.source, self.examples)

    def transfer(self, *budgets: Budget, imitates: bool = False) -> TransferSet:
        """For each of these budgets. The last is the largest, but may not have the most trees."""
        source, budget = self.source, budgets[-1]
        n_nodes, axes = budget.expected_nodes, []
        trees = source.trees[: max(PARTNER_TREES, *(count_trees(source, b) for b in budgets))]
        importance: Any = np.ones(len(source.columns))
        if grows(source, budget) or not imitates:
            importance = self.survey.importance
            columns = np.sort(np.argsort(-importance, kind="stable")[:MAX_AXES])
            if budget.limits:
                axes = self.survey.axes(columns, count_cuts(n_nodes), n_nodes)
            else:
                axes = self.survey.axes(columns, USUAL_CUTS, source.n_nodes)
        grid = Grid(axes, len(source.columns), source.preparation)
        trees = list(map(grid.snapped, trees)) if budget.limits else trees
        options: Any = {
            "candidates": trees,
            "grid": grid,
            "importance": importance,
            "seed": self.seed,
        }
        # Labels that are fitted cannot also be what the result is calibrated on.
        examples = (
            replace(self.examples, truth=None)
            if imitates or self.calibrate or not self.trusts_labels
            else self.examples
        )
        transfer = transfer_set(self.source, examples, self.probes.table, **options)
        if budget.features is not None:
            transfer.weights[transfer.n_real :] *= MADE_UP_WITHOUT_COLUMNS
        return transfer

    @cached_property
    def packed(self) -> PackedForest | None:
        """The source itself, if it can be packed."""
        ensemble = self.source.ensemble
        return None if why_unpackable(ensemble) else pack_ensemble(ensemble)

    def keeps_classes(self, student: Student) -> bool:
        return self.likeness.keeps_classes(student.answers_on(self.probes.table))

    @cached_property
    def distinct(self) -> Any:
        return Distinct.of(self.examples.table).firsts

    def has_enough_rows(self) -> bool:
        """Made-up rows and probes lie near the real ones, so they miss whatever those miss."""
        source, n_rows = self.source, len(self.examples.weights)
        if unreached_share(source.narrowed, self.examples.table) > MAX_UNREACHED:
            return False
        is_like_training = n_rows >= ENOUGH_SHARE * (source.n_training_rows or ENOUGH_VALUES)
        if self.strata is None:
            return is_like_training or n_rows >= ENOUGH_VALUES
        counts = np.bincount(self.strata[self.distinct], minlength=source.signature.n_answers)
        # A class that no leaf favours is never predicted, and so cannot be lost.
        leaders = (tree.values[tree.left < 0].argmax(axis=1) for tree in source.trees)
        favoured = slice(None) if source.is_boosted else np.unique(np.concatenate([*leaders]))
        return bool(counts[favoured].min() >= (1 if is_like_training else ENOUGH_OF_CLASS))
