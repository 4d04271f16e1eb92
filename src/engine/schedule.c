/* Who runs, and on which pages.
 *
 * Choices are admitted in order of age, when the pages for all the tokens that they have are there.
 * Replies then grow, and when the pool is full the youngest gives way. So the oldest always
 * advances: the context is no larger than the pool. A paused choice gives way to anyone. */
#include "base/clock.h"
#include "engine/state.h"

typedef enum { ADMITTED, SKIPPED, NO_ROOM } admission;

static int32_t remaining(const rp_choice *choice) {
    return (int32_t)choice->tokens.count - choice->seq.length;
}

/* Free pages, and those that only the cache keeps. */
static int32_t obtainable(const rp_engine *engine) {
    return engine->pages.capacity - engine->pages.n_active;
}

static int32_t promised(const rp_engine *engine) {
    int32_t total = 0;
    for (int32_t i = 0; i < engine->n_running; i++) {
        const rp_choice *choice = engine->running[i];
        total += rp_seq_pages_needed(&choice->seq, &engine->pages, remaining(choice));
    }
    return total;
}

static void preempt(rp_engine *engine, rp_choice *choice) {
    rp_choice_suspend(engine, choice);
    engine->counts.preemptions++;
}

static bool preempt_paused(rp_engine *engine) {
    for (int32_t i = engine->n_running - 1; i >= 0; i--) {
        if (!engine->running[i]->job->paused) continue;
        preempt(engine, engine->running[i]);
        return true;
    }
    return false;
}

/* Whether it is computing tokens that it will put in the cache. */
static bool is_prefilling(const rp_choice *choice) {
    return choice->job->feeds_cache && !choice->job->paused &&
           choice->seq.length < choice->job->request.n_prompt;
}

static bool still_waits(const rp_engine *engine, const rp_choice *choice) {
    for (int32_t i = 0; i < engine->n_running; i++) {
        const rp_choice *other = engine->running[i];
        if (other->age != choice->awaited_age) continue;
        return is_prefilling(other) && other->inserted < choice->awaited_tokens;
    }
    return false;
}

/* Looks for a running choice that is about to compute more of the first `usable` tokens than the
 * `cached` ones. Waiting for it costs nothing: the same work would have to be done. */
static bool begins_to_wait(const rp_engine *engine, rp_choice *choice, int32_t cached,
                           int32_t usable) {
    choice->awaited_age = 0;
    choice->awaited_tokens = cached;
    for (int32_t i = 0; i < engine->n_running; i++) {
        const rp_choice *other = engine->running[i];
        const rp_request *theirs = &other->job->request;
        if (!is_prefilling(other) ||
            !rp_tenant_equal(&theirs->tenant, &choice->job->request.tenant)) {
            continue;
        }
        const int32_t common =
            rp_common_prefix(theirs->prompt, choice->tokens.ids,
                             theirs->n_prompt < usable ? theirs->n_prompt : usable);
        if (common <= choice->awaited_tokens || common <= other->inserted) continue;
        choice->awaited_age = other->age;
        choice->awaited_tokens = common;
    }
    return choice->awaited_age != 0;
}

static void start_job(rp_engine *engine, rp_job *job, const rp_match *match, int32_t hit) {
    rp_miss miss = match->diverged ? RP_MISS_DIVERGED : RP_MISS_NONE;
    if (match->length == 0) miss = job->request.reuse == RP_REUSE_OFF ? RP_MISS_OFF : RP_MISS_COLD;
    job->cache = (rp_cache_report){hit, job->request.n_prompt - hit, miss, match->length};
    job->current.progress.started = true;
    job->current.progress.cached = hit;
    job->started_at = rp_now();
    engine->counts.prefix_tokens += (uint64_t)hit;
}

static void start_running(rp_engine *engine, rp_choice *choice) {
    int32_t at = engine->n_running++;
    for (; at > 0 && engine->running[at - 1]->age > choice->age; at--) {
        engine->running[at] = engine->running[at - 1];
    }
    engine->running[at] = choice;
    choice->state = RP_CHOICE_RUNNING;
    choice->inserted = choice->seq.length;
    if (choice->index > 0 && choice->furthest == 0)
        choice->furthest = choice->job->request.n_prompt;
    rp_cache_touch(engine->cache, &choice->seq);
    rp_choice_advance(engine, choice, 0);
    rp_choice_settle(engine, choice);
}

static admission admit(rp_engine *engine, rp_choice *choice) {
    rp_job *job = choice->job;
    if (engine->n_running == engine->options.max_sequences) return NO_ROOM;
    if (rp_choice_prepare(engine, choice) != RP_OK ||
        rp_seq_reserve(&choice->seq, (int32_t)choice->tokens.count, NULL) != RP_OK) {
        rp_job_abort(engine, job, RP_NO_MEMORY, NULL);
        return SKIPPED;
    }
    const bool reuses = job->request.reuse != RP_REUSE_OFF;
    const int32_t usable = rp_choice_first_output(choice);
    rp_match match = {0};
    if (reuses) {
        match = rp_cache_match(engine->cache, &job->request.tenant, choice->tokens.ids,
                               (int32_t)choice->tokens.count);
    }
    const int32_t hit = match.length < usable ? match.length : usable;
    const bool waits = reuses && begins_to_wait(engine, choice, hit, usable);
    if (!waits) rp_cache_attach(engine->cache, &match, hit, &choice->seq);
    if (waits || rp_seq_pages_needed(&choice->seq, &engine->pages, remaining(choice)) >
                     obtainable(engine) - promised(engine)) {
        rp_seq_clear(&choice->seq, &engine->pages);
        return waits ? SKIPPED : NO_ROOM;
    }
    if (!job->current.progress.started) start_job(engine, job, &match, hit);
    start_running(engine, choice);
    return ADMITTED;
}

void rp_schedule_admit(rp_engine *engine) {
    for (rp_job *job = engine->jobs; job; job = job->next) {
        for (int32_t i = 0; i < job->request.n_choices && !job->paused; i++) {
            rp_choice *choice = &job->choices[i];
            if (i > 0 && !job->prompt_done) break;
            if (choice->state != RP_CHOICE_WAITING || still_waits(engine, choice)) continue;
            while (admit(engine, choice) == NO_ROOM) {
                if (!preempt_paused(engine)) return; /* nobody younger may take its place */
            }
        }
    }
}

/* False if the choice itself had to give way. The older ones keep the slots that they claimed. */
static bool claim_slots(rp_engine *engine, rp_choice *choice, int32_t count) {
    const int32_t needed = rp_seq_pages_needed(&choice->seq, &engine->pages, count);
    while (needed > obtainable(engine)) {
        if (!preempt_paused(engine)) preempt(engine, engine->running[engine->n_running - 1]);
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
        engine->demands[i] =
            (rp_demand){choice->seq.length, choice->job->paused ? 0 : remaining(choice), 0};
    }
    rp_budget_share(&engine->budget, engine->demands, n_candidates);

    int32_t n_items = 0;
    for (int32_t i = 0; i < n_candidates; i++) {
        rp_choice *choice = engine->batch[i];
        const int32_t begin = engine->demands[i].depth, count = engine->demands[i].granted;
        if (count == 0 || choice->state != RP_CHOICE_RUNNING ||
            !claim_slots(engine, choice, count)) {
            continue;
        }
        const int32_t n_outputs = begin + count - rp_choice_first_output(choice);
        engine->batch[n_items] = choice;
        engine->demands[n_items] = engine->demands[i];
        engine->items[n_items++] = (rp_batch_item){
            .tokens = choice->tokens.ids + begin,
            .n_tokens = count,
            .n_outputs = n_outputs > 0 ? n_outputs : 0,
            .spans = choice->seq.spans,
            .n_spans = choice->seq.n_spans,
        };
    }
    return n_items;
}
