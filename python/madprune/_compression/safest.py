"""With no budget: the smallest model that can stand in for its source."""

import numpy as np

from .._base.progress import counting
from .._members.copies import has_near_copies
from .._members.run import ensemble_answers, given_to
from .._scoring.likeness import ClassLikeness, ValueLikeness, flagged_shift
from .._serving.packed import PackedForest
from .._serving.packing import pack_ensemble
from .budget import Budget
from .job import Job
from .scale import Scale
from .source import come_again
from .student import Student

# At least this share of the nodes and this many trees' worth, doubled up to a half.
SAFE_SHARE = 1 / 16
SAFE_TREES = 16
SAFE_SHARE_OF_BOOSTED = 1 / 8
LAST_RESORT_ERROR = 1.1
# A source is surer of rows near its training rows than a refitted model is, and new rows may be
# nearer than the probes. So the scale must also hold, this loosely, on probes of so few neighbours.
CLOSE_NEIGHBORS, MAX_CLOSE_SHIFT = 3, 0.035
REFITTED = "refitted"


def least_safe_share(job: Job) -> float:
    if job.source.is_boosted:
        return SAFE_SHARE_OF_BOOSTED
    return min(max(SAFE_SHARE, SAFE_TREES / len(job.source.trees)), 1 / 2)


def safest(job: Job) -> tuple[PackedForest, str]:
    """And the method. It only imitates: labels would buy accuracy with departures."""
    source, everything = job.source, Budget(job.source.n_nodes)
    budgets = everything.shares(np.minimum(least_safe_share(job) * 2 ** np.arange(4), 1 / 2))
    why = _why_no_refit(job)
    if not why:
        transfer, why = job.transfer(*budgets, imitates=True), "nothing smaller is like it"
        scale = None if source.fits_scores else Scale(job.likeness.source, by_rank=True)
        students = (Student(source, transfer, scale, each) for each in counting(budgets, "budget"))
        student = next((each for each in students if _stands_in(job, each)), None)
        if student and job.calibrate:
            return Student(source, transfer, job.scale, student.budget).forest, REFITTED
        # More nodes would pass this check by memorising, and be no nearer on new rows.
        if student and (scale is None or _keeps_scale_close_by(job, student)):
            return student.forest, REFITTED
    if half := _half(job):
        return half, "half of the trees, whole"
    if job.packed and not job.calibrate:
        return job.packed, f"packed exactly, since {why}"
    return _last_resort(job, everything), REFITTED


def _last_resort(job: Job, budget: Budget) -> PackedForest:
    """For a source that cannot be kept whole: a median, or one that is to be calibrated."""
    student = Student(job.source, job.transfer(budget, imitates=True), job.scale, budget)
    forest, likeness = student.forest, job.likeness
    if isinstance(likeness, ValueLikeness) and not likeness.keeps_typical_error(
        student.answers_on(job.probes.table), LAST_RESORT_ERROR
    ):
        raise ValueError(
            "no sum of trees was found that is as good as this weighted median on typical "
            "rows; use prune, which keeps the median, or accept the loss by giving max_nodes"
        )
    return forest


def _why_no_refit(job: Job) -> str | None:
    if not job.has_enough_rows():
        return "X has too few rows, of some class or region at least, to refit on"
    table, strata = job.examples.table, job.strata
    if strata is not None and has_near_copies(table, job.distinct, strata):
        return "the rows of X are near copies of one another, unlike new rows"
    if strata is not None and _is_oversampled(job):
        return "the rows of a class are repeated, unlike new rows"
    return None


def _is_oversampled(job: Job) -> bool:
    """No tree is then without a row, and the source is far surer near it than a refit can be."""
    is_repeated = np.bincount(job.strata) >= 2 * np.bincount(job.strata[job.distinct]).clip(1)
    return bool(is_repeated.any() and not come_again(job.examples.table, job.probes.table))


def _stands_in(job: Job, student: Student) -> bool:
    likeness, answers = job.likeness, student.answers_on(job.probes.table)
    if not likeness.holds(answers):
        return False
    if job.source.is_boosted and job.ending:
        given = given_to(job.ending, student.narrowed._engine, job.probes.table)
        if not job.holds_at_the_end(given):
            return False
    return job.calibrate or not isinstance(likeness, ClassLikeness) or likeness.keeps_scale(answers)


def _keeps_scale_close_by(job: Job, student: Student) -> bool:
    table = job.probes_from(CLOSE_NEIGHBORS).table
    wanted = ensemble_answers(job.source.narrowed, table)
    return flagged_shift(wanted, student.answers_on(table)) <= MAX_CLOSE_SHIFT


def _half(job: Job) -> PackedForest | None:
    """Half of a regression's trees, whole: which is as good on small values as on large."""
    source, n_kept = job.source, len(job.source.trees) // 2
    if source.ensemble.rule != "mean" or not source.ensemble.is_bagged or n_kept < SAFE_TREES:
        return None
    half = source.narrowed.take(np.arange(n_kept), source.weights[:n_kept])
    if not job.likeness.holds(ensemble_answers(half, job.probes.table)):
        return None
    half = source.ensemble.take(source.order[:n_kept], source.weights[:n_kept])
    return pack_ensemble(half)
