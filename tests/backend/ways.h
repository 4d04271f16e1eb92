/* backend/ways.h: the ways in which a test runs its programs, and the rows that it gives them. */
#ifndef RP_TESTS_BACKEND_WAYS_H
#define RP_TESTS_BACKEND_WAYS_H

#include "backend/rig.h"

enum { MAX_ROWS = 150 }; /* in a step */

extern rp_backend_options ways[];
extern int n_ways;
extern bool on_cpu;
extern uint64_t seed;

/* One way on the device that the argument names. Without one, the CPU with each instruction set and
 * several thread counts. Returns false if the name is bad. */
bool find_ways(int argc, char **argv);

/* Zeroed memory that lasts until the end of a test that is listed with CASE. */
void *hold(size_t count, size_t size);
int release(void **state);
#define CASE(name) cmocka_unit_test_teardown(name, release)

/* Rows of random values, with zeros after each. */
rp_rows random_rows(int32_t n_rows, int32_t width);

void put(rp_runner *runner, int32_t buffer, rp_rows rows, int32_t n_rows);
void expect(rp_runner *runner, int32_t buffer, rp_rows want, int32_t n_rows);

#endif
