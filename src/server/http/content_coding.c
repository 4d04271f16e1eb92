#include "server/http/content_coding.h"

#include <strings.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/alloc.h"

enum {
    BLOCK_BYTES = 32 << 10,
    GZIP_WRAPPER = 16,    /* added to zlib's window bits */
    ZSTD_WINDOW_LOG = 23, /* 8 MiB, the most that RFC 9659 allows in HTTP */
};

rp_content_coding rp_coding_find(const char *name) {
    static const struct {
        const char *name;
        rp_content_coding coding;
    } codings[] = {{"", RP_CODING_NONE},
                   {"identity", RP_CODING_NONE},
                   {"gzip", RP_CODING_GZIP},
                   {"x-gzip", RP_CODING_GZIP},
                   {"zstd", RP_CODING_ZSTD}};
    for (size_t i = 0; i < RP_COUNT(codings); i++) {
        if (strcasecmp(name, codings[i].name) == 0) return codings[i].coding;
    }
    return RP_CODING_UNKNOWN;
}

static rp_status damaged(const char *coding, const char *reason, rp_error *err) {
    return rp_fail(err, RP_INVALID, "the body is not the %s data that Content-Encoding names: %s",
                   coding, reason);
}

/* A file may hold several members, one after the other. */
static rp_status inflate_all(z_stream *stream, size_t limit, rp_buffer *out, rp_error *err) {
    unsigned char block[BLOCK_BYTES];
    while (out->size <= limit) {
        stream->next_out = block;
        stream->avail_out = sizeof block;
        const int code = inflate(stream, Z_NO_FLUSH);
        rp_buffer_append_within(out, block, sizeof block - stream->avail_out, limit + sizeof block);
        if (code == Z_MEM_ERROR || out->failed) return rp_no_memory(err);
        if (code == Z_STREAM_END && stream->avail_in == 0) break;
        if (code == Z_STREAM_END) {
            inflateReset(stream);
        } else if (code != Z_OK) {
            return damaged("gzip", stream->msg ? stream->msg : "it ends too early", err);
        }
    }
    return RP_OK;
}

static rp_status decode_gzip(const rp_buffer *in, size_t limit, rp_buffer *out, rp_error *err) {
    z_stream stream = {.next_in = (unsigned char *)in->data, .avail_in = (unsigned)in->size};
    if (inflateInit2(&stream, MAX_WBITS + GZIP_WRAPPER) != Z_OK) return rp_no_memory(err);
    const rp_status status = inflate_all(&stream, limit, out, err);
    inflateEnd(&stream);
    return status;
}

static rp_status zstd_failure(size_t code, rp_error *err) {
    switch (ZSTD_getErrorCode(code)) {
    case ZSTD_error_memory_allocation: return rp_no_memory(err);
    case ZSTD_error_frameParameter_windowTooLarge:
        return rp_fail(err, RP_INVALID,
                       "the body's zstd window is larger than the limit of %d MiB; compress it at "
                       "level 19 or below, and without --long",
                       1 << (ZSTD_WINDOW_LOG - 20));
    default: return damaged("zstd", ZSTD_getErrorName(code), err);
    }
}

/* The library allocates its window once it has read a frame's header. *metered follows that. */
static rp_status decompress_all(ZSTD_DCtx *context, ZSTD_inBuffer in, size_t limit, rp_buffer *out,
                                size_t *metered, rp_error *err) {
    char block[BLOCK_BYTES];
    while (out->size <= limit) {
        ZSTD_outBuffer made = {block, sizeof block, 0};
        const size_t code = ZSTD_decompressStream(context, &made, &in);
        if (ZSTD_isError(code)) return zstd_failure(code, err);
        const size_t held = ZSTD_sizeof_DCtx(context);
        if (held > *metered) {
            if (!rp_meter_add(held - *metered)) return rp_no_memory(err);
            *metered = held;
        }
        rp_buffer_append_within(out, block, made.pos, limit + sizeof block);
        if (out->failed) return rp_no_memory(err);
        if (in.pos < in.size) continue;
        if (code == 0) break; /* the last frame is complete */
        if (made.pos < made.size) return damaged("zstd", "it ends too early", err);
    }
    return RP_OK;
}

static rp_status decode_zstd(const rp_buffer *in, size_t limit, rp_buffer *out, rp_error *err) {
    ZSTD_DCtx *context = ZSTD_createDCtx();
    if (!context) return rp_no_memory(err);
    ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG);
    size_t metered = 0;
    const ZSTD_inBuffer input = {rp_buffer_string(in), in->size, 0};
    const rp_status status = decompress_all(context, input, limit, out, &metered, err);
    ZSTD_freeDCtx(context);
    rp_meter_remove(metered);
    return status;
}

rp_status rp_coding_decode(rp_content_coding coding, const rp_buffer *in, size_t limit,
                           rp_buffer *out, rp_error *err) {
    return coding == RP_CODING_GZIP ? decode_gzip(in, limit, out, err)
                                    : decode_zstd(in, limit, out, err);
}
