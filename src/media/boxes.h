/* media/boxes.h: the boxes that MP4, HEIC and AVIF files are made of (ISO/IEC 14496-12). A box is
 * its size, a type of four letters, and its contents, which may be more boxes. */
#ifndef RP_MEDIA_BOXES_H
#define RP_MEDIA_BOXES_H

#include "media/bytes.h"

/* The contents of many boxes start with a version and flags. */
enum { RP_BOX_VERSION_SIZE = 4 };

typedef struct {
    const uint8_t *type;
    rp_bytes contents;
    bool is_cut; /* it states more contents than there are */
} rp_box;

/* Takes the first box off *rest. Returns false if no box starts there. */
bool rp_box_next(rp_bytes *rest, rp_box *out);

/* Whether its type is one of `types`, which are separated by spaces. */
bool rp_box_is(const rp_box *box, const char *types);

/* The contents of the first box of a type. They are empty if there is none. */
rp_bytes rp_box_find(rp_bytes boxes, const char *type);

/* Whether a file ends within its index or its media. Whatever else follows them does not count. */
bool rp_boxes_are_cut(rp_bytes file);

#endif
