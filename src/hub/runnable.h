/* hub/runnable.h: whether reprise can run a model, judged without its weights. No network.
 *
 * Nothing here knows what is supported. Each step calls the loader's own code on the files that
 * have come so far, so a download can stop at the first refusal. */
#ifndef RP_HUB_RUNNABLE_H
#define RP_HUB_RUNNABLE_H

#include "arch/config.h"
#include "arch/encoder_config.h"
#include "format/checkpoint.h"

/* What a model is wanted for. */
typedef enum {
    RP_USE_FILES, /* it will not run here, so nothing is checked */
    RP_USE_CHAT,
    RP_USE_SPEECH,
    RP_USE_EITHER, /* whichever of those two its config.json says */
} rp_model_use;

/* Starts with only `use` set, and owns no memory. */
typedef struct {
    rp_model_use use;         /* no longer RP_USE_EITHER once the config is read */
    rp_config config;         /* of a chat model */
    rp_whisper_config speech; /* of a speech model */
} rp_runnable;

/* The steps for a folder, in this order. The first needs only config.json; the second needs all
 * files but the weights. */
rp_status rp_runnable_check_config(rp_runnable *model, const char *folder, rp_error *err);
rp_status rp_runnable_check_small_files(rp_runnable *model, const char *folder, rp_error *err);

/* In place of those two, for the first part of a GGUF model. */
rp_status rp_runnable_check_metadata(rp_runnable *model, const rp_gguf *first, rp_error *err);

/* The last step for either. The checkpoint may be an outline. */
rp_status rp_runnable_check_tensors(rp_runnable *model, const rp_checkpoint *checkpoint,
                                    rp_error *err);

/* All the steps, for a folder or a GGUF file that is here in full. */
rp_status rp_runnable_check(const char *path, rp_model_use use, rp_error *err);

/* Fails if no GGUF model can serve for this use. */
rp_status rp_runnable_allow_gguf(rp_model_use use, rp_error *err);

/* Ends the message with the advice and what it names, shortening the cause if both do not fit. */
void rp_runnable_advise(rp_error *err, const char *advice, const char *names);

/* If `status` is a refusal by one of the steps, ends the message with models that do run. */
void rp_runnable_suggest(rp_model_use use, bool is_gguf, rp_status status, rp_error *err);

#endif
