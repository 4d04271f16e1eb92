#include "hub/safetensors.h"

#include "arch/family.h"
#include "format/folder.h"
#include "hub/preview.h"

#define CONFIG_FILE "config.json"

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
    {"special_tokens_map.json", SPARE},
    {"generation_config.json", OPTIONAL},
    {"chat_template.jinja", OPTIONAL},
    {"chat_template.json", OPTIONAL},
    {"additional_chat_templates/tool_use.jinja", OPTIONAL},
    {"tokenizer_config.json", EXPECTED},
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

/* By its config, which must be there. *out is NULL for a model that can have no encoder. A faulty
 * config is left for the loader to name. */
static rp_status find_wrapper(const rp_hub_store *store, const rp_wrapper **out, rp_error *err) {
    rp_json *config = NULL;
    if (rp_json_load(store->snapshot.text, CONFIG_FILE, &config, NULL) == RP_NO_MEMORY) {
        return rp_no_memory(err);
    }
    const char *type = rp_json_string(rp_json_get(config, "model_type"), NULL);
    *out = type ? rp_wrapper_find(type) : NULL;
    rp_json_free(&config);
    return RP_OK;
}

/* Either file may hold the settings for pictures. */
static rp_status check_picture_files(const rp_hub_store *store, rp_error *err) {
    const bool has_processor = rp_hub_store_find(store, RP_PROCESSOR_FILE) == RP_HUB_PRESENT;
    RP_TRY(check_file(store, RP_PICTURES_FILE, has_processor ? OPTIONAL : EXPECTED, err));
    return check_file(store, RP_PROCESSOR_FILE, OPTIONAL, err);
}

rp_status rp_hub_safetensors_find_cached(rp_hub_store *store, rp_error *err) {
    if (!rp_hub_store_select_main(store)) {
        return rp_fail(err, RP_NOT_FOUND, "there is no such folder, and no whole copy in %.200s",
                       store->root.text);
    }
    RP_TRY(check_file(store, CONFIG_FILE, REQUIRED, err));
    const rp_wrapper *wrapper = NULL;
    RP_TRY(find_wrapper(store, &wrapper, err));
    /* Other models start without these files, and assume the published settings. */
    if (wrapper && wrapper->modality == RP_MODALITY_VISION) RP_TRY(check_picture_files(store, err));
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

static rp_status lacks(const rp_hub_pull *pull, const char *file, rp_error *err) {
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

/* Asks for a file's headers, and succeeds with a reply of 200 or 404. That a file which is not
 * required is absent goes on record. */
static rp_status ask(const rp_hub_pull *pull, const char *file, bool required, rp_hub_reply *reply,
                     rp_error *err) {
    RP_TRY(rp_hub_ask(pull, pull->store.commit, file, reply, err));
    if (reply->status == 200) return RP_OK;
    if (reply->status != 404) return rp_hub_refusal(pull, file, reply, err);
    return required ? lacks(pull, file, err) : rp_hub_store_mark_absent(&pull->store, file, err);
}

static rp_status fetch(const rp_hub_pull *pull, const char *file, bool required, rp_error *err) {
    rp_hub_reply reply;
    RP_TRY(ask(pull, file, required, &reply, err));
    return reply.status == 200 ? rp_hub_download(pull, file, &reply, err) : RP_OK;
}

rp_status rp_hub_safetensors_find_newest(rp_hub_pull *pull, rp_hub_reply *config, rp_error *err) {
    RP_TRY(rp_hub_ask(pull, "main", CONFIG_FILE, config, err));
    return rp_hub_select_commit(pull, CONFIG_FILE, config, err);
}

static rp_status fetch_small_files(const rp_hub_pull *pull, rp_error *err) {
    const rp_wrapper *wrapper = NULL;
    RP_TRY(find_wrapper(&pull->store, &wrapper, err));
    if (wrapper) {
        RP_TRY(fetch(pull, RP_PICTURES_FILE, false, err));
        RP_TRY(fetch(pull, RP_PROCESSOR_FILE, false, err));
    }
    for (size_t i = 0; i < RP_COUNT(files); i++) {
        RP_TRY(fetch(pull, files[i].name, files[i].need == REQUIRED, err));
    }
    return RP_OK;
}

static rp_status preview_weights(rp_hub_preview *preview, const char *const *names, size_t count,
                                 rp_error *err) {
    bool are_cached = true;
    for (size_t i = 0; i < count; i++) {
        are_cached &= rp_hub_store_find(&preview->pull->store, names[i]) == RP_HUB_PRESENT;
    }
    if (are_cached || preview->check.use == RP_USE_FILES) return RP_OK;
    rp_status status = RP_OK;
    for (size_t i = 0; i < count && status == RP_OK; i++) {
        rp_hub_reply reply;
        RP_TRY(ask(preview->pull, names[i], true, &reply, err));
        status = rp_hub_preview_add(preview, names[i], reply.size, err);
    }
    if (status == RP_OK) status = rp_hub_preview_finish(preview, err);
    rp_runnable_suggest(preview->check.use, false, status, err);
    return status;
}

static rp_status fetch_weights(rp_hub_preview *preview, const char *const *names, size_t count,
                               rp_error *err) {
    RP_TRY(preview_weights(preview, names, count, err));
    for (size_t i = 0; i < count; i++) RP_TRY(fetch(preview->pull, names[i], true, err));
    return RP_OK;
}

/* The index is wanted only if there is no single file, which would win over it. */
static rp_status fetch_single_file_or_shards(rp_hub_preview *preview, rp_error *err) {
    static const char *const single[] = {RP_WEIGHTS_FILE};
    const rp_hub_pull *pull = preview->pull;
    rp_hub_reply reply;
    RP_TRY(ask(pull, RP_WEIGHTS_FILE, false, &reply, err));
    if (reply.status == 200) return fetch_weights(preview, single, 1, err);
    RP_TRY(fetch(pull, RP_INDEX_FILE, false, err));
    rp_shards shards;
    RP_TRY(rp_shards_read(pull->store.snapshot.text, &shards, err));
    const rp_status status = shards.index ? fetch_weights(preview, shards.names, shards.count, err)
                                          : lacks(pull, RP_WEIGHTS_FILE, err);
    rp_shards_free(&shards);
    return status;
}

/* Each stage is checked before the next one is downloaded. */
rp_status rp_hub_safetensors_fetch(const rp_hub_pull *pull, const rp_hub_reply *config,
                                   rp_model_use use, rp_error *err) {
    const char *folder = pull->store.snapshot.text;
    rp_hub_preview preview = {.pull = pull, .check = {.use = use}};
    RP_TRY(rp_hub_download(pull, CONFIG_FILE, config, err));
    rp_status status = rp_runnable_check_config(&preview.check, folder, err);
    if (status == RP_OK) {
        RP_TRY(fetch_small_files(pull, err));
        status = rp_runnable_check_small_files(&preview.check, folder, err);
    }
    rp_runnable_suggest(preview.check.use, false, status, err);
    if (status == RP_OK) status = fetch_single_file_or_shards(&preview, err);
    rp_hub_preview_free(&preview);
    return status == RP_OK ? rp_hub_store_publish(&pull->store, err) : status;
}
