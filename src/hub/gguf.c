#include "hub/gguf.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/json.h"
#include "format/gguf_model.h"
#include "hub/gguf_names.h"
#include "hub/mmproj.h"
#include "hub/preview.h"

static int32_t count_parts(const char *path) {
    rp_gguf_name name = {0};
    rp_gguf_parse_name(path, &name);
    return name.n_parts;
}

static bool is_whole(rp_path path) {
    for (int32_t part = 0; part < count_parts(path.text); part++) {
        rp_gguf_name_part(path.text, part);
        if (!rp_is_file(path.text)) return false;
    }
    return true;
}

/* Lists the whole models, and any whole file that `tag` names exactly. `skip` is the length of the
 * snapshot's path. */
static void list_folder(const rp_path *folder, size_t skip, int depth, const char *tag,
                        rp_buffer *list) {
    DIR *listing = depth < RP_HUB_MAX_DEPTH ? opendir(folder->text) : NULL;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        rp_path path;
        if (entry->d_name[0] == '.' || rp_path_join(&path, folder->text, entry->d_name, NULL))
            continue;
        if (rp_is_folder(path.text)) {
            list_folder(&path, skip, depth + 1, tag, list);
        } else if (is_whole(path)) {
            const char *file = path.text + skip + 1;
            rp_gguf_role role = rp_gguf_role_of(file);
            list->failed |= rp_gguf_settle_role(path.text, &role, NULL) != RP_OK;
            if (role != RP_GGUF_NO_MODEL || strcmp(file, tag) == 0) rp_gguf_list_add(list, file);
        }
    }
    if (listing) closedir(listing);
}

static rp_status find_in_snapshot(const rp_hub_store *store, const char *tag, rp_path *out) {
    rp_buffer list = {0};
    rp_hub_file file;
    list_folder(&store->snapshot, strlen(store->snapshot.text), 0, tag, &list);
    const rp_status status = rp_gguf_list_choose(&list, tag, &file, NULL);
    rp_buffer_free(&list);
    RP_TRY(status);
    return rp_path_join(out, store->snapshot.text, file.text, NULL);
}

/* When the file, or the link to it, was put in its snapshot. */
static double arrival(const rp_path *path) {
    struct stat info;
    if (lstat(path->text, &info) != 0) return 0;
#if defined(__APPLE__)
    return (double)info.st_mtimespec.tv_sec + 1e-9 * (double)info.st_mtimespec.tv_nsec;
#else
    return (double)info.st_mtim.tv_sec + 1e-9 * (double)info.st_mtim.tv_nsec;
#endif
}

/* refs/main is no guide, since the models of one repository are pulled at different commits. */
rp_status rp_hub_gguf_find_cached(rp_hub_store *store, const char *tag, rp_path *out,
                                  rp_error *err) {
    rp_path path;
    RP_TRY(rp_path_join(&path, store->root.text, "snapshots", err));
    bool found = false;
    rp_status status = RP_OK;
    DIR *listing = opendir(path.text);
    for (const struct dirent *entry;
         status != RP_NO_MEMORY && listing && (entry = readdir(listing));) {
        if (!rp_is_hex(entry->d_name, RP_COMMIT_DIGITS)) continue;
        status = rp_hub_store_select(store, entry->d_name, NULL);
        if (status == RP_OK) status = find_in_snapshot(store, tag, &path);
        if (status != RP_OK || (found && arrival(&path) <= arrival(out))) continue;
        *out = path;
        found = true;
    }
    if (listing) closedir(listing);
    if (status == RP_NO_MEMORY) return rp_no_memory(err);
    if (found) return RP_OK;
    return rp_fail(err, RP_NOT_FOUND, "there is no whole copy in %.200s", store->root.text);
}

typedef struct {
    rp_hub_reply reply;
    bool is_served; /* some mirrors have files but no lists */
    bool has_safetensors;
    rp_buffer models;
} repository_files;

static rp_status list_repository(const rp_hub_pull *pull, repository_files *out, rp_error *err) {
    rp_buffer text = {0};
    rp_json *root = NULL;
    rp_status status = rp_hub_describe(pull, &text, &out->reply, err);
    if (status == RP_OK && text.size &&
        rp_json_parse(text.data, text.size, RP_JSON_FILE, &root, NULL) == RP_NO_MEMORY) {
        status = rp_no_memory(err);
    }
    const rp_json *files = rp_json_get(root, "siblings");
    out->is_served = rp_json_type_of(files) == RP_JSON_ARRAY;
    for (size_t i = 0; i < rp_json_count(files); i++) {
        const char *name = rp_json_string(rp_json_get(rp_json_at(files, i), "rfilename"), NULL);
        if (!name) continue;
        rp_gguf_list_add(&out->models, name);
        out->has_safetensors |= fnmatch("*.safetensors", name, 0) == 0;
    }
    rp_json_free(&root);
    rp_buffer_free(&text);
    return status;
}

static rp_status guess(const rp_hub_pull *pull, const char *tag, rp_buffer *names, rp_hub_file *out,
                       rp_hub_reply *reply, rp_error *err) {
    rp_gguf_list_guess(names, pull->repository, tag);
    if (names->failed) return rp_no_memory(err);
    for (size_t at = 0; at < names->size; at += strlen(names->data + at) + 1) {
        snprintf(out->text, sizeof out->text, "%s", names->data + at);
        rp_gguf_name_part(out->text, 0);
        RP_TRY(rp_hub_ask(pull, "main", out->text, reply, err));
        if (reply->status != 404) return RP_OK;
    }
    return rp_fail(err, RP_NOT_FOUND,
                   "%s lists no files, and has none under a usual name for this tag; check the "
                   "name, or put the file's own after the colon",
                   rp_hub_client_host(pull->client));
}

rp_status rp_hub_gguf_find_newest(rp_hub_pull *pull, const char *tag, rp_path *out, rp_buffer *list,
                                  rp_error *err) {
    repository_files files = {0};
    rp_hub_file file;
    rp_hub_reply reply;
    rp_status status = list_repository(pull, &files, err);
    if (status == RP_OK) {
        status = files.is_served ? rp_gguf_list_choose(&files.models, tag, &file, err)
                                 : guess(pull, tag, &files.models, &file, &reply, err);
    }
    *list = files.models;
    if (!files.is_served) {
        rp_buffer_truncate(list, 0);
        rp_gguf_list_guess_mmproj(list, pull->repository);
    }
    if (status == RP_NOT_FOUND && files.reply.transient) {
        return rp_hub_refusal(pull, "the list of files", &files.reply, err);
    }
    RP_TRY(status);
    if (files.is_served) RP_TRY(rp_hub_ask(pull, "main", file.text, &reply, err));
    RP_TRY(rp_hub_select_commit(pull, file.text, &reply, err));
    return rp_path_join(out, pull->store.snapshot.text, file.text, err);
}

/* Goes through the parts: with a preview to read their headers, and with NULL to download them. */
static rp_status visit_parts(const rp_hub_pull *pull, rp_path path, rp_hub_preview *preview,
                             rp_error *err) {
    char *file = path.text + strlen(pull->store.snapshot.text) + 1;
    for (int32_t part = 0; part < count_parts(file); part++) {
        rp_hub_reply reply;
        rp_gguf_name_part(file, part);
        RP_TRY(rp_hub_ask(pull, pull->store.commit, file, &reply, err));
        if (reply.status == 404) return rp_fail(err, RP_NOT_FOUND, "the repository lacks %s", file);
        if (reply.status != 200) return rp_hub_refusal(pull, file, &reply, err);
        RP_TRY(preview ? rp_hub_preview_add(preview, file, reply.size, err)
                       : rp_hub_download(pull, file, &reply, err));
    }
    return preview ? rp_hub_preview_finish(preview, err) : RP_OK;
}

/* Where only a tensor's type is at fault, another file of the same repository will do. */
static void suggest_other_types(const rp_hub_pull *pull, const char *refused, rp_error *err) {
    repository_files files = {0};
    rp_buffer tags = {0};
    if (list_repository(pull, &files, NULL) == RP_OK) {
        rp_gguf_list_write_likely_tags(&files.models, refused, &tags);
    }
    rp_runnable_advise(
        err, tags.size ? "try one of the repository's other tags: " : "try a file of type ",
        tags.size ? tags.data : "Q4_K_M or Q8_0");
    rp_buffer_free(&tags);
    rp_buffer_free(&files.models);
}

static rp_status preview_model(rp_hub_preview *preview, const rp_path *first, rp_error *err) {
    const rp_status status = visit_parts(preview->pull, *first, preview, err);
    if (preview->has_refused_type) {
        suggest_other_types(preview->pull, first->text, err);
    } else {
        rp_runnable_suggest(RP_USE_CHAT, true, status, err);
    }
    rp_hub_preview_free(preview);
    return status;
}

/* False if the copy is damaged, or is no model that runs. */
static bool read_cached_config(const rp_path *first, rp_config *out) {
    rp_gguf file;
    const bool is_read = rp_gguf_open(first->text, &file, NULL) == RP_OK &&
                         rp_config_parse_gguf(&file, out, NULL) == RP_OK;
    rp_gguf_close(&file);
    return is_read;
}

/* The mmproj file comes first. A model counts as whole without one, so a download that was cut
 * short between the two would never be finished. */
rp_status rp_hub_gguf_fetch(const rp_hub_pull *pull, const rp_path *first, const rp_buffer *list,
                            rp_model_use use, rp_error *err) {
    const char *file = first->text + strlen(pull->store.snapshot.text) + 1;
    rp_hub_preview preview = {.pull = pull, .check = {.use = RP_USE_CHAT}, .is_gguf = true};
    rp_config *config = &preview.check.config;
    bool has_config = false;
    if (use != RP_USE_FILES && is_whole(*first)) {
        has_config = read_cached_config(first, config);
    } else if (use != RP_USE_FILES) {
        RP_TRY(preview_model(&preview, first, err));
        has_config = !preview.has_given_up;
    }
    if (rp_gguf_role_of(file) != RP_GGUF_NO_MODEL)
        RP_TRY(rp_hub_mmproj_fetch(pull, list, file, has_config ? config : NULL, err));
    return visit_parts(pull, *first, NULL, err);
}

void rp_hub_gguf_suggest(const rp_hub_pull *pull, rp_error *err) {
    repository_files files = {0};
    rp_buffer tags = {0};
    if (list_repository(pull, &files, NULL) == RP_OK && !files.has_safetensors) {
        rp_gguf_list_write_tags(&files.models, &tags);
    }
    if (tags.size) {
        rp_error_set(err, "the repository holds GGUF files; add a colon and one of these tags: %s",
                     tags.data);
    }
    rp_buffer_free(&tags);
    rp_buffer_free(&files.models);
}
