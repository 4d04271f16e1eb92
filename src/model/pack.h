/* model/pack.h: the packed weights, kept in a file between starts and mapped.
 *
 * The file is a cache. Its name stands for where the checkpoint is, its part and the format, so a
 * newer pack replaces an older one. It is the weights followed by a trailer:
 *
 *     "reprisew"   version (u64)   key (32 bytes)   SHA-256 of the weights (32 bytes)   checksum
 *
 * The key covers the arithmetic's version, the checkpoint's stamp and the layout. The SHA-256 goes
 * into the fingerprint. It is too slow to check at each start, so the checksum (a u64, see
 * pack_map.h) finds damage. A file with another size, version, key or checksum is packed again. It
 * gets its name only once it is whole on disk.
 *
 * Beside it is the file that its maker locks. That holds a note for `reprise cache`: the pack's
 * version, the arithmetic's and the checkpoint's path, with spaces between them. */
#ifndef RP_MODEL_PACK_H
#define RP_MODEL_PACK_H

#include "base/file.h"
#include "model/binding.h"
#include "model/options.h"
#include "model/pack_map.h"

enum { RP_PACK_WHOLE, RP_PACK_PARTIAL, RP_PACK_LOCK, RP_PACK_FILES };
extern const char *const rp_pack_endings[RP_PACK_FILES];

/* What this version's notes start with. */
enum { RP_PACK_NOTE_START = 32 };
void rp_pack_note_start(char out[RP_PACK_NOTE_START]);

typedef struct {
    const uint8_t *weights;
    rp_digest content;
    rp_pack_map file; /* either this */
    uint8_t *memory;  /* or this */
    size_t memory_size;
} rp_pack;

rp_status rp_pack_open(const rp_checkpoint *checkpoint, const rp_binding *binding,
                       const rp_workers *workers, const rp_model_options *options, rp_pack *out,
                       rp_error *err);

static inline bool rp_pack_is_file(const rp_pack *pack) {
    return pack->file.map.size > 0;
}

/* Accepts a pack that is {0}. */
void rp_pack_close(rp_pack *pack);

#endif
