/* kv/loans.h: lets other threads copy a page's bytes without holding the page.
 *
 * A loan lapses when its page is recalled, as it is whenever the pool hands it out again. So a
 * borrower that is slow or stuck never keeps a page from a sequence, and never meets the bytes of a
 * later one. A recall waits at most for a copy that is under way. */
#ifndef RP_KV_LOANS_H
#define RP_KV_LOANS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

typedef struct rp_loans rp_loans;

rp_status rp_loans_create(int32_t n_pages, rp_loans **out, rp_error *err);
void rp_loans_free(rp_loans **loans);

/* Engine thread only. */
uint64_t rp_loans_lend(const rp_loans *loans, int32_t page);
void rp_loans_recall(rp_loans *loans, int32_t page);

static inline int32_t rp_loan_page(uint64_t loan) {
    return (int32_t)(uint32_t)loan;
}

/* Any thread. False if the loan has lapsed; else its page is the caller's until rp_loans_leave. */
bool rp_loans_enter(rp_loans *loans, uint64_t loan);
void rp_loans_leave(rp_loans *loans, uint64_t loan);

#endif
