#include "media/png_text.h"

#include <ctype.h>
#include <zlib.h>

#include "base/alloc.h"

/* The rest of a longer text is not read. Pillow refuses a file that has one. */
enum { LONGEST_TEXT = 1 << 20 };

void rp_png_texts_add(rp_png_texts *texts, const uint8_t *type, rp_bytes contents) {
    static const rp_signature exif = RP_SIGNATURE(0, "Raw profile type exif\0"),
                              xmp = RP_SIGNATURE(0, "XML:com.adobe.xmp\0");
    if (memcmp(type, "tEXt", 4) != 0 && memcmp(type, "zTXt", 4) != 0 &&
        memcmp(type, "iTXt", 4) != 0) {
        return;
    }
    if (rp_bytes_have(contents, exif)) {
        texts->exif = (rp_png_text){type, rp_bytes_after(contents, exif.size)};
    } else if (rp_bytes_have(contents, xmp)) {
        texts->xmp = (rp_png_text){type, rp_bytes_after(contents, xmp.size)};
    }
}

static rp_bytes skip_past(rp_bytes bytes, uint8_t end) {
    const uint8_t *found = bytes.size ? memchr(bytes.data, end, bytes.size) : NULL;
    return rp_bytes_after(bytes, found ? (size_t)(found + 1 - bytes.data) : bytes.size);
}

/* `room` has LONGEST_TEXT bytes. A text that is damaged ends early. */
static rp_bytes read_text(rp_png_text chunk, uint8_t *room) {
    if (!chunk.type || chunk.type[0] == 't') return chunk.contents;
    rp_bytes text = rp_bytes_after(chunk.contents, 1);
    if (chunk.type[0] == 'i') {
        /* Whether it is compressed, the method, a language, and the keyword in that language. */
        text = skip_past(skip_past(rp_bytes_after(text, 1), '\0'), '\0');
        if (text.size == 0 || chunk.contents.data[0] == 0) return text;
    }
    uLongf size = LONGEST_TEXT;
    uncompress(room, &size, text.data, text.size);
    return (rp_bytes){room, size};
}

/* A profile is an empty line, its name, its size, and lines of hexadecimal digits. `room` may be
 * where the text is. */
static rp_bytes read_profile(rp_bytes text, uint8_t *room) {
    for (int line = 0; line < 3 && text.size > 0; line++) text = skip_past(text, '\n');
    size_t n_digits = 0;
    for (size_t i = 0; i < text.size && n_digits < LONGEST_TEXT; i++) {
        const int digit = tolower(text.data[i]);
        if (!isxdigit(digit)) continue;
        const int value = isdigit(digit) ? digit - '0' : digit - 'a' + 10;
        room[n_digits / 2] = (uint8_t)(n_digits % 2 ? room[n_digits / 2] | value : value << 4);
        n_digits++;
    }
    return (rp_bytes){room, n_digits / 2};
}

rp_status rp_png_texts_orient(const rp_png_texts *texts, rp_metadata *metadata, rp_error *err) {
    if (!texts->exif.type && !texts->xmp.type) return RP_OK;
    uint8_t *room = rp_realloc(NULL, 2, LONGEST_TEXT);
    if (!room) return rp_no_memory(err);
    rp_metadata found = {.exif = metadata->exif, .xmp = read_text(texts->xmp, room + LONGEST_TEXT)};
    if (found.exif.size == 0) found.exif = read_profile(read_text(texts->exif, room), room);
    metadata->orientation = rp_metadata_orientation(&found);
    rp_free(room);
    return RP_OK;
}
