"""madprune evaluate: cross-validate pruning methods on a table."""

from argparse import Namespace
from typing import Any

import pandas as pd
from sklearn import datasets
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from .._estimators.network import SmallNetworkClassifier
from .._evaluation.compare import compare
from .arguments import BUNDLED
from .messages import counted, listing, note, print_json
from .table import open_table
from .training import training_data

MEMBERS = {
    "tree": DecisionTreeClassifier(),
    "svm": SVC(),
    "1nn": KNeighborsClassifier(1),
    "network": SmallNetworkClassifier(),
}
SHARES = ("accuracy", "balanced_accuracy", "agreement")
# On smaller tables, starting the workers takes as long as they save.
CELLS_WORTH_WORKERS = 30_000


def run(arguments: Namespace) -> None:
    X, y = _read_data(arguments)
    counts = y.value_counts()
    if counts.max() < arguments.folds:
        raise ValueError(f"no class has {arguments.folds} rows; pass fewer --folds")
    results = compare(
        X,
        y.codes,
        estimator=MEMBERS[arguments.member],
        n_estimators=arguments.pool,
        methods=arguments.methods,
        sizes=arguments.sizes,
        scoring=arguments.scoring,
        cv=arguments.folds,
        n_repeats=arguments.repeats,
        n_jobs=arguments.jobs or (-1 if X.size >= CELLS_WORTH_WORKERS else None),
        random_state=arguments.seed,
    )
    if arguments.json:
        settings = ("member", "pool", "folds", "repeats", "scoring", "seed")
        summary = {
            "n_rows": len(X),
            "n_features": X.shape[1],
            "class_counts": {label: int(count) for label, count in counts.items()},
            "features": list(X),
            **{name: getattr(arguments, name) for name in settings},
            "results": results.to_dict("records"),
        }
        print_json(summary)
        return
    print(
        f"{counted(len(X), 'row')}, {counted(X.shape[1], 'feature')}, {len(counts)} classes; "
        f"{arguments.folds}-fold cross-validation"
        + (f", {arguments.repeats} times" if arguments.repeats > 1 else "")
    )
    print(_as_text(results, arguments.scoring, arguments.member))


def _read_data(arguments: Namespace) -> tuple[pd.DataFrame, pd.Categorical]:
    path = arguments.data
    if str(path) == "-" or (path.exists() and not (path.is_dir() and str(path) in BUNDLED)):
        return training_data(open_table(arguments, path), arguments.target, arguments.use)
    if str(path) not in BUNDLED:
        raise ValueError(f"there is no file {path}; the bundled data sets are {listing(BUNDLED)}")
    if arguments.target or arguments.drop or arguments.text:
        raise ValueError("--target, --drop and --text are for files, not bundled data sets")
    bunch = getattr(datasets, f"load_{path}")(as_frame=True)
    note(f"using the {path} data set of scikit-learn")
    return bunch.data, pd.Categorical.from_codes(bunch.target, list(map(str, bunch.target_names)))


def _as_text(results: pd.DataFrame, scoring: str, member: str) -> str:
    names = {"single": f"one {member}", "mad_sv": "MAD-SV", "mad_wv": "MAD-WV"}
    scale, digits, unit = (100, 2, " (%)") if scoring in SHARES else (1, 4, "")

    def cells(row: Any) -> list[str]:
        score, spread = scale * row.score, scale * row.score_std
        # Adding zero keeps a rounded -0.001 from showing as -0.00.
        change, error = round(scale * row.difference, digits) + 0, scale * row.difference_se
        return [
            names.get(row.method, row.method) + ("" if pd.isna(row.size) else f" ({row.size})"),
            f"{score:.{digits}f} +/- {spread:.{digits}f}",
            "" if row.method == "bagging" else f"{change:+.{digits}f} +/- {error:.{digits}f}",
            f"{row.members:.1f}".removesuffix(".0"),
            f"{row.fit_seconds + row.select_seconds:.3f}",
            f"{row.predict_seconds * 1e6:.2f}",
        ]

    head = ["method", scoring + unit, "against bagging", "members", "fit (s)", "predict (us/row)"]
    rows = [head, *map(cells, results.itertuples())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        for name, *rest in rows
    ]
    legend = "+/- is the spread over folds, and against bagging the standard error."
    return "\n".join(["", *lines, "", legend])
