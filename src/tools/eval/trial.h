/* tools/eval/trial.h: prompts computed with the engine's planner, eviction and model, but with no
 * engine, and compared on what follows them. Main thread only. */
#ifndef RP_TOOLS_EVAL_TRIAL_H
#define RP_TOOLS_EVAL_TRIAL_H

#include "cache/eviction.h"
#include "model/model.h"
#include "terminal/progress.h"
#include "tools/eval/score.h"

/* A model and its pages. It must not move while it is open. */
typedef struct {
    rp_model *model;
    rp_pages pool;
    int32_t n_tokens; /* the most in one trial */
    float *kept;      /* [RP_LOGIT_ROWS][vocabulary]: the yardstick's logits, while others run */
    bool dry;         /* tokens are only counted: nothing is computed or scored */
    uint64_t done, total;
    rp_bar bar;
} rp_rig;

/* With room for `n_trials` at once, each of at most `n_tokens`, scored ones included. It takes
 * over the model's pages. The caller closes *out, on failure too. */
rp_status rp_rig_open(rp_model *model, int32_t n_trials, int32_t n_tokens, rp_rig *out,
                      rp_error *err);
void rp_rig_close(rp_rig *rig);

/* Calls `work` twice: dry, since only the planner knows how much there is to compute, and then in
 * earnest with a progress bar. */
rp_status rp_rig_run(rp_rig *rig, const char *label, rp_status (*work)(void *, rp_error *),
                     void *context, rp_error *err);

/* {0} is exact. */
typedef struct {
    int32_t least_run; /* runs of so many tokens or more are shifted */
    int32_t budget;    /* of token eviction */
} rp_approximation;

/* A prompt with all but its last token computed: that one gives the first scored logits. */
typedef struct {
    rp_rig *rig;
    int32_t *tokens; /* its own copy of the prompt */
    rp_seq seq;
    rp_eviction eviction;
    int32_t n_prompt;
    int32_t n_prefix, n_shifted, n_computed; /* they add up to the prompt, as in a reply */
} rp_trial;

/* Takes what it can from `donor`, a trial on the same rig; with none it is cold. Nothing is shifted
 * from a donor that has been fed. The caller frees *out, on failure too. */
rp_status rp_trial_create(rp_rig *rig, const int32_t *prompt, int32_t n_prompt,
                          const rp_trial *donor, rp_approximation how, rp_trial *out,
                          rp_error *err);

/* Accepts {0}, and leaves it so. */
void rp_trial_free(rp_trial *trial);

/* Computes the next tokens, of which the first ever is the prompt's last. */
void rp_trial_feed(rp_trial *trial, const int32_t *tokens, int32_t count);

/* Each is NULL or has a row of logits for each scored token. */
typedef struct {
    const float *yardstick; /* with none, the trial is its own */
    float *copies[2];       /* receive the trial's */
} rp_logit_use;

/* Feeds it `n_scored` tokens of `text`, and adds to the score, if there is one, how it predicts
 * the token after each. */
void rp_trial_score(rp_trial *trial, const int32_t *text, int32_t n_scored, rp_logit_use use,
                    rp_score *score);

/* The same for several trials, each with a score, in step with a yardstick on their rig. */
void rp_trials_compare(rp_trial *yardstick, rp_trial *trials, int32_t n_trials, const int32_t *text,
                       int32_t n_scored, rp_score *scores);

#endif
