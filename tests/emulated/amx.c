/* The AMX kernels on any CPU with AVX2, with the tile instructions in C. These follow Intel's
 * manual, and stop the program wherever the hardware or Linux would raise a signal. They are
 * stricter in two ways: a kernel must release the registers, and must write one before it stores
 * it. */
#include "emulated/avx512.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { N_TILES = 8, MOST_ROWS = 16, MOST_BYTES = 64 };

typedef struct {
    int n_rows, n_bytes; /* zeros unless it is configured */
    bool is_written;
    uint8_t data[MOST_ROWS][MOST_BYTES];
} tile_register;

static atomic_bool is_granted;
static _Thread_local bool is_configured;
static _Thread_local tile_register registers[N_TILES];

static void require(bool condition, const char *fault) {
    if (condition) return;
    fprintf(stderr, "emulated AMX: %s\n", fault);
    abort();
}

static bool amx_request(void) {
    atomic_store(&is_granted, true);
    return true;
}

/* Byte 0 is the palette. From byte 16 on, 16 registers have their widths in 16 bits, and from byte
 * 48 on their rows. */
static void amx_configure(const void *shapes) {
    const uint8_t *bytes = shapes;
    require(!is_configured, "the last kernel did not release the registers");
    require(bytes[0] == 1, "the palette is not 1");
    for (int i = 1; i < 16; i++) require(bytes[i] == 0, "the start row or a reserved byte is set");
    for (int t = 0; t < 16; t++) {
        const int n_bytes = bytes[16 + 2 * t] | bytes[17 + 2 * t] << 8, n_rows = bytes[48 + t];
        require(n_rows <= MOST_ROWS && n_bytes <= MOST_BYTES, "a register is too large");
        require((n_rows == 0) == (n_bytes == 0), "a register has rows or a width, but not both");
        require(t < N_TILES || n_rows == 0, "a register beyond the eighth has a shape");
        if (t < N_TILES) registers[t] = (tile_register){.n_rows = n_rows, .n_bytes = n_bytes};
    }
    is_configured = true;
}

static void amx_release(void) {
    is_configured = false;
}

static tile_register *find_register(int number) {
    require(atomic_load(&is_granted), "Linux was not asked for the registers");
    require(is_configured, "this thread has not configured the registers");
    require(number >= 0 && number < N_TILES && registers[number].n_rows > 0,
            "the register has no shape");
    require(registers[number].n_bytes % 4 == 0, "the register's width is no multiple of 4");
    return &registers[number];
}

static void amx_zero(int number) {
    tile_register *t = find_register(number);
    memset(t->data, 0, sizeof t->data);
    t->is_written = true;
}

static void amx_load(int number, const void *data, size_t stride) {
    amx_zero(number);
    tile_register *t = &registers[number];
    for (int r = 0; r < t->n_rows; r++)
        memcpy(t->data[r], (const uint8_t *)data + r * stride, (size_t)t->n_bytes);
}

static void amx_store(int number, void *out, size_t stride) {
    const tile_register *t = find_register(number);
    require(t->is_written, "the register is stored before it is written");
    for (int r = 0; r < t->n_rows; r++)
        memcpy((uint8_t *)out + r * stride, t->data[r], (size_t)t->n_bytes);
}

static int16_t widen_byte(uint8_t byte, bool is_signed) {
    return (int16_t)(is_signed && byte >= 128 ? byte - 256 : byte);
}

static void add_dots(int sums, int rows, int columns, bool signed_rows, bool signed_columns) {
    tile_register *c = find_register(sums);
    const tile_register *a = find_register(rows), *b = find_register(columns);
    require(c != a && c != b && a != b, "a register is two operands at once");
    require(c->n_rows == a->n_rows && c->n_bytes == b->n_bytes && a->n_bytes == 4 * b->n_rows,
            "the operands' shapes do not fit");
    int16_t transposed[MOST_BYTES / 4][MOST_BYTES], row[MOST_BYTES];
    for (int n = 0; n < MOST_BYTES / 4; n++) {
        for (int k = 0; k < MOST_BYTES; k++)
            transposed[n][k] = widen_byte(b->data[k / 4][4 * n + k % 4], signed_columns);
    }
    for (int m = 0; m < c->n_rows; m++) {
        for (int k = 0; k < MOST_BYTES; k++) row[k] = widen_byte(a->data[m][k], signed_rows);
        for (int n = 0; n < c->n_bytes / 4; n++) {
            int32_t added = 0;
            for (int k = 0; k < MOST_BYTES; k++) added += row[k] * transposed[n][k];
            uint32_t sum; /* it wraps */
            memcpy(&sum, &c->data[m][4 * n], sizeof sum);
            sum += (uint32_t)added;
            memcpy(&c->data[m][4 * n], &sum, sizeof sum);
        }
    }
}

#define amx_dot_ss(sums, rows, columns) add_dots(sums, rows, columns, true, true)
#define amx_dot_su(sums, rows, columns) add_dots(sums, rows, columns, true, false)
#define amx_dot_us(sums, rows, columns) add_dots(sums, rows, columns, false, true)

#include "kernel/x86/amx.h"
