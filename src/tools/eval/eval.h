/* tools/eval/eval.h: one run of `reprise eval`: what is compared, and what came of it.
 *
 *   command.c    flags into a corpus and facts     edits.c   the prompts and their edits
 *   settings.c   the rows for formats and budgets  facts.c   what recall plants and asks
 *   shift.c      the rows for shifted reuse        trial.c   requests to the engine, scored
 *   table.c      the rows as text                  score.c   logits into KL and perplexity
 *   json.c       the rows as JSON */
#ifndef RP_TOOLS_EVAL_EVAL_H
#define RP_TOOLS_EVAL_EVAL_H

#include "tools/eval/facts.h"
#include "tools/eval/trial.h"

/* The number's tokens, when the question ends the prompt and when it comes after the prompt. */
typedef struct {
    rp_score at_once, later;
} rp_answer;

/* A pair of formats, with or without a budget. */
typedef struct {
    rp_weight_format weight_format;
    rp_kv_format kv_format;
    int32_t budget;
    rp_digest fingerprint;
    uint64_t weight_bytes, page_bytes;
    int32_t state_pages; /* of a recurrent model */
    rp_score *scores;    /* one for each sample; NULL if only recall is measured */
    rp_answer *answers;  /* one for each fact */
} rp_setting_row;

typedef struct {
    rp_edit edit;
    int32_t turns; /* 0 unless the edit is RP_EDIT_ROLLING */
    int32_t least_run;
    int64_t n_prefix, n_shifted, n_computed; /* summed over the samples */
    rp_score *scores;                        /* one for each sample */
} rp_shift_row;

typedef struct {
    const rp_options *options; /* with every list filled in */
    const rp_service *service; /* with no engine, and in the first formats of the lists */
    rp_corpus corpus;
    rp_facts facts; /* none without recall */
    rp_setting_row *settings;
    size_t n_settings, settings_capacity;
    rp_shift_row *shifts;
    size_t n_shifts, shifts_capacity;
} rp_eval;

static inline bool rp_eval_runs(const rp_eval *eval, rp_eval_test test) {
    return rp_ints_has(&eval->options->tests, (int32_t)test);
}

static inline const rp_config *rp_eval_config(const rp_eval *eval) {
    return rp_model_config(eval->service->model);
}

/* In the logits of one sample's scored tokens. */
static inline size_t rp_eval_sample_floats(const rp_eval *eval) {
    return (size_t)eval->corpus.n_scored * (size_t)rp_eval_config(eval)->spec.vocabulary_size;
}

/* Room for the logits of `count` samples, which the caller frees. */
rp_status rp_eval_reserve_logits(const rp_eval *eval, size_t count, float **out, rp_error *err);

/* The most tokens in a sequence of rp_eval_settings. */
int32_t rp_eval_settings_longest(const rp_eval *eval);

/* The KV and state that the longest such sequence holds once its prompt is computed. */
uint64_t rp_eval_kv_bytes(const rp_eval *eval, const rp_setting_row *row);

/* Facts whose whole number was the likeliest answer. */
int32_t rp_eval_recalled(const rp_eval *eval, const rp_setting_row *row, bool later);

/* Adds the rows of formats, eviction and recall, and measures them. */
rp_status rp_eval_settings(rp_eval *eval, rp_error *err);

/* Adds a row for each edit, number of turns and least run, and measures them. */
rp_status rp_eval_shift(rp_eval *eval, rp_error *err);

void rp_eval_write_tables(const rp_eval *eval, rp_buffer *out);
void rp_eval_write_json(const rp_eval *eval, rp_buffer *out);

#endif
