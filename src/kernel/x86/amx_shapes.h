/* kernel/x86/amx_shapes.h: the sizes at which the tile registers are used.
 *
 * A kernel configures the registers as it begins, and releases them as it ends. So any thread may
 * call it, whatever else uses AMX on that thread, and an idle thread has no tiles to be saved. */
#ifndef RP_KERNEL_X86_AMX_SHAPES_H
#define RP_KERNEL_X86_AMX_SHAPES_H

#include <stdint.h>

enum { AMX_ROWS = 16, AMX_BYTES = 64, AMX_SIZE = AMX_ROWS * AMX_BYTES };

typedef struct {
    _Alignas(64) uint8_t palette;
    uint8_t start_row, reserved[14];
    uint16_t bytes[16];
    uint8_t rows[16];
} amx_config;

static const amx_config amx_shapes = {.palette = 1,
                                      .bytes = {64, 64, 64, 64, 64, 64, 64, 64},
                                      .rows = {16, 16, 16, 16, 16, 16, 16, 16}};

/* For a product of 32 inputs at a time, with its rows in 4 and 5, and its columns in 6 and 7. */
static const amx_config amx_half_shapes = {.palette = 1,
                                           .bytes = {64, 64, 64, 64, 32, 32, 64, 64},
                                           .rows = {16, 16, 16, 16, 16, 16, 8, 8}};

#endif
