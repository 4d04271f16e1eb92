/* The actions on residual streams, on the device. */
#include "backend/opencl/state.h"

/* The kernels have the same. */
typedef struct {
    cl_int n_streams, width, rank, in_stride, out_stride, other_stride;
    cl_float norm_epsilon;
} stream_shape;

void rp_cl_streams(rp_opencl *cl, const rp_op *op, int32_t n_rows) {
    const rp_stream_op *streams = &op->streams;
    const rp_cl_weights *weights = rp_cl_weights_of(cl, op);
    const bool has_other = streams->other >= 0;
    const rp_cl_buffer other = has_other ? cl->buffers[streams->other] : (rp_cl_buffer){0};
    const stream_shape s = {.n_streams = streams->n_streams,
                            .width = streams->width,
                            .rank = cl->program->buffers[op->out].width,
                            .in_stride = rp_cl_stride(cl, op->in),
                            .out_stride = rp_cl_stride(cl, op->out),
                            .other_stride = has_other ? rp_cl_stride(cl, streams->other) : 0,
                            .norm_epsilon = cl->program->norm_epsilon};
    const int32_t by_columns = s.width / RP_CL_ITEMS, by_streams = rp_cl_norm_tasks(s.n_streams);
    const struct {
        rp_cl_kernel kernel;
        int32_t n_tasks; /* for each row */
    } ways[] = {
        [RP_STREAMS_SPREAD] = {RP_CL_SPREAD_STREAMS, by_columns},
        [RP_STREAMS_NORM] = {RP_CL_NORMALIZE_STREAMS, by_streams},
        [RP_STREAMS_WEIGH] = {RP_CL_WEIGH_STREAMS, rp_divide_up(s.rank, RP_CL_ITEMS)},
        [RP_STREAMS_MIX] = {RP_CL_MIX_STREAMS, by_columns},
        [RP_STREAMS_ADD] = {RP_CL_ADD_TO_STREAMS, by_columns},
        [RP_STREAMS_GATE] = {RP_CL_GATE_STREAMS, by_streams},
    };
    RP_CL_LAUNCH(&cl->queue, &cl->variants[RP_CL_RARE_VARIANT], ways[streams->action].kernel,
                 ways[streams->action].n_tasks, n_rows, RP_CL_VALUE(s),
                 RP_CL_BUFFER(cl->buffers[op->in]), RP_CL_BUFFER(cl->buffers[op->out]),
                 RP_CL_BUFFER(other), RP_CL_BUFFER(weights->gain), RP_CL_BUFFER(weights->key_gain),
                 RP_CL_BUFFER(weights->query_gain));
}
