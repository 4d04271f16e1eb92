#include "format/gguf_model.h"

#include <ctype.h>
#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "format/folder.h"

#define ENDING ".gguf"
#define DIGITS "[0-9][0-9][0-9][0-9][0-9]"

enum { NUMBER_SIZE = sizeof "-00001-of-00003" - 1, MAX_PARTS = 99999 };

bool rp_gguf_parse_name(const char *path, rp_gguf_name *out) {
    const size_t size = strlen(path);
    if (size < sizeof ENDING || strcasecmp(path + size - strlen(ENDING), ENDING) != 0) return false;
    *out = (rp_gguf_name){size - strlen(ENDING), 0, 1};
    if (fnmatch("?*-" DIGITS "-of-" DIGITS ENDING, path, 0) != 0) return true;
    const char *number = path + out->stem_size - NUMBER_SIZE;
    const int32_t part = (int32_t)strtol(number + 1, NULL, 10);
    const int32_t n_parts = (int32_t)strtol(number + 10, NULL, 10);
    if (part > 0 && part <= n_parts) {
        *out = (rp_gguf_name){out->stem_size - NUMBER_SIZE, part - 1, n_parts};
    }
    return true;
}

/* Whether `word` stands in the text, in any case, with no letter or digit next to it. */
static bool has_word(const char *text, const char *word) {
    for (const char *at = text; (at = strcasestr(at, word)); at++) {
        const bool starts = at == text || !isalnum((unsigned char)at[-1]);
        if (starts && !isalnum((unsigned char)at[strlen(word)])) return true;
    }
    return false;
}

static bool matches(const char *name, const char *pattern) {
    return fnmatch(pattern, name, FNM_CASEFOLD) == 0;
}

rp_gguf_role rp_gguf_role_of(const char *path) {
    static const char *const companions[] = {"*mmproj*", "imatrix[-_.]*", "mtp-*",
                                             "eagle3-*", "dflash-*",      "dspark-*"};
    static const char *const doubtful_words[] = {"imatrix", "mtp", "eagle3", "dflash", "dspark"};
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    if (!rp_gguf_parse_name(name, &(rp_gguf_name){0}) || name[0] == '.') return RP_GGUF_NO_MODEL;
    for (size_t i = 0; i < RP_COUNT(companions); i++) {
        if (matches(name, companions[i])) return RP_GGUF_NO_MODEL;
    }
    /* A model that is named after its importance matrix also names its quantization. */
    const bool is_quantized = matches(name, "*Q[1-8]_*");
    if (has_word(name, "imatrix") && !is_quantized) return RP_GGUF_NO_MODEL;
    for (size_t i = 0; i < RP_COUNT(doubtful_words); i++) {
        if (has_word(path, doubtful_words[i])) return RP_GGUF_DOUBTFUL;
    }
    return RP_GGUF_MODEL;
}

void rp_gguf_name_part(char *path, int32_t part) {
    rp_gguf_name name;
    if (!rp_gguf_parse_name(path, &name) || name.n_parts == 1) return;
    for (int32_t i = 5, rest = part + 1; i > 0; i--, rest /= 10) {
        path[name.stem_size + i] = (char)('0' + rest % 10);
    }
}

bool rp_is_gguf(const char *path) {
    if (!rp_is_file(path)) return false;
    if (rp_gguf_parse_name(path, &(rp_gguf_name){0})) return true;
    rp_map map;
    const bool has_magic =
        rp_map_open(path, &map, NULL) == RP_OK && map.size >= 4 && memcmp(map.data, "GGUF", 4) == 0;
    rp_map_close(&map);
    return has_magic;
}

static bool same_model(const char *a, const char *b) {
    rp_gguf_name x, y;
    return rp_gguf_parse_name(a, &x) && rp_gguf_parse_name(b, &y) && x.n_parts == y.n_parts &&
           x.stem_size == y.stem_size && memcmp(a, b, x.stem_size) == 0;
}

/* An importance matrix states its type, some drafters have an architecture of their own, and an MTP
 * head lacks the model's first layer. */
rp_status rp_gguf_settle_role(const char *path, rp_gguf_role *role, rp_error *err) {
    static const char *const drafters[] = {"eagle3", "dflash", "dspark"};
    if (*role != RP_GGUF_DOUBTFUL) return RP_OK;
    rp_gguf file;
    const rp_status status = rp_gguf_open(path, &file, NULL);
    if (status != RP_OK) return status == RP_NO_MEMORY ? rp_no_memory(err) : RP_OK;
    rp_gguf_string type = {"model", 5}, architecture = {"", 0};
    rp_gguf_field_string(&file, "general.type", &type, NULL);
    rp_gguf_field_string(&file, "general.architecture", &architecture, NULL);
    bool is_model =
        rp_gguf_equals(type, "model") &&
        (rp_gguf_find(&file, "split.no") || rp_gguf_find_tensor(&file, "blk.0.attn_norm.weight"));
    for (size_t i = 0; i < RP_COUNT(drafters); i++) {
        is_model &= !rp_gguf_equals(architecture, drafters[i]);
    }
    *role = is_model ? RP_GGUF_MODEL : RP_GGUF_NO_MODEL;
    rp_gguf_close(&file);
    return RP_OK;
}

/* Leaves `name` empty if the folder has no GGUF model. */
static rp_status search(const char *folder, DIR *listing, char name[256], rp_error *err) {
    for (const struct dirent *entry; (entry = readdir(listing));) {
        rp_path path;
        RP_TRY(rp_path_join(&path, folder, entry->d_name, err));
        rp_gguf_role role = rp_gguf_role_of(entry->d_name);
        RP_TRY(rp_gguf_settle_role(path.text, &role, err));
        if (role == RP_GGUF_NO_MODEL || rp_is_folder(path.text)) continue;
        if (name[0] && !same_model(name, entry->d_name)) {
            return rp_fail(err, RP_INVALID,
                           "%.200s holds several GGUF models, such as %.100s and %.100s; name one "
                           "of the files",
                           folder, name, entry->d_name);
        }
        snprintf(name, 256, "%.255s", entry->d_name);
    }
    return RP_OK;
}

/* Leaves *out empty for a model in another format. */
static rp_status find_any_part(const char *model, rp_path *out, rp_error *err) {
    if (rp_is_file(model)) {
        snprintf(out->text, sizeof out->text, "%s", model);
        return RP_OK;
    }
    if (rp_folder_holds(model, "config.json") &&
        (rp_folder_holds(model, RP_WEIGHTS_FILE) || rp_folder_holds(model, RP_INDEX_FILE))) {
        return RP_OK;
    }
    DIR *listing = opendir(model);
    if (!listing) {
        const bool meant = rp_gguf_parse_name(model, &(rp_gguf_name){0});
        return meant ? rp_fail_errno(err, "cannot open", model) : RP_OK;
    }
    char name[256] = "";
    const rp_status status = search(model, listing, name, err);
    closedir(listing);
    return status == RP_OK && name[0] ? rp_path_join(out, model, name, err) : status;
}

static rp_status read_place(const char *path, const rp_gguf *file, int32_t *part, int32_t *n_parts,
                            rp_error *err) {
    *part = *n_parts = 0;
    rp_status status = rp_gguf_field_int(file, "split.count", 0, MAX_PARTS, n_parts, err);
    if (*n_parts == 0) *n_parts = 1; /* as in a file that was merged */
    if (status == RP_OK) status = rp_gguf_field_int(file, "split.no", 0, *n_parts - 1, part, err);
    return rp_error_context(err, status, "%s", path);
}

static rp_status misplaced(const char *path, int32_t part, int32_t n_parts, rp_error *err) {
    return rp_fail(err, RP_INVALID,
                   "%.300s holds part %d of %d, which its name does not say; download the parts "
                   "again, and keep their names",
                   path, part + 1, n_parts);
}

static rp_path part_path(const rp_gguf_model *model, int32_t part) {
    rp_path path = model->path;
    if (model->n_parts > 1) rp_gguf_name_part(path.text, part);
    return path;
}

rp_status rp_gguf_model_lacks(const rp_gguf_model *model, int32_t part, rp_error *err) {
    return rp_fail(err, RP_NOT_FOUND, "%.400s is missing; download all %d parts into one folder",
                   part_path(model, part).text, model->n_parts);
}

rp_status rp_gguf_model_open_part(const rp_gguf_model *model, int32_t part, rp_gguf *out,
                                  rp_error *err) {
    const rp_path path = part_path(model, part);
    rp_status status = rp_gguf_open(path.text, out, err);
    if (status == RP_NOT_FOUND) return rp_gguf_model_lacks(model, part, err);
    int32_t own = part, n_parts = model->n_parts;
    if (status == RP_OK) status = read_place(path.text, out, &own, &n_parts, err);
    if (status == RP_OK && (own != part || n_parts != model->n_parts)) {
        status = misplaced(path.text, own, n_parts, err);
    }
    if (status != RP_OK) rp_gguf_close(out);
    return status;
}

/* The metadata says whether a file is one of several, and its name where the others are. */
static rp_status open_first(rp_gguf_model *model, rp_error *err) {
    int32_t part;
    RP_TRY(rp_gguf_open(model->path.text, &model->first, err));
    RP_TRY(read_place(model->path.text, &model->first, &part, &model->n_parts, err));
    if (model->n_parts == 1) return RP_OK;
    rp_gguf_name name;
    if (!rp_gguf_parse_name(model->path.text, &name) || name.part != part ||
        name.n_parts != model->n_parts) {
        return misplaced(model->path.text, part, model->n_parts, err);
    }
    if (part == 0) return RP_OK;
    rp_gguf_close(&model->first);
    rp_gguf_name_part(model->path.text, 0);
    return rp_gguf_model_open_part(model, 0, &model->first, err);
}

rp_status rp_gguf_model_open(const char *model, rp_gguf_model *out, rp_error *err) {
    *out = (rp_gguf_model){0};
    RP_TRY(find_any_part(model, &out->path, err));
    const rp_status status = out->path.text[0] ? open_first(out, err) : RP_OK;
    if (status != RP_OK) rp_gguf_close(&out->first);
    return status;
}
