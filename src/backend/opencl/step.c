/* A step's rows on the device: what goes there first, which rows go on, and what comes back. */
#include "backend/opencl/state.h"

static void write_rows(rp_opencl *d, const rp_cl_buffer *to, const rp_rows *rows) {
    rp_cl_write(d, to, 0, rows->data, (size_t)d->n_rows * rows->stride * sizeof(float));
}

void rp_opencl_begin(rp_opencl *d) {
    const rp_runner *host = d->host;
    d->n_rows = host->n_rows;
    d->tokens = RP_CL_ALL;
    write_rows(d, &d->activations[RP_RESIDUAL], &host->activations[RP_RESIDUAL]);
    for (int kind = 0; kind < host->n_kinds; kind++)
        write_rows(d, &d->angles[kind], &host->kinds[kind].rope);
    rp_cl_plan_attention(d);
}

/* Queries stay where they are, since attention's tasks say where each is. */
int32_t rp_opencl_keep_outputs(rp_opencl *d) {
    const rp_runner *host = d->host;
    const size_t row_size = host->activations[RP_RESIDUAL].stride * sizeof(float);
    const rp_cl_buffer all = d->activations[RP_RESIDUAL];
    size_t end = 0, n_kept = 0;
    for (int32_t i = 0; i < host->n_items; i++) n_kept += (size_t)host->items[i].n_outputs;
    if (n_kept == (size_t)d->n_rows) return d->n_rows;
    d->n_rows = 0;
    for (const rp_batch_item *item = host->items; item < host->items + host->n_items; item++) {
        const size_t count = (size_t)item->n_outputs;
        end += (size_t)item->n_tokens;
        rp_cl_copy(d, &d->kept, (size_t)d->n_rows * row_size, &all, (end - count) * row_size,
                   count * row_size);
        d->n_rows += item->n_outputs;
    }
    d->activations[RP_RESIDUAL] = d->kept;
    d->kept = all;
    d->tokens = RP_CL_OUTPUTS;
    return d->n_rows;
}

void rp_opencl_end(rp_opencl *d) {
    rp_cl_add_shares(d);
}
