"""The popcount of a xor b for every pair of members' bits, from which DᵀD follows.

With enough members, their bits are cut into parts and laid out in panels, members side by side.
The distance between two parts is 2h + (the parity of one) - (that of the other). Parities are
summed once for each member, which leaves only the half distance h to find for each pair.

- For parts of two bits, h is one bit, so that one popcount does the work of two.
- Where popcounts are slow, the parts are nibbles. Two members' nibbles pick a table of their h to
  all 16 nibbles, one in each half of a byte, so a look-up compares both with a vector of others.

Weighted rows go four at a time. For a stripe of members, a table holds the weight on which each
differs from each of the 16 nibbles, and every later member adds the entry that its nibble picks.
"""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer,
)
from cython.parallel cimport parallel, prange, threadid
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from madcore._base.common cimport blocks_in, check_contiguous, mad_prefetch
from madcore._loops.table cimport BAND, NIBBLE_STEP, PANEL, STRIPE, Lines, Loops
from madcore.runtime cimport loops_in_use

import numpy as np

cdef enum:
    # A whole number of look-ups' steps. A panel of this many stays in the cache.
    CHUNK_WORDS = 252
    DIRECT_BAND = 8
    COMPARED_BYTES = 3072  # of each member of a band, which then stays in the nearest cache

cdef struct Panels:
    const Loops* loops  # which lay them out, each instruction set in its own way
    const uint8_t* bytes
    const uint16_t* n_odd  # for each member
    Py_ssize_t n_members, n_words, member_bytes


def add_differences(const uint64_t[:, ::1] bits, double scale, double[:, ::1] total, int n_threads):
    """Add `scale` times the bits in which members i and j differ to total[i, j], for i > j."""
    cdef const Loops* loops = loops_in_use()
    cdef Py_ssize_t n = bits.shape[0], start
    check_square(total, n)
    n_threads = max(n_threads, 1)
    # For a member and a word. Panels must be filled, and are compared by whole bands.
    cdef double by_panels = loops.costs.panel * (n + BAND) / 2 + 0.8
    cdef double directly = (loops.costs.popcount + 2.0 / max(bits.shape[1], 1)) * n / 2
    for start in range(0, bits.shape[1], CHUNK_WORDS):
        if by_panels < directly:
            add_by_panels(bits[:, start:start + CHUNK_WORDS], scale, total, n_threads)
        else:
            add_directly(bits[:, start:start + CHUNK_WORDS], scale, total, n_threads)


cdef int check_square(double[:, ::1] total, Py_ssize_t n_members) except -1:
    if total.shape[0] != n_members or total.shape[1] != n_members:
        raise ValueError("total must have a row and a column for each member")
    return 0


cdef add_directly(const uint64_t[:, :] bits, double scale, double[:, ::1] total, int n_threads):
    cdef const Loops* loops = loops_in_use()
    cdef Py_ssize_t n = bits.shape[0], n_words = bits.shape[1], first, i, j
    for first in prange(0, n, DIRECT_BAND, nogil=True, num_threads=n_threads, schedule="dynamic"):
        for j in range(min(first + DIRECT_BAND, n)):
            for i in range(max(first, j + 1), min(first + DIRECT_BAND, n)):
                total[i, j] += scale * loops.count_differences(&bits[i, 0], &bits[j, 0], n_words)


cdef uint8_t[::1] aligned_bytes(Py_ssize_t n):
    cdef uint8_t[::1] storage = np.empty(n + 63, dtype=np.uint8)
    return storage[-<size_t>&storage[0] & 63:]


cdef add_by_panels(const uint64_t[:, :] bits, double scale, double[:, ::1] total, int n_threads):
    cdef Py_ssize_t n = bits.shape[0], n_bands = blocks_in(n, BAND), n_panels = blocks_in(n, PANEL)
    cdef Py_ssize_t member_bytes = 16 * bits.shape[1] + NIBBLE_STEP
    cdef uint8_t[::1] storage = aligned_bytes(n_panels * PANEL * member_bytes)
    cdef uint16_t[::1] n_odd = np.empty(n_panels * PANEL, dtype=np.uint16)
    cdef Panels panels = Panels(
        loops_in_use(), &storage[0], &n_odd[0], n, bits.shape[1], member_bytes)
    cdef Py_ssize_t first, task
    with nogil, parallel(num_threads=n_threads):
        for first in prange(0, n, PANEL):
            panels.loops.fill_panel(
                Lines(<const uint8_t*>&bits[first, 0], bits.strides[0], min(PANEL, n - first),
                      8 * bits.shape[1]),
                &storage[first * member_bytes], &n_odd[first])
        for task in prange(n_bands * n_panels, schedule="dynamic"):
            compare_band(
                panels, task % n_bands * BAND, task // n_bands * PANEL, scale, &total[0, 0])


cdef void compare_band(
    Panels panels, Py_ssize_t band, Py_ssize_t panel, double scale, double* total
) noexcept nogil:
    """Compare a band of members with the earlier ones of a panel. Each is named by its first."""
    if band < panel:
        return
    cdef uint16_t[BAND * PANEL] halves
    cdef Py_ssize_t n = panels.n_members, n_band = min(BAND, n - band), i, j
    cdef const uint16_t* others_odd = panels.n_odd + panel
    cdef double* row
    cdef int n_odd
    panels.loops.compare_band(
        panels.bytes + (band - band % PANEL) * panels.member_bytes, band % PANEL, n_band,
        panels.bytes + panel * panels.member_bytes, min(PANEL, band + n_band - panel),
        panels.n_words, halves)
    for i in range(n_band):
        row, n_odd = total + (band + i) * n + panel, panels.n_odd[band + i]
        for j in range(PANEL >> 3):
            mad_prefetch(row, 8 * 4 * n + 64 * j)
        for j in range(min(PANEL, band + i - panel)):
            row[j] += scale * (2 * halves[i * PANEL + j] + n_odd - others_odd[j])


def weigh_differences(
    const uint64_t[:, ::1] bits, const double[::1] weights, double[:, ::1] total, int n_threads
):
    """Add the weights of the rows on which members i and j differ to total[i, j], for i > j."""
    cdef Py_ssize_t n = bits.shape[0], n_runs = blocks_in(weights.shape[0], 32), first
    check_square(total, n)
    if bits.shape[1] != blocks_in(n_runs, 2) or not n_runs:
        raise ValueError("bits and weights do not agree in shape")
    # Runs of 32 rows, members side by side. Both are padded with zeros.
    turned = np.zeros((n_runs, STRIPE * blocks_in(n, STRIPE)), dtype=np.uint32)
    turned[:, :n] = np.asarray(bits).view(np.uint32)[:, :n_runs].T
    cdef const uint32_t[:, ::1] runs = turned
    cdef const double[::1] padded = np.append(weights, np.zeros(-weights.shape[0] & 31))
    n_threads = max(n_threads, 1)
    cdef Py_ssize_t n_bytes = 8 * STRIPE * n
    cdef uint8_t[::1] sums = aligned_bytes(n_threads * n_bytes)
    for first in prange(0, n, STRIPE, nogil=True, num_threads=n_threads, schedule="dynamic"):
        weigh_stripe(runs, &padded[0], first, <double*>&sums[threadid() * n_bytes], total)


cdef void weigh_stripe(
    const uint32_t[:, ::1] runs, const double* weights, Py_ssize_t first, double* sums,
    double[:, ::1] total,
) noexcept nogil:
    cdef Py_ssize_t n_later = total.shape[0] - first, run, i, j
    memset(sums, 0, 8 * STRIPE * n_later)
    for run in range(runs.shape[0]):
        loops_in_use().weigh_differences(&runs[run, first], n_later, weights + 32 * run, sums)
    for i in range(n_later):
        for j in range(min(i, STRIPE)):
            total[first + i, first + j] += sums[i * STRIPE + j]


def count_disagreements(labels, truth, double[:, ::1] total, int n_threads):
    """Write on how many rows members i and j give different labels to total[i, j], for i > j, and
    on how many member i differs from the truth to total[i, i]. Each run must be contiguous."""
    # Bare buffers, since Cython's choice among types would take longer than a small pool does.
    cdef Py_buffer votes, correct
    PyObject_GetBuffer(labels, &votes, PyBUF_STRIDES)
    try:
        PyObject_GetBuffer(truth, &correct, PyBUF_C_CONTIGUOUS)
        try:
            compare_labels(&votes, &correct, total, max(n_threads, 1))
        finally:
            PyBuffer_Release(&correct)
    finally:
        PyBuffer_Release(&votes)


cdef int compare_labels(
    const Py_buffer* votes, const Py_buffer* truth, double[:, ::1] total, int n_threads
) except -1:
    if votes.ndim != 2 or votes.itemsize not in (1, 2, 4, 8) or (
        votes.itemsize != truth.itemsize or votes.shape[1] * votes.itemsize != truth.len
    ):
        raise ValueError("labels and truth do not agree in shape and type")
    cdef Py_ssize_t n = votes.shape[0], first
    check_square(total, n)
    check_contiguous(votes.shape[1], votes.strides[1], votes.itemsize)
    for first in prange(0, n, DIRECT_BAND, nogil=True, num_threads=n_threads, schedule="dynamic"):
        compare_label_band(votes, <const char*>truth.buf, first, &total[0, 0])
    return 0


cdef void compare_label_band(
    const Py_buffer* votes, const char* truth, Py_ssize_t first, double* total
) noexcept nogil:
    cdef const Loops* loops = loops_in_use()
    cdef Py_ssize_t n = votes.shape[0], stop = min(first + DIRECT_BAND, n), i, j
    cdef Py_ssize_t width = votes.itemsize, stride = votes.strides[0], start = 0, n_rows
    cdef const char* labels
    for i in range(first, stop):
        memset(total + i * n, 0, 8 * (i + 1))
    while start < votes.shape[1]:
        n_rows = min(votes.shape[1] - start, COMPARED_BYTES // width)
        labels = <const char*>votes.buf + start * width
        for j in range(stop):
            for i in range(max(first, j), stop):
                total[i * n + j] += loops.count_unequal(
                    labels + i * stride, labels + j * stride if j < i else truth + start * width,
                    width, n_rows)
        start += n_rows


def to_residual_products(double[:, ::1] total):
    """From the weights that `count_disagreements` writes, make the Gram matrix of the members'
    one-hot votes less the one-hot truth."""
    cdef Py_ssize_t n = total.shape[0], band, i, j
    check_square(total, n)
    with nogil:
        for band in range(blocks_in(n, DIRECT_BAND)):
            for j in range(min((band + 1) * DIRECT_BAND, n)):
                for i in range(max(band * DIRECT_BAND, j + 1), min((band + 1) * DIRECT_BAND, n)):
                    total[i, j] = total[j, i] = total[i, i] + total[j, j] - total[i, j]
        for i in range(n):
            total[i, i] *= 2


def mirror(double[:, ::1] total, double scale=1, double offset=0, int n_threads=1):
    """Make `offset + scale * total` of the part below the diagonal, on both sides of it.

    The diagonal, where nothing differs, becomes `offset`.
    """
    cdef Py_ssize_t n = total.shape[0], band, i, j
    check_square(total, n)
    for band in prange(blocks_in(n, DIRECT_BAND), nogil=True, num_threads=max(n_threads, 1),
                       schedule="dynamic", chunksize=8):
        for j in range(min((band + 1) * DIRECT_BAND, n)):
            for i in range(max(band * DIRECT_BAND, j), min((band + 1) * DIRECT_BAND, n)):
                total[i, j] = total[j, i] = offset + scale * (total[i, j] if i > j else 0)


def zero_square(Py_ssize_t n, int n_threads):
    """`np.zeros((n, n))`, with its pages mapped by all threads, and once: a page that is read
    before it is written is mapped twice, and the second time stops every thread."""
    zeros = np.empty((n, n))
    cdef double[:, ::1] rows = zeros
    cdef Py_ssize_t row
    for row in prange(n, nogil=True, num_threads=max(n_threads, 1)):
        memset(&rows[row, 0], 0, 8 * n)
    return zeros
