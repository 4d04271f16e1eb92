/* server/salt.h: the salts that select a tenant's cache. A request may give several, in its fields
 * and after its API key. They combine, so none of them can undo another. */
#ifndef RP_SERVER_SALT_H
#define RP_SERVER_SALT_H

#include "server/call.h"

/* Adds a salt to *salt, which starts as zeros. One that is empty, or equal to the only one so far,
 * changes nothing. */
rp_status rp_salt_add(rp_digest *salt, const char *text, size_t size, rp_error *err);

bool rp_is_salt_field(const char *name);
bool rp_has_salt(const rp_json *object);

/* Adds the salts in `object`, which may be NULL. Each must be a string. */
rp_status rp_salts_read(const rp_json *object, rp_settings *settings, rp_error *err);

/* As rp_call_read_prompts, and adds the body's salts. Each may be a list with one for each prompt.
 * `one_tenant` is false if the caller will give the items further cache fields of their own. */
rp_status rp_call_read_salted_prompts(rp_call *call, const rp_json *body, const char *key,
                                      unsigned forms, bool one_tenant, rp_error *err);

#endif
