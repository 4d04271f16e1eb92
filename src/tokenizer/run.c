#include "tokenizer/run.h"

#include <string.h>

/* A shorter run is encoded sooner than it is looked up. */
enum { LEAST_KEPT_SIZE = 64 };

void rp_word_run_end(rp_word_run *run) {
    const size_t size = run->size;
    rp_tokens *out = run->bpe->out;
    run->size = 0;
    rp_digest name;
    const bool has_name =
        size >= LEAST_KEPT_SIZE && rp_memo_name(run->memo, run->owner, run->words, size, &name);
    if (has_name && rp_memo_recall(run->memo, &name, out)) return;

    const size_t first = out->count;
    for (size_t at = 0; at < size;) {
        const size_t word_size = (uint8_t)run->words[at++];
        int32_t id;
        if (word_size > 0) {
            rp_bpe_word(run->bpe, run->words + at, word_size);
        } else {
            memcpy(&id, run->words + at, sizeof id);
            rp_tokens_push(out, id);
        }
        at += word_size > 0 ? word_size : sizeof id;
    }
    if (has_name && !out->failed) {
        rp_memo_keep(run->memo, run->owner, &name, out->ids + first, out->count - first);
    }
}

void rp_word_run_add(void *context, const char *word, size_t size) {
    rp_word_run *run = context;
    if (size > UINT8_MAX || run->size + 1 + size > RP_WORD_RUN_SIZE) rp_word_run_end(run);
    if (size > UINT8_MAX) {
        rp_bpe_word(run->bpe, word, size);
        return;
    }
    char *place = run->words + run->size;
    run->size += 1 + size;
    place[0] = (char)size;
    memcpy(place + 1, word, size);
}

void rp_word_run_add_token(rp_word_run *run, int32_t id) {
    if (run->size + 1 + sizeof id > RP_WORD_RUN_SIZE) rp_word_run_end(run);
    run->words[run->size] = 0;
    memcpy(run->words + run->size + 1, &id, sizeof id);
    run->size += 1 + sizeof id;
}
