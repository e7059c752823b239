"""What a model takes and gives, and the one check of a caller's X against that.

The messages are scikit-learn's own, which users search for and its estimator checks expect.
"""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from .._base.checks import Array

MAX_NAMES_SHOWN = 5
# How the columns of a data frame are matched to a model's names:
#   strict    the same names in the same order, and a table without names draws a warning
#   ordered   the same, without the warning
#   position  any names, so long as none of the model's is out of its place
#   name      the model's names in any order, among any others
Matching = Literal["strict", "ordered", "position", "name"]


@dataclass(frozen=True, eq=False)
class Signature:
    # 0 if the model was not fitted on a table.
    n_features: int
    # Sorted labels. None for regression.
    classes: Array | None = None
    feature_names: tuple[str, ...] | None = None
    allows_nan: bool = True
    matching: Matching = "strict"

    @classmethod
    def of(cls, X: Any, classes: Array, allows_nan: bool = True) -> "Signature":
        """For a classifier that is being trained on X."""
        return cls(X.shape[1] if len(X.shape) == 2 else 0, classes, column_names(X), allows_nan)

    @property
    def n_answers(self) -> int:
        return 1 if self.classes is None else len(self.classes)

    def check(self, X: Any, convert: Callable[[Any], Any], owner: str) -> Any:
        """`convert(X)`, if X has the model's columns in their order. Errors name `owner`."""
        if self.feature_names is not None and self.matching == "strict":
            _check_names(column_names(X), self.feature_names, owner)
        elif self.feature_names is not None and hasattr(type(X), "columns"):
            X = _matched(X, self.feature_names, self.matching, owner)
        table = convert(X)
        shape = table.shape
        if self.n_features and len(shape) != 2:
            raise ValueError(
                f"Expected 2D array, got {len(shape)}D array instead. "
                "Reshape your data to (n_rows, n_features)."
            )
        if self.n_features and shape[1] != self.n_features:
            raise ValueError(
                f"X has {shape[1]} features, but {owner} is expecting {self.n_features} features "
                "as input."
            )
        return table


def classes_of(model: Any) -> Array | None:
    """CatBoost's regressors have an empty list of classes."""
    classes: Any = getattr(model, "classes_", ())
    return classes if len(classes) else None


def column_names(X: Any, every: bool = True) -> tuple[str, ...] | None:
    """The names of a data frame's columns, if every one is text, or else if any is."""
    # Asking the type, since a pandas frame also answers to the names of its columns.
    if not hasattr(type(X), "columns"):
        return None
    names = _labels(X)
    is_named = (all if every else any)(isinstance(name, str) for name in names)
    return names if names and is_named else None


def _labels(frame: Any) -> tuple[Any, ...]:
    columns = frame.column_names if hasattr(type(frame), "column_names") else frame.columns
    return tuple(columns.tolist() if hasattr(columns, "tolist") else columns)


def _matched(frame: Any, expected: tuple[str, ...], matching: Matching, owner: str) -> Any:
    labels = _labels(frame)
    names = tuple(map(str, labels))
    if names != expected and matching == "ordered":  # XGBoost joins the levels of a MultiIndex.
        names = tuple(" ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in labels)
    if names == expected:
        return frame
    if matching == "position":
        places = {respelled(name): place for place, name in enumerate(expected)}
        for place, name in enumerate(names):
            if places.get(respelled(name), place) != place:
                raise ValueError(
                    "Feature names must be in the same order as they were in fit: "
                    f"{name!r} is column {place} of X, but was column {places[respelled(name)]}."
                )
        return frame
    if matching == "name" and set(expected) <= set(names):
        by_name = dict(zip(names, labels, strict=True))
        wanted = [by_name[name] for name in expected]
        return frame.select(wanted) if hasattr(type(frame), "select") else frame[wanted]
    _check_names(names, expected, owner)
    return frame


def respelled(name: str) -> str:
    """As LightGBM stores it."""
    return re.sub(r"\s", "_", name)


def _check_names(names: tuple[str, ...] | None, expected: tuple[str, ...], owner: str) -> None:
    if names is None:
        warnings.warn(
            f"X does not have valid feature names, but {owner} was fitted with feature names",
            stacklevel=5,
        )
    elif names != expected:
        details = _bullets("unseen at fit time", set(names) - set(expected)) + _bullets(
            "seen at fit time, yet now missing", set(expected) - set(names)
        )
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            + (details or "Feature names must be in the same order as they were in fit.\n")
        )


def _bullets(kind: str, names: set[str]) -> str:
    shown = sorted(names)[:MAX_NAMES_SHOWN] + ["..."] * (len(names) > MAX_NAMES_SHOWN)
    return f"Feature names {kind}:\n" + "".join(f"- {name}\n" for name in shown) if names else ""
