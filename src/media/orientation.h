/* media/orientation.h: how a camera was held, and the picture turned to make up for it. */
#ifndef RP_MEDIA_ORIENTATION_H
#define RP_MEDIA_ORIENTATION_H

#include "media/bytes.h"
#include "media/image.h"

/* Parts of the file; each is empty if there is none. */
typedef struct {
    rp_bytes exif, xmp;
} rp_metadata;

/* Follows EXIF's orientation, or else XMP's. Metadata that make no sense change nothing, and nor
 * does a failure. */
rp_status rp_image_turn_upright(rp_image *image, const rp_metadata *metadata, rp_error *err);

#endif
