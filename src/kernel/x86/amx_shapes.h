/* kernel/x86/amx_shapes.h: every tile register is used at its full size.
 *
 * A kernel configures the registers as it begins, and releases them as it ends. So any thread may
 * call it, whatever else uses AMX on that thread, and an idle thread has no tiles to be saved. */
#ifndef RP_KERNEL_X86_AMX_SHAPES_H
#define RP_KERNEL_X86_AMX_SHAPES_H

#include <stdint.h>

enum { AMX_ROWS = 16, AMX_BYTES = 64, AMX_SIZE = AMX_ROWS * AMX_BYTES };

static const struct {
    _Alignas(64) uint8_t palette;
    uint8_t start_row, reserved[14];
    uint16_t bytes[16];
    uint8_t rows[16];
} amx_shapes = {.palette = 1,
                .bytes = {64, 64, 64, 64, 64, 64, 64, 64},
                .rows = {16, 16, 16, 16, 16, 16, 16, 16}};

#endif
