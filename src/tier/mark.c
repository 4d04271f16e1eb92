#include "tier/mark.h"

#include <string.h>

#include "tier/names.h"
#include "tier/record.h"

enum { RECORD_SIZE = RP_RECORD_HEADER + sizeof(rp_digest) };

typedef struct {
    const rp_digest *name;
    rp_mark *mark;
} reading;

static bool take_mark(void *context, size_t index, const void *bytes, size_t size) {
    (void)index;
    const reading *r = context;
    const void *contents = bytes ? rp_record_open(bytes, size, r->name, sizeof(rp_digest)) : NULL;
    r->mark->found = bytes != NULL;
    r->mark->is_whole = contents != NULL;
    if (contents) memcpy(&r->mark->generation, contents, sizeof(rp_digest));
    return true;
}

rp_status rp_mark_read(rp_storage *store, const rp_digest *name, rp_mark *out, rp_error *err) {
    *out = (rp_mark){0};
    return store->kind->get(store, &(rp_stored){*name, true, 0}, 1, RECORD_SIZE, take_mark,
                            &(reading){name, out}, err);
}

/* A new mark is read back, since another process may have been first. */
rp_status rp_mark_find_generation(rp_storage *store, const rp_stored *item, rp_digest *out,
                                  rp_error *err) {
    rp_mark mark;
    RP_TRY(rp_mark_read(store, &item->name, &mark, err));
    if (!mark.is_whole) {
        uint8_t record[RECORD_SIZE];
        const rp_digest drawn = rp_name_draw_generation();
        memcpy(record + RP_RECORD_HEADER, &drawn, sizeof drawn);
        rp_record_seal(record, &item->name, sizeof drawn);
        if (mark.found) RP_TRY(store->kind->remove(store, item, err));
        RP_TRY(store->kind->add(store, item, record, sizeof record, err));
        RP_TRY(rp_mark_read(store, &item->name, &mark, err));
    }
    if (!mark.is_whole) return rp_fail(err, RP_BUSY, "%s does not keep what it gets", store->place);
    *out = mark.generation;
    return store->kind->touch(store, item, 1, &mark.found, err);
}
