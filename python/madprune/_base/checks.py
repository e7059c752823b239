"""Argument checks that need only NumPy."""

import math
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from madcore._voting.labels import total_and_least

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Kind = TypeVar("Kind", bound=type)

MAX_MEMBERS = 1 << 24
# Methods that compare every pair of members hold a matrix of 8 bytes a pair: 3 GiB here.
MAX_PAIRED_MEMBERS = 20_000


def contiguous(array: Array, dtype: Any = None) -> Array:
    """As a kernel's `::1` memoryview needs it; copied only if it is not so already."""
    return np.require(array, dtype, ["C", "A"])


def check_pool_size(n_members: int, name: str, limit: int = MAX_MEMBERS) -> None:
    if n_members == 0:
        raise ValueError(f"{name} has no members: the pool is empty")
    if n_members > limit:
        raise ValueError(f"{name} has {n_members:,} members, but the limit is {limit:,}")


def check_paired_pool(n_members: Any, name: str) -> None:
    check_pool_size(check_count(n_members, name), name, MAX_PAIRED_MEMBERS)


def check_weights(weights: ArrayLike, length: int, name: str) -> Floats:
    """One finite, nonnegative weight for each of `length` things, not all zero."""
    try:
        checked = np.asarray(weights, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers: {error}") from None
    if checked.shape != (length,):
        raise ValueError(f"{name} must have shape ({length},), not {checked.shape}")
    checked = contiguous(checked)
    total, least = total_and_least(checked)
    if not math.isfinite(total):
        raise ValueError(f"{name} must be finite, without NaN, and have a finite sum")
    if least < 0:
        raise ValueError(f"{name} must not be negative")
    if total == 0:
        raise ValueError(f"{name} must contain at least one non-zero weight, but all are zero")
    return checked


def check_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> Floats | None:
    return None if sample_weight is None else check_weights(sample_weight, n_rows, "sample_weight")


def check_count(value: Any, name: str, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}")
    return int(value)


def check_nonnegative(value: Any, name: str) -> float:
    if not isinstance(value, int | float | np.integer | np.floating) or not 0 <= value < np.inf:
        raise ValueError(f"{name} must be a finite number of at least 0, not {value!r}")
    return float(value)


def check_choice(value: Any, name: str, choices: Any) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def public(kind: Kind) -> Kind:
    """Pickle a class as `madprune.NAME`, so that stored models outlive our private layout."""
    kind.__module__ = "madprune"
    return kind
