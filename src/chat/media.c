#include "chat/media.h"

#include <string.h>

#include "base/alloc.h"
#include "chat/spans.h"
#include "jinja/text.h"

static const struct {
    const char *type, *noun;
} kinds[] = {[RP_MEDIA_IMAGE] = {"image", "picture"}, [RP_MEDIA_SOUND] = {"audio", "recording"}};

static const rp_encoder_config *encoder_for(const rp_shown_media *shown, int kind) {
    return &shown->conversation->encoders->of[kind];
}

static rp_media_kind kind_of(const rp_shown_item *item) {
    return item->attachment->media->facts.kind;
}

void rp_shown_media_free(rp_shown_media *shown) {
    rp_free(shown->items);
    rp_free(shown->bounds);
    *shown = (rp_shown_media){0};
}

/* From contents to parts. */

/* The offset of the first item at or after `at`, or the size. */
static size_t find_item(rp_value content, size_t at) {
    while (at < content.size) {
        const rp_value run = rp_string_run(content, at);
        if (run.mark >= RP_MARK_ATTACHMENT) break;
        at += run.size;
    }
    return at;
}

bool rp_content_has_media(rp_value content) {
    return find_item(content, 0) < content.size;
}

static rp_value add_part(rp_heap *heap, rp_value parts, const char *type, rp_value value) {
    const rp_value part = rp_dict_new(heap);
    rp_set_member(heap, part, "type", rp_value_text(type));
    rp_set_member(heap, part, type, value);
    rp_list_push(heap, parts, part);
    return part;
}

static void add_item(rp_shown_media *shown, rp_heap *heap, rp_value parts, rp_mark mark) {
    rp_shown_item *item = &shown->items[shown->count++];
    item->attachment = &shown->conversation->attachments[mark - RP_MARK_ATTACHMENT];
    const rp_value part = add_part(heap, parts, kinds[kind_of(item)].type, rp_value_text(""));
    /* Some of Qwen2-Audio's templates know a recording by this key alone. */
    if (kind_of(item) == RP_MEDIA_SOUND) rp_set_member(heap, part, "audio_url", rp_value_text(""));
}

/* Never an empty list, since templates look at the first part. */
static rp_value split_content(rp_shown_media *shown, rp_heap *heap, rp_value content) {
    const rp_value parts = rp_list_new(heap);
    if (content.size == 0) add_part(heap, parts, "text", content);
    for (size_t at = 0, end; at < content.size; at = end + 1) {
        end = find_item(content, at);
        if (end > at) add_part(heap, parts, "text", rp_string_slice(content, at, end));
        if (end < content.size) add_item(shown, heap, parts, rp_string_run(content, end).mark);
    }
    return parts;
}

/* The templates of Gemma and Qwen drop or refuse the items of most messages that are not the
 * user's, such as a tool's picture. So there an item stays in the text, as its marked byte. */
static bool keeps_items_in_text(const rp_shown_media *shown, rp_heap *heap, rp_value message) {
    const rp_encoders *encoders = shown->conversation->encoders;
    return encoders && !encoders->of[RP_MEDIA_IMAGE].is_integral &&
           !encoders->of[RP_MEDIA_SOUND].is_integral && !rp_has_role(heap, message, "user");
}

static rp_value keep_in_text(rp_shown_media *shown, rp_heap *heap, rp_value content, bool as_part) {
    for (size_t at = find_item(content, 0); at < content.size; at = find_item(content, at + 1))
        shown->n_in_text++;
    if (!as_part) return content;
    const rp_value parts = rp_list_new(heap);
    add_part(heap, parts, "text", content);
    return parts;
}

/* The content has just been split, and its items start at `first`. Templates may move the text of
 * a system message anywhere. */
static void note_bounds(rp_shown_media *shown, rp_value content, size_t first) {
    for (size_t at = 0; at < content.size;) {
        const rp_value run = rp_string_run(content, at);
        at += run.size;
        if (run.mark < RP_MARK_MESSAGE || run.mark >= RP_MARK_ATTACHMENT) continue;
        const size_t index = run.mark - RP_MARK_MESSAGE;
        if (shown->conversation->messages->items[index].role != RP_ROLE_SYSTEM) {
            shown->bounds[index] = (struct rp_item_bounds){first, shown->count};
        }
    }
}

static rp_status make_room(rp_shown_media *shown, rp_error *err) {
    const rp_message_list *messages = shown->conversation->messages;
    const size_t n_messages = (size_t)messages->count;
    shown->items = rp_alloc((size_t)messages->n_files, sizeof *shown->items);
    shown->bounds = rp_alloc(n_messages, sizeof *shown->bounds);
    if (!shown->items || !shown->bounds) return rp_no_memory(err);
    for (size_t i = 0; i < n_messages; i++) shown->bounds[i].most = SIZE_MAX;
    return RP_OK;
}

rp_status rp_chat_split_contents(rp_shown_media *shown, bool always, rp_heap *heap,
                                 rp_value variables, rp_error *err) {
    const bool has_attachments = shown->conversation->messages->n_files > 0;
    if (!has_attachments && !always) return RP_OK;
    RP_TRY(make_room(shown, err));
    const rp_value messages = rp_member(heap, variables, "messages");
    for (size_t i = 0; i < rp_list_count(messages) && heap->status == RP_OK; i++) {
        const rp_value message = rp_list_at(messages, i);
        const rp_value content = rp_member(heap, message, "content");
        const size_t first = shown->count;
        if (keeps_items_in_text(shown, heap, message)) {
            if (content.kind == RP_VALUE_STRING || always)
                rp_set_member(heap, message, "content", keep_in_text(shown, heap, content, always));
        } else if (always || rp_content_has_media(content)) {
            rp_set_member(heap, message, "content", split_content(shown, heap, content));
        }
        note_bounds(shown, content, first);
    }
    return RP_OK;
}

/* From tags to markup. */

typedef struct {
    const rp_shown_media *shown;
    rp_heap *heap;
    rp_object *text;
    rp_buffer markup;       /* scratch */
    rp_shown_item *written; /* in the order of the text; there is room for each item once */
    size_t n_written;
    /* These count what has been found, also what is too much. */
    size_t n_in_text, n_tags, found[RP_MEDIA_KINDS];
    size_t wanted[RP_MEDIA_KINDS];  /* tags */
    const rp_shown_item *misplaced; /* one whose tag is not where it should be, or NULL */
} marking;

static void write_item(marking *m, const rp_attachment *attachment, bool is_in_text) {
    const rp_encoder_config *encoder = encoder_for(m->shown, attachment->media->facts.kind);
    const char *const *around = encoder->rules->around;
    const size_t begin = m->text->size;
    rp_buffer_truncate(&m->markup, 0);
    if (is_in_text && around[0]) rp_buffer_text(&m->markup, around[0]);
    encoder->rules->write_markup(encoder, attachment->media, &m->markup);
    if (is_in_text && around[1]) rp_buffer_text(&m->markup, around[1]);
    rp_text_literal(m->heap, m->text, rp_buffer_string(&m->markup),
                    RP_MARK_MESSAGE + (rp_mark)attachment->message);
    m->written[m->n_written++] = (rp_shown_item){attachment, begin, m->text->size};
}

/* The kind of item whose tag begins here, or -1. */
static int kind_at(const marking *m, const char *at, size_t size) {
    for (int kind = 0; kind < RP_MEDIA_KINDS; kind++) {
        const char *tag = m->wanted[kind] > 0 ? encoder_for(m->shown, kind)->rules->tag : NULL;
        if (tag && size >= strlen(tag) && memcmp(at, tag, strlen(tag)) == 0) return kind;
    }
    return -1;
}

/* Copies a run of the template's own. Every tag begins with '<'. */
static void mark_up_run(marking *m, rp_value run) {
    size_t copied = 0;
    for (size_t at = 0; at < run.size; at++) {
        const int kind = run.data[at] == '<' ? kind_at(m, run.data + at, run.size - at) : -1;
        if (kind < 0) continue;
        rp_text_append(m->heap, m->text, rp_string_slice(run, copied, at));
        if (m->n_tags < m->shown->count) {
            const rp_shown_item *item = &m->shown->items[m->n_tags];
            if ((int)kind_of(item) != kind) m->misplaced = item;
            write_item(m, item->attachment, false);
        }
        m->n_tags++;
        m->found[kind]++;
        copied = at + strlen(encoder_for(m->shown, kind)->rules->tag);
    }
    rp_text_append(m->heap, m->text, rp_string_slice(run, copied, run.size));
}

static bool is_in_place(const rp_shown_media *shown, rp_mark mark, size_t n_before) {
    if (mark < RP_MARK_MESSAGE) return true;
    const struct rp_item_bounds bounds = shown->bounds[mark - RP_MARK_MESSAGE];
    return n_before >= bounds.least && n_before <= bounds.most;
}

static rp_status check_tags(const marking *m, rp_error *err) {
    for (int kind = 0; kind < RP_MEDIA_KINDS; kind++) {
        const size_t wanted = m->wanted[kind], found = m->found[kind];
        if (found == wanted) continue;
        return rp_fail_field(err, RP_UNSUPPORTED, "messages",
                             "hold %zu %s%s, but the chat template wrote %s %zu time%s; it "
                             "must write that once for each",
                             wanted, kinds[kind].noun, wanted == 1 ? "" : "s",
                             encoder_for(m->shown, kind)->rules->tag, found, found == 1 ? "" : "s");
    }
    if (m->n_in_text != m->shown->n_in_text) {
        return rp_fail_field(err, RP_UNSUPPORTED, "messages",
                             "hold a picture or a recording that the chat template did not write "
                             "exactly once; put it in a message of the user");
    }
    if (!m->misplaced) return RP_OK;
    const rp_media_kind kind = kind_of(m->misplaced);
    return rp_fail_field(err, RP_UNSUPPORTED, "messages",
                         "hold a %s whose %s the chat template moved away from its message",
                         kinds[kind].noun, encoder_for(m->shown, kind)->rules->tag);
}

static void mark_up_text(marking *m, rp_value text) {
    const rp_shown_media *shown = m->shown;
    for (size_t at = 0; at < text.size;) {
        const rp_value run = rp_string_run(text, at);
        at += run.size;
        if (run.mark == RP_MARK_TEMPLATE) {
            mark_up_run(m, run);
        } else if (run.mark >= RP_MARK_ATTACHMENT) {
            if (m->n_in_text++ >= shown->n_in_text) continue;
            write_item(m, &shown->conversation->attachments[run.mark - RP_MARK_ATTACHMENT], true);
        } else {
            if (shown->count > 0 && !is_in_place(shown, run.mark, m->n_tags))
                m->misplaced = &shown->items[m->n_tags < shown->count ? m->n_tags : 0];
            rp_text_append(m->heap, m->text, run);
        }
    }
}

rp_status rp_chat_mark_up(rp_shown_media *shown, rp_heap *heap, rp_value *text, rp_error *err) {
    if (shown->count + shown->n_in_text == 0) return RP_OK;
    marking m = {shown, heap, rp_heap_object(heap),
                 .written = rp_alloc(shown->count + shown->n_in_text, sizeof *m.written)};
    for (size_t i = 0; i < shown->count; i++) m.wanted[kind_of(&shown->items[i])]++;
    if (m.text && m.written) mark_up_text(&m, *text);
    const bool has_memory = heap->status == RP_OK && m.written && !m.markup.failed;
    const rp_status status = has_memory ? check_tags(&m, err) : rp_no_memory(err);
    if (status == RP_OK) *text = rp_text_finish(m.text);
    rp_buffer_free(&m.markup);
    rp_free(shown->items);
    shown->items = m.written;
    shown->count = m.n_written;
    return status;
}

static void disarm(rp_value text, const char *mark, uint8_t *plain) {
    if (mark) rp_disarm_spelling(text, mark, strlen(mark), plain);
}

void rp_chat_mask_media(const rp_shown_media *shown, rp_value text, uint8_t *plain) {
    for (size_t i = 0; i < shown->count; i++) {
        const rp_shown_item *item = &shown->items[i];
        memset(plain + item->begin, 0, item->end - item->begin);
    }
    for (int kind = 0; shown->conversation->encoders && kind < RP_MEDIA_KINDS; kind++) {
        const rp_encoder_config *encoder = encoder_for(shown, kind);
        if (!encoder->rules) continue;
        disarm(text, encoder->placeholder_text, plain);
        for (size_t i = 0; i < RP_MOST_MARKS; i++) disarm(text, encoder->rules->marks[i], plain);
    }
}

/* From markup to spans. */

/* Makes the spans, but for where they begin, and adds their further tokens to *n_tokens. */
static rp_status list_pieces(rp_prompt *prompt, const rp_shown_media *shown, size_t *n_tokens,
                             rp_error *err) {
    const rp_encoders *encoders = shown->conversation->encoders;
    size_t capacity = 0;
    for (size_t i = 0; i < shown->count; i++) {
        rp_media *media = shown->items[i].attachment->media;
        const int32_t n_pieces = rp_media_count_pieces(encoders, media);
        const size_t needed = (size_t)prompt->n_media + (size_t)n_pieces;
        if (!rp_grow(&prompt->media, &capacity, needed, sizeof *prompt->media)) {
            return rp_no_memory(err);
        }
        for (int32_t piece = 0; piece < n_pieces; piece++) {
            const int32_t count = rp_media_measure(encoders, media, piece).n_tokens;
            prompt->media[prompt->n_media++] =
                (rp_media_span){.media = rp_media_hold(media), .piece = piece, .count = count};
            *n_tokens += (size_t)count - 1;
        }
    }
    return RP_OK;
}

static rp_status check_placeholders(const rp_prompt *prompt, const rp_encoders *encoders,
                                    rp_media_kind kind, rp_error *err) {
    const rp_encoder_config *encoder = &encoders->of[kind];
    int32_t n_pieces = 0, n_found = 0;
    for (int32_t i = 0; i < prompt->n_media; i++)
        n_pieces += prompt->media[i].media->facts.kind == kind;
    for (size_t i = 0; n_pieces > 0 && i < prompt->tokens.count; i++)
        n_found += prompt->tokens.ids[i] == encoder->placeholder;
    if (n_found == n_pieces) return RP_OK;
    return rp_fail(err, RP_UNSUPPORTED,
                   "this model's tokenizer does not make the token %d of %s alone, as its "
                   "config.json says; download the model again",
                   encoder->placeholder, encoder->placeholder_text);
}

/* From the end, so that it can be done in place. The ids have room for `n_tokens`. */
static void spread(rp_prompt *prompt, const rp_encoders *encoders, size_t n_tokens) {
    int32_t *ids = prompt->tokens.ids, *ends = prompt->message_ends;
    int32_t to = (int32_t)n_tokens, n_spans = prompt->n_media, n_ends = prompt->n_messages;
    for (int32_t from = (int32_t)prompt->tokens.count; from > 0; from--) {
        while (n_ends > 0 && ends[n_ends - 1] == from) ends[--n_ends] = to;
        const int32_t id = ids[from - 1];
        rp_media_span *span = n_spans > 0 ? &prompt->media[n_spans - 1] : NULL;
        if (span && id != encoders->of[span->media->facts.kind].placeholder) span = NULL;
        n_spans -= span != NULL;
        for (int32_t i = span ? span->count : 1; i > 0; i--) ids[--to] = id;
        if (span) span->begin = to;
    }
    prompt->tokens.count = n_tokens;
}

rp_status rp_prompt_place_media(rp_prompt *prompt, const rp_shown_media *shown, rp_error *err) {
    if (shown->count == 0) return RP_OK;
    const rp_encoders *encoders = shown->conversation->encoders;
    rp_tokens *tokens = &prompt->tokens;
    size_t n_tokens = tokens->count;
    RP_TRY(list_pieces(prompt, shown, &n_tokens, err));
    RP_TRY(check_placeholders(prompt, encoders, RP_MEDIA_IMAGE, err));
    RP_TRY(check_placeholders(prompt, encoders, RP_MEDIA_SOUND, err));
    if (n_tokens >= INT32_MAX) return rp_fail(err, RP_INVALID, "the prompt has over 2^31 tokens");
    if (!rp_grow(&tokens->ids, &tokens->capacity, n_tokens, sizeof *tokens->ids)) {
        return rp_no_memory(err);
    }
    spread(prompt, encoders, n_tokens);
    return RP_OK;
}
