/* model/encoder.h: a piece of a picture or a recording, into rows that stand for tokens.
 *
 * It works on one piece at a time and in short stages, so that a model's steps can come between.
 * Once it is open, nothing allocates or fails. It takes turns with whatever shares its threads. */
#ifndef RP_MODEL_ENCODER_H
#define RP_MODEL_ENCODER_H

#include "media/pieces.h"
#include "model/module.h"

/* The weights and the program, which never change; and one user's work on them. */
typedef struct rp_encoder_model rp_encoder_model;
typedef struct rp_encoder rp_encoder;

/* `width` is the text model's hidden size; or 0 for Whisper's own encoder, whose output is neither
 * pooled nor projected. */
rp_status rp_encoder_load(const rp_module_source *source, const rp_encoder_config *config,
                          int32_t width, rp_encoder_model **out, rp_error *err);
void rp_encoder_unload(rp_encoder_model **model);

/* Whether a tensor of a text model's checkpoint belongs to an encoder. */
bool rp_is_encoder_tensor(const char *name);

/* For the size of its weights, and for checking their file. */
rp_module *rp_encoder_module(rp_encoder_model *model);

/* Adds all that decides its bits, and those that the decoder makes of its rows. */
void rp_encoder_hash(const rp_encoder_model *model, rp_hash *hash);

/* The model and the workers must outlive it. */
rp_status rp_encoder_open(const rp_encoder_model *model, const rp_workers *workers,
                          rp_encoder **out, rp_error *err);
void rp_encoder_free(rp_encoder **encoder);

/* Whatever was under way is dropped. The input is one of rp_pieces, and must hold still for as long
 * as the encoder advances on it. */
void rp_encoder_begin(rp_encoder *encoder, const void *input, rp_piece_shape piece);

/* The next stage, which is at most one layer. True once the piece is done. */
bool rp_encoder_advance(rp_encoder *encoder);

/* A row for each of the piece's tokens, until the next piece begins. */
rp_rows rp_encoder_output(const rp_encoder *encoder);

#endif
