/* api/model.h: the public model. Each of its engines and contexts gets an rp_model of its own, and
 * all of those share one copy of the weights. */
#ifndef RP_API_MODEL_H
#define RP_API_MODEL_H

#include <pthread.h>
#include <stdatomic.h>

#include "api/call.h"
#include "base/file.h"
#include "chat/chat.h"
#include "model/model.h"

struct reprise_model {
    /* These never change once it is loaded. */
    rp_path path, pack_folder;
    rp_model_options options;
    rp_config config;
    rp_digest fingerprint;
    rp_kernels kernels;
    rp_tokenizer *tokenizer;
    rp_chat *chat;

    atomic_int holders; /* the caller, and each handle made from it */
    pthread_mutex_t lock;
    rp_shared_model *shared; /* under the lock; NULL after a fault */
};

/* One more holder, who lets go with reprise_model_free. */
reprise_model *rp_api_hold(reprise_model *model);

/* Any thread may call. The files are read again only if the weights have been lost, to a damaged
 * pack or a failed device. What is given back may be NULL. */
rp_status rp_api_borrow(reprise_model *model, rp_model **out, rp_error *err);
void rp_api_give_back(reprise_model *model, rp_model *borrowed);

#endif
