/* kernel/codebooks.h: the constants that define GGUF's IQ and FP4 types, as ggml chose them.
 *
 * A codebook's entry has the codes of eight weights, without their signs: the first four in the low
 * halves of its bytes, and the others in the high halves. IQ3's entries have only the first four.
 * Levels are stored plus 128. */
#ifndef RP_KERNEL_CODEBOOKS_H
#define RP_KERNEL_CODEBOOKS_H

#include <stdint.h>

extern const uint32_t rp_iq3_s_codebook[512], rp_iq3_xxs_codebook[256], rp_iq2_s_codebook[1024],
    rp_iq2_xs_codebook[512], rp_iq2_xxs_codebook[256], rp_iq1_codebook[2048];

/* FP4's are 16 times the values of a 4-bit float. IQ1's are 8 times -1, 0 and 1, to which its
 * "sign" adds 1 or -1. */
extern const uint8_t rp_iq4_levels[16], rp_fp4_levels[16], rp_iq3_s_levels[16],
    rp_iq3_xxs_levels[16], rp_iq2_levels[16], rp_iq1_levels[16];

#endif
