/*   system  user assistant  user assistant  user  call result  call result  call result
 *           ^head           ^turn           ^question          ^step        ^step
 *           [----- cut.turns --------------)      [----- cut.steps ---------)
 *
 * The whole conversation is rendered once. That places the candidate cuts and tells roughly what
 * each would save, so that only those next to the answer need a rendering of their own. */
#include "chat/prune.h"

#include "base/alloc.h"
#include "chat/messages.h"

/* Each leaves out all that the one before it does, and more. */
typedef struct {
    rp_cut *items;
    int32_t count;
} cut_list;

static int32_t room_for_reply(int32_t context_size, int32_t max_tokens) {
    if (max_tokens < 0) return context_size / 8;
    return max_tokens < context_size / 2 ? max_tokens : context_size / 2;
}

static rp_role role_at(const rp_json *messages, int32_t index) {
    return rp_message_role(rp_json_at(messages, (size_t)index));
}

/* Marks the messages that a cut may end before. Tool results belong to the run of assistant
 * messages before them, even if a user's or a system message has come between. */
static void mark_starts(const rp_json *messages, int32_t count, bool *starts) {
    bool results_follow = false;
    for (int32_t i = count - 1; i >= 0; i--) {
        const rp_role role = role_at(messages, i);
        if (role == RP_ROLE_TOOL) results_follow = true;
        if (role == RP_ROLE_USER) starts[i] = !results_follow;
        if (role != RP_ROLE_ASSISTANT) continue;
        starts[i] = results_follow && (i == 0 || role_at(messages, i - 1) != RP_ROLE_ASSISTANT);
        if (starts[i]) results_follow = false;
    }
}

static int32_t tokens_in(const rp_prompt *whole, rp_message_range range) {
    if (range.end <= range.begin) return 0;
    const int32_t first = range.begin > 0 ? whole->message_ends[range.begin - 1] : 0;
    return whole->message_ends[range.end - 1] - first;
}

/* The first turn after each quarter of the context, then the last turn. Later messages move none of
 * the former, which is why a cut holds still while the conversation grows. */
static void add_turn_cuts(const rp_json *messages, const rp_prompt *whole, const bool *starts,
                          int32_t quarter, cut_list *cuts) {
    int32_t head = 0, quarters = 0;
    while (head < whole->n_messages && role_at(messages, head) == RP_ROLE_SYSTEM) head++;
    rp_cut passed = {0};
    for (int32_t i = head + 1; i < whole->n_messages; i++) {
        if (!starts[i] || role_at(messages, i) != RP_ROLE_USER) continue;
        passed = (rp_cut){.turns = {head, i}};
        const int32_t reached = tokens_in(whole, passed.turns) / quarter;
        if (reached == quarters) continue;
        quarters = reached;
        cuts->items[cuts->count++] = passed;
        passed = (rp_cut){0};
    }
    if (rp_cut_count(passed) > 0) cuts->items[cuts->count++] = passed;
}

/* Each tool call after the last user message, but the first: there is nothing before that to drop.
 */
static void add_step_cuts(const rp_json *messages, int32_t count, const bool *starts,
                          cut_list *cuts) {
    int32_t first = count;
    while (first > 0 && role_at(messages, first - 1) != RP_ROLE_USER) first--;
    while (first < count && !starts[first]) first++;
    rp_cut cut = cuts->count > 0 ? cuts->items[cuts->count - 1] : (rp_cut){0};
    for (int32_t i = first + 1; i < count; i++) {
        if (!starts[i]) continue;
        cut.steps = (rp_message_range){first, i};
        cuts->items[cuts->count++] = cut;
    }
}

/* The caller frees cuts->items, on failure too. */
static rp_status list_cuts(const rp_json *messages, const rp_prompt *whole, int32_t context_size,
                           cut_list *cuts, rp_error *err) {
    bool *starts = rp_alloc((size_t)whole->n_messages, sizeof *starts);
    cuts->items = rp_alloc((size_t)whole->n_messages, sizeof *cuts->items);
    const bool allocated = starts && cuts->items;
    if (allocated) {
        mark_starts(messages, whole->n_messages, starts);
        add_turn_cuts(messages, whole, starts, context_size < 4 ? 1 : context_size / 4, cuts);
        add_step_cuts(messages, whole->n_messages, starts, cuts);
    }
    rp_free(starts);
    return allocated ? RP_OK : rp_no_memory(err);
}

/* The first cut that would fit if the other messages rendered as they do in `whole`, or the last.
 */
static int32_t guess_cut(const rp_prompt *whole, const cut_list *cuts, size_t most_tokens) {
    int32_t index = 0;
    for (; index < cuts->count - 1; index++) {
        const rp_cut *cut = &cuts->items[index];
        const int32_t saved = tokens_in(whole, cut->turns) + tokens_in(whole, cut->steps);
        if (whole->tokens.count - (size_t)saved <= most_tokens) break;
    }
    return index;
}

/* Replaces *prompt, the whole conversation, with the first cut that fits, or else the last. Steps
 * away from the guess double until they pass the answer; then the interval is halved. */
static rp_status take_cut(const rp_chat *chat, rp_conversation conversation, const cut_list *cuts,
                          size_t most_tokens, rp_prompt *prompt, rp_error *err) {
    int32_t too_long = -1, taken = cuts->count;
    int64_t next = guess_cut(prompt, cuts, most_tokens);
    for (int64_t stride = 1; too_long + 1 < taken; stride *= 2) {
        const bool inside = next > too_long && next < taken;
        const int32_t index = inside ? (int32_t)next : too_long + (taken - too_long) / 2;
        conversation.cut = cuts->items[index];
        rp_prompt tried = {0};
        const rp_status status = rp_chat_render(chat, &conversation, &tried, err);
        if (status == RP_OK && (tried.tokens.count <= most_tokens || index == cuts->count - 1)) {
            rp_prompt_free(prompt);
            *prompt = tried;
            taken = index;
            next = index - stride;
        } else {
            rp_prompt_free(&tried);
            RP_TRY(status);
            too_long = index;
            next = index + stride;
        }
    }
    return RP_OK;
}

rp_status rp_chat_render_pruned(const rp_chat *chat, const rp_conversation *conversation,
                                int32_t context_size, int32_t max_tokens, rp_prompt *out,
                                rp_error *err) {
    const size_t most_tokens = (size_t)(context_size - room_for_reply(context_size, max_tokens));
    RP_TRY(rp_chat_render(chat, conversation, out, err));
    if (out->tokens.count <= most_tokens) return RP_OK;
    cut_list cuts = {0};
    rp_status status = list_cuts(conversation->messages, out, context_size, &cuts, err);
    if (status == RP_OK) status = take_cut(chat, *conversation, &cuts, most_tokens, out, err);
    rp_free(cuts.items);
    return status;
}
