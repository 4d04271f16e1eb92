#include "model/pack_map.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>
/* On x86 the plain functions use only SSE2. This header swaps in ones that pick AVX2 or AVX-512. */
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#include "base/log.h"

#if defined(__APPLE__)
#define st_ctim st_ctimespec
#endif

uint64_t rp_pack_block_sum(const void *bytes, size_t size, uint64_t number) {
    return XXH3_64bits_withSeed(bytes, size, number);
}

bool rp_pack_map_open(const char *path, size_t lazy_size, rp_pack_map *out) {
    *out = (rp_pack_map){.lazy_size = lazy_size};
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return false;
    if (fstat(fd, &out->verified) != 0 || rp_map_descriptor(fd, path, &out->map, NULL) != RP_OK) {
        close(fd);
        return false;
    }
    out->fd = fd;
    pthread_mutex_init(&out->lock, NULL);
    memccpy(out->path.text, path, '\0', sizeof out->path.text - 1);
#ifdef MADV_HUGEPAGE
    madvise((void *)out->map.data, out->map.size, MADV_HUGEPAGE);
#endif
    return true;
}

/* Maps a block's pages in one call, which costs less than their page faults. It also reports a bad
 * sector as an error, where reading the memory would raise SIGBUS. */
static bool is_readable(const char *block, size_t size) {
#ifdef MADV_POPULATE_READ
    return madvise((void *)block, size, MADV_POPULATE_READ) == 0 || errno != EFAULT;
#else
    (void)block, (void)size;
    return true;
#endif
}

typedef struct {
    const rp_pack_map *file;
    size_t size; /* without the checksum */
    _Atomic uint64_t sum;
    atomic_bool is_unreadable;
} summing;

static void add_block(void *context, int number, int thread) {
    (void)thread;
    summing *s = context;
    const size_t at = (size_t)number * RP_PACK_BLOCK;
    const size_t size = s->size - at < RP_PACK_BLOCK ? s->size - at : RP_PACK_BLOCK;
    const char *block = s->file->map.data + at;
    if (is_readable(block, size)) {
        atomic_fetch_add(&s->sum, rp_pack_block_sum(block, size, (uint64_t)number));
    } else {
        atomic_store(&s->is_unreadable, true);
    }
    if (at + size <= s->file->lazy_size) rp_map_drop(block, size);
}

bool rp_pack_map_verify(const rp_pack_map *file, const rp_workers *workers) {
    uint64_t wanted;
    if (file->map.size < sizeof wanted) return false;
    summing s = {.file = file, .size = file->map.size - sizeof wanted};
    if (pread(file->fd, &wanted, sizeof wanted, (off_t)s.size) != sizeof wanted) return false;
    const int32_t n_blocks = (int32_t)((s.size + RP_PACK_BLOCK - 1) / RP_PACK_BLOCK);
    if (workers) {
        rp_pool_run(workers->pool, add_block, &s, n_blocks);
    } else {
        for (int32_t i = 0; i < n_blocks; i++) add_block(&s, i, 0);
    }
    return !atomic_load(&s.is_unreadable) && atomic_load(&s.sum) == wanted;
}

/* Any write moves a file's time of status change, and no program can set that back. */
static bool is_untouched(const struct stat *then, const struct stat *now) {
    return then->st_size == now->st_size && then->st_ctim.tv_sec == now->st_ctim.tv_sec &&
           then->st_ctim.tv_nsec == now->st_ctim.tv_nsec;
}

static void check(rp_pack_map *file) {
    struct stat now;
    if (rp_pack_map_fault(file) || fstat(file->fd, &now) != 0 ||
        is_untouched(&file->verified, &now)) {
        return;
    }
    file->verified = now;
    const bool is_cut = (size_t)now.st_size < file->map.size;
    if (!is_cut && rp_pack_map_verify(file, NULL)) return;

    /* Clients see the fault, so only the log has the folder. */
    const char *what = is_cut ? "truncated" : "changed", *name = strrchr(file->path.text, '/');
    rp_log(RP_LOG_ERROR, "%s was %s while in use; its model answers no more", file->path.text,
           what);
    rp_error_set(&file->damage,
                 "the packed weights in %.100s were %s while in use; start again, which packs them "
                 "again",
                 name ? name + 1 : file->path.text, what);
    atomic_store(&file->is_damaged, true);
}

void rp_pack_map_check(rp_pack_map *file) {
    if (!file->map.data) return;
    pthread_mutex_lock(&file->lock);
    check(file);
    pthread_mutex_unlock(&file->lock);
}

const char *rp_pack_map_fault(const rp_pack_map *file) {
    return atomic_load(&file->is_damaged) ? file->damage.message : NULL;
}

void rp_pack_map_close(rp_pack_map *file) {
    if (file->map.data) {
        close(file->fd);
        pthread_mutex_destroy(&file->lock);
    }
    rp_map_close(&file->map);
    *file = (rp_pack_map){0};
}
