#include "model/siglip.h"

enum { MOST_TILE_SIDE = 2048, MOST_PATCHES_A_SIDE = 128 };

rp_status rp_read_siglip(rp_settings *s, rp_encoder_config *out) {
    static const rp_tower_keys keys = {"num_hidden_layers",   "hidden_size", "intermediate_size",
                                       "num_attention_heads", "hidden_act",  "layer_norm_eps"};
    rp_picture_config *p = &out->pictures;
    RP_TRY(rp_tower_config_read(s, &keys, "gelu_pytorch_tanh", &out->tower));
    RP_TRY(rp_setting_expect(s, RP_JSON_KEY("num_channels"), 3));
    RP_TRY(rp_setting_int(s, RP_KEY("image_size", "image_size"), 1, MOST_TILE_SIDE,
                          &p->tiling.tile_size));
    RP_TRY(rp_setting_int(s, RP_KEY("patch_size", "patch_size"), 1, 64, &p->patch_size));
    const int32_t across = p->tiling.tile_size / p->patch_size;
    out->tower.n_positions = across * across;
    return RP_OK;
}

rp_status rp_count_tile_tokens(const char *key, rp_encoder_config *out, rp_error *err) {
    const rp_picture_config *p = &out->pictures;
    const int32_t across = p->tiling.tile_size / p->patch_size, factor = p->scale_factor;
    out->most_tokens = out->tower.n_positions / (factor * factor);
    if (across > 0 && across % factor == 0 && across <= MOST_PATCHES_A_SIDE) return RP_OK;
    return rp_fail(
        err, RP_UNSUPPORTED,
        "'image_size' gives %d patches a side; that must be a multiple of '%s' (%d), and "
        "at most %d",
        across, key, factor, MOST_PATCHES_A_SIDE);
}

rp_status rp_siglip_bind(rp_binder *binder, const char *prefix, rp_encoder_model *model) {
    rp_siglip *w = model->own;
    const rp_encoder_config *config = &model->config;
    const int32_t side = config->pictures.patch_size;
    w->tower = (rp_tower){config->tower, .layers = w->layers};
    RP_TRY(rp_tower_bind(binder, config->is_gguf ? &rp_mmproj_names : &rp_siglip_names, prefix,
                         &w->tower));
    return rp_module_bind_end(
        binder, prefix, config->is_gguf ? "patch_embd" : "embeddings.patch_embedding",
        RP_SIZES(config->tower.hidden_size, 3, side, side), true, &w->embedding);
}

void rp_siglip_build(rp_encoder_model *model, int32_t square_size) {
    rp_siglip *w = model->own;
    const rp_encoder_config *config = &model->config;
    rp_module *module = &model->module;
    rp_program *p = &module->program;
    module->most_rows = config->tower.n_positions;
    rp_tower_build(&w->tower, module);
    w->patches = rp_program_add_buffer(p, rp_patch_values(config), RP_TOWER_SLICE_ROWS);
    w->squares = rp_program_add_buffer(p, square_size, config->most_tokens);
    model->output = rp_program_add_buffer(p, model->width, config->most_tokens);
    w->embed = rp_module_add_linear(module, w->patches, w->tower.residual, &w->embedding);
    w->project = rp_module_add_linear(module, w->squares, model->output, &w->projection);
}

bool rp_siglip_advance(rp_encoder *encoder, rp_square_pooling *pool) {
    const rp_siglip *w = encoder->model->own;
    const int32_t n_rows = w->tower.config.n_positions;
    if (rp_tower_advance(&w->tower, encoder, n_rows, NULL)) return false;
    if (encoder->pass == 0) {
        const rp_range slice = rp_tower_next_slice(encoder, n_rows);
        rp_read_patches(encoder, slice, RP_BY_CHANNEL, w->patches);
        rp_encoder_run(encoder, w->embed, slice);
        rp_tower_add_positions(&w->tower, encoder, slice);
        return false;
    }
    const rp_range tokens = {0, encoder->piece.n_tokens};
    rp_encoder_run(encoder, w->tower.last_norm, (rp_range){0, n_rows});
    pool(encoder, w->tower.residual, tokens, w->squares);
    rp_encoder_run(encoder, w->project, tokens);
    return true;
}
