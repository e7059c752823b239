"""Searches that turn a criterion into a path through the sizes. Ties go to the lowest index."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from madcore._selection.search import TIE as TIE
from madcore._selection.search import MeanSquareCosts
from madcore._selection.search import lowest as lowest

from .._base.checks import Array, Floats, Indices
from .budget import Budget


@dataclass(frozen=True)
class Request:
    """What a caller asks of a method."""

    size: int
    # The members' weights in their source's vote. Methods that model that vote use them.
    member_weights: Floats
    random_state: Any = None
    # Only if it has a limit.
    budget: Budget | None = None

    def up_to(self, size: int | None) -> "Request":
        if size is None or size >= self.size:
            return self
        return replace(self, size=size)


@dataclass(frozen=True)
class Ordering:
    """Members in the order chosen. `weights` is None where they keep their own."""

    indices: Indices
    weights: Floats | None = None

    def weights_in(self, request: Request) -> Floats:
        return request.member_weights[self.indices] if self.weights is None else self.weights

    def first(self, size: int | None) -> "Ordering":
        return self.take(slice(size))

    def take(self, places: Any) -> "Ordering":
        weights = None if self.weights is None else self.weights[places]
        return Ordering(self.indices[places], weights)


def ranking(costs: Floats) -> Indices:
    """Places from the lowest cost up."""
    order = np.argsort(costs, kind="stable")
    steps = np.diff(costs[order], prepend=costs[order[0]]) > TIE * np.abs(costs).max()
    return order[np.lexsort((order, steps.cumsum()))]


def rank(costs: Floats, request: Request) -> Ordering:
    return Ordering(ranking(costs)[: request.size])


def greedy(
    n_members: int, size: int, pick: Callable[[Array], int], join: Callable[[int], object]
) -> Indices:
    """`pick` gets a mask of the members left; `join` updates the criterion with its choice."""
    left = np.ones(n_members, dtype=bool)
    chosen = np.empty(size, dtype=np.intp)
    for step in range(size):
        chosen[step] = member = pick(left)
        left[member] = False
        join(member)
    return chosen


def backfit(chosen: Indices, n_members: int, objective: Any) -> Array:
    """Swap chosen members for strictly better ones, in place. Returns a mask of the rest."""
    left = np.ones(n_members, dtype=bool)
    left[chosen] = False
    place = unchanged = 0
    while unchanged < len(chosen) and left.any():
        current = chosen[place]
        objective.leave(current)
        values = objective.costs()
        best = lowest(values, left)
        if values[best] < values[current] - TIE * np.abs(values).max():
            chosen[place], left[current], left[best], unchanged = best, True, False, 0
        objective.join(chosen[place])
        place, unchanged = (place + 1) % len(chosen), unchanged + 1
    return left


class MeanSquare(MeanSquareCosts):
    def search(self, size: int, swaps: bool = False) -> Ordering:
        chosen = np.empty(size, dtype=np.intp)
        self.join_best(chosen)
        if swaps:
            backfit(chosen, self.n_members, self)
        return Ordering(chosen)
