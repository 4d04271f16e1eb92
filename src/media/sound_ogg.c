/* The pages of an Ogg file. Its decoders take a truncated or damaged file for a shorter one, and
 * libsndfile reads only the first of several streams. */
#include <string.h>

#include "base/buffer.h"
#include "media/bytes.h"
#include "media/crc.h"
#include "media/sound_readers.h"

enum { FLAGS_AT = 5, CHECKSUM_AT = 22, HEADER = 27, BEGINS = 2, ENDS = 4 };

/* 0 if the page is not all there. */
static size_t measure_page(const uint8_t *page, size_t left) {
    if (left < HEADER || left - HEADER < page[HEADER - 1]) return 0;
    size_t length = HEADER;
    for (int i = 0; i < page[HEADER - 1]; i++) length += 1U + page[HEADER + i];
    return length <= left ? length : 0;
}

static bool is_intact(rp_crc *crc, const uint8_t *page, size_t length) {
    static const uint8_t zeros[4];
    crc->sum = 0;
    rp_crc_add(crc, page, CHECKSUM_AT);
    rp_crc_add(crc, zeros, sizeof zeros);
    rp_crc_add(crc, page + CHECKSUM_AT + sizeof zeros, length - CHECKSUM_AT - sizeof zeros);
    return crc->sum == rp_bytes_number(page + CHECKSUM_AT, 4, false);
}

static rp_bytes contents_of(rp_bytes pages) {
    const rp_bytes page = {pages.data, measure_page(pages.data, pages.size)};
    return rp_bytes_after(page, HEADER + page.data[HEADER - 1]);
}

/* After a few bytes, the contents of the pages are a plain FLAC file. */
static rp_status read_flac(rp_bytes pages, size_t skipped, rp_sound_sink *sink, rp_error *err) {
    rp_buffer file = {0};
    for (; pages.size > 0; pages = rp_bytes_after(pages, measure_page(pages.data, pages.size))) {
        const rp_bytes contents = contents_of(pages);
        rp_buffer_append(&file, contents.data, contents.size);
    }
    const rp_status status = file.failed ? rp_no_memory(err)
                                         : rp_read_flac((const uint8_t *)file.data + skipped,
                                                        file.size - skipped, sink, err);
    rp_buffer_free(&file);
    return status;
}

static rp_status read_stream(const uint8_t *bytes, size_t size, rp_sound_sink *sink,
                             rp_error *err) {
    static const rp_signature opus = RP_SIGNATURE(0, "OpusHead"), flac = RP_SIGNATURE(9, "fLaC");
    const rp_bytes pages = {bytes, size}, first = contents_of(pages);
    if (rp_bytes_have(first, flac)) return read_flac(pages, flac.offset, sink, err);
    return (rp_bytes_have(first, opus) ? rp_read_opus : rp_read_vorbis)(bytes, size, sink, err);
}

static rp_status damaged_at(size_t offset, rp_error *err) {
    return rp_fail(err, RP_INVALID, "it is damaged at byte %zu", offset);
}

/* A stream need not mark its last page: recorders that are stopped do not. */
rp_status rp_read_ogg(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err) {
    size_t start = 0, at = 0;
    int flags = BEGINS; /* of the page before */
    rp_crc crc;
    rp_crc_begin(&crc, 0x04C11DB7);
    while (at < size) {
        const uint8_t *page = bytes + at;
        if (memcmp(page, "OggS", size - at < 4 ? size - at : 4) != 0) {
            if (flags & ENDS) break;
            return damaged_at(at, err);
        }
        const size_t length = measure_page(page, size - at);
        if (length == 0) return rp_sound_truncated(err);
        if (!is_intact(&crc, page, length)) return damaged_at(at, err);
        if (page[FLAGS_AT] & BEGINS && !(flags & BEGINS)) {
            RP_TRY(read_stream(bytes + start, at - start, sink, err));
            start = at;
        }
        flags = page[FLAGS_AT];
        at += length;
    }
    return read_stream(bytes + start, at - start, sink, err);
}
