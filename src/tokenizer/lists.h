/* tokenizer/lists.h: the model's "vocab" and "merges", as the file spells them.
 *
 * They are nearly all of tokenizer.json. For Llama 3, a tree of them takes json-c over 100 MB and
 * most of the time that a server needs to start, so they are read from the text instead. */
#ifndef RP_TOKENIZER_LISTS_H
#define RP_TOKENIZER_LISTS_H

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

/* Reads the lists from a whole tokenizer.json, and gives a tree of the rest, in which they are
 * empty. Merges may be written "a b" or ["a", "b"]. The caller frees both, `lists` on failure too.
 */
rp_status rp_lists_read(const char *text, size_t size, rp_lists *lists, rp_json **rest,
                        rp_error *err);

/* Appends a merge that is written "a b". */
rp_status rp_lists_add_merge(rp_lists *lists, const char *text, size_t size, rp_error *err);

void rp_lists_free(rp_lists *lists);

#endif
