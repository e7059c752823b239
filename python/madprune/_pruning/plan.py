"""Which members to keep, how many, and what can honestly be said of the loss."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._base.checks import Array, Floats
from .._members.probes import make_probes
from .._members.run import combine, member_outputs, staged_answers
from .._model.ensemble import Ensemble
from .._readers.scikit_learn.rewrapping import Ending
from .._readers.scikit_learn.steps import ties_of
from .._scoring.class_weights import balanced_weights, implied_class_weights
from .._scoring.likeness import ClassLikeness, Likeness, flagged_shift_from, likeness_on
from .._scoring.validation import NEEDS_VALIDATION, LossLimit, Validation
from .._selection import by_sums, imitation
from .._selection.budget import Budget
from .._selection.evidence import Evidence
from .._selection.methods import BLEND, METHODS, Search
from .._selection.search import Ordering, Request
from .._selection.size import USUAL_SIZE, cross_validated_size, size_for
from .._voting.outputs import Outputs
from .bisection import least_within_loss
from .out_of_bag import OutOfBagCurve
from .settings import Settings

# Each size tried is about this much larger than the one before.
SIZE_STEP = 1.08
# Models of different kinds differ far more than bagged trees, so the default keeps more of them.
MIXED_SIZE = 4 * USUAL_SIZE
N_PROBES = 4000
# Looser than for `compress`, since the shares of a few votes are coarse.
MAX_FLAGGED_SHIFT = 0.05
# Fresh rows are judged by their own labels if every class has this many.
ENOUGH_LABELS = 30
TOO_FEW = (
    "this method found its own size, and these members answer unlike the whole; if X trained them, "
    "it stopped too soon, so pass other rows"
)
TOO_CHEAP = "the members that max_cost allows answer unlike the whole"
NO_CURVE = (
    "Out-of-bag votes stand in only for a bagged model on its training rows in their order. They "
    "cannot where a step before it has seen the labels, where rows are copies of one another, or "
    "where some class has too few such votes."
)


@dataclass(frozen=True)
class Situation:
    """An ensemble, its members' outputs on some rows, and what is known about those rows."""

    ensemble: Ensemble
    table: Any
    evidence: Evidence
    # (members, rows): who never saw which row. Only where the rows are provably the training rows.
    unseen: Array | None = None
    # Whether the caller vouches that no member was trained on the rows.
    is_fresh: bool = False
    validation: Validation | None = None
    # The wrappers that the ensemble answers through.
    ending: Ending | None = None
    # Only if it has a limit.
    budget: Budget | None = None


@dataclass(frozen=True)
class Plan:
    # It always has weights.
    ordering: Ordering
    # The report's `method`, and what is known of the loss.
    findings: dict[str, Any]


def plan(situation: Situation, settings: Settings) -> Plan:
    planner = Planner(situation, settings)
    ordering = planner.by_default() if settings.max_loss is None else planner.within_loss()
    ordering = planner.settled(ordering)
    findings: dict[str, Any] = {"method": planner.label, **planner.cautions(ordering)}
    if situation.validation is not None:
        answers = planner.answers(planner.validation_outputs, ordering)
        findings |= situation.validation.report_fields(answers, settings.max_loss is not None)
    elif planner.curve is not None:
        findings["estimate"] = planner.curve.estimate(len(ordering.indices))
    return Plan(ordering, findings)


class Planner:
    def __init__(self, situation: Situation, settings: Settings) -> None:
        self.situation, self.settings, self.ensemble = situation, settings, situation.ensemble
        weights = self.ensemble.weights
        self.request = Request(len(weights), weights, settings.random_state, situation.budget)
        self.is_affordable = situation.budget is None or situation.budget.allows(slice(None))
        self.picks_the_best = situation.is_fresh and not self.ensemble.is_bagged
        evidence, self.curve = self._set_rows_aside()
        self.evidence = self._weigh_classes(evidence)
        self.search, self.label = self._search()

    def _set_rows_aside(self) -> tuple[Evidence, OutOfBagCurve | None]:
        """Keep a third of the rows out of the selection, if out-of-bag votes can tell the loss."""
        situation, settings = self.situation, self.settings
        fixed_size = settings.n_members is not None and settings.max_loss is None
        comparable = METHODS[settings.method].matches_random and not settings.search.finds_size
        if situation.unseen is None or situation.validation or fixed_size or not comparable:
            return situation.evidence, None
        chosen_on, held = next(situation.evidence.folds())
        assert held.kept is not None
        unseen = situation.unseen.compress(held.kept, axis=1)
        curve = OutOfBagCurve.of(held.rows, unseen, settings.scoring)
        return situation.evidence if curve is None else chosen_on, curve

    def _weigh_classes(self, evidence: Evidence) -> Evidence:
        by_class, rows = None, evidence.rows
        labels = rows.truth, rows.row_weights, rows.outputs.shape[2]
        if self.settings.scoring == "balanced_accuracy":
            by_class = balanced_weights(*labels)
        elif self.settings.method == "auto" and not evidence.is_regression:
            by_class = implied_class_weights(
                *labels, lambda: rows.outputs.mean(self.ensemble.weights)
            )
        if by_class is None:
            return evidence
        weights = by_class[evidence.y] * (1 if evidence.weights is None else evidence.weights)
        return replace(evidence, weights=weights)

    def _search(self) -> tuple[Search, str]:
        """Boosted members are weak on purpose; of mixed ones, the most overfitted looks best."""
        if self.settings.method != "auto":
            return self.settings.search, self.settings.method
        if self.ensemble.rule == "samme":
            return Search(imitation.first_rounds, False), "auto (the first rounds of boosting)"
        if self.situation.budget and not self.ensemble.is_bagged and self.ensemble.rule != "median":
            if self.situation.is_fresh:
                return BLEND, "auto (the best weighted mean within the cost)"
            label = "auto (a weighted mean like the whole; fresh=True would pick the best on X)"
            return Search(imitation.likest_blend, True), label
        if self.ensemble.is_bagged or self.situation.is_fresh:
            return Search(by_sums.brier, False), "auto (brier)"
        label = "auto (members like the whole; fresh=True would pick the best on X)"
        return Search(imitation.representatives, False), label

    def choose(self, size: int | None) -> Ordering:
        ordering = self.search.run(self.evidence, self.request.up_to(size))
        if not ordering.weights_in(self.request).any():
            raise ValueError("the members chosen all have weight 0 in the ensemble; keep more")
        return ordering

    def settled(self, ordering: Ordering) -> Ordering:
        """With weights. All of the members keep their order, so that sums round as before."""
        if (
            len(ordering.indices) == self.request.size
            and ordering.weights is None
            and self.is_affordable
        ):
            ordering = Ordering(np.arange(self.request.size))
        return Ordering(ordering.indices, ordering.weights_in(self.request))

    def cautions(self, ordering: Ordering) -> dict[str, str]:
        settings = self.settings
        is_unchecked = settings.n_members is None and settings.max_loss is None
        if (
            self.search.finds_size
            and is_unchecked
            and not self.situation.is_fresh
            and self.likeness
        ):
            likeness, outputs = self.likeness
            if not likeness.holds(self.answers(outputs, ordering)):
                return {"caution": TOO_FEW if self.situation.budget is None else TOO_CHEAP}
        return {}

    def answers(self, outputs: Outputs, ordering: Ordering) -> Floats:
        weights = ordering.weights_in(self.request)
        return combine(outputs.take(ordering.indices), weights, self.ensemble.rule)

    @cached_property
    def validation_outputs(self) -> Outputs:
        assert self.situation.validation is not None
        return member_outputs(self.ensemble, self.situation.validation.table)

    @cached_property
    def likeness(self) -> tuple[Likeness, Outputs] | None:
        """What a subset is held to, and the members' outputs on the rows that it is held on."""
        ensemble, rows = self.ensemble, self.situation.evidence.rows
        scoring, residuals, ending = self.settings.named_scoring, None, self.situation.ending
        if rows.classes is None:
            residuals = combine(rows.outputs, ensemble.weights, ensemble.rule)[:, 0] - rows.truth
        elif self.picks_the_best and ending is None:
            one_hot = (rows.truth[:, None] == np.arange(len(rows.classes))).astype(np.float64)
            if one_hot.sum(axis=0).min() >= ENOUGH_LABELS:
                source = combine(rows.outputs, ensemble.weights, ensemble.rule)
                return ClassLikeness(source, one_hot, rows.classes, scoring), rows.outputs
        # Other members than trees are slow, so they get about as many probes as they had rows.
        count = N_PROBES if ensemble.all_trees else min(max(rows.shape[1], 1000), N_PROBES)
        probes = make_probes(
            self.situation.table,
            None if residuals is not None else rows.truth,
            count,
            ties=ties_of(ensemble),
        )
        if ensemble.all_trees:
            return likeness_on(probes, ensemble, residuals, scoring, ending)
        # The caller's own code may rely on a rule between columns, such as start < end, that a
        # made-up row breaks. Nothing can then be shown.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            return likeness_on(probes, ensemble, residuals, scoring, ending)
        return None

    def by_default(self) -> Ordering:
        """The fewest members, from a floor up, that can stand in for all."""
        if self.settings.n_members is not None or self.search.finds_size:
            return self.choose(self.settings.n_members)
        least, n_members = self._least_size(), self.request.size
        if least == n_members or (self.picks_the_best and self.evidence.is_regression):
            return self.choose(least)
        if self.likeness is None:
            return self._largest()
        (likeness, outputs), ordering = self.likeness, self.choose(least)
        shift = flagged_shift_from(likeness.source)

        def stands_in(answers: Floats) -> bool:
            # Dropping the useless ones of mixed models must sharpen their mean.
            is_free = self.ensemble.classes is None or self.ensemble.raw_input
            is_scaled = is_free or shift(answers) <= MAX_FLAGGED_SHIFT
            return is_scaled and likeness.holds(answers)

        if stands_in(self.answers(outputs, ordering)):
            return ordering
        whole = self.choose(None)
        sizes = [size for size in sizes_up_to(len(whole.indices)) if size > least]
        weights, rule = whole.weights_in(self.request), self.ensemble.rule
        staged = staged_answers(outputs, whole.indices, weights, rule=rule, sizes=sizes)
        size = next((size for size, answers in staged if stands_in(answers)), None)
        return whole.first(size) if size else self._largest()

    def _largest(self) -> Ordering:
        return Ordering(np.arange(self.request.size)) if self.is_affordable else self.choose(None)

    def _least_size(self) -> int:
        ensemble, evidence, request = self.ensemble, self.evidence, self.request
        if ensemble.rule == "samme" and self.settings.method == "auto":
            return imitation.rounds_needed(evidence, request)
        if ensemble.is_bagged or ensemble.rule == "median":
            return size_for(USUAL_SIZE, request.size)
        if self.situation.is_fresh:
            return cross_validated_size(self.search, evidence, request)
        is_mixed = len({type(member.estimator) for member in ensemble.members}) > 1
        n_useful = int(imitation.useful_members(evidence, ensemble.weights).sum())
        return size_for(MIXED_SIZE if is_mixed else USUAL_SIZE, n_useful)

    def within_loss(self) -> Ordering:
        whole, n_members = self.choose(self.settings.n_members), self.request.size
        meets_limit, keeps_classes = self._tests(whole)
        weighed = whole.weights_in(self.request).cumsum() > 0
        sizes = [s for s in sizes_up_to(len(weighed)) if s < n_members and weighed[s - 1]]
        is_limited = self.is_limited()
        size = least_within_loss(
            sizes, meets_limit, keeps_classes, self.settings, is_limited=is_limited
        )
        return whole.first(size) if size or is_limited else Ordering(np.arange(n_members))

    def is_limited(self) -> bool:
        """Whether `n_members` or `max_cost` rules out keeping every member."""
        n_members = self.request.size
        return (self.settings.n_members or n_members) < n_members or not self.is_affordable

    def _tests(self, whole: Ordering) -> tuple[Callable[[int | None], bool], Callable[[int], bool]]:
        """Whether the first so many members meet `max_loss`, and whether they keep every class."""
        max_loss, validation, curve = self.settings.max_loss, self.situation.validation, self.curve
        assert max_loss is not None
        if validation is None and curve is None:
            raise ValueError(f"{NEEDS_VALIDATION}. {NO_CURVE}")
        limit = validation and LossLimit(validation, max_loss)

        def validated(size: int | None) -> Floats:
            return self.answers(self.validation_outputs, whole.first(size))

        def meets_limit(size: int | None) -> bool:
            return (
                limit.is_met(validated(size))
                if limit
                else bool(curve and curve.supports(size or len(whole.indices), max_loss))
            )

        def keeps_classes(size: int) -> bool:
            if self.evidence.is_regression:
                return True
            if self.likeness is not None:
                likeness, outputs = self.likeness
                if not likeness.keeps_classes(self.answers(outputs, whole.first(size))):
                    return False
            return not limit or limit.keeps_classes(validated(size))

        return meets_limit, keeps_classes


def sizes_up_to(largest: int) -> list[int]:
    """Odd beyond the first few, because an even vote can tie and ties go to the first class."""
    steps = np.rint(SIZE_STEP ** np.arange(np.log(largest) / np.log(SIZE_STEP))).astype(int)
    return sorted({*np.where(steps > 4, steps | 1, steps).clip(max=largest).tolist(), largest})
