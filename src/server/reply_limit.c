#include "server/reply_limit.h"

#include <inttypes.h>

#include "base/bounds.h"

enum {
    MAX_TOKENS = 1 << 21,
    MAX_LOGPROBS = 1 << 20,
    LEAST_SHARE = 256, /* tokens; to cut an unlimited choice shorter than this would help nobody */
};

/* The memory of a reply with ordinary tokens, both gathered and rendered, in buffers that double.
 * A chat spells each logprob out as an object with the token's bytes. */
enum {
    CHOICE_BYTES = 1024,
    TOKEN_BYTES = 80 + RP_ENGINE_BYTES_PER_TOKEN,
    LOGPROB_BYTES = 64,
    CHAT_LOGPROB_BYTES = 192,
};

/* Over all of a call's choices. */
typedef struct {
    int64_t choices, tokens, logprobs;
} reply_size;

/* If each choice with no limit of its own has `share` tokens, and none has more than `most`. Every
 * choice repeats what is echoed or scored of its prompt. */
static reply_size measure(const rp_call *call, int32_t share, int32_t most) {
    reply_size size = {0};
    for (size_t i = 0; i < call->n_items; i++) {
        const rp_item *item = &call->items[i];
        const rp_request *request = &item->settings.request;
        const int64_t n_prompt = (int64_t)item->prompt.tokens.count;
        const int64_t room = call->service->info.context_size - n_prompt;
        const int64_t limit =
            rp_smaller(request->max_tokens < 0 ? share : request->max_tokens, most);
        const int64_t generated = limit < room ? limit : room;
        const int64_t from = request->prompt_logprobs_from, scored = from < 0 ? 0 : n_prompt - from;
        size.choices += request->n_choices;
        size.tokens += request->n_choices * (generated + (item->settings.echo ? n_prompt : scored));
        size.logprobs += request->n_choices * (generated + scored) * (request->n_logprobs + 1);
    }
    return size;
}

/* The largest number of tokens from LEAST_SHARE up that passes the test, or LEAST_SHARE. The
 * context's size must fail it. */
static int32_t find_largest(const rp_call *call, size_t room,
                            bool (*passes)(const rp_call *call, int32_t n_tokens, size_t room)) {
    int32_t n_tokens = LEAST_SHARE;
    for (int32_t too_many = call->service->info.context_size; n_tokens + 1 < too_many;) {
        const int32_t middle = n_tokens + (too_many - n_tokens) / 2;
        if (passes(call, middle, room)) {
            n_tokens = middle;
        } else {
            too_many = middle;
        }
    }
    return n_tokens;
}

static bool share_fits(const rp_call *call, int32_t share, size_t room) {
    (void)room;
    const reply_size size = measure(call, share, INT32_MAX);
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
    for (size_t i = 0; i < call->n_items; i++) {
        const size_t n_prompt = call->items[i].prompt.tokens.count;
        if (n_prompt > (size_t)context_size) {
            return rp_refuse_long_prompt(context_size, n_prompt, false, err);
        }
    }
    if (call->n_items == 1 && call->items[0].settings.request.n_choices == 1) return RP_OK;
    if (share_fits(call, context_size, 0)) return RP_OK;
    if (!share_fits(call, LEAST_SHARE, 0))
        return refuse(measure(call, LEAST_SHARE, INT32_MAX), err);

    const int32_t share = find_largest(call, 0, share_fits);
    for (size_t i = 0; i < call->n_items; i++) {
        rp_request *request = &call->items[i].settings.request;
        if (request->max_tokens < 0) request->max_tokens = share;
    }
    return RP_OK;
}

static size_t reply_bytes(const rp_call *call, int32_t most) {
    const reply_size size = measure(call, most, most);
    return (size_t)(size.choices * CHOICE_BYTES + size.tokens * TOKEN_BYTES +
                    size.logprobs * (call->form.format ? CHAT_LOGPROB_BYTES : LOGPROB_BYTES));
}

static bool memory_fits(const rp_call *call, int32_t most, size_t room) {
    return reply_bytes(call, most) <= room;
}

size_t rp_call_fit_reply(rp_call *call, size_t room) {
    if (!memory_fits(call, call->service->info.context_size, room)) {
        const int32_t most = find_largest(call, room, memory_fits);
        for (size_t i = 0; i < call->n_items; i++) {
            rp_request *request = &call->items[i].settings.request;
            if (request->max_tokens < 0 || request->max_tokens > most) request->max_tokens = most;
        }
    }
    return reply_bytes(call, LEAST_SHARE);
}
