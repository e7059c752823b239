"""Replay bootstrap samples from their seeds.

This is the Mersenne Twister (Matsumoto and Nishimura 1998), drawn from as `RandomState.randint`
does: it masks each word, and passes over those out of range. Here no branch depends on a word.
"""

from cython.parallel cimport prange
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

cdef enum:
    WORDS = 624
    SHIFT = 397


cdef inline uint32_t twisted(uint32_t word, uint32_t following) noexcept nogil:
    cdef uint32_t joined = (word & <uint32_t>0x80000000U) | (following & <uint32_t>0x7FFFFFFF)
    return (joined >> 1) ^ (-(following & <uint32_t>1) & <uint32_t>0x9908B0DFU)


cdef inline void advance(uint32_t* state) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(WORDS - SHIFT):
        state[i] = state[i + SHIFT] ^ twisted(state[i], state[i + 1])
    for i in range(WORDS - SHIFT, WORDS - 1):
        state[i] = state[i + SHIFT - WORDS] ^ twisted(state[i], state[i + 1])
    state[WORDS - 1] = state[SHIFT - 1] ^ twisted(state[WORDS - 1], state[0])


cdef inline uint32_t tempered(uint32_t word) noexcept nogil:
    word ^= word >> 11
    word ^= (word << 7) & <uint32_t>0x9D2C5680U
    word ^= (word << 15) & <uint32_t>0xEFC60000U
    return word ^ (word >> 18)


cdef void mark(uint32_t seed, Py_ssize_t n_draws, uint32_t n_rows, uint32_t mask,
               uint8_t* seen) noexcept nogil:
    cdef uint32_t state[WORDS]
    cdef uint32_t rows[WORDS]
    cdef uint32_t row
    cdef Py_ssize_t i, n_kept
    memset(seen, 0, n_rows)
    for i in range(WORDS):
        state[i] = seed
        seed = <uint32_t>1812433253 * (seed ^ (seed >> 30)) + <uint32_t>(i + 1)
    while n_draws > 0:
        advance(state)
        for i in range(WORDS):
            rows[i] = tempered(state[i]) & mask
        n_kept = 0
        for i in range(WORDS):
            rows[n_kept] = row = rows[i]
            n_kept += row < n_rows
        for i in range(min(n_kept, n_draws)):
            seen[rows[i]] = True
        n_draws -= n_kept


def mark_draws(const uint32_t[::1] seeds, Py_ssize_t n_draws, uint8_t[:, ::1] seen, int n_threads):
    """Mark in `seen` (seeds, rows) the rows of `RandomState(seed).randint(0, rows, n_draws)`."""
    cdef Py_ssize_t n_rows = seen.shape[1], member
    if seen.shape[0] != seeds.shape[0] or not 0 < n_rows < 2LL ** 31:
        raise ValueError("seen needs a line for each seed, of at least one row and under 2³¹")
    cdef uint32_t mask = (1 << int(n_rows - 1).bit_length()) - 1
    n_threads = max(n_threads, 1)
    for member in prange(seeds.shape[0], nogil=True, num_threads=n_threads):
        mark(seeds[member], n_draws, <uint32_t>n_rows, mask, &seen[member, 0])
