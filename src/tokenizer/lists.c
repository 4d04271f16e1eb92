#include "tokenizer/lists.h"

#include <stdlib.h>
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

static bool append_string(rp_buffer *out, const rp_json *string) {
    size_t size;
    const char *text = rp_json_string(string, &size);
    if (!text || strlen(text) < size) return false;
    rp_buffer_append(out, text, size + 1);
    return true;
}

static bool append_merge(rp_buffer *out, const rp_json *merge) {
    const size_t start = out->size;
    if (append_string(out, merge)) return split_merge(out, start);
    return rp_json_count(merge) == 2 && append_string(out, rp_json_at(merge, 0)) &&
           append_string(out, rp_json_at(merge, 1));
}

rp_status rp_lists_from_tree(rp_lists *lists, const rp_json *model, rp_error *err) {
    const rp_json *vocab = rp_json_get(model, "vocab"), *merges = rp_json_get(model, "merges");
    for (rp_json_member member = {0}; rp_json_next(vocab, &member);) {
        int64_t id;
        if (!rp_json_int(member.value, &id) || id < 0 || id > RP_MAX_ID) {
            return rp_fail(err, RP_INVALID, "the id of '%s' must be an integer from 0 to %d",
                           member.key, RP_MAX_ID);
        }
        rp_buffer_append(&lists->tokens, member.key, strlen(member.key) + 1);
        rp_tokens_push(&lists->ids, (int32_t)id);
    }
    if (rp_json_type_of(merges) != RP_JSON_ARRAY) {
        return rp_fail(err, RP_INVALID, "a BPE model must have an array of 'merges'");
    }
    for (; lists->n_merges < rp_json_count(merges); lists->n_merges++) {
        if (!append_merge(&lists->merges, rp_json_at(merges, lists->n_merges)) &&
            !has_failed(lists)) {
            return rp_fail(err, RP_INVALID, "merge %zu must be \"a b\" or [\"a\", \"b\"]",
                           lists->n_merges);
        }
    }
    return has_failed(lists) ? rp_no_memory(err) : RP_OK;
}

/* Every function on a reader returns false to give up. What it skips, json-c checks later. */
typedef struct {
    const char *at, *end;
    const char *copied; /* the text before this is in `rest`, less the lists */
    rp_buffer rest, key;
    rp_lists *lists;
    bool has_model, has_vocab, has_merges;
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

/* Reads what follows a backslash. */
static bool read_escape(reader *r, rp_buffer *out) {
    static const char names[] = "\"\\/bfnrt", values[] = "\"\\/\b\f\n\r\t";
    if (r->end - r->at < 5) return false;
    const char kind = *r->at++, *name = memchr(names, kind, sizeof names - 1);
    if (name) rp_buffer_byte(out, values[name - names]);
    if (kind != 'u') return name != NULL;
    char text[5] = {0};
    memcpy(text, r->at, 4);
    r->at += 4;
    if (strspn(text, "0123456789abcdefABCDEF") < 4) return false;
    const int32_t code = (int32_t)strtol(text, NULL, 16);
    if (code >= 0xD800 && code <= 0xDFFF) return false;
    if (code == 0) {
        rp_buffer_byte(out, RP_SPELLED_NUL);
    } else {
        rp_buffer_append(out, text, rp_utf8_encode(code, text));
    }
    return true;
}

/* Appends the string and a NUL. */
static bool read_string(reader *r, rp_buffer *out) {
    if (!take(r, '"')) return false;
    for (;;) {
        const char *start = r->at, *at = start;
        while (at < r->end && *at != '"' && *at != '\\' && (uint8_t)*at >= ' ') at++;
        if (at == r->end) return false;
        r->at = at + 1;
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
    if (!read_string(r, &r->lists->tokens) || !take(r, ':')) return false;
    if (peek(r) == '0') { /* no digit may follow */
        r->at++;
        rp_tokens_push(&r->lists->ids, 0);
        return true;
    }
    int32_t id = 0;
    for (; r->at < r->end && *r->at >= '0' && *r->at <= '9' && id <= RP_MAX_ID; r->at++) {
        id = id * 10 + (*r->at - '0');
    }
    rp_tokens_push(&r->lists->ids, id);
    return id > 0 && id <= RP_MAX_ID;
}

static bool read_merge(reader *r) {
    rp_buffer *out = &r->lists->merges;
    const size_t start = out->size;
    r->lists->n_merges++;
    if (!take(r, '[')) return read_string(r, out) && split_merge(out, start);
    return read_string(r, out) && take(r, ',') && read_string(r, out) && take(r, ']');
}

/* Reads a list, and leaves null in its place. */
static bool cut_list(reader *r, char open, char close, bool (*read_item)(reader *)) {
    rp_buffer_append(&r->rest, r->copied, (size_t)(r->at - r->copied));
    rp_buffer_text(&r->rest, "null");
    const bool is_read = read_items(r, open, close, read_item);
    r->copied = r->at;
    return is_read;
}

static bool read_key(reader *r) {
    rp_buffer_truncate(&r->key, 0);
    return read_string(r, &r->key) && take(r, ':');
}

static bool is_first(bool *seen) {
    const bool was_seen = *seen;
    *seen = true;
    return !was_seen;
}

static bool read_model_member(reader *r) {
    if (!read_key(r)) return false;
    if (strcmp(r->key.data, "vocab") == 0) {
        return is_first(&r->has_vocab) && cut_list(r, '{', '}', read_token);
    }
    if (strcmp(r->key.data, "merges") == 0) {
        return is_first(&r->has_merges) && cut_list(r, '[', ']', read_merge);
    }
    return skip_value(r);
}

static bool read_root_member(reader *r) {
    if (!read_key(r)) return false;
    if (strcmp(r->key.data, "model") != 0) return skip_value(r);
    return is_first(&r->has_model) && read_items(r, '{', '}', read_model_member);
}

rp_json *rp_lists_from_text(rp_lists *lists, const char *text, size_t size) {
    reader r = {.at = text, .end = text + size, .copied = text, .lists = lists};
    r.at += rp_utf8_bom_size(text, size);
    rp_json *rest = NULL;
    if (size < INT32_MAX && read_items(&r, '{', '}', read_root_member) && lists->ids.count > 0 &&
        r.has_merges && !has_failed(lists) && rp_utf8_valid_prefix(text, size) == size) {
        rp_buffer_append(&r.rest, r.copied, (size_t)(r.end - r.copied));
        if (!r.rest.failed) rp_json_parse(r.rest.data, r.rest.size, RP_JSON_FILE, &rest, NULL);
    }
    rp_buffer_free(&r.rest);
    rp_buffer_free(&r.key);
    if (!rest) rp_lists_free(lists);
    return rest;
}
