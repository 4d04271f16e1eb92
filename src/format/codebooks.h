/* format/codebooks.h: the constants that define GGUF's IQ3 types, as ggml chose them.
 *
 * A block holds an index for each four weights. An entry has their magnitudes, as levels from 0 to
 * 7: one octal digit each, with the first weight's last. */
#ifndef RP_FORMAT_CODEBOOKS_H
#define RP_FORMAT_CODEBOOKS_H

#include <stdint.h>

extern const uint16_t rp_iq3_xxs_codebook[256], rp_iq3_s_codebook[512];

#endif
