/* cli/run.c: `reprise run`. */
#include <string.h>

#include "cli/commands.h"
#include "cli/dialogue.h"
#include "cli/input.h"
#include "cli/prompt_words.h"
#include "cli/runtime.h"
#include "grammar/unwrap.h"
#include "terminal/interrupt.h"

/* Documents come first, so that other questions on them share a prefix. */
static rp_status read_message(const rp_options *options, rp_user_message *out, rp_error *err) {
    const rp_texts *words = &options->arguments;
    for (size_t i = 0; i < options->media.count; i++) {
        RP_TRY(rp_attachments_add(&out->media, options->media.items[i], err));
    }
    RP_TRY(rp_documents_add_files(&out->documents, options, err));
    if (words->count == 1 && strcmp(words->items[0], "-") == 0) {
        return rp_documents_add(&out->documents, "-", options->encoding, err);
    }
    RP_TRY(rp_prompt_words_join(options, &out->text, err));
    return rp_documents_add_piped(&out->documents, options, err);
}

/* A failure here is a mistake on the command line. */
static rp_status check_message(const rp_options *options, const rp_user_message *message,
                               rp_error *err) {
    const bool has_files = options->files.count > 0 || options->media.count > 0;
    /* In `git diff | reprise run what changed in main.c`, the name refers to the piped text. */
    if (!has_files && message->documents.count > 0) return RP_OK;
    if (has_files || message->text.size > 0) return rp_prompt_words_refuse_file(options, err);
    return rp_fail(err, RP_INVALID,
                   "there is no prompt; give one as an argument, with --file, or by a pipe");
}

static rp_status read_schema(const char *path, rp_grammar **out, rp_error *err) {
    rp_buffer text = {0};
    rp_json *file = NULL;
    rp_grammar_builder *builder = NULL;
    rp_grammar_part reply;
    rp_status status = rp_input_read(path, &text, err);
    rp_input_trim(&text);
    if (status == RP_OK && text.size == 0) {
        status = rp_fail(err, RP_INVALID, "%s is empty", rp_input_name(path));
    }
    if (status == RP_OK) {
        status = rp_json_parse(rp_buffer_string(&text), text.size, RP_JSON_REQUEST, &file, err);
    }
    const rp_json *schema = file;
    if (status == RP_OK) status = rp_schema_unwrap(&schema, NULL, err);
    if (status == RP_OK) status = rp_grammar_builder_create(&builder, err);
    if (status == RP_OK) {
        const unsigned flags = RP_SCHEMA_STRICT | RP_SCHEMA_LEADING_SPACE;
        status = rp_grammar_json(builder, schema, flags, &reply, err);
    }
    if (status == RP_OK) status = rp_grammar_finish(builder, reply, out, err);
    rp_grammar_builder_free(&builder);
    rp_json_free(&file);
    rp_buffer_free(&text);
    return rp_error_context(err, status, "--json-schema");
}

static rp_exit answer(const rp_options *options, rp_user_message *message, rp_error *err) {
    rp_grammar *grammar = NULL;
    if (options->schema_path) {
        const rp_status status = read_schema(options->schema_path, &grammar, err);
        if (status != RP_OK) return rp_exit_for(status);
    }
    rp_runtime runtime;
    rp_dialogue dialogue = {.options = options, .service = &runtime.service, .grammar = grammar};
    rp_turn turn = {0};
    rp_status status = rp_runtime_open(options, &runtime, err);
    if (status == RP_OK) status = rp_attachments_check(&message->media, &runtime.service, err);
    if (status == RP_OK) status = rp_interrupt_catch(err);
    if (status == RP_OK) {
        rp_runtime_check_context(&runtime);
        status = rp_dialogue_ask(&dialogue, message, &turn, err);
    }
    rp_history_free(&dialogue.history);
    rp_runtime_close(&runtime);
    rp_grammar_free(&grammar);
    return turn.interrupted ? RP_EXIT_INTERRUPTED : rp_exit_for(status);
}

rp_exit rp_command_run(const rp_options *options, rp_error *err) {
    if (rp_dialogue_check_flags(options, err) != RP_OK) return RP_EXIT_USAGE;
    if (rp_prompt_words_refuse_model(options, err) != RP_OK) return RP_EXIT_USAGE;
    rp_user_message message = {0};
    rp_exit result = rp_exit_for(read_message(options, &message, err));
    if (result == RP_EXIT_OK) {
        const bool is_usable = check_message(options, &message, err) == RP_OK;
        result = is_usable ? answer(options, &message, err) : RP_EXIT_USAGE;
    }
    rp_user_message_free(&message);
    return result;
}
