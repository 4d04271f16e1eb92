#include "model/ngrams.h"

#include <string.h>

#include "base/alloc.h"

_Static_assert((int)RP_MAX_NGRAM <= (int)RP_MAX_TAPS && (int)RP_MAX_NGRAM <= (int)RP_MAX_DILATION,
               "an n-gram's length is one convolution's taps, and the other's dilation");

/* The weights. */

/* Shards are counted, and not read until one is missing, so that a gap is reported as such. */
static int32_t count_shards(rp_role_binder *b) {
    if (b->config->is_gguf) return 0;
    b->expert = 0;
    const rp_tensor_name first = rp_role_name(b, RP_ROLE_NGRAM_SHARD);
    const size_t n_common = strlen(first.text) - strlen("0.weight");
    int32_t count = 0;
    for (size_t i = 0; i < rp_checkpoint_count(b->to->checkpoint); i++)
        count += strncmp(rp_checkpoint_at(b->to->checkpoint, i)->name, first.text, n_common) == 0;
    return count;
}

/* A GGUF has the table outside the layers. */
static rp_status bind_table(rp_role_binder b, rp_ngram_tensors *out) {
    const int32_t n_shards = count_shards(&b), n_parts = rp_larger(n_shards, 1);
    out->parts = rp_alloc((size_t)n_parts, sizeof *out->parts);
    if (!out->parts) return rp_no_memory(b.to->err);
    if (b.config->is_gguf) b.layer = -1;
    for (uint64_t n_rows = 0; out->n_parts < n_parts; out->n_parts++) {
        b.expert = out->n_parts;
        const rp_tensor_name name =
            rp_role_name(&b, n_shards > 0 ? RP_ROLE_NGRAM_SHARD : RP_ROLE_NGRAM_TABLE);
        const rp_tensor *tensor = rp_checkpoint_find(b.to->checkpoint, name.text);
        const int64_t own_rows = tensor && tensor->n_dims > 0 ? tensor->shape[0] : 1;
        RP_TRY(
            rp_bind_digest(b.to, name.text, RP_SIZES(own_rows, b.config->spec.ngrams.head_size)));
        n_rows += (uint64_t)own_rows;
        out->parts[out->n_parts] = (rp_table_part){tensor, n_rows};
    }
    return RP_OK;
}

static rp_status take_constants(rp_role_binder *b, rp_tensor_role role, int32_t count,
                                const rp_tensor **out) {
    if (b->config->is_gguf) return RP_OK;
    return rp_binder_take_integers(b->to, rp_role_name(b, role).text, count, out);
}

rp_status rp_ngrams_bind(rp_role_binder *b, rp_ngram_weights *out) {
    const rp_spec *spec = &b->config->spec;
    const rp_ngram_spec *n = &spec->ngrams;
    if (n->longest == 0) return RP_OK;
    const int32_t width = rp_streams_width(spec), n_heads = rp_ngram_heads(n);
    b->layer = n->layer;
    RP_TRY(take_constants(b, RP_ROLE_NGRAM_MULTIPLIERS, n->longest, &out->table.multipliers));
    RP_TRY(take_constants(b, RP_ROLE_NGRAM_FIRST_ROWS, n_heads, &out->table.first_rows));
    RP_TRY(take_constants(b, RP_ROLE_NGRAM_ROW_COUNTS, n_heads, &out->table.n_rows));

    const rp_linear_recipe projection = {
        .parts = {rp_all_rows(RP_ROLE_NGRAM_KEY, width),
                  rp_all_rows(RP_ROLE_NGRAM_VALUE, spec->hidden_size)},
        .n_inputs = n_heads * n->head_size};
    out->projection = (rp_linear){.output = RP_HEADS, .mode = RP_LINEAR_STORE};
    RP_TRY(rp_bind_linear(b, &projection, &out->projection));
    const rp_head_order plain = {0};
    RP_TRY(rp_bind_gain(b, RP_ROLE_NGRAM_KEY_NORM, width, plain, &out->key_gain));
    RP_TRY(rp_bind_gain(b, RP_ROLE_NGRAM_QUERY_NORM, width, plain, &out->query_gain));
    RP_TRY(rp_bind_gain(b, RP_ROLE_NGRAM_OUTPUT_NORM, width, plain, &out->output_gain));

    const rp_role_rows channels = rp_all_rows(RP_ROLE_NGRAM_CONVOLUTION, width);
    rp_section taps = {.floats = &out->taps, .is_transposed = true};
    RP_TRY(rp_take_weight_rows(b, &channels, RP_SIZES(1, n->n_taps), &taps));
    rp_bind_taken_floats(b->to, taps);
    return bind_table(*b, &out->table);
}

/* The program. */

rp_ngram_program rp_ngrams_begin(const rp_spec *spec, rp_program *p) {
    static const float one_tap_each[RP_MAX_NGRAM][RP_STRIP] = {
        {[0] = 1}, {[1] = 1}, {[2] = 1}, {[3] = 1}, {[4] = 1}, {[5] = 1}, {[6] = 1}, {[7] = 1}};
    const rp_ngram_spec *n = &spec->ngrams;
    rp_ngram_program out = {0};
    if (n->longest == 0) return out;
    out.codes = rp_program_add_buffer(p, RP_STRIP, 0);
    out.recent = rp_program_add_buffer(p, RP_STRIP, 0);
    out.embeddings = rp_program_add_buffer(p, rp_ngram_heads(n) * n->head_size, 0);
    out.projections = rp_program_add_buffer(p, rp_streams_width(spec) + spec->hidden_size, 0);
    const rp_convolution_op recall = {
        .n_channels = RP_STRIP, .n_taps = n->longest, .dilation = 1, .taps = one_tap_each[0]};
    rp_program_add(p, (rp_op){RP_OP_CONVOLVE, out.codes, out.recent, .convolution = recall});
    out.recall = rp_program_end_stage(p);
    return out;
}

void rp_ngrams_add(const rp_ngram_program *ngrams, const rp_ngram_weights *weights,
                   const rp_residual *r) {
    const rp_convolution_op convolution = {.n_channels = rp_streams_width(r->spec),
                                           .n_taps = r->spec->ngrams.n_taps,
                                           .dilation = r->spec->ngrams.longest,
                                           .taps = weights->taps,
                                           .adds_silu = true};
    rp_program_add_linear(r->program, ngrams->embeddings, ngrams->projections,
                          &weights->projection);
    rp_residual_act(r, ngrams->projections, r->normalized,
                    (rp_stream_op){.action = RP_STREAMS_GATE,
                                   .other = r->streams,
                                   .gain = weights->output_gain,
                                   .key_gain = weights->key_gain,
                                   .query_gain = weights->query_gain});
    rp_program_add(r->program,
                   (rp_op){RP_OP_CONVOLVE, r->normalized, r->streams, .convolution = convolution});
}

/* A step. */

void rp_ngrams_embed(const rp_ngram_program *ngrams, const rp_ngram_table *table, rp_runner *runner,
                     const rp_batch_item *items, int32_t n_items) {
    const rp_rows codes = rp_runner_rows(runner, ngrams->codes);
    int32_t n_rows = 0;
    for (const rp_batch_item *item = items; item < items + n_items; item++) {
        for (int32_t i = 0; i < item->n_tokens; i++, n_rows++) {
            const float code = rp_ngram_code(table, item->tokens[i]);
            for (int32_t c = 0; c < RP_MAX_NGRAM; c++) rp_row(&codes, n_rows)[c] = code;
        }
    }
    rp_runner_write(runner, ngrams->codes, n_rows);
    rp_runner_run(runner, ngrams->recall, 0, n_rows);
    const rp_rows recent = rp_runner_read(runner, ngrams->recent, n_rows);
    if (rp_runner_fault(runner)) return;
    const rp_rows embeddings = rp_runner_rows(runner, ngrams->embeddings);
    rp_ngram_table_look_up(table, &recent, n_rows, &embeddings);
    rp_runner_write(runner, ngrams->embeddings, n_rows);
}
