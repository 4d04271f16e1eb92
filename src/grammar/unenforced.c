#include "grammar/unenforced.h"

#include <string.h>

enum { MAX_TEXT_SIZE = 512 };

static const char *copy(rp_effort *effort, const char *text) {
    if (!text) return NULL;
    const char *made = rp_copy_text(text, strnlen(text, MAX_TEXT_SIZE));
    if (!made) effort->status = RP_NO_MEMORY;
    return made;
}

void rp_unenforced_add(rp_grammar_builder *builder, const rp_unenforced *note) {
    rp_grammar *g = builder->grammar;
    rp_effort *effort = &builder->effort;
    if (g->unenforced.count == RP_MAX_UNENFORCED || !RP_LIST_ROOM(effort, g->unenforced, 1)) return;
    g->unenforced.items[g->unenforced.count++] =
        (rp_unenforced){copy(effort, note->tool), copy(effort, note->keyword),
                        copy(effort, note->path), copy(effort, note->reason)};
}

void rp_unenforced_truncate(rp_grammar *grammar, size_t count) {
    while (grammar->unenforced.count > count) {
        const rp_unenforced *note = &grammar->unenforced.items[--grammar->unenforced.count];
        const char *const texts[] = {note->tool, note->keyword, note->path, note->reason};
        for (size_t i = 0; i < RP_COUNT(texts); i++) rp_free((char *)texts[i]);
    }
}

const rp_unenforced *rp_grammar_unenforced(const rp_grammar *grammar, size_t *count) {
    *count = grammar ? grammar->unenforced.count : 0;
    return grammar ? grammar->unenforced.items : NULL;
}
