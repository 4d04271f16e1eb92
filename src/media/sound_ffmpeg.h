/* media/sound_ffmpeg.h: the sound track of a file, with libavformat and libavcodec. */
#ifndef RP_MEDIA_SOUND_FFMPEG_H
#define RP_MEDIA_SOUND_FFMPEG_H

#include "media/bytes.h"
#include "media/sound_readers.h"

/* `demuxer` is FFmpeg's name for the file's format. FFmpeg guesses no format, and can reach nothing
 * but these bytes. */
rp_status rp_read_track(const char *demuxer, rp_bytes file, rp_sound_sink *sink, rp_error *err);

#endif
