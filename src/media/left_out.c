/* media/left_out.c: the readers of a build without the libraries for pictures or for sound. */
#include "media/image_formats.h"
#include "media/sound_readers.h"

#define REFUSAL(reader, type, name, what, option)                                                  \
    rp_status reader(const uint8_t *bytes, size_t size, type name, rp_error *err) {                \
        (void)bytes, (void)size, (void)(name);                                                     \
        return rp_fail(err, RP_UNSUPPORTED,                                                        \
                       "this build of reprise reads no " what "; build it with -D" option "=ON");  \
    }

#ifdef RP_WITHOUT_IMAGES
REFUSAL(rp_jpeg_read, rp_raster *, out, "pictures", "REPRISE_IMAGES")
REFUSAL(rp_png_read, rp_raster *, out, "pictures", "REPRISE_IMAGES")
REFUSAL(rp_webp_read, rp_raster *, out, "pictures", "REPRISE_IMAGES")
#endif

#ifdef RP_WITHOUT_SOUND
REFUSAL(rp_read_wav, rp_sound_sink *, sink, "recordings", "REPRISE_SOUND")
REFUSAL(rp_read_flac, rp_sound_sink *, sink, "recordings", "REPRISE_SOUND")
REFUSAL(rp_read_ogg, rp_sound_sink *, sink, "recordings", "REPRISE_SOUND")
REFUSAL(rp_read_mp3, rp_sound_sink *, sink, "recordings", "REPRISE_SOUND")
#endif
