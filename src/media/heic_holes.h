/* media/heic_holes.h: finds damage in a HEIC file that its decoder would turn into wrong pixels.
 *
 * A bad sector or an unfinished download leaves a run of zeros. HEVC is coded so that it never has
 * more than a few zero bytes in a row, but libde265 decodes them all the same. */
#ifndef RP_MEDIA_HEIC_HOLES_H
#define RP_MEDIA_HEIC_HOLES_H

#include "media/bytes.h"

/* Whether any of the file's HEVC pictures or tiles has such a run. */
bool rp_heic_has_hole(rp_bytes file);

#endif
