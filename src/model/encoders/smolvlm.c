/* SmolVLM's encoder: a SigLIP tower on each tile of a picture. At the end each square of patches is
 * projected to one token. */
#include "format/folder.h"
#include "media/tiles.h"
#include "model/picture_settings.h"
#include "model/siglip.h"

#define AROUND_PICTURE "<fake_token_around_image>"
#define WHOLE_PICTURE "<global-img>"

enum { MOST_EDGE = 8192 };
enum { MOST_TILES_A_SIDE = 6 }; /* the tokenizers have marks for no more rows and columns */

static rp_status read_settings(rp_encoder_source *source, rp_encoder_config *out) {
    rp_error *err = source->own.err;
    out->tower = (rp_tower_config){12, 1152, 3072, 16, 0, 1e-6F};
    out->pictures = (rp_picture_config){
        .patch_size = 32, .scale_factor = 2, .filter = RP_LANCZOS, .tiling.tile_size = 224};
    RP_TRY(
        rp_json_field_int(source->model, "scale_factor", 1, 8, &out->pictures.scale_factor, err));
    RP_TRY(rp_read_siglip(&source->own, out));
    return rp_count_tile_tokens("scale_factor", out, err);
}

static rp_status read_edge(const rp_json *json, const char *key, int32_t *out, rp_error *err) {
    const rp_json *size = NULL;
    RP_TRY(rp_json_field(json, key, RP_JSON_OBJECT, &size, err));
    if (size && !rp_json_get(size, "longest_edge")) {
        return rp_fail(err, RP_UNSUPPORTED, "'%s' must give a 'longest_edge'", key);
    }
    const rp_status status = rp_json_field_int(size, "longest_edge", 1, MOST_EDGE, out, err);
    return rp_error_context(err, status, "%s", key);
}

static rp_status read_processor(const rp_encoder_source *source, const rp_json *json,
                                rp_encoder_config *out) {
    rp_error *err = source->own.err;
    rp_tiling *tiling = &out->pictures.tiling;
    int32_t tile_size = 364;
    if (!json) return rp_folder_lacks(source->folder, RP_PICTURES_FILE, err);
    tiling->longest_edge = 4 * tile_size;
    tiling->splits = true;
    RP_TRY(read_edge(json, "size", &tiling->longest_edge, err));
    RP_TRY(read_edge(json, "max_image_size", &tile_size, err));
    RP_TRY(rp_json_field_bool(json, "do_image_splitting", &tiling->splits, err));
    if (tile_size != tiling->tile_size) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "'max_image_size' (%d) must be the encoder's 'image_size' (%d)", tile_size,
                       tiling->tile_size);
    }
    if (rp_read_filter(json, &out->pictures, NULL) != RP_OK || out->pictures.filter != RP_LANCZOS)
        return rp_fail(err, RP_UNSUPPORTED, "'do_resize' must be true, and 'resample' 1 (Lanczos)");
    if (tiling->longest_edge > MOST_TILES_A_SIDE * tile_size) {
        return rp_fail(err, RP_UNSUPPORTED, "'size' gives more than %d tiles a side",
                       MOST_TILES_A_SIDE);
    }
    return rp_read_levels(source, json, true, &out->pictures);
}

/* Pieces: a grid of tiles, unless the detail is low, and then the whole picture. */

static rp_tiling tiling_for(const rp_encoder_config *config, const rp_media *picture) {
    rp_tiling tiling = config->pictures.tiling;
    tiling.splits &= picture->detail != RP_DETAIL_LOW;
    return tiling;
}

static rp_grid grid_for(const rp_encoder_config *config, const rp_media *picture) {
    const rp_tiling tiling = tiling_for(config, picture);
    return rp_tiles_grid(&tiling, picture->facts.width, picture->facts.height);
}

static int32_t count_tiles(const rp_encoder_config *config, const rp_media *media) {
    const rp_grid grid = grid_for(config, media);
    return grid.rows * grid.columns + 1;
}

static rp_piece_shape measure(const rp_encoder_config *config, const rp_media *media,
                              int32_t piece) {
    (void)piece;
    const rp_picture_config *p = &config->pictures;
    return (rp_piece_shape){config->most_tokens, p->tiling.tile_size / rp_token_side(p),
                            .variant = tiling_for(config, media).splits};
}

static void write_markup(const rp_encoder_config *config, const rp_media *media, rp_buffer *out) {
    const rp_grid grid = grid_for(config, media);
    for (int32_t row = 1; row <= grid.rows; row++) {
        for (int32_t column = 1; column <= grid.columns; column++)
            rp_buffer_printf(out, AROUND_PICTURE "<row_%d_col_%d><image>", row, column);
        rp_buffer_text(out, row < grid.rows ? "\n" : "\n\n");
    }
    rp_buffer_text(out, AROUND_PICTURE WHOLE_PICTURE "<image>" AROUND_PICTURE);
}

static rp_status load(const rp_encoder_config *config, const rp_media *media, rp_pieces *out,
                      rp_error *err) {
    const rp_tiling tiling = tiling_for(config, media);
    rp_image image;
    RP_TRY(rp_image_decode(media->bytes, media->size, &image, err));
    out->piece_size = (size_t)tiling.tile_size * (size_t)tiling.tile_size * 3;
    const rp_status status = rp_tiles_cut(&tiling, &image, &out->data, err);
    rp_image_free(&image);
    return status;
}

/* Weights and stages. */

static int32_t square_values(const rp_encoder_config *config) {
    return config->tower.hidden_size * rp_square_patches(config);
}

static rp_status bind(rp_binder *binder, rp_encoder_model *model) {
    rp_siglip *w = model->own;
    RP_TRY(rp_siglip_bind(binder, "model.vision_model.", model));
    return rp_module_bind_end(binder, "model.connector.", "modality_projection.proj",
                              RP_SIZES(model->width, square_values(&model->config)), false,
                              &w->projection);
}

static void build(rp_encoder_model *model) {
    rp_siglip_build(model, square_values(&model->config));
}

static bool advance(rp_encoder *encoder) {
    return rp_siglip_advance(encoder, rp_join_squares);
}

const rp_encoder_family rp_smolvlm_encoder = {
    .kind = RP_MEDIA_IMAGE,
    .model_types = {"idefics3", "smolvlm"},
    .placeholder_key = "image_token_id",
    .usual_placeholder = 128257,
    .is_integral = true,
    .tensor_marks = {"vision_model.", "model.connector."},
    .rules = {.tag = "<image>",
              .placeholders = {"<image>"},
              .marks = {AROUND_PICTURE, WHOLE_PICTURE, "<row_"},
              .count = count_tiles,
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
