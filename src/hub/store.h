/* hub/store.h: one repository in the cache that huggingface_hub keeps. No network.
 *
 *   CACHE/models--OWNER--NAME/refs/main                the commit in use
 *                             snapshots/COMMIT/FILE    a link to ../../blobs/HASH
 *                             blobs/HASH               whole and verified
 *                             blobs/HASH.incomplete    written only under the lock
 *                             .no_exist/COMMIT/FILE    the commit has no such file
 *                             trees/COMMIT.json        its list of files; we only read it
 *   CACHE/.locks/models--OWNER--NAME/HASH.lock
 *
 * Every change is one rename, so other processes see the old state or the new. Names must have
 * been checked: they become paths. */
#ifndef RP_HUB_STORE_H
#define RP_HUB_STORE_H

#include <stdbool.h>

#include "base/file.h"

enum { RP_COMMIT_DIGITS = 40 };

typedef struct {
    rp_path root, blobs, locks;
    char commit[RP_COMMIT_DIGITS + 1];
    rp_path snapshot; /* the commit's folder */
} rp_hub_store;

typedef enum {
    RP_HUB_PRESENT,
    RP_HUB_ABSENT,  /* the commit has no such file */
    RP_HUB_PENDING, /* the commit has it, and the cache does not */
    RP_HUB_UNKNOWN,
} rp_hub_presence;

/* Whether the text is exactly that many digits in lower case. */
bool rp_is_hex(const char *text, size_t digits);

/* These only set paths. */
rp_status rp_hub_store_init(rp_hub_store *store, const char *cache, const char *repository,
                            rp_error *err);
rp_status rp_hub_store_select(rp_hub_store *store, const char *commit, rp_error *err);

/* Selects the commit that refs/main names. False if there is none. */
bool rp_hub_store_select_main(rp_hub_store *store);

/* The rest work on the selected commit. */
rp_hub_presence rp_hub_store_find(const rp_hub_store *store, const char *file);
rp_status rp_hub_store_mark_absent(const rp_hub_store *store, const char *file, rp_error *err);
rp_status rp_hub_store_link(const rp_hub_store *store, const char *file, const char *blob,
                            rp_error *err);

/* Points refs/main at the commit. */
rp_status rp_hub_store_publish(const rp_hub_store *store, rp_error *err);

/* Waits for the blob's lock, which lasts until the caller closes *descriptor. Also makes the
 * folder of blobs. `file` is for a line that says why we wait. */
rp_status rp_hub_store_lock(const rp_hub_store *store, const char *blob, const char *file,
                            int *descriptor, rp_error *err);

/* The failure for errno after a write in the cache, with the way out. */
rp_status rp_hub_store_write_failed(const char *path, rp_error *err);

#endif
