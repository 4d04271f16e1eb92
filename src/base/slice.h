/* base/slice.h: a run of bytes that belongs to something else. */
#ifndef RP_BASE_SLICE_H
#define RP_BASE_SLICE_H

#include <stddef.h>

typedef struct {
    const char *data;
    size_t size;
} rp_slice;

#endif
