/* media/orientation.h: how a camera was held, and the picture turned to make up for it. */
#ifndef RP_MEDIA_ORIENTATION_H
#define RP_MEDIA_ORIENTATION_H

#include "media/bytes.h"
#include "media/image.h"

typedef struct {
    rp_bytes exif, xmp;  /* parts of the file; each is empty if there is none */
    int32_t orientation; /* as EXIF numbers it, if the reader knows it already; otherwise 0 */
} rp_metadata;

/* From 1, which is upright, to 8. EXIF counts before XMP, and metadata that make no sense give 1.
 */
int32_t rp_metadata_orientation(const rp_metadata *metadata);

/* A failure changes nothing. */
rp_status rp_image_turn_upright(rp_image *image, const rp_metadata *metadata, rp_error *err);

#endif
