/* Where a choice's KV comes from when it is admitted: the tree, a donor, a sibling, or a running
 * choice that is about to compute it. */
#include "base/bounds.h"
#include "engine/state.h"

/* A job that has been reported as exact stays exact, through preemptions and in all its choices. */
static bool may_shift(const rp_job *job) {
    return job->request.reuse == RP_REUSE_SHIFT &&
           (!job->current.progress.started || job->current.progress.cache.shifted_tokens > 0);
}

/* Whether it is computing tokens that it will put in the cache. */
static bool is_prefilling(const rp_choice *choice) {
    return choice->job->feeds_cache && !choice->job->paused &&
           rp_seq_end(&choice->seq) < choice->job->request.n_prompt;
}

/* The awaited choice gets the waiter's place in the budget, so a short prompt is not left behind a
 * long one that is itself standing still. */
static void lend_rank(const rp_choice *waiter, rp_choice *awaited) {
    const int32_t until = rp_pages_for(waiter->awaited_tokens) * RP_PAGE_TOKENS;
    const int32_t own = (int32_t)waiter->tokens.count - waiter->awaited_tokens;
    awaited->lent_rank = rp_smaller(awaited->lent_rank, until - awaited->seq.length + own);
}

/* A shifted sequence's pages do not enter the cache as they fill; and a page that needs the encoder
 * may not fill for seconds. */
static bool withholds_page(rp_engine *engine, const rp_choice *choice) {
    const int32_t end = rp_seq_end(&choice->seq);
    return choice->plan.n_spans > 0 ||
           rp_media_missing(engine, choice->job, end, RP_PAGE_TOKENS - end % RP_PAGE_TOKENS);
}

bool rp_reuse_still_waits(rp_engine *engine, const rp_choice *choice) {
    for (int32_t i = 0; i < engine->n_running; i++) {
        rp_choice *other = engine->running[i];
        if (other->age != choice->awaited_age) continue;
        if (!is_prefilling(other) || other->inserted >= choice->awaited_tokens) return false;
        if (other->seq.length >= choice->awaited_tokens && withholds_page(engine, other)) {
            rp_reuse_publish(engine, other, true);
            return false;
        }
        lend_rank(choice, other);
        return true;
    }
    return false;
}

/* Looks for a running choice that is about to compute more of the first `usable` tokens than the
 * `cached` ones. That work would have to be done anyway. */
static bool begins_to_wait(rp_engine *engine, rp_choice *choice, int32_t cached, int32_t usable) {
    choice->awaited_age = 0;
    choice->awaited_tokens = cached;
    for (int32_t i = 0; i < engine->n_running; i++) {
        const rp_choice *other = engine->running[i];
        const rp_request *theirs = &other->job->request;
        if (!is_prefilling(other) || (other->plan.n_spans > 0 && !may_shift(choice->job)) ||
            !rp_tenant_equal(&theirs->tenant, &choice->job->request.tenant)) {
            continue;
        }
        const int32_t common = rp_common_prefix(theirs->prompt, choice->tokens.ids,
                                                rp_smaller(theirs->n_prompt, usable));
        if (common <= choice->awaited_tokens || common <= other->inserted) continue;
        choice->awaited_age = other->age;
        choice->awaited_tokens = common;
    }
    return rp_reuse_still_waits(engine, choice);
}

/* A job that keeps out of the cache still computes its prompt only once. */
static void fork_sibling(rp_engine *engine, rp_choice *choice, int32_t usable) {
    const int32_t length = rp_smaller(usable, choice->job->request.n_prompt);
    for (int32_t i = 0; i < engine->n_running; i++) {
        const rp_seq *theirs = &engine->running[i]->seq;
        if (engine->running[i]->job != choice->job || theirs->exact_length < length) continue;
        for (int32_t at = 0; at < length; at += RP_PAGE_TOKENS) {
            rp_seq_share(&choice->seq, &engine->pages, theirs->spans[at / RP_PAGE_TOKENS].page,
                         rp_smaller(length - at, RP_PAGE_TOKENS));
        }
        return;
    }
}

static void report_miss(rp_cache_report *report, int32_t length, bool diverged) {
    report->miss = diverged ? RP_MISS_DIVERGED : length > 0 ? RP_MISS_NONE : RP_MISS_COLD;
    report->miss_token = length;
}

static rp_status take_offer(rp_engine *engine, rp_choice *choice, int32_t usable,
                            rp_cache_report *report) {
    const rp_request *request = &choice->job->request;
    const rp_job_media *media = &choice->job->media;
    const rp_reuse_query query = {choice->tokens.ids, (int32_t)choice->tokens.count,
                                  choice->seq.length, usable,
                                  request->least_run, media->items,
                                  media->n_items};
    rp_donor_match offer;
    rp_status status = rp_cache_find_donor(engine->cache, &request->tenant, &query, &offer, NULL);
    if (status == RP_OK) status = rp_seq_reserve_spans(&choice->seq, offer.plan.total_spans, NULL);
    if (status != RP_OK || offer.plan.n_spans == 0) {
        rp_plan_free(&offer.plan);
        return status;
    }
    rp_cache_touch_donor(engine->cache, &offer);
    choice->plan = offer.plan;
    if (choice->index > 0) { /* siblings are one turn, not each other's next */
        const rp_choice *first = choice->job->choices;
        choice->lineage = first->lineage;
        if (choice->lineage.conversation == 0) choice->lineage.conversation = first->age;
    } else if (choice->furthest == 0) {
        choice->lineage = offer.lineage;
    }
    for (int32_t i = 0; i < offer.plan.n_spans; i++)
        rp_pages_hold(&engine->pages, offer.plan.spans[i].page);
    report->shifted_tokens = offer.plan.n_reused;
    if (offer.plan.common > report->miss_token)
        report_miss(report, offer.plan.common, offer.diverged);
    return RP_OK;
}

rp_status rp_reuse_attach(rp_engine *engine, rp_choice *choice, bool exact_only,
                          rp_cache_report *report) {
    const rp_job *job = choice->job;
    const bool shifts = may_shift(job) && !exact_only;
    const int32_t usable =
        rp_smaller(rp_choice_first_output(choice), rp_eviction_reusable(&choice->eviction, shifts));
    *report = (rp_cache_report){.miss = RP_MISS_OFF};
    RP_TRY(rp_seq_reserve(&choice->seq, (int32_t)choice->tokens.count, NULL));
    if (!job->feeds_cache) fork_sibling(engine, choice, usable);
    if (job->request.reuse != RP_REUSE_OFF && choice->seq.length == 0) {
        const rp_prefix_match match = rp_cache_match(
            engine->cache, &job->request.tenant, choice->tokens.ids, (int32_t)choice->tokens.count);
        report->prefix_tokens = rp_smaller(rp_media_trusted(job, match.length), usable);
        report_miss(report, match.length, match.diverged);
        if (begins_to_wait(engine, choice, report->prefix_tokens, usable)) return RP_BUSY;
        rp_cache_view(&match, report->prefix_tokens, &choice->seq);
        rp_seq_hold(&choice->seq, &engine->pages);
        rp_media_touch(engine, job);
        if (shifts) RP_TRY(take_offer(engine, choice, usable, report));
    }
    report->computed_tokens =
        job->request.n_prompt - report->prefix_tokens - report->shifted_tokens;
    return RP_OK;
}

void rp_reuse_graft(rp_engine *engine, rp_choice *choice) {
    for (; choice->next_piece < choice->plan.n_spans; choice->next_piece++) {
        const rp_span *span = &choice->plan.spans[choice->next_piece];
        if (span->position != choice->seq.length) return;
        rp_seq_graft(&choice->seq, &engine->pages, *span);
        rp_pages_release(&engine->pages, span->page);
    }
}

void rp_reuse_release(rp_engine *engine, rp_choice *choice) {
    for (int32_t i = choice->next_piece; i < choice->plan.n_spans; i++) {
        rp_pages_release(&engine->pages, choice->plan.spans[i].page);
    }
    rp_plan_free(&choice->plan);
    choice->next_piece = 0;
    rp_seq_clear(&choice->seq, &engine->pages);
}

static int32_t gap_end(const rp_choice *choice, int32_t span) {
    return span < choice->plan.n_spans ? choice->plan.spans[span].position
                                       : (int32_t)choice->tokens.count;
}

int32_t rp_reuse_gap(const rp_choice *choice) {
    return rp_smaller(gap_end(choice, choice->next_piece) - rp_seq_end(&choice->seq),
                      rp_eviction_room(&choice->eviction, &choice->seq));
}

int32_t rp_reuse_pages_needed(const rp_engine *engine, const rp_choice *choice) {
    int32_t total = rp_seq_pages_needed(&choice->seq, &engine->pages, rp_reuse_gap(choice));
    for (int32_t i = choice->next_piece; i < choice->plan.n_spans; i++) {
        const rp_span *span = &choice->plan.spans[i];
        const int32_t gap = gap_end(choice, i + 1) - span->position - span->count;
        if (gap > 0) total += rp_pages_for(gap) + 1; /* at most: its page may have to be copied */
    }
    return total - choice->job->tiering.n_loans;
}

void rp_reuse_publish(rp_engine *engine, rp_choice *choice, bool all) {
    rp_job *job = choice->job;
    rp_seq *seq = &choice->seq;
    if (!job->feeds_cache || seq->length < rp_seq_end(seq)) return;
    const int32_t exact =
        all ? seq->exact_length : seq->exact_length - seq->exact_length % RP_PAGE_TOKENS;
    /* The exact tokens before a shifted run would cost the tree a new branch in each turn of a
     * chat. The donor has them in any case. */
    const bool donor_only =
        choice->plan.n_spans > 0 && (choice->lineage.conversation != 0 ||
                                     gap_end(choice, 0) - choice->attached <= RP_PAGE_TOKENS);
    if (exact > choice->inserted && !donor_only) {
        job->feeds_cache = rp_media_tag_pages(engine, choice, exact);
        if (!job->feeds_cache) return;
        rp_cache_insert(engine->cache, &job->request.tenant, choice->tokens.ids, exact, seq);
        choice->inserted = exact;
    }
    rp_tiering_offer(engine, choice);
    if (all && seq->length > seq->exact_length && seq->length > choice->inserted) {
        const rp_donation donation = {choice->age, choice->lineage, choice->tokens.ids, seq};
        rp_cache_donate(engine->cache, &job->request.tenant, &donation);
        choice->inserted = seq->length;
    }
}
