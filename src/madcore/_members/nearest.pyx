"""The nearest neighbours of some points among all, by measuring every distance.

A candidate is one word: the bits of its squared distance, with its place in the lowest. So words
sort by distance, and places break ties. A query gathers those within its bound, and whenever they
fill its list, keeps the nearest and draws the bound in. NumPy sorts what is left.
"""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport INFINITY, isfinite, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from madcore._base.common cimport blocks_in, mad_lowest_bit
from madcore._loops.table cimport LINE, POINTS, QUERIES, Loops
from madcore.runtime cimport loops_in_use

cdef enum:
    # Queries that share each load of a line of points.
    BATCH = 4 * QUERIES
    # Candidates that a list holds for each one wanted, and that a thread holds at once.
    SLACK = 6
    BLOCK_WORDS = 1 << 16

cdef struct Search:
    const double* panels
    const Loops* loops
    Py_ssize_t n_points, width, count, capacity
    uint64_t place_mask


cdef uint64_t keep_smallest(uint64_t* words, Py_ssize_t stop, Py_ssize_t count) noexcept nogil:
    """Quickselect on distinct words, without a branch on them. Returns the largest that is kept."""
    cdef Py_ssize_t start = 0, i, n_below, middle
    cdef uint64_t pivot, word, draw = 0
    while stop - start > 1:
        draw += 0x9E3779B97F4A7C15ULL
        middle = start + <Py_ssize_t>((draw >> 32) * <uint64_t>(stop - start) >> 32)
        pivot, words[middle] = words[middle], words[stop - 1]
        n_below = start
        for i in range(start, stop - 1):
            word = words[i]
            words[i] = words[n_below]
            words[n_below] = word
            n_below += word < pivot
        words[stop - 1] = words[n_below]
        words[n_below] = pivot
        if n_below == count - 1:
            break
        start, stop = (n_below + 1, stop) if n_below < count else (start, n_below)
    return words[count - 1]


cdef void search_batch(Search search, const double* queries, Py_ssize_t n_queries,
                       uint64_t* lists) noexcept nogil:
    cdef double bounds[BATCH]
    cdef Py_ssize_t lengths[BATCH]
    cdef double distances[QUERIES * LINE]
    cdef uint64_t are_near[QUERIES]
    cdef uint64_t bits, word, present
    cdef uint64_t* own
    cdef Py_ssize_t line, first, query, lane, point, n
    for query in range(BATCH):
        bounds[query], lengths[query] = INFINITY, 0
    for line in range(blocks_in(search.n_points, LINE)):
        first = line * LINE
        present = <uint64_t>-1 >> max(first + LINE - search.n_points, 0)
        for query in range(n_queries):
            lane = query % QUERIES
            if not lane:
                search.loops.measure_distances(
                    search.panels + first * (search.width + 1), search.width,
                    queries + query * (search.width + 1), bounds + query, distances, are_near)
            bits, own, n = are_near[lane] & present, lists + query * search.capacity, lengths[query]
            while bits:
                point = mad_lowest_bit(bits)
                bits &= bits - 1
                memcpy(&word, distances + lane * LINE + point, 8)
                # Rounding can take a distance below zero.
                own[n] = (<uint64_t>max(<int64_t>word, 0) & ~search.place_mask) | (first + point)
                n += 1
            if n > search.capacity - LINE:
                word = keep_smallest(own, n, search.count) | search.place_mask
                memcpy(bounds + query, &word, 8)
                n = search.count
            lengths[query] = n
    for query in range(n_queries):
        n = lengths[query]
        memset(lists + query * search.capacity + n, 255, 8 * (search.capacity - n))


cdef gather(Search search, const double[:, ::1] queries, uint64_t[:, ::1] lists, int n_threads):
    cdef Py_ssize_t n = lists.shape[0], step = BATCH, start
    for start in prange(0, n, step, nogil=True, schedule="dynamic", num_threads=n_threads):
        search_batch(search, &queries[start, 0], min(step, n - start), &lists[start, 0])


cdef inline double centred(float cell, double mean) noexcept nogil:
    return cell - mean if isfinite(cell) else 0


cdef standardise(const float[:, ::1] points, double[:, :, ::1] panels, int n_threads):
    """Fill `panels`, as distances.h reads them, with columns of mean 0 and length 1."""
    cdef Py_ssize_t n_points = points.shape[0], width = points.shape[1], row, column, panel, lane
    cdef double[::1] means, counts, scales
    cdef double value, square
    means, counts, scales = np.zeros((3, width))
    for row in range(n_points):
        for column in range(width):
            means[column] += centred(points[row, column], 0)
            counts[column] += isfinite(points[row, column]) != 0
    for column in range(width):
        means[column] /= max(counts[column], 1)
    for row in range(n_points):
        for column in range(width):
            value = centred(points[row, column], means[column])
            scales[column] += value * value
    for column in range(width):
        scales[column] = 1 / sqrt(scales[column]) if scales[column] else 0
    for panel in prange(panels.shape[0], nogil=True, num_threads=n_threads):
        for lane in range(POINTS):
            row, square = min(panel * POINTS + lane, n_points - 1), 0
            for column in range(width):
                value = centred(points[row, column], means[column]) * scales[column]
                panels[panel, 1 + column, lane] = value
                square = square + value * value
            panels[panel, 0, lane] = square


def nearest_points(const float[:, ::1] points, queries, Py_ssize_t count, int n_threads):
    """Distances and places, each (queries, count), nearest first. `queries` are places too.

    Columns are scaled alike, and a cell that is not finite counts as its column's mean.
    """
    cdef Py_ssize_t n_points = points.shape[0], width = points.shape[1], n_queries = len(queries)
    if not (0 < count <= n_points and n_queries and 0 <= queries.min() <= queries.max() < n_points):
        raise ValueError("there must be a query among the points, and as many as are asked for")
    n_threads = max(n_threads, 1)
    laid_out = np.empty((LINE // POINTS * blocks_in(n_points, LINE), width + 1, POINTS))
    cdef double[:, :, ::1] panels = laid_out
    standardise(points, panels, n_threads)
    padded = np.resize(queries, BATCH * blocks_in(n_queries, BATCH))
    asked = np.ascontiguousarray(laid_out[padded // <int>POINTS, :, padded % <int>POINTS])
    asked[:, 1:] *= -2
    cdef Search search = Search(
        &panels[0, 0, 0], loops_in_use(), n_points, width, count,
        min(SLACK * count, n_points) + LINE, (1 << int(n_points).bit_length()) - 1)
    words = np.empty((n_queries, count), np.uint64)
    step = BATCH * n_threads * max(BLOCK_WORDS // (BATCH * search.capacity), 1)
    lists = np.empty((min(step, n_queries), search.capacity), np.uint64)
    for start in range(0, n_queries, step):
        lists = lists[:n_queries - start]
        gather(search, asked[start:], lists, n_threads)
        lists.partition(count - 1)
        words[start:start + step] = lists[:, :count]
    words.sort()
    places = words & np.uint64(search.place_mask)
    return np.sqrt((words ^ places).view(np.float64)), places.astype(np.intp)
