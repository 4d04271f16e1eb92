/* server/render.h: the parts of a reply that several dialects share. Each writes members into the
 * open object. */
#ifndef RP_SERVER_RENDER_H
#define RP_SERVER_RENDER_H

#include "base/json_write.h"
#include "server/reply.h"

/* "cache". */
void rp_render_cache(rp_writer *writer, const rp_totals *totals);

/* "cache", "timings" (llama.cpp's), "seed" and any "unenforced", from an item's settings. */
void rp_render_report(rp_writer *writer, const rp_totals *totals, const rp_settings *settings);

/* The ids of list[from, end). */
void rp_render_ids(rp_writer *writer, const char *key, const rp_token_list *list, size_t from);

/* For each of list[from, end): {"id", "token", "bytes", "logprob", "top_logprobs"}, the shape of
 * OpenAI's chat, to which llama.cpp added the id. */
void rp_render_logprobs(rp_writer *writer, const char *key, const rp_tokenizer *tokenizer,
                        const rp_token_list *list, size_t from);

/* A token's text, with U+FFFD for a part of a character; and its bytes as numbers. */
void rp_render_token(rp_writer *writer, const char *key, const rp_tokenizer *tokenizer, int32_t id);
void rp_render_bytes(rp_writer *writer, const char *key, const rp_tokenizer *tokenizer, int32_t id);

/* Such as "diverged". NULL for RP_MISS_NONE. */
const char *rp_miss_name(rp_miss miss);

/* Around the JSON of one server-sent event. */
rp_writer rp_sse_begin(rp_buffer *out);
void rp_sse_end(rp_writer *writer);

/* Around the members of a named event, which has its name as "type" too. */
rp_writer rp_event_begin(rp_buffer *out, const char *type);
void rp_event_end(rp_writer *writer);

#endif
