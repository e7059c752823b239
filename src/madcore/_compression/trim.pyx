"""The passes over one tree's nodes that price its splits and solve for its values.

A tree is given by each node's parent, which comes before it; the root's is ignored. Its values u
minimise, for each output,

    Σ over leaves (hessian × u² - 2 × gradient × u) + ridge × Σ over nodes (u - parent's u)²

so a leaf with few rows stays near its parent. `sums` is (nodes, 2, outputs): the negative
gradient, then the diagonal of the Hessian.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, uint8_t

cdef enum:
    NONE = -1

# Splits that are best kept or dropped together, as a node of a skew heap with the top price first.
ctypedef struct Group:
    double price
    double size
    Py_ssize_t left
    Py_ssize_t right
    # The heap of the groups below this one.
    Py_ssize_t below

GROUP = np.dtype("f8, f8, p, p, p")


cdef check(const int32_t[::1] parents, lengths):
    cdef Py_ssize_t node, n_nodes = parents.shape[0]
    if not n_nodes or any([length != n_nodes for length in lengths]):
        raise ValueError("a tree needs a root, and every array one entry for each node")
    for node in range(1, n_nodes):
        if not 0 <= parents[node] < node:
            raise ValueError("each node must come after its parent")


cdef check_sums(const float[:, :, ::1] sums):
    if sums.shape[1] != 2 or not sums.shape[2]:
        raise ValueError("sums must have shape (nodes, 2, outputs)")


def subtree_sums(const int32_t[::1] parents, float[:, :, ::1] sums):
    """Turn the leaves' sums into every node's, in place."""
    cdef Py_ssize_t node, k, width = sums.shape[2]
    cdef float* own
    cdef float* above
    check(parents, (sums.shape[0],))
    check_sums(sums)
    with nogil:
        for node in range(parents.shape[0] - 1, 0, -1):
            own, above = &sums[node, 0, 0], &sums[parents[node], 0, 0]
            for k in range(2 * width):
                above[k] += own[k]


def split_gains(const int32_t[::1] parents, const float[:, :, ::1] sums, float ridge):
    """How far each split lowers the objective, with the values above it held fixed."""
    cdef Py_ssize_t node, k, width = sums.shape[2]
    cdef float excess, move
    cdef const float* own
    cdef float* value
    cdef float* above
    check(parents, (sums.shape[0],))
    check_sums(sums)
    result = np.zeros((parents.shape[0], width), dtype=np.float32)
    cdef float[:, ::1] gains = result, values = np.empty_like(result)
    with nogil:
        for k in range(width):
            values[0, k] = sums[0, 0, k] / (sums[0, 1, k] + ridge)
        for node in range(1, parents.shape[0]):
            own, value, above = &sums[node, 0, 0], &values[node, 0], &values[parents[node], 0]
            for k in range(width):
                excess = own[k] - own[width + k] * above[k]
                move = excess / (own[width + k] + ridge)
                value[k] = above[k] + move
                gains[parents[node], k] += excess * move
    return result.sum(axis=1, dtype=np.float64)


cdef Py_ssize_t meld(Group* groups, Py_ssize_t first, Py_ssize_t second) noexcept nogil:
    cdef Py_ssize_t top = NONE, rest
    cdef Py_ssize_t* slot = &top
    while first != NONE and second != NONE:
        if groups[first].price < groups[second].price:
            first, second = second, first
        slot[0] = first
        rest = groups[first].right
        groups[first].right = groups[first].left
        slot = &groups[first].left
        first = rest
    slot[0] = second if first == NONE else first
    return top


def split_prices(const int32_t[::1] parents, const double[::1] gains, const double[::1] costs):
    """The highest price for a unit of cost at which each split is still in the best trimmed tree.

    This is the whole path of cost-complexity pruning. No price exceeds its parent's.
    """
    cdef Py_ssize_t node, n_nodes = parents.shape[0]
    cdef Group* own
    cdef Group* best
    check(parents, (gains.shape[0], costs.shape[0]))
    result = np.empty(n_nodes)
    cdef double[::1] prices = result
    cdef Group[::1] storage = np.empty(n_nodes, dtype=GROUP)
    cdef Group* groups = &storage[0]
    with nogil:
        for node in range(n_nodes):
            groups[node] = Group(gains[node] / costs[node], costs[node], NONE, NONE, NONE)
        for node in range(n_nodes - 1, -1, -1):
            own = &groups[node]
            # A weak split is worth keeping for the better ones that it leads to.
            while own.below != NONE and groups[own.below].price > own.price:
                best = &groups[own.below]
                own.size += best.size
                own.price += (best.price - own.price) * best.size / own.size
                best.size = 0
                own.below = meld(groups, best.left, best.right)
            if node and own.price > 0:
                own.left = own.below
                groups[parents[node]].below = meld(groups, groups[parents[node]].below, node)
        prices[0] = groups[0].price
        for node in range(1, n_nodes):
            prices[node] = prices[parents[node]]
            if groups[node].size:
                prices[node] = min(prices[node], groups[node].price)
    return result


def solve_values(
    const int32_t[::1] parents, const uint8_t[::1] splits, const float[:, :, ::1] sums, float ridge
):
    """The best values for the tree trimmed to `splits`, which holds the parents of its members.

    A node that was trimmed away has the value of the leaf that took its place.
    """
    cdef Py_ssize_t node, parent, k, width = sums.shape[2]
    cdef float share
    check(parents, (splits.shape[0], sums.shape[0]))
    check_sums(sums)
    result = np.zeros((parents.shape[0], width), dtype=np.float32)
    # Gaussian elimination from the leaves up; `values` holds the gradients until it is solved.
    cdef float[:, ::1] values = result, hessians = np.zeros_like(result)
    with nogil:
        for node in range(parents.shape[0] - 1, -1, -1):
            parent = parents[node]
            if node and not splits[parent]:
                continue
            if not splits[node]:
                for k in range(width):
                    values[node, k], hessians[node, k] = sums[node, 0, k], sums[node, 1, k]
            if node:
                for k in range(width):
                    share = ridge / (ridge + hessians[node, k])
                    values[parent, k] += share * values[node, k]
                    hessians[parent, k] += share * hessians[node, k]
        for k in range(width):
            values[0, k] /= hessians[0, k] + ridge
        for node in range(1, parents.shape[0]):
            parent = parents[node]
            if splits[parent]:
                for k in range(width):
                    values[node, k] += ridge * values[parent, k]
                    values[node, k] /= hessians[node, k] + ridge
            else:
                for k in range(width):
                    values[node, k] = values[parent, k]
    return result


def make_monotonic(
    const int32_t[::1] parents, const uint8_t[::1] splits, const int8_t[::1] sides,
    const float[:, :, ::1] sums, float[:, ::1] values,
):
    """Clip the values in place. A node's side is 1 or -1 if all below it must be at least, or at
    most, all below its sibling. They part at their midpoint, or their mean if they have crossed.
    """
    cdef Py_ssize_t node, parent, k, n_nodes = parents.shape[0], width = values.shape[1]
    cdef float value, weight
    check(parents, (splits.shape[0], sides.shape[0], sums.shape[0], values.shape[0]))
    check_sums(sums)
    if sums.shape[2] != width:
        raise ValueError("sums and values differ in width")
    # Of each split's children: the sum of their values, its lean to the higher, and weighted.
    cdef float[:, ::1] found = np.empty((n_nodes, 4), np.float32)
    cdef float[::1] low = np.empty(n_nodes, np.float32), high = np.empty(n_nodes, np.float32)
    for k in range(width):
        found[:, :] = 0
        for node in range(1, n_nodes):
            parent, value, weight = parents[node], values[node, k], sums[node, 1, k] + 1e-20
            found[parent, 0] += value
            found[parent, 1] += value * sides[node]
            found[parent, 2] += value * weight
            found[parent, 3] += weight
        low[0], high[0] = -INFINITY, INFINITY
        for node in range(1, n_nodes):
            parent = parents[node]
            low[node], high[node] = low[parent], high[parent]
            if not splits[parent]:
                values[node, k] = values[parent, k]
                continue
            value = found[parent, 0] / 2
            if found[parent, 1] < 0:
                value = found[parent, 2] / found[parent, 3]
            value = min(max(value, low[parent]), high[parent])
            if sides[node] > 0:
                low[node] = value
            elif sides[node] < 0:
                high[node] = value
            values[node, k] = min(max(values[node, k], low[node]), high[node])


def subtree_ranges(const int32_t[::1] parents, const double[::1] values):
    """The lowest and highest value of the leaves below each node."""
    cdef Py_ssize_t node, parent, n_nodes = parents.shape[0]
    check(parents, (values.shape[0],))
    cdef double[::1] low = np.full(n_nodes, INFINITY), high = np.full(n_nodes, -INFINITY)
    for node in range(n_nodes - 1, -1, -1):
        if low[node] > high[node]:  # No child has set them.
            low[node] = high[node] = values[node]
        if node:
            parent = parents[node]
            low[parent], high[parent] = min(low[parent], low[node]), max(high[parent], high[node])
    return low.base, high.base


def make_sparse(
    const int32_t[::1] parents, const uint8_t[::1] splits, const float[:, :, ::1] sums,
    float[:, ::1] values, Py_ssize_t n_classes, Py_ssize_t n_kept,
):
    """Leave each leaf of a softmax, in place, the `n_kept` values that matter most.

    The others become their weighted mean, and that is taken from all, which changes no probability.
    """
    cdef Py_ssize_t node, k, best, _kept
    cdef float total, weight, worth, most
    cdef float* own
    check(parents, (splits.shape[0], sums.shape[0], values.shape[0]))
    check_sums(sums)
    if not 0 < n_kept < n_classes <= min(sums.shape[2], values.shape[1]):
        raise ValueError("sums and values must be wide enough for the classes, and some be dropped")
    # Zero for those that are kept.
    cdef float[::1] weights = np.empty(n_classes, np.float32)
    for node in range(parents.shape[0]):
        own = &values[node, 0]
        if node and not splits[parents[node]]:
            for k in range(n_classes):
                own[k] = values[parents[node], k]
        elif not splits[node]:
            total = weight = 0
            for k in range(n_classes):
                weights[k] = sums[node, 1, k] + <float>0.1
                total += weights[k] * own[k]
                weight += weights[k]
            for _kept in range(n_kept):
                best, most = 0, -1
                for k in range(n_classes):
                    # What it would take from the others' weighted sum of squares about their mean.
                    worth = (own[k] - total / weight) ** 2 * weights[k]
                    worth /= max(weight - weights[k], <float>0.1)
                    if weights[k] and worth > most:
                        best, most = k, worth
                total -= weights[best] * own[best]
                weight, weights[best] = max(weight - weights[best], <float>0.1), 0
            for k in range(n_classes):
                own[k] = 0 if weights[k] else own[k] - total / weight


def shrink_values(
    const int32_t[::1] parents, const double[:, ::1] values, const double[:] counts,
    double strength,
):
    """Hierarchical shrinkage: each step down is divided by 1 + strength / (the parent's count)."""
    cdef Py_ssize_t node, parent, k
    cdef double share
    check(parents, (values.shape[0], counts.shape[0]))
    result = np.array(values)
    cdef double[:, ::1] shrunk = result
    with nogil:
        for node in range(1, parents.shape[0]):
            parent = parents[node]
            share = counts[parent] / (counts[parent] + strength)
            for k in range(values.shape[1]):
                shrunk[node, k] = shrunk[parent, k] + share * (values[node, k] - values[parent, k])
    return result
