/* cli/options.h: what the command line asked for. Strings point into the arguments. */
#ifndef RP_CLI_OPTIONS_H
#define RP_CLI_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "backend/options.h"
#include "base/error.h"

typedef enum {
    RP_COMMAND_SERVE,
    RP_COMMAND_CHAT,
    RP_COMMAND_RUN,
    RP_COMMAND_PULL,
    RP_COMMAND_BENCH,
    RP_COMMAND_LONG_CONTEXT,
    RP_COMMAND_EVAL,
    RP_COMMAND_CACHE,
    RP_COMMAND_CACHE_CLEAR,
    RP_COMMAND_DEVICES,
    RP_COMMAND_COUNT,
} rp_command;

typedef enum {
    RP_TEST_COLD,
    RP_TEST_CACHED,
    RP_TEST_DECODE,
    RP_TEST_STREAMS,
    RP_TEST_SHARED,
    RP_TEST_COUNT,
} rp_bench_test;

typedef enum { RP_ONLY_ALL, RP_ONLY_PAGES, RP_ONLY_WEIGHTS, RP_ONLY_STALE } rp_cache_part;

typedef enum { RP_DATASET_JSONL, RP_DATASET_SHAREGPT } rp_dataset_format;

typedef enum { RP_EVAL_FORMATS, RP_EVAL_EVICTION, RP_EVAL_RECALL, RP_EVAL_SHIFT } rp_eval_test;

typedef enum {
    RP_EDIT_NONE,
    RP_EDIT_CLOCK,
    RP_EDIT_INSERT,
    RP_EDIT_DELETE,
    RP_EDIT_HALVE,
    RP_EDIT_REPLACE,
    RP_EDIT_REORDER,
    RP_EDIT_ROLLING,
} rp_edit;

typedef struct {
    const char **items;
    size_t count, capacity;
} rp_texts;

/* Keeps the pointer, not a copy. */
rp_status rp_texts_push(rp_texts *texts, const char *text, rp_error *err);

enum { RP_MAX_LIST = 32 };

/* Holds no value twice. */
typedef struct {
    int32_t items[RP_MAX_LIST];
    int32_t count;
} rp_ints;

/* Values for which 0 does not mean "absent". */
typedef struct {
    bool given;
    float value;
} rp_maybe_float;

typedef struct {
    bool given;
    uint64_t value;
} rp_maybe_seed;

typedef struct {
    rp_command command; /* RP_COMMAND_COUNT until one is named */
    bool help, version;
    bool is_text_only;  /* --no-mmproj */
    bool is_literal;    /* the arguments all came after `--` */
    rp_texts arguments; /* the words that are not flags */

    /* The model and the engine. A choice holds a value of the enum that the engine has for it. */
    const char *model; /* NULL: RP_DEFAULT_MODEL */
    const char *model_name, *repository, *speech_model, *draft_model;
    const char *mmproj;
    int32_t image_tokens; /* 0: the default */
    rp_device_id device;
    int32_t task, isa, weight_format, kv_format, reuse;
    int32_t context_size, n_threads, max_batch_tokens, max_sequences; /* 0: the default */
    uint64_t cache_bytes;                                             /* 0: the default */
    int32_t least_run;                                                /* 0: the default */
    int32_t prune;                                                    /* 1 for --overflow prune */
    int32_t kv_budget, draft_tokens, draft_ngram;

    /* The tiers. */
    const char *cache_folder, *cache_url, *cache_password_path;
    uint64_t cache_folder_bytes; /* 0: the default */
    int32_t only;                /* for `cache` */

    /* The server. */
    const char *host;
    rp_texts api_keys, api_key_files, cors_origins;
    uint64_t request_memory; /* 0: the default */
    int32_t port;
    bool allow_shift;

    /* A request. */
    rp_texts files, media, stops;
    int32_t image_detail; /* an rp_detail */
    const char *encoding; /* of the documents; NULL: UTF-8 */
    const char *system, *schema_path;
    int32_t max_tokens, top_k; /* negative: not given */
    rp_maybe_float temperature, top_p, min_p;
    rp_maybe_float repetition_penalty, presence_penalty, frequency_penalty;
    rp_maybe_seed seed;
    bool ignore_end, stats;

    /* The benchmark. */
    rp_texts urls;
    const char *url_key, *save_path;
    rp_ints tests, depths, concurrency;
    int32_t n_questions, n_repeats, n_tokens, timeout;
    int32_t n_cold_repeats; /* 0: as n_repeats */
    bool no_local, json, limits, profile;

    /* Its long-context load, whose sizes are `depths`. */
    rp_texts questions, no_loads;
    const char *dataset_path;
    int32_t n_requests, dataset_format;

    /* The evaluation, which also has `tests`, `files`, `seed` and `json`. `pull` shares
     * `weight_formats`. */
    rp_ints edits, turns, least_runs, weight_formats, kv_formats, kv_budgets;
    int32_t depth, n_scored, n_samples, n_facts;
} rp_options;

#define RP_DEFAULT_MODEL "ibm-granite/granite-3.3-2b-instruct"

static inline const char *rp_options_model(const rp_options *options) {
    return options->model ? options->model : RP_DEFAULT_MODEL;
}

static inline bool rp_ints_has(const rp_ints *list, int32_t value) {
    for (int32_t i = 0; i < list->count; i++) {
        if (list->items[i] == value) return true;
    }
    return false;
}

#endif
