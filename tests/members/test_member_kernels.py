from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import ensemble as ens
from sklearn.ensemble import _forest

from madcore._members.mixing import mix_cells
from madcore._members.replay import mark_draws
from madprune import soft_vote
from madprune._base.containers import fingerprints
from madprune._members.leaves import Routed, reached_nodes
from madprune._members.run import member_outputs
from madprune._members.sampling import Distinct, nearest
from madprune._readers.scikit_learn.read import as_ensemble
from madprune._readers.scikit_learn.training import seen_rows
from madprune._scoring.likeness import flagged_shares
from madprune._voting.outputs import Labels, Leaves


def rows(n_rows, width=5, n_classes=3, missing=0.0):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, width))
    y = (3 * X[:, 0] + rng.normal(size=n_rows)).astype(int) % n_classes
    return np.where(rng.random(X.shape) < missing, np.nan, X), y


@pytest.mark.parametrize(
    "model",
    [
        ens.RandomForestClassifier(5),
        ens.RandomForestClassifier(5, min_samples_leaf=2, max_leaf_nodes=90),
        ens.RandomForestClassifier(5, min_samples_split=1000),
        ens.ExtraTreesRegressor(5),
        ens.BaggingClassifier(n_estimators=5, max_features=3),
    ],
)
def test_routed_trees_answer_as_scikit_learn_does(variant, model):
    model.set_params(random_state=0).fit(*rows(400, missing=0.1))
    ensemble = as_ensemble(model)
    routed = Routed(ensemble)
    cuts = ensemble.members[0].tree.threshold.clip(-9, 9).astype(np.float32)
    on_cuts = np.concatenate([cuts, np.nextafter(cuts, 9), np.nextafter(cuts, -9), [-0.0]])
    tables = rows(777, missing=0.1)[0], rows(1)[0].astype("f4"), np.tile(on_cuts, (5, 1)).T
    for X in tables:
        parts = zip(
            ensemble.members, routed.outputs(X).dense(), reached_nodes(ensemble, X), strict=True
        )
        for member, answers, nodes in parts:
            tree, own = member.estimator, X if member.columns is None else X[:, member.columns]
            expected = getattr(tree, "predict_proba", tree.predict)(own)
            assert_array_equal(answers, expected.reshape(answers.shape))
            assert_array_equal(nodes, tree.apply(own))


@pytest.mark.parametrize("n_classes", [2, 30])
@pytest.mark.parametrize(("split", "kind"), [(2, Labels), (3, Leaves)])
def test_only_pure_leaves_are_votes(n_classes, split, kind):
    X, y = rows(200)[0], np.arange(200) % n_classes
    forest = ens.RandomForestClassifier(3, min_samples_split=split, random_state=0).fit(X, y)
    outputs = Routed(as_ensemble(forest)).outputs(X)
    assert isinstance(outputs, kind)
    assert_array_equal(outputs.dense(), [tree.predict_proba(X) for tree in forest])


def test_what_cannot_be_routed_is_refused_as_by_the_packed_form():
    X, y = rows(200)
    ensemble = as_ensemble(ens.RandomForestClassifier(1, random_state=0).fit(X, y))
    with pytest.raises(ValueError, match="too large"):
        member_outputs(replace(ensemble), X * 1e300)
    strict = replace(ensemble, signature=replace(ensemble.signature, allows_nan=False))
    with pytest.raises(ValueError, match="NaN"):
        member_outputs(strict, X * np.nan)
    member = ensemble.members[0]
    for field, value in ("left", 0), ("right", 10**6), ("right", -1), ("feature", 5):
        damaged = np.r_[value, getattr(member.tree, field)[1:]]
        members = [replace(member, tree=replace(member.tree, **{field: damaged}))]
        with pytest.raises(ValueError, match=r"node|features"):
            member_outputs(replace(ensemble, members=members), X)
    members = [replace(member, tree=replace(member.tree, values=member.tree.values + np.nan))]
    with pytest.raises(ValueError, match="leaf values"):
        member_outputs(replace(ensemble, members=members), X)


@pytest.mark.parametrize("width", [1, 2, 3, 7])
def test_leaves_are_looked_up_and_averaged(variant, width):
    rng = np.random.default_rng(width)
    table, index = rng.random((300, width)), rng.integers(300, size=(9, 5001), dtype=np.uint16)
    leaves = Leaves(index[:, ::2], table)
    assert_array_equal(leaves.dense(), table[leaves.index])
    for weights in None, np.full(9, 0.1), rng.random(9):
        assert_array_equal(leaves.mean(weights), soft_vote(table[leaves.index], weights))
    for method in Leaves.dense, Leaves.mean:
        with pytest.raises(IndexError):
            method(Leaves(index, table[:-1]))


@pytest.mark.parametrize("n_rows", [1, 2, 255, 256, 257, 70_001])
def test_draws_are_those_of_numpy(variant, n_rows):
    seeds = np.array([0, 1, 12345, 2**32 - 1], dtype=np.uint32)
    for n_draws in 1, 624, n_rows:
        seen = np.empty((len(seeds), n_rows), dtype=np.uint8)
        mark_draws(seeds, n_draws, seen, variant)
        for seed, own in zip(seeds, seen, strict=True):
            drawn = np.random.RandomState(seed).randint(0, n_rows, n_draws)
            assert_array_equal(np.flatnonzero(own), np.unique(drawn))


def assert_replays(model, n_rows):
    expected = [np.isin(np.arange(n_rows), sample) for sample in model.estimators_samples_]
    assert_array_equal([*seen_rows(model, 3)], expected[:3])


@pytest.mark.parametrize("weights", [None, np.arange(300.0)])
@pytest.mark.parametrize(
    "model",
    [
        ens.RandomForestClassifier(4),
        ens.RandomForestRegressor(4, max_samples=50),
        ens.ExtraTreesClassifier(4),
        ens.BaggingClassifier(n_estimators=4, max_samples=200),
    ],
)
def test_seen_rows_are_the_samples(model, weights):
    assert_replays(model.set_params(random_state=0).fit(*rows(300), weights), 300)


def test_a_forest_that_draws_another_way_is_asked(monkeypatch):
    usual = _forest._generate_sample_indices
    monkeypatch.setattr(_forest, "_generate_sample_indices", lambda *given: 299 - usual(*given))
    assert_replays(ens.RandomForestClassifier(4, random_state=0).fit(*rows(300)), 300)


@pytest.mark.parametrize(
    ("n_rows", "width", "count"),
    [(1, 1, 8), (64, 3, 64), (1501, 1, 1), (1501, 19, 8), (999, 2, 99)],
)
@pytest.mark.parametrize("digits", [0, 9])
def test_nearest_rows(variant, n_rows, width, count, digits):
    X = (rows(n_rows, width, missing=0.05)[0].round(digits) * 10.0 ** np.arange(width)).astype("f4")
    X[0] = 0
    points = np.nan_to_num(X - np.nanmean(X, axis=0, dtype=float))
    points /= np.maximum(np.linalg.norm(points, axis=0), 1e-300)
    queries = np.arange(n_rows)[::-7]
    distances, places = nearest(X, np.arange(n_rows), queries, np.arange(count))
    expected = cdist(points[queries], points)
    assert_allclose(distances, np.sort(expected)[:, :count], atol=1e-7)
    assert_allclose(distances, np.take_along_axis(expected, places, 1), atol=1e-7)
    assert np.diff(np.sort(places)).all()


@pytest.mark.parametrize("width", [96, 131])
@pytest.mark.parametrize("kind", ["plain", "jittered", "binary", "wild", "constant"])
def test_wide_rows_are_ranked_beyond_the_precision_of_their_screen(variant, width, kind):
    X = rows(700, width, missing=0.01 * (kind == "plain"))[0]
    X = {
        "plain": X,
        "jittered": X[np.arange(700) % 9] + 1e-3 * X,
        "binary": X > 2,
        "wild": X**15,
        "constant": 0 * X,
    }[kind].astype("f4")
    points = np.nan_to_num(X - np.nanmean(X, axis=0, dtype=float))
    points = (points / np.maximum(np.linalg.norm(points, axis=0), 1e-300)).astype("f4")
    queries = np.arange(700)[::-9]
    expected = cdist(points[queries], points)
    for ranks in [0], [0, 1, 2, 16, 64, 256], [40, 699]:
        distances, places = nearest(X, np.arange(700), queries, np.array(ranks))
        assert_allclose(distances, np.sort(expected)[:, ranks], rtol=1e-9)
        assert_allclose(distances, np.take_along_axis(expected, places, 1), rtol=1e-9)
        assert (np.diff(np.sort(places)) > 0).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("n_lists", "n_origins", "width"), [(1, 1, 1), (50, 3, 32), (99, 8, 71)])
def test_cells_are_copied_or_blended(variant, dtype, n_lists, n_origins, width):
    rng = np.random.default_rng(width)
    table = rows(300, width, missing=0.02)[0].astype(dtype)
    table[:, 1::3], table[::50, 2::3] = table[:, 1::3].round(1), np.inf
    origins = rng.integers(300, size=(n_lists, n_origins))
    picks = rng.integers(n_origins, size=(6 * n_lists, width), dtype=np.uint32)
    shares, is_free = rng.normal(size=(n_lists, 6, n_origins)), np.arange(width) % 7 != 5
    expected = table[np.take_along_axis(origins.repeat(6, axis=0), picks, 1), np.arange(width)]
    for column in np.flatnonzero(is_free):
        cells = table[origins, column]
        is_blended = np.array([len({*own[np.isfinite(own)]}) == n_origins for own in cells])
        blends = np.einsum("lpo,lo->lp", shares[is_blended], cells[is_blended]).ravel()
        in_order = np.flatnonzero(is_blended.repeat(6))[blends.argsort()]
        expected[in_order, column] = np.sort(cells[is_blended, 0]).repeat(6)
    mixed = np.empty_like(expected)
    mix_cells(table, origins, picks, shares, is_free.view(np.uint8), mixed, variant)
    assert_array_equal(mixed, expected)
    with pytest.raises(IndexError):
        mix_cells(table, origins + 300, picks, shares, is_free.view(np.uint8), mixed, variant)


@pytest.mark.parametrize("n_classes", [2, 40])
def test_flagged_shares(n_classes):
    answers = np.random.default_rng(0).dirichlet(np.full(n_classes, 0.05), 500).round(1)
    thresholds = np.array([0.5, 0.1, 0.9, 0.1, 0.35, 1.5])
    expected = (answers[..., None] >= thresholds).mean(axis=0)
    assert_allclose(flagged_shares(np.asfortranarray(answers), thresholds), expected, atol=1e-12)


def test_equal_rows_form_groups(variant):
    X = np.random.default_rng(0).choice([0, -0.0, 1, np.nan, -np.nan], size=(500, 4))
    first_places = {}
    originals = [first_places.setdefault(str(row + 0), place) for place, row in enumerate(X)]
    distinct = Distinct.of(X)
    assert_array_equal(distinct.firsts, [*first_places.values()])
    assert_array_equal(distinct.firsts[distinct.groups], originals)
    assert_array_equal(fingerprints(sparse.csr_array(X)), fingerprints(np.asfortranarray(X)))
