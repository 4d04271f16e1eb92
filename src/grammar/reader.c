#include "grammar/reader.h"

#include <string.h>

#include "grammar/unenforced.h"

/* Each path is a search through the schema. Past this many values, no more keywords are noted. */
enum { MAX_SEARCHED = 8 << 20 };

/* The way from the root to a value, from its last step back. */
typedef struct step {
    const struct step *before;
    const char *key; /* NULL for an array's item */
    size_t index;
} step;

/* As a JSON pointer. */
static void write_path(const step *last, rp_buffer *path) {
    if (!last) {
        rp_buffer_byte(path, '#');
        return;
    }
    write_path(last->before, path);
    rp_buffer_byte(path, '/');
    if (!last->key) rp_buffer_printf(path, "%zu", last->index);
    for (const char *at = last->key; at && *at; at++) {
        if (*at == '~' || *at == '/') {
            rp_buffer_text(path, *at == '~' ? "~0" : "~1");
        } else {
            rp_buffer_byte(path, *at);
        }
    }
}

static bool find_path(const rp_schema_reader *reader, const rp_json *from, const step *way,
                      const rp_json *wanted, rp_buffer *path) {
    reader->noted->n_searched++;
    if (from == wanted) {
        write_path(way, path);
        return true;
    }
    rp_json_member member = {0};
    for (size_t i = 0; i < rp_json_count(from); i++) {
        const rp_json *value = rp_json_next(from, &member) ? member.value : rp_json_at(from, i);
        if (find_path(reader, value, &(step){way, member.key, i}, wanted, path)) return true;
    }
    return false;
}

rp_status rp_schema_fail(const rp_schema_reader *reader, rp_status status, const rp_json *schema,
                         const char *keyword, const char *problem, const char *detail) {
    rp_buffer path = {0};
    find_path(reader, reader->root, NULL, schema, &path);
    rp_error_set(reader->err, "'%s' at %s %s%s", keyword, rp_buffer_string(&path), problem, detail);
    const bool failed = path.failed;
    rp_buffer_free(&path);
    return failed ? rp_no_memory(reader->err) : status;
}

static void note(const rp_schema_reader *reader, const rp_json *schema, const char *keyword,
                 const char *why) {
    rp_noted_keywords *noted = reader->noted;
    if (noted->count == RP_MAX_UNENFORCED || noted->n_searched > MAX_SEARCHED ||
        reader->builder->grammar->unenforced.count == RP_MAX_UNENFORCED) {
        return;
    }
    for (size_t i = 0; i < noted->count; i++) {
        const char *old = noted->items[i].keyword;
        if (noted->items[i].schema == schema &&
            (old && keyword ? strcmp(old, keyword) == 0 : old == keyword)) {
            return;
        }
    }
    noted->items[noted->count].schema = schema;
    noted->items[noted->count++].keyword = keyword;
    rp_buffer path = {0};
    find_path(reader, reader->root, NULL, schema, &path);
    if (path.failed) reader->effort->status = RP_NO_MEMORY;
    rp_unenforced_add(reader->builder,
                      &(rp_unenforced){reader->tool, keyword, rp_buffer_string(&path),
                                       *why ? why : "it is not supported"});
    rp_buffer_free(&path);
}

rp_status rp_schema_ignore(const rp_schema_reader *reader, const rp_json *schema,
                           const char *keyword, const char *why) {
    if (!reader->strict) {
        note(reader, schema, keyword, why);
        return rp_effort_check(reader->effort, reader->err);
    }
    rp_error detail;
    rp_error_set(&detail, "%s%s, so leave it out", *why ? ": " : "", why);
    return rp_schema_fail(reader, RP_UNSUPPORTED, schema, keyword, "cannot be enforced",
                          detail.message);
}

bool rp_schema_forgive(const rp_schema_reader *reader, rp_status status, const rp_json *schema) {
    if (status != RP_INVALID || !reader->tool || reader->strict || schema == reader->root ||
        reader->effort->status != RP_OK || reader->noted->n_searched > MAX_SEARCHED) {
        return false;
    }
    note(reader, schema, NULL, reader->err->message);
    return true;
}
