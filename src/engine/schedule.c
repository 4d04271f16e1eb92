/* The next step: who computes how many tokens, and in which slots.
 *
 * Replies grow, and when the pool is full the youngest gives way. So the oldest always advances:
 * the context is no larger than the pool. */
#include "engine/state.h"

void rp_preempt(rp_engine *engine, rp_choice *choice) {
    rp_choice_suspend(engine, choice);
    engine->counts.preemptions++;
}

bool rp_preempt_paused(rp_engine *engine) {
    for (int32_t i = engine->n_running - 1; i >= 0; i--) {
        if (!engine->running[i]->job->paused) continue;
        rp_preempt(engine, engine->running[i]);
        return true;
    }
    return false;
}

/* False if the choice itself had to give way. The older ones keep the slots that they claimed. */
static bool claim_slots(rp_engine *engine, rp_choice *choice, int32_t count) {
    const int32_t needed = rp_seq_pages_needed(&choice->seq, &engine->pages, count);
    while (needed > engine->pages.capacity - engine->pages.n_active) {
        if (!rp_preempt_paused(engine)) rp_preempt(engine, engine->running[engine->n_running - 1]);
        if (choice->state != RP_CHOICE_RUNNING) return false;
    }
    engine->counts.evicted_pages += (uint64_t)rp_cache_evict(engine->cache, needed);
    rp_seq_extend(&choice->seq, &engine->pages, count);
    return true;
}

int32_t rp_schedule_batch(rp_engine *engine) {
    const int32_t n_candidates = engine->n_running;
    for (int32_t i = 0; i < n_candidates; i++) {
        rp_choice *choice = engine->batch[i] = engine->running[i];
        rp_choice_trim(engine, choice);
        const int32_t gap = rp_choice_stands_still(choice) ? 0 : rp_reuse_gap(choice);
        engine->demands[i] = (rp_demand){
            .depth = choice->seq.length,
            .remaining = rp_media_ready(engine, choice->job, rp_seq_end(&choice->seq), gap),
            .rank = gap < choice->lent_rank ? gap : choice->lent_rank};
    }
    rp_token_budget_share(&engine->budget, engine->demands, n_candidates);

    int32_t n_items = 0;
    for (int32_t i = 0; i < n_candidates; i++) {
        rp_choice *choice = engine->batch[i];
        const int32_t begin = rp_seq_end(&choice->seq), count = engine->demands[i].granted;
        if (count == 0 || choice->state != RP_CHOICE_RUNNING ||
            !claim_slots(engine, choice, count)) {
            continue;
        }
        const int32_t n_outputs = begin + count - rp_choice_first_output(choice);
        engine->batch[n_items] = choice;
        choice->step_begin = begin;
        engine->items[n_items++] = (rp_batch_item){
            .tokens = choice->tokens.ids + begin,
            .n_tokens = count,
            .n_outputs = n_outputs > 0 ? n_outputs : 0,
            .spans = choice->seq.spans,
            .n_spans = choice->seq.n_spans,
        };
    }
    rp_media_embed(engine, n_items);
    rp_drafts_add(engine, n_items);
    for (int32_t i = 0; i < n_items; i++) {
        rp_eviction_observe(&engine->batch[i]->eviction, &engine->batch[i]->seq, &engine->items[i]);
    }
    return n_items;
}
