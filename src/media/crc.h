/* media/crc.h: the checksums of Ogg and FLAC, which start at 0 and take the highest bit first. */
#ifndef RP_MEDIA_CRC_H
#define RP_MEDIA_CRC_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint32_t sum, table[256];
} rp_crc;

/* A polynomial of fewer than 32 bits stands in the highest, as its sum does. */
static inline void rp_crc_begin(rp_crc *crc, uint32_t polynomial) {
    crc->sum = 0;
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t sum = byte << 24;
        for (int bit = 0; bit < 8; bit++) sum = sum << 1 ^ (sum >> 31 ? polynomial : 0);
        crc->table[byte] = sum;
    }
}

static inline void rp_crc_add(rp_crc *crc, const uint8_t *bytes, size_t size) {
    uint32_t sum = crc->sum;
    for (size_t i = 0; i < size; i++) sum = sum << 8 ^ crc->table[sum >> 24 ^ bytes[i]];
    crc->sum = sum;
}

#endif
