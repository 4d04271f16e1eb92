/* server/reply_limit.h: the bound on what one call's reply may hold.
 *
 * A reply stays in memory until it has been sent, and `n` and a list of prompts multiply it. */
#ifndef RP_SERVER_REPLY_LIMIT_H
#define RP_SERVER_REPLY_LIMIT_H

#include "server/call.h"

/* Refuses a call that asks for too much. Choices that have no limit are given one if they could
 * pass the bound together. A single choice is left alone: the context bounds it. */
rp_status rp_call_limit_reply(rp_call *call, rp_error *err);

/* Lowers the choices' limits if the reply could otherwise outgrow `room` bytes of memory. Returns
 * the bytes to set aside for the reply's start, which may be more than the room. */
size_t rp_call_fit_reply(rp_call *call, size_t room);

#endif
