/* kernel/x86/avx_vnni.h: the vector layer of avx2.h, with AVX-VNNI's dot product. */
#ifndef RP_KERNEL_X86_AVX_VNNI_H
#define RP_KERNEL_X86_AVX_VNNI_H

#include "kernel/x86/avx2.h"

#if !defined(RP_EMULATED_X86) /* the tests bring their own */
/* Without {vex}, this would be the AVX-512 instruction of the same name. */
INLINE vi vpdpbusd(vi sum, vi unsigned_bytes, vi signed_bytes) {
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(unsigned_bytes), "x"(signed_bytes));
    return sum;
}
#endif

#define vi_dot vpdpbusd

#endif
