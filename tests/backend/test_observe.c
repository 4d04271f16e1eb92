/* The shares of attention that token eviction ranks by, against doubles. */
#include <math.h>
#include <string.h>

#include "backend/rig.h"

enum { SIZE = 64, HALF = SIZE / 2, GROUP = 3, N_KV_HEADS = 2, N_HEADS = GROUP * N_KV_HEADS };
enum { N_SPANS = 20, LENGTH = (N_SPANS - 1) * RP_PAGE_TOKENS + 3, N_OBSERVED = 8, STEP = 200 };
enum { WIDTH = (N_HEADS + 2 * N_KV_HEADS) * SIZE };

typedef uint64_t shares[N_OBSERVED][N_SPANS];

static float heads[LENGTH][WIDTH];
static const float sinks[N_HEADS] = {RP_NO_SINK, 9.5F, -4, 12, 0, 8};

static double turns(int d) {
    return pow(10000, -(double)(d % HALF) / HALF) / (2 * M_PI);
}

/* There is a hole after the fifth page, and the later pages have two shifts. */
static rp_span span_at(int32_t s, int32_t length) {
    const int32_t index = s * RP_PAGE_TOKENS, left = length - index;
    return (rp_span){.page = N_SPANS - 1 - s,
                     .count = (int16_t)(left < RP_PAGE_TOKENS ? left : RP_PAGE_TOKENS),
                     .index = index,
                     .position = index + (s >= 5 ? 640 : 0),
                     .shift = s / 8 * 77};
}

static void step(rp_runner *runner, int32_t begin, int32_t end, shares out) {
    rp_span spans[N_SPANS];
    /* The first item only moves the second one's rows. */
    rp_batch_item items[] = {
        {.n_tokens = 2, .spans = &(rp_span){N_SPANS, 0, 2, 0, 0, 0}, .n_spans = 1},
        {.n_tokens = end - begin, .spans = spans, .shares_stride = N_SPANS},
    };
    rp_batch_item *item = &items[1];
    for (; item->n_spans * RP_PAGE_TOKENS < end; item->n_spans++) {
        spans[item->n_spans] = span_at(item->n_spans, end);
    }
    const int32_t first = begin > LENGTH - N_OBSERVED ? begin : LENGTH - N_OBSERVED;
    if (end > first) {
        item->n_observed = end - first;
        item->shares = out[first - (LENGTH - N_OBSERVED)];
    }
    const rp_rows rows = rp_runner_rows(runner, HEADS);
    for (int32_t i = begin; i < end; i++)
        memcpy(rp_row(&rows, 2 + i - begin), heads[i], sizeof heads[i]);
    rp_runner_run(runner, (rp_stage){0, 2}, 0, rp_runner_begin(runner, items, 2));
}

/* The last tokens go in steps of `chunk`. */
static void observe(rp_kv_format format, rp_isa isa, int n_threads, int32_t chunk, shares out) {
    double rope_turns[HALF];
    for (int d = 0; d < HALF; d++) rope_turns[d] = turns(d);
    rp_program program = attention_program((rp_attention_shape){
        N_HEADS, N_KV_HEADS, SIZE, .score_scale = 0.25F, .rope_turns = rope_turns});
    for (int32_t i = 0; i < program.n_ops; i++) program.ops[i].attention.gains.sinks = sinks;
    const rp_backend_options options = {
        .kv_format = format, .isa = isa, .n_threads = n_threads, .max_batch_tokens = 2 + STEP};
    rig r;
    rig_open(&r, &program, options, N_SPANS + 1);
    memset(out, 0, sizeof(shares));
    for (int32_t at = 0; at < LENGTH;) {
        const int32_t count = at + STEP < LENGTH ? STEP : chunk;
        const int32_t end = at + count < LENGTH ? at + count : LENGTH;
        step(r.runner, at, end, out);
        at = end;
    }
    rig_close(&r);
    rp_program_free(&program);
}

static void turn(int32_t token, int head, double *out) {
    const float *x = heads[token] + head * SIZE;
    const int32_t position =
        span_at(token / RP_PAGE_TOKENS, LENGTH).position + token % RP_PAGE_TOKENS;
    for (int d = 0; d < SIZE; d++) {
        const double angle = 2 * M_PI * turns(d) * position;
        out[d] = x[d] * cos(angle) + (d < HALF ? -x[d + HALF] : x[d - HALF]) * sin(angle);
    }
}

static void add_true_shares(int32_t token, int head, double *out) {
    double query[SIZE], key[SIZE], masses[N_SPANS] = {0}, total = exp((double)sinks[head]);
    turn(token, head, query);
    for (int32_t other = 0; other <= token; other++) {
        turn(other, N_HEADS + head / GROUP, key);
        double score = 0;
        for (int d = 0; d < SIZE; d++) score += query[d] * key[d];
        masses[other / RP_PAGE_TOKENS] += exp(score / 4);
        total += exp(score / 4);
    }
    for (int s = 0; s < N_SPANS; s++) out[s] += masses[s] / total;
}

TEST(each_span_gets_its_share_of_the_softmax) {
    shares bytes, halves;
    observe(RP_KV_U8, rp_isa_best(), 2, STEP, bytes);
    observe(RP_KV_F16, rp_isa_best(), 2, STEP, halves);
    for (int row = 0; row < N_OBSERVED; row++) {
        double want[N_SPANS] = {0};
        for (int head = 0; head < N_HEADS; head++) {
            add_true_shares(LENGTH - N_OBSERVED + row, head, want);
        }
        for (int s = 0; s < N_SPANS; s++) { /* a span after the token gets exactly nothing */
            check_near((double)bytes[row][s] / RP_WHOLE_SHARE, want[s], 0.06 * want[s]);
            check_near((double)halves[row][s] / RP_WHOLE_SHARE, want[s], 0.003 * want[s]);
        }
    }
}

TEST(threads_chunks_and_instruction_sets_change_no_bit) {
    static const int32_t ways[][2] = {{1, 1}, {3, 5}, {7, STEP}};
    for (int format = 0; format < 2; format++) {
        shares want, got;
        observe((rp_kv_format)format, RP_ISA_SCALAR, 1, STEP, want);
        for (int isa = 0; isa < RP_ISA_COUNT; isa++) {
            for (size_t i = 0; i < RP_COUNT(ways) && rp_isa_present((rp_isa)isa); i++) {
                observe((rp_kv_format)format, (rp_isa)isa, ways[i][0], ways[i][1], got);
                assert_memory_equal(got, want, sizeof want);
            }
        }
    }
}

int main(void) {
    uint64_t seed = 1;
    for (int i = 0; i < LENGTH * WIDTH; i++) heads[i / WIDTH][i % WIDTH] = random_normal(&seed);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_span_gets_its_share_of_the_softmax),
        cmocka_unit_test(threads_chunks_and_instruction_sets_change_no_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
