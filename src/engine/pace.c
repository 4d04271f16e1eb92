#include "engine/pace.h"

#include <math.h>
#include <stdbool.h>

static const double NEW_WEIGHT = 1.0 / 32;

/* A time counts as at most this many times the expected one, so that a hiccup does little harm. */
static const double MOST_SURPRISE = 1.5;

/* Steps whose rows vary by this much say as much about the slope as what was believed before. */
static const double BELIEF = 1;

/* Without drafts all steps are alike, and say nothing about the slope. So that noise cannot end
 * drafting for good, the belief goes back to the assumed cost at this rate, and has bounds. */
static const double FORGETTING = 1.0 / 256;
static const double LEAST_SHARE_OF_ASSUMED = 0.5, MOST_SHARED_COST = 32;

static void blend(double *mean, double value, double weight) {
    *mean += (value - *mean) * weight;
}

void rp_pace_add_step(rp_pace *pace, double rows, double seconds) {
    if (!(seconds > 0)) return;
    /* After a far quicker step it starts afresh: the earlier ones had waited for something. */
    const double expected = (pace->shared_cost + rows) * pace->row_seconds;
    const bool is_first = expected == 0 || seconds * 2 * MOST_SURPRISE < expected;
    const double weight = is_first ? 1 : NEW_WEIGHT;
    if (is_first) pace->draft_seconds = 0;
    if (!is_first) seconds = fmin(seconds, MOST_SURPRISE * expected);
    blend(&pace->shared_cost, pace->assumed_cost, FORGETTING);
    blend(&pace->rows, rows, weight);
    blend(&pace->seconds, seconds, weight);
    blend(&pace->rows_squared, rows * rows, weight);
    blend(&pace->product, rows * seconds, weight);

    const double variance = pace->rows_squared - pace->rows * pace->rows;
    const double covariance = pace->product - pace->rows * pace->seconds;
    const double believed = pace->seconds / (pace->shared_cost + pace->rows);
    const double slope = (covariance + BELIEF * believed) / (variance + BELIEF);
    const double least_cost = LEAST_SHARE_OF_ASSUMED * pace->assumed_cost;
    pace->row_seconds = fmin(fmax(slope, pace->seconds / (MOST_SHARED_COST + pace->rows)),
                             pace->seconds / (least_cost + pace->rows));
    pace->shared_cost = pace->seconds / pace->row_seconds - pace->rows;
    if (pace->draft_seconds > 0) pace->draft_cost = pace->draft_seconds / pace->row_seconds;
}

void rp_pace_add_draft_pass(rp_pace *pace, double seconds) {
    if (pace->row_seconds == 0) return;
    if (pace->draft_seconds == 0) pace->draft_seconds = pace->draft_cost * pace->row_seconds;
    blend(&pace->draft_seconds, fmin(seconds, 2 * MOST_SURPRISE * pace->draft_seconds),
          4 * NEW_WEIGHT);
}
