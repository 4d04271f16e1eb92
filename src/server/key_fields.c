/* Cache fields that follow an API key, as in "KEY;cache_salt=ann;overflow=prune". A router may drop
 * such fields from a body, and many clients cannot add them, but all of them pass the key on. */
#include "base/alloc.h"
#include "base/json_build.h"
#include "server/fields.h"
#include "server/salt.h"

static const rp_field *find_cache_field(const char *name) {
    for (const rp_field *field = rp_cache_fields; field->name; field++) {
        if (strcmp(field->name, name) == 0) return field;
    }
    return NULL;
}

/* Adds a salt to the settings, and any other field to `object`. Errors repeat nothing of the pair,
 * which may be a secret. */
static rp_status read_pair(char *name, rp_json_builder *object, rp_settings *settings,
                           rp_error *err) {
    char *value = strchr(name, '=');
    if (value) *value++ = 0;
    const rp_field *field = find_cache_field(name);
    if (!value || !value[0] || !(field || rp_is_salt_field(name))) {
        return rp_fail(err, RP_INVALID,
                       "each ';' must be followed by a cache field and its value, as in "
                       "KEY;cache_salt=SALT");
    }
    if (!field) return rp_salt_add(&settings->request.tenant.salt, value, strlen(value), err);

    /* Numbers, true and false are JSON; a word such as prune is written without quotes. */
    rp_json *json = NULL;
    const rp_status status = rp_json_parse(value, strlen(value), RP_JSON_REQUEST, &json, NULL);
    if (json) {
        rp_build_shared(object, object->root, field->name, json);
    } else {
        rp_build_text(object, object->root, field->name, value);
    }
    rp_json_free(&json);
    return status == RP_NO_MEMORY || object->failed ? rp_no_memory(err) : RP_OK;
}

static rp_status read_pairs(const char *given, rp_call *call, rp_error *err) {
    char *text = rp_copy_text(given, strlen(given)), *rest = NULL;
    if (!text) return rp_no_memory(err);
    rp_json_builder object = rp_build_begin();
    rp_status status = object.failed ? rp_no_memory(err) : RP_OK;
    for (char *pair = strtok_r(text, ";", &rest); pair && status == RP_OK;
         pair = strtok_r(NULL, ";", &rest)) {
        status = read_pair(pair, &object, &call->settings, err);
    }
    if (status == RP_OK) {
        status = rp_fields_read(rp_cache_fields, object.root, call, &call->settings, err);
    }
    rp_json_free(&object.root);
    rp_free(text);
    return rp_error_context(err, status, "after the API key");
}

rp_status rp_key_fields_read(rp_call *call, rp_error *err) {
    for (size_t i = 0; i < RP_KEY_HEADERS; i++) {
        if (call->client.key_fields[i]) RP_TRY(read_pairs(call->client.key_fields[i], call, err));
    }
    return RP_OK;
}
