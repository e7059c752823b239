"""A compressed model keeps its source's scale, classes and range."""

import pickle
import zlib

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from lightgbm import LGBMClassifier
from sklearn import ensemble as ens
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.tree import DecisionTreeRegressor

from madprune import compress, load, pack
from tasks import blobs, mixed_scales, noisy

THRESHOLDS = np.arange(1, 10) / 10


@pytest.fixture(scope="module")
def weighted():
    training = noisy(2500, 3.0)
    model = ens.RandomForestClassifier(40, min_samples_leaf=5, class_weight="balanced")
    return model.set_params(random_state=0).fit(*training), training, noisy(30_000, 3.0, seed=1)


@pytest.mark.parametrize(("max_nodes", "shift"), [(None, 0.03), (600, 0.04)])
def test_thresholds_flag_as_many_rows_as_before(weighted, max_nodes, shift):
    model, training, (X, y) = weighted
    small = compress(model, *training, max_nodes=max_nodes, random_state=0)
    before, after = (m.predict_proba(X)[:, 1:] for m in (model, small))
    assert small.n_nodes <= small.report_.before.nodes / 2
    assert np.abs(np.mean((before >= THRESHOLDS) * 1 - (after >= THRESHOLDS), axis=0)).max() < shift
    assert roc_auc_score(y, after) > roc_auc_score(y, before) - 0.01


def test_adaboosts_narrow_probabilities_stay_narrow():
    training, (X, _) = blobs(800, 3, 2), blobs(3000, 3, 2, seed=1)
    model = ens.AdaBoostClassifier(n_estimators=60, random_state=0).fit(*training)
    small = compress(model, *training, max_nodes=80, random_state=0)
    before, after = model.predict_proba(X), small.predict_proba(X)
    assert np.abs(before - after).mean() < 0.4 * before.std()


def test_calibrate_undoes_class_weights(weighted):
    model, training, (X, y) = weighted
    small = compress(model, *training, calibrate=True, random_state=0)
    chances = small.predict_proba(X)[:, 1]
    fifths = np.argsort(chances).reshape(5, -1)
    assert model.predict_proba(X)[:, 1].mean() > 1.5 * y.mean()
    assert np.abs(chances[fifths].mean(axis=1) - y[fifths].mean(axis=1)).mean() < 0.02


@pytest.mark.parametrize(("rounds", "rate", "gap"), [(60, 0.3, 0.02), (3, 0.01, 0.05)])
def test_a_booster_is_calibrated_too(weighted, rounds, rate, gap):
    _, training, (X, y) = weighted
    model = LGBMClassifier(
        n_estimators=rounds, learning_rate=rate, class_weight="balanced", n_jobs=1, verbose=-1
    )
    small = compress(model.fit(*training), *training, max_nodes=150, calibrate=True, random_state=0)
    gaps = []
    for chances in (each.predict_proba(X)[:, 1] for each in (model, small)):
        fifths = np.argsort(chances).reshape(5, -1)
        gaps.append(np.abs(chances[fifths].mean(axis=1) - y[fifths].mean(axis=1)).mean())
    assert gaps[1] < min(gap, gaps[0] / 1.5)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (ens.RandomForestClassifier(10, random_state=0), 2),
        (LGBMClassifier(n_estimators=3, learning_rate=0.002, n_jobs=1, verbose=-1), 4),
    ],
    ids=["sure", "timid"],
)
def test_classes_that_never_overlap_are_calibrated_to_certainty(model, n_classes):
    X, y = np.random.default_rng(0).normal(size=(1200, 4)), np.arange(1200) % n_classes
    X[:, 0] += 12 * y
    rows = X[:600], y[:600]
    small = compress(model.fit(*rows), *rows, max_nodes=60, calibrate=True, random_state=0)
    assert small.predict_proba(X)[np.arange(1200), y][600:].mean() > 0.95


@pytest.mark.parametrize("repeats", ["few are possible", "one is common"])
def test_equal_rows_are_calibrated_on_all_of_their_labels(repeats):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    X = np.sign(X) if repeats == "few are possible" else X * (rng.random((4000, 1)) > 0.15)
    chances = 1 / (1 + np.exp(1 - X.sum(axis=1)))
    y = rng.random(4000) < chances
    X, y, chances = (part[np.argsort(~y)] for part in (X, y, chances))
    model = LGBMClassifier(n_estimators=30, class_weight="balanced", n_jobs=1, verbose=-1).fit(X, y)
    small = compress(model, X, y, max_nodes=150, calibrate=True, random_state=0)
    assert abs(np.mean(small.predict_proba(X)[:, 1] - chances)) < 0.02


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_booster_is_calibrated_on_rows_that_lack_a_column_or_are_infinite():
    X, y = noisy(1500, 1.0, 0)
    model = LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1).fit(X, y)
    X[:, 0], X[:40, 1] = np.nan, np.inf
    small = compress(model, X, y, max_nodes=150, calibrate=True, random_state=0)
    assert small.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.03)


def test_calibrate_needs_real_labels(weighted):
    model, (X, y), _ = weighted
    regressor = ens.RandomForestRegressor(2).fit(X, y)
    for arguments in [(model, X), (regressor, X, y), (model, *SMOTE().fit_resample(X, y))]:
        with pytest.raises(ValueError, match="calibrate=True"):
            compress(*arguments, calibrate=True, max_nodes=50)


def test_too_few_rows_are_not_refitted_on(weighted):
    model, (X, y), (X_test, y_test) = weighted
    for options in ({}, {"max_loss": 0.05, "validation": (X_test[:900], y_test[:900])}):
        small = compress(model, X[:50], y[:50], **options)
        assert np.array_equal(small.predict_proba(X_test), model.predict_proba(X_test))


def test_max_loss_does_not_buy_accuracy_with_a_rare_class():
    training, validation, (X, y) = (noisy(3000, 4.0, seed) for seed in range(3))
    model = ens.RandomForestClassifier(30, random_state=0).fit(*training)
    small = compress(model, *training, max_loss=0.03, validation=validation, random_state=0)
    assert small.n_nodes < small.report_.before.nodes / 4
    assert small.predict(X)[y == 1].sum() > model.predict(X)[y == 1].sum() / 2 > 0


def test_values_stay_in_the_sources_range_and_small_ones_stay_right(tmp_path):
    (X, y), (X_test, y_test) = mixed_scales(1000), mixed_scales(3000, seed=1)
    model = ens.RandomForestRegressor(40, random_state=0).fit(X, y)
    compress(model, X, y, max_nodes=200, random_state=0).save(tmp_path / "tight")
    values = load(tmp_path / "tight").predict(np.r_[X_test, 9 * X_test])
    assert y.min() <= values.min() < values.max() <= y.max()
    small = compress(model, X, y, random_state=0)
    before, after = (np.abs(m.predict(X_test) / y_test - 1).mean() for m in (model, small))
    assert small.n_nodes < 0.6 * small.report_.before.nodes
    assert after < 1.1 * before


def test_adaboosts_median_is_imitated():
    X = np.random.default_rng(0).normal(size=(4000, 4))
    y = np.exp(X[:, 0] + 0.5 * X[:, 1] * X[:, 2])
    model = ens.AdaBoostRegressor(n_estimators=30, random_state=0).fit(X[:1000], y[:1000])
    median, mean = model.predict(X[1000:]), np.mean([t.predict(X[1000:]) for t in model], axis=0)
    small = compress(model, X[:1000], random_state=0).predict(X[1000:])
    assert np.median(np.abs(small - median)) < np.median(np.abs(mean - median)) / 3
    assert r2_score(median, small) > 0.8


def test_values_on_another_scale_are_refused():
    X, y = mixed_scales(300)
    with pytest.raises(ValueError, match="wrong scale"):
        compress(ens.RandomForestRegressor(5).fit(X, np.log(y)), X, y, max_nodes=50)


def test_the_default_keeps_monotonic_constraints():
    X, y = mixed_scales(300)
    model = ens.RandomForestRegressor(32, monotonic_cst=[1, 0, 0, 0]).fit(X, np.log(y))
    rows = np.repeat(X, 9, axis=0)
    rows[:, 0] = np.tile(np.linspace(-2, 2, 9), len(X))
    assert (np.diff(compress(model, X).predict(rows).reshape(-1, 9)) >= -1e-12).all()


def test_sizes_compare_like_with_like(weighted):
    model, training, _ = weighted
    report = compress(model, *training, max_nodes=100).report_
    assert report.before.bytes == pack(model).saved_size()
    assert report.pickle_bytes == pytest.approx(
        len(zlib.compress(pickle.dumps(model), 3)), rel=0.02
    )
    assert f"{report.pickle_bytes:,}" in str(report)


def test_rows_from_part_of_the_space_refit_nothing():
    X, y = noisy(1500)
    model, part = ens.RandomForestClassifier(40, random_state=0).fit(X, y), X[:, 0] < 0.3
    assert "region" in compress(model, X[part], y[part]).report_.method


def test_a_median_that_no_sum_can_match_is_refused():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 4))
    y = np.where(X[:, 3] > 1.3, 1e4, 1) * (5 + X[:, 0] + 0.3 * rng.normal(size=800))
    model = ens.AdaBoostRegressor(
        DecisionTreeRegressor(max_depth=10), n_estimators=20, random_state=0
    )
    with pytest.raises(ValueError, match="use prune"):
        compress(model.fit(X, y), X, y, random_state=0)
