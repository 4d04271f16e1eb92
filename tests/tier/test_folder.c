/* Records, and a folder that processes share and die in. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "support/check.h"
#include "tier/folder.h"
#include "tier/record.h"

enum { BLOCK = 4096 };

TEST(every_flipped_bit_and_every_cut_is_found) {
    enum { SIZE = 40, WHOLE = RP_RECORD_HEADER + SIZE };
    uint8_t record[WHOLE] = {0};
    const rp_digest name = {{1}}, other = {{2}};
    rp_record_seal(record, &name, SIZE);
    assert_ptr_equal(rp_record_open(record, WHOLE, &name, SIZE), record + RP_RECORD_HEADER);
    for (size_t bit = 0; bit < 8 * sizeof record; bit++) {
        record[bit / 8] ^= 1 << bit % 8;
        assert_null(rp_record_open(record, WHOLE, &name, SIZE));
        record[bit / 8] ^= 1 << bit % 8;
        assert_null(rp_record_open(record, bit / 8, &name, SIZE));
    }
    assert_null(rp_record_open(record, WHOLE, &other, SIZE));
    memcpy(record + RP_RECORD_HEADER - sizeof other, &other, sizeof other);
    assert_null(rp_record_open(record, WHOLE, &other, SIZE));
}

static rp_stored numbered(int32_t writer, int32_t number) {
    rp_stored item = {.used_at = rp_stored_clock()};
    memcpy(&item.name, (int32_t[]){writer, number}, 2 * sizeof(int32_t));
    return item;
}

/* In a process of its own, until that is killed. */
static pid_t start_writer(rp_storage *store, int32_t writer, size_t size) {
    const pid_t parent = getpid(), child = fork();
    assert_true(child >= 0);
    if (child > 0) return child;
    void *bytes = rp_alloc(size, 1);
    for (int32_t i = 0; getppid() == parent; i++) {
        const rp_stored item = numbered(writer, i);
        store->kind->add(store, &item, bytes, size, NULL);
    }
    _exit(0);
}

static rp_holdings survey(rp_storage *store) {
    rp_holdings found;
    check_ok(store->kind->survey(store, false, &found, &check_error));
    return found;
}

static void pause_child(pid_t child) {
    int status;
    kill(child, SIGSTOP);
    assert_int_equal(waitpid(child, &status, WUNTRACED), child);
    assert_true(WIFSTOPPED(status));
}

TEST(the_bound_holds_at_every_moment_among_several_writers) {
    enum { LIMIT = 40 * BLOCK };
    const rp_path folder = scratch_create();
    rp_storage *store;
    check_ok(rp_folder_storage_open(folder.text, LIMIT, &store, &check_error));
    pid_t children[3];
    for (int i = 0; i < 3; i++) children[i] = start_writer(store, i, (size_t)(i + 1) * BLOCK);
    for (int n_full = 0; n_full < 30;) {
        usleep(1000);
        for (int i = 0; i < 3; i++) pause_child(children[i]);
        const uint64_t bytes = survey(store).bytes;
        for (int i = 0; i < 3; i++) kill(children[i], SIGCONT);
        assert_true(bytes < LIMIT);
        n_full += bytes > LIMIT / 2;
    }
    for (int i = 0; i < 3; i++) kill(children[i], SIGKILL);
    for (int i = 0; i < 3; i++) waitpid(children[i], NULL, 0);
    rp_storage_free(&store);
    scratch_remove(&folder);
}

TEST(a_writer_that_is_killed_inside_a_file_leaves_only_whole_ones) {
    enum { SIZE = 1 << 20 };
    const rp_path folder = scratch_create();
    rp_path partial;
    rp_storage *store;
    check_ok(rp_path_join(&partial, folder.text, "reprise.partial", &check_error));
    check_ok(rp_folder_storage_open(folder.text, 4 * SIZE, &store, &check_error));
    const pid_t child = start_writer(store, 0, SIZE);
    do {
        kill(child, SIGCONT);
        usleep(500);
        pause_child(child);
    } while (!rp_is_file(partial.text) || survey(store).n_pages == 0);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);

    check_ok(store->kind->tidy(store, &check_error));
    const rp_holdings found = survey(store);
    assert_false(rp_is_file(partial.text));
    assert_int_equal(found.bytes, found.n_pages * SIZE);
    assert_int_equal(store->used_bytes, found.bytes + BLOCK);
    rp_storage_free(&store);
    scratch_remove(&folder);
}

TEST(a_damaged_count_is_taken_afresh) {
    static const char bytes[BLOCK];
    const rp_path folder = scratch_create();
    rp_storage *store;
    check_ok(rp_folder_storage_open(folder.text, 4 * BLOCK, &store, &check_error));
    for (int32_t i = 0; i < 8; i++) {
        rp_stored item = numbered(0, i);
        item.used_at = 1000000 * (int64_t)(i + 1);
        scratch_write(&folder, "reprise.usage", bytes, RP_RECORD_HEADER + 8);
        check_ok(store->kind->add(store, &item, bytes, sizeof bytes, &check_error));
        assert_in_range(survey(store).n_pages, 1, 3);
    }
    rp_storage_free(&store);
    scratch_remove(&folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_flipped_bit_and_every_cut_is_found),
        cmocka_unit_test(the_bound_holds_at_every_moment_among_several_writers),
        cmocka_unit_test(a_writer_that_is_killed_inside_a_file_leaves_only_whole_ones),
        cmocka_unit_test(a_damaged_count_is_taken_afresh),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
