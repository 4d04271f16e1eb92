/* engine/running.h: the sequences that have been admitted. Each has a *seat*, one of the places in
 * a batch. The set names those that should give way, and its caller preempts them.
 *
 * R1. It has exactly the sequences whose state is RP_SEQUENCE_RUNNING, oldest first.
 * R2. Each one's `seats` count the members with its key, and those from its call.
 *
 * Engine thread only. */
#ifndef RP_ENGINE_RUNNING_H
#define RP_ENGINE_RUNNING_H

#include "engine/sequence.h"

typedef struct {
    rp_sequence **items; /* [n_seats] */
    int32_t count, n_seats;
} rp_running;

/* These move a sequence from waiting to running, and back. */
void rp_running_add(rp_running *running, rp_sequence *sequence);
void rp_running_remove(rp_running *running, rp_sequence *sequence);

/* Pages that the members neither hold nor are about to need. */
int32_t rp_running_spare_pages(const rp_running *running, const rp_pages *pool);

/* Each of these returns NULL if there is no such member. */

/* The youngest whose job is paused. */
rp_sequence *rp_running_paused(const rp_running *running);

/* One whose key, or else whose call, holds at least two seats more than the job's does. */
rp_sequence *rp_running_over_share(const rp_running *running, const rp_job *job);

/* The youngest of those that overtook a waiting sequence, if they are all that is in its way. */
rp_sequence *rp_running_overtaker(const rp_running *running, const rp_pages *pool,
                                  const rp_sequence *waiting);

#endif
