"""What each step of `compress` earns: the error that it adds to leave that one out.

The error is the RMSE of the values or probabilities on test rows, in percent of the source's.
"""

import argparse
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import awkward
from madprune import compress

CASES = [
    *((name, "plain") for name in ["clusters", "logistic", "five", "magic", "phoneme"]),
    ("clusters", "5% weighted"),
    ("friedman", "plain"),
    ("protein", "plain"),
]


class Setting(NamedTuple):
    divisor: int = 64
    has_labels: bool = True
    max_depth: int | None = None


class Ablation(NamedTuple):
    # New values for names in `madprune._compression`.
    changes: dict[str, Any]
    setting: Setting = Setting()
    random_state: int = 0


ABLATIONS = {
    "another seed": Ablation({}, random_state=1),
    "no made-up rows": Ablation({"distillation.MAX_MADE_UP": 1}),
    "no labels": Ablation({"distillation.tune": lambda *_: None}),
    "no parent's label": Ablation({"distillation.PARENT_LABEL": (0, 0)}),
    "no own label": Ablation({"distillation.OWN_LABEL": (0, 0)}),
    "real rows at full weight": Ablation({"distillation.REAL_WEIGHT": (1, 1)}),
    "no extra sharpening": Ablation({"distillation.EXTRA_POWER": (1, 1)}),
    "no sharpening, without y": Ablation(
        {"distillation.IMITATION_POWER": 1}, Setting(divisor=128, has_labels=False)
    ),
    "no novelty, depth 6": Ablation({"tuning.MEMORISED_ERROR": 0.999}, Setting(8, max_depth=6)),
    "no ridge": Ablation(
        {"distillation.RIDGE": 0.01, "distillation.REGRESSION_FOREST_RIDGE": 0.01}
    ),
    "no new splits": Ablation({"student.TRIMMING_SUFFICES": 0}),
    "no source's trees": Ablation(
        {"student.Student._offered": lambda self, slot: self.model.trees[slot]}
    ),
    "full steps": Ablation({"student.SHORTEST_STEP": 1, "student.LONGEST_FIRST_STEP": 1}),
    "no hopeful splits": Ablation({"growth.HOPEFUL": 1}),
    "far partners": Ablation({"distillation.REACH_WITH_LABELS": 50}),
    "three sweeps": Ablation({"student.SWEEPS": 3}),
    "plain samples": Ablation({"additive.Additive.need": lambda self: self.weights}),
}


def error(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    if not hasattr(model, "classes_"):
        return np.linalg.norm(model.predict(X) - y)
    return np.linalg.norm(model.predict_proba(X) - (y[:, None] == model.classes_))


def added(case: awkward.Case) -> dict[str, float]:
    @cache
    def source_of(max_depth: int | None) -> tuple[Any, float]:
        model = case.model
        if max_depth:
            model = clone(model).set_params(max_depth=max_depth).fit(*case.training)
        return model, error(model, *case.test)

    def run(setting: Setting, random_state: int = 0) -> float:
        (source, full), (X, y) = source_of(setting.max_depth), case.rows
        max_nodes = sum(tree.tree_.node_count for tree in source) // setting.divisor
        shrink = partial(compress, max_nodes=max_nodes, random_state=random_state)
        return 100 * error(shrink(source, X, y if setting.has_labels else None), *case.test) / full

    found, usual = {}, cache(run)
    for name, (changes, setting, random_state) in ABLATIONS.items():
        baseline = usual(setting)
        with ExitStack() as stack:
            for target, value in changes.items():
                stack.enter_context(patch(f"madprune._compression.{target}", value))
            found[name] = run(setting, random_state) - baseline
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder of large/ and mixed/")
    parser.add_argument("--cache", type=Path, help="folder in which to keep the fitted forests")
    parser.add_argument("--seed", type=int, default=15)
    arguments = parser.parse_args()
    build = joblib.Memory(arguments.cache, verbose=0).cache(awkward.fitted)
    with threadpool_limits(1):
        cases = (build(*each, arguments.data, arguments.seed) for each in CASES)
        table = pd.DataFrame({case.name: added(case) for case in cases})
    print(table.assign(mean=table.mean(axis=1), median=table.median(axis=1)).round(2).to_string())


if __name__ == "__main__":
    main()
