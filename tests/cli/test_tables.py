"""Tables as people save them: each reads like the clean file, or is refused with the cure."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest

from madprune._cli import text
from madprune._cli.messages import note
from madprune._cli.table import Table
from madprune._cli.text import Format
from madprune._cli.training import training_data

random = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "mass": random.normal(5000, 2000, 40).round(3),
        "count": random.integers(5, size=40).astype(float),
        "city": random.choice(["São Paulo", "St John's", "#1 Road"], 40),
        "label": np.repeat(["t", "f"], 20),
    }
)
FRAME.loc[[0, 7], "count"] = FRAME.loc[9, "city"] = np.nan
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)


def csv(frame=FRAME, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def with_column(name, values):
    return csv(pd.concat([pd.DataFrame({name: values}), FRAME], axis=1))


@pytest.fixture
def read(tmp_path):
    def read(contents, name="table.csv", target=None, use=(), **flags):
        note.cache_clear()
        path = tmp_path / name
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return training_data(Table(path, Format(**flags)), target, use)

    return read


def assert_clean(X, y):
    assert X.shape == (40, 3)
    np.testing.assert_array_equal(X.iloc[:, :2].to_numpy(), FRAME.iloc[:, :2].to_numpy())
    assert X.iloc[:, 2].fillna("").tolist() == FRAME["city"].fillna("").tolist()
    assert list(y) == FRAME["label"].tolist()


def spelt(form, swaps=None, **options):
    table = str.maketrans(swaps or {})
    return csv(
        FRAME.assign(mass=[form.format(x).translate(table) for x in FRAME["mass"]]), **options
    )


SUMS = f"{FRAME['mass'].sum():.2f},{FRAME['count'].sum()}"
SAME = {
    "decimal commas": csv(sep=";", decimal=","),
    "decimal commas, no header": csv(sep=";", decimal=",", header=False),
    "quoted decimal commas": csv(decimal=","),
    "grouped by commas": spelt("{:,}"),
    "grouped by points": spelt("{:,}", {",": ".", ".": ","}, sep=";", decimal=","),
    "grouped by spaces": spelt("{:,}", {",": "\u202f", ".": ","}, sep=";", decimal=","),
    "currency": spelt("${:,}"),
    "utf-16": csv(sep="\t").encode("utf-16"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "wide title": "a,b,c,d,e,f\n" + CLEAN,
    "line of spaces": f"{HEADER}\n  \n{BODY}",
    "totals": f"{CLEAN}{SUMS},Total,\n",
    "capitals": "SÃO PAULO.".join(CLEAN.rsplit("São Paulo", 1)),
    "JSON Lines": FRAME.to_json(orient="records", lines=True),
    "JSON list": FRAME.to_json(orient="records", indent=2),
    "clean": CLEAN,
    "semicolons": csv(sep=";"),
    "tabs": csv(sep="\t"),
    "no header": BODY,
    "question marks": csv(na_rep="?"),
    "NA, no header": csv(na_rep="NA", header=False),
    "spaces after commas": csv(na_rep="?").replace(",", ", "),
    "no-break spaces": CLEAN.replace("São Paulo", "Sa\u0303o\u00a0Paulo", 1),
    "byte-order mark": "\ufeff" + BODY,
    "mixed line endings": HEADER + "\n" + BODY.replace("\n", "\r\n"),
    "empty rows": f"\n{HEADER}\n\n{BODY},,,\n\n",
    "title": "Survey of 2020\n\n" + CLEAN,
    "padded title": "Survey of 2020,,,\n,,,\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "pandas index": csv(index=True),
    "row numbers": with_column("n", range(100, 140)),
    "numeric identifiers": with_column("patient_id", random.permutation(10**4)[:40]),
    "text identifiers": with_column("who", [f"P-{number}" for number in range(40)]),
    "dates": with_column("seen", np.repeat(["03.01.2020", "14.02.2020"], 20)),
    "numbered columns": "0,1,2,3\n" + BODY,
    "repeated names": "x,x,X,label\n" + BODY,
}


@pytest.mark.parametrize("contents", SAME.values(), ids=SAME)
def test_reads_like_the_clean_file(read, contents):
    assert_clean(*read(contents))


def test_gzip(read):
    assert_clean(*read(gzip.compress(CLEAN.encode()), "table.csv.gz"))


@pytest.mark.parametrize("index", [None, "fold"])
def test_parquet_with_an_index_and_a_name_like_a_pattern(read, index):
    frame = FRAME.set_axis(pd.Index(np.arange(40) % 3, name=index))
    frame = frame.set_axis(["x", "X", "city", "label"], axis=1)
    assert_clean(*read(frame.to_parquet(), "table[1].parquet"))


STRAY = csv(FRAME.astype({"count": object}).fillna({"count": "unknown"}))
SETTLED = {
    "dashes": (csv(na_rep="-"), "row 1 has '-'.*--missing", {"missing": ["-"]}),
    "totals without a name": (f"{CLEAN}{SUMS},,\n", "row 41 .*--totals", {"totals": True}),
    "a mean": (f"{CLEAN}5000,2,Mean,\n", "row 41 .*--totals", {"totals": True}),
    "stray word": (STRAY, "row 1 has 'unknown'.*--missing", {"missing": ["unknown"]}),
    "cp1252": (CLEAN.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
    "carets": (csv(sep="^"), "one column.*--delimiter", {"delimiter": "^"}),
    "title, no header": ("Survey\n" + BODY, "--skip 1", {"skip": 1}),
}


@pytest.mark.parametrize(("contents", "message", "flags"), SETTLED.values(), ids=SETTLED)
def test_refusal_names_the_flag_that_settles_it(read, contents, message, flags):
    with pytest.raises(ValueError, match=message):
        read(contents)
    assert_clean(*read(contents, **flags))


REFUSED = {
    "empty": ("", "no rows"),
    "header alone": (HEADER, "no rows"),
    "units": (f"{HEADER}\nkg,n,,\n{BODY}", "row 1 has 'kg'.*delete a row of units"),
    "short line": (f"{CLEAN}1,2\n{BODY}", "line 42 .*has 2 cells"),
    "long line": (f"{CLEAN}1,2,a,t,9\n{BODY}", "line 42 .*has 5 cells"),
    "header again": (CLEAN + CLEAN, "could be names or data|has 'mass'"),
    "infinity": (CLEAN + "inf,1,a,t\n", "'mass', data row 41 has 'inf'"),
    "open quote": (CLEAN + '1,2,a,"t\n' + BODY, "never closes a quote"),
    "one class": (csv(FRAME.assign(label="t")), "1 distinct value"),
    "a label for each row": (csv(FRAME.assign(label=range(40))), "40 distinct values.*--target"),
    "measurements": (csv(FRAME.iloc[:, ::-1]), "holds measurements.*--target"),
}


@pytest.mark.parametrize(("contents", "message"), REFUSED.values(), ids=REFUSED)
def test_senseless_tables_are_refused(read, contents, message):
    with pytest.raises(ValueError, match=message):
        read(contents)


def test_first_row_of_a_table_of_text_is_never_lost(read):
    contents = "y,n,left\nn,y,right\n" * 10
    with pytest.raises(ValueError, match="--no-header"):
        read(contents)
    assert len(read(contents, header=False)[1]) == 20


@pytest.mark.parametrize("header", ["400,410,kind", "0,1,2,3"])
def test_numeric_names_are_never_taken_for_a_row(read, header):
    rows = {"400,410,kind": "1.5,2,left\n0.5,7,right\n", "0,1,2,3": "1.5,2,4,0\n0.5,7,1,1\n"}
    contents = f"{header}\n{rows[header] * 10}"
    with pytest.raises(ValueError, match="--header"):
        read(contents)
    assert len(read(contents, header=True)[1]) == 20


def test_more_columns_than_rows(read):
    wide = pd.DataFrame(random.normal(size=(4, 1100))).add_prefix("x")
    X, _ = read(csv(wide.assign(label=list("abab"))))
    pd.testing.assert_frame_equal(X, wide)


def test_cells_stay_in_place_across_batches(read):
    numbers = np.random.default_rng(0).integers(1000, size=(400_000, 3))
    X, y = read(csv(pd.DataFrame(numbers, columns=list("abc"))), text=["b"])
    np.testing.assert_array_equal(np.column_stack([X, y]).astype(int), numbers)


def test_says_what_was_read_and_left_out(read, capsys):
    read(with_column("id", range(40)) + "40,1,2,a,NA\n")
    said = capsys.readouterr().err
    for words in (
        "41 rows and 5 columns",
        "column 'id'",
        "1 row with no value",
        "categories 'city'",
    ):
        assert words in said


def test_flags_overrule_what_columns_look_like(read):
    contents = with_column("id", range(40)).replace(",t\n", ",NA\n")
    X, y = read(contents, use=["1"], text=["label", "count"])
    assert list(X.select_dtypes("number")) == ["id", "mass"]
    assert y.value_counts().to_dict() == {"NA": 20, "f": 20}


def test_numeric_labels_keep_their_order_and_spelling(read):
    _, y = read(csv(FRAME.assign(label=["10", "9", "9.0", "-1"] * 10)))
    assert list(y.value_counts().items()) == [("-1", 10), ("9", 20), ("10", 10)]


def test_ranges_are_categories(read):
    X, _ = read(with_column("age", ["<30", ">=30"] * 20))
    assert set(X["age"]) == {"<30", ">=30"}


def test_two_separators_that_fit_are_not_guessed_between(read):
    with pytest.raises(ValueError, match="--delimiter"):
        read("1,2,a;b\n3,4,c;d\n" * 5)


@pytest.mark.parametrize(("sep", "mark"), [(";", "."), ("\t", "."), (";", ","), (",", ",")])
def test_three_digits_after_a_mark_need_proof_or_a_flag(read, sep, mark):
    def table(*cells):
        return csv(
            pd.DataFrame({"x": [c.replace(".", mark) for c in cells] * 2, "y": list("ab") * 2}),
            sep=sep,
        )

    with pytest.raises(ValueError, match=f"row 1 has '5{mark}358'.*--thousands {mark}"):
        read(table("5.358", "987"))
    for cells, flags, expected in [
        (("5.358", "987"), {"thousands": mark}, 5358),
        (("5.358", "987"), {"decimal": mark}, 5.358),
        (("5.358", "0.987"), {}, 5.358),
        (("5.358", "1.234.567"), {}, 5358),
    ]:
        assert read(table(*cells), **flags)[0]["x"][0] == expected


@pytest.mark.parametrize(("cell", "expected"), [("1.250", 1.25), ('"1,250"', 1250)])
def test_between_commas_a_point_is_decimal(read, cell, expected):
    assert read("x,y\n" + f"{cell},a\n3,b\n" * 2)[0]["x"][0] == expected


def test_a_workbooks_numbers_need_no_decimal_mark(read):
    frame = pd.DataFrame({"typed": ["1,5", "2,5"] * 2, "x": [1.251, 2.125] * 2, "y": list("abab")})
    frame.to_excel(book := io.BytesIO(), index=False)
    with pytest.raises(ValueError, match="--decimal"):
        read(book.getvalue(), "t.xlsx")
    X, _ = read(book.getvalue(), "t.xlsx", decimal=",")
    assert X.iloc[0].tolist() == [1.5, 1.251]


@pytest.mark.parametrize("word", ["average", "total"])
def test_a_category_or_a_chance_sum_is_no_total(read, word):
    assert len(read(f"a,b,q\n1,5,good\n2,1,{word}\n3,9,good\n6,4,{word}\n")[1]) == 4


def test_a_column_of_numbers_that_is_mostly_dashes_is_no_category(read):
    with pytest.raises(ValueError, match="--missing='-'"):
        read(with_column("rare", ["-"] * 36 + ["1.5", "2", "7", "8"]))


@pytest.mark.parametrize("labels", [["yes", "Yes", "no", "NO"], ["True", "TRUE", "False", "false"]])
def test_labels_in_two_cases_are_one_class(read, labels):
    _, y = read(csv(FRAME.assign(label=labels * 10)))
    assert y.value_counts().to_dict() == {labels[0]: 20, labels[2]: 20}


def test_short_codes_in_two_cases_may_differ(read):
    contents = csv(FRAME.assign(label=list("aAbB") * 10))
    with pytest.raises(ValueError, match=r"'A', beside 'a'.*--text"):
        read(contents)
    assert len(read(contents, text=["label"])[1].categories) == 4


def test_workbook(read):
    def book(**sheets):
        with pd.ExcelWriter(stream := io.BytesIO()) as writer:
            for name, frame in sheets.items():
                frame.to_excel(writer, sheet_name=name, index=False, startrow=1, startcol=1)
        return stream.getvalue()

    assert_clean(*read(book(notes=FRAME[["city"]], data=FRAME), "table.xlsx"))
    with pytest.raises(ValueError, match="'old', 'new'; pass --sheet"):
        read(book(old=FRAME[:9], new=FRAME), "table.xlsx")
    assert_clean(*read(book(old=FRAME[:9], new=FRAME), "table.xlsx", sheet="new"))


@pytest.mark.parametrize("seed", range(20))
def test_pieces_may_end_anywhere(tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(text, "PIECE_BYTES", int(random.integers(20, 90)))
    cells = [
        "a" + "".join(random.choice(list('é,"\n;x'), random.integers(30))) + "z" for _ in range(60)
    ]
    contents = csv(pd.DataFrame({"n": range(60), "a": cells, "b": cells[::-1]})) + '60,5" nail,x\n'
    (tmp_path / "t.csv").write_text(contents, ["utf-8", "utf-16"][seed % 2], newline="\r\n")
    rows = Table(tmp_path / "t.csv", Format(delimiter=",", header=True), ["n", "a", "b"]).first
    assert rows.text("a").tolist() == [*cells, '5" nail']
    assert rows.numbers("n").tolist() == list(range(61))


def test_a_cell_of_megabytes_is_read_and_an_endless_one_refused(read, monkeypatch):
    essay = 'word, "word"\n' * 500_000
    assert_clean(*read(with_column("essay", [essay, *map("text {}".format, range(39))])))
    monkeypatch.setattr(text, "MAX_RECORD", 2**20)
    with pytest.raises(ValueError, match="over 1 MiB"):
        read(CLEAN + '1,2,"' + "x\n" * 2**21)
