#include "engine/tiering.h"

#include "base/alloc.h"
#include "base/bounds.h"

/* In a full pool, what was fetched may be evicted before its job runs. */
enum { MOST_FETCHES = 3, PAGES_AT_ONCE = 256 };

/* A loan's number is that of a page, or of a page with its window pages. */
static int32_t lent_page(const rp_pages *pool, uint64_t loan) {
    return rp_loan_page(loan) % pool->capacity;
}

static bool lends_window(const rp_pages *pool, uint64_t loan) {
    return rp_loan_page(loan) >= pool->capacity;
}

static uint64_t lend_with_window(const rp_pages *pool, int32_t page) {
    return rp_loans_lend(pool->loans, rp_window_loan_number(pool, page));
}

static bool read_page(void *owner, uint64_t loan, rp_record_kind kind, void *bytes) {
    const rp_engine *engine = owner;
    const rp_pages *pool = &engine->pages;
    const bool is_split = kind == RP_RECORD_PAGE && rp_has_windows(pool);
    if (!rp_loans_enter(pool->loans, loan)) return false;
    const bool is_read = (kind == RP_RECORD_BLOCK ? rp_runner_read_block
                          : is_split              ? rp_runner_read_first_page
                                     : rp_runner_read_page)(rp_model_runner(engine->model),
                                                            lent_page(pool, loan), bytes);
    rp_loans_leave(pool->loans, loan);
    return is_read && !rp_model_fault(engine->model);
}

static bool write_page(void *owner, uint64_t loan, rp_record_kind kind, const void *bytes) {
    const rp_engine *engine = owner;
    const rp_pages *pool = &engine->pages;
    rp_runner *runner = rp_model_runner(engine->model);
    const int32_t page = lent_page(pool, loan);
    if (!rp_loans_enter(pool->loans, loan)) return false;
    bool is_written = true;
    if (kind == RP_RECORD_BLOCK) {
        is_written = rp_runner_write_block(runner, page, lends_window(pool, loan), bytes);
    } else {
        rp_runner_write_page(runner, page, bytes);
    }
    rp_loans_leave(pool->loans, loan);
    return is_written;
}

static int32_t count_window_blocks(const rp_pages *pool) {
    return rp_has_windows(pool) ? rp_pages_for(rp_window_reach(pool)) : 0;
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
        .block_size = rp_runner_block_size(rp_model_runner(engine->model)),
        .window_blocks = count_window_blocks(&engine->pages),
        .state_pages = engine->pages.states.n_pages,
        .debt_folder = rp_model_pack_folder(engine->model),
        .read = read_page,
        .write = write_page,
        .wake = wake,
        .owner = engine,
    };
    if (!options.stores[0] && !options.stores[1]) return RP_OK;
    const int32_t n_loans = engine->pages.capacity * (rp_has_windows(&engine->pages) ? 2 : 1);
    RP_TRY(rp_loans_create(n_loans, &engine->pages.loans, err));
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
    return rp_smaller(rp_job_first_output(job, job->request.n_prompt),
                      rp_eviction_reusable(&job->sequences[0].eviction, false));
}

static rp_prefix_match match_prompt(const rp_engine *engine, const rp_job *job) {
    const rp_request *request = &job->request;
    return rp_cache_match(engine->cache, &request->tenant, request->prompt, request->n_prompt);
}

/* The whole pages between RAM's last checkpoint and that of the tiers; -1 if that is not known. */
static int32_t count_checkpoint_gain(const rp_job *job, const rp_prefix_match *match) {
    const int32_t resumable = rp_cache_find_checkpoint(match, usable(job)).length;
    if (resumable / RP_PAGE_TOKENS == usable(job) / RP_PAGE_TOKENS) return 0;
    const int32_t end = rp_chain_find_checkpoint(job->tiering.chain);
    return end < 0 ? -1 : rp_larger(end - rp_pages_for(resumable), 0);
}

/* Where a fetch from page `begin` on would end, or -1 if that is not known yet. A hit may end one
 * token before the last page does, if its window then begins in the same page. It cannot end within
 * the name of a piece of media, and to step back from there would take a window that was not read.
 */
static int32_t find_end(const rp_engine *engine, const rp_job *job, int32_t begin) {
    rp_chain *chain = job->tiering.chain;
    if (!rp_has_windows(&engine->pages))
        return rp_chain_find(chain, begin, rp_pages_for(usable(job)));
    const int32_t slack = rp_window_reach(&engine->pages) % RP_PAGE_TOKENS != 0;
    int32_t end = rp_chain_find_window(chain, begin, (usable(job) + slack) / RP_PAGE_TOKENS);
    while (end > begin && rp_media_trusted(&job->media, end * RP_PAGE_TOKENS) % RP_PAGE_TOKENS != 0)
        end = rp_chain_find_window(chain, begin, end - 1);
    return end;
}

/* The pages that the tiers would add to those in RAM, or -1 if that is not known yet. */
static int32_t count_gain(const rp_engine *engine, const rp_job *job) {
    if (!may_fetch(job)) return 0;
    const rp_prefix_match match = match_prompt(engine, job);
    if (engine->info.is_recurrent) return count_checkpoint_gain(job, &match);
    const int32_t resumable = rp_cache_find_window(engine->cache, &match, usable(job)).length;
    if (resumable == usable(job)) return 0;
    const int32_t begin = resumable / RP_PAGE_TOKENS, end = find_end(engine, job, begin);
    return end < 0 ? -1 : end - begin;
}

bool rp_tiering_is_asking(const rp_engine *engine, const rp_job *job) {
    return may_fetch(job) && rp_chain_is_asking(job->tiering.chain) && count_gain(engine, job) < 0;
}

bool rp_tiering_has_more(const rp_engine *engine, const rp_job *job) {
    return count_gain(engine, job) > 0;
}

/* Starts to fill up to `count` new pages after the sequence's last, as far as the pool has them.
 * The job has room for their loans. */
static void read_pages(rp_engine *engine, rp_sequence *sequence, int32_t count) {
    rp_job_tiering *own = &sequence->job->tiering;
    rp_pages *pool = &engine->pages;
    const int32_t begin = sequence->kv.n_spans, end = begin + count;
    rp_seq_slide(&sequence->kv, pool, end * RP_PAGE_TOKENS - 1);
    for (own->n_loans = 0; own->n_loans < count; own->n_loans++) {
        const bool has_window =
            rp_is_in_window(begin + own->n_loans, end, count_window_blocks(pool));
        const int32_t n_pages = 1 + (has_window ? pool->windows.shape.n_pages : 0);
        if (n_pages > rp_pages_available(pool)) break;
        engine->counts.evicted_pages += (uint64_t)rp_cache_evict(engine->cache, n_pages);
        const int32_t page = rp_pages_take(pool);
        if (has_window) rp_window_take(pool, page);
        own->loans[own->n_loans] =
            has_window ? lend_with_window(pool, page) : rp_loans_lend(pool->loans, page);
        own->n_taken += n_pages;
    }
    rp_chain_read(own->chain, begin, own->loans, own->n_loans);
}

static bool fetch_pages(rp_engine *engine, rp_sequence *sequence) {
    rp_job_tiering *own = &sequence->job->tiering;
    const int32_t begin = sequence->kv.length / RP_PAGE_TOKENS;
    const int32_t count = rp_smaller(find_end(engine, sequence->job, begin) - begin,
                                     rp_pages_available(&engine->pages));
    own->loans = count > 0 ? rp_alloc((size_t)count, sizeof *own->loans) : NULL;
    if (!own->loans) return false;
    rp_seq_keep_blocks(&sequence->kv, &engine->pages, begin);
    read_pages(engine, sequence, count);
    return true;
}

/* The caller frees the loans. NULL if memory runs out. */
static uint64_t *lend_state(const rp_pages *pool, rp_state state) {
    uint64_t *loans = rp_alloc((size_t)pool->states.n_pages, sizeof *loans);
    for (int32_t i = 0; loans && i < pool->states.n_pages; i++)
        loans[i] = rp_loans_lend(pool->loans, state[i]);
    return loans;
}

/* Pages that RAM has after its own last checkpoint are held, not read, unless they may lack their
 * window pages. Either way they take the room that the admission has left for computing them. */
static bool fetch_checkpoint(rp_engine *engine, rp_sequence *sequence) {
    rp_job *job = sequence->job;
    rp_job_tiering *own = &job->tiering;
    rp_pages *pool = &engine->pages;
    const int32_t end = rp_chain_find_checkpoint(own->chain);
    if (end * RP_PAGE_TOKENS <= sequence->kv.length) return false;
    const rp_prefix_match match = match_prompt(engine, job);
    const int32_t held =
        rp_has_windows(pool) ? sequence->kv.length : rp_media_trusted(&job->media, match.length);
    const int32_t begin = rp_smaller(held / RP_PAGE_TOKENS, end);
    uint64_t *loans = rp_alloc((size_t)(end - begin), sizeof *loans);
    uint64_t *state_loans = lend_state(pool, sequence->live);
    own->checkpoint = loans && state_loans ? rp_chain_open_checkpoint(own->chain, end) : NULL;
    if (own->checkpoint) rp_chain_read(own->checkpoint, 0, state_loans, pool->states.n_pages);
    rp_free(state_loans);
    if (!own->checkpoint) {
        rp_free(loans);
        return false;
    }
    own->loans = loans;
    own->checkpoint_pages = end;
    rp_state_release(pool, &sequence->resumed);
    rp_seq_keep_blocks(&sequence->kv, pool, rp_has_windows(pool) ? begin : 0);
    if (!rp_has_windows(pool)) {
        rp_cache_view(&match, begin * RP_PAGE_TOKENS, &sequence->kv);
        rp_seq_hold(&sequence->kv, pool);
    }
    read_pages(engine, sequence, end - begin);
    return true;
}

bool rp_tiering_fetch(rp_engine *engine, rp_sequence *sequence) {
    return (engine->info.is_recurrent ? fetch_checkpoint : fetch_pages)(engine, sequence);
}

bool rp_tiering_is_reading(const rp_job *job) {
    const rp_job_tiering *own = &job->tiering;
    return rp_chain_is_reading(own->chain) ||
           (own->checkpoint && rp_chain_is_reading(own->checkpoint));
}

static bool collect_checkpoint(rp_pages *pool, rp_sequence *sequence, bool is_cut_short) {
    rp_job_tiering *own = &sequence->job->tiering;
    const bool is_whole = rp_chain_stop(own->checkpoint) == pool->states.n_pages &&
                          sequence->kv.n_spans == own->checkpoint_pages;
    rp_chain_close(&own->checkpoint);
    for (int32_t i = 0; i < pool->states.n_pages; i++)
        rp_loans_recall(pool->loans, sequence->live[i]);
    if (is_whole) return true;
    if (!is_cut_short) rp_chain_skip_checkpoint(own->chain, own->checkpoint_pages);
    rp_state_release(pool, &sequence->live);
    return false;
}

bool rp_tiering_collect(rp_engine *engine, rp_sequence *sequence) {
    rp_job_tiering *own = &sequence->job->tiering;
    rp_pages *pool = &engine->pages;
    if (!own->loans) return false;
    const bool is_cut_short = rp_tiering_is_reading(sequence->job);
    const int32_t n_filled = rp_chain_stop(own->chain) - sequence->kv.n_spans;
    for (int32_t i = 0; i < own->n_loans; i++) {
        const int32_t page = lent_page(pool, own->loans[i]);
        rp_loans_recall(pool->loans, rp_loan_page(own->loans[i]));
        if (i < n_filled) {
            pool->pages[page].filled = RP_PAGE_TOKENS;
            rp_seq_share(&sequence->kv, pool, page, RP_PAGE_TOKENS);
        }
        if (lends_window(pool, own->loans[i])) rp_window_release(pool, page);
        rp_pages_release(pool, page);
    }
    rp_free(own->loans);
    own->loans = NULL;
    own->n_loans = own->n_taken = 0;
    return own->checkpoint && collect_checkpoint(pool, sequence, is_cut_short);
}

static bool writes_back(const rp_sequence *sequence) {
    return sequence->job->tiering.chain && sequence->index == 0;
}

/* Only whole pages: a partly filled one may still hold bytes of the page's last user. */
void rp_tiering_write_back(rp_engine *engine, rp_sequence *sequence) {
    rp_job_tiering *own = &sequence->job->tiering;
    if (!writes_back(sequence)) return;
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

/* A checkpoint before a prompt's last token also stands for the page that this token ends. */
void rp_tiering_offer_window(rp_engine *engine, const rp_sequence *sequence, int32_t length) {
    rp_job_tiering *own = &sequence->job->tiering;
    const rp_pages *pool = &engine->pages;
    if (!writes_back(sequence) || !rp_has_windows(pool)) return;
    const int32_t end = rp_smaller(length + 1, sequence->kv.exact_length) / RP_PAGE_TOKENS;
    for (int32_t count; own->n_blocks < end; own->n_blocks += count) {
        uint64_t loans[PAGES_AT_ONCE];
        count = rp_smaller(end - own->n_blocks, PAGES_AT_ONCE);
        for (int32_t i = 0; i < count; i++) {
            const int32_t block = own->n_blocks + i, page = sequence->kv.spans[block].page;
            const bool is_wanted =
                rp_is_in_window(block, length / RP_PAGE_TOKENS, count_window_blocks(pool));
            loans[i] = is_wanted && rp_window_exists(pool, page) ? lend_with_window(pool, page)
                                                                 : RP_NO_LOAN;
        }
        if (!rp_chain_offer_blocks(own->chain, sequence->tokens.ids, loans, count)) return;
    }
}

void rp_tiering_offer_checkpoint(rp_engine *engine, const rp_sequence *sequence, int32_t limit) {
    if (!writes_back(sequence)) return;
    const rp_job *job = sequence->job;
    const rp_prefix_match match =
        rp_cache_match(engine->cache, &job->request.tenant, sequence->tokens.ids, limit);
    const rp_state_checkpoint found = rp_cache_find_tiered_checkpoint(&match, limit);
    rp_tiering_offer_window(engine, sequence, found.length);
    uint64_t *loans = found.state ? lend_state(&engine->pages, found.state) : NULL;
    if (loans) rp_chain_offer_checkpoint(job->tiering.chain, found.length / RP_PAGE_TOKENS, loans);
    rp_free(loans);
}

/* The tiers' answer is from the time of the request's arrival, and RAM knows what they got since.
 * Without an answer, they are taken to have all that the sequence starts with. */
void rp_tiering_describe(const rp_sequence *sequence, const rp_prefix_match *match,
                         rp_save_query *query) {
    if (!writes_back(sequence)) return;
    rp_chain *chain = sequence->job->tiering.chain;
    const int32_t stored = rp_chain_find_checkpoint(chain);
    const int32_t offered = rp_cache_find_tiered_checkpoint(match, query->resumed).length;
    query->tiered = stored < 0 ? query->resumed : rp_larger(stored * RP_PAGE_TOKENS, offered);
    const int32_t end = query->last_hit / RP_PAGE_TOKENS;
    const int32_t found = rp_chain_find(chain, query->resumed / RP_PAGE_TOKENS, end);
    if (found > 0 && found < end) query->left_tiers = found * RP_PAGE_TOKENS;
}
