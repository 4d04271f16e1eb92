#include "service/machine.h"

#include <math.h>
#include <sched.h>
#include <stdarg.h>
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

enum { LINE_SIZE = 4096 };

RP_PRINTF(1, 2) static FILE *open_file(const char *format, ...) {
    rp_path path;
    va_list arguments;
    va_start(arguments, format);
    const int size = vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return size > 0 && (size_t)size < sizeof path.text ? fopen(path.text, "re") : NULL;
}

/* Without its newline. A file that did not open has no lines. */
static bool next_line(FILE *file, char line[LINE_SIZE]) {
    if (!file || !fgets(line, LINE_SIZE, file)) return false;
    line[strcspn(line, "\n")] = '\0';
    return true;
}

static void close_file(FILE *file) {
    if (file) fclose(file);
}

/* The file's number at `index`, or -1 where it has none, as for "max". */
static double read_number(const char *folder, const char *name, int index) {
    char line[LINE_SIZE], *at = line;
    FILE *file = open_file("%s/%s", folder, name);
    const bool found = next_line(file, line);
    close_file(file);
    for (int i = 0; found; i++) {
        const char *start = at;
        const double number = (double)strtoll(start, &at, 10);
        if (at == start) break;
        if (i == index) return number;
    }
    return -1;
}

/* The value in the first line of the form "key: value", within `line`; or NULL. */
static const char *read_entry(const char *root, const char *name, const char *key,
                              char line[LINE_SIZE]) {
    const char *value = NULL;
    FILE *file = open_file("%s/%s", root, name);
    while (!value && next_line(file, line)) {
        if (strncmp(line, key, strlen(key)) == 0) value = strchr(line, ':');
    }
    close_file(file);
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
    char line[LINE_SIZE];
    bool found = false;
    FILE *file = open_file("%s/proc/self/cgroup", root);
    while (!found && next_line(file, line)) {
        char *controllers = strchr(line, ':');
        char *path = controllers ? strchr(controllers + 1, ':') : NULL;
        if (!path) continue;
        *path++ = '\0';
        found = is_listed(controllers + 1, controller);
        if (found) snprintf(out->text, sizeof out->text, "%s", path);
    }
    close_file(file);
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
    char line[LINE_SIZE], top[1024], mount[1024], type[16], options[256];
    size_t found = 0;
    FILE *file = open_file("%s/proc/self/mountinfo", root);
    while (!found && next_line(file, line)) {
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
    close_file(file);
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
    return share(read_number(folder, "cpu.cfs_quota_us", 0),
                 read_number(folder, "cpu.cfs_period_us", 0));
}

static double cpu_limit_v2(const char *folder) {
    return share(read_number(folder, "cpu.max", 0), read_number(folder, "cpu.max", 1));
}

static double memory_limit_v1(const char *folder) {
    return read_number(folder, "memory.limit_in_bytes", 0);
}

/* Past memory.high a process is not killed, but it is throttled hard. */
static double memory_limit_v2(const char *folder) {
    const double max = read_number(folder, "memory.max", 0);
    const double high = read_number(folder, "memory.high", 0);
    return max > 0 && high > 0 ? fmin(max, high) : fmax(max, high);
}

rp_cpu_set rp_machine_affinity(void) {
    rp_cpu_set cpus = {0};
    int count = (int)sysconf(_SC_NPROCESSORS_ONLN);
#if defined(__linux__)
    cpu_set_t mask[RP_MAX_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof mask, mask) == 0) {
        for (size_t i = 0; i < RP_MAX_CPUS; i++) cpus.has[i] = CPU_ISSET_S(i, sizeof mask, mask);
        return cpus;
    }
#elif defined(__APPLE__)
    size_t size = sizeof count;
    if (sysctlbyname("hw.perflevel0.physicalcpu", &count, &size, NULL, 0) != 0) {
        sysctlbyname("hw.physicalcpu", &count, &size, NULL, 0);
    }
#endif
    for (int i = 0; i < count && i < RP_MAX_CPUS; i++) cpus.has[i] = true;
    return cpus;
}

int rp_machine_threads(const char *root, const rp_cpu_set *cpus) {
    rp_cpu_set cores = {0}; /* each under the number of its first CPU */
    int n_cores = 0;
    for (int cpu = 0; cpu < RP_MAX_CPUS; cpu++) {
        if (!cpus->has[cpu]) continue;
        char name[96];
        snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%d/topology/thread_siblings_list",
                 cpu);
        const double first = read_number(root, name, 0);
        const int core = first >= 0 && first < RP_MAX_CPUS ? (int)first : cpu;
        n_cores += !cores.has[core];
        cores.has[core] = true;
    }
    /* Rounded down: threads that meet after every operation all stall when one is throttled. */
    const double quota =
        fmin(least_limit(root, "cpu", cpu_limit_v1), least_limit(root, "", cpu_limit_v2));
    return (int)fmax(1, fmin(fmin(n_cores, RP_MAX_THREADS), quota));
}

int rp_default_threads(void) {
    const rp_cpu_set cpus = rp_machine_affinity();
    return rp_machine_threads("", &cpus);
}

uint64_t rp_machine_memory(const char *root) {
    char line[LINE_SIZE];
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
    char line[LINE_SIZE];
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
