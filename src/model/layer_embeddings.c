#include "model/layer_embeddings.h"

#include <math.h>

#include "base/alloc.h"
#include "model/in_place.h"

static int32_t row_width(const rp_spec *spec) {
    return spec->n_layers * spec->layer_embeddings.size;
}

/* The weights. */

/* The table may have more rows than there are tokens. */
static rp_status bind_table(rp_role_binder *b, const rp_tensor **out) {
    const rp_spec *spec = &b->config->spec;
    const rp_tensor_name name = rp_role_name(b, RP_ROLE_LAYER_TABLE);
    *out = rp_checkpoint_find(b->to->checkpoint, name.text);
    const bool is_longer = *out && (*out)->n_dims == 2 && (*out)->shape[0] > spec->vocabulary_size;
    const int64_t n_rows = is_longer ? (*out)->shape[0] : spec->vocabulary_size;
    return rp_bind_digest(b->to, name.text, RP_SIZES(n_rows, row_width(spec)));
}

static rp_status bind_product(rp_role_binder *b, rp_tensor_role role, int32_t n_inputs,
                              int32_t n_columns, rp_linear *out) {
    const rp_linear_recipe recipe = {.parts = {rp_all_rows(role, n_columns)}, .n_inputs = n_inputs};
    return rp_bind_linear(b, &recipe, out);
}

rp_status rp_layer_embeddings_bind(rp_role_binder *b, rp_layer_embedding_weights *out) {
    const rp_spec *spec = &b->config->spec;
    const int32_t size = spec->layer_embeddings.size, hidden = spec->hidden_size;
    if (size == 0) return RP_OK;
    out->layers = rp_alloc((size_t)spec->n_layers, sizeof *out->layers);
    if (!out->layers) return rp_no_memory(b->to->err);
    RP_TRY(bind_table(b, &out->table));
    out->projection = (rp_linear){.output = RP_HEADS, .mode = RP_LINEAR_STORE};
    RP_TRY(bind_product(b, RP_ROLE_LAYER_PROJECTION, hidden, row_width(spec), &out->projection));
    RP_TRY(rp_bind_gain(b, RP_ROLE_LAYER_PROJECTION_NORM, size, (rp_head_order){0}, &out->gain));
    rp_binder_scale_last(b->to, sqrtf(0.5F));
    for (b->layer = 0; b->layer < spec->n_layers; b->layer++) {
        rp_embedding_intake *own = &out->layers[b->layer];
        own->gate = (rp_linear){.output = RP_HEADS, .mode = RP_LINEAR_STORE};
        own->up = (rp_linear){.output = RP_RESIDUAL, .mode = RP_LINEAR_ADD};
        RP_TRY(bind_product(b, RP_ROLE_LAYER_INPUT_GATE, hidden, size, &own->gate));
        RP_TRY(rp_bind_norm(b, RP_ROLE_LAYER_INPUT_NORM, &own->up.output_gain));
        RP_TRY(bind_product(b, RP_ROLE_LAYER_INPUT_UP, size, hidden, &own->up));
    }
    return RP_OK;
}

/* The program. */

rp_layer_embedding_program rp_layer_embeddings_begin(const rp_layer_embedding_weights *weights,
                                                     const rp_residual *r) {
    const rp_spec *spec = r->spec;
    rp_program *p = r->program;
    rp_layer_embedding_program out = {.spec = spec, .weights = weights};
    const int32_t projected = rp_program_add_buffer(p, row_width(spec), 0);
    out.inputs = rp_program_add_buffer(p, row_width(spec), 0);
    out.gates = rp_program_add_buffer(p, spec->layer_embeddings.size, 0);
    /* Dividing a norm's input by a root is the same as multiplying its epsilon by the square. */
    const rp_rowwise_op norm = {.action = RP_ROWWISE_ADD_NORM,
                                .size = spec->layer_embeddings.size,
                                .epsilon = spec->norm_epsilon * (float)spec->hidden_size,
                                .gain = weights->gain};
    rp_program_add_linear(p, r->input, projected, &weights->projection);
    rp_program_add(p, (rp_op){RP_OP_ROWWISE, projected, out.inputs, .rowwise = norm});
    return out;
}

void rp_layer_embeddings_add(const rp_layer_embedding_program *e, int32_t layer,
                             const rp_residual *r) {
    const rp_embedding_intake *own = &e->weights->layers[layer];
    const rp_rowwise_op gate = {RP_ROWWISE_GATE, .column = layer * e->spec->layer_embeddings.size};
    rp_program_add_linear(r->program, r->input, e->gates, &own->gate);
    rp_program_add(r->program, (rp_op){RP_OP_ROWWISE, e->inputs, e->gates, .rowwise = gate});
    rp_program_add_linear(r->program, e->gates, r->output, &own->up);
}

/* A step. */

static size_t row_start(const rp_spec *spec, int32_t token) {
    return (size_t)(token < 0 ? spec->layer_embeddings.media_token : token) * row_width(spec);
}

static void read_row(const rp_layer_embedding_program *e, int32_t token, float *out) {
    const int32_t width = row_width(e->spec);
    const float scale = sqrtf(0.5F * (float)e->spec->layer_embeddings.size);
    rp_tensor_read(e->weights->table, row_start(e->spec, token), (size_t)width, out);
    for (const float *end = out + width; out < end; out += RP_STRIP) {
        for (int32_t i = 0; i < RP_STRIP; i++) out[i] *= scale;
    }
}

typedef struct {
    const rp_layer_embedding_program *embeddings;
    rp_rows inputs;
} reading;

static void read_rows(void *context, const rp_batch_item *item, int32_t begin, int32_t end,
                      int32_t item_row) {
    const reading *r = context;
    for (int32_t i = begin; i < end; i++)
        read_row(r->embeddings, item->tokens[i], rp_row(&r->inputs, item_row + i));
}

/* The disk gets all of a step's requests before the first is waited for. */
void rp_layer_embeddings_look_up(const rp_layer_embedding_program *e, rp_runner *runner,
                                 const rp_batch_item *items, int32_t n_items) {
    int32_t n_rows = 0;
    for (const rp_batch_item *item = items; item < items + n_items; item++) {
        for (int32_t i = 0; i < item->n_tokens; i++, n_rows++) {
            rp_in_place_prefetch(e->weights->table, row_start(e->spec, item->tokens[i]),
                                 (size_t)row_width(e->spec));
        }
    }
    reading r = {e, rp_runner_rows(runner, e->inputs)};
    rp_runner_share_rows(runner, row_width(e->spec), read_rows, &r);
    rp_runner_write(runner, e->inputs, n_rows);
}
