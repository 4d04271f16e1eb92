/* The engine's life: its parts are made, its thread starts, and both end. */
#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "base/log.h"
#include "engine/loop.h"
#include "engine/tiering.h"

enum { DEFAULT_SEQUENCES = 64, MAX_PAGES = 1 << 24, NOTES_SHARE = 64, MOST_NOTES = 64 << 20 };

const double rp_latency_bounds[RP_LATENCY_BUCKETS] = {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
                                                      1,     2.5,  5,     10,   30,  120,  600};

int32_t rp_engine_spare_pages(const rp_model *model) {
    return 1 + 2 * rp_runner_state_pages(rp_model_runner(model));
}

/* How the cache's bytes are divided. */
enum { OUTPUTS_SHARE = 16 };

typedef struct {
    uint64_t kv, outputs, notes;
    uint64_t least_cache; /* the smallest size that would do */
} cache_split;

/* The encoder's outputs get room for as many tokens as the pages hold, so a chat that fits the
 * cache keeps them all. They have their own bound, since they must outlast the KV made of them.
 * A model that is also used for text alone gives them no more than a small share. */
static cache_split split_cache(const rp_model *model, const rp_engine_options *options) {
    const rp_config *config = rp_model_config(model);
    const rp_encoder_config *encoders = rp_model_encoders(model)->of;
    const uint64_t most_rows = (uint64_t)rp_larger(encoders[RP_MEDIA_IMAGE].most_tokens,
                                                   encoders[RP_MEDIA_SOUND].most_tokens);
    const uint64_t page_size = rp_runner_page_size(rp_model_runner(model));
    cache_split share = {.kv = options->cache_bytes,
                         .least_cache = (uint64_t)(1 + rp_engine_spare_pages(model)) * page_size};
    if (most_rows == 0 && !options->transcribes) return share;
    share.notes = share.kv / NOTES_SHARE < MOST_NOTES ? share.kv / NOTES_SHARE : MOST_NOTES;
    share.kv -= share.notes;
    if (most_rows > 0) {
        const uint64_t row = (uint64_t)config->spec.hidden_size * sizeof(float);
        const uint64_t piece = most_rows * row + RP_STORE_OVERHEAD;
        const uint64_t for_a_page = RP_PAGE_TOKENS * piece / most_rows + 1;
        share.outputs = share.kv / (page_size + for_a_page) * for_a_page;
        const bool is_integral =
            encoders[RP_MEDIA_IMAGE].is_integral || encoders[RP_MEDIA_SOUND].is_integral;
        if (!is_integral && share.outputs > share.kv / OUTPUTS_SHARE)
            share.outputs = share.kv / OUTPUTS_SHARE;
        if (share.outputs < piece) share.outputs = piece;
        share.kv = share.kv > share.outputs ? share.kv - share.outputs : 0;
        share.least_cache += piece > 2 * for_a_page ? piece : 2 * for_a_page;
    }
    share.least_cache += share.least_cache / (NOTES_SHARE - 1) + 1;
    return share;
}

uint64_t rp_engine_least_cache(const rp_model *model, const rp_engine_options *options) {
    return split_cache(model, options).least_cache;
}

static int32_t count_pages(const rp_runner *runner, uint64_t bytes) {
    const uint64_t fitting = bytes / rp_runner_page_size(runner);
    return fitting < MAX_PAGES ? (int32_t)fitting : MAX_PAGES;
}

/* The longest sequence that so many bytes hold, with pages as the runner has them now. */
static int32_t count_tokens(const rp_model *model, uint64_t bytes) {
    const rp_runner *runner = rp_model_runner(model);
    const rp_window_shape windows = rp_runner_windows(runner);
    const int32_t n_spare =
        rp_engine_spare_pages(model) +
        windows.n_pages * rp_most_window_blocks(windows, rp_runner_max_rows(runner));
    return rp_larger(count_pages(runner, bytes) - n_spare, 0) * RP_PAGE_TOKENS;
}

/* Windows get pages of their own only if that makes room: some of those pages are partly empty. */
static void choose_pages(const rp_engine *engine, uint64_t bytes) {
    rp_runner *runner = rp_model_runner(engine->model);
    const int32_t in_whole_pages = count_tokens(engine->model, bytes);
    if (rp_runner_split_windows(runner).n_tokens >= engine->options.context_size ||
        count_tokens(engine->model, bytes) <= in_whole_pages) {
        rp_runner_join_windows(runner);
    }
}

static rp_status create_pages(rp_engine *engine, rp_error *err) {
    rp_runner *runner = rp_model_runner(engine->model);
    const cache_split share = split_cache(engine->model, &engine->options);
    int32_t *context_size = &engine->options.context_size;
    if (*context_size <= 0) *context_size = rp_model_config(engine->model)->context_size;
    choose_pages(engine, share.kv);
    const int32_t n_pages = count_pages(runner, share.kv);
    const int32_t most = count_tokens(engine->model, share.kv);
    if (most == 0) {
        return rp_fail(err, RP_INVALID,
                       "the cache size is too small: this model needs %lluK or more",
                       (unsigned long long)(share.least_cache + 1023) / 1024);
    }
    if (*context_size > most) {
        rp_log(RP_LOG_WARNING, "the context is %d tokens, not %d: the cache size holds no more",
               most, *context_size);
        *context_size = most;
    }
    engine->counts.kv_bytes_limit = rp_runner_page_size(runner) * (uint64_t)n_pages;
    engine->counts.media_bytes_limit = share.outputs + share.notes;
    engine->published = engine->counts;
    if (share.notes) RP_TRY(rp_store_create(share.notes, &engine->notes, err));
    if (share.outputs)
        RP_TRY(rp_encoding_start(&engine->encoding, engine->model, &engine->monitor, share.outputs,
                                 err));
    RP_TRY(rp_pages_open(&engine->pages, runner, n_pages, err));
    return rp_cache_create(&engine->pages, &engine->cache, err);
}

static rp_token_budget find_budget(const rp_model *model) {
    const rp_row_cost cost = rp_model_row_cost(model);
    const double depth = cost.products / cost.attention;
    return rp_token_budget_make(rp_model_batch_tokens(model),
                                depth < 1     ? 1
                                : depth > 1e9 ? 1000000000
                                              : (int32_t)depth,
                                cost.unshared / cost.products);
}

static rp_status index_tokens(rp_engine *engine, rp_error *err) {
    const rp_config *config = rp_model_config(engine->model);
    int32_t ends[RP_MAX_END_TOKENS + 1] = {engine->options.extra_end_token};
    memcpy(ends + 1, config->end_tokens, (size_t)config->n_end_tokens * sizeof *ends);
    return rp_token_index_create(engine->tokenizer, config->spec.vocabulary_size, ends,
                                 (size_t)config->n_end_tokens + 1, &engine->token_index, err);
}

/* Running sequences' states get half of the pool at most, so that tokens and checkpoints have room.
 */
static int32_t count_seats(const rp_engine *engine) {
    const int32_t asked = engine->options.max_sequences;
    const int32_t count =
        rp_smaller(asked > 0 ? asked : DEFAULT_SEQUENCES, engine->budget.max_tokens);
    const int32_t most = rp_states_capacity(&engine->pages) / 2;
    if (!engine->info.is_recurrent || count <= most) return count;
    if (asked > 0) {
        rp_log(RP_LOG_WARNING,
               "a step has at most %d sequences, not %d: the cache size holds no more of their "
               "recurrent states",
               most, count);
    }
    return most;
}

static rp_status create_batch(rp_engine *engine, rp_error *err) {
    engine->running.n_seats = engine->options.max_sequences = count_seats(engine);
    const size_t n_seats = (size_t)engine->running.n_seats;
    const size_t n_saves = engine->info.is_recurrent ? (size_t)engine->budget.max_tokens : 0;
    engine->running.items = rp_alloc(n_seats, sizeof *engine->running.items);
    engine->batch = rp_alloc(n_seats, sizeof *engine->batch);
    engine->items = rp_alloc(n_seats, sizeof *engine->items);
    engine->demands = rp_alloc(n_seats, sizeof *engine->demands);
    engine->drafts = rp_alloc(n_seats, sizeof *engine->drafts);
    engine->n_accepted = rp_alloc(n_seats, sizeof *engine->n_accepted);
    engine->saves = rp_alloc(n_saves, sizeof *engine->saves);
    engine->saved = rp_alloc(n_saves, sizeof *engine->saved);
    const bool fits = engine->running.items && engine->batch && engine->items && engine->demands &&
                      engine->drafts && engine->n_accepted && engine->saves && engine->saved;
    return fits ? RP_OK : rp_no_memory(err);
}

static rp_status create_parts(rp_engine *engine, rp_error *err) {
    const rp_config *config = rp_model_config(engine->model);
    const rp_runner *runner = rp_model_runner(engine->model);
    engine->info.encoders = *rp_model_encoders(engine->model);
    engine->info.is_recurrent = rp_runner_state_pages(runner) > 0;
    if (engine->info.is_recurrent && engine->options.kv_budget > 0) {
        return rp_fail(err, RP_UNSUPPORTED, RP_CANNOT_EVICT);
    }
    RP_TRY(create_pages(engine, err));
    engine->info.has_checkpoints = engine->info.is_recurrent || rp_has_windows(&engine->pages);
    RP_TRY(rp_tiering_start(engine, err));
    RP_TRY(index_tokens(engine, err));
    engine->info.context_size = engine->options.context_size;
    engine->info.vocabulary_size = config->spec.vocabulary_size;
    rp_digest_hex(rp_model_fingerprint(engine->model), engine->info.fingerprint);
    engine->budget = find_budget(engine->model);
    RP_TRY(create_batch(engine, err));
    RP_TRY(rp_picker_open(&engine->picker, engine->model, err));
    engine->drafting =
        (rp_drafting){engine->model, &engine->running, &engine->budget, engine->picker.spaces[0],
                      .model = engine->options.draft_model};
    rp_drafting_start(&engine->drafting);
    return RP_OK;
}

static void destroy(rp_engine *engine) {
    rp_tiering_stop(engine);
    rp_encoding_stop(&engine->encoding);
    rp_store_free(&engine->notes);
    rp_cache_free(&engine->cache);
    rp_pages_free(&engine->pages);
    rp_runner_join_windows(rp_model_runner(engine->model)); /* for the model's next user */
    rp_picker_close(&engine->picker);
    rp_token_index_free(&engine->token_index);
    rp_buffer_free(&engine->text);
    rp_free(engine->running.items);
    rp_free(engine->batch);
    rp_free(engine->items);
    rp_free(engine->demands);
    rp_free(engine->drafts);
    rp_free(engine->n_accepted);
    rp_free(engine->saves);
    rp_free(engine->saved);
    pthread_cond_destroy(&engine->monitor.news_taken);
    pthread_cond_destroy(&engine->monitor.news_came);
    pthread_mutex_destroy(&engine->monitor.lock);
    rp_free(engine);
}

rp_status rp_engine_start(rp_model *model, const struct rp_tokenizer *tokenizer,
                          const rp_engine_options *options, rp_engine **out, rp_error *err) {
    *out = NULL;
    rp_engine *engine = rp_alloc(1, sizeof *engine);
    if (!engine) return rp_no_memory(err);
    engine->model = model;
    engine->tokenizer = tokenizer;
    engine->options = *options;
    engine->epoch = 1;
    pthread_mutex_init(&engine->monitor.lock, NULL);
    pthread_cond_init(&engine->monitor.news_came, NULL);
    pthread_cond_init(&engine->monitor.news_taken, NULL);
    rp_status status = create_parts(engine, err);
    const int code =
        status == RP_OK ? pthread_create(&engine->thread, NULL, rp_engine_loop, engine) : 0;
    if (code != 0) status = rp_fail(err, RP_NO_MEMORY, "cannot start a thread: %s", strerror(code));
    if (status != RP_OK) {
        destroy(engine);
        return status;
    }
    *out = engine;
    return RP_OK;
}

void rp_engine_shutdown(rp_engine *engine) {
    pthread_mutex_lock(&engine->monitor.lock);
    engine->stopping = true;
    rp_monitor_wake(&engine->monitor);
    while (!engine->stopped) pthread_cond_wait(&engine->monitor.news_taken, &engine->monitor.lock);
    pthread_mutex_unlock(&engine->monitor.lock);
}

void rp_engine_free(rp_engine **engine) {
    if (!*engine) return;
    rp_engine_shutdown(*engine);
    pthread_join((*engine)->thread, NULL);
    destroy(*engine);
    *engine = NULL;
}

const rp_engine_info *rp_engine_describe(const rp_engine *engine) {
    return &engine->info;
}

const char *rp_engine_fault(const rp_engine *engine) {
    return rp_model_fault(engine->model);
}

rp_request rp_engine_default_request(const rp_engine *engine) {
    const rp_generation_config *defaults = &rp_model_config(engine->model)->generation;
    return (rp_request){
        .max_tokens = -1,
        .n_choices = 1,
        .sampling = {.repetition_penalty = defaults->repetition_penalty,
                     .temperature = defaults->temperature,
                     .top_k = defaults->top_k,
                     .top_p = defaults->top_p,
                     .min_p = defaults->min_p},
        .n_logprobs = -1,
        .prompt_logprobs_from = -1,
        .reuse = engine->options.reuse,
        .least_run =
            engine->options.least_run > 0 ? engine->options.least_run : RP_DEFAULT_LEAST_RUN,
        .draft_tokens = engine->options.draft_tokens,
        .draft_ngram = engine->options.draft_ngram,
        .kv_budget = engine->options.kv_budget,
    };
}
