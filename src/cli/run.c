/* cli/run.c: `reprise run`. */
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/dialogue.h"
#include "cli/input.h"
#include "cli/interrupt.h"

/* Documents come first, so that other questions on them share a prefix. With --file, or with media
 * and a prompt, standard input is left alone: it may be what a shell's loop is reading. */
static rp_status read_message(const rp_options *options, rp_buffer *message, rp_error *err) {
    const rp_texts *words = &options->arguments;
    const bool dash = words->count == 1 && strcmp(words->items[0], "-") == 0;
    for (size_t i = 0; i < options->files.count; i++) {
        RP_TRY(rp_input_add_document(options->files.items[i], message, err));
    }
    const bool is_complete =
        options->files.count > 0 || (options->media.count > 0 && words->count > 0);
    if (dash || (!is_complete && !isatty(STDIN_FILENO))) {
        RP_TRY(rp_input_add_document("-", message, err));
    }
    if (dash || words->count == 0) {
        rp_input_trim(message);
        return RP_OK;
    }
    for (size_t i = 0; i < words->count; i++) {
        if (i) rp_buffer_byte(message, ' ');
        const char *word = words->items[i];
        RP_TRY(rp_input_clean(word, strlen(word), "the prompt", message, err));
    }
    return RP_OK;
}

static rp_status read_schema(const char *path, rp_grammar **out, rp_error *err) {
    rp_buffer text = {0};
    rp_json *schema = NULL;
    rp_grammar_builder *builder = NULL;
    rp_grammar_part reply;
    rp_status status = rp_input_read(path, &text, err);
    if (status == RP_OK) {
        status = rp_json_parse(rp_buffer_string(&text), text.size, RP_JSON_REQUEST, &schema, err);
    }
    if (status == RP_OK) status = rp_grammar_builder_create(&builder, err);
    if (status == RP_OK) {
        const unsigned flags = RP_SCHEMA_STRICT | RP_SCHEMA_LEADING_SPACE;
        status = rp_grammar_json(builder, schema, flags, &reply, err);
    }
    if (status == RP_OK) status = rp_grammar_finish(builder, reply, out, err);
    rp_grammar_builder_free(&builder);
    rp_json_free(&schema);
    rp_buffer_free(&text);
    return rp_error_context(err, status, "--json-schema");
}

static rp_exit answer(const rp_options *options, rp_user_message message, rp_error *err) {
    rp_grammar *grammar = NULL;
    if (options->schema_path) {
        const rp_status status = read_schema(options->schema_path, &grammar, err);
        if (status != RP_OK) return rp_exit_for(status);
    }
    rp_runtime runtime;
    rp_dialogue dialogue = {.options = options, .runtime = &runtime, .grammar = grammar};
    rp_turn turn = {0};
    rp_status status = rp_runtime_open(options, &runtime, err);
    if (status == RP_OK) status = rp_attachments_check(message.media, &runtime, err);
    if (status == RP_OK) status = rp_interrupt_catch(err);
    if (status == RP_OK) {
        rp_runtime_check_context(&runtime);
        status = rp_dialogue_ask(&dialogue, message, &turn, err);
    }
    rp_dialogue_clear(&dialogue);
    rp_runtime_close(&runtime);
    rp_grammar_free(&grammar);
    return turn.interrupted ? RP_EXIT_INTERRUPTED : rp_exit_for(status);
}

rp_exit rp_command_run(const rp_options *options, rp_error *err) {
    if (rp_dialogue_check_flags(options, err) != RP_OK) return RP_EXIT_USAGE;
    rp_buffer message = {0};
    rp_attachments media = {0};
    rp_status status = RP_OK;
    for (size_t i = 0; status == RP_OK && i < options->media.count; i++) {
        status = rp_attachments_add(&media, options->media.items[i], err);
    }
    if (status == RP_OK) status = read_message(options, &message, err);
    rp_exit result = rp_exit_for(status);
    if (result == RP_EXIT_OK && message.size == 0 && media.count == 0) {
        rp_error_set(err, "there is no prompt; give one as an argument, with --file, or by a pipe");
        result = RP_EXIT_USAGE;
    }
    if (result == RP_EXIT_OK) result = answer(options, (rp_user_message){&media, &message}, err);
    rp_attachments_truncate(&media, 0);
    rp_buffer_free(&message);
    return result;
}
