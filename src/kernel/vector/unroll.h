/* kernel/vector/unroll.h: one body serves many shapes by being inlined with constant arguments. */
#ifndef RP_KERNEL_VECTOR_UNROLL_H
#define RP_KERNEL_VECTOR_UNROLL_H

/* NOLINTBEGIN(bugprone-macro-parentheses): `i` is declared here */
#if defined(RP_NO_UNROLLING) /* for emulated instructions, which would take minutes to compile */
#define INLINE static inline
#define UNROLL(i, n) for (int i = 0; (i) < (n); (i)++)
#elif defined(__clang__) /* under GCC's pragma, clang leaves the sums in memory */
#define INLINE static inline __attribute__((always_inline))
#define UNROLL(i, n) _Pragma("clang loop unroll(full)") for (int i = 0; (i) < (n); (i)++)
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL(i, n) _Pragma("GCC unroll 16") for (int i = 0; (i) < (n); (i)++)
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
