/* sample/sampling.h: how a request wants its tokens chosen. */
#ifndef RP_SAMPLE_SAMPLING_H
#define RP_SAMPLE_SAMPLING_H

#include <stddef.h>
#include <stdint.h>

enum { RP_MAX_TOP_LOGPROBS = 20 };

typedef struct {
    int32_t token;
    float value;
} rp_token_value;

/* Applied in this order: bias, penalties, temperature, top_k, top_p, min_p. */
typedef struct {
    const rp_token_value *bias; /* added to logits; -INFINITY bans a token */
    size_t n_bias;
    const int32_t *suppressed; /* the tokens that the model's own settings ban */
    size_t n_suppressed;
    float repetition_penalty;                  /* 1 is off; counts the prompt and the reply */
    float presence_penalty, frequency_penalty; /* 0 is off; count the reply only */
    float temperature;                         /* 0 takes the likeliest token, lowest id first */
    int32_t top_k;                             /* 0 is off */
    float top_p;                               /* 1 is off */
    float min_p;                               /* 0 is off */
    uint64_t seed;
} rp_sampling;

/* Natural logarithms of the model's own probabilities, before any of the above. */
typedef struct {
    float chosen;
    int32_t n_top;
    rp_token_value top[RP_MAX_TOP_LOGPROBS]; /* likeliest first, then lowest id */
} rp_logprobs;

#endif
