/* backend/batch.h: all that a forward pass knows of sequences and of the cache. */
#ifndef RP_BACKEND_BATCH_H
#define RP_BACKEND_BATCH_H

#include <stdint.h>

enum { RP_PAGE_TOKENS = 64, RP_MAX_POSITION = 1 << 30, RP_WHOLE_SHARE = 1 << 30 };

enum { RP_MAX_TENTATIVE_ROWS = 64 };

/* Consecutive tokens in consecutive slots of one page.
 *
 * Its keys are stored after RoPE, as if the tokens stood `shift` positions earlier. Attention turns
 * the query back by as much, so moving a span changes two integers and rounds nothing. */
typedef struct {
    int32_t page;
    int16_t first, count;
    int32_t index;    /* of its first token within the sequence; masks go by this */
    int32_t position; /* of its first token, for RoPE; below RP_MAX_POSITION */
    int64_t shift;
} rp_span;

/* Asks for a copy of the recurrent state as it is after an item's first n_tokens. */
typedef struct {
    int32_t n_tokens;
    const int32_t *pages;
} rp_state_save;

/* One sequence's part of a step. Its spans list all of its tokens in order, and the last n_tokens
 * slots are the ones to compute. No other item of the batch reads or writes those slots, or the
 * pages that this one writes a state into. */
typedef struct {
    const int32_t *tokens;
    const float *embedded; /* hidden_size values for each token below zero, which is an encoder's */
    int32_t n_tokens;      /* at least 1 */
    int32_t n_outputs;     /* how many of the last tokens need logits */
    const rp_span *spans;
    int32_t n_spans;
    /* For token eviction: how many of the last tokens have their attention measured. Each has a row
     * of `shares`, with a number for each span. Every head of every layer adds to the row what it
     * gives to each span, which comes to RP_WHOLE_SHARE before it is rounded down. */
    int32_t n_observed;
    uint64_t *shares;
    int32_t shares_stride;
    /* For cross attention: the spans of the other sequence, such as an encoder's output. */
    int32_t n_cross_spans;
    const rp_span *cross_spans;

    /* For recurrent layers. A state is a list of rp_runner_state_pages pages. The item starts from
     * `state_from`, or from zeros if that is NULL, and leaves its state in `state_to`. The two are
     * the same pages, or else have no page in common, and then `state_from` is only read. */
    const int32_t *state_from, *state_to;
    /* How many of the last tokens are drafts, which `state_to` does not take in until
     * rp_runner_accept. A step has at most RP_MAX_TENTATIVE_ROWS of them. */
    int32_t n_tentative;
    /* Their n_tokens rise strictly, from at least 1 to at most n_tokens - n_tentative. */
    int32_t n_saves;
    const rp_state_save *saves;
} rp_batch_item;

/* With its new tokens. */
static inline int32_t rp_item_length(const rp_batch_item *item) {
    const rp_span *last = &item->spans[item->n_spans - 1];
    return last->index + last->count;
}

/* The span that holds the token with this index; the first, for an index below 0. */
static inline int32_t rp_item_span_at(const rp_batch_item *item, int32_t index) {
    int32_t low = 0, high = index > 0 ? item->n_spans : 1;
    while (high - low > 1) {
        const int32_t middle = low + (high - low) / 2;
        *(item->spans[middle].index <= index ? &low : &high) = middle;
    }
    return low;
}

#endif
