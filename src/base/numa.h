/* base/numa.h: interleaves memory over the NUMA nodes that a pool's threads run on.
 *
 * Left alone, Linux puts a page on the node that first touched it. A whole layer then lies on one
 * node, and all threads queue at that node's memory while the others idle.
 *
 * This is only advice. It does nothing where the system refuses it, where the process was given a
 * memory policy (as by numactl), or where `nodes`, a set of bits, is 0. */
#ifndef RP_BASE_NUMA_H
#define RP_BASE_NUMA_H

#include <stddef.h>
#include <stdint.h>

#include "base/pool.h"

/* For memory from rp_reserve that is still untouched. A full node passes its turn to the others. */
void rp_numa_interleave_new(uint64_t nodes, void *memory, size_t size);

/* Moves pages that are in memory already, a mapped file's too. It leaves those that another process
 * has mapped as well, so a second server takes nothing from the first. */
void rp_numa_interleave(uint64_t nodes, const void *memory, size_t size, rp_pool *pool);

/* The node on which rp_numa_interleave puts the byte at this offset. `nodes` is not 0. */
int rp_numa_node_at(uint64_t nodes, size_t offset);

#endif
