#include "model/residual.h"

typedef struct {
    rp_tensor_role fused, down, weights, up;
} mixing_roles;

static mixing_roles roles_after(rp_tensor_role norm) {
    if (norm == RP_ROLE_MIXER_NORM) {
        return (mixing_roles){RP_ROLE_FUSED_MIXER_STREAMS_DOWN, RP_ROLE_MIXER_STREAMS_DOWN,
                              RP_ROLE_MIXER_STREAMS_WEIGHTS, RP_ROLE_MIXER_STREAMS_UP};
    }
    if (norm == RP_ROLE_FFN_NORM) {
        return (mixing_roles){RP_ROLE_FUSED_FFN_STREAMS_DOWN, RP_ROLE_FFN_STREAMS_DOWN,
                              RP_ROLE_FFN_STREAMS_WEIGHTS, RP_ROLE_FFN_STREAMS_UP};
    }
    return (mixing_roles){.down = RP_ROLE_FINAL_STREAMS_DOWN, .up = RP_ROLE_FINAL_STREAMS_UP};
}

rp_status rp_residual_bind(rp_role_binder *b, rp_tensor_role norm, const float **gain,
                           rp_mixing_weights *mixing) {
    const rp_spec *spec = &b->config->spec;
    if (spec->streams.count == 0) return rp_bind_norm(b, norm, gain);
    const int32_t width = rp_streams_width(spec), rank = spec->streams.rank;
    const mixing_roles roles = roles_after(norm);
    rp_linear_recipe down = {
        .parts = {rp_all_rows(roles.down, rank)}, .fused = roles.fused, .n_inputs = width};
    if (roles.weights) down.parts[1] = rp_all_rows(roles.weights, spec->streams.count);
    const rp_linear_recipe up = {.parts = {rp_all_rows(roles.up, width)}, .n_inputs = rank};
    mixing->down = mixing->up = (rp_linear){.output = RP_HEADS, .mode = RP_LINEAR_STORE};
    RP_TRY(rp_bind_gain(b, norm, width, (rp_head_order){0}, &mixing->gain));
    RP_TRY(rp_bind_linear(b, &down, &mixing->down));
    return rp_bind_linear(b, &up, &mixing->up);
}

rp_residual rp_residual_begin(const rp_spec *spec, rp_program *p) {
    rp_residual r = {.spec = spec, .program = p};
    r.streams = r.input = r.output = rp_program_add_buffer(p, spec->hidden_size, 0);
    const rp_stream_spec *streams = &spec->streams;
    if (streams->count == 0) return r;
    const int32_t width = rp_streams_width(spec);
    r.output = rp_program_add_buffer(p, spec->hidden_size, 0);
    r.streams = rp_program_add_buffer(p, width + streams->count, 0);
    r.normalized = rp_program_add_buffer(p, width, 0);
    r.lowered = rp_program_add_buffer(p, streams->rank + streams->count, 0);
    r.bottleneck = rp_program_add_buffer(p, streams->rank, 0);
    r.gates = rp_program_add_buffer(p, width, 0);
    return r;
}

void rp_residual_act(const rp_residual *r, int32_t in, int32_t out, rp_stream_op op) {
    op.n_streams = r->spec->streams.count;
    op.width = r->spec->hidden_size;
    if (op.n_streams > 0)
        rp_program_add(r->program, (rp_op){RP_OP_STREAMS, in, out, .streams = op});
}

void rp_residual_spread(const rp_residual *r) {
    rp_residual_act(r, r->output, r->streams, (rp_stream_op){.action = RP_STREAMS_SPREAD});
}

/* `weighed` is the buffer that gets the streams' weights, or -1. */
static void add_mixing(const rp_residual *r, const rp_mixing_weights *mixing, int32_t weighed) {
    if (r->spec->streams.count == 0) return;
    rp_residual_act(r, r->streams, r->normalized,
                    (rp_stream_op){RP_STREAMS_NORM, .gain = mixing->gain});
    rp_program_add_linear(r->program, r->normalized, r->lowered, &mixing->down);
    rp_residual_act(r, r->lowered, r->bottleneck,
                    (rp_stream_op){RP_STREAMS_WEIGH, .other = weighed});
    rp_program_add_linear(r->program, r->bottleneck, r->gates, &mixing->up);
    rp_residual_act(r, r->gates, r->input, (rp_stream_op){RP_STREAMS_MIX, .other = r->normalized});
}

void rp_residual_open_block(const rp_residual *r, const rp_mixing_weights *mixing) {
    add_mixing(r, mixing, r->streams);
}

void rp_residual_close_block(const rp_residual *r) {
    rp_residual_act(r, r->output, r->streams, (rp_stream_op){.action = RP_STREAMS_ADD});
}

void rp_residual_end(const rp_residual *r, const rp_mixing_weights *mixing) {
    add_mixing(r, mixing, -1);
}
