"""predict on pipes, on records and across batches."""

import io
import json
import signal
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import madprune
from commands import predictions
from madprune._cli import text

random = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "amount": random.integers(500, 9000, 300),
        "rate": random.normal(size=300).round(2),
        "home city": random.choice(["Paris", "Köln", "NA"], 300),
    }
)
MODEL = make_pipeline(
    make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["home city"]), remainder="passthrough"
    ),
    RandomForestRegressor(4, random_state=0),
).fit(ROWS, ROWS["amount"] / 9000 + ROWS["rate"] + (ROWS["home city"] == "Paris"))
ANSWERS = MODEL.predict(ROWS)
LINES = ROWS.to_json(orient="records", lines=True).splitlines(keepends=True)
COMMAND = [sys.executable, "-m", "madprune", "predict", "m.madprune"]


@pytest.fixture(autouse=True)
def _models(folder, monkeypatch):
    madprune.pack(MODEL).save("m.madprune")
    joblib.dump(MODEL, "m.joblib")
    monkeypatch.setattr(text, "PIECE_BYTES", 1000)


def assert_answers(found, expected=ANSWERS):
    np.testing.assert_allclose([float(each or "nan") for each in found], expected, rtol=1e-12)


def started(*flags):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*COMMAND, "-", *flags], encoding="utf-8", bufsize=1, **pipes)


TABLES = {
    "clean": ROWS.to_csv(index=False),
    "european": ROWS.assign(amount=[f"{n:,}".replace(",", ".") for n in ROWS["amount"]]).to_csv(
        index=False, sep=";", decimal=","
    ),
    "capitals": ROWS.to_csv(index=False).upper(),
    "final points": ROWS.to_csv(index=False).replace("Paris", "Paris."),
    "title": "Export,of,2020\n" + ROWS.to_csv(index=False),
    "totals": ROWS.to_csv(index=False) + f"{ROWS['amount'].sum()},,Total\n",
}


@pytest.mark.parametrize("model", ["m.madprune", "m.joblib"])
@pytest.mark.parametrize("name", TABLES)
def test_batches_give_the_whole_tables_answers(run, monkeypatch, model, name):
    monkeypatch.setattr(text, "PIECE_BYTES", 1500)
    Path("rows.csv").write_text(TABLES[name], "utf-8")
    assert_answers(predictions(run(f"predict {model} rows.csv")))


def test_a_row_of_spaces_is_empty_in_any_batch(run):
    header, *lines = TABLES["clean"].replace(",", ", ").splitlines(keepends=True)
    Path("rows.csv").write_text("".join([header, *lines[:-1], " , , \n", lines[-1]]), "utf-8")
    found = predictions(run("predict m.madprune rows.csv"))
    assert_answers(found, np.insert(ANSWERS, -1, np.nan))


def test_empty_and_missing_rows_differ_in_any_batch(run):
    model = RandomForestRegressor(4, random_state=0).fit(ROWS.iloc[:, :2], ANSWERS)
    joblib.dump(model, "m.joblib")
    Path("rows.csv").write_text(ROWS.iloc[:, :2].to_csv(index=False) + ",\nNA,NA\n,\n")
    *rest, last = model.predict(ROWS.iloc[:, :2].reindex(range(301)))
    assert_answers(predictions(run("predict m.joblib rows.csv")), [*rest, np.nan, last])
    assert len(json.loads(run("predict m.joblib rows.csv --json"))) == 302


@pytest.mark.parametrize("model", ["m.madprune", "m.joblib"])
@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("7,oops,Paris", "rows.csv: column 'rate', data row 301 has 'oops'"),
        ('7,"1,5",Paris', "data row 301 has '1,5'"),
        ("7,inf,Paris", "rows.csv, data row 301: "),
        ("7,1", "line 302 of rows.csv"),
        ("4000,0,Mean", "data row 301 of rows.csv looks like totals"),
    ],
)
def test_a_late_mistake_is_named_and_leaves_no_file(refusal, model, line, words):
    Path("rows.csv").write_text(f"{TABLES['clean']}{line}\n", "utf-8")
    assert words in refusal(f"predict {model} rows.csv -o out.csv")
    assert not [*Path().glob("out*"), *Path().glob(".*")]


def test_a_column_with_no_known_category_needs_a_flag(run, refusal):
    rows = ROWS.assign(**{"home city": "FR-75"})
    rows.to_csv("rows.csv", index=False)
    assert "--unknown 'home city'" in refusal("predict m.madprune rows.csv")
    found = predictions(run("predict m.madprune rows.csv --unknown home_city"))
    assert_answers(found, MODEL.predict(rows))


def test_text_turns_off_the_folding_of_case(run):
    rows = ROWS.replace("Paris", "PARIS")
    rows.to_csv("rows.csv", index=False)
    assert_answers(predictions(run("predict m.madprune rows.csv --text 3")), MODEL.predict(rows))


@pytest.mark.parametrize("flag", ["", "--absent-is-missing"])
def test_later_records_may_spell_a_field_otherwise(run, flag):
    Path("rows.jsonl").write_text("".join(LINES[:99]) + "".join(LINES[99:]).replace("rate", "Rate"))
    assert_answers(predictions(run(f"predict m.madprune rows.jsonl --csv {flag}")))


def test_records_in_give_records_out(run, refusal):
    ids = [2**60 + 1, None, *range(298)]
    records = [{"id": id_, **json.loads(line)} for id_, line in zip(ids, LINES, strict=True)]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    found = list(map(json.loads, run("predict m.madprune rows.jsonl --keep id").splitlines()))
    assert [each["id"] for each in found] == ids
    assert_answers(each["prediction"] for each in found)
    run("predict m.madprune rows.jsonl -o out.csv")
    assert_answers(pd.read_csv("out.csv")["prediction"])
    Path("rows.jsonl").write_text(LINES[0] + '{"amount": 700, "home city": "Paris"}')
    assert "record 2 of rows.jsonl lacks the field 'rate'" in refusal("predict m.joblib rows.jsonl")
    assert len(run("predict m.joblib rows.jsonl --absent-is-missing").splitlines()) == 2


@pytest.mark.parametrize("is_json", [True, False])
def test_a_pipe_is_answered_as_it_comes(is_json):
    header, *lines = ["", *LINES] if is_json else TABLES["clean"].splitlines(keepends=True)
    with started("--jsonl") as process:
        process.stdin.write(header)
        for line, answer in zip(lines[:3], ANSWERS, strict=False):
            process.stdin.write(line)
            assert json.loads(process.stdout.readline())["prediction"] == pytest.approx(answer)
        process.stdin.close()
        assert process.wait() == 0


def test_ctrl_c_and_a_closed_pipe_are_quiet():
    for status in (130, 141):
        with started() as process:
            process.stdin.write(LINES[0])
            process.stdout.readline()
            if status == 130:
                process.send_signal(signal.SIGINT)
            else:
                process.stdout.close()
                process.stdin.write(LINES[1])
            assert (process.wait(60), process.stderr.read()) == (status, "")


def test_a_packed_model_waits_for_no_large_library():
    Path("rows.csv").write_text(TABLES["clean"], "utf-8")
    line = [COMMAND[0], "-X", "importtime", *COMMAND[1:], "rows.csv"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert_answers(pd.read_csv(io.StringIO(done.stdout))["prediction"])
    assert not any(f" {name}." in done.stderr for name in ("pandas", "sklearn", "scipy"))


def test_output_never_replaces_standard_input():
    with Path("data.csv").open() as rows:
        done = subprocess.run([*COMMAND, "-", "-o", "data.csv"], stdin=rows, capture_output=True)
    assert b"would replace" in done.stderr


def test_says_what_to_install(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    assert "pip install python-calamine" in refusal("predict m.madprune rows.xlsx")
    hidden = "import sys; sys.modules['pyarrow'] = None; import madprune._cli as c; exit(c.main())"
    line = [sys.executable, "-c", hidden, *COMMAND[3:], "data.csv"]
    assert "pip install pyarrow" in subprocess.run(line, capture_output=True, text=True).stderr
