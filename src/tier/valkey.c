#include "tier/valkey.h"

#include <hiredis.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

#define PREFIX "reprise:"
#define LIFETIME "604800" /* seconds */

static const struct timeval TIMEOUT = {.tv_sec = 4};

typedef struct {
    rp_storage store;
    rp_valkey_address address;
    redisContext *link; /* NULL while there is no connection */
} valkey;

static void hang_up(valkey *v) {
    if (v->link) redisFree(v->link);
    v->link = NULL;
}

/* Replies may be left unread, so the connection is of no more use. */
static rp_status lose(valkey *v, rp_error *err) {
    const char *cause = v->link && v->link->err ? v->link->errstr : "it does not answer as Valkey";
    if (strstr(cause, "temporarily unavailable")) cause = "it does not answer";
    rp_error_set(err, "cannot reach %s: %s", v->store.place, cause);
    hang_up(v);
    return RP_IO;
}

/* Sends what has been appended, and takes the next reply. The caller frees *out. */
static rp_status receive(valkey *v, redisReply **out, rp_error *err) {
    void *reply = NULL;
    *out = NULL;
    if (redisGetReply(v->link, &reply) != REDIS_OK || !reply) {
        lose(v, err);
        return RP_IO;
    }
    const redisReply *got = reply;
    if (got->type != REDIS_REPLY_ERROR) {
        *out = reply;
        return RP_OK;
    }
    /* For an unknown command the server quotes its arguments, which must stay out of the log. */
    const char *arguments = strstr(got->str, ", with args");
    const bool wants_password = strncmp(got->str, "NOAUTH", 6) == 0;
    rp_error_set(err, "%s refuses: %.*s%s", v->store.place,
                 (int)(arguments ? (size_t)(arguments - got->str) : strlen(got->str)), got->str,
                 wants_password ? " Use --cache-password-file or REPRISE_CACHE_PASSWORD" : "");
    freeReplyObject(reply);
    return RP_BUSY;
}

/* The same for a reply of which at most the number matters. */
static rp_status receive_number(valkey *v, long long *out, rp_error *err) {
    redisReply *reply;
    RP_TRY(receive(v, &reply, err));
    if (out) *out = reply->type == REDIS_REPLY_INTEGER ? reply->integer : 0;
    freeReplyObject(reply);
    return RP_OK;
}

static rp_status log_in(valkey *v, rp_error *err) {
    const rp_valkey_address *a = &v->address;
    if (a->user[0] || a->password[0]) {
        if (a->user[0]) redisAppendCommand(v->link, "AUTH %s %s", a->user, a->password);
        if (!a->user[0]) redisAppendCommand(v->link, "AUTH %s", a->password);
        const rp_status status = receive_number(v, NULL, err);
        if (status == RP_BUSY) {
            rp_error_set(err, "%s does not accept the user or the password", v->store.place);
        }
        RP_TRY(status);
    }
    if (a->database) redisAppendCommand(v->link, "SELECT %d", (int)a->database);
    if (!a->database) redisAppendCommand(v->link, "PING");
    return receive_number(v, NULL, err);
}

/* Between commands there is nothing to read, unless the server has closed the connection. */
static rp_status reach(valkey *v, rp_error *err) {
    if (v->link && poll(&(struct pollfd){v->link->fd, POLLIN, 0}, 1, 0) == 0) return RP_OK;
    hang_up(v);
    v->link = redisConnectWithTimeout(v->address.host, v->address.port, TIMEOUT);
    if (!v->link) return rp_no_memory(err);
    if (v->link->err || redisSetTimeout(v->link, TIMEOUT) != REDIS_OK) return lose(v, err);
    redisEnableKeepAlive(v->link);
    v->link->reader->maxbuf = 0; /* or it would be freed and grown again for each page */
    if (log_in(v, err) == RP_OK) return RP_OK;
    hang_up(v);
    return RP_IO;
}

static rp_status probe(rp_storage *store, rp_error *err) {
    valkey *v = (valkey *)store;
    RP_TRY(reach(v, err));
    redisAppendCommand(v->link, "PING");
    return receive_number(v, NULL, err) == RP_OK ? RP_OK : RP_IO;
}

/* Sends one command for each item, and notes which of them give 1. After a refusal it still takes
 * the other replies, so that the connection can be used again. */
static rp_status ask_each(valkey *v, bool renews, const rp_stored *items, size_t count,
                          bool *present, rp_error *err) {
    for (size_t i = 0; i < count; i++) {
        const rp_stored_text name = rp_stored_spell(&items[i]);
        if (renews) redisAppendCommand(v->link, "EXPIRE " PREFIX "%s " LIFETIME, name.text);
        if (!renews) redisAppendCommand(v->link, "EXISTS " PREFIX "%s", name.text);
    }
    rp_status result = RP_OK;
    for (size_t i = 0; i < count && v->link; i++) {
        long long found = 0;
        const rp_status status = receive_number(v, &found, err);
        if (status != RP_OK) result = status;
        present[i] = found == 1;
    }
    return result;
}

/* A read-only replica refuses EXPIRE, and so does any server to a user who may only read. */
static rp_status touch(rp_storage *store, const rp_stored *items, size_t count, bool *present,
                       rp_error *err) {
    valkey *v = (valkey *)store;
    RP_TRY(reach(v, err));
    const rp_status status = ask_each(v, true, items, count, present, err);
    return status == RP_BUSY ? ask_each(v, false, items, count, present, err) : status;
}

static rp_status get(rp_storage *store, const rp_stored *items, size_t count, size_t size,
                     rp_stored_sink *sink, void *context, rp_error *err) {
    (void)size;
    valkey *v = (valkey *)store;
    RP_TRY(reach(v, err));
    for (size_t i = 0; i < count; i++) {
        const rp_stored_text name = rp_stored_spell(&items[i]);
        redisAppendCommand(v->link, "GET " PREFIX "%s", name.text);
    }
    bool wanted = true;
    for (size_t i = 0; i < count; i++) {
        redisReply *reply;
        const rp_status status = receive(v, &reply, err);
        if (status != RP_OK) {
            hang_up(v);
            return status;
        }
        const bool found = reply->type == REDIS_REPLY_STRING;
        wanted = wanted && sink(context, i, found ? reply->str : NULL, found ? reply->len : 0);
        freeReplyObject(reply);
    }
    return RP_OK;
}

static rp_status add(rp_storage *store, const rp_stored *item, const void *bytes, size_t size,
                     rp_error *err) {
    valkey *v = (valkey *)store;
    const rp_stored_text name = rp_stored_spell(item);
    RP_TRY(reach(v, err));
    redisAppendCommand(v->link, "SET " PREFIX "%s %b NX EX " LIFETIME, name.text, bytes, size);
    return receive_number(v, NULL, err);
}

static rp_status remove_item(rp_storage *store, const rp_stored *item, rp_error *err) {
    valkey *v = (valkey *)store;
    const rp_stored_text name = rp_stored_spell(item);
    RP_TRY(reach(v, err));
    redisAppendCommand(v->link, "DEL " PREFIX "%s", name.text);
    return receive_number(v, NULL, err);
}

static bool is_item(const redisReply *key, rp_stored *item) {
    return key->type == REDIS_REPLY_STRING && key->len == strlen(key->str) &&
           strncmp(key->str, PREFIX, strlen(PREFIX)) == 0 &&
           rp_stored_parse(key->str + strlen(PREFIX), item);
}

typedef rp_status key_visitor(valkey *v, const redisReply *keys, void *context, rp_error *err);

/* Visits all of our keys, a batch at a time. */
static rp_status scan(valkey *v, key_visitor *visit, void *context, rp_error *err) {
    RP_TRY(reach(v, err));
    char cursor[32] = "0";
    rp_status status;
    do {
        redisReply *reply;
        redisAppendCommand(v->link, "SCAN %s MATCH " PREFIX "* COUNT 1000", cursor);
        RP_TRY(receive(v, &reply, err));
        if (reply->type == REDIS_REPLY_ARRAY && reply->elements == 2 &&
            reply->element[0]->type == REDIS_REPLY_STRING) {
            snprintf(cursor, sizeof cursor, "%s", reply->element[0]->str);
            status = visit(v, reply->element[1], context, err);
        } else {
            status = lose(v, err);
        }
        freeReplyObject(reply);
    } while (status == RP_OK && strcmp(cursor, "0") != 0);
    if (status != RP_OK) hang_up(v);
    return status;
}

typedef struct {
    bool clears;
    rp_holdings *found;
} surveying;

static rp_status survey_keys(valkey *v, const redisReply *keys, void *context, rp_error *err) {
    const bool clear = ((const surveying *)context)->clears;
    rp_holdings *out = ((const surveying *)context)->found;
    rp_stored item;
    for (size_t i = 0; i < keys->elements; i++) {
        if (!is_item(keys->element[i], &item)) continue;
        redisAppendCommand(v->link, "STRLEN %s", keys->element[i]->str);
        if (clear) redisAppendCommand(v->link, "DEL %s", keys->element[i]->str);
    }
    for (size_t i = 0; i < keys->elements; i++) {
        if (!is_item(keys->element[i], &item)) continue;
        long long size = 0;
        RP_TRY(receive_number(v, &size, err));
        if (clear) RP_TRY(receive_number(v, NULL, err));
        out->n_pages += !item.is_mark && size > 0;
        out->bytes += (uint64_t)size;
    }
    return RP_OK;
}

static rp_status survey(rp_storage *store, bool clear, rp_holdings *out, rp_error *err) {
    *out = (rp_holdings){0};
    return scan((valkey *)store, survey_keys, &(surveying){clear, out}, err);
}

typedef struct {
    rp_stored_filter *filter;
    void *context;
} sweeping;

static rp_status sweep_keys(valkey *v, const redisReply *keys, void *context, rp_error *err) {
    const sweeping *s = context;
    size_t n_sent = 0;
    s->filter(s->context, NULL);
    for (size_t i = 0; i < keys->elements; i++) {
        rp_stored item = {0};
        if (!is_item(keys->element[i], &item) || !s->filter(s->context, &item)) continue;
        redisAppendCommand(v->link, "DEL %s", keys->element[i]->str);
        n_sent++;
    }
    for (; n_sent > 0; n_sent--) RP_TRY(receive_number(v, NULL, err));
    return RP_OK;
}

static rp_status sweep(rp_storage *store, rp_stored_filter *filter, void *context, rp_error *err) {
    return scan((valkey *)store, sweep_keys, &(sweeping){filter, context}, err);
}

static rp_status clone_valkey(const rp_storage *store, rp_storage **out, rp_error *err) {
    return rp_valkey_storage_open(&((const valkey *)store)->address, out, err);
}

static void destroy(rp_storage *store) {
    hang_up((valkey *)store);
    rp_free(store);
}

static const rp_storage_kind KIND = {"valkey", clone_valkey, destroy,     probe,  NULL, touch,
                                     get,      add,          remove_item, survey, sweep};

rp_status rp_valkey_storage_open(const rp_valkey_address *address, rp_storage **out,
                                 rp_error *err) {
    valkey *v = rp_alloc(1, sizeof *v);
    *out = (rp_storage *)v;
    if (!v) return rp_no_memory(err);
    *v = (valkey){.store.kind = &KIND, .address = *address};
    snprintf(v->store.place, sizeof v->store.place,
             strchr(address->host, ':') ? "valkey://[%s]:%d" : "valkey://%s:%d", address->host,
             (int)address->port);
    if (address->database) {
        const size_t length = strlen(v->store.place);
        snprintf(v->store.place + length, sizeof v->store.place - length, "/%d",
                 (int)address->database);
    }
    return RP_OK;
}
