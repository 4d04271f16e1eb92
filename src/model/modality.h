/* model/modality.h: what vision and audio each put before and after an encoder's tower. The host
 * rearranges rows between the stages, and all arithmetic on weights is in the program. */
#ifndef RP_MODEL_MODALITY_H
#define RP_MODEL_MODALITY_H

#include "model/encoder.h"

typedef struct {
    rp_tower_kind kind;
    const char *prefixes[3]; /* that its tower's tensors may have */
    const char *probe;       /* one of them */
    int32_t input_rows;      /* if its input has more rows than the tower has positions */
    rp_status (*bind)(rp_binder *binder, const char *prefix, void *model);
    void (*add_stages)(void *model);
    /* Fills the residual, and returns the number of its rows. */
    int32_t (*enter)(const rp_encoder_model *model, rp_runner *runner, const void *input,
                     int32_t n_frames);
    /* From the last layer's n_rows into `output`. Returns the number of rows there. */
    int32_t (*leave)(const rp_encoder_model *model, rp_runner *runner, int32_t n_rows);
} rp_modality_parts;

extern const rp_modality_parts rp_vision_parts, rp_audio_parts;

/* A linear layer before or after the tower. */
typedef struct {
    rp_linear linear;
    rp_stage stage;
    int32_t input; /* a buffer */
} rp_encoder_end;

struct rp_encoder_model {
    rp_encoder_config config;
    const rp_modality_parts *modality;
    int32_t width;
    rp_tower tower;
    rp_encoder_end entries[2], projection;
    int32_t between, output; /* buffers; the first lies between two entries */
};

static inline void rp_encoder_add_end(rp_encoder_model *model, rp_encoder_end *end, int32_t input,
                                      int32_t output) {
    end->input = input;
    end->stage = rp_tower_add_end(&model->tower, input, output, &end->linear);
}

/* Runs it on rows that the host has put into its input. */
static inline void rp_encoder_run_end(rp_runner *runner, const rp_encoder_end *end,
                                      int32_t n_rows) {
    rp_runner_write(runner, end->input, n_rows);
    rp_runner_run(runner, end->stage, 0, n_rows);
}

#endif
