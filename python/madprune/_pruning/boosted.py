"""Which of a boosted model's trees to keep, how many, and with what weights."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy.special import entr, rel_entr

from .._base.checks import Array, Floats, Indices
from .._members.probes import Probes, make_probes
from .._members.provenance import MAX_UNREACHED, unreached_share
from .._members.run import engine_of, ensemble_answers, given_to
from .._members.sampling import Distinct, sample_rows
from .._model.ensemble import Ensemble
from .._readers.scikit_learn.rewrapping import Ending
from .._readers.scikit_learn.steps import ties_of
from .._scoring.likeness import ClassLikeness, Likeness, ValueLikeness, final_test
from .._scoring.validation import NEEDS_VALIDATION, LossLimit, Validation
from .._scoring.wrong_scale import FOR_MEANS
from .._selection.budget import Budget
from .bisection import least, least_within_loss
from .plan import N_PROBES
from .settings import Settings
from .tree_sums import Range, TreeSums, chances_of, drawn_labels, rows_needed

LABELS = {
    "auto": "auto (greedy under the lasso, reweighted)",
    "brier": "brier (greedy, reweighted)",
    "mad": "mad (the lasso's path, reweighted)",
}
# The share that the default may be presumed to add to the log loss, or to the RMSE.
MAX_ADDED_ERROR = 0.005
# The default fits no weight on fewer distinct rows than this, nor a class on fewer than that.
ROWS_PER_WEIGHT, ROWS_PER_CLASS = 10, 10
# A regression errs by at least about this multiple of what only its later half of trees can say.
ERROR_PER_LATE = 3
# The sizes to choose from. They lie closer together among the small ones.
SHARES = [(step / 63) ** 2 for step in range(1, 64)]
TOO_FEW_ROWS = (
    "X has too few rows, or misses too much of the training data, to vouch for these trees' "
    "weights; pass the training rows, or measure the loss with validation"
)


@dataclass(frozen=True)
class Sample:
    """Rows of X, with their class codes (true, or else drawn) or any true values."""

    table: Any
    truth: Array | None
    weights: Floats | None
    # The part of those that only undoes the sampling.
    corrections: Floats | None

    @classmethod
    def of(cls, ensemble: Ensemble, table: Any, truth: Any, weights: Floats | None) -> "Sample":
        rows = np.arange(table.shape[0]) if weights is None else np.flatnonzero(weights)
        if ensemble.classes is not None and truth is None:
            truth = drawn_labels(ensemble, table)
        strata = None if ensemble.classes is None else truth[rows]
        sampled, corrections = sample_rows(strata, len(rows), rows_needed(ensemble))
        rows = rows[sampled]
        if weights is None:
            weights = corrections
        else:
            weights = weights[rows] * (1 if corrections is None else corrections)
        return cls(table[rows], None if truth is None else truth[rows], weights, corrections)


@dataclass(frozen=True)
class Boosted:
    """A boosted model, or one fold of a calibrator, and what it is pruned with."""

    ensemble: Ensemble
    sample: Sample
    validation: Validation | None
    # Only if it has a limit.
    budget: Budget | None


@dataclass(frozen=True)
class Kept:
    indices: Indices
    model: Ensemble


def plan_boosted(
    parts: Sequence[Boosted], settings: Settings, ending: Ending | None, validation_y: Any
) -> tuple[list[Kept], dict[str, Any]]:
    """What each part keeps, and the findings. Any `ending` makes the final answers of theirs."""
    own = [part.validation for part in parts if part.validation is not None]
    if settings.max_loss is not None and not own:
        raise ValueError(NEEDS_VALIDATION)
    planners = [_Planner(part, settings.for_each_of(len(parts)), ending) for part in parts]

    def validated(chosen: Sequence[Kept]) -> Floats:
        given = [
            given_to(ending, engine_of(k.model), v.table) for k, v in zip(chosen, own, strict=True)
        ]
        return given[0] if ending is None else ending.of(given)

    validation = own[0] if own else None
    if own and ending is not None:
        sources = (
            given_to(ending, engine_of(p.ensemble), v.table)
            for p, v in zip(parts, own, strict=True)
        )
        seen = [replace(each, source=next(sources)) for each in own]
        validation = Validation.of_whole(seen, ending, validation_y)
    if validation is not None and settings.max_loss is not None:
        limit = LossLimit(validation, settings.max_loss)
        chosen = _within_loss(planners, limit, validated, settings)
    else:
        chosen = [each.largest if settings.n_members else each.by_default() for each in planners]
    findings: dict[str, Any] = {"method": "; ".join(dict.fromkeys(p.label for p in planners))}
    if validation is not None:
        findings |= validation.report_fields(validated(chosen), settings.max_loss is not None)
    elif not all(map(_Planner.vouches_for, planners, chosen)):
        findings["caution"] = TOO_FEW_ROWS
    return chosen, findings


def _within_loss(
    planners: list["_Planner"],
    limit: LossLimit,
    validated: Callable[[Sequence[Kept]], Floats],
    settings: Settings,
) -> list[Kept]:
    @lru_cache(1)
    def chosen(share: float | None) -> list[Kept]:
        return [each.largest if share is None else each.of_share(share) for each in planners]

    @lru_cache(1)
    def answers(share: float | None) -> Floats:
        return validated(chosen(share))

    def keeps_classes(share: float) -> bool:
        by_part = map(_Planner.keeps_classes, planners, chosen(share))
        return limit.keeps_classes(answers(share)) and all(by_part)

    def meets_limit(share: float | None) -> bool:
        return limit.is_met(answers(share))

    is_limited = any(planner.is_limited for planner in planners)
    share = least_within_loss(SHARES, meets_limit, keeps_classes, settings, is_limited=is_limited)
    return chosen(share)


class _Planner:
    def __init__(self, part: Boosted, settings: Settings, ending: Ending | None) -> None:
        self.ensemble, self.sample = ensemble, sample = part.ensemble, part.sample
        self.scoring, self.ending = settings.named_scoring, ending
        self.n_trees, self.label = len(ensemble.members), LABELS[settings.method]
        self.budget = None if not part.budget or part.budget.allows(slice(None)) else part.budget
        self.sums = TreeSums(ensemble, sample.table, sample.weights)
        prices = np.ones(self.n_trees) if self.budget is None else self.budget.prices
        self.path = self.sums.path(settings.method, prices)
        self.range = Range(self.sums, self.probes.table) if ensemble.classes is None else None
        self._fitted: dict[int, Kept] = {}
        # The most trees, short of all.
        self.most = min(settings.n_members or self.n_trees, self.n_trees)
        self.is_limited = self.most < self.n_trees or self.budget is not None
        self.most = min(self.most, len(self._affordable) if self.budget else self.n_trees - 1)

    @cached_property
    def _affordable(self) -> Indices:
        assert self.budget is not None
        order = self.path.first(self.n_trees)
        order = order[self.budget.fitting(order)]
        while not self.budget.allows(np.sort(order)):
            order = order[:-1]
        return order

    def of_share(self, share: float) -> Kept:
        """With that share of the most trees."""
        size = math.ceil(share * self.most - 1e-9)
        if size not in self._fitted:
            order = self.path.first(size) if self.budget is None else self._affordable[:size]
            fit = self.path.reweighted(order)
            if self.range is not None:
                fit = self.range.keep(self.path, fit)
            spare = 0 if self.budget is None else int(self.budget.costs.argmin())
            self._fitted[size] = Kept(*self.sums.model(fit, spare))
        return self._fitted[size]

    @property
    def largest(self) -> Kept:
        return self.of_share(1) if self.is_limited else Kept(np.arange(self.n_trees), self.ensemble)

    def by_default(self) -> Kept:
        """The fewest trees that can stand in for all."""
        top = min(self._supported_size / max(self.most, 1), 1)
        if top and (
            share := least(SHARES, lambda s: self._stands_in(self.of_share(s * top).model))
        ):
            return self.of_share(share * top)
        if self.is_limited:
            self.label += ", as many as max_cost allows"
        else:
            why = "X has too few rows to vouch for" if top < 1 else "no like model has"
            self.label = f"all trees, since {why} fewer"
        return self.largest

    def keeps_classes(self, kept: Kept) -> bool:
        return self.ensemble.classes is None or self.likeness.keeps_classes(
            ensemble_answers(kept.model, self.probes.table)
        )

    def vouches_for(self, kept: Kept) -> bool:
        return kept.model is self.ensemble or len(kept.indices) <= self._supported_size

    @cached_property
    def _supported_size(self) -> int:
        """Probes lie near the real rows, so they miss whatever those miss."""
        sample, ensemble = self.sample, self.ensemble
        if unreached_share(ensemble, sample.table) > MAX_UNREACHED:
            return 0
        distinct = Distinct.of(sample.table).firsts
        if ensemble.classes is not None and sample.truth is not None:
            counts = np.bincount(sample.truth[distinct], minlength=len(ensemble.classes))
            if counts.min() < ROWS_PER_CLASS:
                return 0
        return len(distinct) // ROWS_PER_WEIGHT * len(self.sums.groups)

    @cached_property
    def probes(self) -> Probes:
        sample = self.sample
        strata = None if self.ensemble.classes is None else sample.truth
        return make_probes(
            sample.table, strata, N_PROBES, weights=sample.corrections, ties=ties_of(self.ensemble)
        )

    def _chances(self, model: Ensemble) -> Floats:
        return chances_of(model, engine_of(model).raw_scores(self.probes.table))

    @cached_property
    def likeness(self) -> Likeness:
        ensemble, scoring = self.ensemble, None if self.ending else self.scoring
        source = ensemble_answers(ensemble, self.probes.table)
        if ensemble.classes is not None:
            return ClassLikeness(source, self._chances(ensemble), ensemble.classes, scoring)
        return ValueLikeness(source, self._errors(), scoring)

    @cached_property
    def _holds_at_the_end(self) -> Callable[[Floats], bool]:
        assert self.ending is not None
        given = given_to(self.ending, engine_of(self.ensemble), self.probes.table)
        return final_test(self.likeness, given, self.ending, self.scoring)

    def _errors(self) -> Floats:
        """A regression's own, near each probe. On training rows its residuals understate them."""
        sample, early = self.sample, np.arange(-(-self.n_trees // 2))
        answers = ensemble_answers(self.ensemble, sample.table)[:, 0]
        half = self.sums.model(self.path.reweighted(early), 0)[1]
        misses = [ERROR_PER_LATE * (answers - ensemble_answers(half, sample.table)[:, 0])]
        objective = self.ensemble.objective
        # The spread of y about a quantile or a rank says nothing of what a change to it costs.
        if sample.truth is not None and objective and objective.name in FOR_MEANS:
            # About a line, so that a y on another scale cannot loosen the limit.
            answers, truth = answers - answers.mean(), sample.truth - sample.truth.mean()
            slope = (answers * truth).sum() / ((answers**2).sum() or 1)
            misses.append((truth - slope * answers) / max(slope, 1))
        return np.sqrt(np.square(misses)[:, self.probes.origins].mean(axis=2).sum(axis=0))

    def _stands_in(self, model: Ensemble) -> bool:
        likeness, answers = self.likeness, ensemble_answers(model, self.probes.table)
        if isinstance(likeness, ClassLikeness):
            chances = likeness.truth
            added = rel_entr(chances, self._chances(model)).sum() / (entr(chances).sum() or 1)
            is_scaled = likeness.keeps_scale(answers)
        else:
            changes = (answers - likeness.source)[:, 0]
            added, is_scaled = (changes**2).sum() / ((likeness.errors**2).sum() or 1) / 2, True
        if not (added <= MAX_ADDED_ERROR and is_scaled and likeness.holds(answers)):
            return False
        return not self.ending or self._holds_at_the_end(
            given_to(self.ending, engine_of(model), self.probes.table)
        )
