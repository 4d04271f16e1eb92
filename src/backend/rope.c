#include "backend/rope.h"

#include "base/math.h"

enum { DIGITS = 1 << RP_SHIFT_DIGIT_BITS };

/* Of n_pairs pairs, which lie `step` apart from the pair `first` on. */
static void fill_pairs(const rp_attention_shape *shape, int32_t first, int32_t step,
                       int32_t n_pairs, double position, double gain, float *out) {
    const int32_t half = shape->head_size / 2;
    for (int32_t i = first; shape->rope_turns && i < half && n_pairs-- > 0; i += step) {
        const double turns = shape->rope_turns[i], length = turns != 0 ? gain : 1;
        double sine, cosine;
        rp_math_sincos_turns(turns * position, &sine, &cosine);
        out[i] = (float)(length * cosine);
        out[half + i] = (float)(length * sine);
    }
}

static void fill_angles(const rp_attention_shape *shape, double position, double gain, float *out) {
    fill_pairs(shape, 0, 1, shape->head_size / 2, position, gain, out);
}

static double gain_of(const rp_attention_shape *shape) {
    return shape->rope_gain != 0 ? shape->rope_gain : 1;
}

void rp_rope_fill_row(const rp_attention_shape *shape, int32_t position, float *out) {
    fill_angles(shape, position, gain_of(shape), out);
    const int32_t periods = shape->query_growth != 0 ? position / shape->query_period : 0;
    const double growth = periods > 0 ? 1 + shape->query_growth * rp_math_log(1.0 + periods) : 1;
    out[shape->head_size] = (float)(shape->score_scale * growth);
}

void rp_rope_fill_token(const rp_attention_shape *shape, const rp_batch_item *item,
                        int32_t position, float *out) {
    const rp_picture *picture = shape->row_pairs > 0 ? rp_item_picture_at(item, position) : NULL;
    if (!picture || position >= picture->end) {
        rp_rope_fill_row(shape, position - (picture ? picture->lag : 0), out);
        return;
    }
    const int32_t corner = picture->begin - (picture > item->pictures ? picture[-1].lag : 0);
    const int32_t row = (position - picture->begin) / picture->columns;
    const int32_t column = (position - picture->begin) % picture->columns;
    rp_rope_fill_row(shape, corner, out);
    fill_pairs(shape, 1, 3, shape->row_pairs, corner + row, gain_of(shape), out);
    fill_pairs(shape, 2, 3, shape->column_pairs, corner + column, gain_of(shape), out);
}

void rp_rope_fill_shifts(const rp_attention_shape *shape, const rp_rows *shifts) {
    double place = 1;
    for (int32_t row = 0; row < RP_SHIFT_ROWS; row++) {
        fill_angles(shape, place * (row % DIGITS), 1, rp_row(shifts, row));
        if (row % DIGITS == DIGITS - 1) place *= DIGITS;
    }
}

static void turn(float *restrict x, float *restrict y, const float *angles, float sign,
                 int32_t half) {
    for (int32_t i = 0; i < half; i++) {
        const float cosine = angles[i], sine = sign * angles[half + i], a = x[i], b = y[i];
        x[i] = a * cosine - b * sine;
        y[i] = b * cosine + a * sine;
    }
}

void rp_rope_turn_pairs(float *x, float *y, const float *angles, int32_t n_pairs) {
    turn(x, y, angles, 1, n_pairs);
}

void rp_rope_turn(const rp_attention_shape *shape, const float *angles, const rp_rows *shifts,
                  int64_t shift, float *head) {
    if (!shape->rope_turns) return;
    const int32_t half = shape->head_size / 2;
    turn(head, head + half, angles, 1, half);
    uint64_t rest = shift < 0 ? 0 - (uint64_t)shift : (uint64_t)shift;
    for (int32_t first = 0; rest != 0; first += DIGITS, rest /= DIGITS) {
        const float *digit = rp_row(shifts, first + (int32_t)(rest % DIGITS));
        if (rest % DIGITS != 0) turn(head, head + half, digit, shift < 0 ? 1 : -1, half);
    }
}
