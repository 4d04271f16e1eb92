/* arch/conformer_config.h: what Gemma 4's sound encoder has beyond the sizes of a tower. */
#ifndef RP_ARCH_CONFORMER_CONFIG_H
#define RP_ARCH_CONFORMER_CONFIG_H

#include <stdint.h>

enum { RP_MAX_CONFORMER_WINDOW = 64, RP_MAX_CONFORMER_CHANNELS = 512 };

typedef struct {
    int32_t channels[2];    /* of the two convolutions that come before the layers */
    int32_t n_taps;         /* of the convolution in each layer */
    int32_t window;         /* how many rows a query sees, its own included */
    int32_t first_position; /* the relative position of a query's own row */
    int32_t output_size;    /* of a row that goes into the projection */
    float score_cap;
    float residual_weight; /* multiplies what the feed-forward networks add */
    float largest_value;   /* values are clamped to this magnitude before most norms */
} rp_conformer_config;

#endif
