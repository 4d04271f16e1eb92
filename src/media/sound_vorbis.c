/* One Vorbis stream, with libvorbisfile. libsndfile leaks memory on each damaged header. */
#include <stdio.h>

#define OV_EXCLUDE_STATIC_CALLBACKS
#include <vorbis/vorbisfile.h>

#include "media/sound_readers.h"

static rp_status read_frames(OggVorbis_File *file, rp_sound_sink *sink, rp_error *err) {
    if (ov_streams(file) != 1) return rp_sound_damaged(err);
    const vorbis_info *info = ov_info(file, 0);
    const int n_channels = info->channels;
    const int64_t n_stated = ov_pcm_total(file, 0) > 0 ? ov_pcm_total(file, 0) : 0;
    RP_TRY(rp_sound_sink_begin(sink, info->rate, n_channels, n_stated, err));
    for (;;) {
        float block[RP_SOUND_BLOCK], **channels;
        const long count = ov_read_float(file, &channels, RP_SOUND_BLOCK / n_channels, NULL);
        if (count == 0) return RP_OK;
        if (count < 0) return rp_sound_damaged(err);
        for (long i = 0; i < count * n_channels; i++) {
            block[i] = channels[i % n_channels][i / n_channels];
        }
        RP_TRY(rp_sound_sink_add(sink, block, (size_t)count, err));
    }
}

rp_status rp_read_vorbis(const uint8_t *bytes, size_t size, rp_sound_sink *sink, rp_error *err) {
    FILE *stream = fmemopen((void *)bytes, size, "r");
    if (!stream) return rp_no_memory(err);
    OggVorbis_File file;
    const int result = ov_open(stream, &file, NULL, 0);
    if (result != 0) {
        fclose(stream);
        if (result != OV_ENOTVORBIS) return rp_sound_damaged(err);
        return rp_fail(err, RP_INVALID, "it is truncated, or is none of Vorbis, Opus and FLAC");
    }
    const rp_status status = read_frames(&file, sink, err);
    ov_clear(&file); /* closes the stream */
    return status;
}
