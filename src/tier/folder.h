/* tier/folder.h: a store in a folder, which several processes of one user may share.
 *
 * An item is a file, whose time of modification tells when it was last used. Readers take no lock.
 * A writer locks `reprise.usage`, which holds the bytes in use; adds its own to them; and writes
 * `reprise.partial`, which it then renames. So a writer that dies leaves the count too high, never
 * too low, and at most one half-written file. Files are counted afresh whenever room must be made.
 *
 * Only regular files of this user with such names are ever read, counted or removed. */
#ifndef RP_TIER_FOLDER_H
#define RP_TIER_FOLDER_H

#include "tier/storage.h"

#define RP_DEFAULT_FOLDER_BYTES ((uint64_t)16 << 30)

/* Makes the folder if it is missing. A limit of 0 is the default. The caller frees *out. */
rp_status rp_folder_storage_open(const char *path, uint64_t limit_bytes, rp_storage **out,
                                 rp_error *err);

#endif
