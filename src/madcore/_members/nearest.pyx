"""The nearest neighbours of some points among all, by measuring every distance.

A candidate is one word: the bits of its squared distance, with its place in the lowest. So words
sort by distance, and places break ties. A query gathers those within its bound, and whenever they
fill its list, keeps the nearest and draws the bound in. NumPy sorts what is left.

Wide points are first screened by BLAS in float32. All that its rounding leaves in doubt is then
measured in float64, so no result depends on which BLAS it is.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from madcore._base.common cimport blocks_in, mad_lowest_bit
from madcore._forest.keys cimport bits_of
from madcore._loops.table cimport LINE, POINTS, QUERIES, Loops
from madcore.runtime cimport loops_in_use

cdef enum:
    # Queries that share each load of a line of points.
    BATCH = 4 * QUERIES
    # Candidates that a list holds for each one wanted, and that a thread holds at once.
    SLACK = 6
    BLOCK_WORDS = 1 << 16
    # The columns from which screening pays, and the limits on one step of it.
    WIDE = 96
    BLOCK_DISTANCES = 1 << 19
    BLOCK_PRODUCTS = 1 << 30
    # Partial sums of one distance.
    PARTS = 16

cdef struct Search:
    const double* panels
    const Loops* loops
    Py_ssize_t n_points, width, count, capacity
    uint64_t place_mask


cdef inline uint64_t word_of(double distance, uint64_t place_mask, Py_ssize_t place) noexcept nogil:
    cdef int64_t bits
    memcpy(&bits, &distance, 8)
    return (<uint64_t>max(bits, 0) & ~place_mask) | place  # Rounding can take it below zero.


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
                own[n] = word_of(distances[lane * LINE + point], search.place_mask, first + point)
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


cdef inline float where_finite(float cell, float value) noexcept nogil:
    """Otherwise 0. It works on bits, since a compiler would not vectorise a test of floats."""
    cdef int32_t bits = bits_of(value) & -<int32_t>((bits_of(cell) & 0x7F800000) != 0x7F800000)
    memcpy(&value, &bits, 4)
    return value


cdef inline double centred(float cell, double mean) noexcept nogil:
    return where_finite(cell, cell) - mean * where_finite(cell, 1)


cdef double[:, ::1] means_and_scales(const float[:, ::1] points):
    """Those that give each column a mean of 0 and a length of 1."""
    cdef Py_ssize_t width = points.shape[1], row, column
    cdef double[:, ::1] sums = np.zeros((3, width))
    cdef double* means = &sums[0, 0]
    cdef double* scales = &sums[1, 0]
    cdef double* counts = &sums[2, 0]
    cdef const float* cells
    cdef double value
    for row in range(points.shape[0]):
        cells = &points[row, 0]
        for column in range(width):
            means[column] += where_finite(cells[column], cells[column])
            counts[column] += where_finite(cells[column], 1)
    for column in range(width):
        means[column] /= max(counts[column], 1)
    for row in range(points.shape[0]):
        cells = &points[row, 0]
        for column in range(width):
            value = centred(cells[column], means[column])
            scales[column] += value * value
    for column in range(width):
        scales[column] = 1 / sqrt(scales[column]) if scales[column] else 0
    return sums


cdef lay_out(const float[:, ::1] points, double[:, :, ::1] panels, int n_threads):
    """Fill `panels` with the standardised points, as distances.h reads them."""
    cdef Py_ssize_t n_points = points.shape[0], row, column, panel, lane
    cdef double[:, ::1] columns = means_and_scales(points)
    cdef double value, square
    for panel in prange(panels.shape[0], nogil=True, num_threads=n_threads):
        for lane in range(POINTS):
            row, square = min(panel * POINTS + lane, n_points - 1), 0
            for column in range(points.shape[1]):
                value = centred(points[row, column], columns[0, column]) * columns[1, column]
                panels[panel, 1 + column, lane] = value
                square = square + value * value
            panels[panel, 0, lane] = square


cdef measured(const float[:, ::1] points, queries, ranks, uint64_t place_mask, int n_threads):
    cdef Py_ssize_t n_points = points.shape[0], width = points.shape[1], n_queries = len(queries)
    cdef Py_ssize_t count = ranks[len(ranks) - 1] + 1
    laid_out = np.empty((LINE // POINTS * blocks_in(n_points, LINE), width + 1, POINTS))
    cdef double[:, :, ::1] panels = laid_out
    lay_out(points, panels, n_threads)
    padded = np.resize(queries, BATCH * blocks_in(n_queries, BATCH))
    asked = np.ascontiguousarray(laid_out[padded // <int>POINTS, :, padded % <int>POINTS])
    asked[:, 1:] *= -2
    cdef Search search = Search(
        &panels[0, 0, 0], loops_in_use(), n_points, width, count,
        min(SLACK * count, n_points) + LINE, place_mask)
    words = np.empty((n_queries, count), np.uint64)
    step = BATCH * n_threads * max(BLOCK_WORDS // (BATCH * search.capacity), 1)
    lists = np.empty((min(step, n_queries), search.capacity), np.uint64)
    for start in range(0, n_queries, step):
        lists = lists[:n_queries - start]
        gather(search, asked[start:], lists, n_threads)
        lists.partition(count - 1)
        words[start:start + step] = lists[:, :count]
        PyErr_CheckSignals()
    words.sort()
    return words[:, ranks]


cdef double squared_distance(const float* point, const float* other,
                             Py_ssize_t width) noexcept nogil:
    """`width` is a multiple of PARTS."""
    cdef double sums[PARTS]
    cdef double step
    cdef Py_ssize_t _group, part
    memset(sums, 0, sizeof(sums))
    for _group in range(width // PARTS):
        for part in range(PARTS):
            step = <double>point[part] - other[part]
            sums[part] += step * step
        point, other = point + <int>PARTS, other + <int>PARTS
    for part in range(1, PARTS):
        sums[0] += sums[part]
    return sums[0]


cdef struct Screen:
    const float* points
    const double* squares
    const Py_ssize_t* ranks
    Py_ssize_t n_points, width, n_ranks
    uint64_t place_mask


cdef void settle(Screen screen, Py_ssize_t query, const float* rough, const float* levels,
                 uint64_t* words, uint64_t* found) noexcept nogil:
    """`rough` is each squared distance less the query's square, and `levels` those at the ranks.

    Rounding has moved none near a level by half of its `slack`, so only those within that can be
    on its wrong side. They are measured again.
    """
    cdef double square = screen.squares[query], doubt = 3 * (screen.width + 8.0) / (1 << 24)
    cdef double level = levels[screen.n_ranks - 1], distance
    cdef float highest = <float>(level + slack(doubt, square, level))
    cdef Py_ssize_t n = 0, point, place, below, step, half
    for point in range(screen.n_points):
        if rough[point] <= highest:
            words[n] = point
            n += 1
    for place in range(n):
        point, below, step = words[place], 0, screen.n_ranks
        while step > 1:
            half = step // 2
            below += half * (levels[below + half] <= rough[point])
            step -= half
        distance = rough[point] + square
        for step in range(below, min(below + 2, screen.n_ranks)):
            if fabs(rough[point] - <double>levels[step]) <= slack(doubt, square, levels[step]):
                distance = squared_distance(screen.points + point * screen.width,
                                            screen.points + query * screen.width, screen.width)
                break
        words[place] = word_of(distance, screen.place_mask, point)
    for place in range(screen.n_ranks - 1, -1, -1):
        found[place] = keep_smallest(words, n, screen.ranks[place] + 1)
        n = screen.ranks[place] + 1


cdef inline double slack(double doubt, double square, double level) noexcept nogil:
    """A float32 sum errs by up to width × 2⁻²⁴ × 2|p||q|, and 2|p||q| ≤ 3|q|² + |p - q|²."""
    return doubt * (4 * square + fabs(level)) + 1e-30


cdef screened(const float[:, ::1] points, queries, ranks, uint64_t place_mask, int n_threads):
    cdef Py_ssize_t n_points = points.shape[0], width = PARTS * blocks_in(points.shape[1], PARTS)
    cdef Py_ssize_t row, column
    cdef double[:, ::1] columns = means_and_scales(points)
    standard = np.empty((n_points + 1, width), np.float32)
    standard[n_points] = standard[:, points.shape[1]:] = 0
    cdef float[:, ::1] cells = standard, rough, levels
    cdef double[::1] squares = np.empty(n_points)
    for row in prange(n_points, nogil=True, num_threads=n_threads):
        for column in range(points.shape[1]):
            cells[row, column] = <float>(
                centred(points[row, column], columns[0, column]) * columns[1, column])
        squares[row] = squared_distance(&cells[row, 0], &cells[n_points, 0], width)
    cdef const Py_ssize_t[::1] wanted = ranks, asked
    cdef Screen screen = Screen(
        &cells[0, 0], &squares[0], &wanted[0], n_points, width, len(ranks), place_mask)
    words, last = np.empty((len(queries), len(ranks)), np.uint64), ranks[len(ranks) - 1]
    cdef uint64_t[:, ::1] found, lists = np.empty((n_threads, n_points), np.uint64)
    step = max(min(BLOCK_DISTANCES // n_points, BLOCK_PRODUCTS // standard.size), BATCH)
    for start in range(0, len(queries), step):
        asked, found = queries[start:start + step], words[start:start + step]
        distances = (-2 * standard[asked]) @ standard[:n_points].T
        distances += np.asarray(squares, np.float32)
        rough = distances
        levels = np.sort(np.partition(distances, last)[:, :last + 1]).take(ranks, axis=1)
        for row in prange(asked.shape[0], nogil=True, schedule="dynamic", num_threads=n_threads):
            settle(screen, asked[row], &rough[row, 0], &levels[row, 0], &lists[threadid(), 0],
                   &found[row, 0])
    return words


def nearest_points(const float[:, ::1] points, queries, ranks, int n_threads):
    """Distances and places, each (queries, ranks). `queries` are places too, and `ranks` rise from
    0 for the nearest.

    Columns are scaled alike, and a cell that is not finite counts as its column's mean.
    """
    queries, ranks = np.array(queries, np.intp), np.array(ranks, np.intp)
    for numbers in queries, ranks:
        if not (len(numbers) and 0 <= numbers.min() <= numbers.max() < len(points)):
            raise ValueError("there must be queries and ranks, each below the number of points")
    if (np.diff(ranks) <= 0).any() or not points.shape[1]:
        raise ValueError("ranks must rise, and points must have columns")
    cdef uint64_t place_mask = (1 << int(len(points)).bit_length()) - 1
    if points.shape[1] < WIDE:
        words = measured(points, queries, ranks, place_mask, max(n_threads, 1))
    else:
        words = screened(points, queries, ranks, place_mask, max(n_threads, 1))
    places = words & np.uint64(place_mask)
    return np.sqrt((words ^ places).view(np.float64)), places.astype(np.intp)
