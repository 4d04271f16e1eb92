/* The CPU time of constrained decoding, outside the model:
 *
 *   mask_costs MODEL    a folder with a tokenizer.json, or a GGUF file, which needs no weights
 *
 * Each schema's matcher is led through a valid reply, from a fresh start in each run. A token's
 * cost is its mask, the sampler's use of that, and accepting it. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "grammar/matcher.h"
#include "sample/sampler.h"
#include "tokenizer/tokenizer.h"

enum { RUNS = 10 };

#define PROSE                                                                                      \
    "In a village of La Mancha there lived not long since one of those gentlemen that keep a "     \
    "lance in the rack and an old buckler and a lean hack and a greyhound for coursing"
#define ROW                                                                                        \
    "{\"name\": \"Sancho Panza\", \"age\": 45, \"born\": \"1560-03-01\", \"role\": \"squire\"}"

static const struct {
    const char *name, *schema, *reply;
} cases[] = {
    {"any value", "{}", "[" ROW ", \"" PROSE "\", " ROW "]"},
    {"records",
     "{\"items\":{\"properties\":{\"name\":{\"type\":\"string\"},\"age\":{\"minimum\":0},"
     "\"born\":{\"format\":\"date\"},\"role\":{\"enum\":[\"knight\",\"squire\"]}}}}",
     "[" ROW ", " ROW ", " ROW "]"},
    {"string", "{\"type\":\"string\"}", "\"" PROSE "\""},
    {"maxLength", "{\"maxLength\":180}", "\"" PROSE "\""},
    {"pattern", "{\"pattern\":\"^[A-Za-z ]{1,200}$\"}", "\"" PROSE "\""},
    {"counted words", "{\"pattern\":\"^(\\\\w+ ){5,50}\\\\w+$\"}", "\"" PROSE "\""},
    {"lazy pattern", "{\"pattern\":\"^.{1,130} an .{1,130}$\"}", "\"" PROSE "\""},
};

typedef struct {
    const rp_token_index *index;
    rp_sampler_space *space;
    rp_sampler *sampler;
    float *logits;
} bench;

static double cpu_microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec * 1e-3;
}

/* Adds up the time beyond that of sampling without a mask. */
static rp_status follow(const bench *b, const rp_grammar *grammar, const rp_tokens *reply,
                        double *total, double *worst, rp_error *err) {
    rp_matcher *matcher;
    rp_status status = rp_matcher_create(grammar, b->index, false, &matcher, err);
    for (size_t i = 0; i < reply->count && status == RP_OK; i++) {
        b->logits[reply->ids[i]] = 20; /* like a model that means this reply */
        const double start = cpu_microseconds();
        rp_sampler_pick(b->sampler, b->space, b->logits);
        const double middle = cpu_microseconds();
        const int32_t token = rp_matcher_pick(matcher, b->sampler, b->space, b->logits);
        status = token >= 0 ? rp_matcher_accept(matcher, reply->ids[i], err) : rp_no_memory(err);
        const double extra = cpu_microseconds() - middle - (middle - start);
        b->logits[reply->ids[i]] = 0;
        *total += extra;
        *worst = fmax(*worst, extra);
    }
    rp_matcher_free(&matcher);
    return status;
}

static rp_status measure(const bench *b, size_t which, rp_error *err) {
    const char *text = cases[which].schema;
    rp_json *schema = NULL;
    rp_grammar_builder *builder = NULL;
    rp_grammar *grammar = NULL;
    rp_grammar_part value;
    rp_tokens reply = {0};
    const double start = cpu_microseconds();
    rp_status status = rp_json_parse(text, strlen(text), RP_JSON_FILE, &schema, err);
    if (status == RP_OK) status = rp_grammar_builder_create(&builder, err);
    if (status == RP_OK)
        status = rp_grammar_json(builder, schema, RP_SCHEMA_LEADING_SPACE, &value, err);
    if (status == RP_OK) status = rp_grammar_finish(builder, value, &grammar, err);
    const double building = cpu_microseconds() - start;
    text = cases[which].reply;
    if (status == RP_OK) {
        status =
            rp_tokenizer_encode(b->index->tokenizer, text, strlen(text), NULL, false, &reply, err);
    }
    double total = 0, worst = 0;
    for (int run = 0; run < RUNS && status == RP_OK; run++) {
        status = follow(b, grammar, &reply, &total, &worst, err);
    }
    if (status == RP_OK) {
        printf("%-14s %6.0f us to build; %6.0f us a token, %6.0f at worst\n", cases[which].name,
               building, total / RUNS / (double)reply.count, worst);
    }
    rp_tokens_free(&reply);
    rp_grammar_free(&grammar);
    rp_grammar_builder_free(&builder);
    rp_json_free(&schema);
    return status;
}

static rp_status measure_all(const rp_tokenizer *tokenizer, rp_error *err) {
    const int32_t size = rp_tokenizer_size(tokenizer);
    const rp_sampling sampling = {.repetition_penalty = 1, .temperature = 1, .top_p = 1};
    rp_token_index *index;
    const double start = cpu_microseconds();
    RP_TRY(rp_token_index_create(tokenizer, size, NULL, 0, &index, err));
    printf("%d tokens, indexed in %.1f ms\n", size, (cpu_microseconds() - start) / 1000);
    bench b = {.index = index, .logits = rp_alloc((size_t)size, sizeof(float))};
    rp_status status = b.logits ? RP_OK : rp_no_memory(err);
    const rp_kernels *kernels = rp_kernels_select(rp_isa_best());
    if (status == RP_OK) status = rp_sampler_space_create(kernels, size, &b.space, err);
    if (status == RP_OK) status = rp_sampler_create(&sampling, 0, NULL, 0, &b.sampler, err);
    for (size_t i = 0; i < RP_COUNT(cases) && status == RP_OK; i++) status = measure(&b, i, err);
    rp_sampler_free(&b.sampler);
    rp_sampler_space_free(&b.space);
    rp_free(b.logits);
    rp_token_index_free(&index);
    return status;
}

int main(int argc, char **argv) {
    rp_error err = {.message = "usage: mask_costs MODEL"};
    rp_tokenizer *tokenizer = NULL;
    rp_status status = argc == 2 ? rp_tokenizer_open(argv[1], &tokenizer, &err) : RP_INVALID;
    if (status == RP_OK) status = measure_all(tokenizer, &err);
    if (status != RP_OK) fprintf(stderr, "%s\n", err.message);
    rp_tokenizer_free(&tokenizer);
    return status != RP_OK;
}
