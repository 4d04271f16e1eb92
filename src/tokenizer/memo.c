#include "tokenizer/memo.h"

#include <pthread.h>
#include <string.h>

#include "base/alloc.h"

/* A name can be in this many entries. */
enum { WAYS = 8 };

typedef struct {
    rp_digest name, key;
    int32_t *ids; /* NULL in a free entry */
    size_t count;
    uint64_t used_at;
} entry;

struct rp_memo {
    uint64_t secret; /* so that nobody can tell which entries another's text would push out */
    pthread_mutex_t lock;
    uint64_t clock;
    entry entries[RP_MEMO_ENTRIES];
};

rp_status rp_memo_create(rp_memo **out, rp_error *err) {
    *out = rp_alloc(1, sizeof **out);
    if (!*out) return rp_no_memory(err);
    (*out)->secret = rp_random();
    pthread_mutex_init(&(*out)->lock, NULL);
    return RP_OK;
}

void rp_memo_free(rp_memo **memo) {
    if (!*memo) return;
    for (size_t i = 0; i < RP_MEMO_ENTRIES; i++) rp_free((*memo)->entries[i].ids);
    pthread_mutex_destroy(&(*memo)->lock);
    rp_free(*memo);
    *memo = NULL;
}

bool rp_memo_name(const rp_memo *memo, const rp_text_owner *owner, const void *bytes, size_t size,
                  rp_digest *out) {
    rp_hash hash;
    rp_hash_begin(&hash);
    rp_hash_number(&hash, memo->secret);
    rp_hash_bytes(&hash, owner, sizeof *owner);
    rp_hash_bytes(&hash, bytes, size);
    return rp_hash_end(&hash, out, NULL) == RP_OK;
}

static bool holds(const entry *candidate, const rp_digest *name) {
    return candidate->ids && memcmp(&candidate->name, name, sizeof *name) == 0;
}

/* The name's entry, or else the one that it should take. */
static entry *entry_for(rp_memo *memo, const rp_digest *name) {
    const size_t set = ((size_t)name->bytes[0] << 8 | name->bytes[1]) % (RP_MEMO_ENTRIES / WAYS);
    entry *ways = memo->entries + set * WAYS, *oldest = ways;
    for (size_t i = 0; i < WAYS; i++) {
        if (holds(&ways[i], name)) return &ways[i];
        if (ways[i].used_at < oldest->used_at) oldest = &ways[i];
    }
    return oldest;
}

bool rp_memo_recall(rp_memo *memo, const rp_digest *name, rp_tokens *out) {
    pthread_mutex_lock(&memo->lock);
    entry *found = entry_for(memo, name);
    const bool is_known = holds(found, name);
    if (is_known) {
        found->used_at = ++memo->clock;
        rp_tokens_append(out, found->ids, found->count);
    }
    pthread_mutex_unlock(&memo->lock);
    return is_known;
}

void rp_memo_keep(rp_memo *memo, const rp_text_owner *owner, const rp_digest *name,
                  const int32_t *ids, size_t count) {
    rp_meter *meter = rp_meter_use(NULL); /* the memo has a bound of its own */
    int32_t *copy = rp_alloc(count, sizeof *copy);
    if (copy) {
        memcpy(copy, ids, count * sizeof *copy);
        pthread_mutex_lock(&memo->lock);
        entry *place = entry_for(memo, name);
        rp_free(place->ids);
        *place = (entry){*name, owner->key, copy, count, ++memo->clock};
        pthread_mutex_unlock(&memo->lock);
    }
    rp_meter_use(meter);
}

size_t rp_memo_forget(rp_memo *memo, const rp_digest *key) {
    size_t count = 0;
    pthread_mutex_lock(&memo->lock);
    for (entry *at = memo->entries; at < memo->entries + RP_MEMO_ENTRIES; at++) {
        if (!at->ids || !rp_digest_equal(&at->key, key)) continue;
        count += at->count;
        rp_free(at->ids);
        *at = (entry){0};
    }
    pthread_mutex_unlock(&memo->lock);
    return count;
}
