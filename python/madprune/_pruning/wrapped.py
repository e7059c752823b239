"""Prune the ensembles inside calibrators, thresholds and transformed targets.

Each fold keeps its own members. Whatever is measured is measured on the final answers.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .._base.checks import Floats
from .._scoring.validation import NEEDS_VALIDATION, LossLimit, Validation
from .._selection.search import Ordering
from .bisection import least_within_loss
from .plan import Planner, Situation, sizes_up_to
from .settings import Settings


def plan_parts(
    situations: Sequence[Situation], settings: Settings, validation: Validation | None
) -> tuple[list[Ordering], dict[str, Any]]:
    """Each part's members with their weights, and the findings. `validation` is the whole's."""
    settings = settings.for_each_of(len(situations))
    parts = _Parts([Planner(situation, settings) for situation in situations], settings)
    if settings.max_loss is None:
        orderings = [planner.by_default() for planner in parts.planners]
    elif validation is None:
        raise ValueError(f"{NEEDS_VALIDATION}. Out-of-bag votes know nothing of its wrappers")
    else:
        orderings = parts.within(LossLimit(validation, settings.max_loss))
    orderings = list(map(Planner.settled, parts.planners, orderings))
    findings: dict[str, Any] = {"method": parts.planners[0].label}
    for planner, ordering in zip(parts.planners, orderings, strict=True):
        findings |= planner.cautions(ordering)
    if validation is not None:
        findings |= validation.report_fields(
            parts.answers(orderings), settings.max_loss is not None
        )
    return orderings, findings


class _Parts:
    def __init__(self, planners: list[Planner], settings: Settings) -> None:
        self.planners, self.settings = planners, settings

    def answers(self, orderings: Sequence[Ordering]) -> Floats:
        """On the validation rows."""
        pairs, ending = (
            zip(self.planners, orderings, strict=True),
            self.planners[0].situation.ending,
        )
        assert ending is not None
        return ending.of([each.answers(each.validation_outputs, kept) for each, kept in pairs])

    def within(self, limit: LossLimit) -> list[Ordering]:
        """Bisect one size for all of the parts."""
        wholes = [planner.choose(self.settings.n_members) for planner in self.planners]
        pairs = list(zip(self.planners, wholes, strict=True))
        least = max(1 + np.flatnonzero(whole.weights_in(each.request))[0] for each, whole in pairs)
        n_members = max(planner.request.size for planner in self.planners)
        sizes = sizes_up_to(max(len(whole.indices) for whole in wholes))
        sizes = [size for size in sizes if least <= size < n_members]

        @lru_cache(1)
        def answers(size: int | None) -> Floats:
            return self.answers([whole.first(size) for whole in wholes])

        is_limited = any(planner.is_limited() for planner in self.planners)
        size = least_within_loss(
            sizes,
            lambda size: limit.is_met(answers(size)),
            lambda size: limit.keeps_classes(answers(size)),
            self.settings,
            is_limited=is_limited,
        )
        if size or is_limited:
            return [whole.first(size) for whole in wholes]
        return [Ordering(np.arange(planner.request.size)) for planner in self.planners]
