/* tools/eval/command.c: `reprise eval`. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "base/encoding.h"
#include "cache/eviction.h"
#include "cli/documents.h"
#include "cli/input.h"
#include "cli/runtime.h"
#include "terminal/terminal.h"
#include "tools/book.h"
#include "tools/commands.h"
#include "tools/eval/eval.h"

static void fill_list(rp_ints *list, const int32_t *all, size_t count) {
    if (list->count > 0) return;
    memcpy(list->items, all, count * sizeof *all);
    list->count = (int32_t)count;
}

static rp_status fill_budgets(rp_options *options, rp_error *err) {
    const rp_ints given = options->kv_budgets;
    rp_ints *budgets = &options->kv_budgets;
    budgets->count = 0;
    for (int32_t i = 0; i < given.count; i++) {
        const rp_status status = rp_eviction_check(given.items[i], err);
        RP_TRY(rp_error_context(err, status, "--kv-budget"));
        if (given.items[i] > 0) budgets->items[budgets->count++] = given.items[i];
    }
    if (given.count > 0) return RP_OK;
    for (int32_t part = 2; part <= 4 && options->depth / part >= RP_EVICTION_LEAST_BUDGET;
         part *= 2) {
        budgets->items[budgets->count++] = options->depth / part;
    }
    if (budgets->count > 0 || !rp_ints_has(&options->tests, RP_EVAL_EVICTION)) return RP_OK;
    return rp_fail(
        err, RP_INVALID,
        "half of the depth is below the least budget of %d; raise --depth, or give --kv-budget",
        RP_EVICTION_LEAST_BUDGET);
}

/* Budgets come first, since only a test that was asked for by name must have one. */
static rp_status fill_lists(rp_options *options, rp_error *err) {
    static const int32_t tests[] = {RP_EVAL_FORMATS, RP_EVAL_EVICTION, RP_EVAL_RECALL,
                                    RP_EVAL_SHIFT};
    static const int32_t weights[] = {RP_WEIGHTS_AUTO, RP_WEIGHTS_INT8, RP_WEIGHTS_INT4,
                                      RP_WEIGHTS_F16};
    static const int32_t kvs[] = {RP_KV_U8, RP_KV_F16};
    RP_TRY(fill_budgets(options, err));
    fill_list(&options->tests, tests, RP_COUNT(tests));
    fill_list(&options->weight_formats, weights, RP_COUNT(weights));
    fill_list(&options->kv_formats, kvs, RP_COUNT(kvs));
    options->weight_format = options->weight_formats.items[0];
    options->kv_format = options->kv_formats.items[0];
    return RP_OK;
}

static rp_status read_text(const rp_options *options, rp_buffer *text, rp_error *err) {
    rp_documents documents = {0};
    rp_status status = rp_documents_add_files(&documents, options, err);
    if (status == RP_OK) status = rp_documents_add_piped(&documents, options, err);
    if (status == RP_OK) status = rp_documents_join(&documents, text, err);
    rp_documents_free(&documents);
    if (status != RP_OK || text->size > 0 || !isatty(STDIN_FILENO)) return status;
    fputs("The text is Don Quixote; name your own with --file.\n", stderr);
    RP_TRY(rp_text_decode((const char *)rp_book, rp_book_size, NULL, text, err));
    rp_input_trim(text);
    rp_buffer_text(text, "\n\n"); /* as after a file, so that the samples are the same */
    return text->failed ? rp_no_memory(err) : RP_OK;
}

static int32_t most_turns(const rp_options *options) {
    if (!rp_ints_has(&options->tests, RP_EVAL_SHIFT)) return 0;
    if (!rp_ints_has(&options->edits, RP_EDIT_ROLLING)) return 0;
    int32_t most = 0;
    for (int32_t i = 0; i < options->turns.count; i++) {
        if (options->turns.items[i] > most) most = options->turns.items[i];
    }
    return most;
}

static rp_status encode_line(const rp_tokenizer *tokenizer, const char *line, rp_tokens *out,
                             rp_error *err) {
    return rp_tokenizer_encode(tokenizer, line, strlen(line), NULL, true, out, err);
}

static rp_status check_ids(const rp_tokens *tokens, const rp_config *config, rp_error *err) {
    for (size_t i = 0; i < tokens->count; i++) {
        if (tokens->ids[i] < config->spec.vocabulary_size) continue;
        return rp_fail(err, RP_INVALID, "the tokenizer gives id %d, but the model has %d tokens",
                       tokens->ids[i], config->spec.vocabulary_size);
    }
    return RP_OK;
}

static rp_status check_lengths(const rp_eval *eval, rp_error *err) {
    const rp_corpus *corpus = &eval->corpus;
    const int32_t trained = rp_eval_config(eval)->context_size;
    const int32_t context = eval->options->context_size ? eval->options->context_size : trained;
    const int32_t edited = rp_eval_runs(eval, RP_EVAL_SHIFT) ? rp_corpus_longest(corpus) : 0;
    const int32_t plain = rp_eval_settings_longest(eval), longest = edited > plain ? edited : plain;
    if (longest > context) {
        const bool scored = edited > plain || plain - corpus->depth > eval->facts.longest_exchange;
        return rp_fail(
            err, RP_TOO_LONG,
            "a depth of %d%s and %s come to %d, but the context is %d; lower --depth%s, or "
            "raise --ctx-size",
            corpus->depth, edited > plain ? ", an insertion" : "",
            scored ? "the scored tokens" : "a question", longest, context,
            scored ? " or --tokens" : "");
    }
    if ((int64_t)corpus->text.count < rp_corpus_tokens_needed(corpus)) {
        return rp_fail(err, RP_INVALID,
                       "the text has %zu tokens, but %" PRId64 " are needed; give a longer one, or "
                       "lower --depth, --tokens%s",
                       corpus->text.count, rp_corpus_tokens_needed(corpus),
                       corpus->most_turns > 1 ? ", --samples or --turns" : " or --samples");
    }
    if (longest > trained) {
        rp_log(RP_LOG_WARNING, "%d tokens are beyond the %d that the model was trained for",
               longest, trained);
    }
    return RP_OK;
}

static rp_status open_corpus(rp_eval *eval, const rp_buffer *text, rp_error *err) {
    const rp_tokenizer *tokenizer = eval->service->tokenizer;
    const rp_options *options = eval->options;
    const rp_config *config = rp_eval_config(eval);
    rp_corpus *corpus = &eval->corpus;
    *corpus = (rp_corpus){
        .depth = options->depth,
        .n_scored = options->n_scored,
        .n_samples = options->n_samples,
        .most_turns = most_turns(options),
        .seed = options->seed.value,
    };
    RP_TRY(encode_line(tokenizer, "Current time: 09:41:07\n\n", &corpus->clock, err));
    RP_TRY(encode_line(tokenizer, "Current time: 14:26:53\n\n", &corpus->later_clock, err));
    RP_TRY(rp_tokenizer_encode(tokenizer, text->data, text->size, NULL, false, &corpus->text, err));
    RP_TRY(check_ids(&corpus->clock, config, err));
    RP_TRY(check_ids(&corpus->later_clock, config, err));
    RP_TRY(check_ids(&corpus->text, config, err));
    if (corpus->clock.count >= (size_t)corpus->depth / 2) {
        return rp_fail(err, RP_INVALID, "the clock line alone takes %zu tokens; raise --depth",
                       corpus->clock.count);
    }
    if (rp_eval_runs(eval, RP_EVAL_RECALL)) {
        const int32_t n_facts =
            options->n_facts ? options->n_facts : rp_smaller(8, corpus->depth / 32);
        RP_TRY(rp_facts_create(corpus, tokenizer, n_facts, &eval->facts, err));
    }
    for (int32_t i = 0; i < eval->facts.count; i++) {
        RP_TRY(check_ids(&eval->facts.items[i].statement, config, err));
        RP_TRY(check_ids(&eval->facts.items[i].exchange, config, err));
    }
    return check_lengths(eval, err);
}

static rp_status report(const rp_eval *eval, rp_error *err) {
    rp_buffer text = {0};
    (eval->options->json ? rp_eval_write_json : rp_eval_write_tables)(eval, &text);
    const rp_status status = text.failed ? rp_no_memory(err) : RP_OK;
    if (status == RP_OK) rp_terminal_write(stdout, text.data, text.size);
    rp_buffer_free(&text);
    return status;
}

static rp_status measure(rp_eval *eval, rp_error *err) {
    const bool shift = rp_eval_runs(eval, RP_EVAL_SHIFT);
    if (eval->options->tests.count > shift) RP_TRY(rp_eval_settings(eval, err));
    return shift ? rp_eval_shift(eval, err) : RP_OK;
}

/* What `auto` comes to is known once the model is loaded, and may be in the list already. */
static void settle_first_format(rp_options *options, rp_weight_format in_use) {
    const rp_ints given = options->weight_formats;
    rp_ints *formats = &options->weight_formats;
    options->weight_format = (int32_t)in_use;
    *formats = (rp_ints){{options->weight_format}, 1};
    for (int32_t i = 1; i < given.count; i++) {
        if (given.items[i] != (int32_t)in_use) formats->items[formats->count++] = given.items[i];
    }
}

/* A recurrent model can neither shift nor evict. Only a test that was named is refused. */
static rp_status fit_to_recurrence(const rp_options *given, rp_options *options, rp_error *err) {
    const char *named = rp_ints_has(&given->tests, RP_EVAL_SHIFT)              ? "--tests shift"
                        : rp_ints_has(&given->tests, RP_EVAL_EVICTION)         ? "--tests eviction"
                        : given->kv_budgets.count && options->kv_budgets.count ? "--kv-budget"
                                                                               : NULL;
    if (named) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "%s: this model has recurrent layers, whose tokens can be neither shifted "
                       "nor evicted; measure it with --tests formats,recall and no budget",
                       named);
    }
    if (given->tests.count == 0) options->tests = (rp_ints){{RP_EVAL_FORMATS, RP_EVAL_RECALL}, 2};
    options->kv_budgets.count = 0;
    return RP_OK;
}

/* `options` are those given, with every list filled in. */
static rp_status run(const rp_options *given, rp_options *options, const rp_buffer *text,
                     rp_error *err) {
    rp_runtime runtime;
    rp_status status = rp_runtime_open_model(options, &runtime, err);
    if (status == RP_OK) settle_first_format(options, runtime.backend.weight_format);
    if (status == RP_OK && rp_runner_state_pages(rp_model_runner(runtime.service.model)) > 0)
        status = fit_to_recurrence(given, options, err);
    rp_eval eval = {.options = options, .service = &runtime.service};
    if (status == RP_OK) status = open_corpus(&eval, text, err);
    if (status == RP_OK) status = measure(&eval, err);
    if (status == RP_OK) status = report(&eval, err);

    for (size_t i = 0; i < eval.n_settings; i++) {
        rp_free(eval.settings[i].scores);
        rp_free(eval.settings[i].answers);
    }
    for (size_t i = 0; i < eval.n_shifts; i++) rp_free(eval.shifts[i].scores);
    rp_free(eval.settings);
    rp_free(eval.shifts);
    rp_facts_free(&eval.facts);
    rp_corpus_free(&eval.corpus);
    rp_runtime_close(&runtime);
    return status;
}

rp_exit rp_command_eval(const rp_options *options, rp_error *err) {
    rp_options filled = *options;
    if (fill_lists(&filled, err) != RP_OK) return RP_EXIT_USAGE;
    rp_buffer text = {0};
    rp_exit result = rp_exit_for(read_text(options, &text, err));
    if (result == RP_EXIT_OK && text.size == 0) {
        rp_error_set(err, "there is no text; name one with --file, or pipe one in");
        result = RP_EXIT_USAGE;
    }
    if (result == RP_EXIT_OK) result = rp_exit_for(run(options, &filled, &text, err));
    rp_buffer_free(&text);
    return result;
}
