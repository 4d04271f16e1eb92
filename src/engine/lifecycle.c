#include "engine/lifecycle.h"

#include "base/assert.h"
#include "base/bounds.h"
#include "engine/checkpointing.h"
#include "engine/tiering.h"

void rp_lifecycle_advance(rp_engine *engine, rp_sequence *sequence, int32_t count) {
    rp_job *job = sequence->job;
    const int32_t n_prompt = job->request.n_prompt;
    const int32_t end = rp_seq_end(&sequence->kv), begin = end - count;
    const int32_t again = rp_larger(rp_smaller(sequence->furthest, end) - begin, 0);
    const int32_t in_prompt = rp_larger(rp_smaller(end, n_prompt) - (begin + again), 0);
    engine->counts.recomputed_tokens += (uint64_t)again;
    engine->counts.computed_tokens += (uint64_t)in_prompt;

    rp_sequence_graft(sequence, &engine->pages);
    const int32_t reached = rp_seq_end(&sequence->kv);
    sequence->furthest = rp_larger(sequence->furthest, reached);
    const bool prompt_ends = begin < n_prompt && reached >= n_prompt;
    rp_reuse_insert(engine, sequence, prompt_ends);
    rp_seq_slide(&sequence->kv, &engine->pages, sequence->kv.length - RP_WINDOW_SLACK);
    engine->epoch += prompt_ends;
    if (sequence->index > 0) return;
    job->current.progress.done = rp_smaller(sequence->furthest, n_prompt);
    job->prompt_done = sequence->furthest >= n_prompt;
}

/* For a sequence that is about to let go of pages. */
static void leave_to_cache(rp_engine *engine, rp_sequence *sequence) {
    rp_reuse_insert(engine, sequence, true);
    rp_cache_touch(engine->cache, &sequence->kv);
    engine->epoch++;
}

void rp_lifecycle_evict(rp_engine *engine, rp_sequence *sequence) {
    rp_seq *kv = &sequence->kv;
    if (rp_eviction_room(&sequence->eviction, kv) > 0) return;
    leave_to_cache(engine, sequence);
    rp_eviction_apply(&sequence->eviction, kv, &engine->pages);
    /* After a preemption it evicts the same tokens again, and they count once. */
    const int32_t more = rp_larger(rp_seq_end(kv) - kv->length - sequence->tally.evicted, 0);
    sequence->tally.evicted += more;
    engine->counts.evicted_tokens += (uint64_t)more;
}

static void suspend(rp_engine *engine, rp_sequence *sequence) {
    const bool is_fetched = rp_tiering_collect(engine, sequence);
    leave_to_cache(engine, sequence);
    rp_checkpointing_leave(engine, sequence, is_fetched);
    rp_sequence_release(sequence, &engine->pages);
    rp_running_remove(&engine->running, sequence);
    RP_ASSERT(engine->running.count > 0 || engine->pages.n_active == 0); /* Q1 */
}

bool rp_lifecycle_preempt(rp_engine *engine, rp_sequence *victim) {
    if (!victim) return false;
    suspend(engine, victim);
    engine->counts.preemptions++;
    return true;
}

void rp_lifecycle_end_fetches(rp_engine *engine, const rp_digest *key) {
    for (int32_t i = engine->running.count - 1; engine->tiers && i >= 0; i--) {
        rp_job *job = engine->running.items[i]->job;
        if (!job->tiering.loans) continue;
        const bool is_flushed = key && rp_digest_equal(key, &job->request.tenant.key);
        if (!is_flushed && rp_tiering_is_reading(job)) continue;
        job->tiering.n_fetches++;
        suspend(engine, engine->running.items[i]);
    }
}

void rp_lifecycle_end(rp_engine *engine, rp_sequence *sequence) {
    rp_job *job = sequence->job;
    if (sequence->state == RP_SEQUENCE_ENDED) return;
    if (sequence->state == RP_SEQUENCE_RUNNING) suspend(engine, sequence);
    rp_sequence_free_parts(sequence);
    engine->epoch++; /* if it was waiting, it may have kept others from passing */
    sequence->state = RP_SEQUENCE_ENDED;
    job->current.ended = --job->n_live == 0;
    if (job->current.ended) rp_encoding_forget(&engine->encoding, job);
}

void rp_lifecycle_abort(rp_engine *engine, rp_job *job, rp_status status, const char *message) {
    for (int32_t i = 0; i < job->request.n_choices; i++)
        rp_lifecycle_end(engine, &job->sequences[i]);
    job->current.status = status;
    job->current.message = status == RP_NO_MEMORY ? "out of memory" : message;
}
