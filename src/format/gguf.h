/* format/gguf.h: the header of one GGUF file, checked and indexed. Nothing is copied.
 *
 *   ["GGUF"][version][tensors][keys] [key, type, value]... [name, shape, type, offset]... [data]
 *
 * Strings and arrays point into the file's bytes, at any alignment. Several threads may read. */
#ifndef RP_FORMAT_GGUF_H
#define RP_FORMAT_GGUF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/file.h"
#include "format/tensor.h"

/* In the file's own numbering. */
typedef enum {
    RP_GGUF_U8,
    RP_GGUF_I8,
    RP_GGUF_U16,
    RP_GGUF_I16,
    RP_GGUF_U32,
    RP_GGUF_I32,
    RP_GGUF_F32,
    RP_GGUF_BOOL,
    RP_GGUF_STRING,
    RP_GGUF_ARRAY,
    RP_GGUF_U64,
    RP_GGUF_I64,
    RP_GGUF_F64,
} rp_gguf_type;

/* The ids that a SentencePiece vocabulary has where the metadata states none. */
enum { RP_GGUF_USUAL_UNKNOWN, RP_GGUF_USUAL_BOS, RP_GGUF_USUAL_EOS };

/* Has no final NUL, and need not be UTF-8. */
typedef struct {
    const char *data;
    size_t size;
} rp_gguf_string;

/* Items of one type, which all lie in the file. */
typedef struct {
    rp_gguf_type type;
    size_t count;
    const char *data;
} rp_gguf_array;

typedef struct {
    rp_gguf_string key;
    bool is_array;
    rp_gguf_array items; /* a scalar is one item */
} rp_gguf_entry;

/* As the header states it: neither its type nor its place has been checked. */
typedef struct {
    rp_gguf_string name;
    uint32_t type;
    int n_dims;
    int64_t shape[RP_TENSOR_MAX_DIMS]; /* row-major, the reverse of the file's order */
    uint64_t offset;                   /* from the file's `data_offset` */
} rp_gguf_tensor;

typedef struct {
    const char *bytes;
    size_t size;
    rp_map map;             /* {0} unless rp_gguf_open made it */
    rp_gguf_entry *entries; /* sorted by key, each once */
    size_t n_entries;
    rp_gguf_tensor *tensors; /* in the file's order */
    size_t n_tensors;
    size_t header_size;
    size_t alignment, data_offset; /* which may lie past the end of a file without tensors */
} rp_gguf;

/* `bytes` must outlive *out. On failure *out is {0}. */
rp_status rp_gguf_parse(const char *bytes, size_t size, rp_gguf *out, rp_error *err);

/* The same for a file, which stays mapped. Messages have the path. */
rp_status rp_gguf_open(const char *path, rp_gguf *out, rp_error *err);

/* Whether the first bytes of a file are enough to parse its header, or to find it damaged. */
bool rp_gguf_holds_header(const char *bytes, size_t size);

/* Accepts a file that is {0}, and leaves it so. */
void rp_gguf_close(rp_gguf *file);

/* Views of all n_tensors tensors, which last as long as the file's bytes. The caller frees *out,
 * which also holds their names. On failure it is NULL. */
rp_status rp_gguf_read_tensors(const rp_gguf *file, rp_tensor **out, rp_error *err);

/* NULL if there is no such key, or tensor. */
const rp_gguf_entry *rp_gguf_find(const rp_gguf *file, const char *key);
const rp_gguf_tensor *rp_gguf_find_tensor(const rp_gguf *file, const char *name);

/* Checked values. One that is absent leaves *out alone; one of the wrong type or out of range is
 * RP_INVALID, with a message that starts with the key in quotes. */
rp_status rp_gguf_field_bool(const rp_gguf *file, const char *key, bool *out, rp_error *err);
rp_status rp_gguf_field_int(const rp_gguf *file, const char *key, int32_t least, int32_t most,
                            int32_t *out, rp_error *err);
rp_status rp_gguf_field_number(const rp_gguf *file, const char *key, double least, double most,
                               double *out, rp_error *err);
rp_status rp_gguf_field_string(const rp_gguf *file, const char *key, rp_gguf_string *out,
                               rp_error *err);

/* Arrays of strings, of integers of any width or booleans, and of integers or floats. */
rp_status rp_gguf_field_strings(const rp_gguf *file, const char *key, rp_gguf_array *out,
                                rp_error *err);
rp_status rp_gguf_field_ints(const rp_gguf *file, const char *key, rp_gguf_array *out,
                             rp_error *err);
rp_status rp_gguf_field_numbers(const rp_gguf *file, const char *key, rp_gguf_array *out,
                                rp_error *err);

/* An item below the array's count. An integer too large for the result gives INT64_MAX. */
int64_t rp_gguf_int_at(const rp_gguf_array *ints, size_t index);
double rp_gguf_number_at(const rp_gguf_array *numbers, size_t index);

/* Takes the first string off an array, or returns false if it is empty:
 *     for (rp_gguf_string text; rp_gguf_next_string(&rest, &text);) ... */
bool rp_gguf_next_string(rp_gguf_array *rest, rp_gguf_string *out);

bool rp_gguf_equals(rp_gguf_string string, const char *text);

/* The precision with which "%.*s" prints a string in a message. */
static inline int rp_gguf_shown(rp_gguf_string string) {
    return string.size < 100 ? (int)string.size : 100;
}

#endif
