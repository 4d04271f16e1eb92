/* model/gemma4_pictures.h: what Gemma 4's two image encoders share. Both scale a picture, up or
 * down, to a number of tokens in its own proportions, and give each patch a learnt embedding of its
 * column and one of its line. */
#ifndef RP_MODEL_GEMMA4_PICTURES_H
#define RP_MODEL_GEMMA4_PICTURES_H

#include "model/patches.h"
#include "model/picture_settings.h"

/* Fills in `pictures`, as far as the model's own settings go. */
rp_status rp_gemma4_read_pictures(rp_encoder_source *source, rp_picture_config *out);

/* As a family's read_processor. Pixels then lie from 0 to 1. */
rp_status rp_gemma4_read_processor(const rp_encoder_source *source, const rp_json *json,
                                   rp_encoder_config *out);

rp_piece_shape rp_gemma4_measure(const rp_encoder_config *config, const rp_media *media,
                                 int32_t piece);
void rp_gemma4_write_markup(const rp_encoder_config *config, const rp_media *media, rp_buffer *out);

#define RP_GEMMA4_PICTURE_RULES                                                                    \
    {                                                                                              \
        .tag = "<|image|>", .placeholders = {"<|image|>"}, .marks = {"<|image>", "<image|>"},      \
        .count = rp_count_one_piece, .measure = rp_gemma4_measure,                                 \
        .write_markup = rp_gemma4_write_markup, .load = rp_load_whole_picture                      \
    }

/* [place][hidden_size], for columns and then for lines. */
typedef struct {
    const float *axes[2];
} rp_gemma4_positions;

/* From a tensor of [2][places][hidden_size], or with `is_interleaved` of [places][2][hidden_size].
 */
rp_status rp_gemma4_bind_positions(rp_binder *binder, const rp_encoder_config *config,
                                   const char *name, bool is_interleaved, rp_gemma4_positions *out);

/* To the slice's patches, which are the rows from `rows` on. */
void rp_gemma4_add_positions(const rp_encoder *encoder, const rp_gemma4_positions *positions,
                             rp_range slice, rp_rows rows);

/* The last product, from hidden_size values to the decoder's. */
rp_status rp_gemma4_bind_projection(rp_binder *binder, const rp_encoder_model *model,
                                    rp_linear *out);

#endif
