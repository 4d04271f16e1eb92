/* tools/eval/facts.h: facts to plant in a prompt, and the questions on them.
 *
 *   in the prompt   The secret number of the miller is 4821.
 *   after it        Question: What is the secret number of the miller?
 *                   Answer: The secret number of the miller is 4821
 *                          ^ n_question                       ^ n_given */
#ifndef RP_TOOLS_EVAL_FACTS_H
#define RP_TOOLS_EVAL_FACTS_H

#include "tokenizer/tokenizer.h"
#include "tools/eval/edits.h"
#include "tools/fact_words.h"

typedef struct {
    const char *owner;
    int32_t number;
    int32_t position; /* of the statement in the prompt */
    rp_tokens statement;
    rp_tokens exchange; /* the question and its answer; the number's tokens follow n_given */
    int32_t n_question, n_given;
} rp_fact;

/* Starts as {0}. */
typedef struct {
    rp_fact *items; /* [sample][per_sample] */
    int32_t count, per_sample;
    int32_t longest_exchange;
} rp_facts;

/* Cuts each prompt into `per_sample` equal parts, and puts a fact in the middle of each. It needs
 * no text in the corpus. The caller frees *out, on failure too. */
rp_status rp_facts_create(const rp_corpus *corpus, const rp_tokenizer *tokenizer,
                          int32_t per_sample, rp_facts *out, rp_error *err);
void rp_facts_free(rp_facts *facts);

/* Writes the sample's statements over the tokens that its prompt has there. */
void rp_facts_plant(const rp_facts *facts, int32_t sample, int32_t *prompt);

#endif
