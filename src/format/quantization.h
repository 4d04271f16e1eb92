/* format/quantization.h: what config.json says of weights that are stored quantized.
 *
 * Names, types and shapes tell most of a layout (quantized_join.h), also where layers differ. This
 * is the rest. */
#ifndef RP_FORMAT_QUANTIZATION_H
#define RP_FORMAT_QUANTIZATION_H

#include "base/error.h"
#include "base/json.h"

/* How the tensors named "qweight" are laid out. */
typedef enum {
    RP_QWEIGHT_UNSTATED,
    RP_QWEIGHT_AWQ,
    RP_QWEIGHT_GPTQ, /* zero points are stored less one */
    RP_QWEIGHT_GPTQ_V2,
} rp_qweight_layout;

/* The weights that share a scale, and the size of their codes. Each is 0 if it is not stated. */
typedef struct {
    int32_t bits, rows, columns;
} rp_grouping;

enum { RP_MAX_GROUPINGS = 16 };

/* {0} for a model whose config says nothing. It has no padding, and may be hashed. */
typedef struct {
    int32_t qweight;   /* an rp_qweight_layout */
    int32_t act_order; /* GPTQ's groups are scattered over a row */
    int32_t n_groupings;
    rp_grouping groupings[RP_MAX_GROUPINGS];
} rp_quantization;

/* `config` is all of config.json, or NULL. A method that is not read is RP_UNSUPPORTED. */
rp_status rp_quantization_parse(const rp_json *config, rp_quantization *out, rp_error *err);

#endif
