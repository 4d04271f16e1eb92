/* media/left_out.c: the readers of a build without some of the libraries for pictures and sound. */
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

#ifdef RP_WITHOUT_EXTRA_FORMATS
REFUSAL(rp_heif_read, rp_raster *, out, "HEIC or AVIF", "REPRISE_EXTRA_FORMATS")
REFUSAL(rp_gif_read, rp_raster *, out, "GIF", "REPRISE_EXTRA_FORMATS")
REFUSAL(rp_bmp_read, rp_raster *, out, "BMP", "REPRISE_EXTRA_FORMATS")
REFUSAL(rp_tiff_read, rp_raster *, out, "TIFF", "REPRISE_EXTRA_FORMATS")
REFUSAL(rp_read_mp4, rp_sound_sink *, sink, "MP4 or M4A", "REPRISE_EXTRA_FORMATS")
REFUSAL(rp_read_webm, rp_sound_sink *, sink, "WebM", "REPRISE_EXTRA_FORMATS")
REFUSAL(rp_read_aac, rp_sound_sink *, sink, "AAC", "REPRISE_EXTRA_FORMATS")
#endif
