"""Refuse a regression's `y` that is not on the scale on which the model was trained."""

from typing import Any

import numpy as np

from .._base.checks import Floats
from .._base.containers import take_rows
from .._members.run import combine, ensemble_answers, member_outputs
from .._members.sampling import sample_rows
from .._model.ensemble import Ensemble
from .._model.tree import Tree
from .._voting.outputs import Outputs
from .scorer import MIN_ROWS

MAX_ROWS, MAX_OUTPUTS = 2**14, 2**19
# Standard errors beyond which a difference is not chance.
CERTAIN = 4
# A weak model can do this much worse than a constant on new rows.
WEAK = 1.25
# A tree's leaves are means, so y rises no faster than its answers do. It is refused past this.
MAX_SLOPE = 2
# The boosters' losses that aim at the mean of y. A quantile or a rank may well lose to a constant.
FOR_MEANS = {
    "regression", "poisson", "gamma", "tweedie", "cross_entropy", "squared_error",
    "reg:squarederror", "reg:logistic", "reg:gamma", "reg:tweedie", "count:poisson",
    "RMSE", "Tweedie", "Poisson",
}  # fmt: skip


def check_scale(
    ensemble: Ensemble,
    table: Any,
    truth: Floats,
    weights: Floats | None,
    name: str = "y",
    *,
    outputs: Outputs | None = None,
) -> None:
    """`outputs` are the members' on all of `table`, if the caller has them."""
    limit = int(np.clip(MAX_OUTPUTS // len(ensemble.members), 500, MAX_ROWS))
    rows, _ = sample_rows(None, len(truth), limit)
    truth = truth[rows]
    weights = np.ones(len(truth)) if weights is None else weights[rows]
    if weights.sum() ** 2 < MIN_ROWS * weights @ weights:  # Too few rows count, to tell.
        return
    table, shares = take_rows(table, rows), weights / weights.sum()
    if ensemble.objective is None:
        outputs = outputs.take(rows=rows) if outputs else member_outputs(ensemble, table)
        members = outputs.dense()[..., 0]
        answers = best = combine(outputs, ensemble.weights, ensemble.rule)[:, 0]
    elif ensemble.objective.name in FOR_MEANS:
        members = ensemble_answers(ensemble, table).T
        answers = best = members[0]
    else:
        return
    if not ensemble.is_bagged:  # One wild member can spoil the mean, and is what pruning is for.
        best = min([answers, *members], key=lambda own: (own - truth) ** 2 @ shares)
    if _loses_to_a_constant(best, truth, shares):
        symptom = f"the model does worse on {name} than a constant would"
    elif _holds_means(ensemble) and _is_magnified(members, answers, truth, shares):
        symptom = f"{name} varies with the model's answers, but far more widely"
    else:
        return
    raise ValueError(
        f"{symptom}, so {name} seems to be on the wrong scale: it is {truth.mean():.4g} ± "
        f"{truth.std():.2g}, and the answers {answers.mean():.4g} ± {answers.std():.2g}. "
        "Transform it as for training, and keep it in the order of X"
    )


def _is_positive(values: Floats, shares: Floats) -> bool:
    """Whether their mean certainly is."""
    mean = values @ shares
    return bool(mean > CERTAIN * np.linalg.norm((values - mean) * shares))


def _loses_to_a_constant(answers: Floats, truth: Floats, shares: Floats) -> bool:
    residuals, spreads = truth - answers, (truth - truth @ shares) ** 2
    excess = residuals**2 - spreads - (1e-9 * np.abs(truth).max()) ** 2
    is_biased = _is_positive(residuals, shares) or _is_positive(-residuals, shares)
    is_far_worse = excess @ shares > (WEAK - 1) * spreads @ shares and _is_positive(excess, shares)
    return bool(excess @ shares > 0 and (is_biased or is_far_worse))


def _holds_means(ensemble: Ensemble) -> bool:
    """Rather than medians, as under the absolute error."""
    tree: Tree | None = ensemble.members[0].tree
    if (
        not ensemble.all_trees
        or ensemble.rule != "mean"
        or tree is None
        or tree.row_weights is None
    ):
        return False
    leaves = tree.left < 0
    mean = np.average(tree.values[leaves, 0], weights=tree.row_weights[leaves])
    return bool(abs(mean - tree.values[0, 0]) < 1e-6 * np.ptp(tree.values))


def _is_magnified(members: Floats, answers: Floats, truth: Floats, shares: Floats) -> bool:
    products = (truth - truth @ shares) * (answers - answers @ shares)
    squares = ((members - (members @ shares)[:, None]) ** 2).mean(axis=0)
    return _is_positive(products - MAX_SLOPE * squares, shares)
