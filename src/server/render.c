#include "server/render.h"

#include <math.h>
#include <stdio.h>

#include "server/output_format.h"

const char *rp_miss_name(rp_miss miss) {
    static const char *const names[] = {
        [RP_MISS_COLD] = "cold", [RP_MISS_DIVERGED] = "diverged", [RP_MISS_OFF] = "off"};
    return names[miss];
}

static void render_miss(rp_writer *writer, const rp_totals *totals) {
    if (totals->miss == RP_MISS_NONE) {
        rp_write_null(writer, "miss");
        return;
    }
    rp_write_object(writer, "miss");
    rp_write_text(writer, "reason", rp_miss_name(totals->miss));
    rp_write_int(writer, "token", totals->miss_token);
    if (totals->miss_message >= 0) {
        rp_write_int(writer, "message", totals->miss_message);
    } else {
        rp_write_null(writer, "message");
    }
    rp_write_object_end(writer);
}

void rp_render_cache(rp_writer *writer, const rp_totals *totals) {
    rp_write_object(writer, "cache");
    rp_write_bool(writer, "exact", totals->shifted_tokens == 0 && totals->evicted_tokens == 0);
    rp_write_int(writer, "prefix_tokens", totals->cached_tokens - totals->shifted_tokens);
    rp_write_int(writer, "shifted_tokens", totals->shifted_tokens);
    rp_write_int(writer, "computed_tokens", totals->prompt_tokens - totals->cached_tokens);
    rp_write_int(writer, "pruned_messages", totals->pruned_messages);
    if (totals->pruned_documents > 0) {
        rp_write_int(writer, "pruned_documents", totals->pruned_documents);
    }
    rp_write_int(writer, "evicted_tokens", totals->evicted_tokens);
    render_miss(writer, totals);
    rp_write_object_end(writer);
}

static void render_measure(rp_writer *writer, const char *phase, const char *unit, double value) {
    char key[32];
    snprintf(key, sizeof key, "%s_%s", phase, unit);
    rp_write_double(writer, key, isfinite(value) ? round(value * 1000) / 1000 : 0);
}

static void render_phase(rp_writer *writer, const char *phase, double tokens, double seconds) {
    render_measure(writer, phase, "ms", 1000 * seconds);
    render_measure(writer, phase, "per_token_ms", 1000 * seconds / tokens);
    render_measure(writer, phase, "per_second", tokens / seconds);
}

static void render_timings(rp_writer *writer, const rp_totals *totals) {
    const int64_t computed = totals->prompt_tokens - totals->cached_tokens;
    rp_write_object(writer, "timings");
    rp_write_int(writer, "cache_n", totals->cached_tokens);
    rp_write_int(writer, "prompt_n", computed);
    render_phase(writer, "prompt", (double)computed, totals->prompt_seconds);
    rp_write_int(writer, "predicted_n", totals->generated_tokens);
    render_phase(writer, "predicted", (double)totals->generated_tokens, totals->reply_seconds);
    rp_write_int(writer, "draft_n", totals->drafted_tokens);
    rp_write_int(writer, "draft_n_accepted", totals->accepted_tokens);
    render_measure(writer, "queue", "ms", 1000 * totals->queue_seconds);
    rp_write_object_end(writer);
}

static void render_seed(rp_writer *writer, const rp_settings *settings) {
    if (settings->seed_negative) {
        rp_write_int(writer, "seed", (int64_t)settings->request.sampling.seed);
    } else {
        rp_write_uint(writer, "seed", settings->request.sampling.seed);
    }
}

void rp_render_report(rp_writer *writer, const rp_totals *totals, const rp_settings *settings) {
    rp_render_cache(writer, totals);
    render_timings(writer, totals);
    render_seed(writer, settings);
    rp_render_unenforced(writer, settings);
}

void rp_render_ids(rp_writer *writer, const char *key, const rp_token_list *list, size_t from) {
    rp_write_array(writer, key);
    for (size_t i = from; i < list->count; i++) rp_write_int(writer, NULL, list->items[i].token);
    rp_write_array_end(writer);
}

void rp_render_token(rp_writer *writer, const char *key, const rp_tokenizer *tokenizer,
                     int32_t id) {
    size_t size;
    const char *bytes = rp_tokenizer_bytes(tokenizer, id, &size);
    rp_write_string(writer, key, bytes, size);
}

void rp_render_bytes(rp_writer *writer, const char *key, const rp_tokenizer *tokenizer,
                     int32_t id) {
    size_t size;
    const char *bytes = rp_tokenizer_bytes(tokenizer, id, &size);
    rp_write_array(writer, key);
    for (size_t i = 0; i < size; i++) rp_write_int(writer, NULL, (uint8_t)bytes[i]);
    rp_write_array_end(writer);
}

static void open_logprob(rp_writer *writer, const rp_tokenizer *tokenizer, int32_t id,
                         float value) {
    rp_write_object(writer, NULL);
    rp_write_int(writer, "id", id);
    rp_render_token(writer, "token", tokenizer, id);
    rp_render_bytes(writer, "bytes", tokenizer, id);
    rp_write_float(writer, "logprob", value);
}

void rp_render_logprobs(rp_writer *writer, const char *key, const rp_tokenizer *tokenizer,
                        const rp_token_list *list, size_t from) {
    rp_write_array(writer, key);
    for (size_t i = from; i < list->count; i++) {
        const rp_scored_token *scored = &list->items[i];
        open_logprob(writer, tokenizer, scored->token, scored->logprob);
        rp_write_array(writer, "top_logprobs");
        for (int32_t k = 0; k < scored->n_top; k++) {
            const rp_token_value *top = &list->top[scored->first_top + (size_t)k];
            open_logprob(writer, tokenizer, top->token, top->value);
            rp_write_object_end(writer);
        }
        rp_write_array_end(writer);
        rp_write_object_end(writer);
    }
    rp_write_array_end(writer);
}

rp_writer rp_sse_begin(rp_buffer *out) {
    rp_buffer_text(out, "data: ");
    return (rp_writer){.out = out};
}

void rp_sse_end(rp_writer *writer) {
    rp_buffer_text(writer->out, "\n\n");
}

rp_writer rp_event_begin(rp_buffer *out, const char *type) {
    rp_buffer_printf(out, "event: %s\n", type);
    rp_writer writer = rp_sse_begin(out);
    rp_write_object(&writer, NULL);
    rp_write_text(&writer, "type", type);
    return writer;
}

void rp_event_end(rp_writer *writer) {
    rp_write_object_end(writer);
    rp_sse_end(writer);
}
