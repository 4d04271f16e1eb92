#include "engine/step.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "engine/checkpointing.h"
#include "engine/generate.h"
#include "engine/lifecycle.h"

/* False if the sequence itself had to give way. The older ones keep the slots that they claimed. */
static bool claim_slots(rp_engine *engine, rp_sequence *sequence, int32_t count) {
    const int32_t needed = rp_seq_pages_needed(&sequence->kv, &engine->pages, count);
    while (needed > rp_pages_available(&engine->pages)) {
        rp_sequence *paused = rp_running_paused(&engine->running);
        rp_lifecycle_preempt(engine,
                             paused ? paused : engine->running.items[engine->running.count - 1]);
        if (sequence->state != RP_SEQUENCE_RUNNING) return false;
    }
    engine->counts.evicted_pages += (uint64_t)rp_cache_evict(engine->cache, needed);
    rp_seq_extend(&sequence->kv, &engine->pages, count);
    return true;
}

/* How many of its next `count` tokens can be computed now: media must first be encoded. */
static int32_t count_ready(rp_engine *engine, const rp_sequence *sequence, int32_t count) {
    const int32_t begin = rp_seq_end(&sequence->kv);
    const rp_named_piece *missing = rp_encoding_missing(
        &engine->encoding, sequence->job, begin, rp_smaller(count, engine->budget.max_tokens));
    return missing ? rp_larger(missing->span.begin - begin, 0) : count;
}

/* Claims slots, preempting where it must, and fills in `batch` and `items`. Returns their count. */
static int32_t schedule(rp_engine *engine) {
    const int32_t n_candidates = engine->running.count;
    for (int32_t i = 0; i < n_candidates; i++) {
        rp_sequence *sequence = engine->batch[i] = engine->running.items[i];
        rp_lifecycle_evict(engine, sequence);
        const int32_t gap = rp_sequence_is_stalled(sequence) ? 0 : rp_sequence_gap(sequence);
        engine->demands[i] = (rp_demand){.depth = sequence->kv.length,
                                         .remaining = count_ready(engine, sequence, gap),
                                         .rank = rp_smaller(gap, sequence->waiter_rank)};
    }
    rp_token_budget_share(&engine->budget, engine->demands, n_candidates);

    int32_t n_items = 0;
    int32_t n_spare =
        rp_runner_max_rows(rp_model_runner(engine->model)) - engine->budget.max_tokens;
    for (int32_t i = 0; i < n_candidates; i++) {
        rp_sequence *sequence = engine->batch[i];
        const int32_t begin = rp_seq_end(&sequence->kv);
        const rp_job_media *media = &sequence->job->media;
        const int32_t count =
            rp_media_round_chunk(media, begin, engine->demands[i].granted, &n_spare);
        if (count == 0 || sequence->state != RP_SEQUENCE_RUNNING ||
            !claim_slots(engine, sequence, count)) {
            continue;
        }
        const int32_t n_outputs = begin + count - rp_sequence_first_output(sequence);
        engine->batch[n_items] = sequence;
        sequence->step_begin = begin;
        engine->items[n_items++] = (rp_batch_item){
            .tokens = sequence->tokens.ids + begin,
            .n_tokens = count,
            .n_outputs = rp_larger(n_outputs, 0),
            .spans = sequence->kv.spans,
            .n_spans = sequence->kv.n_spans,
            .pictures = media->pictures,
            .n_pictures = media->n_pictures,
        };
    }
    return n_items;
}

static void add_drafts(rp_engine *engine, int32_t n_items) {
    int32_t n_rows = 0;
    for (int32_t i = 0; i < n_items; i++) n_rows += engine->items[i].n_tokens;
    if (engine->info.is_recurrent) /* which leaves no more rows than may be tentative */
        n_rows = rp_larger(n_rows, engine->budget.max_tokens - RP_MAX_TENTATIVE_ROWS);
    rp_drafting_propose(&engine->drafting, engine->batch, engine->items, engine->drafts, n_items,
                        n_rows);
    for (int32_t i = 0; i < n_items; i++) {
        rp_sequence *sequence = engine->batch[i];
        const int32_t count = sequence->draft.count;
        if (count == 0) continue;
        rp_seq_extend(&sequence->kv, &engine->pages, count);
        engine->items[i].tokens = sequence->draft.tokens;
        engine->items[i].n_tokens = engine->items[i].n_outputs = 1 + count;
        sequence->tally.drafted += count;
        engine->counts.drafted_tokens += (uint64_t)count;
    }
}

/* Claims the slot of the draft at `index` again, if that is the token that was just drawn. */
static bool accept_draft(rp_engine *engine, rp_sequence *sequence, int32_t index) {
    if (sequence->state != RP_SEQUENCE_RUNNING ||
        sequence->tokens.ids[index] != sequence->draft.tokens[index - sequence->step_begin]) {
        return false;
    }
    rp_seq_extend(&sequence->kv, &engine->pages, 1);
    rp_lifecycle_advance(engine, sequence, 1);
    sequence->tally.accepted++;
    engine->counts.accepted_tokens++;
    return true;
}

/* Logits come a few rows at a time, so their memory does not grow with the batch. */
typedef struct {
    const float *rows;
    size_t stride;
    int32_t begin, end, total; /* of the step's outputs: those in `rows`, and all */
    rp_pick picks[RP_LOGIT_ROWS];
    const rp_pick *ready[RP_LOGIT_ROWS]; /* for each row, one of `picks` or NULL */
} logit_window;

/* Samples the window's rows on all threads. A draft's row must wait for the token before it. */
static void pick_ahead(rp_engine *engine, logit_window *window) {
    int32_t n_picks = 0;
    for (int32_t i = 0, first = 0; first < window->end; first += engine->items[i++].n_outputs) {
        const rp_sequence *sequence = engine->batch[i];
        const rp_batch_item *item = &engine->items[i];
        const int32_t end = rp_smaller(first + item->n_outputs, window->end);
        for (int32_t output = rp_larger(first, window->begin); output < end; output++) {
            const int32_t row = output - window->begin,
                          rows_left = first + item->n_outputs - output;
            const int32_t index = sequence->step_begin + item->n_tokens - rows_left;
            window->ready[row] = NULL;
            rp_pick *pick = &window->picks[n_picks];
            if (rows_left <= sequence->draft.count || index < rp_sequence_first_output(sequence) ||
                !rp_generate_plan_pick(sequence, index, pick))
                continue;
            pick->logits = window->rows + (size_t)row * window->stride;
            window->ready[row] = pick;
            n_picks++;
        }
    }
    rp_picker_run(&engine->picker, window->picks, n_picks);
}

/* Returns the output's row in the window. Outputs are asked for in order. Some may be left out. */
static int32_t bring_output(rp_engine *engine, logit_window *window, int32_t output) {
    if (output >= window->end) {
        const int32_t count = rp_smaller(window->total - output, RP_LOGIT_ROWS);
        window->begin = output;
        window->end = output + count;
        window->rows = rp_model_logits(engine->model, output, count, &window->stride);
        if (!rp_model_fault(engine->model)) pick_ahead(engine, window);
    }
    return output - window->begin;
}

static void hand_out_logits(rp_engine *engine, int32_t n_items) {
    logit_window window = {0};
    for (int32_t i = 0; i < n_items; i++) window.total += engine->items[i].n_outputs;
    for (int32_t i = 0, output = 0; i < n_items; output += engine->items[i++].n_outputs) {
        rp_sequence *sequence = engine->batch[i];
        const int32_t end = sequence->step_begin + engine->items[i].n_tokens;
        const int32_t begin = end - engine->items[i].n_outputs;
        /* Outputs before the first that needs logits are only for an MTP head. */
        const int32_t first = rp_larger(begin, rp_sequence_first_output(sequence));
        for (int32_t index = first; index < end; index++) {
            const bool is_draft = index >= end - sequence->draft.count;
            if (is_draft && !accept_draft(engine, sequence, index)) break;
            engine->n_accepted[i] += is_draft;
            const int32_t row = bring_output(engine, &window, output + index - begin);
            if (rp_model_fault(engine->model)) return;
            rp_generate_from_logits(engine, sequence, index,
                                    window.rows + (size_t)row * window.stride, window.ready[row]);
        }
        rp_generate_finish_if_computed(engine, sequence);
    }
}

/* A sequence that has just ended may have left its state to the cache. Nothing has read that state
 * or taken its pages since, so it is not too late to complete it. */
static void add_accepted_to_states(rp_engine *engine, int32_t n_items) {
    int32_t total = 0;
    for (int32_t i = 0; i < n_items; i++) total += engine->n_accepted[i];
    if (total == 0 || rp_model_fault(engine->model)) return;
    rp_runner *runner = rp_model_runner(engine->model);
    rp_runner_accept(runner, engine->n_accepted);
    rp_runner_wait(runner); /* a tier may be the next to write those pages */
}

bool rp_engine_step(rp_engine *engine) {
    const double start = rp_now();
    const int32_t n_items = schedule(engine);
    engine->step_seconds = 0;
    if (n_items == 0) return false;
    rp_encoding_embed(&engine->encoding, engine->batch, engine->items, n_items);
    add_drafts(engine, n_items);
    const double drafted_at = rp_now();
    rp_checkpointing_begin_step(engine, n_items);
    for (int32_t i = 0; i < n_items; i++)
        rp_eviction_observe(&engine->batch[i]->eviction, &engine->batch[i]->kv, &engine->items[i]);
    rp_model_forward(engine->model, engine->items, n_items);
    engine->counts.steps++;
    for (int32_t i = 0; i < n_items; i++) {
        rp_sequence *sequence = engine->batch[i];
        engine->n_accepted[i] = 0;
        rp_seq_retract(&sequence->kv, &engine->pages, sequence->draft.count);
        rp_lifecycle_advance(engine, sequence, engine->items[i].n_tokens - sequence->draft.count);
        rp_checkpointing_end_step(engine, sequence, &engine->items[i]);
    }
    if (!rp_model_fault(engine->model)) hand_out_logits(engine, n_items);
    rp_drafting_end_step(&engine->drafting, engine->batch, engine->items, engine->drafts,
                         engine->n_accepted, n_items, rp_now() - drafted_at);
    if (engine->info.is_recurrent) add_accepted_to_states(engine, n_items);
    engine->step_seconds = rp_now() - start;
    return true;
}
