#include "tokenizer/lists.h"

#include <string.h>

#include "base/utf8.h"

void rp_lists_free(rp_lists *lists) {
    rp_buffer_free(&lists->tokens);
    rp_tokens_free(&lists->ids);
    rp_buffer_free(&lists->merges);
    lists->n_merges = 0;
}

static bool has_failed(const rp_lists *lists) {
    return lists->tokens.failed || lists->ids.failed || lists->merges.failed;
}

/* Turns the last spelling, which starts at `start`, from "a b" into two. */
static bool split_merge(rp_buffer *merges, size_t start) {
    char *space = merges->failed ? NULL : strchr(merges->data + start, ' ');
    if (space) *space = '\0';
    return space != NULL;
}

rp_status rp_lists_add_merge(rp_lists *lists, const char *text, size_t size, rp_error *err) {
    const size_t start = lists->merges.size;
    rp_buffer_append(&lists->merges, text, size);
    rp_buffer_byte(&lists->merges, '\0');
    if (has_failed(lists)) return rp_no_memory(err);
    if (memchr(text, '\0', size) || rp_utf8_valid_prefix(text, size) < size ||
        !split_merge(&lists->merges, start)) {
        return rp_fail(err, RP_INVALID, "merge %zu must be \"a b\", in UTF-8", lists->n_merges);
    }
    lists->n_merges++;
    return RP_OK;
}

/* Every function on a reader returns false to give up. What it skips, json-c checks later. */
typedef struct {
    const char *at, *end;
    const char *copied; /* the text before this is in `rest`, with the lists emptied */
    rp_buffer rest, key;
    rp_lists *lists;
    rp_error *err;
} reader;

static char peek(reader *r) {
    while (r->at < r->end &&
           (*r->at == ' ' || *r->at == '\n' || *r->at == '\r' || *r->at == '\t')) {
        r->at++;
    }
    return r->at < r->end ? *r->at : '\0';
}

static bool take(reader *r, char wanted) {
    if (peek(r) != wanted) return false;
    r->at++;
    return true;
}

/* Starts at the backslash. */
static bool read_escape(reader *r, rp_buffer *out) {
    static const char names[] = "\"\\/bfnrt", values[] = "\"\\/\b\f\n\r\t";
    int32_t code;
    const size_t size = rp_json_unicode_escape(r->at, (size_t)(r->end - r->at), &code);
    const char *name = r->end - r->at > 1 ? memchr(names, r->at[1], sizeof names - 1) : NULL;
    if (size == 0 && !name) return false;
    r->at += name ? 2 : size;
    char bytes[4] = {RP_SPELLED_NUL};
    if (name) code = (unsigned char)values[name - names];
    rp_buffer_append(out, bytes, code == 0 ? 1 : rp_utf8_encode(code, bytes));
    return true;
}

/* Appends the string and a NUL. */
static bool read_string(reader *r, rp_buffer *out) {
    if (!take(r, '"')) return false;
    for (;;) {
        const char *start = r->at, *at = start;
        while (at < r->end && *at != '"' && *at != '\\' && *at) at++;
        if (at == r->end) return false;
        r->at = at + (*at == '"');
        const size_t size = (size_t)(at - start);
        if (*at == '"') {
            rp_buffer_append(out, start, size + 1);
            if (!out->failed) out->data[out->size - 1] = '\0';
            return !out->failed;
        }
        rp_buffer_append(out, start, size);
        if (*at != '\\' || !read_escape(r, out)) return false;
    }
}

/* Stops at the comma or bracket after the value. */
static bool skip_value(reader *r) {
    size_t depth = 0;
    for (bool in_string = false; r->at < r->end; r->at++) {
        const char c = *r->at;
        if (in_string) {
            in_string = c != '"';
            r->at += c == '\\' && r->at + 1 < r->end;
            continue;
        }
        if (depth == 0 && (c == ',' || c == '}' || c == ']')) return true;
        in_string = c == '"';
        depth += c == '{' || c == '[';
        depth -= c == '}' || c == ']';
    }
    return false;
}

static bool read_items(reader *r, char open, char close, bool (*read_item)(reader *)) {
    if (!take(r, open)) return false;
    if (take(r, close)) return true;
    do {
        if (!read_item(r)) return false;
    } while (take(r, ','));
    return take(r, close);
}

static bool read_token(reader *r) {
    rp_buffer *tokens = &r->lists->tokens;
    const size_t start = tokens->size;
    if (!read_string(r, tokens) || !take(r, ':')) return false;
    int32_t id = 0;
    const bool is_zero = take(r, '0'); /* then no digit may follow */
    while (!is_zero && r->at < r->end && *r->at >= '0' && *r->at <= '9' && id <= RP_MAX_ID) {
        id = id * 10 + (*r->at++ - '0');
    }
    rp_tokens_push(&r->lists->ids, id);
    if ((is_zero || id > 0) && id <= RP_MAX_ID && (peek(r) == ',' || peek(r) == '}')) return true;
    rp_error_set(r->err, "the id of '%s' must be an integer from 0 to %d", tokens->data + start,
                 RP_MAX_ID);
    return false;
}

static bool read_merge(reader *r) {
    rp_buffer *out = &r->lists->merges;
    const size_t start = out->size, index = r->lists->n_merges++;
    if (take(r, '[') ? read_string(r, out) && take(r, ',') && read_string(r, out) && take(r, ']')
                     : read_string(r, out) && split_merge(out, start)) {
        return true;
    }
    rp_error_set(r->err, "merge %zu must be \"a b\" or [\"a\", \"b\"]", index);
    return false;
}

/* Reads a list, and leaves only its brackets. A value of another type stays as it is. */
static bool cut_list(reader *r, char open, char close, bool (*read_item)(reader *)) {
    if (peek(r) != open) return skip_value(r);
    rp_buffer_append(&r->rest, r->copied, (size_t)(r->at + 1 - r->copied));
    const bool is_read = read_items(r, open, close, read_item);
    r->copied = r->at - 1;
    return is_read;
}

static bool read_key(reader *r) {
    rp_buffer_truncate(&r->key, 0);
    return read_string(r, &r->key) && take(r, ':');
}

/* Of a repeated key the last counts, as in json-c. */
static bool read_model_member(reader *r) {
    if (!read_key(r)) return false;
    if (strcmp(r->key.data, "vocab") == 0) {
        rp_buffer_truncate(&r->lists->tokens, 0);
        r->lists->ids.count = 0;
        return cut_list(r, '{', '}', read_token);
    }
    if (strcmp(r->key.data, "merges") != 0) return skip_value(r);
    rp_buffer_truncate(&r->lists->merges, 0);
    r->lists->n_merges = 0;
    return cut_list(r, '[', ']', read_merge);
}

static bool read_root_member(reader *r) {
    if (!read_key(r)) return false;
    if (strcmp(r->key.data, "model") != 0 || peek(r) != '{') return skip_value(r);
    rp_lists_free(r->lists);
    return read_items(r, '{', '}', read_model_member);
}

rp_status rp_lists_read(const char *text, size_t size, rp_lists *lists, rp_json **rest,
                        rp_error *err) {
    rp_error cause = {.message = "it must hold a JSON object, with no comma after a last item"};
    reader r = {.at = text, .end = text + size, .copied = text, .lists = lists, .err = &cause};
    r.at += rp_utf8_bom_size(text, size);
    *rest = NULL;
    rp_status status = RP_INVALID;
    if (rp_utf8_valid_prefix(text, size) == size && read_items(&r, '{', '}', read_root_member)) {
        rp_buffer_append(&r.rest, r.copied, (size_t)(r.end - r.copied));
        status = RP_OK;
    }
    if (has_failed(lists) || r.rest.failed || r.key.failed) status = RP_NO_MEMORY;
    if (status == RP_OK)
        status = rp_json_parse(r.rest.data, r.rest.size, RP_JSON_FILE, rest, &cause);
    rp_buffer_free(&r.rest);
    rp_buffer_free(&r.key);
    if (status != RP_INVALID) return status == RP_OK ? RP_OK : rp_no_memory(err);
    /* A fault in the JSON itself comes first, and with its place in the whole text. */
    RP_TRY(rp_json_parse(text, size, RP_JSON_FILE, rest, err));
    rp_json_free(rest);
    return rp_fail(err, RP_INVALID, "%s", cause.message);
}
