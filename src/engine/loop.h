/* engine/loop.h: the engine thread: collect the news, admit, encode a little, step, publish. */
#ifndef RP_ENGINE_LOOP_H
#define RP_ENGINE_LOOP_H

/* The argument is the engine. */
void *rp_engine_loop(void *argument);

#endif
