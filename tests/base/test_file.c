#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "support/check.h"

static rp_path join(const char *folder, const char *name) {
    rp_path path;
    check_ok(rp_path_join(&path, folder, name, &check_error));
    return path;
}

static rp_status map_file(const rp_path *folder, const char *name, rp_map *map) {
    const rp_path path = join(folder->text, name);
    return rp_map_open(path.text, map, &check_error);
}

TEST(joining_leaves_one_slash) {
    rp_path path = join("/", "a");
    assert_string_equal(path.text, "/a");
    path = join("a b//", "c");
    check_ok(rp_path_join(&path, path.text, "d", &check_error));
    assert_string_equal(path.text, "a b/c/d");
}

TEST(a_path_is_never_cut_short) {
    rp_path name = {{0}}, path;
    memset(name.text, 'x', sizeof name.text - 3);
    check_ok(rp_path_join(&path, "a", name.text, &check_error));
    assert_int_equal(strlen(path.text), sizeof path.text - 1);
    check_fails(rp_path_join(&path, "ab", name.text, &check_error), RP_INVALID, "too long");
}

TEST(folders_are_made_with_their_parents) {
    const rp_path folder = scratch_create();
    const rp_path deep = join(folder.text, "a b//c/"), blocked = join(folder.text, "file/c");
    for (int i = 0; i < 2; i++) check_ok(rp_make_folders(deep.text, 0700, &check_error));
    assert_true(rp_is_folder(deep.text) && !rp_is_file(deep.text));
    struct stat info;
    assert_int_equal(stat(deep.text, &info), 0);
    assert_int_equal(info.st_mode & 0777, 0700);
    scratch_write(&folder, "file", "", 0);
    check_fails(rp_make_folders(blocked.text, 0700, &check_error), RP_IO, "/file: File exists");
    scratch_remove(&folder);
}

TEST(a_map_can_be_read_after_it_is_dropped) {
    static char bytes[20000];
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (char)(i % 251);
    const rp_path folder = scratch_create();
    scratch_write(&folder, "file", bytes, sizeof bytes);
    rp_map map;
    check_ok(map_file(&folder, "file", &map));
    assert_int_equal(map.size, sizeof bytes);
    rp_map_drop(map.data + 5000, 10000);
    assert_memory_equal(map.data, bytes, sizeof bytes);
    rp_map_close(&map);
    scratch_write(&folder, "file", "", 0);
    check_ok(map_file(&folder, "file", &map));
    assert_true(map.data && map.size == 0);
    rp_map_close(&map);
    rp_map_close(&map);
    scratch_remove(&folder);
}

TEST(what_is_not_a_real_file_is_refused_by_name) {
    static const char pointer[] = "version https://git-lfs.github.com/spec/v1\noid sha256:0\n";
    const rp_path folder = scratch_create(), fifo = join(folder.text, "fifo");
    scratch_write(&folder, "pointer", pointer, sizeof pointer - 1);
    assert_int_equal(mkfifo(fifo.text, 0600), 0);
    rp_map map;
    check_fails(map_file(&folder, "gone", &map), RP_NOT_FOUND, "/gone: No such file");
    check_fails(map_file(&folder, ".", &map), RP_INVALID, "not a regular file");
    check_fails(map_file(&folder, "fifo", &map), RP_INVALID, "/fifo is not a regular file");
    check_fails(map_file(&folder, "pointer", &map), RP_INVALID, "/pointer is a Git LFS pointer");
    assert_null(map.data);
    scratch_remove(&folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(joining_leaves_one_slash),
        cmocka_unit_test(a_path_is_never_cut_short),
        cmocka_unit_test(folders_are_made_with_their_parents),
        cmocka_unit_test(a_map_can_be_read_after_it_is_dropped),
        cmocka_unit_test(what_is_not_a_real_file_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
