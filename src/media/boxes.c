#include "media/boxes.h"

enum { TYPE_SIZE = 4, HEADER = 8, LONG_HEADER = 16, RUNS_TO_THE_END = 0, HAS_LONG_SIZE = 1 };

bool rp_box_next(rp_bytes *rest, rp_box *out) {
    if (rest->size < HEADER) return false;
    uint64_t size = rp_bytes_number_at(*rest, 0, 4, true);
    const size_t header = size == HAS_LONG_SIZE ? LONG_HEADER : HEADER;
    if (rest->size < header) return false;
    if (size == HAS_LONG_SIZE) size = rp_bytes_number_at(*rest, HEADER, 8, true);
    if (size == RUNS_TO_THE_END) size = rest->size;
    if (size < header) return false;
    const bool is_cut = size > rest->size;
    const size_t present = is_cut ? rest->size : (size_t)size;
    *out = (rp_box){rest->data + 4, {rest->data + header, present - header}, is_cut};
    *rest = rp_bytes_after(*rest, present);
    return true;
}

bool rp_box_is(const rp_box *box, const char *types) {
    for (size_t at = 0; at < strlen(types); at += TYPE_SIZE + 1) {
        if (memcmp(box->type, types + at, TYPE_SIZE) == 0) return true;
    }
    return false;
}

rp_bytes rp_box_find(rp_bytes boxes, const char *type) {
    for (rp_box box; rp_box_next(&boxes, &box);) {
        if (rp_box_is(&box, type)) return box.contents;
    }
    return (rp_bytes){boxes.data, 0};
}

bool rp_boxes_are_cut(rp_bytes file) {
    bool has_index = false, awaits_media = false;
    for (rp_box box; rp_box_next(&file, &box);) {
        if (box.is_cut && rp_box_is(&box, "ftyp meta moov moof mdat")) return true;
        if (rp_box_is(&box, "meta moov")) has_index = true;
        if (rp_box_is(&box, "moof mdat")) awaits_media = rp_box_is(&box, "moof");
    }
    return !has_index || awaits_media;
}
