#include "backend/step.h"

#include <string.h>

#include "backend/rope.h"
#include "base/assert.h"
#include "kernel/exp2.h"

_Static_assert((int)RP_PAGE_TOKENS == (int)RP_TILE, "a page holds one tile of each head");

/* Counted in values that are copied: what makes a task worth handing to another thread, and what a
 * sine and its cosine cost. */
enum { TASK_WORK = 32 << 10, ANGLE_WORK = 32 };

void rp_step_lay_out(rp_step *step, const rp_program *program, int32_t max_rows, rp_carver *from) {
    step->items = rp_carve(from, (size_t)max_rows, sizeof *step->items);
    step->cross_items = rp_carve(from, (size_t)max_rows, sizeof *step->cross_items);
    step->slots = rp_carve(from, (size_t)max_rows, sizeof *step->slots);
    step->positions = rp_carve(from, (size_t)max_rows, sizeof *step->positions);
    step->n_ahead = rp_carve(from, (size_t)max_rows, sizeof *step->n_ahead);
    for (int32_t s = 0; s < program->n_shapes; s++)
        step->angles[s] = rp_carve_rows(from, max_rows, program->shapes[s].head_size);
    /* An item has a leg for each save, of which it has no more than rows, and two more. */
    step->states.legs = rp_carve(from, 3 * (size_t)max_rows, sizeof(rp_state_leg));
    step->states.first_legs = rp_carve(from, (size_t)max_rows + 1, sizeof(int32_t));
    step->replay.legs = rp_carve(from, RP_MAX_TENTATIVE_ROWS, sizeof(rp_state_leg));
    step->replay.first_legs = rp_carve(from, RP_MAX_TENTATIVE_ROWS + 1, sizeof(int32_t));
}

static void open_sequence(rp_state_plan *plan) {
    plan->n_sequences++;
    plan->first_legs[plan->n_sequences] = plan->first_legs[plan->n_sequences - 1];
}

static void add_leg(rp_state_plan *plan, rp_state_leg leg) {
    plan->legs[plan->first_legs[plan->n_sequences]++] = leg;
}

/* The item's rows begin at `row`. */
static void add_legs(rp_step *step, const rp_batch_item *item, int32_t row) {
    const int32_t *from = item->state_from, n_kept = item->n_tokens - item->n_tentative;
    RP_ASSERT(step->n_tentative + item->n_tentative <= RP_MAX_TENTATIVE_ROWS);
    if (from && from[0] == item->state_to[0]) from = item->state_to;
    open_sequence(&step->states);
    int32_t done = 0;
    for (int32_t i = 0; i < item->n_saves; i++) {
        const rp_state_save *save = &item->saves[i];
        RP_ASSERT(done < save->n_tokens && save->n_tokens <= n_kept);
        add_leg(&step->states,
                (rp_state_leg){row + done, save->n_tokens - done, from, save->pages});
        done = save->n_tokens;
        from = save->pages;
    }
    if (done < n_kept || from != item->state_to)
        add_leg(&step->states, (rp_state_leg){row + done, n_kept - done, from, item->state_to});
    if (item->n_tentative == 0) return;
    add_leg(&step->states, (rp_state_leg){row + n_kept, item->n_tentative, item->state_to, NULL});
    for (int32_t i = n_kept; i < item->n_tokens; i++)
        step->tentative_rows[step->n_tentative++] = row + i;
}

void rp_step_accept(rp_step *step, const int32_t *n_accepted) {
    step->replay.n_sequences = 0;
    for (int32_t i = 0, row = 0; i < step->n_items; row += step->items[i++].n_tentative) {
        const rp_batch_item *item = &step->items[i];
        if (n_accepted[i] == 0) continue;
        RP_ASSERT(n_accepted[i] <= item->n_tentative);
        open_sequence(&step->replay);
        add_leg(&step->replay, (rp_state_leg){row, n_accepted[i], item->state_to, item->state_to});
    }
}

static void add_item(rp_step *step, const rp_batch_item *item) {
    const int32_t first = rp_item_length(item) - item->n_tokens;
    for (int32_t s = rp_item_span_at(item, first); s < item->n_spans; s++) {
        const rp_span *span = &item->spans[s];
        for (int32_t i = rp_larger(first - span->index, 0); i < span->count; i++) {
            step->opens_page |= span->first + i == 0;
            step->slots[step->n_rows] = (rp_kv_slot){span->page, span->first + i, span->shift};
            step->n_ahead[step->n_rows] = rp_item_tokens_ahead(item, span->index + i);
            step->positions[step->n_rows++] = span->position + i;
        }
    }
    rp_batch_item *cross = &step->cross_items[step->n_items];
    *cross = step->items[step->n_items++] = *item;
    cross->spans = item->cross_spans;
    cross->n_spans = item->n_cross_spans;
    step->n_outputs += item->n_outputs;
}

typedef struct {
    const rp_step *step;
    rp_rows_task *task;
    void *context;
    int32_t rows_each;
} sharing;

static void take_rows(void *context, int task, int thread) {
    const sharing *s = context;
    (void)thread;
    const int32_t begin = task * s->rows_each,
                  end = rp_smaller(begin + s->rows_each, s->step->n_rows);
    const rp_batch_item *item = s->step->items;
    for (int32_t row = 0; row < end; row += item++->n_tokens) {
        const int32_t first = rp_larger(begin - row, 0),
                      last = rp_smaller(end - row, item->n_tokens);
        if (first < last) s->task(s->context, item, first, last, row);
    }
}

void rp_step_share_rows(const rp_step *step, rp_pool *pool, int32_t row_work, rp_rows_task *task,
                        void *context) {
    sharing s = {step, task, context, rp_divide_up(TASK_WORK, row_work)};
    rp_pool_run(pool, take_rows, &s, rp_divide_up(step->n_rows, s.rows_each));
}

typedef struct {
    const rp_step *step;
    const rp_program *program;
} turning;

static void fill_angles(void *context, const rp_batch_item *item, int32_t begin, int32_t end,
                        int32_t item_row) {
    const turning *t = context;
    for (int32_t s = 0; s < t->program->n_shapes; s++) {
        for (int32_t row = item_row + begin; row < item_row + end; row++) {
            rp_rope_fill_token(&t->program->shapes[s], item, t->step->positions[row],
                               rp_row(&t->step->angles[s], row));
        }
    }
}

void rp_step_build(rp_step *step, const rp_program *program, rp_pool *pool,
                   const rp_batch_item *items, int32_t n_items) {
    step->n_items = step->n_rows = step->n_outputs = 0;
    step->opens_page = false;
    step->states.n_sequences = step->n_tentative = 0;
    for (int32_t i = 0; i < n_items; i++) {
        if (program->n_state_layers > 0) add_legs(step, &items[i], step->n_rows);
        add_item(step, &items[i]);
    }
    int32_t row_work = 1;
    for (int32_t s = 0; s < program->n_shapes; s++)
        row_work +=
            program->shapes[s].rope_turns ? program->shapes[s].head_size / 2 * ANGLE_WORK : 0;
    rp_step_share_rows(step, pool, row_work, fill_angles, &(turning){step, program});
}

typedef struct {
    const rp_kernels *kernels;
    const rp_op *op;
    int32_t width;
    const rp_rows *out;
} embedding;

static void embed_rows(void *context, const rp_batch_item *item, int32_t begin, int32_t end,
                       int32_t item_row) {
    const embedding *e = context;
    size_t n_given = 0;
    for (int32_t i = 0; i < begin; i++) n_given += item->tokens[i] < 0;
    for (int32_t i = begin; i < end; i++) {
        float *out = rp_row(e->out, item_row + i);
        if (item->tokens[i] >= 0) {
            rp_embeddings_read(e->kernels, &e->op->embed.table, item->tokens[i], e->width,
                               e->op->embed.scale, out);
        } else {
            memcpy(out, item->embedded + n_given++ * e->width, (size_t)e->width * sizeof *out);
        }
    }
}

void rp_step_embed(const rp_step *step, const rp_workers *workers, const rp_op *op, int32_t width,
                   const rp_rows *out) {
    rp_step_share_rows(step, workers->pool, width, embed_rows,
                       &(embedding){workers->kernels, op, width, out});
}

void rp_add_shares(rp_mass *masses, int32_t n_spans, float sink, uint64_t *shares) {
    const rp_mass sunk = rp_sink_mass(sink);
    float top = sunk.level;
    for (int32_t s = 0; s < n_spans; s++) top = rp_max(masses[s].level, top);
    double total = sunk.sum * rp_exp2(sunk.level - top, &rp_exp2_fine);
    for (int32_t s = 0; s < n_spans; s++) {
        masses[s].sum *= rp_exp2(masses[s].level - top, &rp_exp2_fine);
        total += masses[s].sum;
    }
    const double scale = RP_WHOLE_SHARE / total;
    for (int32_t s = 0; s < n_spans; s++) {
        /* Weights that overflow give NaN, which must not be converted. */
        const double share = masses[s].sum * scale;
        if (share > 0 && share < 2.0 * RP_WHOLE_SHARE) shares[s] += (uint64_t)share;
    }
}
