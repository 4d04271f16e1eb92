/* hub/download.h: one file from the hub into the store, with retries. */
#ifndef RP_HUB_DOWNLOAD_H
#define RP_HUB_DOWNLOAD_H

#include "base/buffer.h"
#include "hub/http.h"
#include "hub/store.h"

typedef struct {
    rp_hub_client *client;
    const char *repository;
    rp_hub_store store;
    bool thorough; /* hash the files that are cached already, and replace any that are damaged */
} rp_hub_pull;

/* Asks for a file's headers. RP_OK if a reply came, whatever its status. */
rp_status rp_hub_ask(const rp_hub_pull *pull, const char *revision, const char *file,
                     rp_hub_reply *reply, rp_error *err);

/* Gets the JSON that describes the repository, or leaves *out empty if the hub will not give it. */
rp_status rp_hub_describe(const rp_hub_pull *pull, rp_buffer *out, rp_hub_reply *reply,
                          rp_error *err);

/* Selects the commit that a reply for a file of `main` names, or fails if it is a refusal. */
rp_status rp_hub_select_commit(rp_hub_pull *pull, const char *file, const rp_hub_reply *reply,
                               rp_error *err);

/* The failure for a reply whose status is not a success. */
rp_status rp_hub_refusal(const rp_hub_pull *pull, const char *file, const rp_hub_reply *reply,
                         rp_error *err);

/* Whether these first bytes of a file reach the end of its header. */
typedef bool rp_hub_header_test(const char *bytes, size_t size);

/* Fills the empty *out with the start of a file of `size` bytes (-1 if that is not known), up to
 * about twice its header. Nothing is verified or stored. *out may end before the header does: if
 * the file ends there, if the header is absurdly long, or if the server mishandles ranges. */
rp_status rp_hub_read_header(const rp_hub_pull *pull, const char *file, int64_t size,
                             rp_hub_header_test *holds_header, rp_buffer *out, rp_error *err);

/* Puts the file that `described` describes into the snapshot of the store's commit. Resumes an
 * earlier download, and leaves its own to be resumed if it fails. */
rp_status rp_hub_download(const rp_hub_pull *pull, const char *file, const rp_hub_reply *described,
                          rp_error *err);

#endif
