"""What the steps before a model do with the caller's columns."""

from typing import Any

import numpy as np

from ..._base.checks import Indices
from ..._model.ensemble import Ensemble
from ..._model.preparation import Chain
from .layers import parts_of
from .tracing import Raw
from .transformers import trace


def steps_before(model: Any) -> list[Any]:
    """The steps that rows pass through before they reach the members."""
    if isinstance(model, list | tuple):
        return steps_before(model[0])
    part = parts_of(model)[0]
    if (ensemble := getattr(part.core, "ensemble_", None)) is not None:
        return [
            *part.steps,
            *(ensemble.transformers or steps_before(ensemble.members[0].estimator)),
        ]
    # A voting or stacking ensemble's members may each be a Pipeline.
    members = getattr(part.core, "named_estimators_", {}).values()
    return [*part.steps, *next(filter(None, map(steps_before, members)), [])]


def chains_through(steps: list[Any], width: int) -> list[Chain]:
    """As far as they can be followed: enough to tell which columns are read, and as what."""
    traced = trace(steps, width, is_lenient=True)
    return [
        *traced.unused,
        *(
            each.as_unread() if isinstance(each, Raw) else each.chain
            for each in traced.table.columns
        ),
    ]


def _chains_of(ensemble: Ensemble) -> list[Chain] | None:
    """One for each of the members' columns."""
    try:
        traced = trace(ensemble.transformers, ensemble.signature.n_features)
    except ValueError:  # A step that we cannot see through.
        return None
    chains = [Chain(c.column) if isinstance(c, Raw) else c.chain for c in traced.table.columns]
    return chains if len(chains) == ensemble.signature.n_features else None


def origins_of(ensemble: Ensemble) -> Indices | None:
    """For each of the members' columns, the caller's that it is made from, if we can tell."""
    chains = _chains_of(ensemble)
    return None if chains is None else np.array([chain.column for chain in chains])


def ties_of(ensemble: Ensemble) -> Indices | None:
    """For each of the members' columns, the caller's column if a row must take that whole, or -1.

    A category can be copied from another row, but neither blended nor split up.
    """
    chains = _chains_of(ensemble) if ensemble.transformers else None
    if chains is None:
        return None
    columns = np.array([chain.column for chain in chains])
    is_coded = [any(each.name in ("take", "bin") for each in chain.operations) for chain in chains]
    return np.where(np.array(is_coded) | (np.bincount(columns)[columns] > 1), columns, -1)
