/* A context's life, and the operations on its sequences. */
#include "api/context.h"

#include "base/alloc.h"

enum { MAX_SEQUENCES = 4096 };

static const rp_struct_layout LAYOUT = RP_LAYOUT(reprise_context_options, n_sequences);

reprise_status reprise_context_options_defaults(reprise_context_options *options, size_t size) {
    rp_error err;
    const reprise_context_options ours = {0};
    return rp_api_result(rp_layout_write(&LAYOUT, &ours, options, size, &err), &err);
}

static void copy_page(void *runner, int32_t to, int32_t from) {
    rp_runner_copy_page(runner, to, from);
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

    /* Each sequence may leave its last page part empty, and the two at the edges of a hole. */
    const int32_t n_pages = rp_pages_for(n_tokens) + 3 * n_seqs;
    RP_TRY(rp_bundle_borrow(context->model->bundle, &context->weights, err));
    rp_runner *runner = rp_model_runner(context->weights);
    RP_TRY(rp_runner_reserve_pages(runner, n_pages, err));
    return rp_pages_init(&context->pages, n_pages, copy_page, runner, err);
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
    rp_free(context->step);
    rp_free(context->logits);
    rp_free(context);
}

rp_status rp_api_check_seq(const reprise_context *context, const char *name, int32_t seq,
                           rp_error *err) {
    if (!context) return rp_fail(err, RP_INVALID, "'context' is NULL");
    return rp_check_range(name, seq, 0, context->n_seqs - 1, err);
}

reprise_status reprise_seq_remove(reprise_context *context, int32_t seq, int32_t begin,
                                  int32_t end) {
    rp_error err;
    const int32_t first = seq < 0 ? 0 : seq;
    rp_status status = rp_api_check_seq(context, "seq", first, &err);
    if (status == RP_OK) {
        status = rp_seq_remove(&context->seqs[first], seq < 0 ? context->n_seqs : 1,
                               &context->pages, begin, end, &err);
    }
    return rp_api_result(status, &err);
}

reprise_status reprise_seq_copy(reprise_context *context, int32_t from, int32_t to, int32_t begin,
                                int32_t end) {
    rp_error err;
    rp_status status = rp_api_check_seq(context, "from", from, &err);
    if (status == RP_OK) status = rp_api_check_seq(context, "to", to, &err);
    if (status == RP_OK) {
        status = rp_seq_copy(&context->seqs[from], &context->seqs[to], &context->pages, begin, end,
                             &err);
    }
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
