/* Plays the model's part for the Python tests, with the tokenizer and the template in the folder
 * argv[1]. Each line of input is a chat request, whose member "said" is the reply. Each line of
 * output has the ids of both; whether the grammar has "allowed" the reply and its end; its "parts";
 * and the "sizes" that the last part had after each token. */
#include <stdio.h>

#include "grammar/matcher.h"
#include "sample/reply_text.h"
#include "server/call.h"
#include "support/lines.h"

typedef struct {
    rp_service service;
    rp_token_index *index;
} stage;

static void write_ids(rp_writer *writer, const char *key, const rp_tokens *tokens) {
    rp_write_array(writer, key);
    for (size_t i = 0; i < tokens->count; i++) rp_write_int(writer, NULL, tokens->ids[i]);
    rp_write_array_end(writer);
}

static rp_status check(const stage *s, const rp_grammar *grammar, const rp_tokens *said,
                       bool *allowed, rp_error *err) {
    rp_matcher *matcher;
    RP_TRY(rp_token_index_check(s->index, grammar, err));
    RP_TRY(rp_matcher_create(grammar, s->index, false, &matcher, err));
    for (size_t i = 0; i < said->count && *allowed; i++) {
        *allowed = rp_token_set_has(rp_matcher_mask(matcher), said->ids[i]) &&
                   rp_matcher_accept(matcher, said->ids[i], NULL) == RP_OK;
    }
    *allowed &= rp_matcher_is_complete(matcher);
    rp_matcher_free(&matcher);
    return RP_OK;
}

static rp_status parse(const stage *s, const rp_call *call, const rp_tokens *said, rp_parts *parts,
                       rp_tokens *sizes, rp_error *err) {
    rp_reply_parser *parser = NULL;
    rp_reply_text *reply = NULL;
    rp_buffer text = {0};
    rp_status status = rp_reply_parser_create(&call->form, parts, &parser, err);
    if (status == RP_OK) {
        status = rp_reply_text_create(s->service.tokenizer, NULL, 0, false, &reply, err);
    }
    for (size_t i = 0; i < said->count && status == RP_OK; i++) {
        rp_buffer_truncate(&text, 0);
        rp_reply_text_push(reply, said->ids[i], &text);
        status = rp_reply_parser_push(parser, said->ids[i], text.data, text.size, 0, err);
        rp_tokens_push(sizes, parts->count ? (int32_t)parts->items[parts->count - 1].text.size : 0);
    }
    if (status == RP_OK) rp_reply_parser_end_turn(parser);
    if (status == RP_OK) status = rp_reply_parser_finish(parser, err);
    rp_buffer_free(&text);
    rp_reply_text_free(&reply);
    rp_reply_parser_free(&parser);
    return status;
}

static void write_parts(rp_writer *writer, const rp_parts *parts) {
    rp_write_array(writer, "parts");
    for (const rp_part *part = parts->items; part && part < parts->items + parts->count; part++) {
        const char *kind = part->kind == RP_PART_TEXT ? "text" : "reasoning";
        rp_write_array(writer, NULL);
        rp_write_text(writer, NULL, part->kind == RP_PART_CALL ? part->name : kind);
        rp_write_string(writer, NULL, part->text.data, part->text.size);
        rp_write_array_end(writer);
    }
    rp_write_array_end(writer);
}

static rp_status play(const void *context, const rp_json *request, rp_writer *writer,
                      rp_error *err) {
    const stage *s = context;
    const rp_slice text = rp_json_slice(rp_json_get(request, "said"));
    rp_call call = rp_call_begin(&s->service);
    call.settings.add_generation_prompt = true;
    rp_tokens said = {0}, sizes = {0};
    rp_parts parts = {0};
    bool allowed = true;
    rp_status status = rp_call_read_chat(&call, request, NULL, err);
    if (status == RP_OK && text.size > 0) {
        status = rp_tokenizer_encode(s->service.tokenizer, text.data, text.size, NULL, false, &said,
                                     err);
        const rp_grammar *grammar = call.items[0].settings.request.grammar;
        if (status == RP_OK && grammar) status = check(s, grammar, &said, &allowed, err);
        if (status == RP_OK) status = parse(s, &call, &said, &parts, &sizes, err);
    }
    if (status == RP_OK) {
        write_ids(writer, "prompt", &call.items[0].prompt.tokens);
        write_ids(writer, "said", &said);
        write_ids(writer, "sizes", &sizes);
        rp_write_bool(writer, "allowed", allowed);
        write_parts(writer, &parts);
    }
    rp_parts_free(&parts);
    rp_tokens_free(&said);
    rp_tokens_free(&sizes);
    rp_call_free(&call);
    return status;
}

int main(int argc, char **argv) {
    rp_tokenizer *tokenizer = NULL;
    rp_chat *chat = NULL;
    stage s = {.service = {.info.context_size = 1 << 20, .defaults.max_tokens = -1}};
    rp_error err = {.message = "usage: driver_calls FOLDER"};
    rp_status status = argc == 2 ? rp_tokenizer_open(argv[1], &tokenizer, &err) : RP_INVALID;
    if (status == RP_OK) status = rp_chat_open(argv[1], tokenizer, &chat, &err);
    if (status == RP_OK) {
        const int32_t end = rp_chat_end_token(chat);
        status =
            rp_token_index_create(tokenizer, rp_tokenizer_size(tokenizer), &end, 1, &s.index, &err);
    }
    s.service.tokenizer = tokenizer;
    s.service.chat = chat;
    if (status == RP_OK) answer_lines(play, &s);
    if (status != RP_OK) fprintf(stderr, "%s\n", err.message);
    rp_token_index_free(&s.index);
    rp_chat_free(&chat);
    rp_tokenizer_free(&tokenizer);
    return status != RP_OK;
}
