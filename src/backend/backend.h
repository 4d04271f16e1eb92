/* backend/backend.h: a few operations on a whole batch, and the memory that they work on.
 *
 * A step is rp_backend_begin and then any of the operations below it. They act on the step's rows,
 * one for each token, in the order of the items, and rp_backend_end waits for them. On the CPU none
 * allocates or fails; for a device, see rp_runner_fault. One thread at a time. */
#ifndef RP_BACKEND_BACKEND_H
#define RP_BACKEND_BACKEND_H

#include <stdbool.h>

#include "backend/batch.h"
#include "backend/options.h"
#include "backend/workers.h"
#include "base/error.h"
#include "base/hash.h"
#include "kernel/kernel.h"

typedef struct rp_runner rp_runner;

/* A layer's attention sees all earlier tokens, or only the newest. */
typedef enum { RP_FULL, RP_WINDOWED, RP_ATTENTION_KINDS } rp_attention_kind;

typedef struct {
    int32_t window; /* in tokens, the query's own included; 0 for RP_FULL, or if no layer has one */
    float score_scale;
    double rope_turns[RP_MAX_HEAD / 2]; /* for each pair of a head: whole turns for one position */
} rp_attention_shape;

typedef struct {
    int32_t n_layers, hidden_size, feed_forward_size, vocabulary_size;
    int32_t n_heads, n_kv_heads, head_size;
    float norm_epsilon;
    rp_attention_shape attention[RP_ATTENTION_KINDS];
    rp_gate gate;
    bool scales_embeddings; /* by the root of hidden_size */
} rp_shape;

typedef enum {
    RP_RESIDUAL, /* hidden_size wide */
    RP_HEADS,    /* each head's query, then the keys, then the values */
    RP_ATTENDED, /* attention's output for each query head */
    RP_INNER,    /* feed_forward_size wide */
    RP_LOGITS,   /* for at most RP_LOGIT_ROWS rows */
    RP_ACTIVATIONS,
} rp_activation;

rp_status rp_backend_create(const rp_backend_options *options, const rp_shape *shape,
                            rp_runner **out, rp_error *err);
void rp_backend_free(rp_runner **backend);

/* With the defaults filled in. */
const rp_backend_options *rp_runner_get_options(const rp_runner *backend);
const rp_workers *rp_runner_workers(const rp_runner *backend);
const rp_kernels *rp_runner_kernels(const rp_runner *backend);

typedef struct {
    const char *name;
    bool is_exact;     /* it gives the CPU's bits */
    rp_digest program; /* of the device, its driver and the kernels, which decide any other bits */
    uint64_t free_memory;
} rp_backend_device;

/* NULL on the CPU. */
const rp_backend_device *rp_backend_get_device(const rp_runner *backend);

/* NULL, or a static message: the device has failed, for good. Operations then do nothing, so no
 * logits or pages may be used without asking this afterwards. Any thread may call. */
const char *rp_runner_fault(const rp_runner *backend);

/* Pages. A page holds RP_PAGE_TOKENS slots of every layer. */

uint64_t rp_runner_page_size(const rp_runner *backend);

/* The most bytes that pages can take on the device, while there are none. No bound on the CPU. */
uint64_t rp_runner_room_for_pages(const rp_runner *backend);

/* Replaces all pages. The CPU takes their memory as they are first written. */
rp_status rp_runner_reserve_pages(rp_runner *backend, int32_t n_pages, rp_error *err);
void rp_runner_copy_page(rp_runner *backend, int32_t to, int32_t from);

/* A whole page as rp_runner_page_size bytes, which are the same from every backend. Any thread may
 * call, also during a step, unless that step writes the page or reads the one that is written.
 * Reading gives false after a fault. */
bool rp_runner_read_page(const rp_runner *backend, int32_t page, void *bytes);
void rp_runner_write_page(rp_runner *backend, int32_t page, const void *bytes);

/* A step. */

enum { RP_LOGIT_ROWS = 32 };

/* [vocabulary_size][hidden_size] 16-bit values. */
typedef struct {
    const uint16_t *data;
    rp_matrix_format format;
} rp_embeddings;

typedef enum {
    RP_LINEAR_STORE,
    RP_LINEAR_ADD,
    RP_LINEAR_GATE,      /* gate and up columns alternate in runs of RP_GATE_RUN */
    RP_LINEAR_GELU_TANH, /* these two need a bias */
    RP_LINEAR_GELU_ERF,
} rp_linear_mode;

typedef struct {
    rp_activation input, output;
    const float *gain; /* if not NULL, the input goes through an RMS norm; matrix.n_inputs values */
    const float *offset; /* if not NULL, through a LayerNorm instead; as many values */
    rp_matrix matrix;
    const float *bias; /* NULL, or matrix.n_columns values */
    rp_linear_mode mode;
    /* If not NULL, what is added to RP_RESIDUAL goes through a norm too. */
    const float *output_gain;
    const struct rp_uploaded *uploaded;
} rp_linear;

typedef struct {
    int32_t index;
    rp_attention_kind kind;
    /* If not NULL, heads go through an RMS norm before RoPE. Each is padded to RP_BLOCK. */
    const float *query_gain, *key_gain;
    const struct rp_uploaded *uploaded;
} rp_attention_layer;

/* Before a step may use it: copies its weights to the device, if there is one, and sets `uploaded`.
 * A device runs only a decoder's layers: RMS norms, and no GELU outside the gate. */
rp_status rp_backend_upload_linear(rp_runner *backend, rp_linear *linear, rp_error *err);
rp_status rp_backend_upload_attention(rp_runner *backend, rp_attention_layer *layer, rp_error *err);

/* Embeds the items' tokens, at most max_batch_tokens in all, into RP_RESIDUAL. What the items
 * point to must hold still until rp_backend_end. */
void rp_backend_begin(rp_runner *backend, const rp_batch_item *items, int32_t n_items,
                      const rp_embeddings *embeddings);

void rp_backend_linear(rp_runner *backend, const rp_linear *linear);

/* Applies RoPE to the keys in RP_HEADS, and writes them and the values into their pages. */
void rp_backend_store(rp_runner *backend, const rp_attention_layer *layer);

/* From the queries in RP_HEADS and the pages, into the shares of the items that are observed. An
 * item of over four million spans gets none. It must come before rp_backend_keep_outputs. */
void rp_backend_observe(rp_runner *backend, const rp_attention_layer *layer);

/* From the queries in RP_HEADS and the pages, into RP_ATTENDED. */
void rp_backend_attend(rp_runner *backend, const rp_attention_layer *layer);

/* Keeps only the rows that need logits, in RP_RESIDUAL and RP_HEADS. Returns how many. */
int32_t rp_backend_keep_outputs(rp_runner *backend);

/* Waits until the pages are written and the shares added. */
void rp_backend_end(rp_runner *backend);

/* Runs `head` on rows [first, first + count). The result lasts until the next call. With a
 * count of 0 it computes nothing, and only tells where the rows are. */
const float *rp_backend_logits(rp_runner *backend, const rp_linear *head, int32_t first,
                               int32_t count, size_t *stride);

#endif
