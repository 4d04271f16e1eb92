#include "base/base64.h"

#include <string.h>

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void rp_base64_encode(const void *bytes, size_t size, rp_buffer *out) {
    const uint8_t *from = bytes;
    char *to = rp_buffer_extend(out, (size + 2) / 3 * 4);
    for (size_t at = 0; to && at < size; at += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++) group = group << 8 | (at + i < size ? from[at + i] : 0U);
        for (size_t i = 0; i < 4; i++) {
            *to++ = (char)(at + i <= size ? digits[group >> (18 - 6 * i) & 63] : '=');
        }
    }
}

/* What a byte is, if not a digit's value. */
enum { SPACE = 64, PADDING, FOREIGN };

static void fill_values(uint8_t values[256]) {
    memset(values, FOREIGN, 256);
    for (uint8_t i = 0; i < 64; i++) values[(uint8_t)digits[i]] = i;
    values['-'] = 62;
    values['_'] = 63;
    values['='] = PADDING;
    values[' '] = values['\t'] = values['\r'] = values['\n'] = SPACE;
}

/* Whole groups of four digits, for as long as they last. Returns how many there were. */
static size_t decode_groups(const uint8_t *values, const uint8_t *from, size_t most, uint8_t *to) {
    size_t count = 0;
    for (; count < most; count++, from += 4, to += 3) {
        const uint32_t a = values[from[0]], b = values[from[1]];
        const uint32_t c = values[from[2]], d = values[from[3]];
        if ((a | b | c | d) >= SPACE) break;
        const uint32_t group = a << 18 | b << 12 | c << 6 | d;
        to[0] = (uint8_t)(group >> 16);
        to[1] = (uint8_t)(group >> 8);
        to[2] = (uint8_t)group;
    }
    return count;
}

rp_status rp_base64_decode(const char *text, size_t size, rp_buffer *out, rp_error *err) {
    const uint8_t *from = (const uint8_t *)text;
    const size_t start = out->size;
    uint8_t *to = (uint8_t *)rp_buffer_extend(out, size / 4 * 3 + 3), values[256];
    if (!to) return rp_no_memory(err);
    fill_values(values);
    size_t at = 0, written = 0;
    uint32_t bits = 0, n_bits = 0;
    for (bool has_ended = false; at < size; at++) {
        if (n_bits == 0 && !has_ended) {
            const size_t count = decode_groups(values, from + at, (size - at) / 4, to + written);
            written += 3 * count;
            at += 4 * count;
            if (at == size) break;
        }
        const uint8_t value = values[from[at]];
        has_ended |= value == PADDING;
        if (value == SPACE || value == PADDING) continue;
        if (value == FOREIGN || has_ended) break;
        bits = (bits & 0xFF) << 6 | value;
        n_bits += 6;
        if (n_bits < 8) continue;
        n_bits -= 8;
        to[written++] = (uint8_t)(bits >> n_bits);
    }
    const bool is_whole = at == size && n_bits < 6;
    rp_buffer_truncate(out, is_whole ? start + written : start);
    if (is_whole) return RP_OK;
    if (at < size) return rp_fail(err, RP_INVALID, "the base64 is invalid at byte %zu", at);
    return rp_fail(err, RP_INVALID, "the base64 is cut short");
}
