"""The commands' flags and help."""

import codecs
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import __version__

BUNDLED = ("breast_cancer", "digits", "iris", "wine")
TABLE_HELP = "CSV or JSON Lines, perhaps compressed; Parquet; Excel; or - for standard input"
MODEL_HELP = (
    "a packed forest, a booster's own file, a skops file, or a joblib pickle named .joblib, .pkl "
    "or .pickle; loading a pickle runs its code, so load only those that you trust"
)
OUT_HELP = (
    ".madprune: a packed forest; .h: C; .onnx; .txt: LightGBM; .json, .ubj: XGBoost; "
    ".tl: Treelite; .skops, .joblib, .pkl: Python objects"
)
TARGET_HELP = "the column of labels (default: the last)"
COLUMNS: dict[str, Any] = {"metavar": "COLUMN", "action": "append", "default": []}
SWITCH: dict[str, Any] = {"action": "store_true", "default": None}
Add = Callable[..., object]


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="madprune", description="Make fitted ensembles small and fast, and say what that cost."
    )
    parser.add_argument("--version", action="version", version=f"madprune {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    summaries: list[Any] = [
        ("pack", "make a saved model fast, or export it", _model_flags, _output_flags),
        ("prune", "prune a saved model, or compress it", _model_flags, _prune_flags, _output_flags),
        ("audit", "show how two saved models differ on a table", _model_flags, _audit_flags),
        ("predict", "run a saved model over a table or a pipe", _model_flags, _predict_flags),
        ("evaluate", "compare pruning methods on a table by cross-validation", _evaluate_flags),
    ]
    for name, summary, *adders in summaries:
        command = commands.add_parser(name, help=summary, description=summary)
        for add_flags in adders:
            add_flags(command.add_argument)
        command.add_argument("--debug", action="store_true", help="show an error's traceback")
        if name != "pack":
            hint = "COLUMN is a name, or a number from 1. Repeat a flag for more columns."
            _table_flags(command.add_argument_group("reading the table", hint).add_argument)
    return parser


def _evaluate_flags(add: Add) -> None:
    add("data", metavar="DATA", type=Path, help=f"{TABLE_HELP}, or one of {', '.join(BUNDLED)}")
    add("--target", metavar="COLUMN", help=TARGET_HELP)
    add("--use", **COLUMNS, help="learn from a column that looks like an identifier or a date")
    methods = "mad_sv, mad_wv or any method of madprune.select (default: %(default)s)"
    add("--methods", metavar="A,B", type=_list_of(str), default="mad_sv,mad_wv", help=methods)
    sizes = "most members to keep; auto lets each method choose (default: auto)"
    add("--sizes", metavar="N,N", type=_list_of(_size), default="auto", help=sizes)
    add(
        "--member",
        choices=["tree", "svm", "1nn", "network"],
        default="tree",
        help="(default: tree)",
    )
    add("--pool", metavar="N", type=_at_least(1), default=200, help="members (default: 200)")
    add("--folds", metavar="N", type=_at_least(2), default=5, help="folds (default: 5)")
    add("--repeats", metavar="N", type=_at_least(1), default=1, help="reshuffles (default: 1)")
    add("--scoring", metavar="NAME", default="accuracy", help="such as balanced_accuracy")
    add("--jobs", metavar="N", type=int, help="folds at once (default: all cores if DATA is large)")
    add("--seed", metavar="N", type=_at_least(0), default=0, help="(default: 0)")
    add("--json", **SWITCH, help="print JSON")


def _model_flags(add: Add) -> None:
    add("model", metavar="MODEL", type=Path, help=MODEL_HELP)
    add("--trust", metavar="TYPE", action="append", default=[], help="let a skops file hold TYPE")


def _output_flags(add: Add) -> None:
    add("-o", "--output", metavar="OUT", type=Path, required=True, help=OUT_HELP)
    add("--name", default="model", help="the prefix of a C header's names (default: model)")
    add("--unbounded", action="store_true", help="export without clipping to the training range")
    add("--whole-codes", action="store_true", help="categorical columns hold only whole numbers")
    add("--float32", action="store_true", help="the rows given to XGBoost will be float32")


def _prune_flags(add: Add) -> None:
    count: dict[str, Any] = {"metavar": "N", "type": _at_least(1)}
    add("data", metavar="DATA", type=Path, help=TABLE_HELP)
    add("--target", metavar="COLUMN", help=TARGET_HELP)
    add("--validation", metavar="FILE", type=Path, help="unseen rows, to size and judge the result")
    add("--max-loss", metavar="LOSS", type=float, help="score to give up; 0.005 is half a point")
    add("--scoring", metavar="NAME", help="a score of scikit-learn's, or agreement")
    add("--method", metavar="NAME", help="a method of madprune.select (default: auto)")
    add("--members", "--n-members", dest="n_members", **count, help="most members to keep")
    add("--costs", metavar="X,X", type=_costs, help="one for each member, or latency (in ms)")
    add("--max-cost", metavar="X", type=float, help="the most that the kept members may cost")
    add("--fresh", **SWITCH, help="no member was trained on DATA, so pick the best")
    add("--compress", **SWITCH, help="trim and grow trees, and refit their leaves")
    add("--max-nodes", **count, help="compress to this many nodes")
    add("--max-bytes", **count, help="compress to a packed file this large")
    add("--max-flash", **count, help="compress to this many bytes of a microcontroller's flash")
    add("--max-features", **count, help="compress to read this many columns")
    add("--calibrate", **SWITCH, help="compress, to probabilities true to the labels")
    add("--seed", metavar="N", type=_at_least(0), default=0, help="(default: 0)")
    add("--json", **SWITCH, help="print JSON")


def _audit_flags(add: Add) -> None:
    add("small", metavar="SMALL", type=Path, help="the model to compare with MODEL")
    add("data", metavar="DATA", type=Path, help=TABLE_HELP)
    add("--target", metavar="COLUMN", help=TARGET_HELP)
    add("--by", "--groups", metavar="COLUMN", help="give the figures for each of its values too")
    add("--thresholds", metavar="X,X", type=_list_of(float), help="at which a row is flagged")
    add("--json", **SWITCH, help="print JSON")


def _predict_flags(add: Add) -> None:
    add("data", metavar="DATA", type=Path, help=TABLE_HELP)
    add("-o", "--output", metavar="OUT", type=Path, help="write here, not to standard output")
    add("--target", metavar="COLUMN", help="a column of labels, to be ignored")
    add("--probabilities", action="store_true", help="add a column for each class")
    add("--keep", **COLUMNS, help="copy it to the output")
    for style, meaning in {"csv": "CSV", "json": "a JSON list", "jsonl": "JSON Lines"}.items():
        add(f"--{style}", dest="style", action="store_const", const=style, help=f"write {meaning}")


def _table_flags(add: Add) -> None:
    add("--drop", **COLUMNS, help="leave it out")
    add("--text", **COLUMNS, help="categories, as written")
    add("--unknown", **COLUMNS, help="all its categories may be new to the model")
    add("--missing", metavar="MARK", action="append", default=[], help="besides empty, ? and NA")
    add("--header", action=BooleanOptionalAction, help="whether the first row holds names")
    add("--totals", action=BooleanOptionalAction, help="whether the last row holds totals")
    add("--skip", metavar="N", type=_at_least(0), help="lines above the table")
    add("--sheet", metavar="NAME", help="of a workbook")
    add("--delimiter", metavar="CHAR", type=_delimiter, help=r"between cells; \t is a tab")
    add("--decimal", metavar="CHAR", choices=[".", ","], help=". or ,")
    add("--thousands", metavar="CHAR", choices=["", *",.' _"], default="", help="groups digits")
    add("--encoding", metavar="NAME", type=_encoding, help="(default: UTF-8, or as its mark says)")
    add("--absent-is-missing", dest="absent", action="store_true", help="records may omit fields")


def _at_least(minimum: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < minimum:
            raise ArgumentTypeError(f"must be at least {minimum}")
        return int(text)

    return integer


def _list_of(read: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    def items(text: str) -> list[Any]:
        return [read(item.strip()) for item in text.split(",")]

    return items


def _size(text: str) -> int | None:
    return None if text == "auto" else _at_least(1)(text)


def _costs(text: str) -> str | list[float]:
    return text if text == "latency" else _list_of(float)(text)


def _delimiter(text: str) -> str:
    if len(character := text.replace(r"\t", "\t").encode()) != 1 or character in b'"\n\r':
        raise ArgumentTypeError("must be one ASCII character")
    return character.decode()


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError as error:
        raise ArgumentTypeError(error) from None
