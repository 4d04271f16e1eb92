/* tools/bench/long_context/measure.c: the order of requests.
 *
 * At each size the targets take turns. A turn is the load, on a cold cache, and then new questions
 * one at a time on what the load left there. So the context is computed once. */
#include <inttypes.h>
#include <math.h>

#include "base/alloc.h"
#include "terminal/terminal.h"
#include "tools/bench/long_context/load.h"

enum { SETTLE_TOKENS = 2 };

/* One size, for all targets. */
typedef struct {
    rp_load *load;
    int32_t size;
    rp_buffer *prompts; /* the load's */
    size_t n_prompts;
    rp_buffer single, before, after;
    rp_trace *traces;
} stage;

static rp_status save(const rp_load *load, rp_error *err) {
    rp_buffer report = {0};
    if (load->options->save_path) rp_load_write_json(load, &report);
    return rp_lineup_save(&load->lineup, &report, err);
}

/* Without drafts, or the best of the questions would be the one whose reply loops the most. */
static rp_status send_single(stage *at, rp_target *target, int32_t max_tokens, rp_error *err) {
    if (at->single.failed) return rp_no_memory(err);
    const rp_volley volley = {.texts = &at->single,
                              .n_prompts = 1,
                              .n_requests = 1,
                              .max_tokens = max_tokens,
                              .no_drafts = true};
    return rp_target_complete(target, &volley, at->traces, err);
}

/* A short, untimed request wakes the server, and lets it put away the last size's state, which
 * llama.cpp does when the next request arrives. Only our own engine's cache is ours to empty. */
static rp_status settle(stage *at, rp_target *target, rp_error *err) {
    const rp_lineup *lineup = &at->load->lineup;
    rp_buffer_truncate(&at->single, 0);
    rp_buffer_printf(&at->single, "Run %" PRIu64 " goes on", lineup->seed);
    RP_TRY(send_single(at, target, SETTLE_TOKENS, err));
    if (!lineup->local || target != lineup->targets) return RP_OK;
    return rp_target_call(target, "/flush_cache", "{}", &at->after, err);
}

static void score(const stage *at, size_t question, const rp_trace *trace, rp_outcome *outcome) {
    const rp_dataset *dataset = &at->load->dataset;
    if (!dataset->questions)
        rp_outcome_add_answer(outcome, rp_dataset_answer(dataset, question), trace);
}

static rp_status send_load(stage *at, rp_target *target, rp_outcome *outcome, rp_error *err) {
    const rp_volley volley = {
        .texts = at->prompts,
        .n_prompts = at->n_prompts,
        .n_requests = (size_t)outcome->n_requests,
        .max_tokens = at->load->options->n_tokens,
        .no_drafts = at->load->options->draft_tokens == 0,
    };
    rp_terminal_note("%s at %d tokens: sending %d request%s", target->name, at->size,
                     outcome->n_requests, outcome->n_requests == 1 ? "" : "s");
    RP_TRY(settle(at, target, err));
    RP_TRY(rp_target_call(target, "/metrics", NULL, &at->before, err));
    RP_TRY(rp_target_complete(target, &volley, at->traces, err));
    for (size_t i = 0; i < volley.n_requests; i++) score(at, i, &at->traces[i], outcome);
    rp_outcome_add_load(outcome, at->size, at->traces);
    if (outcome->load.fault[0]) {
        rp_terminal_note("%s at %d tokens: %s", target->name, at->size, outcome->load.fault);
        return RP_OK;
    }
    RP_TRY(rp_target_call(target, "/metrics", NULL, &at->after, err));
    rp_outcome_add_metrics(outcome, rp_buffer_string(&at->before), rp_buffer_string(&at->after));
    return RP_OK;
}

/* A question that misses the cache costs a whole prefill, so the first fault ends them. */
static rp_status send_questions(stage *at, rp_target *target, rp_outcome *outcome, rp_error *err) {
    const rp_load *load = at->load;
    if (isnan(outcome->figures[RP_FIGURE_COLD])) return RP_OK;
    for (size_t i = 0; i < (size_t)load->options->n_repeats; i++) {
        const size_t question = at->n_prompts + i;
        RP_TRY(rp_dataset_prompt(&load->dataset, at->size, question, &at->single, err));
        RP_TRY(send_single(at, target, load->options->n_tokens, err));
        score(at, question, at->traces, outcome);
        rp_outcome_add_cached(outcome, at->size, at->traces);
        RP_TRY(save(load, err));
        if (outcome->cached.fault[0]) break;
    }
    return RP_OK;
}

static rp_status measure_size(stage *at, int32_t size_index, rp_error *err) {
    rp_load *load = at->load;
    at->size = load->sizes.items[size_index];
    for (size_t i = 0; i < at->n_prompts; i++) {
        RP_TRY(rp_dataset_prompt(&load->dataset, at->size, i, &at->prompts[i], err));
    }
    for (size_t i = 0; i < load->lineup.n_targets; i++) {
        rp_outcome *outcome = rp_load_outcome(load, size_index, i);
        RP_TRY(send_load(at, &load->lineup.targets[i], outcome, err));
        RP_TRY(save(load, err));
        RP_TRY(send_questions(at, &load->lineup.targets[i], outcome, err));
    }
    return RP_OK;
}

rp_status rp_load_measure(rp_load *load, rp_error *err) {
    stage at = {.load = load, .n_prompts = load->dataset.n_questions};
    at.prompts = rp_alloc(at.n_prompts, sizeof *at.prompts);
    at.traces = rp_alloc((size_t)load->options->n_requests, sizeof *at.traces);
    rp_status status =
        at.prompts && at.traces ? rp_lineup_check_save(&load->lineup, err) : rp_no_memory(err);
    for (int32_t i = 0; status == RP_OK && i < load->sizes.count; i++) {
        status = measure_size(&at, i, err);
    }
    for (size_t i = 0; at.prompts && i < at.n_prompts; i++) rp_buffer_free(&at.prompts[i]);
    rp_free(at.prompts);
    rp_free(at.traces);
    rp_buffer_free(&at.single);
    rp_buffer_free(&at.before);
    rp_buffer_free(&at.after);
    return status;
}
