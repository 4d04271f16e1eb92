/* These are libnuma's calls, made directly: that library may print and exit, and ours must not. */
#include "base/numa.h"

#include <unistd.h>
#if defined(__linux__)
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#endif

#include "base/bounds.h"
#include "base/topology.h"

enum { STRIPE_SIZE = 2 << 20 }; /* a huge page, which moves as a whole */

int rp_numa_node_at(uint64_t nodes, size_t offset) {
    size_t turn = offset / STRIPE_SIZE % (size_t)__builtin_popcountll(nodes);
    for (; turn > 0; turn--) nodes &= nodes - 1;
    return __builtin_ctzll(nodes);
}

#if defined(__linux__)

enum { TASK_PAGES = 4096 };

static bool is_wanted(uint64_t nodes) {
    int policy = MPOL_DEFAULT;
    return nodes != 0 && syscall(SYS_get_mempolicy, &policy, NULL, 0UL, NULL, 0UL) == 0 &&
           policy == MPOL_DEFAULT;
}

void rp_numa_interleave_new(uint64_t nodes, void *memory, size_t size) {
    /* The kernel reads one bit fewer than it is told. */
    if (is_wanted(nodes))
        syscall(SYS_mbind, memory, size, MPOL_INTERLEAVE, &nodes, RP_MAX_NODES + 1UL, 0U);
}

typedef struct {
    uint64_t nodes;
    const char *memory;
    size_t size, page_size;
} moving;

static void move_some(void *context, int task, int thread) {
    (void)thread;
    const moving *m = context;
    const void *pages[TASK_PAGES];
    int nodes[TASK_PAGES], results[TASK_PAGES];
    size_t count = 0, at = (size_t)task * TASK_PAGES * m->page_size;
    for (; count < TASK_PAGES && at < m->size; count++, at += m->page_size) {
        pages[count] = m->memory + at;
        nodes[count] = rp_numa_node_at(m->nodes, at);
    }
    syscall(SYS_move_pages, 0, count, pages, nodes, results, MPOL_MF_MOVE);
}

void rp_numa_interleave(uint64_t nodes, const void *memory, size_t size, rp_pool *pool) {
    if (!is_wanted(nodes)) return;
    moving m = {nodes, memory, size, (size_t)sysconf(_SC_PAGESIZE)};
    rp_pool_run(pool, move_some, &m,
                rp_divide_up((int64_t)size, TASK_PAGES * (int64_t)m.page_size));
}

#else

void rp_numa_interleave_new(uint64_t nodes, void *memory, size_t size) {
    (void)nodes, (void)memory, (void)size;
}

void rp_numa_interleave(uint64_t nodes, const void *memory, size_t size, rp_pool *pool) {
    (void)nodes, (void)memory, (void)size, (void)pool;
}

#endif
