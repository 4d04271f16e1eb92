#include "backend/cpu/plan.h"
#include "base/bounds.h"
#include "support/check.h"

enum { PAGE = RP_PAGE_TOKENS, SEGMENT = RP_SEGMENT * PAGE, LONG = 8 * SEGMENT };
enum { MAX_ITEMS = 12, MAX_SPANS = LONG / PAGE, ROOM = 20000 };

static rp_span spans[MAX_ITEMS][MAX_SPANS];
static rp_batch_item items[MAX_ITEMS];

/* The first `n_shared` blocks are pages that all items have in common. */
static void set_item(int index, int32_t length, int32_t n_tokens, int32_t n_shared) {
    const int32_t n_spans = (length + PAGE - 1) / PAGE;
    for (int32_t s = 0; s < n_spans; s++) {
        const int32_t count = s + 1 < n_spans ? PAGE : length - PAGE * s;
        spans[index][s] = (rp_span){s < n_shared ? s : MAX_SPANS * (index + 1) + s,
                                    0,
                                    (int16_t)count,
                                    PAGE * s,
                                    PAGE * s,
                                    0};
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

/* How many times a page is read: once for all of a task's runs if they share it. */
static int32_t count_page_reads(const rp_attention_plan *plan) {
    int32_t count = 0;
    for (const rp_attention_task *task = plan->tasks; task < plan->tasks + plan->n_tasks; task++) {
        const int32_t begin = task->segment < 0 ? 0 : RP_SEGMENT * task->segment;
        const int32_t end = task->segment < 0 ? MAX_SPANS : begin + RP_SEGMENT;
        for (int32_t m = 0; m < task->n_members; m++) {
            const rp_query_run *run = &plan->runs[plan->members[task->member + m]];
            const int32_t first = rp_larger(begin + (m > 0 ? task->n_shared : 0), run->first_span);
            count += rp_larger(rp_smaller(end, run->n_spans) - first, 0);
        }
    }
    return count;
}

TEST(a_long_sequence_has_work_for_every_thread) {
    static const int32_t n_tokens[] = {1, 2, 20, 256};
    for (size_t i = 0; i < RP_COUNT(n_tokens); i++) {
        set_item(0, LONG, n_tokens[i], 0);
        for (int32_t n_threads = 1; n_threads <= 32; n_threads *= 2)
            assert_in_range(make_plan(1, 6, 15000, n_threads, 0).n_tasks, n_threads, ROOM);
    }
}

TEST(only_a_deep_prefill_puts_several_runs_in_a_task) {
    enum { N_TOKENS = 256, N_RUNS = N_TOKENS / RP_ATTEND_ROWS };
    set_item(0, LONG, N_TOKENS, 0);
    assert_int_equal(make_plan(1, 1, 15000, 1, 0).n_tasks,
                     N_RUNS / RP_MOST_WHOLE_RUNS - 1 + RP_MOST_WHOLE_RUNS);
    assert_int_equal(make_plan(1, 1, 15000, 1, SEGMENT).n_tasks, N_RUNS);
}

TEST(a_decode_of_one_page_is_not_worth_another_thread) {
    set_item(0, PAGE, 1, 0);
    assert_int_equal(make_plan(1, 2, 15000, 32, 0).n_tasks, 1);
}

TEST(decodes_read_the_pages_that_they_share_once) {
    enum { N_DECODES = 5, N_SHARED = 5 * RP_SEGMENT / 2 };
    int32_t n_pages = N_SHARED;
    for (int i = 0; i < N_DECODES; i++) {
        set_item(i, PAGE * (N_SHARED + i) + 1, 1, N_SHARED);
        n_pages += i + 1;
        const rp_attention_plan plan = make_plan(i + 1, RP_ATTEND_ROWS / N_DECODES, 1000, 1, 0);
        assert_int_equal(count_page_reads(&plan), n_pages);
    }
}

TEST(a_window_reads_no_page_before_it) {
    set_item(0, LONG, 1, 0);
    for (int32_t window = SEGMENT - 1; window <= SEGMENT + 1; window++) {
        const rp_attention_plan plan = make_plan(1, 3, 1000, 1, window);
        assert_int_equal(count_page_reads(&plan), (window + PAGE - 1) / PAGE);
        assert_in_range(plan.n_states, 0, 3 * ((window + SEGMENT - 1) / SEGMENT));
    }
}

/* A bit for each segment in which some row of the run sees a token. */
static int segments_seen(const rp_attention_plan *plan, const rp_query_run *run) {
    const int32_t oldest =
        rp_visible_tokens(plan->shape, run->index + run->first / plan->shape->n_heads, 0).begin;
    const int32_t newest = run->index + (run->first + run->count - 1) / plan->shape->n_heads;
    assert_int_equal(run->first_span, oldest / PAGE);
    return (2 << newest / SEGMENT) - (1 << oldest / SEGMENT);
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
        for (int32_t s = RP_SEGMENT * task->segment;
             s < RP_SEGMENT * task->segment + task->n_shared; s++) {
            assert_true(s < run->n_spans);
            assert_memory_equal(&run->spans[s], &lead->spans[s], sizeof(rp_span));
        }
        n_rows += run->count;
    }
    if (task->segment < 0) {
        assert_in_range(task->n_members, 1, RP_MOST_WHOLE_RUNS);
    } else {
        assert_in_range(n_rows, 1, RP_ATTEND_ROWS);
    }
}

TEST(every_row_meets_every_segment_once) {
    uint64_t seed = 1;
    for (int trial = 0; trial < 2000; trial++) {
        const int32_t n_items = 1 + random_below(&seed, MAX_ITEMS),
                      group = 1 + random_below(&seed, 20);
        const int32_t max_states = random_below(&seed, 300);
        int32_t n_tokens = 0;
        for (int i = 0; i < n_items; i++) {
            const int32_t old = random_below(&seed, 3 * SEGMENT),
                          added = random_below(&seed, 3) ? 1 : 1 + random_below(&seed, 100);
            set_item(i, old + added, added, random_below(&seed, old / PAGE + 1));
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
        cmocka_unit_test(a_long_sequence_has_work_for_every_thread),
        cmocka_unit_test(only_a_deep_prefill_puts_several_runs_in_a_task),
        cmocka_unit_test(a_decode_of_one_page_is_not_worth_another_thread),
        cmocka_unit_test(decodes_read_the_pages_that_they_share_once),
        cmocka_unit_test(a_window_reads_no_page_before_it),
        cmocka_unit_test(every_row_meets_every_segment_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
