#include "kernel/tables.h"

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_avx2(void) {
    unsigned a, b, c, d;
    /* The builtin also checks that the system saves the registers. Not all compilers know F16C. */
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}

static bool has_avx512(void) {
#if defined(RP_EMULATED_AVX512) /* the tests link a table that needs only AVX2 */
    return has_avx2();
#else
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512vnni");
#endif
}
#endif

const char *rp_isa_name(rp_isa isa) {
    static const char *const names[RP_ISA_COUNT] = {"scalar", "avx2", "avx512"};
    return names[isa];
}

bool rp_isa_present(rp_isa isa) {
#if defined(__x86_64__)
    if (isa == RP_ISA_AVX2) return has_avx2();
    if (isa == RP_ISA_AVX512) return has_avx512();
#endif
    return isa == RP_ISA_SCALAR;
}

rp_isa rp_isa_best(void) {
    int isa = RP_ISA_COUNT - 1;
    while (!rp_isa_present((rp_isa)isa)) isa--;
    return (rp_isa)isa;
}

const rp_kernels *rp_kernels_select(rp_isa isa) {
#if defined(__x86_64__)
    if (isa == RP_ISA_AVX512) return &rp_kernels_avx512;
    if (isa == RP_ISA_AVX2) return &rp_kernels_avx2;
    if (__builtin_cpu_supports("fma")) return &rp_kernels_ref_fma;
#endif
    (void)isa;
    return &rp_kernels_ref;
}
