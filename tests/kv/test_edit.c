/* The edits against a dull model: for each sequence, an array with a cell for each position. */
#include <string.h>

#include "base/alloc.h"
#include "kv/edit.h"
#include "support/check.h"

enum { SEQS = 3, POSITIONS = 400, PAGES = SEQS * POSITIONS + 8 };

/* `token` is unique to each computed token, and 0 where there is none. */
typedef struct {
    int32_t token;
    int64_t stored_at; /* the position that its key was turned to */
} cell;

typedef struct {
    cell cells[POSITIONS];
    int32_t exact_length;
} dull_seq;

static rp_pages pool;
static rp_seq seqs[SEQS];
static dull_seq dull[SEQS];
static cell slots[PAGES][RP_PAGE_TOKENS];
static int32_t n_computed;

static void copy_page(void *context, int32_t to, int32_t from) {
    (void)context;
    memcpy(slots[to], slots[from], sizeof slots[to]);
}

static int set_up(void **state) {
    (void)state;
    memset(dull, 0, sizeof dull);
    return rp_pages_init(&pool, PAGES, copy_page, NULL, NULL) != RP_OK;
}

static int tear_down(void **state) {
    (void)state;
    for (int s = 0; s < SEQS; s++) rp_seq_clear(&seqs[s], &pool);
    const int leaked = pool.n_used;
    rp_pages_free(&pool);
    return leaked;
}

static int32_t dull_count(const dull_seq *d, int32_t begin, int32_t end) {
    int32_t count = 0;
    for (int32_t p = begin; p < end; p++) count += d->cells[p].token != 0;
    return count;
}

static int32_t dull_end(const dull_seq *d) {
    int32_t end = POSITIONS;
    while (end > 0 && !d->cells[end - 1].token) end--;
    return end;
}

/* Writes the new slots as a forward pass would. */
static void append(int s, int32_t count) {
    rp_seq *seq = &seqs[s];
    const int32_t begin = dull_end(&dull[s]);
    if (dull[s].exact_length == dull_count(&dull[s], 0, POSITIONS)) dull[s].exact_length += count;
    check_ok(rp_seq_reserve(seq, seq->length + count, &check_error));
    rp_seq_reclaim(seq, &pool);
    rp_seq_extend(seq, &pool, count);
    for (int32_t n = 0; n < seq->n_spans; n++) {
        const rp_span *span = &seq->spans[n];
        for (int32_t i = 0, p = span->position; i < span->count; i++, p++) {
            if (p < begin) continue;
            dull[s].cells[p] = (cell){++n_computed, p - span->shift};
            slots[span->page][span->first + i] = dull[s].cells[p];
        }
    }
}

static void dull_remove(dull_seq *d, int32_t begin, int32_t end) {
    for (int32_t p = begin; p < end; p++) {
        if (d->cells[p].token && p < d->exact_length) d->exact_length = p;
        d->cells[p].token = 0;
    }
}

/* False if a token lands on another or below 0. */
static bool dull_add(dull_seq *to, const dull_seq *from, int32_t begin, int32_t end, int32_t by) {
    for (int32_t p = begin; p < end; p++) {
        if (!from->cells[p].token) continue;
        if (p + by < 0 || to->cells[p + by].token) return false;
        to->cells[p + by] = from->cells[p];
    }
    return true;
}

static void compare_seq(const rp_seq *seq, const dull_seq *d, int32_t *holders) {
    int32_t index = 0, end = 0, lowest = 0;
    for (int32_t s = 0; s < seq->n_spans; s++) {
        const rp_span span = seq->spans[s];
        assert_true(span.count > 0 && span.position >= end && span.index == index);
        assert_true(span.first + span.count <= pool.pages[span.page].filled);
        if (s > 0 && span.position == end) {
            const rp_span before = seq->spans[s - 1];
            assert_false(before.page == span.page && before.shift == span.shift &&
                         before.first + before.count == span.first);
        }
        if (index < seq->exact_length) {
            assert_true(index == s * RP_PAGE_TOKENS && span.position == index);
            assert_true(span.first == 0 && span.shift == 0);
        }
        bool same = true;
        for (int32_t i = 0; i < span.count; i++) {
            const cell got = slots[span.page][span.first + i], want = d->cells[span.position + i];
            same &= got.token == want.token && want.stored_at + span.shift == span.position + i;
        }
        assert_true(same);
        holders[span.page]++;
        index += span.count;
        end = span.position + span.count;
    }
    assert_int_equal(seq->length, index);
    assert_int_equal(seq->length, dull_count(d, 0, POSITIONS));
    assert_int_equal(seq->exact_length, d->exact_length);
    while (lowest < POSITIONS && !d->cells[lowest].token) lowest++;
    assert_int_equal(rp_seq_pos_min(seq), lowest < POSITIONS ? lowest : -1);
    assert_int_equal(rp_seq_pos_max(seq), dull_end(d) - 1);
}

static void compare(void) {
    int32_t holders[PAGES] = {0}, n_used = 0;
    for (int s = 0; s < SEQS; s++) compare_seq(&seqs[s], &dull[s], holders);
    bool same = true;
    for (int32_t page = 0; page < PAGES; page++) {
        same &= pool.pages[page].holders == holders[page];
        n_used += holders[page] > 0;
    }
    assert_true(same && pool.n_used == n_used && pool.n_active == n_used);
}

typedef enum { APPEND, REMOVE, REMOVE_ALL, COPY, SHIFT, KEEP, KINDS } kind;

typedef struct {
    kind kind;
    int a, b;
    int32_t begin, end, distance;
} edit;

static int32_t random_bound(uint64_t *seed) {
    if (random_below(seed, 4) == 0) return -1 - random_below(seed, 3);
    const int32_t bound = random_below(seed, POSITIONS);
    return random_below(seed, 2) ? bound / 32 * 32 : bound;
}

static edit random_edit(uint64_t *seed) {
    static const kind mix[] = {APPEND, APPEND, APPEND, APPEND, REMOVE, REMOVE,     COPY, COPY,
                               COPY,   SHIFT,  SHIFT,  SHIFT,  SHIFT,  REMOVE_ALL, KEEP};
    edit e = {.kind = mix[random_below(seed, RP_COUNT(mix))]};
    e.a = random_below(seed, SEQS);
    e.b = random_below(seed, SEQS);
    e.begin = random_bound(seed);
    e.end = random_below(seed, 3) ? random_bound(seed) : e.begin + random_below(seed, 20);
    const int32_t room = POSITIONS - dull_end(&dull[e.a]);
    e.distance = e.kind == APPEND ? random_below(seed, 100) : random_below(seed, 300) - 150;
    if (e.kind == SHIFT && random_below(seed, 2)) e.distance = e.distance / 32 * 32;
    if (e.distance > room) e.distance = room;
    return e;
}

static rp_status apply(edit e) {
    switch (e.kind) {
    case REMOVE: return rp_seq_remove(&seqs[e.a], 1, &pool, e.begin, e.end, NULL);
    case REMOVE_ALL: return rp_seq_remove(seqs, SEQS, &pool, e.begin, e.end, NULL);
    case COPY: return rp_seq_copy(&seqs[e.a], &seqs[e.b], &pool, e.begin, e.end, NULL);
    case SHIFT: return rp_seq_shift(&seqs[e.a], &pool, e.begin, e.end, e.distance, NULL);
    default: rp_seq_keep(seqs, SEQS, &pool, e.a); return RP_OK;
    }
}

/* False, with nothing changed, for an edit that must be refused. */
static bool dull_apply(edit e) {
    if (e.kind != KEEP && e.end >= 0 && e.begin > e.end) return false;
    const int32_t begin = e.begin < 0 ? 0 : e.begin;
    const int32_t end = e.end < 0 || e.end > POSITIONS ? POSITIONS : e.end;
    if (e.kind == COPY) {
        dull_seq made = dull[e.b];
        if (begin == 0 && dull_end(&made) == 0) {
            made.exact_length = dull[e.a].exact_length < end ? dull[e.a].exact_length : end;
        }
        if (!dull_add(&made, &dull[e.a], begin, end, 0)) return false;
        dull[e.b] = made;
    } else if (e.kind == SHIFT && e.distance != 0) {
        dull_seq made = dull[e.a];
        dull_remove(&made, begin, end);
        if (!dull_add(&made, &dull[e.a], begin, end, e.distance)) return false;
        dull[e.a] = made;
    }
    for (int s = 0; s < SEQS; s++) {
        if (e.kind == KEEP && s != e.a) dull_remove(&dull[s], 0, POSITIONS);
        if (e.kind == REMOVE_ALL || (e.kind == REMOVE && s == e.a))
            dull_remove(&dull[s], begin, end);
    }
    return true;
}

TEST(random_programs_agree_with_the_dull_model_while_allocations_fail) {
    int done[KINDS] = {0}, refused[KINDS] = {0}, starved[KINDS] = {0};
    uint64_t seed = 5;
    for (int step = 0; step < 20000; step++) {
        const edit e = random_edit(&seed);
        if (e.kind == APPEND) {
            append(e.a, e.distance);
            continue;
        }
        /* With no spare room, every split must allocate. */
        for (int s = 0; s < SEQS; s++) seqs[s].capacity = (size_t)seqs[s].n_spans;
        rp_status status = RP_NO_MEMORY;
        for (int successes = 0; status == RP_NO_MEMORY; successes++) {
            compare();
            starved[e.kind] += successes > 0;
            rp_alloc_fail_after(successes);
            status = apply(e);
            rp_alloc_fail_after(-1);
        }
        assert_int_equal(status, dull_apply(e) ? RP_OK : RP_INVALID);
        (status == RP_OK ? done : refused)[e.kind]++;
    }
    compare();
    for (kind k = REMOVE; k < KEEP; k++) {
        assert_true(done[k] > 500 && refused[k] > 50 && starved[k] > 20);
    }
}

TEST(pieces_of_one_page_join_again) {
    append(0, 60);
    check_ok(rp_seq_copy(&seqs[0], &seqs[1], &pool, -1, -1, &check_error));
    check_ok(rp_seq_shift(&seqs[0], &pool, 10, 20, 100, &check_error));
    check_ok(rp_seq_remove(&seqs[0], 1, &pool, 30, 40, &check_error));
    assert_int_equal(seqs[0].n_spans, 4);
    check_ok(rp_seq_shift(&seqs[0], &pool, 100, -1, -100, &check_error));
    check_ok(rp_seq_copy(&seqs[1], &seqs[0], &pool, 30, 40, &check_error));
    assert_int_equal(seqs[0].n_spans, 1);
    assert_int_equal(seqs[0].exact_length, 10);
}

TEST(positions_have_two_ends) {
    append(0, 70);
    const int32_t too_far[] = {-1, RP_MAX_POSITION - 69, INT32_MAX, INT32_MIN};
    for (size_t i = 0; i < RP_COUNT(too_far); i++) {
        check_fails(rp_seq_shift(seqs, &pool, -1, INT32_MAX, too_far[i], &check_error), RP_INVALID,
                    "out of the positions");
        compare();
    }
    check_ok(rp_seq_shift(seqs, &pool, -1, -1, RP_MAX_POSITION - 70, &check_error));
    assert_int_equal(rp_seq_pos_max(seqs), RP_MAX_POSITION - 1);
}

TEST(a_cut_page_is_copied_only_if_it_is_shared) {
    append(0, 40);
    check_ok(rp_seq_copy(&seqs[0], &seqs[1], &pool, 0, 20, &check_error));
    rp_seq_reclaim(&seqs[1], &pool);
    assert_int_equal(rp_seq_pages_needed(&seqs[1], &pool, 1), 1);
    rp_seq_keep(seqs, SEQS, &pool, 1);
    rp_seq_reclaim(&seqs[1], &pool);
    assert_int_equal(rp_seq_pages_needed(&seqs[1], &pool, 1), 0);
}

#define WITH_POOL(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_POOL(random_programs_agree_with_the_dull_model_while_allocations_fail),
        WITH_POOL(pieces_of_one_page_join_again),
        WITH_POOL(positions_have_two_ends),
        WITH_POOL(a_cut_page_is_copied_only_if_it_is_shared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
