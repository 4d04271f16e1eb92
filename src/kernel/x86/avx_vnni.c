#include "kernel/tables.h"

#if defined(__x86_64__)
#include <immintrin.h>

#include "kernel/x86/avx_vnni.h"

#include "kernel/vector/kernels.h"

const rp_kernels rp_kernels_avx_vnni = RP_KERNEL_TABLE;
#endif
