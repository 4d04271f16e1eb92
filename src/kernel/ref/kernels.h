/* kernel/ref/kernels.h: all the reference kernels, as static functions for RP_KERNEL_TABLE. */
#ifndef RP_KERNEL_REF_KERNELS_H
#define RP_KERNEL_REF_KERNELS_H

#include "kernel/ref/attend.h"
#include "kernel/ref/coded.h"
#include "kernel/ref/filter.h"
#include "kernel/ref/probes.h"
#include "kernel/ref/product.h"
#include "kernel/ref/recur.h"
#include "kernel/ref/rows.h"
#include "kernel/tables.h"

#endif
