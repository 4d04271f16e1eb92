/* server/budget.h: the memory that all request bodies share while they are received and parsed.
 *
 * A body is charged for the bytes that have come, never for those that it announces, and then for
 * the tree that parsing makes of them. Small bodies are free, so large ones cannot shut them out.
 * Large ones take turns at being parsed, so a burst of them needs the memory of a few.
 * Any thread may use a budget; a charge belongs to its connection's thread. */
#ifndef RP_SERVER_BUDGET_H
#define RP_SERVER_BUDGET_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/buffer.h"
#include "server/fault.h"

typedef struct {
    uint64_t limit;
    _Atomic uint64_t used;
    pthread_mutex_t lock;
    pthread_cond_t turn_ended;
    int n_parsing;
} rp_budget;

void rp_budget_init(rp_budget *budget, uint64_t limit);
void rp_budget_destroy(rp_budget *budget);

/* Around the parsing of a body of this size. The first may wait. */
void rp_budget_begin_turn(rp_budget *budget, uint64_t body_size);
void rp_budget_end_turn(rp_budget *budget, uint64_t body_size);

/* Both raise *charge, which starts as 0; or else return false and set the fault. */
bool rp_budget_receive(rp_budget *budget, uint64_t body_size, uint64_t *charge, rp_fault *fault);
bool rp_budget_parse(rp_budget *budget, const rp_buffer *body, uint64_t *charge, rp_fault *fault);

/* Once the body and its tree have been freed. Leaves *charge 0. */
void rp_budget_release(rp_budget *budget, uint64_t *charge);

/* Hands free memory back to the system, if what was just freed is large enough to be worth it. */
void rp_give_back_memory(uint64_t freed_bytes);

#endif
