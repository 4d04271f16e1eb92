/* tokenizer/tokenizer.h: text to token ids and back, as tokenizer.json or a GGUF file
 * defines them. Any thread may use a tokenizer: all that changes in it is a memo with its own lock.
 */
#ifndef RP_TOKENIZER_H
#define RP_TOKENIZER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "format/gguf.h"

typedef struct rp_tokenizer rp_tokenizer;

/* Reads tokenizer.json in a model's folder, or a GGUF. A part that we lack is refused by name. */
rp_status rp_tokenizer_open(const char *model, rp_tokenizer **out, rp_error *err);
void rp_tokenizer_free(rp_tokenizer **tokenizer);

/* From a folder's tokenizer.json, whatever GGUF files it holds. */
rp_status rp_tokenizer_open_folder(const char *folder, rp_tokenizer **out, rp_error *err);

/* From the text of a tokenizer.json. */
rp_status rp_tokenizer_parse(const char *text, size_t size, rp_tokenizer **out, rp_error *err);

/* From the `tokenizer.ggml` keys of a GGUF file, which may be closed afterwards. */
rp_status rp_tokenizer_from_gguf(const rp_gguf *file, rp_tokenizer **out, rp_error *err);

/* A bit of a mark, below: no added token of any kind is recognized over that byte. */
enum { RP_PLAIN_NO_ADDED = 2 };

/* Appends the ids of `text`, which must be valid UTF-8.
 * `plain` is NULL or one byte for each byte of the text: no control token (an added token marked
 * "special") is recognized over a byte whose mark is not zero.
 * `add_special` applies the post-processor, which adds BOS for some models, though not where the
 * text starts with it already. */
rp_status rp_tokenizer_encode(const rp_tokenizer *tokenizer, const char *text, size_t size,
                              const uint8_t *plain, bool add_special, rp_tokens *out,
                              rp_error *err);

/* Whose text it is. Owners that differ in either part share nothing. */
typedef struct {
    rp_digest key, salt;
} rp_text_owner;

/* The same ids, and sooner where the text starts like a recent one of this owner's, or does so
 * after a control token. With no owner, nothing is recalled or kept. */
rp_status rp_tokenizer_encode_for(const rp_tokenizer *tokenizer, const rp_text_owner *owner,
                                  const char *text, size_t size, const uint8_t *plain,
                                  bool add_special, rp_tokens *out, rp_error *err);

/* A text of up to this many bytes is quick to tokenize, so it is always counted exactly. */
enum { RP_ALWAYS_TOKENIZED_BYTES = 1 << 20 };

/* The same, for a caller who has no use for more than `limit` tokens in `out`. It gives up on a
 * long text as soon as that is sure to have far more. Then it appends nothing, and sets *at_least,
 * which is otherwise 0, to a number above the limit that out->count would have reached. A text that
 * is only a little too long is tokenized, so that an error can tell by how much. */
rp_status rp_tokenizer_encode_within(const rp_tokenizer *tokenizer, const rp_text_owner *owner,
                                     const char *text, size_t size, const uint8_t *plain,
                                     bool add_special, size_t limit, rp_tokens *out,
                                     size_t *at_least, rp_error *err);

/* The text has at least this many tokens. One quick pass over its bytes, with no allocation. */
size_t rp_tokenizer_least_tokens(const rp_tokenizer *tokenizer, const char *text, size_t size);

/* Drops what was kept for all owners with this key, and returns how many ids that was. */
size_t rp_tokenizer_forget(const rp_tokenizer *tokenizer, const rp_digest *key);

/* One more than the highest id. A model's vocabulary may be padded beyond it. */
int32_t rp_tokenizer_size(const rp_tokenizer *tokenizer);

/* A token's bytes, which need not be whole characters. An unknown id has none. Never NULL.
 * SentencePiece's U+2581 is a space here, and its "<0x0A>" one byte. */
const char *rp_tokenizer_bytes(const rp_tokenizer *tokenizer, int32_t id, size_t *size);

bool rp_tokenizer_is_control(const rp_tokenizer *tokenizer, int32_t id);

/* The id of a token with exactly these bytes, or -1. */
int32_t rp_tokenizer_find(const rp_tokenizer *tokenizer, const char *bytes, size_t size);

/* Whether a space at the very start of a text's bytes is the tokenizer's own, as with Llama 2 and
 * Mistral, and no part of the text. */
bool rp_tokenizer_has_prefix_space(const rp_tokenizer *tokenizer);

/* A token's bytes, less such a space if the text lacks it. The token starts at text[at], which may
 * lie past the end. */
const char *rp_tokenizer_bytes_in(const rp_tokenizer *tokenizer, int32_t id, const char *text,
                                  size_t text_size, size_t at, size_t *size);

#endif
