#include "tier/record.h"

#include <string.h>
#include <xxhash.h>

enum { CHECKSUM_AT = 16, NAME_AT = 32 };

static const uint8_t START[CHECKSUM_AT] = {
    'r', 'e', 'p', 'r', 'i', 's', 'e', 't', RP_RECORD_VERSION};

static XXH128_canonical_t checksum(const uint8_t *record, size_t size) {
    XXH128_canonical_t sum;
    XXH128_canonicalFromHash(&sum, XXH3_128bits(record + NAME_AT, sizeof(rp_digest) + size));
    return sum;
}

void rp_record_seal(void *record, const rp_digest *name, size_t size) {
    uint8_t *bytes = record;
    memcpy(bytes, START, sizeof START);
    memcpy(bytes + NAME_AT, name, sizeof *name);
    const XXH128_canonical_t sum = checksum(bytes, size);
    memcpy(bytes + CHECKSUM_AT, &sum, sizeof sum);
}

const void *rp_record_open(const void *record, size_t record_size, const rp_digest *name,
                           size_t size) {
    const uint8_t *bytes = record;
    if (record_size != RP_RECORD_HEADER + size || memcmp(bytes, START, sizeof START) != 0 ||
        memcmp(bytes + NAME_AT, name, sizeof *name) != 0) {
        return NULL;
    }
    const XXH128_canonical_t sum = checksum(bytes, size);
    return memcmp(bytes + CHECKSUM_AT, &sum, sizeof sum) == 0 ? bytes + RP_RECORD_HEADER : NULL;
}
