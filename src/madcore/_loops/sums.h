/* Weighted sums of floats or doubles. Each is a double, to which the terms are added in order. */

INLINE reals load_terms(mad_terms terms, int width, ptrdiff_t at, int n) {
    const float *floats = (const float *)terms.values;
    const double *doubles = (const double *)terms.values;
    if (n == REALS) return width == 4 ? load_floats(floats + at) : load_reals(doubles + at);
    return width == 4 ? load_first_floats(floats + at, n) : load_first_reals(doubles + at, n);
}

INLINE void store_first_reals(double *to, reals a, int n) {
    double lanes[REALS];
    store_reals(lanes, a);
    for (int i = 0; i < REALS; i++)
        if (i < n) to[i] = lanes[i];
}

/* Adds `n_runs` runs to the totals of `n_vectors` vectors from `at` on. */
INLINE void add_strip(mad_terms terms, int width, int is_exact, const reals *scales, int n_runs,
                      ptrdiff_t at, int n_vectors, double *totals) {
    reals sums[8], one = splat_reals(1);
    KEEP_ORDER(one);
    UNROLL(int v = 0; v < n_vectors; v++) sums[v] = load_reals(totals + v * REALS);
    UNROLL(int r = 0; r < n_runs; r++, at += terms.stride) {
        IN_REGISTER("r", at); /* Or else the compiler keeps a pointer for each run. */
        if (n_runs > 1) mad_prefetch(terms.values, at * width + 256);
        UNROLL(int v = 0; v < n_vectors; v++) {
            const reals term = load_terms(terms, width, at + v * REALS, REALS);
            if (is_exact) sums[v] = add_exact_product(sums[v], scales[r], term);
            /* Widening floats keeps the adders busy, so the multipliers do the adding. */
            else if (width == 4)
                sums[v] = add_exact_product(sums[v], multiply_reals(scales[r], term), one);
            else sums[v] = add_reals(sums[v], multiply_reals(scales[r], term));
        }
    }
    UNROLL(int v = 0; v < n_vectors; v++) store_reals(totals + v * REALS, sums[v]);
}

/* Adds `n_runs` runs from `first` on, in one pass over the totals. */
INLINE void add_runs(mad_terms terms, int width, int is_exact, ptrdiff_t first, int n_runs,
                     ptrdiff_t n, double *totals) {
    const ptrdiff_t start = first * terms.stride;
    const int per_line = 64 / width;
    reals scales[12];
    ptrdiff_t i = 0;
    UNROLL(int r = 0; r < n_runs; r++)
        scales[r] = splat_reals(terms.scales ? terms.scales[first + r] : 1);
    for (; i + per_line <= n; i += per_line)
        add_strip(terms, width, is_exact, scales, n_runs, start + i, per_line / REALS, totals + i);
    for (; i + REALS <= n; i += REALS)
        add_strip(terms, width, is_exact, scales, n_runs, start + i, 1, totals + i);
    for (; i < n; i++) {
        double sum = totals[i];
        UNROLL(int r = 0; r < n_runs; r++) {
            const ptrdiff_t at = start + r * terms.stride + i;
            sum += (terms.scales ? terms.scales[first + r] : 1) *
                   (width == 4 ? ((const float *)terms.values)[at]
                               : ((const double *)terms.values)[at]);
        }
        totals[i] = sum;
    }
}

INLINE void add_all_runs(mad_terms terms, int width, int is_exact, ptrdiff_t n, double *totals) {
    ptrdiff_t r = 0;
    if (!are_crowded(terms.stride * width)) /* More runs at once hide more of memory's delay. */
        for (; r + 12 <= terms.count; r += 12) add_runs(terms, width, is_exact, r, 12, n, totals);
    for (; r + 8 <= terms.count; r += 8) add_runs(terms, width, is_exact, r, 8, n, totals);
    for (; r + 4 <= terms.count; r += 4) add_runs(terms, width, is_exact, r, 4, n, totals);
    for (; r < terms.count; r++) add_runs(terms, width, is_exact, r, 1, n, totals);
}

/* A double holds the product of any two floats exactly. */
INLINE int are_floats(const double *scales, ptrdiff_t n) {
    for (ptrdiff_t r = 0; scales && r < n; r++)
        if ((float)scales[r] != scales[r]) return 0;
    return 1;
}

/* Adds to `n` totals each run times its scale. */
static void add_scaled(mad_terms terms, ptrdiff_t n, double *totals) {
    if (terms.width == 8) add_all_runs(terms, 8, 0, n, totals);
    else if (n >= 16 && are_floats(terms.scales, terms.count)) add_all_runs(terms, 4, 1, n, totals);
    else add_all_runs(terms, 4, 0, n, totals);
}

/* Returns whether all the quotients are finite. */
static int divide_totals(double *totals, ptrdiff_t n, double divisor) {
    uint64_t carries = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        uint64_t bits;
        totals[i] /= divisor;
        memcpy(&bits, totals + i, 8);
        carries |= (bits & 0x7FF0000000000000) + 0x0010000000000000;
    }
    return !(carries >> 63);
}

/* `add_scaled` for one run of doubles, which may be too short to repay any choosing. */
static void add_multiple(double *restrict totals, const double *restrict values, double scale,
                         ptrdiff_t n) {
    add_runs((mad_terms){values, 8, 0, 1, &scale}, 8, 0, 0, 1, n, totals);
}

/* Rows take turns, so that no addition waits for the one before it. */
INLINE void sum_columns(mad_terms terms, int width, const ptrdiff_t *starts, int n_columns,
                        reals *sums) {
    UNROLL(int r = 0; r < 8; r++) sums[r] = splat_reals(0);
    for (ptrdiff_t m = 0; m < terms.count; m++) {
        const reals scale = splat_reals(terms.scales ? terms.scales[m] : 1);
        UNROLL(int r = 0; r < 8; r++) {
            const reals term = load_terms(terms, width, starts[r] + m * terms.stride, n_columns);
            sums[r] = add_reals(sums[r], multiply_reals(scale, term));
        }
    }
}

/* `add_scaled` on zeros for each of `n_rows` rows of `n` columns, which start `row_stride` apart.
 */
static void sum_short_rows(mad_terms terms, ptrdiff_t n_rows, ptrdiff_t row_stride, ptrdiff_t n,
                           double *totals) {
    /* Each of the 8 takes rows that follow each other, which the processor then sees coming. */
    const ptrdiff_t n_turns = (n_rows + 7) / 8;
    for (ptrdiff_t turn = 0; turn < n_turns; turn++)
        for (ptrdiff_t column = 0; column < n; column += REALS) {
            const int n_columns = (int)SMALLER(n - column, REALS);
            ptrdiff_t rows[8], starts[8];
            reals sums[8];
            for (int r = 0; r < 8; r++) {
                rows[r] = SMALLER(r * n_turns + turn, n_rows - 1);
                starts[r] = rows[r] * row_stride + column;
            }
            if (terms.width == 4) sum_columns(terms, 4, starts, n_columns, sums);
            else sum_columns(terms, 8, starts, n_columns, sums);
            UNROLL(int r = 0; r < 8; r++)
                store_first_reals(totals + rows[r] * n + column, sums[r], n_columns);
        }
}
