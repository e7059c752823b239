"""What a fitted model takes and gives: its columns, their categories, and its classes."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .._base.checks import Array
from .._model.preparation import Chain, Preparation
from .._model.signature import classes_of
from .._serving.composing import inputs_of
from .._serving.packed import PackedForest


def attribute(model: Any, name: str) -> Any:
    return getattr(model[0] if isinstance(model, list | tuple) else model, name, None)


def names_of(model: Any) -> list[str]:
    names = attribute(model, "feature_names_in_")
    return [] if names is None else list(names)


def known_classes(model: Any) -> Array | None:
    """Of a list of models, all of theirs."""
    if not isinstance(model, list | tuple):
        return classes_of(model)
    by_member: list[Any] = [classes_of(member) for member in model]
    return None if by_member[0] is None else np.unique(np.concatenate(by_member))


def needs_pandas(model: Any) -> bool:
    """A packed model does only to be told which of its columns hold categories."""
    if not isinstance(model, PackedForest):
        return True
    return any(
        e.column is None or not names_of(model) for e in model._model.preparation.encoders or ()
    )


def reading_of(model: Any, width: int) -> tuple[Sequence[Chain], dict[int, Any], Any]:
    """Its chains, a booster's own categories, and which other columns hold text (None: any may)."""
    if isinstance(model, PackedForest):
        encoders = model._model.preparation.encoders or ()
        if any(each.column is None for each in encoders):
            return [Chain(place) for place in range(width)], {}, None
        return inputs_of(model._model).chains, _own_categories(model._model.preparation), ()
    from .._readers.dispatch import describe
    from .._readers.scikit_learn import layers, read, steps

    before, core = steps.steps_before(model), layers.parts_of(model)[0].core
    chains, own = steps.chains_through(before, width), {}
    for each in (core, *getattr(core, "named_estimators_", {}).values()):
        if not (read.is_boosted(each) or isinstance(each, PackedForest)):
            continue
        with suppress(ValueError, IndexError):  # One that we cannot read may still predict.
            ensemble = describe(each)
            for column, categories in _own_categories(ensemble.preparation).items():
                chain = chains[column - ensemble.signature.n_features]
                if not (chain.categories or chain.operations):  # The steps pass it through.
                    own[chain.column] = categories
    return chains, own, None if before else getattr(core, "get_cat_feature_indices", tuple)()


def _own_categories(preparation: Preparation) -> dict[int, Any]:
    encoders = () if preparation.inputs else preparation.encoders or ()
    return {each.column: each.categories for each in encoders if each.column is not None}
