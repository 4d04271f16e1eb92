#include "engine/running.h"

#include <string.h>

#include "base/assert.h"

enum { BY_KEY, BY_CALL, N_LEVELS };

static bool shares(const rp_job *a, const rp_job *b, int level) {
    return level == BY_KEY ? a->key_number == b->key_number : a->call == b->call;
}

static int32_t count_seats(const rp_running *running, const rp_job *job, int level) {
    int32_t count = 0;
    for (int32_t i = 0; i < running->count; i++)
        count += shares(running->items[i]->job, job, level);
    return count;
}

/* Restores R2 after a sequence of this job has come or gone. */
static void recount_seats(rp_running *running, const rp_job *job) {
    for (int level = 0; level < N_LEVELS; level++) {
        const int32_t count = count_seats(running, job, level);
        for (int32_t i = 0; i < running->count; i++) {
            if (shares(running->items[i]->job, job, level)) running->items[i]->seats[level] = count;
        }
    }
}

void rp_running_add(rp_running *running, rp_sequence *sequence) {
    RP_ASSERT(sequence->state == RP_SEQUENCE_WAITING && running->count < running->n_seats); /* R1 */
    int32_t at = running->count++;
    for (; at > 0 && running->items[at - 1]->age > sequence->age; at--)
        running->items[at] = running->items[at - 1];
    running->items[at] = sequence;
    sequence->state = RP_SEQUENCE_RUNNING;
    recount_seats(running, sequence->job);
}

void rp_running_remove(rp_running *running, rp_sequence *sequence) {
    RP_ASSERT(sequence->state == RP_SEQUENCE_RUNNING);                                 /* R1 */
    RP_ASSERT(sequence->seats[BY_KEY] == count_seats(running, sequence->job, BY_KEY)); /* R2 */
    rp_sequence **at = running->items, **last = running->items + --running->count;
    while (*at != sequence) at++;
    memmove(at, at + 1, (size_t)(last - at) * sizeof *at);
    sequence->state = RP_SEQUENCE_WAITING;
    recount_seats(running, sequence->job);
}

int32_t rp_running_spare_pages(const rp_running *running, const rp_pages *pool) {
    int32_t spare = rp_pages_available(pool);
    for (int32_t i = 0; i < running->count; i++)
        spare -= rp_sequence_pages_needed(running->items[i], pool);
    return spare;
}

rp_sequence *rp_running_paused(const rp_running *running) {
    for (int32_t i = running->count - 1; i >= 0; i--) {
        if (running->items[i]->job->paused) return running->items[i];
    }
    return NULL;
}

/* Calls compete only within a key. Of the greatest holder, the youngest goes. */
rp_sequence *rp_running_over_share(const rp_running *running, const rp_job *job) {
    rp_sequence *victim = NULL;
    for (int level = 0; level < N_LEVELS && !victim; level++) {
        int32_t most = count_seats(running, job, level) + 2;
        for (int32_t i = 0; i < running->count; i++) {
            rp_sequence *other = running->items[i];
            if (other->seats[level] < most || shares(other->job, job, BY_KEY) != (level == BY_CALL))
                continue;
            victim = other;
            most = other->seats[level];
        }
    }
    return victim;
}

rp_sequence *rp_running_overtaker(const rp_running *running, const rp_pages *pool,
                                  const rp_sequence *waiting) {
    rp_sequence *victim = NULL;
    int32_t gain = 0, n_overtakers = 0;
    for (int32_t i = 0; i < running->count; i++) {
        rp_sequence *other = running->items[i];
        if (!other->overtook || other->age < waiting->age) continue;
        victim = other;
        n_overtakers++;
        gain += rp_sequence_pages_needed(other, pool) + rp_sequence_own_pages(other, pool);
    }
    if (!victim || n_overtakers == running->count) return victim;
    return rp_running_spare_pages(running, pool) + gain >= waiting->pages_wanted ? victim : NULL;
}
