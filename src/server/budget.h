/* server/budget.h: the memory that all request bodies share while they are received and parsed.
 *
 * A body is charged for the bytes that have come, never for those that it announces, and then for
 * the tree that parsing makes of them. Small bodies are free, so large ones cannot shut them out.
 * Any thread may use a budget; a charge belongs to its connection's thread. */
#ifndef RP_SERVER_BUDGET_H
#define RP_SERVER_BUDGET_H

#include <stdatomic.h>

#include "base/buffer.h"
#include "server/fault.h"

typedef struct {
    uint64_t limit;
    _Atomic uint64_t used;
} rp_budget;

/* Both raise *charge, which starts as 0; or else return false and set the fault. */
bool rp_budget_receive(rp_budget *budget, uint64_t body_size, uint64_t *charge, rp_fault *fault);
bool rp_budget_parse(rp_budget *budget, const rp_buffer *body, uint64_t *charge, rp_fault *fault);

/* Once the body and its tree have been freed. Leaves *charge 0. */
void rp_budget_release(rp_budget *budget, uint64_t *charge);

/* Hands free memory back to the system, if what was just freed is large enough to be worth it. */
void rp_give_back_memory(uint64_t freed_bytes);

#endif
