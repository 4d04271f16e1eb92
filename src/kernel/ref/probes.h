/* kernel/ref/probes.h: the probes, at whatever speed the compiler makes of plain C. */
#ifndef RP_KERNEL_REF_PROBES_H
#define RP_KERNEL_REF_PROBES_H

#include "kernel/ref/product.h"

static size_t peak_probe(int rounds) {
    enum { INPUTS = 16 };
    uint8_t strip[INPUTS * RP_STRIP] = {0}, codes[INPUTS] = {0};
    int32_t dots[RP_STRIP];
    for (int i = 0; i < rounds; i++) {
        strip_dots(strip, codes, INPUTS, dots);
        __asm__ volatile("" : : "r"(strip), "r"(codes), "r"(dots) : "memory");
    }
    return (size_t)rounds * sizeof strip;
}

static void read_probe(const uint8_t *data, size_t size, int n_streams) {
    const volatile uint8_t *bytes = data;
    const size_t length = size / (size_t)n_streams;
    for (size_t at = 0; at < length; at += 64) {
        for (size_t line = at; line < size; line += length) (void)bytes[line];
    }
}

#endif
