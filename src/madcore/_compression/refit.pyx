"""The passes over the rows that refit one tree of an additive model.

Each row's current answer is held so that no pass needs an exponential:

    SQUARED   the prediction; a tree's change is added
    LOGISTIC  the odds of the second class; a tree's change multiplies them
    SOFTMAX   the probabilities up to a factor; likewise

A row's pair is the negative gradient and the Hessian of its loss, for a tree that is to take the
place of the present one. So the gradient is about values of zero, rather than the present values.
The Hessian is divided by `step`, which shortens the move away from those by that factor.
"""

import numpy as np

cimport cython
from cython.parallel cimport prange
from libc.math cimport fabsf
from libc.stdint cimport int32_t, uint32_t

from madcore._compression.lanes cimport LANES, add_to, clear, total_of

cpdef enum Loss:
    SQUARED
    LOGISTIC
    SOFTMAX

cdef enum:
    # Rows are summed in this many parts at any thread count, so that rounding is the same.
    PARTS = 4
    # Floats of pairs that are worked out at a time.
    BLOCK = 1024

PADDED_TO = LANES

# The tree that is to be replaced.
cdef struct Present:
    const int32_t* leaves
    const float* values
    float stiffness


cdef inline float hessian_of(float p, float error) noexcept nogil:
    # Where the model is sure and wrong, p(1 - p) vanishes and Newton's step has no limit.
    # This floor holds every step under 3.
    cdef float exact = p * (<float>1 - p), floor = fabsf(error) * <float>(1.0 / 3)
    return exact if exact > floor else floor


cdef inline void fill_softmax_pair(
    const float* answers, const float* targets, const float* values, float weight, float stiffness,
    Py_ssize_t width, float* pair,
) noexcept nogil:
    cdef float gradients[LANES]
    cdef float hessians[LANES]
    cdef float p, error, scale
    cdef Py_ssize_t group, k, at
    clear(gradients)
    for group in range(width // LANES):
        for k in range(LANES):
            gradients[k] += answers[LANES * group + k]
    scale = <float>1 / total_of(gradients)
    for group in range(width // LANES):
        at = LANES * group
        for k in range(LANES):
            p = answers[at + k] * scale
            error = targets[at + k] - p
            hessians[k] = weight * stiffness * hessian_of(p, error)
            gradients[k] = weight * error + hessians[k] * values[at + k]
        for k in range(LANES):
            pair[at + k] = gradients[k]
        for k in range(LANES):
            pair[width + at + k] = hessians[k]


cdef inline void add_pairs(
    const float* pairs, const int32_t* leaves, Py_ssize_t count, Py_ssize_t size, float* sums
) noexcept nogil:
    cdef Py_ssize_t i
    cdef float* node
    if size == 2:
        for i in range(count):
            node = sums + 2 * leaves[i]
            node[0], node[1] = node[0] + pairs[2 * i], node[1] + pairs[2 * i + 1]
    else:
        for i in range(count):
            add_to(sums + size * leaves[i], pairs + size * i, size)


cdef check_leaves(const int32_t[::1] leaves, Py_ssize_t n_rows, Py_ssize_t n_nodes):
    cdef Py_ssize_t i
    cdef uint32_t beyond = 0, limit = <uint32_t>min(n_nodes, 0x7FFFFFFF)
    if not 0 < leaves.shape[0] == n_rows:
        raise ValueError("there must be at least one row, and one leaf for each")
    cdef const int32_t* numbers = &leaves[0]
    for i in range(n_rows):
        beyond |= <uint32_t>numbers[i] >= limit
    if beyond:
        raise ValueError("a leaf is not a node of the tree")


@cython.final
cdef class Residuals:
    """(rows, outputs) answers, which `move` changes in place, and what they should be."""

    cdef Loss loss
    cdef float[:, ::1] answers
    cdef const float[:, ::1] targets
    cdef const float[::1] weights
    # Rows beyond the first `n_weighted` have no weight.
    cdef Py_ssize_t n_rows, n_weighted, width
    cdef int n_threads

    def __cinit__(self, Loss loss, answers, targets, weights, int n_threads):
        self.loss, self.answers, self.targets, self.weights = loss, answers, targets, weights
        self.n_rows, self.width, self.n_threads = answers.shape[0], answers.shape[1], n_threads
        is_odd = loss == SOFTMAX if self.width == 1 else loss == LOGISTIC or self.width % LANES
        if is_odd or not self.width:
            raise ValueError(f"this loss cannot have {self.width} columns")
        if targets.shape != answers.shape or not 0 < len(weights) == self.n_rows:
            raise ValueError("answers, targets and weights do not match in shape")
        self.n_weighted = self.n_rows
        while self.n_weighted and not self.weights[self.n_weighted - 1]:
            self.n_weighted -= 1

    cdef Present present(
        self, const int32_t[::1] leaves, const float[:, ::1] values, float step
    ) except *:
        check_leaves(leaves, self.n_rows, values.shape[0])
        if values.shape[1] != self.width:
            raise ValueError("values and answers differ in width")
        return Present(&leaves[0], &values[0, 0], 1 / step)

    cdef void fill_pairs(
        self, Present tree, Py_ssize_t start, Py_ssize_t count, float* pairs
    ) noexcept nogil:
        cdef Py_ssize_t i, k, width = self.width
        cdef const float* answers = &self.answers[start, 0]
        cdef const float* targets = &self.targets[start, 0]
        cdef const float* weights = &self.weights[start]
        cdef const float* values
        cdef float p, weight
        if width == 1:
            if self.loss == SQUARED:
                for i in range(count):
                    pairs[2 * i] = weights[i] * (targets[i] - answers[i])
                    pairs[2 * i + 1] = weights[i] * tree.stiffness
            else:
                for i in range(count):
                    p = <float>1 - <float>1 / (<float>1 + answers[i])
                    pairs[2 * i] = weights[i] * (targets[i] - p)
                    pairs[2 * i + 1] = weights[i] * tree.stiffness * hessian_of(p, targets[i] - p)
            for i in range(count):
                pairs[2 * i] += pairs[2 * i + 1] * tree.values[tree.leaves[start + i]]
            return
        for i in range(count):
            values, weight = tree.values + width * tree.leaves[start + i], weights[i]
            if self.loss == SQUARED:
                for k in range(width):
                    pairs[k] = weight * (targets[k] - answers[k] + tree.stiffness * values[k])
                    pairs[width + k] = weight * tree.stiffness
            else:
                fill_softmax_pair(answers, targets, values, weight, tree.stiffness, width, pairs)
            answers, targets, pairs = answers + width, targets + width, pairs + 2 * width

    def pairs(self, leaves, values, float step, const int32_t[::1] rows, const float[::1] factors):
        """(rows, 2, outputs): those of some rows, each times its factor."""
        cdef Present tree = self.present(leaves, values, step)
        cdef Py_ssize_t i, k
        cdef float* pair
        check_leaves(rows, factors.shape[0], self.n_rows)
        cdef float[:, :, ::1] pairs = np.empty((rows.shape[0], 2, self.width), dtype=np.float32)
        for i in prange(rows.shape[0], nogil=True, num_threads=self.n_threads, schedule="static"):
            pair = &pairs[i, 0, 0]
            self.fill_pairs(tree, rows[i], 1, pair)
            for k in range(2 * self.width):
                pair[k] *= factors[i]
        return pairs.base

    def leaf_sums(self, leaves, values, float step, rivals):
        """For each (leaves, count of nodes) of `rivals`: (nodes, 2, outputs), its leaves' pairs."""
        cdef Present tree = self.present(leaves, values, step)
        cdef Py_ssize_t part, rival, size = 2 * self.width
        cdef const int32_t[::1] own
        cdef Py_ssize_t[::1] starts = np.cumsum([0, *[count for _, count in rivals]], dtype=np.intp)
        cdef Py_ssize_t[::1] addresses = np.zeros(len(rivals) + 1, dtype=np.intp)
        for rival in range(len(rivals)):
            own = rivals[rival][0]
            check_leaves(own, self.n_rows, rivals[rival][1])
            addresses[rival] = <Py_ssize_t>&own[0]
        cdef float[:, ::1] blocks = np.empty((PARTS, max(BLOCK, size)), dtype=np.float32)
        cdef float[:, ::1] sums = np.zeros((PARTS, size * starts[len(rivals)] + 1), np.float32)
        for part in prange(PARTS, nogil=True, num_threads=self.n_threads, schedule="static"):
            self.sum_part(tree, part, addresses, starts, &blocks[part, 0], &sums[part, 0])
        totals = sums.base[:, :size * starts[len(rivals)]].sum(axis=0).reshape(-1, 2, self.width)
        return np.split(totals, starts.base[1:len(rivals)])

    cdef void sum_part(
        self, Present tree, Py_ssize_t part, Py_ssize_t[::1] addresses, Py_ssize_t[::1] starts,
        float* pairs, float* sums,
    ) noexcept nogil:
        cdef Py_ssize_t rival, count, size = 2 * self.width
        cdef Py_ssize_t start = self.n_weighted * part // PARTS
        cdef Py_ssize_t end = self.n_weighted * (part + 1) // PARTS
        cdef const int32_t* leaves
        while start < end:
            count = min(end - start, max(BLOCK // size, 1))
            self.fill_pairs(tree, start, count, pairs)
            for rival in range(starts.shape[0] - 1):
                leaves = <const int32_t*>addresses[rival] + start
                add_pairs(pairs, leaves, count, size, sums + size * starts[rival])
            start += count

    def move(self, leaves, changes):
        """Move each row's answer by its leaf's row of `changes`."""
        cdef Present tree = self.present(leaves, changes, 1)
        cdef Py_ssize_t part
        for part in prange(PARTS, nogil=True, num_threads=self.n_threads, schedule="static"):
            self.move_rows(tree, self.n_rows * part // PARTS, self.n_rows * (part + 1) // PARTS)

    cdef void move_rows(self, Present tree, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
        cdef Py_ssize_t i, k, width = self.width
        cdef float* answers = &self.answers[0, 0]
        cdef const float* changes
        if self.loss == LOGISTIC:
            for i in range(start, end):
                answers[i] *= tree.values[tree.leaves[i]]
        elif width == 1:
            for i in range(start, end):
                answers[i] += tree.values[tree.leaves[i]]
        else:
            for i in range(start, end):
                changes = tree.values + width * tree.leaves[i]
                if self.loss == SQUARED:
                    for k in range(width):
                        answers[width * i + k] += changes[k]
                else:
                    for k in range(width):
                        answers[width * i + k] *= changes[k]
