/* MP3, with libmpg123. Through libsndfile it would print its warnings, choose its arithmetic by the
 * CPU, and stop at a guessed length. */
#include <mpg123.h>
#include <pthread.h>

#include "media/mp3_frames.h"
#include "media/sound_readers.h"

enum { FEED_BYTES = 16384 };

static void start_library(void) {
    mpg123_init();
}

static mpg123_handle *open_decoder(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    mpg123_handle *decoder = mpg123_new("generic", NULL);
    if (!decoder) decoder = mpg123_new(NULL, NULL); /* a build with one decoder only */
    if (!decoder) return NULL;
    mpg123_param(decoder, MPG123_FLAGS,
                 MPG123_QUIET | MPG123_GAPLESS | MPG123_FORCE_FLOAT | MPG123_SKIP_ID3V2, 0);
    mpg123_param(decoder, MPG123_RESYNC_LIMIT, -1, 0);
    if (mpg123_open_feed(decoder) == MPG123_OK) return decoder;
    mpg123_delete(decoder);
    return NULL;
}

typedef struct {
    mpg123_handle *decoder;
    rp_sound_sink *sink;
    int n_channels;
    int64_t n_stated, n_read; /* frames of samples */
    size_t end;               /* of the last whole MP3 frame, in bytes */
} reading;

static rp_status begin_part(reading *r, rp_error *err) {
    const bool is_first = r->n_channels == 0;
    long rate = 0;
    int encoding = 0;
    mpg123_getformat(r->decoder, &rate, &r->n_channels, &encoding);
    if (encoding != MPG123_ENC_FLOAT_32) {
        return rp_fail(err, RP_UNSUPPORTED, "this system's libmpg123 gives no floats");
    }
    /* As the decoder is not told the file's size, only an encoder's header gives it a length. */
    const int64_t length = is_first ? mpg123_length(r->decoder) : 0;
    if (length > 0) r->n_stated = length;
    return rp_sound_sink_begin(r->sink, rate, r->n_channels, length > 0 ? length : 0, err);
}

/* Decodes all that has been fed. */
static rp_status drain(reading *r, rp_error *err) {
    for (;;) {
        unsigned char *audio = NULL;
        size_t size = 0;
        const int result = mpg123_decode_frame(r->decoder, NULL, &audio, &size);
        if (result == MPG123_NEED_MORE || result == MPG123_DONE) return RP_OK;
        if (result == MPG123_NEW_FORMAT) {
            RP_TRY(begin_part(r, err));
            continue;
        }
        struct mpg123_frameinfo frame;
        if (result != MPG123_OK || !r->n_channels || mpg123_info(r->decoder, &frame) != MPG123_OK) {
            return rp_fail(err, RP_INVALID, "it is damaged (%s)", mpg123_strerror(r->decoder));
        }
        r->end = (size_t)mpg123_framepos(r->decoder) + (size_t)frame.framesize;
        const size_t n_frames = size / sizeof(float) / (size_t)r->n_channels;
        RP_TRY(rp_sound_sink_add(r->sink, (float *)(void *)audio, n_frames, err));
        r->n_read += (int64_t)n_frames;
    }
}

static rp_status read_all(reading *r, const uint8_t *bytes, size_t size, rp_error *err) {
    for (size_t at = 0; at < size; at += FEED_BYTES) {
        const size_t count = size - at < FEED_BYTES ? size - at : FEED_BYTES;
        if (mpg123_feed(r->decoder, bytes + at, count) != MPG123_OK) return rp_no_memory(err);
        RP_TRY(drain(r, err));
    }
    if (r->n_read == 0) return rp_fail(err, RP_INVALID, "it is truncated, or has no samples");
    /* Encoders differ on whether they count the frame that holds their header. */
    const int64_t slack = mpg123_spf(r->decoder);
    if (r->n_read >= r->n_stated && r->n_stated > slack) return RP_OK;
    const bool ends_in_frame = rp_is_mp3_frame(rp_bytes_after((rp_bytes){bytes, size}, r->end));
    return ends_in_frame || r->n_read + slack < r->n_stated ? rp_sound_truncated(err) : RP_OK;
}

rp_status rp_read_mp3(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err) {
    reading r = {.decoder = open_decoder(), .sink = sink};
    if (!r.decoder) return rp_no_memory(err);
    const rp_status status = read_all(&r, bytes, size, err);
    mpg123_delete(r.decoder);
    return status;
}
