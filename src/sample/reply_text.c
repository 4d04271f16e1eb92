/* Bytes first become valid characters, which then run through one Knuth-Morris-Pratt matcher for
 * each stop string. The text held back is always the start of a stop string, so it needs no buffer.
 *
 * The stop string that is completed first ends the reply. Of several that end at the same byte the
 * longest wins, then the first listed. Token boundaries play no part in this.
 *
 * Only the answer reaches the matchers:
 *
 *   OPENING -> REASONING -> AFTER_REASONING -> ANSWER_OPENING -> ANSWER,  or  OPENING -> ANSWER
 *
 * Where the reply is a series of messages:
 *
 *   ANSWER <-> HEADER -> REASONING_HEADER -> REASONING -> HEADER */
#include "sample/reply_text.h"

#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "tokenizer/tokenizer.h"

typedef struct {
    char *text;
    size_t size;
    size_t *borders; /* [n]: the longest proper prefix of text[0, n) that is also its suffix */
    size_t matched;  /* the reply so far ends with this many bytes of the text */
} matcher;

/* While OPENING, the text so far is white space and perhaps the start of the opening marker.
 * ANSWER_OPENING is the same for the marker that may open the answer, without the white space. */
typedef enum {
    ANSWER,
    OPENING,
    REASONING,
    AFTER_REASONING,
    ANSWER_OPENING,
    HEADER,
    REASONING_HEADER,
} phase;

struct rp_reply_text {
    const rp_tokenizer *tokenizer;
    bool show_control, ignores_stops;
    bool drops_space; /* if the next token starts with one */
    char partial[4];  /* the start of a character */
    size_t partial_size;
    const char *held; /* points into a matcher's text */
    size_t held_size;
    int stopped_by;
    phase phase;
    rp_reasoning_marks marks;
    size_t marker_matched; /* bytes of the marker that would end this phase; SIZE_MAX if none can */
    rp_buffer opening;     /* held back until it is known whether it starts the answer */
    size_t n_matchers;
    matcher matchers[];
};

static size_t advance(const matcher *m, size_t matched, char byte) {
    while (matched > 0 && m->text[matched] != byte) matched = m->borders[matched];
    return matched + (m->text[matched] == byte);
}

static rp_status matcher_init(matcher *m, const rp_stop *stop, rp_error *err) {
    if (stop->size == 0 || rp_utf8_valid_prefix(stop->text, stop->size) < stop->size) {
        return rp_fail(err, RP_INVALID, "a stop string must be valid UTF-8 and not empty");
    }
    m->size = stop->size;
    m->text = rp_copy_text(stop->text, stop->size);
    m->borders = rp_alloc(stop->size, sizeof *m->borders);
    if (!m->text || !m->borders) return rp_no_memory(err);
    for (size_t n = 2; n < m->size; n++) {
        m->borders[n] = advance(m, m->borders[n - 1], m->text[n - 1]);
    }
    return RP_OK;
}

rp_status rp_reply_text_create(const rp_tokenizer *tokenizer, const rp_stop *stops, size_t n_stops,
                               bool show_control, rp_reply_text **out, rp_error *err) {
    *out = NULL;
    rp_reply_text *reply = rp_alloc(1, sizeof *reply + n_stops * sizeof(matcher));
    if (!reply) return rp_no_memory(err);
    reply->tokenizer = tokenizer;
    reply->show_control = show_control;
    reply->stopped_by = -1;
    rp_status status = RP_OK;
    for (size_t i = 0; i < n_stops && status == RP_OK; i++) {
        status = matcher_init(&reply->matchers[reply->n_matchers++], &stops[i], err);
    }
    if (status != RP_OK) rp_reply_text_free(&reply);
    *out = reply;
    return status;
}

void rp_reply_text_free(rp_reply_text **reply) {
    if (!*reply) return;
    for (size_t i = 0; i < (*reply)->n_matchers; i++) {
        rp_free((*reply)->matchers[i].text);
        rp_free((*reply)->matchers[i].borders);
    }
    rp_buffer_free(&(*reply)->opening);
    rp_free(*reply);
    *reply = NULL;
}

/* Returns the stop string that this byte completes, or else the one that is furthest along. */
static const matcher *match_byte(rp_reply_text *reply, char byte) {
    const matcher *complete = NULL, *furthest = NULL;
    for (size_t i = 0; i < reply->n_matchers; i++) {
        matcher *m = &reply->matchers[i];
        m->matched = reply->ignores_stops ? 0 : advance(m, m->matched, byte);
        if (m->matched == m->size && (!complete || m->size > complete->size)) complete = m;
        if (!furthest || m->matched > furthest->matched) furthest = m;
    }
    return complete ? complete : furthest;
}

static void take_answer(rp_reply_text *reply, const char *bytes, size_t size, rp_buffer *out) {
    if (reply->stopped_by >= 0) return;
    /* Both sides are valid UTF-8, so a match can only end with the character's last byte. */
    const matcher *best = NULL;
    for (size_t i = 0; i < size; i++) best = match_byte(reply, bytes[i]);

    const size_t keep = best ? best->matched : 0, release = reply->held_size + size - keep;
    const size_t from_held = release < reply->held_size ? release : reply->held_size;
    if (from_held > 0) rp_buffer_append(out, reply->held, from_held);
    if (release > from_held) rp_buffer_append(out, bytes, release - from_held);
    if (!best) return;
    reply->held = best->text;
    reply->held_size = keep;
    if (keep == best->size) reply->stopped_by = (int)(best - reply->matchers);
}

/* Passes on what was held back in case it was a marker. If it was none, it starts the answer. */
static void end_opening(rp_reply_text *reply, bool was_marker, rp_buffer *out) {
    const rp_buffer *opening = &reply->opening;
    for (size_t at = 0, size; !was_marker && at < opening->size; at += size) {
        int32_t code;
        size = rp_utf8_decode(opening->data + at, opening->size - at, &code);
        take_answer(reply, opening->data + at, size, out);
    }
    if (was_marker) rp_buffer_append(out, opening->data, opening->size);
    out->failed |= opening->failed;
    rp_buffer_free(&reply->opening);
    reply->phase = was_marker && reply->phase == OPENING ? REASONING : ANSWER;
    reply->marker_matched = 0;
}

/* Returns whether the marker is now complete. Markers are ASCII, and no tag repeats its first byte,
 * so a match that fails can start again only at this byte. */
static bool follow_marker(rp_reply_text *reply, const rp_marker *marker, char byte) {
    if (marker->control >= 0) return false;
    if (marker->text[reply->marker_matched] != byte) reply->marker_matched = 0;
    reply->marker_matched += marker->text[reply->marker_matched] == byte;
    return marker->text[reply->marker_matched] == 0;
}

static bool is_opening(const rp_reply_text *reply) {
    return reply->phase == OPENING || reply->phase == ANSWER_OPENING;
}

static void take_opening(rp_reply_text *reply, const char *bytes, size_t size, rp_buffer *out) {
    const size_t matched = reply->marker_matched;
    const bool is_first = reply->phase == OPENING;
    rp_buffer_append(&reply->opening, bytes, size);
    if (is_first && matched == 0 && rp_is_json_space(bytes[0])) return;
    const bool is_whole =
        follow_marker(reply, is_first ? &reply->marks.open : &reply->marks.answer, bytes[0]);
    if (is_whole || reply->marker_matched <= matched) end_opening(reply, is_whole, out);
}

/* A channel's name comes first after its marker, so a recipient's name cannot pass for it. */
static void follow_header(rp_reply_text *reply, char byte) {
    if (reply->marker_matched == SIZE_MAX) return;
    if (byte != RP_REASONING_CHANNEL[reply->marker_matched++]) {
        reply->marker_matched = SIZE_MAX;
    } else if (reply->marker_matched == strlen(RP_REASONING_CHANNEL)) {
        reply->phase = REASONING_HEADER;
    }
}

static void take_character(rp_reply_text *reply, const char *bytes, size_t size, rp_buffer *out) {
    if (reply->phase == HEADER) follow_header(reply, bytes[0]);
    if (reply->phase == AFTER_REASONING && bytes[0] != '\n') {
        reply->phase = reply->marks.answer.text ? ANSWER_OPENING : ANSWER;
        reply->marker_matched = 0;
    }
    if (reply->phase == ANSWER) {
        take_answer(reply, bytes, size, out);
    } else if (is_opening(reply)) {
        take_opening(reply, bytes, size, out);
    } else {
        rp_buffer_append(out, bytes, size);
        if (reply->phase == REASONING && follow_marker(reply, &reply->marks.close, bytes[0])) {
            reply->phase = AFTER_REASONING;
        }
    }
}

static void take_replacement(rp_reply_text *reply, rp_buffer *out) {
    char bytes[4];
    take_character(reply, bytes, rp_utf8_encode(RP_REPLACEMENT_CHARACTER, bytes), out);
}

static void take_byte(rp_reply_text *reply, char byte, rp_buffer *out) {
    reply->partial[reply->partial_size++] = byte;
    while (reply->partial_size > 0) {
        int32_t code;
        const size_t size = rp_utf8_decode(reply->partial, reply->partial_size, &code);
        if (code == RP_UTF8_INCOMPLETE) return;
        if (code == RP_UTF8_INVALID) {
            take_replacement(reply, out);
        } else {
            take_character(reply, reply->partial, size, out);
        }
        /* Only the newest byte can be left over: it broke a sequence, and starts afresh. */
        reply->partial_size -= size;
        reply->partial[0] = byte;
    }
}

void rp_reply_text_drop_space(rp_reply_text *reply) {
    reply->drops_space = true;
}

void rp_reply_text_skip_reasoning(rp_reply_text *reply, rp_reasoning_marks marks) {
    if (!marks.open.text) return;
    reply->marks = marks;
    reply->phase = marks.starts_open ? REASONING : marks.header_end.text ? ANSWER : OPENING;
}

int32_t rp_reply_text_closing_token(const rp_reply_text *reply) {
    if (reply->phase != REASONING || reply->partial_size > 0) return -1;
    if (reply->marks.close.control >= 0) return reply->marks.close.control;
    const char *rest = reply->marks.close.text + reply->marker_matched;
    int32_t token = -1;
    for (size_t size = strlen(rest); size > 0 && token < 0; size--) {
        token = rp_tokenizer_find(reply->tokenizer, rest, size);
    }
    return token;
}

void rp_reply_text_heed_stops(rp_reply_text *reply, bool heed) {
    reply->ignores_stops = !heed;
}

/* No stop string can be completed from what was held back. */
static void release_held(rp_reply_text *reply, rp_buffer *out) {
    if (reply->stopped_by < 0 && reply->held_size > 0) {
        rp_buffer_append(out, reply->held, reply->held_size);
    }
    reply->held_size = 0;
    for (size_t i = 0; i < reply->n_matchers; i++) reply->matchers[i].matched = 0;
}

int rp_reply_text_push(rp_reply_text *reply, int32_t token, rp_buffer *out) {
    const rp_reasoning_marks *marks = &reply->marks;
    if (marks->header_end.text && (token == marks->open.control || token == marks->close.control)) {
        release_held(reply, out);
        reply->phase = HEADER;
        reply->marker_matched = SIZE_MAX;
    }
    if (reply->phase == OPENING && token == reply->marks.open.control) {
        end_opening(reply, true, out);
    }
    if (reply->show_control || !rp_tokenizer_is_control(reply->tokenizer, token)) {
        size_t size;
        const char *bytes = rp_tokenizer_bytes(reply->tokenizer, token, &size);
        const size_t first = reply->drops_space && size > 0 && bytes[0] == ' ';
        for (size_t i = first; i < size; i++) take_byte(reply, bytes[i], out);
    }
    if (reply->phase == REASONING && token == reply->marks.close.control) {
        reply->phase = AFTER_REASONING;
    }
    if (reply->phase == HEADER && token == marks->open.control) reply->marker_matched = 0;
    if (reply->phase >= HEADER && token == marks->header_end.control) {
        reply->phase = reply->phase == HEADER ? ANSWER : REASONING;
    }
    reply->drops_space = false;
    return reply->stopped_by;
}

size_t rp_reply_text_held(const rp_reply_text *reply) {
    return reply->held_size + reply->opening.size;
}

int rp_reply_text_finish(rp_reply_text *reply, rp_buffer *out) {
    if (reply->partial_size > 0) take_replacement(reply, out);
    if (is_opening(reply)) end_opening(reply, false, out);
    release_held(reply, out);
    reply->partial_size = 0;
    return reply->stopped_by;
}
