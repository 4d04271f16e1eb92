#include "service/bundle.h"

#include <stdio.h>

#include "base/alloc.h"
#include "model/shared.h"
#include "service/machine.h"

static rp_status load(const char *path, bool with_chat, rp_bundle *bundle, rp_error *err) {
    rp_backend_options *backend = &bundle->options.backend;
    if (backend->n_threads == 0) backend->n_threads = rp_default_threads();
    snprintf(bundle->path.text, sizeof bundle->path.text, "%s", path);
    /* The model first: a foreign architecture says more than the foreign tokenizer beside it. */
    RP_TRY(rp_shared_model_load(path, &bundle->options, &bundle->weights, err));
    bundle->config = bundle->weights->config;
    bundle->encoders = bundle->weights->encoders.configs;
    bundle->fingerprint = bundle->weights->fingerprint;
    RP_TRY(rp_tokenizer_open(path, &bundle->tokenizer, err));
    return with_chat ? rp_chat_open(path, bundle->tokenizer, &bundle->chat, err) : RP_OK;
}

rp_status rp_bundle_open(const char *path, const rp_model_options *options, bool with_chat,
                         rp_bundle **out, rp_error *err) {
    rp_bundle *bundle = *out = rp_alloc(1, sizeof *bundle);
    if (!bundle) return rp_no_memory(err);
    pthread_mutex_init(&bundle->lock, NULL);
    bundle->options = *options;
    const rp_status status = load(path, with_chat, bundle, err);
    if (status != RP_OK) rp_bundle_free(out);
    return status;
}

void rp_bundle_free(rp_bundle **bundle) {
    if (!*bundle) return;
    rp_chat_free(&(*bundle)->chat);
    rp_tokenizer_free(&(*bundle)->tokenizer);
    rp_shared_model_release(&(*bundle)->weights);
    pthread_mutex_destroy(&(*bundle)->lock);
    rp_free(*bundle);
    *bundle = NULL;
}

static bool is_same_model(const rp_bundle *bundle, const rp_shared_model *weights) {
    for (int kind = 0; kind < RP_MEDIA_KINDS; kind++) {
        const rp_encoder_config *then = &bundle->encoders.of[kind];
        const rp_encoder_config *now = &weights->encoders.configs.of[kind];
        if (!rp_digest_equal(&then->digest, &now->digest)) return false;
    }
    return rp_digest_equal(&weights->fingerprint, &bundle->fingerprint);
}

/* Makes sure that the weights are there and undamaged. */
static rp_status restore_weights(rp_bundle *bundle, rp_error *err) {
    rp_shared_model **weights = &bundle->weights;
    if (*weights) {
        rp_shared_model_check(*weights);
        if (!rp_shared_model_fault(*weights)) return RP_OK;
        rp_shared_model_release(weights);
    }
    RP_TRY(rp_shared_model_load(bundle->path.text, &bundle->options, weights, err));
    if (is_same_model(bundle, *weights)) return RP_OK;
    rp_shared_model_release(weights);
    return rp_fail(err, RP_IO, "%s: the files have changed; load the model again",
                   bundle->path.text);
}

rp_status rp_bundle_borrow(rp_bundle *bundle, rp_model **out, rp_error *err) {
    *out = NULL;
    pthread_mutex_lock(&bundle->lock);
    rp_status status = restore_weights(bundle, err);
    if (status == RP_OK) status = rp_model_create(bundle->weights, out, err);
    pthread_mutex_unlock(&bundle->lock);
    return status;
}

void rp_bundle_give_back(rp_bundle *bundle, rp_model **model) {
    if (*model && rp_model_fault(*model)) {
        pthread_mutex_lock(&bundle->lock);
        if (bundle->weights == rp_model_shared(*model)) {
            rp_shared_model_release(&bundle->weights);
        }
        pthread_mutex_unlock(&bundle->lock);
    }
    rp_model_free(model);
}
