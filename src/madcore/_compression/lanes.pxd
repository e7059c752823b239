"""Several outputs are padded to whole groups of lanes, so that loops over them become vectors."""

cdef enum:
    # The floats in the smallest vector.
    LANES = 4


cdef inline void clear(float* lanes) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(LANES):
        lanes[k] = 0


cdef inline float total_of(const float* lanes) noexcept nogil:
    return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3])


cdef inline void add_to(float* sums, const float* terms, Py_ssize_t count) noexcept nogil:
    """Of pairs. A group is read before it is written, so that overlap needs no test."""
    cdef float lanes[2 * LANES]
    cdef Py_ssize_t group, k
    for group in range(count // (2 * LANES)):
        for k in range(2 * LANES):
            lanes[k] = sums[2 * LANES * group + k] + terms[2 * LANES * group + k]
        for k in range(2 * LANES):
            sums[2 * LANES * group + k] = lanes[k]
