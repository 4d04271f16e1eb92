/* model/pack_map.h: a mapped file of packed weights that is known to be undamaged.
 *
 * The file ends with a checksum of all that comes before it. Those bytes are cut into blocks, and
 * the checksum is the sum of each block's XXH3-64 with the block's number as the seed. So threads
 * can hash the blocks in any order.
 *
 * The file is verified when it is opened. A mapping shows later writes to the file too, so the file
 * is verified again whenever its size or its times have changed. */
#ifndef RP_MODEL_PACK_MAP_H
#define RP_MODEL_PACK_MAP_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "backend/workers.h"
#include "base/file.h"

/* Whole, aligned writes of this size also let the system cache the file in huge pages. */
enum { RP_PACK_BLOCK = 2 << 20 };

/* One block's term of the checksum. Only the last block may be short. */
uint64_t rp_pack_block_sum(const void *bytes, size_t size, uint64_t number);

/* Starts as {0}. */
typedef struct {
    rp_map map;
    int fd;               /* open while the map is */
    pthread_mutex_t lock; /* for checking; initialized while the map is open */
    struct stat verified; /* the file, just before it was last verified */
    /* Verifying does not leave this many bytes, from the start, in resident memory. */
    size_t lazy_size;
    rp_path path;
    atomic_bool is_damaged;
    rp_error damage;
} rp_pack_map;

/* False if the file cannot be mapped. It is not verified yet. */
bool rp_pack_map_open(const char *path, size_t lazy_size, rp_pack_map *out);

/* Whether the checksum holds. It uses these threads, or with NULL only the caller's. */
bool rp_pack_map_verify(const rp_pack_map *file, const rp_workers *workers);

/* Finds out whether the file has been damaged since it was opened. That takes one system call if
 * nobody has touched it. Any thread may call. */
void rp_pack_map_check(rp_pack_map *file);

/* NULL, or what a check has found, for good. Any thread may call. */
const char *rp_pack_map_fault(const rp_pack_map *file);

/* Leaves it as {0}. */
void rp_pack_map_close(rp_pack_map *file);

#endif
