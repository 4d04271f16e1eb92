/* A mixture of experts, but for its products. Choice i is expert ids[i] of row i / n_used.
 *
 * The choices are sorted by expert into tiles, each of which holds rows of one expert. The last
 * tile of an expert is filled up with rows that mean nothing. */

/* As in linear.c. */
typedef struct {
    int n_experts, n_used, has_shared, gates_shared, is_sigmoid, normalizes;
    float epsilon, scale;
} routing;

static void weigh_by_softmax(routing r, __global const float *logits, float top,
                             __global const int *ids, __global float *weights,
                             __local float *lanes) {
    EACH (i, LANES) lanes[i] = 0;
    for (int i = 0; i < r.n_used; i++) {
        const float power = (logits[ids[i]] - top) * LOG2_E;
        weights[i] = power > EXP2_FLOOR ? exp2_by(power, true) : 0;
        lanes[i % LANES] += weights[i];
    }
    const float sum = fold_lanes(lanes);
    for (int i = 0; i < r.n_used; i++) weights[i] /= sum;
}

static void weigh_by_sigmoid(routing r, __global const float *logits, __global const int *ids,
                             __global float *weights) {
    float sum = 0;
    for (int i = 0; i < r.n_used; i++) {
        weights[i] = sigmoid(logits[ids[i]]);
        sum += weights[i];
    }
    const float divisor = r.normalizes ? sum + r.epsilon : 1;
    for (int i = 0; i < r.n_used; i++) weights[i] = weights[i] / divisor * r.scale;
}

/* One row's choices, as kernel/route.c makes them. A shared expert has a weight after theirs, but
 * no id. `bias` and `scales` may be NULL. */
GROUP_OF(ITEMS)
route(routing r, __global const float *logits, int stride, __global const float *bias,
      __global const float *scales, __global int *ids, __global float *weights) {
    __local float scores[MAX_EXPERTS], lanes[LANES];
    __local short ranks[MAX_EXPERTS];
    logits += get_group_id(1) * stride;
    ids += get_group_id(1) * r.n_used;
    weights += get_group_id(1) * (r.n_used + r.has_shared);
    for (int e = ITEM; e < r.n_experts; e += ITEMS) {
        float score = logits[e];
        if (r.is_sigmoid) score = bias ? sigmoid(score) + bias[e] : sigmoid(score);
        scores[e] = larger(score, -INFINITY);
    }
    MEET();
    for (int e = ITEM; e < r.n_experts; e += ITEMS) {
        int rank = 0;
        for (int other = 0; other < r.n_experts; other++)
            rank += scores[other] > scores[e] || (scores[other] == scores[e] && other < e);
        ranks[e] = rank;
    }
    MEET();
    if (ITEM == 0) {
        for (int e = 0, i = 0; e < r.n_experts; e++) {
            if (ranks[e] < r.n_used) ids[i++] = e;
        }
        if (r.is_sigmoid) {
            weigh_by_sigmoid(r, logits, ids, weights);
        } else {
            const float top = largest_of(scores, r.n_experts, -INFINITY);
            weigh_by_softmax(r, logits, top, ids, weights, lanes);
        }
        for (int i = 0; scales && i < r.n_used; i++) weights[i] *= scales[ids[i]];
        if (r.has_shared) weights[r.n_used] = r.gates_shared ? sigmoid(logits[r.n_experts]) : 1;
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
            __global const float *scales, __global uint *out_codes, __global float *out_scales) {
    const size_t from = get_group_id(0) / n_used, to = places[get_group_id(0)];
    for (int i = ITEM; i < n / 4; i += ITEMS) out_codes[to * n / 4 + i] = codes[from * n / 4 + i];
    for (int i = ITEM; i < n / group; i += ITEMS)
        out_scales[to * n / group + i] = scales[from * n / group + i];
}

/* Without a shared expert, `shared_results` is NULL. */
GROUP_OF(ITEMS)
add_results(__global const int *places, __global const float *weights, int n_used,
            __global const float *results, __global const float *shared_results, int results_stride,
            int width, __global float *out, int first_row, int stride) {
    const size_t column = get_global_id(0), row = get_group_id(1);
    if (column >= width) return;
    places += row * n_used;
    weights += row * (shared_results ? n_used + 1 : n_used);
    float sum = 0;
    for (int i = 0; i < n_used; i++)
        sum += weights[i] * results[(size_t)places[i] * results_stride + column];
    if (shared_results) sum += weights[n_used] * shared_results[row * results_stride + column];
    out[(first_row + row) * stride + column] += sum;
}
