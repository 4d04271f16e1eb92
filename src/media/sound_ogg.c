/* The pages of an Ogg file. Its decoders take a truncated file for a shorter one, and libsndfile
 * reads only the first of several streams. */
#include <string.h>

#include "media/sound_readers.h"

enum { FLAGS_AT = 5, CHECKSUM_AT = 22, HEADER = 27, BEGINS = 2, ENDS = 4 };

/* 0 if the page is not all there. */
static size_t measure_page(const uint8_t *page, size_t left) {
    if (left < HEADER || left - HEADER < page[HEADER - 1]) return 0;
    size_t length = HEADER;
    for (int i = 0; i < page[HEADER - 1]; i++) length += 1U + page[HEADER + i];
    return length <= left ? length : 0;
}

static bool is_intact(const uint8_t *page, size_t length) {
    uint32_t sum = 0, stated = 0;
    for (size_t i = 0; i < length; i++) {
        if (i >= CHECKSUM_AT && i < CHECKSUM_AT + 4) {
            stated |= (uint32_t)page[i] << 8 * (i - CHECKSUM_AT);
        } else {
            sum ^= (uint32_t)page[i] << 24;
        }
        for (int bit = 0; bit < 8; bit++) sum = sum << 1 ^ (sum >> 31 ? 0x04C11DB7 : 0);
    }
    return sum == stated;
}

/* A decoder would pass over a damaged first page, and might then meet another encoding. */
static rp_status read_stream(const uint8_t *bytes, size_t size, rp_sound_sink *sink,
                             rp_error *err) {
    const size_t length = measure_page(bytes, size), packet = HEADER + bytes[HEADER - 1];
    if (!is_intact(bytes, length)) return rp_sound_damaged(err);
    const bool is_opus = length >= packet + 8 && memcmp(bytes + packet, "OpusHead", 8) == 0;
    return (is_opus ? rp_read_opus : rp_read_vorbis)(bytes, size, sink, err);
}

/* A stream need not mark its last page: recorders that are stopped do not. */
rp_status rp_read_ogg(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err) {
    size_t start = 0, at = 0;
    int flags = BEGINS; /* of the page before */
    while (at < size) {
        const uint8_t *page = bytes + at;
        if (memcmp(page, "OggS", size - at < 4 ? size - at : 4) != 0) {
            if (flags & ENDS) break;
            return rp_fail(err, RP_INVALID, "it is damaged at byte %zu", at);
        }
        const size_t length = measure_page(page, size - at);
        if (length == 0) return rp_sound_truncated(err);
        if (page[FLAGS_AT] & BEGINS && !(flags & BEGINS)) {
            RP_TRY(read_stream(bytes + start, at - start, sink, err));
            start = at;
        }
        flags = page[FLAGS_AT];
        at += length;
    }
    return read_stream(bytes + start, at - start, sink, err);
}
