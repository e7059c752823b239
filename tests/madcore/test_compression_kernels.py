import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from madcore._compression import refit, synthesis, trim
from madcore._compression.refit import Loss
from madprune._compression.synthesis import Synthesizer, find_partners, with_few_values

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
problems = st.sampled_from(
    [
        (Loss.SQUARED, 1),
        (Loss.SQUARED, 4),
        (Loss.LOGISTIC, 1),
        (Loss.SOFTMAX, 4),
        (Loss.SOFTMAX, 28),
    ]
)


def floats(rng, *shape):
    return rng.random(shape, dtype=np.float32) + np.float32(0.01)


def random_tree(rng, n_splits):
    parents, leaves = [0], [0]
    for _ in range(n_splits):
        parents += [leaves.pop(rng.integers(len(leaves)))] * 2
        leaves += [len(parents) - 2, len(parents) - 1]
    return np.array(parents, dtype=np.int32)


def ancestry(parents):
    """[a, b] is whether b is a or above it."""
    above = np.eye(len(parents), dtype=bool)
    for node in range(1, len(parents)):
        above[node] |= above[parents[node]]
    return above


def trimmings(parents):
    """Every set of splits that holds the parents of its members."""
    splits = np.unique(parents[1:])
    for chosen in itertools.product([False, True], repeat=len(splits)):
        mask = np.zeros(len(parents), dtype=bool)
        mask[splits] = chosen
        if mask[parents[mask]].all():
            yield mask


@given(rng=seeds, problem=problems, n_rows=st.integers(1, 1500))
def test_pairs_and_leaf_sums(variant, rng, problem, n_rows):
    loss, width = problem
    present, rival = rng.integers(7, size=(2, n_rows), dtype=np.int32)
    answers, targets = floats(rng, 2, n_rows, width)
    weights, values = floats(rng, n_rows), floats(rng, 7, width)
    p = {
        Loss.SQUARED: answers,
        Loss.LOGISTIC: answers / (1 + answers),
        Loss.SOFTMAX: answers / answers.sum(axis=1, keepdims=True),
    }[loss]
    hessian = np.maximum(p * (1 - p), abs(targets - p) / 3)
    hessian = (np.ones_like(p) if loss == Loss.SQUARED else hessian) / 0.5
    pairs = np.stack([targets - p + hessian * values[present], hessian], axis=1)
    pairs *= weights[:, None, None]
    threaded, serial = (refit.Residuals(loss, answers, targets, weights, n) for n in (variant, 1))
    arguments = present, values, 0.5, [(rival, 9), (present, 7)]
    found = threaded.leaf_sums(*arguments)
    for (leaves, count), sums, alone in zip(
        arguments[3], found, serial.leaf_sums(*arguments), strict=True
    ):
        expected = np.zeros((count, 2, width))
        np.add.at(expected, leaves, pairs)
        np.testing.assert_allclose(sums, expected, rtol=1e-4, atol=1e-4)
        assert np.array_equal(sums, alone)
    rows, factors = rng.integers(n_rows, size=9, dtype=np.int32), floats(rng, 9)
    some = threaded.pairs(present, values, 0.5, rows, factors)
    np.testing.assert_allclose(some, pairs[rows] * factors[:, None, None], rtol=1e-4, atol=1e-6)


@given(rng=seeds, problem=problems, n_rows=st.integers(1, 100))
def test_move(variant, rng, problem, n_rows):
    loss, width = problem
    leaves = rng.integers(7, size=n_rows, dtype=np.int32)
    answers, changes = floats(rng, n_rows, width), floats(rng, 7, width)
    expected = answers + changes[leaves] if loss == Loss.SQUARED else answers * changes[leaves]
    refit.Residuals(loss, answers, answers, floats(rng, n_rows), variant).move(leaves, changes)
    np.testing.assert_array_equal(answers, expected)


@given(rng=seeds, n_splits=st.integers(0, 12), width=st.integers(1, 9))
def test_subtree_sums_and_split_gains(rng, n_splits, width):
    parents = random_tree(rng, n_splits)
    sums = floats(rng, len(parents), 2, width)
    gradient, hessian = ancestry(parents).T @ sums.transpose(1, 0, 2)
    trim.subtree_sums(parents, sums)
    np.testing.assert_allclose(sums, np.stack([gradient, hessian], axis=1), rtol=1e-5)

    def objective(node, value):
        return hessian[node] @ value**2 - 2 * gradient[node] @ value

    best, expected = {0: gradient[0] / (hessian[0] + 2)}, np.zeros(len(parents))
    for node, parent in list(enumerate(parents))[1:]:
        best[node] = (gradient[node] + 2 * best[parent]) / (hessian[node] + 2)
        after = objective(node, best[node]) + 2 * np.sum((best[node] - best[parent]) ** 2)
        expected[parent] += objective(node, best[parent]) - after
    np.testing.assert_allclose(trim.split_gains(parents, sums, 2), expected, atol=1e-4)


@given(rng=seeds, n_splits=st.integers(0, 8))
def test_prices_give_the_best_trimming_at_every_cost(rng, n_splits):
    parents = random_tree(rng, n_splits)
    gains = np.isin(np.arange(len(parents)), parents[1:]) * rng.integers(6, size=len(parents)) * 1.0
    costs = rng.choice([1, 1, 2.5], len(parents))
    prices, options = trim.split_prices(parents, gains, costs), list(trimmings(parents))
    assert (prices <= prices[parents]).all()
    for price in np.arange(0, 6, 0.25):
        best = max((gains - price * costs) @ mask for mask in options)
        assert (gains - price * costs) @ (prices > price) == pytest.approx(best)


@given(rng=seeds, n_splits=st.integers(0, 8), width=st.integers(1, 9))
def test_solve_values_is_ridge_regression_on_the_paths(rng, n_splits, width):
    parents = random_tree(rng, n_splits)
    options = list(trimmings(parents))
    splits = options[rng.integers(len(options))]
    sums = floats(rng, len(parents), 2, width)
    kept = splits[parents] | (np.arange(len(parents)) == 0)
    paths = ancestry(parents)[:, kept].astype(float)
    is_leaf = kept & ~splits
    values = trim.solve_values(parents, splits, sums, 0.7)
    for output in range(width):
        gradient, hessian = sums[is_leaf, :, output].T
        gram = (paths[is_leaf].T * hessian) @ paths[is_leaf] + 0.7 * np.eye(kept.sum())
        steps = np.linalg.solve(gram, paths[is_leaf].T @ gradient)
        np.testing.assert_allclose(values[:, output], paths @ steps, rtol=1e-4)


@given(rng=seeds, n_splits=st.integers(0, 12))
def test_subtree_ranges(rng, n_splits):
    parents = random_tree(rng, n_splits)
    values = rng.normal(size=len(parents))
    leaves_below = ancestry(parents).T & ~np.isin(np.arange(len(parents)), parents[1:])
    expected = [(values[own].min(), values[own].max()) for own in leaves_below]
    assert list(zip(*trim.subtree_ranges(parents, values), strict=True)) == expected


@given(rng=seeds, n_splits=st.integers(0, 12), width=st.integers(1, 3))
def test_make_monotonic_orders_whole_subtrees_and_leaves_order_alone(rng, n_splits, width):
    parents = random_tree(rng, n_splits)
    splits, below = np.isin(np.arange(len(parents)), parents[1:]), ancestry(parents).T
    sides = np.r_[0, np.outer(rng.integers(-1, 2, n_splits), [-1, 1]).ravel()].astype(np.int8)
    sums, values = floats(rng, len(parents), 2, width), floats(rng, len(parents), width)
    trim.make_monotonic(parents, splits, sides, sums, values)
    for node in np.flatnonzero(sides > 0):
        sibling = node + 1 if node % 2 else node - 1
        assert (values[below[node]].min(axis=0) >= values[below[sibling]].max(axis=0)).all()
    ordered = (below.T @ (sides * 0.25 ** below.sum(axis=0)))[:, None].repeat(width, axis=1)
    values = ordered.astype(np.float32)
    trim.make_monotonic(parents, splits, sides, sums, values)
    np.testing.assert_allclose(values, ordered, atol=1e-6)


@given(rng=seeds, n_classes=st.integers(3, 9))
def test_make_sparse_keeps_the_value_that_matters_most(rng, n_classes):
    parents, splits = np.zeros(3, np.int32), np.array([True, False, False])
    sums, values = floats(rng, 3, 2, n_classes), floats(rng, 3, n_classes)
    before, weights = values[1].copy(), sums[1, 1] + 0.1
    trim.make_sparse(parents, splits, sums, values, n_classes, 1)
    rests = [weights * (np.arange(n_classes) != kept) for kept in range(n_classes)]
    means = [np.average(before, weights=rest) for rest in rests]
    kept = np.argmin([rest @ (before - mean) ** 2 for rest, mean in zip(rests, means, strict=True)])
    np.testing.assert_allclose(
        values[1], np.eye(n_classes)[kept] * (before - means[kept]), atol=1e-5
    )


@given(rng=seeds, n_splits=st.integers(0, 12))
def test_shrink_values(rng, n_splits):
    parents = random_tree(rng, n_splits)
    values, counts = rng.random((len(parents), 3)), 1 + rng.random(len(parents))
    steps = (values - values[parents]) / (1 + 8 / counts[parents, None])
    expected = values[0] + ancestry(parents) @ steps
    np.testing.assert_allclose(trim.shrink_values(parents, values, counts, 8), expected)


@given(rng=seeds)
def test_made_up_rows_respect_codes_one_hot_groups_and_gaps(variant, rng):
    n_rows = 300
    numbers = np.where(rng.random((n_rows, 1)) < 0.2, np.nan, rng.normal(size=(n_rows, 1)))
    codes = rng.choice([0, 5, 7, np.nan], size=(n_rows, 1))
    full = np.eye(4)[rng.integers(4, size=n_rows)]
    first_dropped = np.eye(40)[rng.integers(40, size=n_rows), 1:]
    table = np.hstack([numbers, codes, full, first_dropped], dtype=np.float32)
    parents, partners = rng.integers(n_rows, size=(2, 1000))
    rows = Synthesizer(table, np.repeat([-1, 5, 3], [2, 4, 39]), rng).rows(parents, partners)

    np.testing.assert_array_equal(np.isnan(rows[:, 0]), np.isnan(table[parents, 0]))
    assert np.isin(np.nan_to_num(rows[:, 1]), [0, 5, 7]).all()
    assert np.isin(rows[:, 2:], [0, 1]).all()
    assert (rows[:, 2:6].sum(axis=1) == 1).all()
    assert (rows[:, 6:].sum(axis=1) <= 1).all()
    assert (~np.isin(rows[:, 0], table[:, 0]) & ~np.isnan(rows[:, 0])).mean() > 0.5
    # The two groups are drawn independently.
    first_moved, second_moved = (
        (rows != table[parents])[:, group].any(axis=1) for group in (slice(2, 6), slice(6, None))
    )
    assert 0.15 < second_moved[first_moved].mean() < 0.5


@given(rng=seeds)
def test_blend_matches_a_plain_splitmix(variant, rng):
    rows, partners = floats(rng, 2, 5, 2)
    row_seeds = rng.integers(2**64, size=5, dtype=np.uint64)
    bits = row_seeds + np.arange(1, 4, dtype=np.uint64)[:, None] * np.uint64(0x9E3779B97F4A7C15)
    bits[2] = (bits[0] ^ np.uint64(0xD1B54A32D192ED03)) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    centre, spread, swap = (bits >> 33) / 2**31
    moved = rows[:, 0] + (partners - rows)[:, 0] * (0.4 * centre + 0.25 * (2 * spread - 1))
    expected = np.column_stack([moved, np.where(swap < 0.3, partners[:, 1], rows[:, 1])])
    synthesis.blend(rows, partners, np.array([-1, 0], dtype=np.int32), row_seeds, variant)
    np.testing.assert_allclose(rows, expected, atol=1e-6)


def test_blend_never_overflows():
    rows = np.full((200, 1), np.finfo(np.float32).max)
    synthesis.blend(rows, -rows, np.array([-1], dtype=np.int32), np.arange(200, dtype=np.uint64), 1)
    assert np.isfinite(rows).all()


def test_columns_of_few_values_are_copied_one_by_one():
    sample = np.array([[0.1, 1, 0, 1], [0.2, 0, 1, 1], [0.3, 1, 0, 0], [0.4, 0, 1, 0]])
    assert list(with_few_values(sample, None)) == [-1, 1, 2, 3]
    assert list(with_few_values(sample, np.array([7, 0, 0, -1]))) == [7, 0, 0, 11]


def test_partners_come_from_nearby_leaves():
    rng = np.random.default_rng(0)
    leaves = rng.permutation(1000)[None] // 50
    partners = find_partners(leaves, np.arange(1000), 12, rng)
    assert np.abs(leaves[0, partners] - leaves[0]).max() == 1
    assert (partners != np.arange(1000)).mean() > 0.9


def test_kernels_refuse_arrays_that_do_not_fit_together():
    column, tree = np.ones((3, 1), dtype=np.float32), np.zeros(3, dtype=np.int32)
    sums, weights = np.ones((3, 2, 1), dtype=np.float32), np.ones(3, dtype=np.float32)
    residuals = refit.Residuals(Loss.SQUARED, column, column, weights, 1)
    for message, function, *arguments in [
        ("not a node", residuals.leaf_sums, tree, column, 1, [(tree - 1, 3)]),
        ("not a node", residuals.move, tree + 3, column),
        ("not a node", residuals.pairs, tree, column, 1, tree + 3, weights),
        ("width", residuals.move, tree, np.ones((3, 2), dtype=np.float32)),
        ("columns", refit.Residuals, Loss.SOFTMAX, column, column, weights, 1),
        ("shape", refit.Residuals, Loss.SQUARED, column, column[1:], weights, 1),
        ("after its parent", trim.split_gains, tree + 1, sums, 1),
        ("each node", trim.split_prices, tree, np.ones(2), np.ones(3)),
        ("shape", synthesis.blend, column, column, tree, np.ones(3, dtype=np.uint64), 1),
    ]:
        with pytest.raises(ValueError, match=message):
            function(*arguments)
