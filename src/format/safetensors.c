#include "format/safetensors.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"

enum { PREFIX_SIZE = 8, MAX_HEADER_SIZE = 100000000 /* the format's own limit */ };

static uint64_t header_length(const char *bytes) {
    uint64_t length;
    memcpy(&length, bytes, sizeof length);
    return length;
}

bool rp_safetensors_holds_header(const char *bytes, size_t size) {
    if (size <= PREFIX_SIZE) return false;
    const uint64_t length = header_length(bytes);
    return length > MAX_HEADER_SIZE || PREFIX_SIZE + length <= size;
}

static rp_status read_header(const char *bytes, size_t size, rp_safetensors *file, rp_error *err) {
    if (size <= PREFIX_SIZE) {
        return rp_fail(err, RP_INVALID, "ends at byte %zu, before its header; download it again",
                       size);
    }
    const uint64_t length = header_length(bytes);
    if (length > MAX_HEADER_SIZE) {
        return rp_fail(err, RP_INVALID, "is not a safetensors file; download it again");
    }
    file->data_offset = PREFIX_SIZE + length;
    if (file->data_offset > size) {
        return rp_fail(err, RP_INVALID,
                       "ends at byte %zu, but its header needs %zu; download it again", size,
                       file->data_offset);
    }
    rp_error cause;
    /* As strict as a request, whose bound keeps a header of tiny objects from filling memory. */
    const rp_status status =
        rp_json_parse(bytes + PREFIX_SIZE, length, RP_JSON_REQUEST, &file->header, &cause);
    if (status == RP_NO_MEMORY) return rp_no_memory(err);
    if (rp_json_type_of(file->header) == RP_JSON_OBJECT) return RP_OK;
    return rp_fail(err, RP_INVALID, "has a damaged header (%s); download it again",
                   status == RP_OK ? "not a JSON object" : cause.message);
}

static rp_status malformed(const rp_tensor *tensor, const char *field, rp_error *err) {
    return rp_fail(err, RP_INVALID, "tensor '%.120s' has no valid '%s'; download the file again",
                   tensor->name, field);
}

rp_status rp_safetensors_refuse_type(const rp_tensor *tensor, const char *type, rp_error *err) {
    return rp_fail(err, RP_UNSUPPORTED,
                   "tensor '%.120s' has the type %.20s; use a copy of the model in BF16, F16 or "
                   "F32, which reprise quantizes itself",
                   tensor->name, type);
}

static rp_status read_dtype(const rp_json *dtype, rp_tensor *tensor, rp_error *err) {
    for (int i = 0; i < RP_DTYPE_COUNT; i++) {
        if (rp_dtypes[i].unpack || !rp_json_equals(dtype, rp_dtypes[i].name)) continue;
        tensor->dtype = (rp_dtype)i;
        return RP_OK;
    }
    const char *name = rp_json_string(dtype, NULL);
    if (!name) return malformed(tensor, "dtype", err);
    return rp_safetensors_refuse_type(tensor, name, err);
}

/* Also sets the tensor's size. */
static rp_status read_shape(const rp_json *shape, rp_tensor *tensor, rp_error *err) {
    if (rp_json_type_of(shape) != RP_JSON_ARRAY) return malformed(tensor, "shape", err);
    if (rp_json_count(shape) > RP_TENSOR_MAX_DIMS) {
        return rp_fail(err, RP_UNSUPPORTED, "tensor '%.120s' has %zu dimensions; at most %d work",
                       tensor->name, rp_json_count(shape), RP_TENSOR_MAX_DIMS);
    }
    tensor->n_dims = (int)rp_json_count(shape);
    /* Zeros are left out of the product, so that no part of the shape can overflow either. */
    int64_t size = (int64_t)rp_dtypes[tensor->dtype].size;
    bool empty = false;
    for (int i = 0; i < tensor->n_dims; i++) {
        int64_t *extent = &tensor->shape[i];
        if (!rp_json_int(rp_json_at(shape, (size_t)i), extent) || *extent < 0 ||
            (*extent > 0 && __builtin_mul_overflow(size, *extent, &size))) {
            return malformed(tensor, "shape", err);
        }
        empty |= *extent == 0;
    }
    tensor->size = empty ? 0 : (size_t)size;
    return RP_OK;
}

/* Gives the tensor's end as an offset in the data; it may lie past the file's. */
static rp_status read_tensor(const rp_json *entry, rp_tensor *tensor, int64_t *end, rp_error *err) {
    RP_TRY(read_dtype(rp_json_get(entry, "dtype"), tensor, err));
    RP_TRY(read_shape(rp_json_get(entry, "shape"), tensor, err));
    const rp_json *offsets = rp_json_get(entry, "data_offsets");
    int64_t begin;
    if (rp_json_count(offsets) != 2 || !rp_json_int(rp_json_at(offsets, 0), &begin) ||
        !rp_json_int(rp_json_at(offsets, 1), end) || begin < 0 || *end < begin) {
        return malformed(tensor, "data_offsets", err);
    }
    if ((uint64_t)(*end - begin) != tensor->size) {
        return rp_fail(err, RP_INVALID,
                       "tensor '%.120s' has %" PRId64
                       " bytes, but its shape needs %zu; download the file again",
                       tensor->name, *end - begin, tensor->size);
    }
    return RP_OK;
}

static rp_status read_tensors(const char *bytes, size_t size, rp_safetensors *file, rp_error *err) {
    file->tensors = rp_alloc(rp_json_count(file->header), sizeof *file->tensors);
    if (!file->tensors) return rp_no_memory(err);
    uint64_t needed = 0;
    const char *last = "";
    for (rp_json_member member = {0}; rp_json_next(file->header, &member);) {
        if (strcmp(member.key, "__metadata__") == 0) continue;
        rp_tensor *tensor = &file->tensors[file->count++];
        tensor->name = member.key;
        int64_t offset = 0;
        RP_TRY(read_tensor(member.value, tensor, &offset, err));
        const uint64_t end = file->data_offset + (uint64_t)offset;
        if (end <= size) tensor->data = bytes + (end - tensor->size);
        if (end > needed) needed = end, last = tensor->name;
    }
    if (needed <= size) return RP_OK;
    return rp_fail(err, RP_INVALID,
                   "ends at byte %zu, but tensor '%.120s' needs %" PRIu64 "; download it again",
                   size, last, needed);
}

rp_status rp_safetensors_parse(const char *bytes, size_t size, rp_safetensors *out, rp_error *err) {
    *out = (rp_safetensors){0};
    rp_status status = read_header(bytes, size, out, err);
    if (status == RP_OK) status = read_tensors(bytes, size, out, err);
    if (status == RP_OK) status = rp_tensors_check_overlap(out->tensors, out->count, err);
    if (status != RP_OK) rp_safetensors_free(out);
    return status;
}

void rp_safetensors_free(rp_safetensors *file) {
    rp_json_free(&file->header);
    rp_free(file->tensors);
    *file = (rp_safetensors){0};
}
