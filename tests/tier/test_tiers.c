/* The tiers over a folder, with pages that are a plain function of their loans. */
#include <dirent.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "support/check.h"
#include "tier/folder.h"
#include "tier/record.h"
#include "tier/tiers.h"

enum { PAGE_TOKENS = 2, PAGE_SIZE = 16, N_PAGES = 3, MOST_PAGES = 600 };

static const rp_digest KEY = {{7}}, NO_KEY = {{0}}, SALT = {{9}};
static int32_t tokens[PAGE_TOKENS * MOST_PAGES];
static uint64_t loans[MOST_PAGES];
static atomic_int n_wrong, lapsed = -1;
static atomic_bool hangs;
static atomic_int n_hanging;
static int32_t state_pages;

static bool read_page(void *owner, uint64_t loan, rp_record_kind kind, void *bytes) {
    (void)owner, (void)kind;
    memset(bytes, (int)(loan % 251) + 1, PAGE_SIZE);
    return (int)loan != lapsed;
}

static bool write_page(void *owner, uint64_t loan, rp_record_kind kind, const void *bytes) {
    uint8_t want[PAGE_SIZE];
    const bool is_lent = read_page(owner, loan, kind, want);
    n_wrong += memcmp(bytes, want, sizeof want) != 0;
    return is_lent;
}

static void wake(void *owner) {
    (void)owner;
}

#define wait_until(condition)                                                                      \
    for (const double end = rp_now() + 120; !(condition); usleep(200)) assert_true(rp_now() < end)

/* A folder whose reads can be made to hang. */
static const rp_storage_kind *plain_kind;
static rp_storage_kind hanging_kind;

static rp_status hanging_get(rp_storage *store, const rp_stored *items, size_t count, size_t size,
                             rp_stored_sink *sink, void *context, rp_error *err) {
    n_hanging++;
    while (hangs) usleep(200);
    n_hanging--;
    return plain_kind->get(store, items, count, size, sink, context, err);
}

static rp_status try_start(const rp_path *folder, double patience, rp_tiers **out) {
    rp_storage *store;
    RP_TRY(rp_folder_storage_open(folder->text, 0, &store, &check_error));
    if (!plain_kind) {
        plain_kind = store->kind;
        hanging_kind = *plain_kind;
        hanging_kind.get = hanging_get;
    }
    store->kind = &hanging_kind;
    const rp_tiers_options options = {.stores = {store},
                                      .fingerprint = {{5}},
                                      .page_tokens = PAGE_TOKENS,
                                      .page_size = PAGE_SIZE,
                                      .state_pages = state_pages,
                                      .patience = patience,
                                      .read = read_page,
                                      .write = write_page,
                                      .wake = wake};
    const rp_status status = rp_tiers_start(&options, out, &check_error);
    rp_storage_free(&store);
    return status;
}

static rp_tiers *start(const rp_path *folder) {
    rp_tiers *tiers = NULL;
    check_ok(try_start(folder, 120, &tiers));
    return tiers;
}

static rp_tier_stats stats(rp_tiers *tiers) {
    rp_tier_stats out[RP_MAX_TIERS];
    assert_int_equal(rp_tiers_read_stats(tiers, NULL, out), 1);
    return out[0];
}

static rp_chain *open_chain(rp_tiers *tiers, const rp_digest *key, int32_t n_pages) {
    rp_chain *chain = rp_chain_open(tiers, key, &SALT, tokens, n_pages * PAGE_TOKENS);
    wait_until(!chain || !rp_chain_is_asking(chain));
    return chain;
}

/* As a request would. Returns the pages that it could read. */
static int32_t use(rp_tiers *tiers, const rp_digest *key, int32_t n_pages, bool offers) {
    rp_chain *chain = open_chain(tiers, key, n_pages);
    if (!chain) return 0;
    const int32_t found = rp_chain_find(chain, 0, n_pages);
    if (found > 0) rp_chain_read(chain, 0, loans, found);
    wait_until(!rp_chain_is_reading(chain));
    const int32_t count = rp_chain_stop(chain);
    if (offers) rp_chain_offer(chain, tokens, loans, n_pages);
    rp_chain_close(&chain);
    wait_until(stats(tiers).pending_pages == 0);
    assert_int_equal(n_wrong, 0);
    return count;
}

TEST(a_long_chain_comes_back_in_batches_up_to_a_page_that_had_left) {
    const rp_path folder = scratch_create();
    rp_tiers *tiers = start(&folder);
    lapsed = 300;
    assert_int_equal(use(tiers, &NO_KEY, MOST_PAGES, true), 0);
    assert_int_equal(stats(tiers).dropped_pages, 1);
    lapsed = -1;
    assert_int_equal(use(tiers, &NO_KEY, MOST_PAGES, true), 300);
    assert_int_equal(use(tiers, &NO_KEY, MOST_PAGES, true), MOST_PAGES);
    assert_int_equal(stats(tiers).written_pages, MOST_PAGES);
    lapsed = 5;
    assert_int_equal(use(tiers, &NO_KEY, MOST_PAGES, false), 5);
    lapsed = -1;
    rp_tiers_free(&tiers);
    scratch_remove(&folder);
}

/* Stores a chain with checkpoints after 2 pages and after `last`. */
static void store_checkpoints(rp_tiers *tiers, int32_t n_pages, int32_t last) {
    rp_chain *chain = open_chain(tiers, &NO_KEY, n_pages);
    if (chain && rp_chain_offer(chain, tokens, loans, n_pages)) {
        rp_chain_offer_checkpoint(chain, 2, loans);
        rp_chain_offer_checkpoint(chain, last, loans);
    }
    rp_chain_close(&chain);
    wait_until(stats(tiers).pending_pages == 0);
}

/* Reads the last checkpoint of a chain. Returns the pages before it, or 0. */
static int32_t read_checkpoint(rp_tiers *tiers, int32_t n_pages) {
    rp_chain *chain = open_chain(tiers, &NO_KEY, n_pages);
    const int32_t found = chain ? rp_chain_find_checkpoint(chain) : 0;
    rp_chain *branch = found > 0 ? rp_chain_open_checkpoint(chain, found) : NULL;
    if (branch) rp_chain_read(branch, 0, loans, state_pages);
    wait_until(!branch || !rp_chain_is_reading(branch));
    const bool is_whole = branch && rp_chain_stop(branch) == state_pages;
    rp_chain_close(&branch);
    rp_chain_close(&chain);
    assert_int_equal(n_wrong, 0);
    return is_whole ? found : 0;
}

TEST(the_last_whole_checkpoint_is_found_however_many_batches_that_takes) {
    const rp_path folder = scratch_create();
    state_pages = 290;
    rp_tiers *tiers = start(&folder);
    store_checkpoints(tiers, 270, 2);
    lapsed = 280;
    store_checkpoints(tiers, 270, 265);
    lapsed = -1;
    assert_int_equal(read_checkpoint(tiers, 270), 2);
    store_checkpoints(tiers, 270, 265);
    assert_int_equal(stats(tiers).written_pages, 270 + 2 * 290);
    assert_int_equal(read_checkpoint(tiers, 270), 265);
    assert_int_equal(read_checkpoint(tiers, 264), 2);
    assert_int_equal(read_checkpoint(tiers, 1), 0);
    rp_tiers_free(&tiers);
    state_pages = 0;
    scratch_remove(&folder);
}

TEST(a_failed_allocation_costs_a_checkpoint_and_nothing_else) {
    state_pages = 3;
    for (int successes = 0; successes < 16; successes++) {
        const rp_path folder = scratch_create();
        rp_tiers *tiers = start(&folder);
        rp_alloc_fail_after(successes);
        store_checkpoints(tiers, 5, 4);
        const int32_t found = read_checkpoint(tiers, 5);
        rp_alloc_fail_after(-1);
        assert_true(found == 0 || found == 2 || found == 4);
        rp_tiers_free(&tiers); /* the store may count as down for a second */
        tiers = start(&folder);
        store_checkpoints(tiers, 5, 4);
        assert_int_equal(read_checkpoint(tiers, 5), 4);
        rp_tiers_free(&tiers);
        scratch_remove(&folder);
    }
    state_pages = 0;
}

/* A scratch folder with a copy of a sample, which is what `use` has stored with KEY. */
static rp_path copy_sample(const char *name) {
    const rp_path folder = scratch_create();
    rp_path source;
    check_ok(rp_path_join(&source, RP_TEST_DATA, name, &check_error));
    DIR *sample = opendir(source.text);
    assert_non_null(sample);
    for (const struct dirent *file; (file = readdir(sample));) {
        rp_path path;
        rp_map map;
        if (file->d_name[0] == '.') continue;
        check_ok(rp_path_join(&path, source.text, file->d_name, &check_error));
        check_ok(rp_map_open(path.text, &map, &check_error));
        scratch_write(&folder, file->d_name, map.data, map.size);
        rp_map_close(&map);
    }
    closedir(sample);
    return folder;
}

static uint64_t count_pages(const rp_path *folder) {
    rp_storage *store;
    rp_holdings found;
    check_ok(rp_folder_storage_open(folder->text, 0, &store, &check_error));
    check_ok(store->kind->survey(store, false, &found, &check_error));
    rp_storage_free(&store);
    return found.n_pages;
}

static void flush(rp_tiers *tiers, const rp_digest *key) {
    check_ok(rp_tiers_begin_flush(tiers, key, &check_error));
    check_ok(rp_tiers_end_flush(tiers, key, &check_error));
}

/* If this fails, raise RP_RECORD_VERSION. */
TEST(version_1_is_read_under_the_same_names_and_only_its_key_deletes_it) {
    static const char *const samples[] = {"tier-v1", "tier-v1-tagged"};
    for (size_t i = 0; i < RP_COUNT(samples); i++) {
        const rp_path folder = copy_sample(samples[i]);
        rp_tiers *tiers = start(&folder);
        flush(tiers, &NO_KEY);
        assert_int_equal(use(tiers, &KEY, N_PAGES, false), N_PAGES);
        use(tiers, &NO_KEY, 1, true);
        flush(tiers, &KEY);
        assert_int_equal(count_pages(&folder), 1);
        assert_int_equal(use(tiers, &NO_KEY, 1, false), 1);
        rp_tiers_free(&tiers);
        scratch_remove(&folder);
    }
}

TEST(an_untagged_page_gets_its_tag_when_it_is_used) {
    const rp_path folder = copy_sample("tier-v1");
    /* The mark of another key, which may own any of the untagged pages. */
    const rp_stored other = {.name = {{1}}, .is_mark = true};
    uint8_t record[RP_RECORD_HEADER + sizeof(rp_digest)] = {0};
    rp_record_seal(record, &other.name, sizeof(rp_digest));
    const rp_stored_text name = rp_stored_spell(&other);
    scratch_write(&folder, name.text, (const char *)record, sizeof record);

    rp_tiers *tiers = start(&folder);
    assert_int_equal(use(tiers, &KEY, 1, true), 1);
    assert_int_equal(count_pages(&folder), N_PAGES);
    assert_int_equal(use(tiers, &KEY, N_PAGES, false), N_PAGES);
    flush(tiers, &KEY);
    assert_int_equal(count_pages(&folder), N_PAGES - 1);
    rp_tiers_free(&tiers);
    scratch_remove(&folder);
}

TEST(a_request_from_before_a_flush_adds_nothing_in_any_process) {
    const rp_path folder = scratch_create();
    rp_tiers *here = start(&folder), *there = start(&folder);
    rp_chain *chains[] = {open_chain(here, &NO_KEY, N_PAGES), open_chain(there, &NO_KEY, N_PAGES)};
    flush(here, &NO_KEY);
    for (int i = 0; i < 2; i++) {
        assert_true(rp_chain_offer(chains[i], tokens, loans, N_PAGES));
        rp_chain_close(&chains[i]);
    }
    wait_until(stats(there).pending_pages == 0);
    assert_int_equal(count_pages(&folder), 0);
    assert_int_equal(use(there, &NO_KEY, N_PAGES, false), 0);
    assert_int_equal(use(here, &NO_KEY, N_PAGES, true), 0);
    assert_int_equal(use(there, &NO_KEY, N_PAGES, false), N_PAGES);
    rp_tiers_free(&here);
    rp_tiers_free(&there);
    scratch_remove(&folder);
}

TEST(a_store_that_hangs_holds_up_nobody_and_gathers_no_backlog) {
    const rp_path folder = scratch_create();
    rp_tiers *tiers = start(&folder);
    use(tiers, &NO_KEY, N_PAGES, true);
    rp_chain *chain = open_chain(tiers, &NO_KEY, N_PAGES);
    hangs = true;
    rp_chain_read(chain, 0, loans, N_PAGES);
    wait_until(n_hanging == 1);
    assert_int_equal(rp_chain_stop(chain), 0);
    rp_chain_close(&chain);
    rp_tiers_free(&tiers); /* its reader is left behind */

    check_ok(try_start(&folder, 0.01, &tiers));
    for (int i = 0; i < RP_MAX_BACKLOG + 5; i++) {
        chain = open_chain(tiers, &NO_KEY, N_PAGES);
        wait_until(n_hanging == 2 && !stats(tiers).up);
        assert_int_equal(rp_chain_find(chain, 0, N_PAGES), 0);
        assert_true(rp_chain_offer(chain, tokens, loans, N_PAGES));
        rp_chain_close(&chain);
    }
    assert_int_equal(stats(tiers).pending_pages, RP_MAX_BACKLOG * N_PAGES);
    check_ok(rp_tiers_begin_flush(tiers, &NO_KEY, &check_error));
    check_fails(rp_tiers_end_flush(tiers, &NO_KEY, &check_error), RP_IO, "does not answer");
    hangs = false;
    wait_until(rp_tiers_end_flush(tiers, &NO_KEY, NULL) == RP_OK && n_hanging == 0);
    rp_tiers_free(&tiers);

    tiers = start(&folder);
    assert_int_equal(use(tiers, &NO_KEY, N_PAGES, false), 0);
    rp_tiers_free(&tiers);
    scratch_remove(&folder);
}

TEST(any_allocation_may_fail) {
    for (int64_t successes = 0, n_whole = 0; n_whole < 12; successes++) {
        const rp_path folder = scratch_create();
        rp_tiers *tiers = NULL;
        rp_alloc_fail_after(successes);
        const rp_status status = try_start(&folder, 120, &tiers);
        if (status == RP_OK) {
            use(tiers, &NO_KEY, N_PAGES, true);
            n_whole = use(tiers, &NO_KEY, N_PAGES, true) == N_PAGES ? n_whole + 1 : 0;
        } else {
            check_fails(status, RP_NO_MEMORY, "");
            assert_null(tiers);
        }
        rp_alloc_fail_after(-1);
        rp_tiers_free(&tiers);
        scratch_remove(&folder);
    }
}

int main(int argc, char **argv) {
    for (int32_t i = 0; i < PAGE_TOKENS * MOST_PAGES; i++)
        tokens[i] = 2 - i; /* media's are below 0 */
    for (int32_t i = 0; i < MOST_PAGES; i++) loans[i] = (uint64_t)i;
    if (argc == 2) { /* writes a new sample into that folder */
        rp_path folder;
        check_ok(rp_path_join(&folder, argv[1], "", &check_error));
        rp_tiers *tiers = start(&folder);
        use(tiers, &KEY, N_PAGES, true);
        rp_tiers_free(&tiers);
        return 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_chain_comes_back_in_batches_up_to_a_page_that_had_left),
        cmocka_unit_test(the_last_whole_checkpoint_is_found_however_many_batches_that_takes),
        cmocka_unit_test(a_failed_allocation_costs_a_checkpoint_and_nothing_else),
        cmocka_unit_test(version_1_is_read_under_the_same_names_and_only_its_key_deletes_it),
        cmocka_unit_test(an_untagged_page_gets_its_tag_when_it_is_used),
        cmocka_unit_test(a_request_from_before_a_flush_adds_nothing_in_any_process),
        cmocka_unit_test(a_store_that_hangs_holds_up_nobody_and_gathers_no_backlog),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
