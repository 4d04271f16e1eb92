/* cli/eval/command.c: `reprise eval`. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "cli/commands.h"
#include "cli/eval/eval.h"
#include "cli/input.h"
#include "cli/runtime.h"
#include "cli/terminal.h"

rp_status rp_eval_add_row(rp_eval *eval, rp_eval_row row, rp_error *err) {
    if (!rp_grow(&eval->rows, &eval->capacity, eval->n_rows + 1, sizeof row)) {
        return rp_no_memory(err);
    }
    row.scores = rp_alloc((size_t)eval->corpus.n_samples, sizeof *row.scores);
    if (!row.scores) return rp_no_memory(err);
    eval->rows[eval->n_rows++] = row;
    return RP_OK;
}

static rp_status read_text(const rp_options *options, rp_buffer *text, rp_error *err) {
    for (size_t i = 0; i < options->files.count; i++) {
        RP_TRY(rp_input_add_document(options->files.items[i], text, err));
    }
    if (options->files.count || isatty(STDIN_FILENO)) return RP_OK;
    return rp_input_add_document("-", text, err);
}

static int32_t most_turns(const rp_options *options) {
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
        if (tokens->ids[i] < config->vocabulary_size) continue;
        return rp_fail(err, RP_INVALID, "the tokenizer gives id %d, but the model has %d tokens",
                       tokens->ids[i], config->vocabulary_size);
    }
    return RP_OK;
}

static rp_status check_lengths(const rp_eval *eval, rp_error *err) {
    const rp_corpus *corpus = &eval->corpus;
    const int32_t trained = rp_model_config(eval->model)->context_size;
    const int32_t context = eval->options->context_size ? eval->options->context_size : trained;
    const int32_t longest = rp_corpus_longest(corpus);
    if (corpus->clock.count >= (size_t)corpus->depth / 2) {
        return rp_fail(err, RP_INVALID, "the clock line alone takes %zu tokens; raise --depth",
                       corpus->clock.count);
    }
    if (longest > context) {
        return rp_fail(err, RP_TOO_LONG,
                       "a depth of %d, an insertion and %d scored tokens come to %d, but the "
                       "context is %d; lower --depth or --tokens, or raise --ctx-size",
                       corpus->depth, corpus->n_scored, longest, context);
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

static rp_status open_corpus(rp_eval *eval, const rp_tokenizer *tokenizer, const rp_buffer *text,
                             rp_error *err) {
    const rp_options *options = eval->options;
    const rp_config *config = rp_model_config(eval->model);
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
    return check_lengths(eval, err);
}

static rp_status report(const rp_eval *eval, rp_error *err) {
    rp_buffer text = {0};
    (eval->options->json ? rp_eval_write_json : rp_eval_write_table)(eval, &text);
    const rp_status status = text.failed ? rp_no_memory(err) : RP_OK;
    if (status == RP_OK) rp_terminal_write(stdout, text.data, text.size);
    rp_buffer_free(&text);
    return status;
}

static rp_status run(const rp_options *options, const rp_buffer *text, rp_error *err) {
    rp_runtime runtime;
    rp_status status = rp_runtime_open_model(options, &runtime, err);
    rp_eval eval = {.options = options, .model = runtime.model};
    if (status == RP_OK) status = open_corpus(&eval, runtime.tokenizer, text, err);
    if (status == RP_OK) status = rp_eval_shift(&eval, err);
    if (status == RP_OK) status = report(&eval, err);

    for (size_t i = 0; i < eval.n_rows; i++) rp_free(eval.rows[i].scores);
    rp_free(eval.rows);
    rp_corpus_free(&eval.corpus);
    rp_runtime_close(&runtime);
    return status;
}

rp_exit rp_command_eval(const rp_options *options, rp_error *err) {
    rp_buffer text = {0};
    rp_exit result = rp_exit_for(read_text(options, &text, err));
    if (result == RP_EXIT_OK && text.size == 0) {
        rp_error_set(err, "there is no text; name one with --file, or pipe one in");
        result = RP_EXIT_USAGE;
    }
    if (result == RP_EXIT_OK) result = rp_exit_for(run(options, &text, err));
    rp_buffer_free(&text);
    return result;
}
