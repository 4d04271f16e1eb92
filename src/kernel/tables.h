/* kernel/tables.h: the tables that rp_kernels_select chooses from. */
#ifndef RP_KERNEL_TABLES_H
#define RP_KERNEL_TABLES_H

#include "kernel/kernel.h"

extern const rp_kernels rp_kernels_ref;
#if defined(__x86_64__)
extern const rp_kernels rp_kernels_ref_fma, rp_kernels_avx2, rp_kernels_zen2;
extern const rp_kernels rp_kernels_avx_vnni, rp_kernels_avx512;
/* Only for a CPU that has AVX-512. NULL unless AMX is there, is granted, and gives the same bits.
 */
const rp_kernels *rp_kernels_amx(void);
#elif defined(__aarch64__)
extern const rp_kernels rp_kernels_neon;
#endif

/* A table's entries, from the static functions that ref/kernels.h or vector/kernels.h define. */
#define RP_KERNEL_TABLE                                                                            \
    {                                                                                              \
        .normalize = normalize, .rotate = rotate, .peak = peak, .subtract_f16 = subtract_f16,      \
        .round_bytes = round_bytes, .quantize = quantize,                                          \
        .gate = {gate_silu, gate_gelu, gate_clamped}, .layer_norm = layer_norm,                    \
        .gelu = {gelu_tanh, gelu_erf},                                                             \
        .multiply = {multiply_int8, multiply_f16, multiply_bf16, multiply_coded}, .widen = widen,  \
        .coded_rows = CODED_ROWS, .product_columns = PRODUCT_COLUMNS,                              \
        .attend = {attend_u8, attend_f16}, .maximum = maximum, .exponentials = exponentials,       \
        .find_between = find_between, .sum_above = sum_above, .relu_squared = relu_squared,        \
        .gate_output = {gate_by_silu, gate_by_sigmoid}, .add_weighted = add_weighted,              \
        .convolve = convolve, .find_decays = find_decays, .scan_delta = scan_delta,                \
        .scan_mamba = scan_mamba, .peak_probe = peak_probe, .read_probe = read_probe,              \
    }

#endif
