/* model/encoder.h: a tile of a picture, or a window of sound, into rows that stand for tokens.
 *
 * It works on one piece at a time and in short stages, so that a model's steps can come between.
 * Once it is open, nothing allocates or fails. It takes turns with whatever shares its threads. */
#ifndef RP_MODEL_ENCODER_H
#define RP_MODEL_ENCODER_H

#include "model/tower.h"

/* The weights and the program, which never change; and one user's work on them. */
typedef struct rp_encoder_model rp_encoder_model;
typedef struct rp_encoder rp_encoder;

/* `width` is the text model's hidden size; or 0 for Whisper's own encoder, whose output is neither
 * pooled nor projected. */
rp_status rp_encoder_load(const rp_tower_source *source, const rp_encoder_config *config,
                          int32_t width, rp_encoder_model **out, rp_error *err);
void rp_encoder_unload(rp_encoder_model **model);

/* Whether a tensor of a text model's checkpoint belongs to an encoder. */
bool rp_is_encoder_tensor(const char *name);

/* For the size of its weights, and for checking their file. */
rp_tower *rp_encoder_tower(rp_encoder_model *model);

/* Adds all that decides its bits. */
void rp_encoder_hash(const rp_encoder_model *model, rp_hash *hash);

/* The model and the workers must outlive it. */
rp_status rp_encoder_open(const rp_encoder_model *model, const rp_workers *workers,
                          rp_encoder **out, rp_error *err);
void rp_encoder_free(rp_encoder **encoder);

/* The first stage, which alone reads the input. Whatever was under way is dropped. The input is a
 * tile's [side][side][3] bytes; or a window's [frames][n_mels] floats, of which n_frames count. */
void rp_encoder_begin(rp_encoder *encoder, const void *input, int32_t n_frames);

/* The next stage: one layer. True once the piece is done. */
bool rp_encoder_advance(rp_encoder *encoder);

/* A row for each of the piece's tokens, until the next piece begins. */
rp_rows rp_encoder_output(const rp_encoder *encoder);

#endif
