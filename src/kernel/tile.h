/* kernel/tile.h: attention's operands. A tile is one head's keys and values for one page.
 *
 * `size` is the head size padded to a multiple of RP_BLOCK.
 *
 *   u8 tile, from rotated keys and values:
 *     keys      4 strips of [size / 4][16 slots][4]       (key - anchor) / its scale + 128
 *     scales    [RP_TILE] floats each: the key's scale, log2 of the value's, 1 / the value's
 *     anchor    [size] f16                                the key of slot 0
 *     values    size / 16 strips of [RP_TILE / 4][16][4 slots], signed
 *   f16 tile:
 *     keys less the anchor [size][RP_TILE], values [RP_TILE][size], anchor [size]
 *
 * A slot's bytes depend on its own token and on slot 0, never on a later token.
 *
 * A query is `size` floats, scaled so that scores are in base 2; for u8 tiles they are rotated,
 * and followed by the same values as a quantized row of one group.
 *
 * A row's softmax state is `size` weighted sums, RP_LANES partial sums of the weights, and the
 * integer `level` by which both are scaled (as 2^-level). A sequence is cut into segments of
 * RP_SEGMENT tiles from its start. Each segment begins with a cleared state, and segments are
 * merged from the left, so the bits are the same whichever thread took which. */
#ifndef RP_KERNEL_TILE_H
#define RP_KERNEL_TILE_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#include "base/bounds.h"

enum {
    RP_TILE = 64,
    RP_SEGMENT = 16,
    RP_LANES = 16, /* a float sum keeps this many partial sums, then folds them by halves */
    RP_MAX_HEAD = 512,
    RP_ATTEND_ROWS = 16,
    RP_TILES_AHEAD = 4,
};

typedef enum { RP_TILE_U8, RP_TILE_F16, RP_TILE_FORMATS } rp_tile_format;

typedef struct {
    const uint8_t *data;
    int32_t first, count; /* the slots in use; the others may hold any bytes */
    int32_t index;        /* of slot `first` within the sequence */
} rp_tile;

typedef struct {
    const float *query;
    float *state;
    int32_t start, limit; /* it sees the tokens whose index lies in this half-open range */
} rp_attention_row;

typedef struct {
    const rp_tile *tiles;
    int n_tiles;
    int n_ahead; /* tiles after those, which will be read next; RP_TILES_AHEAD are of use */
    const rp_attention_row *rows;
    int n_rows;
    int size;
    /* NULL, or [n_tiles][RP_ATTEND_ROWS] in the place of the rows' ranges: bit j is set if the row
     * sees slot j, which must be in use. */
    const uint64_t *masks;
} rp_attention;

/* Offsets within a u8 tile, in bytes. */
static inline size_t rp_tile_scales(int size) {
    return (size_t)RP_TILE * size;
}

static inline size_t rp_tile_anchor(int size) {
    return rp_tile_scales(size) + 3 * sizeof(float) * RP_TILE;
}

static inline size_t rp_tile_values(int size) {
    return rp_tile_anchor(size) + 2 * (size_t)size;
}

static inline size_t rp_f16_tile_anchor(int size) {
    return (size_t)4 * RP_TILE * size;
}

static inline size_t rp_tile_size(rp_tile_format format, int size) {
    if (format == RP_TILE_F16) return rp_f16_tile_anchor(size) + 2 * (size_t)size;
    return rp_tile_values(size) + (size_t)RP_TILE * size;
}

/* Both in floats, and multiples of a cache line. */
static inline size_t rp_query_size(int size) {
    return (size_t)size + (size_t)size / 4 + 16;
}

static inline size_t rp_state_size(int size) {
    return (size_t)size + RP_LANES + 16;
}

/* Bit j is set if the row sees slot j. */
static inline uint64_t rp_tile_mask(const rp_tile *tile, int32_t start, int32_t limit) {
    const int32_t begin = rp_larger(start - tile->index, 0);
    const int32_t seen = rp_smaller(limit - tile->index, tile->count) - begin;
    return seen <= 0 ? 0 : UINT64_MAX >> (RP_TILE - seen) << (tile->first + begin);
}

/* The same for one of the attention's tiles and rows. */
static inline uint64_t rp_attention_slots(const rp_attention *a, int tile, int row) {
    if (a->masks) return a->masks[tile * RP_ATTEND_ROWS + row];
    return rp_tile_mask(&a->tiles[tile], a->rows[row].start, a->rows[row].limit);
}

struct rp_kernels;

/* How the heads of one model are encoded. */
typedef struct {
    const struct rp_kernels *kernels;
    rp_tile_format format;
    int size;
} rp_head_codec;

/* Slot 0 comes before the others. Overwrites `key` and `value`, each of `size` floats. */
void rp_tile_store(const rp_head_codec *codec, uint8_t *tile, int slot, float *key, float *value);

/* Completes a query whose first `size` floats hold the head's values. Its scores will be scaled by
 * `score_scale`, such as 1 / sqrt(the head size). */
void rp_query_prepare(const rp_head_codec *codec, float score_scale, float *query);

/* What that multiplies the values by. */
float rp_query_factor(rp_tile_format format, float score_scale);

void rp_state_clear(float *state, int size);

/* Adds the next segment's state to `total`. */
void rp_state_merge(float *total, const float *segment, int size);

/* Some weights of a softmax, which come to sum * 2^level. The level is an integer. */
typedef struct {
    float sum, level;
} rp_mass;

/* A sink is a logit of a head's own. It takes its share of the softmax, and has no value. */
#define RP_NO_SINK (-INFINITY)

rp_mass rp_sink_mass(float sink);

/* Call it once for a row, when all of its segments are merged. */
void rp_state_add_sink(float *total, int size, float sink);

/* Leaves attention's output in the state's first `size` floats. */
void rp_state_finish(const rp_head_codec *codec, float *state);

#endif
