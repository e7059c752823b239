"""What every member of a pool said on every row, held as compactly as its source allows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from madcore._members.gather import add_rows, gather_rows
from madcore._selection.ordering import Tally
from madcore._voting.margin import sum_over_members

from .._base.blocks import row_blocks
from .._base.checks import Array, Floats
from .._base.threads import thread_count
from .labels import code_dtype
from .margin import voters
from .vote import soft_vote, uneven_weights

BLOCK_SCORES = 1 << 19
# Up to these numbers of classes, a pass over bits for each is the quicker way to tally.
MAX_COUNTED_BY_BITS = 16
MAX_WEIGHED_BY_BITS = 4


class Outputs(ABC):
    """Stands for an array of (members, rows, width) scores: probabilities, or one value."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int, int]: ...

    @property
    @abstractmethod
    def codes(self) -> Array:
        """(members, rows): the class with the highest score."""

    @abstractmethod
    def take(self, members: Any = slice(None), rows: Any = slice(None)) -> "Outputs": ...

    @abstractmethod
    def gather(self, members: Array, rows: Array) -> "Outputs":
        """A pool in which place j on row i is taken by member `members[j, i]` on `rows[i]`."""

    @abstractmethod
    def dense(self) -> Array:
        """The array itself. Take a block of rows first."""

    def blocks(self) -> Iterator[slice]:
        n_members, n_rows, width = self.shape
        return row_blocks(n_rows, n_members * width, BLOCK_SCORES)

    def mean(self, weights: Floats | None = None) -> Floats:
        """(rows, width): the members' weighted mean."""
        mean = np.empty(self.shape[1:])
        for rows in self.blocks():
            mean[rows] = soft_vote(self.take(rows=rows).dense(), weights)
        return mean

    def running_sums(self, members: Array, weights: Floats) -> Iterator[Floats]:
        """(rows, width) as each member joins. One array is updated in place."""
        sums = np.zeros(self.shape[1:])
        for member, weight in zip(members, weights, strict=True):
            sums += weight * self.take(slice(member, member + 1)).dense()[0]
            yield sums

    def score_of(self, codes: Array) -> Array:
        """(members, rows): the score given to one class a row."""
        scores = np.empty(self.shape[:2])
        for rows in self.blocks():
            block = self.take(rows=rows).dense()
            scores[:, rows] = block[:, np.arange(block.shape[1]), codes[rows]]
        return scores


@dataclass(frozen=True, eq=False)
class Labels(Outputs):
    """Hard votes, which are one-hot as scores."""

    votes: Array
    n_classes: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.votes), self.votes.shape[1], self.n_classes

    @property
    def codes(self) -> Array:
        return self.votes

    def take(self, members: Any = slice(None), rows: Any = slice(None)) -> "Labels":
        return Labels(cut(self.votes, members, rows), self.n_classes)

    def gather(self, members: Array, rows: Array) -> "Labels":
        return Labels(_pairs(self.votes, members, rows), self.n_classes)

    def dense(self) -> Array:
        return (self.votes[..., None] == np.arange(self.n_classes)).astype(np.float64)

    def mean(self, weights: Floats | None = None) -> Floats:
        return self.tallies(weights) / (len(self.votes) if weights is None else weights.sum())

    def tallies(self, weights: Floats | None = None) -> Floats:
        """(rows, classes): the weight of the votes."""
        if self.n_classes > (MAX_COUNTED_BY_BITS if weights is None else MAX_WEIGHED_BY_BITS):
            tally = Tally(self.votes, self.votes[0], self.n_classes)
            tally.add(np.arange(len(self.votes)), weights, thread_count(self.votes.size))
            return tally.tallies
        by_class = np.empty((self.n_classes, self.votes.shape[1]))
        for code, sums in enumerate(by_class):
            bits = voters(self.votes, code)
            sum_over_members(bits, weights, sums, thread_count(bits.size * 4))
        return np.ascontiguousarray(by_class.T)

    def running_sums(self, members: Array, weights: Floats) -> Iterator[Floats]:
        sums = np.zeros(self.shape[1:])
        starts = np.arange(len(sums)) * self.n_classes
        for member, weight in zip(members, weights, strict=True):
            sums.ravel()[starts + self.votes[member]] += weight
            yield sums

    def score_of(self, codes: Array) -> Array:
        return (self.votes == codes).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Scores(Outputs):
    array: Array

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.array.shape[0], self.array.shape[1], self.array.shape[2]

    @cached_property
    def codes(self) -> Array:
        codes = np.empty(self.shape[:2], dtype=code_dtype(self.shape[2]))
        for rows in self.blocks():
            block = self.array[:, rows]
            # `argmax` is slow on short rows.
            binary = self.shape[2] == 2
            codes[:, rows] = block[..., 1] > block[..., 0] if binary else block.argmax(axis=2)
        return codes

    def take(self, members: Any = slice(None), rows: Any = slice(None)) -> "Scores":
        return Scores(cut(self.array, members, rows))

    def gather(self, members: Array, rows: Array) -> "Scores":
        return Scores(self.array[members, rows])

    def dense(self) -> Array:
        return self.array


@dataclass(frozen=True, eq=False)
class Leaves(Outputs):
    """Trees' outputs: each (member, row) names a row of a table of leaf values."""

    index: Array
    table: Floats

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.index), self.index.shape[1], self.table.shape[1]

    @cached_property
    def codes(self) -> Array:
        winners = self.table.argmax(axis=1).astype(code_dtype(self.shape[2]))
        return np.stack([winners.take(member) for member in self.index])

    def take(self, members: Any = slice(None), rows: Any = slice(None)) -> "Leaves":
        return Leaves(cut(self.index, members, rows), self.table)

    def gather(self, members: Array, rows: Array) -> "Leaves":
        return Leaves(_pairs(self.index, members, rows), self.table)

    def dense(self) -> Array:
        scores = np.empty(self.shape)
        gather_rows(self.table, self.index, scores, thread_count(scores.size))
        return scores

    def mean(self, weights: Floats | None = None) -> Floats:
        shares = uneven_weights(weights, len(self.index))
        shares, sums = (
            np.ones(len(self.index)) if shares is None else shares,
            np.zeros(self.shape[1:]),
        )
        add_rows(self.table, self.index, shares, sums, thread_count(len(shares) * sums.size))
        return sums / shares.cumsum()[-1]  # Summed in order, as `soft_vote` does.

    def score_of(self, codes: Array) -> Array:
        return np.stack([self.table[member, codes] for member in self.index])


def _pairs(array: Array, members: Array, rows: Array) -> Array:
    """`array[members, rows]`, several times as fast."""
    return array.take(members * array.shape[1] + rows)


def cut(array: Array, members: Any, rows: Any) -> Array:
    """`array[members][:, rows]`, with each member's rows still side by side."""
    if isinstance(rows, slice):
        return array[members, rows]
    part = array[members]
    # `take` is the faster, but would first copy all of an array that is not contiguous.
    return (
        part.take(rows, axis=1) if part.flags.c_contiguous else np.ascontiguousarray(part[:, rows])
    )
