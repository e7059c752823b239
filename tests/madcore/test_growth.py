"""The grower, against a search of every split."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from madcore._compression.growth import MAX_BINS, Grower

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
N_BINS, RIDGE = np.array([5, 2, 6], dtype=np.int32), 0.5


def problem(rng, width, n_rows=200, categorical=False, direction=0):
    bins = rng.integers(N_BINS[:, None], size=(3, n_rows)).astype(np.uint8)
    pairs = np.stack([rng.normal(size=(n_rows, width)), 0.1 + rng.random((n_rows, width))], axis=1)
    kinds = np.array([False, False, categorical])
    return Grower(bins, N_BINS, kinds, np.full(3, direction, np.int8)), bins, pairs.astype("f4")


def leaf(width):
    return (
        np.full(1, -1),
        np.zeros(1, int),
        np.zeros((1, MAX_BINS), "u1"),
        np.zeros((1, width), "f4"),
    )


def improved(grower, trees, pairs, more_nodes, n_threads=1, rows=None):
    rows = np.arange(len(pairs), dtype=np.int32) if rows is None else rows
    options = {"ridge": RIDGE, "least_gain": 1e-4, "more_nodes": more_nodes, "n_threads": n_threads}
    sample = rows, pairs[rows], np.arange(3, dtype=np.int32)
    return grower.improve([(tree, *sample) for tree in trees], **options)


def walked(lefts, columns, sides, bins):
    nodes = np.zeros(bins.shape[1], dtype=int)
    while (rows := np.flatnonzero(lefts[nodes] >= 0)).size:
        at = nodes[rows]
        nodes[rows] = lefts[at] + 1 - sides[at, bins[columns[at], rows]]
    return nodes


def every_split(bins, categorical):
    """Which rows each sends left. The last bin is missing, and in no set."""
    for column, count in enumerate(N_BINS):
        if column == 2 and categorical:
            tables = ([*chosen, 0] for chosen in product([0, 1], repeat=count - 1))
        else:
            tables = (
                [*(np.arange(count - 1) < cut), side] for cut in range(1, count) for side in (0, 1)
            )
        yield from (np.array(table, dtype=bool)[bins[column]] for table in tables)


def gain(pairs, is_left):
    own = np.divide(*pairs.sum(axis=0, dtype=float))
    sides = (pairs[rows].sum(axis=0, dtype=float) for rows in (is_left, ~is_left))
    return sum(((g - h * own) ** 2 / (h + RIDGE)).sum() for g, h in sides)


@given(rng=seeds, width=st.sampled_from([1, 4]), direction=st.integers(-1, 1))
def test_a_new_split_is_the_best_there_is(rng, width, direction):
    direction *= width == 1
    grower, bins, pairs = problem(rng, width, direction=direction)

    def obeys(is_left):
        return (
            direction
            * (
                pairs[is_left, 0, 0].sum()
                - pairs[is_left, 1, 0].sum() * np.divide(*pairs.sum(axis=0))[0]
            )
            <= 0
        )

    ((*_, leaves),) = improved(grower, [leaf(width)], pairs, 2)
    best = max((gain(pairs, each) for each in every_split(bins, False) if obeys(each)), default=0)
    assert gain(pairs, leaves == 1) == pytest.approx(best, rel=1e-3, abs=2e-4)


@given(rng=seeds)
def test_a_set_of_categories_is_found(rng):
    grower, bins, pairs = problem(rng, 1, categorical=True)
    is_chosen = np.isin(bins[2], rng.choice(5, 2, replace=False))
    pairs[:, 0, 0] = pairs[:, 1, 0] * np.where(is_chosen, rng.choice([-3, 3]), 0)
    ((*_, leaves),) = improved(grower, [leaf(1)], pairs, 2)
    assert np.array_equal(leaves == 1, is_chosen)


@given(rng=seeds, width=st.sampled_from([1, 4]), categorical=st.booleans())
def test_splits_are_chosen_again_for_their_fixed_subtrees(rng, width, categorical):
    grower, bins, pairs = problem(rng, width, categorical=categorical)
    ((lefts, columns, sides, before),) = improved(grower, [leaf(width)], pairs, 10)
    values = rng.normal(size=(len(lefts), width)).astype("f4")
    ((*after, leaves),) = improved(grower, [(lefts, columns, sides, values)], pairs, 0)

    def losses(leaves):
        return (pairs[:, 1] * values[leaves] ** 2 - 2 * pairs[:, 0] * values[leaves]).sum(axis=1)

    forced = [sides.copy(), sides.copy()]
    forced[0][0], forced[1][0] = 1, 0
    left, right = (losses(walked(lefts, columns, each, bins)) for each in forced)
    best = min(np.where(each, left, right).sum() for each in every_split(bins, categorical))
    at_root = np.where(after[2][0, bins[after[1][0]]], left, right).sum()
    assert at_root == pytest.approx(min(best, losses(before).sum()), abs=1e-2)
    assert losses(leaves).sum() <= at_root + 1e-2


@given(rng=seeds, width=st.sampled_from([1, 4]), more_nodes=st.integers(0, 60))
def test_every_row_is_routed_and_threads_change_nothing(variant, rng, width, more_nodes):
    grower, bins, pairs = problem(rng, width, 600, categorical=True)
    ((*first, _),) = improved(grower, [leaf(width)], pairs, 8)
    trees = [(*first, rng.normal(size=(len(first[0]), width)).astype("f4")), leaf(width)]
    rows = np.flatnonzero(rng.random(600) < 0.7).astype(np.int32)
    threaded, serial = (improved(grower, trees, pairs, more_nodes, n, rows) for n in (variant, 1))
    for tree, (*arrays, leaves), alone in zip(trees, threaded, serial, strict=True):
        assert len(arrays[0]) <= len(tree[0]) + more_nodes
        assert np.array_equal(leaves, walked(*arrays, bins))
        assert np.array_equal(leaves, alone[-1])


def test_arrays_that_do_not_fit_are_refused():
    grower, bins, pairs = problem(np.random.default_rng(0), 1)
    with pytest.raises(ValueError, match="no row beyond"):
        Grower(bins + 1, N_BINS, np.zeros(3, bool), np.zeros(3, np.int8))
    with pytest.raises(ValueError, match="before its children"):
        improved(grower, [(np.zeros(1, int), *leaf(1)[1:])], pairs, 2)
    with pytest.raises(ValueError, match="padded"):
        improved(grower, [leaf(3)], pairs.repeat(3, axis=2), 2)
    with pytest.raises(ValueError, match="within the bins"):
        improved(grower, [leaf(1)], pairs, 2, rows=np.array([-1], np.int32))
