/* model/in_place.h: tables that are read in place from a checkpoint's files.
 *
 * Such a table can be larger than the memory, and a token needs only a few of its rows, so it is
 * never packed. The pack holds its digest instead, which brings it into the fingerprint, and its
 * files are watched for changes. Once they are open, any thread may call. */
#ifndef RP_MODEL_IN_PLACE_H
#define RP_MODEL_IN_PLACE_H

#include <stdatomic.h>

#include "model/binding.h"

/* Starts as {0}. */
typedef struct {
    struct rp_watched_file *files;
    size_t count, capacity;
    atomic_bool has_changed;
} rp_in_place_files;

/* Opens the files of all tensors of which the binding has only a digest. If there are any, the
 * checkpoint must outlive them. The caller closes them, on failure too. */
rp_status rp_in_place_open(const rp_checkpoint *checkpoint, const rp_binding *binding,
                           rp_in_place_files *files, rp_error *err);
void rp_in_place_close(rp_in_place_files *files);

/* Has the system start reading some elements from the disk. */
void rp_in_place_prefetch(const rp_tensor *tensor, size_t first, size_t count);

/* Finds out whether one of the files has been written to, with a system call for each. */
void rp_in_place_check(rp_in_place_files *files);

/* NULL, or what a check has found, for good. */
const char *rp_in_place_fault(const rp_in_place_files *files);

#endif
