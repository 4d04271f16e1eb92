/* tokenizer/memo.h: the tokens of recent runs of words, under a digest of the run and its
 * owner. The number of entries is fixed; the least recently used give way. Any thread may call. */
#ifndef RP_TOKENIZER_MEMO_H
#define RP_TOKENIZER_MEMO_H

#include "base/buffer.h"
#include "base/hash.h"
#include "tokenizer/tokenizer.h"

enum { RP_MEMO_ENTRIES = 4096 };

typedef struct rp_memo rp_memo;

rp_status rp_memo_create(rp_memo **out, rp_error *err);
void rp_memo_free(rp_memo **memo);

/* The name under which this owner's `bytes` are kept. False if memory ran out. */
bool rp_memo_name(const rp_memo *memo, const rp_text_owner *owner, const void *bytes, size_t size,
                  rp_digest *out);

/* Appends the ids, if they are there. */
bool rp_memo_recall(rp_memo *memo, const rp_digest *name, rp_tokens *out);

/* Copies the ids. If memory runs out, they are just not kept. */
void rp_memo_keep(rp_memo *memo, const rp_text_owner *owner, const rp_digest *name,
                  const int32_t *ids, size_t count);

/* Returns how many ids went. */
size_t rp_memo_forget(rp_memo *memo, const rp_digest *key);

#endif
