/* A seeded storm of requests, cancellations, flushes, readers that stall and failed allocations,
 * from several threads, on a cache that is far too small. Every reply with no shifted token must be
 * the start of what its request gets alone and without drafts, and in the end every page must be
 * free. Prints what happened, as JSON.
 *
 *     driver_storm FOLDER SEED ROUNDS [PICTURE | FOLDER OF THE DISK TIER | --window=TOKENS]...
 *
 * No family has both recurrent layers and a sliding window, so the last gives any model one. */
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/backend.h"
#include "base/alloc.h"
#include "base/half.h"
#include "engine/engine.h"
#include "model/model.h"
#include "support/check.h"
#include "tier/folder.h"
#include "tokenizer/tokenizer.h"

enum { N_PROMPTS = 12, MAX_PROMPT = 600, MAX_REPLY = 90, N_CHOICES = 2, N_CLIENTS = 3, N_OPEN = 4 };
enum { MAX_PICTURES = 8, PICTURE_GAP = 150 };

typedef struct {
    int32_t token;
    uint32_t logprob;
} outcome;

typedef struct {
    rp_media_span media[MAX_PROMPT];
    int32_t prompt[MAX_PROMPT], n_prompt, n_media;
    outcome scored[MAX_PROMPT], replies[N_CHOICES][MAX_REPLY];
} script;

typedef struct {
    rp_job *job;
    script *script;
    int32_t max_tokens, received[N_CHOICES];
} call;

static rp_engine *engine;
static rp_storage *disk;
static script scripts[N_PROMPTS];
static rp_media *pictures[MAX_PICTURES];
static int n_pictures;
static bool is_recurrent; /* then nothing is shifted or evicted */
static bool has_windows;
static bool recording;
static int n_rounds;
static atomic_int n_checked;

static void require(bool holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "driver_storm: %s\n", what);
    abort();
}

static rp_request request_for(const script *s) {
    rp_request request = rp_engine_default_request(engine);
    request.prompt = s->prompt;
    request.n_prompt = s->n_prompt;
    request.media = s->media;
    request.n_media = s->n_media;
    request.max_tokens = MAX_REPLY;
    request.n_choices = N_CHOICES;
    request.ignore_end = true;
    request.n_logprobs = 0;
    request.sampling.frequency_penalty = 0.1F;
    if ((s - scripts) % 2) { /* so that drafts are accepted */
        static const rp_token_value bias[] = {{100, 50}, {101, 48}};
        request.sampling.bias = bias;
        request.sampling.n_bias = RP_COUNT(bias);
    }
    if ((s - scripts) % 3 == 0 && !is_recurrent) request.kv_budget = 256;
    return request;
}

static void take_event(call *c, const rp_event *event) {
    if (event->type == RP_EVENT_ERROR) {
        require(event->status == RP_NO_MEMORY, event->text);
        return;
    }
    int32_t *received = &c->received[event->choice];
    if (event->type == RP_EVENT_FINISH) {
        require(*received == c->max_tokens, "a reply ended early");
        return;
    }
    if (event->type == RP_EVENT_TOKEN)
        require(event->index == (*received)++, "a token is out of order");
    outcome *want = event->type == RP_EVENT_TOKEN ? &c->script->replies[event->choice][event->index]
                                                  : &c->script->scored[event->index];
    const outcome got = {event->token, rp_float_bits(event->logprobs.chosen)};
    if (recording) *want = got;
    const bool exact = rp_job_progress(c->job).cache.shifted_tokens == 0;
    require(!exact || (want->token == got.token && want->logprob == got.logprob),
            "the bits differ");
    atomic_fetch_add(&n_checked, 1);
}

/* Reads at least `count` events, or to the end. */
static void read_events(call *c, int count) {
    while (count > 0 && !rp_job_done(c->job)) {
        rp_event event;
        if (rp_job_next(c->job, &event)) {
            take_event(c, &event);
            count--;
        } else {
            struct pollfd ready = {rp_job_fd(c->job), POLLIN, 0};
            require(poll(&ready, 1, 100000) == 1, "a request is stuck");
        }
    }
}

static void read_picture(const char *path) {
    rp_map file;
    rp_media_facts facts;
    require(rp_map_open(path, &file, NULL) == RP_OK, "cannot read a picture");
    const uint8_t *bytes = (const uint8_t *)file.data;
    require(rp_media_inspect(bytes, file.size, &facts, NULL) == RP_OK, "cannot decode a picture");
    pictures[n_pictures++] = rp_media_create(bytes, file.size, &facts, RP_DETAIL_AUTO);
    rp_map_close(&file);
}

/* The token before a picture chooses it, so prompts that start alike show the same ones. */
static void show_pictures(script *s) {
    const rp_encoders *encoders = &rp_engine_describe(engine)->encoders;
    for (int32_t at = 20; n_pictures > 0 && at + PICTURE_GAP < s->n_prompt; at += PICTURE_GAP) {
        rp_media *picture = pictures[s->prompt[at - 1] % n_pictures];
        for (int32_t piece = 0; piece < rp_media_count_pieces(encoders, picture); piece++) {
            const int32_t count = rp_media_measure(encoders, picture, piece).n_tokens;
            const rp_media_span span = {picture, piece, at + piece * (count + 1), count};
            for (int32_t i = 0; i < span.count; i++)
                s->prompt[span.begin + i] = encoders->of[RP_MEDIA_IMAGE].placeholder;
            s->media[s->n_media++] = span;
        }
    }
}

static void record_scripts(uint64_t seed) {
    recording = true;
    for (int i = 0; i < N_PROMPTS; i++) {
        script *s = &scripts[i];
        const int32_t shared = i ? random_below(&seed, MAX_PROMPT) : 0;
        s->n_prompt = i < 2 ? MAX_PROMPT : 1 + random_below(&seed, MAX_PROMPT);
        for (int32_t t = 0; t < MAX_PROMPT; t++) {
            s->prompt[t] = t < shared ? scripts[i / 2].prompt[t] : random_below(&seed, 500);
        }
        /* Past the shared start comes a stretch from elsewhere in that prompt, to be shifted. */
        const int32_t moved = i ? random_below(&seed, MAX_PROMPT - shared) : 0;
        const int32_t *source = scripts[i / 2].prompt + random_below(&seed, MAX_PROMPT - moved);
        memmove(s->prompt + shared, source, (size_t)moved * sizeof *source);
        show_pictures(s);
        rp_request request = request_for(s);
        request.reuse = RP_REUSE_OFF;
        if (s->n_media == 0) request.prompt_logprobs_from = 0;
        call c = {.script = s, .max_tokens = MAX_REPLY};
        require(rp_engine_submit(engine, &request, 1, &c.job, NULL) == RP_OK, "cannot submit");
        read_events(&c, INT32_MAX);
        rp_job_free(&c.job);
    }
    recording = false;
}

static rp_digest key_number(int32_t number) {
    return (rp_digest){{(uint8_t)number}};
}

static void submit(call *c, uint64_t *seed) {
    *c = (call){.script = &scripts[random_below(seed, N_PROMPTS)]};
    rp_request request = request_for(c->script);
    request.max_tokens = c->max_tokens = random_below(seed, 8) ? random_below(seed, MAX_REPLY) : 0;
    request.n_choices = 1 + random_below(seed, N_CHOICES);
    request.tenant.key = key_number(random_below(seed, 4) == 0);
    if (random_below(seed, 8) == 0) request.reuse = RP_REUSE_OFF;
    if (random_below(seed, 3) == 0 && !is_recurrent) request.reuse = RP_REUSE_SHIFT;
    request.draft_tokens = random_below(seed, RP_MAX_DRAFT_TOKENS + 1);
    request.draft_ngram = 1 + random_below(seed, 4);
    request.least_run = 1 << random_below(seed, 6);
    if (random_below(seed, 4) == 0 && request.n_media == 0)
        request.prompt_logprobs_from = random_below(seed, 2) * random_below(seed, MAX_PROMPT);
    const rp_status status = rp_engine_submit(engine, &request, 1, &c->job, NULL);
    require(status == RP_OK || status == RP_NO_MEMORY, "a request was refused");
}

/* A flush that lacks memory for a tier says so, and is repeated. */
static void flush(int32_t number) {
    const rp_digest key = key_number(number);
    int64_t n_tokens;
    for (int tries = 0; rp_engine_flush(engine, &key, &n_tokens, NULL) != RP_OK; tries++) {
        require(disk && tries < 100, "cannot flush");
    }
}

static void *client(void *argument) {
    uint64_t *seed = argument;
    call calls[N_OPEN] = {0};
    for (int round = 0; round < n_rounds; round++) {
        call *c = &calls[random_below(seed, N_OPEN)];
        const int32_t action = random_below(seed, 40);
        const int32_t number = random_below(seed, 2);
        if (action == 0) flush(number);
        if (action > 35) rp_alloc_fail_after(random_below(seed, 1 << random_below(seed, 8)));
        if (!c->job) {
            submit(c, seed);
            continue;
        }
        if (action > 5) read_events(c, 1 + random_below(seed, 200));
        if (action < 4 || rp_job_done(c->job)) rp_job_free(&c->job);
    }
    for (int i = 0; i < N_OPEN; i++) rp_job_free(&calls[i].job);
    return NULL;
}

static void storm(uint64_t seed) {
    pthread_t clients[N_CLIENTS];
    uint64_t seeds[N_CLIENTS];
    for (int i = 0; i < N_CLIENTS; i++) {
        seeds[i] = random_next(&seed);
        require(pthread_create(&clients[i], NULL, client, &seeds[i]) == 0, "cannot start a thread");
    }
    for (int i = 0; i < N_CLIENTS; i++) pthread_join(clients[i], NULL);
    rp_alloc_fail_after(-1);
    for (int32_t number = 0; number < 2; number++) flush(number);
}

static void report(void) {
    const rp_engine_stats s = rp_engine_read_stats(engine);
    rp_buffer text = {0};
    rp_writer writer = {.out = &text};
    rp_write_object(&writer, NULL);
    rp_write_uint(&writer, "left",
                  s.kv_bytes_used + s.kv_bytes_active + s.media_bytes_used + s.waiting + s.running);
    rp_write_int(&writer, "checked", atomic_load(&n_checked));
    rp_write_uint(&writer, "finished", s.finished);
    rp_write_uint(&writer, "cancelled", s.cancelled);
    rp_write_uint(&writer, "failed", s.failed);
    rp_write_uint(&writer, "preemptions", s.preemptions);
    rp_write_uint(&writer, "evicted_pages", s.evicted_pages);
    rp_write_uint(&writer, "prefix_tokens", s.prefix_tokens);
    rp_write_uint(&writer, "accepted_tokens", s.accepted_tokens);
    if (is_recurrent || has_windows) rp_write_uint(&writer, "gap_tokens", s.gap_tokens);
    if (!is_recurrent) {
        rp_write_uint(&writer, "shifted_tokens", s.shifted_tokens);
        rp_write_uint(&writer, "evicted_tokens", s.evicted_tokens);
    }
    if (n_pictures > 0) rp_write_uint(&writer, "encoded_pieces", s.encoded_pieces);
    rp_tier_stats tiers[RP_MAX_TIERS];
    if (rp_engine_read_tiers(engine, NULL, tiers) > 0) {
        rp_write_uint(&writer, "read_pages", tiers[0].read_pages);
    }
    rp_write_object_end(&writer);
    puts(rp_buffer_string(&text));
    rp_buffer_free(&text);
}

int main(int argc, char **argv) {
    require(argc >= 4 && argc <= 4 + MAX_PICTURES,
            "usage: driver_storm FOLDER SEED ROUNDS [PICTURE | FOLDER | --window=TOKENS]...");
    int32_t window = 0;
    for (int i = 4; i < argc; i++) {
        if (strncmp(argv[i], "--window=", 9) == 0) {
            window = (int32_t)strtol(argv[i] + 9, NULL, 10);
        } else if (rp_is_folder(argv[i])) {
            require(rp_folder_storage_open(argv[i], 1 << 20, &disk, NULL) == RP_OK, "no disk tier");
        } else {
            read_picture(argv[i]);
        }
    }
    const uint64_t seed = strtoull(argv[2], NULL, 10);
    n_rounds = (int)strtol(argv[3], NULL, 10);
    const rp_model_options options = {
        .backend = {.isa = rp_isa_best(), .n_threads = 2, .max_batch_tokens = 100}};
    rp_model *model;
    rp_tokenizer *tokenizer;
    rp_error err;
    require(rp_model_open(argv[1], &options, &model, &err) == RP_OK, err.message);
    require(rp_tokenizer_open(argv[1], &tokenizer, &err) == RP_OK, err.message);
    if (window > 0) ((rp_program *)rp_model_runner(model)->program)->shapes[0].window = window;
    const uint64_t state_pages = (uint64_t)rp_runner_state_pages(rp_model_runner(model));
    is_recurrent = state_pages > 0;
    /* The encoder's outputs take their share. */
    const uint64_t n_pages = (n_pictures > 0 ? 60 : window > 0 ? 16 : 22) + 6 * state_pages;
    const rp_engine_options limits = {.cache_bytes =
                                          n_pages * rp_runner_page_size(rp_model_runner(model)),
                                      .max_sequences = 6,
                                      .reuse = RP_REUSE_EXACT,
                                      .extra_end_token = -1,
                                      .near_storage = disk};
    require(rp_engine_start(model, tokenizer, &limits, &engine, &err) == RP_OK, err.message);
    has_windows = rp_runner_windows(rp_model_runner(model)).n_pages > 0;
    require(has_windows || window == 0, "the windows have no pages of their own");
    record_scripts(seed);
    storm(seed);
    report();
    rp_engine_free(&engine);
    rp_storage_free(&disk);
    rp_tokenizer_free(&tokenizer);
    rp_model_free(&model);
    for (int i = 0; i < n_pictures; i++) rp_media_free(&pictures[i]);
    return 0;
}
