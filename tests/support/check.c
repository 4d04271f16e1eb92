#include "support/check.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

rp_error check_error;

void check_status(rp_status got, rp_status want, const char *words, const char *file, int line) {
    if (got == want && (got == RP_OK || strstr(check_error.message, words))) return;
    print_error("wanted status %d with \"%s\", got %d: %s\n", want, words, got,
                got == RP_OK ? "no error" : check_error.message);
    _fail(file, line);
}

void check_near_at(double got, double want, double tolerance, const char *file, int line) {
    if (fabs(got - want) <= tolerance) return;
    print_error("%.9g is not within %g of %.9g\n", got, tolerance, want);
    _fail(file, line);
}

uint64_t random_next(uint64_t *seed) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    const uint64_t mixed = (*seed ^ *seed >> 32) * 0xD6E8FEB86659FD93U;
    return mixed ^ mixed >> 32;
}

int32_t random_below(uint64_t *seed, int32_t bound) {
    return (int32_t)(random_next(seed) % (uint64_t)bound);
}

float random_normal(uint64_t *seed) {
    const uint64_t bits = random_next(seed);
    int32_t sum = 0;
    for (int i = 0; i < 4; i++) sum += (int32_t)(bits >> 16 * i & 0xFFFF);
    return (float)(sum - 131070) / 37837.0F;
}

rp_path scratch_create(void) {
    const char *parent = getenv("TMPDIR");
    rp_path folder;
    check_ok(rp_path_join(&folder, parent ? parent : "/tmp", "reprise-XXXXXX", &check_error));
    assert_non_null(mkdtemp(folder.text));
    return folder;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk) {
    (void)info, (void)type, (void)walk;
    return remove(path);
}

void scratch_remove(const rp_path *folder) {
    assert_int_equal(nftw(folder->text, remove_entry, 16, FTW_DEPTH | FTW_PHYS), 0);
}

void scratch_write(const rp_path *folder, const char *name, const void *bytes, size_t size) {
    rp_path path;
    check_ok(rp_path_join(&path, folder->text, name, &check_error));
    FILE *file = fopen(path.text, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

void scratch_write_text(const rp_path *folder, const char *name, const char *text) {
    rp_path parent;
    check_ok(rp_path_join(&parent, folder->text, name, &check_error));
    *strrchr(parent.text, '/') = '\0';
    check_ok(rp_make_folders(parent.text, 0700, &check_error));
    scratch_write(folder, name, text, strlen(text));
}

int scratch_set_up(void **folder) {
    *(rp_path *)*folder = scratch_create();
    return 0;
}

int scratch_tear_down(void **folder) {
    scratch_remove(*folder);
    return 0;
}
