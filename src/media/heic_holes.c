/* A HEIC file is a set of items. Its "iinf" box gives the type of each, and its "iloc" box gives
 * the extents of the file that hold each (ISO/IEC 14496-12, 8.11). */
#include "media/heic_holes.h"

#include "media/boxes.h"

enum { SHORTEST_HOLE = 64, MOST_ITEMS = 1 << 16 };

/* Takes a number of `size` bytes off *rest. */
static uint64_t take(rp_bytes *rest, size_t size) {
    const uint64_t number = rp_bytes_number_at(*rest, 0, size, true);
    *rest = rp_bytes_after(*rest, size);
    return number;
}

static uint64_t take_version(rp_bytes *rest) {
    return take(rest, RP_BOX_VERSION_SIZE) >> 24;
}

/* Sets a bit for the ID of each item that is HEVC. */
static void find_hevc_items(rp_bytes infos, uint8_t items[MOST_ITEMS / 8]) {
    const size_t count_size = take_version(&infos) == 0 ? 2 : 4;
    infos = rp_bytes_after(infos, count_size);
    for (rp_box info; rp_box_next(&infos, &info);) {
        const uint64_t id = take(&info.contents, take_version(&info.contents) < 3 ? 2 : 4);
        if (id < MOST_ITEMS &&
            rp_bytes_have(info.contents, (rp_signature)RP_SIGNATURE(2, "hvc1"))) {
            items[id / 8] |= (uint8_t)(1U << id % 8);
        }
    }
}

static bool has_hole(rp_bytes file, uint64_t offset, uint64_t length) {
    static const uint8_t zeros[SHORTEST_HOLE];
    const rp_bytes rest = rp_bytes_after(file, offset);
    return memmem(rest.data, length < rest.size ? length : rest.size, zeros, sizeof zeros) != NULL;
}

bool rp_heic_has_hole(rp_bytes file) {
    const rp_bytes meta = rp_bytes_after(rp_box_find(file, "meta"), RP_BOX_VERSION_SIZE);
    uint8_t hevc_items[MOST_ITEMS / 8] = {0};
    find_hevc_items(rp_box_find(meta, "iinf"), hevc_items);

    rp_bytes rest = rp_box_find(meta, "iloc");
    const uint64_t version = take_version(&rest), sizes = take(&rest, 2);
    const size_t offset_size = sizes >> 12, length_size = sizes >> 8 & 15,
                 base_size = sizes >> 4 & 15, index_size = version > 0 ? sizes & 15 : 0,
                 id_size = version < 2 ? 2 : 4;
    /* Extents may overlap, so the search ends once it has covered the file's size. */
    uint64_t allowance = file.size;
    for (uint64_t n_items = take(&rest, id_size); n_items > 0 && rest.size > 0; n_items--) {
        const uint64_t id = take(&rest, id_size);
        const bool is_elsewhere = take(&rest, version > 0 ? 4 : 2) != 0; /* in a box, or a file */
        const bool is_hevc = id < MOST_ITEMS && hevc_items[id / 8] >> id % 8 & 1;
        const uint64_t base = take(&rest, base_size);
        for (uint64_t n_extents = take(&rest, 2); n_extents > 0; n_extents--) {
            take(&rest, index_size);
            const uint64_t offset = take(&rest, offset_size), length = take(&rest, length_size);
            if (length >= allowance) return false;
            allowance -= length + 1;
            if (is_hevc && !is_elsewhere && has_hole(file, base + offset, length)) return true;
        }
    }
    return false;
}
