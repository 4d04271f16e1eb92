#include "engine/sequence.h"

#include "base/assert.h"
#include "base/bounds.h"

rp_status rp_sequence_prepare(rp_sequence *sequence, const struct rp_tokenizer *tokenizer,
                              const rp_token_index *token_index, int32_t window) {
    const rp_request *request = &sequence->job->request;
    if (sequence->text) return RP_OK;
    rp_tokens_append(&sequence->tokens, request->prompt, (size_t)request->n_prompt);
    if (sequence->tokens.failed) return RP_NO_MEMORY;
    RP_TRY(rp_eviction_init(&sequence->eviction, request->kv_budget, window, request->n_prompt,
                            request->n_prompt + request->max_tokens, NULL));
    RP_TRY(rp_sampler_create(&request->sampling, sequence->index, request->prompt,
                             request->n_prompt, &sequence->sampler, NULL));
    if (request->grammar) {
        RP_TRY(rp_matcher_create(request->grammar, token_index, request->ignore_end,
                                 &sequence->matcher, NULL));
    }
    RP_TRY(rp_reply_text_create(tokenizer, request->stops, request->n_stops, request->show_control,
                                &sequence->text, NULL));
    if (request->drops_space) rp_reply_text_drop_space(sequence->text);
    if (request->n_stops > 0 || request->limits_reasoning) {
        rp_reply_text_skip_reasoning(sequence->text, request->reasoning);
    }
    return RP_OK;
}

void rp_sequence_free_parts(rp_sequence *sequence) {
    RP_ASSERT(!sequence->kv.spans && !sequence->plan.spans); /* Q1 */
    rp_tokens_free(&sequence->tokens);
    rp_eviction_free(&sequence->eviction);
    rp_sampler_free(&sequence->sampler);
    rp_matcher_free(&sequence->matcher);
    rp_reply_text_free(&sequence->text);
}

void rp_sequence_attach(rp_sequence *sequence, rp_pages *pool, rp_seq *prefix, rp_plan *plan) {
    RP_ASSERT(!sequence->kv.spans && !sequence->plan.spans); /* Q1 */
    rp_seq_hold(prefix, pool);
    for (int32_t i = 0; i < plan->n_spans; i++) {
        rp_pages_hold(pool, plan->spans[i].page);
        if (rp_plan_needs_window(plan, i, pool)) rp_window_hold(pool, plan->spans[i].page);
    }
    sequence->kv = *prefix;
    sequence->plan = *plan;
    *prefix = (rp_seq){0};
    *plan = (rp_plan){0};
}

static void release_planned(const rp_plan *plan, int32_t index, rp_pages *pool) {
    if (rp_plan_needs_window(plan, index, pool)) rp_window_release(pool, plan->spans[index].page);
    rp_pages_release(pool, plan->spans[index].page);
}

void rp_sequence_release(rp_sequence *sequence, rp_pages *pool) {
    for (int32_t i = sequence->next_span; i < sequence->plan.n_spans; i++)
        release_planned(&sequence->plan, i, pool);
    rp_plan_free(&sequence->plan);
    sequence->next_span = 0;
    rp_seq_clear(&sequence->kv, pool);
    rp_state_release(pool, &sequence->live);
    rp_state_release(pool, &sequence->resumed);
    rp_state_release(pool, &sequence->for_siblings.state);
    rp_prompt_lookup_free(&sequence->lookup);
}

void rp_sequence_graft(rp_sequence *sequence, rp_pages *pool) {
    for (; sequence->next_span < sequence->plan.n_spans; sequence->next_span++) {
        const rp_span *span = &sequence->plan.spans[sequence->next_span];
        if (span->position != sequence->kv.length) return;
        rp_seq_graft(&sequence->kv, pool, *span);
        release_planned(&sequence->plan, sequence->next_span, pool);
    }
}

static int32_t gap_end(const rp_sequence *sequence, int32_t span) {
    return span < sequence->plan.n_spans ? sequence->plan.spans[span].position
                                         : (int32_t)sequence->tokens.count;
}

int32_t rp_sequence_gap(const rp_sequence *sequence) {
    return rp_smaller(gap_end(sequence, sequence->next_span) - rp_seq_end(&sequence->kv),
                      rp_eviction_room(&sequence->eviction, &sequence->kv));
}

int32_t rp_sequence_own_pages(const rp_sequence *sequence, const rp_pages *pool) {
    const rp_state states[] = {sequence->live, sequence->resumed, sequence->for_siblings.state};
    int32_t count = 0;
    for (size_t i = 0; i < RP_COUNT(states); i++) {
        if (states[i] && rp_state_holders(pool, states[i]) == 1) count += pool->states.n_pages;
    }
    for (int32_t i = 0; i < sequence->kv.n_spans; i++)
        count += pool->pages[sequence->kv.spans[i].page].holders == 1;
    return count + rp_seq_count_windows(&sequence->kv, pool, 1) * pool->windows.shape.n_pages;
}

/* For so many new blocks, while it has `n_own` blocks' window pages to itself. It gives those up as
 * it slides on, so it never needs more than it can hold at once. */
static int32_t pages_for_blocks(const rp_pages *pool, int32_t n_blocks, int32_t n_own) {
    const int32_t n_windows = rp_smaller(n_blocks, rp_larger(pool->windows.most_held - n_own, 0));
    return n_blocks + n_windows * pool->windows.shape.n_pages;
}

int32_t rp_sequence_pages_needed(const rp_sequence *sequence, const rp_pages *pool) {
    const rp_seq *kv = &sequence->kv;
    /* Shifted spans are partly empty, so a window may have any number of them. */
    const int32_t n_own =
        sequence->plan.n_spans > 0
            ? 0
            : rp_seq_count_windows(kv, pool, sequence->state == RP_SEQUENCE_RUNNING);
    int32_t total =
        pages_for_blocks(pool, rp_seq_blocks_needed(kv, pool, rp_sequence_gap(sequence)), n_own);
    for (int32_t i = sequence->next_span; i < sequence->plan.n_spans; i++) {
        const int32_t gap = gap_end(sequence, i + 1) - rp_span_end(&sequence->plan.spans[i]);
        /* At most: its page may have to be copied. */
        if (gap > 0) total += pages_for_blocks(pool, rp_pages_for(gap) + 1, 0);
    }
    return total - sequence->job->tiering.n_taken;
}
