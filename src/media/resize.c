/* One pass for each axis, with bytes in between. A pass makes each new line, a row or a column, as
 * a weighted sum of old ones. Which lines count, how the weights are rounded and which axis goes
 * first all show in the bytes, and are as in Pillow 13. */
#include "media/resize.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "base/math.h"

enum { LOBES = 3, WEIGHT_BITS = 22 };

/* The bytes of a line that are summed side by side. */
enum { STRIP_PIXELS = 16, LANES = 3 * STRIP_PIXELS };

/* high * 2^16 + low. Every CPU has vector instructions for products of 16 bits. */
typedef struct {
    int16_t low, high;
} split_weight;

/* The old lines that make a new one. */
typedef struct {
    int32_t first, count;
    const split_weight *weights;
} window;

typedef struct {
    window *windows; /* for each new line */
    split_weight *weights;
} line_filter;

/* sin(pi x) / (pi x). The portable sine is exact to the last bits only for a third of the angle. */
static double sinc(double x) {
    if (x == 0) return 1;
    const double whole = floor(x + 0.5);
    double third, cosine;
    rp_math_sincos_turns((x - whole) / 6, &third, &cosine);
    const double sine = third * (3 - 4 * third * third);
    return ((int)whole % 2 ? -sine : sine) / (x * 3.14159265358979323846);
}

static double lanczos(double x) {
    return x >= -LOBES && x < LOBES ? sinc(x) * sinc(x / LOBES) : 0;
}

static double triangle(double x) {
    return fabs(x) < 1 ? 1 - fabs(x) : 0;
}

/* Keys's cubic, with a = -0.5. */
static double cubic(double signed_x) {
    const double x = fabs(signed_x);
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

static const struct {
    double (*weigh)(double x);
    int reach;
} kernels[] = {
    [RP_LANCZOS] = {lanczos, LOBES}, [RP_BILINEAR] = {triangle, 1}, [RP_BICUBIC] = {cubic, 2}};

static split_weight round_weight(double weight) {
    const int32_t fixed = (int32_t)(weight * (1 << WEIGHT_BITS) + (weight < 0 ? -0.5 : 0.5));
    const int16_t low = (int16_t)fixed;
    return (split_weight){low, (int16_t)((fixed - low) / 65536)};
}

static void free_filter(line_filter *filter) {
    rp_free(filter->windows);
    rp_free(filter->weights);
}

/* The caller frees it, after a failure too. */
static bool make_filter(int32_t n_old, int32_t n_new, rp_filter kind, line_filter *out) {
    const double scale = (double)n_old / n_new, stretch = scale < 1 ? 1 : scale;
    const double reach = kernels[kind].reach * stretch, shrink = 1 / stretch;
    const size_t most = (size_t)ceil(reach) * 2 + 1;
    double *exact = rp_alloc(most, sizeof *exact);
    out->windows = rp_alloc((size_t)n_new, sizeof *out->windows);
    out->weights = rp_alloc((size_t)n_new * most, sizeof *out->weights);
    const bool has_memory = exact && out->windows && out->weights;
    for (int32_t line = 0; has_memory && line < n_new; line++) {
        const double centre = (line + 0.5) * scale;
        const int32_t first = rp_larger((int32_t)floor(centre - reach + 0.5), 0);
        const int32_t count = rp_smaller((int32_t)floor(centre + reach + 0.5), n_old) - first;
        split_weight *weights = out->weights + line * most;
        double total = 0;
        for (int32_t i = 0; i < count; i++) {
            exact[i] = kernels[kind].weigh((first + i - centre + 0.5) * shrink);
            total += exact[i];
        }
        for (int32_t i = 0; i < count; i++) weights[i] = round_weight(exact[i] / total);
        out->windows[line] = (window){first, count, weights};
    }
    rp_free(exact);
    return has_memory;
}

/* The sums wrap around on the way, but each whole sum fits 32 bits. */
static inline void sum_lines(const uint8_t *restrict lines, size_t stride, window from, int n_lanes,
                             uint8_t *restrict out) {
    uint32_t lows[LANES];
    uint16_t highs[LANES] = {0};
    for (int lane = 0; lane < LANES; lane++) lows[lane] = 1 << (WEIGHT_BITS - 1);
    for (int32_t i = 0; i < from.count; i++) {
        const uint8_t *line = lines + (size_t)(from.first + i) * stride;
        const split_weight weight = from.weights[i];
        for (int lane = 0; lane < n_lanes; lane++) {
            const int16_t level = line[lane];
            lows[lane] += (uint32_t)(level * weight.low);
            highs[lane] += (uint16_t)(level * weight.high);
        }
    }
    for (int lane = 0; lane < n_lanes; lane++) {
        const int16_t top = (int16_t)(highs[lane] + (uint16_t)(lows[lane] >> 16));
        const int16_t level = (int16_t)(top >> (WEIGHT_BITS - 16));
        const int16_t positive = level < 0 ? 0 : level;
        out[lane] = (uint8_t)(positive > 255 ? 255 : positive);
    }
}

static rp_status change_height(const rp_image *from, const rp_image *to, rp_filter kind,
                               rp_error *err) {
    const size_t row_size = (size_t)to->width * 3;
    line_filter filter;
    const bool has_memory = make_filter(from->height, to->height, kind, &filter);
    for (int32_t y = 0; has_memory && y < to->height; y++) {
        uint8_t *row = to->rgb + y * row_size;
        size_t at = 0;
        for (; at + LANES <= row_size; at += LANES) {
            sum_lines(from->rgb + at, row_size, filter.windows[y], LANES, row + at);
        }
        sum_lines(from->rgb + at, row_size, filter.windows[y], (int)(row_size - at), row + at);
    }
    free_filter(&filter);
    return has_memory ? RP_OK : rp_no_memory(err);
}

/* A strip of rows is turned on its side, so that a column's bytes lie together as a row's do. */
static rp_status change_width(const rp_image *from, const rp_image *to, rp_filter kind,
                              rp_error *err) {
    const size_t old_width = (size_t)from->width, new_width = (size_t)to->width;
    uint8_t *strip = rp_alloc(old_width, LANES);
    line_filter filter;
    const bool has_memory = make_filter(from->width, to->width, kind, &filter) && strip;
    for (int32_t top = 0; has_memory && top < to->height; top += STRIP_PIXELS) {
        const size_t n_rows = (size_t)rp_smaller(STRIP_PIXELS, to->height - top);
        const uint8_t *old_rows = from->rgb + top * old_width * 3;
        uint8_t *new_rows = to->rgb + top * new_width * 3;
        for (size_t x = 0; x < old_width; x++) {
            for (size_t y = 0; y < n_rows; y++) {
                memcpy(strip + x * LANES + y * 3, old_rows + (y * old_width + x) * 3, 3);
            }
        }
        for (size_t x = 0; x < new_width; x++) {
            uint8_t column[LANES];
            sum_lines(strip, LANES, filter.windows[x], LANES, column);
            for (size_t y = 0; y < n_rows; y++) {
                memcpy(new_rows + (y * new_width + x) * 3, column + y * 3, 3);
            }
        }
    }
    free_filter(&filter);
    rp_free(strip);
    return has_memory ? RP_OK : rp_no_memory(err);
}

rp_status rp_image_resize(const rp_image *from, const rp_image *to, rp_filter kind, rp_error *err) {
    const int32_t lost_rows = from->height - to->height, lost_columns = from->width - to->width;
    if (lost_rows == 0 && lost_columns == 0) {
        memcpy(to->rgb, from->rgb, (size_t)to->width * (size_t)to->height * 3);
        return RP_OK;
    }
    if (lost_rows == 0) return change_width(from, to, kind, err);
    if (lost_columns == 0) return change_height(from, to, kind, err);

    const bool is_height_first = lost_rows > 0 && lost_rows > 2 * lost_columns;
    rp_image between = {.width = (is_height_first ? from : to)->width,
                        .height = (is_height_first ? to : from)->height};
    between.rgb = rp_realloc(NULL, (size_t)between.width * (size_t)between.height, 3);
    if (!between.rgb) return rp_no_memory(err);
    rp_status status = rp_image_resize(from, &between, kind, err);
    if (status == RP_OK) status = rp_image_resize(&between, to, kind, err);
    rp_free(between.rgb);
    return status;
}
