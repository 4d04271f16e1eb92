#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

rp_status rp_path_join(rp_path *out, const char *folder, const char *name, rp_error *err) {
    size_t length = strlen(folder);
    while (length > 0 && folder[length - 1] == '/') length--;
    if (length + strlen(name) + 2 > sizeof out->text) {
        return rp_fail(err, RP_INVALID, "the path is too long: %.200s...", folder);
    }
    memmove(out->text, folder, length);
    snprintf(out->text + length, sizeof out->text - length, "/%s", name);
    return RP_OK;
}

bool rp_is_file(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

bool rp_is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

rp_status rp_fail_errno(rp_error *err, const char *action, const char *path) {
    const int code = errno;
    rp_error_set(err, "%s %s: %s", action, path, strerror(code));
    return code == ENOENT ? RP_NOT_FOUND : code == ENOMEM ? RP_NO_MEMORY : RP_IO;
}

rp_status rp_make_folders(const char *path, unsigned mode, rp_error *err) {
    rp_path walk;
    RP_TRY(rp_path_join(&walk, path, "", err));
    for (char *slash = strchr(walk.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (!rp_is_folder(walk.text) && mkdir(walk.text, (mode_t)mode) != 0) {
            const int code = errno;
            if (!rp_is_folder(walk.text)) { /* another process may have made it meanwhile */
                errno = code;
                return rp_fail_errno(err, "cannot make the folder", walk.text);
            }
        }
        *slash = '/';
    }
    return RP_OK;
}

rp_status rp_map_descriptor(int fd, const char *path, rp_map *out, rp_error *err) {
    struct stat info;
    if (fstat(fd, &info) != 0) return rp_fail_errno(err, "cannot read", path);
    if (!S_ISREG(info.st_mode)) return rp_fail(err, RP_INVALID, "%s is not a regular file", path);
    if (info.st_size == 0) {
        *out = (rp_map){"", 0};
        return RP_OK;
    }
    void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED) return rp_fail_errno(err, "cannot map", path);
    *out = (rp_map){data, (size_t)info.st_size};
    return RP_OK;
}

rp_status rp_map_open(const char *path, rp_map *out, rp_error *err) {
    static const char pointer[] = "version https://git-lfs.github.com/spec/";
    *out = (rp_map){0};
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not hang us */
    if (fd < 0) return rp_fail_errno(err, "cannot open", path);
    const rp_status status = rp_map_descriptor(fd, path, out, err);
    close(fd);
    if (out->size >= sizeof pointer && memcmp(out->data, pointer, sizeof pointer - 1) == 0) {
        rp_map_close(out);
        return rp_fail(err, RP_INVALID,
                       "%s is a Git LFS pointer, not the file itself; run `git lfs pull` there",
                       path);
    }
    return status;
}

static void advise(const void *data, size_t size, int advice) {
    const size_t lead = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
    if (size) madvise((char *)data - lead, size + lead, advice);
}

void rp_map_drop(const void *data, size_t size) {
    advise(data, size, MADV_DONTNEED);
}

void rp_map_prefetch(const void *data, size_t size) {
    advise(data, size, MADV_WILLNEED);
}

void rp_map_expect_scattered_reads(const void *data, size_t size) {
    advise(data, size, MADV_RANDOM);
}

void rp_map_close(rp_map *map) {
    if (map->size) munmap((void *)map->data, map->size);
    *map = (rp_map){0};
}
