/* The AVX-512 kernels on any CPU with AVX2. A program that is linked with this folder gets them in
 * place of the real ones. */
#include "emulated/avx512.h"

#include "kernel/vector/kernels.h"

const rp_kernels rp_kernels_avx512 = RP_KERNEL_TABLE;
