/* backend/opencl/sizes.h: how the kernels cut their work. No size here changes a bit. */
#ifndef RP_BACKEND_OPENCL_SIZES_H
#define RP_BACKEND_OPENCL_SIZES_H

enum {
    RP_CL_ITEMS = 64,      /* in a work group: one for each slot of a tile */
    RP_CL_ROWS = 8,        /* that such a group takes through attention */
    RP_CL_TILE_ROWS = 16,  /* and through a product */
    RP_CL_FEW_ITEMS = 128, /* in a group of the product for few rows */
    RP_CL_FEW_ROWS = 4,
    RP_CL_BANKS = 16, /* buffers that hold the pages; common.cl lists as many */
    /* No kernel uses more local memory, but that attention takes up to twice as much for heads of
     * more than RP_CL_SMALL_HEAD values. */
    RP_CL_LOCAL_MEMORY = 16 << 10,
    RP_CL_SMALL_HEAD = 256,
};

#endif
