#include "tools/eval/facts.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "cache/cache.h"

static rp_status encode(const rp_tokenizer *tokenizer, const char *text, int size, rp_tokens *out,
                        rp_error *err) {
    return rp_tokenizer_encode(tokenizer, text, (size_t)size, NULL, false, out, err);
}

/* How many tokens of the exchange lie wholly within the first `size` bytes of its text. */
static rp_status count_before(const rp_tokenizer *tokenizer, const rp_tokens *exchange,
                              const char *text, int size, int32_t *out, rp_error *err) {
    rp_tokens start = {0};
    const rp_status status = encode(tokenizer, text, size, &start, err);
    const size_t most = start.count < exchange->count ? start.count : exchange->count;
    *out = rp_common_prefix(start.ids, exchange->ids, (int32_t)most);
    rp_tokens_free(&start);
    return status;
}

static rp_status word_fact(const rp_tokenizer *tokenizer, rp_fact *fact, rp_error *err) {
    const char *owner = fact->owner;
    char text[192];
    const int size = snprintf(text, sizeof text, RP_FACT_STATEMENT, owner, fact->number);
    RP_TRY(encode(tokenizer, text, size, &fact->statement, err));

    const int asked =
        snprintf(text, sizeof text, "\n\nQuestion: " RP_FACT_QUESTION "\nAnswer:", owner);
    const int given = asked + snprintf(text + asked, sizeof text - (size_t)asked,
                                       " The secret number of the %s is", owner);
    const int whole =
        given + snprintf(text + given, sizeof text - (size_t)given, " %d", fact->number);
    RP_TRY(encode(tokenizer, text, whole, &fact->exchange, err));
    RP_TRY(count_before(tokenizer, &fact->exchange, text, asked, &fact->n_question, err));
    RP_TRY(count_before(tokenizer, &fact->exchange, text, given, &fact->n_given, err));
    if (fact->n_question > 0 && fact->n_given >= fact->n_question &&
        fact->n_given < (int32_t)fact->exchange.count) {
        return RP_OK;
    }
    return rp_fail(
        err, RP_UNSUPPORTED,
        "the tokenizer does not tell a question from its answer; leave recall out of --tests");
}

rp_status rp_facts_create(const rp_corpus *corpus, const rp_tokenizer *tokenizer,
                          int32_t per_sample, rp_facts *out, rp_error *err) {
    const int32_t count = corpus->n_samples * per_sample;
    *out = (rp_facts){.items = rp_alloc((size_t)count, sizeof *out->items)};
    if (!out->items) return rp_no_memory(err);
    out->count = count;
    out->per_sample = per_sample;
    const int32_t start = (int32_t)corpus->clock.count, body = corpus->depth - start;
    for (int32_t i = 0; i < count; i++) {
        rp_fact *fact = &out->items[i];
        const int32_t sample = i / per_sample, place = i % per_sample;
        const int32_t first = rp_corpus_draw(corpus, sample, RP_MAX_FACTS, RP_MAX_FACTS);
        fact->owner = rp_fact_owners[(first + place) % RP_MAX_FACTS];
        fact->number = 1000 + rp_corpus_draw(corpus, sample, place, 9000);
        RP_TRY(word_fact(tokenizer, fact, err));
        const int32_t length = (int32_t)fact->statement.count, spare = body / per_sample - length;
        if (spare < 0) {
            return rp_fail(err, RP_INVALID,
                           "%d facts of %d tokens do not fit in a depth of %d; lower --facts, or "
                           "raise --depth",
                           per_sample, length, corpus->depth);
        }
        fact->position = start + (int32_t)((int64_t)body * place / per_sample) + spare / 2;
        if ((int32_t)fact->exchange.count > out->longest_exchange) {
            out->longest_exchange = (int32_t)fact->exchange.count;
        }
    }
    return RP_OK;
}

void rp_facts_free(rp_facts *facts) {
    for (int32_t i = 0; i < facts->count; i++) {
        rp_tokens_free(&facts->items[i].statement);
        rp_tokens_free(&facts->items[i].exchange);
    }
    rp_free(facts->items);
    *facts = (rp_facts){0};
}

void rp_facts_plant(const rp_facts *facts, int32_t sample, int32_t *prompt) {
    for (int32_t i = 0; i < facts->per_sample; i++) {
        const rp_fact *fact = &facts->items[sample * facts->per_sample + i];
        memcpy(prompt + fact->position, fact->statement.ids,
               fact->statement.count * sizeof *prompt);
    }
}
