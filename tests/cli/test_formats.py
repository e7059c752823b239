"""pack and audit, boosters' own files, and each format that -o can name."""

import json
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor, VotingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import madprune
from commands import CODES, X, Y, forest, predictions, saved

pytestmark = pytest.mark.usefixtures("folder")
ROWS = X.rename(columns={"malic_acid": "malic acid"}).assign(
    cask=pd.Categorical(np.array(["oak", "ash", "elm"])[(CODES + (X.index % 5 == 0)) % 3]),
    year=pd.Categorical(2000 + (CODES + (X.index % 4 == 0)) % 3),
)


@pytest.mark.parametrize(
    "name", ["m.madprune", "m", "m.joblib", "m.skops", "m.txt", "m.json", "m.ubj"]
)
def test_pack_writes_what_predict_reads(run, name):
    model = saved(forest(), y=CODES % 2)
    assert "16 trees" in run(f"pack model.joblib -o {name}")
    is_bare = name[2:] in ("txt", "json", "ubj")
    run(f"predict {name} data.csv --target kind -o out.csv {'--probabilities' * (not is_bare)}")
    found = pd.read_csv("out.csv").iloc[:, -1]
    np.testing.assert_allclose(found, model.predict_proba(X)[:, 1], atol=1e-6)


def test_pack_exports(run):
    packed = madprune.pack(saved(forest()))
    run("pack model.joblib -o m.h --name wine")
    assert Path("m.h").read_text() == packed.to_c("wine")
    run("pack model.joblib -o m.onnx")
    assert Path("m.onnx").read_bytes() == packed.to_onnx().SerializeToString()
    run("pack model.joblib -o m.tl")
    assert pytest.importorskip("treelite").Model.deserialize("m.tl").num_feature == 5


@pytest.mark.parametrize("name", ["m.c", "m.PMML", "m.cbm", "m.pkl.gz"])
def test_other_formats_are_refused(refusal, name):
    assert "writes no ." in refusal(f"pack absent.joblib -o {name}")


@pytest.mark.parametrize("name", ["m.txt", "m.json", "booster.joblib"])
def test_a_boosters_own_file_goes_through_every_command(run, name):
    if name == "m.json":
        model = xgboost.XGBClassifier(n_estimators=20, enable_categorical=True).fit(ROWS, CODES)
        model.save_model(name)
    else:
        model = lightgbm.LGBMClassifier(n_estimators=20, min_data_per_group=5, verbose=-1).fit(
            ROWS, CODES
        )
        model.booster_.save_model("m.txt")
        joblib.dump(model.booster_, "booster.joblib")
    ROWS.iloc[:, ::-1].to_csv("rows.csv", index=False)
    run(f"predict {name} rows.csv --probabilities -o out.csv")
    np.testing.assert_allclose(
        pd.read_csv("out.csv").iloc[:, 1:], model.predict_proba(ROWS), atol=1e-6
    )
    home = "small.json" if name == "m.json" else "small.txt"
    for small, flags in [(home, "--members 12"), ("small.madprune", "--max-features 3")]:
        run(f"prune {name} rows.csv -o {small} {flags}")
        figures = json.loads(run(f"audit {name} {small} rows.csv --json"))
        assert next(f["small"] for f in figures if f["measure"] == "agreement") > 0.85
    assert madprune.pack(home).n_nodes < madprune.pack(model).n_nodes / 2


def test_new_budgets(run):
    saved(forest())
    report = json.loads(
        run(f"prune model.joblib data.csv -o m --costs {'2,' * 15}1 --max-cost 5 --json")
    )
    assert report["after"]["members"] <= 3
    run("prune model.joblib data.csv -o m.h --max-flash 1500")
    assert "model_predict" in Path("m.h").read_text()
    run("prune model.joblib data.csv -o m --max-features 1 --max-nodes 30")
    expected = madprune.load("m").predict(X).tolist()
    column = next(
        n for n in X if madprune.load("m").predict(X.assign(**{n: 0})).tolist() != expected
    )
    X[[column]].to_csv("one.csv", index=False)
    assert predictions(run("predict m one.csv")) == expected


def test_audit_by_group(run, refusal):
    model = saved(forest(), X[::2], Y[::2])
    table = X.assign(kind=Y, shop=np.array(["north", "south"])[X.index % 4 // 2])
    table[::2].to_csv("data.csv", index=False)
    table[1::2].to_csv("fresh.csv", index=False)
    run("prune model.joblib data.csv -o small --members 3")
    expected = madprune.audit(
        model, madprune.load("small"), X[1::2], Y[1::2], groups=table["shop"][1::2]
    )
    assert run("audit model.joblib small fresh.csv --by shop") == f"{expected}\n"
    assert "trained on" in refusal("audit model.joblib small data.csv")
    assert "accuracy" not in run("audit model.joblib small data.csv --drop kind --drop shop")


def test_audit_reads_the_columns_of_both_models(run):
    model = saved(forest())
    small = madprune.compress(model, X, max_features=1, max_nodes=20)
    small.save("small")
    X.to_csv("rows.csv", index=False)
    assert run("audit small model.joblib rows.csv") == f"{madprune.audit(small, model, X)}\n"


def test_the_column_of_groups_is_not_the_target(run):
    saved(RandomForestRegressor(3, random_state=0), X[::2], CODES[::2])
    X.assign(kind=CODES, shop=X.index % 3)[1::2].to_csv("fresh.csv", index=False)
    line = "audit model.joblib model.joblib fresh.csv --by shop"
    assert run(line) == run(f"{line} --target kind")


def test_catboosts_regressor_is_no_classifier(run):
    settings = {"verbose": 0, "allow_writing_files": False}
    saved(pytest.importorskip("catboost").CatBoostRegressor(5, **settings), X[::2], CODES[::2])
    X.assign(kind=CODES)[1::2].to_csv("fresh.csv", index=False)
    assert "r2" in run("audit model.joblib model.joblib fresh.csv")


def own_steps(rows):
    return pd.DataFrame({"key": rows["n"].astype(str) + (~rows["flag"]).astype(str)})


@pytest.mark.parametrize("kind", ["catboost", "vote", "passthrough", "own steps"])
def test_models_that_cannot_be_packed_get_their_own_types(run, kind):
    rows, booster = ROWS, lightgbm.LGBMClassifier(n_estimators=5, min_data_per_group=5, verbose=-1)
    if kind == "catboost":
        rows = ROWS[["cask", "year"]].assign(red=CODES == 0)
        settings = {"cat_features": list(rows), "verbose": 0, "allow_writing_files": False}
        model = pytest.importorskip("catboost").CatBoostClassifier(5, **settings)
    elif kind == "vote":
        model = VotingClassifier([("a", booster), ("b", booster)], voting="soft")
    elif kind == "passthrough":
        steps = make_column_transformer((StandardScaler(), ["proline"]), remainder="passthrough")
        model = make_pipeline(steps.set_output(transform="pandas"), booster)
    else:
        rows = pd.DataFrame({"n": CODES + X.index % 2, "flag": CODES == 1})
        model = make_pipeline(FunctionTransformer(own_steps), OneHotEncoder(), forest())
    saved(model, rows, CODES)
    rows.to_csv("rows.csv", index=False)
    run("predict model.joblib rows.csv --probabilities -o out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv").iloc[:, 1:], model.predict_proba(rows))
