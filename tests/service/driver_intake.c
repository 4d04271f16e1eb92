/* driver_intake FOLDER: takes in conversations for the Python tests. The folder needs no weights.
 * Each line of input is a chat request, which is pruned if it has a "context_size". Each line of
 * output is the prompt, or {"error"}. */
#include <stdio.h>

#include "arch/config.h"
#include "base/alloc.h"
#include "chat/message_json.h"
#include "model/encoder_set.h"
#include "service/intake.h"
#include "support/lines.h"

static void write_prompt(const rp_prompt *prompt, rp_writer *writer) {
    rp_write_array(writer, "ids");
    for (size_t i = 0; i < prompt->tokens.count; i++) {
        rp_write_int(writer, NULL, prompt->tokens.ids[i]);
    }
    rp_write_array_end(writer);
    rp_write_array(writer, "ends");
    for (int32_t i = 0; i < prompt->n_messages; i++) {
        rp_write_int(writer, NULL, prompt->message_ends[i]);
    }
    rp_write_array_end(writer);
    rp_write_array(writer, "spans");
    for (int32_t i = 0; i < prompt->n_media; i++) {
        const rp_media_span *span = &prompt->media[i];
        rp_write_object(writer, NULL);
        rp_write_int(writer, "begin", span->begin);
        rp_write_int(writer, "count", span->count);
        rp_write_int(writer, "piece", span->piece);
        rp_write_int(writer, "width", span->media->facts.width);
        rp_write_int(writer, "samples", span->media->facts.n_samples);
        rp_write_object_end(writer);
    }
    rp_write_array_end(writer);
    rp_write_int(writer, "pruned", rp_cut_count(prompt->cut));
}

/* With "failing", each allocation fails in turn before the rendering that succeeds. */
static rp_status take_in(const void *context, const rp_json *request, rp_writer *writer,
                         rp_error *err) {
    rp_intake intake = *(const rp_intake *)context;
    rp_message_list messages;
    const rp_conversation conversation = {.messages = &messages,
                                          .tools = rp_json_get(request, "tools"),
                                          .add_generation_prompt = true,
                                          .adapt = true};
    RP_TRY(rp_json_field_int(request, "context_size", 1, INT32_MAX, &intake.context_size, err));
    intake.prune = intake.context_size > 0;
    const bool is_failing = rp_json_is_true(rp_json_get(request, "failing"));
    rp_status status = RP_NO_MEMORY;
    for (int64_t successes = 0; status == RP_NO_MEMORY; successes++) {
        rp_prompt prompt = {0};
        rp_alloc_fail_after(is_failing ? successes : -1);
        status = rp_messages_read(rp_json_get(request, "messages"), &messages, err);
        if (status == RP_OK) status = rp_intake_render(&intake, &conversation, &prompt, err);
        rp_alloc_fail_after(-1);
        if (status == RP_OK) write_prompt(&prompt, writer);
        rp_prompt_free(&prompt);
        rp_messages_free(&messages);
        if (!is_failing) break;
    }
    return status;
}

int main(int argc, char **argv) {
    rp_config config;
    rp_encoder_set set = {0};
    rp_tokenizer *tokenizer = NULL;
    rp_chat *chat = NULL;
    rp_error err = {.message = "usage: driver_intake FOLDER"};
    rp_status status = argc == 2 ? rp_config_read(argv[1], &config, &err) : RP_INVALID;
    if (status == RP_OK)
        status = rp_encoder_set_read(argv[1], &config, &(rp_model_options){0}, &set, &err);
    if (status == RP_OK) status = rp_tokenizer_open(argv[1], &tokenizer, &err);
    if (status == RP_OK) status = rp_chat_open(argv[1], tokenizer, &chat, &err);
    if (status != RP_OK) fprintf(stderr, "%s\n", err.message);

    const rp_intake intake = {.chat = chat, .encoders = &set.configs, .max_tokens = 0};
    if (status == RP_OK) answer_lines(take_in, &intake);
    rp_chat_free(&chat);
    rp_tokenizer_free(&tokenizer);
    return status != RP_OK;
}
