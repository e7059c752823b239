"""Choose a tree's splits again and grow new ones, by histograms over a sample of binned rows.

A tree is three arrays. For each node: its left child, which the right one follows, or LEAF; its
column; and for each bin of that column, whether it goes left. A column's last bin is for missing
values. `pairs` is (rows, 2, outputs), and a row that gets the values u adds to the objective

    Σ over outputs (hessian × u² - 2 × gradient × u)
"""

import numpy as np

cimport cython
from cython.parallel cimport prange
from libc.math cimport fabsf
from libc.stdint cimport int8_t, int32_t, uint8_t
from libc.string cimport memcpy, memset

from madcore._compression.lanes cimport LANES, add_to, clear, total_of

cdef enum:
    LEAF = -1
    BINS = 256
    # The smaller side is grown first, and the larger in its parent's place, so this many
    # histograms serve any count of rows.
    LEVELS = 32
    # Fewer rows of the sample than this say too little to split on.
    MIN_ROWS = 8
    # Rows are sent through a finished tree this many at a time, which stay in the cache.
    BLOCK = 20_000

MAX_BINS = BINS
# Subtracting histograms leaves up to this share of a Hessian behind.
cdef float ROUNDING = 1e-6

cdef struct Grid:
    # (columns, rows)
    const uint8_t* bins
    Py_ssize_t n_rows
    const int32_t* n_bins
    const uint8_t* is_categorical
    const int8_t* directions

cdef struct Sample:
    const int32_t* rows
    const float* pairs
    # (rows, the columns that may be chosen), and where each of those starts in a histogram.
    uint8_t* bins
    const int32_t* columns
    const int32_t* starts
    Py_ssize_t n_rows, n_columns, width
    float ridge, least_gain

cdef struct Work:
    int32_t* lefts
    int32_t* columns
    uint8_t* sides
    const float* values
    Py_ssize_t n_nodes, limit
    # Rows, grouped by node, and room to part them.
    int32_t* order
    int32_t* spare
    # For each row of the sample: its leaf, and the one that it would reach on the other side.
    int32_t* leaves
    int32_t* others
    float* histograms
    # A node's sums, its values, and the sums on the left of a cut.
    float* totals
    float* own
    float* below
    # The leaf of each of the grid's rows.
    int32_t* reached
    # A bin whose Hessians sum to no more than this is empty.
    float least

cdef struct Task:
    Sample sample
    Work work

cdef struct Choice:
    float gain
    # The place of its column in the sample, and how many of that column's ranked bins go left.
    Py_ssize_t place, count
    bint missing_left, is_reversed


cdef Py_ssize_t part_rows(
    const uint8_t* sides, const uint8_t* bins, const int32_t* rows, int32_t* order, int32_t* spare,
    Py_ssize_t count,
) noexcept nogil:
    """Put those that go left first, and count them. `rows` maps them to places in `bins`."""
    cdef Py_ssize_t i, side, n_left = 0
    cdef int32_t row
    for i in range(count):
        row = order[i]
        side = sides[bins[rows[row] if rows else row]]
        order[n_left] = spare[i - n_left] = row
        n_left += side
    memcpy(order + n_left, spare, (count - n_left) * sizeof(int32_t))
    return n_left


cdef inline Py_ssize_t part_at(
    const Grid* grid, Work* work, Py_ssize_t node, const int32_t* rows, int32_t* order,
    Py_ssize_t count,
) noexcept nogil:
    cdef const uint8_t* bins = grid.bins + work.columns[node] * grid.n_rows
    return part_rows(work.sides + BINS * node, bins, rows, order, work.spare, count)


cdef void route(
    const Grid* grid, Work* work, Py_ssize_t node, const int32_t* rows, int32_t* order,
    Py_ssize_t count, int32_t* leaves,
) noexcept nogil:
    cdef Py_ssize_t i, n_left
    while work.lefts[node] != LEAF:
        n_left = part_at(grid, work, node, rows, order, count)
        route(grid, work, work.lefts[node], rows, order, n_left, leaves)
        node, order, count = work.lefts[node] + 1, order + n_left, count - n_left
    for i in range(count):
        leaves[order[i]] = node


cdef void fill_histogram(
    const Sample* sample, const int32_t* order, Py_ssize_t count, float* histogram
) noexcept nogil:
    cdef Py_ssize_t i, place, size = 2 * sample.width, n_columns = sample.n_columns
    cdef const int32_t* starts = sample.starts
    cdef const uint8_t* bins
    cdef const float* pair
    cdef float* cell
    cdef float gradient, hessian
    memset(histogram, 0, starts[n_columns] * size * sizeof(float))
    for i in range(count):
        bins, pair = sample.bins + order[i] * n_columns, sample.pairs + order[i] * size
        if size == 2:
            gradient, hessian = pair[0], pair[1]
            for place in range(n_columns):
                cell = histogram + 2 * (starts[place] + bins[place])
                cell[0] += gradient
                cell[1] += hessian
            continue
        for place in range(n_columns):
            add_to(histogram + size * (starts[place] + bins[place]), pair, size)


cdef inline float gain_of(
    float gradient, float hessian, float own, float total, float ridge
) noexcept nogil:
    """For one output, of sending these sums left. A Hessian is negative only by rounding."""
    cdef float excess = gradient - hessian * own
    cdef float left = fabsf(hessian) + ridge, right = fabsf(total - hessian) + ridge
    return excess * excess * (left + right) / (left * right)


cdef inline bint is_empty(const Sample* sample, const Work* work, const float* cell) noexcept nogil:
    cdef float lanes[LANES]
    cdef Py_ssize_t group, k, width = sample.width
    if width == 1:
        return cell[1] <= work.least
    clear(lanes)
    for group in range(width // LANES):
        for k in range(LANES):
            lanes[k] += cell[width + LANES * group + k]
    return total_of(lanes) <= work.least


cdef Py_ssize_t rank_bins(
    const Grid* grid, const Sample* sample, const Work* work, Py_ssize_t place,
    const float* cells, uint8_t* ranked,
) noexcept nogil:
    """The bins that hold rows: in their own order, or for categories in that of their values."""
    cdef Py_ssize_t code, at, k, output = 0, count = 0, width = sample.width
    cdef int32_t column = sample.columns[place]
    cdef float keys[BINS]
    cdef float key
    cdef const float* cell
    cdef float least = work.least
    for code in range(grid.n_bins[column] - 1):
        ranked[count] = code
        if width == 1:
            count += cells[2 * code + 1] > least
        else:
            count += not is_empty(sample, work, cells + 2 * width * code)
    if not grid.is_categorical[column]:
        return count
    for k in range(width):  # The output that is most in doubt here.
        output = k if work.totals[width + k] > work.totals[width + output] else output
    for k in range(count):
        code, at = ranked[k], k
        cell = cells + 2 * width * code + output
        key = (cell[0] - cell[width] * work.own[output]) / (cell[width] + sample.ridge)
        while at and keys[at - 1] > key:
            keys[at], ranked[at] = keys[at - 1], ranked[at - 1]
            at -= 1
        keys[at], ranked[at] = key, code
    return count


cdef inline Py_ssize_t best_cut_of_one(
    const Sample* sample, const Work* work, const float* cells, const uint8_t* ranked,
    Py_ssize_t n_ranked, int direction, float* best,
) noexcept nogil:
    """How many bins should join `work.below` on the left; 0 if no count raises `best`."""
    cdef float gradients[BINS]
    cdef float hessians[BINS]
    cdef float gains[BINS]
    cdef float gradient = work.below[0], hessian = work.below[1]
    cdef float own = work.own[0], total = work.totals[1], ridge = sample.ridge, most = best[0]
    cdef Py_ssize_t k, count = 0
    for k in range(n_ranked):
        gradient += cells[2 * ranked[k]]
        hessian += cells[2 * ranked[k] + 1]
        gradients[k], hessians[k] = gradient, hessian
    for k in range(n_ranked):
        gains[k] = gain_of(gradients[k], hessians[k], own, total, ridge)
    for k in range(n_ranked):
        if gains[k] > most and (gradients[k] - hessians[k] * own) * direction <= 0:
            most, count = gains[k], k + 1
    best[0] = most
    return count


cdef inline Py_ssize_t best_cut_of_many(
    const Sample* sample, Work* work, const float* cells, const uint8_t* ranked,
    Py_ssize_t n_ranked, float* best,
) noexcept nogil:
    cdef float lanes[LANES]
    cdef Py_ssize_t at, group, k, output, count = 0, width = sample.width
    cdef float* below = work.below
    cdef const float* totals = work.totals + width
    for at in range(n_ranked):
        add_to(below, cells + 2 * width * ranked[at], 2 * width)
        clear(lanes)
        for group in range(width // LANES):
            for k in range(LANES):
                output = LANES * group + k
                lanes[k] += gain_of(
                    below[output], below[width + output], work.own[output], totals[output],
                    sample.ridge,
                )
        if total_of(lanes) > best[0]:
            best[0], count = total_of(lanes), at + 1
    return count


cdef void scan(
    const Grid* grid, const Sample* sample, Work* work, Py_ssize_t place, const float* histogram,
    Choice* best,
) noexcept nogil:
    """A set of categories never takes the missing values, so it is tried from both ends."""
    cdef uint8_t ranked[BINS]
    cdef int32_t column = sample.columns[place]
    cdef Py_ssize_t k, count, size = 2 * sample.width
    cdef const float* cells = histogram + size * sample.starts[place]
    cdef const float* missing = cells + size * (grid.n_bins[column] - 1)
    cdef Py_ssize_t n_ranked = rank_bins(grid, sample, work, place, cells, ranked)
    cdef bint is_set = grid.is_categorical[column], is_second
    cdef float gain = best.gain
    for is_second in range(1 + (is_set or not is_empty(sample, work, missing))):
        for k in range(size):
            work.below[k] = missing[k] if is_second and not is_set else 0
        for k in range(n_ranked // 2 if is_second and is_set else 0):
            ranked[k], ranked[n_ranked - 1 - k] = ranked[n_ranked - 1 - k], ranked[k]
        if size == 2:
            count = best_cut_of_one(
                sample, work, cells, ranked, n_ranked, grid.directions[column], &gain
            )
        else:
            count = best_cut_of_many(sample, work, cells, ranked, n_ranked, &gain)
        if count:
            best[0] = Choice(gain, place, count, is_second and not is_set, is_second and is_set)


cdef void make_split(
    const Grid* grid, const Sample* sample, Work* work, Py_ssize_t node, const float* histogram,
    Choice choice,
) noexcept nogil:
    cdef uint8_t ranked[BINS]
    cdef int32_t column = sample.columns[choice.place]
    cdef const float* cells = histogram + 2 * sample.width * sample.starts[choice.place]
    cdef Py_ssize_t k, end, n_ranked = rank_bins(grid, sample, work, choice.place, cells, ranked)
    cdef uint8_t* sides = work.sides + BINS * node
    memset(sides, 0, BINS)
    if grid.is_categorical[column]:
        for k in range(choice.count):
            sides[ranked[n_ranked - 1 - k if choice.is_reversed else k]] = 1
    else:  # Halfway across any empty bins.
        end = grid.n_bins[column] - 1
        if choice.count < n_ranked:
            end = (ranked[choice.count - 1] + ranked[choice.count] + 1) // 2
        memset(sides, 1, end)
        sides[grid.n_bins[column] - 1] = choice.missing_left
    work.columns[node], work.lefts[node] = column, work.n_nodes
    work.lefts[work.n_nodes] = work.lefts[work.n_nodes + 1] = LEAF
    work.n_nodes += 2


cdef void grow(
    const Grid* grid, const Sample* sample, Work* work, Py_ssize_t node, int32_t* order,
    Py_ssize_t count, float* histogram, Py_ssize_t limit,
) noexcept nogil:
    """Below a leaf whose rows' histogram is given, until the tree has `limit` nodes."""
    cdef Py_ssize_t k, place, n_left, n_small, small, width = sample.width
    cdef Py_ssize_t length = 2 * width * sample.starts[sample.n_columns]
    cdef Choice best
    while count >= MIN_ROWS and work.n_nodes + 2 <= limit:
        memset(work.totals, 0, 2 * width * sizeof(float))
        for place in range(sample.starts[1]):
            for k in range(2 * width):
                work.totals[k] += histogram[2 * width * place + k]
        work.least = 0
        for k in range(width):
            work.least += ROUNDING * work.totals[width + k]
            work.own[k] = work.totals[k] / max(work.totals[width + k], <float>1e-20)
        best = Choice(sample.least_gain, -1, 0, False, False)
        for place in range(sample.n_columns):
            scan(grid, sample, work, place, histogram, &best)
        if best.place < 0:
            return
        make_split(grid, sample, work, node, histogram, best)
        n_left = part_at(grid, work, node, sample.rows, order, count)
        small = 2 * n_left > count
        n_small = count - n_left if small else n_left
        fill_histogram(sample, order + small * n_left, n_small, histogram + length)
        for k in range(length):
            histogram[k] -= histogram[length + k]
        grow(
            grid, sample, work, work.lefts[node] + small, order + small * n_left, n_small,
            histogram + length, share_of(work, limit, n_small, count),
        )
        node, order = work.lefts[node] + 1 - small, order + (1 - small) * n_left
        count -= n_small


cdef inline Py_ssize_t share_of(
    const Work* work, Py_ssize_t limit, Py_ssize_t part, Py_ssize_t whole
) noexcept nogil:
    """The limit for some of a node's rows. What they leave unused passes to the rest."""
    return min(work.n_nodes + 1 + (limit - work.n_nodes) * part // max(whole, 1), limit)


cdef inline float cost_of(
    const float* pair, const float* own, const float* other, Py_ssize_t width
) noexcept nogil:
    """What a row adds to the objective with the values `own`, more than with `other`."""
    cdef float lanes[LANES]
    cdef Py_ssize_t group, lane, k
    if width == 1:
        return (own[0] - other[0]) * (pair[1] * (own[0] + other[0]) - (pair[0] + pair[0]))
    clear(lanes)
    for group in range(width // LANES):
        for lane in range(LANES):
            k = LANES * group + lane
            lanes[lane] += (own[k] - other[k]) * (
                pair[width + k] * (own[k] + other[k]) - (pair[k] + pair[k])
            )
    return total_of(lanes)


cdef void choose_again(
    const Grid* grid, const Sample* sample, Work* work, Py_ssize_t node, int32_t* order,
    Py_ssize_t count,
) noexcept nogil:
    """With the subtrees and their values held fixed, each row simply prefers one side."""
    cdef Py_ssize_t i, place, code, end, best_place = -1, best_end = 0, width = sample.width
    cdef Py_ssize_t n_columns = sample.n_columns, n_left
    cdef int32_t row, column
    cdef const float* own
    cdef const float* other
    cdef float* cells
    cdef float cost, total, best = 0
    cdef uint8_t* sides = work.sides + BINS * node
    n_left = part_at(grid, work, node, sample.rows, order, count)
    route(grid, work, work.lefts[node] + 1, sample.rows, order, n_left, work.others)
    route(grid, work, work.lefts[node], sample.rows, order + n_left, count - n_left, work.others)
    memset(work.histograms, 0, sample.starts[n_columns] * sizeof(float))
    for i in range(count):
        row = order[i]
        if i >= n_left:  # From here on, `leaves` are those on the left.
            work.leaves[row], work.others[row] = work.others[row], work.leaves[row]
        own, other = work.values + width * work.leaves[row], work.values + width * work.others[row]
        cost = cost_of(sample.pairs + 2 * width * row, own, other, width)
        best += cost if i < n_left else 0
        for place in range(n_columns):
            work.histograms[sample.starts[place] + sample.bins[row * n_columns + place]] += cost
    best -= sample.least_gain / 8  # Rounding alone must not move a split.
    for place in range(n_columns):
        column, cells = sample.columns[place], work.histograms + sample.starts[place]
        if grid.directions[column] and column != work.columns[node]:
            continue
        end = grid.n_bins[column] - 1
        total = 0 if grid.is_categorical[column] else min(cells[end], <float>0)
        for code in range(end):
            total += min(cells[code], <float>0) if grid.is_categorical[column] else cells[code]
            if total < best:
                best, best_place, best_end = total, place, code + 1
    if best_place >= 0:
        column, cells = sample.columns[best_place], work.histograms + sample.starts[best_place]
        end, work.columns[node] = grid.n_bins[column] - 1, column
        memset(sides, 0, BINS)
        for code in range(best_end):
            sides[code] = cells[code] < 0 or not grid.is_categorical[column]
        sides[end] = cells[end] < 0 and not grid.is_categorical[column]


cdef void revise(
    const Grid* grid, const Sample* sample, Work* work, Py_ssize_t node, int32_t* order,
    Py_ssize_t count, Py_ssize_t limit,
) noexcept nogil:
    cdef Py_ssize_t i, n_left
    if count < MIN_ROWS:
        return
    if work.lefts[node] == LEAF:
        if work.n_nodes + 2 <= limit:
            fill_histogram(sample, order, count, work.histograms)
            grow(grid, sample, work, node, order, count, work.histograms, limit)
        return
    choose_again(grid, sample, work, node, order, count)
    n_left = part_at(grid, work, node, sample.rows, order, count)
    for i in range(n_left, count):
        work.leaves[order[i]] = work.others[order[i]]
    cdef Py_ssize_t share = share_of(work, limit, n_left, count)
    revise(grid, sample, work, work.lefts[node], order, n_left, share)
    revise(grid, sample, work, work.lefts[node] + 1, order + n_left, count - n_left, limit)


cdef void number(int32_t* order, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        order[i] = first + i


cdef void improve(const Grid* grid, Sample* sample, Work* work) noexcept nogil:
    cdef Py_ssize_t place, i, count, first = 0, n_columns = sample.n_columns
    cdef const uint8_t* cells
    cdef const int32_t* rows = sample.rows
    cdef uint8_t* bins = sample.bins
    for place in range(n_columns):
        cells = grid.bins + sample.columns[place] * grid.n_rows
        for i in range(sample.n_rows):
            bins[i * n_columns + place] = cells[rows[i]]
    number(work.order, 0, sample.n_rows)
    route(grid, work, 0, rows, work.order, sample.n_rows, work.leaves)
    revise(grid, sample, work, 0, work.order, sample.n_rows, work.limit)
    while first < grid.n_rows:
        count = min(grid.n_rows - first, BLOCK)
        number(work.order, first, count)
        route(grid, work, 0, NULL, work.order, count, work.reached)
        first += count


@cython.final
cdef class Grower:
    """`bins` is (columns, rows). A direction is 1 or -1 where values may only rise or fall."""

    cdef Grid grid
    cdef const uint8_t[:, ::1] bins
    cdef const int32_t[::1] n_bins
    cdef const uint8_t[::1] is_categorical
    cdef const int8_t[::1] directions

    def __cinit__(self, bins, n_bins, is_categorical, directions):
        self.bins, self.n_bins = bins, n_bins
        self.is_categorical, self.directions = is_categorical, directions
        if not (bins.size and len(bins) == len(n_bins) == len(is_categorical) == len(directions)):
            raise ValueError("there must be rows, and one entry for each column")
        if (bins.max(axis=1) >= n_bins).any() or not 2 <= n_bins.min() <= n_bins.max() <= BINS:
            raise ValueError(f"each column must have 2 to {BINS} bins, and no row beyond them")
        self.grid = Grid(
            &self.bins[0, 0], bins.shape[1], &self.n_bins[0], &self.is_categorical[0],
            &self.directions[0],
        )

    def improve(self, tasks, *, float ridge, float least_gain, more_nodes, int n_threads):
        """For each (tree, rows, pairs, columns): the new tree's arrays, and every row's leaf.

        A tree comes with its values. `rows` and `pairs` are its sample. New splits read only
        `columns`, and gain `least_gain`.
        """
        cdef Py_ssize_t place, n_tasks = len(tasks)
        cdef uint8_t[:, ::1] storage = np.empty((n_tasks + 1, sizeof(Task)), np.uint8)
        cdef Task* own = <Task*>&storage[0, 0]
        if not ridge > 0:
            raise ValueError("ridge must be positive")
        held = []
        for place, (tree, rows, pairs, columns) in enumerate(tasks):
            sample = self.prepare_sample(&own[place].sample, rows, pairs, columns)
            own[place].sample.ridge, own[place].sample.least_gain = ridge, least_gain
            held.append(self.prepare_work(&own[place], tree, max(more_nodes, 0)) + sample)
        for place in prange(n_tasks, nogil=True, num_threads=n_threads, schedule="dynamic"):
            improve(&self.grid, &own[place].sample, &own[place].work)
        counts = [own[place].work.n_nodes for place in range(n_tasks)]
        return [
            (*[array[:count] for array in arrays[:3]], arrays[3])
            for arrays, count in zip(held, counts)
        ]

    cdef list prepare_sample(
        self, Sample* sample, const int32_t[::1] rows, const float[:, :, ::1] pairs,
        const int32_t[::1] columns,
    ):
        """Returns the arrays that `sample` points into."""
        cdef Py_ssize_t n_rows = rows.shape[0], n_columns = columns.shape[0], width = pairs.shape[2]
        if (pairs.shape[0], pairs.shape[1]) != (n_rows, 2) or width % LANES != (width == 1) or (
            not width
        ):
            raise ValueError("pairs must have shape (rows, 2, outputs), and outputs be padded")
        if not (are_below(rows, self.grid.n_rows) and are_below(columns, self.bins.shape[0])):
            raise ValueError("the sample must have rows and columns, all within the bins")
        cdef uint8_t[:, ::1] bins = np.empty((n_rows, n_columns), np.uint8)
        cdef int32_t[::1] starts = np.zeros(n_columns + 1, np.int32)
        cdef Py_ssize_t place
        for place in range(n_columns):
            starts[place + 1] = starts[place] + self.n_bins[columns[place]]
        sample[0] = Sample(
            &rows[0], &pairs[0, 0, 0], &bins[0, 0], &columns[0], &starts[0], n_rows, n_columns,
            width, 0, 0,
        )
        return [rows, pairs, columns, bins, starts]

    cdef list prepare_work(self, Task* task, tree, Py_ssize_t more_nodes):
        """Returns the arrays that its work points into: first the tree's, and the rows' leaves."""
        lefts, columns, sides, values = tree
        cdef Py_ssize_t node, n_nodes = len(lefts), width = task.sample.width
        cdef Py_ssize_t limit = n_nodes + more_nodes
        cdef Py_ssize_t length = 2 * width * task.sample.starts[task.sample.n_columns]
        cdef int32_t[:, ::1] nodes = np.zeros((2, limit), np.int32)
        cdef uint8_t[:, ::1] all_sides = np.zeros((limit, BINS), np.uint8)
        cdef const float[:, ::1] own_values = values
        cdef int32_t[::1] reached = np.empty(self.grid.n_rows, np.int32)
        cdef int32_t[:, ::1] lists = np.empty((4, max(task.sample.n_rows, BLOCK)), np.int32)
        cdef float[::1] floats = np.empty(LEVELS * length + 5 * width, np.float32)
        arrays = [*nodes.base, all_sides.base, reached.base, own_values, lists, floats]
        arrays[0][:n_nodes], arrays[1][:n_nodes], arrays[2][:n_nodes] = lefts, columns, sides
        cdef bint is_sound = n_nodes and values.shape == (n_nodes, width) and sides.max() <= 1
        for node in range(n_nodes):
            is_sound &= nodes[0, node] == LEAF or (
                node < nodes[0, node] < n_nodes - 1 and 0 <= nodes[1, node] < self.bins.shape[0]
            )
        if not is_sound:
            raise ValueError("a split must come before its children, and read one of the columns")
        task.work = Work(
            &nodes[0, 0], &nodes[1, 0], &all_sides[0, 0], &own_values[0, 0], n_nodes, limit,
            &lists[0, 0], &lists[1, 0], &lists[2, 0], &lists[3, 0], &floats[5 * width], &floats[0],
            &floats[2 * width], &floats[3 * width], &reached[0], 0,
        )
        return arrays


cdef bint are_below(const int32_t[::1] numbers, Py_ssize_t limit) noexcept:
    cdef Py_ssize_t i
    cdef bint are_within = numbers.shape[0] > 0
    for i in range(numbers.shape[0]):
        are_within &= (numbers[i] >= 0) & (numbers[i] < limit)
    return are_within
