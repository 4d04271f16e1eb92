/* An Ogg file, cut into its streams with libogg. The decoders take a truncated or damaged file for
 * a shorter one, and libsndfile reads only the first of several streams. */
#include <ogg/ogg.h>

#include "base/buffer.h"
#include "media/bytes.h"
#include "media/sound_readers.h"

enum { FEED_BYTES = 1 << 16 };

static const rp_signature OPUS = RP_SIGNATURE(0, "OpusHead"), FLAC = RP_SIGNATURE(9, "fLaC");

typedef struct {
    rp_bytes file;
    size_t n_fed; /* bytes that libogg has been given */
    ogg_sync_state sync;

    /* The stream at hand. */
    size_t begin;
    bool is_opus, is_flac;
    rp_buffer contents; /* of FLAC's pages, which after a few bytes are a plain FLAC file */
} reader;

static rp_status read_stream(reader *r, size_t end, rp_sound_sink *sink, rp_error *err) {
    if (r->contents.failed) return rp_no_memory(err);
    if (r->is_flac) {
        return rp_read_flac((const uint8_t *)r->contents.data + FLAC.offset,
                            r->contents.size - FLAC.offset, sink, err);
    }
    return (r->is_opus ? rp_read_opus : rp_read_vorbis)(r->file.data + r->begin, end - r->begin,
                                                        sink, err);
}

static rp_status next_page(reader *r, size_t at, ogg_page *page, rp_error *err) {
    long size;
    while ((size = ogg_sync_pageseek(&r->sync, page)) == 0) {
        if (r->n_fed == r->file.size) return rp_sound_truncated(err);
        char *room = ogg_sync_buffer(&r->sync, FEED_BYTES);
        if (!room) return rp_no_memory(err);
        ogg_sync_wrote(&r->sync, (long)rp_bytes_read(r->file, &r->n_fed, room, FEED_BYTES));
    }
    return size > 0 ? RP_OK : rp_fail(err, RP_INVALID, "it is damaged at byte %zu", at);
}

static rp_status read_pages(reader *r, rp_sound_sink *sink, rp_error *err) {
    size_t at = 0;
    /* A stream need not mark its last page: recorders that are stopped do not. */
    for (bool began = true, ended = false; at < r->file.size;) {
        const size_t left = r->file.size - at;
        if (ended && memcmp(r->file.data + at, "OggS", left < 4 ? left : 4) != 0) break; /* a tag */
        ogg_page page;
        RP_TRY(next_page(r, at, &page, err));
        const rp_bytes body = {page.body, (size_t)page.body_len};
        if (at == 0 || (ogg_page_bos(&page) && !began)) {
            if (at > 0) RP_TRY(read_stream(r, at, sink, err));
            r->begin = at;
            r->is_opus = rp_bytes_have(body, OPUS);
            r->is_flac = rp_bytes_have(body, FLAC);
            rp_buffer_truncate(&r->contents, 0);
        }
        if (r->is_flac) rp_buffer_append(&r->contents, body.data, body.size);
        began = ogg_page_bos(&page);
        ended = ogg_page_eos(&page);
        at += (size_t)page.header_len + body.size;
    }
    return read_stream(r, at, sink, err);
}

rp_status rp_read_ogg(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err) {
    reader r = {.file = {bytes, size}};
    ogg_sync_init(&r.sync);
    const rp_status status = read_pages(&r, sink, err);
    ogg_sync_clear(&r.sync);
    rp_buffer_free(&r.contents);
    return status;
}
