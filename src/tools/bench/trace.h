/* tools/bench/trace.h: what was seen of one streamed completion, and when. */
#ifndef RP_TOOLS_BENCH_TRACE_H
#define RP_TOOLS_BENCH_TRACE_H

#include "base/buffer.h"
#include "base/json.h"

enum { RP_FAULT_SIZE = 200, RP_TRACE_TEXT_SIZE = 256 };

/* The fault of a figure whose requests are still to be sent. */
#define RP_NOT_MEASURED "the run did not get this far"

/* Times are in seconds since the request was sent. A chunk is an event that has a choice. */
typedef struct {
    int32_t asked_prompt, asked_tokens;                      /* the first is -1 for a text */
    int32_t prompt_tokens, completion_tokens, cached_tokens; /* the server's; -1 if it gave none */
    int32_t drafted_tokens;                                  /* accepted ones; likewise */
    double first, last;                                      /* of the chunks */
    int32_t n_chunks;
    int32_t n_first_chunks;        /* those that arrived together with the first, and itself */
    char text[RP_TRACE_TEXT_SIZE]; /* the start of the reply */
    char fault[RP_FAULT_SIZE];     /* empty unless the request failed */
} rp_trace;

rp_trace rp_trace_begin(int32_t n_prompt, int32_t max_tokens);

/* Takes the whole lines of server-sent events out of `pending`, as having arrived at `time`. */
void rp_trace_read(rp_trace *trace, rp_buffer *pending, double time);

/* Keeps the first fault. */
void rp_trace_fail(rp_trace *trace, const char *format, ...) RP_PRINTF(2, 3);

/* Fails a trace that is not a whole reply of the lengths that were asked for. */
void rp_trace_check(rp_trace *trace);

/* The message in an error's body, in any of the usual shapes; or NULL. */
const char *rp_error_body_message(const rp_json *body);

#endif
