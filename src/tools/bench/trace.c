#include "tools/bench/trace.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

rp_trace rp_trace_begin(int32_t n_prompt, int32_t max_tokens) {
    return (rp_trace){
        .asked_prompt = n_prompt,
        .asked_tokens = max_tokens,
        .prompt_tokens = -1,
        .completion_tokens = -1,
        .cached_tokens = -1,
        .drafted_tokens = -1,
    };
}

void rp_trace_fail(rp_trace *trace, const char *format, ...) {
    if (trace->fault[0]) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(trace->fault, sizeof trace->fault, format, arguments);
    va_end(arguments);
    for (char *at = trace->fault; *at; at++) {
        if ((unsigned char)*at < ' ') *at = ' ';
    }
}

void rp_trace_check(rp_trace *trace) {
    if (trace->n_chunks == 0) {
        rp_trace_fail(trace, "the reply was not a stream of completions");
    } else if (trace->prompt_tokens < 0 || trace->completion_tokens < 0) {
        rp_trace_fail(trace, "the stream had no usage, so its tokens cannot be checked");
    } else if (trace->asked_prompt >= 0 && trace->prompt_tokens != trace->asked_prompt) {
        rp_trace_fail(trace, "it counted %d prompt tokens, not %d", trace->prompt_tokens,
                      trace->asked_prompt);
    } else if (trace->completion_tokens != trace->asked_tokens) {
        rp_trace_fail(trace, "it generated %d tokens, not %d", trace->completion_tokens,
                      trace->asked_tokens);
    }
}

const char *rp_error_body_message(const rp_json *body) {
    const rp_json *error = rp_json_get(body, "error");
    const rp_json *places[] = {rp_json_get(error, "message"), error, rp_json_get(body, "message")};
    for (size_t i = 0; i < RP_COUNT(places); i++) {
        const char *message = rp_json_string(places[i], NULL);
        if (message) return message;
    }
    return NULL;
}

static void read_count(const rp_json *object, const char *key, int32_t *out) {
    int64_t value;
    if (rp_json_int(rp_json_get(object, key), &value) && value >= 0 && value <= INT32_MAX) {
        *out = (int32_t)value;
    }
}

static void read_event(rp_trace *trace, const rp_json *event, double time) {
    if (rp_json_get(event, "error")) {
        const char *message = rp_error_body_message(event);
        rp_trace_fail(trace, "the stream failed: %s", message ? message : "no reason given");
    }
    if (rp_json_count(rp_json_get(event, "choices")) > 0) {
        if (trace->n_chunks++ == 0) trace->first = time;
        trace->n_first_chunks += time == trace->first;
        trace->last = time;
        const rp_json *choice = rp_json_at(rp_json_get(event, "choices"), 0);
        const char *text = rp_json_string(rp_json_get(choice, "text"), NULL);
        const size_t size = strlen(trace->text);
        if (text) snprintf(trace->text + size, sizeof trace->text - size, "%s", text);
    }
    const rp_json *usage = rp_json_get(event, "usage");
    read_count(usage, "prompt_tokens", &trace->prompt_tokens);
    read_count(usage, "completion_tokens", &trace->completion_tokens);
    read_count(rp_json_get(event, "timings"), "cache_n", &trace->cached_tokens);
    read_count(rp_json_get(event, "timings"), "draft_n_accepted", &trace->drafted_tokens);
    read_count(rp_json_get(usage, "prompt_tokens_details"), "cached_tokens", &trace->cached_tokens);
}

static void read_line(rp_trace *trace, const char *line, size_t size, double time) {
    if (strncmp(line, "data:", 5) != 0) return;
    if (strncmp(line + 5 + strspn(line + 5, " "), "[DONE]", 6) == 0) return;
    rp_json *event = NULL;
    rp_error err;
    if (rp_json_parse(line + 5, size - 5, RP_JSON_FILE, &event, &err) == RP_OK) {
        read_event(trace, event, time);
    } else {
        rp_trace_fail(trace, "an event is not JSON: %s", err.message);
    }
    rp_json_free(&event);
}

void rp_trace_read(rp_trace *trace, rp_buffer *pending, double time) {
    size_t at = 0;
    while (at < pending->size) {
        const char *line = pending->data + at, *end = memchr(line, '\n', pending->size - at);
        if (!end) break;
        read_line(trace, line, (size_t)(end - line), time);
        at += (size_t)(end - line) + 1;
    }
    if (at == 0) return;
    memmove(pending->data, pending->data + at, pending->size - at);
    rp_buffer_truncate(pending, pending->size - at);
}
