/* The indexer of sparse attention on the CPU: stores its keys, chooses each row's blocks, and turns
 * those choices into masks for attention. backend/indexer.h has the rules.
 *
 * A task scores a run of tokens against some pages, so that it reads each page's keys once. With
 * fewer runs than threads, as in decoding, a run's pages are cut into parts, whose best blocks are
 * merged afterwards. */
#include <string.h>

#include "backend/cpu/cpu.h"
#include "backend/cpu/prefetch.h"
#include "kernel/exp2.h"

enum {
    RUN_TOKENS = 8,
    RUN_ROWS = 2 * RP_MAX_INDEX_HEADS, /* the most query heads in a run */
    PART_PAGES = 16,                   /* Scoring fewer costs less than waking another thread. */
};

_Static_assert((RUN_ROWS * RP_TILE) <= RP_TASK_ROWS * RP_GATE_COLUMNS, "a scratch holds the dots");

typedef struct {
    rp_cpu_layer layer;
    const rp_indexer_shape *shape;
    const rp_indexer_memory *memory;
    int32_t n_runs, n_parts;
} choosing;

void rp_cpu_lay_out_indexer(rp_cpu *cpu, rp_carver *from) {
    int32_t n_chosen = 0;
    for (int32_t s = 0; s < cpu->program->n_shapes; s++)
        n_chosen = rp_larger(n_chosen, cpu->program->shapes[s].indexer.n_chosen);
    if (n_chosen == 0) return;
    /* There are fewer than two parts for each thread. */
    const size_t n_lists = (size_t)2 * cpu->n_threads * RUN_TOKENS;
    rp_indexer_memory *m = &cpu->indexer;
    m->runs = rp_carve(from, (size_t)cpu->runner->max_rows, sizeof *m->runs);
    m->queries = rp_carve_rows(from, cpu->n_threads * RUN_ROWS, RP_MAX_HEAD);
    m->lists = rp_carve(from, n_lists, sizeof *m->lists);
    m->candidates = rp_carve(from, n_lists * 4 * (size_t)n_chosen, sizeof *m->candidates);
}

/* A page's keys lie where the tile after its last KV head would. */
static uint8_t *keys_in(const rp_cpu_layer *layer, int32_t page) {
    return rp_layer_tile(layer, page, layer->shape->n_kv_heads);
}

/* Pads a head, and takes it through its norm and RoPE for the row's position less `shift`. */
static void finish_head(const rp_cpu_layer *layer, int32_t row, const float *gain, int32_t shift,
                        float *head) {
    const rp_indexer_shape *shape = &layer->shape->indexer;
    const int32_t padded = rp_round_up(shape->head_size, RP_BLOCK);
    for (int32_t i = shape->head_size; i < padded; i++) head[i] = 0;
    layer->cpu->kernels->normalize(head, gain, padded, shape->head_size,
                                   layer->cpu->program->norm_epsilon, head);

    /* The angles are laid out for attention's heads, whose pairs lie further apart. */
    const size_t size = (size_t)shape->n_turned * sizeof *head;
    float pairs[RP_MAX_HEAD] = {0}, *second = pairs + layer->shape->head_size / 2;
    memcpy(pairs, head, size);
    memcpy(second, head + shape->n_turned, size);
    rp_rope_turn(layer->shape, rp_row(&layer->angles, row), &layer->shifts, shift, pairs);
    memcpy(head, pairs, size);
    memcpy(head + shape->n_turned, second, size);
}

void rp_cpu_store_index(const rp_cpu *cpu, const rp_op *op) {
    const rp_cpu_layer layer = rp_cpu_find_layer(cpu, op);
    const rp_indexer_shape *shape = &layer.shape->indexer;
    const rp_matrix keys = rp_index_matrix(shape);
    const float share = 1 / (float)shape->block_size;
    for (int32_t row = 0; row < cpu->step->n_rows; row++) {
        const rp_kv_slot *to = &cpu->step->slots[row];
        if (to->page < 0 || (to->slot + 1) % shape->block_size != 0) continue;
        const float *sums = rp_row(&layer.heads, row);
        float key[RP_MAX_HEAD];
        for (int32_t i = 0; i < shape->head_size; i++) key[i] = sums[i] * share;
        finish_head(&layer, row, layer.gains.key_gain, shape->block_size - 1, key);
        const int32_t column = to->slot / shape->block_size;
        uint16_t *strip =
            (uint16_t *)(keys_in(&layer, to->page) + column / RP_STRIP * rp_strip_size(&keys));
        for (int32_t i = 0; i < keys.n_inputs; i++)
            strip[i * RP_STRIP + column % RP_STRIP] = rp_float_to_f16(key[i]);
    }
}

/* Choosing. */

static int32_t *choices_of(const rp_rows *choices, int32_t row) {
    return (int32_t *)rp_row(choices, row);
}

/* Empty lists for a run's tokens. */
static rp_best_blocks *start_lists(const choosing *c, int32_t place) {
    const int32_t n_wanted = c->shape->n_chosen;
    for (int32_t i = place * RUN_TOKENS; i < (place + 1) * RUN_TOKENS; i++) {
        int32_t *room = c->memory->candidates + (size_t)i * 4 * n_wanted;
        c->memory->lists[i] = (rp_best_blocks){room, room + 2 * n_wanted, 0, n_wanted, -1};
    }
    return c->memory->lists + place * RUN_TOKENS;
}

static void read_queries(const choosing *c, const rp_index_run *run, const rp_rows *out) {
    const int32_t n_heads = c->shape->n_heads, size = c->shape->head_size;
    for (int32_t i = 0; i < run->n_tokens * n_heads; i++) {
        const int32_t row = run->row + i / n_heads;
        float *query = rp_row(out, i);
        memcpy(query, rp_row(&c->layer.heads, row) + i % n_heads * size,
               (size_t)size * sizeof *query);
        finish_head(&c->layer, row, c->layer.gains.query_gain, 0, query);
    }
}

/* `dots` has a row of n_columns for each of a token's heads, from the block `first` on. */
static void offer_blocks(const rp_indexer_shape *shape, const float *dots, int32_t n_columns,
                         int32_t first, int32_t count, rp_best_blocks *best) {
    for (int32_t at = 0; at < count; at += RP_STRIP) {
        float scores[RP_STRIP] = {0};
        for (int32_t head = 0; head < shape->n_heads; head++) {
            const float *x = dots + head * n_columns + at;
            for (int32_t i = 0; i < RP_STRIP; i++) scores[i] += rp_max(x[i], 0);
        }
        for (int32_t i = 0; i < RP_STRIP && at + i < count; i++)
            rp_best_blocks_offer(best, first + at + i, (int32_t)rp_float_bits(scores[i]));
    }
}

/* The pages in which the run's last token has a whole block. */
static int32_t count_pages(const rp_indexer_shape *shape, const rp_index_run *run) {
    const int32_t n_blocks = rp_whole_blocks(shape, run->index + run->n_tokens - 1);
    return rp_divide_up(n_blocks, RP_PAGE_TOKENS / shape->block_size);
}

static void write_choices(const choosing *c, const rp_index_run *run, rp_best_blocks *lists) {
    for (int32_t t = 0; t < run->n_tokens; t++) {
        rp_best_blocks_trim(&lists[t]);
        memcpy(choices_of(&c->layer.output, run->row + t), lists[t].blocks,
               (size_t)lists[t].count * sizeof(int32_t));
    }
}

static void score_part(void *context, int task, int thread) {
    const choosing *c = context;
    const rp_cpu *cpu = c->layer.cpu;
    const rp_indexer_shape *shape = c->shape;
    const rp_index_run *run = &c->memory->runs[task / c->n_parts];
    const rp_rows queries = rp_rows_from(c->memory->queries, thread * RUN_ROWS);
    read_queries(c, run, &queries);
    rp_best_blocks *lists = start_lists(c, c->n_parts > 1 ? task : thread);

    rp_matrix keys = rp_index_matrix(shape);
    const rp_product product = {.matrix = &keys,
                                .n_columns = keys.n_columns,
                                .rows = (const uint8_t *)queries.data,
                                .row_size = queries.stride * sizeof(float),
                                .n_rows = run->n_tokens * shape->n_heads,
                                .out = rp_row(&cpu->scratch, thread),
                                .out_stride = (size_t)keys.n_columns};
    const int32_t page_blocks = RP_PAGE_TOKENS / shape->block_size;
    const int32_t n_pages = count_pages(shape, run), part = task % c->n_parts;
    const int32_t end = rp_cut(n_pages, c->n_parts, part + 1);
    for (int32_t p = rp_cut(n_pages, c->n_parts, part); p < end; p++) {
        if (p + 1 < end)
            rp_prefetch(keys_in(&c->layer, run->spans[p + 1].page), rp_matrix_size(&keys));
        keys.data = keys_in(&c->layer, run->spans[p].page);
        cpu->kernels->multiply[keys.format](&product);
        for (int32_t t = 0; t < run->n_tokens; t++) {
            const int32_t first = p * page_blocks;
            const int32_t count = rp_whole_blocks(shape, run->index + t) - first;
            offer_blocks(shape, product.out + t * shape->n_heads * keys.n_columns, keys.n_columns,
                         first, rp_smaller(count, page_blocks), &lists[t]);
        }
    }
    if (c->n_parts == 1) write_choices(c, run, lists);
}

static void merge_parts(void *context, int task, int thread) {
    const choosing *c = context;
    const rp_index_run *run = &c->memory->runs[task];
    rp_best_blocks *lists = c->memory->lists + task * c->n_parts * RUN_TOKENS;
    (void)thread;
    for (int32_t part = 1; part < c->n_parts; part++) {
        for (int32_t t = 0; t < run->n_tokens; t++) {
            const rp_best_blocks *later = &lists[part * RUN_TOKENS + t];
            for (int32_t i = 0; i < later->count; i++)
                rp_best_blocks_offer(&lists[t], later->blocks[i], later->scores[i]);
        }
    }
    write_choices(c, run, lists);
}

/* Adds the runs of an item whose rows end before `end_row`, and returns the most pages of any. */
static int32_t add_runs(choosing *c, const rp_batch_item *item, int32_t end_row) {
    const rp_indexer_shape *shape = c->shape;
    const rp_cpu *cpu = c->layer.cpu;
    const rp_matrix keys = rp_index_matrix(shape);
    const int32_t length = rp_item_length(item);
    const int32_t most = rp_smaller(RUN_TOKENS, RUN_ROWS / shape->n_heads);
    int32_t n_pages = 0;
    for (int32_t index =
             rp_larger(length - rp_item_rows(item, cpu->rows), rp_first_sparse_token(shape));
         index < length; index += most) {
        rp_index_run *run = &c->memory->runs[c->n_runs++];
        *run = (rp_index_run){item->spans, end_row - (length - index), index,
                              rp_smaller(length - index, most)};
        n_pages = count_pages(shape, run);
        cpu->runner->profile.multiply_adds +=
            (uint64_t)n_pages * run->n_tokens * shape->n_heads * keys.n_inputs * keys.n_columns;
    }
    cpu->runner->profile.bytes_read += n_pages * rp_matrix_size(&keys);
    return n_pages;
}

void rp_cpu_choose(const rp_cpu *cpu, const rp_op *op) {
    choosing c = {.layer = rp_cpu_find_layer(cpu, op), .memory = &cpu->indexer};
    c.shape = &c.layer.shape->indexer;
    int32_t most_pages = 0;
    for (int32_t i = 0, end_row = 0; i < cpu->step->n_items; i++) {
        end_row += cpu->step->items[i].n_tokens;
        most_pages = rp_larger(most_pages, add_runs(&c, &cpu->step->items[i], end_row));
    }
    if (c.n_runs == 0) return;
    c.n_parts =
        rp_smaller(rp_divide_up(cpu->n_threads, c.n_runs), rp_divide_up(most_pages, PART_PAGES));
    rp_run_tasks(cpu, RP_TIME_ATTENTION, score_part, &c, c.n_runs * c.n_parts);
    if (c.n_parts > 1) rp_run_tasks(cpu, RP_TIME_ATTENTION, merge_parts, &c, c.n_runs);
}

/* Attending. */

/* The place of the first of n ascending blocks that is not below `block`. */
static int32_t find_block(const int32_t *blocks, int32_t n, int32_t block) {
    int32_t low = 0;
    while (low < n) {
        const int32_t middle = low + (n - low) / 2;
        if (blocks[middle] < block) {
            low = middle + 1;
        } else {
            n = middle;
        }
    }
    return low;
}

/* For each of some consecutive tiles, the slots that one token sees. */
static void find_slots(const rp_cpu_layer *layer, int32_t row, int32_t index, const rp_tile *tiles,
                       int32_t n_tiles, uint64_t *slots) {
    const rp_indexer_shape *shape = &layer->shape->indexer;
    const int32_t size = shape->block_size;
    const bool is_sparse = index >= rp_first_sparse_token(shape);
    const int32_t tail = is_sparse ? rp_whole_blocks(shape, index) * size : 0;
    for (int32_t t = 0; t < n_tiles; t++) slots[t] = rp_tile_mask(&tiles[t], tail, index + 1);
    if (!is_sparse) return;
    const int32_t *blocks = choices_of(&layer->choices, row), begin = tiles[0].index;
    for (int32_t i = find_block(blocks, shape->n_chosen, begin / size); i < shape->n_chosen; i++) {
        const int32_t at = blocks[i] * size - begin;
        if (at >= n_tiles * RP_TILE) break;
        slots[at / RP_TILE] |= ((UINT64_C(1) << size) - 1) << at % RP_TILE;
    }
}

void rp_cpu_keep_chosen(const rp_cpu_layer *layer, const int32_t *step_rows, rp_tile *tiles,
                        uint64_t (*masks)[RP_ATTEND_ROWS], rp_attention *attention) {
    uint64_t slots[RP_SEGMENT], seen[RP_SEGMENT] = {0};
    for (int32_t r = 0; r < attention->n_rows; r++) {
        if (r == 0 || step_rows[r] != step_rows[r - 1]) {
            find_slots(layer, step_rows[r], attention->rows[r].limit - 1, tiles, attention->n_tiles,
                       slots);
        }
        for (int32_t t = 0; t < attention->n_tiles; t++) {
            masks[t][r] = slots[t];
            seen[t] |= slots[t];
        }
    }
    int32_t n_kept = 0;
    for (int32_t t = 0; t < attention->n_tiles; t++) {
        if (!seen[t]) continue;
        tiles[n_kept] = tiles[t];
        memmove(masks[n_kept++], masks[t], sizeof masks[t]);
    }
    attention->n_tiles = n_kept;
    attention->n_ahead = 0;
    attention->masks = masks[0];
}
