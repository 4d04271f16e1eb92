#include "base/utf8.h"

#include <string.h>

size_t rp_utf8_decode(const char *text, size_t size, int32_t *code) {
    const uint8_t *bytes = (const uint8_t *)text;
    const uint8_t lead = bytes[0];
    *code = lead < 0x80 ? lead : RP_UTF8_INVALID;
    if (lead < 0xC2 || lead > 0xF4) return 1;

    const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    /* The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF. */
    int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    int32_t value = lead & (0x7F >> length);
    for (size_t i = 1; i < length; i++) {
        if (i == size) {
            *code = RP_UTF8_INCOMPLETE;
            return i;
        }
        if (bytes[i] < low || bytes[i] > high) return i;
        value = value << 6 | (bytes[i] & 0x3F);
        low = 0x80;
        high = 0xBF;
    }
    *code = value;
    return length;
}

size_t rp_utf8_encode(int32_t code, char out[4]) {
    if (code < 0x80) {
        out[0] = (char)code;
        return 1;
    }
    const size_t length = code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, code >>= 6) out[i] = (char)(0x80 | (code & 0x3F));
    out[0] = (char)(0xFF00 >> length | code);
    return length;
}

size_t rp_utf8_ascii_prefix(const char *text, size_t size) {
    size_t at = 0;
    for (uint64_t bytes; at + sizeof bytes <= size; at += sizeof bytes) {
        memcpy(&bytes, text + at, sizeof bytes);
        if (bytes & 0x8080808080808080U) break;
    }
    while (at < size && (uint8_t)text[at] < 0x80) at++;
    return at;
}

size_t rp_utf8_valid_prefix(const char *text, size_t size) {
    size_t at = 0;
    while (at < size) {
        int32_t code = 0;
        const size_t length = (uint8_t)text[at] < 0x80
                                  ? rp_utf8_ascii_prefix(text + at, size - at)
                                  : rp_utf8_decode(text + at, size - at, &code);
        if (code < 0) break;
        at += length;
    }
    return at;
}

void rp_utf8_repair(rp_buffer *out, const char *text, size_t size) {
    size_t at = 0;
    while (at < size) {
        size_t valid = rp_utf8_valid_prefix(text + at, size - at);
        rp_buffer_append(out, text + at, valid);
        at += valid;
        if (at == size) break;
        int32_t code;
        at += rp_utf8_decode(text + at, size - at, &code);
        rp_buffer_text(out, "\xEF\xBF\xBD");
    }
}

size_t rp_utf8_bom_size(const char *text, size_t size) {
    return size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}
