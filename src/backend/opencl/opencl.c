/* The OpenCL back end: its device, a runner's buffers, and its loop over a program. The host looks
 * up embeddings, and all else is queued. */
#include "backend/opencl/state.h"
#include "base/alloc.h"
#include "base/assert.h"

static rp_status open_device(rp_device *device, const rp_backend_options *options, rp_error *err) {
    if (options->weight_format == RP_WEIGHTS_F16 || options->kv_format != RP_KV_U8) {
        return rp_fail(err, RP_UNSUPPORTED,
                       "an OpenCL device has no f16 weights or KV; use int8 or int4 with "
                       "u8, " RP_CL_USE_THE_CPU);
    }
    rp_cl_device *own = device->state = rp_alloc(1, sizeof *own);
    if (!own) return rp_no_memory(err);
    RP_TRY(rp_cl_choose(options->device, &own->id, &own->info, err));
    device->name = own->info.name;
    own->free_memory = own->info.memory;
    own->program_folder = options->program_folder;
    rp_cl_queue first = {.device = own};
    cl_int code;
    own->context = rp_cl.CreateContext(NULL, 1, &own->id, NULL, NULL, &code);
    rp_cl_check(&first, code);
    return rp_cl_status(&first, "a context", "close other programs", err);
}

static void close_device(rp_device *device) {
    rp_cl_device *own = device->state;
    if (own->context) rp_cl.ReleaseContext(own->context);
    rp_free(own);
}

static size_t size_of_rows(const rp_rows *rows, int32_t n_rows) {
    return (size_t)n_rows * rows->stride * sizeof(float);
}

static void reserve_rows(rp_opencl *cl) {
    const rp_runner *runner = cl->runner;
    const rp_program *program = cl->program;
    for (int32_t i = 0; i < program->n_buffers; i++) {
        rp_cl_reserve_zeros(&cl->queue, &cl->buffers[i],
                            size_of_rows(&runner->buffers[i], rp_buffer_rows(runner, i)));
    }
    for (int32_t s = 0; s < program->n_shapes; s++)
        rp_cl_reserve_zeros(&cl->queue, &cl->angles[s],
                            size_of_rows(&runner->step.angles[s], runner->max_rows));
    for (const rp_op *op = program->ops; op < program->ops + program->n_ops; op++) {
        if (op->kind != RP_OP_KEEP_OUTPUTS && op->kind != RP_OP_RETURN_OUTPUTS) continue;
        rp_cl_reserve_zeros(&cl->queue, &cl->kept, cl->buffers[op->in].size);
        rp_cl_reserve_zeros(&cl->queue, &cl->kept, cl->buffers[op->out].size);
    }
    rp_cl_reserve_for_products(cl);
    rp_cl_reserve_for_recurrence(cl);
    rp_cl_reserve_for_indexer(cl);
}

static rp_status open_runner(rp_runner *runner, rp_error *err) {
    rp_opencl *cl = runner->state = rp_alloc(1, sizeof *cl);
    if (!cl) return rp_no_memory(err);
    cl->runner = runner;
    cl->program = runner->program;
    cl->loaded = runner->loaded->state;
    cl->kernels = &cl->variants[RP_CL_MAIN_VARIANT];
    RP_TRY(rp_cl_open_queue(runner->loaded->device->state, &cl->queue, err));
    cl->logs = rp_alloc((size_t)cl->program->n_ops, sizeof *cl->logs);
    cl->buffers = rp_alloc((size_t)cl->program->n_buffers, sizeof *cl->buffers);
    cl->observed_ops = rp_alloc((size_t)cl->program->n_ops, sizeof *cl->observed_ops);
    if (!cl->logs || !cl->buffers || !cl->observed_ops) return rp_no_memory(err);
    for (int v = 0; v < RP_CL_VARIANTS; v++) {
        if (cl->loaded->variants[v])
            rp_cl_check(&cl->queue,
                        rp_cl_create_kernels(cl->loaded->variants[v], v, &cl->variants[v]));
    }
    reserve_rows(cl);
    rp_cl_finish(&cl->queue);
    return rp_cl_status(&cl->queue, "a step", "use a smaller --max-batch-tokens", err);
}

static void close_runner(rp_runner *runner) {
    rp_opencl *cl = runner->state;
    rp_cl_device *device = cl->queue.device;
    rp_cl_close_queue(&cl->queue);
    const rp_cl_expert_buffers *e = &cl->experts;
    rp_cl_buffer single[] = {cl->kept,  cl->branch,      cl->quantized.codes, cl->quantized.scales,
                             cl->slots, cl->spans,       cl->tasks,           cl->states,
                             e->ids,    e->weights,      e->places,           e->tile_experts,
                             e->inner,  e->sorted.codes, e->sorted.scales,    e->shared_results,
                             cl->legs,  cl->index_rows,  cl->n_ahead};
    rp_cl_release(device, single, RP_COUNT(single));
    rp_cl_release(device, cl->angles, RP_MAX_SHAPES);
    rp_cl_release(device, cl->buffers, (size_t)cl->program->n_buffers);
    rp_cl_release(device, cl->logs, (size_t)cl->program->n_ops);
    rp_cl_release(device, cl->banks, RP_CL_BANKS);
    rp_cl_release(device, &cl->window_table, 1);
    for (int v = 0; v < RP_CL_VARIANTS; v++) rp_cl_release_kernels(&cl->variants[v]);
    rp_buffer_free(&cl->host_spans);
    rp_buffer_free(&cl->host_legs);
    rp_buffer_free(&cl->host_index_rows);
    rp_free(cl->observed_ops);
    rp_free(cl->host_tasks.items);
    rp_free(cl->masses);
    rp_free(cl->buffers);
    rp_free(cl->logs);
    rp_free(cl);
}

static const char *fault(const rp_runner *runner) {
    const rp_opencl *cl = runner->state;
    return rp_cl_fault(&cl->queue);
}

static void write_rows(rp_runner *runner, int32_t buffer, int32_t n_rows) {
    rp_opencl *cl = runner->state;
    const rp_rows *rows = &runner->buffers[buffer];
    rp_cl_write(&cl->queue, &cl->buffers[buffer], 0, rows->data, size_of_rows(rows, n_rows));
}

static void read_rows(rp_runner *runner, int32_t buffer, int32_t n_rows) {
    rp_opencl *cl = runner->state;
    const rp_rows *rows = &runner->buffers[buffer];
    rp_cl_read(&cl->queue, &cl->buffers[buffer], 0, rows->data, size_of_rows(rows, n_rows));
}

static void wait_for_device(rp_runner *runner) {
    rp_cl_add_shares(runner->state);
}

static void begin(rp_runner *runner) {
    rp_opencl *cl = runner->state;
    const rp_step *step = &runner->step;
    cl->rows = RP_ALL_ROWS;
    for (int32_t s = 0; s < cl->program->n_shapes; s++) {
        rp_cl_write(&cl->queue, &cl->angles[s], 0, step->angles[s].data,
                    size_of_rows(&step->angles[s], step->n_rows));
    }
    rp_cl_plan_attention(cl);
    rp_cl_plan_choices(cl);
    rp_cl_plan_recurrence(cl);
}

/* Copies each item's output rows between their places in a buffer and the front of `kept`. A copy
 * within one buffer must not overlap itself, so rows go by way of that. */
static void copy_outputs(rp_opencl *cl, int32_t buffer, bool is_to_kept) {
    const rp_step *step = &cl->runner->step;
    const rp_rows *rows = &cl->runner->buffers[buffer];
    const rp_cl_buffer *all = &cl->buffers[buffer];
    size_t end = 0, kept = 0;
    for (const rp_batch_item *item = step->items; item < step->items + step->n_items; item++) {
        const size_t size = size_of_rows(rows, item->n_outputs);
        end += size_of_rows(rows, item->n_tokens);
        if (is_to_kept) {
            rp_cl_copy(&cl->queue, &cl->kept, kept, all, end - size, size);
        } else {
            rp_cl_copy(&cl->queue, all, end - size, &cl->kept, kept, size);
        }
        kept += size;
    }
}

static size_t size_of_outputs(const rp_opencl *cl, int32_t buffer) {
    return size_of_rows(&cl->runner->buffers[buffer], cl->runner->step.n_outputs);
}

static void move_outputs(rp_opencl *cl, int32_t buffer) {
    copy_outputs(cl, buffer, true);
    rp_cl_copy(&cl->queue, &cl->buffers[buffer], 0, &cl->kept, 0, size_of_outputs(cl, buffer));
}

static int32_t keep_outputs(rp_opencl *cl, const rp_op *op) {
    const rp_step *step = &cl->runner->step;
    if (step->n_outputs == step->n_rows) return step->n_rows;
    move_outputs(cl, op->out);
    if (op->in != op->out) move_outputs(cl, op->in);
    cl->rows = RP_OUTPUT_ROWS;
    return step->n_outputs;
}

static void return_outputs(rp_opencl *cl, int32_t buffer) {
    if (cl->rows == RP_ALL_ROWS) return;
    rp_cl_copy(&cl->queue, &cl->kept, 0, &cl->buffers[buffer], 0, size_of_outputs(cl, buffer));
    copy_outputs(cl, buffer, false);
}

static void run(rp_runner *runner, rp_stage stage, int32_t first_row, int32_t n_rows) {
    rp_opencl *cl = runner->state;
    for (int32_t i = stage.begin; i < stage.end && n_rows > 0; i++) {
        const rp_op *op = &cl->program->ops[i];
        switch (op->kind) {
        case RP_OP_EMBED:
            rp_step_embed(&runner->step, runner->workers, op, cl->program->buffers[op->out].width,
                          &runner->buffers[op->out]);
            write_rows(runner, op->out, n_rows);
            break;
        case RP_OP_LINEAR: rp_cl_linear(cl, op, first_row, n_rows); break;
        case RP_OP_EXPERTS: rp_cl_experts(cl, op, first_row, n_rows); break;
        case RP_OP_STORE: rp_cl_store(cl, op); break;
        case RP_OP_OBSERVE: rp_cl_observe(cl, op); break;
        case RP_OP_KEEP_OUTPUTS: n_rows = keep_outputs(cl, op); break;
        case RP_OP_RETURN_OUTPUTS: return_outputs(cl, op->out); break;
        case RP_OP_ATTEND: rp_cl_attend(cl, op); break;
        case RP_OP_RECUR:
        case RP_OP_CONVOLVE: rp_cl_recur(cl, op); break;
        case RP_OP_STREAMS: rp_cl_streams(cl, op, n_rows); break;
        case RP_OP_ROWWISE: rp_cl_rowwise(cl, op, first_row, n_rows); break;
        case RP_OP_STORE_INDEX: rp_cl_store_index(cl, op); break;
        case RP_OP_CHOOSE: rp_cl_choose_blocks(cl, op); break;
        case RP_OP_ADD_POSITIONS:
        case RP_OP_LAYER_NORM: RP_ASSERT(false); /* rp_cl_load refuses these */
        }
    }
}

const rp_backend rp_opencl_backend = {
    .open_device = open_device,
    .close_device = close_device,
    .load = rp_cl_load,
    .unload = rp_cl_unload,
    .fault = fault,
    .room_for_pages = rp_cl_room_for_pages,
    .write = write_rows,
    .read = read_rows,
    .wait = wait_for_device,
    .set_window = rp_cl_set_window,
    .open = open_runner,
    .close = close_runner,
    .reserve_pages = rp_cl_reserve_pages,
    .copy_page = rp_cl_copy_page,
    .read_page = rp_cl_read_page,
    .write_page = rp_cl_write_page,
    .begin = begin,
    .run = run,
    .accept = rp_cl_accept,
};
