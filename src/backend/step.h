/* backend/step.h: what every back end needs to know about one step, worked out once on the host.
 *
 * A step has a row for each new token, in the order of its items. It says where each row's keys and
 * values go, its angles, and which spans it sees. Only the size of tasks is a back end's own. */
#ifndef RP_BACKEND_STEP_H
#define RP_BACKEND_STEP_H

#include "backend/batch.h"
#include "backend/program.h"
#include "backend/rows.h"
#include "backend/workers.h"
#include "base/pool.h"

/* Where a row's key and value go. The OpenCL kernels have the same. */
typedef struct {
    int32_t page, slot;
    int64_t shift;
} rp_kv_slot;

/* Some rows, perhaps none, that take a recurrent state from one list of pages to another. */
typedef struct {
    int32_t row, n_rows;
    const int32_t *from; /* NULL for zeros */
    const int32_t *to;   /* NULL for tentative rows. If it is not `from`, its padding is cleared */
} rp_state_leg;

/* Each sequence's rows are cut into legs where its state is saved, and where its tentative rows
 * begin. A leg starts from the `to` of the one before it. */
typedef struct {
    rp_state_leg *legs;
    int32_t *first_legs; /* for each sequence, and then the number of legs */
    int32_t n_sequences;
} rp_state_plan;

typedef struct {
    rp_batch_item *items;
    rp_batch_item *cross_items; /* the same, with cross_spans in the place of their own */
    int32_t n_items, n_rows, n_outputs;
    rp_kv_slot *slots;
    int32_t *positions;
    int32_t *n_ahead;              /* for each row, see rp_item_tokens_ahead */
    bool opens_page;               /* some row goes to a slot 0, and so sets its page's anchor */
    rp_rows angles[RP_MAX_SHAPES]; /* see rp_rope_fill_row */

    /* For recurrent layers. Each keeps a log, with its input row for each of the tentative rows. */
    rp_state_plan states;
    int32_t tentative_rows[RP_MAX_TENTATIVE_ROWS], n_tentative;
    rp_state_plan replay; /* of the accepted rows; its legs count rows of the log */
} rp_step;

void rp_step_lay_out(rp_step *step, const rp_program *program, int32_t max_rows, rp_carver *from);
void rp_step_build(rp_step *step, const rp_program *program, rp_pool *pool,
                   const rp_batch_item *items, int32_t n_items);

/* See rp_runner_share_rows. */
void rp_step_share_rows(const rp_step *step, rp_pool *pool, int32_t row_work, rp_rows_task *task,
                        void *context);

/* Fills in `replay`, for rp_runner_accept. */
void rp_step_accept(rp_step *step, const int32_t *n_accepted);

/* RP_OP_EMBED, into rows that are `width` wide. */
void rp_step_embed(const rp_step *step, const rp_workers *workers, const rp_op *op, int32_t width,
                   const rp_rows *out);

/* Which of each item's last rows an operation is for. */
typedef enum { RP_ALL_ROWS, RP_OUTPUT_ROWS, RP_OBSERVED_ROWS, RP_ROW_SETS } rp_row_set;

static inline int32_t rp_item_rows(const rp_batch_item *item, rp_row_set set) {
    return set == RP_ALL_ROWS      ? item->n_tokens
           : set == RP_OUTPUT_ROWS ? item->n_outputs
                                   : item->n_observed;
}

/* The items, with the spans that attention of this shape reads. */
static inline const rp_batch_item *rp_step_items(const rp_step *step,
                                                 const rp_attention_shape *shape) {
    return shape->mask == RP_CROSS ? step->cross_items : step->items;
}

typedef struct {
    int32_t begin, end;
} rp_range;

/* The indices of the tokens that the token with this index sees, if n_ahead tokens of its picture
 * follow it. */
static inline rp_range rp_visible_tokens(const rp_attention_shape *shape, int32_t index,
                                         int32_t n_ahead) {
    if (shape->mask != RP_CAUSAL) return (rp_range){0, INT32_MAX};
    return (rp_range){shape->window > 0 ? rp_larger(index + 1 - shape->window, 0) : 0,
                      index + 1 + (shape->sees_ahead ? n_ahead : 0)};
}

/* The item's spans in which the tokens from index `first` to index `last` see anything. */
static inline rp_range rp_visible_spans(const rp_attention_shape *shape, const rp_batch_item *item,
                                        int32_t first, int32_t last) {
    const int32_t end = rp_visible_tokens(shape, last, rp_item_tokens_ahead(item, last)).end;
    return (rp_range){rp_item_span_at(item, rp_visible_tokens(shape, first, 0).begin),
                      rp_item_span_at(item, end - 1) + 1};
}

/* Once the softmax states of a step take this many bytes, a long sequence's segments are no longer
 * made tasks of their own. */
enum { RP_STATES_SIZE = 32 << 20 };

/* For RP_OP_OBSERVE, from one query row's mass in each span. Adds to each span's share its part of
 * the row's total, of which the sink has a part too. Overwrites the masses. */
void rp_add_shares(rp_mass *masses, int32_t n_spans, float sink, uint64_t *shares);

#endif
