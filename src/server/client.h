/* server/client.h: who sent a request. */
#ifndef RP_SERVER_CLIENT_H
#define RP_SERVER_CLIENT_H

#include <stdbool.h>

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
