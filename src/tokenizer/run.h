/* tokenizer/run.h: words on their way to BPE, gathered into runs that the memo may know.
 *
 * A word's tokens depend on nothing but its bytes, so a run's depend on nothing but its words. The
 * text is split afresh every time: recalled ids are exact, whatever stood around them. */
#ifndef RP_TOKENIZER_RUN_H
#define RP_TOKENIZER_RUN_H

#include "tokenizer/bpe.h"
#include "tokenizer/memo.h"

/* This bounds the ids of one entry in the memo. */
enum { RP_WORD_RUN_SIZE = 2048 };

/* The caller sets the first three and zeroes the rest. */
typedef struct {
    rp_memo *memo;
    const rp_text_owner *owner;
    rp_bpe_encoder *bpe;
    size_t size;
    char words[RP_WORD_RUN_SIZE]; /* each follows a byte with its size; an id follows a 0 */
} rp_word_run;

/* An rp_word_sink, whose context is the run. */
void rp_word_run_add(void *context, const char *word, size_t size);

/* Adds a token that needs no BPE. */
void rp_word_run_add_token(rp_word_run *run, int32_t id);

/* Turns the words that are waiting into tokens. */
void rp_word_run_end(rp_word_run *run);

#endif
