#include "kernel/tables.h"

#if defined(__x86_64__)
#include <immintrin.h>

#include "kernel/x86/zen2.h"

#include "kernel/vector/kernels.h"

const rp_kernels rp_kernels_zen2 = RP_KERNEL_TABLE;
#endif
