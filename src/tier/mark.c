#include "tier/mark.h"

#include <string.h>

#include "tier/names.h"

void rp_mark_seal(const rp_digest *name, const rp_digest *generation, uint8_t out[RP_MARK_SIZE]) {
    memcpy(out + RP_RECORD_HEADER, generation, sizeof *generation);
    rp_record_seal(out, name, sizeof *generation);
}

bool rp_mark_open(const rp_digest *name, const void *bytes, size_t size, rp_digest *generation) {
    const void *contents = rp_record_open(bytes, size, name, sizeof *generation);
    if (contents) memcpy(generation, contents, sizeof *generation);
    return contents != NULL;
}

typedef struct {
    const rp_digest *name;
    rp_mark *mark;
} reading;

static bool take_mark(void *context, size_t index, const void *bytes, size_t size) {
    (void)index;
    const reading *r = context;
    r->mark->found = bytes != NULL;
    r->mark->is_whole = bytes && rp_mark_open(r->name, bytes, size, &r->mark->generation);
    return true;
}

rp_status rp_mark_read(rp_storage *store, const rp_digest *name, rp_mark *out, rp_error *err) {
    *out = (rp_mark){0};
    return store->kind->get(store, &(rp_stored){*name, true, 0}, 1, RP_MARK_SIZE, take_mark,
                            &(reading){name, out}, err);
}

/* A new mark is read back, since another process may have been first. */
rp_status rp_mark_find_generation(rp_storage *store, const rp_stored *item, rp_digest *out,
                                  rp_error *err) {
    rp_mark mark;
    RP_TRY(rp_mark_read(store, &item->name, &mark, err));
    if (!mark.is_whole) {
        uint8_t record[RP_MARK_SIZE];
        const rp_digest drawn = rp_name_draw_generation();
        rp_mark_seal(&item->name, &drawn, record);
        if (mark.found) RP_TRY(store->kind->remove(store, item, err));
        RP_TRY(store->kind->add(store, item, record, sizeof record, err));
        RP_TRY(rp_mark_read(store, &item->name, &mark, err));
    }
    if (!mark.is_whole) return rp_fail(err, RP_BUSY, "%s does not keep what it gets", store->place);
    *out = mark.generation;
    return store->kind->touch(store, item, 1, &mark.found, err);
}
