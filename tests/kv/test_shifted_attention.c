/* Attention over moved spans, which turns the query, against doubles that turn the keys instead. */
#include <math.h>
#include <string.h>

#include "backend/rig.h"
#include "kv/seq.h"

enum { SIZE = 64, HALF = SIZE / 2, N_HEADS = 2, N_PAGES = 40, N_SLOTS = N_PAGES * RP_PAGE_TOKENS };

typedef struct {
    double turns[HALF];
    rp_program program;
    rig rig;
    rp_pages pool;
    rp_seq seq;
    uint64_t seed;
    float keys[N_SLOTS][SIZE], values[N_SLOTS][SIZE]; /* by slot, before RoPE */
} bench;

static bench the_bench;

static bench *bench_open(rp_kv_format format) {
    bench *b = &the_bench;
    for (int i = 0; i < HALF; i++) b->turns[i] = pow(10000, -(double)i / HALF) / (2 * M_PI);
    b->program = attention_program(
        (rp_attention_shape){N_HEADS, 1, SIZE, .score_scale = 0.125F, .rope_turns = b->turns});
    const rp_backend_options options = {RP_WEIGHTS_F16, format, rp_isa_best(), 2,
                                        .max_batch_tokens = 512};
    b->seed = 1;
    b->seq = (rp_seq){0};
    rig_open(&b->rig, &b->program, options, N_PAGES);
    check_ok(rp_pages_init(&b->pool, N_PAGES, NULL, NULL, &check_error));
    check_ok(rp_seq_reserve(&b->seq, N_SLOTS, &check_error));
    return b;
}

static void bench_close(bench *b) {
    rp_seq_clear(&b->seq, &b->pool);
    rp_pages_free(&b->pool);
    rig_close(&b->rig);
    rp_program_free(&b->program);
}

static double turned(const bench *b, const float *x, int d, int32_t position) {
    const double angle = 2 * M_PI * b->turns[d % HALF] * position;
    return x[d] * cos(angle) + (d < HALF ? -x[d + HALF] : x[d - HALF]) * sin(angle);
}

/* The relative error of the newest token's attention. */
static double error_of_last(const bench *b, int32_t row) {
    const rp_rows heads = rp_runner_rows(b->rig.runner, HEADS),
                  attended = rp_runner_rows(b->rig.runner, ATTENDED);
    const float *queries = rp_row(&heads, row), *got = rp_row(&attended, row);
    double error = 0, norm = 0;
    for (int head = 0; head < N_HEADS; head++) {
        double query[SIZE], sums[SIZE] = {0}, total = 0;
        for (int d = 0; d < SIZE; d++)
            query[d] = turned(b, queries + head * SIZE, d, rp_seq_end(&b->seq) - 1);
        for (const rp_span *span = b->seq.spans; span < b->seq.spans + b->seq.n_spans; span++) {
            for (int i = 0; i < span->count; i++) {
                const int slot = span->page * RP_PAGE_TOKENS + span->first + i;
                double score = 0;
                for (int d = 0; d < SIZE; d++)
                    score += query[d] * turned(b, b->keys[slot], d, span->position + i);
                total += exp(score / 8);
                for (int d = 0; d < SIZE; d++) sums[d] += exp(score / 8) * b->values[slot][d];
            }
        }
        for (int d = 0; d < SIZE; d++) {
            error += pow(got[head * SIZE + d] - sums[d] / total, 2);
            norm += pow(sums[d] / total, 2);
        }
    }
    return sqrt(error / norm);
}

/* Appends random tokens, in one step. */
static void append(bench *b, int32_t count) {
    rp_seq_extend(&b->seq, &b->pool, count);
    const rp_batch_item item = {
        .n_tokens = count, .n_outputs = 1, .spans = b->seq.spans, .n_spans = b->seq.n_spans};
    const rp_rows rows = rp_runner_rows(b->rig.runner, HEADS);
    for (int32_t i = 0; i < count; i++) {
        const int32_t index = b->seq.length - count + i;
        const rp_span *span = &item.spans[rp_item_span_at(&item, index)];
        const int32_t slot = span->page * RP_PAGE_TOKENS + span->first + index - span->index;
        float *heads = rp_row(&rows, i);
        for (int d = 0; d < (N_HEADS + 2) * SIZE; d++) heads[d] = random_normal(&b->seed);
        memcpy(b->keys[slot], heads + N_HEADS * SIZE, sizeof b->keys[0]);
        memcpy(b->values[slot], heads + (N_HEADS + 1) * SIZE, sizeof b->values[0]);
    }
    rp_runner_run(b->rig.runner, (rp_stage){0, b->program.n_ops}, 0,
                  rp_runner_begin(b->rig.runner, &item, 1));
}

static void move_from(bench *b, int32_t first_span, int32_t distance) {
    b->seq.exact_length = RP_PAGE_TOKENS;
    for (int32_t s = first_span; s < b->seq.n_spans; s++)
        b->seq.spans[s] = rp_span_moved(b->seq.spans[s], distance);
}

static const double tolerances[] = {[RP_KV_U8] = 0.035, [RP_KV_F16] = 0.001};

TEST(each_span_may_have_its_own_shift) {
    for (int format = 0; format < 2; format++) {
        bench *b = bench_open((rp_kv_format)format);
        for (int i = 0; i < 3; i++) append(b, 400);
        for (int32_t s = 1; s < b->seq.n_spans;
             s += 1 + s % 2) { /* cut each one's start, and close up */
            const int32_t cut = random_below(&b->seed, 40);
            b->seq.spans[s] = rp_span_part(b->seq.spans[s], cut, b->seq.spans[s].count - cut);
            move_from(b, s, s == 7 ? 1000003 : -cut);
            for (int32_t later = s; later < b->seq.n_spans; later++)
                b->seq.spans[later].index -= cut;
            b->seq.length -= cut;
        }
        static const int32_t counts[] = {1, 100, 3};
        for (size_t i = 0; i < RP_COUNT(counts); i++) {
            append(b, counts[i]);
            check_near(error_of_last(b, counts[i] - 1), 0, tolerances[format]);
        }
        bench_close(b);
    }
}

TEST(the_error_does_not_grow_over_200_shifts) {
    for (int format = 0; format < 2; format++) {
        bench *b = bench_open((rp_kv_format)format);
        append(b, 300);
        double early = 0, late = 0;
        for (int round = 0; round < 200; round++) {
            move_from(b, 1, round % 2 ? 4099 : -8 * (round > 0));
            append(b, 1);
            if (round < 20) early += error_of_last(b, 0) / 20;
            if (round >= 180) late += error_of_last(b, 0) / 20;
        }
        check_near(late, 0, tolerances[format]);
        check_near(late, early, 0.25 * early);
        bench_close(b);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_span_may_have_its_own_shift),
        cmocka_unit_test(the_error_does_not_grow_over_200_shifts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
