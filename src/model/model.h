/* model/model.h: a model as one engine or context has it: threads, one step's buffers and pages of
 * its own, over weights that others may share. */
#ifndef RP_MODEL_MODEL_H
#define RP_MODEL_MODEL_H

#include "arch/config.h"
#include "backend/runner.h"
#include "media/pieces.h"
#include "model/options.h"

typedef struct rp_model rp_model;
typedef struct rp_shared_model rp_shared_model; /* see shared.h */

enum { RP_LOGIT_ROWS = 32 };

/* It holds `shared` for as long as it lives. Any thread may call. */
rp_status rp_model_create(rp_shared_model *shared, rp_model **out, rp_error *err);

/* The same on the threads of another, which must outlive it. The two take turns. */
rp_status rp_model_create_beside(const rp_model *other, rp_shared_model *shared, rp_model **out,
                                 rp_error *err);

/* With threads and weights of its own. `path` is a folder or a GGUF file. */
rp_status rp_model_open(const char *path, const rp_model_options *options, rp_model **out,
                        rp_error *err);
void rp_model_free(rp_model **model);

const rp_shared_model *rp_model_shared(const rp_model *model);
const rp_config *rp_model_config(const rp_model *model);

/* Covers all that decides the bits: the arithmetic's version, the weights, the formats, RoPE,
 * an integral encoder, and a device that rounds in its own way. */
const rp_digest *rp_model_fingerprint(const rp_model *model);

/* What was asked for; but RP_WEIGHTS_AUTO becomes int8 or int4 if that gives the same weights. */
rp_weight_format rp_model_weight_format(const rp_model *model);

/* The size of the packed weights. */
uint64_t rp_model_weight_bytes(const rp_model *model);

/* Whether the packed weights are in the pack folder, for later starts. */
bool rp_model_keeps_pack(const rp_model *model);

/* The folder from its options, or NULL. */
const char *rp_model_pack_folder(const rp_model *model);

/* NULL on the CPU. */
const char *rp_model_device_name(const rp_model *model);

/* What a token costs in the layers, for scheduling. */
rp_row_cost rp_model_row_cost(const rp_model *model);

/* For its pages, its kernels and the size of its steps. */
rp_runner *rp_model_runner(const rp_model *model);

/* The most tokens in a step. The runner may have more rows, for a picture that must not be split.
 */
int32_t rp_model_batch_tokens(const rp_model *model);

const rp_encoders *rp_model_encoders(const rp_model *model);

/* NULL if it does not take that kind. It computes on the same threads. */
struct rp_encoder *rp_model_encoder(const rp_model *model, rp_media_kind kind);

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
