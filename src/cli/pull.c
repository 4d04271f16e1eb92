/* cli/pull.c: `reprise pull`. */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/runtime.h"
#include "format/gguf_model.h"
#include "hub/environment.h"
#include "hub/hub.h"

/* Opening a model leaves its packed weights where later starts find them. */
static rp_status pack(const char *path, int32_t format, const rp_options *options, rp_error *err) {
    rp_options chosen = *options;
    chosen.model = path;
    chosen.weight_format = format;
    chosen.device.kind = RP_DEVICE_CPU; /* every device takes the same packs */
    rp_runtime runtime;
    rp_status status = rp_runtime_open_model(&chosen, &runtime, err);
    if (status == RP_OK && !rp_model_keeps_pack(runtime.service.model)) {
        status = rp_fail(
            err, RP_IO,
            "the packed weights were not kept; set XDG_CACHE_HOME to a folder that can be written");
    }
    rp_runtime_close(&runtime);
    return status;
}

/* A download is checked before its weights come. The check is repeated on the files themselves,
 * since a folder or a cached model has had none. */
static rp_status fetch(const char *model, rp_model_use use, const rp_options *options,
                       rp_path *path, rp_error *err) {
    const rp_hub_options hub = {.cache_folder = options->repository, .refresh = true, .use = use};
    RP_TRY(rp_hub_resolve(model, &hub, path, err));
    return rp_runnable_check(path->text, use, err);
}

/* The file of an MTP head is no model, and can be checked only by packing it beside one. */
static rp_status fetch_draft(const rp_options *options, rp_path *path, rp_error *err) {
    const char *name = options->draft_model;
    if (!rp_is_gguf(name)) return fetch(name, RP_USE_CHAT, options, path, err);
    return rp_hub_expand_path(name, path, err);
}

static rp_status pull(const char *model, const rp_options *options, rp_error *err) {
    rp_path path;
    RP_TRY(fetch(model, RP_USE_EITHER, options, &path, err));
    for (int32_t i = 0; i < options->weight_formats.count; i++) {
        RP_TRY(pack(path.text, options->weight_formats.items[i], options, err));
    }
    puts(path.text);
    fflush(stdout);
    return RP_OK;
}

rp_exit rp_command_pull(const rp_options *options, rp_error *err) {
    /* These two open only beside a chat model, so they are fetched first and packed with one. */
    rp_path draft, speech;
    rp_status status = RP_OK;
    if (options->draft_model) {
        status = fetch_draft(options, &draft, err);
        status = rp_error_context(err, status, "--draft-model");
    }
    if (status == RP_OK && options->speech_model) {
        status = fetch(options->speech_model, RP_USE_SPEECH, options, &speech, err);
        status = rp_error_context(err, status, "--speech-model");
    }
    if (status == RP_OK && (options->model || options->arguments.count == 0)) {
        status = pull(rp_options_model(options), options, err);
    }
    for (size_t i = 0; status == RP_OK && i < options->arguments.count; i++) {
        status = pull(options->arguments.items[i], options, err);
    }
    if (status == RP_OK && options->draft_model) puts(draft.text);
    if (status == RP_OK && options->speech_model) puts(speech.text);
    return rp_exit_for(status);
}
