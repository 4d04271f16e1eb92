/* media/png_text.h: the metadata that programs such as ImageMagick keep in a PNG file's text
 * chunks. */
#ifndef RP_MEDIA_PNG_TEXT_H
#define RP_MEDIA_PNG_TEXT_H

#include "media/orientation.h"

typedef struct {
    const uint8_t *type; /* NULL if there is no such chunk */
    rp_bytes contents;   /* after the keyword */
} rp_png_text;

/* Starts as {0}, and points into the file. */
typedef struct {
    rp_png_text exif, xmp;
} rp_png_texts;

/* Takes any chunk, and keeps the last of each kind. It inflates nothing. */
void rp_png_texts_add(rp_png_texts *texts, const uint8_t *type, rp_bytes contents);

/* Sets the orientation in *metadata, whose own EXIF counts before that of a text. */
rp_status rp_png_texts_orient(const rp_png_texts *texts, rp_metadata *metadata, rp_error *err);

#endif
