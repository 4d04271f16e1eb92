/* Typed access to the metadata that gguf.c has walked. */
#include <string.h>

#include "format/gguf.h"

/* Sets of types, a bit for each. */
enum {
    STRINGS = 1 << RP_GGUF_STRING,
    BOOLEANS = 1 << RP_GGUF_BOOL,
    INTEGERS = 1 << RP_GGUF_U8 | 1 << RP_GGUF_I8 | 1 << RP_GGUF_U16 | 1 << RP_GGUF_I16 |
               1 << RP_GGUF_U32 | 1 << RP_GGUF_I32 | 1 << RP_GGUF_U64 | 1 << RP_GGUF_I64,
    NUMBERS = INTEGERS | 1 << RP_GGUF_F32 | 1 << RP_GGUF_F64,
};

static uint64_t bits_at(const rp_gguf_array *items, size_t index, size_t size) {
    uint64_t bits = 0;
    memcpy(&bits, items->data + index * size, size);
    return bits;
}

int64_t rp_gguf_int_at(const rp_gguf_array *ints, size_t index) {
    switch (ints->type) {
    case RP_GGUF_I8: return (int8_t)bits_at(ints, index, 1);
    case RP_GGUF_I16: return (int16_t)bits_at(ints, index, 2);
    case RP_GGUF_I32: return (int32_t)bits_at(ints, index, 4);
    case RP_GGUF_I64: return (int64_t)bits_at(ints, index, 8);
    case RP_GGUF_U16: return (int64_t)bits_at(ints, index, 2);
    case RP_GGUF_U32: return (int64_t)bits_at(ints, index, 4);
    case RP_GGUF_U64: {
        const uint64_t bits = bits_at(ints, index, 8);
        return bits > INT64_MAX ? INT64_MAX : (int64_t)bits;
    }
    default: return (int64_t)bits_at(ints, index, 1);
    }
}

double rp_gguf_number_at(const rp_gguf_array *numbers, size_t index) {
    if (numbers->type == RP_GGUF_F32) {
        float number;
        memcpy(&number, numbers->data + index * sizeof number, sizeof number);
        return number;
    }
    if (numbers->type != RP_GGUF_F64) return (double)rp_gguf_int_at(numbers, index);
    double number;
    memcpy(&number, numbers->data + index * sizeof number, sizeof number);
    return number;
}

bool rp_gguf_next_string(rp_gguf_array *rest, rp_gguf_string *out) {
    if (rest->count == 0) return false;
    *out = (rp_gguf_string){rest->data + sizeof(uint64_t), bits_at(rest, 0, sizeof(uint64_t))};
    rest->data = out->data + out->size;
    rest->count--;
    return true;
}

bool rp_gguf_equals(rp_gguf_string string, const char *text) {
    return string.size == strlen(text) &&
           (string.size == 0 || memcmp(string.data, text, string.size) == 0);
}

static rp_status field(const rp_gguf *file, const char *key, bool is_array, unsigned types,
                       const char *kind, rp_gguf_array *out, rp_error *err) {
    const rp_gguf_entry *entry = rp_gguf_find(file, key);
    if (!entry) return RP_OK;
    if (entry->is_array != is_array || (entry->items.count && !(types >> entry->items.type & 1))) {
        return rp_fail(err, RP_INVALID, "'%s' must be %s", key, kind);
    }
    *out = entry->items;
    return RP_OK;
}

rp_status rp_gguf_field_bool(const rp_gguf *file, const char *key, bool *out, rp_error *err) {
    rp_gguf_array value = {0};
    RP_TRY(field(file, key, false, BOOLEANS, "true or false", &value, err));
    if (value.count) *out = rp_gguf_int_at(&value, 0) != 0;
    return RP_OK;
}

rp_status rp_gguf_field_int(const rp_gguf *file, const char *key, int32_t least, int32_t most,
                            int32_t *out, rp_error *err) {
    rp_gguf_array value = {0};
    RP_TRY(field(file, key, false, INTEGERS, "one integer", &value, err));
    if (value.count == 0) return RP_OK;
    const int64_t number = rp_gguf_int_at(&value, 0);
    if (number < least || number > most) {
        return rp_fail(err, RP_INVALID, "'%s' must be from %d to %d, not %lld", key, least, most,
                       (long long)number);
    }
    *out = (int32_t)number;
    return RP_OK;
}

rp_status rp_gguf_field_number(const rp_gguf *file, const char *key, double least, double most,
                               double *out, rp_error *err) {
    rp_gguf_array value = {0};
    RP_TRY(field(file, key, false, NUMBERS, "one number", &value, err));
    if (value.count == 0) return RP_OK;
    const double number = rp_gguf_number_at(&value, 0);
    if (!(number >= least && number <= most)) {
        return rp_fail(err, RP_INVALID, "'%s' must be from %g to %g, not %g", key, least, most,
                       number);
    }
    *out = number;
    return RP_OK;
}

rp_status rp_gguf_field_string(const rp_gguf *file, const char *key, rp_gguf_string *out,
                               rp_error *err) {
    rp_gguf_array value = {0};
    RP_TRY(field(file, key, false, STRINGS, "a string", &value, err));
    rp_gguf_next_string(&value, out);
    return RP_OK;
}

rp_status rp_gguf_field_strings(const rp_gguf *file, const char *key, rp_gguf_array *out,
                                rp_error *err) {
    return field(file, key, true, STRINGS, "a list of strings", out, err);
}

rp_status rp_gguf_field_ints(const rp_gguf *file, const char *key, rp_gguf_array *out,
                             rp_error *err) {
    return field(file, key, true, INTEGERS | BOOLEANS, "a list of integers", out, err);
}

rp_status rp_gguf_field_numbers(const rp_gguf *file, const char *key, rp_gguf_array *out,
                                rp_error *err) {
    return field(file, key, true, NUMBERS, "a list of numbers", out, err);
}
