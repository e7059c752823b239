"""Boosted sources, monotonic constraints and limits on the columns."""

import re

import lightgbm
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble as ens
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier, XGBRegressor

from booster_data import frame_of, target_for, training_rows
from madprune import compress, load, pack
from madprune._compression import distillation
from pipelines import customers, usual_steps

SMALL = {"n_estimators": 40, "n_jobs": 1}
LIGHT = SMALL | {"verbose": -1, "min_data_per_group": 10}
CAT = {"iterations": 40, "depth": 4, "verbose": 0, "thread_count": 1, "allow_writing_files": False}


@pytest.fixture(autouse=True)
def few_made_up_rows(monkeypatch):
    monkeypatch.setattr(distillation, "MIN_MADE_UP", 5000)


def answers(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


@pytest.mark.parametrize(
    ("source", "kind", "form"),
    [
        (LGBMClassifier(**LIGHT), 2, frame_of),
        (LGBMClassifier(**LIGHT, objective="multiclassova"), 3, np.asarray),
        (LGBMRegressor(**LIGHT, zero_as_missing=True), "real", np.asarray),
        (LGBMClassifier(**LIGHT, sigmoid=0.4), 2, np.asarray),
        (XGBClassifier(**SMALL, learning_rate=0.1, enable_categorical=True), 3, frame_of),
        (
            XGBRegressor(**SMALL, learning_rate=0.1),
            "real",
            lambda X: sparse.csr_matrix(np.nan_to_num(X)),
        ),
        (XGBRegressor(**SMALL, objective="count:poisson"), "positive", np.asarray),
        (CatBoostClassifier(**CAT), 2, np.asarray),
        (ens.HistGradientBoostingRegressor(max_iter=40, loss="gamma"), "positive", frame_of),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else "",
)
def test_a_booster_is_imitated_under_its_own_link(source, kind, form, tmp_path):
    X, target = training_rows(0, 1500)
    X, y = form(X), target_for(kind, target)
    exact = pack(source.fit(X[:1000], y[:1000]))
    small = compress(source, X[:1000], max_nodes=exact.n_nodes // 4, random_state=0)
    assert small.n_nodes <= exact.n_nodes // 4
    assert small._model.stage.link == exact._model.stage.link
    assert r2_score(answers(source, X[1000:]), answers(small, X[1000:])) > 0.85
    small.save(tmp_path / "small")
    assert_array_equal(answers(load(tmp_path / "small"), X), answers(small, X))


def test_a_file_and_a_packed_model_are_sources_too_and_go_back_to_lightgbm(tmp_path):
    X, target = training_rows(0, 600)
    source = LGBMClassifier(**LIGHT).fit(X, target_for(2, target), categorical_feature=[4, 5])
    source.booster_.save_model(tmp_path / "model.txt")
    first, second = (
        compress(each, X, max_nodes=300, random_state=0)
        for each in (tmp_path / "model.txt", pack(source))
    )
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    booster = first.to_lightgbm()
    assert_allclose(booster.predict(X), first.predict_proba(X)[:, 1])
    assert_allclose(booster.predict(X, pred_contrib=True).sum(axis=1), first.decision_function(X))


def test_a_quantile_stays_one_and_is_judged_as_one():
    X, target = training_rows(0, 3000)
    y = target + np.random.default_rng(0).exponential(2, 3000)
    source = LGBMRegressor(**LIGHT, objective="quantile", alpha=0.9).fit(X[:1500], y[:1500])
    small = compress(source, X[:1500], y[:1500], max_nodes=400, validation=(X[1500:], y[1500:]))
    covered = [np.mean(y[1500:] <= model.predict(X[1500:])) for model in (source, small)]
    assert covered[1] == pytest.approx(covered[0], abs=0.02)
    assert small.report_.estimate.scoring == "d2_pinball_score at 0.9"


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        (LGBMRegressor(**LIGHT), "real"),
        (LGBMClassifier(**LIGHT, class_weight={0: 9, 1: 1}), 2),
        (ens.RandomForestClassifier(5, random_state=0), 3),
    ],
)
def test_the_smallest_file_gives_the_mean_answer(source, kind):
    X, target = training_rows(0)
    exact = pack(source.fit(X, target_for(kind, target + 1000)))
    with pytest.raises(ValueError, match="at least") as refusal:
        compress(exact, X, max_bytes=1)
    least = int(re.search(r"\d{3,}", str(refusal.value))[0])
    small = compress(exact, X, max_bytes=least, random_state=0)
    assert small.saved_size() <= least
    assert_allclose(answers(small, X)[0], answers(source, X).mean(axis=0), atol=0.15)


def test_limits_that_rule_out_max_loss_name_a_size_that_meets_it():
    X, y = training_rows(0, 1400)
    rows, new = (X[:900], y[:900]), (X[900:], y[900:])
    source = LGBMRegressor(**LIGHT).fit(*rows)
    options = {"max_loss": 0.03, "validation": new, "random_state": 0}
    free = compress(source, *rows, **options)
    with pytest.raises(ValueError, match=f"smallest found that does has {free.n_nodes:,} nodes"):
        compress(source, *rows, max_nodes=7, **options)


def test_sets_of_categories_that_do_not_fit_leave_the_flash_to_other_splits():
    X, y = training_rows(0, 900)
    shops = np.random.default_rng(0).integers(400, size=900)
    X = frame_of(X).assign(shop=pd.Categorical(shops))
    source = XGBRegressor(**SMALL, max_depth=4, enable_categorical=True).fit(X, y + 3 * (shops % 2))
    small = compress(source, X, max_flash=1100, random_state=0)
    assert 900 < small.report_.flash <= 1100
    assert r2_score(source.predict(X), small.predict(X)) > 0.5


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_calibrator_keeps_reading_a_boosters_scores(n_classes):
    X, target = training_rows(0, 1500)
    y = target_for(n_classes, target)
    source = CalibratedClassifierCV(LGBMClassifier(**LIGHT), cv=2).fit(X[:1000], y[:1000])
    small = compress(source, X[:1000], max_nodes=2000, validation=(X[1000:], y[1000:]))
    assert np.abs(small.predict_proba(X) - source.predict_proba(X)).mean() < 0.05
    assert small.report_.estimate.full_score == pytest.approx(source.score(X[1000:], y[1000:]))


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        (ens.RandomForestRegressor(30, monotonic_cst=[1, -1, 0, 0]), "real"),
        (ens.ExtraTreesClassifier(30, monotonic_cst=[1, -1, 0, 0]), 2),
        (LGBMClassifier(**LIGHT, monotone_constraints=[1, -1, 0, 0]), 2),
        (XGBRegressor(**SMALL, monotone_constraints=(1, -1, 0, 0)), "real"),
        (XGBClassifier(**SMALL, monotone_constraints=(1, -1, 0, 0)), 2),
        (ens.HistGradientBoostingRegressor(max_iter=30, monotonic_cst=[1, -1, 0, 0]), "real"),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else "",
)
@pytest.mark.parametrize(("share", "is_recorded"), [(4, True), (30, True), (10, False)])
def test_monotonic_constraints_hold_exactly(source, kind, share, is_recorded, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 4))
    y = target_for(kind, X[:, 0] - X[:, 1] + X[:, 2] * X[:, 3] + rng.normal(size=600))
    n_nodes = pack(source.fit(X, y)).n_nodes
    source = source.get_booster() if isinstance(source, XGBClassifier) else source
    if not is_recorded and isinstance(source, XGBRegressor):
        source.save_model(source := tmp_path / "model.json")
    elif not is_recorded:
        source = pack(source)
    small = compress(source, X, y, max_nodes=n_nodes // share, random_state=0)
    for column, sign in enumerate([1, -1]):
        rows = 2 * rng.normal(size=(200, 4)).repeat(50, axis=0)
        rows[:, column] = np.tile(np.linspace(-3, 3, 50), 200)
        steps = sign * np.diff(answers(small, rows).reshape(200, 50, -1)[..., -1])
        assert steps.min() == 0 < steps.max()


def test_one_score_that_rises_does_not_make_another_rise():
    X = np.random.default_rng(0).normal(size=(600, 2))
    options = {"objective": "multiclassova", "num_class": 2, "num_leaves": 2, "verbose": -1}
    source = lightgbm.train(options | {"n_jobs": 1}, lightgbm.Dataset(X, X[:, 0] > X[:, 1]), 40)
    small = compress(source, X, max_nodes=60, random_state=0)
    assert r2_score(source.predict(X), small.predict_proba(X), multioutput="raw_values").min() > 0.9


@pytest.mark.parametrize(
    "source",
    [
        make_pipeline(usual_steps(), ens.RandomForestClassifier(30, random_state=0)),
        CalibratedClassifierCV(make_pipeline(usual_steps(), LGBMClassifier(**LIGHT)), cv=2),
        LGBMClassifier(**LIGHT),
    ],
    ids=lambda source: type(source).__name__,
)
def test_max_features_counts_the_callers_columns_and_records_omit_the_rest(source, tmp_path):
    X, score = customers(900, 0)
    score = score + 2 * np.log(X.income) - 3 * (X.plan == "pro")
    X = X.astype(dict.fromkeys(["note", "city", "plan"], "category"))
    small = compress(source.fit(X, score > np.median(score)), X, max_features=2, random_state=0)
    assert small.report_.features == ("income", "plan")
    small.save(tmp_path / "small")
    records = X[["income", "plan"]].to_dict("records")
    assert_array_equal(load(tmp_path / "small").predict_proba(records), small.predict_proba(X))
    with pytest.raises(ValueError, match="plan"):
        small.predict({"income": 3.0})


def test_max_features_keeps_one_of_two_columns_that_say_the_same():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 5))
    X[:, 1] = X[:, 0] + 0.01 * X[:, 1]
    y = 2 * X[:, 0] + X[:, 2]
    source = ens.RandomForestRegressor(30, max_features=2, random_state=0).fit(X, y)
    assert compress(source, X, y, max_features=2, random_state=0).report_.features in [
        (0, 2),
        (1, 2),
    ]


@pytest.mark.skipif(
    "categorical_features" not in ens.RandomForestRegressor().get_params(),
    reason="forests take categories from scikit-learn 1.10",
)
@pytest.mark.parametrize("n_codes", [1, 5])
def test_a_forest_with_categorical_splits_is_a_source(n_codes):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=900), rng.integers(n_codes, size=900)])
    y = X[:, 0] + X[:, 1] % 2
    source = ens.RandomForestRegressor(40, categorical_features=[1], random_state=0).fit(X, y)
    small = compress(source, X[::-1], y[::-1], max_nodes=200, random_state=0)
    assert r2_score(y, small.predict(X)) > 0.95


def test_new_splits_beat_the_sources_own():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 12))
    y = 3.0 * (X[:, 0] > 0.3) * (X[:, 1] > -0.2)
    source = ens.ExtraTreesRegressor(40, max_features=3, random_state=0).fit(X[:2000], y[:2000])
    small = compress(source, X[:2000], y[:2000], max_nodes=30, random_state=0)
    assert r2_score(y[2000:], small.predict(X[2000:])) > 0.85


def test_leaves_of_many_classes_are_sparse_where_bytes_count():
    X, target = training_rows(0, 1000)
    source = ens.RandomForestClassifier(20, random_state=0).fit(X, y := target_for(10, target))
    small = compress(source, X, y, max_bytes=4000, random_state=0)
    assert np.count_nonzero(small.leaf_values, axis=1).max() == 4
