/* service/bundle.h: all that is loaded from a model's files: weights, tokenizer, chat template.
 * Any number of services and library contexts run on one. Once it is open, any thread may call. */
#ifndef RP_SERVICE_BUNDLE_H
#define RP_SERVICE_BUNDLE_H

#include <pthread.h>

#include "base/file.h"
#include "chat/chat.h"
#include "model/model.h"

typedef struct {
    /* These never change once it is open. */
    rp_path path;
    rp_model_options options; /* with the number of threads filled in */
    rp_config config;
    rp_encoders encoders;
    rp_digest fingerprint;
    rp_tokenizer *tokenizer;
    rp_chat *chat; /* NULL unless it was asked for */

    pthread_mutex_t lock;
    rp_shared_model *weights; /* under the lock; NULL after a fault */
} rp_bundle;

/* `path` is a folder or a GGUF file. With 0 threads in the options, there is one for each core that
 * the process may use (service/machine.h). What the options point to must be valid whenever a model
 * is borrowed, since that may load the weights again. */
rp_status rp_bundle_open(const char *path, const rp_model_options *options, bool with_chat,
                         rp_bundle **out, rp_error *err);

/* Every model must have been given back. */
void rp_bundle_free(rp_bundle **bundle);

/* A model with threads and pages of its own, over the shared weights. The files are read again only
 * if the weights have been lost, to a damaged pack or a failed device. */
rp_status rp_bundle_borrow(rp_bundle *bundle, rp_model **out, rp_error *err);

/* Frees and clears *model, which may be NULL. */
void rp_bundle_give_back(rp_bundle *bundle, rp_model **model);

#endif
