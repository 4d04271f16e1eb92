/* The store against a dull list, in order of use. */
#include <string.h>

#include "base/alloc.h"
#include "cache/store.h"
#include "support/check.h"

enum { LIMIT = 40000, N_NAMES = 100 };

typedef struct {
    rp_tenant tenant;
    rp_digest name;
    size_t size;
    uint8_t filler;
} record;

static record list[LIMIT / RP_STORE_OVERHEAD + 1]; /* oldest first */
static size_t count;

static void take_out(size_t index) {
    memmove(list + index, list + index + 1, (--count - index) * sizeof *list);
}

static uint64_t total(void) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) sum += list[i].size + RP_STORE_OVERHEAD;
    return sum;
}

/* Takes it out of the list, if it is there. */
static bool pull(record *wanted) {
    for (size_t i = 0; i < count; i++) {
        if (!rp_tenant_equal(&list[i].tenant, &wanted->tenant)) continue;
        if (!rp_digest_equal(&list[i].name, &wanted->name)) continue;
        *wanted = list[i];
        take_out(i);
        return true;
    }
    return false;
}

static void get(rp_store *store, record r) {
    size_t size = 0;
    const uint8_t *bytes = rp_store_get(store, &r.tenant, &r.name, &size);
    assert_int_equal(bytes != NULL, pull(&r));
    if (!bytes) return;
    assert_int_equal(size, r.size);
    for (size_t i = 0; i < size; i++) assert_int_equal(bytes[i], r.filler);
    list[count++] = r;
}

static void put(rp_store *store, record r, int64_t successes) {
    record old = r;
    pull(&old);
    while (total() + r.size + RP_STORE_OVERHEAD > LIMIT) take_out(0);
    rp_alloc_fail_after(successes);
    uint8_t *bytes = rp_store_put(store, &r.tenant, &r.name, r.size);
    rp_alloc_fail_after(-1);
    assert_int_equal(bytes == NULL, successes == 0);
    if (!bytes) return;
    memset(bytes, r.filler, r.size);
    list[count++] = r;
}

static void drop(rp_store *store, const rp_tenant *tenant, bool any_salt) {
    rp_store_drop(store, &tenant->key, any_salt ? NULL : &tenant->salt);
    for (size_t i = count; i-- > 0;) {
        const rp_tenant *own = &list[i].tenant;
        if (any_salt ? rp_digest_equal(&own->key, &tenant->key) : rp_tenant_equal(own, tenant))
            take_out(i);
    }
}

TEST(it_keeps_what_was_last_used_for_each_tenant) {
    uint64_t seed = 1;
    rp_store *store;
    check_ok(rp_store_create(LIMIT, &store, &check_error));
    for (int round = 0; round < 30000; round++) {
        const record r = {
            {{{(uint8_t)random_below(&seed, 2)}}, {{(uint8_t)random_below(&seed, 2)}}},
            {{(uint8_t)random_below(&seed, N_NAMES)}},
            (size_t)random_below(&seed, round % 50 ? 200 : 20000),
            (uint8_t)round};
        const int32_t action = random_below(&seed, 400);
        if (action < 2) drop(store, &r.tenant, action);
        if (action >= 2 && action < 200) get(store, r);
        if (action >= 200) put(store, r, action % 8 - 5);
        assert_int_equal(rp_store_used(store), total());
    }
    assert_null(rp_store_put(store, &list[0].tenant, &list[0].name, LIMIT));
    assert_int_equal(rp_store_used(store), total());
    rp_store_free(&store);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_keeps_what_was_last_used_for_each_tenant)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
