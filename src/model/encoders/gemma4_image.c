/* Gemma 4's image encoder. Its layers are like the decoder's, with RMS norms on both sides of each
 * block and on all heads, and RoPE turns heads by their column and line. In the small models each
 * product is clipped, so none can be fused with what stands around it. The mean of each square of
 * patches is normed and projected to one token. */
#include <math.h>
#include <string.h>

#include "backend/rope.h"
#include "model/clipped.h"
#include "model/full_attention.h"
#include "model/gemma4_pictures.h"

/* A layer's tensors. The heads are in the order of their columns. */
enum { QUERIES, VALUES, KEYS, OUTPUT, GATE, UP, DOWN, N_PRODUCTS };
enum { BEFORE_ATTENTION, AFTER_ATTENTION, BEFORE_FFN, AFTER_FFN, ON_QUERIES, ON_KEYS, N_NORMS };

static const rp_key product_names[N_PRODUCTS] = {
    {"self_attn.q_proj", "attn_q"}, {"self_attn.v_proj", "attn_v"},
    {"self_attn.k_proj", "attn_k"}, {"self_attn.o_proj", "attn_out"},
    {"mlp.gate_proj", "ffn_gate"},  {"mlp.up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"}};
static const rp_key norm_names[N_NORMS] = {
    {"input_layernorm", "ln1"},           {"post_attention_layernorm", "attn_post_norm"},
    {"pre_feedforward_layernorm", "ln2"}, {"post_feedforward_layernorm", "ffn_post_norm"},
    {"self_attn.q_norm", "attn_q_norm"},  {"self_attn.k_norm", "attn_k_norm"}};

typedef struct {
    rp_clipped products[N_PRODUCTS];
    const float *gains[N_NORMS];
} layer;

typedef struct {
    rp_linear embedding, projection;
    rp_gemma4_positions positions;
    const float *usual, *scales; /* of each value of a mean, in the large models; or NULL */
    rp_full_attention attention;
    rp_stage embed, project;
    /* Buffers. The last four hold one slice. */
    int32_t residual, angles, means, patches, normed, gates, ups;
    layer layers[];
} weights;

static int32_t head_size(const rp_tower_config *tower) {
    return tower->hidden_size / tower->n_heads;
}

static rp_status read_settings(rp_encoder_source *source, rp_encoder_config *out) {
    static const rp_tower_keys keys = {"num_hidden_layers", "hidden_size",
                                       "intermediate_size", "num_attention_heads",
                                       "hidden_activation", "rms_norm_eps"};
    rp_settings *s = &source->own;
    out->tower = (rp_tower_config){16, 768, 3072, 12, 0, 1e-6F};
    RP_TRY(rp_tower_config_read(s, &keys, "gelu_pytorch_tanh", &out->tower));
    RP_TRY(rp_setting_expect(s, RP_JSON_KEY("head_dim"), head_size(&out->tower)));
    RP_TRY(rp_setting_expect(s, RP_JSON_KEY("num_key_value_heads"), out->tower.n_heads));
    if (out->tower.hidden_size % RP_STRIP != 0) {
        return rp_fail(s->err, RP_UNSUPPORTED, "its width (%d) must be a multiple of %d",
                       out->tower.hidden_size, RP_STRIP);
    }
    RP_TRY(rp_gemma4_read_pictures(source, &out->pictures));
    out->pictures.rope_theta = 100;
    return rp_read_grid_rope(s, out);
}

/* The tower itself takes the processor's pixels to twice their value less one. */
static rp_status read_processor(const rp_encoder_source *source, const rp_json *json,
                                rp_encoder_config *out) {
    RP_TRY(rp_gemma4_read_processor(source, json, out));
    for (int c = 0; c < 3; c++) {
        out->pictures.pixel_scale[c] *= 2;
        out->pictures.pixel_offset[c] = 2 * out->pictures.pixel_offset[c] - 1;
    }
    return RP_OK;
}

/* Weights. */

static rp_status bind_layer(rp_binder *binder, const rp_encoder_model *model, const char *prefix,
                            layer *l) {
    const rp_tower_config *tower = &model->config.tower;
    const int32_t size = tower->hidden_size, inner = tower->feed_forward_size;
    const bool is_gguf = model->config.is_gguf;
    for (int i = 0; i < N_NORMS; i++) {
        RP_TRY(rp_module_bind_norm(binder, prefix,
                                   is_gguf ? norm_names[i].gguf : norm_names[i].json,
                                   i < ON_QUERIES ? size : head_size(tower), &l->gains[i], NULL));
    }
    for (int i = 0; i < N_PRODUCTS; i++) {
        if (i <= KEYS) l->products[i].linear = (rp_linear){RP_HEADS, .first_column = i * size};
        RP_TRY(rp_clipped_bind(
            binder, model, prefix, is_gguf ? product_names[i].gguf : product_names[i].json,
            i == GATE || i == UP ? inner : size, i == DOWN ? inner : size, &l->products[i]));
    }
    return RP_OK;
}

static rp_status bind(rp_binder *binder, rp_encoder_model *model) {
    static const char table[] = "patch_embedder.position_embedding_table";
    weights *w = model->own;
    const rp_encoder_config *config = &model->config;
    const bool is_gguf = config->is_gguf;
    const int32_t size = config->tower.hidden_size, side = config->pictures.patch_size;
    const rp_joined_name found = rp_find_prefix(binder->checkpoint, "vision_tower.", table);
    const char *prefix = is_gguf ? "v." : found.text;
    RP_TRY(rp_module_bind_end(binder, prefix, is_gguf ? "patch_embd" : "patch_embedder.input_proj",
                              is_gguf ? RP_SIZES(size, 3, side, side)
                                      : RP_SIZES(size, rp_patch_values(config)),
                              false, &w->embedding));
    RP_TRY(rp_gemma4_bind_positions(
        binder, config, rp_join_name(prefix, is_gguf ? "position_embd.weight" : table, "").text,
        false, &w->positions));
    for (int32_t i = 0; i < config->tower.n_layers; i++) {
        const rp_joined_name own = rp_layer_prefix(prefix, is_gguf ? "blk" : "encoder.layers", i);
        RP_TRY(bind_layer(binder, model, own.text, &w->layers[i]));
    }
    const rp_joined_name bias = rp_join_name(prefix, "std_bias", "");
    if (rp_checkpoint_find(binder->checkpoint, bias.text)) {
        RP_TRY(rp_bind_floats(binder, bias.text, RP_SIZES(size), 0, &w->usual));
        RP_TRY(rp_bind_floats(binder, rp_join_name(prefix, "std_scale", "").text, RP_SIZES(size), 0,
                              &w->scales));
    }
    w->projection.gain = model->ones;
    return rp_gemma4_bind_projection(binder, model, &w->projection);
}

static void hash(const rp_encoder_model *model, rp_hash *out) {
    const weights *w = model->own;
    for (int32_t l = 0; l < model->config.tower.n_layers; l++) {
        for (int i = 0; i < N_PRODUCTS; i++) rp_clipped_hash(&w->layers[l].products[i], out);
    }
}

/* A block reads `normed`, and leaves its result there. */
static void add_layer(rp_module *module, const weights *w, int32_t clamped, rp_clipped *products) {
    const int32_t attended = w->attention.attended;
    for (int i = QUERIES; i <= KEYS; i++)
        rp_clipped_add(module, w->normed, clamped, w->attention.heads, &products[i]);
    rp_clipped_add(module, attended, attended, w->normed, &products[OUTPUT]);
    rp_clipped_add(module, w->normed, clamped, w->gates, &products[GATE]);
    rp_clipped_add(module, w->normed, clamped, w->ups, &products[UP]);
    rp_clipped_add(module, w->gates, w->gates, w->normed, &products[DOWN]);
}

static void build(rp_encoder_model *model) {
    weights *w = model->own;
    const rp_encoder_config *config = &model->config;
    const int32_t size = config->tower.hidden_size, inner = config->tower.feed_forward_size;
    rp_module *module = &model->module;
    rp_program *p = &module->program;
    module->most_rows = config->most_tokens * rp_square_patches(config);
    w->residual = rp_program_add_buffer(p, size, 0);
    w->angles = rp_add_grid_angles(model);
    w->means = rp_program_add_buffer(p, size, config->most_tokens);
    w->patches = rp_program_add_buffer(p, rp_patch_values(config), RP_SLICE_ROWS);
    w->normed = rp_program_add_buffer(p, size, RP_SLICE_ROWS);
    w->gates = rp_program_add_buffer(p, inner, RP_SLICE_ROWS);
    w->ups = rp_program_add_buffer(p, inner, RP_SLICE_ROWS);
    const int32_t clamped = rp_program_add_buffer(p, size, RP_SLICE_ROWS);
    model->output = rp_program_add_buffer(p, model->width, config->most_tokens);
    w->embed = rp_module_add_linear(module, w->patches, w->residual, &w->embedding);
    w->attention = rp_full_attention_add(module, &config->tower, 1, RP_SLICE_ROWS);
    for (int32_t i = 0; i < config->tower.n_layers; i++)
        add_layer(module, w, clamped, w->layers[i].products);
    w->project = rp_module_add_linear(module, w->means, model->output, &w->projection);
}

/* Stages. */

typedef struct {
    const rp_encoder *encoder;
    const weights *weights;
    const layer *layer;
    int32_t size;
    rp_range slice;
} slice_work;

static float *row_of(const slice_work *work, int32_t buffer, int32_t row) {
    const rp_rows rows = rp_encoder_rows(work->encoder, buffer);
    return rp_row(&rows, buffer == work->weights->residual ? work->slice.begin + row : row);
}

static void begin_block(const slice_work *work, int norm, int32_t row) {
    rp_encoder_normalize(work->encoder, row_of(work, work->weights->residual, row),
                         work->layer->gains[norm], work->size,
                         row_of(work, work->weights->normed, row));
}

static void end_block(const slice_work *work, int norm, int32_t row) {
    float *result = row_of(work, work->weights->normed, row);
    float *residual = row_of(work, work->weights->residual, row);
    rp_encoder_normalize(work->encoder, result, work->layer->gains[norm], work->size, result);
    for (int32_t i = 0; i < work->size; i++) residual[i] += result[i];
}

static void begin_attention(const void *work, int32_t row) {
    begin_block(work, BEFORE_ATTENTION, row);
}

static void begin_feed_forward(const void *work, int32_t row) {
    end_block(work, AFTER_ATTENTION, row);
    begin_block(work, BEFORE_FFN, row);
}

static void end_feed_forward(const void *work, int32_t row) {
    end_block(work, AFTER_FFN, row);
}

/* The first half of a query or a key turns by the column, and the second by the line. */
static void prepare_heads(const void *context, int32_t row) {
    const slice_work *work = context;
    const rp_encoder *e = work->encoder;
    const int32_t size = head_size(&e->model->config.tower), n = size / 4;
    const int32_t columns = rp_patch_grid_of(e).columns, patch = work->slice.begin + row;
    const float *by_column = row_of(work, work->weights->angles, patch % columns);
    const float *by_line = row_of(work, work->weights->angles, patch / columns);
    const float *const gains[] = {[QUERIES] = work->layer->gains[ON_QUERIES],
                                  [VALUES] = e->model->ones,
                                  [KEYS] = work->layer->gains[ON_KEYS]};
    float *heads = row_of(work, work->weights->attention.heads, row);
    float head[RP_MAX_HEAD] = {0}; /* the norm needs zeros after it */
    for (int32_t at = 0; at < 3 * work->size; at += size) {
        memcpy(head, heads + at, (size_t)size * sizeof *head);
        rp_encoder_normalize(e, head, gains[at / work->size], size, head);
        if (at / work->size != VALUES) {
            rp_rope_turn_pairs(head, head + n, by_column, n);
            rp_rope_turn_pairs(head + 2 * n, head + 3 * n, by_line, n);
        }
        memcpy(heads + at, head, (size_t)size * sizeof *head);
    }
}

static void gate(const void *context, int32_t row) {
    const slice_work *work = context;
    const int32_t size = work->encoder->model->config.tower.feed_forward_size;
    float *gates = row_of(work, work->weights->gates, row);
    const float *ups = row_of(work, work->weights->ups, row);
    rp_runner_kernels(work->encoder->run.runner)
        ->gelu[RP_GELU_TANH](gates, rp_round_up(size, RP_STRIP));
    for (int32_t i = 0; i < size; i++) gates[i] *= ups[i];
}

static void run_layer(rp_encoder *e, int32_t n_rows) {
    const weights *w = e->model->own;
    const int32_t pass = e->pass - 1;
    const rp_range slice = rp_encoder_next_slice(e, n_rows, RP_SLICE_ROWS);
    const slice_work work = {e, w, &w->layers[pass / 2], e->model->config.tower.hidden_size, slice};
    const rp_clipped *products = work.layer->products;
    const int32_t count = slice.end - slice.begin;
    if (pass % 2 == 0) {
        rp_encoder_for_rows(e, count, begin_attention, &work);
        for (int i = QUERIES; i <= KEYS; i++) rp_clipped_run(e, &products[i], count);
        rp_encoder_for_rows(e, count, prepare_heads, &work);
        rp_full_attention_store(&w->attention, e, slice, n_rows);
        return;
    }
    rp_full_attention_attend(&w->attention, e, slice, n_rows);
    rp_clipped_run(e, &products[OUTPUT], count);
    rp_encoder_for_rows(e, count, begin_feed_forward, &work);
    rp_clipped_run(e, &products[GATE], count);
    rp_clipped_run(e, &products[UP], count);
    rp_encoder_for_rows(e, count, gate, &work);
    rp_clipped_run(e, &products[DOWN], count);
    rp_encoder_for_rows(e, count, end_feed_forward, &work);
}

static void enter(rp_encoder *e, int32_t n_rows) {
    const weights *w = e->model->own;
    const rp_range slice = rp_encoder_next_slice(e, n_rows, RP_SLICE_ROWS);
    if (slice.begin == 0) rp_fill_grid_angles(e, w->angles);
    rp_read_patches(e, slice, e->model->config.is_gguf ? RP_BY_CHANNEL : RP_BY_PIXEL, w->patches);
    rp_encoder_run(e, w->embed, slice);
    rp_gemma4_add_positions(e, &w->positions, slice,
                            rp_rows_from(rp_encoder_rows(e, w->residual), slice.begin));
}

static void leave(const rp_encoder *e) {
    const weights *w = e->model->own;
    const int32_t size = e->model->config.tower.hidden_size;
    const rp_range tokens = {0, e->piece.n_tokens};
    const rp_rows means = rp_encoder_rows(e, w->means);
    const float root = sqrtf((float)size);
    rp_average_squares(e, w->residual, tokens, w->means);
    for (int32_t token = 0; token < tokens.end; token++) {
        float *mean = rp_row(&means, token);
        for (int32_t i = 0; i < size; i++) mean[i] *= root;
        for (int32_t i = 0; w->usual && i < size; i++)
            mean[i] = (mean[i] - w->usual[i]) * w->scales[i];
    }
    rp_encoder_run(e, w->project, tokens);
}

static bool advance(rp_encoder *e) {
    if (e->pass > 2 * e->model->config.tower.n_layers) {
        leave(e);
        return true;
    }
    (e->pass == 0 ? enter : run_layer)(e, rp_patch_grid_of(e).count);
    return false;
}

const rp_encoder_family rp_gemma4_image_encoder = {
    .kind = RP_MEDIA_IMAGE,
    .model_types = {"gemma4"},
    .projector_type = "gemma4v",
    .architectures = {"gemma4"},
    .placeholder_key = "image_token_id",
    .usual_placeholder = 258880,
    .tensor_marks = {"vision_tower.", "embed_vision."},
    .rules = RP_GEMMA4_PICTURE_RULES,
    .read = read_settings,
    .read_processor = read_processor,
    .own_size = sizeof(weights),
    .layer_size = sizeof(layer),
    .bind = bind,
    .build = build,
    .hash = hash,
    .advance = advance,
};
