/* model/mtp.h: the head for multi-token prediction (MTP) that Qwen3.5 and Qwen3-Next ship.
 *
 * It is one more layer of attention. From a token and the hidden state that gave it, it predicts
 * the token after that. Its own hidden state then serves for a further one:
 *
 *     hidden' = norm(layer(join * [norm(embedding), norm(hidden)]))
 *
 * It borrows the model's embeddings and output head. Its own weights have a pack of their own, so
 * they are no part of the model's fingerprint. */
#ifndef RP_MODEL_MTP_H
#define RP_MODEL_MTP_H

#include "model/model.h"

typedef struct rp_mtp rp_mtp;

/* `path` is the model's own, or a GGUF that holds only its MTP head. If there is no such head, *out
 * is NULL, and that is no error. The target must outlive it. */
rp_status rp_mtp_load(const rp_model *target, const char *path, bool is_own_path,
                      const rp_model_options *options, rp_mtp **out, rp_error *err);
void rp_mtp_free(rp_mtp **mtp);

/* The layer as a model, whose head is in parts (head_parts.h). */
rp_shared_model *rp_mtp_model(rp_mtp *mtp);

/* One step of that model. hidden[r] is the hidden state before the token in row r. */
void rp_mtp_forward(const rp_mtp *mtp, rp_runner *runner, const rp_batch_item *items,
                    int32_t n_items, const float *const *hidden);

/* The first n_rows outputs of the last step of the target or of the MTP head; and the hidden state
 * that one of those rows stands for. */
rp_rows rp_mtp_read_outputs(const rp_model *model, int32_t n_rows);
void rp_mtp_hidden_state(const rp_mtp *mtp, const rp_model *model, const float *output, float *out);

#endif
