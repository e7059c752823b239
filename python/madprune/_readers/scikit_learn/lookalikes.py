"""Unfitted models like a fitted one, to be trained where the source's own votes cannot tell."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.ensemble import BaggingClassifier, BaggingRegressor, HistGradientBoostingClassifier

from ..._model.ensemble import Ensemble, Member
from .read import ADABOOST
from .wrappers import final_step

MAX_TREES = 64
MAX_ROUNDS, MAX_LEAVES = 100, 63


def _tree_like(member: Member, width: int) -> Any:
    max_features = min(member.estimator.max_features_, width)
    tree = clone(member.estimator).set_params(max_features=max_features, monotonic_cst=None)
    if "categorical_features" in tree.get_params():  # They number the source's columns.
        tree.set_params(categorical_features=None)
    return tree.set_params(class_weight=None) if is_classifier(tree) else tree


def bagging_like(member: Member, n_trees: int, width: int, seed: int) -> Any:
    """Bagged trees like this one, for rows of `width` columns."""
    tree = _tree_like(member, width)
    bagging = BaggingClassifier if is_classifier(tree) else BaggingRegressor
    return bagging(tree, n_trees, random_state=seed)


def trainer_like(model: Any, ensemble: Ensemble, width: int) -> Any:
    """One that ranks rows about as well as the model."""
    first, n_trees = ensemble.members[0], len(ensemble.members)
    if ensemble.stage is not None:
        n_rounds = n_trees // (len(ensemble.stage.base) if len(ensemble.stage.base) > 2 else 1)
        return HistGradientBoostingClassifier(
            max_iter=int(np.clip(n_rounds, 1, MAX_ROUNDS)),
            max_leaf_nodes=int(np.clip((ensemble.n_nodes or 0) / n_trees / 2 + 0.5, 2, MAX_LEAVES)),
            l2_regularization=1,
            early_stopping=False,
            random_state=0,
        )
    if isinstance(final_step(model), ADABOOST):
        return clone(final_step(model)).set_params(
            estimator=_tree_like(first, width), random_state=0
        )
    return bagging_like(first, min(n_trees, MAX_TREES), width, 0)
