import json
import pickle
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    AdaBoostRegressor,
    BaggingClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    VotingClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import madprune
from commands import CODES, X, Y, forest, predictions, saved
from madprune._cli import main
from pipelines import customers, usual_steps

pytestmark = pytest.mark.usefixtures("folder")


def test_evaluate_a_bundled_set_as_a_program():
    line = [sys.executable, "-m", "madprune", "evaluate", "iris", "--pool", "9", "--folds", "2"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    rows = [row.split("  ")[0] for row in done.stdout.splitlines()[2:7]]
    assert rows == ["method", "one tree", "bagging", "MAD-SV", "MAD-WV"]
    assert done.stderr == "madprune: using the iris data set of scikit-learn\n"


@pytest.mark.parametrize("member", ["tree", "svm", "1nn", "network"])
def test_evaluate_json(run, member):
    X.assign(kind=Y, id=range(len(Y))).to_csv("data.csv", index=False, sep=";")
    flags = f"--member {member} --pool 6 --folds 2 --methods brier --sizes 3,auto"
    found = json.loads(run(f"evaluate data.csv --target kind --json {flags}"))
    assert (found["n_rows"], found["n_features"]) == (178, 5)
    assert found["class_counts"] == {"red": 59, "rosé": 71, "white": 48}
    assert [row["size"] for row in found["results"]] == [None, None, 3, None]
    assert min(row["score"] for row in found["results"]) > 0.85


@pytest.mark.parametrize("name", ["out.joblib", "out.skops", "out.madprune"])
@pytest.mark.parametrize("named", [True, False])
def test_prune_then_predict(run, name, named):
    rows = X if named else X.to_numpy()
    model = saved(forest(), rows)
    report = json.loads(run(f"prune model.joblib data.csv -o {name} --members 5 --json"))
    assert (report["before"]["members"], report["after"]["members"]) == (16, 5)
    assert report["file_bytes"] == Path(name).stat().st_size
    expected = madprune.prune(model, rows, Y, n_members=5).predict(rows).tolist()
    assert predictions(run(f"predict {name} data.csv")) == expected


def test_prune_to_onnx(run):
    runtime = pytest.importorskip("onnxruntime")
    saved(forest())
    run("prune model.joblib data.csv -o out.onnx")
    session = runtime.InferenceSession("out.onnx")
    labels = session.run(None, {session.get_inputs()[0].name: X.to_numpy(np.float32)})[0]
    assert (labels == Y).mean() > 0.95


@pytest.mark.parametrize(
    "labels",
    [[1, 2, 10], [-1.0, 0.0, 1.0], ["1", "01", "1.0"], [True, False, True], ["NA", "?", "x"]],
)
def test_labels_take_the_type_of_the_models(run, labels):
    y = np.array(labels)[CODES]
    X.assign(kind=y).to_csv("data.csv", index=False)
    model = saved(forest(), y=y)
    run("prune model.joblib data.csv -o out.joblib --members 16")
    assert predictions(run("predict out.joblib data.csv")) == list(map(str, model.predict(X)))


def test_a_search_stands_for_its_winner(run):
    saved(GridSearchCV(forest(), {"n_estimators": [7]}, cv=2))
    assert json.loads(run("prune model.joblib data.csv -o out --json"))["before"]["members"] == 7


def test_regression(run):
    model = saved(RandomForestRegressor(8, random_state=0), X.iloc[:, :-1].to_numpy(), X["proline"])
    X.to_csv("data.csv", index=False, header=False)
    assert "members" in run("prune model.joblib data.csv -o out.joblib --members 8")
    found = np.array(predictions(run("predict out.joblib data.csv")), dtype=float)
    np.testing.assert_allclose(found, model.predict(X.iloc[:, :-1].to_numpy()))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("flags", ["-o out.skops", "-o out.joblib --max-nodes 200"])
def test_pipeline_gets_the_categories_that_it_learnt(run, flags):
    frame = X.assign(
        code=np.array(["01", "1", "?"])[CODES],
        grade=CODES * 5,
        sweet=CODES == 1,
        dry=CODES == 0,
        place=np.array(["NA", " EU", None])[CODES],
        ticket=[*map(str, range(177)), "A/5"],
    )
    filled = make_pipeline(SimpleImputer(strategy="constant"), OrdinalEncoder())
    columns = make_column_transformer(
        (OneHotEncoder(), ["code", "grade", "sweet"]), (filled, ["place"]), ("passthrough", ["dry"])
    )
    saved(make_pipeline(columns, forest()), frame)
    frame.assign(kind=Y).iloc[:, ::-1].to_csv("data.csv", index=False)
    assert predictions(run("predict model.joblib data.csv")) == Y.tolist()
    run(f"prune model.joblib data.csv --target kind {flags}")
    assert predictions(run(f"predict {flags.split()[1]} data.csv")) == Y.tolist()


@pytest.mark.parametrize("table", [X, X.assign(kind=Y)], ids=["unlabelled", "labelled"])
def test_compress_to_a_budget(run, table):
    table.to_csv("data.csv", index=False)
    saved(forest())
    assert "--validation FILE" in run("prune model.joblib data.csv -o small --max-bytes 2500")
    assert Path("small").stat().st_size <= 2500
    assert madprune.load("small").predict(X).tolist() == predictions(run("predict small data.csv"))


@pytest.mark.parametrize("flag", ["", "--compress"])
def test_max_loss_needs_fresh_rows(run, refusal, flag):
    saved(forest(), X[::2], Y[::2])
    X.assign(kind=Y)[::2][::-1].to_csv("data.csv", index=False)
    X.assign(kind=Y)[1::2].to_csv("fresh.csv", index=False)
    line = f"prune model.joblib data.csv -o out.joblib --max-loss 0.1 {flag}"
    assert "--validation" in refusal(line)
    assert "validation" in refusal(f"{line} --validation data.csv")
    assert not Path("out.joblib").exists()
    assert json.loads(run(f"{line} --validation fresh.csv --json"))["estimate"]["n_rows"] == 30


def test_predict_keeps_every_row_in_place(run):
    model = saved(forest(), y=CODES)
    Path("data.csv").write_text(
        f"{','.join(X)},kind\n13,2,3,5,1000,\n,,,,,\n?,?,?,?,?,?\n12,2,2,3,400,1\n,,,,,\n"
    )
    rows = pd.DataFrame([[13, 2, 3, 5, 1000], [np.nan] * 5, [12, 2, 2, 3, 400]], columns=X.columns)
    first, *rest = map(str, model.predict(rows))
    assert predictions(run("predict model.joblib data.csv")) == [first, "", *rest]


@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_an_empty_first_row_shifts_no_prediction(run, name):
    model = saved(forest())
    rows = X[:3].reindex(range(-1, 3))
    rows.to_csv("data.csv", index=False)
    rows.to_parquet("data.parquet")
    assert predictions(run(f"predict model.joblib {name}")) == ["", *model.predict(X[:3])]
    assert json.loads(run(f"predict model.joblib {name} --json"))[0] == {"prediction": None}


def test_json_keeps_every_digit(run):
    model = saved(DecisionTreeRegressor(), y=X["proline"] / 7e15)
    found = json.loads(run("predict model.joblib data.csv --json"))
    assert [row["prediction"] for row in found] == model.predict(X).tolist()


@pytest.mark.filterwarnings("always")
def test_an_undefined_score_is_null(capsys):
    saved(forest(), X[::2], CODES[::2] == 0)
    X.assign(kind=CODES == 0)[::2].to_csv("data.csv", index=False)
    X.assign(kind=True)[1::2].to_csv("fresh.csv", index=False)
    flags = "--max-nodes 20 --validation fresh.csv --scoring roc_auc --json"
    assert main(f"prune model.joblib data.csv -o out {flags}".split()) == 0
    assert json.loads(capsys.readouterr().out)["estimate"]["loss"] is None
    flags = flags.replace("roc_auc", "jaccard")
    X.assign(kind=False)[CODES == 2].iloc[1::2].to_csv("fresh.csv", index=False)
    assert main(f"prune model.joblib data.csv -o out {flags}".split()) == 0
    assert capsys.readouterr().err.count("ill-defined") == 1


def test_fresh_and_calibrate(run, refusal):
    models = [model.fit(X[::2], Y[::2]) for model in (GaussianNB(), DecisionTreeClassifier())]
    joblib.dump(models, "models.joblib")
    X.assign(kind=Y)[1::2].to_csv("fresh.csv", index=False)
    assert "--fresh would" in run("prune models.joblib fresh.csv -o out.joblib")
    assert "auto (brier)" in run("prune models.joblib fresh.csv -o out.joblib --fresh")
    model = saved(forest())
    run("prune model.joblib data.csv -o out --max-nodes 30 --calibrate")
    expected = madprune.compress(model, X, Y, max_nodes=30, calibrate=True, random_state=0)
    assert np.array_equal(madprune.load("out").predict_proba(X), expected.predict_proba(X))
    assert "--fresh" in refusal("prune model.joblib data.csv -o out --calibrate --fresh")


def test_a_hard_vote_keeps_its_shares(run):
    for member in (DecisionTreeClassifier(max_depth=2), GaussianNB()):
        model = saved(madprune.MADBaggingClassifier(member, 9, random_state=0))
        run("prune model.joblib data.csv -o out.joblib --members 3")
        expected = madprune.prune(model, X, Y, n_members=3).predict_proba(X)
        assert np.allclose(joblib.load("out.joblib").predict_proba(X), expected)


def test_the_target_is_never_a_guess_between_columns(run, refusal):
    price = X["proline"] / 3
    saved(RandomForestRegressor(4, random_state=0), y=price)
    line = "prune model.joblib data.csv -o out --max-nodes 200"
    X.assign(price=price, id=range(len(X))).to_csv("data.csv", index=False)
    assert "'id', is no target" in refusal(line)
    run(f"{line} --drop id")
    assert np.corrcoef(madprune.load("out").predict(X), price)[0, 1] > 0.9
    X.assign(price=price, tax=price % 7).to_csv("data.csv", index=False)
    assert "could be 'price', 'tax'" in refusal(line)
    saved(forest(), y=CODES == 0)
    X.assign(red=CODES == 0, checked=1).to_csv("data.csv", index=False)
    assert "could be 'red', 'checked'" in refusal(line)
    run(f"{line} --target red")


def test_a_dropped_last_column_is_not_the_target(run):
    X.assign(kind=Y, batch=CODES % 2).to_csv("data.csv", index=False)
    found = json.loads(run("evaluate data.csv --drop batch --pool 3 --folds 2 --json"))
    assert set(found["class_counts"]) == set(Y)


def test_a_pruned_pipeline_compresses(run, refusal):
    saved(make_pipeline(SimpleImputer(), forest()))
    run("prune model.joblib data.csv -o pruned.joblib --members 9")
    run("prune pruned.joblib data.csv -o small.joblib --max-nodes 60")
    assert np.mean(predictions(run("predict small.joblib data.csv")) == Y) > 0.9
    run("prune pruned.joblib data.csv -o small.madprune --max-bytes 2500")
    assert Path("small.madprune").stat().st_size <= 2500
    saved(make_pipeline(PCA(2), forest()))
    assert "the step PCA" in refusal("prune model.joblib data.csv -o out.madprune --max-nodes 60")
    run("prune model.joblib data.csv -o out.joblib --max-nodes 60")
    assert len(predictions(run("predict out.joblib data.csv"))) == len(Y)


@pytest.mark.parametrize(
    "library", ["lightgbm.LGBM", "xgboost.XGB", "sklearn.ensemble.HistGradientBoosting"]
)
def test_a_booster_with_categories_is_pruned_and_handed_back(library, run):
    rows = X.assign(
        cask=pd.Categorical(np.array(["oak", "ash", "elm"])[(CODES + (X.index % 5 == 0)) % 3])
    )
    rows = rows.rename(columns={"malic_acid": "malic acid"})
    settings = {"lightgbm": {"verbose": -1}, "xgboost": {"enable_categorical": True}}
    kind = resolve_name(f"{library}Classifier")
    joblib.dump(kind(**settings.get(library.split(".")[0], {})).fit(rows, CODES), "model.joblib")
    rows.assign(kind=CODES).to_csv("data.csv", index=False)
    rows.to_csv("features.csv", index=False)
    for data, output in (("data.csv", "small.joblib"), ("features.csv", "small.madprune")):
        assert "reweighted" in run(f"prune model.joblib {data} -o {output} --members 12")
        assert np.mean(np.int_(predictions(run(f"predict {output} features.csv"))) == CODES) > 0.9
    assert type(joblib.load("small.joblib")) is kind
    assert madprune.load("small.madprune").n_trees <= 12


def test_a_boosted_regressor_compresses_to_a_packed_file(run):
    saved(AdaBoostRegressor(n_estimators=8, random_state=0), y=CODES)
    X.assign(kind=CODES).to_csv("data.csv", index=False)
    run("prune model.joblib data.csv -o out --max-bytes 2500")
    assert np.abs(madprune.load("out").predict(X) - CODES).mean() < 0.2


def test_none_is_missing_unless_the_model_knows_the_word(run):
    pd.DataFrame({"cask": np.array(["None", "oak", "ash"])[CODES], "kind": Y}).to_csv("data.csv")
    for keep_default_na in (True, False):
        frame = pd.read_csv("data.csv", usecols=["cask"], keep_default_na=keep_default_na)
        saved(make_pipeline(OneHotEncoder(), forest()), frame)
        assert predictions(run("predict model.joblib data.csv --header")) == Y.tolist()


def test_formulas_stay_text(run):
    labels = np.array(["=1+1", "-1", "+"])[CODES]
    model = saved(DecisionTreeClassifier(), y=labels)
    X.assign(**{"@who": "-2+cmd"}).to_csv("data.csv", index=False)
    assert not run("predict model.joblib data.csv --keep @who --probabilities -o out.csv")
    found = pd.read_csv("out.csv", dtype=str)
    assert list(found) == ["'@who", "prediction", "p(+)", "p(-1)", "p(=1+1)"]
    assert set(found["prediction"]) == {"'=1+1", "-1", "+"}
    assert set(found["'@who"]) == {"'-2+cmd"}
    np.testing.assert_array_equal(found.iloc[:, 2:].astype(float), model.predict_proba(X))
    exact = json.loads(run("predict model.joblib data.csv --json"))
    assert [row["prediction"] for row in exact] == labels.tolist()


def test_columns_by_position_are_never_guessed(run, refusal):
    two = X.assign(flag=CODES % 2).to_numpy()
    model = saved(forest(), two, CODES % 2)
    pd.DataFrame(two).add_prefix("x").to_csv("data.csv")
    assert "--drop" in refusal("predict model.joblib data.csv")
    found = predictions(run("predict model.joblib data.csv --drop 1"))
    assert found == list(map(str, model.predict(two)))


@pytest.mark.parametrize(
    "model",
    [
        madprune.MADBaggingClassifier(None, 6),
        madprune.MADBaggingClassifier(KNeighborsClassifier(1, algorithm="brute"), 6),
        BaggingClassifier(n_estimators=3, max_features=2),
        VotingClassifier([("forest", RandomForestClassifier(3)), ("bayes", GaussianNB())]),
        madprune.EvolvedSubspaceClassifier(n_estimators=3, n_cycles=0),
    ],
)
def test_usual_estimators_need_no_trust(run, model):
    pytest.importorskip("skops.io").dump(model.fit(X, Y), "model.skops")
    assert predictions(run("predict model.skops data.csv")) == model.predict(X).tolist()


def doubled(values):
    return values * 2


def test_skops_types_must_be_trusted(run, refusal):
    model = make_pipeline(FunctionTransformer(doubled), forest()).fit(X, Y)
    pytest.importorskip("skops.io").dump(model, "model.skops")
    assert "doubled'; pass --trust" in refusal("predict model.skops data.csv")
    trusting = run(f"predict model.skops data.csv --trust {__name__}.doubled")
    assert predictions(trusting) == model.predict(X).tolist()


@pytest.mark.parametrize(
    ("field", "value"), [("children_left", 0), ("children_right", 10**6), ("feature", 5)]
)
def test_damaged_trees_in_a_skops_file_are_refused(refusal, field, value):
    model = make_pipeline(SimpleImputer(), forest()).fit(X, Y)
    getattr(model[-1][3].tree_, field)[0] = value
    pytest.importorskip("skops.io").dump(model, "model.skops")
    assert "damaged" in refusal("predict model.skops data.csv")


def test_a_vote_of_trees_opens_from_a_skops_file(run, refusal):
    skops = pytest.importorskip("skops.io")
    trees = [(f"depth {n}", DecisionTreeClassifier(max_depth=n)) for n in (1, 2, 3)]
    model = saved(VotingClassifier(trees, voting="soft"))
    run("prune model.joblib data.csv --members 2 -o small.skops")
    assert len(run("predict small.skops data.csv --target kind").splitlines()) == 1 + len(X)
    model.estimators_[1].tree_.feature[0] = 5
    skops.dump(model, "model.skops")
    assert "damaged" in refusal("predict model.skops data.csv")


class LeavesAMark:
    def __reduce__(self):
        return Path("mark").touch, ()


@pytest.mark.parametrize("name", ["model.skops", "model.madprune", "model.pkl.skops"])
def test_a_pickle_under_another_name_is_not_run(refusal, name):
    Path(name).write_bytes(pickle.dumps(LeavesAMark()))
    assert ".joblib" in refusal(f"predict {name} data.csv")
    assert not Path("mark").exists()


@pytest.mark.parametrize("command", ["prune", "predict"])
@pytest.mark.parametrize("output", ["model.joblib", "./data.csv", "link.joblib"])
def test_output_never_replaces_an_input(refusal, folder, command, output):
    saved(forest())
    Path("link.joblib").hardlink_to("model.joblib")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert "would replace" in refusal(f"{command} model.joblib data.csv -o {output}")
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_failed_write_leaves_the_old_output(refusal, folder, monkeypatch):
    def fill_the_disk(model, stream):
        stream.write(b"half")
        raise OSError("No space left on device")

    saved(forest())
    Path("out.joblib").write_text("old")
    monkeypatch.setattr(joblib, "dump", fill_the_disk)
    assert "No space" in refusal("prune model.joblib data.csv -o out.joblib")
    assert Path("out.joblib").read_text() == "old"
    assert len(list(folder.iterdir())) == 3


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("evaluate absent.csv", "no file absent.csv"),
        ("evaluate data.csv --target colour", "'colour' is none of"),
        ("evaluate data.csv --methods best", "'mad_sv'"),
        ("evaluate data.csv --folds 99", "--folds"),
        ("evaluate iris --target 1", "for files"),
        ("predict absent.joblib data.csv", "absent.joblib: No such file"),
        ("predict broken.pkl data.csv", "cannot load broken.pkl"),
        ("predict model.joblib data.csv --drop alcohol", "lacks columns"),
        ("predict model.joblib data.csv -o out.parquet", "plain CSV"),
        ("predict pairs.pkl data.csv", "several outputs"),
        ("prune model.joblib data.csv -o nowhere/out", "folder"),
        ("prune model.joblib data.csv -o out --target alcohol", "--target"),
        ("prune model.joblib other.csv -o out", "'blue', which the model does not know"),
        ("prune model.joblib data.csv -o out --members 3 --compress", "--members"),
        ("prune model.joblib data.csv -o out.skops --max-bytes 9000", "packed"),
        ("prune boosted.pkl data.csv -o out", "not fitted"),
        ("prune bayes.pkl data.csv -o out", ".skops or .joblib"),
    ],
)
def test_mistakes_get_one_line(refusal, line, words):
    saved(DecisionTreeClassifier())
    joblib.dump(GradientBoostingClassifier(), "boosted.pkl")
    joblib.dump(DecisionTreeRegressor(max_depth=1).fit(X, X), "pairs.pkl")
    joblib.dump(BaggingClassifier(GaussianNB(), 2).fit(X, Y), "bayes.pkl")
    Path("broken.pkl").write_bytes(Path("model.joblib").read_bytes()[:200])
    X.assign(kind="blue").to_csv("other.csv", index=False)
    assert words in refusal(line)


def test_help_warns_that_pickles_run_code(capsys):
    with pytest.raises(SystemExit):
        main(["predict", "--help"])
    assert "loading a pickle runs its code" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("flags", ["--members 6", "--max-bytes 4000"])
def test_a_wrapped_pipeline_becomes_a_packed_file_of_raw_columns(run, flags):
    rows, values = customers(400, 0)
    rows = rows.replace({"city": {"": "01"}})
    calibrated = CalibratedClassifierCV(make_pipeline(usual_steps(), forest()), cv=2)
    joblib.dump(
        FixedThresholdClassifier(calibrated, threshold=0.3).fit(rows, values > 6), "m.joblib"
    )
    rows.assign(label=values > 6).to_csv("raw.csv", index=False)
    run(f"prune m.joblib raw.csv --target label -o small.madprune {flags}")
    run("predict small.madprune raw.csv --probabilities -o answers.csv")
    small, answers = madprune.load("small.madprune"), pd.read_csv("answers.csv")
    assert np.allclose(answers["p(True)"], small.predict_proba(rows)[:, 1])
    assert answers.prediction.tolist() == (answers["p(True)"] >= 0.3).tolist()
