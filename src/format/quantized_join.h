/* format/quantized_join.h: finds the tensors in which each maker stores one quantized matrix.
 *
 *   FP8, int8           x.weight, x.weight_scale or x.weight_scale_inv
 *   ModelOpt's NVFP4    x.weight, x.weight_scale, x.weight_scale_2
 *   compressed-tensors  x.weight_packed, x.weight_scale, and others
 *   AWQ, GPTQ           x.qweight, x.scales, x.qzeros, x.g_idx
 *   gpt-oss's MXFP4     x_blocks, x_scales
 *
 * Each becomes the one tensor x.weight, with the shape that it had before it was quantized. */
#ifndef RP_FORMAT_QUANTIZED_JOIN_H
#define RP_FORMAT_QUANTIZED_JOIN_H

#include "format/quantization.h"
#include "format/quantized.h"

typedef struct {
    rp_tensor tensor; /* it points to the other two members */
    rp_quantized quantized;
    char name[];
} rp_joined;

typedef struct {
    const rp_quantization *settings;
    /* The tensor of that name, or NULL. One that is found is part of the matrix. */
    const rp_tensor *(*take)(void *context, const char *name);
    void *context;
} rp_part_source;

/* Whether the tensor has the type of codes, and so is of no use by itself. */
bool rp_tensor_is_raw(const rp_tensor *tensor);

/* Whether it is a scale for activations or the KV cache, which reprise quantizes in its own way. */
bool rp_tensor_scales_activations(const rp_tensor *tensor);

/* *out is NULL unless `codes` holds the codes of a matrix. The caller frees it with rp_free, and it
 * points into the parts' files. Their shapes are checked, so that no read leaves them. Their data
 * may be NULL; then RP_NOT_FOUND means that only the data can tell the layout. */
rp_status rp_quantized_join(const rp_part_source *source, const rp_tensor *codes, rp_joined **out,
                            rp_error *err);

#endif
