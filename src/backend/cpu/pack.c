/* Weights into the kernels' layout, a strip to a task. */
#include <stdatomic.h>
#include <string.h>

#include "backend/cpu/cpu.h"

/* Larger groups are faster and smaller ones more accurate. The heads and the logits gain most for
 * their share of a prefill's work. This is part of the arithmetic. */
static int32_t choose_group(int32_t n_inputs, rp_activation output) {
    if (output == RP_HEADS || output == RP_LOGITS) return RP_BLOCK;
    for (int32_t group = 3 * RP_BLOCK; group > RP_BLOCK; group -= RP_BLOCK) {
        if (n_inputs % group == 0) return group;
    }
    return RP_BLOCK;
}

rp_matrix rp_backend_layout(const rp_backend *backend, int32_t n_inputs, int32_t n_columns,
                            rp_activation output, bool from_bf16) {
    rp_matrix layout = {.format = from_bf16 ? RP_MATRIX_BF16 : RP_MATRIX_F16,
                        .n_inputs = rp_round_up(n_inputs, RP_BLOCK),
                        .n_columns = rp_round_up(n_columns, RP_STRIP)};
    const rp_weight_format wanted = backend->options.weight_format;
    if (wanted != RP_WEIGHTS_F16) layout.format = RP_MATRIX_INT8;
    layout.group = choose_group(layout.n_inputs, output);
    if (wanted == RP_WEIGHTS_INT4 && output != RP_LOGITS) {
        layout.format = RP_MATRIX_INT4;
        layout.group = RP_INT4_GROUP;
    }
    return layout;
}

typedef struct {
    const rp_backend *backend;
    const rp_matrix *layout;
    int32_t first;
    rp_column_reader *reader;
    const void *context;
    uint8_t *out;
    atomic_bool failed;
} packing;

static void pack_strip(void *context, int task, int thread) {
    packing *p = context;
    float *weights = rp_row(&p->backend->scratch, thread);
    uint8_t *strip = p->out + (size_t)task * rp_strip_size(p->layout);
    for (int column = 0; column < RP_STRIP; column++) {
        memset(weights, 0, (size_t)p->layout->n_inputs * sizeof *weights);
        p->reader(p->context, (p->first + task) * RP_STRIP + column, weights);
        if (!rp_pack_column(p->backend->kernels, p->layout, weights, column, strip)) {
            atomic_store(&p->failed, true);
        }
    }
}

bool rp_backend_pack(rp_backend *backend, const rp_matrix *layout, int32_t first, int32_t count,
                     rp_column_reader *reader, const void *context, uint8_t *out) {
    packing p = {backend, layout, first, reader, context, out, false};
    rp_pool_run(backend->pool, pack_strip, &p, count);
    return !atomic_load(&p.failed);
}
