#include "server/generation.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/wait.h"
#include "server/render.h"
#include "server/reply_limit.h"

enum {
    HEARTBEAT_SECONDS = 2,
    EVENTS_PER_TURN = 16, /* from one job, so that a batch's prompts take turns in a stream */
    MAX_UNSENT_BYTES = 64 << 10, /* past this a stream takes no event until it has sent them */
};

struct rp_generation {
    const rp_dialect *dialect;
    rp_call call;
    rp_reply reply;
    rp_job **jobs;         /* one for each item; NULL once it is done */
    rp_progress *progress; /* each job's, as last seen */
    struct pollfd *polled; /* the jobs, then the socket */
    size_t n_running;
    size_t next_turn; /* the job whose events are taken next */
    bool progressed;  /* since the last comment */
};

/* The engine's memory is charged by estimate, because its thread allocates and frees most of it.
 * For the same reason, the meter is off in the calls that make jobs, take events and free jobs. */
static rp_status admit(rp_call *call, rp_request *requests, rp_charge *charge, rp_error *err) {
    size_t engine_bytes = 0;
    for (size_t i = 0; i < call->n_items; i++) {
        engine_bytes += rp_engine_request_bytes(call->service->engine, &requests[i]);
    }
    if (!rp_meter_add(engine_bytes)) return rp_no_memory(err);
    const size_t reply_bytes = rp_call_fit_reply(call, rp_charge_room(charge));
    for (size_t i = 0; i < call->n_items; i++) {
        requests[i].max_tokens = call->items[i].settings.request.max_tokens;
    }
    return rp_charge_admit(charge, reply_bytes) ? RP_OK : rp_no_memory(err);
}

rp_status rp_generation_submit(rp_generation *generation, rp_charge *charge, rp_error *err) {
    rp_call *call = &generation->call;
    const size_t count = call->n_items;
    rp_request *requests = rp_call_alloc(call, count, sizeof *requests);
    generation->jobs = rp_call_alloc(call, count, sizeof *generation->jobs);
    generation->progress = rp_call_alloc(call, count, sizeof *generation->progress);
    generation->polled = rp_call_alloc(call, count + 1, sizeof *generation->polled);
    if (!requests || !generation->jobs || !generation->progress || !generation->polled) {
        return rp_no_memory(err);
    }
    for (size_t i = 0; i < count; i++) {
        requests[i] = call->items[i].settings.request;
        rp_request_set_prompt(&requests[i], &call->items[i].prompt);
        requests[i].tenant.key = *call->key;
    }
    RP_TRY(admit(call, requests, charge, err));
    rp_meter *meter = rp_meter_use(NULL);
    const rp_status status =
        rp_engine_submit(call->service->engine, requests, count, generation->jobs, err);
    rp_meter_use(meter);
    RP_TRY(status);
    generation->n_running = count;
    for (size_t i = 0; i < count; i++) { /* the jobs have copies */
        rp_tokens *tokens = &call->items[i].prompt.tokens;
        rp_free(tokens->ids);
        *tokens = (rp_tokens){.count = tokens->count};
        rp_prompt_drop_media(&call->items[i].prompt);
    }
    return RP_OK;
}

rp_status rp_generation_prepare(const rp_service *service, const rp_dialect *dialect,
                                const rp_json *body, const rp_digest *key, rp_client client,
                                rp_generation **out, rp_error *err) {
    rp_generation *generation = *out = rp_alloc(1, sizeof *generation);
    if (!generation) return rp_no_memory(err);
    generation->dialect = dialect;
    generation->call = rp_call_begin(service);
    generation->call.key = key;
    generation->call.client = client;
    rp_status status = dialect->parse(body, &generation->call, err);
    if (status == RP_OK) status = rp_call_limit_reply(&generation->call, err);
    if (status == RP_OK) status = rp_reply_begin(&generation->reply, &generation->call, err);
    if (status != RP_OK) rp_generation_free(out);
    return status;
}

static void end_job(rp_generation *generation, size_t index) {
    rp_meter *meter = rp_meter_use(NULL);
    rp_job_free(&generation->jobs[index]);
    rp_meter_use(meter);
    generation->n_running--;
}

static bool take_event(rp_job *job, rp_event *event) {
    rp_meter *meter = rp_meter_use(NULL);
    const bool found = rp_job_next(job, event);
    rp_meter_use(meter);
    return found;
}

static void cancel_jobs(rp_generation *generation) {
    for (size_t i = 0; generation->n_running > 0; i++) {
        if (generation->jobs[i]) end_job(generation, i);
    }
}

void rp_generation_free(rp_generation **generation) {
    if (!*generation) return;
    cancel_jobs(*generation);
    rp_reply_free(&(*generation)->reply);
    rp_call_free(&(*generation)->call);
    rp_free(*generation);
    *generation = NULL;
}

bool rp_generation_is_stream(const rp_generation *generation) {
    return generation->call.settings.stream;
}

const rp_reply *rp_generation_reply(const rp_generation *generation) {
    return &generation->reply;
}

static void send_news(const rp_generation *generation, rp_choice *choice, rp_buffer *out) {
    if (!rp_choice_has_news(choice)) return;
    generation->dialect->write_chunk(&generation->reply, choice, out);
    rp_choice_mark_sent(choice);
}

static void stream_event(const rp_generation *generation, const rp_result *result,
                         const rp_event *event, rp_buffer *out) {
    if (event->type == RP_EVENT_PROMPT_TOKEN) return;
    rp_choice *choice = &result->choices[event->choice];
    if (choice->finished && rp_choice_has_text(choice)) {
        /* What was held back goes first: some clients read no text from the last chunk. */
        choice->finished = false;
        send_news(generation, choice, out);
        choice->finished = true;
    }
    send_news(generation, choice, out);
}

/* For heartbeats, and so that a stream shows its hit from the first token on. */
static void note_progress(rp_generation *generation, size_t index) {
    rp_result *result = &generation->reply.results[index];
    if (result->n_generated > 1 || result->choices[0].finished) return;
    rp_progress now = rp_job_progress(generation->jobs[index]);
    if (now.done < now.cache.prefix_tokens) now.done = now.cache.prefix_tokens; /* no step yet */
    rp_progress *seen = &generation->progress[index];
    generation->progressed |= now.started != seen->started || now.done != seen->done;
    *seen = now;
    result->cache = now.cache;
}

/* Sets *more if the job may have further events ready, in which case its fd says nothing. */
static rp_status take_turn(rp_generation *generation, size_t index, rp_buffer *out, bool *more,
                           rp_error *err) {
    rp_job *job = generation->jobs[index];
    rp_event event;
    for (int taken = 0; taken < EVENTS_PER_TURN && out->size < MAX_UNSENT_BYTES; taken++) {
        if (!take_event(job, &event)) {
            note_progress(generation, index);
            return RP_OK;
        }
        if (event.type == RP_EVENT_ERROR) return rp_fail(err, event.status, "%s", event.text);
        if (event.type == RP_EVENT_TOKEN && !rp_meter_add(RP_ENGINE_BYTES_PER_TOKEN)) {
            return rp_no_memory(err);
        }
        RP_TRY(rp_reply_add(&generation->reply, index, &event, err));
        note_progress(generation, index);
        if (rp_generation_is_stream(generation)) {
            stream_event(generation, &generation->reply.results[index], &event, out);
        }
        if (rp_job_done(job)) {
            end_job(generation, index);
            return RP_OK;
        }
    }
    *more = true;
    return RP_OK;
}

/* The HTTP library does not watch a socket while we hold its thread, so we do. */
static rp_status wait_for_news(rp_generation *generation, int socket, int milliseconds, bool *gone,
                               rp_error *err) {
    const size_t count = generation->call.n_items;
    for (size_t i = 0; i < count; i++) {
        const rp_job *job = generation->jobs[i];
        generation->polled[i] = (struct pollfd){.fd = job ? rp_job_fd(job) : -1, .events = POLLIN};
    }
    if (rp_poll_with_peer(generation->polled, count, socket, milliseconds, gone) < 0 &&
        errno != EINTR) {
        return rp_fail(err, RP_IO, "cannot wait for the engine (errno %d)", errno);
    }
    return RP_OK;
}

static void write_heartbeat(rp_generation *generation, rp_buffer *out) {
    int64_t done = 0, total = 0;
    bool started = false;
    for (size_t i = 0; i < generation->call.n_items; i++) {
        started |= generation->progress[i].started;
        done += generation->progress[i].done;
        total += (int64_t)generation->call.items[i].prompt.tokens.count;
    }
    const char *phase = !started ? "queued" : done < total ? "prefill" : "decode";
    rp_buffer_printf(out, ": %s %" PRId64 "/%" PRId64, phase, done, total);
    if (started && generation->call.settings.stream_progress) {
        const rp_totals totals =
            rp_results_total(generation->reply.results, generation->reply.n_results);
        rp_writer writer = {.out = out};
        rp_buffer_printf(out, " ");
        rp_write_object(&writer, NULL);
        rp_render_cache(&writer, &totals);
        rp_write_object_end(&writer);
    }
    rp_buffer_printf(out, "\n\n");
    generation->progressed = false;
}

static void write_ending(const rp_generation *generation, rp_buffer *out) {
    const rp_dialect *dialect = generation->dialect;
    if (!rp_generation_is_stream(generation)) {
        dialect->write_reply(&generation->reply, &(rp_writer){.out = out});
    } else if (dialect->write_end) {
        dialect->write_end(&generation->reply, out);
    }
}

static rp_status run(rp_generation *generation, int socket, bool heartbeats, rp_buffer *out,
                     bool *gone, rp_error *err) {
    const double heartbeat_at = rp_now() + HEARTBEAT_SECONDS;
    int milliseconds = 0;
    while (out->size == 0 && !out->failed) {
        RP_TRY(wait_for_news(generation, socket, milliseconds, gone, err));
        if (*gone) return RP_OK;
        bool more = false;
        for (size_t i = 0; i < generation->call.n_items && out->size < MAX_UNSENT_BYTES; i++) {
            const size_t index = generation->next_turn;
            generation->next_turn = (index + 1) % generation->call.n_items;
            if (generation->jobs[index]) RP_TRY(take_turn(generation, index, out, &more, err));
        }
        const double seconds_left = heartbeat_at - rp_now();
        if (generation->n_running == 0) {
            write_ending(generation, out);
            break;
        }
        const bool due = seconds_left <= 0 ||
                         (generation->progressed && generation->call.settings.stream_progress);
        if (heartbeats && due && out->size == 0) write_heartbeat(generation, out);
        milliseconds = more ? 0 : heartbeats ? (int)ceil(1000 * seconds_left) : -1;
    }
    return out->failed ? rp_no_memory(err) : RP_OK;
}

rp_status rp_generation_next(rp_generation *generation, int socket, bool heartbeats, rp_buffer *out,
                             rp_generation_state *state, rp_error *err) {
    bool gone = false;
    heartbeats &= rp_generation_is_stream(generation);
    const rp_status status = run(generation, socket, heartbeats, out, &gone, err);
    if (status == RP_OK && !gone) {
        *state = generation->n_running > 0 ? RP_GENERATION_RUNNING : RP_GENERATION_DONE;
    } else {
        cancel_jobs(generation);
        *state = gone ? RP_GENERATION_ABANDONED : RP_GENERATION_FAILED;
    }
    return status;
}

void rp_generation_describe(const rp_generation *generation, char *out, size_t size) {
    const rp_totals totals =
        rp_results_total(generation->reply.results, generation->reply.n_results);
    /* A request that was cut short has computed less than the rest of its prompt. */
    int64_t done = 0;
    for (size_t i = 0; i < generation->reply.n_results; i++) {
        const rp_result *result = &generation->reply.results[i];
        const bool whole = result->n_generated > 0 || result->choices[0].finished;
        done += whole ? (int64_t)result->item->prompt.tokens.count : generation->progress[i].done;
    }
    char miss[80] = "", message[32] = "";
    if (totals.miss == RP_MISS_DIVERGED) {
        if (totals.miss_message >= 0) {
            snprintf(message, sizeof message, " in message %d", totals.miss_message);
        }
        snprintf(miss, sizeof miss, "; diverged at token %d%s", totals.miss_token, message);
    } else if (totals.miss != RP_MISS_NONE) {
        snprintf(miss, sizeof miss, "; %s", rp_miss_name(totals.miss));
    }
    char shifted[48] = "", pruned[48] = "", evicted[48] = "";
    if (totals.shifted_tokens > 0) {
        snprintf(shifted, sizeof shifted, " with %" PRId64 " shifted", totals.shifted_tokens);
    }
    if (totals.pruned_messages > 0) {
        snprintf(pruned, sizeof pruned, "; pruned %" PRId64 " message%s", totals.pruned_messages,
                 totals.pruned_messages == 1 ? "" : "s");
    }
    if (totals.evicted_tokens > 0) {
        snprintf(evicted, sizeof evicted, " (evicted %" PRId64 ")", totals.evicted_tokens);
    }
    snprintf(out, size,
             "prompt %" PRId64 " (cached %" PRId64 "%s, computed %" PRId64 "%s%s), reply %" PRId64
             "%s",
             totals.prompt_tokens, totals.cached_tokens, shifted, done - totals.cached_tokens,
             pruned, miss, totals.generated_tokens, evicted);
}
