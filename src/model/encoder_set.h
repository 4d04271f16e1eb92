/* model/encoder_set.h: finding and loading a model's encoders, at most one for each kind of media.
 *
 * A folder has them in its checkpoint, and a GGUF model in an mmproj file. Most such models are
 * also used for text alone. So an encoder that cannot be used is left aside with a warning, unless
 * it is integral (arch/encoder_config.h) or the user has named its file. */
#ifndef RP_MODEL_ENCODER_SET_H
#define RP_MODEL_ENCODER_SET_H

#include "arch/config.h"
#include "model/encoder.h"

/* Starts as {0}. */
typedef struct {
    rp_encoders configs;
    rp_path mmproj;                           /* empty, unless they are in such a file */
    rp_encoder_model *models[RP_MEDIA_KINDS]; /* NULL until they are loaded */
    uint64_t weight_bytes;
} rp_encoder_set;

/* Reads the settings. `path` and `config` are the model's. */
rp_status rp_encoder_set_read(const char *path, const rp_config *config,
                              const rp_model_options *options, rp_encoder_set *set, rp_error *err);

/* Then loads the weights. The source has the model's own checkpoint. The caller frees the set, on
 * failure too. */
rp_status rp_encoder_set_load(const rp_module_source *source, const rp_config *config,
                              rp_encoder_set *set, rp_error *err);
void rp_encoder_set_free(rp_encoder_set *set);

/* As rp_pack_map_check and rp_pack_map_fault, for the encoders' files of packed weights. */
void rp_encoder_set_check(const rp_encoder_set *set);
const char *rp_encoder_set_fault(const rp_encoder_set *set);

/* Tells the decoder's shapes of attention what pictures change. */
void rp_encoder_set_adapt(const rp_encoder_set *set, rp_program *decoder);

/* Whether there are mmproj files for a GGUF model of this family. */
bool rp_takes_mmproj(const rp_config *config);

/* Whether an mmproj file with this header goes with the model, by its kinds of encoder and the
 * width of their output. */
rp_status rp_mmproj_check(const rp_config *config, const rp_gguf *mmproj, rp_error *err);

#endif
