#include "base/placement.h"

#include <limits.h>
#include <sched.h>
#include <string.h>

typedef enum { PERFORMANCE_CORE, EFFICIENT_CORE, USED_CORE, USED_CPU } rank;

static int cpu_of(const rp_placement *placement, int thread) {
    return atomic_load_explicit(&placement->cpus[thread], memory_order_relaxed);
}

/* All threads read these cache lines, so they are written only when something has changed. */
static void set_cpu(rp_placement *placement, int thread, int cpu) {
    if (cpu != cpu_of(placement, thread))
        atomic_store_explicit(&placement->cpus[thread], cpu, memory_order_relaxed);
}

void rp_placement_note(rp_placement *placement, int thread) {
    int cpu = RP_NO_CPU;
#if defined(__linux__)
    cpu = sched_getcpu();
#endif
    set_cpu(placement, thread, cpu < RP_MAX_CPUS ? cpu : RP_NO_CPU);
}

void rp_placement_leave(rp_placement *placement, int thread) {
    set_cpu(placement, thread, RP_NO_CPU);
}

bool rp_placement_is_shared(const rp_placement *placement, int thread) {
    const int cpu = cpu_of(placement, thread);
    for (int other = 0; cpu != RP_NO_CPU && other < placement->n_threads; other++) {
        if (other != thread && cpu_of(placement, other) == cpu) return true;
    }
    return false;
}

/* The rank of a CPU for `thread`, given where the other threads below `end` are. */
static rank rank_of(const rp_placement *placement, int cpu, int thread, int end) {
    const rp_cpu_place *places = placement->topology.places;
    rank found = places[cpu].is_efficient ? EFFICIENT_CORE : PERFORMANCE_CORE;
    for (int other = 0; other < end; other++) {
        const int used = other == thread ? RP_NO_CPU : cpu_of(placement, other);
        if (used == cpu) return USED_CPU;
        if (used != RP_NO_CPU && places[used].core == places[cpu].core) found = USED_CORE;
    }
    return found;
}

bool rp_placement_find_better(const rp_placement *placement, int thread, rp_cpu_set *out) {
    const rp_topology *topology = &placement->topology;
    const int here = cpu_of(placement, thread);
    const rank own =
        here == RP_NO_CPU ? PERFORMANCE_CORE : rank_of(placement, here, thread, thread);
    if (own == PERFORMANCE_CORE) return false;
    int least_cost = INT_MAX;
    for (int cpu = 0; cpu < RP_MAX_CPUS; cpu++) {
        if (!topology->cpus.has[cpu]) continue;
        const rank there = rank_of(placement, cpu, thread, placement->n_threads);
        const int cost =
            2 * (int)there + (topology->places[cpu].node != topology->places[here].node);
        if (there >= own || cost > least_cost) continue;
        if (cost < least_cost) *out = (rp_cpu_set){0};
        least_cost = cost;
        out->has[cpu] = true;
    }
    return least_cost < INT_MAX;
}

void rp_move_thread(const rp_cpu_set *cpus) {
#if defined(__linux__)
    cpu_set_t before[RP_MAX_CPUS / CPU_SETSIZE], mask[RP_MAX_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof before, before) != 0) return;
    memcpy(mask, before, sizeof mask);
    for (size_t cpu = 0; cpu < RP_MAX_CPUS; cpu++) {
        if (!cpus->has[cpu]) CPU_CLR_S(cpu, sizeof mask, mask);
    }
    if (sched_setaffinity(0, sizeof mask, mask) != 0) return;
    /* Linux remembers the last mask that was asked for. If only a container's cpuset limits this
     * thread, that must be all CPUs, or the thread would not follow when the cpuset grows. */
    memset(mask, 0xFF, sizeof mask);
    if (sched_setaffinity(0, sizeof mask, mask) != 0 ||
        sched_getaffinity(0, sizeof mask, mask) != 0 || !CPU_EQUAL_S(sizeof mask, mask, before)) {
        sched_setaffinity(0, sizeof before, before);
    }
#else
    (void)cpus;
#endif
}
