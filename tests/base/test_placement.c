/* Where threads and memory go, on made-up /sys trees, and then on this machine. */
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#if defined(__linux__)
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#endif

#include "base/alloc.h"
#include "base/numa.h"
#include "base/placement.h"
#include "base/sysfs.h"
#include "support/check.h"

enum { MAX_THREADS = 24 };

static rp_path root;
static atomic_int cpus[MAX_THREADS];
static rp_placement placement = {.cpus = cpus};

static void put_about_cpu(int cpu, const char *file, int number) {
    char name[96], text[16];
    snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%d/%s", cpu, file);
    snprintf(text, sizeof text, "%d\n", number);
    scratch_write_text(&root, name, text);
}

/* With the CPUs [first, end) allowed. */
static const rp_topology *read_topology(int first, int end) {
    rp_cpu_set allowed = {0};
    for (int i = first; i < end; i++) allowed.has[i] = true;
    rp_topology_read(root.text, &allowed, &placement.topology);
    return &placement.topology;
}

/* CPUs 0 to 7 are four performance cores, and from 8 on each is an efficient core. */
static void put_hybrid_intel(void) {
    for (int cpu = 0; cpu < 8; cpu++) put_about_cpu(cpu, "topology/thread_siblings_list", cpu & ~1);
    scratch_write_text(&root, "sys/devices/cpu_atom/cpus", "8-15\n");
}

/* Two nodes of four cores, whose siblings are 8 further on; and a node with no CPUs. */
static void put_two_sockets(void) {
    for (int cpu = 0; cpu < 16; cpu++) put_about_cpu(cpu, "topology/thread_siblings_list", cpu % 8);
    scratch_write_text(&root, "sys/devices/system/node/has_memory", "0,2-3\n");
    scratch_write_text(&root, "sys/devices/system/node/node0/cpulist", "0-3,8-11\n");
    scratch_write_text(&root, "sys/devices/system/node/node2/cpulist", "4-7,12-15\n");
    scratch_write_text(&root, "sys/devices/system/node/node3/cpulist", "\n");
}

static unsigned as_bits(const bool *has) {
    unsigned bits = 0;
    for (int i = 0; i < 16; i++) bits |= (unsigned)has[i] << i;
    return bits;
}

/* Puts the threads on these CPUs, and returns those to which the last would move. */
static unsigned better_for_last(int n_threads, const int *where) {
    placement.n_threads = n_threads;
    for (int i = 0; i < n_threads; i++) cpus[i] = where[i];
    rp_cpu_set better;
    return rp_placement_find_better(&placement, n_threads - 1, &better) ? as_bits(better.has) : 0;
}

TEST(a_list_is_read_as_far_as_it_makes_sense) {
    static const struct {
        const char *text;
        unsigned bits;
    } cases[] = {{"0-2,5,7-8\n", 0x1A7},
                 {"", 0},
                 {"\n", 0},
                 {"3-1,4", 0x10},
                 {"1,x,2", 2},
                 {"-3", 0},
                 {"2--5", 0},
                 {"1,,2", 2},
                 {"14-99999999999999999999999", 0xC000}};
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        bool has[16];
        scratch_write_text(&root, "list", cases[i].text);
        rp_sysfs_list(root.text, "list", has, 16);
        assert_int_equal(as_bits(has), cases[i].bits);
    }
}

TEST(efficient_cores_count_only_where_they_are_the_majority) {
    put_hybrid_intel();
    assert_int_equal(rp_topology_useful_cores(read_topology(0, 12)), 4);
    assert_int_equal(rp_topology_useful_cores(read_topology(0, 16)), 12);
    assert_int_equal(rp_topology_useful_cores(read_topology(8, 11)), 3);
}

TEST(arms_middle_cores_count_as_big_ones) {
    static const int capacities[] = {414, 414, 414, 414, 855, 855, 855, 1024};
    for (int cpu = 0; cpu < 8; cpu++) put_about_cpu(cpu, "cpu_capacity", capacities[cpu]);
    assert_int_equal(rp_topology_useful_cores(read_topology(0, 8)), 4);
    assert_int_equal(rp_topology_useful_cores(read_topology(0, 3)), 3);
}

TEST(a_thread_takes_a_performance_core_then_an_efficient_one_then_a_sibling) {
    put_hybrid_intel();
    read_topology(0, 10);
    assert_int_equal(better_for_last(2, (int[]){0, 2}), 0);
    assert_int_equal(better_for_last(2, (int[]){0, 0}), 0xFC);
    assert_int_equal(better_for_last(2, (int[]){0, 1}), 0xFC);
    assert_int_equal(better_for_last(2, (int[]){0, 9}), 0xFC);
    assert_int_equal(better_for_last(2, (int[]){RP_NO_CPU, RP_NO_CPU}), 0);
    assert_int_equal(better_for_last(5, (int[]){0, 2, 4, 7, 9}), 0);
    assert_int_equal(better_for_last(5, (int[]){0, 2, 4, 7, 1}), 0x300);
    assert_int_equal(better_for_last(7, (int[]){0, 2, 4, 7, 8, 9, 1}), 0);
    assert_int_equal(better_for_last(7, (int[]){0, 2, 4, 7, 8, 9, 9}), 0x6A);
}

TEST(threads_share_a_cpu_only_if_it_is_known) {
    placement.n_threads = 4;
    for (int i = 0; i < 4; i++) atomic_store(&cpus[i], i < 2 ? 3 : RP_NO_CPU);
    assert_true(rp_placement_is_shared(&placement, 0));
    assert_false(rp_placement_is_shared(&placement, 2));
}

TEST(a_thread_stays_on_its_node_while_that_has_a_free_core) {
    put_two_sockets();
    read_topology(0, 16);
    assert_int_equal(better_for_last(2, (int[]){5, 5}), 0xD0D0);
    assert_int_equal(better_for_last(5, (int[]){4, 5, 6, 7, 12}), 0x0F0F);
}

TEST(from_any_start_threads_come_to_rest_on_as_many_cores_and_cpus_as_they_can) {
    put_hybrid_intel();
    const rp_topology *topology = read_topology(0, 12);
    uint64_t seed = 1;
    for (int round = 0; round < 100; round++) {
        const int n = placement.n_threads = 1 + random_below(&seed, MAX_THREADS);
        cpus[0] = random_below(&seed, 8); /* the caller, which never moves */
        for (int i = 1; i < n; i++) cpus[i] = random_below(&seed, 12);
        for (int pass = 0, n_moves = 1; n_moves > 0; pass++) {
            assert_true(pass < 5);
            n_moves = 0;
            for (int i = 1; i < n; i++) {
                rp_cpu_set better;
                if (!rp_placement_find_better(&placement, i, &better)) continue;
                do cpus[i] = random_below(&seed, 12);
                while (!better.has[cpus[i]]);
                n_moves++;
            }
        }
        unsigned used = 0, cores = 0;
        for (int i = 0; i < n; i++) {
            used |= 1U << cpus[i];
            cores |= 1U << topology->places[cpus[i]].core;
        }
        assert_int_equal(__builtin_popcount(used), n < 12 ? n : 12);
        assert_int_equal(__builtin_popcount(cores), n < 8 ? n : 8);
        assert_int_equal(__builtin_popcount(cores & 0xFF), n < 4 ? n : 4);
    }
}

TEST(memory_is_interleaved_only_over_nodes_that_the_threads_need) {
    assert_int_equal(rp_topology_spanned_nodes(read_topology(0, 16), 16), 0);
    put_two_sockets();
    assert_int_equal(rp_topology_spanned_nodes(read_topology(0, 16), 5), 5);
    assert_int_equal(rp_topology_spanned_nodes(read_topology(0, 16), 4), 0);
    assert_int_equal(rp_topology_spanned_nodes(read_topology(4, 8), 8), 0);
    assert_int_equal(rp_topology_spanned_nodes(read_topology(2, 6), 4), 5);
    static const int turns[] = {1, 3, 63, 1};
    for (size_t i = 0; i < 2 * RP_COUNT(turns); i++)
        assert_int_equal(rp_numa_node_at(0x800000000000000A, i << 20), turns[i / 2]);
}

#if defined(__linux__)

TEST(a_move_leaves_the_affinity_as_it_was_and_keeps_within_it) {
    cpu_set_t all, one;
    if (sched_getaffinity(0, sizeof all, &all) != 0) skip();
    const rp_cpu_set before = rp_allowed_cpus();
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!before.has[cpu]) continue;
        rp_cpu_set target = {0};
        target.has[cpu] = true;
        rp_move_thread(&target);
        assert_memory_equal(rp_allowed_cpus().has, before.has, sizeof before.has);

        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
        rp_move_thread(&before);
        assert_memory_equal(rp_allowed_cpus().has, target.has, sizeof target.has);
        assert_int_equal(sched_getcpu(), cpu);
        assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
    }
}

/* -1 if the system does not say. */
static int policy_of(void *address) {
    int policy;
    return syscall(SYS_get_mempolicy, &policy, NULL, 0UL, address, MPOL_F_ADDR) == 0 ? policy : -1;
}

TEST(interleaving_keeps_the_bytes_and_gives_way_to_the_users_policy) {
    enum { SIZE = 5 << 20 };
    char *memory = rp_reserve(SIZE);
    assert_non_null(memory);
    if (policy_of(memory) != MPOL_DEFAULT ||
        syscall(SYS_set_mempolicy, MPOL_LOCAL, NULL, 0UL) != 0) {
        rp_unreserve(memory, SIZE);
        skip();
    }
    rp_numa_interleave_new(UINT64_MAX, memory, SIZE);
    assert_int_equal(syscall(SYS_set_mempolicy, MPOL_DEFAULT, NULL, 0UL), 0);
    rp_numa_interleave_new(0, memory, SIZE);
    assert_int_equal(policy_of(memory), MPOL_DEFAULT);
    rp_numa_interleave_new(UINT64_MAX, memory, SIZE);
    assert_int_equal(policy_of(memory + SIZE - 1), MPOL_INTERLEAVE);

    for (size_t at = 0; at < SIZE; at += 4096) memory[at] = (char)(at >> 12);
    rp_pool *pool;
    check_ok(rp_pool_create(2, &pool, &check_error));
    rp_numa_interleave(3, memory, SIZE, pool); /* most machines lack the second node */
    for (size_t at = 0; at < SIZE; at += 4096) assert_int_equal(memory[at], (char)(at >> 12));
    rp_pool_free(&pool);
    rp_unreserve(memory, SIZE);
}

#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        with_scratch(a_list_is_read_as_far_as_it_makes_sense, &root),
        with_scratch(efficient_cores_count_only_where_they_are_the_majority, &root),
        with_scratch(arms_middle_cores_count_as_big_ones, &root),
        with_scratch(a_thread_takes_a_performance_core_then_an_efficient_one_then_a_sibling, &root),
        cmocka_unit_test(threads_share_a_cpu_only_if_it_is_known),
        with_scratch(a_thread_stays_on_its_node_while_that_has_a_free_core, &root),
        with_scratch(from_any_start_threads_come_to_rest_on_as_many_cores_and_cpus_as_they_can,
                     &root),
        with_scratch(memory_is_interleaved_only_over_nodes_that_the_threads_need, &root),
#if defined(__linux__)
        cmocka_unit_test(a_move_leaves_the_affinity_as_it_was_and_keeps_within_it),
        cmocka_unit_test(interleaving_keeps_the_bytes_and_gives_way_to_the_users_policy),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
