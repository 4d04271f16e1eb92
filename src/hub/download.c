#include "hub/download.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "hub/blob.h"
#include "terminal/progress.h"
#include "terminal/terminal.h"

enum {
    MAX_FAILURES = 6,        /* in a row, with no new byte between them */
    MAX_PAUSE_SECONDS = 300, /* the hub renews its quotas every five minutes */
    LARGE_FILE = 1 << 20,
    MAX_DESCRIPTION = 16 << 20,
    FIRST_RANGE = 64 << 10,
    MAX_HEADER = 128 << 20,
};

/* Waits and returns true if the request is worth repeating. A signal that is caught, as Ctrl-C is
 * in some commands, ends the wait and the retries. */
static bool pause_for_retry(const rp_hub_pull *pull, const rp_hub_reply *reply, int *failures) {
    const int64_t asked = reply->retry_after;
    if (!reply->transient || asked > MAX_PAUSE_SECONDS || ++*failures >= MAX_FAILURES) return false;
    if (asked > 0) {
        rp_terminal_note("%s %s (HTTP %ld); waiting %" PRId64 " s, as it asks",
                         rp_hub_client_host(pull->client),
                         reply->status == 429 ? "has a rate limit, which is reached" : "is busy",
                         reply->status, asked);
    }
    const double seconds = asked >= 0 ? (double)asked : 0.1 * (pow(3, *failures - 1) - 1);
    const struct timespec pause = {(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)};
    return nanosleep(&pause, NULL) == 0;
}

rp_status rp_hub_ask(const rp_hub_pull *pull, const char *revision, const char *file,
                     rp_hub_reply *reply, rp_error *err) {
    const rp_hub_request request = {
        .repository = pull->repository, .revision = revision, .file = file};
    rp_status status;
    int failures = 0;
    do {
        status = rp_hub_send(pull->client, &request, reply, err);
    } while (pause_for_retry(pull, reply, &failures));
    return status;
}

static rp_status gather(void *context, const rp_hub_reply *reply, const char *bytes, size_t size,
                        rp_error *err) {
    (void)reply;
    rp_buffer *text = context;
    if (text->size + size > MAX_DESCRIPTION) {
        return rp_fail(err, RP_IO, "the list of the repository's files is too long");
    }
    rp_buffer_append(text, bytes, size);
    return text->failed ? rp_no_memory(err) : RP_OK;
}

rp_status rp_hub_describe(const rp_hub_pull *pull, rp_buffer *out, rp_hub_reply *reply,
                          rp_error *err) {
    const rp_hub_request request = {
        .repository = pull->repository, .revision = "main", .sink = gather, .context = out};
    rp_status status;
    int failures = 0;
    do {
        rp_buffer_truncate(out, 0);
        status = rp_hub_send(pull->client, &request, reply, err);
    } while (pause_for_retry(pull, reply, &failures));
    return status;
}

rp_status rp_hub_select_commit(rp_hub_pull *pull, const char *file, const rp_hub_reply *reply,
                               rp_error *err) {
    if (reply->status != 200) return rp_hub_refusal(pull, file, reply, err);
    if (!rp_is_hex(reply->commit, RP_COMMIT_DIGITS)) {
        return rp_fail(err, RP_IO,
                       "%s names no commit in X-Repo-Commit, so it is not a model hub; check "
                       "HF_ENDPOINT and the proxy",
                       rp_hub_client_host(pull->client));
    }
    return rp_hub_store_select(&pull->store, reply->commit, err);
}

rp_status rp_hub_refusal(const rp_hub_pull *pull, const char *file, const rp_hub_reply *reply,
                         rp_error *err) {
    const char *host = rp_hub_client_host(pull->client);
    const char *source = rp_hub_client_token_source(pull->client);
    char token[256] = "set HF_TOKEN to an access token that may read it";
    if (source) {
        snprintf(token, sizeof token, "check that the token in %.150s is valid and may read it",
                 source);
    }
    if (strcmp(reply->error_code, "GatedRepo") == 0) {
        return rp_fail(err, RP_NOT_FOUND,
                       "the model is gated; ask for access on its page at %s, and %s", host, token);
    }
    if (strcmp(reply->error_code, "EntryNotFound") == 0) {
        return rp_fail(err, RP_NOT_FOUND,
                       "the repository has no %s; name one that holds the model in transformers' "
                       "format, or add a GGUF file's tag, as in owner/name:Q4_K_M",
                       file);
    }
    /* The hub answers alike for a name that is unknown and one that is private. */
    if (reply->status == 401 || reply->status == 403 || reply->status == 404) {
        return rp_fail(err, RP_NOT_FOUND,
                       "no such folder here, and %s has no such model or denies access (HTTP %ld "
                       "for %s); check the name, and if the model is private or gated, %s",
                       host, reply->status, file, token);
    }
    const char *advice = reply->status == 407   ? "put the proxy's user and password in its URL"
                         : reply->status == 429 ? "wait, or set HF_TOKEN for a higher rate limit"
                                                : "try again later, or check HF_ENDPOINT";
    if (reply->retry_after > MAX_PAUSE_SECONDS) {
        return rp_fail(err, RP_IO,
                       "%s answers HTTP %ld for %s, and asks for a wait of %" PRId64
                       " s, but reprise waits at most %d s; %s",
                       host, reply->status, file, reply->retry_after, MAX_PAUSE_SECONDS, advice);
    }
    return rp_fail(err, RP_IO, "%s answers HTTP %ld for %s; %s", host, reply->status, file, advice);
}

/* The start of a file, which grows until it holds the file's header. */
typedef struct {
    rp_buffer *bytes;
    rp_hub_header_test *holds_header;
    size_t goal;    /* the size at which to test next; it doubles each time that the test fails */
    bool receiving; /* the current request has brought bytes */
} file_start;

/* Ends the request with RP_CANCELLED once no more is wanted, since a server that ignores ranges
 * would send the whole file. */
static rp_status extend(void *context, const rp_hub_reply *reply, const char *bytes, size_t size,
                        rp_error *err) {
    file_start *start = context;
    rp_buffer *held = start->bytes;
    if (!start->receiving) {
        if (reply->status == 200) rp_buffer_truncate(held, 0);
        if (reply->status == 206 && reply->range_start != (int64_t)held->size) return RP_CANCELLED;
        start->receiving = true;
    }
    rp_buffer_append(held, bytes, size);
    if (held->failed) return rp_no_memory(err);
    if (held->size < start->goal) return RP_OK;
    if (held->size >= MAX_HEADER || start->holds_header(held->data, held->size))
        return RP_CANCELLED;
    while (start->goal <= held->size) start->goal *= 2;
    return RP_OK;
}

rp_status rp_hub_read_header(const rp_hub_pull *pull, const char *file, int64_t size,
                             rp_hub_header_test *holds_header, rp_buffer *out, rp_error *err) {
    file_start start = {.bytes = out, .holds_header = holds_header, .goal = FIRST_RANGE};
    rp_hub_request request = {.repository = pull->repository,
                              .revision = pull->store.commit,
                              .file = file,
                              .sink = extend,
                              .context = &start};
    int failures = 0;
    for (size_t furthest = 0; size < 0 || (int64_t)out->size < size;) {
        rp_hub_reply reply;
        request.offset = (int64_t)out->size;
        request.end = (int64_t)start.goal;
        start.receiving = false;
        const rp_status status = rp_hub_send(pull->client, &request, &reply, err);
        if (status == RP_CANCELLED) break;
        if (out->size > furthest) furthest = out->size, failures = 0;
        if (pause_for_retry(pull, &reply, &failures)) continue;
        RP_TRY(status);
        if (reply.transient) return rp_hub_refusal(pull, file, &reply, err);
        if (reply.status != 206 || !start.receiving) break;
    }
    return RP_OK;
}

/* A blob's incomplete file, open for appending. */
typedef struct {
    const rp_blob *blob;
    rp_path path;
    int descriptor;
    int64_t size;
    bool receiving; /* the current request has brought bytes */
    rp_bar bar;
} partial;

static rp_status discard(partial *part, rp_error *err) {
    part->size = 0;
    if (ftruncate(part->descriptor, 0) == 0) return RP_OK;
    return rp_hub_store_write_failed(part->path.text, err);
}

static rp_status append(void *context, const rp_hub_reply *reply, const char *bytes, size_t size,
                        rp_error *err) {
    partial *part = context;
    const int64_t total = part->blob->size;
    if (!part->receiving) {
        if (reply->status == 200) RP_TRY(discard(part, err)); /* the server ignores ranges */
        if (reply->status == 206 && reply->range_start != part->size) {
            return rp_fail(err, RP_INVALID, "the hub sent another range than the one asked for");
        }
        part->receiving = true;
        rp_bar_begin(&part->bar, part->blob->file, RP_BAR_BYTES, (uint64_t)part->size);
    }
    if (total >= 0 && (int64_t)size > total - part->size) {
        return rp_fail(err, RP_INVALID, "it has more bytes than the hub announced");
    }
    while (size > 0) {
        const ssize_t written = write(part->descriptor, bytes, size);
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) return rp_hub_store_write_failed(part->path.text, err);
        bytes += written;
        size -= (size_t)written;
        part->size += written;
    }
    if (total > 0) rp_bar_update(&part->bar, (uint64_t)part->size, (uint64_t)total);
    return RP_OK;
}

/* One request for the rest. RP_INVALID if what the file holds cannot be continued. */
static rp_status request_rest(const rp_hub_pull *pull, partial *part, rp_hub_reply *reply,
                              rp_error *err) {
    const rp_hub_request request = {.repository = pull->repository,
                                    .revision = pull->store.commit,
                                    .file = part->blob->file,
                                    .offset = part->size,
                                    .sink = append,
                                    .context = part};
    part->receiving = false;
    const rp_status status = rp_hub_send(pull->client, &request, reply, err);
    if (part->receiving) rp_bar_end(&part->bar);
    if (status != RP_OK) return status;
    if (reply->status == 416) return rp_fail(err, RP_INVALID, "the hub refuses to resume it");
    if (reply->status != 200 && reply->status != 206) {
        return rp_hub_refusal(pull, part->blob->file, reply, err);
    }
    if (part->size >= part->blob->size) return RP_OK;
    reply->transient = true; /* without a Content-Length, a broken connection looks like the end */
    return rp_fail(err, RP_IO, "%s ended before the size that the hub announced; try again",
                   part->blob->file);
}

static rp_status receive(const rp_hub_pull *pull, partial *part, rp_error *err) {
    int failures = 0;
    for (int64_t furthest = part->size; part->size != part->blob->size;) {
        rp_hub_reply reply;
        const rp_status status = request_rest(pull, part, &reply, err);
        if (part->size > furthest) furthest = part->size, failures = 0;
        if (status == RP_OK || !pause_for_retry(pull, &reply, &failures)) return status;
    }
    return RP_OK;
}

static rp_status check_space(const rp_hub_pull *pull, const partial *part, rp_error *err) {
    struct statvfs disk;
    /* Some network file systems report no blocks at all. */
    if (part->blob->size < 0 || fstatvfs(part->descriptor, &disk) != 0 || disk.f_blocks == 0) {
        return RP_OK;
    }
    const uint64_t needed = (uint64_t)(part->blob->size - part->size);
    const uint64_t available = (uint64_t)disk.f_bavail * disk.f_frsize;
    if (needed <= available) return RP_OK;
    return rp_fail(err, RP_IO,
                   "%.100s needs %s, but the disk of %.200s has %s left; free some space, or set "
                   "HF_HUB_CACHE to a folder on another disk",
                   part->blob->file, rp_format_size(needed).text, pull->store.root.text,
                   rp_format_size(available).text);
}

/* Wrong content gets one fresh start, since the fault may lie in what an earlier run left. */
static rp_status complete(const rp_hub_pull *pull, partial *part, rp_error *err) {
    if (part->size < 0 || part->size > part->blob->size) RP_TRY(discard(part, err));
    RP_TRY(check_space(pull, part, err));
    if (part->blob->size >= LARGE_FILE && !rp_terminal_is_capable(stderr)) {
        rp_terminal_note("%s %s of %s (%s)", part->size ? "resuming" : "downloading",
                         part->blob->file, pull->repository,
                         rp_format_size((uint64_t)part->blob->size).text);
    }
    rp_error cause;
    for (int attempt = 0; attempt < 2; attempt++) {
        rp_status status = receive(pull, part, &cause);
        if (status == RP_OK) status = rp_blob_check(part->blob, part->path.text, true, &cause);
        if (status == RP_OK) return RP_OK;
        if (status != RP_INVALID) return rp_fail(err, status, "%s", cause.message);
        RP_TRY(discard(part, err));
    }
    return rp_fail(err, RP_IO, "%s arrived damaged twice (%s); check the proxy and HF_ENDPOINT",
                   part->blob->file, cause.message);
}

static rp_status download_blob(const rp_hub_pull *pull, const rp_blob *blob, const char *path,
                               rp_error *err) {
    partial part = {.blob = blob};
    char name[sizeof blob->name + 16];
    snprintf(name, sizeof name, "%s.incomplete", blob->name);
    RP_TRY(rp_path_join(&part.path, pull->store.blobs.text, name, err));
    part.descriptor = open(part.path.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (part.descriptor < 0) return rp_hub_store_write_failed(part.path.text, err);
    part.size = lseek(part.descriptor, 0, SEEK_END);
    rp_status status = complete(pull, &part, err);
    /* The content reaches the disk before its name does, or a power cut could part them. */
    if (status == RP_OK && (fsync(part.descriptor) != 0 || rename(part.path.text, path) != 0)) {
        status = rp_hub_store_write_failed(path, err);
    }
    if (status != RP_OK && part.size == 0) unlink(part.path.text);
    close(part.descriptor);
    return status;
}

static bool needs_download(rp_status check) {
    return check == RP_NOT_FOUND || check == RP_INVALID;
}

rp_status rp_hub_download(const rp_hub_pull *pull, const char *file, const rp_hub_reply *described,
                          rp_error *err) {
    const rp_hub_store *store = &pull->store;
    rp_blob blob;
    rp_path path;
    RP_TRY(rp_blob_describe(store->commit, file, described, &blob, err));
    RP_TRY(rp_path_join(&path, store->snapshot.text, file, err));
    rp_status status = rp_blob_check(&blob, path.text, pull->thorough, err);
    if (!needs_download(status)) return status;

    int lock = -1;
    RP_TRY(rp_path_join(&path, store->blobs.text, blob.name, err));
    RP_TRY(rp_hub_store_lock(store, blob.name, file, &lock, err));
    status = rp_blob_check(&blob, path.text, pull->thorough, err);
    if (needs_download(status)) status = download_blob(pull, &blob, path.text, err);
    if (status == RP_OK) status = rp_hub_store_link(store, file, blob.name, err);
    close(lock);
    return status;
}
