/* support/check.h: cmocka, and what most C tests need beside it. */
#ifndef RP_TESTS_CHECK_H
#define RP_TESTS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"
#include "base/file.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* The error that calls under check_ok and check_fails fill in. Main thread only. */
extern rp_error check_error;

#define check_ok(call) check_status(call, RP_OK, "", __FILE__, __LINE__)

/* The call must give this status, and a message that holds `words`. */
#define check_fails(call, status, words) check_status(call, status, words, __FILE__, __LINE__)

/* Unlike cmocka's own, this fails on NaN. */
#define check_near(got, want, tolerance) check_near_at(got, want, tolerance, __FILE__, __LINE__)

void check_status(rp_status got, rp_status want, const char *words, const char *file, int line);
void check_near_at(double got, double want, double tolerance, const char *file, int line);

/* A seeded generator, the same on every system. */
uint64_t random_next(uint64_t *seed);
int32_t random_below(uint64_t *seed, int32_t bound);
float random_normal(uint64_t *seed);

/* A new, empty folder; and its removal with all that it holds. */
rp_path scratch_create(void);
void scratch_remove(const rp_path *folder);
void scratch_write(const rp_path *folder, const char *name, const void *bytes, size_t size);

/* Also makes the folders in `name`. */
void scratch_write_text(const rp_path *folder, const char *name, const char *text);

/* A test for cmocka's list, for which the rp_path at `folder` is a scratch folder of its own. */
#define with_scratch(test, folder)                                                                 \
    cmocka_unit_test_prestate_setup_teardown(test, scratch_set_up, scratch_tear_down, folder)
int scratch_set_up(void **folder);
int scratch_tear_down(void **folder);

#endif
