"""The compact forms that a model's parts take in its file, each with its inverse."""

import math

import numpy as np

from .._base.checks import Array, Floats
from .._base.runs import owners, starts_of
from .._model.tree import Sets
from .flat import FlatForest, narrowed

# With fewer repeats of a threshold than this, a table of them saves less than its own entry costs.
MIN_REPEATS = 200


def narrowest_exact(numbers: Floats) -> tuple[Array, float]:
    """The narrowest array, and the power of two, whose product is exactly these numbers."""
    exponent = math.frexp(max(numbers.max(), -numbers.min()))[1]
    for dtype, step in [
        (np.int8, math.ldexp(1, exponent - 7)),
        (np.int16, math.ldexp(1, exponent - 15)),
        (np.float16, 1.0),
        (np.float32, 1.0),
    ]:
        with np.errstate(all="ignore"):
            narrow = (numbers / step).astype(dtype)
        if np.array_equal(widened(narrow, step), numbers):
            return narrow, step
    return numbers, 1.0


def widened(narrow: Array, step: float) -> Floats:
    with np.errstate(all="ignore"):  # FlatForest refuses what is not finite.
        return np.multiply(narrow, float(step), dtype=np.float64, order="C")


def mark_first_uses(leaves: Array) -> Array:
    """0 for the first use of the next row of values, otherwise 1 + the row.

    Leaves that are all distinct then compress to almost nothing.
    """
    marks = leaves.astype(np.int64) + 1
    is_first = np.diff(np.maximum.accumulate(marks), prepend=0) > 0
    if marks.max() == np.count_nonzero(is_first):
        marks[is_first] = 0
    return narrowed(marks)


def resolve_first_uses(marks: Array) -> Array:
    is_first = marks == 0
    return narrowed(np.where(is_first, np.cumsum(is_first, dtype=np.uint32), marks) - 1)


def shared_thresholds(model: FlatForest) -> dict[str, Array]:
    """Each feature's distinct thresholds in turn, and each split's place among its feature's."""
    features = _features(model.nodes)
    distinct, numbers = np.unique(model.thresholds, return_inverse=True)
    pairs, places = np.unique(features << 32 | numbers, return_inverse=True)
    if len(places) - len(pairs) < max(MIN_REPEATS, len(pairs)):
        return {}
    places -= np.searchsorted(pairs, features << 32)
    return {"cuts": distinct[pairs % 2**32], "thresholds": narrowed(places)}


def thresholds_from(cuts: Array, places: Array, nodes: Array) -> Array:
    features, numbers = np.unique(_features(nodes), return_inverse=True)
    if places.shape != numbers.shape or places.max(initial=0) >= len(cuts):
        raise ValueError("there must be one threshold for each split, from the table of cuts")
    places, counts = places.astype(np.intp), np.zeros(len(features), dtype=np.intp)
    np.maximum.at(counts, numbers, places + 1)
    if cuts.shape != (counts.sum(),):
        raise ValueError("the table of cuts does not match the thresholds")
    return cuts[starts_of(counts)[numbers] + places]


def _features(nodes: Array) -> Array:
    return (nodes[nodes != 0].astype(np.int64) - 1) >> 1


def gaps_of(sets: Sets) -> Array:
    """(bytes, members): the codes passed over before each. High bytes deflate best apart."""
    is_first = np.diff(owners(sets.sizes), prepend=-1) > 0
    gaps = narrowed(np.where(is_first, sets.codes, np.diff(sets.codes, prepend=0) - 1))
    return np.array([gaps >> 8 * place for place in range(gaps.itemsize)]).astype(np.uint8)


def sets_from(sizes: Array, planes: Array) -> Sets:
    if planes.dtype != np.uint8 or planes.ndim != 2 or not 0 < len(planes) <= 4:
        raise ValueError("set_gaps must be one to four rows of bytes")
    gaps = 256 ** np.arange(len(planes), dtype=np.int64) @ planes
    if sizes.ndim != 1 or sizes.max(initial=0) > len(gaps) or sizes.sum() != len(gaps):
        raise ValueError("set_sizes does not match set_gaps")
    sizes, ends = sizes.astype(np.int64), np.append(0, np.cumsum(gaps + 1))
    return Sets(sizes, ends[1:] - ends[starts_of(sizes)].repeat(sizes) - 1)
