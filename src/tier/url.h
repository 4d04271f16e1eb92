/* tier/url.h: where a Valkey or Redis server is. */
#ifndef RP_TIER_URL_H
#define RP_TIER_URL_H

#include <stdint.h>

#include "base/error.h"

typedef struct {
    char host[256], user[256], password[1024]; /* the last two may be empty */
    int32_t port, database;
} rp_valkey_address;

/* Reads valkey://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], or the same with redis://. `password`
 * is NULL, or stands for the one that the URL lacks; a single word before the @ is then the user,
 * and otherwise the password. No message repeats any of the input. */
rp_status rp_valkey_url_parse(const char *url, const char *password, rp_valkey_address *out,
                              rp_error *err);

#endif
