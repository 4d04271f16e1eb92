#include "service/machine.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include "backend/options.h"
#include "base/file.h"
#include "base/sysfs.h"

/* The value in the first line of the form "key: value", within `line`; or NULL. */
static const char *read_entry(const char *root, const char *name, const char *key,
                              char line[RP_SYSFS_LINE]) {
    const char *value = NULL;
    FILE *file = rp_sysfs_open(root, name);
    while (!value && rp_sysfs_next_line(file, line)) {
        if (strncmp(line, key, strlen(key)) == 0) value = strchr(line, ':');
    }
    rp_sysfs_close(file);
    return value ? value + 1 + strspn(value + 1, " \t") : NULL;
}

static bool is_listed(const char *list, const char *word) {
    for (;; list++) {
        const size_t size = strcspn(list, ",");
        if (size == strlen(word) && strncmp(list, word, size) == 0) return true;
        list += size;
        if (!*list) return false;
    }
}

/* In what follows, version 1 of cgroups has a hierarchy for each controller, and version 2 has one
 * for all, under the name "". Lines here are "id:controllers:path". */
static bool find_group(const char *root, const char *controller, rp_path *out) {
    char line[RP_SYSFS_LINE];
    bool found = false;
    FILE *file = rp_sysfs_open(root, "proc/self/cgroup");
    while (!found && rp_sysfs_next_line(file, line)) {
        char *controllers = strchr(line, ':');
        char *path = controllers ? strchr(controllers + 1, ':') : NULL;
        if (!path) continue;
        *path++ = '\0';
        found = is_listed(controllers + 1, controller);
        if (found) snprintf(out->text, sizeof out->text, "%s", path);
    }
    rp_sysfs_close(file);
    return found;
}

/* What is left of `group` below `top`. In a container the mount often shows nothing but our own
 * group, under another name; then nothing is left. */
static const char *below(const char *group, const char *top) {
    const size_t size = strcmp(top, "/") == 0 ? 0 : strlen(top);
    const bool inside = strncmp(group, top, size) == 0 && group[size] == '/';
    return inside && strncmp(group, "/..", 3) != 0 ? group + size : "";
}

/* Writes our group's folder, and returns the length of the mount point in it, or 0. Lines are
 * "id parent device top mount-point ... - type source options". */
static size_t find_folder(const char *root, const char *controller, rp_path *out) {
    rp_path group;
    if (!find_group(root, controller, &group)) return 0;
    char line[RP_SYSFS_LINE], top[1024], mount[1024], type[16], options[256];
    size_t found = 0;
    FILE *file = rp_sysfs_open(root, "proc/self/mountinfo");
    while (!found && rp_sysfs_next_line(file, line)) {
        const char *rest = strstr(line, " - ");
        if (!rest || sscanf(line, "%*s %*s %*s %1023s %1023s", top, mount) != 2 ||
            sscanf(rest, " - %15s %*s %255s", type, options) != 2) {
            continue;
        }
        if (strcmp(type, *controller ? "cgroup" : "cgroup2") != 0) continue;
        if (*controller && !is_listed(options, controller)) continue;
        const int size =
            snprintf(out->text, sizeof out->text, "%s%s%s", root, mount, below(group.text, top));
        if (size > 0 && (size_t)size < sizeof out->text) found = strlen(root) + strlen(mount);
    }
    rp_sysfs_close(file);
    return found;
}

/* A limit that one group's folder sets; not positive if it sets none. */
typedef double limit_reader(const char *folder);

/* Every ancestor's limit binds too. */
static double least_limit(const char *root, const char *controller, limit_reader *read_limit) {
    double least = INFINITY;
    rp_path folder;
    const size_t mount_size = find_folder(root, controller, &folder);
    while (mount_size) {
        const double limit = read_limit(folder.text);
        if (limit > 0) least = fmin(least, limit);
        char *slash = strrchr(folder.text + mount_size, '/');
        if (!slash) break;
        *slash = '\0';
    }
    return least;
}

static double share(double quota, double period) {
    return period > 0 ? quota / period : -1;
}

static double cpu_limit_v1(const char *folder) {
    return share(rp_sysfs_number(folder, "cpu.cfs_quota_us", 0),
                 rp_sysfs_number(folder, "cpu.cfs_period_us", 0));
}

static double cpu_limit_v2(const char *folder) {
    return share(rp_sysfs_number(folder, "cpu.max", 0), rp_sysfs_number(folder, "cpu.max", 1));
}

static double memory_limit_v1(const char *folder) {
    return rp_sysfs_number(folder, "memory.limit_in_bytes", 0);
}

/* Past memory.high a process is not killed, but it is throttled hard. */
static double memory_limit_v2(const char *folder) {
    const double max = rp_sysfs_number(folder, "memory.max", 0);
    const double high = rp_sysfs_number(folder, "memory.high", 0);
    return max > 0 && high > 0 ? fmin(max, high) : fmax(max, high);
}

int rp_machine_threads(const char *root, const rp_cpu_set *cpus) {
    rp_topology topology;
    rp_topology_read(root, cpus, &topology);
    const int n_cores = rp_topology_useful_cores(&topology);
    /* Rounded down: threads that meet after every operation all stall when one is throttled. */
    const double quota =
        fmin(least_limit(root, "cpu", cpu_limit_v1), least_limit(root, "", cpu_limit_v2));
    return (int)fmax(1, fmin(fmin(n_cores, RP_MAX_THREADS), quota));
}

int rp_default_threads(void) {
    const rp_cpu_set cpus = rp_allowed_cpus();
    return rp_machine_threads("", &cpus);
}

uint64_t rp_machine_memory(const char *root) {
    char line[RP_SYSFS_LINE];
    const char *total = read_entry(root, "proc/meminfo", "MemTotal", line);
    double memory = total ? 1024.0 * (double)strtoll(total, NULL, 10) : 0;
    if (memory <= 0) memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    memory = fmin(memory, least_limit(root, "memory", memory_limit_v1));
    memory = fmin(memory, least_limit(root, "", memory_limit_v2));
    return (uint64_t)fmax(memory, 0);
}

uint64_t rp_default_cache_bytes(uint64_t memory, uint64_t weight_bytes, uint64_t wanted) {
    const double least = 16 << 20, left = (double)memory - (double)weight_bytes;
    return (uint64_t)fmax(least, fmax(left / 2, fmin((double)wanted, left * 3 / 5)));
}

void rp_machine_cpu_name(const char *root, char *out, size_t size) {
#ifdef __APPLE__
    size_t room = size;
    if (!*root && sysctlbyname("machdep.cpu.brand_string", out, &room, NULL, 0) == 0) return;
#endif
    char line[RP_SYSFS_LINE];
    const char *name = read_entry(root, "proc/cpuinfo", "model name", line);
    snprintf(out, size, "%s", name && *name ? name : "unknown");
}

void rp_raise_file_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    const rlim_t before = limit.rlim_cur;
    limit.rlim_cur = limit.rlim_max < 65536 ? limit.rlim_max : 65536;
    /* macOS grants less than its hard limit. */
    while (limit.rlim_cur > before && setrlimit(RLIMIT_NOFILE, &limit) != 0) limit.rlim_cur /= 2;
}
