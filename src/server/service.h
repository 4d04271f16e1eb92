/* server/service.h: what the routes serve. Fixed once the server starts, so any thread may read. */
#ifndef RP_SERVER_SERVICE_H
#define RP_SERVER_SERVICE_H

#include "chat/chat.h"
#include "engine/engine.h"
#include "senses/speech.h"

typedef struct {
    rp_engine *engine; /* parsers need it only if they are given a key, or for speech */
    const rp_tokenizer *tokenizer;
    const rp_chat *chat;
    rp_speech *speech; /* NULL without --speech-model */
    const char *model_name;
    rp_engine_info info;
    rp_request defaults;
    bool allow_shift; /* requests may have RP_REUSE_SHIFT */
    bool prune;       /* the default for requests */
    bool needs_key;
    int64_t started; /* Unix time */
} rp_service;

enum { RP_KEY_HEADERS = 2 }; /* Authorization and x-api-key */

/* A request's sender. The functions are for slow work, on its connection's thread. With {0}, nobody
 * is asked or told. */
typedef struct {
    bool (*is_waiting)(void *context); /* false once it has left, or the server stops */
    void (*step_aside)(void *context); /* lets other large bodies be parsed meanwhile */
    void *context;
    const char *key_fields[RP_KEY_HEADERS]; /* what follows a semicolon after the key, or NULL */
} rp_client;

#endif
