"""Send rows through linked trees, for a model that is run too little to repay packing.

Each tree becomes the nodes of walk.pxd in a few passes over its arrays, on any thread.
"""

import numpy as np

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from madcore._base.common cimport blocks_in, check_contiguous, label_t, real_t
from madcore._forest.keys cimport key_of
from madcore._forest.walk cimport (
    KEY, LANES, LEFT, RIGHT, THRESHOLD, TILE_CELLS, Nodes, child, walk,
)
from madcore._loops.table cimport NODE_WORDS, Loops
from madcore.runtime cimport loops_in_use

cdef enum:
    MAX_NODES = 1 << 28
    # Rows that walk together. Their keys share the nearest cache with the tree.
    STRIP = 256
    # Between columns of keys. The spare line keeps them out of one cache set.
    PITCH = STRIP + 16
    MAX_FEATURES = 1 << 16
    NARROW = 12

cdef struct Field:
    const char* data
    Py_ssize_t stride

cdef struct Tree:
    Field left, right, feature, threshold, missing_left, values
    Py_ssize_t n_nodes
    uint32_t* words
    # Its leaves that are not one-hot, and the number that the first of them has among all.
    uint32_t* others
    Py_ssize_t n_others, first_other
    uint32_t root, first_split
    # Before looking for rows that have arrived: a little past the depth of a balanced tree.
    Py_ssize_t first_steps


cdef inline const char* entry(Field field, Py_ssize_t node) noexcept nogil:
    return field.data + node * field.stride


cdef inline Py_ssize_t sole_column(const double* values, Py_ssize_t width) noexcept nogil:
    """That of the 1, if the rest are 0. Otherwise -1."""
    cdef Py_ssize_t column, n_set = 0, places = 0, first = 0
    cdef uint64_t word, rest = 0
    if width > NARROW:  # A branch that goes wrong once costs less than testing every value.
        while first < width - 1 and values[first] == 0:
            first += 1
        for column in range(first + 1, width):
            memcpy(&word, values + column, 8)
            rest |= word
        return first if values[first] == 1 and not rest else -1
    for column in range(width):
        n_set += values[column] != 0
        places += (column + 1) * (values[column] == 1)
    return places * (n_set == 1) - 1


cdef bint link(Tree* tree, Py_ssize_t n_features, Py_ssize_t width, uint32_t* addresses,
               uint32_t* order) noexcept nogil:
    """False unless every split reads a feature, and comes before its children."""
    cdef Py_ssize_t n = tree.n_nodes, n_splits = 0, n_others = 0, node, place, number
    cdef int64_t left, right, feature
    cdef double threshold
    cdef float near
    cdef uint32_t* words = tree.words
    for node in range(n):
        addresses[node] = (<const int64_t*>entry(tree.left, node))[0] >= 0
    for node in range(n):  # Splits from the front, and leaves from the back.
        place = addresses[node]
        order[n_splits] = order[n - 1 - node + n_splits] = node
        n_splits += place
    for place in range(n - 1, n_splits - 1, -1):
        node = order[place]
        number = sole_column(<const double*>entry(tree.values, node), width)
        if number < 0:
            tree.others[n_others] = node
            number = width + n_others
            n_others += 1
        addresses[node] = NODE_WORDS * number
    for place in range(width + n_others):
        words[THRESHOLD] = words[KEY] = 0
        words[LEFT] = words[RIGHT] = NODE_WORDS * place
        words += NODE_WORDS
    tree.n_others, tree.first_split = n_others, words - tree.words
    for place in range(n_splits):
        addresses[order[place]] = tree.first_split + NODE_WORDS * place
    for place in range(n_splits):
        node = order[place]
        left = (<const int64_t*>entry(tree.left, node))[0]
        right = (<const int64_t*>entry(tree.right, node))[0]
        feature = (<const int64_t*>entry(tree.feature, node))[0]
        threshold = (<const double*>entry(tree.threshold, node))[0]
        if not (node < left < n and node < right < n and 0 <= feature < n_features):
            return False
        if threshold != threshold:
            return False
        near = <float>threshold
        words[THRESHOLD] = key_of(near) - (near > threshold)
        words[KEY] = PITCH * (feature + n_features * (entry(tree.missing_left, node)[0] != 0))
        words[LEFT], words[RIGHT] = addresses[left], addresses[right]
        words += NODE_WORDS
    tree.root, tree.first_steps = addresses[0], 0
    while (2 * n_splits) >> tree.first_steps:
        tree.first_steps += 1
    return True


cdef int read_strip(const real_t* cells, Py_ssize_t n_rows, Py_ssize_t n_features, uint32_t* spare,
                    uint32_t* keys, const Loops* loops) noexcept nogil:
    """Fill `keys` (2, features, PITCH). Returns what was FOUND."""
    cdef Py_ssize_t row, key, n_keys = 2 * n_features, group
    cdef uint32_t* column
    cdef int found = 0
    for group in range(blocks_in(n_rows, LANES)):
        row = group * LANES
        memset(spare, 0, 4 * LANES * n_keys * (row + LANES > n_rows))
        found |= loops.make_keys(cells + row * n_features, sizeof(real_t),
                                 min(<Py_ssize_t>LANES, n_rows - row) * n_features, spare)
        for key in range(n_keys):
            column = keys + (key // 2 + key % 2 * n_features) * PITCH + group * LANES
            for row in range(LANES):
                column[row] = spare[row * n_keys + key]
    return found


cdef inline void set_out(const Tree* tree, const uint32_t* keys, uint32_t* at) noexcept nogil:
    """The first steps of LANES rows. Their keys lie side by side, which saves a load a step."""
    cdef const uint32_t* words = tree.words
    cdef size_t node[LANES]
    cdef Py_ssize_t lane, _step
    for lane in range(LANES):
        node[lane] = tree.root
    for _step in range(tree.first_steps):
        for lane in range(LANES):
            node[lane] = child(words, NULL, False, node[lane], keys + lane)
    for lane in range(LANES):
        at[lane] = node[lane]


cdef void route(const Tree* tree, const uint32_t* keys, Py_ssize_t n_rows, Py_ssize_t n_features,
                uint32_t width, label_t* reached) noexcept nogil:
    cdef uint32_t at[TILE_CELLS + 1]
    cdef uint32_t moving[STRIP + LANES]
    cdef const uint32_t* row_keys[STRIP]
    cdef Nodes nodes = Nodes(tree.words, NULL, NULL, tree.first_split)
    cdef Py_ssize_t strip, group, row, n, n_moving
    cdef uint32_t number, first_other = tree.first_other
    for strip in range(blocks_in(n_rows, STRIP)):
        n, n_moving = min(<Py_ssize_t>STRIP, n_rows - strip * STRIP), 0
        for row in range(n):
            row_keys[row] = keys + row
        for group in range(blocks_in(n, LANES)):
            set_out(tree, keys + group * LANES, at + group * LANES)
            for row in range(group * LANES, min(group * LANES + LANES, n)):
                moving[n_moving] = row
                n_moving += at[row] >= nodes.first_split
        walk(&nodes, False, row_keys, STRIP - 1, at, moving, n_moving)
        for row in range(n):
            number = at[row] // NODE_WORDS
            reached[row] = <label_t>(number + (first_other if number >= width else 0))
        keys += 2 * n_features * PITCH
        reached += n


cdef class Router:
    """A one-hot leaf is numbered by its column. The `others` follow from `width` on, tree by tree.

    With a `width` of 0, values are not read. It cannot run unless it `is_sound`.
    """

    cdef Tree* trees
    cdef Py_ssize_t n_trees, n_features, width
    cdef object words
    # For each tree, node numbers.
    cdef readonly list others
    cdef readonly bint is_sound

    def __cinit__(self, list trees, Py_ssize_t n_features, Py_ssize_t width, int n_threads):
        cdef Py_ssize_t index, n, total = 0, largest = 0, n_unsound = 0
        self.n_trees, self.n_features, self.width = len(trees), n_features, width
        self.trees = <Tree*>PyMem_Malloc(len(trees) * sizeof(Tree))
        if self.trees == NULL:
            raise MemoryError
        if not (trees and 0 < n_features <= MAX_FEATURES and 0 <= width < MAX_NODES):
            return
        held = []
        for index, tree in enumerate(trees):
            n = self.trees[index].n_nodes = len(tree.left)
            total, largest = total + n, max(largest, n)
            if not n or total >= MAX_NODES:
                return
            self.trees[index].left = hold(held, tree.left, np.int64, (n,))
            self.trees[index].right = hold(held, tree.right, np.int64, (n,))
            self.trees[index].feature = hold(held, tree.feature, np.int64, (n,))
            self.trees[index].threshold = hold(held, tree.threshold, np.float64, (n,))
            self.trees[index].missing_left = hold(held, tree.missing_left, np.uint8, (n,))
            values = np.ascontiguousarray(tree.values) if width else np.empty((n, 0))
            self.trees[index].values = hold(held, values, np.float64, (n, width))
        self.words = np.empty(NODE_WORDS * (total + width * self.n_trees), np.uint32)
        others = np.empty(total, np.uint32)
        cdef uint32_t[::1] words = self.words, listed = others
        n_threads = max(n_threads, 1)
        cdef uint32_t[:, :, ::1] scratch = np.empty((n_threads, 2, largest), np.uint32)
        total = 0
        for index in range(self.n_trees):
            self.trees[index].words = &words[NODE_WORDS * (total + width * index)]
            self.trees[index].others = &listed[total]
            total += self.trees[index].n_nodes
        for index in prange(self.n_trees, nogil=True, schedule="dynamic", num_threads=n_threads):
            n_unsound += not link(self.trees + index, n_features, width,
                                  &scratch[threadid(), 0, 0], &scratch[threadid(), 1, 0])
        if n_unsound:
            return
        self.others, self.is_sound, total = [], True, 0
        for index in range(self.n_trees):
            n = self.trees[index].others - &listed[0]
            self.others.append(others[n:n + self.trees[index].n_others])
            self.trees[index].first_other = total
            total += self.trees[index].n_others

    def __dealloc__(self):
        PyMem_Free(self.trees)

    def run(self, const real_t[:, ::1] cells, label_t[:, :] reached, int n_threads):
        """Fill `reached` (trees, rows) with leaves' numbers. Returns what was FOUND."""
        cdef Py_ssize_t n_rows = cells.shape[0], tree
        if not (self.is_sound and n_rows and cells.shape[1] == self.n_features
                and reached.shape[0] == self.n_trees and reached.shape[1] == n_rows):
            raise ValueError("the trees are unsound, or cells and reached do not agree with them")
        check_contiguous(n_rows, reached.strides[1], sizeof(label_t))
        cdef const Loops* loops = loops_in_use()
        cdef Py_ssize_t width = self.n_features, n_strips = blocks_in(n_rows, STRIP), strip
        n_threads = max(n_threads, 1)
        cdef uint32_t[::1] keys = np.empty(n_strips * 2 * width * PITCH, np.uint32)
        cdef uint32_t[:, ::1] spare = np.empty((n_threads, 2 * width * LANES + 32), np.uint32)
        cdef int found = 0
        for strip in prange(n_strips, nogil=True, num_threads=n_threads):
            found |= read_strip(
                &cells[strip * STRIP, 0], min(<Py_ssize_t>STRIP, n_rows - strip * STRIP), width,
                &spare[threadid(), 0], &keys[strip * 2 * width * PITCH], loops)
        for tree in prange(self.n_trees, nogil=True, schedule="dynamic", num_threads=n_threads):
            route(self.trees + tree, &keys[0], n_rows, self.n_features, self.width,
                  &reached[tree, 0])
        return found


cdef Field hold(list held, values, dtype, tuple shape) except *:
    cdef Py_buffer view
    array = np.asarray(values, dtype)
    if array.shape != shape:
        raise ValueError("the arrays of a tree differ in length")
    array = array if array.flags.aligned else array.copy()
    held.append(array)
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef Field field = Field(<const char*>view.buf, view.strides[0])
    PyBuffer_Release(&view)
    return field
