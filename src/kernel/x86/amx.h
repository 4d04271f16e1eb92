/* kernel/x86/amx.h: the table for AMX, which is AVX-512's but for the int8 product and u8
 * attention. The including file has defined AVX-512's vector layer, and the names in amx_tiles.h.
 */
#ifndef RP_KERNEL_X86_AMX_H
#define RP_KERNEL_X86_AMX_H

#include <pthread.h>

#include "base/log.h"
#include "kernel/compare.h"
#include "kernel/x86/amx_attend.h"
#include "kernel/x86/amx_product.h"

enum { CODED_ROWS = 24 }; /* fewer than with AVX-512, since a widened panel is multiplied sooner */

static size_t peak_probe(int rounds) {
    amx_configure(&amx_shapes);
    for (int i = 0; i < rounds; i++) {
        amx_dot_ss(0, 4, 6);
        amx_dot_ss(1, 4, 7);
        amx_dot_ss(2, 5, 6);
        amx_dot_ss(3, 5, 7);
    }
    amx_release();
    return (size_t)rounds * 4 * AMX_SIZE * RP_STRIP;
}

static rp_kernels table;
static bool is_usable;

static void fill_table(void) {
    if (!amx_request()) return;
    table = rp_kernels_avx512;
    table.multiply[RP_MATRIX_INT8] = multiply_int8;
    table.attend[RP_TILE_U8] = attend_u8;
    table.coded_rows = CODED_ROWS;
    table.peak_probe = peak_probe;
    static rp_comparison comparison;
    is_usable = rp_kernels_agree(&table, &rp_kernels_avx512, &comparison);
    if (!is_usable)
        rp_log(RP_LOG_WARNING, "AMX does not give AVX-512's results here, so it is not used");
}

const rp_kernels *rp_kernels_amx(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_table);
    return is_usable ? &table : NULL;
}

#endif
