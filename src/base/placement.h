/* base/placement.h: keeps the threads of one pool on different cores, and on the best ones.
 *
 * Each thread notes where the system runs it. One that is badly placed moves itself to a CPU that
 * the pool does not use. From best to worst, a CPU is:
 *
 *     a performance core    an efficient core    an SMT sibling of a used CPU    a used CPU
 *
 * No thread stays pinned. The system knows what other programs do, and a thread that it cannot
 * take away from a busy core would hold up all the others. Only Linux says where a thread runs;
 * elsewhere nothing moves. Each function is called by the thread that it names. */
#ifndef RP_BASE_PLACEMENT_H
#define RP_BASE_PLACEMENT_H

#include <stdatomic.h>

#include "base/topology.h"

enum { RP_NO_CPU = -1 };

typedef struct {
    rp_topology topology;
    int n_threads;
    atomic_int *cpus; /* [n_threads]: where each was last seen; RP_NO_CPU if asleep or unknown */
} rp_placement;

void rp_placement_note(rp_placement *placement, int thread);
void rp_placement_leave(rp_placement *placement, int thread);

/* Whether another thread of the pool was last seen on this one's CPU, and so may wait for it. */
bool rp_placement_is_shared(const rp_placement *placement, int thread);

/* Finds the best CPUs, if they are better than the thread's own, and prefers its own NUMA node.
 * Of two threads on one core only the later is badly placed. */
bool rp_placement_find_better(const rp_placement *placement, int thread, rp_cpu_set *out);

/* Moves the calling thread to one of `cpus` that it may use, and leaves its affinity as it was. */
void rp_move_thread(const rp_cpu_set *cpus);

#endif
