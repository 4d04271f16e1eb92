#include "kernel/tables.h"

#if defined(__x86_64__)
#include <immintrin.h>

#include "kernel/x86/avx2.h"

#include "kernel/vector/kernels.h"

const rp_kernels rp_kernels_avx2 = RP_KERNEL_TABLE;
#endif
