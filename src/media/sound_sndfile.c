/* WAV, FLAC and Opus, with libsndfile. It takes a truncated WAV file for a shorter one, so the
 * chunks are walked here first. */
#include <pthread.h>
#include <sndfile.h>
#include <stdio.h>
#include <string.h>

#include "media/bytes.h"
#include "media/sound_readers.h"

/* What libsndfile sees as one file: a head of our making, if any, and then the body. */
typedef struct {
    const uint8_t *head, *body;
    sf_count_t head_size, size, position;
} view;

static sf_count_t view_size(void *context) {
    return ((view *)context)->size;
}

static sf_count_t view_tell(void *context) {
    return ((view *)context)->position;
}

static sf_count_t view_seek(sf_count_t offset, int whence, void *context) {
    view *v = context;
    const sf_count_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? v->position : v->size;
    if (offset < -base) return -1;
    v->position = offset > v->size - base ? v->size : base + offset;
    return v->position;
}

static sf_count_t view_read(void *out, sf_count_t count, void *context) {
    view *v = context;
    if (count > v->size - v->position) count = v->size - v->position;
    uint8_t *to = out;
    sf_count_t done = 0;
    while (done < count && v->position < v->head_size) to[done++] = v->head[v->position++];
    if (done >= count) return done;
    memcpy(to + done, v->body + (v->position - v->head_size), (size_t)(count - done));
    v->position += count - done;
    return count;
}

static rp_status open_view(view *v, SF_INFO *info, SNDFILE **out, rp_error *err) {
    /* Opening writes to globals of the library, its error among them. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    SF_VIRTUAL_IO calls = {
        .get_filelen = view_size, .seek = view_seek, .read = view_read, .tell = view_tell};
    pthread_mutex_lock(&lock);
    *out = sf_open_virtual(&calls, SFM_READ, info, v);
    if (!*out) {
        rp_error_set(err, "it is truncated, damaged or in an unknown encoding (%s)",
                     sf_strerror(NULL));
    }
    pthread_mutex_unlock(&lock);
    return *out ? RP_OK : RP_INVALID;
}

/* What the length that a file states says of the samples that it has. */
typedef enum { EXACT, UPPER_BOUND, UNRELATED } stated_length;

static rp_status read_frames(SNDFILE *file, const SF_INFO *info, stated_length length,
                             rp_sound_sink *sink, rp_error *err) {
    const bool is_stated = length != UNRELATED && info->frames > 0 && info->frames < SF_COUNT_MAX;
    const sf_count_t n_stated = is_stated ? info->frames : 0;
    RP_TRY(rp_sound_sink_begin(sink, info->samplerate, info->channels, n_stated, err));
    sf_count_t n_read = 0;
    for (;;) {
        float block[RP_SOUND_BLOCK];
        sf_count_t count = RP_SOUND_BLOCK / info->channels;
        /* Past the stated end, a tag would pass for damage. */
        if (n_stated > 0 && count > n_stated - n_read) count = n_stated - n_read;
        if (count == 0) break;
        count = sf_readf_float(file, block, count);
        if (sf_error(file) != SF_ERR_NO_ERROR) {
            return rp_fail(err, RP_INVALID, "it is truncated or damaged (%s)", sf_strerror(file));
        }
        if (count <= 0) break;
        RP_TRY(rp_sound_sink_add(sink, block, (size_t)count, err));
        n_read += count;
    }
    return length != EXACT || n_read >= n_stated ? RP_OK : rp_sound_damaged(err);
}

static rp_status read_view(view v, stated_length length, rp_sound_sink *sink, rp_error *err) {
    SF_INFO info = {0};
    SNDFILE *file;
    RP_TRY(open_view(&v, &info, &file, err));
    const rp_status status = read_frames(file, &info, length, sink, err);
    sf_close(file);
    return status;
}

static rp_bytes find_flac_frames(rp_bytes file) {
    enum { SIGNATURE = 4, BLOCK_HEADER = 4, IS_LAST = 0x80 };
    rp_bytes rest = rp_bytes_after(file, SIGNATURE);
    for (bool is_last = false; !is_last && rest.size >= BLOCK_HEADER;) {
        is_last = rest.data[0] & IS_LAST;
        rest = rp_bytes_after(rest, BLOCK_HEADER + rp_bytes_number(rest.data + 1, 3, true));
    }
    return rest;
}

/* Each frame ends with its CRC-16, so that of any number of whole frames is 0. */
static bool are_whole_frames(rp_bytes frames) {
    uint16_t table[256], sum = 0;
    for (unsigned byte = 0; byte < 256; byte++) {
        unsigned entry = byte << 8;
        for (int bit = 0; bit < 8; bit++) entry = entry << 1 ^ (entry & 0x8000 ? 0x8005 : 0);
        table[byte] = (uint16_t)entry;
    }
    for (size_t i = 0; i < frames.size; i++)
        sum = (uint16_t)(sum << 8 ^ table[sum >> 8 ^ frames.data[i]]);
    return sum == 0;
}

/* Programs that split a file between frames leave the whole's length in the header of a part. */
static stated_length judge_flac(rp_bytes file) {
    enum { FRAME_NUMBER_AT = 4 };
    const rp_bytes frames = find_flac_frames(file);
    if (frames.size <= FRAME_NUMBER_AT || !are_whole_frames(frames)) return EXACT;
    return frames.data[FRAME_NUMBER_AT] == 0 ? UPPER_BOUND : UNRELATED;
}

rp_status rp_read_flac(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err) {
    const stated_length length = judge_flac((rp_bytes){bytes, size});
    return read_view((view){.body = bytes, .size = (sf_count_t)size}, length, sink, err);
}

rp_status rp_read_opus(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err) {
    return read_view((view){.body = bytes, .size = (sf_count_t)size}, UPPER_BOUND, sink, err);
}

enum { CHUNK_HEADER = 8, RIFF_HEADER = 12, MIN_FORMAT = 16, MAX_FORMAT = 256 };

typedef struct {
    bool is_big_endian;
    const uint8_t *format, *data; /* the contents of these two chunks */
    size_t format_size, data_size;
} wav;

static uint64_t get_number(const wav *w, const uint8_t *at, int size) {
    return rp_bytes_number_at((rp_bytes){at, (size_t)size}, 0, (size_t)size, w->is_big_endian);
}

static uint8_t *put_chunk_header(const wav *w, uint8_t *at, const char *name, size_t size) {
    for (int i = 0; i < 4; i++) {
        at[i] = (uint8_t)name[i];
        at[4 + (w->is_big_endian ? 3 - i : i)] = (uint8_t)(size >> 8 * i);
    }
    return at + CHUNK_HEADER;
}

/* A program that writes to a pipe cannot go back to fill in the length. It leaves 0, or about the
 * most that a signed or an unsigned number holds. */
static bool is_unstated(uint64_t length) {
    return length == 0 || (length >= 0x7FFF0000 && length <= 0x80010000) ||
           (length >= 0xFFFF0000 && length <= UINT32_MAX) || length >= INT64_MAX;
}

static rp_status find_chunks(const uint8_t *bytes, size_t size, wav *w, rp_error *err) {
    *w = (wav){.is_big_endian = bytes[3] == 'X'};
    uint64_t long_length = UINT32_MAX; /* RF64 states it apart */
    for (size_t at = RIFF_HEADER; at + CHUNK_HEADER <= size;) {
        const uint8_t *name = bytes + at, *contents = name + CHUNK_HEADER;
        const size_t left = size - at - CHUNK_HEADER;
        uint64_t length = get_number(w, name + 4, 4);
        const bool is_data = memcmp(name, "data", 4) == 0;
        if (is_data && length == UINT32_MAX) length = long_length;
        /* An empty chunk is really so if the file's own length is right and others follow. */
        const bool is_empty = length == 0 && get_number(w, bytes + 4, 4) == size - CHUNK_HEADER;
        if (is_data && is_unstated(length) && !is_empty) length = left;
        if (length > left) break;
        if (is_data) {
            w->data = contents;
            w->data_size = (size_t)length;
        } else if (memcmp(name, "fmt ", 4) == 0) {
            w->format = contents;
            w->format_size = (size_t)length;
        } else if (memcmp(name, "ds64", 4) == 0 && length >= 16) {
            long_length = get_number(w, contents + 8, 8);
        }
        if (w->format && w->data) return RP_OK;
        at += CHUNK_HEADER + (size_t)(length + length % 2);
    }
    return w->data ? rp_fail(err, RP_INVALID, "it has no fmt chunk") : rp_sound_truncated(err);
}

/* libsndfile gets the format and the samples under a plain header, and none of the metadata. */
rp_status rp_read_wav(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err) {
    enum { MP3_TAG = 0x55 };
    wav w;
    RP_TRY(find_chunks(bytes, size, &w, err));
    if (w.format_size < MIN_FORMAT || w.format_size > MAX_FORMAT) {
        return rp_fail(err, RP_INVALID, "its fmt chunk has %zu bytes", w.format_size);
    }
    if (w.data_size == 0) return RP_OK;
    if (w.data_size > INT32_MAX) return rp_fail(err, RP_INVALID, "it is larger than 2 GB");
    if (get_number(&w, w.format, 2) == MP3_TAG) return rp_read_mp3(w.data, w.data_size, sink, err);
    const int64_t rate = (int64_t)get_number(&w, w.format + 4, 4);
    RP_TRY(rp_sound_sink_begin(sink, rate, (int32_t)get_number(&w, w.format + 2, 2), 0, err));

    uint8_t head[RIFF_HEADER + 2 * CHUNK_HEADER + MAX_FORMAT] = {0};
    const size_t padded = w.format_size + w.format_size % 2;
    const size_t head_size = RIFF_HEADER + 2 * CHUNK_HEADER + padded;
    const size_t total = head_size + w.data_size;
    put_chunk_header(&w, head, w.is_big_endian ? "RIFX" : "RIFF", total - CHUNK_HEADER);
    memcpy(head + CHUNK_HEADER, bytes + CHUNK_HEADER, RIFF_HEADER - CHUNK_HEADER);
    uint8_t *format = put_chunk_header(&w, head + RIFF_HEADER, "fmt ", padded);
    memcpy(format, w.format, w.format_size);
    put_chunk_header(&w, format + padded, "data", w.data_size);
    const view whole = {head, w.data, (sf_count_t)head_size, (sf_count_t)total, 0};
    return read_view(whole, EXACT, sink, err);
}
