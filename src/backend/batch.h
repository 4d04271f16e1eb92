/* backend/batch.h: all that a forward pass knows of sequences and of the cache. */
#ifndef RP_BACKEND_BATCH_H
#define RP_BACKEND_BATCH_H

#include <stddef.h>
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

/* A picture among a sequence's tokens. Shapes say what it changes: its tokens may see each other,
 * and RoPE may turn them by their row and column. In the second case all of them stand at the
 * position of the first, and the text after them goes on from the end of the longer side. */
typedef struct {
    int32_t begin, end; /* its tokens' positions */
    int32_t columns;    /* of its tokens, which come row by row */
    int32_t lag; /* by how much it and all earlier pictures set RoPE's later positions back */
} rp_picture;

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
    /* All of the sequence's pictures, in order. If the tokens of one see each other, the item must
     * not end inside it. It may begin there. */
    const rp_picture *pictures;
    int32_t n_pictures;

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

/* The last picture that begins at this position or before it, or NULL. */
static inline const rp_picture *rp_item_picture_at(const rp_batch_item *item, int32_t position) {
    int32_t count = 0;
    for (int32_t most = item->n_pictures; count < most;) {
        const int32_t middle = count + (most - count) / 2;
        if (item->pictures[middle].begin <= position) {
            count = middle + 1;
        } else {
            most = middle;
        }
    }
    return count > 0 ? &item->pictures[count - 1] : NULL;
}

/* How many tokens of the same picture follow the new token with this index; 0 for text. */
static inline int32_t rp_item_tokens_ahead(const rp_batch_item *item, int32_t index) {
    const rp_span *last = &item->spans[item->n_spans - 1];
    const int32_t position = index + (last->position - last->index);
    const rp_picture *picture = rp_item_picture_at(item, position);
    return picture && position < picture->end ? picture->end - position - 1 : 0;
}

/* Works on the new tokens [begin, end) of an item, whose token 0 has row `item_row` of the step. */
typedef void rp_rows_task(void *context, const rp_batch_item *item, int32_t begin, int32_t end,
                          int32_t item_row);

#endif
