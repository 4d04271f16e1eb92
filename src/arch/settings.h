/* arch/settings.h: one view of a model's settings, whether they are in JSON or in a GGUF's
 * metadata.
 *
 * A setting that is absent or null leaves *out alone. One of the wrong type or out of range is
 * RP_INVALID, with a message that starts with its key in quotes. */
#ifndef RP_ARCH_SETTINGS_H
#define RP_ARCH_SETTINGS_H

#include "base/json.h"
#include "format/gguf.h"

enum { RP_MAX_MODEL_SIZE = 1 << 24, RP_MAX_MODEL_CONTEXT = 1 << 30 };

typedef struct {
    const rp_json *json; /* an object, or NULL */
    const rp_gguf *gguf; /* if not NULL, it is read instead */
    const char *prefix;  /* of a GGUF's keys, such as the architecture's name */
    rp_error *err;
    uint32_t claimed; /* a bit for each of the weighty keys that has been asked for */
    char key[96];
} rp_settings;

/* A setting's key in each format, or NULL where that format has none. */
typedef struct {
    const char *json, *gguf;
} rp_key;

#define RP_KEY(json, gguf) ((rp_key){json, gguf})
#define RP_JSON_KEY(name) RP_KEY(name, NULL)
#define RP_GGUF_KEY(name) RP_KEY(NULL, name)

/* The key as the file spells it, or NULL. It lasts until the next call on these settings. Like the
 * functions below, it claims the key for the family: see rp_settings_refuse_unclaimed. */
const char *rp_setting_name(rp_settings *settings, rp_key key);

/* A null counts as present. */
bool rp_setting_exists(rp_settings *settings, rp_key key);
rp_status rp_setting_require(rp_settings *settings, rp_key key);

rp_status rp_setting_bool(rp_settings *settings, rp_key key, bool *out);
rp_status rp_setting_int(rp_settings *settings, rp_key key, int32_t least, int32_t most,
                         int32_t *out);
rp_status rp_setting_number(rp_settings *settings, rp_key key, double least, double most,
                            double *out);
rp_status rp_setting_float(rp_settings *settings, rp_key key, double least, double most,
                           float *out);

/* A GGUF's one integer for all layers, or its list with one for each. */
rp_status rp_setting_for_layers(rp_settings *settings, rp_key key, int32_t n_layers, int32_t least,
                                int32_t most, int32_t *out);

/* A list in config.json with one of `names`, which end with NULL, for each layer. Gives indices. */
rp_status rp_setting_choices(rp_settings *settings, const char *key, const char *const *names,
                             int32_t n_layers, int32_t *out);

/* Marks the layers whose numbers are in a list in config.json, and no others. */
rp_status rp_setting_layer_numbers(rp_settings *settings, const char *key, int32_t n_layers,
                                   bool *out);

/* A list with a flag for each layer, written as a boolean or as 0 or 1. */
rp_status rp_setting_flags(rp_settings *settings, rp_key key, int32_t n_layers, bool *out);

/* Refuses any value but `wanted`, for which true is 1 and false is 0. A GGUF may give a list, with
 * one value for each layer. */
rp_status rp_setting_expect(rp_settings *settings, rp_key key, double wanted);

/* Refuses any string in config.json but `wanted`. */
rp_status rp_setting_expect_name(rp_settings *settings, const char *key, const char *wanted);

/* llama.cpp reads some weighty keys, which change the computation, in every architecture. This
 * refuses those that a GGUF sets and that its family has not asked for. */
rp_status rp_settings_refuse_unclaimed(rp_settings *settings);

/* Copies a JSON object's string. `name` is the default, or NULL if the field is required. */
rp_status rp_read_name(const rp_json *object, const char *key, const char *name, char *out,
                       size_t capacity, rp_error *err);

#endif
