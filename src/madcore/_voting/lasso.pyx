"""Minimise wᵀGw - 2cᵀw over w ≥ 0: the nonnegative lasso, given its Gram matrix.

Coordinate descent on a growing working set finds the support. Where it is slow to converge,
Newton steps on the support finish exactly. `slope` is always half the gradient, Gw - c.
"""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from libc.math cimport fabs, hypot, sqrt
from libc.stdint cimport uint64_t

from madcore._loops.table cimport Loops, Terms
from madcore.runtime cimport loops_in_use

import numpy as np

cdef enum:
    MAX_ROUNDS = 1000
    SWEEPS = 40
    FIRST_WORKING_SET = 32
    REFINEMENTS = 4
    PANEL = 4
    ELIMINATED = 8
    SLOPE_BLOCK = 512

# Both are relative to the largest diagonal entry. The ridge keeps a singular support solvable:
# it turns a flat direction into a long step, which ends where a weight reaches zero.
cdef double TOLERANCE = 1e-13
cdef double RIDGE = 1e-10


def solve(const double[:, ::1] gram, const double[::1] target, double[::1] weights, int n_threads):
    """Improve `weights` in place, from a warm start. Returns the slope there, and if it converged.

    The weights are optimal when the slope is zero where they are positive, and nowhere negative.
    """
    cdef Py_ssize_t n = target.shape[0]
    if n == 0 or gram.shape[0] != n or gram.shape[1] != n or weights.shape[0] != n:
        raise ValueError("gram, target and weights do not agree in shape")
    n_threads = max(n_threads, 1)
    matrix, current = np.asarray(gram), np.asarray(weights)
    cdef double scale = matrix.diagonal().max(), tolerance
    candidates = ~np.asarray(repeats(gram, target))
    for _ in range(MAX_ROUNDS):
        tolerance = TOLERANCE * scale * max(1.0, current.sum())
        slope = compute_slope(gram, target, weights, n_threads)
        support = np.flatnonzero(current)
        entering = np.flatnonzero((current == 0) & candidates & (slope < -tolerance))
        if not entering.size and np.abs(slope[support]).max(initial=0) <= tolerance:
            return slope, True
        room = max(FIRST_WORKING_SET, 2 * support.size)
        steepest = entering[np.argsort(slope[entering], kind="stable")[:room]]
        working = np.sort(np.concatenate([support, steepest]))
        part, part_slope = current[working], slope[working]
        converged = descend(submatrix(gram, working), part_slope, part, tolerance / 2)
        current[working] = part
        # An exact answer is wasted while many members still wait to enter.
        if not converged and entering.size <= max(FIRST_WORKING_SET, support.size // 4):
            finish(gram, target, current, RIDGE * scale, tolerance / 2, n_threads)
    return compute_slope(gram, target, weights, n_threads), False


cdef repeats(const double[:, ::1] gram, const double[::1] target):
    """Members equal to an earlier one. They never enter, so ties go to the lowest index."""
    cdef Py_ssize_t i, j
    cdef double distance
    cdef const double[::1] diagonal = np.diagonal(gram).copy()
    repeated = np.zeros(target.shape[0], dtype=bool)
    cdef char[::1] flags = repeated.view(np.int8)
    for i in range(target.shape[0]):
        for j in range(i):
            distance = diagonal[i] + diagonal[j] - 2 * gram[i, j] + fabs(target[i] - target[j])
            if distance <= TOLERANCE * diagonal[i]:
                flags[i] = True
                break
    return repeated


cdef double[:, ::1] submatrix(const double[:, ::1] gram, const Py_ssize_t[::1] chosen):
    cdef Py_ssize_t i, j, n = chosen.shape[0]
    cdef double[:, ::1] part = np.empty((n, n))
    with nogil:
        for i in range(n):
            for j in range(n):
                part[i, j] = gram[chosen[i], chosen[j]]
    return part


cdef compute_slope(
    const double[:, ::1] gram, const double[::1] target, const double[::1] weights, int n_threads
):
    result = np.negative(target)
    cdef double[::1] slope = result
    cdef const Loops* loops = loops_in_use()
    cdef Py_ssize_t j, start, n = target.shape[0]
    for start in prange(0, n, SLOPE_BLOCK, nogil=True, num_threads=n_threads):
        for j in range(n):
            if weights[j] != 0:
                loops.add_multiple(
                    &slope[start], &gram[j, start], weights[j], min(SLOPE_BLOCK, n - start))
    return result


cdef bint descend(
    const double[:, ::1] gram, double[::1] slope, double[::1] weights, double tolerance
) except -1:
    """Sweeps of coordinate descent. True if they converged.

    Members' errors are strongly correlated, which makes a fixed order of sweeps hundreds of times
    slower than a shuffled one (Lee and Wright 2019). The shuffles are the same on every call.
    """
    cdef Py_ssize_t i, j, _sweep, n = weights.shape[0]
    cdef Py_ssize_t[::1] order = np.arange(n, dtype=np.intp)
    cdef uint64_t state = 1
    cdef double change, largest
    cdef const Loops* loops = loops_in_use()
    for _sweep in range(SWEEPS):
        with nogil:
            for i in range(1, n):
                state = state * 6364136223846793005ULL + 1442695040888963407ULL
                j = (state >> 33) % (i + 1)
                order[i], order[j] = order[j], order[i]
            largest = 0
            for i in range(n):
                j = order[i]
                change = max(-slope[j] / gram[j, j], -weights[j])
                if change != 0:
                    weights[j] += change
                    loops.add_multiple(&slope[0], &gram[j, 0], change, n)
                    largest = max(largest, fabs(change) * gram[j, j])
        if largest <= tolerance:
            return True
        PyErr_CheckSignals()
    return False


cdef finish(
    const double[:, ::1] gram, const double[::1] target, current, double ridge, double tolerance,
    int n_threads,
):
    """Go to the minimum over the support, dropping each member whose weight reaches zero."""
    support = np.flatnonzero(current)
    if not support.size:
        return
    cdef double[:, ::1] factor = submatrix(gram, support)
    cdef double[::1] weights = current[support], slope, step = np.empty(support.size)
    cdef Py_ssize_t dropped, _refinement
    factorise(factor, ridge, n_threads)
    for _refinement in range(REFINEMENTS):
        slope = (compute_slope(gram, target, current, n_threads) * (current > 0))[support]
        if np.abs(slope).max() <= tolerance:
            return
        dropped = 0
        while dropped >= 0:
            with nogil:
                dropped = newton_step(factor, ridge, slope, weights, step)
                if dropped >= 0:
                    remove_member(factor, dropped, step)
            PyErr_CheckSignals()
        current[support] = weights


cdef factorise(double[:, ::1] matrix, double ridge, int n_threads):
    """Overwrite the upper triangle with R, where RᵀR is the matrix plus the ridge."""
    cdef Py_ssize_t n = matrix.shape[0], first, stop, panel, i, j
    cdef Py_ssize_t band = 16 * PANEL
    cdef double pivot
    for first in range(0, n, band):
        stop = min(first + band, n)
        for panel in prange(first, stop, PANEL, nogil=True, num_threads=n_threads):
            eliminate(&matrix[0, 0], n, 0, first, panel, min(panel + PANEL, stop))
        with nogil:
            for i in range(first, stop):
                eliminate(&matrix[0, 0], n, first, i, i, i + 1)
                pivot = sqrt(max(matrix[i, i], 0) + ridge)
                for j in range(i + 1, n):
                    matrix[i, j] /= pivot
                matrix[i, i] = pivot
        PyErr_CheckSignals()


cdef void eliminate(
    double* matrix, Py_ssize_t n, Py_ssize_t done_start, Py_ssize_t done_stop, Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    """Subtract finished rows of the factor from the rows in [start, stop)."""
    cdef Py_ssize_t i, j, count, k = done_start
    cdef double[ELIMINATED] scales
    while k < done_stop:
        count = min(ELIMINATED, done_stop - k)
        for i in range(start, stop):
            for j in range(count):
                scales[j] = -matrix[(k + j) * n + i]
            loops_in_use().add_scaled(
                Terms(matrix + k * n + i, sizeof(double), n, count, &scales[0]), n - i,
                matrix + i * n + i)
        k += count


cdef Py_ssize_t newton_step(
    const double[:, ::1] factor, double ridge, double[::1] slope, double[::1] weights,
    double[::1] step,
) noexcept nogil:
    """Step as far as the weights stay nonnegative. Returns the one that stopped it, or -1."""
    cdef Py_ssize_t n = weights.shape[0], i, j, blocking = -1
    cdef double rest, length = 1
    cdef const Loops* loops = loops_in_use()
    for i in range(n):
        step[i] = -slope[i]
    for i in range(n):
        step[i] /= factor[i, i]
        loops.add_multiple(&step[i] + 1, &factor[i, i] + 1, -step[i], n - i - 1)
    for i in range(n - 1, -1, -1):
        rest = step[i]
        for j in range(i + 1, n):
            rest -= factor[i, j] * step[j]
        step[i] = rest / factor[i, i]
    for i in range(n):
        if weights[i] + length * step[i] < 0:
            length, blocking = -weights[i] / step[i], i
    for i in range(n):
        weights[i] = max(weights[i] + length * step[i], 0)
        slope[i] -= length * (slope[i] + ridge * step[i])
    if blocking >= 0:
        weights[blocking] = slope[blocking] = 0
    return blocking


cdef void remove_member(double[:, ::1] factor, Py_ssize_t member, double[::1] spare) noexcept nogil:
    """Rotate the member's row into the later ones, and leave a row of the identity in its place."""
    cdef Py_ssize_t n = factor.shape[0], i, j
    cdef double radius, cosine, sine, entry
    for j in range(member + 1, n):
        spare[j] = factor[member, j]
        factor[member, j] = 0
    for i in range(member):
        factor[i, member] = 0
    factor[member, member] = 1
    for i in range(member + 1, n):
        if spare[i] == 0:
            continue
        radius = hypot(factor[i, i], spare[i])
        cosine, sine = factor[i, i] / radius, spare[i] / radius
        for j in range(i, n):
            entry = factor[i, j]
            factor[i, j] = cosine * entry + sine * spare[j]
            spare[j] = cosine * spare[j] - sine * entry
