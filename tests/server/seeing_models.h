/* The configurations that the fuzzer of requests chooses from: a model for text, and models with
 * encoders. Their placeholders are the tokens 258 for pictures and 259 for sound. */
#ifndef TESTS_SERVER_SEEING_MODELS_H
#define TESTS_SERVER_SEEING_MODELS_H

#include "media/pieces.h"

typedef struct {
    const char *config; /* config.json */
    rp_encoders encoders;
} seeing_model;

enum { N_SEEING_MODELS = 3 };
extern const seeing_model seeing_models[N_SEEING_MODELS];

#endif
