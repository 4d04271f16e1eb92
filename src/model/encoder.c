#include "model/encoder.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/half.h"
#include "model/senses.h"

/* Part of the fingerprint. Raise it with any change that alters a bit of a tile or of a mel frame.
 */
enum { MEDIA_VERSION = 1 };

bool rp_is_encoder_tensor(const char *name) {
    static const char *const marks[] = {"vision_tower.", "vision_model.", "audio_tower.",
                                        "multi_modal_projector.", "model.connector."};
    for (size_t i = 0; i < RP_COUNT(marks); i++) {
        if (strstr(name, marks[i])) return true;
    }
    return false;
}

static bool is_spare(const void *context, const char *name) {
    const rp_encoder *encoder = context;
    return encoder->width ? !rp_is_encoder_tensor(name) : !strstr(name, "model.encoder.");
}

static const char *find_prefix(const rp_sense_parts *sense, const rp_checkpoint *checkpoint) {
    for (size_t i = 1; i < RP_COUNT(sense->prefixes) && sense->prefixes[i]; i++) {
        char name[96];
        snprintf(name, sizeof name, "%s%s", sense->prefixes[i], sense->probe);
        if (rp_checkpoint_find(checkpoint, name)) return sense->prefixes[i];
    }
    return sense->prefixes[0];
}

rp_status rp_encoder_open(const rp_tower_source *source, const rp_encoder_config *config,
                          int32_t width, rp_encoder **out, rp_error *err) {
    rp_encoder *encoder = *out = rp_alloc(1, sizeof *encoder);
    if (!encoder) return rp_no_memory(err);
    const rp_sense_parts *sense = config->sense == RP_SENSE_SIGHT ? &rp_sight : &rp_hearing;
    *encoder = (rp_encoder){.config = *config, .sense = sense, .width = width};
    const rp_tower_plan plan = {.kind = sense->kind,
                                .config = &config->tower,
                                .prefix = find_prefix(sense, source->checkpoint),
                                .widest_input = sense->widest_input(config),
                                .bind_rest = sense->bind,
                                .is_spare = is_spare,
                                .context = encoder};
    rp_status status = rp_tower_open(source, &plan, &encoder->tower, err);
    if (status == RP_OK) status = sense->add_rows(encoder, err);
    if (status != RP_OK) rp_encoder_free(out);
    return status;
}

void rp_encoder_free(rp_encoder **encoder) {
    if (*encoder) rp_tower_close(&(*encoder)->tower);
    rp_free(*encoder);
    *encoder = NULL;
}

uint64_t rp_encoder_weight_bytes(const rp_encoder *encoder) {
    return encoder->tower.weight_bytes;
}

rp_pack_map *rp_encoder_file(rp_encoder *encoder) {
    return &encoder->tower.pack.file;
}

void rp_encoder_hash(const rp_encoder *encoder, rp_hash *hash) {
    const rp_encoder_config *c = &encoder->config;
    const uint64_t numbers[] = {MEDIA_VERSION,
                                c->sense,
                                c->tower.n_heads,
                                rp_float_bits(c->tower.norm_epsilon),
                                c->tiling.longest_edge,
                                c->tiling.tile_size,
                                c->patch_size,
                                c->scale_factor,
                                c->n_mels};
    for (size_t i = 0; i < RP_COUNT(numbers); i++) rp_hash_number(hash, numbers[i]);
    rp_hash_bytes(hash, c->pixel_scale, sizeof c->pixel_scale);
    rp_hash_bytes(hash, c->pixel_offset, sizeof c->pixel_offset);
    rp_hash_bytes(hash, &encoder->tower.pack.content, sizeof encoder->tower.pack.content);
}

void rp_encoder_begin(rp_encoder *encoder, const void *input, int32_t n_frames) {
    encoder->sense->enter(encoder, input, n_frames);
    rp_tower_add_positions(&encoder->tower, 0, encoder->n_rows);
    encoder->next_layer = 0;
}

bool rp_encoder_advance(rp_encoder *encoder) {
    rp_tower_encode_layer(&encoder->tower, encoder->next_layer++, encoder->n_rows);
    if (encoder->next_layer < encoder->config.tower.n_layers) return false;
    encoder->sense->leave(encoder);
    return true;
}

rp_rows rp_encoder_output(const rp_encoder *encoder) {
    return encoder->output;
}
