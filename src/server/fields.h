/* server/fields.h: a request's fields, as tables.
 *
 * A field that is absent or null keeps its default, and one that no table lists is ignored. Rows
 * are read in order, so of two that set the same thing the later wins. A table ends with {0}. */
#ifndef RP_SERVER_FIELDS_H
#define RP_SERVER_FIELDS_H

#include "server/call.h"

enum { RP_MAX_STOPS = 64, RP_MAX_STOP_SIZE = 1024 };

/* One field that is present. */
typedef struct {
    const struct rp_field *field;
    const char *name;
    const rp_json *object, *value;
    rp_call *call;
    rp_settings *settings;
} rp_field_input;

typedef rp_status rp_field_reader(const rp_field_input *input, rp_error *err);

typedef struct rp_field {
    const char *name;
    rp_field_reader *read;
    size_t offset; /* in rp_settings */
    double least, most;
    const char *word;
} rp_field;

rp_status rp_fields_read(const rp_field *table, const rp_json *object, rp_call *call,
                         rp_settings *settings, rp_error *err);

/* Those of every dialect: how tokens are chosen, how the cache and the context are used, and what
 * is refused. The last comes after the first, as it looks at the penalty. */
extern const rp_field rp_sampling_fields[], rp_cache_fields[], rp_refused_fields[];

/* The cache fields that follow the client's API key. They are read first, so a body's own win. */
rp_status rp_key_fields_read(rp_call *call, rp_error *err);

/* Reads those and the three tables into the call's settings, but not the body's salts. */
rp_status rp_fields_read_shared(const rp_json *body, rp_call *call, rp_error *err);

/* Those of every chat dialect: the body's salts and these fields. Dialects differ on "thinking",
 * so each has its own row for that. */
extern const rp_field rp_reasoning_fields[];
rp_status rp_fields_read_chat(const rp_json *body, rp_call *call, rp_error *err);
rp_field_reader rp_field_thinking, rp_field_reasoning_budget;

/* Once off, it stays off. */
void rp_switch_reasoning(rp_settings *settings, bool on);

/* Returns whether the value names a degree of reasoning. Of several, the lowest holds. */
bool rp_read_degree(rp_settings *settings, const rp_json *name);

rp_field_reader rp_field_flag, rp_field_int, rp_field_float;
rp_field_reader rp_field_limit, rp_field_seed, rp_field_stops, rp_field_n_probs;

#define RP_FLAG(key, member)                                                                       \
    { key, rp_field_flag, offsetof(rp_settings, member), 0, 0, NULL }
#define RP_INT(key, member, least, most)                                                           \
    { key, rp_field_int, offsetof(rp_settings, member), least, most, NULL }
#define RP_FLOAT(key, member, least, most)                                                         \
    { key, rp_field_float, offsetof(rp_settings, member), least, most, NULL }
#define RP_CUSTOM(key, reader)                                                                     \
    { key, reader, 0, 0, 0, NULL }

/* max_tokens under some name. `least` is 0, or -1 where that means no limit. */
#define RP_LIMIT(key, least)                                                                       \
    { key, rp_field_limit, 0, least, 0, NULL }

/* Known fields that we cannot honour. Only the value that asks for nothing passes. */
rp_field_reader rp_field_only_null, rp_field_only_empty, rp_field_only_number, rp_field_at_most;

#define RP_ONLY_NULL(key) RP_CUSTOM(key, rp_field_only_null)
#define RP_ONLY_EMPTY(key) RP_CUSTOM(key, rp_field_only_empty) /* false, 0, "", [] or {} */
#define RP_ONLY_NUMBER(key, number)                                                                \
    { key, rp_field_only_number, 0, number, number, NULL }
#define RP_AT_MOST(key, number)                                                                    \
    { key, rp_field_at_most, 0, 0, number, NULL }

/* As RP_ONLY_EMPTY, with the way out for the error's message. */
#define RP_INSTEAD(key, advice)                                                                    \
    { key, rp_field_only_empty, 0, 0, 0, advice }

#endif
