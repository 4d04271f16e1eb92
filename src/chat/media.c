#include "chat/media.h"

#include <stdio.h>

#include "base/alloc.h"
#include "chat/spans.h"
#include "jinja/text.h"

#define AROUND_PICTURE "<fake_token_around_image>"
#define WHOLE_PICTURE "<global-img>"

enum { MOST_TAGS = 4 };

static const struct {
    const char *type, *noun;
    const char *tags[MOST_TAGS]; /* how the markup's tokens start; the placeholder is first */
} modalities[] = {
    [RP_MODALITY_NONE] = {0},
    [RP_MODALITY_VISION] = {"image",
                            "picture",
                            {"<image>", AROUND_PICTURE, WHOLE_PICTURE, "<row_"}},
    [RP_MODALITY_AUDIO] = {"audio", "recording", {"<|AUDIO|>", "<|audio_bos|>", "<|audio_eos|>"}},
};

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
    const rp_value part =
        add_part(heap, parts, modalities[shown->modality].type, rp_value_text(""));
    /* Some of Qwen2-Audio's templates know a recording by this key alone. */
    if (shown->modality == RP_MODALITY_AUDIO)
        rp_set_member(heap, part, "audio_url", rp_value_text(""));
    shown->items[shown->count++].attachment =
        &shown->conversation->attachments[mark - RP_MARK_ATTACHMENT];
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
        if (always || rp_content_has_media(content)) {
            rp_set_member(heap, message, "content", split_content(shown, heap, content));
        }
        note_bounds(shown, content, first);
    }
    return RP_OK;
}

/* From placeholders to markup. */

static void write_picture(rp_heap *heap, rp_object *text, rp_grid grid, rp_mark mark) {
    for (int32_t row = 1; row <= grid.rows; row++) {
        for (int32_t column = 1; column <= grid.columns; column++) {
            char tile[80];
            snprintf(tile, sizeof tile, AROUND_PICTURE "<row_%d_col_%d><image>", row, column);
            rp_text_literal(heap, text, tile, mark);
        }
        rp_text_literal(heap, text, row < grid.rows ? "\n" : "\n\n", mark);
    }
    rp_text_literal(heap, text, AROUND_PICTURE WHOLE_PICTURE "<image>" AROUND_PICTURE, mark);
}

static void write_item(const rp_shown_media *shown, rp_shown_item *item, rp_heap *heap,
                       rp_object *text) {
    const rp_encoder_config *encoder = shown->conversation->encoder;
    const rp_media *media = item->attachment->media;
    const rp_mark mark = RP_MARK_MESSAGE + (rp_mark)item->attachment->message;
    item->begin = text->size;
    if (shown->modality == RP_MODALITY_VISION) {
        write_picture(heap, text, rp_media_grid(encoder, media), mark);
    } else {
        for (int32_t i = rp_media_count_pieces(encoder, media); i > 0; i--) {
            rp_text_literal(heap, text, modalities[shown->modality].tags[0], mark);
        }
    }
    item->end = text->size;
}

/* Copies a run of the template's own. *found counts the placeholders, also those too many. */
static void mark_up_run(rp_shown_media *shown, rp_heap *heap, rp_object *text, rp_value run,
                        size_t *found) {
    const char *tag = modalities[shown->modality].tags[0];
    for (const char *at; (at = memmem(run.data, run.size, tag, strlen(tag))); ++*found) {
        const size_t before = (size_t)(at - run.data);
        rp_text_append(heap, text, rp_string_slice(run, 0, before));
        if (*found < shown->count) write_item(shown, &shown->items[*found], heap, text);
        run = rp_string_slice(run, before + strlen(tag), run.size);
    }
    rp_text_append(heap, text, run);
}

static bool is_in_place(const rp_shown_media *shown, rp_mark mark, size_t n_before) {
    if (mark < RP_MARK_MESSAGE) return true;
    const struct rp_item_bounds bounds = shown->bounds[mark - RP_MARK_MESSAGE];
    return n_before >= bounds.least && n_before <= bounds.most;
}

rp_status rp_chat_mark_up(rp_shown_media *shown, rp_heap *heap, rp_value *text, rp_error *err) {
    if (shown->count == 0) return RP_OK;
    rp_object *marked = rp_heap_object(heap);
    size_t found = 0;
    bool are_in_place = true;
    for (size_t at = 0; marked && at < text->size;) {
        const rp_value run = rp_string_run(*text, at);
        if (run.mark == RP_MARK_TEMPLATE) {
            mark_up_run(shown, heap, marked, run, &found);
        } else {
            are_in_place &= is_in_place(shown, run.mark, found);
            rp_text_append(heap, marked, run);
        }
        at += run.size;
    }
    if (heap->status != RP_OK) return rp_no_memory(err);
    *text = rp_text_finish(marked);
    const char *noun = modalities[shown->modality].noun, *tag = modalities[shown->modality].tags[0];
    if (found != shown->count) {
        return rp_fail_field(err, RP_UNSUPPORTED, "messages",
                             "hold %zu %s%s, but the chat template wrote %s %zu time%s; it "
                             "must write that once for each",
                             shown->count, noun, shown->count == 1 ? "" : "s", tag, found,
                             found == 1 ? "" : "s");
    }
    if (are_in_place) return RP_OK;
    return rp_fail_field(err, RP_UNSUPPORTED, "messages",
                         "hold a %s whose %s the chat template moved away from its message", noun,
                         tag);
}

void rp_chat_mask_media(const rp_shown_media *shown, rp_value text, uint8_t *plain) {
    for (size_t i = 0; i < shown->count; i++) {
        const rp_shown_item *item = &shown->items[i];
        memset(plain + item->begin, 0, item->end - item->begin);
    }
    const char *const *tags = modalities[shown->modality].tags;
    for (size_t i = 0; i < MOST_TAGS && tags[i]; i++) {
        rp_disarm_spelling(text, tags[i], strlen(tags[i]), plain);
    }
}

/* From markup to spans. */

/* Makes the spans, but for where they begin, and adds their further tokens to *n_tokens. */
static rp_status list_pieces(rp_prompt *prompt, const rp_shown_media *shown, size_t *n_tokens,
                             rp_error *err) {
    const rp_encoder_config *encoder = shown->conversation->encoder;
    size_t capacity = 0;
    for (size_t i = 0; i < shown->count; i++) {
        rp_media *media = shown->items[i].attachment->media;
        const int32_t n_pieces = rp_media_count_pieces(encoder, media);
        const size_t needed = (size_t)prompt->n_media + (size_t)n_pieces;
        if (!rp_grow(&prompt->media, &capacity, needed, sizeof *prompt->media)) {
            return rp_no_memory(err);
        }
        for (int32_t piece = 0; piece < n_pieces; piece++) {
            const int32_t count = rp_media_piece_tokens(encoder, media, piece);
            prompt->media[prompt->n_media++] =
                (rp_media_span){.media = rp_media_hold(media), .piece = piece, .count = count};
            *n_tokens += (size_t)count - 1;
        }
    }
    return RP_OK;
}

static int32_t count_id(const rp_tokens *tokens, int32_t id) {
    int32_t count = 0;
    for (size_t i = 0; i < tokens->count; i++) count += tokens->ids[i] == id;
    return count;
}

/* From the end, so that it can be done in place. The ids have room for `n_tokens`. */
static void spread(rp_prompt *prompt, int32_t placeholder, size_t n_tokens) {
    int32_t *ids = prompt->tokens.ids, *ends = prompt->message_ends;
    int32_t to = (int32_t)n_tokens, n_spans = prompt->n_media, n_ends = prompt->n_messages;
    for (int32_t from = (int32_t)prompt->tokens.count; from > 0; from--) {
        while (n_ends > 0 && ends[n_ends - 1] == from) ends[--n_ends] = to;
        const int32_t id = ids[from - 1];
        rp_media_span *span = id == placeholder ? &prompt->media[--n_spans] : NULL;
        for (int32_t i = span ? span->count : 1; i > 0; i--) ids[--to] = id;
        if (span) span->begin = to;
    }
    prompt->tokens.count = n_tokens;
}

rp_status rp_prompt_place_media(rp_prompt *prompt, const rp_shown_media *shown, rp_error *err) {
    if (shown->count == 0) return RP_OK;
    const int32_t placeholder = shown->conversation->encoder->placeholder;
    rp_tokens *tokens = &prompt->tokens;
    size_t n_tokens = tokens->count;
    RP_TRY(list_pieces(prompt, shown, &n_tokens, err));
    if (count_id(tokens, placeholder) != prompt->n_media) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "this model's tokenizer does not make the token %d of %s alone, as its "
                       "config.json says; download the model again",
                       placeholder, modalities[shown->modality].tags[0]);
    }
    if (n_tokens >= INT32_MAX) return rp_fail(err, RP_INVALID, "the prompt has over 2^31 tokens");
    if (!rp_grow(&tokens->ids, &tokens->capacity, n_tokens, sizeof *tokens->ids)) {
        return rp_no_memory(err);
    }
    spread(prompt, placeholder, n_tokens);
    return RP_OK;
}
