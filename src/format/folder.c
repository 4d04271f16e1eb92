#include "format/folder.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"

bool rp_folder_holds(const char *folder, const char *name) {
    rp_path path;
    return rp_path_join(&path, folder, name, NULL) == RP_OK && rp_is_file(path.text);
}

/* The index comes with a download, and its names become paths. */
static bool is_plain_name(const char *name, size_t size) {
    if (size == 0 || size > 255 || name[0] == '.') return false;
    for (size_t i = 0; i < size; i++) {
        if ((unsigned char)name[i] < ' ' || name[i] == '/' || name[i] == '\\') return false;
    }
    return true;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static rp_status list_names(rp_shards *shards, rp_error *err) {
    RP_TRY(rp_json_field(shards->index, "weight_map", RP_JSON_OBJECT, &shards->weight_map, err));
    const size_t n_tensors = rp_json_count(shards->weight_map);
    if (n_tensors == 0) {
        return rp_fail(err, RP_INVALID, "'weight_map' lists no tensors; download the file again");
    }
    shards->names = rp_alloc(n_tensors, sizeof *shards->names);
    if (!shards->names) return rp_no_memory(err);
    size_t count = 0;
    for (rp_json_member member = {0}; rp_json_next(shards->weight_map, &member);) {
        size_t size;
        const char *name = rp_json_string(member.value, &size);
        if (!is_plain_name(name, size)) {
            return rp_fail(err, RP_INVALID,
                           "the shard '%.80s' of tensor '%.100s' must be a file beside the index",
                           name ? name : "", member.key);
        }
        shards->names[count++] = name;
    }
    qsort(shards->names, count, sizeof *shards->names, compare_names);
    shards->count = 1;
    for (size_t i = 1; i < count; i++) {
        if (strcmp(shards->names[i], shards->names[shards->count - 1]) == 0) continue;
        shards->names[shards->count++] = shards->names[i];
    }
    return RP_OK;
}

rp_status rp_shards_read(const char *folder, rp_shards *out, rp_error *err) {
    *out = (rp_shards){0};
    rp_path path;
    RP_TRY(rp_path_join(&path, folder, RP_INDEX_FILE, err));
    rp_status status = rp_folder_holds(folder, RP_WEIGHTS_FILE)
                           ? RP_NOT_FOUND
                           : rp_json_load(folder, RP_INDEX_FILE, &out->index, err);
    if (status == RP_NOT_FOUND) {
        out->names = rp_alloc(1, sizeof *out->names);
        if (!out->names) return rp_no_memory(err);
        out->names[out->count++] = RP_WEIGHTS_FILE;
        return RP_OK;
    }
    if (status != RP_OK) return status;
    status = list_names(out, err);
    if (status != RP_OK) rp_shards_free(out);
    return rp_error_context(err, status, "%s", path.text);
}

void rp_shards_free(rp_shards *shards) {
    rp_json_free(&shards->index);
    rp_free(shards->names);
    *shards = (rp_shards){0};
}

#define CONVERT "convert them to safetensors with transformers' save_pretrained"

/* What a folder may hold in place of a file, likeliest first. */
static const struct {
    const char *missing, *pattern, *advice;
} substitutes[] = {
    {RP_WEIGHTS_FILE, "model-*-of-*.safetensors",
     "these shards need their " RP_INDEX_FILE "; download it"},
    {NULL, "openvino_*.xml", RP_OPENVINO_ADVICE},
    {RP_WEIGHTS_FILE, "pytorch_model*.bin", "PyTorch weights are not read; " CONVERT},
    {RP_WEIGHTS_FILE, "*.pth", "PyTorch weights are not read; " CONVERT},
    {NULL, "*mmproj*.gguf", "that is an image encoder; download the model's own GGUF file"},
    {RP_WEIGHTS_FILE, "*.bin", "such weights are not read; " CONVERT},
    {RP_WEIGHTS_FILE, "*.safetensors", "rename it, if it holds the whole model"},
    {NULL, "*.gguf", "that only accompanies a model; download the model's own GGUF file"},
    {"config.json", "snapshots", "name the model as owner/name, or a folder inside that one"},
};

static const struct dirent *find_entry(DIR *listing, const char *pattern) {
    rewinddir(listing);
    const struct dirent *entry = readdir(listing);
    while (entry && fnmatch(pattern, entry->d_name, FNM_PERIOD) != 0) entry = readdir(listing);
    return entry;
}

rp_status rp_folder_lacks(const char *folder, const char *name, rp_error *err) {
    rp_path path;
    struct stat info;
    RP_TRY(rp_path_join(&path, folder, name, err));
    if (lstat(path.text, &info) == 0 && S_ISLNK(info.st_mode)) {
        return rp_fail(err, RP_NOT_FOUND,
                       "%.300s is a link to a file that is gone; download the model again",
                       path.text);
    }
    DIR *listing = opendir(folder);
    if (!listing) return rp_fail_errno(err, "cannot open the folder", folder);
    rp_status status = rp_fail(err, RP_NOT_FOUND,
                               "%.300s has no %s; name a folder that holds a whole model, with "
                               "its config.json, tokenizer.json and safetensors",
                               folder, name);
    for (size_t i = 0; i < RP_COUNT(substitutes) && status == RP_NOT_FOUND; i++) {
        if (substitutes[i].missing && strcmp(substitutes[i].missing, name) != 0) continue;
        const struct dirent *entry = find_entry(listing, substitutes[i].pattern);
        if (!entry) continue;
        status = rp_fail(err, RP_UNSUPPORTED, "%.250s has no %s, only %.100s: %s", folder, name,
                         entry->d_name, substitutes[i].advice);
    }
    closedir(listing);
    return status;
}
