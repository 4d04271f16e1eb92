/* kernel/ref/rows.h: the definition of the kernels that work along one row. */
#ifndef RP_KERNEL_REF_ROWS_H
#define RP_KERNEL_REF_ROWS_H

#include <string.h>

#include "kernel/exp2.h"
#include "kernel/kernel.h"

static void normalize(const float *x, const float *gain, int n, int size, float epsilon,
                      float *out) {
    float lanes[RP_LANES] = {0};
    for (int i = 0; i < n; i++) lanes[i % RP_LANES] = fmaf(x[i], x[i], lanes[i % RP_LANES]);
    const float scale = 1 / sqrtf(rp_fold_lanes(lanes) / (float)size + epsilon);
    for (int i = 0; i < n; i++) out[i] = gain ? x[i] * scale * gain[i] : x[i] * scale;
}

static void layer_norm(const float *x, const float *gain, const float *offset, int n, int size,
                       float epsilon, float *out) {
    float lanes[RP_LANES] = {0};
    for (int i = 0; i < n; i++) lanes[i % RP_LANES] += x[i];
    const float mean = rp_fold_lanes(lanes) / (float)size;
    for (int i = 0; i < n; i++) out[i] = i < size ? x[i] - mean : 0;
    normalize(out, gain, n, size, epsilon, out);
    for (int i = 0; i < n; i++) out[i] += offset[i];
}

static void rotate(const float *x, int n, float *out) {
    memmove(out, x, (size_t)n * sizeof *x);
    for (int distance = 1; distance < RP_BLOCK; distance *= 2) {
        for (int i = 0; i < n; i++) {
            if (i & distance) continue;
            const float a = out[i], b = out[i + distance];
            out[i] = a + b;
            out[i + distance] = a - b;
        }
    }
}

static float peak(const float *x, int n) {
    float top = 0;
    for (int i = 0; i < n; i++) top = rp_max(fabsf(x[i]), top);
    return top;
}

static void subtract_f16(float *x, const uint16_t *halves, int n) {
    for (int i = 0; i < n; i++) x[i] -= rp_f16_to_float(halves[i]);
}

static void round_bytes(const float *x, int n, float factor, int offset, uint8_t *out) {
    for (int i = 0; i < n; i++) out[i] = (uint8_t)((uint32_t)rp_round(x[i] * factor) + offset);
}

static void quantize(const float *x, int n, int group, uint8_t *out) {
    for (const float *end = x + n; x < end; x += group, out += group + RP_ROW_TRAILER) {
        float top = rp_max(peak(x, group), RP_LEAST_PEAK);
        for (int i = 0; i < group; i += 2) top = rp_max(fabsf(x[i] + x[i + 1]), top);
        round_bytes(x, group, 127 / top, 0, out);
        int32_t start = 0;
        for (int i = 0; i < group; i++) start -= 128 * (int8_t)out[i];
        const float scale = top / 127;
        memcpy(out + group, &start, sizeof start);
        memcpy(out + group + sizeof start, &scale, sizeof scale);
    }
}

/* 1 + 2^-z, which a sigmoid divides by. */
static float sigmoid_divisor(float z) {
    return 1 + rp_exp2(-rp_max(z, RP_EXP2_FLOOR), &rp_exp2_fine);
}

static float activate(bool is_gelu, float x) {
    const float slope = is_gelu ? fmaf(x * x, RP_GELU_CUBIC, RP_GELU_LINEAR) : RP_LOG2_E;
    return x / sigmoid_divisor(x * slope);
}

static void gelu_tanh(float *x, int n) {
    for (int i = 0; i < n; i++) x[i] = activate(true, x[i]);
}

static void gelu_erf(float *x, int n) {
    for (int i = 0; i < n; i++) {
        const float size = fabsf(x[i]), t = 1 / fmaf(size, RP_TAIL_SLOPE, 1);
        const float bell = rp_exp2(size * size * RP_TAIL_POWER, &rp_exp2_fine);
        x[i] = rp_max(x[i], 0) - size * t * rp_evaluate(&rp_normal_tail, t) * bell;
    }
}

static void gate(bool is_gelu, const float *x, int n, float *out) {
    for (int i = 0; i < n; i++) {
        const float *pair = x + i / RP_GATE_RUN * 2 * RP_GATE_RUN + i % RP_GATE_RUN;
        out[i] = activate(is_gelu, pair[0]) * pair[RP_GATE_RUN];
    }
}

static void gate_silu(const float *x, int n, float *out) {
    gate(false, x, n, out);
}

static void gate_gelu(const float *x, int n, float *out) {
    gate(true, x, n, out);
}

static float at_most_limit(float x) {
    return -rp_max(-x, -RP_CLAMPED_LIMIT);
}

static void gate_clamped(const float *x, int n, float *out) {
    for (int i = 0; i < n; i++) {
        const float *pair = x + i / RP_GATE_RUN * 2 * RP_GATE_RUN + i % RP_GATE_RUN;
        const float value = at_most_limit(pair[0]);
        const float up = rp_max(at_most_limit(pair[RP_GATE_RUN]), -RP_CLAMPED_LIMIT);
        out[i] = value / sigmoid_divisor(value * RP_CLAMPED_POWER) * (up + 1);
    }
}

static void relu_squared(float *x, int n) {
    for (int i = 0; i < n; i++) x[i] = rp_max(x[i], 0) * rp_max(x[i], 0);
}

static void gate_output(rp_output_gate kind, const float *gates, const float *x, int n,
                        float *out) {
    for (int i = 0; i < n; i++) {
        const float dividend = kind == RP_OUTPUT_SILU ? gates[i] : 1;
        const float factor = dividend / sigmoid_divisor(gates[i] * RP_LOG2_E);
        out[i] = x ? x[i] * factor : factor;
    }
}

static void gate_by_silu(const float *gates, const float *x, int n, float *out) {
    gate_output(RP_OUTPUT_SILU, gates, x, n, out);
}

static void gate_by_sigmoid(const float *gates, const float *x, int n, float *out) {
    gate_output(RP_OUTPUT_SIGMOID, gates, x, n, out);
}

static void add_weighted(const float *const *rows, const float *weights, int n_rows, int n,
                         float *out) {
    for (int i = 0; i < n; i++) {
        float sum = 0;
        for (int r = 0; r < n_rows; r++) sum += weights[r] * rows[r][i];
        out[i] += sum;
    }
}

static float maximum(const float *x, size_t n) {
    float top = -INFINITY;
    for (size_t i = 0; i < n; i++) top = rp_max(x[i], top);
    return top + 0.0F; /* one sign for zero, whichever came first */
}

static float exponentials(const float *x, size_t n, float top, float scale, float *out) {
    float lanes[RP_LANES] = {0};
    for (size_t i = 0; i < n; i++) {
        const float power = (x[i] - top) * scale;
        out[i] = power > RP_EXP2_FLOOR ? rp_exp2(power, &rp_exp2_fine) : 0;
        lanes[i % RP_LANES] += out[i];
    }
    return rp_fold_lanes(lanes);
}

#endif
