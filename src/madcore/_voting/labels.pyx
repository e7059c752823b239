"""Number the distinct labels of an array in the order that they first appear."""

from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport PyObject
from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from madcore._base.common cimport check_contiguous, real_t
from madcore.runtime cimport loops_in_use

import numpy as np

ctypedef fused small_t:
    int8_t
    int16_t

ctypedef fused code_t:
    uint8_t
    uint16_t
    uint32_t

cdef enum:
    FIRST_BITS = 10
    RECENT_BITS = 10


cdef struct Slot:
    const uint8_t* item  # NULL while free.
    int32_t number


cdef inline uint64_t mix(uint64_t state, uint64_t word) noexcept nogil:
    return ((state >> 29) ^ state ^ word) * 0x9E3779B97F4A7C15ULL


def number_items(const uint8_t[:, :] runs, Py_ssize_t width, int32_t[:, ::1] numbers):
    """Items of `width` bytes are equal when their bits are. Returns where each first appears."""
    cdef Py_ssize_t run, n_found, n = numbers.shape[1]
    cdef int bits = FIRST_BITS
    cdef uint8_t[::1] table
    cdef Py_ssize_t[::1] firsts
    if width < 1 or n < 1 or runs.shape[0] != numbers.shape[0] or runs.shape[1] != n * width:
        raise ValueError("runs and numbers do not agree in shape")
    check_contiguous(runs.shape[1], runs.strides[1], 1)
    while bits <= 33:
        table = np.zeros(sizeof(Slot) << bits, dtype=np.uint8)
        firsts = np.empty(<Py_ssize_t>1 << (bits - 2), dtype=np.intp)
        n_found = 0
        with nogil:
            for run in range(runs.shape[0]):
                if n_found >= 0:
                    n_found = fill(
                        &runs[run, 0], n, width, &numbers[run, 0], <Slot*>&table[0], bits,
                        &firsts[0], n_found, run * n)
        if n_found >= 0:
            return np.asarray(firsts[:n_found])
        bits += 3
    raise ValueError("there are too many distinct labels")


cdef inline uint64_t load_word(const uint8_t* item, Py_ssize_t width) noexcept nogil:
    """The last 8 bytes of an item, or all of a shorter one."""
    cdef uint64_t word = 0
    cdef uint32_t half
    cdef Py_ssize_t i
    if width >= 8:
        memcpy(&word, item + width - 8, 8)
    elif width == 4:
        memcpy(&half, item, 4)
        word = half
    else:
        for i in range(width):
            word = word << 8 | item[i]
    return word


cdef Py_ssize_t fill(
    const uint8_t* items, Py_ssize_t n, Py_ssize_t width, int32_t* numbers, Slot* slots, int bits,
    Py_ssize_t* firsts, Py_ssize_t n_found, Py_ssize_t offset,
) noexcept nogil:
    """Open addressing. Returns the items found so far, or -1 once the table is a quarter full."""
    cdef Py_ssize_t i, at, slot, n_slots = <Py_ssize_t>1 << bits
    cdef const uint8_t* item
    cdef uint64_t state, difference
    for i in range(n):
        item = items + i * width
        state = 0
        for at in range(0, width - 8, 8):
            state = (state << 7 | state >> 57) + load_word(item + at, 8)
        slot = mix(mix(0, state), load_word(item, width)) >> (64 - bits)
        while slots[slot].item:
            difference = load_word(item, width) ^ load_word(slots[slot].item, width)
            for at in range(0, width - 8, 8):
                difference |= load_word(item + at, 8) ^ load_word(slots[slot].item + at, 8)
            if not difference:
                break
            slot = (slot + 1) & (n_slots - 1)
        else:
            if n_found == n_slots // 4:
                return -1
            firsts[n_found] = offset + i
            slots[slot] = Slot(item, <int32_t>n_found)
            n_found += 1
        numbers[i] = slots[slot].number
    return n_found


def renumber(const int32_t[::1] numbers, const code_t[::1] ranks, code_t[::1] codes):
    """`codes[:] = ranks[numbers]`, without NumPy's copy of the indices."""
    cdef Py_ssize_t i
    if codes.shape[0] != numbers.shape[0]:
        raise ValueError("numbers and codes do not agree in shape")
    with nogil:
        for i in range(numbers.shape[0]):
            if <size_t>numbers[i] >= <size_t>ranks.shape[0]:
                raise ValueError("a number has no rank")
            codes[i] = ranks[numbers[i]]


def as_small_integers(const real_t[:, :] runs, small_t[:, ::1] integers):
    """Convert floats that are all whole and in range, as the members of forests predict."""
    cdef Py_ssize_t run
    cdef bint fits = True
    if runs.shape[0] != integers.shape[0] or runs.shape[1] != integers.shape[1] or not runs.size:
        raise ValueError("runs and integers do not agree in shape")
    check_contiguous(runs.shape[1], runs.strides[1], sizeof(real_t))
    with nogil:
        for run in range(runs.shape[0]):
            fits = fits and loops_in_use().small_integers(
                &runs[run, 0], sizeof(real_t), runs.shape[1], &integers[run, 0], sizeof(small_t))
    return fits


def number_objects(object[::1] items, int32_t[::1] codes):
    """`number_items` for Python objects, which are equal when they compare so."""
    cdef dict known = {}
    cdef list firsts = []
    cdef PyObject* found
    # Arrays of text mostly repeat a few objects, which their addresses identify.
    cdef PyObject* recent[1 << RECENT_BITS]
    cdef int32_t[1 << RECENT_BITS] recent_codes
    cdef Py_ssize_t i, slot
    if codes.shape[0] != items.shape[0] or items.shape[0] >> 31:
        raise ValueError("items and codes do not agree in shape")
    for slot in range(1 << RECENT_BITS):
        recent[slot] = NULL
    for i in range(items.shape[0]):
        item = items[i]
        slot = mix(0, <size_t><PyObject*>item) >> (64 - RECENT_BITS)
        if recent[slot] != <PyObject*>item:
            found = PyDict_GetItemWithError(known, item)
            if found == NULL:
                recent_codes[slot] = known[item] = len(firsts)
                firsts.append(i)
            else:
                recent_codes[slot] = <object>found
            recent[slot] = <PyObject*>item
        codes[i] = recent_codes[slot]
    return np.array(firsts, dtype=np.intp)


def total_and_least(const double[::1] weights):
    """In one call, since NumPy's two take longer than a small vote. The least is at most 0."""
    cdef double total = 0, least = 0
    cdef Py_ssize_t i
    for i in range(weights.shape[0]):
        total += weights[i]
        least = min(least, weights[i])
    return total, least
