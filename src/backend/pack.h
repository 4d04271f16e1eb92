/* backend/pack.h: weights into the layouts of kernel/matrix.h, which every back end reads. */
#ifndef RP_BACKEND_PACK_H
#define RP_BACKEND_PACK_H

#include "backend/options.h"
#include "backend/program.h"
#include "backend/workers.h"
#include "kernel/int4.h"

/* What all of a matrix's weights come as. Nibbles are int4's own codes, steps and minimums. */
typedef enum { RP_FROM_OTHER, RP_FROM_BF16, RP_FROM_NIBBLES } rp_source_kind;

/* The padded layout for a matrix of this size, with no data yet. */
rp_matrix rp_pack_layout(rp_weight_format wanted, int32_t n_inputs, int32_t n_columns,
                         rp_activation output, rp_source_kind source);

/* Both fill in one column, which starts as zeros, and are called from several threads. For int4
 * the second is asked first, and returns false if the column does not come as nibbles. */
typedef struct {
    void (*read_weights)(const void *context, int32_t column, float *weights);
    bool (*read_groups)(const void *context, int32_t column, rp_int4_group *groups);
    const void *context;
} rp_column_source;

/* Packs strips [first, first + count) into `out`. `scratch` has room for layout->n_inputs floats
 * for each thread. False if a weight cannot be represented. */
bool rp_pack_strips(const rp_workers *workers, const rp_matrix *layout, int32_t first,
                    int32_t count, const rp_column_source *source, float *scratch, uint8_t *out);

#endif
