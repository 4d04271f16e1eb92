/* A mixture of experts, but for its products. Choice i is expert ids[i] of row i / n_used.
 *
 * The choices are sorted by expert into tiles, each of which holds rows of one expert. The last
 * tile of an expert is filled up with rows that mean nothing. */

/* One row's logits and its choices, as kernel/route.c makes them. */
GROUP_OF(ITEMS)
route(__global const float *input, int stride, int first_row, __global const float *gain, int width,
      float epsilon, __global const ushort *router, int is_bf16, int n, int n_experts, int n_used,
      __global int *ids, __global float *weights) {
    __local float logits[MAX_EXPERTS], lanes[LANES];
    __local short ranks[MAX_EXPERTS];
    input += (size_t)(first_row + get_group_id(1)) * stride;
    const float scale = row_scale(input, width, epsilon, lanes);
    for (int e = ITEM; e < n_experts; e += ITEMS) {
        __global const ushort *column = router + e / STRIP * n * STRIP + e % STRIP;
        float y = 0;
        for (int i = 0; i < n; i++, column += STRIP) {
            const float weight = is_bf16 ? as_float((uint)*column << 16)
                                         : vload_half(0, (__global const half *)column);
            y = fma(weight, input[i] * scale * gain[i], y);
        }
        logits[e] = larger(y, -INFINITY);
    }
    MEET();
    for (int e = ITEM; e < n_experts; e += ITEMS) {
        int rank = 0;
        for (int other = 0; other < n_experts; other++)
            rank += logits[other] > logits[e] || (logits[other] == logits[e] && other < e);
        ranks[e] = rank;
    }
    MEET();
    if (ITEM == 0) {
        const int first = get_group_id(1) * n_used;
        const float top = largest_of(logits, n_experts, -INFINITY);
        EACH (i, LANES) lanes[i] = 0;
        for (int e = 0, i = 0; e < n_experts; e++) {
            if (ranks[e] >= n_used) continue;
            const float power = (logits[e] - top) * LOG2_E;
            const float weight = power > EXP2_FLOOR ? exp2_by(power, true) : 0;
            lanes[i % LANES] += weight;
            ids[first + i] = e;
            weights[first + i++] = weight;
        }
        const float sum = fold_lanes(lanes);
        for (int i = 0; i < n_used; i++) weights[first + i] /= sum;
    }
}

/* One work group gives each choice its row in the tiles, and each tile its expert, or -1. */
GROUP_OF(ITEMS)
sort_choices(__global const int *ids, int n_choices, int n_experts, int tile_rows, int n_tiles,
             __global int *places, __global int *tile_experts) {
    __local int counts[MAX_EXPERTS]; /* of each expert's tiles */
    for (int e = ITEM; e < n_experts; e += ITEMS) {
        int count = 0;
        for (int i = 0; i < n_choices; i++) count += ids[i] == e;
        counts[e] = (count + tile_rows - 1) / tile_rows;
    }
    MEET();
    int n_before = 0, n_summed = 0;
    for (int e = ITEM; e < n_experts; e += ITEMS) {
        while (n_summed < e) n_before += counts[n_summed++];
        for (int t = 0; t < counts[e]; t++) tile_experts[n_before + t] = e;
        for (int i = 0, place = n_before * tile_rows; i < n_choices; i++) {
            if (ids[i] == e) places[i] = place++;
        }
    }
    while (n_summed < n_experts) n_before += counts[n_summed++];
    for (int t = n_before + ITEM; t < n_tiles; t += ITEMS) tile_experts[t] = -1;
}

/* Copies one choice's quantized row to its place. */
GROUP_OF(ITEMS)
spread_rows(__global const int *places, int n_used, int n, int group, __global const uint *codes,
            __global const float2 *scales, __global uint *out_codes, __global float2 *out_scales) {
    const size_t from = get_group_id(0) / n_used, to = places[get_group_id(0)];
    for (int i = ITEM; i < n / 4; i += ITEMS) out_codes[to * n / 4 + i] = codes[from * n / 4 + i];
    for (int i = ITEM; i < n / group; i += ITEMS)
        out_scales[to * n / group + i] = scales[from * n / group + i];
}

GROUP_OF(ITEMS)
add_results(__global const int *places, __global const float *weights, int n_used,
            __global const float *results, int results_stride, int width, __global float *out,
            int first_row, int stride) {
    const int column = get_global_id(0), row = get_group_id(1);
    if (column >= width) return;
    float sum = 0;
    for (int i = row * n_used; i < (row + 1) * n_used; i++)
        sum += weights[i] * results[(size_t)places[i] * results_stride + column];
    out[(size_t)(first_row + row) * stride + column] += sum;
}
