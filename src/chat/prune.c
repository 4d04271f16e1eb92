/*   system  user assistant  user assistant  user  call result  call result  call result
 *           ^head           ^turn           ^question          ^step        ^step
 *           [----- cut.turns --------------)      [----- cut.steps ---------)
 *
 * The whole conversation is rendered once. That places the candidate cuts and tells roughly what
 * each would save, so that only those next to the answer need a rendering of their own.
 *
 * The documents of the turns that are cut stay. Only if they crowd out the reply even when all else
 * is gone are the oldest of them left out, and then the search starts again without those. */
#include "chat/prune.h"

#include "base/alloc.h"
#include "base/bounds.h"

/* With less room than this for a reply, a document is of no use, and gives way. */
enum { LEAST_ROOM = 32 };

/* Each leaves out all that the one before it does, and more. */
typedef struct {
    rp_cut *items;
    int32_t count;
} cut_list;

static int32_t room_for_reply(int32_t context_size, int32_t max_tokens) {
    if (max_tokens < 0) return context_size / 8;
    return max_tokens < context_size / 2 ? max_tokens : context_size / 2;
}

static rp_role role_at(const rp_message_list *messages, int32_t index) {
    return messages->items[index].role;
}

static int32_t count_documents(const rp_message_list *messages, rp_message_range range) {
    int32_t count = 0;
    for (int32_t i = messages->items[range.begin].first_part;
         i < messages->items[range.end].first_part; i++) {
        count += messages->parts[i].is_document;
    }
    return count;
}

/* The share of a message's text, by bytes, that is in documents: from 0 to 1. */
static double document_share(const rp_message_list *messages, int32_t index) {
    size_t all = 0, in_documents = 0;
    for (int32_t i = 0; i < messages->items[index].n_parts; i++) {
        const rp_content *part = rp_messages_part(messages, index, i);
        all += part->text.size;
        if (part->is_document) in_documents += part->text.size;
    }
    return in_documents > 0 ? (double)in_documents / (double)all : 0;
}

/* Marks the messages that a cut may end before. Tool results belong to the run of assistant
 * messages before them, even if a user's or a system message has come between. */
static void mark_starts(const rp_message_list *messages, int32_t count, bool *starts) {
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

/* About how many tokens go when this message is cut. Its documents stay. */
static int32_t tokens_freed(const rp_message_list *messages, const rp_prompt *whole,
                            int32_t index) {
    const int32_t n_tokens = tokens_in(whole, (rp_message_range){index, index + 1});
    return n_tokens - (int32_t)(n_tokens * document_share(messages, index));
}

/* The first turn after each quarter of the context, then the last turn. Later messages move none of
 * the former, which is why a cut holds still while the conversation grows. */
static void add_turn_cuts(const rp_message_list *messages, const rp_prompt *whole,
                          const bool *starts, int32_t quarter, cut_list *cuts) {
    int32_t head = 0, quarters = 0, freed = 0;
    while (head < whole->n_messages && role_at(messages, head) == RP_ROLE_SYSTEM) head++;
    rp_cut passed = {0};
    for (int32_t i = head + 1; i < whole->n_messages; i++) {
        freed += tokens_freed(messages, whole, i - 1);
        if (!starts[i] || role_at(messages, i) != RP_ROLE_USER) continue;
        passed = (rp_cut){.turns = {head, i}};
        const int32_t reached = freed / quarter;
        if (reached == quarters) continue;
        quarters = reached;
        cuts->items[cuts->count++] = passed;
        passed = (rp_cut){0};
    }
    if (rp_cut_count(passed) > 0) cuts->items[cuts->count++] = passed;
}

/* Each tool call after the last user message, but the first: there is nothing before that to drop.
 */
static void add_step_cuts(const rp_message_list *messages, int32_t count, const bool *starts,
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
static rp_status list_cuts(const rp_message_list *messages, const rp_prompt *whole,
                           int32_t context_size, cut_list *cuts, rp_error *err) {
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

/* Replaces *prompt with the first cut that fits, or else the last. Steps away from the guess double
 * until they pass the answer; then the interval is halved. */
static rp_status take_cut(const rp_chat *chat, rp_conversation conversation, const cut_list *cuts,
                          int32_t guess, size_t most_tokens, rp_prompt *prompt, rp_error *err) {
    int32_t too_long = -1, taken = cuts->count;
    int64_t next = guess;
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

/* *prompt has the deepest cut. Replaces it with the one that also leaves out as few documents as
 * will make it fit, or else all. */
static rp_status drop_documents(const rp_chat *chat, const rp_conversation *conversation,
                                size_t most_tokens, rp_prompt *prompt, rp_error *err) {
    cut_list cuts = {.count = count_documents(conversation->messages, prompt->cut.turns)};
    cuts.items = rp_alloc((size_t)cuts.count, sizeof *cuts.items);
    if (!cuts.items) return rp_no_memory(err);
    for (int32_t i = 0; i < cuts.count; i++) {
        cuts.items[i] = prompt->cut;
        cuts.items[i].n_documents = i + 1;
    }
    const rp_status status = take_cut(chat, *conversation, &cuts, 0, most_tokens, prompt, err);
    rp_free(cuts.items);
    return status;
}

/* *prompt starts as the whole conversation. */
static rp_status search(const rp_chat *chat, const rp_conversation *conversation, cut_list *cuts,
                        int32_t context_size, int32_t room, rp_prompt *prompt, rp_error *err) {
    const size_t most_tokens = (size_t)(context_size - room);
    const size_t most_with_documents = (size_t)(context_size - rp_smaller(room, LEAST_ROOM));
    const int32_t guess = guess_cut(prompt, cuts, most_tokens);
    RP_TRY(take_cut(chat, *conversation, cuts, guess, most_tokens, prompt, err));
    if (prompt->tokens.count <= most_with_documents) return RP_OK;

    RP_TRY(drop_documents(chat, conversation, most_with_documents, prompt, err));
    const int32_t n_documents = prompt->cut.n_documents;
    if (n_documents == 0 || prompt->tokens.count > most_tokens) return RP_OK;
    /* Some turns may fit again. A cut that ends before those documents still has them, and so is
     * too long to be taken. */
    for (int32_t i = 0; i < cuts->count; i++) cuts->items[i].n_documents = n_documents;
    return take_cut(chat, *conversation, cuts, guess, most_tokens, prompt, err);
}

rp_status rp_chat_render_pruned(const rp_chat *chat, const rp_conversation *conversation,
                                int32_t context_size, int32_t max_tokens, rp_prompt *out,
                                rp_error *err) {
    const int32_t room = room_for_reply(context_size, max_tokens);
    RP_TRY(rp_chat_render(chat, conversation, out, err));
    if (out->tokens.count <= (size_t)(context_size - room)) return RP_OK;
    cut_list cuts = {0};
    rp_status status = list_cuts(conversation->messages, out, context_size, &cuts, err);
    if (status == RP_OK) status = search(chat, conversation, &cuts, context_size, room, out, err);
    rp_free(cuts.items);
    return status;
}
