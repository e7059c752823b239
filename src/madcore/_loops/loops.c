/* Compiled once for each instruction set: VECTORS names its header, and TABLE its table.
   Loops that compilers vectorise well are plain C. The rest use the header's operations. */
#include <string.h>

#include "_base/platform.h"
#include "table.h"

/* Loops take constants such as the number of vectors to keep in registers, so they must inline,
   and UNROLL is a `for` of a constant length. With sanitizers or emulated intrinsics that would
   take gigabytes to compile, so those builds are plain. */
#if defined(MAD_PLAIN)
#define INLINE static inline
#define UNROLL(...) for (__VA_ARGS__)
#elif defined(__clang__)
#define INLINE static inline __attribute__((always_inline))
#define UNROLL(...) _Pragma("unroll") for (__VA_ARGS__)
#elif defined(__GNUC__)
#define INLINE static inline __attribute__((always_inline))
#define UNROLL(...) _Pragma("GCC unroll 16") for (__VA_ARGS__)
#else
#define INLINE static __forceinline
#define UNROLL(...) for (__VA_ARGS__)
#endif
#if defined(__GNUC__) && !defined(MAD_PLAIN)
#define IN_REGISTER(kind, value) __asm__("" : "+" kind(value))
#else
#define IN_REGISTER(kind, value) ((void)0)
#endif
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))

/* Whether runs so many bytes apart share cache sets, so that more than 8 would evict each other. */
INLINE int are_crowded(ptrdiff_t stride) { return (size_t)(stride + 32) % 2048 < 64; }

/* One lane of `load_narrowed`. */
INLINE float narrowed(double value, uint64_t kept) {
    uint64_t bits;
    value += 0.0;
    memcpy(&bits, &value, 8);
    bits &= kept;
    memcpy(&value, &bits, 8);
    return (float)value;
}

#include VECTORS

#include "bytes.h"
#include "bits.h"
#include "distances.h"
#include "network.h"
#include "pairs.h"
#include "selection.h"
#include "sums.h"
#include "voting.h"

#include "cells.h"
#include "crowns.h"
#include "leaves.h"
#include "slices.h"

#define ENTRY(result, loop, ...) .loop = loop,
const mad_loops TABLE = {
    .name = ISA_NAME, .vector_bytes = VECTOR, .costs = COSTS, MAD_LOOPS(ENTRY)};
