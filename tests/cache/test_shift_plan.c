/* The planner of shifted reuse. Plans are carried out on pretend KV, in which a slot holds its
 * token and the position at which its key was stored. */
#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "cache/cache.h"
#include "cache/plan.h"
#include "support/check.h"

enum { N_PAGES = 8000, LONGEST = 100000 };

typedef struct {
    int32_t token;
    int64_t position;
} slot;

static slot slots[N_PAGES][RP_PAGE_TOKENS];
static rp_pages pool;

/* Of the prompt that is built next. */
static rp_token_range media[32];
static int32_t n_media;

typedef struct {
    int32_t *tokens;
    int32_t count;
    rp_seq seq;
} text;

static void copy_slots(void *context, int32_t to, int32_t from) {
    (void)context;
    memcpy(slots[to], slots[from], sizeof slots[0]);
}

static text text_of(int32_t count) {
    return (text){rp_alloc((size_t)count, sizeof(int32_t)), count, {0}};
}

static text spelled(const char *letters) {
    text t = text_of((int32_t)strlen(letters));
    for (int32_t i = 0; i < t.count; i++) t.tokens[i] = (unsigned char)letters[i];
    return t;
}

static text random_text(uint64_t *seed, int32_t count, int32_t vocabulary) {
    text t = text_of(count);
    for (int32_t i = 0; i < count; i++) t.tokens[i] = random_below(seed, vocabulary);
    return t;
}

/* Ranges of another text, joined. A range that starts at -1 is that many new tokens. */
static text spliced(const text *from, size_t n_ranges, const int32_t ranges[][2]) {
    static int32_t fresh = 1 << 20;
    int32_t count = 0;
    for (size_t r = 0; r < n_ranges; r++)
        count += ranges[r][1] - (ranges[r][0] < 0 ? 0 : ranges[r][0]);
    text t = text_of(count);
    for (size_t r = 0, at = 0; r < n_ranges; r++) {
        const bool is_new = ranges[r][0] < 0;
        for (int32_t i = is_new ? 0 : ranges[r][0]; i < ranges[r][1]; i++)
            t.tokens[at++] = is_new ? fresh++ : from->tokens[i];
    }
    return t;
}

#define SPLICED(from, ...)                                                                         \
    spliced(from, RP_COUNT(((const int32_t[][2]){__VA_ARGS__})), (const int32_t[][2]){__VA_ARGS__})

static void text_free(text *t) {
    rp_seq_clear(&t->seq, &pool);
    rp_free(t->tokens);
}

static void compute_until(text *t, int32_t end) {
    const int32_t begin = t->seq.length;
    assert_true(end >= begin);
    rp_seq_extend(&t->seq, &pool, end - begin);
    for (int32_t s = t->seq.n_spans - 1;
         s >= 0 && t->seq.spans[s].index + t->seq.spans[s].count > begin; s--) {
        const rp_span *span = &t->seq.spans[s];
        for (int32_t i = begin > span->index ? begin - span->index : 0; i < span->count; i++) {
            slots[span->page][span->first + i] =
                (slot){t->tokens[span->index + i], span->position + i - span->shift};
        }
    }
}

static text computed(text t) {
    check_ok(rp_seq_reserve(&t.seq, t.count, &check_error));
    compute_until(&t, t.count);
    return t;
}

static void verify(const text *t) {
    assert_int_equal(t->seq.length, t->count);
    for (const rp_span *span = t->seq.spans; span < t->seq.spans + t->seq.n_spans; span++) {
        assert_int_equal(span->index, span->position);
        for (int32_t i = 0; i < span->count; i++) {
            const slot *held = &slots[span->page][span->first + i];
            assert_int_equal(held->token, t->tokens[span->index + i]);
            assert_int_equal(held->position + span->shift, span->position + i);
        }
    }
}

static rp_plan plan_from(const rp_reuse_query *query, const text *from) {
    const rp_donor donor = {from->tokens, from->count, from->seq.spans, from->seq.n_spans};
    rp_plan plan;
    check_ok(rp_plan_create(query, &donor, &plan, &check_error));
    return plan;
}

/* Each is all computed, or all reused. */
static void check_wholes(const rp_plan *plan) {
    for (const rp_token_range *whole = media; whole < media + n_media; whole++) {
        int32_t taken = 0;
        for (int32_t i = 0; i < plan->n_spans; i++) {
            const rp_span *span = &plan->spans[i];
            taken += rp_larger(0, rp_smaller(whole->end, span->position + span->count) -
                                      rp_larger(whole->begin, span->position));
        }
        assert_true(taken == 0 || taken == whole->end - whole->begin);
    }
}

/* Builds the prompt from the donor as the engine would, and returns how many tokens it computed.
 * `also` is a second donor, or NULL. */
static int32_t build_from_two(text *prompt, const text *from, const text *also, int32_t least_run) {
    const int32_t most =
        from->seq.exact_length < prompt->count - 1 ? from->seq.exact_length : prompt->count - 1;
    const rp_reuse_query query = {
        prompt->tokens,    prompt->count, rp_common_prefix(prompt->tokens, from->tokens, most),
        prompt->count - 1, least_run,     media,
        n_media,           NULL};
    rp_plan plan = plan_from(&query, from);
    if (also) {
        rp_plan other = plan_from(&query, also);
        check_ok(rp_plan_fill(&plan, &query, &other, &check_error));
        rp_plan_free(&other);
    }
    check_wholes(&plan);
    n_media = 0;
    check_ok(rp_seq_reserve_spans(&prompt->seq, plan.total_spans, &check_error));
    for (int32_t at = 0; at < query.start; at += RP_PAGE_TOKENS) {
        rp_seq_share(&prompt->seq, &pool, from->seq.spans[at / RP_PAGE_TOKENS].page,
                     query.start - at < RP_PAGE_TOKENS ? query.start - at : RP_PAGE_TOKENS);
    }
    for (const rp_span *span = plan.spans; plan.spans && span < plan.spans + plan.n_spans; span++) {
        const bool is_first = span->first == 0 && span->index == 0;
        assert_int_equal(is_first, span->position == 0);
        compute_until(prompt, span->position);
        rp_seq_graft(&prompt->seq, &pool, *span);
    }
    assert_true(prompt->seq.length < prompt->count);
    compute_until(prompt, prompt->count);
    assert_in_range(plan.total_spans, prompt->seq.n_spans, rp_plan_max_spans(prompt->count));
    verify(prompt);
    verify(from);
    const int32_t n_computed = prompt->count - query.start - plan.n_reused;
    rp_plan_free(&plan);
    return n_computed;
}

static int32_t build(text *prompt, const text *from, int32_t least_run) {
    return build_from_two(prompt, from, NULL, least_run);
}

static int32_t cost(text prompt, const text *from, int32_t least_run) {
    const int32_t n_computed = build(&prompt, from, least_run);
    text_free(&prompt);
    return n_computed;
}

TEST(letters) {
    text donor = computed(spelled("abcdefghi"));
    assert_int_equal(cost(spelled("abcghiklm"), &donor, 1), 3);
    assert_int_equal(cost(spelled("abcghiklm"), &donor, 4), 6);
    assert_int_equal(cost(spelled("aghibcdefz"), &donor, 1), 1);
    assert_int_equal(cost(spelled("defz"), &donor, 1), 2);  /* d may not move to position 0 */
    assert_int_equal(cost(spelled("xabcz"), &donor, 1), 3); /* nor a from there */
    text_free(&donor);
}

TEST(an_edit_costs_its_new_tokens_and_the_start_of_each_moved_run) {
    uint64_t seed = 1;
    text donor = computed(random_text(&seed, 4000, 50000));
    assert_int_equal(cost(SPLICED(&donor, {0, 500}, {900, 4000}), &donor, 32), 16 + 1);
    assert_int_equal(cost(SPLICED(&donor, {0, 500}, {-1, 70}, {500, 4000}), &donor, 32),
                     70 + 16 + 1);
    assert_int_equal(cost(SPLICED(&donor, {0, 9}, {-1, 3}, {12, 4000}), &donor, 32), 3 + 16 + 1);
    assert_int_equal(
        cost(SPLICED(&donor, {0, 100}, {2000, 3000}, {100, 2000}, {3000, 4000}), &donor, 32),
        3 * 16 + 1);
    assert_int_equal(cost(SPLICED(&donor, {0, 100}, {200, 231}, {-1, 1}), &donor, 32), 32);
    assert_int_equal(cost(SPLICED(&donor, {0, 100}, {200, 232}, {-1, 1}), &donor, 32), 16 + 1);
    text_free(&donor);
}

TEST(a_stock_phrase_does_not_hide_the_long_run_that_it_begins) {
    uint64_t seed = 2;
    text donor = random_text(&seed, 6000, 50000);
    for (int32_t turn = 1; turn < 60; turn++)
        memcpy(donor.tokens + 100 * turn, donor.tokens + 50, 40 * sizeof(int32_t));
    donor = computed(donor);
    assert_int_equal(cost(SPLICED(&donor, {0, 10}, {5000, 6000}), &donor, 32), 16 + 1);
    text_free(&donor);
}

TEST(a_hundred_thousand_tokens_of_one_kind_or_few) {
    uint64_t seed = 3;
    for (int32_t vocabulary = 1; vocabulary <= 3; vocabulary++) {
        text donor = computed(random_text(&seed, LONGEST, vocabulary));
        assert_in_range(cost(SPLICED(&donor, {0, 7}, {-1, 1}, {500, LONGEST}), &donor, 32), 1, 50);
        assert_in_range(cost(random_text(&seed, LONGEST, vocabulary), &donor, 1), 1, LONGEST);
        text_free(&donor);
    }
}

TEST(a_rolling_chat_stays_in_full_pages) {
    uint64_t seed = 4;
    text chat = computed(random_text(&seed, 2000, 50000));
    for (int turn = 0; turn < 1000; turn++) {
        const int32_t added = 5 + random_below(&seed, 90);
        text next = SPLICED(&chat, {0, 40}, {40 + added, 2000}, {-1, added});
        assert_in_range(build(&next, &chat, 32), added, added + 16);
        assert_in_range(next.seq.n_spans, 1, rp_pages_for(2000) + 2);
        text_free(&chat);
        chat = next;
    }
    text_free(&chat);
}

/* `build` checks the bound on spans. Keeping to it must not cost most of the gain. */
TEST(a_thousand_random_edits_stay_compact_and_cheap) {
    uint64_t seed = 5;
    text document = computed(random_text(&seed, 4000, 50000));
    int64_t n_computed = 0;
    for (int edit = 0; edit < 1000; edit++) {
        const int32_t at = 1 + random_below(&seed, document.count - 100),
                      size = 1 + random_below(&seed, 40);
        text next = document.count > 4000
                        ? SPLICED(&document, {0, at}, {at + size, document.count})
                        : SPLICED(&document, {0, at}, {-1, size}, {at, document.count});
        n_computed += build(&next, &document, 32);
        text_free(&document);
        document = next;
    }
    assert_in_range(n_computed / 1000, 1, 400);
    text_free(&document);
}

TEST(any_plan_from_any_plan_matches_token_for_token) {
    uint64_t seed = 6;
    text donor = computed(random_text(&seed, 700, 4));
    for (int trial = 0; trial < 3000; trial++) {
        int32_t ranges[6][2];
        for (size_t r = 0; r < RP_COUNT(ranges); r++) {
            const int32_t begin = r == 0 && trial % 2 ? 0 : random_below(&seed, donor.count);
            const int32_t end = begin + 1 + random_below(&seed, 300);
            ranges[r][0] = begin;
            ranges[r][1] = end < donor.count ? end : donor.count;
        }
        text next = spliced(&donor, RP_COUNT(ranges), (const int32_t(*)[2])ranges);
        for (int i = 0; i < 3; i++)
            next.tokens[random_below(&seed, next.count)] = random_below(&seed, 9);
        build(&next, &donor, 1 << random_below(&seed, 8));
        text_free(&donor);
        donor = next.count > 100 ? next : (text_free(&next), computed(random_text(&seed, 700, 4)));
    }
    text_free(&donor);
}

TEST(a_second_donor_only_ever_saves_tokens) {
    uint64_t seed = 7;
    text both = random_text(&seed, 2000, 50000);
    text first = computed(SPLICED(&both, {0, 1000})), also = computed(SPLICED(&both, {900, 2000}));
    int32_t n_saved = 0;
    for (int trial = 0; trial < 1000; trial++) {
        int32_t ranges[12][2];
        for (size_t r = 0; r < RP_COUNT(ranges); r++) {
            ranges[r][0] = r == 0 ? 900 * (trial % 2) : random_below(&seed, 1800);
            ranges[r][1] = ranges[r][0] + 1 + random_below(&seed, 200);
        }
        const int32_t least_run = 1 << random_below(&seed, 7);
        text prompt = spliced(&both, RP_COUNT(ranges), (const int32_t(*)[2])ranges);
        const int32_t alone = cost(SPLICED(&prompt, {0, prompt.count}), &first, least_run);
        const int32_t with_both = build_from_two(&prompt, &first, &also, least_run);
        assert_in_range(with_both, 1, alone);
        n_saved += alone - with_both;
        text_free(&prompt);
    }
    assert_true(n_saved > 1000 * 300);
    text_free(&both);
    text_free(&first);
    text_free(&also);
}

static int32_t cost_with(rp_token_range whole, text prompt, const text *from) {
    media[0] = whole;
    n_media = 1;
    return cost(prompt, from, 32);
}

TEST(a_picture_moves_whole_or_is_computed) {
    uint64_t seed = 8;
    text donor = computed(random_text(&seed, 2000, 50000));
    /* The start of the run is computed only up to it. */
    assert_int_equal(
        cost_with((rp_token_range){103, 400}, SPLICED(&donor, {0, 100}, {900, 2000}), &donor),
        3 + 1);
    /* The donor lacks its start; its end. */
    assert_int_equal(cost_with((rp_token_range){105, 400},
                               SPLICED(&donor, {0, 100}, {-1, 10}, {900, 2000}), &donor),
                     300 + 1);
    assert_int_equal(cost_with((rp_token_range){500, 610},
                               SPLICED(&donor, {0, 100}, {900, 1400}, {-1, 11}), &donor),
                     16 + 111);
    text_free(&donor);
}

TEST(no_plan_breaks_a_picture) {
    uint64_t seed = 9;
    text donor = computed(random_text(&seed, 2000, 50000));
    text also = computed(SPLICED(&donor, {-1, 1}, {700, 1500}));
    for (int trial = 0; trial < 2000; trial++) {
        int32_t ranges[40][2];
        for (size_t r = 0; r < RP_COUNT(ranges); r++) {
            ranges[r][0] = 1 + random_below(&seed, 1700);
            ranges[r][1] = ranges[r][0] + 1 + random_below(&seed, trial % 2 ? 40 : 200);
        }
        ranges[0][0] = -1;
        ranges[0][1] = 1;
        text prompt = spliced(&donor, RP_COUNT(ranges), (const int32_t(*)[2])ranges);
        for (int32_t at = 1; at + 150 < prompt.count && n_media < (int32_t)RP_COUNT(media);) {
            const int32_t begin = at + random_below(&seed, 50);
            at = begin + 1 + random_below(&seed, 100);
            media[n_media++] = (rp_token_range){begin, at};
        }
        build_from_two(&prompt, &also, &donor, 1 << random_below(&seed, 7));
        text_free(&prompt);
    }
    text_free(&donor);
    text_free(&also);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(letters),
        cmocka_unit_test(an_edit_costs_its_new_tokens_and_the_start_of_each_moved_run),
        cmocka_unit_test(a_stock_phrase_does_not_hide_the_long_run_that_it_begins),
        cmocka_unit_test(a_hundred_thousand_tokens_of_one_kind_or_few),
        cmocka_unit_test(a_rolling_chat_stays_in_full_pages),
        cmocka_unit_test(a_thousand_random_edits_stay_compact_and_cheap),
        cmocka_unit_test(any_plan_from_any_plan_matches_token_for_token),
        cmocka_unit_test(a_second_donor_only_ever_saves_tokens),
        cmocka_unit_test(a_picture_moves_whole_or_is_computed),
        cmocka_unit_test(no_plan_breaks_a_picture),
    };
    if (rp_pages_init(&pool, N_PAGES, copy_slots, NULL, NULL) != RP_OK) return 1;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    rp_pages_free(&pool);
    return failures;
}
