/* model/encoder_family.h: the encoders that reprise runs. Each family is one file in encoders/,
 * with its settings, its way of cutting items into pieces, its tensors and its stages. It serves
 * safetensors and GGUF's mmproj files, and is listed below and in encoder_set.c. */
#ifndef RP_MODEL_ENCODER_FAMILY_H
#define RP_MODEL_ENCODER_FAMILY_H

#include "arch/config.h"
#include "arch/tower_settings.h"
#include "backend/step.h"
#include "model/encoder.h"

/* Where an encoder's settings are. All failures go to own.err. */
typedef struct {
    /* The `vision_config` or `audio_config` of config.json; or else an mmproj file's keys after
     * "clip.vision" or "clip.audio". */
    rp_settings own;
    rp_settings decoder;  /* its `text_config`, or the keys of the model's own GGUF */
    const rp_json *model; /* all of config.json; NULL with GGUF */
    const char *folder;   /* likewise */
    int32_t image_tokens; /* the most that the user allows a picture; or 0 */
} rp_encoder_source;

typedef struct rp_encoder_family {
    rp_media_kind kind;
    const char *model_types[2];   /* in config.json */
    const char *projector_type;   /* in an mmproj file; or NULL */
    const char *architectures[2]; /* of the GGUF models that go with such a file */
    const char *placeholder_key;  /* in config.json */
    int32_t usual_placeholder;    /* where that key is absent */
    bool is_integral;             /* see rp_encoder_config */
    const char *tensor_marks[3];  /* in safetensors, each of its tensors has one in its name */
    const char *spare_mark;       /* or NULL; a tensor with it is left aside */
    rp_piece_rules rules;

    /* Sets most_tokens, and all from `tower` on. The second function, if there is one, then reads
     * the processor's settings. They are NULL with GGUF, and in a folder that has none. */
    rp_status (*read)(rp_encoder_source *source, rp_encoder_config *out);
    rp_status (*read_processor)(const rp_encoder_source *source, const rp_json *settings,
                                rp_encoder_config *out);

    /* The model's `own` starts as own_size bytes of zeros, and layer_size more for each layer. */
    size_t own_size, layer_size;
    rp_status (*bind)(rp_binder *binder, rp_encoder_model *model);
    /* Makes the module's program, and sets its most_rows and n_pages and the model's `output`. */
    void (*build)(rp_encoder_model *model);
    /* May be NULL. Adds what decides the bits, beyond the packed weights, `tower` and `pictures`.
     */
    void (*hash)(const rp_encoder_model *model, rp_hash *hash);
    /* As rp_encoder_advance. A stage should take no more than a layer's work on 1,500 rows. */
    bool (*advance)(rp_encoder *encoder);
} rp_encoder_family;

extern const rp_encoder_family rp_smolvlm_encoder, rp_qwen2_audio_encoder, rp_gemma3_encoder,
    rp_gemma4_image_encoder, rp_gemma4_unified_image_encoder, rp_qwen3_5_encoder,
    rp_gemma4_sound_encoder, rp_gemma4_unified_sound_encoder;

/* All of them, and then NULL. */
extern const rp_encoder_family *const rp_encoder_families[];

struct rp_encoder_model {
    rp_encoder_config config;
    int32_t width; /* of the output */
    rp_module module;
    int32_t output; /* a buffer */
    /* The gain of a norm that has none, as long as `width` and the tower's sizes, with padding. */
    float *ones;
    void *own;
};

/* A family goes through a piece in passes, which it numbers from 0 as it likes. A pass goes over
 * rows, a slice in each stage. */
struct rp_encoder {
    const rp_encoder_model *model;
    rp_module_run run;
    const void *input;
    rp_piece_shape piece;
    int32_t pass, next_row; /* both start at 0 */
};

/* The next at most `most` of the pass's n_rows. After its last rows, the next pass begins. */
rp_range rp_encoder_next_slice(rp_encoder *encoder, int32_t n_rows, int32_t most);

static inline rp_rows rp_encoder_rows(const rp_encoder *encoder, int32_t buffer) {
    return rp_runner_rows(encoder->run.runner, buffer);
}

static inline void rp_encoder_run(const rp_encoder *encoder, rp_stage stage, rp_range rows) {
    rp_runner_run(encoder->run.runner, stage, rows.begin, rows.end - rows.begin);
}

/* Calls the task for each row from 0 to n_rows - 1, on all threads. */
typedef void rp_row_task(const void *context, int32_t row);
void rp_encoder_for_rows(const rp_encoder *encoder, int32_t n_rows, rp_row_task *task,
                         const void *context);

/* RMS norm with the tower's epsilon, of `size` values that zeros follow up to a multiple of
 * RP_STRIP. `out` may be x. */
void rp_encoder_normalize(const rp_encoder *encoder, const float *x, const float *gain,
                          int32_t size, float *out);

/* Whether the checkpoint has any tensor of an encoder with these settings. */
bool rp_encoder_has_tensors(const rp_encoder_config *config, const rp_checkpoint *checkpoint);

#endif
