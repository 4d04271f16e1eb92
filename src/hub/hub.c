/* What a model's name means, and whether the cache or the hub is asked for it. */
#include "hub/hub.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "format/folder.h"
#include "format/gguf_model.h"
#include "hub/download.h"
#include "hub/environment.h"
#include "hub/gguf.h"
#include "hub/gguf_names.h"
#include "hub/safetensors.h"
#include "terminal/terminal.h"

enum { MAX_NAME_PART = 96 };

/* A hub that cannot be reached is no failure if the cache is whole. */
static rp_status fall_back(const rp_hub_pull *pull, bool cached, rp_status status,
                           const rp_error *cause, rp_error *err) {
    if (status != RP_IO || !cached) return rp_fail(err, status, "%s", cause->message);
    rp_terminal_note("using the cached copy of %s: %s", pull->repository, cause->message);
    return RP_OK;
}

static rp_status update(rp_hub_pull *pull, rp_model_use use, bool cached, rp_path *out,
                        rp_error *err) {
    rp_hub_reply config;
    rp_error cause;
    rp_status status = rp_hub_safetensors_find_newest(pull, &config, &cause);
    status = status == RP_OK ? rp_hub_safetensors_fetch(pull, &config, use, err)
                             : fall_back(pull, cached, status, &cause, err);
    const bool may_be_gguf =
        status == RP_NOT_FOUND || status == RP_INVALID || status == RP_UNSUPPORTED;
    if (may_be_gguf && use != RP_USE_SPEECH) rp_hub_gguf_suggest(pull, err);
    *out = pull->store.snapshot;
    return status;
}

/* *out is the cached copy, if there is one. refs/main stays where it is if moving it would leave
 * the repository's safetensors behind. */
static rp_status update_gguf(rp_hub_pull *pull, const char *tag, rp_model_use use, bool cached,
                             rp_path *out, rp_error *err) {
    const rp_status safetensors = rp_hub_safetensors_find_cached(&pull->store, NULL);
    if (safetensors == RP_NO_MEMORY) return rp_no_memory(err);
    rp_error cause;
    rp_buffer list = {0};
    const rp_status found = rp_hub_gguf_find_newest(pull, tag, out, &list, &cause);
    const rp_status status = found == RP_OK ? rp_hub_gguf_fetch(pull, out, &list, use, err)
                                            : fall_back(pull, cached, found, &cause, err);
    rp_buffer_free(&list);
    if (found != RP_OK || status != RP_OK || safetensors == RP_OK) return status;
    return rp_hub_store_publish(&pull->store, err);
}

/* `tag` is NULL for a model in safetensors. */
static rp_status resolve_name(const char *name, const char *tag, const rp_hub_options *options,
                              rp_path *out, rp_error *err) {
    rp_hub_pull pull = {.repository = name, .thorough = options->refresh};
    rp_path cache;
    RP_TRY(options->cache_folder && options->cache_folder[0]
               ? rp_hub_expand_path(options->cache_folder, &cache, err)
               : rp_hub_cache_folder(&cache, err));
    RP_TRY(rp_hub_store_init(&pull.store, cache.text, name, err));
    rp_error lack;
    rp_status status = tag ? rp_hub_gguf_find_cached(&pull.store, tag, out, &lack)
                           : rp_hub_safetensors_find_cached(&pull.store, &lack);
    if (status == RP_NO_MEMORY) return rp_no_memory(err);
    if (!tag) *out = pull.store.snapshot;
    const bool cached = status == RP_OK, offline = rp_hub_is_offline();
    if (offline && !cached) {
        return rp_fail(err, RP_NOT_FOUND, "%.400s; unset HF_HUB_OFFLINE to download it",
                       lack.message);
    }
    if (offline || (cached && !options->refresh)) return RP_OK;
    RP_TRY(rp_hub_client_create(&pull.client, err));
    status = tag ? update_gguf(&pull, tag, options->use, cached, out, err)
                 : update(&pull, options->use, cached, out, err);
    rp_hub_client_free(&pull.client);
    return status;
}

/* The hub's own rule, which also keeps a name from leaving the cache or clashing with another. */
static bool is_hub_name(const char *name) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                  "0123456789_-.";
    if (strstr(name, "--") || strstr(name, "..")) return false;
    for (int part = 0; part < 2; part++) {
        const size_t size = strspn(name, allowed);
        if (size == 0 || size > MAX_NAME_PART || name[size] != (part == 0 ? '/' : '\0') ||
            strchr("-.", name[0]) || strchr("-.", name[size - 1])) {
            return false;
        }
        name += size + 1;
    }
    return true;
}

static bool is_openvino_export(const rp_path *folder) {
    return rp_folder_holds(folder->text, RP_OPENVINO_FILE) &&
           !rp_folder_holds(folder->text, RP_WEIGHTS_FILE) &&
           !rp_folder_holds(folder->text, RP_INDEX_FILE);
}

/* A faulty one counts, so that its fault is reported. */
static bool holds_gguf(const rp_path *path) {
    if (!rp_is_folder(path->text)) return rp_is_gguf(path->text);
    rp_gguf_model model;
    const bool holds = rp_gguf_model_open(path->text, &model, NULL) != RP_OK || model.n_parts > 0;
    rp_gguf_close(&model.first);
    return holds;
}

/* OpenVINO Model Server keeps the model NAME in REPOSITORY/NAME. An export there gives way to the
 * hub's model of that name, which is what it was made from. */
static bool find_in_repository(const char *model, const char *repository, rp_path *out) {
    rp_path root, folder;
    if (!repository || rp_hub_expand_path(repository, &root, NULL) != RP_OK ||
        rp_path_join(&folder, root.text, model, NULL) != RP_OK) {
        return false;
    }
    const bool exported = is_openvino_export(&folder);
    if (exported && is_hub_name(model)) {
        rp_terminal_note("%s holds OpenVINO IR, which is not read; using the hub's %s", folder.text,
                         model);
        return false;
    }
    if (!exported && !rp_folder_holds(folder.text, "config.json") && !holds_gguf(&folder))
        return false;
    *out = folder;
    return true;
}

static rp_status no_such_model(const char *path, bool is_file, rp_error *err) {
    rp_error cause;
    const rp_status status =
        rp_fail_errno(&cause, is_file ? "cannot open" : "cannot open the folder", path);
    return rp_fail(err, status,
                   "%.380s; name a folder, a GGUF file, or a model on the hub as owner/name or "
                   "owner/name:Q4_K_M",
                   cause.message);
}

/* The hub's pages give a name for Ollama as hf.co/owner/name:TAG. */
static const char *without_host(const char *model) {
    static const char *const hosts[] = {"hf.co/", "huggingface.co/", "https://huggingface.co/"};
    for (size_t i = 0; i < RP_COUNT(hosts); i++) {
        const size_t size = strlen(hosts[i]);
        if (strncmp(model, hosts[i], size) == 0 && strchr(model + size, '/')) return model + size;
    }
    return model;
}

rp_status rp_hub_resolve(const char *model, const rp_hub_options *options, rp_path *out,
                         rp_error *err) {
    if (!model[0]) return rp_fail(err, RP_INVALID, "the model's name is empty");
    rp_path path;
    RP_TRY(rp_hub_expand_path(model, &path, err));
    if (rp_is_folder(path.text) || rp_is_gguf(path.text) ||
        find_in_repository(model, options->cache_folder, &path)) {
        /* Said now, since an export's other faults would hide this one. */
        if (is_openvino_export(&path)) return rp_folder_lacks(path.text, RP_WEIGHTS_FILE, err);
        *out = path;
        return RP_OK;
    }
    if (access(path.text, F_OK) == 0) {
        return rp_fail(err, RP_INVALID,
                       "%.300s is a file; name a folder that holds config.json, tokenizer.json and "
                       "safetensors, or a GGUF file",
                       path.text);
    }
    model = without_host(model);
    char name[2 * MAX_NAME_PART + 3]; /* one that is cut short is still too long */
    const size_t size = strcspn(model, ":");
    const char *tag = model[size] ? model + size + 1 : NULL;
    snprintf(name, sizeof name, "%.*s", (int)size, model);
    const bool is_file = !tag && rp_gguf_parse_name(model, &(rp_gguf_name){0});
    if (is_file || !is_hub_name(name) || (tag && !rp_hub_is_safe_path(tag))) {
        return no_such_model(path.text, is_file, err);
    }
    if (tag) RP_TRY(rp_runnable_allow_gguf(options->use, err));
    const rp_status status = resolve_name(name, tag, options, out, err);
    return rp_error_context(err, status, "%s", model);
}
