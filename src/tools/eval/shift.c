/* tools/eval/shift.c: shifted reuse against a cold run of the same edited prompt.
 *
 * Rows that differ only in their least run are a group, and share one yardstick. */
#include "base/alloc.h"
#include "tools/eval/eval.h"

typedef struct {
    const rp_corpus *corpus;
    rp_shift_row *rows;
    size_t n_rows;
    int32_t group_size;
    float *yardstick; /* its logits */
    rp_tokens text;   /* the prompt at hand, and its continuation */
} experiment;

/* The original, and of a rolling prompt the first turn, two donors and the turn at hand. */
enum { N_CACHED = 5 };

static rp_status add_group(rp_eval *eval, rp_edit edit, int32_t turns, rp_error *err) {
    const rp_ints *runs = &eval->options->least_runs;
    for (int32_t i = 0; i < runs->count; i++) {
        rp_shift_row row = {.edit = edit, .turns = turns, .least_run = runs->items[i]};
        if (!rp_grow(&eval->shifts, &eval->shifts_capacity, eval->n_shifts + 1, sizeof row)) {
            return rp_no_memory(err);
        }
        row.scores = rp_alloc((size_t)eval->corpus.n_samples, sizeof *row.scores);
        if (!row.scores) return rp_no_memory(err);
        eval->shifts[eval->n_shifts++] = row;
    }
    return RP_OK;
}

static rp_status add_rows(rp_eval *eval, rp_error *err) {
    const rp_ints *edits = &eval->options->edits, *turns = &eval->options->turns;
    for (int32_t i = 0; i < edits->count; i++) {
        const rp_edit edit = (rp_edit)edits->items[i];
        if (edit != RP_EDIT_ROLLING) RP_TRY(add_group(eval, edit, 0, err));
        for (int32_t k = 0; edit == RP_EDIT_ROLLING && k < turns->count; k++) {
            RP_TRY(add_group(eval, edit, turns->items[k], err));
        }
    }
    return RP_OK;
}

/* Runs the trial on the prompt at hand. */
static rp_status run(const experiment *work, rp_rig *rig, rp_trial *trial, rp_error *err) {
    if (work->text.failed) return rp_no_memory(err);
    trial->text = work->text.ids;
    trial->n_prompt = (int32_t)work->text.count - work->corpus->n_scored;
    return rp_rig_run(rig, trial, 1, err);
}

/* Each turn drops the oldest passage and adds the next. This leaves all but the last turn in a
 * cache of their own, where they cannot draw on the original, and the last at hand. */
static rp_status roll(experiment *work, rp_rig *rig, int32_t sample, const rp_shift_row *row,
                      rp_error *err) {
    RP_TRY(rp_rig_flush(rig, true, err));
    /* Without shifting, no turn owes anything to those before it. */
    for (int32_t left = row->least_run ? row->turns : 1; left > 0; left--) {
        rp_corpus_prompt(work->corpus, sample, left, &work->text);
        rp_trial turn = {.least_run = row->least_run,
                         .is_apart = true,
                         .is_quick = row->least_run > 0 && left < row->turns};
        RP_TRY(run(work, rig, &turn, err));
    }
    rp_corpus_prompt(work->corpus, sample, 0, &work->text);
    return RP_OK;
}

static rp_status measure_group(experiment *work, rp_rig *rig, int32_t sample, rp_shift_row *rows,
                               rp_error *err) {
    /* Again for each group, since a long roll may have pushed it out of the cache. */
    rp_corpus_prompt(work->corpus, sample, 0, &work->text);
    RP_TRY(run(work, rig, &(rp_trial){.is_quick = rows > work->rows}, err));

    /* An exact hit has a cold run's bits, so the yardstick takes what it can from the original.
     * The control is the check on that, and takes nothing. */
    const bool rolls = rows->edit == RP_EDIT_ROLLING;
    const int32_t n_scored = work->corpus->n_scored;
    rp_corpus_edit(work->corpus, sample, rows->edit, &work->text);
    rp_trial yardstick = {.n_scored = n_scored,
                          .is_cold = rows->edit == RP_EDIT_NONE,
                          .is_quick = rolls,
                          .copies = {work->yardstick}};
    RP_TRY(run(work, rig, &yardstick, err));

    for (rp_shift_row *row = rows; row < rows + work->group_size; row++) {
        if (rolls) RP_TRY(roll(work, rig, sample, row, err));
        rp_trial trial = {.n_scored = n_scored,
                          .least_run = row->least_run,
                          .is_apart = rolls,
                          .is_quick = row->least_run > 0,
                          .yardstick = work->yardstick};
        RP_TRY(run(work, rig, &trial, err));
        row->scores[sample] = trial.score;
        row->n_prefix += trial.cache.prefix_tokens;
        row->n_shifted += trial.cache.shifted_tokens;
        row->n_computed += trial.cache.computed_tokens;
    }
    return RP_OK;
}

static rp_status measure(rp_rig *rig, void *context, rp_error *err) {
    experiment *work = context;
    for (int32_t sample = 0; sample < work->corpus->n_samples; sample++) {
        for (size_t i = 0; i < work->n_rows; i += (size_t)work->group_size)
            RP_TRY(measure_group(work, rig, sample, work->rows + i, err));
        RP_TRY(rp_rig_flush(rig, false, err));
    }
    return RP_OK;
}

rp_status rp_eval_shift(rp_eval *eval, rp_error *err) {
    RP_TRY(add_rows(eval, err));
    experiment work = {.corpus = &eval->corpus,
                       .rows = eval->shifts,
                       .n_rows = eval->n_shifts,
                       .group_size = eval->options->least_runs.count};
    RP_TRY(rp_eval_reserve_logits(eval, 1, &work.yardstick, err));
    const rp_experiment trials = {"shifted reuse", rp_corpus_longest(work.corpus), N_CACHED,
                                  measure, &work};
    const rp_status status = rp_experiment_run(eval->service, &trials, err);
    rp_free(work.yardstick);
    rp_tokens_free(&work.text);
    return status;
}
