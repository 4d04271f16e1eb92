/* model/options.h: what the user chooses about how a model is loaded. */
#ifndef RP_MODEL_OPTIONS_H
#define RP_MODEL_OPTIONS_H

#include "backend/options.h"

typedef struct {
    rp_backend_options backend;
    /* Where packed weights are kept between starts. If it is NULL or cannot be written, they are
     * packed into memory. */
    const char *pack_folder;
    /* NULL, or the model for which this one only drafts, which must outlive it. It then runs on
     * that one's device, needs no encoder, and has its output head in parts (head_parts.h). */
    const struct rp_shared_model *target;
    /* The file with a GGUF model's encoders. If it is NULL, one is looked for beside the model. */
    const char *mmproj;
    bool is_text_only;    /* leaves aside the encoders that the model can do without */
    int32_t image_tokens; /* the most that a picture of any size takes; 0: the model's own limits */
    /* Called while weights are packed, with their size so far and in all. May be NULL. */
    void (*progress)(void *context, uint64_t done, uint64_t total);
    void *progress_context;
} rp_model_options;

#endif
