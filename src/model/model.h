/* model/model.h: a decoder, with its packed weights and the backend that runs it. */
#ifndef RP_MODEL_MODEL_H
#define RP_MODEL_MODEL_H

#include "arch/config.h"
#include "backend/backend.h"
#include "base/error.h"
#include "base/hash.h"

typedef struct rp_model rp_model;

typedef struct {
    rp_backend_options backend;
    /* Where packed weights are kept between starts. If it is NULL or cannot be written, they are
     * packed into memory. */
    const char *pack_folder;
    /* Called while weights are packed, with their size so far and in all. May be NULL. */
    void (*progress)(void *context, uint64_t done, uint64_t total);
    void *progress_context;
} rp_model_options;

/* `path` is a folder or a GGUF file. */
rp_status rp_model_open(const char *path, const rp_model_options *options, rp_model **out,
                        rp_error *err);
void rp_model_free(rp_model **model);

const rp_config *rp_model_config(const rp_model *model);

/* Covers all that decides the bits: the arithmetic's version, the weights, the formats, RoPE,
 * the encoder, and a device that rounds in its own way. */
const rp_digest *rp_model_fingerprint(const rp_model *model);

/* What was asked for; but RP_WEIGHTS_AUTO becomes int8 or int4 if that gives the same weights. */
rp_weight_format rp_model_weight_format(const rp_model *model);

/* The size of the packed weights. */
uint64_t rp_model_weight_bytes(const rp_model *model);

/* Whether the packed weights are in the pack folder, for later starts. */
bool rp_model_keeps_pack(const rp_model *model);

/* The folder from its options, or NULL. */
const char *rp_model_pack_folder(const rp_model *model);

/* For its pages, its kernels and its options. */
rp_runner *rp_model_runner(const rp_model *model);

/* NULL if it takes only text. It computes on the same threads. */
struct rp_encoder *rp_model_encoder(const rp_model *model);

/* One step: computes the items' new tokens into their pages. On the CPU it allocates nothing.
 * One thread at a time, with the default floating-point environment. */
void rp_model_forward(rp_model *model, const rp_batch_item *items, int32_t n_items);

/* Logits for at most RP_LOGIT_ROWS of the last step's outputs, which are counted through the items
 * in order. Rows lie `*stride` floats apart, and last until the next call. */
const float *rp_model_logits(rp_model *model, int32_t first, int32_t count, size_t *stride);

/* Looks whether a file of packed weights has been damaged while in use, and returns false after any
 * fault. The two functions above do so themselves. Call it before the encoder runs. */
bool rp_model_check(rp_model *model);

/* NULL, or a message that lasts as long as the model: its device has failed, or its weights are
 * damaged, for good. No logits or pages may be used without asking this after they were computed.
 * Any thread may call. */
const char *rp_model_fault(const rp_model *model);

#endif
