"""`audit`: how any two models differ on the same rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._base.checks import Array, Floats, check_sample_weight, public
from .._base.progress import counting, shows_progress
from .._members.provenance import trained_on
from .._members.run import member_input
from .._model.signature import classes_of, column_names
from .._pruning.job import prunable
from .._pruning.prune import PrunedClassifier, PrunedRegressor
from .._readers.dispatch import pack
from .._readers.scikit_learn.layers import Part, is_wrapped, parts_of
from .._readers.scikit_learn.read import as_ensemble, classifies
from .._scoring.differences import USUAL_THRESHOLDS, Answers, Differences, Figure
from .._scoring.report import AGREEMENT
from .._scoring.scorer import encode_truth
from .._scoring.tables import Grid, as_html, as_text, figure_cells
from .._voting.labels import places_in
from ..plots import AuditDisplay

MAX_GROUPS = 10_000
MAX_SHOWN = 12
# Of each group, the printed table shows these.
OF_GROUPS = ("accuracy", "roc_auc", "r2", "median_absolute_error")


@public
@dataclass(frozen=True, repr=False)
class Audit:
    """How a small model differs from its source. `audit["accuracy"]` is one of its figures.

    A figure is a dictionary: its `measure`, that of the `source` and of the `small` model, and for
    a score the `loss`, which is positive where the small model is worse, with its `standard_error`.
    """

    n_rows: int
    figures: list[Figure]
    # The same for the rows of each group, in sorted order.
    groups: dict[Any, "Audit"]

    def __getitem__(self, measure: str) -> Figure:
        return {figure["measure"]: figure for figure in self.figures}[measure]

    @property
    def agreement(self) -> float:
        """The share of rows given the source's label; for regression, R² against its values."""
        return self["agreement"]["small"] or 0.0

    def to_frame(self) -> pd.DataFrame:
        """A row for each figure: first those of all the rows, whose `group` is "all"."""
        parts = [("all", self), *self.groups.items()]
        rows = [{"group": g, "rows": part.n_rows, **f} for g, part in parts for f in part.figures]
        numbers = ("source", "small", "loss", "standard_error")
        return pd.DataFrame(rows).astype(dict.fromkeys(numbers, float))

    def plot(self, ax: Any = None, *, measure: str | None = None) -> AuditDisplay:
        """The loss in each score; or with groups, in one `measure` for each. Needs matplotlib."""
        return AuditDisplay.from_audit(self, measure=measure, ax=ax)

    def _blocks(self) -> Iterator[str | Grid]:
        recalls = [f for f in self.figures if f["measure"].startswith("recall(")]
        hidden = sorted(recalls, key=lambda figure: -(figure["loss"] or 0))[MAX_SHOWN:]
        names = {figure["measure"] for figure in hidden}
        yield f"{self.n_rows:,} rows"
        yield figure_cells(f for f in self.figures if f["measure"] not in names)
        yield f"agreement is {AGREEMENT}"
        if self.groups:
            yield ""
            yield self._group_cells()
        if hidden or len(self.groups) > MAX_SHOWN:
            yield f"the {MAX_SHOWN} worst classes or groups are shown; to_frame() has all"

    def _group_cells(self) -> Grid:
        scores = [f["measure"] for f in self.figures if f["measure"] in OF_GROUPS]
        cells: list[Any] = [
            ["group", "rows", "agreement", *(f"{s} loss" for s in scores), "mean_move"]
        ]
        for group, part in sorted(self.groups.items(), key=lambda item: item[1].agreement)[
            :MAX_SHOWN
        ]:
            moves = [f["small"] for f in part.figures if f["measure"] == "mean_move"] or [None]
            numbers = [part.agreement, *(part[score]["loss"] for score in scores), *moves]
            texts = ("" if number is None else f"{number:.3g}" for number in numbers)
            cells.append([str(group), f"{part.n_rows:,}", *texts])
        return cells

    def __repr__(self) -> str:
        return as_text(self._blocks())

    def _repr_html_(self) -> str:
        return as_html(self._blocks())


@shows_progress
def audit(
    source: Any,
    small: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    groups: Any = None,
    thresholds: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Audit:
    """Measure how a small model differs from its source on these rows.

    Parameters
    ----------
    source, small
        Any two fitted classifiers of the same classes, or two regressors. Each needs `predict`; a
        classifier also needs `classes_`, and for the figures on probabilities `predict_proba`.
    X
        Rows, in a form that both models take.
    y
        Their labels or values, for the scores and each class's recall. Then neither model may have
        been trained, pruned or compressed on the rows.
    groups
        Each row's group, or the name of a column of X. Every figure is also given for each group.
    thresholds
        Probabilities or values at or above which a row counts as flagged. For two classes they
        are by default 0.1, 0.3, 0.5, 0.7 and 0.9, on the second class.
    sample_weight
        What each row counts for.
    """
    source, small = (_answering(model, X) for model in (source, small))
    classes = _shared_classes(source, small)
    answers = [_answers(model, X, classes) for model in (source, small)]
    n_rows = len(answers[0].codes if answers[0].scores is None else answers[0].scores)
    if not n_rows:
        raise ValueError("X has no rows")
    truth = None if y is None else encode_truth(y, classes, n_rows)
    if truth is not None and any(_trained(model, X, truth) for model in (source, small)):
        raise ValueError(
            "X holds rows that a model was trained on, so scores on them would mislead; "
            "pass other rows, or leave out y to compare the answers alone"
        )
    weights = check_sample_weight(sample_weight, n_rows)
    weights = np.ones(n_rows) if weights is None else weights
    differences = Differences(answers[0], answers[1], classes, truth, weights)
    levels = _checked_thresholds(thresholds, classes)
    by_group = {
        group: Audit(len(rows), differences.take(rows).figures(levels), {})
        for group, rows in counting(_rows_by_group(groups, X, n_rows), "group")
        if weights[rows].any()
    }
    return Audit(n_rows, differences.figures(levels), by_group)


def _answering(model: Any, X: Any) -> Any:
    """A list answers by its vote. A bare Booster gives no labels, so it is packed."""
    if not isinstance(model, list | tuple):
        return pack(model) if type(model).__name__ == "Booster" else model
    voter = PrunedClassifier() if classifies(model) else PrunedRegressor()
    voter.ensemble_ = as_ensemble(model, column_names(X))
    return voter


def _shared_classes(source: Any, small: Any) -> Array | None:
    for name, model in (("source", source), ("small", small)):
        if not hasattr(model, "predict"):
            raise ValueError(
                f"{name} must be a fitted model, but {type(model).__name__} has no predict"
            )
    first, second = (None if c is None else np.sort(c) for c in map(classes_of, (source, small)))
    if (first is None) != (second is None):
        raise ValueError(
            "source and small must be fitted, and both be classifiers or both regressors"
        )
    if first is not None and second is not None and first.tolist() != second.tolist():
        raise ValueError("source and small must have the same classes")
    return first


def _answers(model: Any, X: Any, classes: Array | None) -> Answers:
    predicted = np.asarray(model.predict(X))
    if predicted.size != len(predicted):
        raise ValueError(f"multi-output models are not supported: {type(model).__name__} is one")
    codes, scores = None, predicted.reshape(-1, 1)
    if classes is not None:
        codes = places_in(classes, predicted.ravel(), "the predictions")
        if not hasattr(model, "predict_proba"):
            return Answers(None, codes)
        scores = np.asarray(model.predict_proba(X))[:, np.argsort(model.classes_)]
    if not np.isfinite(scores).all():
        raise ValueError(f"a model ({type(model).__name__}) predicts NaN or infinity")
    return Answers(scores.astype(np.float64, copy=False), codes)


def _trained(model: Any, X: Any, truth: Array) -> bool:
    return any(
        _trained_part(part, X, None if is_wrapped(model) else truth) for part in parts_of(model)
    )


def _trained_part(part: Part, X: Any, truth: Array | None) -> bool:
    try:
        ensemble = prunable(part.core, None if part.steps else column_names(X))
    except ValueError:  # A model that we cannot look into. The caller vouches for the rows.
        return False
    ensemble = replace(ensemble, transformers=part.steps + ensemble.transformers)
    has_trees = any(member.tree is not None for member in ensemble.members)
    return has_trees and trained_on(part.core, ensemble, member_input(ensemble, X), truth)


def _checked_thresholds(thresholds: ArrayLike | None, classes: Array | None) -> Floats:
    if thresholds is None:
        return np.array(USUAL_THRESHOLDS if classes is not None and len(classes) == 2 else ())
    levels = np.ravel(thresholds)
    if levels.dtype.kind not in "iuf" or not np.isfinite(levels).all():
        raise ValueError(f"thresholds must be finite numbers, not {thresholds!r}")
    if classes is not None and ((levels < 0) | (levels > 1)).any():
        raise ValueError(f"thresholds must be probabilities, from 0 to 1, not {thresholds!r}")
    return np.unique(levels).astype(np.float64)


def _rows_by_group(groups: Any, X: Any, n_rows: int) -> list[tuple[Any, Array]]:
    """Rows whose group is missing form the last one, None."""
    if groups is None:
        return []
    if isinstance(groups, str):
        if groups not in (column_names(X) or ()):
            raise ValueError(f"groups={groups!r} is not a column of X")
        groups = X[groups]
    if isinstance(groups, np.ndarray) and groups.dtype.kind in "mM" and groups.ndim == 1:
        groups = pd.Series(groups)  # NumPy would turn nanoseconds into integers.
    values = np.asarray(groups, dtype=object)
    if values.shape != (n_rows,):
        raise ValueError(
            f"groups must have one entry for each of {n_rows} rows, not {values.shape}"
        )
    codes, names = pd.factorize(values, sort=True)
    if len(names) > MAX_GROUPS:
        raise ValueError(
            f"groups has {len(names):,} distinct values, but the limit is {MAX_GROUPS:,}"
        )
    codes = np.where(codes < 0, len(names), codes)
    parts = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    return list(zip([*names.tolist(), None], parts, strict=False))
