#include "model/picture_settings.h"

#include "base/alloc.h"
#include "media/resize.h"

rp_status rp_read_grid_rope(rp_settings *s, rp_encoder_config *out) {
    double *theta = &out->pictures.rope_theta;
    RP_TRY(rp_json_field_number(s->json, "rope_theta", 1, 1e30, theta, s->err));
    RP_TRY(rp_json_field_number(rp_json_get(s->json, "rope_parameters"), "rope_theta", 1, 1e30,
                                theta, s->err));
    const int32_t head_size = out->tower.hidden_size / out->tower.n_heads;
    if (head_size % 4 == 0) return RP_OK;
    return rp_fail(s->err, RP_UNSUPPORTED, "a head has %d values; that must be a multiple of 4",
                   head_size);
}

/* One number for all the channels, or one for each. */
static rp_status read_channel(const rp_encoder_source *source, const rp_json *json, const char *key,
                              size_t channel, double least, double *out) {
    rp_settings s = source->own;
    const char *name = rp_setting_name(&s, RP_KEY(key, key));
    bool is_number = true;
    if (s.gguf) {
        rp_gguf_array numbers = {0};
        RP_TRY(rp_gguf_field_numbers(s.gguf, name, &numbers, s.err));
        if (numbers.count > 0) *out = rp_gguf_number_at(&numbers, numbers.count == 3 ? channel : 0);
    } else if (rp_json_get(json, key)) {
        const rp_json *value = rp_json_get(json, key);
        is_number =
            rp_json_number(rp_json_count(value) == 3 ? rp_json_at(value, channel) : value, out);
    }
    if (is_number && *out >= least && *out <= 1e3) return RP_OK;
    return rp_fail(s.err, RP_INVALID, "'%s' must be three numbers from %g to 1000", name, least);
}

rp_status rp_read_levels(const rp_encoder_source *source, const rp_json *json, bool normalizes,
                         rp_picture_config *out) {
    rp_error *err = source->own.err;
    const double usual_mean = normalizes ? 0.5 : 0, usual_deviation = normalizes ? 0.5 : 1;
    bool rescales = true;
    double factor = 1.0 / 255;
    RP_TRY(rp_json_field_bool(json, "do_rescale", &rescales, err));
    RP_TRY(rp_json_field_bool(json, "do_normalize", &normalizes, err));
    RP_TRY(rp_json_field_number(json, "rescale_factor", 1e-6, 1, &factor, err));
    for (size_t c = 0; c < 3; c++) {
        double mean = usual_mean, deviation = usual_deviation;
        RP_TRY(read_channel(source, json, "image_mean", c, -1e3, &mean));
        RP_TRY(read_channel(source, json, "image_std", c, 1e-3, &deviation));
        out->pixel_scale[c] = (float)((rescales ? factor : 1) / (normalizes ? deviation : 1));
        out->pixel_offset[c] = normalizes ? (float)(-mean / deviation) : 0;
    }
    return RP_OK;
}

rp_status rp_read_filter(const rp_json *json, rp_picture_config *out, rp_error *err) {
    int32_t filter = (int32_t)out->filter;
    bool resizes = true;
    RP_TRY(rp_json_field_bool(json, "do_resize", &resizes, err));
    RP_TRY(rp_json_field_int(json, "resample", 0, 5, &filter, err));
    if (!resizes || filter < RP_LANCZOS || filter > RP_BICUBIC) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "'do_resize' must be true, and 'resample' 1 (Lanczos), 2 (bilinear) or 3 "
                       "(bicubic)");
    }
    out->filter = (rp_filter)filter;
    return RP_OK;
}

void rp_set_token_budgets(const rp_encoder_source *source, const int32_t tokens[RP_DETAILS],
                          int32_t limit, rp_encoder_config *out) {
    const int32_t side = rp_token_side(&out->pictures);
    const int32_t chosen = rp_smaller(source->image_tokens, limit);
    for (int detail = 0; detail < RP_DETAILS; detail++) {
        int32_t most = chosen > 0 ? chosen : tokens[detail];
        if (detail == RP_DETAIL_LOW) most = rp_smaller(most, tokens[detail]);
        out->pictures.most_pixels[detail] = most * side * side;
        out->most_tokens = rp_larger(out->most_tokens, most);
    }
}

int32_t rp_count_one_piece(const rp_encoder_config *config, const rp_media *media) {
    (void)config, (void)media;
    return 1;
}

rp_status rp_load_whole_picture(const rp_encoder_config *config, const rp_media *media,
                                rp_pieces *out, rp_error *err) {
    const rp_piece_shape shape = config->rules->measure(config, media, 0);
    const int32_t side = rp_token_side(&config->pictures);
    rp_image image;
    rp_image resized = {.width = shape.columns * side,
                        .height = shape.n_tokens / shape.columns * side};
    RP_TRY(rp_image_decode(media->bytes, media->size, &image, err));
    out->piece_size = (size_t)resized.width * (size_t)resized.height * 3;
    out->data = resized.rgb = rp_realloc(NULL, 1, out->piece_size);
    const rp_status status = out->data
                                 ? rp_image_resize(&image, &resized, config->pictures.filter, err)
                                 : rp_no_memory(err);
    rp_image_free(&image);
    return status;
}
