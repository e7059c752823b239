"""What a bagged ensemble loses at each size, from out-of-bag votes.

Its members are interchangeable, so a row's out-of-bag members are a smaller ensemble of the same
kind, which has never seen that row. From those J voters and a third of them, the score is carried
to other sizes k. A squared error falls as 1/k exactly, and so in the end does accuracy (Fumera,
Roli and Serrau 2008); with many or rare classes a score gains more slowly, about as 1/√k. The
estimate lies between the two, and their gap counts as error.
"""

from typing import Any

import numpy as np

from .._base.checks import Array, Floats
from .._base.runs import starts_of
from .._members.provenance import MIN_VOTERS, MOST, count_voters
from .._scoring.criteria import negative_brier, negative_squared_error
from .._scoring.report import Estimate
from .._scoring.scorer import MIN_ROWS
from .._scoring.validation import MARGIN
from .._selection.evidence import Rows

SOURCE = "distinct rows kept out of the selection, by their out-of-bag votes"
MAX_VOTERS = 95
MAX_ANSWERS = 2**17
N_DRAWS = 8
# Neither law is used where they differ on the whole ensemble's accuracy by more than this, and by
# more than so few rows leave it in doubt anyway.
MAX_DOUBT = 0.02
# One subset is luckier than another, by about as much as a test on this many rows would be.
LUCK_ROWS = 5000
# Chosen members lose about this share of what random ones do, give or take this share of that.
SELECTED, SELECTION_DOUBT = 0.85, 0.3


def _odd_at_most(size: int) -> int:
    """An even number of votes can tie, and ties go to the first class."""
    return size - 1 + size % 2


def _least_quantile(values: Array, strata: Array, share: float) -> float:
    """The least of the strata's own quantiles, or 0. Those of one size are taken in one call."""
    sizes = np.bincount(strata)
    ordered, starts = values[np.argsort(strata)], starts_of(sizes)
    alike = (starts[sizes == size, None] + np.arange(size) for size in np.unique(sizes[sizes > 0]))
    return min((np.quantile(ordered[places], share, axis=1).min() for places in alike), default=0)


class OutOfBagCurve:
    def __init__(self, rows: Rows, n_members: int, scoring: Any) -> None:
        """The members of `rows` are each row's first out-of-bag member, its second, and so on."""
        self.rows, self.n_members, self.n_voters = rows, n_members, rows.shape[0]
        self.scorer = rows.scorer(scoring)
        is_squared = self.scorer.criterion in (negative_brier, negative_squared_error)
        self.powers = np.array([1.0, 1.0 if is_squared else 0.5])
        self.few = _odd_at_most(max(self.n_voters // 3, 1))
        self._measured: dict[int, tuple[float, float, float]] = {}

    @classmethod
    def of(cls, rows: Rows, unseen: Array, scoring: Any) -> "OutOfBagCurve | None":
        """None if the rows or their voters are too few to speak for the whole ensemble."""
        counts = count_voters(unseen) * (rows.row_weights > 0)
        strata = rows.truth if rows.is_classification else np.zeros(len(counts), dtype=np.intp)
        n_voters = int(_least_quantile(counts[counts > 0], strata[counts > 0], 1 - MOST))
        n_voters = _odd_at_most(min(max(n_voters, MIN_VOTERS), MAX_VOTERS))
        usable = np.flatnonzero(counts >= n_voters)
        if len(usable) < MIN_ROWS:
            return None
        limit = max(MAX_ANSWERS // rows.outputs.shape[2], 2000)
        usable = np.sort(np.random.default_rng(0).permutation(usable)[:limit])
        places = np.flatnonzero(np.ascontiguousarray(unseen.take(usable, axis=1).T))
        firsts = places.take(starts_of(counts[usable]) + np.arange(n_voters)[:, None])
        voters = firsts - len(unseen) * np.arange(len(usable))
        weights = None if rows.weights is None else rows.weights[usable]
        rows = Rows(rows.outputs.gather(voters, usable), rows.truth[usable], weights, rows.classes)
        plain = cls(rows, len(unseen), None)
        curve = plain if scoring in ("accuracy", "r2") else cls(rows, len(unseen), scoring)
        doubt = np.ptp(plain._gains(n_voters)) * plain._measure(plain.few)[0]
        is_sure = doubt <= max(MAX_DOUBT, 0.5 / np.sqrt(len(usable)))
        if not rows.is_classification:  # A few wild rows say nothing of the next few.
            squares = (plain.scorer.full[:, 0] - rows.truth) ** 2 * rows.row_weights
            is_sure = squares.sum() ** 2 >= MIN_ROWS * squares @ squares
        return curve if is_sure and curve.scorer.has_every_class else None

    def _measure(self, size: int) -> tuple[float, float, float]:
        """Against all the voters: the mean loss of draws, its error, and that of one draw."""
        if size not in self._measured:
            rng, scorer = np.random.default_rng(0), self.scorer
            draws = (rng.permutation(self.n_voters)[:size] for _ in range(N_DRAWS))
            answers = np.stack([self.rows.outputs.take(members).mean() for members in draws])
            loss = float(np.mean([scorer.loss(draw) for draw in answers]))
            errors = scorer.standard_error(answers), scorer.standard_error(answers[0])
            self._measured[size] = loss, *errors
        return self._measured[size]

    def _gains(self, size: int) -> Floats:
        """Under each law: the gain from `size` members to all, over that from few voters to all."""
        powers = -self.powers
        return (size**powers - self.n_members**powers) / (self.few**powers - self.n_voters**powers)

    def estimate(self, size: int) -> Estimate:
        drop, drop_error, _ = self._measure(self.few)
        beyond = self._gains(self.n_voters)
        loss, error, one_draw = self._measure(min(size, self.few))
        if size < self.few:
            losses, error, scale = loss + drop * beyond, error + drop_error * beyond.mean(), 1.0
        else:
            scale = self._gains(size).mean()
            losses, error = drop * self._gains(size), error * scale
        n_rows = self.rows.shape[1]
        luck = one_draw * np.sqrt(n_rows / LUCK_ROWS) * np.sqrt(scale)
        loss = SELECTED * float(losses.mean())
        highest = 1.0 if self.scorer.full_score <= 1 else np.inf  # Most scores stop there.
        return Estimate(
            scoring=self.scorer.name,
            full_score=min(self.scorer.full_score + drop * float(beyond.mean()), highest),
            loss=loss,
            standard_error=float(
                np.linalg.norm([error, np.ptp(losses) / 2, luck, SELECTION_DOUBT * loss])
            ),
            n_rows=n_rows,
            source=SOURCE,
        )

    def supports(self, size: int, max_loss: float) -> bool:
        estimate = self.estimate(size)
        # Fewer members are not better on average, so a measured gain is noise.
        return max(estimate.loss, 0) + MARGIN * estimate.standard_error <= max_loss
