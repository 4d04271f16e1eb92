/* server/harmony_grammar.h: the grammar of a reply in gpt-oss's format (chat/harmony.h).
 *
 *   reply = analysis? commentary? (call | final)
 *
 * It allows one message of reasoning, so the model cannot start another once its budget has closed
 * the first. It has no recipients but the request's functions, though the model knows others. */
#ifndef RP_SERVER_HARMONY_GRAMMAR_H
#define RP_SERVER_HARMONY_GRAMMAR_H

#include "chat/format.h"
#include "grammar/grammar.h"

typedef struct {
    rp_grammar_builder *builder;
    const rp_tokenizer *tokenizer; /* it has the format's control tokens */
    bool requires_call;
} rp_harmony_grammar;

/* A part for each of the two places in a header at which a function's name may stand. */
typedef struct {
    rp_grammar_part before_channel, after_channel;
} rp_harmony_calls;

/* What stands between the name and the arguments. */
rp_harmony_calls rp_harmony_after_name(const rp_harmony_grammar *h);

/* `calls` run from the name of any function to the end of its arguments. They and `json`, which is
 * the response format, may be NULL. */
rp_grammar_part rp_harmony_reply(const rp_harmony_grammar *h, rp_thinking thinking,
                                 const rp_harmony_calls *calls, const rp_grammar *json);

#endif
