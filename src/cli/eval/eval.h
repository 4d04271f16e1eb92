/* cli/eval/eval.h: one run of `reprise eval`: what is compared, and what came of it.
 *
 *   command.c   flags into a corpus and rows      edits.c    the prompts and their edits
 *   shift.c     the rows for shifted reuse        trial.c    prompts into KV, and KV into scores
 *   report.c    the table and the JSON            score.c    logits into KL and perplexity
 *
 * Another setting needs a file like shift.c, which adds rows and fills them in. Its trials may run
 * on a rig of their own, with the model in other formats. */
#ifndef RP_CLI_EVAL_EVAL_H
#define RP_CLI_EVAL_EVAL_H

#include "cli/eval/edits.h"
#include "cli/eval/trial.h"

typedef struct {
    const char *setting;
    rp_edit edit;
    int32_t turns; /* 0 unless the edit is RP_EDIT_ROLLING */
    int32_t least_run;
    int64_t n_prefix, n_shifted, n_computed; /* summed over the samples */
    rp_score *scores;                        /* one for each sample */
} rp_eval_row;

typedef struct {
    const rp_options *options;
    rp_model *model;
    rp_corpus corpus;
    rp_eval_row *rows;
    size_t n_rows, capacity;
} rp_eval;

/* Appends a copy of `row` with room for its scores. */
rp_status rp_eval_add_row(rp_eval *eval, rp_eval_row row, rp_error *err);

/* Adds a row for each edit, number of turns and least run, and measures them. */
rp_status rp_eval_shift(rp_eval *eval, rp_error *err);

void rp_eval_write_table(const rp_eval *eval, rp_buffer *out);
void rp_eval_write_json(const rp_eval *eval, rp_buffer *out);

#endif
