/* The unified Gemma 4 (12B) has no tower: each square of 48 pixels goes through two products and
 * some norms, and is a token. */
#include "model/gemma4_pictures.h"

enum { SLICE_TOKENS = 256 };

static const float LAYER_NORM_EPSILON = 1e-5F; /* no setting changes it */

typedef struct {
    rp_linear embedding, projection;
    const float *gains[2], *offsets[2]; /* of the LayerNorms before the positions and after them */
    rp_gemma4_positions positions;
    rp_stage embed, norms[2], project;
    int32_t patches, hidden; /* buffers */
} weights;

static rp_status read_settings(rp_encoder_source *source, rp_encoder_config *out) {
    rp_settings *s = &source->own;
    rp_picture_config *p = &out->pictures;
    out->tower = (rp_tower_config){.hidden_size = 3840, .norm_epsilon = 1e-6F};
    RP_TRY(rp_setting_int(s, RP_KEY("mm_embed_dim", "embedding_length"), 1, 1 << 16,
                          &out->tower.hidden_size));
    RP_TRY(rp_setting_float(s, RP_KEY("rms_norm_eps", "attention.layer_norm_epsilon"), 1e-30, 1,
                            &out->tower.norm_epsilon));
    RP_TRY(rp_gemma4_read_pictures(source, p));
    p->patch_size = rp_token_side(p);
    p->scale_factor = 1;
    return RP_OK;
}

/* transformers names the tensors otherwise in memory than in the published files. A checkpoint may
 * have either. */
static rp_status bind(rp_binder *binder, rp_encoder_model *model) {
    static const char *const names[][5] = {
        {"patch_ln1", "patch_dense", "patch_ln2", "pos_norm", "pos_embedding"},
        {"patch_norm.1", "patch_embd", "patch_norm.2", "patch_norm.3", "position_embd.weight"}};
    weights *w = model->own;
    const rp_encoder_config *config = &model->config;
    const bool is_gguf = config->is_gguf;
    const char *const *name = names[is_gguf];
    const int32_t size = config->tower.hidden_size, n_values = rp_patch_values(config);
    const rp_joined_name found = rp_find_prefix(binder->checkpoint, "vision", "patch_dense.weight");
    const char *prefix = is_gguf ? "v." : found.text;
    RP_TRY(rp_module_bind_norm(binder, prefix, name[0], n_values, &w->embedding.gain,
                               &w->embedding.offset));
    RP_TRY(
        rp_module_bind_end(binder, prefix, name[1], RP_SIZES(size, n_values), true, &w->embedding));
    for (int i = 0; i < 2; i++)
        RP_TRY(
            rp_module_bind_norm(binder, prefix, name[2 + i], size, &w->gains[i], &w->offsets[i]));
    RP_TRY(rp_gemma4_bind_positions(binder, config, rp_join_name(prefix, name[4], "").text,
                                    !is_gguf, &w->positions));
    return rp_gemma4_bind_projection(binder, model, &w->projection);
}

static void build(rp_encoder_model *model) {
    weights *w = model->own;
    rp_module *module = &model->module;
    rp_program *p = &module->program;
    p->norm_epsilon = LAYER_NORM_EPSILON;
    module->most_rows = model->config.most_tokens;
    w->patches = rp_program_add_buffer(p, rp_patch_values(&model->config), SLICE_TOKENS);
    w->hidden = rp_program_add_buffer(p, model->config.tower.hidden_size, SLICE_TOKENS);
    model->output = rp_program_add_buffer(p, model->width, 0);
    w->embed = rp_module_add_linear(module, w->patches, w->hidden, &w->embedding);
    for (int i = 0; i < 2; i++)
        w->norms[i] = rp_module_add_layer_norm(module, w->hidden, w->gains[i], w->offsets[i]);
    w->project = rp_module_add_linear(module, w->hidden, model->output, &w->projection);
}

static bool advance(rp_encoder *e) {
    const weights *w = e->model->own;
    const rp_range slice = rp_encoder_next_slice(e, e->piece.n_tokens, SLICE_TOKENS);
    const rp_rows hidden = rp_encoder_rows(e, w->hidden);
    rp_read_patches(e, slice, e->model->config.is_gguf ? RP_BY_CHANNEL : RP_BY_PIXEL, w->patches);
    rp_encoder_run(e, w->embed, slice);
    rp_encoder_run(e, w->norms[0], slice);
    rp_gemma4_add_positions(e, &w->positions, slice, hidden);
    rp_encoder_run(e, w->norms[1], slice);
    for (int32_t r = 0; r < slice.end - slice.begin; r++) {
        float *row = rp_row(&hidden, r);
        rp_encoder_normalize(e, row, e->model->ones, e->model->config.tower.hidden_size, row);
    }
    rp_encoder_run(e, w->project, slice);
    return slice.end == e->piece.n_tokens;
}

const rp_encoder_family rp_gemma4_unified_image_encoder = {
    .kind = RP_MEDIA_IMAGE,
    .model_types = {"gemma4_unified"},
    .projector_type = "gemma4uv",
    .architectures = {"gemma4"},
    .placeholder_key = "image_token_id",
    .usual_placeholder = 258880,
    .tensor_marks = {"vision_embedder.", "embed_vision."},
    .rules = RP_GEMMA4_PICTURE_RULES,
    .read = read_settings,
    .read_processor = rp_gemma4_read_processor,
    .own_size = sizeof(weights),
    .bind = bind,
    .build = build,
    .advance = advance,
};
