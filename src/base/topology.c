#include "base/topology.h"

#include <math.h>
#include <sched.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include "base/sysfs.h"

rp_cpu_set rp_allowed_cpus(void) {
    rp_cpu_set cpus = {0};
#if defined(__linux__)
    cpu_set_t mask[RP_MAX_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof mask, mask) == 0) {
        for (size_t i = 0; i < RP_MAX_CPUS; i++) cpus.has[i] = CPU_ISSET_S(i, sizeof mask, mask);
        return cpus;
    }
#endif
    int count = (int)sysconf(_SC_NPROCESSORS_ONLN);
#if defined(__APPLE__)
    size_t size = sizeof count;
    if (sysctlbyname("hw.perflevel0.physicalcpu", &count, &size, NULL, 0) != 0) {
        sysctlbyname("hw.physicalcpu", &count, &size, NULL, 0);
    }
#endif
    for (int i = 0; i < count && i < RP_MAX_CPUS; i++) cpus.has[i] = true;
    return cpus;
}

static double read_about_cpu(const char *root, int cpu, const char *file) {
    char name[96];
    snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%d/%s", cpu, file);
    return rp_sysfs_number(root, name, 0);
}

/* Intel lists its E-cores. Arm gives each CPU a capacity, and its middle cores are nearly as fast
 * as its big ones. */
static void read_kinds(const char *root, rp_topology *topology) {
    rp_cpu_set atoms;
    rp_sysfs_list(root, "sys/devices/cpu_atom/cpus", atoms.has, RP_MAX_CPUS);
    float capacities[RP_MAX_CPUS], largest = 0;
    for (int cpu = 0; cpu < RP_MAX_CPUS; cpu++) {
        capacities[cpu] =
            topology->cpus.has[cpu] ? (float)read_about_cpu(root, cpu, "cpu_capacity") : -1;
        largest = fmaxf(largest, capacities[cpu]);
    }
    for (int cpu = 0; cpu < RP_MAX_CPUS; cpu++) {
        topology->places[cpu].is_efficient =
            atoms.has[cpu] || (capacities[cpu] > 0 && 3 * capacities[cpu] < 2 * largest);
    }
}

static void read_nodes(const char *root, rp_topology *topology) {
    bool has_memory[RP_MAX_NODES];
    rp_sysfs_list(root, "sys/devices/system/node/has_memory", has_memory, RP_MAX_NODES);
    for (int node = 0; node < RP_MAX_NODES; node++) {
        if (!has_memory[node]) continue;
        char name[96];
        snprintf(name, sizeof name, "sys/devices/system/node/node%d/cpulist", node);
        rp_cpu_set cpus;
        rp_sysfs_list(root, name, cpus.has, RP_MAX_CPUS);
        for (int cpu = 0; cpu < RP_MAX_CPUS; cpu++) {
            if (cpus.has[cpu]) topology->places[cpu].node = (int8_t)node;
        }
    }
}

void rp_topology_read(const char *root, const rp_cpu_set *cpus, rp_topology *out) {
    out->cpus = *cpus;
    for (int cpu = 0; cpu < RP_MAX_CPUS; cpu++) {
        const double first =
            cpus->has[cpu] ? read_about_cpu(root, cpu, "topology/thread_siblings_list") : -1;
        const int core = first >= 0 && first < RP_MAX_CPUS ? (int)first : cpu;
        out->places[cpu] = (rp_cpu_place){.core = (int16_t)core, .node = -1};
    }
    read_kinds(root, out);
    read_nodes(root, out);
}

typedef struct {
    int performance, efficient, in_node[RP_MAX_NODES];
} core_counts;

static core_counts count_cores(const rp_topology *topology) {
    core_counts counts = {0};
    rp_cpu_set seen = {0};
    for (int cpu = 0; cpu < RP_MAX_CPUS; cpu++) {
        const rp_cpu_place place = topology->places[cpu];
        if (!topology->cpus.has[cpu] || seen.has[place.core]) continue;
        seen.has[place.core] = true;
        counts.performance += !place.is_efficient;
        counts.efficient += place.is_efficient;
        if (place.node >= 0) counts.in_node[place.node]++;
    }
    return counts;
}

int rp_topology_useful_cores(const rp_topology *topology) {
    const core_counts counts = count_cores(topology);
    return counts.performance + (counts.efficient > counts.performance ? counts.efficient : 0);
}

uint64_t rp_topology_spanned_nodes(const rp_topology *topology, int n_threads) {
    const core_counts counts = count_cores(topology);
    uint64_t nodes = 0;
    for (int node = 0; node < RP_MAX_NODES; node++) {
        if (counts.in_node[node] >= n_threads) return 0;
        if (counts.in_node[node] > 0) nodes |= (uint64_t)1 << node;
    }
    return __builtin_popcountll(nodes) > 1 ? nodes : 0;
}
