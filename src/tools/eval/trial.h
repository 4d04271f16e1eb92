/* tools/eval/trial.h: requests to the engine whose replies are given, so that the logits on the way
 * can be scored. Main thread only. */
#ifndef RP_TOOLS_EVAL_TRIAL_H
#define RP_TOOLS_EVAL_TRIAL_H

#include "service/service.h"
#include "terminal/progress.h"
#include "tools/eval/score.h"

/* One request. Its reply is the text after its prompt: `n_unscored` tokens, then `n_scored`.
 *
 * A trial with a reply adds nothing to the cache, so that no trial depends on another. One with no
 * reply is there to fill the cache, with all of its prompt but the last token. */
typedef struct {
    const int32_t *text;
    int32_t n_prompt, n_unscored, n_scored;
    int32_t least_run; /* of shifted reuse; 0: exact */
    int32_t budget;    /* of token eviction; 0: none */
    bool is_cold;      /* it takes nothing from the cache */
    bool is_apart;     /* it has a second cache, which rp_rig_flush can empty by itself */
    bool is_quick;     /* most of its prompt is cached, so the progress bar leaves that out */

    /* Each is NULL or has a row of logits for each scored token. */
    const float *yardstick; /* with none, the trial is its own */
    float *copies[2];       /* receive the trial's */

    /* What came of it. */
    rp_score score;
    rp_cache_report cache;
    int32_t vocabulary_size;
} rp_trial;

/* An engine, and the progress of all its trials. */
typedef struct {
    rp_engine *engine;
    bool dry; /* tokens are only counted: nothing is computed or scored */
    uint64_t done, total;
    rp_bar bar;
} rp_rig;

typedef struct {
    const char *label;
    int32_t n_tokens; /* the most in one trial, its reply included */
    int32_t n_cached; /* how many trials of that length the cache must hold */
    rp_status (*run)(rp_rig *rig, void *context, rp_error *err);
    void *context;
} rp_experiment;

/* Starts an engine on the service's model, and runs the experiment twice: dry, to count its tokens,
 * and then in earnest with a progress bar. */
rp_status rp_experiment_run(const rp_service *service, const rp_experiment *experiment,
                            rp_error *err);

/* Runs up to RP_MAX_FACTS trials together, and waits for them. */
rp_status rp_rig_run(rp_rig *rig, rp_trial *trials, int32_t count, rp_error *err);

/* Empties the first cache, or the one for trials that are apart. */
rp_status rp_rig_flush(rp_rig *rig, bool apart, rp_error *err);

#endif
