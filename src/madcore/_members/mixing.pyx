"""Make probes from lists of real rows, a band of columns at a time. See `_members/probes.py`."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from madcore._base.common cimport mad_prefetch, real_t
from madcore._loops.table cimport Loops, Terms
from madcore.runtime cimport loops_in_use

cdef enum:
    BAND = 32
    MAX_ORIGINS = 64

cdef struct Band:
    Py_ssize_t first, width, n_lists, n_origins, per_list, table_width
    # For each list, its rows; for each of its probes, their shares, and the row of each cell.
    const Py_ssize_t* origins
    const double* shares
    const uint32_t* picks
    const uint8_t* is_free
    # (columns, probes), each with its probe's number in the bits of `place_mask`; and (columns,
    # lists), the cell of the first row. Both are infinite where a cell is only copied.
    double* blends
    double* reals
    uint64_t place_mask
    const Loops* loops


cdef inline double numbered(double value, uint64_t mask, uint64_t number) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    bits = bits & ~mask | number
    memcpy(&value, &bits, 8)
    return value


cdef inline void fetch_band(const void* cells, Py_ssize_t offset) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(BAND // 8 + 1):
        mad_prefetch(cells, offset + 64 * line)


cdef void blend_list(const real_t* table, Band band, Py_ssize_t own) noexcept nogil:
    cdef double cells[MAX_ORIGINS * BAND]
    cdef double sums[BAND]
    cdef double faults[BAND]
    cdef Py_ssize_t n = band.n_origins, n_probes = band.n_lists * band.per_list
    cdef Py_ssize_t origin, other, column, probe, start
    cdef const real_t* row
    cdef Terms terms = Terms(&cells[0], 8, BAND, n, NULL)
    for origin in range(n):
        if own + 1 < band.n_lists:
            start = band.origins[(own + 1) * n + origin] * band.table_width + band.first
            fetch_band(table, start * sizeof(real_t))
        row = table + band.origins[own * n + origin] * band.table_width + band.first
        for column in range(band.width):
            cells[origin * BAND + column] = row[column]
        for column in range(band.width, BAND):
            cells[origin * BAND + column] = 0
    # Equal cells count as faults, and a blend that is not finite makes the count NaN.
    memset(faults, 0, sizeof(faults))
    for origin in range(n):
        for other in range(origin):
            for column in range(BAND):
                faults[column] += (
                    1.0 if cells[origin * BAND + column] == cells[other * BAND + column] else 0.0)
    for probe in range(own * band.per_list, (own + 1) * band.per_list):
        memset(sums, 0, sizeof(sums))
        terms.scales = band.shares + probe * n
        band.loops.add_scaled(terms, band.width, sums)
        for column in range(band.width):
            faults[column] += 0 * sums[column]
            band.blends[column * n_probes + probe] = numbered(sums[column], band.place_mask, probe)
    for column in range(band.width):
        band.reals[column * band.n_lists + own] = cells[column]
        if faults[column] != 0 or not band.is_free[band.first + column]:
            band.reals[column * band.n_lists + own] = INFINITY
            for probe in range(own * band.per_list, (own + 1) * band.per_list):
                band.blends[column * n_probes + probe] = INFINITY


cdef void deal_column(Band band, Py_ssize_t column, double* dealt) noexcept nogil:
    """Put in place of the sorted blends each probe's real value, or infinity if it has none."""
    cdef Py_ssize_t n_probes = band.n_lists * band.per_list, rank, place
    cdef double* blends = band.blends + column * n_probes
    cdef const double* reals = band.reals + column * band.n_lists
    cdef uint64_t bits
    for place in range(n_probes):
        dealt[place] = INFINITY
    for rank in range(band.n_lists):
        if reals[rank] == INFINITY:
            break
        for place in range(rank * band.per_list, (rank + 1) * band.per_list):
            memcpy(&bits, blends + place, 8)
            dealt[bits & band.place_mask] = reals[rank]
    memcpy(blends, dealt, 8 * n_probes)


cdef void write_list(const real_t* table, Band band, Py_ssize_t own, real_t* mixed) noexcept nogil:
    cdef const Py_ssize_t* origins = band.origins + own * band.n_origins
    cdef Py_ssize_t n_probes = band.n_lists * band.per_list, probe, column, cell
    cdef double value
    for probe in range(own * band.per_list, (own + 1) * band.per_list):
        cell = probe * band.table_width + band.first
        fetch_band(mixed, (cell + band.per_list * band.table_width) * sizeof(real_t))
        for column in range(band.width):
            value = band.blends[column * n_probes + probe]
            mixed[cell + column] = <real_t>value if value != INFINITY else table[
                origins[band.picks[cell + column]] * band.table_width + band.first + column]


def mix_cells(const real_t[:, ::1] table, const Py_ssize_t[:, ::1] origins,
              const uint32_t[:, ::1] picks, const double[:, :, ::1] shares,
              const uint8_t[::1] is_free, real_t[:, ::1] mixed, int n_threads):
    """Fill `mixed` (probes, columns) with several probes from each list of `origins`.

    A cell is copied from the origin that `picks` names, unless its column `is_free` and the
    origins' cells are finite and all differ. Then they are blended by `shares` (lists, probes,
    origins), and a column's blends are replaced, rank for rank, by their first origins' cells.
    """
    cdef Py_ssize_t n_lists = origins.shape[0], n = origins.shape[1], width = table.shape[1]
    cdef Py_ssize_t n_probes = n_lists * shares.shape[1], own, column
    if not (n_probes * width and 0 < n <= MAX_ORIGINS and len(shares) == n_lists
            and shares.shape[2] == n and len(picks) == len(mixed) == n_probes
            and picks.shape[1] == mixed.shape[1] == len(is_free) == width):
        raise ValueError("the table, origins, picks, shares and probes do not agree in shape")
    if np.min(origins) < 0 or np.max(origins) >= len(table) or np.max(picks) >= n:
        raise IndexError("an origin or a pick is out of range")
    widest = min(<Py_ssize_t>BAND, width)
    blends, reals = np.empty((widest, n_probes)), np.empty((widest, n_lists))
    cdef double[:, ::1] blend_cells = blends, real_cells = reals
    cdef Band band = Band(
        0, 0, n_lists, n, shares.shape[1], width, &origins[0, 0], &shares[0, 0, 0], &picks[0, 0],
        &is_free[0], &blend_cells[0, 0], &real_cells[0, 0], (1 << int(n_probes).bit_length()) - 1,
        loops_in_use())
    n_threads = max(n_threads, 1)
    cdef double[:, ::1] dealt = np.empty((n_threads, n_probes))
    while band.first < width:
        band.width = min(<Py_ssize_t>BAND, width - band.first)
        for own in prange(n_lists, nogil=True, num_threads=n_threads):
            blend_list(&table[0, 0], band, own)
        blends[:band.width].sort()
        reals[:band.width].sort()
        for column in prange(band.width, nogil=True, num_threads=n_threads):
            deal_column(band, column, &dealt[threadid(), 0])
        for own in prange(n_lists, nogil=True, num_threads=n_threads):
            write_list(&table[0, 0], band, own, &mixed[0, 0])
        band.first += band.width
        PyErr_CheckSignals()
