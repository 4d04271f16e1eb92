#include "arch/rope.h"

#include <math.h>

#include "base/math.h"

/* Llama 3 slows the long waves by `factor`, keeps the short ones, and blends those between. */
static double llama3_turns(const rp_rope *rope, double turns) {
    const double in_context = turns * rope->original_context;
    if (in_context <= rope->slow_turns) return turns / rope->factor;
    if (in_context >= rope->fast_turns) return turns;
    const double kept = (in_context - rope->slow_turns) / (rope->fast_turns - rope->slow_turns);
    return (1 - kept) * turns / rope->factor + kept * turns;
}

/* The pair, not a whole number, whose wave makes this many turns within the original context. */
static double pair_with_turns(const rp_rope *rope, double turns, int32_t rotary_size) {
    const double wavelength = rp_math_log(rope->original_context / (2 * M_PI)) - rp_math_log(turns);
    return rotary_size * wavelength / (2 * rp_math_log(rope->theta));
}

/* YaRN does the same, but its blend is linear in the pair's number. The bounds are transformers'.
 */
static double yarn_turns(const rp_rope *rope, double turns, int32_t pair, int32_t rotary_size) {
    double first = pair_with_turns(rope, rope->fast_turns, rotary_size);
    double last = pair_with_turns(rope, rope->slow_turns, rotary_size);
    first = fmax(rope->whole_pairs ? floor(first) : first, 0);
    last = fmin(rope->whole_pairs ? ceil(last) : last, rotary_size - 1);
    const double slowed = fmin(fmax((pair - first) / (last == first ? 0.001 : last - first), 0), 1);
    return slowed * turns / rope->factor + (1 - slowed) * turns;
}

double rp_yarn_magnitude(double factor, double weight) {
    return factor <= 1 ? 1 : 0.1 * weight * rp_math_log(factor) + 1;
}

double rp_rope_turns(const rp_rope *rope, int32_t pair, int32_t rotary_size) {
    if (rope->type == RP_ROPE_NONE) return 0;
    const double turns =
        rp_math_exp(-2.0 * pair / rotary_size * rp_math_log(rope->theta)) / (2 * M_PI);
    switch (rope->type) {
    case RP_ROPE_LINEAR: return turns / rope->factor;
    case RP_ROPE_LLAMA3: return llama3_turns(rope, turns);
    case RP_ROPE_YARN: return yarn_turns(rope, turns, pair, rotary_size);
    case RP_ROPE_LONG: return rope->divisors[pair] ? turns / rope->divisors[pair] : turns;
    case RP_ROPE_PROPORTIONAL:
        return pair < (int32_t)(rope->turned_part * rotary_size / 2) ? turns / rope->factor : 0;
    case RP_ROPE_DEFAULT:
    case RP_ROPE_NONE: break;
    }
    return turns;
}
