#include "model/draft_model.h"

#include "base/alloc.h"
#include "base/assert.h"
#include "base/bounds.h"
#include "kv/edit.h"
#include "kv/states.h"
#include "model/head_parts.h"
#include "model/mtp.h"
#include "model/shared.h"

enum {
    SEAT_TOKENS = 3 * RP_DRAFT_LOOKBACK,
    PASS_ROWS = 256,
    /* The most that one seat brings to a pass of several. Such a pass is timed, so it must cost
     * about the same after a rest, or a draft model that has rested once would seem slow for good.
     */
    SEAT_ROWS = 8,
};

typedef struct {
    int32_t tokens[SEAT_TOKENS]; /* n_real of the sequence's, and then guesses */
    int32_t n_tokens, n_real;
    int32_t n_followed; /* the sequence's length; its last token is the last real one */
    rp_seq kv;
    /* With recurrent layers: the state after the real tokens, and that after the guesses. */
    rp_state real_state, guess_state;
    rp_head_parts parts;
    /* For an MTP head: the target's hidden state after token i is in row i % RP_DRAFT_LOOKBACK, for
     * i in [hidden_begin, hidden_end). One more row has the head's own latest. */
    rp_rows hidden;
    int32_t hidden_begin, hidden_end;
} draft_seat;

struct rp_draft_model {
    const rp_model *target;
    rp_mtp *mtp; /* or NULL */
    rp_model *model;
    rp_pages pages;
    draft_seat seats[RP_DRAFT_SEATS];
    int32_t n_seats;
    float *logits; /* one row */
    /* Of the last pass. */
    rp_rows head_rows;
    rp_head_parts parts;
};

static const rp_decoder *decoder_of(const rp_draft_model *draft) {
    return &rp_model_shared(draft->model)->decoder;
}

static rp_status open_model(rp_draft_model *draft, const char *path, bool is_own_path,
                            rp_model_options options, rp_error *err) {
    options.backend.max_batch_tokens = PASS_ROWS;
    options.target = rp_model_shared(draft->target);
    RP_TRY(rp_mtp_load(draft->target, path, is_own_path, &options, &draft->mtp, err));
    if (draft->mtp)
        return rp_model_create_beside(draft->target, rp_mtp_model(draft->mtp), &draft->model, err);
    if (is_own_path) return RP_OK;
    rp_shared_model *shared;
    RP_TRY(rp_shared_model_load(path, &options, &shared, err));
    const rp_status status = rp_model_create_beside(draft->target, shared, &draft->model, err);
    rp_shared_model_release(&shared);
    return status;
}

rp_status rp_draft_model_open(const rp_model *target, const char *target_path, const char *path,
                              const rp_model_options *options, rp_draft_model **out,
                              rp_error *err) {
    rp_draft_model *draft = *out = rp_alloc(1, sizeof *draft);
    if (!draft) return rp_no_memory(err);
    draft->target = target;
    const rp_status status = open_model(draft, path ? path : target_path, !path, *options, err);
    if (!draft->model) rp_draft_model_free(out);
    return status;
}

void rp_draft_model_free(rp_draft_model **draft) {
    rp_draft_model *d = *draft;
    if (!d) return;
    for (draft_seat *seat = d->seats; seat < d->seats + d->n_seats; seat++) {
        rp_seq_clear(&seat->kv, &d->pages);
        rp_free(seat->hidden.data);
    }
    rp_pages_free(&d->pages);
    rp_model_free(&d->model);
    rp_mtp_free(&d->mtp);
    rp_free(d->logits);
    rp_free(d);
    *draft = NULL;
}

const rp_model *rp_draft_model_model(const rp_draft_model *draft) {
    return draft->model;
}

bool rp_draft_model_is_mtp(const rp_draft_model *draft) {
    return draft->mtp != NULL;
}

static int32_t seat_pages(const rp_draft_model *draft) {
    return rp_pages_for(SEAT_TOKENS) + 2 * rp_runner_state_pages(rp_model_runner(draft->model));
}

static size_t hidden_floats(const rp_draft_model *draft) {
    const size_t width = (size_t)rp_model_config(draft->model)->spec.hidden_size;
    return draft->mtp ? (RP_DRAFT_LOOKBACK + 1) * width : 0;
}

uint64_t rp_draft_model_seat_bytes(const rp_draft_model *draft) {
    return (uint64_t)seat_pages(draft) * rp_runner_page_size(rp_model_runner(draft->model)) +
           hidden_floats(draft) * sizeof(float);
}

rp_status rp_draft_model_add_seats(rp_draft_model *draft, int32_t count, rp_error *err) {
    rp_runner *runner = rp_model_runner(draft->model);
    draft->logits =
        rp_alloc((size_t)rp_model_config(draft->target)->spec.vocabulary_size, sizeof(float));
    if (!draft->logits) return rp_no_memory(err);
    RP_TRY(rp_pages_open(&draft->pages, runner, count * seat_pages(draft), err));
    while (draft->n_seats < count) {
        draft_seat *seat = &draft->seats[draft->n_seats++];
        RP_TRY(rp_seq_reserve(&seat->kv, SEAT_TOKENS, err));
        seat->hidden = (rp_rows){rp_alloc(hidden_floats(draft), sizeof(float)),
                                 (size_t)rp_model_config(draft->model)->spec.hidden_size};
        if (!seat->hidden.data) return rp_no_memory(err);
        if (rp_runner_state_pages(runner) == 0) continue;
        seat->real_state = rp_state_take(&draft->pages);
        seat->guess_state = rp_state_take(&draft->pages);
    }
    return RP_OK;
}

int32_t rp_draft_model_seats(const rp_draft_model *draft) {
    return draft->n_seats;
}

void rp_draft_model_clear(rp_draft_model *draft, int32_t seat) {
    draft_seat *s = &draft->seats[seat];
    s->n_real = s->hidden_begin = s->hidden_end = 0;
}

void rp_draft_model_keep_outputs(rp_draft_model *draft, int32_t seat, rp_rows outputs,
                                 int32_t index, int32_t count) {
    draft_seat *s = &draft->seats[seat];
    if (index != s->hidden_end) s->hidden_begin = index;
    s->hidden_end = index + count;
    s->hidden_begin = rp_larger(s->hidden_begin, s->hidden_end - RP_DRAFT_LOOKBACK);
    for (int32_t i = rp_larger(index, s->hidden_begin); i < s->hidden_end; i++) {
        rp_mtp_hidden_state(draft->mtp, draft->target, rp_row(&outputs, i - index),
                            rp_row(&s->hidden, i % RP_DRAFT_LOOKBACK));
    }
}

/* The first token that a fresh seat would take. It cannot see media, so it starts after them. */
static int32_t fresh_start(const rp_draft_model *draft, const draft_seat *seat,
                           const int32_t *tokens, int32_t n_tokens) {
    if (draft->mtp && seat->hidden_end != n_tokens - 1) return n_tokens;
    const int32_t least =
        rp_larger(n_tokens - RP_DRAFT_LOOKBACK, draft->mtp ? seat->hidden_begin + 1 : 0);
    int32_t start = n_tokens;
    while (start > least && tokens[start - 1] >= 0) start--;
    return start;
}

static bool can_go_on(const rp_draft_model *draft, const draft_seat *seat, int32_t n_tokens) {
    const int32_t n_new = n_tokens - seat->n_followed;
    const bool has_outputs =
        !draft->mtp || (seat->hidden_begin < seat->n_followed && seat->hidden_end == n_tokens - 1);
    return seat->n_real > 0 && has_outputs && n_new > 0 && n_new <= RP_DRAFT_LOOKBACK &&
           seat->n_real + n_new + RP_MOST_GUESSES <= SEAT_TOKENS;
}

int32_t rp_draft_model_lag(const rp_draft_model *draft, int32_t seat, const int32_t *tokens,
                           int32_t n_tokens) {
    const draft_seat *s = &draft->seats[seat];
    return n_tokens - (can_go_on(draft, s, n_tokens) ? s->n_followed
                                                     : fresh_start(draft, s, tokens, n_tokens));
}

/* Claims slots for the seat's next `count` tokens, which are all real or all guesses. */
static rp_batch_item next_item(rp_draft_model *draft, draft_seat *seat, int32_t count) {
    const int32_t begin = seat->kv.length;
    rp_seq_extend(&seat->kv, &draft->pages, count);
    const rp_state from = begin > seat->n_real ? seat->guess_state : seat->real_state;
    return (rp_batch_item){.tokens = seat->tokens + begin,
                           .n_tokens = count,
                           .n_outputs = begin + count == seat->n_tokens,
                           .spans = seat->kv.spans,
                           .n_spans = seat->kv.n_spans,
                           .state_from = begin > 0 ? from : NULL,
                           .state_to = begin < seat->n_real ? seat->real_state : seat->guess_state};
}

/* The hidden state that gave the token at this index of the seat. */
static const float *hidden_before(const draft_seat *seat, int32_t index) {
    const int32_t before = seat->n_followed - seat->n_real + index - 1;
    return rp_row(&seat->hidden,
                  index < seat->n_real ? before % RP_DRAFT_LOOKBACK : RP_DRAFT_LOOKBACK);
}

static void forward(rp_draft_model *draft, const int32_t *seats, const rp_batch_item *items,
                    int32_t count) {
    if (!draft->mtp) {
        rp_model_forward(draft->model, items, count);
        return;
    }
    const float *hidden[PASS_ROWS];
    for (int32_t i = 0, row = 0; i < count; i++) {
        const draft_seat *seat = &draft->seats[seats[i]];
        for (int32_t at = seat->kv.length - items[i].n_tokens; at < seat->kv.length; at++)
            hidden[row++] = hidden_before(seat, at);
    }
    if (rp_model_check(draft->model))
        rp_mtp_forward(draft->mtp, rp_model_runner(draft->model), items, count, hidden);
}

/* A vocabulary may be padded further in the target. */
static int32_t known_token(const rp_draft_model *draft, int32_t token) {
    return token >= 0 && token < rp_model_config(draft->model)->spec.vocabulary_size ? token : 0;
}

/* How much of the seat's KV stays good. That of the right guesses does too, unless a state has
 * moved on with them, or they were computed from an MTP head's own hidden states. */
static int32_t count_good(const rp_draft_model *draft, const draft_seat *seat, const int32_t *fresh,
                          int32_t n_fresh) {
    int32_t good = seat->n_real;
    if (draft->mtp || seat->real_state) return good;
    const int32_t most = rp_smaller(seat->kv.length, seat->n_real + n_fresh - 1);
    while (good < most && seat->tokens[good] == fresh[good - seat->n_real]) good++;
    return good;
}

void rp_draft_model_follow(rp_draft_model *draft, int32_t seat, const int32_t *tokens,
                           int32_t n_tokens) {
    draft_seat *s = &draft->seats[seat];
    const int32_t n_fresh = rp_draft_model_lag(draft, seat, tokens, n_tokens);
    const int32_t *fresh = tokens + n_tokens - n_fresh;
    RP_ASSERT(n_fresh > 0);
    int32_t good = 0;
    if (can_go_on(draft, s, n_tokens)) {
        good = count_good(draft, s, fresh, n_fresh);
    } else { /* models lean on their first token, so that one stays */
        s->n_real = !draft->mtp && fresh > tokens;
        s->tokens[0] = known_token(draft, tokens[0]);
    }
    (void)rp_seq_remove(&s->kv, 1, &draft->pages, good, -1, NULL); /* which cuts no hole */
    rp_seq_reclaim(&s->kv, &draft->pages);
    for (int32_t i = 0; i < n_fresh; i++) s->tokens[s->n_real++] = known_token(draft, fresh[i]);
    s->n_tokens = s->n_real;
    s->n_followed = n_tokens;
    const int32_t n_recent = rp_smaller(s->n_real, RP_DRAFT_LOOKBACK);
    s->parts = rp_head_parts_of(decoder_of(draft), s->tokens + s->n_real - n_recent, n_recent);

    while (s->n_real - s->kv.length > SEAT_ROWS) {
        const int32_t count = rp_smaller(s->n_real - s->kv.length - 1, PASS_ROWS);
        const rp_batch_item item = next_item(draft, s, count);
        forward(draft, &seat, &item, 1);
    }
}

void rp_draft_model_step(rp_draft_model *draft, const int32_t *seats, int32_t count) {
    rp_batch_item items[RP_DRAFT_SEATS] = {0};
    draft->parts = 0;
    for (int32_t i = 0; i < count; i++) {
        draft_seat *seat = &draft->seats[seats[i]];
        items[i] = next_item(draft, seat, seat->n_tokens - seat->kv.length);
        draft->parts |= seat->parts;
    }
    forward(draft, seats, items, count);
    if (rp_model_fault(draft->model)) return;
    draft->head_rows =
        rp_head_run(decoder_of(draft), rp_model_runner(draft->model), draft->parts, count);
    if (!draft->mtp) return;
    const rp_rows outputs = rp_mtp_read_outputs(draft->model, count);
    for (int32_t i = 0; i < count; i++) {
        rp_mtp_hidden_state(draft->mtp, draft->model, rp_row(&outputs, i),
                            rp_row(&draft->seats[seats[i]].hidden, RP_DRAFT_LOOKBACK));
    }
}

const float *rp_draft_model_logits(rp_draft_model *draft, int32_t index) {
    rp_head_copy_row(decoder_of(draft), draft->parts, rp_row(&draft->head_rows, index),
                     draft->logits, rp_model_config(draft->target)->spec.vocabulary_size);
    return draft->logits;
}

void rp_draft_model_append(rp_draft_model *draft, int32_t seat, int32_t guess) {
    draft_seat *s = &draft->seats[seat];
    RP_ASSERT(s->n_tokens - s->n_real < RP_MOST_GUESSES);
    s->tokens[s->n_tokens++] = known_token(draft, guess);
}
