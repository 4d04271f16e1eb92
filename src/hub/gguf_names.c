#include "hub/gguf_names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "format/gguf_model.h"
#include "format/mmproj.h"

#define VARIANT "UD-" /* Unsloth's own mix of types, beside the plain one of the same name */

bool rp_hub_is_safe_path(const char *path) {
    if (strlen(path) >= RP_HUB_MAX_PATH) return false;
    for (const char *at = path; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == '\\') return false;
    }
    for (int depth = 0; depth < RP_HUB_MAX_DEPTH; depth++) {
        const size_t size = strcspn(path, "/");
        if (size == 0 || path[0] == '.') return false;
        if (path[size] == '\0') return true;
        path += size + 1;
    }
    return false;
}

void rp_gguf_list_add(rp_buffer *list, const char *path) {
    if (rp_hub_is_safe_path(path) && rp_gguf_parse_name(path, &(rp_gguf_name){0})) {
        rp_buffer_append(list, path, strlen(path) + 1);
    }
}

static void change_case(char *text, size_t size, int (*change)(int)) {
    for (size_t i = 0; i < size && text[i]; i++) text[i] = (char)change((unsigned char)text[i]);
}

/* The repository's name without its owner and any "-GGUF". */
static const char *model_name(const char *repository, size_t *size) {
    const char *name = strchr(repository, '/') + 1;
    *size = strlen(name);
    if (fnmatch("?*[-_.]gguf", name, FNM_CASEFOLD) == 0) *size -= strlen("-gguf");
    return name;
}

void rp_gguf_list_guess_mmproj(rp_buffer *list, const char *repository) {
    static const char *const plain[] = {"mmproj-BF16.gguf", "mmproj-F16.gguf",
                                        "mmproj-model-f16.gguf"};
    static const char *const precisions[] = {"BF16", "bf16", "f16", "Q8_0"};
    size_t size;
    const char *name = model_name(repository, &size);
    for (size_t i = 0; i < RP_COUNT(plain); i++) rp_gguf_list_add(list, plain[i]);
    for (size_t i = 0; i < RP_COUNT(precisions); i++) {
        char guess[RP_HUB_MAX_PATH];
        snprintf(guess, sizeof guess, "mmproj-%.*s-%s.gguf", (int)size, name, precisions[i]);
        rp_gguf_list_add(list, guess);
    }
}

void rp_gguf_list_guess(rp_buffer *list, const char *repository, const char *tag) {
    static const struct {
        bool lower_name, lower_tag;
        char between;
    } styles[] = {{false, false, '-'},
                  {true, true, '-'},
                  {false, false, '.'},
                  {true, false, '.'},
                  {false, true, '-'}};
    if (rp_gguf_parse_name(tag, &(rp_gguf_name){0})) {
        rp_gguf_list_add(list, tag);
        return;
    }
    size_t size;
    const char *name = model_name(repository, &size);
    for (size_t i = 0; i < RP_COUNT(styles); i++) {
        char guess[2 * RP_HUB_MAX_PATH];
        snprintf(guess, sizeof guess, "%.*s%c%s.gguf", (int)size, name, styles[i].between, tag);
        if (styles[i].lower_name) change_case(guess, size, tolower);
        change_case(guess + size + 1, strlen(tag), styles[i].lower_tag ? tolower : toupper);
        rp_gguf_list_add(list, guess);
    }
}

/* A file's name without its folder, its part's number and its ending. */
typedef struct {
    const char *text;
    size_t size;
    int32_t n_parts;
} stem;

static stem stem_of(const char *path) {
    const char *slash = strrchr(path, '/'), *text = slash ? slash + 1 : path;
    rp_gguf_name name = {0};
    rp_gguf_parse_name(text, &name);
    return (stem){text, name.stem_size, name.n_parts};
}

static bool starts_word(stem name, size_t at) {
    return at == 0 || strchr("-._", name.text[at - 1]);
}

static bool follows_variant(stem name, size_t at) {
    const size_t size = strlen(VARIANT);
    return at >= size && strncmp(name.text + at - size, VARIANT, size) == 0;
}

/* 0 if the path does not match; else higher for a closer match. A tag may start after an
 * underscore but not end before one, or Q4_K would match Q4_K_M. */
static int closeness(const char *path, const char *tag) {
    const stem name = stem_of(path);
    if (rp_gguf_parse_name(tag, &(rp_gguf_name){0})) {
        return strcmp(path, tag) == 0       ? 3
               : strcasecmp(path, tag) == 0 ? 2
                                            : !strcasecmp(name.text, tag);
    }
    const rp_gguf_role role = rp_gguf_role_of(path);
    if (role == RP_GGUF_NO_MODEL) return 0;
    const size_t size = strlen(tag);
    int best = 0;
    for (size_t at = 0; at + size <= name.size; at++) {
        if (!starts_word(name, at) || strncasecmp(name.text + at, tag, size) != 0 ||
            !strchr("-.", name.text[at + size])) {
            continue;
        }
        /* The last word says most: in NAME-f16.Q6_K only the head is f16. */
        best = at + size < name.size ? 1 : follows_variant(name, at) ? 2 : 3;
    }
    return best ? 2 * best + (role == RP_GGUF_MODEL) : 0;
}

static rp_hub_file first_part(const char *path) {
    rp_hub_file file;
    snprintf(file.text, sizeof file.text, "%s", path);
    rp_gguf_name_part(file.text, 0);
    return file;
}

/* Some repositories have a model both whole and in parts. */
static bool is_same_model(const char *a, const char *b) {
    const stem x = stem_of(a), y = stem_of(b);
    if (x.n_parts == y.n_parts) return strcmp(first_part(a).text, first_part(b).text) == 0;
    return x.size == y.size && memcmp(x.text, y.text, x.size) == 0;
}

static rp_status no_match(const rp_buffer *list, const char *tag, rp_error *err) {
    rp_buffer tags = {0};
    rp_gguf_list_write_tags(list, &tags);
    if (tags.size) {
        rp_error_set(err, "the repository has no %s; it has: %s", tag, tags.data);
    } else {
        rp_error_set(err, "the repository has no GGUF model");
    }
    const rp_status status = tags.failed ? rp_no_memory(err) : RP_NOT_FOUND;
    rp_buffer_free(&tags);
    return status;
}

rp_status rp_gguf_list_choose(const rp_buffer *list, const char *tag, rp_hub_file *out,
                              rp_error *err) {
    if (list->failed) return rp_no_memory(err);
    const char *chosen = NULL, *rival = NULL;
    int best = 0;
    for (const char *path = NULL; (path = rp_gguf_list_next(list, path));) {
        const int found = closeness(path, tag);
        if (found > best) {
            best = found;
            chosen = path;
            rival = NULL;
        } else if (chosen && found == best && !is_same_model(path, chosen)) {
            rival = path;
        } else if (chosen && found == best && stem_of(path).n_parts < stem_of(chosen).n_parts) {
            chosen = path;
        }
    }
    if (!chosen) return no_match(list, tag, err);
    if (rival) {
        return rp_fail(err, RP_INVALID,
                       "several models match, such as %.150s and %.150s; put one of these names "
                       "after the colon",
                       chosen, rival);
    }
    *out = first_part(chosen);
    return RP_OK;
}

/* The last word that names a quantization, or else the whole path. */
static rp_hub_file tag_of(const char *path) {
    static const char *const patterns[] = {"Q[0-9]*", "[IT]Q[0-9]*", "F[13][26]*", "BF16*",
                                           "FP16*"};
    const stem name = stem_of(path);
    rp_hub_file tag = first_part(path);
    for (size_t at = 0; at < name.size; at++) {
        for (size_t i = 0; i < RP_COUNT(patterns) && starts_word(name, at); i++) {
            if (fnmatch(patterns[i], name.text + at, FNM_CASEFOLD) != 0) continue;
            snprintf(tag.text, sizeof tag.text, "%s%.*s", follows_variant(name, at) ? VARIANT : "",
                     (int)strcspn(name.text + at, "-."), name.text + at);
        }
    }
    return tag;
}

static bool names_type_that_runs(const char *tag) {
    for (int i = 0; i < RP_DTYPE_COUNT; i++) {
        if (strncasecmp(tag, rp_dtypes[i].name, strlen(rp_dtypes[i].name)) == 0) return true;
    }
    return false;
}

/* With `refused` as NULL, all tags are written. */
static void write_tags(const rp_buffer *list, const char *refused, rp_buffer *out) {
    rp_buffer seen = {0};
    for (const char *path = NULL;
         (path = rp_gguf_list_next(list, path)) && out->size < sizeof(rp_error);) {
        if (rp_gguf_role_of(path) == RP_GGUF_NO_MODEL) continue;
        const rp_hub_file tag = tag_of(path);
        if (refused && (!names_type_that_runs(tag.text) || !strcasecmp(tag.text, refused)))
            continue;
        const char *earlier = rp_gguf_list_next(&seen, NULL);
        while (earlier && strcasecmp(earlier, tag.text) != 0)
            earlier = rp_gguf_list_next(&seen, earlier);
        if (earlier) continue;
        rp_buffer_printf(out, "%s%s", seen.size ? ", " : "", tag.text);
        rp_buffer_append(&seen, tag.text, strlen(tag.text) + 1);
    }
    rp_buffer_free(&seen);
}

void rp_gguf_list_write_tags(const rp_buffer *list, rp_buffer *out) {
    write_tags(list, NULL, out);
}

void rp_gguf_list_write_likely_tags(const rp_buffer *list, const char *refused, rp_buffer *out) {
    write_tags(list, tag_of(refused).text, out);
}
