"""Leaves' values by their numbers. NumPy's `take` would first widen every number."""

from cython.parallel cimport prange

from madcore._base.common cimport blocks_in, label_t

cdef enum:
    CACHED_VALUES = 2048


cdef inline bint look_up(const double* table, size_t n_values, Py_ssize_t width,
                         const label_t* index, Py_ssize_t stride, Py_ssize_t n_rows, bint adds,
                         double weight, double* out) noexcept nogil:
    cdef Py_ssize_t row, column
    cdef size_t number
    for row in range(n_rows):
        number = index[row * stride]
        if number >= n_values:
            return False
        for column in range(width):
            if adds:
                out[row * width + column] += weight * table[number * width + column]
            else:
                out[row * width + column] = table[number * width + column]
    return True


cdef inline bint look_up_rows(const double* table, size_t n_values, Py_ssize_t width,
                              const label_t* index, Py_ssize_t stride, Py_ssize_t n_rows, bint adds,
                              double weight, double* out) noexcept nogil:
    """With the usual widths as constants."""
    if width == 1:
        return look_up(table, n_values, 1, index, stride, n_rows, adds, weight, out)
    if width == 2:
        return look_up(table, n_values, 2, index, stride, n_rows, adds, weight, out)
    if width == 3:
        return look_up(table, n_values, 3, index, stride, n_rows, adds, weight, out)
    return look_up(table, n_values, width, index, stride, n_rows, adds, weight, out)


def gather_rows(const double[:, ::1] table, const label_t[:, :] index, double[:, :, ::1] out,
                int n_threads):
    """`out[:] = table[index]`."""
    cdef Py_ssize_t n = index.shape[1], width = table.shape[1], member, n_failed = 0
    cdef Py_ssize_t stride = index.strides[1] // <Py_ssize_t>sizeof(label_t), size = table.shape[0]
    if out.shape[0] != index.shape[0] or out.shape[1] != n or out.shape[2] != width or not size:
        raise ValueError("table, index and out do not agree in shape")
    n_threads = max(n_threads, 1)
    for member in prange(index.shape[0] if n * width else 0, nogil=True, num_threads=n_threads):
        n_failed += not look_up_rows(&table[0, 0], size, width, &index[member, 0], stride, n,
                                     False, 0, &out[member, 0, 0])
    if n_failed:
        raise IndexError("an index lies outside the table")


def add_rows(const double[:, ::1] table, const label_t[:, :] index, const double[::1] weights,
             double[:, ::1] sums, int n_threads):
    """`sums += weight * table[member]`, for each member of `index` in turn."""
    cdef Py_ssize_t n = index.shape[1], width = table.shape[1], member, start, n_failed = 0
    cdef Py_ssize_t stride = index.strides[1] // <Py_ssize_t>sizeof(label_t), size = table.shape[0]
    if len(weights) != len(index) or len(sums) != n or sums.shape[1] != width or not size * width:
        raise ValueError("table, index, weights and sums do not agree in shape")
    n_threads = max(n_threads, 1)
    cdef Py_ssize_t step = max(min(CACHED_VALUES // width, blocks_in(n, n_threads)), 1)
    for start in prange(0, n, step, nogil=True, num_threads=n_threads):
        for member in range(index.shape[0]):
            n_failed += not look_up_rows(
                &table[0, 0], size, width, &index[member, start], stride, min(step, n - start),
                True, weights[member], &sums[start, 0])
    if n_failed:
        raise IndexError("an index lies outside the table")
