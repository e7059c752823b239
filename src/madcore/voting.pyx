"""Majority, weighted and soft voting: threaded for Python, serial for C (see voting.pxd)."""

from cython.parallel cimport prange, threadid
from libc.math cimport isfinite
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from madcore._base.common cimport blocks_in, check_contiguous, label_t, real_t
from madcore._loops.table cimport Loops, Terms
from madcore._voting.ballot cimport Ballot
from madcore._voting.tally cimport vote_rows
from madcore.runtime cimport loops_in_use

import numpy as np

cdef enum:
    WORKSPACE_BYTES = 1 << 19
    # Labels that span more than this are better renumbered than given a tally each.
    MAX_SPAN = 1 << 16
    SAMPLED_PATCHES = 8
    PATCH_ROWS = 64
    PATCH_MEMBERS = 32
    # Means that are summed at once, and the most columns for which rows are better taken in turn.
    CACHED_MEANS = 32768
    SHORT_ROW = 64


def vote_labels(
    const label_t[:, :] labels, bint signed, const double[::1] weights, label_t[::1] winners,
    int n_threads, Py_ssize_t n_classes=0,
):
    """Vote on (members, rows) integers. False if they are too far apart to tally.

    With `n_classes`, they are taken to be codes from 0. Without, their range is guessed from a
    sample, and measured only if the guess proves wrong.
    """
    cdef Py_ssize_t n_members = labels.shape[0], n_rows = labels.shape[1], patch, step
    if n_members < 1 or winners.shape[0] != n_rows or n_classes < 0 or (
        weights is not None and weights.shape[0] != n_members
    ):
        raise ValueError("labels, weights and winners do not agree in shape")
    if n_rows == 0:
        return True
    cdef Ballot ballot = Ballot(
        n_members, labels.strides[0] // <Py_ssize_t>sizeof(label_t),
        labels.strides[1] // <Py_ssize_t>sizeof(label_t), n_classes, 0, NULL)
    if weights is not None:
        ballot.weights = &weights[0]
    cdef const label_t* data = &labels[0, 0]
    if n_classes:
        return vote_threaded(data, ballot, n_rows, &winners[0], n_threads)

    # Flipping the sign bit makes unsigned order agree with signed order.
    cdef label_t flip = <label_t>(<uint64_t>signed << (8 * sizeof(label_t) - 1))
    cdef label_t[2] bounds = [<label_t>-1, 0]
    cdef Ballot sample = ballot
    cdef bint guessing = n_rows > SAMPLED_PATCHES * PATCH_ROWS
    while True:
        with nogil:
            if guessing:
                sample.n_members = min(n_members, PATCH_MEMBERS)
                step = (n_rows - PATCH_ROWS) // (SAMPLED_PATCHES - 1) * ballot.row_stride
                for patch in range(SAMPLED_PATCHES):
                    widen_bounds(data + patch * step, sample, PATCH_ROWS, flip, bounds)
            else:
                widen_bounds(data, ballot, n_rows, flip, bounds)
        if <uint64_t>(bounds[1] - bounds[0]) >= <uint64_t>MAX_SPAN:
            return False
        if sizeof(label_t) == 1 and bounds[0] ^ flip == 1:
            bounds[0] -= 1  # Bytes from 0 need no converting, which is worth an empty class.
        ballot.lowest = <label_t>(bounds[0] ^ flip)
        ballot.n_classes = <Py_ssize_t>(bounds[1] - bounds[0]) + 1
        if vote_threaded(data, ballot, n_rows, &winners[0], n_threads):
            return True
        if not guessing:
            raise RuntimeError("the labels changed while they were being counted")
        guessing = False


cdef void widen_bounds(
    const label_t* labels, Ballot ballot, Py_ssize_t n_rows, label_t flip, label_t* bounds
) noexcept nogil:
    cdef Py_ssize_t n_outer = ballot.n_members, n_inner = n_rows, i, j
    cdef Py_ssize_t outer = ballot.member_stride, inner = ballot.row_stride
    cdef label_t label, low = bounds[0], high = bounds[1]
    if outer == 1:
        n_outer, n_inner, outer, inner = n_inner, n_outer, inner, outer
    for i in range(n_outer):
        for j in range(n_inner):
            label = labels[i * outer + j * inner] ^ flip
            low = min(low, label)
            high = max(high, label)
    bounds[0], bounds[1] = low, high


cdef bint vote_threaded(
    const label_t* labels, Ballot ballot, Py_ssize_t n_rows, label_t* winners, int n_threads
) except -1:
    cdef double[MAX_CLASSES] stack
    cdef bint valid
    if n_threads <= 1 and n_rows * max(ballot.n_classes, PATCH_ROWS) <= 8 * MAX_CLASSES and (
        ballot.n_classes <= MAX_CLASSES
    ):
        with nogil:
            valid = vote_rows(labels, ballot, n_rows, winners, stack, sizeof(stack))
        return valid
    n_threads = max(n_threads, 1)
    cdef Py_ssize_t n_doubles = max(WORKSPACE_BYTES // 8, ballot.n_classes)
    cdef double[:, ::1] workspaces = np.empty((n_threads, n_doubles))
    cdef Py_ssize_t share = 64 * blocks_in(n_rows, 64 * n_threads), start, n_failed = 0
    for start in prange(0, n_rows, share, nogil=True, num_threads=n_threads):
        n_failed += not vote_rows(
            labels + start * ballot.row_stride, ballot, min(share, n_rows - start),
            winners + start, &workspaces[threadid(), 0], 8 * n_doubles)
    return n_failed == 0


def average_scores(
    const real_t[:, :, :] scores, const double[::1] weights, double[:, ::1] mean, int n_threads
):
    """Write the weighted mean of (members, rows, classes) scores. Returns whether it is finite."""
    cdef Py_ssize_t n_rows = scores.shape[1], item = sizeof(real_t), start, n_failed = 0
    if scores.shape[0] < 1 or mean.shape[0] != n_rows or mean.shape[1] != scores.shape[2] or (
        weights is not None and weights.shape[0] != scores.shape[0]
    ):
        raise ValueError("scores, weights and mean do not agree in shape")
    if n_rows == 0 or scores.shape[2] == 0:
        return True
    check_contiguous(scores.shape[2], scores.strides[2], item)
    cdef Ballot ballot = Ballot(
        scores.shape[0], scores.strides[0] // item, scores.strides[1] // item, scores.shape[2],
        0, NULL)
    if weights is not None:
        ballot.weights = &weights[0]
    n_threads = max(n_threads, 1)
    cdef Py_ssize_t share = blocks_in(n_rows, n_threads)
    for start in prange(0, n_rows, share, nogil=True, num_threads=n_threads):
        n_failed += not average_rows(
            &scores[0, start, 0], ballot, min(share, n_rows - start), &mean[start, 0])
    return n_failed == 0


cdef bint average_rows(
    const real_t* scores, Ballot ballot, Py_ssize_t n_rows, double* mean
) noexcept nogil:
    """Write the weighted mean; False unless it is finite. Each row's classes lie side by side."""
    cdef const Loops* loops = loops_in_use()
    cdef Py_ssize_t width = ballot.n_classes, start = 0, m, n
    cdef Py_ssize_t step = max(1, CACHED_MEANS // width)
    cdef Terms terms = Terms(
        NULL, sizeof(real_t), ballot.member_stride, ballot.n_members, ballot.weights)
    cdef double total = 0
    cdef bint is_finite = True
    for m in range(ballot.n_members):
        total += ballot.weights[m] if ballot.weights else 1
    if ballot.row_stride != width and width > SHORT_ROW:
        step = 1
    while start < n_rows:
        n = min(step, n_rows - start)
        terms.values = scores + start * ballot.row_stride
        if ballot.row_stride == width or n == 1:
            memset(mean, 0, 8 * n * width)
            loops.add_scaled(terms, n * width, mean)
        else:
            loops.sum_short_rows(terms, n, ballot.row_stride, width, mean)
        is_finite &= loops.divide_totals(mean, n * width, total)
        mean += n * width
        start += n
    return is_finite


cdef bint is_valid(Ballot ballot, Py_ssize_t n_rows) noexcept nogil:
    cdef Py_ssize_t m
    cdef double total = 0
    if ballot.n_members < 1 or ballot.n_classes < 1 or n_rows < 0:
        return False
    if not ballot.weights:
        return True
    for m in range(ballot.n_members):
        if ballot.weights[m] < 0:
            return False
        total += ballot.weights[m]
    return total > 0 and isfinite(total)


cdef int vote_serial(
    const label_t* codes, Ballot ballot, Py_ssize_t n_rows, label_t* winners
) noexcept nogil:
    cdef double[MAX_CLASSES] stack
    if not is_valid(ballot, n_rows) or ballot.n_classes > MAX_CLASSES:
        return -1
    return 0 if vote_rows(codes, ballot, n_rows, winners, stack, sizeof(stack)) else -1


cdef int average_serial(
    const real_t* scores, Ballot ballot, Py_ssize_t n_rows, double* mean
) noexcept nogil:
    if not is_valid(ballot, n_rows):
        return -1
    average_rows(scores, ballot, n_rows, mean)
    return 0


cdef int majority_vote(
    const int32_t* codes, Py_ssize_t n_members, Py_ssize_t n_rows, Py_ssize_t member_stride,
    Py_ssize_t row_stride, Py_ssize_t n_classes, int32_t* winners,
) noexcept nogil:
    return weighted_vote(
        codes, n_members, n_rows, member_stride, row_stride, n_classes, NULL, winners)


cdef int majority_vote_u8(
    const uint8_t* codes, Py_ssize_t n_members, Py_ssize_t n_rows, Py_ssize_t member_stride,
    Py_ssize_t row_stride, Py_ssize_t n_classes, uint8_t* winners,
) noexcept nogil:
    return weighted_vote_u8(
        codes, n_members, n_rows, member_stride, row_stride, n_classes, NULL, winners)


cdef int weighted_vote(
    const int32_t* codes, Py_ssize_t n_members, Py_ssize_t n_rows, Py_ssize_t member_stride,
    Py_ssize_t row_stride, Py_ssize_t n_classes, const double* weights, int32_t* winners,
) noexcept nogil:
    cdef Ballot ballot = Ballot(n_members, member_stride, row_stride, n_classes, 0, weights)
    return vote_serial(<const uint32_t*>codes, ballot, n_rows, <uint32_t*>winners)


cdef int weighted_vote_u8(
    const uint8_t* codes, Py_ssize_t n_members, Py_ssize_t n_rows, Py_ssize_t member_stride,
    Py_ssize_t row_stride, Py_ssize_t n_classes, const double* weights, uint8_t* winners,
) noexcept nogil:
    cdef Ballot ballot = Ballot(n_members, member_stride, row_stride, n_classes, 0, weights)
    return vote_serial(codes, ballot, n_rows, winners)


cdef int soft_vote(
    const double* probabilities, Py_ssize_t n_members, Py_ssize_t n_rows, Py_ssize_t member_stride,
    Py_ssize_t row_stride, Py_ssize_t n_classes, const double* weights, double* mean,
) noexcept nogil:
    cdef Ballot ballot = Ballot(n_members, member_stride, row_stride, n_classes, 0, weights)
    return average_serial(probabilities, ballot, n_rows, mean)


cdef int soft_vote_f32(
    const float* probabilities, Py_ssize_t n_members, Py_ssize_t n_rows, Py_ssize_t member_stride,
    Py_ssize_t row_stride, Py_ssize_t n_classes, const double* weights, double* mean,
) noexcept nogil:
    cdef Ballot ballot = Ballot(n_members, member_stride, row_stride, n_classes, 0, weights)
    return average_serial(probabilities, ballot, n_rows, mean)
