"""The search for a size. Few sizes are tried, so few get the chance to pass by luck."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import TypeVar

from .settings import Settings

Size = TypeVar("Size")


def least(sizes: Sequence[Size], will_do: Callable[[Size], bool]) -> Size | None:
    place = bisect_left(sizes, True, key=will_do)
    return sizes[place] if place < len(sizes) else None


def least_within_loss(
    sizes: Sequence[Size],
    meets_limit: Callable[[Size | None], bool],
    keeps_classes: Callable[[Size], bool],
    settings: Settings,
    *,
    is_limited: bool,
) -> Size | None:
    """The least that meets `max_loss` and keeps every class. None stands for the most allowed.

    That is all of the members, unless it `is_limited`. A hard limit may cost a class.
    """
    size = least(sizes, lambda size: meets_limit(size) and keeps_classes(size))
    if size is not None or not is_limited or meets_limit(None):
        return size
    limits = {"n_members": settings.n_members, "max_cost": settings.max_cost}
    given = " and ".join(f"{name}={limit}" for name, limit in limits.items() if limit is not None)
    raise ValueError(
        f"the evidence supports max_loss={settings.max_loss} for no model within {given}; "
        "raise one of them"
    )
