/* Which files make a model, and when the cache has enough of them. */
#include "cli/hub.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/hub/download.h"
#include "cli/hub/environment.h"
#include "cli/hub/gguf.h"
#include "cli/hub/gguf_names.h"
#include "cli/terminal.h"
#include "format/family.h"
#include "format/folder.h"
#include "format/gguf_model.h"

#define CONFIG_FILE "config.json"

enum { MAX_NAME_PART = 96 };

/* What the cache must know of a file before the model counts as whole. */
typedef enum {
    REQUIRED, /* it is there */
    EXPECTED, /* it is there, or the repository is known to lack it */
    OPTIONAL, /* it is not known to be missing; huggingface_hub often leaves no record */
    SPARE,    /* nothing */
} need;

/* Downloaded in this order, with the weights last. So whenever a pull is cut short, something that
 * a whole model needs is still missing. */
static const struct {
    const char *name;
    need need;
} files[] = {
    {"special_tokens_map.json", SPARE}, {"generation_config.json", OPTIONAL},
    {"chat_template.jinja", OPTIONAL},  {"chat_template.json", OPTIONAL},
    {RP_INDEX_FILE, OPTIONAL},          {"tokenizer_config.json", EXPECTED},
    {"tokenizer.json", REQUIRED},
};

static bool is_met(need wanted, rp_hub_presence presence) {
    if (presence == RP_HUB_PRESENT || wanted == SPARE) return true;
    return wanted == OPTIONAL ? presence != RP_HUB_PENDING
                              : wanted == EXPECTED && presence == RP_HUB_ABSENT;
}

static rp_status check_file(const rp_hub_store *store, const char *file, need wanted,
                            rp_error *err) {
    if (is_met(wanted, rp_hub_store_find(store, file))) return RP_OK;
    return rp_fail(err, RP_NOT_FOUND, "its copy in %.200s lacks %.100s", store->root.text, file);
}

/* By its config, which must be there. A faulty one is left for the loader to name. */
static rp_status find_sight(const rp_hub_store *store, bool *sees, rp_error *err) {
    rp_json *config = NULL;
    if (rp_json_load(store->snapshot.text, CONFIG_FILE, &config, NULL) == RP_NO_MEMORY) {
        return rp_no_memory(err);
    }
    const char *type = rp_json_string(rp_json_get(config, "model_type"), NULL);
    const rp_wrapper *wrapper = type ? rp_wrapper_find(type) : NULL;
    rp_json_free(&config);
    *sees = wrapper && wrapper->sense == RP_SENSE_SIGHT;
    return RP_OK;
}

/* Either file may hold the settings for pictures. */
static rp_status check_picture_files(const rp_hub_store *store, rp_error *err) {
    const bool has_processor = rp_hub_store_find(store, RP_PROCESSOR_FILE) == RP_HUB_PRESENT;
    RP_TRY(check_file(store, RP_PICTURES_FILE, has_processor ? OPTIONAL : EXPECTED, err));
    return check_file(store, RP_PROCESSOR_FILE, OPTIONAL, err);
}

/* Selects the cached commit, and succeeds if it is whole. */
static rp_status check_cached(rp_hub_store *store, rp_error *err) {
    if (!rp_hub_store_select_main(store)) {
        return rp_fail(err, RP_NOT_FOUND, "there is no such folder, and no whole copy in %.200s",
                       store->root.text);
    }
    RP_TRY(check_file(store, CONFIG_FILE, REQUIRED, err));
    bool sees = false;
    RP_TRY(find_sight(store, &sees, err));
    if (sees) RP_TRY(check_picture_files(store, err));
    for (size_t i = 0; i < RP_COUNT(files); i++) {
        RP_TRY(check_file(store, files[i].name, files[i].need, err));
    }
    rp_shards shards;
    rp_status status = rp_shards_read(store->snapshot.text, &shards, err);
    for (size_t i = 0; i < shards.count && status == RP_OK; i++) {
        status = check_file(store, shards.names[i], REQUIRED, err);
    }
    rp_shards_free(&shards);
    return status;
}

static bool hub_has_openvino(const rp_hub_pull *pull) {
    rp_hub_reply reply;
    rp_error ignored;
    return rp_hub_ask(pull, pull->store.commit, RP_OPENVINO_FILE, &reply, &ignored) == RP_OK &&
           reply.status == 200;
}

static rp_status fetch(const rp_hub_pull *pull, const char *file, bool required, rp_error *err) {
    rp_hub_reply reply;
    RP_TRY(rp_hub_ask(pull, pull->store.commit, file, &reply, err));
    if (reply.status == 200) return rp_hub_download(pull, file, &reply, err);
    if (reply.status != 404) return rp_hub_refusal(pull, file, &reply, err);
    if (!required) return rp_hub_store_mark_absent(&pull->store, file, err);
    if (hub_has_openvino(pull)) {
        return rp_fail(err, RP_UNSUPPORTED, "the repository has no %s, only %s: %s", file,
                       RP_OPENVINO_FILE, RP_OPENVINO_ADVICE);
    }
    return rp_fail(err, RP_NOT_FOUND,
                   "the repository has no %s; name one with a tokenizer.json and weights in "
                   "safetensors, since .bin files are not read, or add a GGUF file's tag, as in "
                   "owner/name:Q4_K_M",
                   file);
}

/* Asks which commit is the newest, by way of its config, and selects it. */
static rp_status find_newest(rp_hub_pull *pull, rp_hub_reply *config, rp_error *err) {
    RP_TRY(rp_hub_ask(pull, "main", CONFIG_FILE, config, err));
    return rp_hub_select_commit(pull, CONFIG_FILE, config, err);
}

/* refs/main moves last, so an update that fails leaves the older commit in use. */
static rp_status fetch_all(const rp_hub_pull *pull, const rp_hub_reply *config, rp_error *err) {
    RP_TRY(rp_hub_download(pull, CONFIG_FILE, config, err));
    bool sees = false;
    RP_TRY(find_sight(&pull->store, &sees, err));
    if (sees) {
        RP_TRY(fetch(pull, RP_PICTURES_FILE, false, err));
        RP_TRY(fetch(pull, RP_PROCESSOR_FILE, false, err));
    }
    for (size_t i = 0; i < RP_COUNT(files); i++) {
        RP_TRY(fetch(pull, files[i].name, files[i].need == REQUIRED, err));
    }
    rp_shards shards;
    rp_status status = rp_shards_read(pull->store.snapshot.text, &shards, err);
    for (size_t i = 0; i < shards.count && status == RP_OK; i++) {
        status = fetch(pull, shards.names[i], true, err);
    }
    rp_shards_free(&shards);
    return status == RP_OK ? rp_hub_store_publish(&pull->store, err) : status;
}

/* A hub that cannot be reached is no failure if the cache is whole. */
static rp_status fall_back(const rp_hub_pull *pull, bool cached, rp_status status,
                           const rp_error *cause, rp_error *err) {
    if (status != RP_IO || !cached) return rp_fail(err, status, "%s", cause->message);
    rp_terminal_note("using the cached copy of %s: %s", pull->repository, cause->message);
    return RP_OK;
}

static rp_status update(rp_hub_pull *pull, bool cached, rp_path *out, rp_error *err) {
    rp_hub_reply config;
    rp_error cause;
    rp_status status = find_newest(pull, &config, &cause);
    status = status == RP_OK ? fetch_all(pull, &config, err)
                             : fall_back(pull, cached, status, &cause, err);
    if (status == RP_NOT_FOUND) rp_hub_gguf_suggest(pull, err);
    *out = pull->store.snapshot;
    return status;
}

/* *out is the cached copy, if there is one. refs/main stays where it is if moving it would leave
 * the repository's safetensors behind. */
static rp_status update_gguf(rp_hub_pull *pull, const char *tag, bool cached, rp_path *out,
                             rp_error *err) {
    const rp_status safetensors = check_cached(&pull->store, NULL);
    if (safetensors == RP_NO_MEMORY) return rp_no_memory(err);
    rp_error cause;
    const rp_status status = rp_hub_gguf_find_newest(pull, tag, out, &cause);
    if (status != RP_OK) return fall_back(pull, cached, status, &cause, err);
    RP_TRY(rp_hub_gguf_fetch(pull, out, err));
    return safetensors == RP_OK ? RP_OK : rp_hub_store_publish(&pull->store, err);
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
                           : check_cached(&pull.store, &lack);
    if (status == RP_NO_MEMORY) return rp_no_memory(err);
    if (!tag) *out = pull.store.snapshot;
    const bool cached = status == RP_OK, offline = rp_hub_is_offline();
    if (offline && !cached) {
        return rp_fail(err, RP_NOT_FOUND, "%.400s; unset HF_HUB_OFFLINE to download it",
                       lack.message);
    }
    if (offline || (cached && !options->refresh)) return RP_OK;
    RP_TRY(rp_hub_client_create(&pull.client, err));
    status = tag ? update_gguf(&pull, tag, cached, out, err) : update(&pull, cached, out, err);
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
    if (!exported && !rp_folder_holds(folder.text, CONFIG_FILE) && !holds_gguf(&folder))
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
    const rp_status status = resolve_name(name, tag, options, out, err);
    return rp_error_context(err, status, "%s", model);
}
