#include "chat/spans.h"

#include "base/alloc.h"
#include "chat/messages.h"
#include "jinja/text.h"

void rp_disarm_spelling(rp_value text, const char *tag, size_t size, uint8_t *plain) {
    const char *end = text.data + text.size;
    for (const char *at = text.data; (at = memmem(at, (size_t)(end - at), tag, size)); at++) {
        uint8_t *typed = memchr(plain + (at - text.data), 1, size);
        if (typed) *typed |= RP_PLAIN_NO_ADDED;
    }
}

/* Sets ends[i] to the offset after the last byte of message i, or leaves it 0 if it has none.
 * A template may repeat a message later or move it there, as some do with the system prompt; so
 * only bytes before the next message's end count. `firsts` is scratch of the same size. */
static void find_byte_ends(rp_value text, size_t count, size_t *firsts, size_t *ends) {
    if (!text.object) return; /* the text is empty */
    const rp_mark_run *runs = text.object->runs;
    size_t cursor = text.object->n_runs;
    for (size_t i = 0; i < count; i++) firsts[i] = SIZE_MAX;
    for (size_t run = cursor; run-- > 0;) {
        if (runs[run].mark >= RP_MARK_MESSAGE) firsts[runs[run].mark - RP_MARK_MESSAGE] = run;
    }
    for (size_t i = count; i-- > 0;) {
        if (firsts[i] >= cursor) continue;
        while (runs[--cursor].mark != RP_MARK_MESSAGE + i) continue;
        ends[i] = runs[cursor].end;
    }
}

/* The offset of a control token's bytes where the template wrote them, or RP_NOWHERE. */
static size_t find_control(rp_value text, const uint8_t *plain, size_t from, const char *bytes,
                           size_t size) {
    const char *found;
    while (size > 0 && (found = memmem(text.data + from, text.size - from, bytes, size))) {
        from = (size_t)(found - text.data);
        if (!memchr(plain + from, 1, size)) return from;
        from++;
    }
    return RP_NOWHERE;
}

/* Adding up the tokens' sizes drifts where the tokenizer normalizes or drops bytes. Control tokens
 * stand in the text as they are, so each one puts the count right again. */
static void to_token_ends(rp_prompt *prompt, const rp_tokenizer *tokenizer, rp_value text,
                          const uint8_t *plain, size_t n_added, const size_t *ends) {
    size_t offset = 0, anchor = 0;
    int32_t message = 0;
    for (size_t i = n_added; i < prompt->tokens.count; i++) {
        const int32_t id = prompt->tokens.ids[i];
        size_t size;
        const char *bytes =
            rp_tokenizer_bytes_in(tokenizer, id, text.data, text.size, offset, &size);
        if (rp_tokenizer_is_control(tokenizer, id)) {
            const size_t found = find_control(text, plain, anchor, bytes, size);
            if (found != RP_NOWHERE) offset = found;
            anchor = found == RP_NOWHERE ? text.size : found + size;
        }
        while (message < prompt->n_messages && ends[message] <= offset) {
            prompt->message_ends[message++] = (int32_t)i;
        }
        offset += size;
    }
    while (message < prompt->n_messages) {
        prompt->message_ends[message++] = (int32_t)prompt->tokens.count;
    }
}

rp_status rp_prompt_find_ends(rp_prompt *prompt, const rp_tokenizer *tokenizer, rp_value text,
                              const uint8_t *plain, size_t n_added, rp_error *err) {
    const size_t count = (size_t)prompt->n_messages;
    size_t *ends = rp_alloc(2 * count, sizeof *ends);
    prompt->message_ends = rp_alloc(count, sizeof *prompt->message_ends);
    const bool allocated = ends && prompt->message_ends;
    if (allocated) {
        find_byte_ends(text, count, ends + count, ends);
        to_token_ends(prompt, tokenizer, text, plain, n_added, ends);
        if (prompt->cut.turns.begin == 0) { /* an added BOS belongs to a message that stayed */
            memset(prompt->message_ends, 0, (size_t)prompt->cut.turns.end * sizeof(int32_t));
        }
    }
    rp_free(ends);
    return allocated ? RP_OK : rp_no_memory(err);
}

static bool has_oversized_message(const rp_tokenizer *tokenizer, rp_value text, size_t limit,
                                  const size_t *ends, size_t count) {
    for (size_t i = 0, begin = 0; i < count; i++) {
        if (ends[i] <= begin) continue;
        const size_t size = ends[i] - begin;
        if (size > RP_ALWAYS_TOKENIZED_BYTES &&
            rp_tokenizer_least_tokens(tokenizer, text.data + begin, size) > limit) {
            return true;
        }
        begin = ends[i];
    }
    return false;
}

static rp_status count_by_message(rp_prompt *prompt, const rp_tokenizer *tokenizer, rp_value text,
                                  size_t limit, const size_t *ends, rp_error *err) {
    prompt->message_ends = rp_alloc((size_t)prompt->n_messages, sizeof *prompt->message_ends);
    if (!prompt->message_ends) return rp_no_memory(err);
    rp_tokens scratch = {0};
    rp_status status = RP_OK;
    size_t begin = 0, total = 0;
    for (int32_t i = 0; i < prompt->n_messages && status == RP_OK; i++) {
        if (ends[i] > begin) {
            size_t at_least;
            scratch.count = 0;
            status = rp_tokenizer_encode_within(tokenizer, NULL, text.data + begin, ends[i] - begin,
                                                NULL, false, limit, &scratch, &at_least, err);
            total += scratch.count + at_least;
            begin = ends[i];
        }
        prompt->message_ends[i] = (int32_t)total;
    }
    rp_tokens_free(&scratch);
    prompt->tokens.count = total;
    prompt->is_only_counted = true;
    return status;
}

rp_status rp_prompt_count_oversized(rp_prompt *prompt, const rp_tokenizer *tokenizer, rp_value text,
                                    size_t limit, rp_error *err) {
    const size_t count = (size_t)prompt->n_messages;
    size_t *ends = rp_alloc(2 * count, sizeof *ends);
    if (!ends) return rp_no_memory(err);
    find_byte_ends(text, count, ends + count, ends);
    const rp_status status = has_oversized_message(tokenizer, text, limit, ends, count)
                                 ? count_by_message(prompt, tokenizer, text, limit, ends, err)
                                 : RP_OK;
    rp_free(ends);
    return status;
}

int32_t rp_prompt_message_at(const rp_prompt *prompt, int32_t token) {
    int32_t low = 0, high = prompt->n_messages - 1;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (prompt->message_ends[middle] <= token) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}
