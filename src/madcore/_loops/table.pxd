# table.h, for Cython.

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef extern from "_loops/table.h" nogil:
    enum:
        WIDEST_VECTOR "MAD_WIDEST_VECTOR"
        TILE "MAD_TILE"
        SLACK_SHIFT "MAD_SLACK_SHIFT"
        PANEL "MAD_PANEL"
        BAND "MAD_BAND"
        NIBBLE_STEP "MAD_NIBBLE_STEP"
        STRIPE "MAD_STRIPE"
        LINE "MAD_LINE"
        POINTS "MAD_POINTS"
        QUERIES "MAD_QUERIES"
        PRODUCTS "MAD_PRODUCTS"
        FOUND_NAN "MAD_FOUND_NAN"
        FOUND_INFINITY "MAD_FOUND_INFINITY"
        STRIP_ROWS "MAD_STRIP_ROWS"
        FAN_OUT "MAD_FAN_OUT"
        BUNDLE "MAD_BUNDLE"
        NODE_WORDS "MAD_NODE_WORDS"
        SLICE_ROWS "MAD_SLICE_ROWS"
        ROW_RUN "MAD_ROW_RUN"
        TILE_COLUMNS "MAD_TILE_COLUMNS"
        GROUP "MAD_GROUP"
        TERM_RUN "MAD_TERM_RUN"
        OVERREAD "MAD_OVERREAD"
        SPARE_BORDERS "MAD_SPARE_BORDERS"
        SHEET_RUN "MAD_SHEET_RUN"

    ctypedef struct Costs "mad_costs":
        double compare, weigh, look_up, popcount, panel, rank, crown_test, fork, leaf

    ctypedef struct Lines "mad_lines":
        const uint8_t* bytes
        Py_ssize_t stride, count, n_bytes

    ctypedef struct Tile "mad_tile":
        const uint8_t* codes
        Py_ssize_t stride, n_members, n_rows
        const uint8_t* weights
        bint is_weighted

    ctypedef struct Pick "mad_pick":
        uint16_t source, target
        uint8_t places[16]

    ctypedef struct Rounding "mad_rounding":
        uint16_t total, slack, least_slack

    ctypedef struct Terms "mad_terms":
        const void* values
        int width
        Py_ssize_t stride, count
        const double* scales

    ctypedef struct Standings "mad_standings":
        double* own
        double* before
        double* after

    ctypedef struct Turns "mad_turns":
        const int32_t* rows
        const uint8_t* codes
        Py_ssize_t count
        bint is_below

    ctypedef struct Split "mad_crown_split":
        uint32_t plane_offset, missing_left, rank, exit_here, exit_right

    ctypedef struct Slice "mad_slice":
        uint64_t words[8]

    ctypedef struct Fork "mad_fork":
        uint32_t test, lower, upper, own

    ctypedef struct Group "mad_group":
        const void* tables[16]
        Py_ssize_t n_leaves[16]
        const uint8_t* numbers
        Py_ssize_t n_trees, n_rows

    ctypedef struct Loops "mad_loops":
        const char* name
        Py_ssize_t vector_bytes
        Costs costs

        void transpose(Lines, uint8_t*, Py_ssize_t) noexcept nogil
        bint narrow(const void*, int, Py_ssize_t, uint64_t, uint8_t*) noexcept nogil
        bint small_integers(const void*, int, Py_ssize_t, void*, int) noexcept nogil
        Py_ssize_t count_unequal(const void*, const void*, int, Py_ssize_t) noexcept nogil

        void nominate(Tile, uint8_t*) noexcept nogil
        int tally_candidates(Tile, const uint8_t*, uint8_t*) noexcept nogil
        void doubt_candidates(const uint8_t*, Py_ssize_t, Rounding, uint8_t*) noexcept nogil
        void keep_rows(Tile, const Pick*, Py_ssize_t, uint8_t*, Py_ssize_t) noexcept nogil
        int tally_classes(Tile, Py_ssize_t, uint8_t*) noexcept nogil
        void elect_tallied(
            const uint8_t*, Py_ssize_t, Py_ssize_t, Rounding, uint8_t*, uint8_t*) noexcept nogil
        int count_in_planes(Tile, Py_ssize_t, Py_ssize_t, int, uint8_t*) noexcept nogil
        void elect_from_planes(uint8_t*, Py_ssize_t, Py_ssize_t, int, uint8_t*) noexcept nogil

        void add_scaled(Terms, Py_ssize_t, double*) noexcept nogil
        bint divide_totals(double*, Py_ssize_t, double) noexcept nogil
        void add_multiple(double*, const double*, double, Py_ssize_t) noexcept nogil
        void sum_short_rows(Terms, Py_ssize_t, Py_ssize_t, Py_ssize_t, double*) noexcept nogil

        void pack_equal(const void*, const void*, int, Py_ssize_t, uint64_t*) noexcept nogil
        uint64_t count_differences(const uint64_t*, const uint64_t*, Py_ssize_t) noexcept nogil
        double dot_bits(const uint8_t*, const double*, Py_ssize_t) noexcept nogil
        void count_by_row(Lines, double*) noexcept nogil
        void weigh_by_row(Lines, const double*, double*) noexcept nogil

        void fill_panel(Lines, uint8_t*, uint16_t*) noexcept nogil
        void compare_band(
            const uint8_t*, Py_ssize_t, Py_ssize_t, const uint8_t*, Py_ssize_t, Py_ssize_t,
            uint16_t*) noexcept nogil
        void weigh_differences(const uint32_t*, Py_ssize_t, const double*, double*) noexcept nogil

        void raise_standings(
            Standings, const void*, const void*, int, const double*, Py_ssize_t) noexcept nogil
        void find_close_rows(Standings, Py_ssize_t, uint64_t*, uint64_t*, uint64_t*) noexcept nogil
        void count_voters(const uint8_t*, Py_ssize_t, Turns, uint8_t*) noexcept nogil
        void weigh_voters(const uint8_t*, Py_ssize_t, uint8_t, bint, double, double*) noexcept nogil
        void multiply_sums(const double*, const double*, double, Py_ssize_t, double*) noexcept nogil

        void measure_distances(
            const double*, Py_ssize_t, const double*, const double*, double*,
            uint64_t*) noexcept nogil

        void combine(
            const double*, Py_ssize_t, const double*, Py_ssize_t, double, double*) noexcept nogil
        void correlate(const double*, Py_ssize_t, const double*, double*) noexcept nogil
        void logistic(double*) noexcept nogil

        int find_oddities(const void*, int, Py_ssize_t) noexcept nogil
        int make_keys(const void*, int, Py_ssize_t, uint32_t*) noexcept nogil
        void read_column(const void*, int, Py_ssize_t, Py_ssize_t, uint64_t, float*) noexcept nogil
        void read_tile(const void*, int, Py_ssize_t, Py_ssize_t, uint64_t, float*) noexcept nogil
        bint rank_floats(
            const float*, Py_ssize_t, const float*, Py_ssize_t, uint32_t, bint,
            uint32_t*) noexcept nogil

        void rank_keys(
            const int32_t*, const Py_ssize_t*, Py_ssize_t, const uint32_t*, Py_ssize_t, Py_ssize_t,
            uint32_t*) noexcept nogil
        void clamp_ranks(const uint32_t*, uint32_t, Py_ssize_t, uint8_t*) noexcept nogil
        void descend(const Split*, const uint8_t**, Py_ssize_t, uint8_t*) noexcept nogil

        void add_bundle(
            const double*, const double*, const uint32_t*, Py_ssize_t, Py_ssize_t, Py_ssize_t,
            double*) noexcept nogil
        void add_scalars(const Group*, double*) noexcept nogil
        void add_small(const Group*, double*) noexcept nogil
        void add_bytes(const Group*, double*) noexcept nogil
        void add_vectors(const Group*, Py_ssize_t, double*) noexcept nogil
        void add_large(
            const double*, const uint8_t*, const uint8_t*, Py_ssize_t, Py_ssize_t,
            double*) noexcept nogil
        void exponentiate(double*, Py_ssize_t) noexcept nogil

        void unite_downwards(Slice*, Py_ssize_t, const Slice*) noexcept nogil
        void mix(const Slice*, const uint32_t*, const uint32_t*, Py_ssize_t, Slice*) noexcept nogil
        void pass_borders(const Fork*, Py_ssize_t, const Slice*, Slice*) noexcept nogil
        void fold_borders(Slice*, Py_ssize_t, Py_ssize_t, Slice*) noexcept nogil
        void transpose_bits(const Slice**, uint8_t*) noexcept nogil
        void slice_bins(const uint32_t*, Py_ssize_t, Py_ssize_t, bint, Slice*) noexcept nogil
        void separate(Slice*, Py_ssize_t) noexcept nogil
        void overlay(const uint64_t**, Py_ssize_t, Py_ssize_t, uint64_t*) noexcept nogil
