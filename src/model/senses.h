/* model/senses.h: what sight and hearing each put before and after an encoder's tower. */
#ifndef RP_MODEL_SENSES_H
#define RP_MODEL_SENSES_H

#include "model/encoder.h"

typedef struct {
    rp_tower_kind kind;
    const char *prefixes[3]; /* that its tower's tensors may have */
    const char *probe;       /* one of them */
    int32_t (*widest_input)(const rp_encoder_config *config);
    rp_status (*bind)(rp_binder *binder, const char *prefix, void *encoder);
    rp_status (*add_rows)(rp_encoder *encoder, rp_error *err);
    /* Fills the residual, and sets n_rows. */
    void (*enter)(rp_encoder *encoder, const void *input, int32_t n_frames);
    /* From the last layer's residual into `output`. */
    void (*leave)(rp_encoder *encoder);
} rp_sense_parts;

extern const rp_sense_parts rp_sight, rp_hearing;

struct rp_encoder {
    rp_encoder_config config;
    const rp_sense_parts *sense;
    int32_t width;
    rp_tower tower;
    rp_linear entries[2], projection;
    rp_rows gathered[2]; /* the inputs of linear layers that read several rows as one */
    rp_rows between, output;

    int32_t n_rows, next_layer;
};

#endif
