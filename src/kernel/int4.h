/* kernel/int4.h: rounding a group of weights to four bits each. */
#ifndef RP_KERNEL_INT4_H
#define RP_KERNEL_INT4_H

#include "kernel/encode.h"
#include "kernel/matrix.h"

#define RP_FIT_LIMIT 0x1p50F   /* of a weight's magnitude, so that sums of squares stay finite */
#define RP_INT4_LIMIT 16384.0F /* of a weight's magnitude, so that a minimum fits an f16 */

typedef struct {
    uint8_t codes[RP_INT4_GROUP];
    uint16_t step, minimum; /* f16 */
} rp_int4_group;

/* Searches for the step and the minimum with the least squared error. The result is the same on
 * every machine. */
rp_int4_group rp_int4_fit(const float weights[RP_INT4_GROUP]);

/* The same for each chunk of a block, in a coding whose runs are RP_RUNS_SHIFTED. The steps and
 * minimums are then multiplied by `factor`. */
void rp_fit_block(rp_coding coding, int32_t length, const float *weights, float factor,
                  rp_unpacked *out);

/* Writes one column of the RP_INT4_SIZE bytes that a strip has for a group. */
void rp_int4_store(const rp_int4_group *group, int column, uint8_t *out);

/* The same for a whole column of a strip. Returns false if a step or a minimum is not finite. */
bool rp_int4_store_column(const rp_int4_group *groups, int count, int column, uint8_t *strip);

#endif
