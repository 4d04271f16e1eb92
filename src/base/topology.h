/* base/topology.h: the machine's logical CPUs, the cores that they share, and their NUMA nodes. */
#ifndef RP_BASE_TOPOLOGY_H
#define RP_BASE_TOPOLOGY_H

#include <stdbool.h>
#include <stdint.h>

enum { RP_MAX_CPUS = 4096, RP_MAX_NODES = 64 };

typedef struct {
    bool has[RP_MAX_CPUS]; /* by the system's numbers for logical CPUs */
} rp_cpu_set;

/* The CPUs that the calling thread may run on. Where the system does not say, one for each core. */
rp_cpu_set rp_allowed_cpus(void);

typedef struct {
    int16_t core;      /* the number of the first CPU of its core, which SMT siblings share */
    int8_t node;       /* -1 if unknown, or if that node has no memory */
    bool is_efficient; /* an E-core of Intel's, or a little core of Arm's */
} rp_cpu_place;

typedef struct {
    rp_cpu_set cpus;
    rp_cpu_place places[RP_MAX_CPUS];
} rp_topology;

/* Describes `cpus`. `root` is the folder that holds sys/: "" for the real one. A CPU of which
 * nothing is known is a performance core of its own. */
void rp_topology_read(const char *root, const rp_cpu_set *cpus, rp_topology *out);

/* How many cores are worth a thread. Every operation waits for its slowest thread, and an
 * efficient core is about half as fast. So those count only where they outnumber the others. */
int rp_topology_useful_cores(const rp_topology *topology);

/* The NUMA nodes that this many threads have to spread over, as bits. 0 if they fit in one node. */
uint64_t rp_topology_spanned_nodes(const rp_topology *topology, int n_threads);

#endif
