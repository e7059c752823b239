"""What can be proved of where rows came from: whether they trained a model, and who saw which."""

from itertools import islice
from typing import Any

import numpy as np
from scipy.stats import poisson

from .._base.blocks import row_blocks
from .._base.checks import Array
from .._base.containers import fingerprints, take_columns, take_rows
from .._base.progress import counting
from .._model.ensemble import Ensemble
from .._readers.scikit_learn import training
from .._readers.scikit_learn.read import FORESTS, as_ensemble
from .._readers.scikit_learn.wrappers import final_step
from .._serving.packing import leaf_nodes
from .._serving.runtime.cells import as_cells
from .copies import has_near_copies
from .leaves import reached_nodes
from .run import member_input, member_outputs
from .sampling import Distinct

# Members whose leaves are counted, and members whose samples are replayed.
MEMBERS_CHECKED = 12
MEMBERS_REPLAYED = 320
BLOCK_ROWS = 2**16
# Standard errors by which members must do better on their own samples, to prove the rows' order.
CERTAIN = 6
# Out-of-bag votes speak for a class if most of its rows have this many.
MIN_VOTERS = 5
MOST = 0.8
ROWS_EXAMINED = 256
# Leaves in which fresh rows would fall short of a bootstrap sample's, for none to be proof.
UNDERFILLED = 8
# A part of a tree where so many rows are expected is not empty by chance.
ROWS_EXPECTED = 8
# Rows stand for the training set only if they miss no more of it than this.
MAX_UNREACHED = 0.005
# The share of rows that may repeat others, beyond what twins explain.
REPEATED = 0.1
# Leaves that fresh rows would overfill, in one tree or in all, for none to be proof.
OVERFILLED_IN_ONE, OVERFILLED_IN_ALL = 25, 100
# Rows that must each be matched to a training row, and the chance of one false match.
MATCHES, FALSE_MATCH = 5, 0.01


def out_of_bag(model: Any, ensemble: Ensemble, table: Any, truth: Array, *, rows: Any) -> Any:
    """(members, rows) bool: who saw neither that row nor a copy. Of equal rows, one has voters.

    None unless `table` is provably the training rows in their order, since a model only records
    the places of the rows that it drew, and unless the votes are as those on new rows would be.
    """
    n_rows = table.shape[0]
    if not ensemble.is_bagged or training.n_rows_drawn_from(model) != n_rows:
        return None
    if any(map(training.may_use_labels, ensemble.transformers)):
        return None
    if not _in_training_order(model, ensemble, table, truth):
        return None
    distinct, rows = Distinct.of(table), np.arange(n_rows)[rows]
    originals = distinct.firsts[distinct.groups]
    copies = np.flatnonzero(originals != np.arange(n_rows))
    shown = originals[rows] if len(copies) or len(rows) < n_rows else slice(None)
    places = np.unique(distinct.groups[rows], return_index=True)[1]
    unseen = np.zeros((len(ensemble.members), len(rows)), dtype=bool)
    total = min(len(unseen), MEMBERS_REPLAYED)
    for member, seen in enumerate(
        counting(training.seen_rows(model, total), "replaying sample", total)
    ):
        tree: Any = ensemble.members[member].tree
        if tree and tree.n_rows[0] != np.count_nonzero(seen):
            return None  # After a warm start on other rows, say.
        if len(copies):
            seen = seen.copy()
            seen[originals[copies.compress(seen[copies])]] = True
        np.logical_not(seen[shown], out=unseen[member])
    unseen &= np.bincount(places, minlength=len(rows)) > 0
    strata = np.zeros(n_rows, dtype=np.intp) if ensemble.classes is None else truth
    has_voters, own = count_voters(unseen)[places] >= MIN_VOTERS, strata[rows[places]]
    if (np.bincount(own, has_voters) < MOST * np.bincount(own)).any():
        return None
    return None if has_near_copies(table, distinct.firsts, strata) else unseen


def count_voters(unseen: Array) -> Array:
    """For each row. Only replayed members can be voters, so a narrow sum will do."""
    return unseen[:MEMBERS_REPLAYED].view(np.uint8).sum(axis=0, dtype=np.uint16).astype(np.intp)


def _in_training_order(model: Any, ensemble: Ensemble, table: Any, truth: Array) -> bool:
    checked = np.arange(min(len(ensemble.members), MEMBERS_CHECKED))
    seen = np.array([*training.seen_rows(model, len(checked))])
    some = ensemble.take(checked, np.ones(len(checked)))
    if ensemble.all_trees:
        return not any(surplus.any() for surplus in _leaf_surplus(some, [table], seen))
    # On rows in any other order, a member would do as well outside its sample as inside.
    rows = slice(BLOCK_ROWS)
    outputs, truth = member_outputs(some, take_rows(table, rows)), truth[rows]
    if ensemble.classes is None:
        errors = np.abs(outputs.dense()[..., 0] - truth)
    else:
        errors = 1 - outputs.score_of(truth)
    excess = ((errors - errors.mean(axis=0)) * ~seen[:, rows]).sum(axis=0)
    return bool(excess.sum() > CERTAIN * np.linalg.norm(excess))


def _spread(n_members: int, count: int) -> Array:
    return np.unique(np.linspace(0, n_members - 1, count).astype(np.intp))


def _leaf_surplus(ensemble: Ensemble, tables: list[Any], counted: Any = None) -> list[Array]:
    """For each leaf of each tree, the rows that reach it less the training rows that did."""
    trees: list[Any] = [member.tree for member in ensemble.members]
    surplus = [-tree.n_rows for tree in trees]
    for table in tables:
        for rows in row_blocks(table.shape[0], 1, 4 * BLOCK_ROWS):
            cells = as_cells(take_rows(table, rows))
            for index, leaves in enumerate(reached_nodes(ensemble, cells)):
                leaves = leaves if counted is None else leaves.compress(counted[index, rows])
                surplus[index] = surplus[index] + np.bincount(leaves, minlength=len(surplus[index]))
    return [nodes.compress(tree.left < 0) for nodes, tree in zip(surplus, trees, strict=True)]


def trained_on(
    model: Any, ensemble: Ensemble, table: Any, truth: Array | None, *, beside: Any = None
) -> bool:
    """Whether the trees prove these to be some or all of their training rows, in any order.

    `beside` may be the rest of them.
    """
    return (
        _fill_leaves(ensemble, table)
        or (beside is not None and _fill_leaves(ensemble, table, beside))
        or _fit_within_leaves(ensemble, table)
        or (truth is not None and _match_samples(model, ensemble, table, truth))
        or _trained_a_member(ensemble, table, truth, beside)
    )


def _trained_a_member(ensemble: Ensemble, table: Any, truth: Array | None, beside: Any) -> bool:
    """Of those that are ensembles of trees themselves, as in a vote of forests."""
    forests = (m for m in ensemble.members if isinstance(final_step(m.estimator), FORESTS))
    for member in islice(forests, MEMBERS_CHECKED):
        try:
            inner = as_ensemble(member.estimator)
        except ValueError:  # One that we cannot look into.
            continue
        own, rest = (
            None if rows is None else member_input(inner, take_columns(rows, member.columns))
            for rows in (table, beside)
        )
        has_all = inner.signature.n_answers == ensemble.signature.n_answers
        if trained_on(member.estimator, inner, own, truth if has_all else None, beside=rest):
            return True
    return False


def unreached_share(ensemble: Ensemble, table: Any) -> float:
    """The share of the training rows in subtrees where X should have rows, and has none."""
    places = _spread(len(ensemble.members), MEMBERS_CHECKED)
    trees: list[Any] = [ensemble.members[place].tree for place in places]
    shares = []
    for tree, leaves in zip(trees, leaf_nodes(trees, table, ensemble.preparation), strict=True):
        counts = tree.row_weights if tree.n_rows is None else tree.n_rows
        if counts is None or not counts[0]:
            continue
        is_reached, splits = np.bincount(leaves, minlength=len(tree.left)) > 0, tree.left >= 0
        sides = tree.left[splits], tree.right[splits]
        while (is_reached[splits] != (below := is_reached[sides[0]] | is_reached[sides[1]])).any():
            is_reached[splits] = below
        ends = np.concatenate([side[is_reached[splits] & ~is_reached[side]] for side in sides])
        missed = counts[ends] / counts[0]
        shares.append(missed[missed * len(leaves) >= ROWS_EXPECTED].sum())
    return float(np.mean(shares or 0))


def _counted_trees(ensemble: Ensemble, count: int) -> dict[int, Any]:
    """Some of the trees that recorded their rows, by their places."""
    trees = [(i, m.tree) for i, m in enumerate(ensemble.members) if m.tree is not None]
    trees = [(place, tree) for place, tree in trees if tree.n_rows is not None]
    return dict(trees[index] for index in _spread(len(trees), count) if trees)


def _surplus_of(ensemble: Ensemble, places: Any, tables: Any) -> Array:
    some = ensemble.take(np.array([*places]), np.ones(len(places)))
    return np.concatenate(_leaf_surplus(some, [*tables]))


def _fill_leaves(ensemble: Ensemble, *tables: Any) -> bool:
    """Proof that these tables together are all the rows on which the trees were grown."""
    n_rows = sum(table.shape[0] for table in tables)
    sizes = {
        place: tree.n_rows[tree.left < 0]
        for place, tree in _counted_trees(ensemble, MEMBERS_CHECKED).items()
        # A bootstrap sample weighs as much as there are rows.
        if n_rows == tree.n_rows[0] or (ensemble.rule != "sum" and n_rows == tree.row_weights[0])
    }
    if not sizes:
        return False
    surplus = _surplus_of(ensemble, sizes, tables)
    is_exact = not surplus.any() and len(surplus) > 2 * len(sizes) + 2
    drawn, counts = np.unique(np.concatenate([*sizes.values()]), return_counts=True)
    underfilled = poisson.cdf(drawn - 1, drawn / (1 - np.exp(-1))) @ counts
    return is_exact or bool(surplus.min() >= 0 and underfilled >= UNDERFILLED)


def _fit_within_leaves(ensemble: Ensemble, table: Any) -> bool:
    """Part of a tree's training rows can overfill no leaf; other rows would overfill many."""
    n_rows, overfilled = table.shape[0], {}
    for place, tree in _counted_trees(ensemble, 4 * MEMBERS_CHECKED).items():
        if tree.n_rows[0] >= n_rows:
            sizes, counts = np.unique(tree.n_rows[tree.left < 0], return_counts=True)
            # Halved for caution: a leaf that was cut to fit its rows is a smaller target.
            overfilled[place] = poisson.sf(sizes, sizes * n_rows / tree.n_rows[0]) @ counts / 2
    expected = list(overfilled.values())
    if max(expected, default=0) < OVERFILLED_IN_ONE and sum(expected) < OVERFILLED_IN_ALL:
        return False
    return bool(_surplus_of(ensemble, overfilled, [table]).max() <= 0)


def _match_samples(model: Any, ensemble: Ensemble, table: Any, truth: Array) -> bool:
    """A tree that rules out a row's label never drew that row.

    So for a training row, some place was left out of the sample of every tree that rules it out.
    For a new row that many trees rule out, there is next to no chance of such a place.
    """
    n_drawn = training.n_rows_drawn_from(model) if ensemble.is_bagged else None
    if not n_drawn or not ensemble.all_trees:
        return False
    places = np.arange(min(len(ensemble.members), MEMBERS_REPLAYED))
    rows = slice(None, None, -(-table.shape[0] // (16 * ROWS_EXAMINED)))
    ruled_out = _ruled_out(ensemble.take(places, np.ones(len(places))), table[rows], truth[rows])
    unseen = np.array([np.packbits(~seen) for seen in training.seen_rows(model, len(places))])
    shares = np.maximum(np.bitwise_count(unseen).sum(axis=1) / n_drawn, 1e-9)
    telling = np.flatnonzero(np.log(shares) @ ruled_out < np.log(FALSE_MATCH / n_drawn))
    telling = telling[:: -(-len(telling) // ROWS_EXAMINED) or 1]
    matched = sum(np.bitwise_and.reduce(unseen[ruled_out[:, row]]).any() for row in telling)
    # A new row can pass for its nearest training row, but at least as many then fail to.
    return matched >= max(MATCHES, MOST * len(telling)) + 2 * (matched < len(telling)) * MATCHES


def _ruled_out(ensemble: Ensemble, table: Any, truth: Array) -> Array:
    """(trees, rows): whether the leaf that a row reaches cannot have been trained on it."""
    trees: list[Any] = [ensemble.tree_of(member) for member in ensemble.members]
    reached = zip(trees, reached_nodes(ensemble, table), strict=True)
    if ensemble.classes is None:
        return np.array([
            (tree.n_rows[at] == 1) & ~np.isclose(tree.values[at, 0], truth, rtol=1e-6, atol=0)
            for tree, at in reached
        ])  # fmt: skip
    known = np.minimum(truth, len(ensemble.classes) - 1)
    return np.array([tree.values[at, known] == 0 for tree, at in reached])


def repeats(rows: Any, others: Any) -> bool:
    """Whether far more of `rows` are among `others` than twins would explain."""
    ours, theirs = fingerprints(rows), fingerprints(others)
    # If `others` have no twins, they may have been removed, and those of `rows` must tell.
    expected = _twinned(theirs) or min(_twinned(ours) * max(len(theirs) / len(ours), 1), 1)
    doubt = REPEATED + 3 * np.sqrt(expected * (1 - expected) / len(ours))
    is_beyond = np.isin(ours, theirs).mean() > expected + min(doubt, (1 - expected) / 2)
    return np.array_equal(ours, theirs) or bool(is_beyond and expected < MOST)


def _twinned(prints: Array) -> float:
    counts = np.unique(prints, return_counts=True)[1]
    return counts[counts > 1].sum() / len(prints)
