/* A folder on a disk that fills up before the folder reaches its own limit. */
#include <errno.h>
#include <unistd.h>

#include "support/check.h"
#include "tier/folder.h"

enum { PAGE_SIZE = 8192, ROOM_PAGES = 5 };

static rp_storage *observer;
static int error_when_full;

static uint64_t count_pages(void) {
    rp_holdings found;
    check_ok(observer->kind->survey(observer, false, &found, &check_error));
    return found.n_pages;
}

/* Stands in for the C library's, as a disk with room for a few pages. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t pwrite(int fd, const void *bytes, size_t size, off_t at) {
    if (size == PAGE_SIZE && count_pages() >= ROOM_PAGES) {
        errno = error_when_full;
        return -1;
    }
    return lseek(fd, at, SEEK_SET) < 0 ? -1 : write(fd, bytes, size);
}

/* A page with a higher number was used later. */
static rp_stored numbered(int number) {
    return (rp_stored){.name = {{(uint8_t)number}}, .used_at = 1000000 * (int64_t)number};
}

static rp_status add(rp_storage *store, int number) {
    static const char bytes[PAGE_SIZE];
    const rp_stored item = numbered(number);
    return store->kind->add(store, &item, bytes, sizeof bytes, &check_error);
}

static bool has(rp_storage *store, int number) {
    const rp_stored item = numbered(number);
    bool present = false;
    check_ok(store->kind->touch(store, &item, 1, &present, &check_error));
    return present;
}

static void fill(int error, bool makes_room) {
    const rp_path folder = scratch_create();
    rp_storage *store;
    check_ok(rp_folder_storage_open(folder.text, 0, &store, &check_error));
    check_ok(rp_folder_storage_open(folder.text, 0, &observer, &check_error));
    error_when_full = error;
    for (int i = 10; i < 10 + ROOM_PAGES; i++) check_ok(add(store, i));

    check_fails(add(store, 1), RP_BUSY,
                "cannot write in"); /* it is older than all that are there */
    assert_int_equal(count_pages(), ROOM_PAGES);

    assert_int_equal(add(store, 20), makes_room ? RP_OK : RP_BUSY);
    assert_int_equal(has(store, 10), !makes_room);
    for (int i = 12; i < 10 + ROOM_PAGES; i++) assert_true(has(store, i));
    assert_int_equal(has(store, 20), makes_room);
    rp_storage_free(&observer);
    rp_storage_free(&store);
    scratch_remove(&folder);
}

TEST(older_pages_make_room_on_a_full_disk_or_quota) {
    fill(ENOSPC, true);
    fill(EDQUOT, true);
}

TEST(another_error_costs_no_page) {
    fill(EIO, false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(older_pages_make_room_on_a_full_disk_or_quota),
        cmocka_unit_test(another_error_costs_no_page),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
