#include "engine/checkpointing.h"

#include "base/bounds.h"
#include "engine/tiering.h"

static rp_state take_state(rp_engine *engine) {
    const int32_t n_pages = engine->pages.states.n_pages;
    engine->counts.evicted_pages += (uint64_t)rp_cache_evict(engine->cache, n_pages);
    return rp_state_take(&engine->pages);
}

/* Also renews the checkpoints at the request's forks. In a long loop of tool calls, nothing else
 * uses the one that the user's next message will need. */
static void plan_saves(rp_engine *engine, rp_sequence *sequence, const rp_cache_report *report) {
    const rp_job *job = sequence->job;
    const rp_request *request = &job->request;
    const int32_t usable = rp_smaller(rp_sequence_first_output(sequence),
                                      rp_eviction_reusable(&sequence->eviction, false));
    rp_save_query query = {
        .state_pages = engine->pages.states.n_pages,
        .window = engine->pages.windows.shape.n_tokens,
        .resumed = sequence->kv.length,
        .last_hit = request->n_prompt - 1,
        .first_scored = rp_smaller(usable, request->n_prompt - 1),
        .forks = request->forks,
        .left_tree = report->miss == RP_MISS_DIVERGED ? rp_smaller(report->miss_token, usable) : 0,
        .tiered = -1,
    };
    if (job->feeds_cache) {
        const rp_prefix_match match =
            rp_cache_match(engine->cache, &request->tenant, sequence->tokens.ids, query.resumed);
        const bool goes_on = query.last_hit - query.resumed >= RP_LEAST_SAVED;
        if (engine->info.is_recurrent) {
            rp_cache_resume_at_checkpoint(engine->cache, &match, goes_on);
            for (int i = 0; i < RP_MAX_FORKS; i++)
                rp_cache_renew_checkpoint(engine->cache, &match, request->forks[i]);
        } else if (goes_on) {
            rp_cache_leave_checkpoints(&match);
        }
        rp_tiering_describe(sequence, &match, &query);
    }
    sequence->save_plan = rp_save_plan_create(&query);
}

/* A job that keeps out of the cache needs only the one that its other choices start from. */
static bool is_of_use(const rp_sequence *sequence, int32_t length) {
    const rp_job *job = sequence->job;
    if (job->feeds_cache) return rp_media_trusted(&job->media, length) == length;
    const int32_t n_left = job->request.n_prompt - length;
    return job->request.n_choices > 1 && n_left > 0 && n_left <= RP_LEAST_SAVED &&
           !sequence->for_siblings.state;
}

static void add_to_cache(rp_engine *engine, const rp_sequence *sequence,
                         rp_state_checkpoint checkpoint) {
    rp_cache_add_checkpoint(engine->cache, &sequence->job->request.tenant, sequence->tokens.ids,
                            checkpoint);
    if (!checkpoint.state) rp_tiering_offer_window(engine, sequence, checkpoint.length);
    engine->counts.saved_checkpoints++;
}

/* Whether it is to leave checkpoints without a state. One that has evicted tokens caches nothing.
 */
static bool has_only_windows(const rp_engine *engine, const rp_sequence *sequence) {
    return rp_has_windows(&engine->pages) && !engine->info.is_recurrent &&
           sequence->job->feeds_cache && sequence->kv.length == rp_seq_end(&sequence->kv);
}

/* Makes the checkpoints that it has reached. The window pages that it has slid past since its last
 * step are still there, since no page has been taken meanwhile. */
static void keep_windows(rp_engine *engine, rp_sequence *sequence, bool may_insert) {
    rp_save_plan *plan = &sequence->save_plan;
    for (rp_state_checkpoint due; rp_save_plan_next(plan, 0, sequence->kv.exact_length, &due);) {
        due.length = rp_media_trusted(&sequence->job->media, due.length);
        if (due.length == 0) continue;
        if (may_insert && due.length > sequence->n_inserted)
            rp_reuse_insert(engine, sequence, true);
        rp_save_plan_confirm(plan, &due);
        add_to_cache(engine, sequence, due);
    }
}

void rp_checkpointing_start(rp_engine *engine, rp_sequence *sequence,
                            const rp_admission *admission) {
    if (has_only_windows(engine, sequence)) {
        plan_saves(engine, sequence, &admission->report);
        keep_windows(engine, sequence, false);
    }
    if (!engine->info.is_recurrent) return;
    sequence->resumed = rp_state_hold(&engine->pages, admission->checkpoint.state);
    if (admission->is_from_sibling) {
        sequence->for_siblings = admission->checkpoint;
        rp_state_hold(&engine->pages, admission->checkpoint.state);
    }
    plan_saves(engine, sequence, &admission->report);
    sequence->live = take_state(engine);
}

void rp_checkpointing_begin_step(rp_engine *engine, int32_t n_items) {
    int32_t n_saves = 0;
    for (int32_t i = 0; engine->info.is_recurrent && i < n_items; i++) {
        rp_sequence *sequence = engine->batch[i];
        rp_batch_item *item = &engine->items[i];
        const int32_t begin = sequence->step_begin;
        const int32_t end = begin + item->n_tokens - sequence->draft.count;
        item->state_from = sequence->resumed || begin == 0 ? sequence->resumed : sequence->live;
        item->state_to = sequence->live;
        item->n_tentative = sequence->draft.count;
        item->saves = engine->saves + n_saves;
        for (rp_state_checkpoint due; rp_save_plan_next(&sequence->save_plan, begin, end, &due);) {
            if (!is_of_use(sequence, due.length) ||
                rp_pages_available(&engine->pages) < engine->pages.states.n_pages) {
                continue;
            }
            due.state = take_state(engine);
            rp_save_plan_confirm(&sequence->save_plan, &due);
            engine->saved[n_saves] = due;
            engine->saves[n_saves++] = (rp_state_save){due.length - begin, due.state};
            item->n_saves++;
        }
    }
}

void rp_checkpointing_end_step(rp_engine *engine, rp_sequence *sequence,
                               const rp_batch_item *item) {
    if (has_only_windows(engine, sequence))
        keep_windows(engine, sequence, sequence->plan.n_spans == 0);
    /* These pages may be all that a waiting sequence lacks. */
    engine->epoch += sequence->resumed != NULL;
    rp_state_release(&engine->pages, &sequence->resumed);
    if (item->n_saves > 0) rp_reuse_insert(engine, sequence, true);
    for (int32_t i = 0; i < item->n_saves; i++) {
        rp_state_checkpoint saved = engine->saved[item->saves + i - engine->saves];
        if (sequence->job->feeds_cache) {
            add_to_cache(engine, sequence, saved);
            if (saved.is_tiered) rp_tiering_offer_checkpoint(engine, sequence, saved.length);
            engine->epoch++;
        } else if (is_of_use(sequence, saved.length)) {
            sequence->for_siblings = saved;
            continue;
        }
        rp_state_release(&engine->pages, &saved.state);
    }
}

void rp_checkpointing_leave(rp_engine *engine, rp_sequence *sequence, bool is_fetched) {
    const int32_t length = sequence->kv.exact_length;
    if (has_only_windows(engine, sequence) && length > 0)
        add_to_cache(engine, sequence, (rp_state_checkpoint){.length = length});
    if (!sequence->live || !sequence->job->feeds_cache) return;
    if (is_fetched ||
        (length - sequence->save_plan.saved >= RP_LEAST_SAVED && is_of_use(sequence, length))) {
        add_to_cache(engine, sequence,
                     (rp_state_checkpoint){sequence->live, length, .is_tiered = is_fetched});
    }
    rp_tiering_offer_checkpoint(engine, sequence, length);
}
