#include "engine/reuse.h"

#include "base/alloc.h"
#include "base/bounds.h"
#include "engine/tiering.h"

/* A job that has been reported as exact stays exact, through preemptions and in all its choices. */
static bool may_shift(const rp_job *job) {
    return job->request.reuse == RP_REUSE_SHIFT &&
           (!job->current.progress.started || job->current.progress.cache.shifted_tokens > 0);
}

/* How many tokens from the start need not be computed, if their KV can be found. */
static int32_t count_usable(const rp_sequence *sequence, bool exact_only) {
    const bool shifts = may_shift(sequence->job) && !exact_only;
    return rp_smaller(rp_sequence_first_output(sequence),
                      rp_eviction_reusable(&sequence->eviction, shifts));
}

static rp_prefix_match match_prefix(const rp_engine *engine, const rp_sequence *sequence) {
    return rp_cache_match(engine->cache, &sequence->job->request.tenant, sequence->tokens.ids,
                          (int32_t)sequence->tokens.count);
}

/* The longest part of a match from which the sequence can go on, and for recurrent layers the
 * checkpoint there. Each of the conditions may cut it short for the others. */
static rp_prefix_match find_resumable(const rp_engine *engine, const rp_sequence *sequence,
                                      const rp_prefix_match *match, int32_t usable,
                                      rp_state_checkpoint *checkpoint) {
    const rp_job_media *media = &sequence->job->media;
    int32_t limit = rp_smaller(rp_media_trusted(media, match->length), usable);
    for (;;) {
        if (engine->info.is_recurrent) {
            *checkpoint = rp_cache_find_checkpoint(match, limit);
            limit = checkpoint->length;
        }
        const rp_prefix_match found = rp_cache_find_window(engine->cache, match, limit);
        if (found.length == limit) return found;
        limit = rp_media_trusted(media, found.length);
    }
}

/* A job that keeps out of the cache still computes its prompt only once: its choices share the
 * pages of one that runs. Returns that one, or NULL. */
static const rp_sequence *find_sibling(const rp_engine *engine, const rp_job *job, int32_t usable) {
    for (int32_t i = 0; !job->feeds_cache && usable > 0 && i < engine->running.count; i++) {
        const rp_sequence *other = engine->running.items[i];
        const bool has_prompt =
            engine->info.is_recurrent
                ? other->for_siblings.state != NULL
                : other->kv.exact_length >= rp_smaller(usable, job->request.n_prompt);
        if (other->job == job && has_prompt) return other;
    }
    return NULL;
}

/* It shares nothing if the sibling has slid on, and the prompt's last window pages have gone. */
static void share_with_sibling(const rp_pages *pool, const rp_sequence *sibling, int32_t length,
                               rp_admission *out) {
    out->is_from_sibling = true;
    if (sibling->for_siblings.state) {
        out->checkpoint = sibling->for_siblings;
        length = out->checkpoint.length;
    }
    for (const rp_span *block = sibling->kv.spans; length > 0; length -= RP_PAGE_TOKENS)
        rp_seq_view_block(&out->prefix, block++->page, rp_smaller(length, RP_PAGE_TOKENS));
    if (rp_seq_view_window(&out->prefix, pool)) return;
    out->prefix = (rp_seq){.spans = out->prefix.spans, .capacity = out->prefix.capacity};
    out->checkpoint = (rp_state_checkpoint){0};
    out->is_from_sibling = false;
}

static void report_miss(rp_cache_report *report, int32_t length, bool diverged) {
    report->miss = diverged ? RP_MISS_DIVERGED : length > 0 ? RP_MISS_NONE : RP_MISS_COLD;
    report->miss_token = length;
}

static rp_status plan_shift(const rp_engine *engine, const rp_sequence *sequence, int32_t usable,
                            rp_admission *out) {
    const rp_job *job = sequence->job;
    const rp_reuse_query query = {.tokens = sequence->tokens.ids,
                                  .n_tokens = (int32_t)sequence->tokens.count,
                                  .start = out->prefix.length,
                                  .usable = usable,
                                  .least_run = job->request.least_run,
                                  .media = job->media.items,
                                  .n_media = job->media.n_items,
                                  .pool = rp_has_windows(&engine->pages) ? &engine->pages : NULL};
    RP_TRY(rp_cache_find_donor(engine->cache, &job->request.tenant, &query, &out->shifted, NULL));
    const rp_plan *plan = &out->shifted.plan;
    out->report.shifted_tokens = plan->n_reused;
    if (plan->common > out->report.miss_token)
        report_miss(&out->report, plan->common, out->shifted.diverged);
    return rp_seq_reserve_spans(&out->prefix, plan->total_spans, NULL);
}

/* The spans' pages that no sequence holds, leaving out those that have been seen. */
static int32_t count_unheld(const rp_pages *pool, const rp_span *spans, int32_t n, bool *seen) {
    int32_t count = 0;
    for (int32_t i = 0; i < n; i++) {
        count += pool->pages[spans[i].page].holders == 0 && !seen[spans[i].page];
        seen[spans[i].page] = true;
    }
    return count;
}

/* The same for the window pages that a sequence would hold. It clears `seen` for those. */
static int32_t count_unheld_windows(const rp_pages *pool, const rp_sequence *started, bool *seen) {
    const int32_t n_spans = started->kv.n_spans;
    int32_t count = 0;
    for (int32_t i = 0; i < n_spans + started->plan.n_spans; i++) {
        const bool is_planned = i >= n_spans;
        const int32_t page =
            is_planned ? started->plan.spans[i - n_spans].page : started->kv.spans[i].page;
        const bool holds = is_planned ? rp_plan_needs_window(&started->plan, i - n_spans, pool)
                                      : rp_seq_holds_window(&started->kv, pool, i);
        if (!holds) continue;
        count += rp_window_holders(pool, page) == 0 && seen[page];
        seen[page] = false;
    }
    return count * pool->windows.shape.n_pages;
}

/* A sequence costs the cached pages that it pins, those that it has yet to compute, and a state. */
static rp_status count_pages(const rp_pages *pool, const rp_sequence *sequence, rp_admission *out) {
    bool *seen = rp_alloc((size_t)pool->n_used + (size_t)pool->n_freed, sizeof *seen);
    if (!seen) return RP_NO_MEMORY;
    rp_sequence started = *sequence;
    started.kv = out->prefix;
    started.plan = out->shifted.plan;
    out->n_pages = rp_sequence_pages_needed(&started, pool);
    out->n_pages += count_unheld(pool, started.kv.spans, started.kv.n_spans, seen);
    out->n_pages += count_unheld(pool, started.plan.spans, started.plan.n_spans, seen);
    out->n_pages += count_unheld_windows(pool, &started, seen);
    rp_free(seen);
    const rp_state resumed = out->checkpoint.state;
    out->n_pages += pool->states.n_pages * (1 + (resumed && rp_state_holders(pool, resumed) == 0));
    return RP_OK;
}

rp_status rp_admission_plan(const rp_engine *engine, const rp_sequence *sequence, bool exact_only,
                            rp_admission *out) {
    const rp_job *job = sequence->job;
    const int32_t usable = count_usable(sequence, exact_only), n_prompt = job->request.n_prompt;
    const rp_sequence *sibling = find_sibling(engine, job, usable);
    *out = (rp_admission){.report.miss = RP_MISS_OFF};
    rp_cache_report *report = &out->report;
    RP_TRY(rp_seq_reserve(&out->prefix, (int32_t)sequence->tokens.count, NULL));
    if (sibling) {
        share_with_sibling(&engine->pages, sibling, rp_smaller(usable, n_prompt), out);
    } else if (job->request.reuse != RP_REUSE_OFF) {
        const rp_prefix_match match = match_prefix(engine, sequence);
        const rp_prefix_match hit =
            find_resumable(engine, sequence, &match, usable, &out->checkpoint);
        report->prefix_tokens = hit.length;
        out->n_gap = rp_smaller(rp_media_trusted(&job->media, match.length), usable) - hit.length;
        report_miss(report, match.length, match.diverged);
        rp_cache_view(&hit, hit.length, &out->prefix);
        rp_seq_view_window(&out->prefix, &engine->pages);
        if (may_shift(job) && !exact_only) RP_TRY(plan_shift(engine, sequence, usable, out));
    }
    report->computed_tokens = n_prompt - report->prefix_tokens - report->shifted_tokens;
    return count_pages(&engine->pages, sequence, out);
}

void rp_admission_free(rp_admission *admission) {
    rp_free(admission->prefix.spans);
    rp_plan_free(&admission->shifted.plan);
}

/* Whether it is computing tokens that it will put in the cache. */
static bool is_prefilling(const rp_sequence *sequence) {
    return sequence->job->feeds_cache && !sequence->job->paused &&
           rp_seq_end(&sequence->kv) < sequence->job->request.n_prompt;
}

/* A shifted sequence's pages do not enter the cache as they fill; and a page that needs the encoder
 * may not fill for seconds. */
static bool withholds_page(rp_engine *engine, const rp_sequence *sequence) {
    const int32_t end = rp_seq_end(&sequence->kv), rest = RP_PAGE_TOKENS - end % RP_PAGE_TOKENS;
    return sequence->plan.n_spans > 0 ||
           rp_encoding_missing(&engine->encoding, sequence->job, end, rest);
}

bool rp_reuse_still_waits(rp_engine *engine, const rp_sequence *sequence) {
    const int32_t awaited = sequence->awaited_tokens;
    for (int32_t i = 0; i < engine->running.count; i++) {
        rp_sequence *other = engine->running.items[i];
        if (other->age != sequence->awaited_age) continue;
        if (!is_prefilling(other) || other->n_inserted >= awaited) return false;
        if (engine->info.is_recurrent && other->kv.length >= awaited) return false;
        if (other->kv.length < awaited) rp_save_plan_add_fork(&other->save_plan, awaited);
        if (other->kv.length >= awaited && withholds_page(engine, other)) {
            rp_reuse_insert(engine, other, true);
            return false;
        }
        /* Priority inheritance: a short prompt must not be stuck behind a long one's low rank. */
        const int32_t theirs = rp_pages_for(awaited) * RP_PAGE_TOKENS - other->kv.length;
        const int32_t own = (int32_t)sequence->tokens.count - awaited;
        other->waiter_rank = rp_smaller(other->waiter_rank, theirs + own);
        return true;
    }
    return false;
}

bool rp_reuse_begins_to_wait(rp_engine *engine, rp_sequence *sequence, bool exact_only) {
    const rp_job *job = sequence->job;
    const int32_t usable = count_usable(sequence, exact_only);
    if (job->request.reuse == RP_REUSE_OFF || find_sibling(engine, job, usable)) return false;
    const rp_prefix_match match = match_prefix(engine, sequence);
    rp_state_checkpoint checkpoint;
    const int32_t resumable = find_resumable(engine, sequence, &match, usable, &checkpoint).length;
    const bool is_recurrent = engine->info.is_recurrent;
    sequence->awaited_age = 0;
    sequence->awaited_tokens = resumable + (is_recurrent ? RP_LEAST_SAVED - 1 : 0);
    for (int32_t i = 0; i < engine->running.count; i++) {
        const rp_sequence *other = engine->running.items[i];
        const rp_request *theirs = &other->job->request;
        if (!is_prefilling(other) || (other->plan.n_spans > 0 && !may_shift(job)) ||
            !rp_tenant_equal(&theirs->tenant, &job->request.tenant)) {
            continue;
        }
        const int32_t common = rp_common_prefix(theirs->prompt, sequence->tokens.ids,
                                                rp_smaller(theirs->n_prompt, usable));
        /* A recurrent state can only be saved where the other has yet to pass. */
        const int32_t passed = is_recurrent ? other->kv.length : other->n_inserted;
        if (common <= sequence->awaited_tokens || common <= passed) continue;
        sequence->awaited_age = other->age;
        sequence->awaited_tokens = common;
    }
    return rp_reuse_still_waits(engine, sequence);
}

/* Tags each page up to `length` that ends within the name of a piece of media. False if the cache
 * has another item's page there. */
static bool tag_pages(rp_cache *cache, const rp_sequence *sequence, int32_t length) {
    const rp_job *job = sequence->job;
    for (int32_t block = sequence->n_inserted / RP_PAGE_TOKENS + 1;
         block <= length / RP_PAGE_TOKENS; block++) {
        const int32_t end = block * RP_PAGE_TOKENS;
        uint64_t tag;
        if (rp_media_tag(&job->media, end, &tag) &&
            !rp_cache_tag(cache, &job->request.tenant, sequence->tokens.ids, end, &sequence->kv,
                          tag))
            return false;
    }
    return true;
}

void rp_reuse_insert(rp_engine *engine, rp_sequence *sequence, bool all) {
    rp_job *job = sequence->job;
    rp_seq *kv = &sequence->kv;
    const rp_plan *plan = &sequence->plan;
    if (!job->feeds_cache || kv->length < rp_seq_end(kv)) return;
    const int32_t exact = kv->exact_length - (all ? 0 : kv->exact_length % RP_PAGE_TOKENS);
    /* The exact tokens before a shifted run would cost the tree a new branch in each turn of a
     * chat. The donor has them in any case. */
    const bool donor_only =
        plan->n_spans > 0 && (sequence->lineage.conversation != 0 ||
                              plan->spans[0].position - sequence->n_attached <= RP_PAGE_TOKENS);
    if (exact > sequence->n_inserted && !donor_only) {
        job->feeds_cache = tag_pages(engine->cache, sequence, exact);
        if (!job->feeds_cache) return;
        rp_cache_insert(engine->cache, &job->request.tenant, sequence->tokens.ids, exact, kv);
        sequence->n_inserted = exact;
    }
    rp_tiering_write_back(engine, sequence);
    if (all && kv->length > kv->exact_length && kv->length > sequence->n_inserted) {
        const int32_t turn = job->request.forks[RP_FORK_TURN];
        const rp_donation donation = {sequence->age, sequence->lineage, sequence->tokens.ids, kv,
                                      turn > 0 ? turn : job->request.n_prompt};
        rp_cache_donate(engine->cache, &job->request.tenant, &donation);
        sequence->n_inserted = kv->length;
    }
}
