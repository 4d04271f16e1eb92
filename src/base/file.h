/* base/file.h: paths, and whole files mapped read-only. */
#ifndef RP_BASE_FILE_H
#define RP_BASE_FILE_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

typedef struct {
    char text[4096];
} rp_path;

/* Writes "folder/name", with one slash between them. */
rp_status rp_path_join(rp_path *out, const char *folder, const char *name, rp_error *err);

bool rp_is_file(const char *path);
bool rp_is_folder(const char *path);

/* Makes the folder and any missing parents, with the given mode. */
rp_status rp_make_folders(const char *path, unsigned mode, rp_error *err);

/* RP_NOT_FOUND, RP_NO_MEMORY or RP_IO for the current errno, with the message
 * "<action> <path>: <reason>". */
rp_status rp_fail_errno(rp_error *err, const char *action, const char *path);

typedef struct {
    const char *data; /* not NUL-terminated, never NULL while open */
    size_t size;
} rp_map;

/* A missing file is RP_NOT_FOUND. A Git LFS pointer is refused, since no file of ours is one.
 * Messages include the path. */
rp_status rp_map_open(const char *path, rp_map *out, rp_error *err);

/* The same for a file that is open, whatever it holds. The descriptor stays the caller's. */
rp_status rp_map_descriptor(int fd, const char *path, rp_map *out, rp_error *err);

/* Takes a mapped range out of this process's resident memory. It can still be read. */
void rp_map_drop(const void *data, size_t size);

/* Has the system start reading a mapped range, and does not wait for it. */
void rp_map_prefetch(const void *data, size_t size);

/* Keeps the system from reading around each place in a mapped range that is touched. */
void rp_map_expect_scattered_reads(const void *data, size_t size);

/* Accepts a map that is {0}, and leaves it so. */
void rp_map_close(rp_map *map);

#endif
