#include "model/clipped.h"

#include <math.h>

static rp_status read_bound(rp_binder *binder, const char *name, float *out) {
    const rp_tensor *tensor = rp_checkpoint_find(binder->checkpoint, name);
    if (!tensor) return RP_OK;
    const rp_dtype_info *type = &rp_dtypes[tensor->dtype];
    const bool is_number =
        tensor->dtype != RP_DTYPE_I64 && type->length == 1 && tensor->size == type->size;
    if (is_number) rp_tensor_read(tensor, 0, 1, out);
    if (!is_number || isnan(*out))
        return rp_fail(binder->err, RP_INVALID, "the tensor %s must hold one number", name);
    binder->binding->used[rp_checkpoint_index(binder->checkpoint, tensor)] = true;
    return RP_OK;
}

rp_status rp_clipped_bind(rp_binder *binder, const rp_encoder_model *model, const char *prefix,
                          const char *name, int32_t n_outputs, int32_t n_inputs, rp_clipped *out) {
    static const char *const endings[] = {".input_min", ".input_max", ".output_min", ".output_max"};
    for (size_t i = 0; i < RP_COUNT(endings); i++) {
        out->bounds[i] = i % 2 ? INFINITY : -INFINITY;
        RP_TRY(read_bound(binder, rp_join_name(prefix, name, endings[i]).text, &out->bounds[i]));
        out->clips |= !isinf(out->bounds[i]);
    }
    out->n_outputs = n_outputs;
    const rp_joined_name matrix = rp_join_name("", name, model->config.is_gguf ? "" : ".linear");
    return rp_module_bind_linear(binder, prefix, RP_NAMES(matrix.text), 0,
                                 RP_SIZES(n_outputs, n_inputs), &out->linear);
}

void rp_clipped_add(rp_module *module, int32_t in, int32_t clamped, int32_t out,
                    rp_clipped *layer) {
    layer->in = in;
    layer->clamped = layer->clips ? clamped : in;
    layer->out = out;
    layer->stage = rp_module_add_linear(module, layer->clamped, out, &layer->linear);
}

void rp_clamp(const float *x, int32_t n, const float bounds[2], float *out) {
    const float least = bounds[0], most = bounds[1];
    for (int32_t i = 0; i < n; i++) {
        const float raised = x[i] < least ? least : x[i];
        out[i] = raised > most ? most : raised;
    }
}

typedef struct {
    rp_rows from, to;
    int32_t size;
    const float *bounds;
} clamping;

static void clamp_row(const void *context, int32_t row) {
    const clamping *c = context;
    rp_clamp(rp_row(&c->from, row), c->size, c->bounds, rp_row(&c->to, row));
}

void rp_clipped_run(const rp_encoder *encoder, const rp_clipped *layer, int32_t n_rows) {
    const clamping input = {rp_encoder_rows(encoder, layer->in),
                            rp_encoder_rows(encoder, layer->clamped),
                            encoder->model->module.program.buffers[layer->in].width, layer->bounds};
    rp_rows out = rp_encoder_rows(encoder, layer->out);
    out.data += layer->linear.first_column;
    const clamping output = {out, out, layer->n_outputs, layer->bounds + 2};
    if (layer->clips) rp_encoder_for_rows(encoder, n_rows, clamp_row, &input);
    rp_encoder_run(encoder, layer->stage, (rp_range){0, n_rows});
    if (layer->clips) rp_encoder_for_rows(encoder, n_rows, clamp_row, &output);
}

void rp_clipped_hash(const rp_clipped *layer, rp_hash *hash) {
    rp_hash_bytes(hash, layer->bounds, sizeof layer->bounds);
}
