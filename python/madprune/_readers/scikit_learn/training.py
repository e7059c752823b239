"""What fitted models recorded of their training rows."""

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import islice
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from madcore._members.replay import mark_draws

from ..._base.blocks import row_blocks
from ..._base.checks import Array, Indices
from ..._base.threads import thread_count
from ..._model.ensemble import Ensemble
from .read import BAGGING
from .wrappers import final_step, is_overridden, is_sampler, unfreeze

# Where the transformers live that never look at the labels, and the few there that do.
UNSUPERVISED = (
    "sklearn.cluster.", "sklearn.compose.", "sklearn.decomposition.", "sklearn.feature_extraction.",
    "sklearn.feature_selection._variance_threshold", "sklearn.impute.", "sklearn.pipeline",
    "sklearn.kernel_approximation", "sklearn.preprocessing.", "sklearn.random_projection",
)  # fmt: skip
SUPERVISED = "sklearn.preprocessing._target_encoder"
# With fewer rows, two samples might be alike by chance.
MIN_REPLAYED_ROWS = 100
BLOCK_MARKS = 2**24


def n_rows_drawn_from(model: Any) -> int | None:
    """The training rows of a forest or bagging ensemble, if it can replay its members' samples."""
    model = final_step(model)
    # After a warm start, bagging only remembers its latest batch.
    is_whole = len(getattr(model, "_seeds", model.estimators_)) == len(model.estimators_)
    # A subclass's own `fit` may draw in some other way, and pruning drops the rows' weights.
    is_replayable = not is_overridden(model, "fit") and hasattr(model, "_n_samples")
    return model._n_samples if is_whole and is_replayable and _draws(model) else None


def _draws(model: Any) -> bool:
    try:
        return next(drawn_samples(model)) is not None
    except AttributeError:
        return False


def drawn_samples(model: Any) -> Iterator[Indices]:
    """The rows that each member was trained on, with repeats; one member at a time."""
    model = final_step(model)
    if isinstance(model, BAGGING):
        return (rows for _, rows in model._get_estimators_indices())
    replayer = copy(model)
    replayer.estimators_ = _seeded(model.estimators_)
    return replayer._get_estimators_indices()


def seen_rows(model: Any, count: int) -> Iterator[Array]:
    """For each of the first so many members, whether it drew each training row."""
    model = final_step(model)
    marks = (_marked(sample, model._n_samples) for sample in islice(drawn_samples(model), count))
    yield (first := next(marks))
    replayed = _replayed(model, count)
    # How a forest draws is not public, so our faster replay must first show that it draws alike.
    yield from replayed if np.array_equal(next(replayed, ()), first) else marks


def _marked(sample: Indices, n_rows: int) -> Array:
    seen = np.zeros(n_rows, dtype=bool)
    seen[sample] = True
    return seen


def _replayed(model: Any, count: int) -> Iterator[Array]:
    """Nothing, unless it is a forest whose trees drew evenly, each from a seed."""
    n_rows, n_draws = model._n_samples, getattr(model, "_n_samples_bootstrap", 0)
    is_even = n_draws and model.bootstrap and getattr(model, "_sample_weight", None) is None
    if not is_even or n_rows < MIN_REPLAYED_ROWS:
        return
    seeds = [tree.random_state for tree in model.estimators_[:count]]
    if not all(isinstance(seed, int) for seed in seeds):
        return
    for some in row_blocks(len(seeds), n_rows, BLOCK_MARKS):
        seen = np.empty((len(seeds[some]), n_rows), dtype=bool)
        threads = thread_count(len(seen) * n_draws * 3)
        mark_draws(np.array(seeds[some], np.uint32), n_draws, seen.view(np.uint8), threads)
        yield from seen


def _seeded(trees: Iterable[Any]) -> Iterator[Any]:
    """Stand-ins that share a generator, since making one takes longer than drawing a sample."""
    shared = np.random.RandomState(0)
    for tree in trees:
        if isinstance(tree.random_state, int):
            shared.seed(tree.random_state)
            yield SimpleNamespace(random_state=shared)
        else:
            yield tree


def may_use_labels(step: Any) -> bool:
    """False only if a transformer, and each one inside it, is known never to look at them."""
    return not all(home.startswith(UNSUPERVISED) and home != SUPERVISED for home in _homes(step))


def encodes_labels(step: Any) -> bool:
    """Whether what it makes of a training row gives away that row's own label."""
    return SUPERVISED in _homes(step)


def _homes(step: Any) -> list[str]:
    step = unfreeze(step)
    inner = step.get_params().values() if hasattr(step, "get_params") else ()
    parts = [step, *(part for part in inner if isinstance(part, BaseEstimator) or is_sampler(part))]
    return [type(part).__module__ for part in parts]


def monotonic_directions(ensemble: Ensemble) -> Array:
    """For each column 1 or -1, if every member only rises or falls with it. Otherwise 0."""
    width = ensemble.signature.n_features
    if ensemble.objective is not None:
        return np.array(ensemble.objective.monotonic or [0] * width, dtype=np.int8)
    shared = None
    for member in ensemble.members:
        constraints = getattr(member.estimator, "monotonic_cst", None)
        if constraints is None:
            return np.zeros(width, dtype=np.int8)
        columns = np.arange(width) if member.columns is None else member.columns
        # Whether it may fall, and whether it may rise, with each column.
        own = np.stack([np.bincount(columns, np.not_equal(constraints, s), width) for s in (1, -1)])
        shared = own if shared is None else shared + own
    assert shared is not None
    return (shared[1] > 0).astype(np.int8) - (shared[0] > 0)
