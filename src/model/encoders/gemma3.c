/* Gemma 3's encoder: a SigLIP tower on the picture, which is squeezed into a square. The mean of
 * each square of patches is normed and projected to one token. In the decoder, a picture's tokens
 * see each other. */
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "media/resize.h"
#include "model/picture_settings.h"
#include "model/siglip.h"

enum { MOST_CROPS = 16 };

static rp_status read_settings(rp_encoder_source *source, rp_encoder_config *out) {
    rp_settings *s = &source->own;
    rp_picture_config *p = &out->pictures;
    out->tower = (rp_tower_config){12, 768, 3072, 12, 0, 1e-6F};
    *p = (rp_picture_config){.patch_size = 16,
                             .scale_factor = 4,
                             .filter = RP_BILINEAR,
                             .tiling.tile_size = 224,
                             .cropping = {.least_side = 256, .most_crops = 4, .least_ratio = 1.2},
                             .mutual_layers = RP_IN_ALL_LAYERS};
    RP_TRY(rp_read_siglip(s, out));
    if (s->gguf) {
        RP_TRY(rp_setting_int(s, RP_GGUF_KEY("projector.scale_factor"), 1, 128, &p->scale_factor));
        return rp_count_tile_tokens("projector.scale_factor", out, s->err);
    }
    int32_t n_tokens = 256;
    RP_TRY(rp_json_field_int(source->model, "mm_tokens_per_image", 1, 1 << 14, &n_tokens, s->err));
    p->scale_factor = rp_larger(p->tiling.tile_size / p->patch_size / (int32_t)sqrt(n_tokens), 1);
    RP_TRY(rp_count_tile_tokens("the side of a token's square", out, s->err));
    if (out->most_tokens == n_tokens) return RP_OK;
    return rp_fail(s->err, RP_UNSUPPORTED,
                   "%d patches do not make 'mm_tokens_per_image' (%d) equal squares",
                   out->tower.n_positions, n_tokens);
}

static rp_status read_processor(const rp_encoder_source *source, const rp_json *json,
                                rp_encoder_config *out) {
    rp_error *err = source->own.err;
    rp_picture_config *p = &out->pictures;
    rp_cropping *c = &p->cropping;
    rp_settings size = {.json = rp_json_get(json, "size"), .err = err};
    RP_TRY(rp_setting_expect(&size, RP_JSON_KEY("height"), p->tiling.tile_size));
    RP_TRY(rp_setting_expect(&size, RP_JSON_KEY("width"), p->tiling.tile_size));
    RP_TRY(rp_json_field_bool(json, "do_pan_and_scan", &c->is_usual, err));
    RP_TRY(rp_json_field_int(json, "pan_and_scan_min_crop_size", MOST_CROPS, RP_MAX_SIDE,
                             &c->least_side, err));
    RP_TRY(
        rp_json_field_int(json, "pan_and_scan_max_num_crops", 1, MOST_CROPS, &c->most_crops, err));
    RP_TRY(rp_json_field_number(json, "pan_and_scan_min_ratio_to_activate", 0, RP_MAX_SIDE,
                                &c->least_ratio, err));
    RP_TRY(rp_read_filter(json, p, err));
    return rp_read_levels(source, json, true, p);
}

/* Pieces: the whole picture, and then any crops along its longer side. */

static int32_t count_crops(const rp_encoder_config *config, const rp_media *media) {
    const rp_cropping *c = &config->pictures.cropping;
    const int32_t length = rp_larger(media->facts.width, media->facts.height);
    const int32_t breadth = rp_smaller(media->facts.width, media->facts.height);
    const double ratio = (double)length / breadth;
    const bool is_wanted =
        media->detail == RP_DETAIL_HIGH || (media->detail == RP_DETAIL_AUTO && c->is_usual);
    if (!is_wanted || ratio < c->least_ratio) return 0;
    const int32_t fitting = rp_smaller((int32_t)(ratio + 0.5), length / c->least_side);
    const int32_t count = rp_smaller(rp_larger(fitting, 2), c->most_crops);
    return rp_smaller(rp_divide_up(length, count), breadth) < c->least_side ? 0 : count;
}

static int32_t count_pieces(const rp_encoder_config *config, const rp_media *media) {
    return 1 + count_crops(config, media);
}

static rp_piece_shape measure(const rp_encoder_config *config, const rp_media *media,
                              int32_t piece) {
    const rp_picture_config *p = &config->pictures;
    return (rp_piece_shape){config->most_tokens, p->tiling.tile_size / rp_token_side(p),
                            .variant = piece > 0 ? count_crops(config, media) : 0};
}

static void write_piece(const rp_encoder_config *config, const char *before, rp_buffer *out) {
    rp_buffer_printf(out, "%s\n\n<start_of_image>%s<end_of_image>\n\n", before,
                     config->placeholder_text);
}

/* The words are those that the model was trained with. */
static void write_markup(const rp_encoder_config *config, const rp_media *media, rp_buffer *out) {
    const int32_t n_crops = count_crops(config, media);
    write_piece(config, n_crops > 0 ? "Here is the original image " : "", out);
    for (int32_t i = 0; i < n_crops; i++)
        write_piece(config, i > 0 ? " " : " and here are some crops to help you see better ", out);
}

/* The last crop may be a little shorter than the others. */
static rp_status resize_crop(const rp_image *image, int32_t index, int32_t n_crops,
                             const rp_image *to, rp_filter filter, rp_error *err) {
    const bool is_wide = image->width >= image->height;
    const int32_t length = is_wide ? image->width : image->height;
    const int32_t step = rp_divide_up(length, n_crops), start = index * step;
    const size_t line_size = 3 * (size_t)image->width;
    rp_image crop = {.width = image->width, .height = image->height};
    *(is_wide ? &crop.width : &crop.height) = rp_smaller(step, length - start);
    if (!is_wide) {
        crop.rgb = image->rgb + (size_t)start * line_size;
        return rp_image_resize(&crop, to, filter, err);
    }
    const size_t crop_line = 3 * (size_t)crop.width;
    crop.rgb = rp_realloc(NULL, (size_t)crop.height, crop_line);
    if (!crop.rgb) return rp_no_memory(err);
    for (size_t y = 0; y < (size_t)crop.height; y++)
        memcpy(crop.rgb + y * crop_line, image->rgb + y * line_size + 3 * (size_t)start, crop_line);
    const rp_status status = rp_image_resize(&crop, to, filter, err);
    rp_free(crop.rgb);
    return status;
}

static rp_status load(const rp_encoder_config *config, const rp_media *media, rp_pieces *out,
                      rp_error *err) {
    const int32_t side = config->pictures.tiling.tile_size, n_crops = count_crops(config, media);
    const rp_filter filter = config->pictures.filter;
    rp_image image;
    RP_TRY(rp_image_decode(media->bytes, media->size, &image, err));
    out->piece_size = (size_t)side * (size_t)side * 3;
    out->data = rp_realloc(NULL, 1 + (size_t)n_crops, out->piece_size);
    rp_image tile = {.width = side, .height = side, .rgb = out->data};
    rp_status status = out->data ? rp_image_resize(&image, &tile, filter, err) : rp_no_memory(err);
    for (int32_t i = 0; i < n_crops && status == RP_OK; i++) {
        tile.rgb += out->piece_size;
        status = resize_crop(&image, i, n_crops, &tile, filter, err);
    }
    rp_image_free(&image);
    return status;
}

/* Weights and stages. */

/* The matrix is stored with a row for each input. A GGUF's gain has its 1 added already. */
static rp_status bind_projection(rp_binder *binder, const rp_encoder_model *model,
                                 rp_linear *linear) {
    static const char stored[] = "mm_input_projection_weight";
    const bool is_gguf = model->config.is_gguf;
    const int32_t size = model->config.tower.hidden_size;
    const rp_joined_name prefix =
        rp_find_prefix(binder->checkpoint, "multi_modal_projector.", stored);
    const rp_joined_name gain = rp_join_name(prefix.text, "mm_soft_emb_norm.weight", "");
    const rp_joined_name weight = rp_join_name(prefix.text, stored, "");
    const rp_source rows = {.n_rows = (size_t)model->width,
                            .width = (size_t)size,
                            .transposed_rows = (size_t)model->width};
    rp_section matrix = {.kind = RP_SECTION_MATRIX, .linear = linear};
    RP_TRY(rp_bind_floats(binder, is_gguf ? "mm.soft_emb_norm.weight" : gain.text, RP_SIZES(size),
                          is_gguf ? 0 : 1, &linear->gain));
    RP_TRY(rp_binder_take_rows(binder, is_gguf ? "mm.input_projection.weight" : weight.text,
                               RP_SIZES(size, model->width), rows, &matrix));
    rp_bind_matrix(binder, (rp_section){0}, matrix, true);
    return RP_OK;
}

static rp_status bind(rp_binder *binder, rp_encoder_model *model) {
    rp_siglip *w = model->own;
    const rp_joined_name found =
        rp_find_prefix(binder->checkpoint, "vision_tower.", "post_layernorm.weight");
    RP_TRY(rp_siglip_bind(binder, model->config.is_gguf ? "v." : found.text, model));
    return bind_projection(binder, model, &w->projection);
}

static void build(rp_encoder_model *model) {
    rp_siglip_build(model, model->config.tower.hidden_size);
}

static bool advance(rp_encoder *encoder) {
    return rp_siglip_advance(encoder, rp_average_squares);
}

const rp_encoder_family rp_gemma3_encoder = {
    .kind = RP_MEDIA_IMAGE,
    .model_types = {"gemma3"},
    .projector_type = "gemma3",
    .architectures = {"gemma3"},
    .placeholder_key = "image_token_index",
    .usual_placeholder = 262144,
    .tensor_marks = {"vision_tower.", "multi_modal_projector."},
    .spare_mark = ".head.", /* SigLIP's own pooling */
    /* Most GGUFs end their vocabulary just before the placeholder. */
    .rules = {.tag = "<start_of_image>",
              .placeholders = {"<image_soft_token>", "<pad>"},
              .marks = {"<start_of_image>", "<end_of_image>"},
              .count = count_pieces,
              .measure = measure,
              .write_markup = write_markup,
              .load = load},
    .read = read_settings,
    .read_processor = read_processor,
    .own_size = sizeof(rp_siglip),
    .layer_size = sizeof(rp_tower_layer),
    .bind = bind,
    .build = build,
    .advance = advance,
};
