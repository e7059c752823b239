"""One call of `compress`: a Job for each of the model's ensembles, and the report of the whole."""

import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from threading import Event
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline

from .._base.checks import Floats
from .._base.threads import thread_count
from .._members.run import given_to
from .._readers.dispatch import describe
from .._readers.scikit_learn.layers import is_wrapped, parts_of
from .._readers.scikit_learn.rewrapping import Ending
from .._readers.scikit_learn.steps import origins_of
from .._readers.scikit_learn.tracing import UnknownStepError
from .._readers.scikit_learn.transformers import trace
from .._readers.scikit_learn.whole import assembled
from .._scoring.report import Report, Size, pickled_size
from .._scoring.scorer import MIN_ROWS
from .._scoring.validation import LossLimit, Validation, for_part
from .._serving.export.c.layout import footprint
from .._serving.packed import PackedForest
from .budget import Budget
from .distillation import TransferSet
from .features import FeatureLimit, columns_read, omitting_unread
from .job import Job
from .safest import REFITTED, safest
from .student import Student

# The budgets that `max_loss` chooses from, as shares of the largest.
SEARCH_SHARES = 2.0 ** np.arange(-10, 0.1, 0.5)
# The report of a larger model than this, which suits no microcontroller, gives no flash.
MAX_HEADER_NODES = 2**20
# Folds that fit their own shares of the bytes, but not all together, try this much of them.
RETRY_SHARE, MAX_RETRIES = 0.9, 8
# The nanoseconds that measuring the source takes, for each of its nodes.
DEFLATING = 1000

# One forest for each part, on the columns that its steps give.
Forests = Sequence[PackedForest]


class Whole:
    """Every forest that it returns has its report, and the model's steps and wrappers."""

    def __init__(self, model: Any, given: Any, validation: Any, **options: Any) -> None:
        (X, y, weights), parts = given, parts_of(model)
        self.model, self.calibrate, self.omits_unread = model, options["calibrate"], False
        ensembles = [describe(part.core) for part in parts]
        self.ending = ending = Ending(model, ensembles[0].stage) if is_wrapped(model) else None
        if ending and self.calibrate:
            raise ValueError("calibrate=True would undo the model's own calibration or threshold")
        is_vote_of_many = not ensembles[0].stage and ensembles[0].signature.n_answers > 2
        if ending and ending.reads_scores and is_vote_of_many:
            raise ValueError("cannot compress a calibrated AdaBoost of several classes; use prune")
        self.steps = [p.steps + e.transformers for p, e in zip(parts, ensembles, strict=True)]
        self.jobs = [
            Job(
                part.core,
                replace(ensembles[place], transformers=self.steps[place]),
                (X, ending.targets(place, y) if ending else y, weights),
                for_part(validation, ending, place),
                ending=ending,
                **options,
            )
            for place, part in enumerate(parts)
        ]
        self.n_nodes = sum(job.source.n_nodes for job in self.jobs)
        self.validation = self.jobs[0].validation
        if ending and self.validation:
            each: Any = [job.validation for job in self.jobs]
            if ending.takes_scores:
                sources: Any = [job.packed for job in self.jobs]
                each = [
                    replace(v, source=given_to(ending, source._engine, v.table))
                    for source, v in zip(sources, each, strict=True)
                ]
            self.validation = Validation.of_whole(each, ending, validation[1])
        self.traces = self._traces(X)
        if ending:  # A wrapper that cannot be packed is refused before the work.
            self._dressed(self._constants)
        self._measurement: Future[dict[str, Any]] | None = None

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Deflating the source is a tenth of the work, which a second thread can do beside the fit.

        It reads the caller's model, so it ends with the call, even one that fails.
        """
        stop = Event()
        with ThreadPoolExecutor(1) as pool:
            try:
                if thread_count(DEFLATING * self.n_nodes) > 1:
                    self._measurement = pool.submit(self._measured, self._packed, stop)
                yield
            finally:
                stop.set()

    def _traces(self, X: Any) -> list[Any]:
        """Empty if the steps must stay outside, in an ordinary Pipeline."""
        if not self.steps[0] or (hasattr(X, "tocsr") and len(self.jobs) == 1):
            return []
        try:
            traces = [
                trace(steps, job.source.signature.n_features)
                for steps, job in zip(self.steps, self.jobs, strict=True)
            ]
            checks = PackedForest(traces[0].before(self._constants[0]._model))
        except UnknownStepError as error:
            if len(self.jobs) == 1:
                return []
            raise ValueError(
                f"cannot compress folds that each have their own copy of {error.step}; calibrate "
                "with ensemble=False, or put the calibrator after the steps"
            ) from None
        try:
            checks.leaf_indices(X)
        except ValueError:  # The steps convert what we refuse, such as dates or digits in text.
            if len(self.jobs) == 1:
                return []
            raise
        return traces

    @cached_property
    def _constants(self) -> Forests:
        in_logits = len(self.jobs) > 1
        return [job.source.constant(job.examples.table, in_logits) for job in self.jobs]

    def _dressed(self, forests: Forests) -> PackedForest:
        if not (self.traces or self.ending or self.omits_unread):
            return forests[0]
        parts = [forest._model for forest in forests]
        if self.traces:
            parts = [each.before(part) for each, part in zip(self.traces, parts, strict=True)]
        whole = assembled(self.model, parts) if self.traces or self.ending else parts[0]
        return PackedForest(omitting_unread(whole) if self.omits_unread else whole)

    def served(self, forest: PackedForest) -> Any:
        """Behind any steps that it could not take in."""
        if self.traces or not self.steps[0]:
            return forest
        pipeline = make_pipeline(*self.steps[0], forest)
        pipeline.report_ = forest.report_
        return pipeline

    def budget(
        self,
        max_nodes: int | None,
        max_bytes: int | None = None,
        max_flash: int | None = None,
        max_features: int | None = None,
    ) -> Budget:
        if (max_nodes or self.n_nodes) < len(self.jobs):
            raise ValueError(f"max_nodes must be at least {len(self.jobs)}: one for each fold")
        if max_features is not None and self.steps[0] and not self.traces:
            raise ValueError(
                "max_features needs a Pipeline that `pack` takes, and dense rows; otherwise pass "
                "its last step and the transformed rows"
            )
        nodes, self.omits_unread = min(max_nodes or self.n_nodes, self.n_nodes), bool(max_features)
        budget = Budget.checked(nodes, lambda: self._dressed(self._constants), max_bytes, max_flash)
        return replace(budget, max_features=max_features)

    def reads_within(self, max_features: int) -> bool:
        """Whether the source itself does."""
        origins: Any = [origins_of(job.source.ensemble) for job in self.jobs]
        read = [own[job.source.columns] for own, job in zip(origins, self.jobs, strict=True)]
        return len(np.unique(np.concatenate(read))) <= max_features

    def _share(
        self, budget: Budget, place: int, of_bytes: float = 1.0, among: Any = None
    ) -> Budget:
        """One part's. Its bytes are measured in the whole, beside the others at their smallest."""

        def measure(whole: Any, forest: PackedForest) -> int:
            others = self._constants
            return whole(self._dressed([*others[:place], forest, *others[place + 1 :]]))

        count = len(self.jobs)
        limits = (
            replace(
                each,
                measure=partial(measure, each.measure),
                spare=int(of_bytes * each.spare / count),
            )
            for each in budget.limits
        )
        nodes = min(max(budget.nodes // count, 1), self.jobs[place].source.n_nodes)
        features = None
        if budget.max_features is not None:
            source = self.jobs[place].source
            origins: Any = origins_of(source.ensemble)
            features = FeatureLimit(budget.max_features, origins[source.columns], among)
        smallest = self._constants[place] if budget.limits else None
        return Budget(nodes, tuple(limits), budget.max_flash, None, features, smallest)

    def transfers(self, *budgets: Budget) -> list[TransferSet]:
        """For each of these budgets, of which the last is the largest."""
        return [
            job.transfer(*(self._share(budget, place) for budget in budgets))
            for place, job in enumerate(self.jobs)
        ]

    def _taught(
        self, transfers: list[TransferSet], budget: Budget
    ) -> tuple[list[Student], Forests]:
        of_bytes = 1.0
        while True:
            students, among = [], None
            for place, (job, transfer) in enumerate(zip(self.jobs, transfers, strict=True)):
                share = self._share(budget, place, of_bytes, among)
                students.append(Student(job.source, transfer, job.scale, share))
                if share.features is not None and among is None:  # All folds read the same columns.
                    among = share.features.origins[students[0].appeal > 0]
            forests = [student.forest for student in students]
            if len(forests) == 1 or not budget.limits or budget.admits(self._dressed(forests)):
                return students, forests
            if of_bytes < RETRY_SHARE**MAX_RETRIES:
                return students, self._constants
            of_bytes *= RETRY_SHARE

    def fit(self, transfers: list[TransferSet], budget: Budget) -> PackedForest:
        return self._reported(self._taught(transfers, budget)[1])

    @cached_property
    def _packed(self) -> PackedForest | None:
        forests: Any = [job.packed for job in self.jobs]
        return None if None in forests else self._dressed(forests)

    def exact(self, budget: Budget) -> PackedForest | None:
        """The source itself, if it can be packed within the limits and is what was asked for."""
        if self._packed is None or self.calibrate or not budget.admits(self._packed):
            return None
        return self._reported([job.packed for job in self.jobs], "packed exactly")  # type: ignore[misc]

    def safest(self) -> PackedForest:
        forests, methods = zip(*map(safest, self.jobs), strict=True)
        return self._reported(forests, "; in some folds, ".join(dict.fromkeys(methods)))

    def _answers(self, forests: Forests) -> Floats:
        """The final ones, on the validation rows."""
        tables = (job.validation.table for job in self.jobs if job.validation)
        parts = [given_to(self.ending, f._engine, t) for f, t in zip(forests, tables, strict=True)]
        return self.ending.of(parts) if self.ending else parts[0]

    def within_loss(self, max_loss: float, most: Budget) -> PackedForest:
        """Bisect the budgets. Few are tried, so few get the chance to pass by luck."""
        assert self.validation is not None
        limit = LossLimit(self.validation, max_loss)
        budgets = replace(most, nodes=min(most.nodes, self.n_nodes // 2)).shares(SEARCH_SHARES)
        transfers, tried = self.transfers(*budgets), {}

        def will_do(budget: Budget) -> bool:
            students, tried[budget.nodes] = self._taught(transfers, budget)
            answers = self._answers(tried[budget.nodes])
            return limit.is_met(answers) and (
                self.calibrate
                or (
                    limit.keeps_classes(answers)
                    and all(map(Job.keeps_classes, self.jobs, students))
                )
            )

        can_refit = all(job.has_enough_rows() for job in self.jobs)
        place = bisect_left(budgets, True, key=will_do) if can_refit else len(budgets)
        if place < len(budgets):
            return self._reported(tried[budgets[place].nodes], chose_size=True)
        if exact := self.exact(most):
            return exact
        if not limit.has_enough_rows:
            raise ValueError(
                f"validation has too few rows to support max_loss: it needs {MIN_ROWS}, "
                "and every class for a score such as balanced_accuracy"
            )
        # The last resort, since the search stops at half of the source. It may cost a class.
        forests = self._taught(self.transfers(most), most)[1]
        answers = self._answers(forests)
        if not limit.is_met(answers):
            estimate = self.validation.scorer().estimate(answers)
            raise ValueError(
                f"no model within the limits meets max_loss={max_loss}: the largest loses "
                f"{estimate.loss:.2g} (standard error {estimate.standard_error:.2g})"
                + self._what_would(max_loss, most)
            )
        return self._reported(forests, chose_size=True)

    def _what_would(self, max_loss: float, most: Budget) -> str:
        """The sizes of the smallest model that meets `max_loss` once the limits are lifted."""
        if most != (everything := Budget(self.n_nodes)):
            with suppress(ValueError):
                forest = self.within_loss(max_loss, everything)
                sizes = [f"{forest.n_nodes:,} nodes", f"{forest.report_.after.bytes:,} bytes"]
                if most.max_flash and forest.report_.flash:
                    sizes.append(f"{forest.report_.flash:,} bytes of flash")
                if most.max_features:
                    sizes.append(f"{len(forest.report_.features)} columns")
                return f". The smallest found that does has {', '.join(sizes)}"
        return ""

    def _measured(self, packed: PackedForest | None, stop: Event | None = None) -> dict[str, Any]:
        n_trees = sum(len(job.source.trees) for job in self.jobs)
        is_file = isinstance(self.model, str | os.PathLike)
        return {
            "pickle_bytes": None if is_file else pickled_size(self.model, True, stop),
            "before": Size(n_trees, self.n_nodes, packed.saved_size() if packed else None),
        }

    @cached_property
    def _before(self) -> dict[str, Any]:
        return self._measurement.result() if self._measurement else self._measured(self._packed)

    def _reported(
        self, forests: Forests, method: str = REFITTED, chose_size: bool = False
    ) -> PackedForest:
        fields = dict(self._before)
        if self.validation is not None:
            fields |= self.validation.report_fields(self._answers(forests), chose_size)
        is_source = all(each is job.packed for each, job in zip(forests, self.jobs, strict=True))
        forest = self._packed if is_source and self._packed else self._dressed(forests)
        n_bytes = fields["before"].bytes if is_source else forest.saved_size()
        if forest.n_nodes <= MAX_HEADER_NODES:
            with suppress(ValueError):  # Not every preparation or mix of folds can be C.
                fields |= footprint(forest._model)._asdict()
        if self.omits_unread:
            names = getattr(forest, "feature_names_in_", range(forest.n_features_in_))
            fields["features"] = tuple(names[column] for column in columns_read(forest._model))
        forest.report_ = Report(
            method, after=Size(forest.n_trees, forest.n_nodes, n_bytes), **fields
        )
        return forest
