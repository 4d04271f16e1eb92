#include "kv/loans.h"

#include <pthread.h>

#include "base/alloc.h"

enum { LOCKS = 64 }; /* so that a recall seldom waits for the copy of another page */

/* A loan is its page, and above that the number of the page's recalls so far. */
struct rp_loans {
    pthread_mutex_t locks[LOCKS];
    uint32_t recalls[];
};

rp_status rp_loans_create(int32_t n_pages, rp_loans **out, rp_error *err) {
    *out = rp_alloc(1, sizeof **out + (size_t)n_pages * sizeof(uint32_t));
    if (!*out) return rp_no_memory(err);
    for (int i = 0; i < LOCKS; i++) pthread_mutex_init(&(*out)->locks[i], NULL);
    return RP_OK;
}

void rp_loans_free(rp_loans **loans) {
    for (int i = 0; *loans && i < LOCKS; i++) pthread_mutex_destroy(&(*loans)->locks[i]);
    rp_free(*loans);
    *loans = NULL;
}

uint64_t rp_loans_lend(const rp_loans *loans, int32_t page) {
    return (uint64_t)loans->recalls[page] << 32 | (uint32_t)page;
}

void rp_loans_recall(rp_loans *loans, int32_t page) {
    pthread_mutex_lock(&loans->locks[page % LOCKS]);
    loans->recalls[page]++;
    pthread_mutex_unlock(&loans->locks[page % LOCKS]);
}

bool rp_loans_enter(rp_loans *loans, uint64_t loan) {
    pthread_mutex_lock(&loans->locks[rp_loan_page(loan) % LOCKS]);
    if (rp_loans_lend(loans, rp_loan_page(loan)) == loan) return true;
    rp_loans_leave(loans, loan);
    return false;
}

void rp_loans_leave(rp_loans *loans, uint64_t loan) {
    pthread_mutex_unlock(&loans->locks[rp_loan_page(loan) % LOCKS]);
}
