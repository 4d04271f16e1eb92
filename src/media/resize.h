/* media/resize.h: resampling that gives the bytes of Pillow's. Any thread may call. */
#ifndef RP_MEDIA_RESIZE_H
#define RP_MEDIA_RESIZE_H

#include "arch/encoder_config.h"
#include "media/image.h"

/* Fills the pixels of `to`, which has its size and its memory already. */
rp_status rp_image_resize(const rp_image *from, const rp_image *to, rp_filter kind, rp_error *err);

#endif
