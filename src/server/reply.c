#include "server/reply.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"

static void count_characters(rp_token_list *list, const char *bytes, size_t size) {
    list->bytes += size;
    for (size_t i = 0; i < size; i++) {
        const uint8_t byte = (uint8_t)bytes[i];
        if (list->bytes_due > 0 && (byte & 0xC0) == 0x80) {
            list->bytes_due--;
        } else {
            list->characters++;
            list->bytes_due = byte < 0xC2 || byte > 0xF4 ? 0 : 1 + (byte >= 0xE0) + (byte >= 0xF0);
        }
    }
}

static const char *shown_bytes(const rp_token_list *list, const rp_tokenizer *tokenizer,
                               int32_t token, size_t *size) {
    const rp_buffer *text = list->text;
    if (!text) return rp_tokenizer_bytes(tokenizer, token, size);
    return rp_tokenizer_bytes_in(tokenizer, token, text->data, text->size, list->bytes, size);
}

/* `shown` tells whether the token's bytes are part of the text that offsets refer to. */
static rp_status list_add(rp_token_list *list, const rp_tokenizer *tokenizer, int32_t token,
                          const rp_logprobs *logprobs, bool shown, rp_error *err) {
    const size_t n_top = logprobs ? (size_t)logprobs->n_top : 0;
    if (!rp_grow(&list->items, &list->capacity, list->count + 1, sizeof *list->items) ||
        !rp_grow(&list->top, &list->top_capacity, list->n_top + n_top, sizeof *list->top)) {
        return rp_no_memory(err);
    }
    list->items[list->count++] = (rp_scored_token){
        .token = token,
        .logprob = logprobs ? logprobs->chosen : NAN,
        .n_top = (int32_t)n_top,
        .first_top = list->n_top,
        .offset = list->characters,
    };
    for (size_t i = 0; i < n_top; i++) list->top[list->n_top++] = logprobs->top[i];
    size_t size;
    const char *bytes = shown_bytes(list, tokenizer, token, &size);
    if (shown) count_characters(list, bytes, size);
    return RP_OK;
}

static void list_free(rp_token_list *list) {
    rp_free(list->items);
    rp_free(list->top);
}

/* Nothing predicts it, so no event brings it. If the tokenizer added it, an echo lacks it. */
static rp_status add_first_prompt_token(rp_result *result, const rp_tokenizer *tokenizer,
                                        rp_error *err) {
    const rp_prompt *prompt = &result->item->prompt;
    const int32_t token = prompt->tokens.ids[0];
    size_t size;
    result->prompt_tokens.text = &prompt->text;
    const char *bytes = shown_bytes(&result->prompt_tokens, tokenizer, token, &size);
    const bool shown =
        prompt->text.size >= size && memcmp(rp_buffer_string(&prompt->text), bytes, size) == 0;
    return list_add(&result->prompt_tokens, tokenizer, token, NULL, shown, err);
}

rp_status rp_reply_begin(rp_reply *reply, const rp_call *call, rp_error *err) {
    *reply = (rp_reply){.call = call, .created = time(NULL)};
    snprintf(reply->id, sizeof reply->id, "%016" PRIx64 "%016" PRIx64, rp_random(), rp_random());
    size_t n_choices = 0;
    for (size_t i = 0; i < call->n_items; i++) {
        n_choices += (size_t)call->items[i].settings.request.n_choices;
    }
    reply->results = rp_alloc(call->n_items, sizeof *reply->results);
    reply->choices = rp_alloc(n_choices, sizeof *reply->choices);
    if (!reply->results || !reply->choices) return rp_no_memory(err);

    for (size_t i = 0; i < call->n_items; i++) {
        const rp_request *request = &call->items[i].settings.request;
        rp_result *result = &reply->results[reply->n_results++];
        *result =
            (rp_result){.item = &call->items[i], .choices = reply->choices + reply->n_choices};
        for (int32_t c = 0; c < request->n_choices; c++) {
            result->choices[c] = (rp_choice){.result = result, .index = reply->n_choices++};
            rp_choice *choice = &result->choices[c];
            if (!call->form.format) continue;
            RP_TRY(rp_reply_parser_create(&call->form, &choice->parts, &choice->parser, err));
        }
        if (request->prompt_logprobs_from == 0) {
            RP_TRY(add_first_prompt_token(result, call->service->tokenizer, err));
        }
    }
    return RP_OK;
}

void rp_reply_free(rp_reply *reply) {
    for (size_t i = 0; i < reply->n_results; i++) list_free(&reply->results[i].prompt_tokens);
    for (size_t i = 0; i < reply->n_choices; i++) {
        rp_buffer_free(&reply->choices[i].text);
        list_free(&reply->choices[i].tokens);
        rp_reply_parser_free(&reply->choices[i].parser);
        rp_parts_free(&reply->choices[i].parts);
    }
    rp_free(reply->results);
    rp_free(reply->choices);
    *reply = (rp_reply){0};
}

static rp_status parse_event(rp_reply_parser *parser, const rp_event *event, rp_error *err) {
    const bool is_token = event->type == RP_EVENT_TOKEN;
    RP_TRY(rp_reply_parser_push(parser, is_token ? event->token : -1, event->text, event->text_size,
                                event->held_size, err));
    if (is_token) return RP_OK;
    if (event->summary.finish == RP_FINISH_END_TOKEN) rp_reply_parser_end_turn(parser);
    return rp_reply_parser_finish(parser, err);
}

rp_status rp_reply_add(rp_reply *reply, size_t index, const rp_event *event, rp_error *err) {
    const rp_tokenizer *tokenizer = reply->call->service->tokenizer;
    rp_result *result = &reply->results[index];
    const rp_request *request = &result->item->settings.request;
    if (event->type == RP_EVENT_PROMPT_TOKEN) {
        return list_add(&result->prompt_tokens, tokenizer, event->token, &event->logprobs, true,
                        err);
    }
    rp_choice *choice = &result->choices[event->choice];
    result->n_drafted += event->tally.drafted - choice->tally.drafted;
    result->n_accepted += event->tally.accepted - choice->tally.accepted;
    if (event->tally.evicted > result->n_evicted) result->n_evicted = event->tally.evicted;
    choice->tally = event->tally;
    rp_buffer_append(&choice->text, event->text, event->text_size);
    if (choice->text.failed) return rp_no_memory(err);
    const rp_parts *parts = &choice->parts;
    const bool first_part_ended = parts->count > 0 && parts->items[0].closed;
    if (choice->parser) RP_TRY(parse_event(choice->parser, event, err));
    if (event->type == RP_EVENT_TOKEN) {
        result->n_generated++;
        if (!first_part_ended && parts->count > 0 && parts->items[0].kind == RP_PART_REASONING) {
            choice->reasoning_tokens = (int64_t)choice->tokens.count + 1;
        }
        const bool shown =
            request->show_control || !rp_tokenizer_is_control(tokenizer, event->token);
        const rp_logprobs *logprobs = request->n_logprobs >= 0 ? &event->logprobs : NULL;
        return list_add(&choice->tokens, tokenizer, event->token, logprobs, shown, err);
    }
    choice->finished = true;
    choice->summary = event->summary;
    result->cache = event->summary.cache;
    result->queue_seconds = fmax(result->queue_seconds, event->summary.queue_seconds);
    result->prompt_seconds = fmax(result->prompt_seconds, event->summary.prompt_seconds);
    result->reply_seconds = fmax(result->reply_seconds, event->summary.reply_seconds);
    return RP_OK;
}

const char *rp_choice_text(const rp_choice *choice, size_t *size) {
    *size = choice->text.size - choice->text_sent;
    return rp_buffer_string(&choice->text) + choice->text_sent;
}

rp_ending rp_choice_ending(const rp_choice *choice) {
    if (choice->summary.finish == RP_FINISH_LENGTH) return RP_END_LENGTH;
    size_t n_complete = 0;
    for (size_t i = 0; i < choice->parts.count; i++) n_complete += choice->parts.items[i].complete;
    if (n_complete > 0 && n_complete == choice->parts.n_calls) return RP_END_CALLS;
    return choice->summary.finish == RP_FINISH_STOP_STRING ? RP_END_STOP_STRING : RP_END_TURN;
}

bool rp_choice_has_text(const rp_choice *choice) {
    if (!choice->parser) return choice->text.size > choice->text_sent;
    for (size_t i = choice->parts_sent; i < choice->parts.count; i++) {
        const rp_part *part = &choice->parts.items[i];
        if (!part->start_sent || part->text.size > part->text_sent) return true;
    }
    return false;
}

bool rp_choice_has_news(const rp_choice *choice) {
    const rp_settings *settings = &choice->result->item->settings;
    const bool lists_tokens = settings->request.n_logprobs >= 0 || settings->show_ids;
    return !choice->opened || choice->finished || rp_choice_has_text(choice) ||
           (lists_tokens && choice->tokens.count > choice->tokens_sent);
}

void rp_choice_mark_sent(rp_choice *choice) {
    choice->opened = true;
    choice->text_sent = choice->text.size;
    choice->tokens_sent = choice->tokens.count;
    for (size_t i = choice->parts_sent; i < choice->parts.count; i++) {
        rp_part *part = &choice->parts.items[i];
        part->start_sent = true;
        part->text_sent = part->text.size;
        part->end_sent = part->closed;
        choice->parts_sent += part->closed;
    }
}

/* Both count in the list that the client sent. A message always follows a range that was cut. */
static int32_t index_sent(const rp_item *item, int32_t message) {
    return item->origins ? item->origins[message] : message;
}

static int32_t count_sent(const rp_item *item, rp_message_range cut) {
    return cut.end > cut.begin ? index_sent(item, cut.end) - index_sent(item, cut.begin) : 0;
}

rp_totals rp_results_total(const rp_result *results, size_t count) {
    rp_totals totals = {.miss = RP_MISS_NONE, .miss_message = -1};
    for (size_t i = 0; i < count; i++) {
        const rp_result *result = &results[i];
        const rp_prompt *prompt = &result->item->prompt;
        totals.prompt_tokens += (int64_t)prompt->tokens.count;
        totals.cached_tokens += result->cache.prefix_tokens + result->cache.shifted_tokens;
        totals.shifted_tokens += result->cache.shifted_tokens;
        totals.pruned_messages += count_sent(result->item, prompt->cut.turns) +
                                  count_sent(result->item, prompt->cut.steps);
        totals.pruned_documents += prompt->cut.n_documents;
        totals.evicted_tokens += result->n_evicted;
        totals.generated_tokens += result->n_generated;
        totals.drafted_tokens += result->n_drafted;
        totals.accepted_tokens += result->n_accepted;
        totals.queue_seconds = fmax(totals.queue_seconds, result->queue_seconds);
        totals.prompt_seconds = fmax(totals.prompt_seconds, result->prompt_seconds);
        totals.reply_seconds = fmax(totals.reply_seconds, result->reply_seconds);
        if (totals.miss != RP_MISS_NONE || result->cache.miss == RP_MISS_NONE) continue;
        totals.miss = result->cache.miss;
        totals.miss_token = result->cache.miss_token;
        if (prompt->n_messages > 0) {
            totals.miss_message =
                index_sent(result->item, rp_prompt_message_at(prompt, totals.miss_token));
        }
    }
    return totals;
}

rp_totals rp_choice_total(const rp_choice *choice) {
    rp_totals totals = rp_results_total(choice->result, 1);
    totals.generated_tokens = (int64_t)choice->tokens.count;
    totals.evicted_tokens = choice->tally.evicted;
    totals.drafted_tokens = choice->tally.drafted;
    totals.accepted_tokens = choice->tally.accepted;
    return totals;
}
