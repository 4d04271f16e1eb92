/* base/sysfs.h: reads the small text files in which Linux describes the machine, under /proc and
 * /sys. A file that is missing or malformed says nothing. Any thread may call. */
#ifndef RP_BASE_SYSFS_H
#define RP_BASE_SYSFS_H

#include <stdbool.h>
#include <stdio.h>

enum { RP_SYSFS_LINE = 4096 };

/* NULL if it does not open. The next two functions take that for a file with no lines. */
FILE *rp_sysfs_open(const char *folder, const char *name);

/* Without its newline. */
bool rp_sysfs_next_line(FILE *file, char line[RP_SYSFS_LINE]);
void rp_sysfs_close(FILE *file);

/* The file's number at `index`, or -1 where it has none, as for "max". */
double rp_sysfs_number(const char *folder, const char *name, int index);

/* Sets has[i] for each i below `count` in a list such as "0-3,8", and clears the others. */
void rp_sysfs_list(const char *folder, const char *name, bool *has, int count);

#endif
