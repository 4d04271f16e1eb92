/* api/rig.h: the tiny model behind the library's tests. Python makes it, so these cmocka programs
 * are drivers, and take its folder as their argument. */
#ifndef RP_TESTS_API_RIG_H
#define RP_TESTS_API_RIG_H

#include <reprise.h>

#include "base/alloc.h"
#include "support/check.h"

enum { VOCABULARY = 512, STEP = 48, N_IDS = 1024 };

extern const char *folder;
extern reprise_model *model; /* with STEP tokens in a forward pass */
extern int32_t ids[N_IDS];   /* ordinary tokens, at random */

/* False if the arguments name no model. */
bool rig_open(int argc, char **argv);

#define succeeds(call) expect_at(call, REPRISE_OK, "", __FILE__, __LINE__)
#define fails(call, status, words) expect_at(call, status, words, __FILE__, __LINE__)
#define invalid(call, words) fails(call, REPRISE_INVALID, words)

void expect_at(reprise_status got, reprise_status want, const char *words, const char *file,
               int line);

bool must_retry(reprise_status status, int *n_failures);

/* Repeats the call, with each of its allocations failing in turn, until it succeeds. */
#define starve(call)                                                                               \
    do {                                                                                           \
        int n_failures = 0;                                                                        \
        do rp_alloc_fail_after(n_failures);                                                        \
        while (must_retry(call, &n_failures));                                                     \
        assert_in_range(n_failures, 1, 9999);                                                      \
    } while (0)

reprise_context *new_context(int32_t max_tokens, int32_t n_sequences);

typedef struct {
    float values[VOCABULARY];
} row;

row read_row(const reprise_context *context, size_t index);

/* Decodes the tokens, and gives the logits after the last. */
row feed(reprise_context *context, int32_t seq, const int32_t *tokens, size_t count);

bool same_bits(row a, row b);

#endif
