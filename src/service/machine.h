/* service/machine.h: how much of the machine this process may use.
 *
 * `root` is the folder that holds proc/ and sys/: "" for the real ones. Files that are missing or
 * malformed set no limit. */
#ifndef RP_SERVICE_MACHINE_H
#define RP_SERVICE_MACHINE_H

#include <stddef.h>
#include <stdint.h>

#include "base/topology.h"

/* The cores among `cpus` that are worth a thread, and no more than the whole CPUs in the cgroup's
 * quota. At least one. */
int rp_machine_threads(const char *root, const rp_cpu_set *cpus);

/* That of this process on this machine: the default for the program and the library. */
int rp_default_threads(void);

/* The machine's memory or the cgroup's limit, whichever is less. */
uint64_t rp_machine_memory(const char *root);

/* Half of what the weights leave; or up to three fifths, where half is less than `wanted`. Mapped
 * weights can run in less memory than their size, so there is a floor. */
uint64_t rp_default_cache_bytes(uint64_t memory, uint64_t weight_bytes, uint64_t wanted);

/* "unknown" if the system does not say. */
void rp_machine_cpu_name(const char *root, char *out, size_t size);

/* Each request holds several descriptors, and the usual soft limits are 256 and 1,024. */
void rp_raise_file_limit(void);

#endif
