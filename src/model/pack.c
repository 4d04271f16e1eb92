#include "model/pack.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"
#include "model/convert.h"

enum { PACK_VERSION = 2 };

const char *const rp_pack_endings[RP_PACK_FILES] = {"pack", "partial", "lock"};

typedef struct {
    char magic[8];
    uint64_t version;
    rp_digest key, content;
} trailer; /* the checksum follows it */

typedef struct {
    const rp_binding *binding;
    const rp_workers *workers;
    const rp_model_options *options;
    trailer trailer;
    rp_path path, partial, lock;

    /* While packing: bytes gather in `buffer`, which is written to `fd` whenever it is full. */
    rp_hash hash;
    uint64_t done, checksum, n_blocks;
    uint8_t *buffer;
    size_t capacity, buffered;
    int fd;
} packer;

static rp_status find_key(const rp_checkpoint *checkpoint, const rp_binding *binding,
                          rp_digest *key, rp_error *err) {
    const rp_digest stamp = rp_checkpoint_stamp(checkpoint);
    rp_hash hash;
    rp_hash_begin(&hash);
    rp_hash_number(&hash, RP_ARITHMETIC_VERSION);
    rp_hash_bytes(&hash, &stamp, sizeof stamp);
    rp_binding_hash(binding, &hash);
    return rp_hash_end(&hash, key, err);
}

static rp_status find_paths(packer *p, const rp_checkpoint *checkpoint, rp_error *err) {
    rp_path *paths[] = {&p->path, &p->partial, &p->lock};
    rp_digest location = rp_checkpoint_location(checkpoint);
    location.bytes[0] ^= p->binding->part;
    char hex[RP_DIGEST_HEX_SIZE], name[64];
    rp_digest_hex(&location, hex);
    for (size_t i = 0; i < RP_COUNT(paths); i++) {
        snprintf(name, sizeof name, "%.32s-%s.%s", hex, rp_weight_format_name(p->binding->format),
                 rp_pack_endings[i]);
        RP_TRY(rp_path_join(paths[i], p->options->pack_folder, name, err));
    }
    return RP_OK;
}

/* A decoder on the CPU reads all of its weights in each step, except for the embedding table, which
 * comes first. Other weights are copied to a device, or wait for a picture or a recording. */
static size_t lazy_size(const packer *p) {
    const rp_section *first = &p->binding->sections[0];
    const bool is_busy =
        first->kind == RP_SECTION_EMBEDDINGS && p->options->backend.device.kind == RP_DEVICE_CPU;
    return is_busy ? first->size : SIZE_MAX;
}

typedef enum { CURRENT, OUTDATED, DAMAGED } pack_state; /* a missing file is outdated */

/* Leaves the file mapped only if it is current. */
static pack_state map_file(const packer *p, rp_pack *out) {
    const uint64_t size = p->binding->size;
    trailer found;
    if (!rp_pack_map_open(p->path.text, lazy_size(p), &out->file)) return OUTDATED;
    pack_state state = OUTDATED;
    if (out->file.map.size == size + sizeof found + sizeof p->checksum &&
        pread(out->file.fd, &found, sizeof found, (off_t)size) == sizeof found &&
        memcmp(&found, &p->trailer, offsetof(trailer, content)) == 0) {
        state = rp_pack_map_verify(&out->file, p->workers) ? CURRENT : DAMAGED;
    }
    if (state == CURRENT) {
        out->weights = (const uint8_t *)out->file.map.data;
        out->content = found.content;
    } else {
        rp_pack_map_close(&out->file);
    }
    return state;
}

static rp_status write_bytes(const packer *p, const void *bytes, size_t size, rp_error *err) {
    for (size_t at = 0; at < size;) {
        const ssize_t written = write(p->fd, (const uint8_t *)bytes + at, size - at);
        if (written < 0 && errno != EINTR)
            return rp_fail_errno(err, "cannot write", p->partial.text);
        if (written > 0) at += (size_t)written;
    }
    return RP_OK;
}

/* The buffer holds one block of the checksum. */
static rp_status flush(packer *p, rp_error *err) {
    p->checksum += rp_pack_block_sum(p->buffer, p->buffered, p->n_blocks++);
    RP_TRY(write_bytes(p, p->buffer, p->buffered, err));
#if defined(__linux__) /* The disk starts now, so that the final fsync has little to wait for. */
    sync_file_range(p->fd, (off_t)((p->n_blocks - 1) * RP_PACK_BLOCK), (off_t)p->buffered,
                    SYNC_FILE_RANGE_WRITE);
#endif
    p->buffered = 0;
    return RP_OK;
}

static rp_status put(packer *p, const uint8_t *bytes, size_t size, rp_error *err) {
    while (size > 0) {
        if (p->buffered == p->capacity) RP_TRY(flush(p, err));
        const size_t count = size < p->capacity - p->buffered ? size : p->capacity - p->buffered;
        memcpy(p->buffer + p->buffered, bytes, count);
        p->buffered += count;
        bytes += count;
        size -= count;
    }
    return RP_OK;
}

typedef struct {
    packer *packer;
    const uint8_t *bytes;
    size_t size;
    rp_status status;
    rp_error *err;
} packed_chunk;

/* Neither job can be split among threads, but the two can run side by side. */
static void hash_or_put(void *context, int task, int thread) {
    (void)thread;
    packed_chunk *c = context;
    if (task == 0) {
        c->status = put(c->packer, c->bytes, c->size, c->err);
    } else {
        rp_hash_bytes(&c->packer->hash, c->bytes, c->size);
    }
}

static rp_status take_weights(void *context, const uint8_t *bytes, size_t size, rp_error *err) {
    packer *p = context;
    packed_chunk chunk = {p, bytes, size, .err = err};
    rp_pool_run(p->workers->pool, hash_or_put, &chunk, 2);
    p->done += size;
    if (p->options->progress) {
        p->options->progress(p->options->progress_context, p->done, p->binding->size);
    }
    return chunk.status;
}

/* Leaves p->buffer, which has room for `capacity` bytes, to the caller. */
static rp_status convert(packer *p, size_t capacity, rp_error *err) {
    p->buffer = rp_reserve(capacity);
    p->capacity = capacity;
    p->buffered = p->done = 0;
    if (!p->buffer) return rp_no_memory(err);
    rp_hash_begin(&p->hash);
    const rp_status status = rp_convert(p->binding, p->workers, take_weights, p, err);
    const rp_status hashed =
        rp_hash_end(&p->hash, &p->trailer.content, status == RP_OK ? err : NULL);
    return status == RP_OK ? hashed : status;
}

static rp_status write_file(packer *p, rp_error *err) {
    p->fd = open(p->partial.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (p->fd < 0) return rp_fail_errno(err, "cannot create", p->partial.text);
    rp_status status = convert(p, RP_PACK_BLOCK, err);
    if (status == RP_OK) status = put(p, (const uint8_t *)&p->trailer, sizeof p->trailer, err);
    if (status == RP_OK) status = flush(p, err);
    if (status == RP_OK) status = write_bytes(p, &p->checksum, sizeof p->checksum, err);
    if (status == RP_OK && (fsync(p->fd) != 0 || rename(p->partial.text, p->path.text) != 0)) {
        status = rp_fail_errno(err, "cannot write", p->path.text);
    }
    rp_unreserve(p->buffer, p->capacity);
    close(p->fd);
    if (status != RP_OK) unlink(p->partial.text);
    return status;
}

void rp_pack_note_start(char out[RP_PACK_NOTE_START]) {
    snprintf(out, RP_PACK_NOTE_START, "%d %d ", PACK_VERSION, RP_ARITHMETIC_VERSION);
}

/* A pack works without its note. */
static void write_note(int lock, const char *source) {
    char start[RP_PACK_NOTE_START];
    rp_pack_note_start(start);
    if (ftruncate(lock, 0) == 0) dprintf(lock, "%s%s", start, source);
}

/* Of several processes that start together, one packs and the others wait for its file. */
static rp_status open_file(packer *p, const char *source, rp_pack *out, rp_error *err) {
    const pack_state state = map_file(p, out);
    if (state == CURRENT) return RP_OK;
    if (state == DAMAGED) {
        rp_log(RP_LOG_WARNING, "%s is damaged, so the weights are packed again", p->path.text);
    }
    RP_TRY(rp_make_folders(p->options->pack_folder, 0700, err));
    const int lock = open(p->lock.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0) return rp_fail_errno(err, "cannot create", p->lock.text);
    rp_status status =
        flock(lock, LOCK_EX) == 0 ? RP_OK : rp_fail_errno(err, "cannot lock", p->lock.text);
    if (status == RP_OK && map_file(p, out) != CURRENT) {
        write_note(lock, source);
        status = write_file(p, err);
        if (status == RP_OK && map_file(p, out) != CURRENT) {
            status = rp_fail(err, RP_IO, "%s cannot be read back as it was written", p->path.text);
        }
    }
    close(lock);
    return status;
}

rp_status rp_pack_open(const rp_checkpoint *checkpoint, const rp_binding *binding,
                       const rp_workers *workers, const rp_model_options *options, rp_pack *out,
                       rp_error *err) {
    *out = (rp_pack){0};
    packer p = {
        .binding = binding,
        .workers = workers,
        .options = options,
        .trailer = {.magic = {'r', 'e', 'p', 'r', 'i', 's', 'e', 'w'}, .version = PACK_VERSION}};
    if (options->pack_folder) {
        RP_TRY(find_key(checkpoint, binding, &p.trailer.key, err));
        RP_TRY(find_paths(&p, checkpoint, err));
        rp_error problem;
        const rp_status status = open_file(&p, rp_checkpoint_path(checkpoint), out, &problem);
        if (status == RP_OK) return RP_OK;
        if (status == RP_INVALID) return rp_fail(err, status, "%s", problem.message);
        rp_log(RP_LOG_WARNING, "%s; the weights are packed in memory, and again at the next start",
               problem.message);
    }
    const rp_status status = convert(&p, binding->size, err);
    out->weights = out->memory = p.buffer;
    out->memory_size = p.capacity;
    out->content = p.trailer.content;
    if (status != RP_OK) rp_pack_close(out);
    return status;
}

void rp_pack_close(rp_pack *pack) {
    rp_pack_map_close(&pack->file);
    rp_unreserve(pack->memory, pack->memory_size);
    *pack = (rp_pack){0};
}
