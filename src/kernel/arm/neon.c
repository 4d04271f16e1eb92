#include "kernel/tables.h"

#if defined(__aarch64__)
#include "kernel/arm/dots.h"

#include "kernel/vector/kernels.h"

const rp_kernels rp_kernels_neon = RP_KERNEL_TABLE;
#endif
