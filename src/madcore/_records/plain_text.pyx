"""The numbers of a tidy delimited text, read faster than a general parser can.

It gives up on anything unusual, which is then Arrow's to read or refuse.
"""

from libc.math cimport NAN, fma
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy

from madcore._base.common cimport mad_lowest_bit, mad_prefetch

cdef enum:
    NEWLINE = 10
    QUOTE = 34
    # As many as a double always holds, and as 64 bits do.
    EXACT_DIGITS = 15
    MAX_DIGITS = 19
    # The largest power of ten that a double holds exactly.
    MAX_POWER = 22

cdef double[MAX_POWER + 1] POWERS = [float(10**n) for n in range(MAX_POWER + 1)]
cdef uint64_t[9] SHIFTS = [10**n for n in list(range(9))]
cdef double[2] SIGNS = [1.0, -1.0]


cdef inline const uint8_t* past_digits(
    const uint8_t* at, const uint8_t* end, uint64_t* total
) noexcept nogil:
    """Appends them to `total`, eight at a time, since a branch on each would be mispredicted."""
    cdef uint64_t word, others
    cdef int n = 8
    while n == 8:
        if end - at >= 8:
            memcpy(&word, at, 8)
        else:
            word = 0
            memcpy(&word, at, end - at)
        word ^= 0x3030303030303030ULL
        others = (word | (word + 0x7676767676767676ULL)) & 0x8080808080808080ULL
        n = mad_lowest_bit(others) >> 3 if others else 8
        word = word << (32 - 4 * n) << (32 - 4 * n)
        word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FFULL
        word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFFULL
        total[0] = total[0] * SHIFTS[n] + ((word * 10000 + (word >> 32)) & 0xFFFFFFFFULL)
        at += n
    return at


cdef inline double scaled(uint64_t digits, int64_t power) noexcept nogil:
    """The nearest double to digits × 10**power, or NaN if that takes longer arithmetic."""
    cdef double high = <double>digits, divisor, quotient, rest
    if power > 0:
        return high * POWERS[power] if digits < POWERS[EXACT_DIGITS] and power <= MAX_POWER else NAN
    if power < -MAX_POWER:
        return NAN
    divisor = POWERS[-power]
    quotient = high / divisor
    # What both roundings lost. Its own error is far below the margin, so agreement is a proof.
    rest = (fma(-quotient, divisor, high) + <int64_t>(digits - <uint64_t>high)) / divisor
    high = quotient + rest * (1 + 1e-12)
    return high if high == quotient + rest * (1 - 1e-12) else NAN


cdef inline const uint8_t* past_number(
    const uint8_t* start, const uint8_t* end, int decimal, double* value
) noexcept nogil:
    """`start` if there is none. The value is NaN where `scaled` cannot give it."""
    cdef bint is_negative = start[0] == c'-'
    cdef uint64_t digits = 0, exponent = 0
    cdef const uint8_t* first = start + is_negative
    cdef const uint8_t* at = first
    cdef const uint8_t* part
    cdef int64_t power = 0
    if <uint8_t>(at[0] - c'0') <= 9 and at[1] == decimal:
        digits, at = at[0] - c'0', at + 1
    else:
        at = past_digits(at, end, &digits)
    cdef int64_t n_digits = at - first
    if at[0] == decimal:
        part = at + 1
        at = past_digits(part, end, &digits)
        power = part - at
        n_digits -= power
    if not n_digits:
        return start
    while n_digits > MAX_DIGITS and (first[0] == c'0' or first[0] == decimal):
        n_digits -= first[0] == c'0'
        first += 1
    if at[0] | 32 == c'e':
        part = at + 1 + (at[1] == c'-' or at[1] == c'+')
        first, at = at, past_digits(part, end, &exponent)
        if not 0 < at - part < 5:
            return start
        power += -<int64_t>exponent if first[1] == c'-' else <int64_t>exponent
    if n_digits <= EXACT_DIGITS and -MAX_POWER <= power <= 0:
        value[0] = SIGNS[is_negative] * <int64_t>digits / POWERS[-power]
    else:
        value[0] = SIGNS[is_negative] * scaled(digits, power) if n_digits <= MAX_DIGITS else NAN
    return at


cdef bint is_listed(const uint8_t* cell, Py_ssize_t size, const uint8_t[::1] lines) noexcept nogil:
    cdef Py_ssize_t start = 0, place
    for place in range(lines.shape[0]):
        if lines[place] == NEWLINE:
            if place - start == size and not memcmp(cell, &lines[start], size):
                return True
            start = place + 1
    return False


cdef int read_rows(
    const uint8_t[::1] text,
    uint8_t delimiter,
    int decimal,
    const uint8_t[::1] markers,
    const uint8_t[::1] is_number,
    double[:, ::1] numbers,
    int32_t[:, :, ::1] spans,
) except -1 nogil:
    cdef Py_ssize_t row, column, place, width = is_number.shape[0], n_rows = numbers.shape[1]
    cdef const uint8_t* base = &text[0]
    cdef const uint8_t* end = base + text.shape[0]
    cdef const uint8_t* at = base
    cdef const uint8_t* start
    cdef const uint8_t* stop
    cdef bint is_quoted, is_filled, is_read
    cdef double value = 0
    cdef uint8_t ending
    for row in range(n_rows):
        place, is_filled = 0, False
        for column in range(width):
            if at == end:
                return False
            ending = delimiter if column + 1 < width else NEWLINE
            is_quoted = False
            if at[0] == QUOTE:
                is_quoted, at = True, at + 1
                mad_prefetch(at, 0)  # Keeps this a branch, which later cells need not wait for.
            start = at
            if is_number[column]:
                at = past_number(start, end, decimal, &value)
                if at[0] == ending and at > start and value == value and not is_quoted:
                    numbers[place, row], is_filled = value, True
                    place, at = place + 1, at + 1
                    continue
            stop = at
            if is_quoted:
                at = <const uint8_t*>memchr(at, QUOTE, end - at)
                if at == NULL:
                    return False
            else:
                while at[0] != delimiter and at[0] != NEWLINE:
                    at += 1
            is_read = start < stop == at
            stop, at = at, at + is_quoted
            is_filled |= stop > start and start[0] > c' '
            if not is_number[column]:
                spans[column - place, row, 0] = start - base
                spans[column - place, row, 1] = stop - base
            elif is_read and value == value:
                numbers[place, row] = value
            elif is_listed(start, stop - start, markers):
                numbers[place, row] = NAN
            elif not is_read:
                return False
            else:
                with gil:
                    numbers[place, row] = float(start[: stop - start].replace(b",", b"."))
            place += is_number[column] != 0
            if at[0] != ending:
                return False
            at += 1
        if not is_filled:
            return False
    return at == end


def read_plain(
    const uint8_t[::1] text,
    uint8_t delimiter,
    int decimal,
    const uint8_t[::1] markers,
    const uint8_t[::1] is_number,
    double[:, ::1] numbers,
    int32_t[:, :, ::1] spans,
):
    """Whether the text is exactly these rows, none empty, and no cell holds a quote.

    The columns that `is_number` marks go to `numbers`, in order, with NaN for a line of `markers`.
    For the others, `spans` gets where each cell starts and ends. With a `decimal` of -1, only
    whole numbers pass.
    """
    cdef Py_ssize_t width = is_number.shape[0], n_rows = numbers.shape[1]
    cdef Py_ssize_t n_numbers = sum([each != 0 for each in is_number])
    if (numbers.shape[0], spans.shape[0], spans.shape[1], spans.shape[2]) != (
        n_numbers, width - n_numbers, n_rows, 2
    ):
        raise ValueError("the outputs do not fit the columns")
    if not 0 < text.shape[0] < 2**31 or text[text.shape[0] - 1] != NEWLINE:
        return False
    if decimal in (delimiter, NEWLINE) or bytes([delimiter]) in b'0123456789eE+-"\n':
        return False
    cdef bint is_read
    with nogil:
        is_read = read_rows(text, delimiter, decimal, markers, is_number, numbers, spans)
    return is_read


def count_lines(bytes text):
    """Several times as fast as `bytes.count`."""
    cdef const char* at = text
    cdef const char* end = at + len(text)
    cdef Py_ssize_t n_lines = 0
    while True:
        at = <const char*>memchr(at, NEWLINE, end - at)
        if at == NULL:
            return n_lines
        at, n_lines = at + 1, n_lines + 1
