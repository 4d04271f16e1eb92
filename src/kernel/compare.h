/* kernel/compare.h: a quick check that two tables give the same bits, for use before a table is
 * trusted. It covers the int8 product and u8 attention, each with many rows. */
#ifndef RP_KERNEL_COMPARE_H
#define RP_KERNEL_COMPARE_H

#include "kernel/kernel.h"

/* Room for the operands, which would be too much for a small stack. */
typedef struct {
    _Alignas(64) float floats[32 << 10];
} rp_comparison;

bool rp_kernels_agree(const rp_kernels *subject, const rp_kernels *trusted, rp_comparison *room);

#endif
