/* model/picture_settings.h: what the families of image encoders share in reading their settings,
 * and in making pieces of pictures. */
#ifndef RP_MODEL_PICTURE_SETTINGS_H
#define RP_MODEL_PICTURE_SETTINGS_H

#include "model/encoder_family.h"

/* The base of a tower's RoPE. pictures.rope_theta holds the default. Heads must suit two axes. */
rp_status rp_read_grid_rope(rp_settings *settings, rp_encoder_config *out);

/* How bytes become the tower's input, from the processor's settings or from an mmproj file. If
 * these do not say, then `normalizes` decides between 0 to 1 and -1 to 1. */
rp_status rp_read_levels(const rp_encoder_source *source, const rp_json *json, bool normalizes,
                         rp_picture_config *out);

/* The processor's filter. out->filter holds the default. */
rp_status rp_read_filter(const rp_json *json, rp_picture_config *out, rp_error *err);

/* For an encoder that takes a picture in its own proportions. */

/* The pixels on a side of one token's square. */
static inline int32_t rp_token_side(const rp_picture_config *pictures) {
    return pictures->patch_size * pictures->scale_factor;
}

/* Sets most_pixels and most_tokens from the tokens that each detail allows. A limit that the user
 * has set takes the place of these, up to `limit`; but it never raises RP_DETAIL_LOW's. */
void rp_set_token_budgets(const rp_encoder_source *source, const int32_t tokens[RP_DETAILS],
                          int32_t limit, rp_encoder_config *out);

static inline rp_piece_shape rp_grid_shape(int32_t rows, int32_t columns) {
    return (rp_piece_shape){rows * columns, columns, .variant = rows << 16 | columns};
}

/* These are piece rules. The picture is one piece, with the size that `measure` gives it. */
int32_t rp_count_one_piece(const rp_encoder_config *config, const rp_media *media);
rp_status rp_load_whole_picture(const rp_encoder_config *config, const rp_media *media,
                                rp_pieces *out, rp_error *err);

#endif
