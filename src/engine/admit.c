/* Who gets to run. A choice needs a seat, and pages for all the tokens that it has.
 *
 * Both go by age, with three exceptions:
 * - A paused choice gives way to anyone.
 * - When the seats are full, one is taken from a key, or else a call, that holds two more than the
 *   claimant's. So a large batch cannot shut others out.
 * - A choice that needs few pages may pass one that waits for many. It gives way again as soon as
 *   that would let the other in. */
#include "base/clock.h"
#include "engine/state.h"

typedef enum { ADMITTED, SKIPPED, NO_SEAT, NO_PAGES } admission;

/* Pages that running choices neither hold nor are about to need. */
static int32_t spare_pages(const rp_engine *engine) {
    int32_t spare = engine->pages.capacity - engine->pages.n_active;
    for (int32_t i = 0; i < engine->n_running; i++)
        spare -= rp_reuse_pages_needed(engine, engine->running[i]);
    return spare;
}

static bool same_key(const rp_job *a, const rp_job *b) {
    return a->key_number == b->key_number;
}

void rp_admit_count_seat(rp_engine *engine, const rp_job *job, int32_t change, int32_t held[2]) {
    held[0] = held[1] = 0;
    for (int32_t i = 0; i < engine->n_running; i++) {
        rp_choice *other = engine->running[i];
        const bool shares[] = {same_key(other->job, job), other->job->call == job->call};
        for (int level = 0; level < 2; level++) {
            other->seats[level] += shares[level] * change;
            held[level] += shares[level];
        }
    }
}

static bool take_seat(rp_engine *engine, const rp_job *job) {
    int32_t held[2];
    rp_admit_count_seat(engine, job, 0, held);
    for (int level = 0; level < 2; level++) {
        rp_choice *victim = NULL;
        for (int32_t i = 0; i < engine->n_running; i++) {
            rp_choice *other = engine->running[i];
            if (other->seats[level] < held[level] + 2 || same_key(other->job, job) != level)
                continue;
            if (!victim || other->seats[level] >= victim->seats[level]) victim = other;
        }
        if (!victim) continue;
        rp_preempt(engine, victim);
        return true;
    }
    return false;
}

/* Preempts the youngest of those that passed a waiting choice, if they are all that is in its way.
 */
static bool take_pages(rp_engine *engine, const rp_choice *choice) {
    rp_choice *victim = NULL;
    int32_t gain = 0, n_others = 0;
    for (int32_t i = 0; i < engine->n_running; i++) {
        rp_choice *other = engine->running[i];
        if (!other->overtook || other->age < choice->age) {
            n_others++;
            continue;
        }
        victim = other;
        gain += rp_reuse_pages_needed(engine, other);
        for (int32_t s = 0; s < other->seq.n_spans; s++) {
            gain += engine->pages.pages[other->seq.spans[s].page].holders == 1;
        }
    }
    if (!victim || (n_others > 0 && spare_pages(engine) + gain < choice->pages_wanted))
        return false;
    rp_preempt(engine, victim);
    return true;
}

/* Without a report it only fetches. */
static void start(rp_engine *engine, rp_choice *choice, const rp_cache_report *report) {
    rp_job *job = choice->job;
    if (report && !job->current.progress.started) {
        job->current.progress.started = true;
        job->current.progress.cache = *report;
        job->started_at = rp_now();
        engine->counts.prefix_tokens += (uint64_t)report->prefix_tokens;
        engine->counts.shifted_tokens += (uint64_t)report->shifted_tokens;
    }
    int32_t at = engine->n_running++, held[2];
    for (; at > 0 && engine->running[at - 1]->age > choice->age; at--)
        engine->running[at] = engine->running[at - 1];
    engine->running[at] = choice;
    rp_admit_count_seat(engine, job, 1, held);
    choice->seats[0] = held[0];
    choice->seats[1] = held[1];
    choice->state = RP_CHOICE_RUNNING;
    choice->lent_rank = INT32_MAX;
    choice->inserted = choice->attached = choice->seq.length;
    if (choice->index > 0 && choice->furthest == 0) choice->furthest = job->request.n_prompt;
    rp_cache_touch(engine->cache, &choice->seq);
    if (!report) return;
    rp_choice_advance(engine, choice, 0);
    rp_choice_settle(engine, choice);
}

/* Admits the choice if it wants no more than `most_pages`. */
static admission try_admit(rp_engine *engine, rp_choice *choice, int32_t most_pages,
                           bool exact_only) {
    const int32_t spare = spare_pages(engine), n_active = engine->pages.n_active;
    rp_cache_report report;
    rp_status status = rp_choice_prepare(engine, choice);
    const bool fetches = rp_tiering_has_more(engine, choice);
    if (status == RP_OK) status = rp_reuse_attach(engine, choice, exact_only || fetches, &report);
    if (status == RP_OK) {
        choice->pages_wanted =
            engine->pages.n_active - n_active + rp_reuse_pages_needed(engine, choice);
        if (choice->pages_wanted <= spare && choice->pages_wanted <= most_pages) {
            choice->overtook = most_pages != INT32_MAX;
            start(engine, choice, fetches && rp_tiering_fetch(engine, choice) ? NULL : &report);
            return ADMITTED;
        }
        choice->refused_at = engine->epoch;
    }
    rp_reuse_release(engine, choice);
    if (status == RP_NO_MEMORY) rp_job_abort(engine, choice->job, status, NULL);
    return status == RP_OK ? NO_PAGES : SKIPPED;
}

static admission admit(rp_engine *engine, rp_choice *choice, int32_t most_pages) {
    if (engine->n_running == engine->options.max_sequences && !rp_preempt_paused(engine) &&
        (choice->refused_at == engine->epoch || !take_seat(engine, choice->job))) {
        return NO_SEAT;
    }
    do {
        /* Planning a long prompt in every step would slow the streams. */
        if (choice->refused_at == engine->epoch) continue;
        admission result = try_admit(engine, choice, most_pages, false);
        /* A shifted sequence takes more pages than the context was sized for. */
        if (result == NO_PAGES && engine->n_running == 0)
            result = try_admit(engine, choice, INT32_MAX, true);
        if (result != NO_PAGES) return result;
    } while (choice->pages_wanted <= most_pages &&
             (rp_preempt_paused(engine) || take_pages(engine, choice)));
    return NO_PAGES;
}

bool rp_admit(rp_engine *engine) {
    int32_t most_pages = INT32_MAX, turns_left = engine->options.max_sequences;
    rp_tiering_settle(engine, NULL);
    for (int32_t i = 0; i < engine->n_running; i++) engine->running[i]->lent_rank = INT32_MAX;
    for (rp_job *job = engine->jobs; job; job = job->next) {
        for (int32_t i = 0; i < job->request.n_choices && !job->paused; i++) {
            rp_choice *choice = &job->choices[i];
            if (i > 0 && !job->prompt_done) break;
            if (choice->state != RP_CHOICE_WAITING || rp_reuse_still_waits(engine, choice))
                continue;
            if (rp_tiering_is_asking(engine, choice)) continue;
            const admission result = admit(engine, choice, most_pages);
            if (result == NO_PAGES && most_pages == INT32_MAX)
                most_pages = choice->pages_wanted / 4;
            if (result == NO_PAGES || result == NO_SEAT) break;
            /* Choices that end at once free their seats, and must not keep the step from coming. */
            if (choice->state == RP_CHOICE_ENDED && --turns_left == 0) return true;
        }
    }
    return false;
}
