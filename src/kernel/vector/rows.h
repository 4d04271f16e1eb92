/* kernel/vector/rows.h: the kernels that work along one row. */
#ifndef RP_KERNEL_VECTOR_ROWS_H
#define RP_KERNEL_VECTOR_ROWS_H

#include <string.h>

#include "kernel/vector/lanes.h"

static void normalize(const float *x, const float *gain, int n, int size, float epsilon,
                      float *out) {
    vf lanes[LANE_REGISTERS];
    UNROLL (c, LANE_REGISTERS) lanes[c] = vf_set(0);
    for (int i = 0; i < n; i += RP_LANES) {
        UNROLL (c, LANE_REGISTERS) {
            const vf value = vf_load(x + i + c * WIDTH);
            lanes[c] = vf_fma(value, value, lanes[c]);
        }
    }
    const vf scale = vf_set(1 / sqrtf(vf_fold(vf_join_lanes(lanes), SUM) / (float)size + epsilon));
    for (int i = 0; gain && i < n; i += WIDTH)
        vf_store(out + i, vf_load(x + i) * scale * vf_load(gain + i));
    for (int i = 0; !gain && i < n; i += WIDTH) vf_store(out + i, vf_load(x + i) * scale);
}

static void layer_norm(const float *x, const float *gain, const float *offset, int n, int size,
                       float epsilon, float *out) {
    vf lanes[LANE_REGISTERS];
    UNROLL (c, LANE_REGISTERS) lanes[c] = vf_set(0);
    for (int i = 0; i < n; i += RP_LANES)
        UNROLL (c, LANE_REGISTERS) lanes[c] += vf_load(x + i + c * WIDTH);
    const vf mean = vf_set(vf_fold(vf_join_lanes(lanes), SUM) / (float)size);
    for (int i = 0; i < n; i += WIDTH) vf_store(out + i, vf_load(x + i) - mean);
    memset(out + size, 0, (size_t)(n - size) * sizeof *out);
    normalize(out, gain, n, size, epsilon, out);
    for (int i = 0; i < n; i += WIDTH) vf_store(out + i, vf_load(out + i) + vf_load(offset + i));
}

static void rotate(const float *x, int n, float *out) {
    enum { REGISTERS = RP_BLOCK / WIDTH };
    static const uint32_t upper_lanes[] = {0xAAAA, 0xCCCC, 0xF0F0, 0xFF00};
    for (int i = 0; i < n; i += RP_BLOCK) {
        vf block[REGISTERS];
        UNROLL (c, REGISTERS) block[c] = vf_load(x + i + c * WIDTH);
        UNROLL (step, 6) {
            const int distance = 1 << step, apart = distance / WIDTH;
            UNROLL (c, REGISTERS) {
                if (apart == 0) { /* a product with 1 or -1 is exact, so this adds or subtracts */
                    const vf sign = vf_select(upper_lanes[step % 4], vf_set(-1), vf_set(1));
                    block[c] = vf_fma(block[c], sign, vf_swap(block[c], distance));
                } else if (!(c & apart)) {
                    const vf a = block[c], b = block[c | apart];
                    block[c] = a + b;
                    block[c | apart] = a - b;
                }
            }
        }
        UNROLL (c, REGISTERS) vf_store(out + i + c * WIDTH, block[c]);
    }
}

/* With `pairs`, the sums of neighbours count too. */
INLINE vf grow_peak(vf value, bool pairs, vf top) {
    top = vf_max(vf_abs(value), top);
    return pairs ? vf_max(vf_abs(value + vf_swap(value, 1)), top) : top;
}

INLINE float largest_magnitude(const float *x, int n, bool pairs, float least) {
    vf top[4];
    UNROLL (c, 4) top[c] = vf_set(least);
    for (int i = 0; i < n; i += 4 * WIDTH) {
        UNROLL (c, 4) top[c] = grow_peak(vf_load(x + i + c * WIDTH), pairs, top[c]);
    }
    return vf_fold(vf_max(vf_max(top[0], top[1]), vf_max(top[2], top[3])), MAXIMUM);
}

static float peak(const float *x, int n) {
    return largest_magnitude(x, n, false, 0);
}

static void subtract_f16(float *x, const uint16_t *halves, int n) {
    for (int i = 0; i < n; i += WIDTH) vf_store(x + i, vf_load(x + i) - vf_load_f16(halves + i));
}

/* Returns the codes' sums, lane by lane. */
INLINE vi write_codes(const float *x, int n, float factor, int offset, uint8_t *out) {
    vi total = vi_set(0);
    for (int i = 0; i < n; i += 4 * WIDTH) {
        vi codes[4];
        UNROLL (c, 4) {
            codes[c] = vi_round(vf_load(x + i + c * WIDTH) * vf_set(factor));
            if (offset) codes[c] = vi_add(codes[c], vi_set(offset));
            total = vi_add(total, codes[c]);
        }
        vi_store_bytes(out + i, codes, offset == 0);
    }
    return total;
}

static void round_bytes(const float *x, int n, float factor, int offset, uint8_t *out) {
    write_codes(x, n, factor, offset, out);
}

INLINE void write_trailer(vi sums, float scale, uint8_t *out) {
    const uint32_t start = (uint32_t)rp_round(-vf_fold(vf_from_int(sums), SUM)) * 128;
    memcpy(out, &start, sizeof start);
    memcpy(out + sizeof start, &scale, sizeof scale);
}

/* For groups of two registers, two of which are stored together. */
INLINE void quantize_short(const float *x, int n, uint8_t *out) {
    enum { GROUP = 2 * WIDTH, SIZE = GROUP + RP_ROW_TRAILER };
    for (const float *end = x + n; x < end; x += 2 * GROUP, out += 2 * SIZE) {
        vi codes[4];
        UNROLL (g, 2) {
            const vf a = vf_load(x + g * GROUP), b = vf_load(x + g * GROUP + WIDTH);
            const vf tops = grow_peak(b, true, grow_peak(a, true, vf_set(RP_LEAST_PEAK)));
            const float top = vf_fold(tops, MAXIMUM);
            codes[2 * g] = vi_round(a * vf_set(127 / top));
            codes[2 * g + 1] = vi_round(b * vf_set(127 / top));
            write_trailer(vi_add(codes[2 * g], codes[2 * g + 1]), top / 127,
                          out + g * SIZE + GROUP);
        }
        uint8_t bytes[2 * GROUP];
        vi_store_bytes(bytes, codes, true);
        UNROLL (g, 2) memcpy(out + g * SIZE, bytes + g * GROUP, GROUP);
    }
}

/* A group's peak is found one turn early, so that its codes need not wait for the division. */
static void quantize(const float *x, int n, int group, uint8_t *out) {
    if (4 * WIDTH > RP_MIN_GROUP && group == RP_MIN_GROUP) {
        quantize_short(x, n, out);
        return;
    }
    float top = largest_magnitude(x, group, true, RP_LEAST_PEAK), factor = 127 / top;
    for (const float *end = x + n; x < end; x += group, out += group + RP_ROW_TRAILER) {
        const float scale = top / 127, this_factor = factor;
        if (x + group < end) {
            top = largest_magnitude(x + group, group, true, RP_LEAST_PEAK);
            factor = 127 / top;
        }
        write_trailer(write_codes(x, group, this_factor, 0, out), scale, out + group);
    }
}

INLINE vf sigmoid_divisor(vf z) {
    return vf_set(1) + vf_exp2(-vf_max(z, vf_set(RP_EXP2_FLOOR)), &rp_exp2_fine);
}

INLINE vf activate(const bool is_gelu, vf x) {
    const vf slope =
        is_gelu ? vf_fma(x * x, vf_set(RP_GELU_CUBIC), vf_set(RP_GELU_LINEAR)) : vf_set(RP_LOG2_E);
    return x / sigmoid_divisor(x * slope);
}

static void gelu_tanh(float *x, int n) {
    for (int i = 0; i < n; i += WIDTH) vf_store(x + i, activate(true, vf_load(x + i)));
}

static void gelu_erf(float *x, int n) {
    for (int i = 0; i < n; i += WIDTH) {
        const vf value = vf_load(x + i), size = vf_abs(value);
        const vf t = vf_set(1) / vf_fma(size, vf_set(RP_TAIL_SLOPE), vf_set(1));
        const vf bell = vf_exp2(size * size * vf_set(RP_TAIL_POWER), &rp_exp2_fine);
        vf_store(x + i,
                 vf_max(value, vf_set(0)) - size * t * vf_evaluate(&rp_normal_tail, t) * bell);
    }
}

INLINE vf at_most_limit(vf x) {
    return -vf_max(-x, vf_set(-RP_CLAMPED_LIMIT));
}

INLINE vf gate_pair(const rp_gate kind, vf value, vf up) {
    if (kind != RP_GATE_CLAMPED) return activate(kind == RP_GATE_GELU, value) * up;
    value = at_most_limit(value);
    up = vf_max(at_most_limit(up), vf_set(-RP_CLAMPED_LIMIT));
    return value / sigmoid_divisor(value * vf_set(RP_CLAMPED_POWER)) * (up + vf_set(1));
}

INLINE void gate(const rp_gate kind, const float *x, int n, float *out) {
    for (int i = 0; i < n; i += RP_GATE_RUN, x += 2 * RP_GATE_RUN) {
        UNROLL (c, RP_GATE_RUN / WIDTH) {
            const vf value = vf_load(x + c * WIDTH), up = vf_load(x + RP_GATE_RUN + c * WIDTH);
            vf_store(out + i + c * WIDTH, gate_pair(kind, value, up));
        }
    }
}

static void gate_silu(const float *x, int n, float *out) {
    gate(RP_GATE_SILU, x, n, out);
}

static void gate_gelu(const float *x, int n, float *out) {
    gate(RP_GATE_GELU, x, n, out);
}

static void gate_clamped(const float *x, int n, float *out) {
    gate(RP_GATE_CLAMPED, x, n, out);
}

static void relu_squared(float *x, int n) {
    for (int i = 0; i < n; i += WIDTH) {
        const vf value = vf_max(vf_load(x + i), vf_set(0));
        vf_store(x + i, value * value);
    }
}

INLINE vf gate_factor(const rp_output_gate kind, vf gates) {
    if (kind == RP_OUTPUT_SILU) return activate(false, gates);
    return vf_set(1) / sigmoid_divisor(gates * vf_set(RP_LOG2_E));
}

INLINE void gate_output(const rp_output_gate kind, const float *gates, const float *x, int n,
                        float *out) {
    const int whole = n - n % WIDTH;
    for (int i = 0; i < whole; i += WIDTH) {
        vf value = gate_factor(kind, vf_load(gates + i));
        if (x) value *= vf_load(x + i);
        vf_store(out + i, value);
    }
    if (whole == n) return;
    float tail[WIDTH] = {0};
    memcpy(tail, gates + whole, (size_t)(n - whole) * sizeof *tail);
    vf_store(tail, gate_factor(kind, vf_load(tail)));
    for (int i = whole; i < n; i++) out[i] = x ? x[i] * tail[i - whole] : tail[i - whole];
}

static void gate_by_silu(const float *gates, const float *x, int n, float *out) {
    gate_output(RP_OUTPUT_SILU, gates, x, n, out);
}

static void gate_by_sigmoid(const float *gates, const float *x, int n, float *out) {
    gate_output(RP_OUTPUT_SIGMOID, gates, x, n, out);
}

/* The rows have left the cache, so they are read side by side. */
static void add_weighted(const float *const *rows, const float *weights, int n_rows, int n,
                         float *out) {
    for (int i = 0; i < n; i += WIDTH) {
        vf sum = vf_set(0);
        for (int r = 0; r < n_rows; r++) sum += vf_set(weights[r]) * vf_load(rows[r] + i);
        vf_store(out + i, vf_load(out + i) + sum);
    }
}

static float maximum(const float *x, size_t n) {
    const size_t whole = n - n % RP_BLOCK;
    vf tops[RP_BLOCK / WIDTH];
    UNROLL (c, RP_BLOCK / WIDTH) tops[c] = vf_set(-INFINITY);
    for (size_t i = 0; i < whole; i += RP_BLOCK) {
        UNROLL (c, RP_BLOCK / WIDTH) tops[c] = vf_max(vf_load(x + i + c * WIDTH), tops[c]);
    }
    UNROLL (c, RP_BLOCK / WIDTH) tops[0] = vf_max(tops[c], tops[0]);
    float top = vf_fold(tops[0], MAXIMUM);
    for (size_t i = whole; i < n; i++) top = rp_max(x[i], top);
    return top + 0.0F;
}

INLINE void exponentiate_lanes(const float *x, float top, float scale, float *out, vf *lanes) {
    UNROLL (c, LANE_REGISTERS) {
        const vf power = (vf_load(x + c * WIDTH) - vf_set(top)) * vf_set(scale);
        const vf value =
            vf_zero_unless_greater(power, vf_set(RP_EXP2_FLOOR), vf_exp2(power, &rp_exp2_fine));
        vf_store(out + c * WIDTH, value);
        lanes[c] += value;
    }
}

static float exponentials(const float *x, size_t n, float top, float scale, float *out) {
    const size_t rest = n % RP_LANES, whole = n - rest;
    vf lanes[LANE_REGISTERS];
    UNROLL (c, LANE_REGISTERS) lanes[c] = vf_set(0);
    for (size_t i = 0; i < whole; i += RP_LANES)
        exponentiate_lanes(x + i, top, scale, out + i, lanes);
    if (rest > 0) {
        float tail[RP_LANES];
        for (size_t i = 0; i < RP_LANES; i++) tail[i] = i < rest ? x[whole + i] : NAN;
        exponentiate_lanes(tail, top, scale, tail, lanes);
        memcpy(out + whole, tail, rest * sizeof *out);
    }
    return vf_fold(vf_join_lanes(lanes), SUM);
}

#endif
