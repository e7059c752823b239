"""Hash rows of floats."""

from cython.parallel cimport prange
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy


cdef inline uint64_t word_of(float value) noexcept nogil:
    """With one zero and one NaN. Round numbers have only high bits, so those are folded down."""
    cdef uint32_t bits
    value += <float>0
    memcpy(&bits, &value, 4)
    bits = bits if value == value else 0x7FC00000
    return bits ^ (bits >> 16)


def to_words(const float[:] values, uint64_t[::1] words):
    cdef Py_ssize_t i
    if values.shape[0] != words.shape[0]:
        raise ValueError("values and words differ in length")
    for i in range(values.shape[0]):
        words[i] = word_of(values[i])


def hash_rows(const float[:, :] cells, const uint64_t[::1] keys, uint64_t[::1] prints,
              int n_threads):
    """`prints[:] = words @ keys`, for the words of the cells."""
    cdef Py_ssize_t row, column
    cdef uint64_t total
    if cells.shape[0] != prints.shape[0] or cells.shape[1] != keys.shape[0]:
        raise ValueError("cells, keys and prints do not agree in shape")
    n_threads = max(n_threads, 1)
    for row in prange(cells.shape[0], nogil=True, num_threads=n_threads):
        total = 0
        for column in range(cells.shape[1]):
            total = total + word_of(cells[row, column]) * keys[column]
        prints[row] = total
