#include "kernel/tables.h"

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_avx2(void) {
    unsigned a, b, c, d;
    /* The builtin also checks that the system saves the registers. Not all compilers know F16C. */
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}

#if defined(RP_EMULATED_X86) /* the tests link tables that need only AVX2 */
#define has_avx_vnni has_avx2
#define has_avx512 has_avx2
#else
static bool has_avx_vnni(void) {
    enum { AVX_VNNI = 1 << 4 };
    unsigned a, b, c, d;
    return has_avx2() && __get_cpuid_count(7, 0, &a, &b, &c, &d) && a >= 1 &&
           __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & AVX_VNNI);
}

static bool has_avx512(void) {
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512vnni");
}
#endif

static bool has_amx(void) {
    return has_avx512() && rp_kernels_amx() != NULL;
}

#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

static bool has_sdot(void) {
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
}

#elif defined(__aarch64__)
/* The compiler's default target says so, as it does for every Mac. */
static bool has_sdot(void) {
#if defined(__ARM_FEATURE_DOTPROD)
    return true;
#else
    return false;
#endif
}
#endif

static const struct {
    bool (*is_present)(void);
    const rp_kernels *kernels;
} built[RP_ISA_COUNT] = {
    [RP_ISA_SCALAR] = {NULL, &rp_kernels_ref},
#if defined(__x86_64__)
    [RP_ISA_AVX2] = {has_avx2, &rp_kernels_avx2},
    [RP_ISA_AVX_VNNI] = {has_avx_vnni, &rp_kernels_avx_vnni},
    [RP_ISA_AVX512] = {has_avx512, &rp_kernels_avx512},
    [RP_ISA_AMX] = {has_amx, NULL /* it is filled in at run time */},
#elif defined(__aarch64__)
    [RP_ISA_NEON] = {has_sdot, &rp_kernels_neon},
#endif
};

const char *rp_isa_name(rp_isa isa) {
    static const char *const names[RP_ISA_COUNT] = {"scalar", "avx2", "avx-vnni",
                                                    "avx512", "amx",  "neon"};
    return names[isa];
}

bool rp_isa_present(rp_isa isa) {
    return isa == RP_ISA_SCALAR || (built[isa].is_present && built[isa].is_present());
}

rp_isa rp_isa_best(void) {
    int isa = RP_ISA_COUNT - 1;
    while (!rp_isa_present((rp_isa)isa)) isa--;
    return (rp_isa)isa;
}

const rp_kernels *rp_kernels_select(rp_isa isa) {
#if defined(__x86_64__)
    if (isa == RP_ISA_SCALAR && __builtin_cpu_supports("fma")) return &rp_kernels_ref_fma;
    if (isa == RP_ISA_AVX2 && __builtin_cpu_is("amdfam17h")) return &rp_kernels_zen2;
    if (isa == RP_ISA_AMX) return rp_kernels_amx();
#endif
    return built[isa].kernels;
}
