/* RoPE. A row's angles are worked out once in each step. A shift turns a head back from there, by
 * one rotation for each of its digits in base 64, from a table that is made at the start. */
#include <string.h>

#include "backend/cpu/cpu.h"
#include "base/math.h"

enum { DIGITS = 1 << RP_SHIFT_DIGIT_BITS };

void rp_rope_angles(const rp_shape *shape, rp_attention_kind kind, double position, float *out) {
    const int32_t half = shape->head_size / 2;
    for (int32_t i = 0; i < half; i++) {
        double sine, cosine;
        rp_math_sincos_turns(shape->attention[kind].rope_turns[i] * position, &sine, &cosine);
        out[i] = (float)cosine;
        out[half + i] = (float)sine;
    }
}

void rp_rope_fill_shifts(const rp_runner *backend) {
    double place = 1;
    for (int32_t row = 0; row < RP_SHIFT_ROWS; row++) {
        for (int kind = 0; kind < backend->n_kinds; kind++) {
            rp_rope_angles(&backend->shape, (rp_attention_kind)kind, place * (row % DIGITS),
                           rp_row(&backend->kinds[kind].shifts, row));
        }
        if (row % DIGITS == DIGITS - 1) place *= DIGITS;
    }
}

void rp_copy_head(const rp_runner *backend, const float *row, int32_t head, float *out) {
    const int32_t size = backend->shape.head_size;
    memcpy(out, row + head * size, (size_t)size * sizeof *out);
    for (int32_t i = size; i < backend->codec.size; i++) out[i] = 0;
}

static void turn(float *restrict x, float *restrict y, const float *angles, float sign,
                 int32_t half) {
    for (int32_t i = 0; i < half; i++) {
        const float cosine = angles[i], sine = sign * angles[half + i], a = x[i], b = y[i];
        x[i] = a * cosine - b * sine;
        y[i] = b * cosine + a * sine;
    }
}

void rp_read_turned_head(const rp_runner *backend, const rp_attention_layer *layer, int32_t row,
                         int32_t head, int64_t shift, float *out) {
    const int32_t half = backend->shape.head_size / 2;
    const rp_kind_state *kind = &backend->kinds[layer->kind];
    const float *gain = head < backend->shape.n_heads ? layer->query_gain : layer->key_gain;
    rp_copy_head(backend, rp_row(&backend->activations[RP_HEADS], row), head, out);
    if (gain) {
        backend->kernels->normalize(out, gain, backend->codec.size, backend->shape.head_size,
                                    backend->shape.norm_epsilon, out);
    }
    turn(out, out + half, rp_row(&kind->rope, row), 1, half);
    uint64_t rest = shift < 0 ? 0 - (uint64_t)shift : (uint64_t)shift;
    for (int32_t first = 0; rest != 0; first += DIGITS, rest /= DIGITS) {
        const float *angles = rp_row(&kind->shifts, first + (int32_t)(rest % DIGITS));
        if (rest % DIGITS != 0) turn(out, out + half, angles, shift < 0 ? 1 : -1, half);
    }
}

void rp_read_query(const rp_runner *backend, const rp_attention_layer *layer, int32_t row,
                   int32_t head, int64_t shift, float *out) {
    rp_read_turned_head(backend, layer, row, head, shift, out);
    rp_query_prepare(&backend->codec, backend->shape.attention[layer->kind].score_scale, out);
}
