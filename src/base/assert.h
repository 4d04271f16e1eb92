/* base/assert.h: checks an invariant of our own code, never the input.
 *
 * Debug and test builds define RP_CHECK_INVARIANTS, and a broken invariant stops the program there.
 * In any other build the condition is compiled but never evaluated, so it must have no effects.
 * <assert.h> would not do: tests are built with NDEBUG, and the library may not import abort. */
#ifndef RP_BASE_ASSERT_H
#define RP_BASE_ASSERT_H

#ifdef RP_CHECK_INVARIANTS
#include <stdio.h>
#include <unistd.h>

#define RP_ASSERT(condition)                                                                       \
    ((condition) ? (void)0                                                                         \
                 : (dprintf(STDERR_FILENO, "%s:%d: broken invariant: %s\n", __FILE__, __LINE__,    \
                            #condition),                                                           \
                    __builtin_trap()))
#else
#define RP_ASSERT(condition) ((void)(0 && (condition)))
#endif

#endif
