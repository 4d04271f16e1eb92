#include "server/salt.h"

/* The second is SGLang's. */
static const char *const salt_fields[] = {"cache_salt", "extra_key"};

static rp_status hash_salt(const rp_digest *earlier, const char *text, size_t size, rp_digest *out,
                           rp_error *err) {
    rp_hash hash;
    rp_hash_begin(&hash);
    if (earlier) rp_hash_field(&hash, earlier, sizeof *earlier);
    rp_hash_field(&hash, text, size);
    return rp_hash_end(&hash, out, err);
}

rp_status rp_salt_add(rp_digest *salt, const char *text, size_t size, rp_error *err) {
    static const rp_digest none;
    if (size == 0) return RP_OK;
    const rp_digest earlier = *salt;
    RP_TRY(hash_salt(NULL, text, size, salt, err));
    if (rp_digest_equal(&earlier, &none) || rp_digest_equal(&earlier, salt)) return RP_OK;
    return hash_salt(&earlier, text, size, salt, err);
}

bool rp_is_salt_field(const char *name) {
    for (size_t i = 0; i < RP_COUNT(salt_fields); i++) {
        if (strcmp(name, salt_fields[i]) == 0) return true;
    }
    return false;
}

bool rp_has_salt(const rp_json *object) {
    for (size_t i = 0; i < RP_COUNT(salt_fields); i++) {
        if (rp_json_get(object, salt_fields[i])) return true;
    }
    return false;
}

/* The salts of prompt `index`, of `n_prompts`. With 0 of them, a list is an error. */
static rp_status read_salts(const rp_json *object, size_t index, size_t n_prompts,
                            rp_settings *settings, rp_error *err) {
    for (size_t i = 0; i < RP_COUNT(salt_fields); i++) {
        const rp_json *value = rp_json_get(object, salt_fields[i]);
        if (n_prompts > 0 && rp_json_type_of(value) == RP_JSON_ARRAY) {
            if (rp_json_count(value) != n_prompts) {
                return rp_fail_field(err, RP_INVALID, salt_fields[i],
                                     "has %zu entries for %zu prompts", rp_json_count(value),
                                     n_prompts);
            }
            value = rp_json_at(value, index);
        }
        size_t size;
        const char *text = rp_json_string(value, &size);
        if (value && !text) {
            return rp_fail_field(err, RP_INVALID, salt_fields[i], "must be a string, not %s",
                                 rp_json_type_name(rp_json_type_of(value)));
        }
        RP_TRY(rp_salt_add(&settings->request.tenant.salt, text, size, err));
    }
    return RP_OK;
}

rp_status rp_salts_read(const rp_json *object, rp_settings *settings, rp_error *err) {
    return read_salts(object, 0, 0, settings, err);
}

rp_status rp_call_read_salted_prompts(rp_call *call, const rp_json *body, const char *key,
                                      unsigned forms, bool one_tenant, rp_error *err) {
    bool has_lists = false;
    for (size_t i = 0; i < RP_COUNT(salt_fields); i++) {
        has_lists |= rp_json_type_of(rp_json_get(body, salt_fields[i])) == RP_JSON_ARRAY;
    }
    if (!has_lists) RP_TRY(rp_salts_read(body, &call->settings, err));

    /* The tokenizer keeps ids for the tenant of the whole call, which would let prompts of several
     * tenants share them. Without a key it keeps nothing. */
    const rp_digest *caller = call->key;
    if (has_lists || !one_tenant) call->key = NULL;
    const rp_status status = rp_call_read_prompts(call, body, key, forms, err);
    call->key = caller;
    RP_TRY(status);

    for (size_t i = 0; has_lists && i < call->n_items; i++) {
        RP_TRY(read_salts(body, i, call->n_items, &call->items[i].settings, err));
    }
    return RP_OK;
}
