/* server/audio/audio_call.h: one request to transcribe or translate, from its form to its reply.
 * It lives on its connection's thread. */
#ifndef RP_SERVER_AUDIO_CALL_H
#define RP_SERVER_AUDIO_CALL_H

#include "server/routes.h"

typedef struct rp_audio_call rp_audio_call;

/* Reads the form and checks its file. The body is not needed afterwards, but the client is. */
rp_status rp_audio_call_start(const rp_query *query, const char *content_type,
                              const rp_buffer *body, bool translates, rp_audio_call **out,
                              rp_error *err);
void rp_audio_call_free(rp_audio_call **call);

/* About the most memory that it will take beyond what it holds now. */
size_t rp_audio_call_bytes(const rp_audio_call *call);

bool rp_audio_call_is_stream(const rp_audio_call *call);
const char *rp_audio_call_content_type(const rp_audio_call *call); /* if it is no stream */

/* Works, and appends a stream's next events or a plain request's whole reply to `out`, which starts
 * empty. */
rp_status rp_audio_call_next(rp_audio_call *call, rp_buffer *out, bool *is_done, rp_error *err);

/* For the log. */
void rp_audio_call_describe(const rp_audio_call *call, char *out, size_t size);

#endif
