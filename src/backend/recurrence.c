#include "backend/recurrence.h"

static bool is_in_strips(int32_t size, int32_t most) {
    return size > 0 && size <= most && size % RP_STRIP == 0;
}

rp_status rp_recurrence_check(const rp_recurrence_shape *s, rp_error *err) {
    if (s->n_taps < 2 || s->n_taps > RP_MAX_TAPS) {
        return rp_fail(err, RP_UNSUPPORTED, "a convolution of %d taps: it may have from 2 to %d",
                       s->n_taps, RP_MAX_TAPS);
    }
    if (!is_in_strips(s->value_size, INT32_MAX)) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "a recurrent layer's values come in runs of %d, which is no multiple of %d",
                       s->value_size, RP_STRIP);
    }
    if (s->kind == RP_SHORT_CONVOLUTION) return RP_OK;
    if (!is_in_strips(s->key_size, RP_MAX_SCAN_KEYS)) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "a recurrent state of %d rows: it must be a multiple of %d, up to %d",
                       s->key_size, RP_STRIP, RP_MAX_SCAN_KEYS);
    }
    if (s->n_key_heads < 1 || s->n_heads < 1 || s->n_heads % s->n_key_heads != 0) {
        return rp_fail(err, RP_UNSUPPORTED, "%d recurrent heads do not make %d equal groups",
                       s->n_heads, s->n_key_heads);
    }
    const int32_t width = rp_recurrence_output_width(s);
    if (!is_in_strips(s->norm_size, width) || width % s->norm_size != 0) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "a recurrent layer's norm of %d values: it must be a multiple of %d that "
                       "divides %d",
                       s->norm_size, RP_STRIP, width);
    }
    return RP_OK;
}

rp_state_layout rp_state_lay_out(const rp_recurrence_shape *shape, int32_t n_layers,
                                 size_t convolved_floats, size_t *page_size) {
    rp_state_layout layout = {0};
    if (n_layers == 0) return layout;
    layout.strip_floats = (size_t)shape->key_size * RP_STRIP;
    layout.matrices_floats = (size_t)shape->key_size * (size_t)rp_recurrence_output_width(shape);
    layout.history_floats = (size_t)(shape->n_taps - 1) * (size_t)rp_recurrence_channels(shape);
    layout.history_begin = (size_t)n_layers * layout.matrices_floats;
    layout.convolutions_begin = layout.history_begin + (size_t)n_layers * layout.history_floats;
    layout.n_floats = layout.convolutions_begin + convolved_floats;

    /* A program with no keys and values gets pages that hold the largest strip. */
    const size_t unit = layout.strip_floats > 0 ? layout.strip_floats : RP_STRIP;
    if (*page_size == 0) *page_size = sizeof(float) * RP_MAX_SCAN_KEYS * RP_STRIP;
    if (*page_size < unit * sizeof(float)) *page_size = unit * sizeof(float);
    layout.page_floats = *page_size / sizeof(float) / unit * unit;
    layout.n_pages = (int32_t)((layout.n_floats + layout.page_floats - 1) / layout.page_floats);
    return layout;
}
