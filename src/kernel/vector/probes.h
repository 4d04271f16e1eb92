/* kernel/vector/probes.h: loops that do nothing but multiply, and nothing but read. */
#ifndef RP_KERNEL_VECTOR_PROBES_H
#define RP_KERNEL_VECTOR_PROBES_H

#include "kernel/vector/dots.h"

/* So that the compiler must work it out. */
INLINE void keep(vi x) {
    __asm__ volatile("" : : "r"(&x) : "memory");
}

#if !defined(RP_OWN_PEAK_PROBE)
static size_t peak_probe(int rounds) {
    const int C = tile_registers(MAX_ROWS);
    const vi bytes = vi_set(rounds & 0x1F);
    vi sums[MAX_ROWS][MAX_REGISTERS];
    UNROLL (r, MAX_ROWS)
        UNROLL (c, C) sums[r][c] = vi_set(r * C + c);
    for (int i = 0; i < rounds; i++) {
        UNROLL (r, MAX_ROWS)
            UNROLL (c, C) sums[r][c] = vi_dot(sums[r][c], bytes, bytes);
    }
    UNROLL (r, MAX_ROWS)
        UNROLL (c, C) keep(sums[r][c]);
    return (size_t)rounds * MAX_ROWS * (size_t)C * sizeof(vi);
}
#endif

static void read_probe(const uint8_t *data, size_t size, int n_streams) {
    const size_t length = size / (size_t)n_streams, distance = 2048 / (size_t)n_streams;
    vi sum = vi_set(0);
    for (size_t at = 0; at < length; at += LINE) {
        for (const uint8_t *line = data + at; line < data + size; line += length) {
            prefetch((uintptr_t)line + distance);
            sum = vi_add(sum, vi_load(line));
        }
    }
    keep(sum);
}

#endif
