/* model/draft_model.h: a small model, or an MTP head, that guesses a larger one's next tokens.
 *
 * It serves a few sequences at a time, each in a *seat*. A seat has KV for the sequence's last
 * tokens only, and starts afresh from fewer when it is full. So a guess costs the same at any
 * depth, a cached prompt is not computed again for it, and neither the cache nor the tiers know of
 * it.
 *
 *   for each seat:  rp_draft_model_follow
 *   then in turns:  rp_draft_model_step, and for each seat rp_draft_model_logits and _append
 *
 * Once it has seats, nothing here allocates or fails. It takes turns with the target, whose threads
 * it shares. */
#ifndef RP_MODEL_DRAFT_MODEL_H
#define RP_MODEL_DRAFT_MODEL_H

#include "model/model.h"

enum {
    RP_DRAFT_SEATS = 8,
    RP_DRAFT_LOOKBACK = 512, /* the most tokens that a seat starts from */
    RP_MOST_GUESSES = 31,    /* in a row */
};

typedef struct rp_draft_model rp_draft_model;

/* `path` is a model, or a GGUF with the target's MTP head alone. If it is NULL, this takes the head
 * in `target_path`, and leaves *out NULL if there is none. The target must outlive it. */
rp_status rp_draft_model_open(const rp_model *target, const char *target_path, const char *path,
                              const rp_model_options *options, rp_draft_model **out, rp_error *err);
void rp_draft_model_free(rp_draft_model **draft);

/* For its size, its cost and its faults. */
const rp_model *rp_draft_model_model(const rp_draft_model *draft);
bool rp_draft_model_is_mtp(const rp_draft_model *draft);

uint64_t rp_draft_model_seat_bytes(const rp_draft_model *draft);

/* Call it once, with 1 to RP_DRAFT_SEATS. */
rp_status rp_draft_model_add_seats(rp_draft_model *draft, int32_t count, rp_error *err);
int32_t rp_draft_model_seats(const rp_draft_model *draft);

/* Makes the seat ready for another sequence. */
void rp_draft_model_clear(rp_draft_model *draft, int32_t seat);

/* An MTP head needs the target's outputs (mtp.h), and sees only the tokens that follow one. This
 * keeps `count` of them, the first of which is that of the token at `index`. */
void rp_draft_model_keep_outputs(rp_draft_model *draft, int32_t seat, rp_rows outputs,
                                 int32_t index, int32_t count);

/* How many tokens the seat must compute to follow a sequence that has grown to these; or 0 if it
 * cannot. Following computes all but a few of them, and drops the guesses. */
int32_t rp_draft_model_lag(const rp_draft_model *draft, int32_t seat, const int32_t *tokens,
                           int32_t n_tokens);
void rp_draft_model_follow(rp_draft_model *draft, int32_t seat, const int32_t *tokens,
                           int32_t n_tokens);

/* One pass for these seats, each of which has just followed its sequence or appended a guess. */
void rp_draft_model_step(rp_draft_model *draft, const int32_t *seats, int32_t count);

/* For seats[index] of that pass, over the target's vocabulary. They last until the next call. */
const float *rp_draft_model_logits(rp_draft_model *draft, int32_t index);

void rp_draft_model_append(rp_draft_model *draft, int32_t seat, int32_t guess);

#endif
