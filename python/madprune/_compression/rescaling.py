"""Fit a scale of probabilities into the leaves, so that the result stays a plain sum."""

from copy import copy

import numpy as np

from .._scoring.likeness import sharpen
from .additive import Additive
from .scale import Scale
from .tuning import best_power

MAX_SWEEPS = 5
TIE_WEIGHT = 50
# A booster of a few short steps is far less sure than it could be.
MAX_FACTOR, MAX_CALIBRATING_FACTOR = 4, 1000


def rescaled(model: Additive, scale: Scale) -> Additive:
    """A copy whose probabilities are on this scale. One factor on the logits does most of it."""
    if scale.wanted.shape[1] == 1:
        return model
    probes, width = slice(-len(scale.wanted), None), len(model.base)
    own = model.probabilities(probes)
    most = MAX_FACTOR if scale.by_rank else MAX_CALIBRATING_FACTOR
    new = model.sharpened(best_power(lambda p: scale.distance(sharpen(own, p)), 1e-5, most)[0])
    # Rows where two classes nearly tie count for more, so that the labels stay as they are.
    second, first = np.partition(model.probabilities(), -2)[:, -2:].T
    weights = model.weights * (1 + TIE_WEIGHT * (second / first) ** 2).astype(np.float32)
    new.aim(new.answers, new.targets, weights)
    for _ in range(MAX_SWEEPS):
        own = new.probabilities(probes)
        if scale.is_met(own):
            break
        new.targets[:, :width] = scale.apply(own, new.probabilities())[:, -width:]
        for slot, tree in enumerate(new.trees):
            # From values of zero, so that the ridge holds back the change and not the tree.
            change = copy(tree)
            change.values = np.zeros_like(tree.values)
            new.put(slot, tree, tree.splits, new.sums(change, [change])[0], start=tree.values)
    return new
