#include "server/harmony_grammar.h"

#include "chat/harmony.h"

typedef rp_grammar_part part;

static part literal(const rp_harmony_grammar *h, const char *text) {
    return rp_grammar_literal(h->builder, text);
}

static part token(const rp_harmony_grammar *h, const char *text) {
    return rp_grammar_token(h->builder, rp_tokenizer_find(h->tokenizer, text, strlen(text)));
}

static part channel(const rp_harmony_grammar *h, const char *name) {
    return RP_SEQUENCE(h->builder, token(h, RP_HARMONY_CHANNEL), literal(h, name));
}

/* The model sometimes calls on the channel of its reasoning, and then gives "code" as the type. */
static part call_channel(const rp_harmony_grammar *h) {
    return RP_CHOICE(h->builder, channel(h, "commentary"), channel(h, RP_REASONING_CHANNEL));
}

/* The end of a header whose message may say that it is JSON. */
static part typed_header_end(const rp_harmony_grammar *h) {
    rp_grammar_builder *b = h->builder;
    const part type =
        RP_SEQUENCE(b, literal(h, " "), rp_grammar_optional(b, token(h, RP_HARMONY_CONSTRAIN)),
                    RP_CHOICE(b, literal(h, "json"), literal(h, "code")));
    return RP_SEQUENCE(b, rp_grammar_optional(b, type), token(h, RP_HARMONY_MESSAGE));
}

rp_harmony_calls rp_harmony_after_name(const rp_harmony_grammar *h) {
    if (h->requires_call) {
        const part usual = RP_SEQUENCE(h->builder, literal(h, " "), token(h, RP_HARMONY_CONSTRAIN),
                                       literal(h, "json"), token(h, RP_HARMONY_MESSAGE));
        return (rp_harmony_calls){rp_grammar_choice(h->builder, NULL, 0), usual};
    }
    const part end = typed_header_end(h);
    return (rp_harmony_calls){RP_SEQUENCE(h->builder, call_channel(h), end), end};
}

/* A model that is free to answer may write any header that it knows. A required call has only the
 * usual one, which the next prompt will have too. */
static part any_call(const rp_harmony_grammar *h, const rp_harmony_calls *calls) {
    rp_grammar_builder *b = h->builder;
    const part recipient = literal(h, RP_HARMONY_RECIPIENT);
    if (h->requires_call)
        return RP_SEQUENCE(b, channel(h, "commentary"), recipient, calls->after_channel);
    return RP_CHOICE(b, RP_SEQUENCE(b, recipient, calls->before_channel),
                     RP_SEQUENCE(b, call_channel(h), recipient, calls->after_channel));
}

static part text_message(const rp_harmony_grammar *h, const char *name) {
    return RP_SEQUENCE(h->builder, channel(h, name), token(h, RP_HARMONY_MESSAGE),
                       rp_grammar_text_without(h->builder, NULL));
}

static part next_message(const rp_harmony_grammar *h, part message) {
    return RP_SEQUENCE(h->builder, token(h, RP_HARMONY_END), token(h, RP_HARMONY_START),
                       literal(h, "assistant"), message);
}

/* The body of the final message. The model may end it as it ends the others. */
static part answer_body(const rp_harmony_grammar *h, const rp_grammar *json) {
    rp_grammar_builder *b = h->builder;
    if (json) return rp_grammar_embed(b, json);
    return RP_SEQUENCE(b, rp_grammar_text_without(b, NULL),
                       rp_grammar_optional(b, token(h, RP_HARMONY_END)));
}

/* All that follows the reasoning. */
static part answer(const rp_harmony_grammar *h, const rp_harmony_calls *calls,
                   const rp_grammar *json) {
    rp_grammar_builder *b = h->builder;
    if (h->requires_call) return any_call(h, calls);
    const part header_end = json ? typed_header_end(h) : token(h, RP_HARMONY_MESSAGE);
    const part final = RP_SEQUENCE(b, channel(h, "final"), header_end, answer_body(h, json));
    if (!calls) return final;
    const part last = RP_CHOICE(b, any_call(h, calls), final);
    if (json) return last;
    const part rest = rp_grammar_optional(b, next_message(h, last));
    return RP_CHOICE(b, last, RP_SEQUENCE(b, text_message(h, "commentary"), rest));
}

part rp_harmony_reply(const rp_harmony_grammar *h, rp_thinking thinking,
                      const rp_harmony_calls *calls, const rp_grammar *json) {
    rp_grammar_builder *b = h->builder;
    if (thinking == RP_THINKING_CLOSED) { /* the prompt has begun the final message */
        return h->requires_call ? next_message(h, any_call(h, calls)) : answer_body(h, json);
    }
    const part rest = answer(h, calls, json);
    if (thinking == RP_THINKING_BARRED) return rest;
    return RP_CHOICE(b, rest,
                     RP_SEQUENCE(b, text_message(h, RP_REASONING_CHANNEL), next_message(h, rest)));
}
