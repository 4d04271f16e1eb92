/* The reference kernels again, with fmaf as one instruction instead of a call. */
#include "kernel/tables.h"

#if defined(__x86_64__)
#include "kernel/ref/kernels.h"

const rp_kernels rp_kernels_ref_fma = RP_KERNEL_TABLE;
#endif
