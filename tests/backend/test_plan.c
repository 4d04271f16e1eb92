#include "backend/cpu/plan.h"
#include "support/check.h"

enum { MAX_ITEMS = 12, MAX_SPANS = 130, ROOM = 20000 };

static rp_span spans[MAX_ITEMS][MAX_SPANS];
static rp_batch_item items[MAX_ITEMS];

/* The first `n_shared` blocks are pages that all items have in common. */
static void set_item(int index, int32_t length, int32_t n_tokens, int32_t n_shared) {
    const int32_t n_spans = (length + 63) / 64;
    for (int32_t s = 0; s < n_spans; s++) {
        const int32_t count = s + 1 < n_spans ? 64 : length - 64 * s;
        spans[index][s] = (rp_span){
            s < n_shared ? s : 100 * (index + 1) + s, 0, (int16_t)count, 64 * s, 64 * s, 0};
    }
    items[index] = (rp_batch_item){
        .n_tokens = n_tokens, .n_outputs = 1, .spans = spans[index], .n_spans = n_spans};
}

static rp_attention_plan make_plan(int32_t n_items, int32_t group, int32_t max_states,
                                   int32_t n_threads, int32_t window) {
    static rp_query_run runs[ROOM];
    static int32_t split[ROOM], members[ROOM];
    static rp_attention_task tasks[ROOM];
    static rp_attention_shape shape;
    shape = (rp_attention_shape){.n_heads = group, .n_kv_heads = 1, .window = window};
    rp_attention_plan plan = {.shape = &shape,
                              .n_threads = n_threads,
                              .max_states = max_states,
                              .runs = runs,
                              .split = split,
                              .members = members,
                              .tasks = tasks};
    rp_plan_attention(&plan, items, n_items, RP_ALL_ROWS);
    return plan;
}

TEST(one_decode_is_a_task_for_each_segment) {
    set_item(0, 3000, 1, 0);
    assert_int_equal(make_plan(1, 3, 1000, 1, 0).n_tasks, 3);
}

/* Each of two KV heads has six query heads, and half of 64 threads. */
TEST(one_sequence_has_work_for_many_threads) {
    static const int32_t n_tokens[] = {1, 2, 20, 256};
    for (size_t i = 0; i < sizeof n_tokens / sizeof *n_tokens; i++) {
        set_item(0, 8192, n_tokens[i], 0);
        assert_in_range(make_plan(1, 6, 15000, 32, 0).n_tasks, 32, ROOM);
    }
    set_item(0, 100, 1, 0);
    assert_int_equal(make_plan(1, 6, 15000, 32, 0).n_tasks, 1);
}

TEST(decodes_read_the_pages_that_they_share_once) {
    for (int i = 0; i < 5; i++) set_item(i, 2600 + 64 * i, 1, 40);
    const rp_attention_plan plan = make_plan(5, 3, 1000, 1, 0);
    assert_int_equal(plan.n_tasks, 3);
    for (int segment = 0; segment < 3; segment++) {
        assert_int_equal(plan.tasks[segment].n_members, 5);
        assert_int_equal(plan.tasks[segment].n_shared, segment < 2 ? 16 : 8);
    }
}

TEST(a_window_leaves_out_the_segments_before_it) {
    set_item(0, 8192, 1, 0);
    assert_int_equal(make_plan(1, 3, 1000, 1, 1024).n_tasks, 1);
    const rp_attention_plan plan = make_plan(1, 3, 1000, 1, 1025);
    assert_true(plan.n_tasks == 2 && plan.runs[0].first_span == 111 && plan.n_states == 6);
}

/* A bit for each segment in which some row of the run sees a token. */
static int segments_seen(const rp_attention_plan *plan, const rp_query_run *run) {
    const int32_t oldest =
        rp_visible_tokens(plan->shape, run->index + run->first / plan->shape->n_heads).begin;
    const int32_t newest = run->index + (run->first + run->count - 1) / plan->shape->n_heads;
    assert_int_equal(run->first_span, oldest / 64);
    return (2 << newest / 1024) - (1 << oldest / 1024);
}

static void check_task(const rp_attention_plan *plan, const rp_attention_task *task,
                       uint8_t *seen) {
    const rp_query_run *lead = &plan->runs[plan->members[task->member]];
    int32_t n_rows = 0;
    for (int32_t m = 0; m < task->n_members; m++) {
        const int32_t index = plan->members[task->member + m];
        const rp_query_run *run = &plan->runs[index];
        const int bits = task->segment < 0 ? segments_seen(plan, run) : 1 << task->segment;
        assert_int_equal(seen[index] & bits, 0);
        seen[index] |= (uint8_t)bits;
        for (int32_t s = 16 * task->segment; s < 16 * task->segment + task->n_shared; s++) {
            assert_true(s < run->n_spans);
            assert_memory_equal(&run->spans[s], &lead->spans[s], sizeof(rp_span));
        }
        n_rows += run->count;
    }
    assert_in_range(n_rows, 1, RP_ATTEND_ROWS);
}

TEST(every_row_meets_every_segment_once) {
    uint64_t seed = 1;
    for (int trial = 0; trial < 2000; trial++) {
        const int32_t n_items = 1 + random_below(&seed, MAX_ITEMS),
                      group = 1 + random_below(&seed, 20);
        const int32_t max_states = random_below(&seed, 300);
        int32_t n_tokens = 0;
        for (int i = 0; i < n_items; i++) {
            const int32_t old = random_below(&seed, 3000),
                          added = random_below(&seed, 3) ? 1 : 1 + random_below(&seed, 100);
            set_item(i, old + added, added, random_below(&seed, old / 64 + 1));
            n_tokens += added;
        }
        const rp_attention_plan plan =
            make_plan(n_items, group, max_states, 1 << random_below(&seed, 8),
                      trial % 2 ? 1 + random_below(&seed, 1500) : 0);
        assert_in_range(plan.n_states, 0, max_states);
        assert_in_range(plan.n_runs, 1, rp_plan_max_runs(&plan, n_tokens));
        uint8_t seen[ROOM] = {0};
        for (int32_t t = 0; t < plan.n_tasks; t++) check_task(&plan, &plan.tasks[t], seen);
        int32_t n_rows = 0;
        for (int32_t r = 0; r < plan.n_runs; r++) {
            assert_int_equal(seen[r], segments_seen(&plan, &plan.runs[r]));
            n_rows += plan.runs[r].count;
        }
        assert_int_equal(n_rows, n_tokens * group);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_decode_is_a_task_for_each_segment),
        cmocka_unit_test(one_sequence_has_work_for_many_threads),
        cmocka_unit_test(decodes_read_the_pages_that_they_share_once),
        cmocka_unit_test(a_window_leaves_out_the_segments_before_it),
        cmocka_unit_test(every_row_meets_every_segment_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
