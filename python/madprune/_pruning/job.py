"""One call of `prune`: the ensembles in its model, its checked rows, and the planner for them."""

import os
from dataclasses import dataclass, replace
from typing import Any

from .._base.checks import check_choice, check_sample_weight
from .._base.containers import take_rows
from .._estimators.blas import serial_blas
from .._members.latency import latencies
from .._members.provenance import out_of_bag, trained_on
from .._members.run import cells_per_row, member_input, member_outputs
from .._members.sampling import sample_rows
from .._model.ensemble import Ensemble
from .._model.signature import column_names
from .._readers.dispatch import describe
from .._readers.scikit_learn import layers
from .._readers.scikit_learn.read import as_ensemble, is_boosted, member_names
from .._readers.scikit_learn.rewrapping import Ending, without_searches
from .._scoring.report import pickled_size
from .._scoring.scorer import encode_truth
from .._scoring.validation import Validation, for_part
from .._scoring.wrong_scale import check_scale
from .._selection.budget import Budget
from .._selection.evidence import Evidence
from .._voting.outputs import Outputs
from .boosted import Boosted, Kept, Sample, plan_boosted
from .plan import Situation, plan
from .settings import Settings
from .wrapped import plan_parts

# The members' outputs are held for this many cells of four bytes, on a sample of rows if need be.
MAX_CELLS = 2**24
MIN_SAMPLE = 2000


def prunable(model: Any, names: tuple[str, ...] | None = None) -> Ensemble:
    return describe(model) if is_boosted(model) else as_ensemble(model, names)


@dataclass(frozen=True)
class Source:
    model: Any
    # The model itself, or those inside its wrappers; and each as an Ensemble, behind its steps.
    cores: list[Any]
    ensembles: list[Ensemble]
    ending: Ending | None = None

    @classmethod
    def of(cls, model: Any, X: Any) -> "Source":
        model = without_searches(model)
        if not layers.is_wrapped(model):
            return cls(model, [model], [prunable(model, column_names(X))])
        parts = layers.parts_of(model)
        ensembles = [
            replace(bare := prunable(part.core), transformers=part.steps + bare.transformers)
            for part in parts
        ]
        return cls(model, [p.core for p in parts], ensembles, Ending(model, ensembles[0].stage))

    @property
    def classifies(self) -> bool:
        return self.ensembles[0].classes is not None

    @property
    def is_boosted(self) -> bool:
        return self.ensembles[0].rule == "sum"

    @property
    def n_bytes(self) -> int | None:
        is_file = isinstance(self.model, str | os.PathLike)
        return os.path.getsize(self.model) if is_file else pickled_size(self.model)

    def budget(self, costs: Any, max_cost: float | None, X: Any) -> Budget | None:
        overhead, names = 0.0, member_names(self.cores[0]) if len(self.cores) == 1 else None
        if isinstance(costs, str):
            check_choice(costs, "costs, if it is text,", ("latency",))
            if self.ending is not None:
                raise ValueError(
                    'costs="latency" cannot time a calibrator, a threshold or a transformed '
                    "target; pass a number for each member inside"
                )
            costs, overhead = latencies(self.ensembles[0], X)
        places = range(sum(len(ensemble.members) for ensemble in self.ensembles))
        return Budget.checked(costs, max_cost, names or places, overhead)


@dataclass(frozen=True)
class _Rows:
    """As one ensemble reads them."""

    table: Any
    truth: Any
    weights: Any
    validation: Validation | None


class Job:
    def __init__(
        self,
        source: Source,
        settings: Settings,
        given: Any,
        validation: Any,
        *,
        is_fresh: bool,
        trained: bool,
    ) -> None:
        """`given` is X, y and the weights. `trained` is whether we fitted the model on those."""
        self.source, self.settings, self.given, self.validation = (
            source,
            settings,
            given,
            validation,
        )
        self.is_fresh, self.trained = is_fresh, trained
        # By what all parts together hold for a row, so that they sample the same rows.
        cells = 1 if source.is_boosted else max(map(cells_per_row, source.ensembles))
        self.limit = max(MAX_CELLS // (cells * len(source.ensembles)), MIN_SAMPLE)

    def run(self, budget: Budget | None) -> tuple[list[Kept], dict[str, Any]]:
        """What each ensemble keeps, and the findings for the report."""
        ensembles, ending = self.source.ensembles, self.source.ending
        sizes = [len(ensemble.members) for ensemble in ensembles]
        budgets = enumerate(budget.shared_out(sizes) if budget else [None] * len(sizes))
        if self.source.is_boosted:
            parts = [self._boosted(*each) for each in budgets]
            validation_y = self.validation and self.validation[1]
            with serial_blas:  # Its sums in float32 would show how its threads shared them.
                return plan_boosted(parts, self.settings, ending, validation_y)
        situations = [self._situation(*each) for each in budgets]
        if ending is None:
            chosen = plan(situations[0], self.settings)
            orderings, findings = [chosen.ordering], chosen.findings
        else:
            own = [each.validation for each in situations if each.validation]
            whole = Validation.of_whole(own, ending, self.validation[1]) if own else None
            orderings, findings = plan_parts(situations, self.settings, whole)
        pairs: Any = zip(ensembles, orderings, strict=True)
        return [Kept(o.indices, e.take(o.indices, o.weights)) for e, o in pairs], findings

    def _rows(self, place: int) -> _Rows:
        (X, y, weights), source = self.given, self.source
        model, ensemble = source.cores[place], source.ensembles[place]
        table, truth, validation = member_input(ensemble, X), None, None
        weights = check_sample_weight(weights, table.shape[0])
        if y is not None or not source.is_boosted:
            y = y if source.ending is None else source.ending.targets(place, y)
            truth = encode_truth(y, ensemble.classes, table.shape[0], known_only=True)
        if self.is_fresh and trained_on(model, ensemble, table, truth):
            raise ValueError("fresh=True, but X holds rows that the model was trained on")
        if self.validation is not None:
            options = {"used": table, "scoring": self.settings.scoring, "limit": self.limit}
            own = for_part(self.validation, source.ending, place)
            validation = Validation.of(own, model, ensemble, **options)
        return _Rows(table, truth, weights, validation)

    def _check_scale(self, ensemble: Ensemble, rows: _Rows, outputs: Outputs | None = None) -> None:
        if ensemble.classes is None and rows.truth is not None and not self.trained:
            check_scale(ensemble, rows.table, rows.truth, rows.weights, outputs=outputs)

    def _boosted(self, place: int, budget: Budget | None) -> Boosted:
        ensemble, rows = self.source.ensembles[place], self._rows(place)
        self._check_scale(ensemble, rows)
        sample = Sample.of(ensemble, rows.table, rows.truth, rows.weights)
        return Boosted(ensemble, sample, rows.validation, budget)

    def _situation(self, place: int, budget: Budget | None) -> Situation:
        source, settings, given = self.source, self.settings, self._rows(place)
        ensemble, truth = source.ensembles[place], given.truth
        classes, unseen = ensemble.classes, None
        rows, weights = sample_rows(None if classes is None else truth, len(truth), self.limit)
        table = take_rows(given.table, rows)
        outputs = member_outputs(ensemble, table)
        self._check_scale(ensemble, given, outputs if table.shape[0] == len(truth) else None)
        needs_evidence = settings.n_members is None or settings.max_loss is not None
        if given.validation is None and source.ending is None and needs_evidence:
            unseen = out_of_bag(source.model, ensemble, given.table, truth, rows=rows)
        if given.weights is not None:
            weights = given.weights[rows] * (1 if weights is None else weights)
        evidence = Evidence.of(outputs, truth[rows], weights, classes)
        return Situation(
            ensemble,
            table,
            evidence,
            unseen,
            self.is_fresh,
            given.validation,
            source.ending,
            budget,
        )
