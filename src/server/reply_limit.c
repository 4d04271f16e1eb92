#include "server/reply_limit.h"

#include <inttypes.h>

enum {
    MAX_TOKENS = 1 << 21,
    MAX_LOGPROBS = 1 << 20,
    LEAST_SHARE = 256, /* tokens; to cut an unlimited choice shorter than this would help nobody */
};

/* Over all of a call's choices. */
typedef struct {
    int64_t tokens, logprobs;
} reply_size;

/* If each choice with no limit of its own has `share` tokens. Every choice repeats what is echoed
 * or scored of its prompt. */
static reply_size measure(const rp_call *call, int64_t share) {
    reply_size size = {0};
    for (size_t i = 0; i < call->n_items; i++) {
        const rp_item *item = &call->items[i];
        const rp_request *request = &item->settings.request;
        const int64_t n_prompt = (int64_t)item->prompt.tokens.count;
        const int64_t room = call->service->info.context_size - n_prompt;
        const int64_t limit = request->max_tokens < 0 ? share : request->max_tokens;
        const int64_t generated = limit < room ? limit : room;
        const int64_t from = request->prompt_logprobs_from, scored = from < 0 ? 0 : n_prompt - from;
        size.tokens += request->n_choices * (generated + (item->settings.echo ? n_prompt : scored));
        size.logprobs += request->n_choices * (generated + scored) * (request->n_logprobs + 1);
    }
    return size;
}

static bool fits(reply_size size) {
    return size.tokens <= MAX_TOKENS && size.logprobs <= MAX_LOGPROBS;
}

static rp_status refuse(reply_size size, rp_error *err) {
    const bool by_tokens = size.tokens > MAX_TOKENS;
    return rp_fail(err, RP_INVALID,
                   "the reply could hold %" PRId64 " %s over all its choices; the limit is %d. Ask "
                   "for fewer choices, tokens or logprobs, or split the request",
                   by_tokens ? size.tokens : size.logprobs, by_tokens ? "tokens" : "logprobs",
                   by_tokens ? MAX_TOKENS : MAX_LOGPROBS);
}

rp_status rp_call_limit_reply(rp_call *call, rp_error *err) {
    const int32_t context_size = call->service->info.context_size;
    if (call->n_items == 1 && call->items[0].settings.request.n_choices == 1) return RP_OK;
    for (size_t i = 0; i < call->n_items; i++) {
        /* The engine refuses this call, in the words that clients look for. */
        if (call->items[i].prompt.tokens.count > (size_t)context_size) return RP_OK;
    }
    if (fits(measure(call, context_size))) return RP_OK;
    const reply_size least = measure(call, LEAST_SHARE);
    if (!fits(least)) return refuse(least, err);

    int32_t share = LEAST_SHARE;
    for (int32_t too_many = context_size; share + 1 < too_many;) {
        const int32_t middle = share + (too_many - share) / 2;
        if (fits(measure(call, middle))) {
            share = middle;
        } else {
            too_many = middle;
        }
    }
    for (size_t i = 0; i < call->n_items; i++) {
        rp_request *request = &call->items[i].settings.request;
        if (request->max_tokens < 0) request->max_tokens = share;
    }
    return RP_OK;
}
