"""`compress` and `compression_frontier`: the public calls."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base.checks import check_count, check_nonnegative
from .._base.progress import counting, shows_progress
from .._scoring.validation import NEEDS_VALIDATION
from .budget import Budget
from .frontier import Frontier, measure_frontier
from .safest import least_safe_share
from .whole import Whole

FRONTIER_SHARES = 2.0 ** np.arange(-9, -2)


@shows_progress
def compress(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    max_nodes: int | None = None,
    max_bytes: int | None = None,
    max_flash: int | None = None,
    max_features: int | None = None,
    max_loss: float | None = None,
    scoring: Any = None,
    validation: tuple[Any, ...] | None = None,
    calibrate: bool = False,
    sample_weight: ArrayLike | None = None,
    random_state: Any = None,
) -> Any:
    """Shrink a tree ensemble to a budget: trim some trees, grow others, and refit their leaves.

    The leaves are fitted to the model's own answers, on the rows of X and on rows made up from
    them. The result keeps the model's scale of probabilities, or its range of values. With no
    budget, it has the fewest nodes, from 1/16 to 1/2, with which it can stand in for the model.
    If none can, or X is too few rows to refit on, it keeps whole trees.

    Parameters
    ----------
    model
        Anything that `pack` takes, or an AdaBoostRegressor. The result keeps its link, its
        monotonic constraints, and any steps and wrappers.
    X
        Rows like those that the model will see, ideally its training rows in their order.
    y
        Their labels or values. Optional. Under a budget, they make a forest's result more accurate.
    max_nodes
        A hard limit on `n_nodes`, which counts splits and leaves.
    max_bytes
        A hard limit on the size of the file that `save` writes.
    max_flash
        A hard limit on the bytes of tables and code that `to_c`'s `model_predict` takes, built for
        a Cortex-M0 at -Os.
    max_features
        A hard limit on how many of the columns of X it reads. Records may then omit the others.
    max_loss
        The score that may be given up: 0.005 is half a point. Returns the smallest model found,
        within the other limits, that `validation` shows to lose no more, and that keeps each class.
    scoring
        What `max_loss` and the report measure: one of scikit-learn's scorers or their names, or
        "agreement" with the model, which also leaves `y` unused. By default accuracy, R², or for a
        quantile its pinball score.
    validation
        `(X, y)` or `(X, y, sample_weight)` that the model has never seen, used only for
        `max_loss` and the report.
    calibrate
        Give probabilities that are calibrated on `y`, rather than on the model's own scale.
        Thresholds must then be tuned afresh, and any class weights are undone.
    sample_weight
        One weight for each row of X.
    random_state
        Seeds the made-up rows.

    Returns
    -------
    PackedForest
        Its `report_` gives the sizes, and with `validation` the loss and the agreement.
        If a Pipeline's steps cannot be packed, or X is sparse, it is a Pipeline of those steps
        and a PackedForest, with the same `report_`.

    Raises
    ------
    ValueError
        If a budget is below the smallest possible, which the message gives; if `max_loss` comes
        without `validation`; or if no model within the limits meets it.
    """
    if max_nodes is not None:
        max_nodes = check_count(max_nodes, "max_nodes")
    if max_features is not None:
        max_features = check_count(max_features, "max_features")
    if max_loss is not None:
        max_loss = check_nonnegative(max_loss, "max_loss")
        if validation is None:
            raise ValueError(NEEDS_VALIDATION)
    options = {"scoring": scoring, "calibrate": calibrate, "random_state": random_state}
    whole = Whole(model, (X, y, sample_weight), validation, **options)
    budget = whole.budget(max_nodes, max_bytes, max_flash, max_features)
    with whole.measuring():
        if max_loss is not None:
            return whole.served(whole.within_loss(max_loss, budget))
        if max_nodes is None and not budget.limits:
            if max_features is None or whole.reads_within(max_features):
                return whole.served(whole.safest())
            (budget,) = budget.shares([least_safe_share(whole.jobs[0])])
        return whole.served(whole.exact(budget) or whole.fit(whole.transfers(budget), budget))


@shows_progress
def compression_frontier(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    validation: tuple[Any, ...],
    max_nodes: Iterable[int] | None = None,
    scoring: Any = None,
    calibrate: bool = False,
    sample_weight: ArrayLike | None = None,
    random_state: Any = None,
) -> Frontier:
    """Compress to several budgets at once, and measure each result's score, bytes and latency.

    The rows are made up, answered and sent through the trees once for all the budgets. Each
    model is the one that `compress` gives for its budget and the same `random_state`.

    Parameters
    ----------
    max_nodes
        The budgets. By default 1/512, 1/256, ... 1/8 of the model's nodes.
    model, X, y, validation, scoring, calibrate, sample_weight, random_state
        As for `compress`, except that `validation` is required.
    """
    if validation is None:
        raise ValueError("validation must be a pair (X, y) that the model has never seen")
    options = {"scoring": scoring, "calibrate": calibrate, "random_state": random_state}
    whole = Whole(model, (X, y, sample_weight), validation, **options)
    everything = Budget(whole.n_nodes)
    if max_nodes is None:
        budgets = everything.shares(FRONTIER_SHARES)
    else:
        wanted = max_nodes if isinstance(max_nodes, Iterable) else []
        counts = sorted({check_count(count, "each of max_nodes") for count in wanted})
        budgets = [whole.budget(count) for count in counts]
        if not budgets:
            raise ValueError(f"max_nodes must be a list of budgets, not {max_nodes!r}")
    with whole.measuring():
        transfers = whole.transfers(*budgets)
        forests = [
            whole.exact(each) or whole.fit(transfers, each) for each in counting(budgets, "budget")
        ]
    exact = whole.exact(everything)
    return measure_frontier(
        list(map(whole.served, forests)), exact and whole.served(exact), validation[0]
    )
