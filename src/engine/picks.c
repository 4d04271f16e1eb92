#include "engine/picks.h"

#include "base/bounds.h"

rp_status rp_picker_open(rp_picker *picker, const rp_model *model, rp_error *err) {
    const rp_workers *workers = rp_runner_workers(rp_model_runner(model));
    const int32_t vocabulary_size = rp_model_config(model)->spec.vocabulary_size;
    picker->pool = workers->pool;
    picker->n_spaces = rp_smaller(workers->count, RP_MAX_PICK_SPACES);
    for (int32_t i = 0; i < picker->n_spaces; i++)
        RP_TRY(rp_sampler_space_create(workers->kernels, vocabulary_size, &picker->spaces[i], err));
    return RP_OK;
}

void rp_picker_close(rp_picker *picker) {
    for (int32_t i = 0; i < picker->n_spaces; i++) rp_sampler_space_free(&picker->spaces[i]);
}

typedef struct {
    const rp_picker *picker;
    rp_pick *picks;
    int32_t count;
} picking;

static void pick_some(void *context, int task, int thread) {
    (void)thread;
    const picking *p = context;
    rp_sampler_space *space = p->picker->spaces[task];
    for (int32_t i = task; i < p->count; i += p->picker->n_spaces) {
        rp_pick *pick = &p->picks[i];
        if (pick->sampler) pick->token = rp_sampler_pick(pick->sampler, space, pick->logits);
        if (pick->n_top >= 0)
            rp_logprobs_compute(space, pick->logits, pick->token, pick->n_top, &pick->logprobs);
    }
}

void rp_picker_run(const rp_picker *picker, rp_pick *picks, int32_t count) {
    picking p = {picker, picks, count};
    rp_pool_run(picker->pool, pick_some, &p, rp_smaller(count, picker->n_spaces));
}
