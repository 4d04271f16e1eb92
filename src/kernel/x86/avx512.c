#include "kernel/tables.h"

#if defined(__x86_64__)
#include <immintrin.h>

#include "kernel/x86/avx512.h"

#include "kernel/vector/kernels.h"

const rp_kernels rp_kernels_avx512 = RP_KERNEL_TABLE;
#endif
