#include "tier/purge.h"

#include "base/alloc.h"
#include "base/log.h"
#include "tier/mark.h"
#include "tier/names.h"

typedef struct {
    const rp_digest *mark;
    _Atomic uint64_t *progress;
    bool saw_untagged, lacks_memory;
    rp_digest *marks; /* all that the store holds */
    size_t n_marks, capacity;
} purging;

static bool is_owned(void *context, const rp_stored *item) {
    purging *p = context;
    atomic_fetch_add(p->progress, 1);
    if (!item) return false;
    if (!item->is_mark) {
        p->saw_untagged |= !rp_name_is_tagged(&item->name);
        return rp_name_is_tagged_for(&item->name, p->mark);
    }
    if (rp_grow(&p->marks, &p->capacity, p->n_marks + 1, sizeof *p->marks)) {
        p->marks[p->n_marks++] = item->name;
    } else {
        p->lacks_memory = true;
    }
    return false;
}

static bool is_untagged(void *context, const rp_stored *item) {
    const purging *p = context;
    atomic_fetch_add(p->progress, 1);
    return item && !item->is_mark && !rp_name_is_tagged(&item->name);
}

static rp_status purge_untagged(rp_storage *store, purging *p, rp_error *err) {
    if (p->lacks_memory) return rp_no_memory(err);
    for (size_t i = 0; i < p->n_marks; i++) {
        rp_mark other;
        RP_TRY(rp_mark_read(store, &p->marks[i], &other, err));
        atomic_fetch_add(p->progress, 1);
        if (!other.is_whole || rp_name_is_tagged(&other.generation)) continue;
        rp_log(RP_LOG_WARNING,
               "%s has pages from reprise 0.1.0 that may be another key's, so the flush only hides "
               "its share of them; to delete them, flush every key or run `reprise cache clear`",
               store->place);
        return RP_OK;
    }
    return store->kind->sweep(store, is_untagged, p, err);
}

rp_status rp_purge(rp_storage *store, const rp_digest *mark, _Atomic uint64_t *progress,
                   rp_error *err) {
    purging p = {.mark = mark, .progress = progress};
    rp_status status = store->kind->sweep(store, is_owned, &p, err);
    if (status == RP_OK && p.saw_untagged) status = purge_untagged(store, &p, err);
    rp_free(p.marks);
    return status;
}
