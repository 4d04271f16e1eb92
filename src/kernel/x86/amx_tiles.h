/* kernel/x86/amx_tiles.h: the instructions of Intel's AMX, which has eight tile registers of up to
 * 16 rows by 64 bytes. tests/emulated/amx.c has the same in C.
 *
 * A register's number must be a literal. The compilers' own intrinsics do not all say what memory
 * they read, so these are written out. */
#ifndef RP_KERNEL_X86_AMX_TILES_H
#define RP_KERNEL_X86_AMX_TILES_H

#include <cpuid.h>
#include <stdbool.h>
#include <stddef.h>

#if defined(__linux__)
#include <sys/syscall.h>
#include <unistd.h>
#endif

/* Whether the CPU has AMX for bytes, and Linux lets all of this process's threads use it. Signal
 * frames then grow by 8 KiB, so Linux refuses if a thread has too small a stack for signals. */
static bool amx_request(void) {
#if defined(__linux__)
    enum { TILE_AND_INT8 = 3 << 24, ARCH_REQ_XCOMP_PERM = 0x1023, XFEATURE_XTILEDATA = 18 };
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (d & TILE_AND_INT8) == TILE_AND_INT8 &&
           syscall(SYS_arch_prctl, (long)ARCH_REQ_XCOMP_PERM, (long)XFEATURE_XTILEDATA) == 0;
#else
    return false;
#endif
}

/* Gives this thread's registers their shapes, from 64 bytes, until amx_release. */
#define amx_configure(shapes) __asm__ volatile("ldtilecfg (%0)" : : "r"(shapes) : "memory")
#define amx_release() __asm__ volatile("tilerelease" : :)

#define amx_zero(tile) __asm__ volatile("tilezero %%tmm" #tile : :)

#define amx_load(tile, data, stride)                                                               \
    __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #tile                                            \
                     :                                                                             \
                     : "r"(data), "r"((size_t)(stride))                                            \
                     : "memory")
#define amx_store(tile, out, stride)                                                               \
    __asm__ volatile("tilestored %%tmm" #tile ", (%0,%1,1)"                                        \
                     :                                                                             \
                     : "r"(out), "r"((size_t)(stride))                                             \
                     : "memory")

/* sums[r][c] += the 64 bytes of row r . column c, where `columns` is laid out like a strip:
 * [16][16 columns][4]. The letters say whether the rows and the columns are signed or unsigned. */
#define AMX_DOT(name, sums, rows, columns)                                                         \
    __asm__ volatile(name " %%tmm" #columns ", %%tmm" #rows ", %%tmm" #sums : :)
#define amx_dot_ss(sums, rows, columns) AMX_DOT("tdpbssd", sums, rows, columns)
#define amx_dot_su(sums, rows, columns) AMX_DOT("tdpbsud", sums, rows, columns)
#define amx_dot_us(sums, rows, columns) AMX_DOT("tdpbusd", sums, rows, columns)

#endif
