/* model/siglip.h: an image encoder with SigLIP's tower, which takes square tiles of one size. Its
 * family decides how each square of patches becomes the input of the last product. */
#ifndef RP_MODEL_SIGLIP_H
#define RP_MODEL_SIGLIP_H

#include "model/patches.h"
#include "model/tower.h"

/* Reads all of `tower`, the patches' size and the tiles'. *out
 * holds the defaults. */
rp_status rp_read_siglip(rp_settings *settings, rp_encoder_config *out);

/* Sets most_tokens, once scale_factor is known. `key` is where that came from. */
rp_status rp_count_tile_tokens(const char *key, rp_encoder_config *out, rp_error *err);

/* A model's `own`. */
typedef struct {
    rp_tower tower;
    rp_linear embedding, projection;
    rp_stage embed, project;
    int32_t patches, squares; /* buffers */
    rp_tower_layer layers[];
} rp_siglip;

/* Binds all but the projection. */
rp_status rp_siglip_bind(rp_binder *binder, const char *prefix, rp_encoder_model *model);

/* `square_size` is the number of the projection's inputs. */
void rp_siglip_build(rp_encoder_model *model, int32_t square_size);

/* `pool` is rp_join_squares or rp_average_squares. */
typedef void rp_square_pooling(const rp_encoder *encoder, int32_t from, rp_range tokens,
                               int32_t to);
bool rp_siglip_advance(rp_encoder *encoder, rp_square_pooling *pool);

#endif
