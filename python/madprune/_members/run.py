"""Run an ensemble's members on rows, and combine their answers by its rule."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.utils import check_array
from sklearn.utils.parallel import Parallel, delayed

from .._base.blocks import row_blocks
from .._base.checks import Array, Floats
from .._base.containers import as_rows, take_columns, take_rows
from .._base.progress import counting
from .._model.ensemble import Ensemble, Member
from .._model.preparation import Preparation
from .._readers.scikit_learn.rewrapping import Ending
from .._serving.packed import PackedForest
from .._serving.packing import pack_ensemble, why_unpackable
from .._serving.runtime.cells import as_cells, is_readable
from .._serving.runtime.engine import Engine
from .._voting.labels import code_dtype
from .._voting.outputs import Labels, Leaves, Outputs, Scores
from .._voting.vote import vote
from .leaves import Routed, can_route
from .neighbors import shared_votes

BLOCK_LEAVES = 1 << 22

# Kept beside the ensembles rather than in them, so that a pickle never holds its trees twice.
_packed: WeakKeyDictionary[Ensemble, PackedForest | None] = WeakKeyDictionary()
_routed: WeakKeyDictionary[Ensemble, Routed] = WeakKeyDictionary()


def packed(ensemble: Ensemble, owner: str = "the model") -> PackedForest | None:
    """The members as one packed forest, if they are trees. It takes transformed rows."""
    if ensemble not in _packed:
        rule = "mean" if ensemble.rule == "median" else ensemble.rule
        bare = replace(ensemble, rule=rule)
        _packed[ensemble] = None if why_unpackable(bare) else pack_ensemble(bare, owner)
    return _packed[ensemble]


def engine_of(ensemble: Ensemble, owner: str = "the model") -> Engine:
    """That of `packed`, for members that are known to be trees."""
    forest = packed(ensemble, owner)
    assert forest is not None
    return forest._engine


def given_to(ending: Ending | None, engine: Engine, table: Any) -> Floats:
    """What a model gives to its wrappers, or else to its caller."""
    return (engine.raw_scores if ending and ending.takes_scores else engine.scores)(table)


def member_input(ensemble: Ensemble, X: Any, owner: str = "the model") -> Any:
    """The caller's X, through any transformers and checked. For trees it is floats, or CSR."""
    if ensemble.rule == "sum" or ensemble.preparation != Preparation():
        return _boosted_input(ensemble, X, owner)
    signature, for_trees = ensemble.signature, ensemble.all_trees

    def convert(rows: Any) -> Any:
        if ensemble.raw_input and not for_trees:
            return as_rows(rows)
        finite = not signature.allows_nan or (for_trees and "allow-nan")
        rows = as_cells(rows) if for_trees else as_rows(rows)
        # An array of doubles is read where it lies, since it may fill most of the memory.
        is_plain = isinstance(rows, np.ndarray) and rows.dtype == np.float64
        dtype = np.float32 if for_trees and not is_plain else None
        rows = check_array(rows, "csr", dtype=dtype, ensure_all_finite=finite, input_name="X")
        if for_trees and sparse.issparse(rows):  # This narrows the indices to 32 bits.
            return sparse.csr_matrix((rows.data, rows.indices, rows.indptr), rows.shape)
        return rows

    return signature.check(ensemble.transform(X), convert, owner)


def _boosted_input(ensemble: Ensemble, X: Any, owner: str) -> Any:
    """By its own library's rules, with categories as their codes."""
    cells = engine_of(ensemble, owner).cells
    table = cells.checked(ensemble.transform(X), owner)
    if not table.shape[0]:
        raise ValueError("X has no rows")
    if sparse.issparse(table):
        return sparse.csr_matrix(table)
    if is_readable(table):
        return table
    return np.concatenate([np.array(part) for _, part, _ in cells.chunks(table, 1)])


def member_outputs(ensemble: Ensemble, table: Any, n_jobs: int | None = None) -> Outputs:
    """Each member's votes under a hard rule, and its probabilities or values otherwise."""
    if ensemble not in _packed and can_route(ensemble, table):
        if ensemble not in _routed:
            _routed[ensemble] = Routed(ensemble)
        if outputs := _routed[ensemble].outputs(table):
            return outputs
    forest = packed(ensemble)
    if forest is None:
        return _run_members(ensemble, table, n_jobs)
    return _leaf_outputs(ensemble, forest, table.tocsr() if sparse.issparse(table) else table)


def ensemble_answers(ensemble: Ensemble, table: Any) -> Floats:
    """(rows, width) probabilities or values, in memory that does not grow with the members."""
    forest = packed(ensemble)
    if forest is not None and ensemble.rule != "median":
        return forest._engine.scores(table)
    blocks = row_blocks(table.shape[0], cells_per_row(ensemble), BLOCK_LEAVES)
    parts = (member_outputs(ensemble, take_rows(table, rows)) for rows in blocks)
    return np.concatenate([combine(part, ensemble.weights, ensemble.rule) for part in parts])


def predict_codes(ensemble: Ensemble, table: Any) -> Array:
    """The class code of each row, without holding the probabilities of all. For trees alone."""
    return engine_of(ensemble).labels(table, np.arange(ensemble.signature.n_answers))


def cells_per_row(ensemble: Ensemble) -> int:
    """What `member_outputs` holds for a row, in units of four bytes."""
    is_dense = not ensemble.all_trees and ensemble.rule not in ("hard", "samme")
    return len(ensemble.members) * (2 * ensemble.signature.n_answers if is_dense else 1)


def _leaf_outputs(ensemble: Ensemble, forest: PackedForest, X: Any) -> Outputs:
    table = forest.leaf_values
    pure = ensemble.classes is not None and bool((table.max(axis=1) == 1).all())
    dtype = code_dtype(table.shape[1] if pure else len(table))
    index = np.empty((forest.n_trees, X.shape[0]), dtype=dtype)
    winners = table.argmax(axis=1).astype(dtype)
    for rows in row_blocks(X.shape[0], forest.n_trees, BLOCK_LEAVES):
        leaves = forest._engine.leaves(X[rows])
        for tree, reached in enumerate(leaves):
            index[tree, rows] = winners.take(reached) if pure else reached
    return Labels(index, table.shape[1]) if pure else Leaves(index, table)


def _run_members(ensemble: Ensemble, X: Any, n_jobs: int | None) -> Outputs:
    width = ensemble.signature.n_answers
    votes = shared_votes([member.estimator for member in ensemble.members], X)
    if votes is not None:
        return Labels(votes, width)
    hard = ensemble.rule in ("hard", "samme")
    shape = (len(ensemble.members), X.shape[0])
    outputs = np.empty(shape, code_dtype(width)) if hard else np.empty((*shape, width))

    def fill(place: int) -> None:
        outputs[place] = (_votes if hard else _scores)(ensemble.members[place], X, width)

    if n_jobs in (None, 1):  # joblib's own overhead would show on a few rows.
        for place in counting(range(len(outputs)), "running member"):
            fill(place)
    else:
        Parallel(n_jobs, require="sharedmem")(delayed(fill)(place) for place in range(len(outputs)))
    return Labels(outputs, width) if hard else Scores(outputs)


def _votes(member: Member, X: Any, width: int) -> Array:
    assert member.class_codes is not None
    labels = np.ravel(member.estimator.predict(take_columns(X, member.columns)))
    classes = np.asarray(member.estimator.classes_)
    order = np.argsort(classes)
    places = order.take(np.searchsorted(classes, labels, sorter=order), mode="clip")
    if (classes[places] != labels).any():
        name = type(member.estimator).__name__
        raise ValueError(f"a member ({name}) predicts labels that are not among its classes_")
    return member.class_codes[places]


def _scores(member: Member, X: Any, width: int) -> Floats:
    X = take_columns(X, member.columns)
    scores = np.zeros((X.shape[0], width))
    if member.class_codes is None:
        values = np.reshape(member.estimator.predict(X), (len(scores), -1))
        if values.shape[1] > 1:
            raise ValueError("multi-output models are not supported")
        scores[:] = values
    else:
        scores[:, member.class_codes] = member.estimator.predict_proba(X)
    if not np.isfinite(scores).all():
        raise ValueError(f"a member ({type(member.estimator).__name__}) predicts NaN or infinity")
    return scores


def combine(outputs: Outputs, weights: Floats, rule: str) -> Floats:
    """(rows, width): the ensemble's probabilities, or its values."""
    if rule == "median":
        values = outputs.dense()[..., 0]
        order = np.argsort(values, axis=0)
        below = np.cumsum(weights[order], axis=0)
        rows = np.arange(values.shape[1])
        return values[order[(below >= below[-1] / 2).argmax(axis=0), rows], rows][:, None]
    return _link(outputs.mean(weights), rule)


def _link(mean: Floats, rule: str) -> Floats:
    width = mean.shape[1]
    if rule != "samme" or width == 1:
        return mean
    return softmax(mean * width / (width - 1) ** 2, axis=1)


def staged_answers(
    outputs: Outputs, members: Array, weights: Floats, *, rule: str, sizes: Collection[int]
) -> Iterator[tuple[int, Floats]]:
    """`combine` the first so many of `members`, for each size at which any has weight."""
    totals = weights.cumsum()
    for size, sums in enumerate(outputs.running_sums(members, weights), 1):
        if size not in sizes or not totals[size - 1]:
            continue
        if rule == "median":
            yield size, combine(outputs.take(members[:size]), weights[:size], rule)
        else:
            yield size, _link(sums / totals[size - 1], rule)


def predict_proba(ensemble: Ensemble, X: Any, owner: str, n_jobs: int | None = None) -> Floats:
    forest = packed(ensemble, owner)
    if forest is not None:
        return forest.predict_proba(ensemble.transform(X))
    outputs = member_outputs(ensemble, member_input(ensemble, X, owner), n_jobs)
    return combine(outputs, ensemble.weights, ensemble.rule)


def predict(ensemble: Ensemble, X: Any, owner: str, n_jobs: int | None = None) -> Array:
    forest = packed(ensemble, owner)
    if forest is not None and ensemble.rule != "median":
        return forest.predict(ensemble.transform(X))
    outputs = member_outputs(ensemble, member_input(ensemble, X, owner), n_jobs)
    if ensemble.classes is None:
        return combine(outputs, ensemble.weights, ensemble.rule)[:, 0]
    if isinstance(outputs, Labels):
        return ensemble.classes[vote(outputs.votes, ensemble.weights)]
    return ensemble.classes[outputs.mean(ensemble.weights).argmax(axis=1)]
