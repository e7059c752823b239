import pickle
import re
import threading
import time

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import madprune
from madprune import compress, compression_frontier
from madprune._compression import student, whole
from madprune._readers.scikit_learn.read import as_ensemble
from madprune._serving.packing import pack_ensemble

N_TRAIN = 800


def classes(n_classes, **options):
    return make_classification(
        2400, 10, n_informative=6, n_classes=n_classes, random_state=0, **options
    )


def values():
    return make_friedman1(2400, 7, noise=1, random_state=0)


class Problem:
    def __init__(self, model, X, y):
        self.X, self.y = X[:N_TRAIN], y[:N_TRAIN]
        self.X_test, self.y_test = self.validation = X[N_TRAIN:], y[N_TRAIN:]
        self.model = model.set_params(random_state=0).fit(self.X, self.y)
        self.n_nodes = as_ensemble(self.model).n_nodes

    def compress(self, **options):
        return compress(self.model, self.X, self.y, **{"random_state": 0} | options)

    def loss(self, forest):
        answers = forest.predict(self.X_test)
        is_classifier = hasattr(self.model, "classes_")
        score = np.mean(answers == self.y_test) if is_classifier else r2_score(self.y_test, answers)
        return self.model.score(self.X_test, self.y_test) - score


@pytest.fixture(scope="module")
def binary():
    return Problem(ensemble.RandomForestClassifier(48), *classes(2))


@pytest.fixture(scope="module")
def multiclass():
    X, y = classes(5)
    return Problem(ensemble.RandomForestClassifier(48), X, np.array(list("edcba"))[y])


@pytest.fixture(scope="module")
def regression():
    return Problem(ensemble.RandomForestRegressor(48, max_features=0.5), *values())


@pytest.fixture(params=["binary", "multiclass", "regression"])
def problem(request):
    return request.getfixturevalue(request.param)


def same_answers(first, second, X):
    method = "predict_proba" if hasattr(first, "classes_") else "predict"
    return np.array_equal(getattr(first, method)(X), getattr(second, method)(X))


def test_a_sixteenth_of_the_nodes_beats_whole_trees_and_nearly_matches_the_source(problem):
    forest = problem.compress(max_nodes=problem.n_nodes // 16)
    assert 0.95 * problem.n_nodes / 16 < forest.n_nodes <= problem.n_nodes / 16
    whole = as_ensemble(problem.model).take(np.arange(3), np.ones(3))
    assert problem.loss(forest) < 0.04
    assert problem.loss(forest) < problem.loss(pack_ensemble(whole)) - 0.02


def test_probabilities_are_valid_and_useful(multiclass):
    forest = multiclass.compress(max_nodes=multiclass.n_nodes // 8, calibrate=True)
    ours, theirs = (m.predict_proba(multiclass.X_test) for m in (forest, multiclass.model))
    assert ours.min() > 0
    np.testing.assert_allclose(ours.sum(axis=1), 1)
    truth = multiclass.y_test[:, None] == forest.classes_
    assert np.mean((ours - truth) ** 2) < np.mean((theirs - truth) ** 2)


def test_unlabelled_rows_are_enough_to_imitate(problem):
    forest = compress(
        problem.model,
        problem.X,
        max_nodes=problem.n_nodes // 8,
        scoring="agreement",
        validation=(problem.X_test, None),
        random_state=0,
    )
    assert forest.report_.agreement > 0.85
    assert forest.report_.estimate.loss == pytest.approx(1 - forest.report_.agreement)


def test_without_labels_the_probabilities_stay_the_sources(multiclass):
    forest = compress(multiclass.model, multiclass.X, max_nodes=4000, random_state=0)
    ours, theirs = (m.predict_proba(multiclass.X_test) for m in (forest, multiclass.model))
    assert np.abs(ours - theirs).mean() < 0.04


@pytest.mark.parametrize("max_nodes", [1, 2, 3, 4, 7, 30, 301])
def test_max_nodes_is_a_hard_limit(problem, max_nodes):
    forest = problem.compress(max_nodes=max_nodes)
    assert 0.8 * max_nodes - 1 < forest.n_nodes <= max_nodes
    assert len(forest.predict(problem.X_test)) == len(problem.X_test)


def test_max_bytes_is_a_hard_limit_down_to_the_smallest_it_names(problem, tmp_path):
    with pytest.raises(ValueError, match="max_bytes") as refusal:
        problem.compress(max_bytes=10)
    smallest = int(re.search(r"at least (\d+)", str(refusal.value))[1])
    for max_bytes in (smallest, smallest + 40, smallest + 400, 8000):
        forest = problem.compress(max_bytes=max_bytes)
        forest.save(tmp_path / "model")
        assert 0.85 * max_bytes < (tmp_path / "model").stat().st_size <= max_bytes
        assert same_answers(madprune.load(tmp_path / "model"), forest, problem.X_test)


def test_both_limits_hold_at_once(binary):
    assert binary.compress(max_nodes=100, max_bytes=10**9).n_nodes <= 100
    assert binary.compress(max_nodes=10**9, max_bytes=3000).saved_size() <= 3000


def test_a_budget_that_holds_the_source_returns_it(problem):
    exact = madprune.pack(problem.model)
    for budget in ({"max_nodes": problem.n_nodes}, {"max_bytes": exact.saved_size()}):
        assert same_answers(problem.compress(**budget), exact, problem.X_test)


@pytest.mark.parametrize("data", [classes(2), classes(5), values()], ids=["2", "5", "values"])
def test_no_budget_is_safe(data):
    is_regression = data[1].dtype.kind == "f"
    kind = ensemble.RandomForestRegressor if is_regression else ensemble.RandomForestClassifier
    problem = Problem(kind(128), *data)
    forest = problem.compress()
    assert forest.n_nodes <= problem.n_nodes / 2
    assert problem.loss(forest) < 0.015


def test_no_budget_leaves_alone_what_cannot_shrink():
    X = np.random.default_rng(0).integers(2, size=(2400, 4))
    parity = Problem(DecisionTreeClassifier(), X, X.sum(axis=1) % 2)
    assert parity.loss(parity.compress()) == 0


def test_max_loss_finds_a_small_model_that_meets_it(problem):
    loose, tight = (
        problem.compress(max_loss=x, validation=problem.validation) for x in (0.1, 0.03)
    )
    assert loose.n_nodes < tight.n_nodes < problem.n_nodes / 4
    estimate = tight.report_.estimate
    assert abs(problem.loss(tight) - estimate.loss) < 2 * estimate.standard_error
    assert problem.loss(tight) <= 0.03


def test_max_loss_falls_back_on_the_source_only_within_the_limits(binary):
    options = {"max_loss": 0, "scoring": "agreement", "validation": binary.validation}
    assert binary.compress(**options).report_.agreement == pytest.approx(1)
    with pytest.raises(ValueError, match="no model within the limits"):
        binary.compress(max_nodes=50, **options)


def test_max_loss_tries_the_whole_budget_before_it_gives_up():
    X = np.random.default_rng(0).integers(2, size=(2400, 5))
    # Parity needs every node. The stump keeps the source itself out of the budget.
    y = X.sum(axis=1) % 2
    tree = DecisionTreeClassifier(random_state=0).fit(X[:N_TRAIN], y[:N_TRAIN])
    stump = DecisionTreeClassifier(max_depth=1).fit(X[:N_TRAIN], y[:N_TRAIN])
    budget = {"max_nodes": tree.tree_.node_count + 2, "max_loss": 0.05, "random_state": 0}
    forest = compress([tree, stump], X[:N_TRAIN], validation=(X[N_TRAIN:], y[N_TRAIN:]), **budget)
    assert forest.n_nodes <= budget["max_nodes"]
    assert np.mean(forest.predict(X) == y) > 0.95


def test_max_loss_says_when_validation_is_too_small(binary):
    few = binary.X_test[:20], binary.y_test[:20]
    with pytest.raises(ValueError, match="too few rows"):
        binary.compress(max_loss=0.5, max_nodes=100, validation=few)


def test_validation_feeds_the_report_but_not_the_fit(binary):
    plain = binary.compress(max_nodes=300)
    assert (plain.report_.estimate, plain.report_.agreement) == (None, None)
    assert plain.report_.before.nodes == binary.n_nodes
    assert plain.report_.after.bytes == plain.saved_size()
    checked = binary.compress(max_nodes=300, validation=binary.validation)
    assert same_answers(plain, checked, binary.X_test)
    agreement = np.mean(plain.predict(binary.X_test) == binary.model.predict(binary.X_test))
    assert checked.report_.agreement == pytest.approx(agreement)
    assert pickle.loads(pickle.dumps(checked)).report_ == checked.report_


def test_the_frontier_holds_the_models_that_compress_gives(multiclass):
    p = multiclass
    frontier = compression_frontier(
        p.model, p.X, p.y, validation=p.validation, max_nodes=[2000, 100], random_state=0
    )
    for point, budget in zip(frontier, [100, 2000], strict=True):
        assert same_answers(point.forest, p.compress(max_nodes=budget), p.X_test)
        assert point.score == pytest.approx(np.mean(point.forest.predict(p.X_test) == p.y_test))
        assert 0 < point.batch_seconds_per_row < point.one_row_seconds
    assert frontier.source.loss == pytest.approx(0)
    assert frontier.to_frame()["n_bytes"].is_monotonic_increasing
    assert "accuracy of the full model" in repr(frontier)


def test_a_frontier_serves_a_small_budget_that_has_more_trees_than_a_large_one(binary, monkeypatch):
    p, budgets = binary, [binary.n_nodes // 21, binary.n_nodes // 19]
    monkeypatch.setattr(student, "GROWN_NODES", budgets[0] / 40)
    frontier = compression_frontier(
        p.model, p.X, p.y, validation=p.validation, max_nodes=budgets, random_state=0
    )
    assert same_answers(frontier[0].forest, p.compress(max_nodes=budgets[0]), p.X_test)


def test_the_default_frontier_spans_many_sizes(regression):
    p = regression
    frontier = compression_frontier(p.model, p.X, p.y, validation=p.validation, random_state=0)
    assert frontier[-1].n_nodes > 50 * frontier[0].n_nodes
    assert frontier[-1].score > frontier[0].score


def test_results_depend_on_the_seed_but_not_on_threads(problem, variant):
    forest = problem.compress(max_nodes=60)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(madprune._base.threads, "MIN_NANOSECONDS_PER_THREAD", np.inf)
        assert same_answers(forest, problem.compress(max_nodes=60), problem.X_test)
        other = problem.compress(max_nodes=60, random_state=1)
    assert not same_answers(forest, other, problem.X_test)


def test_an_interrupted_call_stops_reading_the_source(binary, monkeypatch):
    is_reading, read = threading.Event(), []

    class Slow:
        def __reduce__(self):
            is_reading.set()
            read.append(time.sleep(0.01))
            return bytes, (np.random.default_rng().bytes(2**17),)

    def interrupt(*arguments):
        assert is_reading.wait(30)
        raise KeyboardInterrupt

    monkeypatch.setattr(binary.model, "notes", [Slow() for _ in range(1000)], raising=False)
    monkeypatch.setattr(whole, "thread_count", lambda nanoseconds: 2)
    monkeypatch.setattr(whole, "Student", interrupt)
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        binary.compress(max_nodes=60)
    assert set(threading.enumerate()) <= before
    assert len(read) < 1000


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (ensemble.ExtraTreesClassifier(32), classes(3)),
        (ensemble.ExtraTreesRegressor(32), values()),
        (ensemble.BaggingClassifier(n_estimators=32, max_features=0.7), classes(3)),
        (ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=4)), classes(3)),
        (ensemble.AdaBoostClassifier(n_estimators=100), classes(2)),
        (ensemble.AdaBoostRegressor(DecisionTreeRegressor(max_depth=5)), values()),
        (ensemble.RandomForestClassifier(32, max_leaf_nodes=40), classes(2)),
        (DecisionTreeRegressor(), values()),
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_sources(model, data):
    problem = Problem(model, *data)
    forest = problem.compress(max_nodes=problem.n_nodes // 4)
    assert forest.n_nodes <= problem.n_nodes // 4
    assert problem.loss(forest) < 0.025


def test_shuffled_rows_that_lack_a_class(multiclass):
    rows = np.random.default_rng(0).permutation(np.flatnonzero(multiclass.y != "c"))
    forest = compress(multiclass.model, multiclass.X[rows], multiclass.y[rows], max_nodes=2000)
    assert list(forest.classes_) == list("abcde")
    known = multiclass.y_test != "c"
    assert np.mean(forest.predict(multiclass.X_test[known]) == multiclass.y_test[known]) > 0.55


def test_labels_do_not_undo_class_weights():
    model = ensemble.RandomForestClassifier(32, max_depth=4, class_weight="balanced")
    p = Problem(model, *classes(2, weights=[0.9]))
    ours, theirs = (m.predict(p.X_test) for m in (p.compress(max_nodes=200), p.model))
    assert (
        balanced_accuracy_score(p.y_test, ours) > balanced_accuracy_score(p.y_test, theirs) - 0.02
    )


def test_sample_weights_say_where_the_nodes_go(regression):
    p = regression
    errors = []
    for weights in (None, np.where(p.X[:, 3] < 0.2, 1e9, 1e6)):
        forest = p.compress(max_nodes=40, sample_weight=weights)
        rows = p.X_test[p.X_test[:, 3] < 0.2]
        errors.append(np.mean((forest.predict(rows) - p.model.predict(rows)) ** 2))
    assert errors[1] < 0.9 * errors[0]


def test_labels_of_weightless_rows_do_not_matter(binary):
    weights = np.arange(N_TRAIN) % 2
    first, second = (
        compress(binary.model, binary.X, y, max_nodes=200, sample_weight=weights, random_state=0)
        for y in (binary.y, binary.y * weights)
    )
    assert same_answers(first, second, binary.X_test)


def test_frames_with_missing_values_and_unused_columns():
    X, y = classes(2)
    X[::3, 2] = np.where(y[::3], np.nan, X[::3, 2])
    frame = pd.DataFrame(X).add_prefix("x").astype({"x2": "Float64"})
    frame.insert(0, "constant", 1)
    p = Problem(ensemble.RandomForestClassifier(32), frame, y)
    forest = p.compress(max_nodes=p.n_nodes // 8)
    assert p.loss(forest) < 0.02
    assert list(forest.feature_names_in_) == list(frame)
    with pytest.raises(ValueError, match="feature names"):
        compress(p.model, p.X.iloc[:, ::-1])


def test_containers_and_layouts_do_not_change_the_result(binary):
    expected = binary.compress(max_nodes=200)
    frozen = np.asfortranarray(binary.X.astype(">f8"))
    frozen.flags.writeable = False
    wide = sparse.csr_array(binary.X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    for X in (sparse.csc_array(binary.X), wide, binary.X.tolist(), frozen):
        forest = compress(binary.model, X, binary.y, max_nodes=200, random_state=0)
        assert same_answers(forest, expected, binary.X_test)


@pytest.mark.parametrize(("scale", "shift"), [(1e-4, 0), (1e30, 0), (1, 1e6)])
def test_regression_at_any_scale(scale, shift):
    X, y = values()
    p = Problem(ensemble.RandomForestRegressor(16, max_features=0.5), X, y * scale + shift)
    assert p.loss(p.compress(max_nodes=p.n_nodes // 8)) < 0.025


@pytest.mark.parametrize("kind", [ensemble.RandomForestClassifier, ensemble.RandomForestRegressor])
def test_a_constant_source(kind):
    X = values()[0][:50]
    forest = compress(kind(5).fit(X, np.full(50, 7)), X, np.full(50, 7), max_nodes=2)
    assert (forest.predict(X) == 7).all()


def test_a_single_row(binary):
    forest = compress(binary.model, binary.X[:1], binary.y[:1], max_nodes=100)
    assert forest.predict(binary.X[:1]) == binary.y[:1]


def test_the_source_is_left_as_it_was(binary):
    before = pickle.dumps((binary.model, binary.X, binary.y))
    binary.compress(max_nodes=100)
    assert pickle.dumps((binary.model, binary.X, binary.y)) == before


def test_the_result_exports(problem):
    runtime = pytest.importorskip("onnxruntime")
    forest = problem.compress(max_nodes=300)
    session = runtime.InferenceSession(forest.to_onnx().SerializeToString())
    X = problem.X_test.astype(np.float32)
    answers = session.run(None, {session.get_inputs()[0].name: X})[-1]
    expected = forest.predict_proba(X) if hasattr(forest, "classes_") else forest.predict(X)
    np.testing.assert_allclose(answers.reshape(expected.shape), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_nodes": 0}, "max_nodes must be an integer of at least 1"),
        ({"max_nodes": 0.5}, "max_nodes"),
        ({"max_bytes": "1MB"}, "max_bytes"),
        ({"max_loss": 0.01}, "validation"),
        ({"max_loss": -1}, "max_loss"),
        ({"scoring": "best"}, "scoring"),
        ({"sample_weight": [1, 2]}, "sample_weight"),
        ({"y": np.arange(N_TRAIN)}, "y has the label 2"),
        ({"y": [0, 1]}, "y must have one entry"),
        ({"X": np.zeros((N_TRAIN, 3))}, "X has 3 features"),
        ({"X": np.full((N_TRAIN, 10), np.inf)}, "infinity"),
    ],
)
def test_bad_arguments(binary, options, message):
    with pytest.raises(ValueError, match=message):
        compress(binary.model, **{"X": binary.X, "y": binary.y} | options)


def test_the_training_rows_cannot_validate(binary):
    with pytest.raises(ValueError, match="validation"):
        binary.compress(validation=(binary.X, binary.y))
    with pytest.raises(ValueError, match="trained on"):
        compress(binary.model, binary.X_test, validation=(binary.X, binary.y))


def test_only_trees_on_plain_rows_can_be_compressed(binary):
    X, y = binary.X, binary.y
    with pytest.raises(ValueError, match="LogisticRegression"):
        compress(ensemble.BaggingClassifier(LogisticRegression(), 2).fit(X, y), X)


def test_the_default_keeps_the_small_values_of_a_skewed_target():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5))
    y = np.exp(1.5 * X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=3000))
    source = ensemble.RandomForestRegressor(40, random_state=0).fit(X[:2000], y[:2000])
    answers = compress(source, X[:2000], y[:2000], random_state=0).predict(X[2000:])
    assert np.mean(answers < 0) < 0.01
    errors = [np.median(np.abs(a - y[2000:])) for a in (answers, source.predict(X[2000:]))]
    assert errors[0] < 1.1 * errors[1]
