/* Heads on their way to attention: queries for the kernels, and keys and values into their pages.
 */
#include <string.h>

#include "backend/cpu/cpu.h"

enum { STORED_SLOTS = 4 }; /* Storing fewer costs less than waking another thread. */

rp_cpu_layer rp_cpu_find_layer(const rp_cpu *cpu, const rp_op *op) {
    const rp_runner *runner = cpu->runner;
    const rp_attention_shape *shape = &cpu->program->shapes[op->attention.shape];
    const rp_head_codec codec = {cpu->kernels, runner->tile_format, rp_padded_head_size(shape)};
    return (rp_cpu_layer){.cpu = cpu,
                          .shape = shape,
                          .gains = op->attention.gains,
                          .codec = codec,
                          .group = rp_head_group(shape),
                          .offset = runner->layer_offsets[op->attention.kv_layer],
                          .tile_size = rp_tile_size(codec.format, codec.size),
                          .heads = runner->buffers[op->in],
                          .output = runner->buffers[op->out],
                          .angles = cpu->step->angles[op->attention.shape],
                          .shifts = runner->loaded->shifts[op->attention.shape],
                          .choices = runner->buffers[op->attention.choices]};
}

/* Copies the head that begins at this column, and pads it. */
static void copy_head(const rp_cpu_layer *layer, int32_t row, int32_t column, float *out) {
    const int32_t size = layer->shape->head_size;
    memcpy(out, rp_row(&layer->heads, row) + column, (size_t)size * sizeof *out);
    for (int32_t i = size; i < layer->codec.size; i++) out[i] = 0;
}

static void read_turned(const rp_cpu_layer *layer, int32_t row, int32_t column, const float *gain,
                        int64_t shift, float *out) {
    copy_head(layer, row, column, out);
    if (gain) {
        layer->codec.kernels->normalize(out, gain, layer->codec.size, layer->shape->head_size,
                                        layer->cpu->program->norm_epsilon, out);
    }
    rp_rope_turn(layer->shape, rp_row(&layer->angles, row), &layer->shifts, shift, out);
}

void rp_read_query(const rp_cpu_layer *layer, int32_t row, int32_t head, int64_t shift,
                   float *out) {
    const int32_t size = layer->shape->head_size;
    read_turned(layer, row, head * size, layer->gains.query_gain, shift, out);
    rp_query_prepare(&layer->codec, rp_row(&layer->angles, row)[size], out);
}

void rp_cpu_find_strips(rp_cpu *cpu) {
    const rp_kv_slot *slots = cpu->step->slots;
    cpu->n_strips = 0;
    for (int32_t row = 0; row < cpu->step->n_rows; row++) {
        const bool follows = row > 0 && slots[row].page == slots[row - 1].page &&
                             slots[row].slot == slots[row - 1].slot + 1;
        if (!follows || slots[row].slot % RP_STRIP == 0) cpu->strips[cpu->n_strips++].begin = row;
        cpu->strips[cpu->n_strips - 1].end = row + 1;
    }
}

typedef struct {
    rp_cpu_layer layer;
    int32_t n_tasks;
} storing;

static void store_row(const rp_cpu_layer *layer, int32_t row, int32_t head, int thread) {
    const rp_attention_shape *shape = layer->shape;
    const rp_kv_slot *to = &layer->cpu->step->slots[row];
    float *key = rp_row(&layer->cpu->scratch, thread), *value = key + layer->codec.size;
    read_turned(layer, row, shape->key_column + head * shape->head_size, layer->gains.key_gain,
                to->shift, key);
    copy_head(layer, row, shape->value_column + head * shape->head_size, value);
    if (shape->norms_values) {
        layer->codec.kernels->normalize(value, NULL, layer->codec.size, shape->head_size,
                                        layer->cpu->program->norm_epsilon, value);
    }
    rp_tile_store(&layer->codec, rp_layer_tile(layer, to->page, head), to->slot, key, value);
}

/* Each head starts at another strip, so that threads do not wait at the same page fault. */
static void store_anchors(void *context, int task, int thread) {
    const storing *s = context;
    const rp_cpu *cpu = s->layer.cpu;
    const int32_t first = rp_cut(cpu->n_strips, s->layer.shape->n_kv_heads, task);
    for (int32_t i = 0; i < cpu->n_strips; i++) {
        const int32_t row = cpu->strips[(first + i) % cpu->n_strips].begin;
        if (cpu->step->slots[row].slot == 0) store_row(&s->layer, row, task, thread);
    }
}

static void store_rest(void *context, int task, int thread) {
    const storing *s = context;
    const rp_cpu *cpu = s->layer.cpu;
    const int32_t n_kv_heads = s->layer.shape->n_kv_heads, total = cpu->n_strips * n_kv_heads;
    const int32_t end = rp_cut(total, s->n_tasks, task + 1);
    for (int32_t t = rp_cut(total, s->n_tasks, task); t < end; t++) {
        const rp_range strip = cpu->strips[t / n_kv_heads];
        const bool has_anchor = cpu->step->slots[strip.begin].slot == 0;
        for (int32_t row = strip.begin + has_anchor; row < strip.end; row++)
            store_row(&s->layer, row, t % n_kv_heads, thread);
    }
}

/* Slot 0 makes the anchor, which the other slots of its tile need. */
void rp_cpu_store(const rp_cpu *cpu, const rp_op *op) {
    storing s = {.layer = rp_cpu_find_layer(cpu, op)};
    const int32_t n_kv_heads = s.layer.shape->n_kv_heads;
    s.n_tasks = rp_smaller(rp_task_count(cpu, cpu->step->n_rows * n_kv_heads, STORED_SLOTS),
                           cpu->n_strips * n_kv_heads);
    if (cpu->step->opens_page) rp_run_tasks(cpu, RP_TIME_REST, store_anchors, &s, n_kv_heads);
    rp_run_tasks(cpu, RP_TIME_REST, store_rest, &s, s.n_tasks);
}
