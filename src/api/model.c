#include "api/model.h"

#include <stdio.h>
#include <unistd.h>

#include "backend/device.h"
#include "base/alloc.h"

static const rp_struct_layout LAYOUT = RP_LAYOUT(reprise_model_options, device);

reprise_status reprise_model_options_defaults(reprise_model_options *options, size_t size) {
    rp_error err;
    return rp_api_result(rp_layout_write(&LAYOUT, &(reprise_model_options){0}, options, size, &err),
                         &err);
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
                              rp_model_options *out, rp_error *err) {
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
    RP_TRY(rp_check_range("image_max_tokens", o.image_max_tokens, 0, INT32_MAX, err));
    if (o.pack_folder) RP_TRY(make_absolute(o.pack_folder, &model->pack_folder, err));
    if (o.mmproj) RP_TRY(make_absolute(o.mmproj, &model->mmproj, err));
    out->pack_folder = o.pack_folder ? model->pack_folder.text : NULL;
    out->mmproj = o.mmproj ? model->mmproj.text : NULL;
    out->is_text_only = o.text_only != 0;
    out->image_tokens = o.image_max_tokens;
    out->backend = (rp_backend_options){
        .weight_format = formats[o.weight_format],
        .kv_format = o.kv_format == REPRISE_KV_F16 ? RP_KV_F16 : RP_KV_U8,
        .isa = rp_isa_best(),
        .n_threads = o.n_threads,
        .max_batch_tokens = o.max_batch_tokens,
    };
    const rp_status status =
        rp_device_parse(o.device ? o.device : "cpu", &out->backend.device, err);
    return rp_error_context(err, status, "'device'");
}

static rp_status load(const char *path, const reprise_model_options *options, reprise_model *model,
                      rp_error *err) {
    rp_model_options ours = {0};
    rp_path absolute;
    RP_TRY(read_options(options, model, &ours, err));
    RP_TRY(make_absolute(path, &absolute, err));
    return rp_bundle_open(absolute.text, &ours, true, &model->bundle, err);
}

reprise_status reprise_model_load(const char *path, const reprise_model_options *options,
                                  reprise_model **model) {
    RP_REQUIRE(model, "'model' is NULL");
    *model = NULL;
    RP_REQUIRE(path, "'path' is NULL");
    rp_error err;
    reprise_model *made = rp_alloc(1, sizeof *made);
    if (!made) return rp_api_result(rp_no_memory(&err), &err);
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
    rp_bundle_free(&model->bundle);
    rp_free(model);
}

int32_t reprise_model_vocabulary_size(const reprise_model *model) {
    return model ? model->bundle->config.spec.vocabulary_size : 0;
}

int32_t reprise_model_context_size(const reprise_model *model) {
    return model ? model->bundle->config.context_size : 0;
}

bool reprise_model_is_end_token(const reprise_model *model, int32_t token) {
    if (!model || token < 0) return false;
    for (int32_t i = 0; i < model->bundle->config.n_end_tokens; i++) {
        if (model->bundle->config.end_tokens[i] == token) return true;
    }
    return token == rp_chat_end_token(model->bundle->chat);
}
