/* A batch of any length as forward passes. All is checked and reserved before the first. */
#include <string.h>

#include "api/context.h"
#include "base/alloc.h"

static rp_status check_item(const reprise_context *context, const reprise_batch_item *item,
                            rp_error *err) {
    RP_TRY(rp_api_check_seq(context, "seq", item->seq, err));
    RP_TRY(rp_check_range("n_tokens", (double)item->n_tokens, 1, RP_MAX_POSITION, err));
    RP_TRY(rp_check_range("n_logits", (double)item->n_logits, 0, (double)item->n_tokens, err));
    RP_TRY(rp_check_tokens("tokens", item->tokens, item->n_tokens,
                           context->model->bundle->config.spec.vocabulary_size, err));
    if (item->n_tokens <= (size_t)(RP_MAX_POSITION - rp_seq_end(&context->seqs[item->seq]))) {
        return RP_OK;
    }
    return rp_fail(err, RP_TOO_LONG, "positions end at %d; shift the sequence down",
                   RP_MAX_POSITION - 1);
}

static rp_status check(const reprise_context *context, const reprise_batch_item *items,
                       size_t n_items, rp_error *err) {
    RP_TRY(rp_check_range("n_items", (double)n_items, 0, context->n_seqs, err));
    for (size_t i = 0; i < n_items; i++) {
        rp_status status = check_item(context, &items[i], err);
        for (size_t j = 0; j < i && status == RP_OK; j++) {
            if (items[j].seq != items[i].seq) continue;
            status = rp_fail(err, RP_INVALID, "sequence %d is in the batch twice", items[i].seq);
        }
        if (status != RP_OK) return rp_error_context(err, status, "items[%zu]", i);
    }
    return RP_OK;
}

/* The page whose next slots the sequence would claim, or -1. */
static int32_t open_page(const rp_seq *seq, const rp_pages *pool) {
    return rp_seq_pages_needed(seq, pool, 1) == 0 ? seq->spans[seq->n_spans - 1].page : -1;
}

static int64_t count_pages(const reprise_context *context, const reprise_batch_item *items,
                           size_t n_items) {
    int64_t needed = 0;
    for (size_t i = 0; i < n_items; i++) {
        const rp_seq *seq = &context->seqs[items[i].seq];
        needed += rp_seq_pages_needed(seq, &context->pages, (int32_t)items[i].n_tokens);
        /* If an earlier item claims those slots first, this one must copy the page. */
        const int32_t page = open_page(seq, &context->pages);
        bool claimed = false;
        for (size_t j = 0; page >= 0 && j < i && !claimed; j++) {
            claimed = open_page(&context->seqs[items[j].seq], &context->pages) == page;
        }
        needed += claimed;
    }
    return needed;
}

static rp_status reserve(reprise_context *context, const reprise_batch_item *items, size_t n_items,
                         rp_error *err) {
    size_t n_rows = 0;
    for (size_t i = 0; i < n_items; i++) {
        rp_seq_reclaim(&context->seqs[items[i].seq], &context->pages);
        n_rows += items[i].n_logits;
    }
    const int64_t needed = count_pages(context, items, n_items);
    const int32_t n_free = context->pages.capacity - context->pages.n_used;
    if (needed > n_free) {
        return rp_fail(err, RP_TOO_LONG,
                       "the context is full: the batch needs %lld pages of %d tokens, and %d are "
                       "free; remove tokens, or raise 'max_tokens'",
                       (long long)needed, RP_PAGE_TOKENS, n_free);
    }
    for (size_t i = 0; i < n_items; i++) {
        rp_seq *seq = &context->seqs[items[i].seq];
        RP_TRY(rp_seq_reserve(seq, seq->length + (int32_t)items[i].n_tokens, err));
    }
    const size_t row_size =
        (size_t)context->model->bundle->config.spec.vocabulary_size * sizeof(float);
    return rp_grow(&context->logits, &context->row_capacity, n_rows, row_size) ? RP_OK
                                                                               : rp_no_memory(err);
}

static void run_step(reprise_context *context, int32_t n_items) {
    const size_t width = (size_t)context->model->bundle->config.spec.vocabulary_size;
    int32_t n_outputs = 0;
    for (int32_t i = 0; i < n_items; i++) n_outputs += context->step[i].n_outputs;
    rp_model_forward(context->weights, context->step, n_items);
    for (int32_t first = 0; first < n_outputs; first += RP_LOGIT_ROWS) {
        const int32_t count = n_outputs - first < RP_LOGIT_ROWS ? n_outputs - first : RP_LOGIT_ROWS;
        size_t stride;
        const float *rows = rp_model_logits(context->weights, first, count, &stride);
        for (int32_t r = 0; r < count; r++) {
            memcpy(context->logits + context->n_rows++ * width, rows + r * stride,
                   width * sizeof *rows);
        }
    }
}

/* Items go in order, so their rows of logits come out in order. */
static void run(reprise_context *context, const reprise_batch_item *items, size_t n_items) {
    const int32_t most = rp_model_batch_tokens(context->weights);
    int32_t room = most, n_in_step = 0;
    context->n_rows = 0;
    for (size_t i = 0; i < n_items; i++) {
        rp_seq *seq = &context->seqs[items[i].seq];
        const rp_state state = context->states ? context->states[items[i].seq] : NULL;
        const int32_t total = (int32_t)items[i].n_tokens;
        for (int32_t done = 0; done < total;) {
            const int32_t count = total - done < room ? total - done : room;
            const int32_t wanted = (int32_t)items[i].n_logits - (total - done - count);
            const int32_t n_outputs = wanted < 0 ? 0 : wanted < count ? wanted : count;
            const bool is_empty = seq->length == 0;
            rp_seq_extend(seq, &context->pages, count);
            context->step[n_in_step++] = (rp_batch_item){.tokens = items[i].tokens + done,
                                                         .n_tokens = count,
                                                         .n_outputs = n_outputs,
                                                         .spans = seq->spans,
                                                         .n_spans = seq->n_spans,
                                                         .state_from = is_empty ? NULL : state,
                                                         .state_to = state};
            done += count;
            room -= count;
            if (room > 0) continue;
            run_step(context, n_in_step);
            room = most;
            n_in_step = 0;
        }
    }
    if (n_in_step > 0) run_step(context, n_in_step);
}

reprise_status reprise_decode(reprise_context *context, const reprise_batch_item *items,
                              size_t n_items) {
    RP_REQUIRE(context, "'context' is NULL");
    RP_REQUIRE(items || n_items == 0, "'items' is NULL");
    rp_error err;
    const rp_host host = rp_api_enter();
    rp_status status = check(context, items, n_items, &err);
    if (status == RP_OK) status = reserve(context, items, n_items, &err);
    if (status == RP_OK) run(context, items, n_items);
    const char *fault = rp_model_fault(context->weights);
    if (fault) {
        context->n_rows = 0;
        status = rp_fail(&err, RP_IO, "%s", fault);
    }
    rp_api_leave(&host);
    return rp_api_result(status, &err);
}

const float *reprise_logits(const reprise_context *context, size_t row) {
    if (context && row < context->n_rows) {
        return context->logits + row * (size_t)context->model->bundle->config.spec.vocabulary_size;
    }
    rp_error err;
    rp_error_set(&err, "there is no row %zu of logits: the latest decode gave %zu", row,
                 context ? context->n_rows : 0);
    rp_api_result(RP_INVALID, &err);
    return NULL;
}
