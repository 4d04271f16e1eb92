#include "tier/names.h"

#include <string.h>

#include "tier/record.h"

enum { STRETCH_ROUNDS = 50000, OWNER_SIZE = 8 };

static const uint8_t TAG_START[4] = {0x7A, 0x99, 0xED, 0x01};

/* Each kind of name begins with its own number, so no two kinds can meet. */
typedef enum { MARK, ROOT, LINK, PAGE, STATE, SPLIT_ROOT } name_kind;

static rp_status join(name_kind kind, const rp_digest *first, const void *rest, size_t size,
                      rp_digest *out) {
    rp_hash hash;
    rp_hash_begin(&hash);
    rp_hash_number(&hash, (uint64_t)RP_RECORD_VERSION << 8 | kind);
    rp_hash_bytes(&hash, first, sizeof *first);
    rp_hash_bytes(&hash, rest, size);
    return rp_hash_end(&hash, out, NULL);
}

rp_status rp_name_secret(const rp_digest *api_key, rp_digest *out) {
    *out = (rp_digest){{0}};
    if (rp_digest_equal(api_key, out)) return RP_OK;
    return rp_digest_stretch(api_key, "reprise tiers", STRETCH_ROUNDS, out, NULL);
}

rp_status rp_name_mark(const rp_digest *secret, rp_digest *out) {
    return join(MARK, secret, NULL, 0, out);
}

rp_status rp_name_root(const rp_digest *fingerprint, const rp_digest *secret, const rp_digest *salt,
                       rp_digest *out) {
    const rp_digest tenant[] = {*secret, *salt};
    return join(ROOT, fingerprint, tenant, sizeof tenant, out);
}

rp_status rp_name_split_root(const rp_digest *root, uint64_t page_size, rp_digest *out) {
    return join(SPLIT_ROOT, root, &page_size, sizeof page_size, out);
}

rp_status rp_name_link(const rp_digest *previous, const int32_t *tokens, int32_t count,
                       rp_digest *out) {
    return join(LINK, previous, tokens, (size_t)count * sizeof *tokens, out);
}

rp_status rp_name_state(const rp_digest *key, int32_t part, rp_digest *out) {
    return join(STATE, key, &part, sizeof part, out);
}

rp_digest rp_name_draw_generation(void) {
    const uint64_t drawn[] = {rp_random(), rp_random(), rp_random(), rp_random()};
    rp_digest generation;
    memcpy(generation.bytes, drawn, sizeof generation.bytes);
    memcpy(generation.bytes, TAG_START, sizeof TAG_START);
    return generation;
}

rp_status rp_name_page(const rp_digest *mark, const rp_digest *generation, const rp_digest *key,
                       rp_digest *out) {
    RP_TRY(join(PAGE, generation, key, sizeof *key, out));
    if (mark) {
        memcpy(out->bytes, TAG_START, sizeof TAG_START);
        memcpy(out->bytes + sizeof TAG_START, mark->bytes, OWNER_SIZE);
    }
    return RP_OK;
}

bool rp_name_is_tagged(const rp_digest *name) {
    return memcmp(name->bytes, TAG_START, sizeof TAG_START) == 0;
}

bool rp_name_is_tagged_for(const rp_digest *page, const rp_digest *mark) {
    return rp_name_is_tagged(page) &&
           memcmp(page->bytes + sizeof TAG_START, mark->bytes, OWNER_SIZE) == 0;
}
