#include "kernel/ref/kernels.h"

const rp_kernels rp_kernels_ref = RP_KERNEL_TABLE;
