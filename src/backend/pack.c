#include "backend/pack.h"

#include <stdatomic.h>
#include <string.h>

/* Larger groups are faster and smaller ones more accurate. The heads and the logits gain most for
 * their share of a prefill's work. This is part of the arithmetic. */
static int32_t choose_group(int32_t n_inputs, rp_activation output) {
    if (output == RP_HEADS || output == RP_LOGITS) return RP_BLOCK;
    for (int32_t group = 3 * RP_BLOCK; group > RP_BLOCK; group -= RP_BLOCK) {
        if (n_inputs % group == 0) return group;
    }
    return RP_BLOCK;
}

rp_matrix rp_pack_layout(rp_weight_format wanted, int32_t n_inputs, int32_t n_columns,
                         rp_activation output, rp_source_kind source) {
    rp_matrix layout = {.format = source == RP_FROM_BF16 ? RP_MATRIX_BF16 : RP_MATRIX_F16,
                        .n_inputs = rp_round_up(n_inputs, RP_BLOCK),
                        .n_columns = rp_round_up(n_columns, RP_STRIP)};
    if (wanted != RP_WEIGHTS_F16) layout.format = RP_MATRIX_INT8;
    layout.group = choose_group(layout.n_inputs, output);
    const bool kept = wanted == RP_WEIGHTS_AUTO && source == RP_FROM_NIBBLES;
    if ((wanted == RP_WEIGHTS_INT4 || kept) && output != RP_LOGITS) {
        layout.format = RP_MATRIX_INT4;
        layout.group = RP_INT4_GROUP;
    }
    return layout;
}

typedef struct {
    const rp_kernels *kernels;
    const rp_matrix *layout;
    int32_t first;
    const rp_column_source *source;
    float *scratch;
    uint8_t *out;
    atomic_bool failed;
} packing;

static bool pack_column(const packing *p, int32_t column, void *scratch, uint8_t *strip) {
    const rp_column_source *source = p->source;
    const int32_t n = p->layout->n_inputs;
    if (p->layout->format == RP_MATRIX_INT4) {
        memset(scratch, 0, (size_t)(n / RP_INT4_GROUP) * sizeof(rp_int4_group));
        if (source->read_groups(source->context, column, scratch)) {
            return rp_int4_store_column(scratch, n / RP_INT4_GROUP, column % RP_STRIP, strip);
        }
    }
    memset(scratch, 0, (size_t)n * sizeof(float));
    source->read_weights(source->context, column, scratch);
    return rp_pack_column(p->kernels, p->layout, scratch, column % RP_STRIP, strip);
}

static void pack_strip(void *context, int task, int thread) {
    packing *p = context;
    float *scratch = p->scratch + (size_t)thread * p->layout->n_inputs;
    uint8_t *strip = p->out + (size_t)task * rp_strip_size(p->layout);
    for (int column = 0; column < RP_STRIP; column++) {
        if (!pack_column(p, (p->first + task) * RP_STRIP + column, scratch, strip)) {
            atomic_store(&p->failed, true);
        }
    }
}

bool rp_pack_strips(const rp_workers *workers, const rp_matrix *layout, int32_t first,
                    int32_t count, const rp_column_source *source, float *scratch, uint8_t *out) {
    packing p = {workers->kernels, layout, first, source, scratch, out, false};
    rp_pool_run(workers->pool, pack_strip, &p, count);
    return !atomic_load(&p.failed);
}
