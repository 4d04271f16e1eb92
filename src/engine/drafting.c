#include "engine/drafting.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/math.h"
#include "model/mtp.h"

_Static_assert((int)RP_MAX_DRAFT_TOKENS <= (int)RP_MOST_GUESSES, "a seat has room for a draft");

/* From this chance on, a match of prompt lookup is taken without asking the draft model. */
static const float GOOD_MATCH = 0.85F;

/* The passes of guesses that only keep the track record cost at most one part in this many. */
enum { PROBE_SHARE = 32 };

/* A sequence for which the draft model guesses in this step. */
typedef struct {
    rp_sequence *sequence;
    rp_draft_demand *demand;
    int32_t seat, most;
    rp_draft draft;
} guesser;

void rp_drafting_start(rp_drafting *drafting) {
    if (!drafting->model) return;
    const rp_model *model = rp_draft_model_model(drafting->model);
    const double shared_cost = drafting->budget->shared_cost;
    drafting->row_share =
        rp_model_row_cost(model).products / rp_model_row_cost(drafting->target).products;
    drafting->pace = rp_pace_assume(shared_cost, drafting->row_share * (shared_cost + 1));
}

static int32_t find_seat(const rp_drafting *drafting, uint64_t age) {
    for (int32_t seat = 0; seat < rp_draft_model_seats(drafting->model); seat++) {
        if (drafting->seats[seat].owner == age) return seat;
    }
    return -1;
}

static bool is_running(const rp_running *running, uint64_t age) {
    for (int32_t i = 0; i < running->count; i++) {
        if (running->items[i]->age == age) return !rp_sequence_is_stalled(running->items[i]);
    }
    return false;
}

/* Its own seat, or else one whose owner no longer needs it, or else -1. */
static int32_t take_seat(rp_drafting *drafting, const rp_sequence *sequence) {
    const int32_t own = find_seat(drafting, sequence->age);
    for (int32_t seat = 0; own < 0 && seat < rp_draft_model_seats(drafting->model); seat++) {
        if (is_running(drafting->running, drafting->seats[seat].owner)) continue;
        drafting->seats[seat] = (rp_draft_seat){.owner = sequence->age};
        rp_draft_model_clear(drafting->model, seat);
        return seat;
    }
    return own;
}

static int32_t tokens_left(const rp_sequence *sequence) {
    const rp_request *request = &sequence->job->request;
    return request->n_prompt + request->max_tokens - (int32_t)sequence->tokens.count;
}

/* A reply's first token gets no drafts, since it should not wait for them. */
static bool is_decoding(const rp_sequence *sequence, const rp_batch_item *item) {
    const int32_t n_tokens = (int32_t)sequence->tokens.count;
    return item->n_tokens == 1 && sequence->step_begin == n_tokens - 1 &&
           n_tokens > sequence->job->request.n_prompt;
}

/* Drafts stop at the end of the page that the decode's own token is in. So they cost nobody a page,
 * never write a slot 0, which sets its page's anchor, and never reach past an eviction. */
static int32_t most_drafts(const rp_sequence *sequence) {
    const int32_t room = rp_smaller(tokens_left(sequence) - 1, rp_seq_room(&sequence->kv));
    return rp_smaller(sequence->job->request.draft_tokens, room);
}

static void look_up(rp_sequence *sequence) {
    const int32_t ngram = sequence->job->request.draft_ngram, most = most_drafts(sequence);
    const int32_t n_tokens = (int32_t)sequence->tokens.count;
    sequence->draft.tokens[0] = sequence->tokens.ids[n_tokens - 1];
    if (ngram == 0 || most == 0) return;
    rp_prompt_lookup_guess(&sequence->lookup, sequence->tokens.ids, n_tokens, ngram, most,
                           &sequence->draft);
}

static void ask_for_outputs(rp_drafting *drafting, const rp_sequence *sequence,
                            rp_batch_item *item) {
    const int32_t n_later = (int32_t)sequence->tokens.count - sequence->step_begin - item->n_tokens;
    const int32_t wanted = rp_smaller(RP_DRAFT_LOOKBACK - n_later, item->n_tokens);
    if (wanted <= 0 || sequence->job->request.draft_tokens == 0 || tokens_left(sequence) < 3)
        return;
    if (take_seat(drafting, sequence) >= 0) item->n_outputs = rp_larger(item->n_outputs, wanted);
}

/* Nobody knows how long a reply will be. So the draft model catches up with a prompt only once the
 * reply has cost as much as that will, which at worst doubles the time of a very short one. */
static bool is_worth_following(const rp_drafting *drafting, const guesser *g) {
    const rp_sequence *sequence = g->sequence;
    const int32_t n_tokens = (int32_t)sequence->tokens.count;
    const int32_t lag =
        rp_draft_model_lag(drafting->model, g->seat, sequence->tokens.ids, n_tokens);
    const int32_t n_steps =
        rp_smaller(n_tokens - sequence->job->request.n_prompt, tokens_left(sequence));
    return lag > 0 && lag * drafting->row_share <= n_steps * (drafting->pace.shared_cost + 1);
}

/* That all of its guesses so far are right. */
static float whole_chance(const rp_draft *draft) {
    return draft->count > 0 ? draft->chances[draft->count - 1] : 1;
}

static bool is_worth_a_guess(const rp_drafting *drafting, const guesser *g, double rate,
                             int32_t n_guessers) {
    const rp_draft_seat *seat = &drafting->seats[g->seat];
    const rp_draft *draft = &g->draft;
    const double chance = whole_chance(draft) * rp_track_record_chance(&seat->record);
    const double cost = rp_token_budget_decode_cost(drafting->budget, g->demand->depth) +
                        drafting->pace.draft_cost / n_guessers;
    if (draft->count == g->most) return false;
    if (chance > rate * cost) return true;
    const int32_t rested = (int32_t)g->sequence->tokens.count - seat->guessed_at;
    return draft->count == 0 && rested >= rp_track_record_rest(&seat->record) &&
           rested >= drafting->pace.draft_cost * rate * PROBE_SHARE;
}

static float expected_tokens(const rp_draft *draft) {
    float sum = 0;
    for (int32_t i = 0; i < draft->count; i++) sum += draft->chances[i];
    return sum;
}

static void add_guess(rp_drafting *drafting, guesser *g, const float *logits) {
    rp_sequence *sequence = g->sequence;
    rp_draft *draft = &g->draft;
    rp_draft_seat *seat = &drafting->seats[g->seat];
    const int32_t token =
        rp_sampler_pick_ahead(sequence->sampler, drafting->space, logits, draft->count);
    rp_logprobs logprobs;
    rp_logprobs_compute(drafting->space, logits, token, 0, &logprobs);
    const float before = whole_chance(draft);
    draft->chances[draft->count] =
        before * rp_track_record_add(&seat->record, token, (float)rp_math_exp(logprobs.chosen));
    draft->tokens[++draft->count] = token;
    rp_draft_model_append(drafting->model, g->seat, token);
    seat->guessed_at = (int32_t)sequence->tokens.count;
    if (expected_tokens(draft) > expected_tokens(&sequence->draft)) sequence->draft = *draft;
    g->demand->n_proposed = sequence->draft.count;
}

/* One pass, which gives each a further guess. False after a fault. */
static bool guess(rp_drafting *drafting, guesser *guessers, int32_t count) {
    int32_t seats[RP_DRAFT_SEATS];
    for (int32_t i = 0; i < count; i++) {
        const rp_tokens *tokens = &guessers[i].sequence->tokens;
        seats[i] = guessers[i].seat;
        if (guessers[i].draft.count > 0) continue;
        rp_draft_model_follow(drafting->model, seats[i], tokens->ids, (int32_t)tokens->count);
    }
    const double start = rp_now();
    rp_draft_model_step(drafting->model, seats, count);
    const char *fault = rp_model_fault(rp_draft_model_model(drafting->model));
    if (fault) {
        rp_log(RP_LOG_WARNING, "replies go on without the draft model: %s", fault);
        drafting->model = NULL;
        return false;
    }
    for (int32_t i = 0; i < count; i++)
        add_guess(drafting, &guessers[i], rp_draft_model_logits(drafting->model, i));
    rp_pace_add_draft_pass(&drafting->pace, rp_now() - start);
    return true;
}

static int32_t find_guessers(rp_drafting *drafting, rp_sequence *const *batch,
                             rp_draft_demand *demands, int32_t count, guesser *out) {
    int32_t n_found = 0;
    for (int32_t i = 0; i < count; i++) {
        rp_sequence *sequence = batch[i];
        const int32_t most = demands[i].depth > 0 ? most_drafts(sequence) : 0;
        const int32_t seat = most > 0 ? take_seat(drafting, sequence) : -1;
        if (seat < 0) continue;
        rp_track_record_test(&drafting->seats[seat].record, sequence->tokens.ids,
                             (int32_t)sequence->tokens.count);
        if (sequence->draft.count > 0 && sequence->draft.chances[0] >= GOOD_MATCH) continue;
        out[n_found] =
            (guesser){sequence, &demands[i], seat, most, {.tokens = {sequence->draft.tokens[0]}}};
        n_found += is_worth_following(drafting, &out[n_found]);
    }
    return n_found;
}

static void ask_model(rp_drafting *drafting, rp_sequence *const *batch, rp_draft_demand *demands,
                      int32_t count, int32_t n_rows) {
    guesser guessers[RP_DRAFT_SEATS];
    int32_t n_guessers = find_guessers(drafting, batch, demands, count, guessers);
    for (int32_t pass = 0; n_guessers > 0 && n_rows + pass < drafting->budget->max_tokens; pass++) {
        const double rate = rp_token_budget_share_drafts(
            drafting->budget, n_rows, pass * drafting->pace.draft_cost, demands, count);
        int32_t n_kept = 0;
        for (int32_t i = 0; i < n_guessers; i++) {
            if (is_worth_a_guess(drafting, &guessers[i], rate, n_guessers))
                guessers[n_kept++] = guessers[i];
        }
        n_guessers = n_kept;
        if (n_guessers > 0 && !guess(drafting, guessers, n_guessers)) return;
    }
}

void rp_drafting_propose(rp_drafting *drafting, rp_sequence *const *batch, rp_batch_item *items,
                         rp_draft_demand *demands, int32_t count, int32_t n_rows) {
    const bool is_mtp = drafting->model && rp_draft_model_is_mtp(drafting->model);
    for (int32_t i = 0; i < count; i++) {
        const bool decodes = is_decoding(batch[i], &items[i]);
        demands[i] = (rp_draft_demand){.depth = decodes ? batch[i]->kv.length : 0,
                                       .chances = batch[i]->draft.chances};
        batch[i]->draft.count = 0;
        if (is_mtp) ask_for_outputs(drafting, batch[i], &items[i]);
    }
    if (!rp_token_budget_wants_drafts(drafting->budget, demands, count)) return;
    for (int32_t i = 0; i < count; i++) {
        if (demands[i].depth > 0) look_up(batch[i]);
        demands[i].n_proposed = batch[i]->draft.count;
    }
    if (drafting->model) ask_model(drafting, batch, demands, count, n_rows);
    for (int32_t i = 0; i < count; i++) {
        if (demands[i].depth == 0 || !batch[i]->matcher) continue;
        rp_matcher_shape_draft(batch[i]->matcher, most_drafts(batch[i]), &batch[i]->draft);
        demands[i].n_proposed = batch[i]->draft.count;
    }
    rp_token_budget_share_drafts(drafting->budget, n_rows, 0, demands, count);
    for (int32_t i = 0; i < count; i++) batch[i]->draft.count = demands[i].granted;
}

static void keep_outputs(rp_drafting *drafting, rp_sequence *const *batch,
                         const rp_batch_item *items, const int32_t *n_accepted, int32_t count) {
    int32_t total = 0;
    for (int32_t i = 0; i < count; i++) total += items[i].n_outputs;
    if (total == 0) return;
    const rp_rows outputs = rp_mtp_read_outputs(drafting->target, total);
    for (int32_t i = 0, row = 0; i < count; row += items[i++].n_outputs) {
        const int32_t seat = find_seat(drafting, batch[i]->age), n_outputs = items[i].n_outputs;
        if (seat < 0 || n_outputs == 0) continue;
        rp_draft_model_keep_outputs(drafting->model, seat, rp_rows_from(outputs, row),
                                    batch[i]->step_begin + items[i].n_tokens - n_outputs,
                                    n_outputs - batch[i]->draft.count + n_accepted[i]);
    }
}

void rp_drafting_end_step(rp_drafting *drafting, rp_sequence *const *batch,
                          const rp_batch_item *items, const rp_draft_demand *demands,
                          const int32_t *n_accepted, int32_t count, double seconds) {
    if (!drafting->model || rp_model_fault(drafting->target)) return;
    if (rp_draft_model_is_mtp(drafting->model))
        keep_outputs(drafting, batch, items, n_accepted, count);
    double rows = 0;
    for (int32_t i = 0; i < count; i++) {
        if (demands[i].depth == 0) return; /* a prefill has a pace of its own */
        rows += items[i].n_tokens * rp_token_budget_decode_cost(drafting->budget, demands[i].depth);
    }
    rp_pace_add_step(&drafting->pace, rows, seconds);
    drafting->budget->shared_cost = drafting->pace.shared_cost;
}
