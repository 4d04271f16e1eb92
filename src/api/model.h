/* api/model.h: the public model, and the loaded weights that it lends to engines and contexts.
 *
 * An rp_model has one page pool and one step's scratch, so each engine and context needs its own.
 * The first takes the one that loading made, and further ones open the files again. */
#ifndef RP_API_MODEL_H
#define RP_API_MODEL_H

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
    rp_model *_Atomic idle;
};

/* One more holder, who lets go with reprise_model_free. */
reprise_model *rp_api_hold(reprise_model *model);

/* Any thread may call. What is given back may be NULL. */
rp_status rp_api_borrow(reprise_model *model, rp_model **out, rp_error *err);
void rp_api_give_back(reprise_model *model, rp_model *borrowed);

#endif
