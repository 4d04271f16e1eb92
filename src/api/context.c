/* A context's life, and the operations on its sequences. */
#include "api/context.h"

#include "base/alloc.h"
#include "base/bounds.h"

enum { MAX_SEQUENCES = 4096 };

static const rp_struct_layout LAYOUT = RP_LAYOUT(reprise_context_options, n_sequences);

reprise_status reprise_context_options_defaults(reprise_context_options *options, size_t size) {
    rp_error err;
    const reprise_context_options ours = {0};
    return rp_api_result(rp_layout_write(&LAYOUT, &ours, options, size, &err), &err);
}

static rp_status create_pages(reprise_context *context, int32_t n_tokens, rp_error *err) {
    rp_runner *runner = rp_model_runner(context->weights);
    const int32_t state_pages = rp_runner_state_pages(runner), n_seqs = context->n_seqs;
    /* Each sequence may leave its last page part empty, and the two at the edges of a hole. */
    const int64_t n_pages = rp_pages_for(n_tokens) + (3 + (int64_t)state_pages) * n_seqs;
    if (n_pages > INT32_MAX) return rp_no_memory(err);
    RP_TRY(rp_pages_open(&context->pages, runner, (int32_t)n_pages, err));
    if (state_pages == 0) return RP_OK;
    context->states = rp_alloc((size_t)n_seqs, sizeof *context->states);
    if (!context->states) return rp_no_memory(err);
    for (int32_t i = 0; i < n_seqs; i++) context->states[i] = rp_state_take(&context->pages);
    return RP_OK;
}

static rp_status create(reprise_context *context, const reprise_context_options *theirs,
                        rp_error *err) {
    reprise_context_options o = {0};
    RP_TRY(rp_layout_read(&LAYOUT, theirs, &o, err));
    RP_TRY(rp_check_range("max_tokens", o.max_tokens, 0, RP_MAX_POSITION, err));
    RP_TRY(rp_check_range("n_sequences", o.n_sequences, 0, MAX_SEQUENCES, err));
    const int32_t n_tokens =
        o.max_tokens ? o.max_tokens : context->model->bundle->config.context_size;
    const int32_t n_seqs = o.n_sequences ? o.n_sequences : 1;
    context->seqs = rp_alloc((size_t)n_seqs, sizeof *context->seqs);
    context->step = rp_alloc((size_t)n_seqs, sizeof *context->step);
    if (!context->seqs || !context->step) return rp_no_memory(err);
    context->n_seqs = n_seqs;
    RP_TRY(rp_bundle_borrow(context->model->bundle, &context->weights, err));
    return create_pages(context, n_tokens, err);
}

reprise_status reprise_context_create(reprise_model *model, const reprise_context_options *options,
                                      reprise_context **context) {
    RP_REQUIRE(context, "'context' is NULL");
    *context = NULL;
    RP_REQUIRE(model, "'model' is NULL");
    rp_error err;
    reprise_context *made = rp_alloc(1, sizeof *made);
    if (!made) return rp_api_result(rp_no_memory(&err), &err);
    made->model = rp_api_hold(model);
    const rp_host host = rp_api_enter();
    const rp_status status = create(made, options, &err);
    rp_api_leave(&host);
    if (status == RP_OK) {
        *context = made;
    } else {
        reprise_context_free(made);
    }
    return rp_api_result(status, &err);
}

void reprise_context_free(reprise_context *context) {
    if (!context) return;
    reprise_kv_clear(context);
    rp_pages_free(&context->pages);
    rp_bundle_give_back(context->model->bundle, &context->weights);
    reprise_model_free(context->model);
    rp_free(context->seqs);
    rp_free(context->states);
    rp_free(context->step);
    rp_free(context->logits);
    rp_free(context);
}

rp_status rp_api_check_seq(const reprise_context *context, const char *name, int32_t seq,
                           rp_error *err) {
    if (!context) return rp_fail(err, RP_INVALID, "'context' is NULL");
    return rp_check_range(name, seq, 0, context->n_seqs - 1, err);
}

/* For a model with recurrent layers, whose sequences run from position 0 without a hole: how many
 * of one's tokens lie in a range. */
static int32_t count_within(const rp_seq *seq, int32_t begin, int32_t end) {
    const int32_t last = end < 0 ? seq->length : rp_smaller(end, seq->length);
    return rp_larger(last - rp_larger(begin, 0), 0);
}

/* A recurrent state stands for all of its sequence's tokens, so those cannot be parted. */
static rp_status check_whole(const reprise_context *context, int32_t seq, int32_t begin,
                             int32_t end, const char *action, rp_error *err) {
    const rp_seq *whole = &context->seqs[seq];
    const int32_t count = count_within(whole, begin, end);
    if (!context->states || count == 0 || count == whole->length) return RP_OK;
    return rp_fail(err, RP_UNSUPPORTED,
                   "a model with recurrent layers cannot %s a part of sequence %d; to come back to "
                   "a position, copy the whole sequence while it ends there",
                   action, seq);
}

reprise_status reprise_seq_remove(reprise_context *context, int32_t seq, int32_t begin,
                                  int32_t end) {
    rp_error err;
    const int32_t first = seq < 0 ? 0 : seq;
    rp_status status = rp_api_check_seq(context, "seq", first, &err);
    const int32_t count = status == RP_OK && seq < 0 ? context->n_seqs : 1;
    for (int32_t i = first; status == RP_OK && i < first + count; i++) {
        status = check_whole(context, i, begin, end, "remove", &err);
    }
    if (status == RP_OK) {
        status = rp_seq_remove(&context->seqs[first], count, &context->pages, begin, end, &err);
    }
    return rp_api_result(status, &err);
}

static rp_status copy(reprise_context *context, int32_t from, int32_t to, int32_t begin,
                      int32_t end, rp_error *err) {
    const rp_seq *source = &context->seqs[from];
    RP_TRY(check_whole(context, from, begin, end, "copy", err));
    RP_TRY(rp_seq_copy(source, &context->seqs[to], &context->pages, begin, end, err));
    if (context->states && count_within(source, begin, end) > 0) {
        rp_state_copy(&context->pages, context->states[to], context->states[from]);
    }
    return RP_OK;
}

reprise_status reprise_seq_copy(reprise_context *context, int32_t from, int32_t to, int32_t begin,
                                int32_t end) {
    rp_error err;
    rp_status status = rp_api_check_seq(context, "from", from, &err);
    if (status == RP_OK) status = rp_api_check_seq(context, "to", to, &err);
    if (status == RP_OK) status = copy(context, from, to, begin, end, &err);
    return rp_api_result(status, &err);
}

reprise_status reprise_seq_keep(reprise_context *context, int32_t seq) {
    rp_error err;
    const rp_status status = rp_api_check_seq(context, "seq", seq, &err);
    if (status == RP_OK) rp_seq_keep(context->seqs, context->n_seqs, &context->pages, seq);
    return rp_api_result(status, &err);
}

reprise_status reprise_seq_shift(reprise_context *context, int32_t seq, int32_t begin, int32_t end,
                                 int32_t distance) {
    rp_error err;
    rp_status status = rp_api_check_seq(context, "seq", seq, &err);
    if (status == RP_OK && context->states && distance != 0 &&
        count_within(&context->seqs[seq], begin, end) > 0) {
        status = rp_fail(&err, RP_UNSUPPORTED,
                         "a model with recurrent layers cannot shift tokens; empty the sequence, "
                         "and decode them again");
    }
    if (status == RP_OK) {
        status = rp_seq_shift(&context->seqs[seq], &context->pages, begin, end, distance, &err);
    }
    return rp_api_result(status, &err);
}

static bool has_seq(const reprise_context *context, int32_t seq) {
    rp_error err;
    return rp_api_result(rp_api_check_seq(context, "seq", seq, &err), &err) == REPRISE_OK;
}

int32_t reprise_seq_pos_min(const reprise_context *context, int32_t seq) {
    return has_seq(context, seq) ? rp_seq_pos_min(&context->seqs[seq]) : -2;
}

int32_t reprise_seq_pos_max(const reprise_context *context, int32_t seq) {
    return has_seq(context, seq) ? rp_seq_pos_max(&context->seqs[seq]) : -2;
}

reprise_status reprise_kv_clear(reprise_context *context) {
    RP_REQUIRE(context, "'context' is NULL");
    for (int32_t i = 0; i < context->n_seqs; i++) rp_seq_clear(&context->seqs[i], &context->pages);
    return REPRISE_OK;
}
