#include "model/head_parts.h"

#include <math.h>
#include <string.h>

#include "base/bounds.h"

/* A part is computed if at least one token in this many lies in it. */
enum { RAREST = 100 };

static int32_t vocabulary_size(const rp_decoder *decoder) {
    return decoder->program.buffers[decoder->logits].width;
}

static int32_t part_size(const rp_decoder *decoder) {
    return rp_round_up(rp_divide_up(vocabulary_size(decoder), RP_HEAD_PARTS), RP_BLOCK);
}

void rp_head_split(rp_decoder *decoder) {
    rp_program *program = &decoder->program;
    if (program->failed) return;
    const rp_op whole = program->ops[decoder->head.begin];
    const rp_op last = program->ops[decoder->head.end - 1];
    const int32_t n_columns = whole.linear.matrix.n_columns, size = part_size(decoder);
    program->n_ops = program->n_staged = decoder->head.begin;
    for (int32_t first = 0; first < vocabulary_size(decoder); first += size) {
        rp_linear part = whole.linear;
        part.first_column = first;
        part.matrix.data += rp_find_strip(&whole.linear.matrix, first).offset;
        part.matrix.n_columns = rp_smaller(size, n_columns - first);
        if (part.matrix.format == RP_MATRIX_CODED) /* a head is one tensor, so it has one coding */
            part.matrix.parts[0].n_strips = part.matrix.n_columns / RP_STRIP;
        rp_program_add_linear(program, whole.in, whole.out, &part);
    }
    if (last.kind != RP_OP_LINEAR) rp_program_add(program, last);
    decoder->head = rp_program_end_stage(program);
}

rp_head_parts rp_head_parts_of(const rp_decoder *decoder, const int32_t *tokens, int32_t count) {
    const int32_t size = part_size(decoder);
    int32_t counts[RP_HEAD_PARTS] = {0};
    rp_head_parts parts = 1;
    for (int32_t i = 0; i < count; i++) {
        const int32_t part = tokens[i] / size;
        if (++counts[part] * RAREST >= count) parts |= 1U << part;
    }
    return parts;
}

rp_rows rp_head_run(const rp_decoder *decoder, rp_runner *runner, rp_head_parts parts,
                    int32_t n_rows) {
    for (int32_t op = decoder->head.begin; op < decoder->head.end; op++, parts >>= 1) {
        const bool is_part = decoder->program.ops[op].kind == RP_OP_LINEAR;
        if (parts & 1 || !is_part) rp_runner_run(runner, (rp_stage){op, op + 1}, 0, n_rows);
    }
    return rp_runner_read(runner, decoder->logits, n_rows);
}

void rp_head_copy_row(const rp_decoder *decoder, rp_head_parts parts, const float *row, float *out,
                      int32_t size) {
    const int32_t known = rp_smaller(size, vocabulary_size(decoder)), step = part_size(decoder);
    for (int32_t i = 0; i < size; i++) out[i] = -INFINITY;
    for (int32_t first = 0; first < known; first += step, parts >>= 1) {
        const size_t count = (size_t)rp_smaller(step, known - first);
        if (parts & 1) memcpy(out + first, row + first, count * sizeof *row);
    }
}
