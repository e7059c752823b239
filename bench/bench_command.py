"""`madprune predict` as a whole process, beside scripts that do the same with the same model."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from threadpoolctl import threadpool_info

import madprune

PANDAS = """
import sys, pandas as pd, madprune
table, model = pd.{read}, madprune.load("m.madprune")
answers = pd.DataFrame({{"prediction": model.predict(table)}})
if "--probabilities" in sys.argv:
    answers[["p(no)", "p(yes)"]] = model.predict_proba(table)
answers.to_csv("theirs.csv", index=False)
"""
POLARS = """
import sys, polars as pl, madprune
table, model = pl.{read}, madprune.load("m.madprune")
answers = {{"prediction": model.predict(table).tolist()}}
if "--probabilities" in sys.argv:
    answers |= zip(["p(no)", "p(yes)"], model.predict_proba(table).T)
pl.DataFrame(answers).write_csv("theirs.csv")
"""
READERS = {
    "csv": ("read_csv('rows.csv')",) * 2,
    "parquet": ("read_parquet('rows.parquet')",) * 2,
    # By default pandas misreads the last digit, which changes some answers.
    "jsonl": (
        "read_json('rows.jsonl', lines=True, precise_float=True)",
        "read_ndjson('rows.jsonl')",
    ),
}
PEAK = """
import re, sys, madprune._cli as cli
assert cli.main(sys.argv[1:]) == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
PREDICT = ["predict", "m.madprune", "-o", "ours.csv"]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def prepared(kind, n_rows):
    """Save a model of 20 columns, and return rows for it. "digits" has all 17 of each number."""
    random = np.random.default_rng(5)
    rows = pd.DataFrame(random.normal(size=(n_rows + 5000, 20))).add_prefix("x")
    rows = rows if kind == "digits" else rows.round(4)
    y = np.where(rows["x0"] + rows["x1"] * rows["x2"] > random.normal(size=len(rows)), "yes", "no")
    if kind == "text":
        for name in rows.columns[:8]:
            rows[name] = pd.cut(rows[name], 12, labels=[f"level {n}" for n in range(12)])
    model = RandomForestClassifier(64) if kind == "forest" else HistGradientBoostingClassifier()
    madprune.pack(model.set_params(random_state=0).fit(rows[:5000], y[:5000])).save("m.madprune")
    return rows[5000:]


def python(*arguments):
    """On as many cores as `race` allows threads, since each library has a pool of its own."""
    n_cores = min(pool["num_threads"] for pool in threadpool_info())
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[-n_cores:])
    try:
        return subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    finally:
        os.sched_setaffinity(0, cores)


def same_files(*_):
    ours, theirs = pd.read_csv("ours.csv"), pd.read_csv("theirs.csv")
    return ours["prediction"].equals(theirs["prediction"]) and np.allclose(
        ours.iloc[:, 1:], theirs.iloc[:, 1:]
    )


@pytest.mark.parametrize(
    "case",
    [
        "booster-csv-1000000",
        "digits-csv-1000000",
        "forest-csv-1000000",
        "text-csv-1000000",
        "booster-csv-1000000-probabilities",
        "booster-parquet-1000000",
        "booster-jsonl-200000",
        "booster-csv-10",
        "text-csv-10",
    ],
)
def test_predict(race, tiny, case):
    kind, ending, n_rows, *flags = case.split("-")
    if tiny and (flags or kind != "booster"):
        pytest.skip("the same processes as another case")
    rows, flags = prepared(kind, 10 if tiny else int(n_rows)), [f"--{flag}" for flag in flags]
    if ending == "jsonl":
        rows.to_json("rows.jsonl", orient="records", lines=True)
    else:
        getattr(rows, f"to_{ending}")(f"rows.{ending}", index=False)
    pandas, polars = READERS[ending]
    race(
        lambda: python("-m", "madprune", *PREDICT, f"rows.{ending}", *flags),
        {
            "pandas": lambda: python("-c", PANDAS.format(read=pandas), *flags),
            "polars": lambda: python("-c", POLARS.format(read=polars), *flags),
        },
        agree=same_files,
        yardsticks={"importing NumPy": lambda: python("-c", "import numpy")},
    )


@pytest.mark.parametrize("n_rows", [1_000_000, 10_000_000])
def test_memory(benchmark, tiny, capsys, n_rows):
    n_block = 10 if tiny else 100_000
    header, body = prepared("booster", n_block).to_csv(index=False).split("\n", 1)
    with Path("rows.csv").open("w") as file:
        file.writelines([header, "\n", *[body] * (n_rows // 100_000)])
    done = benchmark.pedantic(python, ("-c", PEAK, *PREDICT, "rows.csv"), rounds=1)
    Path("rows.csv").unlink()
    n_read = len(pd.read_csv("ours.csv", dtype="category"))
    assert n_read == n_block * n_rows // 100_000
    benchmark.extra_info["peak_bytes"] = peak = int(done.stdout) * 1024
    with capsys.disabled():
        print(f" {n_read:,} rows: {peak / 1e6:.0f} MB at most")
