#include "engine/tiering.h"

#include "base/alloc.h"
#include "base/bounds.h"

/* In a full pool, what was fetched may be evicted before its job runs. */
enum { MOST_FETCHES = 3, PAGES_AT_ONCE = 256 };

static bool read_page(void *owner, uint64_t loan, void *bytes) {
    const rp_engine *engine = owner;
    if (!rp_loans_enter(engine->pages.loans, loan)) return false;
    const bool is_read =
        rp_runner_read_page(rp_model_runner(engine->model), rp_loan_page(loan), bytes);
    rp_loans_leave(engine->pages.loans, loan);
    return is_read && !rp_model_fault(engine->model);
}

static bool write_page(void *owner, uint64_t loan, const void *bytes) {
    const rp_engine *engine = owner;
    if (!rp_loans_enter(engine->pages.loans, loan)) return false;
    rp_runner_write_page(rp_model_runner(engine->model), rp_loan_page(loan), bytes);
    rp_loans_leave(engine->pages.loans, loan);
    return true;
}

static void wake(void *owner) {
    rp_engine *engine = owner;
    pthread_mutex_lock(&engine->monitor.lock);
    rp_monitor_wake(&engine->monitor);
    pthread_mutex_unlock(&engine->monitor.lock);
}

rp_status rp_tiering_start(rp_engine *engine, rp_error *err) {
    const rp_tiers_options options = {
        .stores = {engine->options.near_storage, engine->options.far_storage},
        .fingerprint = *rp_model_fingerprint(engine->model),
        .page_tokens = RP_PAGE_TOKENS,
        .page_size = rp_runner_page_size(rp_model_runner(engine->model)),
        .debt_folder = rp_model_pack_folder(engine->model),
        .read = read_page,
        .write = write_page,
        .wake = wake,
        .owner = engine,
    };
    if (!options.stores[0] && !options.stores[1]) return RP_OK;
    RP_TRY(rp_loans_create(engine->pages.capacity, &engine->pages.loans, err));
    return rp_tiers_start(&options, &engine->tiers, err);
}

void rp_tiering_stop(rp_engine *engine) {
    rp_tiers_free(&engine->tiers);
    rp_loans_free(&engine->pages.loans);
}

int rp_engine_read_tiers(rp_engine *engine, const rp_digest *key, rp_tier_stats out[RP_MAX_TIERS]) {
    return rp_tiers_read_stats(engine->tiers, key, out);
}

static bool may_fetch(const rp_job *job) {
    return job->tiering.chain && job->tiering.n_fetches < MOST_FETCHES &&
           !job->current.progress.started;
}

/* The tokens that a hit may cover. */
static int32_t usable(const rp_job *job) {
    return rp_job_first_output(job, job->request.n_prompt);
}

/* The pages that the tiers would add to those in RAM, or -1 if that is not known yet. */
static int32_t count_gain(const rp_engine *engine, const rp_job *job) {
    if (!may_fetch(job)) return 0;
    const rp_request *request = &job->request;
    const rp_prefix_match match =
        rp_cache_match(engine->cache, &request->tenant, request->prompt, request->n_prompt);
    if (match.length >= usable(job)) return 0;
    const int32_t begin = match.length / RP_PAGE_TOKENS;
    const int32_t end = rp_chain_find(job->tiering.chain, begin, rp_pages_for(usable(job)));
    return end < 0 ? -1 : end - begin;
}

bool rp_tiering_is_asking(const rp_engine *engine, const rp_job *job) {
    return may_fetch(job) && rp_chain_is_asking(job->tiering.chain) && count_gain(engine, job) < 0;
}

bool rp_tiering_has_more(const rp_engine *engine, const rp_job *job) {
    return count_gain(engine, job) > 0;
}

bool rp_tiering_fetch(rp_engine *engine, rp_sequence *sequence) {
    rp_job_tiering *own = &sequence->job->tiering;
    rp_pages *pool = &engine->pages;
    rp_seq *seq = &sequence->kv;
    const int32_t begin = seq->length / RP_PAGE_TOKENS;
    const int32_t end = rp_chain_find(own->chain, begin, rp_pages_for(usable(sequence->job)));
    const int32_t count = rp_smaller(end - begin, rp_pages_available(pool));
    own->loans = count > 0 ? rp_alloc((size_t)count, sizeof *own->loans) : NULL;
    if (!own->loans) return false;

    rp_seq_keep_blocks(seq, pool, begin);
    engine->counts.evicted_pages += (uint64_t)rp_cache_evict(engine->cache, count);
    for (own->n_loans = 0; own->n_loans < count; own->n_loans++) {
        own->loans[own->n_loans] = rp_loans_lend(pool->loans, rp_pages_take(pool));
    }
    rp_chain_read(own->chain, begin, own->loans, count);
    return true;
}

void rp_tiering_collect(rp_engine *engine, rp_sequence *sequence) {
    rp_job_tiering *own = &sequence->job->tiering;
    rp_pages *pool = &engine->pages;
    if (!own->loans) return;
    const int32_t n_filled = rp_chain_stop(own->chain) - sequence->kv.n_spans;
    for (int32_t i = 0; i < own->n_loans; i++) {
        const int32_t page = rp_loan_page(own->loans[i]);
        rp_loans_recall(pool->loans, page);
        if (i < n_filled) {
            pool->pages[page].filled = RP_PAGE_TOKENS;
            rp_seq_share(&sequence->kv, pool, page, RP_PAGE_TOKENS);
        }
        rp_pages_release(pool, page);
    }
    rp_free(own->loans);
    own->loans = NULL;
    own->n_loans = 0;
}

/* Only whole pages: a partly filled one may still hold bytes of the page's last user. */
void rp_tiering_write_back(rp_engine *engine, rp_sequence *sequence) {
    rp_job_tiering *own = &sequence->job->tiering;
    if (!own->chain || sequence->index > 0) return;
    const int32_t end = sequence->kv.exact_length / RP_PAGE_TOKENS;
    for (int32_t count; own->n_written < end; own->n_written += count) {
        uint64_t loans[PAGES_AT_ONCE];
        count = rp_smaller(end - own->n_written, PAGES_AT_ONCE);
        for (int32_t i = 0; i < count; i++) {
            loans[i] =
                rp_loans_lend(engine->pages.loans, sequence->kv.spans[own->n_written + i].page);
        }
        if (!rp_chain_offer(own->chain, sequence->tokens.ids, loans, count)) return;
    }
}
