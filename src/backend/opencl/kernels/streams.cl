/* The actions on residual streams, which backend/streams.h defines. */

/* As in streams.c. */
typedef struct {
    int n_streams, width, rank, in_stride, out_stride, other_stride;
    float norm_epsilon;
} stream_shape;

/* Each kernel takes all of these, and begins by finding its row. What an action lacks is NULL. */
#define STREAM_ARGUMENTS                                                                           \
    stream_shape s, __global float *in, __global float *out, __global float *other,                \
        __global const float *gain, __global const float *key_gain,                                \
        __global const float *query_gain
#define FIND_ROW()                                                                                 \
    in += get_group_id(1) * s.in_stride;                                                           \
    out += get_group_id(1) * s.out_stride;                                                         \
    if (other) other += get_group_id(1) * s.other_stride

/* In these four, an item takes one column. */

GROUP_OF(ITEMS) spread_streams(STREAM_ARGUMENTS) {
    FIND_ROW();
    const int i = get_global_id(0);
    for (int n = 0; n < s.n_streams; n++) out[n * s.width + i] = in[i];
    in[i] = 0;
}

GROUP_OF(ITEMS) weigh_streams(STREAM_ARGUMENTS) {
    FIND_ROW();
    const int i = get_global_id(0);
    const float share = 1 / (float)s.n_streams;
    if (i < s.rank) out[i] = silu(in[i] * share);
    if (i < s.n_streams && other)
        other[s.n_streams * s.width + i] = 2 * sigmoid(in[s.rank + i] * share);
}

GROUP_OF(ITEMS) mix_streams(STREAM_ARGUMENTS) {
    FIND_ROW();
    const int i = get_global_id(0);
    float sum = other[i] * sigmoid(in[i]);
    for (int n = 1; n < s.n_streams; n++)
        sum += other[n * s.width + i] * sigmoid(in[n * s.width + i]);
    out[i] = sum * (1 / (float)s.n_streams);
}

GROUP_OF(ITEMS) add_to_streams(STREAM_ARGUMENTS) {
    FIND_ROW();
    const int i = get_global_id(0);
    for (int n = 0; n < s.n_streams; n++)
        out[n * s.width + i] += out[s.n_streams * s.width + n] * in[i];
    in[i] = 0;
}

/* In these two, LANES items take one stream. */

GROUP_OF(ITEMS) normalize_streams(STREAM_ARGUMENTS) {
    __local float squares[ITEMS];
    FIND_ROW();
    const int n = NORM_GROUP < s.n_streams ? s.width : 0, at = NORM_GROUP * n;
    const float scale = group_scale(in + at, n, s.width, s.norm_epsilon, squares);
    EACH_OF_LANE (i, n) out[at + i] = in[at + i] * scale * gain[at + i];
}

GROUP_OF(ITEMS) gate_streams(STREAM_ARGUMENTS) {
    __local float lanes[4][ITEMS];
    FIND_ROW();
    const int n = NORM_GROUP < s.n_streams ? s.width : 0, at = NORM_GROUP * n;
    const float key_scale = group_scale(in + at, n, s.width, s.norm_epsilon, lanes[0]);
    const float query_scale = group_scale(other + at, n, s.width, s.norm_epsilon, lanes[1]);
    float sum = 0;
    EACH_OF_LANE (i, n) {
        const float key = in[at + i] * key_scale * key_gain[at + i];
        sum += key * (other[at + i] * query_scale * query_gain[at + i]);
    }
    lanes[2][ITEM] = sum;
    MEET();
    const float score = fold_lanes(lanes[2] + ITEM / LANES * LANES) / sqrt((float)s.width);
    const float root = sqrt(larger(fabs(score), LEAST_STREAM_SCORE));
    const float weight = sigmoid(score > 0 ? root : score < 0 ? -root : 0);
    EACH_OF_LANE (i, n) {
        out[at + i] = weight * in[s.n_streams * s.width + i];
        other[at + i] += out[at + i];
    }
    const float scale = group_scale(out + at, n, s.width, s.norm_epsilon, lanes[3]);
    EACH_OF_LANE (i, n) out[at + i] = out[at + i] * scale * gain[at + i];
}
