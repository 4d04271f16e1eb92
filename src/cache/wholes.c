#include "cache/wholes.h"

#include "base/bounds.h"

rp_token_range rp_whole_around(const rp_wish *wish, int32_t at) {
    int32_t low = 0, high = wish->n_wholes;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (wish->wholes[middle].end <= at) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    const bool is_inside = low < wish->n_wholes && wish->wholes[low].begin < at;
    return is_inside ? wish->wholes[low] : (rp_token_range){at, at};
}

/* Trims pieces[first, last], which have no gap between them, and appends what is left. */
static bool trim_stretch(rp_plan *plan, const rp_wish *wish, int32_t first, int32_t last,
                         int32_t *n_kept) {
    const rp_span *pieces = plan->pieces;
    const int32_t begin = rp_whole_around(wish, pieces[first].position).end;
    const int32_t end = rp_whole_around(wish, pieces[last].position + pieces[last].count).begin;
    bool trimmed = false;
    for (int32_t i = first; i <= last; i++) {
        const rp_span piece = pieces[i];
        const int32_t from = rp_larger(piece.position, begin);
        const int32_t count = rp_smaller(piece.position + piece.count, end) - from;
        trimmed |= count < piece.count;
        if (count > 0)
            plan->pieces[(*n_kept)++] = rp_span_part(piece, from - piece.position, count);
    }
    return trimmed;
}

bool rp_drop_broken_wholes(rp_plan *plan, const rp_wish *wish) {
    bool trimmed = false;
    int32_t n_kept = 0;
    for (int32_t first = 0, i = 0; i < plan->n_pieces; i++) {
        const rp_span *piece = &plan->pieces[i];
        if (i + 1 < plan->n_pieces && piece[1].position == piece->position + piece->count) continue;
        trimmed |= trim_stretch(plan, wish, first, i, &n_kept);
        first = i + 1;
    }
    plan->n_pieces = n_kept;
    return trimmed;
}
