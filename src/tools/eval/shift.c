/* tools/eval/shift.c: shifted reuse against a cold run of the same edited prompt.
 *
 * Rows that differ only in their least run are a group, and share one yardstick. */
#include "base/alloc.h"
#include "tools/eval/eval.h"

typedef struct {
    const rp_corpus *corpus;
    rp_shift_row *rows;
    size_t n_rows;
    rp_rig rig;
    int32_t sample;
    int32_t group_size;
    rp_trial original; /* the sample's prompt, before any edit */
    rp_tokens text;    /* the prompt at hand, and its continuation */
} experiment;

/* Beside a group's trials: the original, the yardstick, and the two donors of a rolling prompt. */
enum { OTHER_TRIALS = 4 };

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

static int32_t prompt_length(const experiment *work) {
    return (int32_t)work->text.count - work->corpus->n_scored;
}

/* Of the prompt at hand. */
static rp_status start_trial(experiment *work, const rp_trial *donor, int32_t least_run,
                             rp_trial *out, rp_error *err) {
    if (work->text.failed) return rp_no_memory(err);
    return rp_trial_create(&work->rig, work->text.ids, prompt_length(work), donor,
                           (rp_approximation){.least_run = least_run}, out, err);
}

/* Each turn drops the oldest passage and adds the next, with the turn before as its donor. */
static rp_status roll(experiment *work, const rp_trial *first, const rp_shift_row *row,
                      rp_trial *out, rp_error *err) {
    rp_status status = RP_OK;
    for (int32_t left = row->turns - 1; status == RP_OK && left >= 0; left--) {
        rp_trial next = {0};
        rp_corpus_prompt(work->corpus, work->sample, left, &work->text);
        status = start_trial(work, out->rig ? out : first, row->least_run, &next, err);
        rp_trial_free(out);
        *out = next;
    }
    return status;
}

/* Leaves the edited prompt at hand. */
static rp_status start_group(experiment *work, const rp_shift_row *rows, rp_trial *trials,
                             rp_error *err) {
    if (rows->edit != RP_EDIT_ROLLING) {
        rp_corpus_edit(work->corpus, work->sample, rows->edit, &work->text);
        for (int32_t i = 0; i < work->group_size; i++) {
            RP_TRY(start_trial(work, &work->original, rows[i].least_run, &trials[i], err));
        }
        return RP_OK;
    }
    rp_trial first = {0};
    rp_corpus_prompt(work->corpus, work->sample, rows->turns, &work->text);
    rp_status status = start_trial(work, NULL, 0, &first, err);
    for (int32_t i = 0; status == RP_OK && i < work->group_size; i++) {
        status = roll(work, &first, &rows[i], &trials[i], err);
    }
    rp_trial_free(&first);
    return status;
}

static rp_status measure_group(experiment *work, rp_shift_row *rows, rp_error *err) {
    rp_trial yardstick = {0}, trials[RP_MAX_LIST] = {0};
    rp_score scores[RP_MAX_LIST] = {0};
    rp_status status = start_group(work, rows, trials, err);

    /* An exact hit has a cold run's bits, so the yardstick takes what it can from the original.
     * The control is the check on that, and takes nothing. */
    const rp_trial *donor = rows->edit == RP_EDIT_NONE ? NULL : &work->original;
    if (status == RP_OK) status = start_trial(work, donor, 0, &yardstick, err);
    if (status == RP_OK) {
        rp_trials_compare(&yardstick, trials, work->group_size,
                          work->text.ids + prompt_length(work) - 1, work->corpus->n_scored, scores);
    }
    for (int32_t i = 0; i < work->group_size; i++) {
        if (!work->rig.dry) {
            rows[i].scores[work->sample] = scores[i];
            rows[i].n_prefix += trials[i].n_prefix;
            rows[i].n_shifted += trials[i].n_shifted;
            rows[i].n_computed += trials[i].n_computed;
        }
        rp_trial_free(&trials[i]);
    }
    rp_trial_free(&yardstick);
    return status;
}

static rp_status measure(void *context, rp_error *err) {
    experiment *work = context;
    rp_status status = RP_OK;
    for (int32_t sample = 0; status == RP_OK && sample < work->corpus->n_samples; sample++) {
        work->sample = sample;
        rp_corpus_prompt(work->corpus, sample, 0, &work->text);
        status = start_trial(work, NULL, 0, &work->original, err);
        for (size_t i = 0; status == RP_OK && i < work->n_rows; i += (size_t)work->group_size) {
            status = measure_group(work, work->rows + i, err);
        }
        rp_trial_free(&work->original);
    }
    return status;
}

rp_status rp_eval_shift(rp_eval *eval, rp_error *err) {
    RP_TRY(add_rows(eval, err));
    experiment work = {.corpus = &eval->corpus,
                       .rows = eval->shifts,
                       .n_rows = eval->n_shifts,
                       .group_size = eval->options->least_runs.count};
    rp_status status = rp_rig_open(eval->model, work.group_size + OTHER_TRIALS,
                                   rp_corpus_longest(work.corpus), &work.rig, err);
    if (status == RP_OK) status = rp_rig_run(&work.rig, "shifted reuse", measure, &work, err);
    rp_rig_close(&work.rig);
    rp_tokens_free(&work.text);
    return status;
}
