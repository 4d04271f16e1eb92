/* Qwen3.5's encoder takes a picture at about its own size. A learnt square of positions is
 * stretched over the patches, and RoPE turns heads by their line and column. A small feed-forward
 * network makes a token of each square of patches. In the decoder, the tokens have positions on
 * three axes.
 */
#include <math.h>

#include "backend/rope.h"
#include "model/patches.h"
#include "model/picture_settings.h"
#include "model/tower.h"

/* The published processors allow the limit, which would take a CPU many minutes. These allow 512 by
 * 512 pixels, a full HD screen, and twice that. */
static const int32_t usual_tokens[RP_DETAILS] = {
    [RP_DETAIL_LOW] = 256, [RP_DETAIL_AUTO] = 2048, [RP_DETAIL_HIGH] = 4096};
enum { TOKEN_LIMIT = 16384, USUAL_LEAST_PIXELS = 256 * 256 };

enum { MERGED_TOKENS = 256 }; /* in one stage */

typedef struct {
    rp_tower tower;
    /* A GGUF has a matrix for each frame, and safetensors have one for all. */
    rp_linear embeddings[2], up, down;
    rp_stage embed, merge;
    int32_t patches, angles, squares; /* buffers */
    rp_tower_layer layers[];
} weights;

/* The decoder's pairs for time, for lines and for columns. */
static rp_status read_sections(rp_settings *decoder, rp_picture_config *out) {
    const char *key = rp_setting_name(decoder, RP_KEY("mrope_section", "rope.dimension_sections"));
    int64_t pairs[3] = {11, 11, 10};
    if (decoder->gguf) {
        rp_gguf_array list = {0};
        RP_TRY(rp_gguf_field_ints(decoder->gguf, key, &list, decoder->err));
        for (size_t i = 0; i < list.count && i < RP_COUNT(pairs); i++)
            pairs[i] = rp_gguf_int_at(&list, i);
    } else {
        const rp_json *list = rp_json_get(rp_json_get(decoder->json, "rope_scaling"), key);
        if (!list) list = rp_json_get(rp_json_get(decoder->json, "rope_parameters"), key);
        for (size_t i = 0; list && i < RP_COUNT(pairs); i++) {
            if (!rp_json_int(rp_json_at(list, i), &pairs[i])) pairs[i] = 0;
        }
    }
    if (pairs[1] < 1 || pairs[1] > RP_MAX_HEAD || pairs[2] < 1 || pairs[2] > RP_MAX_HEAD)
        return rp_fail(decoder->err, RP_INVALID, "'%s' must list three numbers of pairs", key);
    out->row_pairs = (int32_t)pairs[1];
    out->column_pairs = (int32_t)pairs[2];
    return RP_OK;
}

/* A GGUF gives the side of the learnt square, in pixels. */
static rp_status read_positions(rp_settings *s, rp_encoder_config *out) {
    int32_t *count = &out->tower.n_positions, pixels = 48 * out->pictures.patch_size;
    RP_TRY(rp_setting_int(s, RP_GGUF_KEY("image_size"), out->pictures.patch_size, 8192, &pixels));
    *count = (pixels / out->pictures.patch_size) * (pixels / out->pictures.patch_size);
    RP_TRY(rp_setting_int(s, RP_JSON_KEY("num_position_embeddings"), 1, 1 << 20, count));
    const int32_t side = (int32_t)sqrt(*count);
    if (side * side == *count) return RP_OK;
    return rp_fail(s->err, RP_INVALID, "'num_position_embeddings' (%d) must be a square", *count);
}

static rp_status read_settings(rp_encoder_source *source, rp_encoder_config *out) {
    static const rp_tower_keys keys = {"depth",     "hidden_size", "intermediate_size",
                                       "num_heads", "hidden_act",  NULL};
    rp_settings *s = &source->own;
    rp_picture_config *p = &out->pictures;
    out->tower = (rp_tower_config){27, 1152, 4304, 16, 0, 1e-6F};
    *p = (rp_picture_config){.patch_size = 16,
                             .scale_factor = 2,
                             .filter = RP_BICUBIC,
                             .rope_theta = 1e4,
                             .n_frames = 2,
                             .least_pixels = USUAL_LEAST_PIXELS};
    RP_TRY(rp_tower_config_read(s, &keys, "gelu_pytorch_tanh", &out->tower));
    RP_TRY(rp_setting_expect(s, RP_JSON_KEY("in_channels"), 3));
    RP_TRY(rp_setting_int(s, RP_KEY("patch_size", "patch_size"), 1, 32, &p->patch_size));
    RP_TRY(rp_setting_int(s, RP_KEY("spatial_merge_size", "spatial_merge_size"), 1, 4,
                          &p->scale_factor));
    RP_TRY(rp_setting_int(s, RP_JSON_KEY("temporal_patch_size"), 1, 8, &p->n_frames));
    RP_TRY(read_positions(s, out));
    RP_TRY(rp_read_grid_rope(s, out));
    return read_sections(&source->decoder, p);
}

/* The processor's `size` counts pixels, whatever its keys are called. */
static rp_status read_pixels(const rp_encoder_source *source, const rp_json *json, const char *edge,
                             const char *key, const char *gguf_key, int32_t *out) {
    rp_settings s = source->own;
    const rp_json *size = rp_json_get(json, "size");
    RP_TRY(rp_setting_int(&s, RP_GGUF_KEY(gguf_key), 1, INT32_MAX, out));
    RP_TRY(rp_json_field_int(size, edge, 1, INT32_MAX, out, s.err));
    RP_TRY(rp_json_field_int(size, key, 1, INT32_MAX, out, s.err));
    return rp_json_field_int(json, key, 1, INT32_MAX, out, s.err);
}

static rp_status read_processor(const rp_encoder_source *source, const rp_json *json,
                                rp_encoder_config *out) {
    rp_picture_config *p = &out->pictures;
    rp_settings s = {.json = json, .err = source->own.err};
    int32_t most = INT32_MAX;
    RP_TRY(rp_setting_expect(&s, RP_JSON_KEY("patch_size"), p->patch_size));
    RP_TRY(rp_setting_expect(&s, RP_JSON_KEY("merge_size"), p->scale_factor));
    RP_TRY(read_pixels(source, json, "shortest_edge", "min_pixels", "image_min_pixels",
                       &p->least_pixels));
    RP_TRY(read_pixels(source, json, "longest_edge", "max_pixels", "image_max_pixels", &most));
    rp_set_token_budgets(source, usual_tokens, TOKEN_LIMIT, out);
    const int32_t area = rp_token_side(p) * rp_token_side(p);
    most = rp_larger(most, area);
    for (int detail = 0; detail < RP_DETAILS; detail++)
        p->most_pixels[detail] = rp_smaller(p->most_pixels[detail], most);
    out->most_tokens = rp_smaller(out->most_tokens, most / area);
    RP_TRY(rp_read_filter(json, p, s.err));
    return rp_read_levels(source, json, true, p);
}

/* Pieces. The sides are rounded to whole tokens in the processor's own floating-point steps. Where
 * those would pass the limit, as for a very thin picture, the longer side is squeezed. */
static rp_piece_shape measure(const rp_encoder_config *config, const rp_media *media,
                              int32_t piece) {
    (void)piece;
    const rp_picture_config *p = &config->pictures;
    const double height = media->facts.height, width = media->facts.width, side = rp_token_side(p);
    const double most = p->most_pixels[media->detail], least = fmin(p->least_pixels, most);
    double lines = nearbyint(height / side), columns = nearbyint(width / side);
    if (lines * columns * side * side > most) {
        const double shrinking = sqrt(height * width / most);
        lines = fmax(floor(height / shrinking / side), 1);
        columns = fmax(floor(width / shrinking / side), 1);
    } else if (lines * columns * side * side < least) {
        const double growth = sqrt(least / (height * width));
        lines = ceil(height * growth / side);
        columns = ceil(width * growth / side);
    }
    const int32_t budget = (int32_t)(most / (side * side));
    const int32_t shorter = rp_smaller((int32_t)fmin(lines, columns), budget);
    const int32_t longer = rp_smaller((int32_t)fmax(lines, columns), budget / shorter);
    return lines > columns ? rp_grid_shape(longer, shorter) : rp_grid_shape(shorter, longer);
}

static void write_markup(const rp_encoder_config *config, const rp_media *media, rp_buffer *out) {
    (void)media;
    rp_buffer_text(out, config->placeholder_text);
}

/* Weights. */

static const rp_tower_names names = {.layers = "blocks",
                                     .positions = "pos_embed",
                                     .last_norm = "merger.norm",
                                     .attention_norm = "norm1",
                                     .feed_forward_norm = "norm2",
                                     .all_heads = "attn.qkv",
                                     .output = "attn.proj",
                                     .up = "mlp.linear_fc1",
                                     .down = "mlp.linear_fc2",
                                     .gelu = RP_LINEAR_GELU_TANH};

static rp_status bind_embeddings(rp_binder *binder, const rp_encoder_config *config,
                                 const char *prefix, rp_linear embeddings[2]) {
    const int32_t size = config->tower.hidden_size, side = config->pictures.patch_size;
    if (!config->is_gguf) {
        return rp_module_bind_end(binder, prefix, "patch_embed.proj",
                                  RP_SIZES(size, 3, config->pictures.n_frames, side, side), true,
                                  &embeddings[0]);
    }
    const rp_sizes sizes = RP_SIZES(size, 3, side, side);
    rp_section second = {.kind = RP_SECTION_MATRIX, .linear = &embeddings[1]};
    embeddings[1].mode = RP_LINEAR_ADD;
    RP_TRY(rp_module_bind_end(binder, prefix, "patch_embd", sizes, true, &embeddings[0]));
    RP_TRY(rp_binder_take(binder, "v.patch_embd.weight.1", sizes, &second));
    rp_bind_matrix(binder, (rp_section){0}, second, true);
    return RP_OK;
}

static rp_status bind(rp_binder *binder, rp_encoder_model *model) {
    weights *w = model->own;
    const rp_encoder_config *config = &model->config;
    const bool is_gguf = config->is_gguf;
    const int32_t joined = config->tower.hidden_size * rp_square_patches(config);
    const rp_joined_name found = rp_find_prefix(binder->checkpoint, "visual.", "pos_embed.weight");
    const char *prefix = is_gguf ? "v." : found.text, *merger = is_gguf ? "mm." : prefix;
    w->tower = (rp_tower){config->tower, .layers = w->layers};
    w->up.mode = RP_LINEAR_GELU_ERF;
    RP_TRY(rp_tower_bind(binder, is_gguf ? &rp_mmproj_names : &names, prefix, &w->tower));
    RP_TRY(bind_embeddings(binder, config, prefix, w->embeddings));
    RP_TRY(rp_module_bind_end(binder, merger, is_gguf ? "0" : "merger.linear_fc1",
                              RP_SIZES(joined, joined), true, &w->up));
    return rp_module_bind_end(binder, merger, is_gguf ? "2" : "merger.linear_fc2",
                              RP_SIZES(model->width, joined), true, &w->down);
}

static void build(rp_encoder_model *model) {
    weights *w = model->own;
    const rp_encoder_config *config = &model->config;
    const int32_t joined = config->tower.hidden_size * rp_square_patches(config);
    const int32_t n_copies = config->is_gguf ? 1 : config->pictures.n_frames;
    rp_module *module = &model->module;
    rp_program *p = &module->program;
    module->most_rows = config->most_tokens * rp_square_patches(config);
    rp_tower_build(&w->tower, module);
    w->angles = rp_add_grid_angles(model);
    w->patches = rp_program_add_buffer(p, n_copies * rp_patch_values(config), RP_SLICE_ROWS);
    rp_program_add_linear(p, w->patches, w->tower.residual, &w->embeddings[0]);
    if (config->is_gguf) rp_program_add_linear(p, w->patches, w->tower.residual, &w->embeddings[1]);
    w->embed = rp_program_end_stage(p);

    w->squares = rp_program_add_buffer(p, joined, MERGED_TOKENS);
    const int32_t inner = rp_program_add_buffer(p, joined, MERGED_TOKENS);
    model->output = rp_program_add_buffer(p, model->width, 0);
    rp_program_add_linear(p, w->squares, inner, &w->up);
    w->merge = rp_module_add_linear(module, inner, model->output, &w->down);
}

/* Stages. */

typedef struct {
    const rp_encoder *encoder;
    const weights *weights;
    rp_patch_grid grid;
    int32_t first; /* the slice's first row */
} slice_work;

static void for_slice(const rp_encoder *e, rp_range slice, rp_row_task *task) {
    const slice_work work = {e, e->model->own, rp_patch_grid_of(e), slice.begin};
    rp_encoder_for_rows(e, slice.end - slice.begin, task, &work);
}

/* Where one of `count` places falls among n_learnt, if the first and the last coincide. */
typedef struct {
    int32_t neighbours[2];
    float shares[2];
} blend;

static blend find_blend(int32_t place, int32_t count, int32_t n_learnt) {
    const double at = count > 1 ? (double)place * (n_learnt - 1) / (count - 1) : 0;
    const int32_t before = (int32_t)at;
    return (blend){{before, rp_smaller(before + 1, n_learnt - 1)},
                   {(float)(before + 1 - at), (float)(at - before)}};
}

static void add_position(const void *context, int32_t row) {
    const slice_work *work = context;
    const rp_tower *tower = &work->weights->tower;
    const int32_t size = tower->config.hidden_size, side = (int32_t)sqrt(tower->config.n_positions);
    const int32_t patch = work->first + row;
    const blend y = find_blend(patch / work->grid.columns, work->grid.lines, side);
    const blend x = find_blend(patch % work->grid.columns, work->grid.columns, side);
    const rp_rows residual = rp_encoder_rows(work->encoder, tower->residual);
    float *out = rp_row(&residual, patch);
    for (int corner = 0; corner < 4; corner++) {
        const int32_t index = y.neighbours[corner / 2] * side + x.neighbours[corner % 2];
        const float *position = tower->positions + (size_t)index * (size_t)size;
        const float share = y.shares[corner / 2] * x.shares[corner % 2];
        for (int32_t i = 0; i < size; i++) out[i] += share * position[i];
    }
}

/* Values i and i + head_size / 2 are a pair. The first half of the pairs turn by the line. */
static void turn_row(const void *context, int32_t row) {
    const slice_work *work = context;
    const rp_tower *tower = &work->weights->tower;
    const int32_t size = tower->config.hidden_size, n = size / tower->config.n_heads / 4;
    const rp_rows heads = rp_encoder_rows(work->encoder, tower->full.heads);
    const rp_rows angles = rp_encoder_rows(work->encoder, work->weights->angles);
    const float *by_line = rp_row(&angles, (work->first + row) / work->grid.columns);
    const float *by_column = rp_row(&angles, (work->first + row) % work->grid.columns);
    for (int32_t at = 0; at < size; at += 4 * n) {
        float *query = rp_row(&heads, row) + at;
        float *both[] = {query, query + 2 * size};
        for (size_t i = 0; i < RP_COUNT(both); i++) {
            rp_rope_turn_pairs(both[i], both[i] + 2 * n, by_line, n);
            rp_rope_turn_pairs(both[i] + n, both[i] + 3 * n, by_column, n);
        }
    }
}

static void turn_heads(const rp_encoder *e, rp_range slice) {
    for_slice(e, slice, turn_row);
}

static bool advance(rp_encoder *e) {
    const weights *w = e->model->own;
    const int32_t n_rows = rp_patch_grid_of(e).count;
    if (rp_tower_advance(&w->tower, e, n_rows, turn_heads)) return false;
    if (e->pass == 0) {
        const rp_range slice = rp_encoder_next_slice(e, n_rows, RP_SLICE_ROWS);
        if (slice.begin == 0) rp_fill_grid_angles(e, w->angles);
        rp_read_patches(e, slice, RP_BY_CHANNEL, w->patches);
        rp_encoder_run(e, w->embed, slice);
        for_slice(e, slice, add_position);
        return false;
    }
    const rp_range tokens = rp_encoder_next_slice(e, e->piece.n_tokens, MERGED_TOKENS);
    if (tokens.begin == 0) rp_encoder_run(e, w->tower.last_norm, (rp_range){0, n_rows});
    rp_join_squares(e, w->tower.residual, tokens, w->squares);
    rp_encoder_run(e, w->merge, tokens);
    return tokens.end == e->piece.n_tokens;
}

const rp_encoder_family rp_qwen3_5_encoder = {
    .kind = RP_MEDIA_IMAGE,
    .model_types = {"qwen3_5", "qwen3_5_moe"},
    .projector_type = "qwen3vl_merger",
    .architectures = {"qwen35", "qwen35moe"},
    .placeholder_key = "image_token_id",
    .usual_placeholder = 248056,
    .tensor_marks = {"visual."},
    .rules = {.tag = "<|image_pad|>",
              .around = {"<|vision_start|>", "<|vision_end|>"},
              .placeholders = {"<|image_pad|>"},
              .marks = {"<|vision_start|>", "<|vision_end|>"},
              .count = rp_count_one_piece,
              .measure = measure,
              .write_markup = write_markup,
              .load = rp_load_whole_picture},
    .read = read_settings,
    .read_processor = read_processor,
    .own_size = sizeof(weights),
    .layer_size = sizeof(rp_tower_layer),
    .bind = bind,
    .build = build,
    .advance = advance,
};
