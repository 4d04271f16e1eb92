#include "base/sysfs.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"

FILE *rp_sysfs_open(const char *folder, const char *name) {
    rp_path path;
    const int size = snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return size > 0 && (size_t)size < sizeof path.text ? fopen(path.text, "re") : NULL;
}

bool rp_sysfs_next_line(FILE *file, char line[RP_SYSFS_LINE]) {
    if (!file || !fgets(line, RP_SYSFS_LINE, file)) return false;
    line[strcspn(line, "\n")] = '\0';
    return true;
}

void rp_sysfs_close(FILE *file) {
    if (file) fclose(file);
}

static void read_first_line(const char *folder, const char *name, char line[RP_SYSFS_LINE]) {
    FILE *file = rp_sysfs_open(folder, name);
    if (!rp_sysfs_next_line(file, line)) line[0] = '\0';
    rp_sysfs_close(file);
}

double rp_sysfs_number(const char *folder, const char *name, int index) {
    char line[RP_SYSFS_LINE], *at = line;
    read_first_line(folder, name, line);
    for (int i = 0;; i++) {
        const char *start = at;
        const double number = (double)strtoll(start, &at, 10);
        if (at == start) return -1;
        if (i == index) return number;
    }
}

void rp_sysfs_list(const char *folder, const char *name, bool *has, int count) {
    char line[RP_SYSFS_LINE];
    read_first_line(folder, name, line);
    memset(has, 0, (size_t)count * sizeof *has);
    for (char *at = line; *at >= '0' && *at <= '9'; at += *at == ',') {
        const long first = strtol(at, &at, 10);
        const long last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        for (long i = first; i <= last && i < count; i++) has[i] = true;
    }
}
