#include "format/mmproj.h"

#include <ctype.h>
#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "format/gguf_model.h"

typedef struct {
    const char *text;
    size_t size;
} word;

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static size_t word_size(const char *text) {
    size_t size = 0;
    while (isalnum((unsigned char)text[size])) size++;
    return size;
}

static bool is_quantization(const char *text) {
    return fnmatch("Q[0-9]*", text, FNM_CASEFOLD) == 0 ||
           fnmatch("[IT]Q[0-9]*", text, FNM_CASEFOLD) == 0;
}

/* Moves *w, which starts empty, to the next word of a name. Q4_K_M is one word. */
static bool next_word(word *w) {
    const char *at = w->text + w->size;
    while (*at && *at != '/' && !isalnum((unsigned char)*at)) at++;
    size_t size = word_size(at);
    while (is_quantization(at) && at[size] == '_' && word_size(at + size + 1) <= strlen("XXS"))
        size += 1 + word_size(at + size + 1);
    *w = (word){at, size};
    return size > 0;
}

static bool is_word(word w, const char *text, size_t size) {
    return w.size == size && strncasecmp(w.text, text, size) == 0;
}

enum { BF16, F16, F32, UNSTATED, Q8_0, FEWER_BITS };

static int precision_of_word(word w) {
    static const struct {
        const char *name;
        int precision;
    } names[] = {{"BF16", BF16}, {"F16", F16},  {"FP16", F16},
                 {"F32", F32},   {"FP32", F32}, {"Q8_0", Q8_0}};
    for (size_t i = 0; i < RP_COUNT(names); i++) {
        if (is_word(w, names[i].name, strlen(names[i].name))) return names[i].precision;
    }
    return is_quantization(w.text) ? FEWER_BITS : UNSTATED;
}

/* By the last word that states one. The name may end at a slash. */
static int precision_of(const char *name) {
    int precision = UNSTATED;
    for (word w = {name, 0}; next_word(&w);) {
        if (precision_of_word(w) != UNSTATED) precision = precision_of_word(w);
    }
    return precision;
}

static bool has_word(const char *name, word wanted) {
    for (word w = {name, 0}; next_word(&w);) {
        if (is_word(w, wanted.text, wanted.size)) return true;
    }
    return false;
}

/* Counts the words of an mmproj file's name that could tell models apart, and that the model's name
 * has too, or lacks. */
static int count_words(const char *mmproj, const char *model, bool are_shared) {
    int count = 0;
    for (word w = {base_name(mmproj), 0}; next_word(&w);) {
        if (precision_of_word(w) != UNSTATED || has_word("mmproj model gguf", w)) continue;
        count += has_word(base_name(model), w) == are_shared;
    }
    return count;
}

const char *rp_gguf_list_next(const rp_buffer *list, const char *path) {
    path = path ? path + strlen(path) + 1 : list->data;
    return path && path < list->data + list->size ? path : NULL;
}

/* The length of the path up to the name of the model's folder, if the folder above is searched too;
 * otherwise up to the model's own name. */
static size_t outer_folder_size(const char *model) {
    const size_t own = (size_t)(base_name(model) - model);
    size_t above = own > 0 ? own - 1 : 0;
    while (above > 0 && model[above - 1] != '/') above--;
    rp_gguf_name name = {0};
    rp_gguf_parse_name(model, &name);
    const bool has_name = own > above + 1 && model[above] != '.';
    return has_name && (name.n_parts > 1 || precision_of(model + above) != UNSTATED) ? above : own;
}

static bool lies_in(const char *path, const char *folder, size_t size) {
    return base_name(path) == path + size && strncmp(path, folder, size) == 0;
}

static bool lies_beside(const char *path, const char *model) {
    return lies_in(path, model, (size_t)(base_name(model) - model));
}

static bool is_candidate(const rp_buffer *files, const char *path, const char *model) {
    if (fnmatch("*mmproj*.gguf", base_name(path), FNM_CASEFOLD | FNM_PERIOD) != 0) return false;
    if (!lies_beside(path, model) && !lies_in(path, model, outer_folder_size(model))) return false;
    const int n_foreign = count_words(path, model, false);
    for (const char *other = NULL; n_foreign > 0 && (other = rp_gguf_list_next(files, other));) {
        if (rp_gguf_role_of(other) != RP_GGUF_NO_MODEL &&
            count_words(path, other, false) < n_foreign) {
            return false;
        }
    }
    return true;
}

/* Below zero if `a` is the better. */
static int compare(const char *a, const char *b, const char *model) {
    const int differences[] = {lies_beside(b, model) - lies_beside(a, model),
                               count_words(a, model, false) - count_words(b, model, false),
                               count_words(b, model, true) - count_words(a, model, true),
                               precision_of(base_name(a)) - precision_of(base_name(b))};
    for (size_t i = 0; i < RP_COUNT(differences); i++) {
        if (differences[i] != 0) return differences[i];
    }
    return strcmp(a, b);
}

const char *rp_mmproj_choose(const rp_buffer *files, const char *model, rp_mmproj_test *fits,
                             void *context) {
    enum { MOST_TRIES = 32 }; /* a try may be a request to the hub */
    const char *tried = NULL;
    for (int i = 0; i < MOST_TRIES; i++) {
        const char *best = NULL;
        for (const char *path = NULL; (path = rp_gguf_list_next(files, path));) {
            if ((!tried || compare(tried, path, model) < 0) &&
                (!best || compare(path, best, model) < 0) && is_candidate(files, path, model)) {
                best = path;
            }
        }
        if (!best || fits(context, best)) return best;
        tried = best;
    }
    return NULL;
}

/* Adds the GGUF files in the folder that the first `size` bytes of `model` name. */
static void list_folder(const char *model, size_t size, rp_buffer *files) {
    rp_path path;
    snprintf(path.text, sizeof path.text, "%.*s.", (int)size, model);
    DIR *listing = opendir(path.text);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const int length =
            snprintf(path.text, sizeof path.text, "%.*s%s", (int)size, model, entry->d_name);
        if ((size_t)length < sizeof path.text &&
            rp_gguf_parse_name(path.text, &(rp_gguf_name){0}) && rp_is_file(path.text)) {
            rp_buffer_append(files, path.text, (size_t)length + 1);
        }
    }
    if (listing) closedir(listing);
}

rp_status rp_mmproj_find(const char *model_file, rp_mmproj_test *fits, void *context, rp_path *out,
                         rp_error *err) {
    const size_t own = (size_t)(base_name(model_file) - model_file);
    const size_t outer = outer_folder_size(model_file);
    rp_buffer files = {0};
    list_folder(model_file, own, &files);
    if (outer < own) list_folder(model_file, outer, &files);
    const char *path = files.failed ? NULL : rp_mmproj_choose(&files, model_file, fits, context);
    if (path) snprintf(out->text, sizeof out->text, "%s", path);
    const rp_status status =
        path ? RP_OK
        : files.failed
            ? rp_no_memory(err)
            : rp_fail(err, RP_NOT_FOUND, "%.400s has no mmproj file beside it", model_file);
    rp_buffer_free(&files);
    return status;
}
