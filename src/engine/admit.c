#include "engine/admit.h"

#include "base/assert.h"
#include "base/clock.h"
#include "engine/checkpointing.h"
#include "engine/generate.h"
#include "engine/lifecycle.h"
#include "engine/tiering.h"

typedef enum { ADMITTED, SKIPPED, NO_SEAT, NO_PAGES } outcome;

/* A shifted sequence continues its donor's conversation. A job's choices are all the same turn. */
static void set_lineage(rp_sequence *sequence, const rp_donor_match *shifted) {
    const rp_sequence *first = sequence->job->sequences;
    if (sequence != first) {
        sequence->lineage = first->lineage;
        if (first->lineage.conversation == 0) sequence->lineage.conversation = first->age;
    } else if (sequence->furthest == 0) {
        sequence->lineage = shifted->lineage;
    }
}

/* The rest of its start, once it has its seat and its pages. */
static void start(rp_engine *engine, rp_sequence *sequence, const rp_admission *plan,
                  bool fetches) {
    rp_job *job = sequence->job;
    const rp_cache_report report = plan->report;
    const bool is_fetching = fetches && rp_tiering_fetch(engine, sequence);
    sequence->waiter_rank = INT32_MAX;
    sequence->n_inserted = sequence->n_attached = sequence->kv.length;
    if (sequence->index > 0 && sequence->furthest == 0) sequence->furthest = job->request.n_prompt;
    rp_cache_touch(engine->cache, &sequence->kv);
    if (is_fetching) return; /* its job starts when it is admitted again */
    if (!job->current.progress.started) {
        job->current.progress.started = true;
        job->current.progress.cache = report;
        job->started_at = rp_now();
        engine->counts.prefix_tokens += (uint64_t)report.prefix_tokens;
        engine->counts.shifted_tokens += (uint64_t)report.shifted_tokens;
        engine->counts.gap_tokens += (uint64_t)plan->n_gap;
    }
    rp_lifecycle_advance(engine, sequence, 0);
    rp_generate_finish_if_computed(engine, sequence);
}

/* Admits the sequence if its plan takes no more than the spare pages, nor than `most_pages`. */
static outcome try_admit(rp_engine *engine, rp_sequence *sequence, int32_t most_pages,
                         bool exact_only) {
    const bool fetches = rp_tiering_has_more(engine, sequence->job);
    exact_only |= fetches;
    rp_admission plan = {0};
    rp_status status = rp_sequence_prepare(sequence, engine->tokenizer, engine->token_index,
                                           rp_spec_window(&rp_model_config(engine->model)->spec));
    if (status == RP_OK && rp_reuse_begins_to_wait(engine, sequence, exact_only)) return SKIPPED;
    if (status == RP_OK) status = rp_admission_plan(engine, sequence, exact_only, &plan);
    if (status != RP_OK) {
        rp_admission_free(&plan);
        rp_lifecycle_abort(engine, sequence->job, status, NULL);
        return SKIPPED;
    }
    /* Also if it is refused, so that what it will use outlasts its wait. */
    if (plan.report.miss != RP_MISS_OFF) rp_encoding_touch(&engine->encoding, sequence->job);
    rp_cache_touch_donor(engine->cache, &plan.shifted);

    rp_running *running = &engine->running;
    const int32_t spare_after = rp_running_spare_pages(running, &engine->pages) - plan.n_pages;
    const bool fits = spare_after >= 0 && plan.n_pages <= most_pages;
    if (fits) {
        if (plan.shifted.source) set_lineage(sequence, &plan.shifted);
        rp_sequence_attach(sequence, &engine->pages, &plan.prefix, &plan.shifted.plan);
        rp_checkpointing_start(engine, sequence, &plan);
        rp_running_add(running, sequence);
        /* One that now shares its window pages can no longer count on freeing them. */
        RP_ASSERT(rp_running_spare_pages(running, &engine->pages) == spare_after ||
                  rp_has_windows(&engine->pages));
        sequence->overtook = most_pages != INT32_MAX;
        start(engine, sequence, &plan, fetches);
    } else {
        sequence->pages_wanted = plan.n_pages;
        sequence->refused_at = engine->epoch;
    }
    rp_admission_free(&plan);
    return fits ? ADMITTED : NO_PAGES;
}

/* Preempts others where the rules allow it, until the sequence fits. */
static outcome admit(rp_engine *engine, rp_sequence *sequence, int32_t most_pages) {
    const rp_running *running = &engine->running;
    if (running->count == running->n_seats) {
        rp_sequence *victim = rp_running_paused(running);
        if (!victim && sequence->refused_at != engine->epoch)
            victim = rp_running_over_share(running, sequence->job);
        if (!rp_lifecycle_preempt(engine, victim)) return NO_SEAT;
    }
    for (;;) {
        /* Planning a long prompt in every step would slow the streams. */
        if (sequence->refused_at != engine->epoch) {
            outcome result = try_admit(engine, sequence, most_pages, false);
            /* A shifted sequence takes more pages than the context was sized for. */
            if (result == NO_PAGES && running->count == 0)
                result = try_admit(engine, sequence, INT32_MAX, true);
            if (result != NO_PAGES) return result;
        }
        if (sequence->pages_wanted > most_pages) return NO_PAGES;
        rp_sequence *victim = rp_running_paused(running);
        if (!victim) victim = rp_running_overtaker(running, &engine->pages, sequence);
        if (!rp_lifecycle_preempt(engine, victim)) return NO_PAGES;
    }
}

bool rp_admit(rp_engine *engine) {
    int32_t most_pages = INT32_MAX, endings_left = engine->running.n_seats;
    rp_lifecycle_end_fetches(engine, NULL);
    for (int32_t i = 0; i < engine->running.count; i++)
        engine->running.items[i]->waiter_rank = INT32_MAX;
    for (rp_job *job = engine->jobs; job; job = job->next) {
        for (int32_t i = 0; i < job->request.n_choices && !job->paused; i++) {
            rp_sequence *sequence = &job->sequences[i];
            if (i > 0 && !job->prompt_done) break;
            if (sequence->state != RP_SEQUENCE_WAITING || rp_reuse_still_waits(engine, sequence) ||
                rp_tiering_is_asking(engine, job)) {
                continue;
            }
            const outcome result = admit(engine, sequence, most_pages);
            if (result == NO_PAGES && most_pages == INT32_MAX)
                most_pages = sequence->pages_wanted / 4;
            if (result == NO_PAGES || result == NO_SEAT) break;
            /* Sequences that end at once free their seats, and must not delay the step for ever. */
            if (sequence->state == RP_SEQUENCE_ENDED && --endings_left == 0) return true;
        }
    }
    return false;
}
