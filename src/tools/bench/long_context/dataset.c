#include "tools/bench/long_context/dataset.h"

#include <inttypes.h>
#include <string.h>

#include "base/json_write.h"
#include "base/utf8.h"
#include "cli/input.h"
#include "tools/book.h"
#include "tools/fact_words.h"

/* The first chapter answers all of them, and the first thousand tokens about half. */
static const char *const book_questions[] = {
    "What does the gentleman of La Mancha eat in the course of a week?",
    "Who lives in his house, and how old is each of them?",
    "What did he sell in order to buy books of chivalry?",
    "Which author does he like best, and for what reason?",
    "What does he argue about with the curate and the barber?",
    "How did so much reading come to cost him his wits?",
    "What is wrong with his helmet, and how does he mend it?",
    "How does he arrive at a name for his horse?",
    "Why does he add the name of his country to his own?",
    "Who is the lady that he chooses to serve, and what does he call her?",
};

static const char *const general_questions[] = {
    "What is this text about, in a few sentences?",
    "Who or what is mentioned most often, and why?",
    "How does the text begin?",
    "What happens or is said near its end?",
    "Which names, places or dates appear in it?",
    "For whom does it seem to be written?",
    "Which problem does it describe, and is that problem solved?",
    "Can you quote one sentence that matters more than the rest?",
    "What does it leave unexplained?",
    "Which title would suit it, and for what reason?",
};

size_t rp_dataset_questions(const rp_options *options, const char *const **out) {
    if (options->questions.count) {
        *out = options->questions.items;
        return options->questions.count;
    }
    *out = options->files.count ? general_questions : book_questions;
    return options->files.count ? RP_COUNT(general_questions) : RP_COUNT(book_questions);
}

rp_status rp_dataset_open(const rp_options *options, const rp_tokenizer *tokenizer,
                          const rp_buffer *text, uint64_t seed, rp_dataset *out, rp_error *err) {
    *out = (rp_dataset){.tokenizer = tokenizer, .seed = seed};
    out->n_questions = options->n_facts ? (size_t)options->n_facts
                                        : rp_dataset_questions(options, &out->questions);
    RP_TRY(rp_tokenizer_encode(tokenizer, text->size ? text->data : (const char *)rp_book,
                               text->size ? text->size : rp_book_size, NULL, false, &out->text,
                               err));
    return out->text.count ? RP_OK : rp_fail(err, RP_INVALID, "the text has no tokens");
}

void rp_dataset_free(rp_dataset *dataset) {
    rp_tokens_free(&dataset->text);
}

/* The text's first tokens, from its start again if they run out. It ends on a whole character. */
static void append_text(const rp_dataset *dataset, size_t n_tokens, rp_buffer *out) {
    for (size_t i = 0; i < n_tokens; i++) {
        size_t size;
        const int32_t id = dataset->text.ids[i % dataset->text.count];
        const char *bytes = rp_tokenizer_bytes(dataset->tokenizer, id, &size);
        rp_buffer_append(out, bytes, size);
    }
    rp_buffer_truncate(out, rp_utf8_valid_prefix(rp_buffer_string(out), out->size));
}

/* Sizes are below the modulus, and their factor has no divisor in common with it, so no two sizes
 * get the same label. That factor is the golden ratio's, which spreads the first digits. */
static void append_label(uint64_t seed, int32_t n_tokens, rp_buffer *out) {
    const uint64_t modulus = 100000000;
    const uint64_t number = seed % modulus * 41421357 + (uint64_t)n_tokens * 61803399;
    rp_buffer_printf(out, "%08" PRIu64 "\n", number % modulus);
}

/* The factor has no divisor in common with 9,000, so no two facts have the same number. */
int32_t rp_dataset_answer(const rp_dataset *dataset, size_t question) {
    const uint64_t fact = question % dataset->n_questions;
    return 1000 + (int32_t)((dataset->seed % 9000 + 1 + fact) * 5563 % 9000);
}

/* Appends `text` with the planted facts, if there are any. Each goes between two words. */
static void append_with_facts(const rp_dataset *dataset, const rp_buffer *text, rp_buffer *out) {
    const char *bytes = rp_buffer_string(text);
    const size_t n_facts = dataset->questions ? 0 : dataset->n_questions;
    size_t done = 0;
    for (size_t i = 0; i < n_facts; i++) {
        const size_t middle = text->size * (2 * i + 1) / (2 * n_facts);
        size_t end = rp_utf8_valid_prefix(bytes, middle);
        const size_t to_space = strcspn(bytes + end, " \n");
        if (to_space < text->size / (2 * n_facts)) end += to_space;
        rp_buffer_append(out, bytes + done, end - done);
        rp_buffer_printf(out, RP_FACT_STATEMENT, rp_fact_owners[i], rp_dataset_answer(dataset, i));
        done = end;
    }
    rp_buffer_append(out, bytes + done, text->size - done);
}

/* Counts the tokens of `out`, which holds the label, and those of the facts. */
static rp_status count_additions(const rp_dataset *dataset, rp_buffer *out, size_t *count,
                                 rp_error *err) {
    const size_t label_size = out->size;
    append_with_facts(dataset, &(rp_buffer){0}, out);
    if (out->failed) return rp_no_memory(err);
    rp_tokens tokens = {0};
    const rp_status status =
        rp_tokenizer_encode(dataset->tokenizer, out->data, out->size, NULL, false, &tokens, err);
    *count = tokens.count;
    rp_tokens_free(&tokens);
    rp_buffer_truncate(out, label_size);
    return status;
}

rp_status rp_dataset_prompt(const rp_dataset *dataset, int32_t n_tokens, size_t question,
                            rp_buffer *out, rp_error *err) {
    rp_buffer_truncate(out, 0);
    append_label(dataset->seed, n_tokens, out);
    size_t n_added = 0;
    RP_TRY(count_additions(dataset, out, &n_added, err));
    if (n_added > (size_t)n_tokens) {
        return rp_fail(err, RP_INVALID,
                       "the facts take %zu tokens of a context of %d; lower --facts, or raise "
                       "--context-tokens",
                       n_added, n_tokens);
    }
    rp_buffer text = {0};
    append_text(dataset, (size_t)n_tokens - n_added, &text);
    append_with_facts(dataset, &text, out);
    const bool failed = text.failed;
    rp_buffer_free(&text);
    rp_input_trim(out);

    const size_t wording = question % dataset->n_questions;
    rp_buffer_printf(out, "\n\nQuestion %zu: ", question + 1);
    if (dataset->questions) {
        rp_buffer_printf(out, "%s\nAnswer:", dataset->questions[wording]);
    } else {
        rp_buffer_printf(out, RP_FACT_QUESTION "\nAnswer:", rp_fact_owners[wording]);
    }
    return failed || out->failed ? rp_no_memory(err) : RP_OK;
}

static void write_turn(rp_writer *writer, const char *from, const rp_buffer *text) {
    rp_write_object(writer, NULL);
    rp_write_text(writer, "from", from);
    rp_write_string(writer, "value", rp_buffer_string(text), text->size);
    rp_write_object_end(writer);
}

/* ShareGPT's readers take the length of the reply from the second turn, so that is filler. */
static void write_conversation(rp_writer *writer, const rp_buffer *prompt, const rp_buffer *reply) {
    rp_write_object(writer, NULL);
    rp_write_array(writer, "conversations");
    write_turn(writer, "human", prompt);
    write_turn(writer, "gpt", reply);
    rp_write_array_end(writer);
    rp_write_object_end(writer);
}

static void write_line(const rp_buffer *prompt, int32_t n_tokens, rp_buffer *out) {
    rp_writer writer = {.out = out};
    rp_write_object(&writer, NULL);
    rp_write_string(&writer, "prompt", prompt->data, prompt->size);
    rp_write_int(&writer, "output_tokens", n_tokens);       /* vLLM's name */
    rp_write_int(&writer, "output_tokens_count", n_tokens); /* guidellm's */
    rp_write_object_end(&writer);
    rp_buffer_byte(out, '\n');
}

rp_status rp_dataset_write(const rp_dataset *dataset, const rp_options *options, rp_buffer *out,
                           rp_error *err) {
    const bool lines = options->dataset_format == RP_DATASET_JSONL;
    rp_writer writer = {.out = out};
    rp_buffer prompt = {0}, reply = {0};
    append_text(dataset, (size_t)options->n_tokens, &reply);
    rp_status status = reply.failed ? rp_no_memory(err) : RP_OK;
    if (!lines) rp_write_array(&writer, NULL);
    for (size_t i = 0; status == RP_OK && i < (size_t)options->n_requests; i++) {
        status = rp_dataset_prompt(dataset, options->depths.items[0], i % dataset->n_questions,
                                   &prompt, err);
        if (status == RP_OK && lines) write_line(&prompt, options->n_tokens, out);
        if (status == RP_OK && !lines) write_conversation(&writer, &prompt, &reply);
    }
    if (!lines) {
        rp_write_array_end(&writer);
        rp_buffer_byte(out, '\n');
    }
    rp_buffer_free(&prompt);
    rp_buffer_free(&reply);
    return status;
}
