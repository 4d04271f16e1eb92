#include "kernel/compare.h"

#include <string.h>

#include "base/assert.h"
#include "kernel/tables.h"

enum { INPUTS = 768, COLUMNS = 2 * RP_STRIP, ROWS = 37, HEAD = 128, N_TILES = 2 };

/* Hands out parts of the room, and values that vary in sign and size. */
typedef struct {
    float *next, *end;
    uint32_t seed;
} supply;

static void *take(supply *s, size_t bytes) {
    float *part = s->next;
    s->next += (bytes + 63) / 64 * 16;
    RP_ASSERT(s->next <= s->end);
    return part;
}

static float *draw(supply *s, int n, float *out) {
    for (int i = 0; i < n; i++) {
        s->seed = s->seed * 1664525 + 1013904223;
        out[i] = (float)(s->seed >> 16) / 0x4000 - 2;
    }
    return out;
}

static bool products_agree(const rp_kernels *const tables[2], int32_t group, supply s) {
    rp_matrix matrix = {NULL, RP_MATRIX_INT8, INPUTS, COLUMNS, .group = group};
    const size_t strip_size = rp_strip_size(&matrix), row_size = rp_quantized_size(INPUTS, group);
    const size_t out_size = (size_t)ROWS * COLUMNS * sizeof(float);
    uint8_t *strips = take(&s, rp_matrix_size(&matrix)), *rows = take(&s, ROWS * row_size);
    float *x = take(&s, INPUTS * sizeof *x);
    void *out[2];
    matrix.data = strips;
    for (int c = 0; c < COLUMNS; c++) {
        rp_pack_column(&rp_kernels_ref, &matrix, draw(&s, INPUTS, x), c,
                       strips + c / RP_STRIP * strip_size);
    }
    for (int r = 0; r < ROWS; r++)
        rp_quantize_row(tables[1], &matrix, draw(&s, INPUTS, x), x, rows + r * row_size);
    for (int i = 0; i < 2; i++) {
        out[i] = memset(take(&s, out_size), 0, out_size);
        tables[i]->multiply[RP_MATRIX_INT8](&(rp_product){&matrix, 0, COLUMNS, rows, row_size, ROWS,
                                                          out[i], .out_stride = COLUMNS});
    }
    return memcmp(out[0], out[1], out_size) == 0;
}

static bool attention_agrees(const rp_kernels *const tables[2], supply s) {
    const rp_head_codec codec = {tables[1], RP_TILE_U8, HEAD};
    const size_t states_size = RP_ATTEND_ROWS * rp_state_size(HEAD) * sizeof(float);
    float *x = take(&s, 2 * (size_t)HEAD * sizeof *x), *states[2];
    rp_tile tiles[N_TILES];
    for (int t = 0; t < N_TILES; t++) {
        uint8_t *data = take(&s, rp_tile_size(RP_TILE_U8, HEAD));
        for (int slot = 0; slot < RP_TILE; slot++)
            rp_tile_store(&codec, data, slot, draw(&s, 2 * HEAD, x), x + HEAD);
        tiles[t] = (rp_tile){data, 0, RP_TILE, t * RP_TILE};
    }
    rp_attention_row rows[RP_ATTEND_ROWS];
    for (int r = 0; r < RP_ATTEND_ROWS; r++) {
        float *query = draw(&s, HEAD, take(&s, rp_query_size(HEAD) * sizeof *query));
        rp_query_prepare(&codec, 0.1F, query);
        rows[r] = (rp_attention_row){.query = query, .limit = N_TILES * RP_TILE - r};
    }
    for (int i = 0; i < 2; i++) {
        states[i] = memset(take(&s, states_size), 0, states_size);
        for (int r = 0; r < RP_ATTEND_ROWS; r++) {
            rows[r].state = states[i] + r * rp_state_size(HEAD);
            rp_state_clear(rows[r].state, HEAD);
        }
        tables[i]->attend[RP_TILE_U8](
            &(rp_attention){tiles, N_TILES, 0, rows, RP_ATTEND_ROWS, .size = HEAD});
    }
    return memcmp(states[0], states[1], states_size) == 0;
}

bool rp_kernels_agree(const rp_kernels *subject, const rp_kernels *trusted, rp_comparison *room) {
    const rp_kernels *const tables[2] = {subject, trusted};
    const supply fresh = {room->floats, room->floats + sizeof room->floats / sizeof(float), 1};
    for (int32_t group = RP_BLOCK; group <= RP_MAX_GROUP; group += RP_BLOCK) {
        if (!products_agree(tables, group, fresh)) return false;
    }
    return products_agree(tables, RP_MIN_GROUP, fresh) && attention_agrees(tables, fresh);
}
