/* media/mp3_frames.h: tells MP3, which has no signature, by the headers of its frames. */
#ifndef RP_MEDIA_MP3_FRAMES_H
#define RP_MEDIA_MP3_FRAMES_H

#include "media/bytes.h"

/* Whether the bytes start with the header of a frame. */
bool rp_is_mp3_frame(rp_bytes bytes);

/* Looks for several frames in a row, of which the first starts within `reach` bytes. If it finds
 * them, *bytes starts there. */
bool rp_find_mp3_frames(rp_bytes *bytes, size_t reach);

#endif
