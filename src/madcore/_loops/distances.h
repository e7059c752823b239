/* Squared distances, as |p|² + |q|² - 2 p·q. */

/* From MAD_QUERIES points to MAD_LINE others, which come in panels of MAD_POINTS: a panel has
   their squared lengths, and then each of their `width` coordinates. A query has its squared length,
   and then its coordinates times -2. Sets a bit of `are_near` for each distance up to its bound. */
static void measure_distances(const double *panels, ptrdiff_t width, const double *queries,
                              const double *bounds, double *distances, uint64_t *are_near) {
    enum { PARTS = SMALLER(MAD_POINTS / REALS, 2) };
    uint64_t are_far[MAD_QUERIES] = {0};
    for (int point = 0; point < MAD_LINE; point += PARTS * REALS) {
        const double *line =
            panels + point / MAD_POINTS * MAD_POINTS * (width + 1) + point % MAD_POINTS;
        reals sums[MAD_QUERIES][PARTS];
        UNROLL(int q = 0; q < MAD_QUERIES; q++)
            UNROLL(int v = 0; v < PARTS; v++)
                sums[q][v] =
                    add_reals(load_reals(line + v * REALS), splat_reals(queries[q * (width + 1)]));
        for (ptrdiff_t column = 1; column <= width; column++)
            UNROLL(int q = 0; q < MAD_QUERIES; q++) {
                const reals scale = splat_reals(queries[q * (width + 1) + column]);
                UNROLL(int v = 0; v < PARTS; v++) {
                    const reals others = load_reals(line + column * MAD_POINTS + v * REALS);
                    sums[q][v] = add_reals(sums[q][v], multiply_reals(scale, others));
                }
            }
        UNROLL(int q = 0; q < MAD_QUERIES; q++) {
            unsigned bits = 0;
            UNROLL(int v = 0; v < PARTS; v++) {
                store_reals(distances + q * MAD_LINE + point + v * REALS, sums[q][v]);
                bits |= bits_above(sums[q][v], splat_reals(bounds[q])) << v * REALS;
            }
            are_far[q] |= (uint64_t)bits << point;
        }
    }
    for (int q = 0; q < MAD_QUERIES; q++) are_near[q] = ~are_far[q];
}
