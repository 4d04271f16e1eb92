/* kernel/fit.h: rounding weights to four or five bits each. */
#ifndef RP_KERNEL_FIT_H
#define RP_KERNEL_FIT_H

#include "kernel/encode.h"

#define RP_FIT_LIMIT 0x1p50F /* of a weight's magnitude, so that sums of squares stay finite */

/* For each chunk of a block, searches for the step and the minimum with the least squared error,
 * and then multiplies them by `factor`. The coding's runs are RP_RUNS_SHIFTED. The result is the
 * same on every machine. */
void rp_fit_block(rp_coding coding, int32_t length, const float *weights, float factor,
                  rp_unpacked *out);

#endif
