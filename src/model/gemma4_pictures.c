#include "model/gemma4_pictures.h"

#include <math.h>

/* The models were trained with 70, 140, 280, 560 and 1,120 tokens. */
enum { LEAST_TOKENS = 70, USUAL_TOKENS = 280, MOST_TOKENS = 1120 };

/* A GGUF does not say whether a picture's tokens see each other. They do in all sizes but those
 * with an embedding for each layer. */
static rp_status read_mutual_layers(rp_encoder_source *source, rp_picture_config *out) {
    static const char key[] = "use_bidirectional_attention";
    const rp_json *text = source->decoder.json;
    int32_t own_width = 0;
    RP_TRY(rp_setting_int(&source->decoder, RP_GGUF_KEY("embedding_length_per_layer_input"), 0,
                          INT32_MAX, &own_width));
    const bool is_unified =
        rp_json_equals(rp_json_get(source->model, "model_type"), "gemma4_unified");
    const bool is_mutual = source->decoder.gguf ? own_width == 0
                           : rp_json_has(text, key)
                               ? rp_json_equals(rp_json_get(text, key), "vision")
                               : is_unified;
    out->mutual_layers = is_mutual ? RP_IN_WINDOWED_LAYERS : RP_IN_NO_LAYERS;
    return RP_OK;
}

rp_status rp_gemma4_read_pictures(rp_encoder_source *source, rp_picture_config *out) {
    rp_settings *s = &source->own;
    *out = (rp_picture_config){.patch_size = 16, .scale_factor = 3, .filter = RP_BICUBIC};
    RP_TRY(rp_setting_int(s, RP_KEY("patch_size", "patch_size"), 1, 32, &out->patch_size));
    RP_TRY(rp_setting_int(s, RP_KEY("pooling_kernel_size", "projector.scale_factor"), 1, 4,
                          &out->scale_factor));
    return read_mutual_layers(source, out);
}

rp_status rp_gemma4_read_processor(const rp_encoder_source *source, const rp_json *json,
                                   rp_encoder_config *out) {
    rp_error *err = source->own.err;
    int32_t tokens[RP_DETAILS] = {[RP_DETAIL_LOW] = LEAST_TOKENS,
                                  [RP_DETAIL_AUTO] = USUAL_TOKENS,
                                  [RP_DETAIL_HIGH] = MOST_TOKENS};
    int32_t patch_size = 16, pooled = 3;
    RP_TRY(rp_json_field_int(json, "max_soft_tokens", LEAST_TOKENS, MOST_TOKENS,
                             &tokens[RP_DETAIL_AUTO], err));
    RP_TRY(rp_json_field_int(json, "patch_size", 1, 32, &patch_size, err));
    RP_TRY(rp_json_field_int(json, "pooling_kernel_size", 1, 4, &pooled, err));
    if (rp_json_get(json, "patch_size") && patch_size * pooled != rp_token_side(&out->pictures)) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "'patch_size' and 'pooling_kernel_size' must be those of config.json");
    }
    rp_set_token_budgets(source, tokens, MOST_TOKENS, out);
    RP_TRY(rp_read_filter(json, &out->pictures, err));
    return rp_read_levels(source, json, false, &out->pictures);
}

/* In the processor's own floating-point steps. A very thin picture gets one line or column. */
rp_piece_shape rp_gemma4_measure(const rp_encoder_config *config, const rp_media *media,
                                 int32_t piece) {
    (void)piece;
    const int32_t height = media->facts.height, width = media->facts.width;
    const int32_t side = rp_token_side(&config->pictures);
    const int32_t pixels = config->pictures.most_pixels[media->detail];
    const int32_t budget = pixels / (side * side);
    const double factor = sqrt(pixels / ((double)height * width));
    const int32_t lines = (int32_t)(factor * height / side);
    const int32_t columns = (int32_t)(factor * width / side);
    if (lines > 0 && columns > 0) return rp_grid_shape(lines, columns);
    return width >= height ? rp_grid_shape(1, rp_smaller(width / height, budget))
                           : rp_grid_shape(rp_smaller(height / width, budget), 1);
}

void rp_gemma4_write_markup(const rp_encoder_config *config, const rp_media *media,
                            rp_buffer *out) {
    (void)config, (void)media;
    rp_buffer_text(out, "<|image><|image|><image|>");
}

/* Only the places that a picture can reach are packed. */
rp_status rp_gemma4_bind_positions(rp_binder *binder, const rp_encoder_config *config,
                                   const char *name, bool is_interleaved,
                                   rp_gemma4_positions *out) {
    const rp_tensor *tensor = rp_checkpoint_find(binder->checkpoint, name);
    const int32_t size = config->tower.hidden_size, factor = config->pictures.scale_factor;
    const int64_t stored =
        tensor && tensor->n_dims == 3 ? tensor->shape[is_interleaved ? 0 : 1] : 0;
    const int64_t needed = config->most_tokens * factor,
                  n_places = stored > needed ? stored : needed;
    const int64_t reachable = MOST_TOKENS * factor;
    const rp_sizes sizes =
        is_interleaved ? RP_SIZES(n_places, 2, size) : RP_SIZES(2, n_places, size);
    for (size_t axis = 0; axis < RP_COUNT(out->axes); axis++) {
        const rp_source rows = {.first_row = is_interleaved ? axis : axis * (size_t)n_places,
                                .n_rows = (size_t)(n_places < reachable ? n_places : reachable),
                                .width = (size_t)size,
                                .order = is_interleaved ? rp_interleaved(1, 2) : (rp_order){0}};
        rp_section floats = {.floats = &out->axes[axis]};
        RP_TRY(rp_binder_take_rows(binder, name, sizes, rows, &floats));
        rp_bind_taken_floats(binder, floats);
    }
    return RP_OK;
}

void rp_gemma4_add_positions(const rp_encoder *encoder, const rp_gemma4_positions *positions,
                             rp_range slice, rp_rows rows) {
    const size_t size = (size_t)encoder->model->config.tower.hidden_size;
    const int32_t columns = rp_patch_grid_of(encoder).columns;
    for (int32_t patch = slice.begin; patch < slice.end; patch++) {
        const float *x = positions->axes[0] + (size_t)(patch % columns) * size;
        const float *y = positions->axes[1] + (size_t)(patch / columns) * size;
        float *out = rp_row(&rows, patch - slice.begin);
        for (size_t i = 0; i < size; i++) out[i] += x[i] + y[i];
    }
}

rp_status rp_gemma4_bind_projection(rp_binder *binder, const rp_encoder_model *model,
                                    rp_linear *out) {
    const bool is_gguf = model->config.is_gguf;
    const rp_joined_name prefix =
        rp_find_prefix(binder->checkpoint, "embed_vision.", "embedding_projection.weight");
    return rp_module_bind_end(binder, is_gguf ? "mm." : prefix.text,
                              is_gguf ? "input_projection" : "embedding_projection",
                              RP_SIZES(model->width, model->config.tower.hidden_size), false, out);
}
