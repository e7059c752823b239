/* Count a tile's votes, a vector of rows at a time. _voting/tally.pyx says when each loop is used.

   Counts are kept for each vector of rows in turn, in whatever order of lanes suits the loop that
   adds to them. Those that add return the largest code that they saw. */

INLINE int largest_byte(vec a) {
    uint8_t bytes[VECTOR], largest = 0;
    store(bytes, a);
    for (int i = 0; i < VECTOR; i++) largest = bytes[i] > largest ? bytes[i] : largest;
    return largest;
}

INLINE vec read_codes(const uint8_t *codes) {
    mad_prefetch(codes, 256); /* The processor follows only a few runs by itself. */
    return load(codes);
}

/* By pairs, which halves the chain of maxima that wait for each other. */
INLINE void note_largest(vec *largest, vec a, vec b) {
    vec larger = max8(a, b);
    KEEP_ORDER(larger);
    *largest = max8(*largest, larger);
    KEEP_ORDER(*largest);
}

/* Cuts a tile into parts of a constant number of members, `n`, for which loops unroll. */
#define IN_PARTS(size, call)                                             \
    for (const int n = size; tile.n_members >= n; tile.n_members -= n) { \
        call;                                                            \
        tile.codes += n * tile.stride, tile.weights += n;                \
    }

/* Boyer and Moore's vote, which finds the majority if there is one. */
static void nominate(mad_tile tile, uint8_t *candidates) {
    for (ptrdiff_t row = 0; row < tile.n_rows; row += VECTOR) {
        vec candidate = splat8(0), lead = splat8(0);
        for (ptrdiff_t m = 0; m < tile.n_members; m++) {
            const vec code = load(tile.codes + m * tile.stride + row);
            candidate = choose8(equal8(lead, splat8(0)), code, candidate);
            lead = add8(lead, choose8(equal8(code, candidate), splat8(1), splat8(255)));
        }
        store(candidates + row, candidate);
    }
}

/* Tallies are 16-bit, so a class takes two vectors. */
INLINE void add_to_tally(uint8_t *tally, vec low, vec high) {
    store(tally, add16(load(tally), low));
    store(tally + VECTOR, add16(load(tally + VECTOR), high));
}

INLINE void count_equal(const vec *codes, int n, int is_binary, vec wanted, uint8_t *tally) {
    vec count = splat8(0);
    UNROLL(int m = 0; m < n; m++)
        count = is_binary ? add8(count, codes[m]) : count8(count, equal8(codes[m], wanted));
    add_to_tally(tally, zip_low(count, splat8(0)), zip_high(count, splat8(0)));
}

/* Here `codes` are zipped in pairs of members, as are `weights`. */
INLINE void weigh_equal(const vec *codes, int n, const vec *weights, vec wanted_low,
                        vec wanted_high, uint8_t *tally) {
    vec low = splat8(0), high = splat8(0);
    UNROLL(int m = 0; m < n; m += 2) {
        low = weigh_pairs(low, equal8(codes[m], wanted_low), weights[m / 2]);
        high = weigh_pairs(high, equal8(codes[m + 1], wanted_high), weights[m / 2]);
    }
    add_to_tally(tally, low, high);
}

/* With `candidates`, only each row's own is tallied. Otherwise all classes but the first are. */
INLINE void tally_part(mad_tile tile, int n, int weighted, const uint8_t *candidates,
                       ptrdiff_t n_classes, uint8_t *tallies, vec *largest) {
    vec codes[8], weights[4];
    for (int m = 0; weighted && m < n; m += 2)
        weights[m / 2] =
            splat16((uint16_t)(tile.weights[m] | (n > 1 ? tile.weights[m + 1] << 8 : 0)));
    for (ptrdiff_t row = 0; row < tile.n_rows; row += VECTOR) {
        UNROLL(int m = 0; m < n; m++) {
            const uint8_t *from = tile.codes + m * tile.stride + row;
            /* Plain sums leave the processor nothing to do but fetch, and hints only hinder it. */
            codes[m] = n_classes == 2 && !weighted ? load(from) : read_codes(from);
        }
        UNROLL(int m = 0; m < n; m += 2) note_largest(largest, codes[m], codes[m + (n > 1)]);
        if (weighted)
            UNROLL(int m = 0; m < n; m += 2) {
                const vec first = codes[m], second = codes[m + (n > 1)];
                codes[m] = zip_low(first, second), codes[m + 1] = zip_high(first, second);
            }
        for (ptrdiff_t c = 1; c < (candidates ? 2 : n_classes); c++, tallies += 2 * VECTOR) {
            const vec wanted = candidates ? load(candidates + row) : splat8((uint8_t)c);
            if (!weighted) count_equal(codes, n, n_classes == 2, wanted, tallies);
            else if (!candidates) weigh_equal(codes, n, weights, wanted, wanted, tallies);
            else
                weigh_equal(codes, n, weights, zip_low(wanted, wanted), zip_high(wanted, wanted),
                            tallies);
        }
    }
}

INLINE int tally_parts(mad_tile tile, int weighted, const uint8_t *candidates, ptrdiff_t n_classes,
                       uint8_t *tallies) {
    vec largest = splat8(0);
    IN_PARTS(8, tally_part(tile, n, weighted, candidates, n_classes, tallies, &largest))
    IN_PARTS(2, tally_part(tile, n, weighted, candidates, n_classes, tallies, &largest))
    IN_PARTS(1, tally_part(tile, n, weighted, candidates, n_classes, tallies, &largest))
    return largest_byte(largest);
}

static int tally_classes(mad_tile tile, ptrdiff_t n_classes, uint8_t *tallies) {
    if (n_classes == 2 && !tile.is_weighted) return tally_parts(tile, 0, NULL, 2, tallies);
    return tile.is_weighted ? tally_parts(tile, 1, NULL, n_classes, tallies)
                            : tally_parts(tile, 0, NULL, n_classes, tallies);
}

static int tally_candidates(mad_tile tile, const uint8_t *candidates, uint8_t *tallies) {
    if (!candidates) return 0; /* This lets the compiler drop the other branches. */
    return tile.is_weighted ? tally_parts(tile, 1, candidates, 0, tallies)
                            : tally_parts(tile, 0, candidates, 0, tallies);
}

/* 1 in each lane where a is at most b, and 0 elsewhere. */
INLINE vec at_most16(vec a, vec b) {
    return choose16(equal16(max16(a, b), b), splat16(1), splat16(0));
}

static void doubt_candidates(const uint8_t *tallies, ptrdiff_t n_rows, mad_rounding rounding,
                             uint8_t *doubts) {
    const vec most = splat16((uint16_t)((rounding.total + rounding.slack) / 2));
    for (ptrdiff_t row = 0; row < n_rows; row += VECTOR, tallies += 2 * VECTOR)
        store(doubts + row,
              unzip(at_most16(load(tallies), most), at_most16(load(tallies + VECTOR), most)));
}

static void elect_tallied(const uint8_t *tallies, ptrdiff_t n_rows, ptrdiff_t n_classes,
                          mad_rounding rounding, uint8_t *codes, uint8_t *doubts) {
    for (ptrdiff_t row = 0; row < n_rows; row += VECTOR, tallies += 2 * VECTOR * (n_classes - 1)) {
        vec code[2], doubt[2];
        UNROLL(int half = 0; half < 2; half++) {
            vec best = splat8(0), second = best, rest = splat16(rounding.total);
            code[half] = best;
            for (ptrdiff_t c = n_classes - 1; c >= 0; c--) {
                const vec tally = c ? load(tallies + (2 * (c - 1) + half) * VECTOR) : rest;
                rest = sub16(rest, tally);
                second = max16(second, min16(best, tally));
                best = max16(best, tally);
                code[half] = choose16(equal16(best, tally), splat16((uint16_t)c), code[half]);
            }
            const vec in_proportion =
                add16(splat16(rounding.least_slack), shift_down16(best, MAD_SLACK_SHIFT));
            doubt[half] =
                at_most16(sub16(best, second), min16(splat16(rounding.slack), in_proportion));
        }
        store(codes + row, unzip(code[0], code[1]));
        store(doubts + row, unzip(doubt[0], doubt[1]));
    }
}

/* Counts in planes: plane p of a group holds bit p of the counts of 8 classes, one in each bit of a
   byte. A vote becomes a byte with one bit set, and full adders sum 8 classes at once. If the last
   group has only 4 or 2 classes, then 2 or 4 members share each of its bytes. */
INLINE int sharers(ptrdiff_t n_classes) { return n_classes <= 2 ? 4 : n_classes <= 4 ? 2 : 1; }

INLINE vec carry_into(uint8_t *stored, vec carries) {
    const vec plane = load(stored);
    store(stored, differ(plane, carries));
    return both(plane, carries);
}

/* One group's planes while `n_terms` are added to them, which is a constant power of two. */
typedef struct {
    uint8_t *stored;
    int n_planes, n_terms;
    vec planes[4], waiting[4];
} adder;

/* Terms pair off as the digits of their number, `i`, carry. */
INLINE void add_term(adder *to, int i, vec term) {
    const int is_last = i == to->n_terms - 1;
    int level = 0;
    UNROLL(int p = 0; p < 4; p++)
        if (level == p && i >> p & 1) {
            if (i >> p == 1) to->planes[p] = load(to->stored + p * VECTOR);
            term = add_bits(to->planes + p, to->waiting[p], term);
            if (is_last) store(to->stored + p * VECTOR, to->planes[p]);
            level++;
        }
    if (!is_last) {
        to->waiting[level] = term;
        return;
    }
    UNROLL(int p = 0; p < 8; p++)
        if (p >= level && p < to->n_planes) term = carry_into(to->stored + p * VECTOR, term);
    for (int p = 8; p < to->n_planes; p++) term = carry_into(to->stored + p * VECTOR, term);
}

/* A window of up to 16 classes from `first` on, for one vector of rows. Its two groups take turns,
   so that the processor always has something to do. All but `first` are constants. */
typedef struct {
    int n_members, n_classes;
    int is_first, is_alone;
    uint8_t first;
} class_window;

INLINE void count_window(const uint8_t *member, ptrdiff_t stride, class_window classes,
                         int n_planes, int n_reached, uint8_t *planes, vec *largest) {
    /* Each class's bit, for a member on its own, for each of two sharers, and for each of four. */
    static const uint8_t bits[7][24] = {{[8] = 1, 2, 4, 8, 16, 32, 64, 128},
                                        {[8] = 1, 2, 4, 8},
                                        {[8] = 16, 32, 64, 128},
                                        {[8] = 1, 2},
                                        {[8] = 4, 8},
                                        {[8] = 16, 32},
                                        {[8] = 64, 128}};
    const int n = classes.n_members;
    adder adders[2];
    vec terms[2], previous = splat8(0);
    UNROLL(int m = 0; m < n; m++, member += stride) {
        vec codes = classes.is_first ? read_codes(member) : load(member);
        IN_REGISTER("r", member); /* Or else the compiler keeps a pointer for each member. */
        if (classes.is_first && (m & 1 || n == 1)) note_largest(largest, previous, codes);
        previous = codes;
        if (!classes.is_first) codes = sub8(codes, splat8(classes.first));
        if (!classes.is_alone) codes = window(codes);
        UNROLL(int g = 0; g < (classes.n_classes + 7) / 8; g++) {
            const int n_sharers = sharers(classes.n_classes - 8 * g);
            const vec term =
                look_up(load_table(bits[n_sharers - 1 + m % n_sharers] + 8 - 8 * g), codes);
            adders[g].stored = planes + g * n_planes * VECTOR;
            /* Each of 2 or 4 sharers has had a half or a quarter of the votes. */
            adders[g].n_planes = n_reached - n_sharers / 2, adders[g].n_terms = n / n_sharers;
            terms[g] = m % n_sharers ? either(terms[g], term) : term;
            if (n_sharers > 1) KEEP_ORDER(terms[g]);
            if (m % n_sharers == n_sharers - 1) add_term(adders + g, m / n_sharers, terms[g]);
        }
    }
}

/* Calls `COUNT` with a constant number of classes that is no less than `n_left`. */
#define ROUND_UP_CLASSES(n_left, COUNT)         \
    if (n >= 4 && n_left <= 2) COUNT(2);        \
    else if (n >= 4 && n_left <= 4) COUNT(4);   \
    else if (n_left <= 8) COUNT(8);             \
    else if (n >= 4 && n_left <= 10) COUNT(10); \
    else if (n >= 4 && n_left <= 12) COUNT(12); \
    else COUNT(16)

INLINE void count_part(mad_tile tile, int n, ptrdiff_t n_classes, int n_planes, int n_reached,
                       uint8_t *planes, vec *largest) {
    const ptrdiff_t row_bytes = (n_classes + 7) / 8 * n_planes;
#define COUNT_WINDOW(size, is_first, is_alone, first)                                   \
    count_window(tile.codes + row, tile.stride,                                         \
                 (class_window){n, size, is_first, is_alone, (uint8_t)first}, n_planes, \
                 n_reached, planes + row * row_bytes + first / 8 * n_planes * VECTOR, largest)
#define COUNT_ALONE(size) \
    for (ptrdiff_t row = 0; row < tile.n_rows; row += VECTOR) COUNT_WINDOW(size, 1, 1, 0)
#define COUNT_LATER(size) COUNT_WINDOW(size, 0, 0, first)
    if (n_classes <= 16) {
        ROUND_UP_CLASSES(n_classes, COUNT_ALONE);
        return;
    }
    for (ptrdiff_t row = 0; row < tile.n_rows; row += VECTOR) {
        COUNT_WINDOW(16, 1, 0, 0);
        for (ptrdiff_t first = 16; first < n_classes; first += 16) {
            ROUND_UP_CLASSES(n_classes - first, COUNT_LATER);
        }
    }
}

/* The `n_earlier` members, which came in whole tiles, bound the planes that a carry can reach. */
static int count_in_planes(mad_tile tile, ptrdiff_t n_earlier, ptrdiff_t n_classes, int n_planes,
                           uint8_t *planes) {
    vec largest = splat8(0);
    int n_reached = 0;
    while ((n_earlier + tile.n_members) >> n_reached) n_reached++;
    if (!are_crowded(tile.stride))
        IN_PARTS(16, count_part(tile, n, n_classes, n_planes, n_reached, planes, &largest))
    IN_PARTS(8, count_part(tile, n, n_classes, n_planes, n_reached, planes, &largest))
    IN_PARTS(4, count_part(tile, n, n_classes, n_planes, n_reached, planes, &largest))
    IN_PARTS(1, count_part(tile, n, n_classes, n_planes, n_reached, planes, &largest))
    return largest_byte(largest);
}

/* Adds the upper `field` bits of a shared group's counts to the lower. */
INLINE void fold_planes(uint8_t *planes, int n_planes, int field) {
    const vec lower = splat8((uint8_t)((1 << field) - 1));
    vec carries = splat8(0);
    for (int p = 0; p < n_planes; p++, planes += VECTOR) {
        vec sum = both(load(planes), lower);
        carries = add_bits(&sum, both(shift_down16(load(planes), field), lower), carries);
        store(planes, sum);
    }
}

/* A class drops out if it lacks a bit that one still in the race has. */
INLINE void thin_out(vec *racing, ptrdiff_t n_groups, const uint8_t *plane, ptrdiff_t group_bytes) {
    vec any = splat8(0);
    for (ptrdiff_t g = 0; g < n_groups; g++)
        any = either(any, both(racing[g], load(plane + g * group_bytes)));
    const vec spared = choose8(equal8(any, splat8(0)), splat8(255), splat8(0));
    for (ptrdiff_t g = 0; g < n_groups; g++)
        racing[g] = both(racing[g], either(spared, load(plane + g * group_bytes)));
}

INLINE vec first_racing(const vec *racing, ptrdiff_t n_groups) {
    static const uint8_t lowest_bits[16] = {0, 0, 1, 0, 2, 0, 1, 0, 3, 0, 1, 0, 2, 0, 1, 0};
    const vec zero = splat8(0), lowest_bit = load_table(lowest_bits);
    vec code = zero, leaders = zero;
    for (ptrdiff_t g = n_groups - 1; g >= 0; g--) {
        const mask none = equal8(racing[g], zero);
        code = choose8(none, code, splat8((uint8_t)(8 * g)));
        leaders = choose8(none, leaders, racing[g]);
    }
    const vec low = both(leaders, splat8(15)), high = both(shift_down16(leaders, 4), splat8(15));
    const vec above = add8(look_up(lowest_bit, high), splat8(4));
    return add8(code, choose8(equal8(low, zero), above, look_up(lowest_bit, low)));
}

/* Planes go from the top down. Each waits for the one before, so several vectors take turns. */
INLINE void elect_groups(const uint8_t *planes, ptrdiff_t n_rows, ptrdiff_t n_groups, int n_planes,
                         uint8_t *codes) {
    enum { TURNS = 4 };
    vec racing[TURNS][32];
    for (ptrdiff_t start = 0; start < n_rows; start += TURNS * VECTOR) {
        ptrdiff_t rows[TURNS];
        UNROLL(int t = 0; t < TURNS; t++) {
            rows[t] = SMALLER(start + t * VECTOR, n_rows - VECTOR);
            for (ptrdiff_t g = 0; g < n_groups; g++) racing[t][g] = splat8(255);
        }
        for (int p = n_planes - 1; p >= 0; p--)
            UNROLL(int t = 0; t < TURNS; t++)
                thin_out(racing[t], n_groups, planes + rows[t] * n_groups * n_planes + p * VECTOR,
                         n_planes * VECTOR);
        UNROLL(int t = 0; t < TURNS; t++) store(codes + rows[t], first_racing(racing[t], n_groups));
    }
}

static void elect_from_planes(uint8_t *planes, ptrdiff_t n_rows, ptrdiff_t n_classes, int n_planes,
                              uint8_t *codes) {
    const ptrdiff_t n_groups = (n_classes + 7) / 8;
    for (int field = 4; n_planes > 2 && field * sharers(n_classes - 8 * (n_groups - 1)) >= 8;
         field /= 2)
        for (ptrdiff_t v = 1; v <= n_rows / VECTOR; v++)
            fold_planes(planes + (v * n_groups - 1) * n_planes * VECTOR, n_planes, field);
    if (n_groups == 1) elect_groups(planes, n_rows, 1, n_planes, codes);
    else if (n_groups == 2) elect_groups(planes, n_rows, 2, n_planes, codes);
    else elect_groups(planes, n_rows, n_groups, n_planes, codes);
}

INLINE void keep_part(mad_tile tile, int n, const mad_pick *picks, ptrdiff_t n_picks, uint8_t *kept,
                      ptrdiff_t kept_stride) {
    for (ptrdiff_t i = 0; i < n_picks; i++) {
        const mad_pick next = picks[i];
        const uint8_t *from = tile.codes + next.source;
        UNROLL(int m = 0; m < n; m++)
            pick(kept + next.target + m * kept_stride, from + m * tile.stride, next.places);
    }
}

/* Copies some rows of a tile side by side. Up to 15 bytes past the last are overwritten. */
static void keep_rows(mad_tile tile, const mad_pick *picks, ptrdiff_t n_picks, uint8_t *kept,
                      ptrdiff_t kept_stride) {
    IN_PARTS(8, (keep_part(tile, n, picks, n_picks, kept, kept_stride), kept += n * kept_stride))
    IN_PARTS(1, (keep_part(tile, n, picks, n_picks, kept, kept_stride), kept += n * kept_stride))
}
