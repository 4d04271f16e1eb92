/* cli/eval/trial.h: prompts computed with the engine's planner and model, but with no engine, and
 * compared on what follows them. Main thread only. */
#ifndef RP_CLI_EVAL_TRIAL_H
#define RP_CLI_EVAL_TRIAL_H

#include "cli/eval/score.h"
#include "cli/progress.h"
#include "kv/seq.h"
#include "model/model.h"

/* A model and its pages. It must not move while it is open. */
typedef struct {
    rp_model *model;
    rp_pages pool;
    float *kept; /* [RP_LOGIT_ROWS][vocabulary]: the yardstick's logits, while others run */
    bool dry;    /* tokens are only counted: nothing is computed or scored */
    uint64_t done, total;
    rp_bar bar;
} rp_rig;

/* With room for `n_trials` at once, each of at most `n_tokens`, scored ones included. It takes
 * over the model's pages. The caller closes *out, on failure too. */
rp_status rp_rig_open(rp_model *model, int32_t n_trials, int32_t n_tokens, rp_rig *out,
                      rp_error *err);
void rp_rig_close(rp_rig *rig);

/* A prompt with all but its last token computed: that one gives the first scored logits. */
typedef struct {
    rp_rig *rig;
    int32_t *tokens; /* its own copy */
    rp_seq seq;
    int32_t n_prefix, n_shifted, n_computed; /* they add up to the prompt, as in a reply */
} rp_trial;

/* Takes the common prefix from `donor`, a trial on the same rig, and shifts runs of `least_run`
 * tokens or more. With no donor it is cold, and with a least run of 0 it is exact. The caller frees
 * *out, on failure too. */
rp_status rp_trial_create(rp_rig *rig, const int32_t *prompt, int32_t n_prompt,
                          const rp_trial *donor, int32_t least_run, rp_trial *out, rp_error *err);

/* Accepts {0}, and leaves it so. */
void rp_trial_free(rp_trial *trial);

/* Feeds the yardstick and each of the trials `text`, which is the prompt's last token and then the
 * `n_scored` to score, and adds to one score for each trial. None can be a donor afterwards. */
rp_status rp_trials_compare(rp_trial *yardstick, rp_trial *trials, int32_t n_trials,
                            const int32_t *text, int32_t n_scored, rp_score *scores, rp_error *err);

#endif
