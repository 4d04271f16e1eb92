/* chat/media.h: pictures and recordings on their way through a template.
 *
 *   content    "Is " ? " red?"                  one marked byte each, which adapt.c carries along
 *   parts      [text, image, text]              what the template is given
 *   rendered   Is <image> red?
 *   marked up  Is <fake...><global-img><image><fake...> red?      a placeholder for each piece
 *   tokens     each placeholder, repeated for the tokens of its piece
 *
 * The markup is that of the model's processor in transformers; see media/pieces.h. */
#ifndef RP_CHAT_MEDIA_H
#define RP_CHAT_MEDIA_H

#include "chat/messages.h"

typedef struct {
    const rp_attachment *attachment;
    size_t begin, end; /* of its markup in the text */
} rp_shown_item;

/* The items of one rendering. Starts as {0}, but for the first member. */
typedef struct {
    const rp_conversation *conversation;
    /* First those that the template is given as parts, in that order; and once the text is marked
     * up, all of them in its order. */
    rp_shown_item *items;
    size_t count;
    size_t n_in_text; /* those that it is given within a message's text instead */
    /* For each message as it was sent, how many items may come before its text. */
    struct rp_item_bounds {
        size_t least, most;
    } * bounds;
} rp_shown_media;

void rp_shown_media_free(rp_shown_media *shown);

bool rp_content_has_media(rp_value content);

/* Makes a list of parts of each content that has media, or of every one if `always`. */
rp_status rp_chat_split_contents(rp_shown_media *shown, bool always, rp_heap *heap,
                                 rp_value variables, rp_error *err);

/* Gives each item its markup, which has its message's mark. Fails unless the template has written
 * one tag for each, where its message stands. */
rp_status rp_chat_mark_up(rp_shown_media *shown, rp_heap *heap, rp_value *text, rp_error *err);

/* Amends the tokenizer's mask: the markup makes added tokens, and what a message spells does not.
 */
void rp_chat_mask_media(const rp_shown_media *shown, rp_value text, uint8_t *plain);

/* Repeats the placeholders, makes the spans, and moves the messages' ends. */
rp_status rp_prompt_place_media(rp_prompt *prompt, const rp_shown_media *shown, rp_error *err);

#endif
