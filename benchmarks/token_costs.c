/* The CPU time that goes on tokens outside the model, each the median of many runs:
 *
 *   token_costs                sampling one token of 150,000
 *   token_costs FOLDER TEXT    a chat request with 200 KB of the text, from JSON to token ids */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/file.h"
#include "base/json_write.h"
#include "base/utf8.h"
#include "chat/chat.h"
#include "chat/message_json.h"
#include "sample/sampler.h"

enum { RUNS = 51, VOCABULARY = 150000, N_PROMPT = 4000, TEXT_SIZE = 200000 };

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int by_value(const void *first, const void *second) {
    const double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

static double median(double *values) {
    qsort(values, RUNS, sizeof *values, by_value);
    return values[RUNS / 2];
}

static uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32);
}

/* Nearly normal, with a few tokens raised by up to `peak`. */
static void make_logits(float deviation, float peak, float *logits) {
    uint64_t state = 1;
    for (size_t i = 0; i < VOCABULARY; i++) {
        float sum = -6;
        for (int k = 0; k < 12; k++) sum += (float)next_random(&state) * 0x1p-32F;
        logits[i] = deviation * sum;
    }
    for (int k = 1; k <= 8; k++) logits[next_random(&state) % VOCABULARY] += peak * (float)k / 8;
}

/* `with_extras` adds a repetition penalty over a long prompt, and five logprobs. */
static rp_status time_sampling(rp_sampler_space *space, rp_sampling sampling, bool with_extras,
                               const float *logits, rp_error *err) {
    static int32_t prompt[N_PROMPT];
    for (int32_t i = 0; i < N_PROMPT; i++) prompt[i] = i * (VOCABULARY / N_PROMPT);
    sampling.repetition_penalty = with_extras ? 1.1F : 1;
    rp_sampler *sampler;
    rp_status status = rp_sampler_create(&sampling, 0, prompt, N_PROMPT, &sampler, err);
    double seconds[RUNS];
    for (int run = 0; status == RP_OK && run < RUNS; run++) {
        const double start = cpu_seconds();
        const int32_t token = rp_sampler_pick(sampler, space, logits);
        rp_logprobs logprobs;
        if (with_extras) rp_logprobs_compute(space, logits, token, 5, &logprobs);
        status = rp_sampler_accept(sampler, token, err);
        seconds[run] = cpu_seconds() - start;
    }
    if (status == RP_OK) printf(" %.0f |", median(seconds) * 1e6);
    rp_sampler_free(&sampler);
    return status;
}

static rp_status report_sampling(rp_error *err) {
    static const struct {
        const char *name;
        rp_sampling sampling;
    } cases[] = {
        {"Greedy", {.top_p = 1}},
        {"Temperature 1", {.temperature = 1, .top_p = 1}},
        {"`top_k` 40", {.temperature = 1, .top_k = 40, .top_p = 1}},
        {"`top_k` 1000", {.temperature = 1, .top_k = 1000, .top_p = 1}},
        {"`top_p` 0.9", {.temperature = 1, .top_p = 0.9F}},
        {"`min_p` 0.05", {.temperature = 1, .top_p = 1, .min_p = 0.05F}},
        {"`top_p` and `min_p`", {.temperature = 1, .top_p = 0.9F, .min_p = 0.05F}},
    };
    static float logits[2][VOCABULARY];
    make_logits(2, 20, logits[0]);
    make_logits(0.7F, 0, logits[1]);
    rp_sampler_space *space;
    rp_status status =
        rp_sampler_space_create(rp_kernels_select(rp_isa_best()), VOCABULARY, &space, err);
    puts("| Microseconds | Peaked | Flat | Peaked, penalty, logprobs | Flat, penalty, logprobs |\n"
         "|---|---|---|---|---|");
    for (size_t i = 0; status == RP_OK && i < RP_COUNT(cases); i++) {
        printf("| %s |", cases[i].name);
        for (int column = 0; status == RP_OK && column < 4; column++) {
            status = time_sampling(space, cases[i].sampling, column >= 2, logits[column % 2], err);
        }
        putchar('\n');
    }
    rp_sampler_space_free(&space);
    return status;
}

/* The text in `n_messages` equal parts, cut between characters. Each ends with a letter. */
static void write_messages(const rp_map *text, size_t n_messages, rp_buffer *out) {
    const size_t part = (text->size < TEXT_SIZE ? text->size : TEXT_SIZE) / n_messages;
    const char *at = text->data;
    rp_buffer content = {0};
    rp_writer writer = {.out = out};
    rp_write_array(&writer, NULL);
    for (size_t i = 0; i < n_messages; i++) {
        const size_t size = rp_utf8_valid_prefix(at, part);
        rp_write_object(&writer, NULL);
        rp_write_text(&writer, "role", i % 2 ? "assistant" : "user");
        rp_buffer_truncate(&content, 0);
        rp_buffer_printf(&content, "%.*s x", (int)size, at);
        rp_write_text(&writer, "content", rp_buffer_string(&content));
        rp_write_object_end(&writer);
        at += size;
    }
    rp_write_array_end(&writer);
    out->failed |= content.failed;
    rp_buffer_free(&content);
}

typedef struct {
    double parsing, rendering;
    size_t n_tokens;
} request_cost;

/* Each run changes the letter that ends the last message, as a new question would. */
static rp_status time_request(const rp_chat *chat, rp_buffer *body, const rp_text_owner *owner,
                              request_cost *out, rp_error *err) {
    double parsing[RUNS], rendering[RUNS];
    for (int run = 0; run < RUNS; run++) {
        strrchr(body->data, '"')[-1] = (char)(run < 26 ? 'a' + run : 'A' + run - 26);
        rp_json *messages = NULL;
        rp_prompt prompt = {0};
        const double start = cpu_seconds();
        RP_TRY(rp_json_parse(body->data, body->size, RP_JSON_REQUEST, &messages, err));
        parsing[run] = cpu_seconds() - start;
        rp_message_list list;
        rp_status status = rp_messages_read(messages, &list, err);
        const rp_conversation conversation = {
            .messages = &list, .add_generation_prompt = true, .owner = owner};
        if (status == RP_OK) status = rp_chat_render(chat, &conversation, &prompt, err);
        rendering[run] = cpu_seconds() - start - parsing[run];
        out->n_tokens = prompt.tokens.count;
        rp_prompt_free(&prompt);
        rp_messages_free(&list);
        rp_json_free(&messages);
        RP_TRY(status);
    }
    out->parsing = median(parsing);
    out->rendering = median(rendering);
    return RP_OK;
}

static rp_status report_request(const rp_chat *chat, const rp_map *text, size_t n_messages,
                                rp_error *err) {
    static const rp_text_owner owner;
    rp_buffer body = {0};
    write_messages(text, n_messages, &body);
    request_cost fresh, again;
    rp_status status =
        body.failed ? rp_no_memory(err) : time_request(chat, &body, NULL, &fresh, err);
    if (status == RP_OK) status = time_request(chat, &body, &owner, &again, err);
    if (status == RP_OK) {
        printf("| %zu | %zu | %.2f | %.2f | %.2f |\n", n_messages, fresh.n_tokens,
               fresh.parsing * 1e3, fresh.rendering * 1e3, again.rendering * 1e3);
    }
    rp_buffer_free(&body);
    return status;
}

static rp_status report_requests(const char *folder, const char *path, rp_error *err) {
    rp_map text;
    RP_TRY(rp_map_open(path, &text, err));
    rp_tokenizer *tokenizer = NULL;
    rp_chat *chat = NULL;
    rp_status status = rp_tokenizer_open(folder, &tokenizer, err);
    if (status == RP_OK) status = rp_chat_open(folder, tokenizer, &chat, err);
    if (status == RP_OK) {
        puts("| Messages | Tokens | Parsing, ms | Template and tokenizer, ms | The same with a new "
             "end, ms |\n"
             "|---|---|---|---|---|");
        status = report_request(chat, &text, 1, err);
    }
    if (status == RP_OK) status = report_request(chat, &text, 501, err);
    rp_chat_free(&chat);
    rp_tokenizer_free(&tokenizer);
    rp_map_close(&text);
    return status;
}

int main(int argc, char **argv) {
    rp_error err = {.message = "usage: token_costs [FOLDER TEXT]"};
    rp_status status = RP_INVALID;
    if (argc == 1) status = report_sampling(&err);
    if (argc == 3) status = report_requests(argv[1], argv[2], &err);
    if (status != RP_OK) fprintf(stderr, "%s\n", err.message);
    return status != RP_OK;
}
