/* The inner loops of one instruction set, and what they cost.

   loops.c fills this table, and is compiled once for each header in vectors/. Kernels get the table
   in use from `madcore.runtime`. Every set gives the same bits, so sums keep one order whatever
   the width of a vector. Each loop is described where it is defined. */
#ifndef MADCORE_TABLE_H
#define MADCORE_TABLE_H

#include <stddef.h>
#include <stdint.h>

enum {
    MAD_WIDEST_VECTOR = 64,
    MAD_TILE = 16,       /* members whose votes are counted at once */
    MAD_SLACK_SHIFT = 7, /* see mad_rounding */
    MAD_PANEL = 128,     /* members whose nibbles lie side by side */
    MAD_BAND = 32,       /* members compared with a panel at once */
    MAD_NIBBLE_STEP = 7, /* look-ups whose sum fits in half a byte */
    MAD_STRIPE = 16,     /* members whose weighted differences are summed side by side */
    MAD_LINE = 64,       /* rows that the network, or a search for neighbours, takes at once */
    MAD_POINTS = 8,      /* whose coordinates lie side by side */
    MAD_QUERIES = 4,     /* whose distances from them are measured at once */
    MAD_PRODUCTS = 64    /* partial products of a likelihood */
};

/* For trees. The files of _forest/ say what the words mean. */
enum {
    MAD_FOUND_NAN = 1,
    MAD_FOUND_INFINITY = 2,
    MAD_STRIP_ROWS = 256, /* that descend a crown at once */
    MAD_FAN_OUT = 16,     /* pivots in a node of a crown's search tree */
    MAD_BUNDLE = 4,       /* trees whose leaves are added from their nodes at once */
    MAD_NODE_WORDS = 4,
    MAD_SLICE_ROWS = 512,
    MAD_ROW_RUN = 64,      /* loops on a slice's rows may run on to a multiple of this */
    MAD_TILE_COLUMNS = 4,  /* that are read at once */
    MAD_DEEP_LEVEL = 7,    /* the first of a binary search that no set holds in registers */
    MAD_GROUP = 16,        /* trees whose leaves are added from their numbers at once */
    MAD_TERM_RUN = 4,      /* a leaf of several terms is padded to a multiple of this */
    MAD_OVERREAD = 512,    /* bytes that must follow a table of pivots, terms or forks */
    MAD_SPARE_BORDERS = 8, /* past a tree's last */
    MAD_SHEET_RUN = 16     /* a sheet has a multiple of this many words */
};

/* Nanoseconds. They steer choices that never change a result. */
typedef struct {
    double compare;    /* a byte, to count it if it equals another */
    double weigh;      /* a byte, to add its weight if it equals another */
    double look_up;    /* a byte, to add its entry in a table of 16 */
    double popcount;   /* a word, to count the bits in which it differs from another */
    double panel;      /* the same, where members lie side by side */
    double rank;       /* a value, among a column's thresholds in crowns */
    double crown_test; /* a row, at one split of a crown */
    double fork;       /* a slice, at one split */
    double leaf;       /* a row, to load and add one leaf */
} mad_costs;

/* Runs of bytes, `stride` apart. */
typedef struct {
    const uint8_t *bytes;
    ptrdiff_t stride, count, n_bytes;
} mad_lines;

/* Up to MAD_TILE members' codes, `stride` apart, for a whole number of vectors of rows. */
typedef struct {
    const uint8_t *codes;
    ptrdiff_t stride, n_members, n_rows;
    const uint8_t *weights; /* never NULL */
    int is_weighted;
} mad_tile;

/* Copies up to 16 of the 32 rows from `source` on to the places from `target` on. */
typedef struct {
    uint16_t source, target;
    uint8_t places[16];
} mad_pick;

/* Rounded weights add up to `total`. Rounding may explain a lead of `slack`, but none above
   `least_slack + (the leading tally >> MAD_SLACK_SHIFT)`. */
typedef struct {
    uint16_t total, slack, least_slack;
} mad_rounding;

/* `count` runs of floats or doubles (`width` bytes), `stride` items apart, and a scale for each. */
typedef struct {
    const void *values;
    int width;
    ptrdiff_t stride, count;
    const double *scales; /* NULL for ones */
} mad_terms;

/* For each row of a running vote: the true class's tally, and the best among the classes that sort
   before and after it. */
typedef struct {
    double *own, *before, *after;
} mad_standings;

/* Votes for code `codes[i]` on row `rows[i]`, or if `is_below` for any code below it. */
typedef struct {
    const int32_t *rows;
    const uint8_t *codes;
    ptrdiff_t count;
    int is_below;
} mad_turns;

/* The last three hold one byte four times over, because a word broadcasts straight from memory. */
typedef struct {
    uint32_t plane_offset, missing_left, rank, exit_here, exit_right;
} mad_crown_split;

typedef struct {
    uint64_t words[MAD_SLICE_ROWS / 64];
} mad_slice;

/* All in bytes: the place of the test among the slices, and of the three among the borders. */
typedef struct {
    uint32_t test, lower, upper, own;
} mad_fork;

/* Trees, each with its table of leaves, and MAD_SLICE_ROWS bytes that number each row's leaf. */
typedef struct {
    const void *tables[MAD_GROUP];
    ptrdiff_t n_leaves[MAD_GROUP];
    const uint8_t *numbers;
    ptrdiff_t n_trees, n_rows;
} mad_group;

#define MAD_LOOPS(LOOP)                                                                            \
    /* bytes.h */                                                                                  \
    LOOP(void, transpose, mad_lines, uint8_t *, ptrdiff_t)                                         \
    LOOP(int, narrow, const void *, int, ptrdiff_t, uint64_t, uint8_t *)                           \
    LOOP(int, small_integers, const void *, int, ptrdiff_t, void *, int)                           \
    LOOP(ptrdiff_t, count_unequal, const void *, const void *, int, ptrdiff_t)                     \
    /* voting.h */                                                                                 \
    LOOP(void, nominate, mad_tile, uint8_t *)                                                      \
    LOOP(int, tally_candidates, mad_tile, const uint8_t *, uint8_t *)                              \
    LOOP(void, doubt_candidates, const uint8_t *, ptrdiff_t, mad_rounding, uint8_t *)              \
    LOOP(void, keep_rows, mad_tile, const mad_pick *, ptrdiff_t, uint8_t *, ptrdiff_t)             \
    LOOP(int, tally_classes, mad_tile, ptrdiff_t, uint8_t *)                                       \
    LOOP(void, elect_tallied, const uint8_t *, ptrdiff_t, ptrdiff_t, mad_rounding, uint8_t *,      \
         uint8_t *)                                                                                \
    LOOP(int, count_in_planes, mad_tile, ptrdiff_t, ptrdiff_t, int, uint8_t *)                     \
    LOOP(void, elect_from_planes, uint8_t *, ptrdiff_t, ptrdiff_t, int, uint8_t *)                 \
    /* sums.h */                                                                                   \
    LOOP(void, add_scaled, mad_terms, ptrdiff_t, double *)                                         \
    LOOP(int, divide_totals, double *, ptrdiff_t, double)                                          \
    LOOP(void, add_multiple, double *, const double *, double, ptrdiff_t)                          \
    LOOP(void, sum_short_rows, mad_terms, ptrdiff_t, ptrdiff_t, ptrdiff_t, double *)               \
    /* bits.h */                                                                                   \
    LOOP(void, pack_equal, const void *, const void *, int, ptrdiff_t, uint64_t *)                 \
    LOOP(uint64_t, count_differences, const uint64_t *, const uint64_t *, ptrdiff_t)               \
    LOOP(double, dot_bits, const uint8_t *, const double *, ptrdiff_t)                             \
    LOOP(void, count_by_row, mad_lines, double *)                                                  \
    LOOP(void, weigh_by_row, mad_lines, const double *, double *)                                  \
    /* pairs.h */                                                                                  \
    LOOP(void, fill_panel, mad_lines, uint8_t *, uint16_t *)                                       \
    LOOP(void, compare_band, const uint8_t *, ptrdiff_t, ptrdiff_t, const uint8_t *, ptrdiff_t,    \
         ptrdiff_t, uint16_t *)                                                                    \
    LOOP(void, weigh_differences, const uint32_t *, ptrdiff_t, const double *, double *)           \
    /* selection.h */                                                                              \
    LOOP(void, raise_standings, mad_standings, const void *, const void *, int, const double *,    \
         ptrdiff_t)                                                                                \
    LOOP(void, find_close_rows, mad_standings, ptrdiff_t, uint64_t *, uint64_t *, uint64_t *)      \
    LOOP(void, count_voters, const uint8_t *, ptrdiff_t, mad_turns, uint8_t *)                     \
    LOOP(void, weigh_voters, const uint8_t *, ptrdiff_t, uint8_t, int, double, double *)           \
    LOOP(void, multiply_sums, const double *, const double *, double, ptrdiff_t, double *)         \
    /* distances.h */                                                                              \
    LOOP(void, measure_distances, const double *, ptrdiff_t, const double *, const double *,       \
         double *, uint64_t *)                                                                     \
    /* network.h */                                                                                \
    LOOP(void, combine, const double *, ptrdiff_t, const double *, ptrdiff_t, double, double *)    \
    LOOP(void, correlate, const double *, ptrdiff_t, const double *, double *)                     \
    LOOP(void, logistic, double *)                                                                 \
    /* cells.h */                                                                                  \
    LOOP(int, find_oddities, const void *, int, ptrdiff_t)                                         \
    LOOP(int, make_keys, const void *, int, ptrdiff_t, uint32_t *)                                 \
    LOOP(void, read_column, const void *, int, ptrdiff_t, ptrdiff_t, uint64_t, float *)            \
    LOOP(void, read_tile, const void *, int, ptrdiff_t, ptrdiff_t, uint64_t, float *)              \
    LOOP(int, rank_floats, const float *, ptrdiff_t, const float *, ptrdiff_t, uint32_t, int,      \
         uint32_t *)                                                                               \
    /* crowns.h */                                                                                 \
    LOOP(void, rank_keys, const int32_t *, const ptrdiff_t *, ptrdiff_t, const uint32_t *,         \
         ptrdiff_t, ptrdiff_t, uint32_t *)                                                         \
    LOOP(void, clamp_ranks, const uint32_t *, uint32_t, ptrdiff_t, uint8_t *)                      \
    LOOP(void, descend, const mad_crown_split *, const uint8_t **, ptrdiff_t, uint8_t *)           \
    /* leaves.h */                                                                                 \
    LOOP(void, add_bundle, const double *, const double *, const uint32_t *, ptrdiff_t, ptrdiff_t, \
         ptrdiff_t, double *)                                                                      \
    LOOP(void, add_scalars, const mad_group *, double *)                                           \
    LOOP(void, add_small, const mad_group *, double *)                                             \
    LOOP(void, add_bytes, const mad_group *, double *)                                             \
    LOOP(void, add_vectors, const mad_group *, ptrdiff_t, double *)                                \
    LOOP(void, add_large, const double *, const uint8_t *, const uint8_t *, ptrdiff_t, ptrdiff_t,  \
         double *)                                                                                 \
    LOOP(void, exponentiate, double *, ptrdiff_t)                                                  \
    /* slices.h */                                                                                 \
    LOOP(void, unite_downwards, mad_slice *, ptrdiff_t, const mad_slice *)                         \
    LOOP(void, mix, const mad_slice *, const uint32_t *, const uint32_t *, ptrdiff_t, mad_slice *) \
    LOOP(void, pass_borders, const mad_fork *, ptrdiff_t, const mad_slice *, mad_slice *)          \
    LOOP(void, fold_borders, mad_slice *, ptrdiff_t, ptrdiff_t, mad_slice *)                       \
    LOOP(void, transpose_bits, const mad_slice **, uint8_t *)                                      \
    LOOP(void, slice_bins, const uint32_t *, ptrdiff_t, ptrdiff_t, int, mad_slice *)               \
    LOOP(void, separate, mad_slice *, ptrdiff_t)                                                   \
    LOOP(void, overlay, const uint64_t **, ptrdiff_t, ptrdiff_t, uint64_t *)

typedef struct {
    const char *name;
    ptrdiff_t vector_bytes;
    mad_costs costs;
#define MAD_FIELD(result, loop, ...) result (*loop)(__VA_ARGS__);
    MAD_LOOPS(MAD_FIELD)
} mad_loops;

#endif
