/* Renders conversations for the Python tests, with the model in the folder argv[1]. Each line of
 * input is a chat request; each line of output is the prompt, or {"status", "error"}.
 * A request with a "context_size" is pruned to that. */
#include <stdio.h>

#include "chat/message_json.h"
#include "chat/prune.h"
#include "support/lines.h"

static void write_numbers(rp_writer *writer, const char *key, const int32_t *numbers,
                          size_t count) {
    rp_write_array(writer, key);
    for (size_t i = 0; i < count; i++) rp_write_int(writer, NULL, numbers[i]);
    rp_write_array_end(writer);
}

static void write_format(rp_writer *writer, const rp_prompt *prompt) {
    static const char *const syntaxes[] = {"tagged", "bare", "array", "named", "xml", "python"};
    static const char *const states[] = {"unsaid", "open", "closed"};
    const rp_chat_format *format = prompt->format;
    rp_write_text(writer, "calls", format->generic ? "generic" : syntaxes[format->syntax]);
    rp_write_text(writer, "thinking",
                  format->markers[RP_THINK_OPEN].text ? states[prompt->thinking] : NULL);
}

static rp_status render(const void *context, const rp_json *request, rp_writer *writer,
                        rp_error *err) {
    const rp_chat *chat = context;
    rp_message_list messages;
    rp_conversation conversation = {.messages = &messages,
                                    .tools = rp_json_get(request, "tools"),
                                    .variables = rp_json_get(request, "chat_template_kwargs"),
                                    .add_generation_prompt = true};
    RP_TRY(rp_json_field_bool(request, "add_generation_prompt", &conversation.add_generation_prompt,
                              err));
    RP_TRY(rp_json_field_bool(request, "adapt", &conversation.adapt, err));
    rp_prompt prompt = {0};
    int32_t context_size = 0, max_tokens = -1;
    RP_TRY(rp_json_field_int(request, "context_size", 1, INT32_MAX, &context_size, err));
    RP_TRY(rp_json_field_int(request, "max_tokens", 0, INT32_MAX, &max_tokens, err));
    rp_status status = rp_messages_read(rp_json_get(request, "messages"), &messages, err);
    if (messages.n_files > 0) status = rp_fail(err, RP_UNSUPPORTED, "media need driver_intake");
    if (status == RP_OK) {
        status = context_size ? rp_chat_render_pruned(chat, &conversation, context_size, max_tokens,
                                                      &prompt, err)
                              : rp_chat_render(chat, &conversation, &prompt, err);
    }
    rp_messages_free(&messages);
    if (status == RP_OK) {
        rp_write_string(writer, "text", rp_buffer_string(&prompt.text), prompt.text.size);
        write_numbers(writer, "ids", prompt.tokens.ids, prompt.tokens.count);
        write_numbers(writer, "ends", prompt.message_ends, (size_t)prompt.n_messages);
        rp_write_int(writer, "pruned", rp_cut_count(prompt.cut));
        rp_write_int(writer, "end_token", rp_chat_end_token(chat));
        write_format(writer, &prompt);
    }
    rp_prompt_free(&prompt);
    return status;
}

int main(int argc, char **argv) {
    rp_tokenizer *tokenizer = NULL;
    rp_chat *chat = NULL;
    rp_error err = {.message = "usage: driver_chat FOLDER"};
    rp_status status = argc == 2 ? rp_tokenizer_open(argv[1], &tokenizer, &err) : RP_INVALID;
    if (status == RP_OK) status = rp_chat_open(argv[1], tokenizer, &chat, &err);
    if (status != RP_OK) fprintf(stderr, "%s\n", err.message);

    if (status == RP_OK) answer_lines(render, chat);
    rp_chat_free(&chat);
    rp_tokenizer_free(&tokenizer);
    return status != RP_OK;
}
