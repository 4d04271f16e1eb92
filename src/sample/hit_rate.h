/* sample/hit_rate.h: how often some kind of guess has been right of late. It starts as {0}. */
#ifndef RP_SAMPLE_HIT_RATE_H
#define RP_SAMPLE_HIT_RATE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    float hits, trials; /* recent ones count for more */
} rp_hit_rate;

static inline void rp_hit_rate_add(rp_hit_rate *rate, bool hit) {
    const float kept = 63.0F / 64;
    rate->hits = rate->hits * kept + (float)hit;
    rate->trials = rate->trials * kept + 1;
}

/* `expected` counts for as much as a few trials. */
static inline float rp_hit_rate_chance(const rp_hit_rate *rate, float expected) {
    const float prior_trials = 4;
    return (rate->hits + prior_trials * expected) / (rate->trials + prior_trials);
}

#endif
