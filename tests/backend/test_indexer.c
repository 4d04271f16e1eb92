/* The indexer chooses the blocks that a dull version in doubles does, and attention sees just
 * those. Its keys come from a small set and some scores are zero, so ties are everywhere.
 *
 *     test_indexer           on the CPU, with each instruction set and several thread counts
 *     test_indexer DEVICE    on that device */
#include <math.h>
#include <string.h>

#include "backend/cpu/cpu.h"
#include "backend/ways.h"

enum {
    N_PAGES = 37,
    LENGTH = N_PAGES * RP_PAGE_TOKENS - 3,
    N_KEYS = 40,
    SIZE = 64,
    MOST_KEPT = 11
};
enum { SUMS = ATTENDED + 1, QUERIES, CHOICES, RESIDUAL }; /* more buffers */

typedef struct {
    rp_program program;
    const rp_indexer_shape *shape;
    rp_rows heads, sums, queries; /* for each token */
    const float *query_gain, *key_gain;
    double turns[SIZE / 2];
} model;

static void norm_and_turn(const model *m, const float *x, const float *gain, int32_t position,
                          double *out) {
    double squares = 0;
    for (int32_t i = 0; i < m->shape->head_size; i++) squares += (double)x[i] * x[i];
    for (int32_t i = 0; i < m->shape->head_size; i++)
        out[i] = x[i] / sqrt(squares / m->shape->head_size) * gain[i];
    for (int32_t i = 0, n = m->shape->n_turned; i < n; i++) {
        const double angle = 2 * M_PI * m->turns[i] * position, a = out[i], b = out[n + i];
        out[i] = a * cos(angle) - b * sin(angle);
        out[n + i] = b * cos(angle) + a * sin(angle);
    }
}

static double dull_score(const model *m, int32_t token, int32_t block) {
    const int32_t size = m->shape->head_size;
    double key[RP_MAX_HEAD] = {0}, query[RP_MAX_HEAD] = {0}, score = 0;
    const int32_t first = block * m->shape->block_size;
    norm_and_turn(m, rp_row(&m->sums, first + m->shape->block_size - 1), m->key_gain, first, key);
    for (int32_t head = 0; head < m->shape->n_heads; head++) {
        norm_and_turn(m, rp_row(&m->queries, token) + head * size, m->query_gain, token, query);
        double dot = 0;
        for (int32_t i = 0; i < size; i++) dot += query[i] * key[i];
        score += fmax(dot, 0);
    }
    return score;
}

/* No block that is left out beats one that is chosen, by more than keys in f16 can explain. */
static void check_choices(const model *m, int32_t token, const int32_t *chosen) {
    const int32_t n_blocks = rp_whole_blocks(m->shape, token), n_chosen = m->shape->n_chosen;
    double least = INFINITY;
    int32_t last_of_least = 0;
    for (int32_t i = 0; i < n_chosen; i++) {
        assert_in_range(chosen[i], i > 0 ? chosen[i - 1] + 1 : 0, n_blocks - 1);
        const double score = dull_score(m, token, chosen[i]);
        if (score <= least) least = score, last_of_least = chosen[i];
    }
    for (int32_t block = 0, i = 0; block < n_blocks; block++) {
        if (i < n_chosen && chosen[i] == block) {
            i++;
            continue;
        }
        const double score = dull_score(m, token, block);
        assert_true(score < least + 0.02);
        if (score == least && least > 0) assert_true(block > last_of_least);
    }
}

/* Attention's queries are zeros, so it gives the mean of the values that it sees. */
static void check_attention(const model *m, int32_t token, const int32_t *chosen,
                            const float *got) {
    const int32_t size = m->shape->block_size, column = m->program.shapes[0].value_column;
    const int32_t n_listed = chosen ? m->shape->n_chosen * size : 0;
    const int32_t tail = chosen ? rp_whole_blocks(m->shape, token) * size : 0;
    const int32_t n_seen = n_listed + token + 1 - tail;
    for (int32_t d = 0; d < SIZE; d++) {
        double sum = 0;
        for (int32_t i = 0; i < n_seen; i++) {
            const int32_t seen =
                i < n_listed ? chosen[i / size] * size + i % size : tail + i - n_listed;
            sum += rp_row(&m->heads, seen)[column + d];
        }
        check_near(got[d] * (double)n_seen, sum, 0.05 * sqrt(n_seen));
    }
}

/* `results` has a row for each token, which the first run fills in and checks. */
static void run_step(const model *m, rp_runner *runner, const rp_batch_item *item, rp_rows results,
                     bool *is_known) {
    const int32_t n_rows = item->n_tokens, first = rp_item_length(item) - n_rows;
    put(runner, HEADS, rp_rows_from(m->heads, first), n_rows);
    put(runner, SUMS, rp_rows_from(m->sums, first), n_rows);
    put(runner, QUERIES, rp_rows_from(m->queries, first), n_rows);
    rp_runner_run(runner, (rp_stage){0, m->program.n_ops}, 0, rp_runner_begin(runner, item, 1));
    const rp_rows choices = rp_runner_read(runner, CHOICES, n_rows);
    const rp_rows attended = rp_runner_read(runner, ATTENDED, item->n_outputs);
    const size_t size = (size_t)m->program.buffers[ATTENDED].width * sizeof(float);
    for (int32_t i = 0; i < item->n_outputs; i++) {
        const int32_t row = n_rows - item->n_outputs + i, token = first + row;
        if (!is_known[token]) {
            const bool is_sparse = token >= rp_first_sparse_token(m->shape);
            const int32_t *chosen = is_sparse ? (const int32_t *)rp_row(&choices, row) : NULL;
            if (is_sparse) check_choices(m, token, chosen);
            check_attention(m, token, chosen, rp_row(&attended, i));
            memcpy(rp_row(&results, token), rp_row(&attended, i), size);
            is_known[token] = true;
        }
        assert_memory_equal(rp_row(&attended, i), rp_row(&results, token), size);
    }
}

/* Every way stops after each MAX_ROWS tokens, and somewhere shortly before. The pages start as junk
 * and lie in reverse order. */
static void run_sequence(const model *m, rp_backend_options way, rp_rows results, bool *is_known) {
    rig r;
    rig_open(&r, &m->program, way, N_PAGES);
    const size_t page_size = rp_runner_page_size(r.runner);
    const uint8_t *junk = memset(hold(page_size, 1), 0xFF, page_size);
    for (int32_t p = 0; p < N_PAGES; p++) rp_runner_write_page(r.runner, p, junk);
    rp_span spans[N_PAGES];
    for (int32_t length = 0; length < LENGTH;) {
        const int32_t stop = rp_smaller(length / MAX_ROWS * MAX_ROWS + MAX_ROWS, LENGTH);
        const int32_t early = length % MAX_ROWS == 0 ? random_below(&seed, MOST_KEPT) : 0;
        rp_batch_item item = {.n_tokens = stop - early - length, .spans = spans};
        length += item.n_tokens;
        item.n_outputs = rp_smaller(item.n_tokens, stop > MAX_ROWS ? MOST_KEPT - early : MAX_ROWS);
        for (int32_t at = 0; at < length; at += RP_PAGE_TOKENS, item.n_spans++) {
            const int16_t count = (int16_t)rp_smaller(length - at, RP_PAGE_TOKENS);
            spans[item.n_spans] = (rp_span){N_PAGES - 1 - item.n_spans, 0, count, at, at, 0};
        }
        run_step(m, r.runner, &item, results, is_known);
    }
    rig_close(&r);
}

static void check_shape(rp_indexer_shape shape, rp_kv_format format) {
    const rp_attention_shape attention = {3, 1, SIZE, .score_scale = 1, .indexer = shape};
    model m = {.program = attention_program(attention), .shape = &shape};
    rp_program *p = &m.program;
    for (int32_t i = 0; i < shape.n_turned; i++) m.turns[i] = 0.1 / (1 + i * i);
    p->shapes[0].rope_turns = m.turns;
    m.query_gain = random_rows(1, shape.head_size).data;
    m.key_gain = random_rows(1, shape.head_size).data;
    m.heads = random_rows(LENGTH, p->buffers[HEADS].width);
    m.queries = random_rows(LENGTH, shape.n_heads * shape.head_size);
    m.sums = random_rows(LENGTH, shape.head_size);
    for (int32_t i = 0; i < LENGTH; i++) {
        memset(rp_row(&m.heads, i), 0, (size_t)p->shapes[0].key_column * sizeof(float));
        if (i < N_KEYS) continue;
        memcpy(rp_row(&m.sums, i), rp_row(&m.sums, random_below(&seed, N_KEYS)),
               (size_t)shape.head_size * sizeof(float));
    }
    rp_program_add_buffer(p, shape.head_size, 0);
    rp_program_add_buffer(p, shape.n_heads * shape.head_size, 0);
    rp_program_add_buffer(p, shape.n_chosen, 0);
    rp_program_add_buffer(p, 1, 0);
    const rp_attention_op index = {.gains = {.query_gain = m.query_gain, .key_gain = m.key_gain}};
    p->n_ops = 1; /* only its RP_OP_STORE stays */
    rp_program_add(p, (rp_op){RP_OP_STORE_INDEX, SUMS, .attention = index});
    rp_program_add(p, (rp_op){.kind = RP_OP_KEEP_OUTPUTS, .in = RESIDUAL, .out = RESIDUAL});
    rp_program_add(p, (rp_op){RP_OP_CHOOSE, QUERIES, CHOICES, .attention = index});
    rp_program_add(p, (rp_op){RP_OP_ATTEND, HEADS, ATTENDED, .attention = {.choices = CHOICES}});

    const rp_rows results = random_rows(LENGTH, p->buffers[ATTENDED].width);
    bool *is_known = hold(LENGTH, sizeof *is_known);
    const rp_backend_options reference = {.n_threads = 1, .max_batch_tokens = MAX_ROWS};
    for (int i = on_cpu ? 0 : -1; i < n_ways; i++) {
        rp_backend_options way = i < 0 ? reference : ways[i];
        way.kv_format = format;
        if (on_cpu || format == RP_KV_U8) run_sequence(&m, way, results, is_known);
    }
    rp_program_free(p);
}

/* The sizes are the heads, their size, the pairs that turn, a block's tokens and the chosen blocks.
 */
TEST(the_best_blocks_are_chosen_and_seen) {
    check_shape((rp_indexer_shape){2, 32, 0, 4, 5}, RP_KV_U8);
    check_shape((rp_indexer_shape){1, 16, 0, 2, 40}, RP_KV_F16);
    check_shape((rp_indexer_shape){3, 80, 12, 8, 1}, RP_KV_U8);
}

TEST(of_equal_scores_the_earliest_are_kept) {
    int32_t blocks[6], scores[6];
    rp_best_blocks best = {blocks, scores, 0, 3, -1};
    for (int32_t block = 0; block < 20; block++) rp_best_blocks_offer(&best, block, block == 11);
    rp_best_blocks_trim(&best);
    assert_int_equal(best.count, 3);
    assert_memory_equal(blocks, ((int32_t[]){0, 1, 11}), 3 * sizeof *blocks);
}

TEST(tiles_that_no_row_chose_are_left_out) {
    const rp_attention_shape shape = {.indexer = {1, 16, 0, 4, 2}};
    int32_t chosen[2][2] = {{1, 3 * 16 + 15}, {1, 2}};
    const rp_cpu_layer layer = {.shape = &shape, .choices = {(float *)chosen, 2}};
    rp_tile tiles[6];
    for (int32_t t = 0; t < 6; t++) tiles[t] = (rp_tile){NULL, 0, RP_TILE, t * RP_TILE};
    const rp_attention_row rows[] = {{.limit = 5 * RP_TILE}, {.limit = 5 * RP_TILE + 2}};
    rp_attention attention = {tiles, 6, 0, rows, .n_rows = 2};
    uint64_t masks[RP_SEGMENT][RP_ATTEND_ROWS] = {{0}};
    rp_cpu_keep_chosen(&layer, (int32_t[]){0, 1}, tiles, masks, &attention);

    static const uint64_t want[3][3] = {{0, 0xF0, 0xFF0}, {3, UINT64_C(0xF) << 60, 0}, {5, 0, 3}};
    assert_int_equal(attention.n_tiles, 3);
    for (int t = 0; t < 3; t++) {
        assert_int_equal(tiles[t].index, want[t][0] * RP_TILE);
        for (int r = 0; r < 2; r++)
            assert_int_equal(rp_attention_slots(&attention, t, r), want[t][1 + r]);
    }
}

int main(int argc, char **argv) {
    if (!find_ways(argc, argv)) return 2;
    const struct CMUnitTest tests[] = {CASE(the_best_blocks_are_chosen_and_seen),
                                       CASE(of_equal_scores_the_earliest_are_kept),
                                       CASE(tiles_that_no_row_chose_are_left_out)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
