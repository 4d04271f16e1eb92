/* api/call.h: what every public call has in common: its message, its surroundings, and structs
 * whose size depends on the header that the caller was built with. */
#ifndef RP_API_CALL_H
#define RP_API_CALL_H

#include <fenv.h>
#include <locale.h>
#if defined(__APPLE__)
#include <xlocale.h>
#endif

#include "base/error.h"
#include "reprise.h"

/* What the calling thread had set. */
typedef struct {
    fenv_t floats;
    locale_t locale;
} rp_host;

/* Between these, the thread has the default floating-point environment and the C locale, on which
 * the bits of a result and the numbers in a rendered chat depend. */
rp_host rp_api_enter(void);
void rp_api_leave(const rp_host *host);

/* The public form of a status. A failure's message becomes the thread's. */
reprise_status rp_api_result(rp_status status, const rp_error *err);

/* Returns from a public function if the condition on its arguments does not hold. */
#define RP_REQUIRE(condition, text)                                                                \
    do {                                                                                           \
        rp_error unmet;                                                                            \
        if (!(condition)) return rp_api_result(rp_fail(&unmet, RP_INVALID, text), &unmet);         \
    } while (0)

/* A public struct that starts with its size. `first_size` is that of its first release. */
typedef struct {
    const char *name;
    size_t first_size, size;
} rp_struct_layout;

/* Names the last field of the first release, and stays as it is when the struct grows. */
#define RP_LAYOUT(type, last)                                                                      \
    { #type, offsetof(type, last) + sizeof(((type *)0)->last), sizeof(type) }

rp_status rp_layout_check(const rp_struct_layout *layout, size_t size, rp_error *err);

/* Fills in the caller's struct of `size` bytes from ours. Fields that we lack become zero. */
rp_status rp_layout_write(const rp_struct_layout *layout, const void *ours, void *theirs,
                          size_t size, rp_error *err);

/* Lays the caller's struct, which may be NULL, over ours, which holds the defaults. */
rp_status rp_layout_read(const rp_struct_layout *layout, const void *theirs, void *ours,
                         rp_error *err);

/* RP_INVALID unless least <= value <= most, so for NaN too. */
rp_status rp_check_range(const char *name, double value, double least, double most, rp_error *err);

/* The array may be NULL if it is empty. Its ids must be below `limit`. */
rp_status rp_check_tokens(const char *name, const int32_t *tokens, size_t count, int32_t limit,
                          rp_error *err);

#endif
