/* Prompt lookup in a step. A decode's drafts are computed as further rows, in slots that are its
 * own only during the forward pass. A slot is claimed again, as it is, once sampling has drawn the
 * token in it. So the sequence and the cache go through the same states as without drafts.
 *
 * Drafts stop at the end of the page that the decode's own token is in. So they cost nobody a page,
 * never write a slot 0, which sets its page's anchor, and never reach past an eviction. */
#include "base/bounds.h"
#include "engine/state.h"

/* Not for the first token, which must not wait for the index. */
static bool is_decoding(const rp_choice *choice, const rp_batch_item *item) {
    const int32_t n_tokens = (int32_t)choice->tokens.count;
    return item->n_tokens == 1 && choice->step_begin == n_tokens - 1 &&
           n_tokens > choice->job->request.n_prompt;
}

static void offer(rp_choice *choice, rp_draft_demand *draft) {
    const rp_request *request = &choice->job->request;
    const rp_seq *seq = &choice->seq;
    const int32_t n_tokens = (int32_t)choice->tokens.count;
    const int32_t wanted = request->n_prompt + request->max_tokens - n_tokens - 1;
    const int32_t room = rp_smaller(wanted, rp_span_room(&seq->spans[seq->n_spans - 1]));
    if (request->draft_tokens == 0 || request->draft_ngram == 0 || room == 0) return;
    const int32_t most = rp_smaller(request->draft_tokens, room);
    rp_drafter_guess(&choice->drafter, choice->tokens.ids, n_tokens, request->draft_ngram, most,
                     &choice->draft);
    if (choice->matcher) rp_matcher_shape_draft(choice->matcher, most, &choice->draft);
    draft->n_proposed = choice->draft.count;
    draft->chances = choice->draft.chances;
}

void rp_drafts_add(rp_engine *engine, int32_t n_items) {
    int32_t n_rows = 0;
    for (int32_t i = 0; i < n_items; i++) {
        const rp_choice *choice = engine->batch[i];
        const bool decodes = is_decoding(choice, &engine->items[i]);
        engine->drafts[i] = (rp_draft_demand){.depth = decodes ? choice->seq.length : 0};
        n_rows += engine->items[i].n_tokens;
    }
    const bool wanted = rp_token_budget_wants_drafts(&engine->budget, engine->drafts, n_items);
    for (int32_t i = 0; wanted && i < n_items; i++) {
        if (engine->drafts[i].depth > 0) offer(engine->batch[i], &engine->drafts[i]);
    }
    rp_token_budget_share_drafts(&engine->budget, n_rows, engine->drafts, n_items);

    for (int32_t i = 0; i < n_items; i++) {
        rp_choice *choice = engine->batch[i];
        const int32_t count = choice->draft.count = engine->drafts[i].granted;
        if (count == 0) continue;
        rp_seq_extend(&choice->seq, &engine->pages, count);
        engine->items[i].tokens = choice->draft.tokens;
        engine->items[i].n_tokens = engine->items[i].n_outputs = 1 + count;
        choice->tally.drafted += count;
        engine->counts.drafted_tokens += (uint64_t)count;
    }
}

bool rp_drafts_accept(rp_engine *engine, rp_choice *choice, int32_t index) {
    if (choice->state != RP_CHOICE_RUNNING ||
        choice->tokens.ids[index] != choice->draft.tokens[index - choice->step_begin]) {
        return false;
    }
    rp_seq_extend(&choice->seq, &engine->pages, 1);
    rp_choice_advance(engine, choice, 1);
    choice->tally.accepted++;
    engine->counts.accepted_tokens++;
    return true;
}
