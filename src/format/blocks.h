/* format/blocks.h: GGUF's quantized types, each unpacked into one common form. */
#ifndef RP_FORMAT_BLOCKS_H
#define RP_FORMAT_BLOCKS_H

#include "kernel/encode.h"

/* Reads one block, at any alignment, and fills in as many weights as it has. */
typedef void rp_block_unpacker(const uint8_t *restrict block, rp_unpacked *restrict out);

/* Blocks of 32 weights. */
rp_block_unpacker rp_unpack_q4_0, rp_unpack_q4_1, rp_unpack_q5_0, rp_unpack_q5_1, rp_unpack_q8_0,
    rp_unpack_iq4_nl, rp_unpack_mxfp4;

/* Blocks of 64. */
rp_block_unpacker rp_unpack_nvfp4;

/* Blocks of 256. */
rp_block_unpacker rp_unpack_q2_k, rp_unpack_q3_k, rp_unpack_q4_k, rp_unpack_q5_k, rp_unpack_q6_k,
    rp_unpack_iq4_xs, rp_unpack_iq3_xxs, rp_unpack_iq3_s, rp_unpack_iq2_xxs, rp_unpack_iq2_xs,
    rp_unpack_iq2_s, rp_unpack_iq1_s, rp_unpack_iq1_m;

#endif
