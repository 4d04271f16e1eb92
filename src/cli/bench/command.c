/* cli/bench/command.c: `reprise bench`. */
#include <curl/curl.h>
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "cli/bench/bench.h"
#include "cli/commands.h"
#include "cli/hub.h"
#include "cli/input.h"
#include "cli/machine.h"
#include "cli/terminal.h"
#include "server/server.h"

enum { DEFAULT_STREAMS = 8, DEFAULT_QUESTIONS = 10 };

/* The local engine is served on a free loopback port, so that it pays for HTTP as the others do. */
typedef struct {
    rp_runtime runtime;
    rp_server *server;
    char key[40]; /* keeps other users of the machine out */
    const char *keys[1];
} local_target;

static bool is_wanted(const rp_options *options, rp_bench_test test) {
    const bool streams = options->concurrency.count > 0, shared = options->n_questions > 0;
    if (rp_ints_has(&options->tests, (int32_t)test)) return true;
    if (test == RP_TEST_STREAMS) return streams;
    if (test == RP_TEST_SHARED) return shared;
    return options->tests.count == 0 && !streams && !shared;
}

static void add_rows(rp_bench *bench, rp_bench_test test, int32_t depth) {
    const rp_options *options = bench->options;
    const int32_t n_questions = options->n_questions ? options->n_questions : DEFAULT_QUESTIONS;
    bench->rows[bench->n_rows++] =
        (rp_bench_row){test, depth, test == RP_TEST_SHARED ? n_questions : 1};
    if (test != RP_TEST_STREAMS) return;
    const rp_ints counts =
        options->concurrency.count ? options->concurrency : (rp_ints){{DEFAULT_STREAMS}, 1};
    for (int32_t i = 0; i < counts.count; i++) {
        if (counts.items[i] == 1) continue;
        bench->rows[bench->n_rows++] = (rp_bench_row){test, depth, counts.items[i]};
    }
}

/* Makes the rows, and the targets that are URLs. A mistake in those is RP_INVALID. */
static rp_status plan(rp_bench *bench, rp_error *err) {
    const rp_options *options = bench->options;
    const size_t n_local = !options->no_local, n_targets = n_local + options->urls.count;
    bench->rows = rp_alloc((size_t)options->depths.count * (RP_TEST_COUNT + RP_MAX_LIST),
                           sizeof *bench->rows);
    bench->targets = rp_alloc(n_targets, sizeof *bench->targets);
    if (!bench->rows || !bench->targets) return rp_no_memory(err);
    bench->n_targets = n_targets;
    for (rp_bench_test test = 0; test < RP_TEST_COUNT; test++) {
        for (int32_t i = 0; i < options->depths.count && is_wanted(options, test); i++) {
            add_rows(bench, test, options->depths.items[i]);
        }
    }
    bench->samples =
        rp_alloc(bench->n_rows * n_targets * (size_t)options->n_repeats, sizeof *bench->samples);
    if (!bench->samples) return rp_no_memory(err);

    for (size_t i = 0; i < options->urls.count; i++) {
        rp_target *target = &bench->targets[n_local + i];
        const rp_status status = rp_target_parse(options->urls.items[i], target, err);
        if (status != RP_OK) return rp_error_context(err, status, "--url");
        target->key = options->url_key;
        target->timeout = options->timeout;
    }
    return RP_OK;
}

static int32_t deepest(const rp_options *options) {
    int32_t depth = 0;
    for (int32_t i = 0; i < options->depths.count; i++) {
        if (options->depths.items[i] > depth) depth = options->depths.items[i];
    }
    return depth;
}

static rp_status start_local(rp_bench *bench, local_target *local, rp_error *err) {
    /* Past its trained length a model's words mean nothing, but its speed does. */
    rp_options options = *bench->options;
    if (!options.context_size) {
        options.context_size = deepest(&options) + RP_QUESTION_TOKENS + options.n_tokens + 1;
    }
    RP_TRY(rp_runtime_open(&options, &local->runtime, err));
    bench->local = &local->runtime;

    snprintf(local->key, sizeof local->key, "%016" PRIx64 "%016" PRIx64, rp_random(), rp_random());
    local->keys[0] = local->key;
    const rp_server_options server = {
        .engine = local->runtime.engine,
        .tokenizer = local->runtime.tokenizer,
        .chat = local->runtime.chat,
        .model_name = rp_options_model(&options),
        .host = "127.0.0.1",
        .api_keys = local->keys,
        .n_api_keys = 1,
    };
    RP_TRY(rp_server_start(&server, &local->server, err));

    rp_target *target = &bench->targets[0];
    RP_TRY(rp_target_parse(rp_server_url(local->server), target, err));
    snprintf(target->name, sizeof target->name, "reprise");
    target->key = local->key;
    target->timeout = options.timeout;
    return rp_target_connect(target, server.model_name, NULL, err);
}

/* Without the local engine, a model is read only for its tokenizer, and only if it matters. */
static rp_status open_prompts(const rp_bench *bench, const rp_buffer *text, rp_prompts *out,
                              rp_error *err) {
    const rp_options *options = bench->options;
    if (bench->local) return rp_prompts_open(bench->local->tokenizer, text, bench->seed, out, err);
    rp_tokenizer *tokenizer = NULL;
    if (options->model || text->size) {
        const rp_hub_options hub = {.cache_folder = options->repository};
        rp_path folder;
        RP_TRY(rp_hub_resolve(rp_options_model(options), &hub, &folder, err));
        RP_TRY(rp_tokenizer_open(folder.text, &tokenizer, err));
    }
    const rp_status status = rp_prompts_open(tokenizer, text, bench->seed, out, err);
    rp_tokenizer_free(&tokenizer);
    return status;
}

static rp_status read_text(const rp_options *options, rp_buffer *text, rp_error *err) {
    for (size_t i = 0; i < options->files.count; i++) {
        RP_TRY(rp_input_add_document(options->files.items[i], text, err));
    }
    if (options->files.count && !text->size) return rp_fail(err, RP_INVALID, "--file is empty");
    return RP_OK;
}

static rp_status report(const rp_bench *bench, rp_error *err) {
    rp_buffer text = {0};
    (bench->options->json ? rp_bench_write_json : rp_bench_write_table)(bench, &text);
    const bool failed = text.failed;
    if (!failed) rp_terminal_write(stdout, text.data, text.size); /* parts come from servers */
    fflush(stdout);
    rp_buffer_free(&text);
    if (failed) return rp_no_memory(err);

    size_t n_missing = 0;
    for (size_t row = 0; row < bench->n_rows; row++) {
        for (size_t target = 0; target < bench->n_targets; target++) {
            n_missing += !rp_sample_best(bench->rows[row].test, rp_bench_cell(bench, row, target),
                                         (size_t)bench->options->n_repeats);
        }
    }
    if (n_missing == 0) return RP_OK;
    return rp_fail(err, RP_IO, "%zu of %zu figures could not be measured; the report says why",
                   n_missing, bench->n_rows * bench->n_targets);
}

static rp_status run(rp_bench *bench, rp_error *err) {
    const rp_options *options = bench->options;
    local_target local = {0};
    rp_buffer text = {0};
    rp_prompts prompts = {0};
    rp_status status = read_text(options, &text, err);
    for (size_t i = !options->no_local; status == RP_OK && i < bench->n_targets; i++) {
        status = rp_target_connect(&bench->targets[i], options->model_name,
                                   rp_options_model(options), err);
    }
    if (status == RP_OK && !options->no_local) status = start_local(bench, &local, err);
    if (status == RP_OK) status = open_prompts(bench, &text, &prompts, err);
    if (status == RP_OK && text.size && prompts.text.count < (size_t)deepest(options)) {
        rp_log(RP_LOG_WARNING, "the text has only %zu tokens, so it repeats", prompts.text.count);
    }
    if (status == RP_OK) status = rp_bench_measure(bench, &prompts, err);
    if (status == RP_OK) status = report(bench, err);

    for (size_t i = 0; i < bench->n_targets; i++) rp_target_close(&bench->targets[i]);
    if (local.server) rp_server_stop(&local.server);
    rp_runtime_close(&local.runtime);
    bench->local = NULL;
    rp_prompts_free(&prompts);
    rp_buffer_free(&text);
    return status;
}

rp_exit rp_command_bench(const rp_options *options, rp_error *err) {
    signal(SIGPIPE, SIG_IGN);
    rp_raise_file_limit();
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        return rp_exit_for(rp_fail(err, RP_IO, "libcurl cannot start"));
    }
    rp_bench bench = {
        .options = options,
        .seed = options->seed.given ? options->seed.value : rp_random() % 1000000000,
    };
    rp_machine_cpu_name("", bench.cpu, sizeof bench.cpu);
    const rp_status status = plan(&bench, err);
    rp_exit result = status == RP_INVALID ? RP_EXIT_USAGE : rp_exit_for(status);
    if (result == RP_EXIT_OK) result = rp_exit_for(run(&bench, err));
    rp_free(bench.samples);
    rp_free(bench.targets);
    rp_free(bench.rows);
    curl_global_cleanup();
    return result;
}
