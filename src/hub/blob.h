/* hub/blob.h: what the hub says of a file's content, and checking a copy against that. */
#ifndef RP_HUB_BLOB_H
#define RP_HUB_BLOB_H

#include "hub/http.h"

typedef enum {
    RP_BLOB_SHA256,   /* a large file, kept in Git LFS */
    RP_BLOB_GIT_SHA1, /* Git's hash of "blob SIZE\0" and the content */
    RP_BLOB_UNHASHED, /* a mirror gave no hash, so only the size can be checked */
} rp_blob_kind;

typedef struct {
    const char *file; /* its name in the repository; borrowed */
    char name[80];    /* its name among the blobs: safe in a path, whatever the hub sent */
    rp_blob_kind kind;
    int64_t size; /* -1 if the hub did not say */
} rp_blob;

rp_status rp_blob_describe(const char *commit, const char *file, const rp_hub_reply *reply,
                           rp_blob *out, rp_error *err);

/* RP_NOT_FOUND if there is no such file, RP_INVALID if it differs. Only a `thorough` check reads
 * the file. */
rp_status rp_blob_check(const rp_blob *blob, const char *path, bool thorough, rp_error *err);

#endif
