/* kernel/vector/kernels.h: each kernel once, over a small vector layer, as static functions for
 * RP_KERNEL_TABLE. The including file has defined the layer for its instruction set:
 *
 *   vf, vi                   WIDTH floats (with + - * /), WIDTH int32s
 *   MAX_ROWS, ATTEND_ROWS    rows of a register tile, in products and in attention
 *   tile_registers(rows)     its columns, in registers: at most MAX_REGISTERS and 64 columns
 *   PRODUCT_COLUMNS          the columns of a tile of MAX_ROWS rows
 *   vf_max(a, b)             b where either is NaN
 *   vf_add_exponent(x, s)    adds the low bits of s to the exponent of x
 *   vf_scale(x, n)           x 2^n; with vf_nearest, takes that one's place under RP_HAS_SCALE
 *   vf_greater(a, b)         a bit for each lane
 *   vf_select(bits, a, b)    a in the lanes whose bit is set, else b
 *   vf_swap(x, d)            lane i ^ d in lane i
 *   vf_halves(a, b, d, ...)  one step of vf_fold_rows: pairs each lane with the one d further on
 *   vi_dot(sum, u, s)        adds four byte products to each lane; pairs of them fit 16 bits
 *   vi_load_once(x)          keeps the compiler from loading again for each use
 *   vi_spread_bytes(bytes)   WIDTH bytes, each as the high byte of both 16-bit halves of its lane
 *   vi_high_bytes(even, odd) the high bytes of their 16-bit halves, in turns
 *   vi_look_up(table, i)     for each byte, one of the 16 that vi_load_table has loaded
 *   vi_store_bytes(out, x)   4 * WIDTH values, in order
 *
 * and loads, stores and conversions that do what their names say. */
#ifndef RP_KERNEL_VECTOR_KERNELS_H
#define RP_KERNEL_VECTOR_KERNELS_H

#include "kernel/tables.h"
#include "kernel/vector/attend.h"
#include "kernel/vector/coded.h"
#include "kernel/vector/filter.h"
#include "kernel/vector/probes.h"
#include "kernel/vector/product.h"
#include "kernel/vector/recur.h"
#include "kernel/vector/rows.h"

#endif
