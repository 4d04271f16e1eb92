#include "chat/chat.h"

#include "base/alloc.h"
#include "chat/adapt.h"
#include "chat/config.h"
#include "chat/harmony.h"
#include "chat/media.h"
#include "chat/spans.h"
#include "jinja/text.h"

/* Tool calls hold JSON within strings, which the bounds of the request's parser did not count. */
enum { MAX_INPUT_MEMORY = 1 << 30 };

struct rp_chat {
    const rp_tokenizer *tokenizer;
    rp_chat_config config;
    rp_chat_format standard_format, tool_use_format;
    int32_t begin_token; /* what the tokenizer puts before any text, or -1 */
    int32_t end_token;
};

/* Only the post-processor's first token is wanted: one that it puts after the text would end the
 * reply before it starts. */
static rp_status find_begin_token(const rp_tokenizer *tokenizer, int32_t *out, rp_error *err) {
    rp_tokens bare = {0}, wrapped = {0};
    rp_status status = rp_tokenizer_encode(tokenizer, "a", 1, NULL, false, &bare, err);
    if (status == RP_OK) status = rp_tokenizer_encode(tokenizer, "a", 1, NULL, true, &wrapped, err);
    const bool adds = status == RP_OK && bare.count > 0 && wrapped.count > bare.count &&
                      wrapped.ids[0] != bare.ids[0];
    *out = adds ? wrapped.ids[0] : -1;
    rp_tokens_free(&bare);
    rp_tokens_free(&wrapped);
    return status;
}

static rp_status find_formats(rp_chat *chat, rp_error *err) {
    const rp_chat_config *config = &chat->config;
    RP_TRY(rp_chat_format_probe(config, config->standard.jinja, chat->tokenizer,
                                &chat->standard_format, err));
    return rp_chat_format_probe(config, config->tool_use.jinja, chat->tokenizer,
                                &chat->tool_use_format, err);
}

rp_status rp_chat_open(const char *folder, const rp_tokenizer *tokenizer, rp_chat **out,
                       rp_error *err) {
    rp_chat *chat = *out = rp_alloc(1, sizeof *chat);
    if (!chat) return rp_no_memory(err);
    chat->tokenizer = tokenizer;
    rp_status status = rp_chat_config_load(folder, &chat->config, err);
    if (status == RP_OK) status = find_begin_token(tokenizer, &chat->begin_token, err);
    if (status == RP_OK) status = find_formats(chat, err);
    if (status != RP_OK) {
        rp_chat_free(out);
        return status;
    }
    const rp_value end = rp_chat_config_token(&chat->config, "eos_token");
    chat->end_token = end.size ? rp_tokenizer_find(tokenizer, end.data, end.size) : -1;
    return RP_OK;
}

void rp_chat_free(rp_chat **chat) {
    if (*chat) rp_chat_config_free(&(*chat)->config);
    rp_free(*chat);
    *chat = NULL;
}

int32_t rp_chat_end_token(const rp_chat *chat) {
    return chat->end_token;
}

static rp_status choose_template(const rp_chat *chat, const rp_conversation *conversation,
                                 const rp_jinja **out, const rp_chat_format **format,
                                 rp_error *err) {
    const rp_chat_template *chosen = &chat->config.standard;
    *format = &chat->standard_format;
    if (rp_json_count(conversation->tools) > 0 && chat->config.tool_use.status != RP_NOT_FOUND) {
        chosen = &chat->config.tool_use;
        *format = &chat->tool_use_format;
    }
    *out = chosen->jinja;
    if (chosen->status == RP_OK) return RP_OK;
    if (chosen->status != RP_NOT_FOUND) {
        return rp_fail(err, RP_UNSUPPORTED, "%s", chosen->error.message);
    }
    return rp_fail(err, RP_UNSUPPORTED,
                   "this model has no chat template; send a prompt to /v1/completions, or put a "
                   "chat_template.jinja in the model's folder and name that folder");
}

/* The limits grow with the input, so a runaway template fails at once on a small chat and a large
 * chat has room. Some templates scan all messages for each message. */
static rp_jinja_limits limits_for(const rp_heap *heap, uint64_t n_messages) {
    const uint64_t most_for_pairs = 1000000000, for_pairs = 32 * n_messages * n_messages;
    const size_t input = heap->memory + heap->borrowed;
    return (rp_jinja_limits){
        .steps = 20000000 + 8 * (uint64_t)input +
                 (for_pairs < most_for_pairs ? for_pairs : most_for_pairs),
        .memory = ((size_t)64 << 20) + 16 * input,
    };
}

/* Only the template can open a reasoning block, so a message's text at the end counts for nothing.
 */
static rp_thinking find_thinking(const rp_chat_format *format, rp_value text) {
    const size_t n_runs = text.object ? text.object->n_runs : 0;
    if (n_runs == 0 || text.object->runs[n_runs - 1].mark != RP_MARK_TEMPLATE) {
        return RP_THINKING_UNSAID;
    }
    const size_t begin = n_runs > 1 ? text.object->runs[n_runs - 2].end : 0;
    return rp_chat_format_thinking(format, text.data + begin, text.size - begin);
}

/* Takes the last message away, and returns its text. */
static rp_value take_prefill(rp_heap *heap, rp_value variables) {
    const rp_value messages = rp_member(heap, variables, "messages");
    const size_t count = rp_list_count(messages);
    if (heap->status != RP_OK || count == 0) return rp_value_text("");
    const rp_value text = rp_member(heap, rp_list_at(messages, count - 1), "content");
    rp_list_remove(heap, messages, count - 1, count);
    return text;
}

static bool spaces_reply(const rp_chat *chat, const rp_chat_format *format) {
    return format->spaces_reply || rp_tokenizer_has_prefix_space(chat->tokenizer);
}

static bool lacks_space(rp_value text, rp_value prefill) {
    if (text.size == 0) return false;
    const char last = text.data[text.size - 1];
    return last != ' ' && last != '\n' && prefill.data[0] != ' ';
}

/* It starts the answer, so a reasoning block that the template has opened ends before it, and it
 * gets the space that a reply would have started with. */
static rp_status add_prefill(const rp_chat *chat, const rp_chat_format *format, rp_heap *heap,
                             rp_value prefill, rp_value *text, rp_error *err) {
    if (find_thinking(format, *text) == RP_THINKING_OPEN) {
        *text = rp_string_concat(heap, *text, rp_value_text(format->markers[RP_THINK_CLOSE].text));
    }
    if (spaces_reply(chat, format) && lacks_space(*text, prefill)) {
        *text = rp_string_concat(heap, *text, rp_value_text(" "));
    }
    *text = rp_string_concat(heap, *text, prefill);
    return heap->status == RP_OK ? RP_OK : rp_no_memory(err);
}

/* gpt-oss's template has no switch for reasoning. The header of the answer takes its place, except
 * where a call may come instead. Returns what the prompt then says of reasoning. */
static rp_thinking end_harmony_prompt(const rp_conversation *conversation, bool is_prefilled,
                                      rp_heap *heap, rp_value variables, rp_value *text) {
    if (!conversation->add_generation_prompt) return RP_THINKING_UNSAID;
    if (!is_prefilled && !(conversation->adapt && rp_chat_thinking_is_off(heap, variables))) {
        return RP_THINKING_UNSAID;
    }
    if (!is_prefilled && rp_json_count(conversation->tools) > 0) return RP_THINKING_BARRED;
    *text = rp_string_concat(heap, *text, rp_value_text(RP_HARMONY_FINAL));
    return RP_THINKING_CLOSED;
}

static rp_status render_text(const rp_chat *chat, rp_shown_media *shown, rp_heap *heap,
                             rp_value *out, rp_prompt *prompt, rp_error *err) {
    const rp_conversation *conversation = shown->conversation;
    const rp_value variables = rp_dict_new(heap);
    const rp_jinja *jinja;
    rp_chat_config_add_tokens(&chat->config, heap, variables);
    RP_TRY(rp_chat_add_conversation(conversation, chat->config.modality, heap, variables, err));
    RP_TRY(choose_template(chat, conversation, &jinja, &prompt->format, err));
    const rp_value prefill =
        conversation->prefill ? take_prefill(heap, variables) : rp_value_text("");
    if (rp_content_has_media(prefill)) {
        return rp_fail_field(err, RP_INVALID, "messages",
                             "end with the start of the reply, which can only be text");
    }
    rp_chat_set_degree(prompt->format, conversation->degree, heap, variables);
    if (conversation->adapt) rp_chat_adapt(prompt->format, heap, variables);
    RP_TRY(rp_chat_split_contents(shown, prompt->format->needs_parts, heap, variables, err));
    const rp_jinja_limits limits = limits_for(heap, (uint64_t)conversation->messages->count);
    const rp_status status = rp_jinja_render(jinja, heap, variables, limits, out, err);
    rp_error_blame(err, status, "the chat template failed on ", "messages", ": ");
    RP_TRY(status);
    if (conversation->adapt) *out = rp_chat_finish(prompt->format, heap, *out);
    RP_TRY(rp_chat_mark_up(shown, heap, out, err));
    const bool is_prefilled = prefill.size > 0;
    prompt->drops_space =
        conversation->add_generation_prompt && !is_prefilled && spaces_reply(chat, prompt->format);
    prompt->thinking = is_prefilled ? RP_THINKING_CLOSED : find_thinking(prompt->format, *out);
    if (prompt->format->syntax == RP_CALLS_HARMONY) {
        prompt->thinking = end_harmony_prompt(conversation, is_prefilled, heap, variables, out);
    }
    if (heap->status != RP_OK) return rp_no_memory(err);
    return is_prefilled ? add_prefill(chat, prompt->format, heap, prefill, out, err) : RP_OK;
}

/* Puts the tokenizer's BOS first, unless the template did. Returns how many tokens it added. */
static size_t add_begin_token(const rp_chat *chat, rp_tokens *tokens) {
    if (chat->begin_token < 0 || (tokens->count > 0 && tokens->ids[0] == chat->begin_token))
        return 0;
    rp_tokens_push(tokens, 0);
    if (tokens->failed) return 0;
    memmove(tokens->ids + 1, tokens->ids, (tokens->count - 1) * sizeof *tokens->ids);
    tokens->ids[0] = chat->begin_token;
    return 1;
}

/* Some models' tags are added tokens that are not control tokens, which plain text would make. */
static void disarm_tags(rp_value run, uint8_t *plain) {
    static const char *const tags[] = {"tool_call>", "tool_response>", "think>",
                                       "TOOLCALL>",  "TOOL_RESPONSE>", "|tool_"};
    const char *end = run.data + run.size;
    for (const char *at = run.data; (at = memchr(at, '<', (size_t)(end - at))); at++) {
        const char *name = at + 1 + (at + 1 < end && at[1] == '/');
        for (size_t i = 0; i < RP_COUNT(tags); i++) {
            const size_t size = strlen(tags[i]);
            if ((size_t)(end - name) < size || memcmp(name, tags[i], size) != 0) continue;
            plain[at - run.data] |= RP_PLAIN_NO_ADDED;
        }
    }
}

/* No message may make a turn mark, even in part. */
static void disarm_turn_marks(const rp_chat *chat, const rp_chat_format *format, rp_value text,
                              uint8_t *plain) {
    for (size_t i = 0; i < format->n_turn_marks; i++) {
        size_t size;
        const char *mark = rp_tokenizer_bytes(chat->tokenizer, format->turn_marks[i], &size);
        rp_disarm_spelling(text, mark, size, plain);
    }
}

/* Neither the user nor the model wrote the tools and their results. */
static bool is_foreign(const rp_conversation *conversation, rp_mark mark) {
    if (mark < RP_MARK_MESSAGE) return mark == RP_MARK_TOOLS;
    const rp_mark index = mark - RP_MARK_MESSAGE;
    return index < (rp_mark)conversation->messages->count &&
           conversation->messages->items[index].role == RP_ROLE_TOOL;
}

static void count_only(rp_prompt *prompt, size_t at_least) {
    rp_tokens_free(&prompt->tokens);
    prompt->tokens.count = at_least;
    prompt->is_only_counted = true;
}

/* The most tokens worth making. The pruner needs them all, to place its cuts. */
static size_t token_limit(const rp_conversation *conversation) {
    const bool is_limited = conversation->context_size > 0 && !conversation->may_be_pruned;
    return is_limited ? (size_t)conversation->context_size : SIZE_MAX;
}

/* Makes the prompt one that is only counted, if its bytes alone show that it cannot fit. */
static rp_status count_if_oversized(const rp_chat *chat, const rp_conversation *conversation,
                                    rp_value text, rp_prompt *out, rp_error *err) {
    const size_t context_size = (size_t)conversation->context_size;
    if (context_size == 0 || text.size <= RP_ALWAYS_TOKENIZED_BYTES) return RP_OK;
    if (conversation->may_be_pruned) {
        return rp_prompt_count_oversized(out, chat->tokenizer, text, context_size, err);
    }
    const size_t least = rp_tokenizer_least_tokens(chat->tokenizer, text.data, text.size);
    if (least > context_size) count_only(out, least);
    return RP_OK;
}

static rp_status tokenize(const rp_chat *chat, const rp_shown_media *shown, rp_value text,
                          rp_prompt *out, rp_error *err) {
    const rp_conversation *conversation = shown->conversation;
    if (text.size >= INT32_MAX) return rp_fail(err, RP_INVALID, "the prompt is larger than 2 GiB");
    RP_TRY(count_if_oversized(chat, conversation, text, out, err));
    if (out->is_only_counted) return RP_OK;
    uint8_t *plain = rp_alloc(text.size, 1);
    if (!plain) return rp_no_memory(err);
    for (size_t at = 0; at < text.size;) {
        const rp_value run = rp_string_run(text, at);
        if (run.mark != RP_MARK_TEMPLATE) memset(plain + at, 1, run.size);
        if (is_foreign(conversation, run.mark)) disarm_tags(run, plain + at);
        at += run.size;
    }
    rp_chat_mask_media(shown, text, plain);
    disarm_turn_marks(chat, out->format, text, plain);
    size_t at_least;
    rp_status status = rp_tokenizer_encode_within(
        chat->tokenizer, conversation->owner, text.data, text.size, plain, false,
        token_limit(conversation), &out->tokens, &at_least, err);
    if (status == RP_OK && at_least > 0) {
        count_only(out, at_least);
    } else if (status == RP_OK) {
        const size_t n_added = add_begin_token(chat, &out->tokens);
        status = rp_prompt_find_ends(out, chat->tokenizer, text, plain, n_added, err);
    }
    rp_free(plain);
    return status;
}

rp_status rp_chat_render(const rp_chat *chat, const rp_conversation *conversation, rp_prompt *out,
                         rp_error *err) {
    rp_heap heap = {.max_memory = MAX_INPUT_MEMORY};
    rp_value text;
    rp_shown_media shown = {.conversation = conversation};
    rp_status status = render_text(chat, &shown, &heap, &text, out, err);
    if (status == RP_OK) {
        out->n_messages = conversation->messages->count;
        out->cut = conversation->cut;
        status = tokenize(chat, &shown, text, out, err);
    }
    if (status == RP_OK && !out->is_only_counted) {
        rp_buffer_append(&out->text, text.data, text.size);
        status = out->text.failed || out->tokens.failed ? rp_no_memory(err)
                                                        : rp_prompt_place_media(out, &shown, err);
    }
    if (status != RP_OK) out->n_messages = 0;
    rp_shown_media_free(&shown);
    rp_heap_free(&heap);
    return status;
}

void rp_prompt_drop_media(rp_prompt *prompt) {
    for (int32_t i = 0; i < prompt->n_media; i++) rp_media_free(&prompt->media[i].media);
    rp_free(prompt->media);
    prompt->media = NULL;
    prompt->n_media = 0;
}

void rp_prompt_free(rp_prompt *prompt) {
    rp_prompt_drop_media(prompt);
    rp_buffer_free(&prompt->text);
    rp_tokens_free(&prompt->tokens);
    rp_free(prompt->message_ends);
    *prompt = (rp_prompt){0};
}
