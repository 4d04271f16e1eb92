/* format/safetensors.h: the bytes of one safetensors file as checked tensor views.
 *
 *   [header's size, 8 bytes][JSON: name -> dtype, shape, data_offsets][data] */
#ifndef RP_FORMAT_SAFETENSORS_H
#define RP_FORMAT_SAFETENSORS_H

#include "base/error.h"
#include "base/json.h"
#include "format/tensor.h"

typedef struct {
    rp_json *header;    /* owns the tensors' names */
    size_t data_offset; /* where the header ends */
    rp_tensor *tensors; /* in the file's order; no two overlap */
    size_t count;
} rp_safetensors;

/* The views point into `bytes`, of which only the header is read. On failure *out is {0}. */
rp_status rp_safetensors_parse(const char *bytes, size_t size, rp_safetensors *out, rp_error *err);

/* Whether the first bytes of a file are enough to parse its header, or to find it damaged. */
bool rp_safetensors_holds_header(const char *bytes, size_t size);

/* The failure for a tensor whose type is of no use. */
rp_status rp_safetensors_refuse_type(const rp_tensor *tensor, const char *type, rp_error *err);

/* Accepts a file that is {0}, and leaves it so. */
void rp_safetensors_free(rp_safetensors *file);

#endif
