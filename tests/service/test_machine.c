/* The machine's limits, on made-up /proc and /sys trees. */
#include <stdio.h>
#include <string.h>

#include "service/machine.h"
#include "support/check.h"

#define GIB (1ULL << 30)

static rp_path root;

static void put(const char *name, const char *text) {
    scratch_write_text(&root, name, text);
}

/* With the CPUs [first, end) allowed. */
static int threads(int first, int end) {
    rp_cpu_set cpus = {0};
    for (int i = first; i < end; i++) cpus.has[i] = true;
    return rp_machine_threads(root.text, &cpus);
}

static void put_siblings(int cpu, const char *list) {
    char name[96];
    snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
    put(name, list);
}

static void use_version_2(const char *cgroup) {
    put("proc/meminfo", "MemTotal:       16777216 kB\nMemFree: 1 kB\n");
    put("proc/self/cgroup", cgroup);
    put("proc/self/mountinfo", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                               "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n");
}

TEST(with_no_files_each_cpu_is_a_core) {
    assert_int_equal(threads(0, 6), 6);
    assert_int_equal(threads(0, 0), 1);
    assert_int_equal(threads(0, RP_MAX_CPUS), 1024);
    assert_true(rp_machine_memory(root.text) > 0);
}

TEST(siblings_count_once_within_the_mask) {
    static const char *const lists[] = {"0,2\n", "1,3\n", "0,2\n", "1,3\n",
                                        "4-5\n", "4-5\n", "6\n"};
    for (int cpu = 0; cpu < 7; cpu++) put_siblings(cpu, lists[cpu]);
    assert_int_equal(threads(0, 7), 4);
    assert_int_equal(threads(0, 4), 2);
    assert_int_equal(threads(2, 4), 2);
    assert_int_equal(threads(4, 6), 1);
}

TEST(a_quota_is_rounded_down_but_not_to_nothing) {
    use_version_2("0::/\n");
    static const struct {
        const char *text;
        int threads;
    } cases[] = {{"max 100000\n", 8},     {"300000 100000\n", 3},
                 {"250000 100000\n", 2},  {"50000 100000\n", 1},
                 {"6400000 100000\n", 8}, {"100000 0\n", 8},
                 {"nonsense", 8},         {"", 8}};
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        put("sys/fs/cgroup/cpu.max", cases[i].text);
        assert_int_equal(threads(0, 8), cases[i].threads);
    }
}

TEST(an_ancestors_limit_binds_and_a_neighbours_does_not) {
    use_version_2("0::/pods/ours\n");
    put("sys/fs/cgroup/pods/ours/cpu.max", "600000 100000\n");
    put("sys/fs/cgroup/pods/ours/memory.max", "max\n");
    put("sys/fs/cgroup/pods/cpu.max", "400000 100000\n");
    put("sys/fs/cgroup/pods/memory.max", "4294967296\n");
    put("sys/fs/cgroup/pods/other/cpu.max", "100000 100000\n");
    put("sys/fs/cpu.max", "100000 100000\n");
    assert_int_equal(threads(0, 8), 4);
    assert_int_equal(rp_machine_memory(root.text), 4 * GIB);
    put("sys/fs/cgroup/pods/ours/memory.high", "2147483648\n");
    assert_int_equal(rp_machine_memory(root.text), 2 * GIB);
}

TEST(a_limit_above_the_machines_memory_changes_nothing) {
    use_version_2("0::/\n");
    put("sys/fs/cgroup/memory.max", "68719476736\n");
    assert_int_equal(rp_machine_memory(root.text), 16 * GIB);
}

TEST(version_1_in_a_container_that_sees_only_its_own_group) {
    put("proc/meminfo", "MemTotal: 16777216 kB\n");
    put("proc/self/cgroup", "5:cpuset:/x\n4:memory:/docker/ab\n3:cpuacct,cpu:/docker/ab\n0::/\n");
    put("proc/self/mountinfo",
        "40 30 0:30 /x /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
        "41 30 0:31 /docker/ab /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
        "42 30 0:32 /docker/ab /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_int_equal(threads(0, 8), 8);
    assert_int_equal(rp_machine_memory(root.text), 16 * GIB);
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "150000\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "1073741824\n");
    assert_int_equal(threads(0, 8), 3);
    assert_int_equal(rp_machine_memory(root.text), GIB);
}

TEST(version_1_on_a_host) {
    put("proc/meminfo", "MemTotal: 16777216 kB\n");
    put("proc/self/cgroup", "4:memory:/jobs/ours\n");
    put("proc/self/mountinfo", "42 30 0:32 / /groups/memory rw - cgroup none rw,memory\n");
    put("groups/memory/jobs/ours/memory.limit_in_bytes", "3221225472\n");
    assert_int_equal(rp_machine_memory(root.text), 3 * GIB);
}

TEST(the_cache_gets_half_of_what_the_weights_leave) {
    assert_int_equal(rp_default_cache_bytes(5 * GIB, GIB, GIB), 2 * GIB);
    assert_int_equal(rp_default_cache_bytes(GIB, 2 * GIB, GIB), 16 << 20);
}

TEST(a_small_machines_cache_stretches_to_three_fifths_for_a_long_context) {
    assert_int_equal(rp_default_cache_bytes(7 * GIB, 2 * GIB, 3 * GIB - 1), 3 * GIB - 1);
    assert_int_equal(rp_default_cache_bytes(7 * GIB, 2 * GIB, 4 * GIB), 3 * GIB);
}

TEST(the_cpus_name) {
    char name[64];
    rp_machine_cpu_name(root.text, name, sizeof name);
    assert_string_equal(name, "unknown");
    put("proc/cpuinfo", "processor\t: 0\nmodel\t\t: 1\nmodel name\t: Some CPU @ 2GHz\n");
    rp_machine_cpu_name(root.text, name, sizeof name);
    assert_string_equal(name, "Some CPU @ 2GHz");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        with_scratch(with_no_files_each_cpu_is_a_core, &root),
        with_scratch(siblings_count_once_within_the_mask, &root),
        with_scratch(a_quota_is_rounded_down_but_not_to_nothing, &root),
        with_scratch(an_ancestors_limit_binds_and_a_neighbours_does_not, &root),
        with_scratch(a_limit_above_the_machines_memory_changes_nothing, &root),
        with_scratch(version_1_in_a_container_that_sees_only_its_own_group, &root),
        with_scratch(version_1_on_a_host, &root),
        with_scratch(the_cache_gets_half_of_what_the_weights_leave, &root),
        with_scratch(a_small_machines_cache_stretches_to_three_fifths_for_a_long_context, &root),
        with_scratch(the_cpus_name, &root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
