/* Where each KV layer's tiles lie: in whole pages, or with the windowed layers split off. */
#include <string.h>

#include "backend/backend.h"
#include "base/alloc.h"

/* Where the full layers take less than this share of a block, its first page gets some windowed
 * tiles too, so that pages do not become tiny. */
enum { MOST_PAGES_IN_BLOCK = RP_MAX_WINDOW_PAGES + 1 };

typedef struct {
    size_t size, tile_size;
    int32_t window; /* the widest among the layers that read it; 0 if one of them sees all */
} kv_layer;

/* A KV layer has the size that the operation which stores into it calls for. */
static kv_layer describe_layer(const rp_runner *runner, int32_t index) {
    const rp_program *program = runner->program;
    kv_layer layer = {0};
    bool sees_all = false;
    for (const rp_op *op = program->ops; op < program->ops + program->n_ops; op++) {
        const bool uses_pages = op->kind == RP_OP_STORE || op->kind == RP_OP_ATTEND;
        if (!uses_pages || op->attention.kv_layer != index) continue;
        const rp_attention_shape *shape = &program->shapes[op->attention.shape];
        sees_all |= shape->window == 0;
        layer.window = rp_larger(layer.window, shape->window);
        if (op->kind != RP_OP_STORE) continue;
        layer.tile_size = rp_tile_size(runner->tile_format, rp_padded_head_size(shape));
        layer.size = shape->n_kv_heads * layer.tile_size + rp_index_size(&shape->indexer);
    }
    if (sees_all) layer.window = 0;
    return layer;
}

static size_t round_up(size_t size, size_t unit) {
    return (size + unit - 1) / unit * unit;
}

static void lay_out_states(rp_runner *runner) {
    const rp_program *program = runner->program;
    runner->state_layout = rp_state_lay_out(&program->recurrence, program->n_state_layers,
                                            program->convolved_floats, &runner->page_size);
}

void rp_runner_join_windows(rp_runner *runner) {
    const int32_t n_layers = runner->program->n_kv_layers;
    for (int32_t i = 0; i < n_layers; i++)
        runner->whole_offsets[i + 1] = runner->whole_offsets[i] + describe_layer(runner, i).size;
    memcpy(runner->layer_offsets, runner->whole_offsets, ((size_t)n_layers + 1) * sizeof(size_t));
    runner->page_size = runner->whole_offsets[n_layers];
    runner->windows = (rp_window_shape){0};
    lay_out_states(runner);
}

/* The layers that stay in the first page come first, and the windowed ones follow them as one run
 * of tiles. A page holds a whole number of those, so no tile lies across two. */
rp_window_shape rp_runner_split_windows(rp_runner *runner) {
    const rp_program *program = runner->program;
    rp_runner_join_windows(runner);
    for (int32_t s = 0; s < program->n_shapes; s++) {
        if (program->shapes[s].indexer.n_heads > 0) return runner->windows;
    }
    size_t tile_size = 0, full = 0, windowed = 0;
    int32_t window = 0;
    for (int32_t i = 0; i < program->n_kv_layers; i++) {
        const kv_layer layer = describe_layer(runner, i);
        if (layer.window > 0 && tile_size == 0) tile_size = layer.tile_size;
        const bool slides = layer.window > 0 && layer.tile_size == tile_size;
        if (slides) window = rp_larger(window, layer.window);
        *(slides ? &windowed : &full) += layer.size;
    }
    /* Less would leave most of a window page empty. */
    if (windowed == 0 || 2 * windowed < full) return runner->windows;

    const size_t begin = round_up(full, tile_size), end = begin + windowed;
    const size_t strip = runner->state_layout.strip_floats * sizeof(float);
    size_t page_size = round_up(end, MOST_PAGES_IN_BLOCK * tile_size) / MOST_PAGES_IN_BLOCK;
    if (page_size < begin) page_size = begin;
    if (page_size < strip) page_size = round_up(strip, tile_size);
    if (page_size >= end) return runner->windows;

    size_t next_full = 0, next_windowed = begin;
    for (int32_t i = 0; i < program->n_kv_layers; i++) {
        const kv_layer layer = describe_layer(runner, i);
        size_t *next =
            layer.window > 0 && layer.tile_size == tile_size ? &next_windowed : &next_full;
        runner->layer_offsets[i] = *next;
        *next += layer.size;
    }
    runner->page_size = page_size;
    runner->windows = (rp_window_shape){window, (int32_t)((end - 1) / page_size)};
    lay_out_states(runner);
    return runner->windows;
}

uint64_t rp_runner_block_size(const rp_runner *runner) {
    const size_t size = runner->whole_offsets[runner->program->n_kv_layers];
    return runner->windows.n_pages > 0 ? size : runner->page_size;
}

/* The bytes of a KV layer that lie in one of a block's pages. */
typedef struct {
    size_t in_page, in_block, size;
} piece;

static piece find_piece(const rp_runner *runner, int32_t layer, int32_t part) {
    const size_t *whole = runner->whole_offsets + layer, offset = runner->layer_offsets[layer];
    const size_t page_begin = (size_t)part * runner->page_size;
    const size_t page_end = page_begin + runner->page_size, last = offset + whole[1] - whole[0];
    const size_t begin = offset > page_begin ? offset : page_begin;
    const size_t end = last < page_end ? last : page_end;
    if (begin >= end) return (piece){0};
    return (piece){begin - page_begin, whole[0] + begin - offset, end - begin};
}

bool rp_runner_read_first_page(const rp_runner *runner, int32_t page, void *bytes) {
    uint8_t *all = rp_realloc(NULL, runner->page_size, 1);
    const bool is_read = all && rp_runner_read_page(runner, page, all);
    memset(bytes, 0, runner->page_size);
    for (int32_t i = 0; is_read && i < runner->program->n_kv_layers; i++) {
        const piece p = find_piece(runner, i, 0);
        memcpy((uint8_t *)bytes + p.in_page, all + p.in_page, p.size);
    }
    rp_free(all);
    return is_read;
}

bool rp_runner_read_block(const rp_runner *runner, int32_t page, void *bytes) {
    uint8_t *part_bytes = rp_realloc(NULL, runner->page_size, 1);
    bool is_read = part_bytes != NULL;
    for (int32_t part = 0; is_read && part <= runner->windows.n_pages; part++) {
        is_read = rp_runner_read_page(runner, rp_block_page(runner, page, part), part_bytes);
        for (int32_t i = 0; is_read && i < runner->program->n_kv_layers; i++) {
            const piece p = find_piece(runner, i, part);
            memcpy((uint8_t *)bytes + p.in_block, part_bytes + p.in_page, p.size);
        }
    }
    rp_free(part_bytes);
    return is_read;
}

bool rp_runner_write_block(rp_runner *runner, int32_t page, bool has_window, const void *bytes) {
    uint8_t *part_bytes = rp_alloc(runner->page_size, 1);
    if (!part_bytes) return false;
    for (int32_t part = 0; part <= (has_window ? runner->windows.n_pages : 0); part++) {
        for (int32_t i = 0; i < runner->program->n_kv_layers; i++) {
            const piece p = find_piece(runner, i, part);
            memcpy(part_bytes + p.in_page, (const uint8_t *)bytes + p.in_block, p.size);
        }
        rp_runner_write_page(runner, rp_block_page(runner, page, part), part_bytes);
    }
    rp_free(part_bytes);
    return true;
}
