"""From a scikit-learn model to an Ensemble."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble as ensembles
from sklearn.base import is_classifier, is_regressor
from sklearn.ensemble._forest import ForestClassifier, ForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from ..._base.checks import Array, Indices, check_weights
from ..._model.ensemble import Ensemble, Rule
from ..._model.signature import Signature, classes_of
from .trees import TREE_TYPES, VOTING, as_member, has_categories
from .wrappers import (
    final_step,
    has_own_threshold,
    preceding_steps,
    pruned_whole,
    refuse_overrides,
    unfreeze,
    without_samplers,
)

# Their base classes, since scikit-learn-intelex's patch puts its own forests under the usual names.
FORESTS = (ForestClassifier, ForestRegressor)
BAGGING = (ensembles.BaggingClassifier, ensembles.BaggingRegressor)
ADABOOST = (ensembles.AdaBoostClassifier, ensembles.AdaBoostRegressor)
GRADIENT_BOOSTING = (
    ensembles.GradientBoostingClassifier,
    ensembles.GradientBoostingRegressor,
    ensembles.HistGradientBoostingClassifier,
    ensembles.HistGradientBoostingRegressor,
)
BOOSTING_PACKAGES = ("lightgbm", "xgboost", "catboost")
STACKING = (ensembles.StackingClassifier, ensembles.StackingRegressor)


def classifies(model: Any) -> bool:
    """Whether a fitted model, or the first of a list, has classes."""
    listed = model if isinstance(model, list | tuple) else [model]
    return any(classes_of(final_step(first)) is not None for first in listed[:1])


def as_ensemble(model: Any, names: tuple[str, ...] | None = None) -> Ensemble:
    """Describe a fitted ensemble, a single tree or a list of fitted models, sharing its members.

    `names` are the columns on offer, from which each model of a list takes its own.
    """
    model = unfreeze(model)
    if isinstance(model, list | tuple):
        return _from_list([unfreeze(estimator) for estimator in model], names)
    if isinstance(model, Pipeline):
        return _from_pipeline(model)
    if pruned_whole(model) is not None:
        return as_ensemble(pruned_whole(model))
    refuse_unsupported(model)
    check_is_fitted(model)
    refuse_overrides(model)
    if isinstance(getattr(model, "ensemble_", None), Ensemble):
        return model.ensemble_
    if type(model) in TREE_TYPES:
        alone = _from_list([model])
        signature = replace(alone.signature, allows_nan=_allows_nan(model))
        return replace(alone, signature=signature, raw_input=has_categories(model))
    if has_categories(model):
        raise ValueError(
            f"a {type(model).__name__} with categorical splits is not supported: "
            "encode the categories as numbers"
        )
    _refuse_many_outputs(model)
    classes = model.classes_ if is_classifier(model) else None
    estimators = list(model.estimators_)
    # AdaBoost's members, and frozen ones, learn the labels; all others learn their codes.
    members = [
        as_member(
            without_samplers(unfreeze(estimator)),
            _class_codes(
                estimator,
                classes,
                isinstance(model, ADABOOST) or isinstance(estimator, FrozenEstimator),
            ),
            _columns(model, index),
        )
        for index, estimator in enumerate(estimators)
    ]
    allows_nan = isinstance(model, VOTING) or _allows_nan(model)
    return Ensemble(
        members,
        check_weights(_weights(model), len(members), "the ensemble's weights"),
        _rule(model),
        Signature(
            int(getattr(model, "n_features_in_", 0)),
            classes,
            _feature_names(model, names),
            allows_nan,
        ),
        raw_input=isinstance(model, VOTING),
        is_bagged=isinstance(model, FORESTS + BAGGING),
    )


def member_names(model: Any) -> tuple[str, ...] | None:
    """Those that a voting ensemble gives to the members that it has not dropped."""
    model = final_step(model)
    if not isinstance(model, VOTING):
        return None
    return tuple(name for name, member in model.estimators if member != "drop")


def is_ours(model: Any) -> bool:
    """By its module, since madprune's estimators are built on this one."""
    return any(kind.__module__ == "madprune" for kind in type(model).__mro__)


def is_boosted(model: Any) -> bool:
    """Whether this is a sum of trees, or the path of one, perhaps at the end of a Pipeline."""
    model = final_step(model)
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    return (
        isinstance(model, (*GRADIENT_BOOSTING, str, os.PathLike))
        or not packages.isdisjoint(BOOSTING_PACKAGES)
        or (is_ours(model) and getattr(vars(model).get("ensemble_"), "rule", None) == "sum")
    )


def is_supported(model: Any) -> bool:
    return (
        isinstance(model, FORESTS + BAGGING + ADABOOST + VOTING)
        or type(model) in TREE_TYPES
        or (is_ours(model) and hasattr(model, "estimator"))
    )


def refuse_unsupported(model: Any) -> None:
    """Raise ValueError, with the reason, unless this is a kind of model that we can take apart."""
    name = type(model).__name__
    if is_boosted(model) and not is_ours(model):
        raise ValueError(
            f"{name} is not supported here: this takes ensembles whose members vote, but in "
            "gradient boosting each tree corrects the ones before it. "
            "`prune`, `pack` and `compress` take it"
        )
    if isinstance(model, STACKING):
        raise ValueError(
            f"{name} is not supported: its final estimator needs an input from every member, "
            "so none can be dropped"
        )
    if not is_supported(model):
        raise ValueError(
            f"{name} is not supported: pass a tree, a forest, a bagging, AdaBoost or voting "
            "ensemble, or a list of fitted estimators"
        )


def _from_pipeline(pipeline: Pipeline) -> Ensemble:
    refuse_overrides(pipeline)
    ensemble = as_ensemble(pipeline[-1])
    return replace(ensemble, transformers=(*preceding_steps(pipeline), *ensemble.transformers))


def _from_list(estimators: list[Any], offered: tuple[str, ...] | None = None) -> Ensemble:
    if not estimators:
        raise ValueError("model is an empty list: there are no members")
    classes = None
    rule: Rule = "mean"
    if not all(hasattr(e, "fit") and hasattr(e, "get_params") for e in estimators):
        raise ValueError("model must be a list of fitted scikit-learn estimators")
    for estimator in estimators:
        check_is_fitted(estimator)
        _refuse_many_outputs(estimator)
    if all(map(is_classifier, estimators)):
        if len({np.asarray(e.classes_.tolist()).dtype.kind in "US" for e in estimators}) > 1:
            raise ValueError("model mixes classifiers of text labels with ones of numbers")
        classes = np.unique(np.concatenate([estimator.classes_ for estimator in estimators]))
        # A mean of probabilities would pass over a member's own threshold.
        averages = all(hasattr(e, "predict_proba") and not has_own_threshold(e) for e in estimators)
        rule = "soft" if averages else "hard"
    elif not all(map(is_regressor, estimators)):
        raise ValueError("model must hold only classifiers or only regressors")
    widths = {getattr(estimator, "n_features_in_", 0) or 0 for estimator in estimators} - {0}
    own_names = [_feature_names(estimator, offered) for estimator in estimators]
    names = set(own_names) - {None}
    members = [as_member(e, _class_codes(e, classes, True)) for e in estimators]
    if offered and len(names) > 1 and all(own and {*own} <= {*offered} for own in own_names):
        places = {name: place for place, name in enumerate(offered)}
        members = [
            replace(member, columns=np.array([places[name] for name in own or ()]))
            for member, own in zip(members, own_names, strict=True)
        ]
        widths, names = {len(offered)}, {offered}
    if len(widths) > 1 or len(names) > 1:
        raise ValueError(
            "the models in the list were fitted on different columns; fit each on a DataFrame, "
            "and pass one that has the columns of all"
        )
    signature = Signature(int(next(iter(widths), 0)), classes, next(iter(names), None))
    return Ensemble(members, np.ones(len(members)), rule, signature, raw_input=True)


def _refuse_many_outputs(model: Any) -> None:
    first = model.estimators_[0] if isinstance(model, BAGGING) else model
    if not isinstance(getattr(model, "classes_", None), list) and (
        not isinstance(first, FORESTS + TREE_TYPES) or first.n_outputs_ == 1
    ):
        return
    raise ValueError(f"multi-output models are not supported: {type(model).__name__} has several")


def _class_codes(estimator: Any, classes: Array | None, learnt_labels: bool) -> Indices | None:
    if classes is None:
        return None
    if learnt_labels:
        return np.searchsorted(classes, estimator.classes_)
    return np.asarray(estimator.classes_).astype(np.intp)


def _columns(model: Any, index: int) -> Indices | None:
    if not isinstance(model, BAGGING):
        return None
    columns = np.asarray(model.estimators_features_[index], dtype=np.intp)
    # Bagging trains on X as it stands when it draws every column once, but predicts on
    # X[:, columns] regardless; the two agree because that draw is then in order.
    return None if np.array_equal(columns, np.arange(model.n_features_in_)) else columns


def _weights(model: Any) -> Any:
    if isinstance(model, ADABOOST):  # Zero-padded after an early stop.
        return model.estimator_weights_[: len(model.estimators_)]
    if isinstance(model, VOTING) and model.weights is not None:
        pairs = zip(model.estimators, model.weights, strict=True)
        return [weight for (_, estimator), weight in pairs if estimator != "drop"]
    return np.ones(len(model.estimators_))


def _rule(model: Any) -> Rule:
    if not is_classifier(model):
        return "median" if isinstance(model, ADABOOST) else "mean"
    if isinstance(model, ADABOOST):
        return "samme"
    if isinstance(model, VOTING):
        return model.voting
    return "soft" if hasattr(model.estimators_[0], "predict_proba") else "hard"


def _allows_nan(model: Any) -> bool:
    return bool(get_tags(model).input_tags.allow_nan)


def _feature_names(model: Any, offered: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """As the caller spells them: LightGBM, and a vote that it is part of, turn spaces into _."""
    names = getattr(model, "feature_names_in_", None)
    if names is None:
        # CatBoost's own attribute numbers the columns of an array.
        names = getattr(model, "feature_names_", None)
        if not names or names == list(map(str, range(len(names)))):
            return None
    if isinstance(model, FORESTS + BAGGING + ADABOOST + TREE_TYPES):
        return tuple(names)
    spellings = {name.replace(" ", "_"): name for name in offered or ()}
    spellings |= {name: name for name in offered or ()}
    return tuple(spellings.get(name, name) for name in names)
