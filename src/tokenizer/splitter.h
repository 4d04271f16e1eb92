/* tokenizer/splitter.h: the "pre_tokenizer" of tokenizer.json, which cuts a text into words.
 * Each step cuts the fragments of the one before, and sees nothing outside its fragment. */
#ifndef RP_TOKENIZER_SPLITTER_H
#define RP_TOKENIZER_SPLITTER_H

#include "base/buffer.h"
#include "base/json.h"
#include "tokenizer/ascii.h"
#include "tokenizer/pattern.h"
#include "tokenizer/replacement.h"

enum { RP_MAX_SPLIT_STEPS = 16 };

typedef enum {
    RP_SPLIT_DIGITS,
    RP_SPLIT_PATTERN,
    RP_SPLIT_PREFIX_SPACE,
    RP_SPLIT_METASPACE,
} rp_split_kind;

typedef struct {
    rp_split_kind kind;
    bool individual_digits;
    rp_pattern *pattern;
    const rp_ascii_rules *ascii; /* NULL unless the pattern is a known one */
    bool is_literal, drops_matches, drops_gaps;
    bool joins_previous, joins_next; /* a match and the gap on that side are one fragment */
    rp_metaspace metaspace;
} rp_split_step;

typedef struct {
    rp_split_step steps[RP_MAX_SPLIT_STEPS];
    size_t n_steps;
    bool is_byte_level, has_regex;
} rp_splitter;

/* `splitter` starts as {0} and must be freed on failure too. */
rp_status rp_splitter_load(rp_splitter *splitter, const rp_json *definition, rp_error *err);
void rp_splitter_free(rp_splitter *splitter);

/* The word is not empty, and lasts for the call only. */
typedef void rp_word_sink(void *context, const char *word, size_t size);

/* One thread's state. The caller sets the first three and zeroes the rest. */
typedef struct {
    rp_word_sink *sink;
    void *context;
    rp_searcher *searcher;
    rp_buffer stand_ins, spaced, spaced_stand_ins;
} rp_split_state;

/* Hands the words of valid UTF-8 to the sink, in order. `is_first`: no added token precedes it. */
rp_status rp_splitter_apply(const rp_splitter *splitter, const char *text, size_t size,
                            bool is_first, rp_split_state *state, rp_error *err);

/* Frees the searcher too. */
void rp_split_state_free(rp_split_state *state);

#endif
