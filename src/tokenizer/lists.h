/* tokenizer/lists.h: the model's "vocab" and "merges", as the file spells them.
 *
 * They are nearly all of tokenizer.json. For Llama 3, a tree of them takes json-c over 100 MB and
 * most of the time that a server needs to start, so they can be read from the text instead. */
#ifndef RP_TEXT_LISTS_H
#define RP_TEXT_LISTS_H

#include "base/buffer.h"
#include "base/json.h"

enum { RP_ID_BITS = 21, RP_MAX_ID = (1 << RP_ID_BITS) - 2 };

/* Stands for a NUL within a spelling. UTF-8 has no such byte. */
#define RP_SPELLED_NUL '\xFF'

/* Starts as {0}. Spellings are otherwise valid UTF-8, and each is followed by a NUL. */
typedef struct {
    rp_buffer tokens; /* one spelling for each id */
    rp_tokens ids;    /* from 0 to RP_MAX_ID */
    rp_buffer merges; /* two spellings for each merge */
    size_t n_merges;
} rp_lists;

/* Merges may be written "a b" or ["a", "b"]. `lists` must be freed on failure too. */
rp_status rp_lists_from_tree(rp_lists *lists, const rp_json *model, rp_error *err);

/* Reads the lists from a whole tokenizer.json, and returns a tree of the rest, which the caller
 * owns. On anything out of the ordinary it returns NULL and leaves `lists` empty: a tree of the
 * whole text then gives the lists or the error. */
rp_json *rp_lists_from_text(rp_lists *lists, const char *text, size_t size);

/* Appends a merge that is written "a b". */
rp_status rp_lists_add_merge(rp_lists *lists, const char *text, size_t size, rp_error *err);

void rp_lists_free(rp_lists *lists);

#endif
