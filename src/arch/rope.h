/* arch/rope.h: the settings of RoPE, which mean what they do in transformers, and the frequencies
 * that follow from them. */
#ifndef RP_ARCH_ROPE_H
#define RP_ARCH_ROPE_H

#include "arch/config.h"
#include "arch/settings.h"

typedef enum {
    RP_ROPE_DEFAULT,
    RP_ROPE_LINEAR,
    RP_ROPE_LLAMA3,
    RP_ROPE_YARN,
    RP_ROPE_LONG,
    RP_ROPE_PROPORTIONAL, /* as the linear one, but only the first pairs turn */
    RP_ROPE_NONE,
} rp_rope_type;

/* Fields that the type does not use are 0. */
typedef struct {
    rp_rope_type type;
    double theta, factor;
    /* Waves that make fewer turns than the first within the original context are slowed by
     * `factor`, and those that make more than the second are kept. */
    double slow_turns, fast_turns;
    int32_t original_context;
    bool whole_pairs;                  /* YaRN's `truncate`: the blend begins and ends on a pair */
    double attention_factor;           /* YaRN's and LongRoPE's, on queries and on keys */
    float divisors[RP_MAX_ROPE_PAIRS]; /* LongRoPE's, for each pair's frequency */
    double turned_part;                /* of the pairs, in proportional RoPE */
} rp_rope;

/* *rope holds the theta, and for a GGUF the factor, to take if the settings give none. Sets the
 * configuration's rotary_size, and YaRN may raise its length. */
rp_status rp_rope_read(rp_settings *settings, rp_config *config, rp_rope *rope);

/* The same from a config.json in which layers with a sliding window have a RoPE of their own. */
rp_status rp_rope_read_both(rp_settings *settings, rp_config *config, rp_rope *full,
                            rp_rope *windowed);

double rp_yarn_magnitude(double factor, double weight);

/* Whole turns for one position, of a pair among the `rotary_size` values that are turned. */
double rp_rope_turns(const rp_rope *rope, int32_t pair, int32_t rotary_size);

#endif
