/* kernel/isa.h: the instruction sets that have kernels. All give the same bits. */
#ifndef RP_KERNEL_ISA_H
#define RP_KERNEL_ISA_H

#include <stdbool.h>

/* Of those that one CPU has, the later is the faster. */
typedef enum {
    RP_ISA_SCALAR,
    RP_ISA_AVX2,
    RP_ISA_AVX_VNNI,
    RP_ISA_AVX512, /* with VNNI */
    RP_ISA_AMX,    /* beside AVX-512 */
    RP_ISA_NEON,   /* with sdot */
    RP_ISA_COUNT,
} rp_isa;

/* As --isa spells it. */
const char *rp_isa_name(rp_isa isa);

/* Whether this CPU and this build can run it. For AMX the first call asks Linux for the tile
 * registers, which lasts for the whole process, and checks the results against AVX-512's. */
bool rp_isa_present(rp_isa isa);

rp_isa rp_isa_best(void);

#endif
