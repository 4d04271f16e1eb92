/* Walks the header once, so that its values can afterwards be read without checks. */
#include "format/gguf.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

#define AGAIN "; download it again"

enum { DEFAULT_ALIGNMENT = 32, MAX_COUNT = 1 << 20, MAX_NAME_SIZE = 65535, MAX_NESTING = 8 };

/* The bytes of an item; for a string or an array, the fewest. */
static const uint8_t item_sizes[] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};

typedef struct {
    const char *bytes;
    size_t size, at;
    bool ran_out;
} cursor;

static rp_status cut_short(cursor *in, rp_error *err) {
    in->ran_out = true;
    return rp_fail(err, RP_INVALID,
                   "ends at byte %zu, before its header does: it is truncated or damaged" AGAIN,
                   in->size);
}

static rp_status take(cursor *in, void *out, size_t size, rp_error *err) {
    if (size > in->size - in->at) return cut_short(in, err);
    memcpy(out, in->bytes + in->at, size);
    in->at += size;
    return RP_OK;
}

static rp_status take_string(cursor *in, rp_gguf_string *out, rp_error *err) {
    uint64_t size;
    RP_TRY(take(in, &size, sizeof size, err));
    if (size > in->size - in->at) return cut_short(in, err);
    *out = (rp_gguf_string){in->bytes + in->at, size};
    in->at += size;
    return RP_OK;
}

static rp_status damaged(const cursor *in, const char *what, rp_error *err) {
    return rp_fail(err, RP_INVALID, "has a damaged header (%s before byte %zu)" AGAIN, what,
                   in->at);
}

/* Names appear in messages, so they hold no control character. */
static rp_status take_name(cursor *in, rp_gguf_string *out, rp_error *err) {
    RP_TRY(take_string(in, out, err));
    bool is_sound = out->size > 0 && out->size <= MAX_NAME_SIZE;
    for (size_t i = 0; is_sound && i < out->size; i++) is_sound = (uint8_t)out->data[i] >= ' ';
    return is_sound ? RP_OK : damaged(in, "an unreadable name", err);
}

static rp_status take_type(cursor *in, rp_gguf_type *out, rp_error *err) {
    uint32_t type;
    RP_TRY(take(in, &type, sizeof type, err));
    if (type >= RP_COUNT(item_sizes)) return damaged(in, "a value of unknown type", err);
    *out = (rp_gguf_type)type;
    return RP_OK;
}

static rp_status take_array(cursor *in, int depth, rp_gguf_array *out, rp_error *err);

static rp_status take_items(cursor *in, int depth, rp_gguf_array *items, rp_error *err) {
    if (items->count > (in->size - in->at) / item_sizes[items->type]) return cut_short(in, err);
    items->data = in->bytes + in->at;
    if (items->type != RP_GGUF_STRING && items->type != RP_GGUF_ARRAY) {
        in->at += items->count * item_sizes[items->type];
        return RP_OK;
    }
    for (size_t i = 0; i < items->count; i++) {
        RP_TRY(items->type == RP_GGUF_STRING ? take_string(in, &(rp_gguf_string){0}, err)
                                             : take_array(in, depth + 1, &(rp_gguf_array){0}, err));
    }
    return RP_OK;
}

static rp_status take_array(cursor *in, int depth, rp_gguf_array *out, rp_error *err) {
    if (depth > MAX_NESTING) return damaged(in, "arrays nested too deeply", err);
    uint64_t count;
    RP_TRY(take_type(in, &out->type, err));
    RP_TRY(take(in, &count, sizeof count, err));
    out->count = count;
    return take_items(in, depth, out, err);
}

static rp_status take_entry(cursor *in, rp_gguf_entry *out, rp_error *err) {
    RP_TRY(take_name(in, &out->key, err));
    RP_TRY(take_type(in, &out->items.type, err));
    out->is_array = out->items.type == RP_GGUF_ARRAY;
    out->items.count = 1;
    return (out->is_array ? take_array : take_items)(in, 0, &out->items, err);
}

static rp_status take_tensor(cursor *in, rp_gguf_tensor *out, rp_error *err) {
    uint32_t n_dims;
    RP_TRY(take_name(in, &out->name, err));
    RP_TRY(take(in, &n_dims, sizeof n_dims, err));
    if (n_dims > RP_TENSOR_MAX_DIMS) return damaged(in, "a tensor of too many dimensions", err);
    out->n_dims = (int)n_dims;
    for (int i = out->n_dims - 1; i >= 0; i--) {
        RP_TRY(take(in, &out->shape[i], sizeof out->shape[i], err));
        if (out->shape[i] < 0) return damaged(in, "a tensor of negative size", err);
    }
    RP_TRY(take(in, &out->type, sizeof out->type, err));
    return take(in, &out->offset, sizeof out->offset, err);
}

static rp_status take_version(cursor *in, rp_error *err) {
    static const char *const older[] = {"lmgg", "fmgg", "tjgg"};
    char magic[4];
    uint32_t version;
    RP_TRY(take(in, magic, sizeof magic, err));
    for (size_t i = 0; i < RP_COUNT(older); i++) {
        if (memcmp(magic, older[i], sizeof magic) != 0) continue;
        return rp_fail(err, RP_UNSUPPORTED,
                       "is in GGML's format from before GGUF; use a GGUF file");
    }
    if (memcmp(magic, "GGUF", sizeof magic) != 0) {
        return rp_fail(err, RP_INVALID, "is not a GGUF file" AGAIN);
    }
    RP_TRY(take(in, &version, sizeof version, err));
    if (version == 2 || version == 3) return RP_OK;
    if (version != 0 && (version & 0xFFFFFF) == 0) {
        return rp_fail(err, RP_UNSUPPORTED, "is big-endian; use the little-endian file");
    }
    return rp_fail(err, RP_UNSUPPORTED, "has GGUF version %" PRIu32 "; versions 2 and 3 are read",
                   version);
}

static rp_status take_count(cursor *in, const char *what, size_t *out, rp_error *err) {
    uint64_t count;
    RP_TRY(take(in, &count, sizeof count, err));
    if (count > MAX_COUNT) {
        return rp_fail(err, RP_INVALID, "has a damaged header, which claims %" PRIu64 " %s" AGAIN,
                       count, what);
    }
    *out = count;
    return count > in->size ? cut_short(in, err) : RP_OK;
}

static int compare_entries(const void *left, const void *right) {
    const rp_gguf_string *a = &((const rp_gguf_entry *)left)->key;
    const rp_gguf_string *b = &((const rp_gguf_entry *)right)->key;
    const int order = memcmp(a->data, b->data, a->size < b->size ? a->size : b->size);
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

static rp_status sort_entries(rp_gguf *file, rp_error *err) {
    qsort(file->entries, file->n_entries, sizeof *file->entries, compare_entries);
    for (size_t i = 1; i < file->n_entries; i++) {
        const rp_gguf_entry *entry = &file->entries[i];
        if (compare_entries(entry - 1, entry) != 0) continue;
        return rp_fail(err, RP_INVALID, "has the key '%.*s' twice" AGAIN, rp_gguf_shown(entry->key),
                       entry->key.data);
    }
    return RP_OK;
}

static rp_status place_data(rp_gguf *file, rp_error *err) {
    int32_t alignment = DEFAULT_ALIGNMENT;
    RP_TRY(rp_gguf_field_int(file, "general.alignment", 1, 1 << 30, &alignment, err));
    if (alignment & (alignment - 1)) {
        return rp_fail(err, RP_INVALID, "'general.alignment' must be a power of two, not %d",
                       alignment);
    }
    file->alignment = (size_t)alignment;
    file->data_offset = (file->header_size + file->alignment - 1) & ~(file->alignment - 1);
    return RP_OK;
}

static rp_status take_header(cursor *in, rp_gguf *file, rp_error *err) {
    RP_TRY(take_version(in, err));
    RP_TRY(take_count(in, "tensors", &file->n_tensors, err));
    RP_TRY(take_count(in, "keys", &file->n_entries, err));
    file->entries = rp_alloc(file->n_entries, sizeof *file->entries);
    file->tensors = rp_alloc(file->n_tensors, sizeof *file->tensors);
    if (!file->entries || !file->tensors) return rp_no_memory(err);
    for (size_t i = 0; i < file->n_entries; i++) RP_TRY(take_entry(in, &file->entries[i], err));
    for (size_t i = 0; i < file->n_tensors; i++) RP_TRY(take_tensor(in, &file->tensors[i], err));
    file->header_size = in->at;
    RP_TRY(sort_entries(file, err));
    return place_data(file, err);
}

rp_status rp_gguf_parse(const char *bytes, size_t size, rp_gguf *out, rp_error *err) {
    *out = (rp_gguf){.bytes = bytes, .size = size};
    const rp_status status = take_header(&(cursor){.bytes = bytes, .size = size}, out, err);
    if (status != RP_OK) rp_gguf_close(out);
    return status;
}

bool rp_gguf_holds_header(const char *bytes, size_t size) {
    cursor in = {.bytes = bytes, .size = size};
    rp_gguf file = {0};
    const rp_status status = take_header(&in, &file, NULL);
    rp_gguf_close(&file);
    return status != RP_NO_MEMORY && !in.ran_out;
}

rp_status rp_gguf_open(const char *path, rp_gguf *out, rp_error *err) {
    *out = (rp_gguf){0};
    rp_map map;
    RP_TRY(rp_map_open(path, &map, err));
    const rp_status status = rp_gguf_parse(map.data, map.size, out, err);
    if (status != RP_OK) rp_map_close(&map);
    out->map = map;
    return rp_error_context(err, status, "%s", path);
}

void rp_gguf_close(rp_gguf *file) {
    rp_map_close(&file->map);
    rp_free(file->entries);
    rp_free(file->tensors);
    *file = (rp_gguf){0};
}

const rp_gguf_entry *rp_gguf_find(const rp_gguf *file, const char *key) {
    const rp_gguf_entry wanted = {.key = {key, strlen(key)}};
    return bsearch(&wanted, file->entries, file->n_entries, sizeof wanted, compare_entries);
}

const rp_gguf_tensor *rp_gguf_find_tensor(const rp_gguf *file, const char *name) {
    for (size_t i = 0; i < file->n_tensors; i++) {
        if (rp_gguf_equals(file->tensors[i].name, name)) return &file->tensors[i];
    }
    return NULL;
}
