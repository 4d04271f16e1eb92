#include "tier/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "tier/record.h"

#if defined(__APPLE__)
#define st_mtim st_mtimespec
#endif

enum { BLOCK = 4096, OPEN_FLAGS = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK };

static const char USAGE[] = "reprise.usage", PARTIAL[] = "reprise.partial";
static const rp_digest USAGE_NAME = {{0}};

typedef struct {
    rp_storage store;
    char path[PATH_MAX];
    /* For one call. Opening them each time lets the folder be removed under a running server. */
    int fd, usage_fd;
    bool disk_is_full; /* that was the cause of the last refusal */
    uint8_t *buffer;
    size_t capacity;
} folder;

typedef struct {
    rp_stored item;
    uint64_t bytes;
} entry;

typedef struct {
    entry *entries;
    size_t count, capacity;
} listing;

static uint64_t whole_blocks(uint64_t bytes) {
    return (bytes + BLOCK - 1) / BLOCK * BLOCK;
}

static rp_status refusal(folder *f, const char *action, rp_error *err) {
    f->disk_is_full = errno == ENOSPC || errno == EDQUOT;
    rp_fail_errno(err, action, f->path);
    return RP_BUSY;
}

static rp_status enter(folder *f, rp_error *err) {
    f->fd = open(f->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (f->fd < 0 && errno == ENOENT) {
        RP_TRY(rp_make_folders(f->path, 0700, err));
        f->fd = open(f->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    return f->fd >= 0 ? RP_OK : rp_fail_errno(err, "cannot open", f->path);
}

static rp_status leave(folder *f, rp_status status) {
    if (f->usage_fd >= 0) close(f->usage_fd);
    if (f->fd >= 0) close(f->fd);
    f->fd = f->usage_fd = -1;
    return status;
}

static bool is_ours(const struct stat *info) {
    return S_ISREG(info->st_mode) && info->st_uid == geteuid();
}

static bool find(const folder *f, const char *name, struct stat *info) {
    return fstatat(f->fd, name, info, AT_SYMLINK_NOFOLLOW) == 0 && is_ours(info);
}

/* A time far ahead comes from a wrong clock, and must not keep its file for ever. */
static int64_t last_use(const struct stat *info) {
    if (info->st_mtim.tv_sec < 0 || info->st_mtim.tv_sec > time(NULL) + 3600) return 0;
    return (int64_t)info->st_mtim.tv_sec * 1000000 + info->st_mtim.tv_nsec / 1000;
}

static void set_last_use(const folder *f, const char *name, int64_t used_at) {
    const struct timespec at = {(time_t)(used_at / 1000000), (long)(used_at % 1000000 * 1000)};
    utimensat(f->fd, name, (struct timespec[]){at, at}, AT_SYMLINK_NOFOLLOW);
}

/* Returns the number of bytes that it could read. */
static size_t read_fully(int fd, uint8_t *bytes, size_t size) {
    size_t done = 0;
    for (ssize_t count; done<size; done += count> 0 ? (size_t)count : 0) {
        count = pread(fd, bytes + done, size - done, (off_t)done);
        if (count == 0 || (count < 0 && errno != EINTR)) break;
    }
    return done;
}

static bool write_fully(int fd, const uint8_t *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t count = pwrite(fd, bytes + done, size - done, (off_t)done);
        if (count < 0 && errno != EINTR) return false;
        if (count > 0) done += (size_t)count;
    }
    return true;
}

static rp_status enter_locked(folder *f, rp_error *err) {
    RP_TRY(enter(f, err));
    for (;; close(f->usage_fd)) {
        struct stat info;
        f->usage_fd = openat(f->fd, USAGE, O_RDWR | O_CREAT | OPEN_FLAGS, 0600);
        if (f->usage_fd < 0) return refusal(f, "cannot write in", err);
        if (flock(f->usage_fd, LOCK_EX) != 0 || fstat(f->usage_fd, &info) != 0) {
            return refusal(f, "cannot lock", err);
        }
        if (!is_ours(&info)) {
            return rp_fail(err, RP_BUSY, "%.400s is in use by another user", f->path);
        }
        if (info.st_nlink > 0) break; /* else it was cleared while we waited */
    }
    struct stat info;
    if (find(f, PARTIAL, &info)) unlinkat(f->fd, PARTIAL, 0);
    return RP_OK;
}

static bool read_usage(folder *f) {
    uint8_t record[RP_RECORD_HEADER + sizeof(uint64_t)];
    const size_t size = read_fully(f->usage_fd, record, sizeof record);
    const void *count = rp_record_open(record, size, &USAGE_NAME, sizeof(uint64_t));
    if (count) memcpy(&f->store.used_bytes, count, sizeof(uint64_t));
    return count != NULL;
}

static rp_status write_usage(folder *f, uint64_t bytes, rp_error *err) {
    uint8_t record[RP_RECORD_HEADER + sizeof bytes];
    memcpy(record + RP_RECORD_HEADER, &bytes, sizeof bytes);
    rp_record_seal(record, &USAGE_NAME, sizeof bytes);
    if (write_fully(f->usage_fd, record, sizeof record)) return RP_OK;
    return refusal(f, "cannot write in", err);
}

static bool unlink_item(const folder *f, const rp_stored *item) {
    const rp_stored_text name = rp_stored_spell(item);
    return unlinkat(f->fd, name.text, 0) == 0 || errno == ENOENT;
}

/* Lists the items, less those that the filter, if there is one, has it remove. Also sets
 * used_bytes. The caller frees the entries, on failure too. */
static rp_status list(folder *f, rp_stored_filter *filter, void *context, listing *out,
                      rp_error *err) {
    *out = (listing){0};
    DIR *stream = opendir(f->path);
    if (!stream) return rp_fail_errno(err, "cannot list", f->path);
    rp_status status = RP_OK;
    f->store.used_bytes = BLOCK; /* the count's own file */
    for (const struct dirent *file; status == RP_OK && (file = readdir(stream));) {
        rp_stored item;
        struct stat info;
        if (!rp_stored_parse(file->d_name, &item) || !find(f, file->d_name, &info)) continue;
        item.used_at = last_use(&info);
        if (filter && filter(context, &item)) {
            if (!unlink_item(f, &item)) status = refusal(f, "cannot remove a file from", err);
        } else if (rp_grow(&out->entries, &out->capacity, out->count + 1, sizeof(entry))) {
            out->entries[out->count] = (entry){item, whole_blocks((uint64_t)info.st_size)};
            f->store.used_bytes += out->entries[out->count++].bytes;
        } else {
            status = rp_no_memory(err);
        }
    }
    closedir(stream);
    return status;
}

static int by_last_use(const void *a, const void *b) {
    const int64_t x = ((const entry *)a)->item.used_at, y = ((const entry *)b)->item.used_at;
    return (x > y) - (x < y);
}

/* Counts the files. If `bytes` more would not fit, removes the oldest of those used before
 * `before`. It frees a sixteenth more than it must, so that the counting is rare. If the disk is
 * full, the limit is what the files take now. */
static rp_status make_room(folder *f, uint64_t bytes, int64_t before, bool disk_is_full,
                           rp_error *err) {
    uint64_t *used = &f->store.used_bytes;
    listing files;
    rp_status status = list(f, NULL, NULL, &files, err);
    const uint64_t limit = disk_is_full ? *used : f->store.limit_bytes, goal = limit - limit / 16;
    if (status == RP_OK && files.count > 0 && *used + bytes > limit) {
        qsort(files.entries, files.count, sizeof(entry), by_last_use);
        for (const entry *e = files.entries; e < files.entries + files.count; e++) {
            if (*used + bytes <= goal || e->item.used_at >= before) break;
            if (unlink_item(f, &e->item)) *used -= e->bytes;
        }
    }
    rp_free(files.entries);
    return status == RP_OK ? write_usage(f, *used, err) : status;
}

static rp_status write_item(folder *f, const rp_stored *item, const void *bytes, size_t size,
                            rp_error *err) {
    const int fd = openat(f->fd, PARTIAL, O_WRONLY | O_CREAT | O_EXCL | OPEN_FLAGS, 0600);
    if (fd < 0) return refusal(f, "cannot write in", err);
    /* No fsync: a page that a power cut spoils fails its checksum. */
    rp_status status = write_fully(fd, bytes, size) ? RP_OK : refusal(f, "cannot write in", err);
    if (close(fd) != 0 && status == RP_OK) status = refusal(f, "cannot write in", err);
    set_last_use(f, PARTIAL, item->used_at);
    const rp_stored_text name = rp_stored_spell(item);
    if (status == RP_OK && renameat(f->fd, PARTIAL, f->fd, name.text) != 0) {
        status = refusal(f, "cannot write in", err);
    }
    if (status != RP_OK) unlinkat(f->fd, PARTIAL, 0);
    return status;
}

static rp_status write_and_count(folder *f, const rp_stored *item, const void *bytes, size_t size,
                                 rp_error *err) {
    const uint64_t used = f->store.used_bytes + whole_blocks(size);
    f->disk_is_full = false;
    RP_TRY(write_usage(f, used, err));
    const rp_status status = write_item(f, item, bytes, size, err);
    if (status == RP_OK) f->store.used_bytes = used;
    if (status != RP_OK) write_usage(f, f->store.used_bytes, NULL);
    return status;
}

static rp_status add_locked(folder *f, const rp_stored *item, const void *bytes, size_t size,
                            rp_error *err) {
    const uint64_t added = whole_blocks(size), limit = f->store.limit_bytes;
    const rp_stored_text name = rp_stored_spell(item);
    struct stat info;
    if (find(f, name.text, &info)) return RP_OK;
    if (added <= limit && (!read_usage(f) || f->store.used_bytes + added > limit)) {
        RP_TRY(make_room(f, added, item->used_at, false, err));
    }
    if (f->store.used_bytes + added > limit) {
        return rp_fail(err, RP_BUSY, "%.400s is too small for a whole prompt; raise its size",
                       f->path);
    }
    const rp_status status = write_and_count(f, item, bytes, size, err);
    if (status == RP_OK || !f->disk_is_full) return status;
    RP_TRY(make_room(f, added, item->used_at, true, err));
    return write_and_count(f, item, bytes, size, err);
}

static rp_status add(rp_storage *store, const rp_stored *item, const void *bytes, size_t size,
                     rp_error *err) {
    folder *f = (folder *)store;
    const rp_status status = enter_locked(f, err);
    return leave(f, status == RP_OK ? add_locked(f, item, bytes, size, err) : status);
}

static rp_status tidy(rp_storage *store, rp_error *err) {
    folder *f = (folder *)store;
    const rp_status status = enter_locked(f, err);
    return leave(f, status == RP_OK ? make_room(f, 0, INT64_MAX, false, err) : status);
}

static rp_status probe(rp_storage *store, rp_error *err) {
    return leave((folder *)store, enter((folder *)store, err));
}

static rp_status touch(rp_storage *store, const rp_stored *items, size_t count, bool *present,
                       rp_error *err) {
    folder *f = (folder *)store;
    RP_TRY(enter(f, err));
    for (size_t i = 0; i < count; i++) {
        const rp_stored_text name = rp_stored_spell(&items[i]);
        struct stat info;
        present[i] = find(f, name.text, &info);
        if (present[i] && last_use(&info) < items[i].used_at) {
            set_last_use(f, name.text, items[i].used_at);
        }
    }
    return leave(f, RP_OK);
}

static rp_status get(rp_storage *store, const rp_stored *items, size_t count, size_t size,
                     rp_stored_sink *sink, void *context, rp_error *err) {
    folder *f = (folder *)store;
    if (!rp_grow(&f->buffer, &f->capacity, size + 1, 1)) return rp_no_memory(err);
    RP_TRY(enter(f, err));
    for (size_t i = 0; i < count; i++) {
        const rp_stored_text name = rp_stored_spell(&items[i]);
        const int fd = openat(f->fd, name.text, O_RDONLY | OPEN_FLAGS);
        if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) {
            return leave(f, rp_fail_errno(err, "cannot read in", f->path));
        }
        struct stat info;
        const bool found = fd >= 0 ? fstat(fd, &info) == 0 && is_ours(&info) : errno == EACCES;
        const size_t got = found && fd >= 0 ? read_fully(fd, f->buffer, size + 1) : 0;
        if (fd >= 0) close(fd);
        if (!sink(context, i, found ? f->buffer : NULL, got)) break;
    }
    return leave(f, RP_OK);
}

/* Some file systems cannot sync a folder. */
static bool sync_removals(const folder *f) {
    return fsync(f->fd) == 0 || errno == EINVAL;
}

/* It takes no lock, so that a flush hides pages even while a writer hangs. */
static rp_status remove_mark(folder *f, const rp_stored *item, rp_error *err) {
    RP_TRY(enter(f, err));
    if (unlink_item(f, item) && sync_removals(f)) return RP_OK;
    return refusal(f, "cannot remove a file from", err);
}

static rp_status remove_page(folder *f, const rp_stored *item, rp_error *err) {
    const rp_stored_text name = rp_stored_spell(item);
    struct stat info;
    RP_TRY(enter_locked(f, err));
    const uint64_t bytes = find(f, name.text, &info) ? whole_blocks((uint64_t)info.st_size) : 0;
    if (!unlink_item(f, item)) return refusal(f, "cannot remove a file from", err);
    if (!read_usage(f) || f->store.used_bytes < bytes) return RP_OK;
    f->store.used_bytes -= bytes;
    return write_usage(f, f->store.used_bytes, err);
}

static rp_status remove_item(rp_storage *store, const rp_stored *item, rp_error *err) {
    folder *f = (folder *)store;
    return leave(f, (item->is_mark ? remove_mark : remove_page)(f, item, err));
}

static rp_status sweep(rp_storage *store, rp_stored_filter *filter, void *context, rp_error *err) {
    folder *f = (folder *)store;
    listing files = {0};
    rp_status status = enter_locked(f, err);
    if (status == RP_OK) status = list(f, filter, context, &files, err);
    if (status == RP_OK && !sync_removals(f)) status = refusal(f, "cannot remove a file from", err);
    if (status == RP_OK) write_usage(f, store->used_bytes, NULL); /* else it stays too high */
    rp_free(files.entries);
    return leave(f, status);
}

static rp_status survey(rp_storage *store, bool clear, rp_holdings *out, rp_error *err) {
    folder *f = (folder *)store;
    listing files = {0};
    rp_status status = (clear ? enter_locked : enter)(f, err);
    if (status == RP_OK) status = list(f, NULL, NULL, &files, err);
    *out = (rp_holdings){0};
    for (size_t i = 0; status == RP_OK && i < files.count; i++) {
        out->n_pages += !files.entries[i].item.is_mark;
        out->bytes += files.entries[i].bytes;
        if (clear && !unlink_item(f, &files.entries[i].item)) {
            status = refusal(f, "cannot remove a file from", err);
        }
    }
    if (clear && status == RP_OK) unlinkat(f->fd, USAGE, 0);
    rp_free(files.entries);
    return leave(f, status);
}

static rp_status clone_folder(const rp_storage *store, rp_storage **out, rp_error *err) {
    folder *f = rp_alloc(1, sizeof *f);
    *out = (rp_storage *)f;
    if (!f) return rp_no_memory(err);
    *f = *(const folder *)store;
    f->buffer = NULL;
    f->capacity = 0;
    return RP_OK;
}

static void destroy(rp_storage *store) {
    rp_free(((folder *)store)->buffer);
    rp_free(store);
}

static const rp_storage_kind KIND = {"disk", clone_folder, destroy,     probe,  tidy, touch,
                                     get,    add,          remove_item, survey, sweep};

rp_status rp_folder_storage_open(const char *path, uint64_t limit_bytes, rp_storage **out,
                                 rp_error *err) {
    *out = NULL;
    folder f = {.store = {.kind = &KIND,
                          .limit_bytes = limit_bytes ? limit_bytes : RP_DEFAULT_FOLDER_BYTES},
                .fd = -1,
                .usage_fd = -1};
    if (!*path) return rp_fail(err, RP_INVALID, "the folder's name is empty");
    RP_TRY(rp_make_folders(path, 0700, err));
    /* In full, since a program that uses the library may change its working folder. */
    if (!realpath(path, f.path) || access(f.path, R_OK | X_OK) != 0) {
        return rp_fail_errno(err, "cannot open", path);
    }
    snprintf(f.store.place, sizeof f.store.place, "%.280s", f.path);
    return clone_folder(&f.store, out, err);
}
