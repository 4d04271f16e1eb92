#include "media/mp3_frames.h"

enum { MPEG_2_5, NO_VERSION, MPEG_2, MPEG_1 };
enum { ENOUGH_FRAMES = 4 }; /* other data have that many at about one place in 2^60 */

typedef struct {
    int version, layer, bit_rate_index, rate_index, padding;
} header;

static header read_header(const uint8_t *at) {
    return (header){at[1] >> 3 & 3, 4 - (at[1] >> 1 & 3), at[2] >> 4, at[2] >> 2 & 3,
                    at[2] >> 1 & 1};
}

bool rp_is_mp3_frame(rp_bytes bytes) {
    if (bytes.size < 3 || bytes.data[0] != 0xFF || bytes.data[1] < 0xE0) return false;
    const header h = read_header(bytes.data);
    /* Layer I is left out: its header looks like the start of a text in UTF-16. */
    return h.version != NO_VERSION && (h.layer == 2 || h.layer == 3) && h.bit_rate_index < 15 &&
           h.rate_index < 3;
}

/* 0 if it states no bit rate. */
static size_t measure_frame(header h) {
    static const int16_t kilobits[][15] = {
        {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
        {0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384},
        {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320},
    };
    static const int rates[] = {44100, 48000, 32000};
    const int bit_rate = 1000 * kilobits[h.version == MPEG_1 ? h.layer - 1 : 0][h.bit_rate_index];
    const int rate = rates[h.rate_index] / (h.version == MPEG_1 ? 1 : h.version == MPEG_2 ? 2 : 4);
    const int n_samples = h.layer == 3 && h.version != MPEG_1 ? 576 : 1152;
    const int size = n_samples / 8 * bit_rate / rate + h.padding;
    return bit_rate ? (size_t)size : 0;
}

static bool starts_run(rp_bytes bytes) {
    if (!rp_is_mp3_frame(bytes)) return false;
    const header first = read_header(bytes.data);
    for (int i = 0; i < ENOUGH_FRAMES; i++) {
        if (!rp_is_mp3_frame(bytes)) return false;
        const header h = read_header(bytes.data);
        const size_t size = measure_frame(h);
        if (size == 0 || h.version != first.version || h.layer != first.layer ||
            h.rate_index != first.rate_index) {
            return false;
        }
        bytes = rp_bytes_after(bytes, size);
    }
    return true;
}

bool rp_find_mp3_frames(rp_bytes *bytes, size_t reach) {
    for (size_t at = 0; at < reach && at < bytes->size; at++) {
        if (!starts_run(rp_bytes_after(*bytes, at))) continue;
        *bytes = rp_bytes_after(*bytes, at);
        return true;
    }
    return false;
}
