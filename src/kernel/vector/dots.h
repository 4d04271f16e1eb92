/* kernel/vector/dots.h: the inner loops of the matrix products and of attention: on bytes and on
 * floats. Each keeps a tile of R rows by C registers of sums. */
#ifndef RP_KERNEL_VECTOR_DOTS_H
#define RP_KERNEL_VECTOR_DOTS_H

#include <string.h>

#include "kernel/vector/lanes.h"

enum { LINE = 64 };

/* Walks memory that is needed soon, from inside a loop that is busy with arithmetic. It may run
 * past the end of an array, so it holds addresses and not pointers. */
typedef struct {
    uintptr_t at[RP_TILES_AHEAD], step;
    bool takes_turns; /* among the streams, else only the first runs; a constant where used */
} prefetcher;

INLINE void prefetch(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 3); /* NOLINT(performance-no-int-to-ptr) */
}

INLINE void prefetch_to_second_cache(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

typedef struct {
    uintptr_t start;
    size_t size;
} byte_range;

/* What a panel of n strips prefetches, if it begins at this one of the product's strips. */
INLINE byte_range weights_ahead(const rp_product *p, size_t strip, size_t n) {
    if (p->ahead) {
        const size_t share = p->ahead_size / ((size_t)p->n_columns / RP_STRIP);
        return (byte_range){(uintptr_t)p->ahead + strip * share, n * share};
    }
    const size_t size = rp_strip_size(p->matrix),
                 next = (size_t)p->first_column / RP_STRIP + strip + n;
    return (byte_range){(uintptr_t)p->matrix->data + next * size, n * size};
}

/* With a loop or a computed index here, clang keeps the addresses in memory. */
INLINE void prefetch_next(prefetcher *ahead) {
    _Static_assert(RP_TILES_AHEAD == 4, "there is a line for each stream");
    const uintptr_t address = ahead->at[0];
    prefetch(address);
    if (ahead->takes_turns) {
        ahead->at[0] = ahead->at[1];
        ahead->at[1] = ahead->at[2];
        ahead->at[2] = ahead->at[3];
        ahead->at[3] = address + ahead->step;
    } else {
        ahead->at[0] = address + ahead->step;
    }
}

INLINE vi vi_broadcast(const void *four_bytes) {
    int32_t value;
    memcpy(&value, four_bytes, sizeof value);
    return vi_set(value);
}

INLINE vf vf_broadcast(const void *four_bytes) {
    float value;
    memcpy(&value, four_bytes, sizeof value);
    return vf_set(value);
}

/* Where register c of a tile starts, among strips that hold `bytes` for each column. */
INLINE size_t register_offset(int c, size_t strip_size, size_t bytes) {
    return (size_t)(c * WIDTH / RP_STRIP) * strip_size + (size_t)(c * WIDTH % RP_STRIP) * bytes;
}

typedef struct {
    int rows, registers;
    bool signed_columns; /* else the rows are the signed side */
    int prefetches;      /* for every 16 inputs */
    int stream_distance; /* if not 0, each strip is also prefetched this many bytes ahead */
} byte_tile;

INLINE void prefetch_stream(const byte_tile tile, int c, const uint8_t *line) {
    if (tile.stream_distance && c * WIDTH % RP_STRIP == 0) {
        prefetch((uintptr_t)line + tile.stream_distance);
    }
}

/* sums[r][c] += rows[r][offset, offset + n) . the columns of register c. 16 divides n. */
INLINE void byte_dots(const byte_tile tile, const uint8_t *strips, size_t strip_size,
                      const uint8_t *const *rows, size_t offset, size_t n,
                      vi sums[MAX_ROWS][MAX_REGISTERS], prefetcher *ahead) {
    _Pragma("GCC unroll 1") for (size_t at = offset; at < offset + n; at += 16) {
        UNROLL (quad, 4) {
            UNROLL (i, (tile.prefetches + 3 - quad) / 4) prefetch_next(ahead);
            vi inputs[MAX_ROWS], columns[MAX_REGISTERS];
            UNROLL (r, tile.rows) {
                inputs[r] = vi_broadcast(rows[r] + at + 4 * quad);
                UNROLL (c, tile.registers) {
                    const uint8_t *codes = strips + register_offset(c, strip_size, 4);
                    if (r == 0) columns[c] = vi_load(codes);
                    if (r == 0) prefetch_stream(tile, c, codes);
                    sums[r][c] = tile.signed_columns ? vi_dot(sums[r][c], inputs[r], columns[c])
                                                     : vi_dot(sums[r][c], columns[c], inputs[r]);
                }
            }
            strips += 4 * RP_STRIP;
            __asm__ volatile(""
                             : "+r"(strips), "+r"(at)); /* or later loads are hoisted, and spill */
        }
    }
}

/* sums[r][c] = rows[r][begin, end) . the columns of register c, in order. The columns' 16-bit
 * values for input i start at i * `input_size`. */
INLINE void float_dots(const int R, const int C, const bool is_bf16, const uint8_t *strips,
                       size_t strip_size, size_t input_size, const float *const *rows, int begin,
                       int end, vf sums[MAX_ROWS][MAX_REGISTERS]) {
    UNROLL (r, R)
        UNROLL (c, C) sums[r][c] = vf_set(0);
    for (int i = begin; i < end; i++) {
        vf columns[MAX_REGISTERS];
        UNROLL (c, C) {
            const uint8_t *halves = strips + i * input_size + register_offset(c, strip_size, 2);
            columns[c] = is_bf16 ? vf_load_bf16(halves) : vf_load_f16(halves);
        }
        UNROLL (r, R) {
            const vf input = vf_set(rows[r][i]);
            UNROLL (c, C) sums[r][c] = vf_fma(columns[c], input, sums[r][c]);
        }
    }
}

/* Runs `call` with a constant R equal to `rows`, which is from 1 to `most` <= 6. */
#define WITH_ROWS(rows, most, call)                                                                \
    do {                                                                                           \
        UNROLL (fewer, most) {                                                                     \
            const int R = (most)-fewer;                                                            \
            if ((rows) == R) (call);                                                               \
        }                                                                                          \
    } while (0)

#endif
