#include "server/budget.h"

#include <inttypes.h>
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

enum {
    FREE_BODY_BYTES = 64 << 10,
    MAX_PARSING = 4,
    GIVE_BACK_BYTES = 8 << 20,
    /* Roughly what json-c allocates. */
    VALUE_BYTES = 96,
    ARRAY_BYTES = 384,
    OBJECT_BYTES = 832,
};

void rp_budget_init(rp_budget *budget, uint64_t limit) {
    *budget = (rp_budget){.limit = limit};
    pthread_mutex_init(&budget->lock, NULL);
    pthread_cond_init(&budget->turn_ended, NULL);
}

void rp_budget_destroy(rp_budget *budget) {
    pthread_cond_destroy(&budget->turn_ended);
    pthread_mutex_destroy(&budget->lock);
}

void rp_budget_begin_turn(rp_budget *budget, uint64_t body_size) {
    if (body_size <= FREE_BODY_BYTES) return;
    pthread_mutex_lock(&budget->lock);
    while (budget->n_parsing == MAX_PARSING) pthread_cond_wait(&budget->turn_ended, &budget->lock);
    budget->n_parsing++;
    pthread_mutex_unlock(&budget->lock);
}

void rp_budget_end_turn(rp_budget *budget, uint64_t body_size) {
    if (body_size <= FREE_BODY_BYTES) return;
    pthread_mutex_lock(&budget->lock);
    budget->n_parsing--;
    pthread_cond_signal(&budget->turn_ended);
    pthread_mutex_unlock(&budget->lock);
}

static bool raise_charge(rp_budget *budget, uint64_t total, uint64_t *charge, rp_fault *fault) {
    /* Whatever passes the limits on one body must be able to get in, even beside a few others. */
    const uint64_t most = budget->limit / 4 * 3;
    const uint64_t more = (total < most ? total : most) - *charge;
    uint64_t used = atomic_load(&budget->used);
    do {
        if (used + more > budget->limit) {
            rp_fault_set(fault, RP_FAULT_OVERLOADED,
                         "other large bodies fill the %" PRIu64 " MiB that they share; try again",
                         budget->limit >> 20);
            return false;
        }
    } while (!atomic_compare_exchange_weak(&budget->used, &used, used + more));
    *charge += more;
    return true;
}

bool rp_budget_receive(rp_budget *budget, uint64_t body_size, uint64_t *charge, rp_fault *fault) {
    return body_size <= FREE_BODY_BYTES || raise_charge(budget, body_size, charge, fault);
}

/* Beyond a copy of the text's strings. */
static uint64_t tree_bytes(const char *text, size_t size) {
    uint64_t bytes = 0;
    bool in_string = false;
    for (size_t i = 0; i < size; i++) {
        const char byte = text[i];
        if (byte == '"') in_string = !in_string;
        if (in_string) {
            i += byte == '\\';
        } else {
            bytes += byte == ',' ? VALUE_BYTES : byte == '[' ? ARRAY_BYTES : 0;
            bytes += byte == '{' ? OBJECT_BYTES : 0;
        }
    }
    return bytes;
}

bool rp_budget_parse(rp_budget *budget, const rp_buffer *body, uint64_t *charge, rp_fault *fault) {
    if (body->size <= FREE_BODY_BYTES) return true;
    const uint64_t total = 2 * (uint64_t)body->size + tree_bytes(body->data, body->size);
    return raise_charge(budget, total, charge, fault);
}

void rp_budget_release(rp_budget *budget, uint64_t *charge) {
    rp_give_back_memory(*charge);
    atomic_fetch_sub(&budget->used, *charge);
    *charge = 0;
}

/* glibc keeps small chunks that were freed in the arena of the thread that made them, where other
 * connections have no use for them. */
void rp_give_back_memory(uint64_t freed_bytes) {
    if (freed_bytes < GIVE_BACK_BYTES) return;
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
