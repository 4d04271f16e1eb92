/* media/allowance.h: bounds the memory that decoded media take at once in the whole process, since
 * a small file may hold a large picture. Any thread may call. */
#ifndef RP_MEDIA_ALLOWANCE_H
#define RP_MEDIA_ALLOWANCE_H

#include <stddef.h>

/* In bytes. A small amount is not counted, and never waits. */
enum { RP_ALLOWANCE = 512 << 20, RP_SMALL_AMOUNT = 4 << 20 };

/* Waits, in the order of the calls, until `size` fits or nothing else is taken. So a thread gives
 * back what it has before it takes more. */
void rp_allowance_take(size_t size);
void rp_allowance_give(size_t size);

#endif
