/* MP4, WebM and AAC. libavformat takes many a truncated file for a shorter one, and believes any
 * count that an MP4 file states, so the outline of each is checked before it gets the file. */
#include "base/alloc.h"
#include "media/boxes.h"
#include "media/sound_ffmpeg.h"

/* libavformat takes memory for each packet that an MP4 file lists, in any track, and again
 * for each entry of the track's edit list. Half an hour at 240 frames a second has 432,000. */
enum { BYTES_FOR_A_PACKET = 40, MOST_PACKETS = 4000000 };

/* One of the numbers of 32 bits that follow a box's version. */
static uint64_t read_field(rp_bytes contents, size_t index) {
    return rp_bytes_number_at(contents, RP_BOX_VERSION_SIZE + 4 * index, 4, true);
}

static double count_track_packets(rp_bytes track) {
    const rp_bytes media = rp_box_find(track, "mdia");
    const rp_bytes tables = rp_box_find(rp_box_find(media, "minf"), "stbl");
    const rp_bytes times = rp_box_find(tables, "stts");
    const uint64_t n_edits = read_field(rp_box_find(rp_box_find(track, "edts"), "elst"), 0);
    uint64_t count = read_field(rp_box_find(tables, "stsz"), 1);
    /* Uncompressed sound lists each sample, and a packet takes 160 of them or more. */
    const bool is_pcm =
        read_field(times, 0) == 1 && read_field(times, 2) == 1 &&
        rp_bytes_have(rp_box_find(media, "hdlr"), (rp_signature)RP_SIGNATURE(8, "soun"));
    if (is_pcm) count /= 160;
    return (double)count * (double)(n_edits > 1 ? n_edits : 1);
}

/* The depth is that of moov/trak and moof/traf/trun. */
static double count_packets(rp_bytes boxes, int depth) {
    double count = 0;
    for (rp_box box; rp_box_next(&boxes, &box);) {
        if (rp_box_is(&box, "trak")) count += count_track_packets(box.contents);
        if (rp_box_is(&box, "trun")) count += (double)read_field(box.contents, 0);
        if (rp_box_is(&box, "moov moof traf") && depth < 2) {
            count += count_packets(box.contents, depth + 1);
        }
    }
    return count;
}

/* Of several files that were joined end to end, libavformat would read only the first. */
static rp_status check_index(rp_bytes file, rp_error *err) {
    int n_files = 0;
    for (rp_box box; rp_box_next(&file, &box);) {
        if (rp_box_is(&box, "ftyp")) n_files++;
        if (!rp_box_is(&box, "moov")) continue;
        if (n_files > 1) {
            return rp_fail(err, RP_INVALID, "it is joined from several files; send each by itself");
        }
        if (rp_box_find(box.contents, "cmov").size > 0) {
            return rp_fail(err, RP_UNSUPPORTED, "its index is compressed; convert it to FLAC");
        }
    }
    return RP_OK;
}

rp_status rp_read_mp4(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err) {
    const rp_bytes file = {bytes, size};
    if (rp_boxes_are_cut(file)) return rp_sound_truncated(err);
    RP_TRY(check_index(file, err));
    const double n_packets = count_packets(file, 0);
    if (n_packets > MOST_PACKETS) {
        return rp_fail(err, RP_INVALID,
                       "it lists more than %d million packets; send its sound alone, or in parts",
                       MOST_PACKETS / 1000000);
    }
    const size_t index_size = (size_t)n_packets * BYTES_FOR_A_PACKET;
    if (!rp_meter_add(index_size)) return rp_no_memory(err);
    const rp_status status = rp_read_track("mov", file, sink, err);
    rp_meter_remove(index_size);
    return status;
}

/* Matroska's elements are an ID, a size and the contents. The first two have 1 to 8 bytes, which
 * the place of the first set bit tells. Returns 0 for a first byte that has none. */
static size_t measure_number(uint8_t first) {
    return first ? (size_t)__builtin_clz(first) - 23 : 0;
}

/* A live recording, such as a browser's, states no size for its segment and clusters. A browser may
 * hand it over just after the ID of a block that is still to come, and then nothing is missing: so
 * *file ends before an element whose header is not all there. Damage is left to the demuxer. */
static rp_status check_elements(rp_bytes *file, rp_error *err) {
    bool is_live = false;
    for (rp_bytes rest = *file; rest.size > 0;) {
        const size_t id_size = measure_number(rest.data[0]);
        const size_t size_size = id_size < rest.size ? measure_number(rest.data[id_size]) : 1;
        if (id_size == 0 || size_size == 0) break;
        if (id_size + size_size > rest.size) {
            file->size -= rest.size;
            return is_live ? RP_OK : rp_sound_truncated(err);
        }
        const bool is_segment =
            rp_bytes_have(rest, (rp_signature)RP_SIGNATURE(0, "\x18\x53\x80\x67"));
        const uint64_t unknown = (UINT64_C(1) << 7 * size_size) - 1;
        const uint64_t size = rp_bytes_number_at(rest, id_size, size_size, true) & unknown;
        rest = rp_bytes_after(rest, id_size + size_size);
        if (size == unknown) {
            is_live = true;
            continue;
        }
        if (size > rest.size) return rp_sound_truncated(err);
        if (is_segment) break;
        rest = rp_bytes_after(rest, (size_t)size);
    }
    return RP_OK;
}

rp_status rp_read_webm(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err) {
    rp_bytes file = {bytes, size};
    RP_TRY(check_elements(&file, err));
    return rp_read_track("matroska", file, sink, err);
}

rp_status rp_read_aac(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err) {
    return rp_read_track("aac", (rp_bytes){bytes, size}, sink, err);
}
