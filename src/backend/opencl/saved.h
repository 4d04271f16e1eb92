/* backend/opencl/saved.h: compiled programs, kept in files between starts.
 *
 * A file is a cache. Its name is its key, a hash of the source, the options and the driver. It
 * holds
 *
 *     "reprisek"   version (u64)   SHA-256 of the key and the program (32 bytes)   the program
 *
 * and is passed over unless all of that is right, since a driver may crash on a damaged program. */
#ifndef RP_BACKEND_OPENCL_SAVED_H
#define RP_BACKEND_OPENCL_SAVED_H

#include "base/buffer.h"
#include "base/hash.h"

/* `folder` may be NULL. Appends the program to `out`. */
bool rp_cl_recall_program(const char *folder, const rp_digest *key, rp_buffer *out);

/* A failure costs only the next start's time. */
void rp_cl_save_program(const char *folder, const rp_digest *key, const void *bytes, size_t size);

#endif
