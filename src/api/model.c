#include "api/model.h"

#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "backend/device.h"
#include "base/alloc.h"
#include "model/shared.h"

static const rp_layout LAYOUT = RP_LAYOUT(reprise_model_options, device);

reprise_status reprise_model_options_defaults(reprise_model_options *options, size_t size) {
    rp_error err;
    return rp_api_result(rp_layout_write(&LAYOUT, &(reprise_model_options){0}, options, size, &err),
                         &err);
}

static int count_cpus(void) {
    long count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
    return count < 1 ? 1 : count > RP_MAX_THREADS ? RP_MAX_THREADS : (int)count;
}

/* The paths may be opened again later, when the program may have changed its directory. */
static rp_status make_absolute(const char *path, rp_path *out, rp_error *err) {
    rp_path here;
    if (!*path) return rp_fail(err, RP_INVALID, "a path is empty");
    if (*path != '/' && getcwd(here.text, sizeof here.text)) {
        return rp_path_join(out, here.text, path, err);
    }
    if ((size_t)snprintf(out->text, sizeof out->text, "%s", path) < sizeof out->text) return RP_OK;
    return rp_fail(err, RP_INVALID, "a path is too long");
}

static rp_status read_options(const reprise_model_options *theirs, reprise_model *model,
                              rp_error *err) {
    static const rp_weight_format formats[] = {[REPRISE_WEIGHTS_AUTO] = RP_WEIGHTS_AUTO,
                                               [REPRISE_WEIGHTS_INT8] = RP_WEIGHTS_INT8,
                                               [REPRISE_WEIGHTS_F16] = RP_WEIGHTS_F16,
                                               [REPRISE_WEIGHTS_INT4] = RP_WEIGHTS_INT4};
    reprise_model_options o = {0};
    RP_TRY(rp_layout_read(&LAYOUT, theirs, &o, err));
    RP_TRY(rp_check_range("weight_format", o.weight_format, 0, REPRISE_WEIGHTS_F16, err));
    RP_TRY(rp_check_range("kv_format", o.kv_format, 0, REPRISE_KV_F16, err));
    RP_TRY(rp_check_range("n_threads", o.n_threads, 0, RP_MAX_THREADS, err));
    RP_TRY(rp_check_range("max_batch_tokens", o.max_batch_tokens, 0, RP_MAX_BATCH_TOKENS, err));
    if (o.pack_folder) RP_TRY(make_absolute(o.pack_folder, &model->pack_folder, err));
    model->options.pack_folder = o.pack_folder ? model->pack_folder.text : NULL;
    model->options.backend = (rp_backend_options){
        .weight_format = formats[o.weight_format],
        .kv_format = o.kv_format == REPRISE_KV_F16 ? RP_KV_F16 : RP_KV_U8,
        .isa = rp_isa_best(),
        .n_threads = o.n_threads ? o.n_threads : count_cpus(),
        .max_batch_tokens = o.max_batch_tokens,
    };
    const rp_status status =
        rp_device_parse(o.device ? o.device : "cpu", &model->options.backend.device, err);
    return rp_error_context(err, status, "'device'");
}

static rp_status load(const char *path, const reprise_model_options *options, reprise_model *model,
                      rp_error *err) {
    RP_TRY(read_options(options, model, err));
    RP_TRY(make_absolute(path, &model->path, err));
    RP_TRY(rp_shared_model_load(model->path.text, &model->options, &model->shared, err));
    model->config = model->shared->config;
    model->fingerprint = model->shared->fingerprint;
    model->kernels = *rp_kernels_select(model->options.backend.isa);
    RP_TRY(rp_tokenizer_open(model->path.text, &model->tokenizer, err));
    return rp_chat_open(model->path.text, model->tokenizer, &model->chat, err);
}

reprise_status reprise_model_load(const char *path, const reprise_model_options *options,
                                  reprise_model **model) {
    RP_REQUIRE(model, "'model' is NULL");
    *model = NULL;
    RP_REQUIRE(path, "'path' is NULL");
    rp_error err;
    reprise_model *made = rp_alloc(1, sizeof *made);
    if (!made) return rp_api_result(rp_no_memory(&err), &err);
    pthread_mutex_init(&made->lock, NULL);
    const rp_host host = rp_api_enter();
    const rp_status status = load(path, options, rp_api_hold(made), &err);
    rp_api_leave(&host);
    if (status == RP_OK) {
        *model = made;
    } else {
        reprise_model_free(made);
    }
    return rp_api_result(status, &err);
}

reprise_model *rp_api_hold(reprise_model *model) {
    atomic_fetch_add(&model->holders, 1);
    return model;
}

void reprise_model_free(reprise_model *model) {
    if (!model || atomic_fetch_sub(&model->holders, 1) > 1) return;
    rp_shared_model_release(&model->shared);
    pthread_mutex_destroy(&model->lock);
    rp_chat_free(&model->chat);
    rp_tokenizer_free(&model->tokenizer);
    rp_free(model);
}

/* Makes sure that model->shared is there and undamaged. */
static rp_status restore_weights(reprise_model *model, rp_error *err) {
    if (model->shared) {
        rp_shared_model_check(model->shared);
        if (!rp_shared_model_fault(model->shared)) return RP_OK;
        rp_shared_model_release(&model->shared);
    }
    RP_TRY(rp_shared_model_load(model->path.text, &model->options, &model->shared, err));
    if (rp_digest_equal(&model->shared->fingerprint, &model->fingerprint)) return RP_OK;
    rp_shared_model_release(&model->shared);
    return rp_fail(err, RP_IO, "%s: the files have changed; load the model again",
                   model->path.text);
}

rp_status rp_api_borrow(reprise_model *model, rp_model **out, rp_error *err) {
    *out = NULL;
    pthread_mutex_lock(&model->lock);
    rp_status status = restore_weights(model, err);
    if (status == RP_OK) status = rp_model_create(model->shared, out, err);
    pthread_mutex_unlock(&model->lock);
    return status;
}

void rp_api_give_back(reprise_model *model, rp_model *borrowed) {
    if (borrowed && rp_model_fault(borrowed)) {
        pthread_mutex_lock(&model->lock);
        if (model->shared == rp_model_shared(borrowed)) rp_shared_model_release(&model->shared);
        pthread_mutex_unlock(&model->lock);
    }
    rp_model_free(&borrowed);
}

int32_t reprise_model_vocabulary_size(const reprise_model *model) {
    return model ? model->config.spec.vocabulary_size : 0;
}

int32_t reprise_model_context_size(const reprise_model *model) {
    return model ? model->config.context_size : 0;
}

bool reprise_model_is_end_token(const reprise_model *model, int32_t token) {
    if (!model || token < 0) return false;
    for (int32_t i = 0; i < model->config.n_end_tokens; i++) {
        if (model->config.end_tokens[i] == token) return true;
    }
    return token == rp_chat_end_token(model->chat);
}
