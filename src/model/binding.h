/* model/binding.h: which tensors of a checkpoint make which part of the packed weights.
 *
 * The packed weights are sections, one after another, each padded to RP_SECTION_ALIGN. */
#ifndef RP_MODEL_BINDING_H
#define RP_MODEL_BINDING_H

#include "backend/options.h"
#include "backend/program.h"
#include "backend/workers.h"
#include "format/checkpoint.h"

enum { RP_SECTION_ALIGN = 64, RP_MAX_SOURCES = 4 };

/* Part of the key of a balanced pack, and of one with coded matrices. Raise the second with any
 * change to how those are fitted or encoded. */
enum { RP_BALANCE_VERSION = 1, RP_CODING_VERSION = 1 };

typedef enum {
    RP_SECTION_EMBEDDINGS,
    RP_SECTION_FLOATS,
    RP_SECTION_BIAS,
    RP_SECTION_MATRIX,
    RP_SECTION_FACTORS, /* of a table that is the matrix before it: see rp_embeddings */
    RP_SECTION_DIGEST,  /* stands for a tensor that stays in its file */
} rp_section_kind;

/* Where rows or values are stored, if not one after another. They come in runs, and run r begins at
 * r / n_inner * outer_step + r % n_inner * inner_step. {0} keeps the stored order. */
typedef struct {
    int32_t run, n_inner, inner_step, outer_step;
} rp_order;

/* Runs that begin `step` apart. */
static inline rp_order rp_interleaved(int32_t run, int32_t step) {
    return (rp_order){.run = run, .n_inner = 1, .outer_step = step};
}

/* Some rows of a tensor, or all of them. A row of a bias is one value. */
typedef struct {
    const rp_tensor *tensor;
    size_t first_row, n_rows, width;
    rp_order order; /* of the rows, from first_row on */
    /* If not 0, the tensor stacks matrices of this many rows, and stores each transposed. */
    size_t transposed_rows;
    /* If not NULL, a factor for the whole tensor, or one for each matrix of a stack. */
    const rp_tensor *scales;
} rp_source;

/* How the rows of each query and key head are stored. The back ends turn rows i and i + size / 2 as
 * a pair, so packing puts them there. */
typedef struct {
    int32_t size; /* 0 in a section without heads */
    int32_t
        rotary_size;   /* only these first rows are turned, with i and i + rotary_size / 2 a pair */
    bool side_by_side; /* or else rows 2i and 2i + 1 are a pair */
} rp_head_order;

typedef enum {
    RP_AS_STORED,
    RP_DECAY_RATE,     /* as stored, but never above zero */
    RP_LOG_DECAY_RATE, /* x is stored for the rate -exp(x) */
} rp_float_form;

typedef struct {
    rp_section_kind kind;
    /* Where it is used. */
    rp_embeddings *table; /* a matrix has one too, if it is also that table */
    const float **floats;
    rp_linear *linear; /* of a bias or a matrix */
    float addend;      /* for each of the floats */
    float factor;      /* if not 0, it then multiplies them */
    rp_float_form form;
    bool is_transposed; /* the floats are the first value of each row, then the second, and so on */
    /* Their rows make the columns: one source after another, or for a gate in alternating runs. */
    rp_source sources[RP_MAX_SOURCES];
    int n_sources;
    rp_head_order heads; /* of the first two sources */
    rp_order inputs;     /* of the values in each row of a matrix */
    uint64_t offset, size;
} rp_section;

/* The layout of a matrix or a table. */
static inline const rp_matrix *rp_section_matrix(const rp_section *section) {
    return section->linear ? &section->linear->matrix : &section->table->matrix;
}

static inline size_t rp_section_rows(const rp_section *section) {
    size_t n_rows = section->sources[0].n_rows;
    for (int i = 1; i < section->n_sources; i++) n_rows += section->sources[i].n_rows;
    return n_rows;
}

typedef struct {
    rp_section *sections;
    size_t n_sections, capacity;
    bool *used;   /* for each tensor of the checkpoint */
    uint8_t part; /* each part of a checkpoint has its own pack: 0, or 1 for an encoder */
    rp_weight_format format; /* RP_WEIGHTS_AUTO only if no other gives the same sections */
    bool is_balanced;        /* by model/balance.h; set before any section is added */
    bool keeps_inner;        /* balancing leaves the channels within feed-forwards alone */
    uint64_t size;
} rp_binding;

void rp_binding_free(rp_binding *binding);

/* Adds what decides the packed bytes, apart from the tensors' own. */
void rp_binding_hash(const rp_binding *binding, rp_hash *hash);

/* Points the weights into their packed bytes. */
void rp_binding_attach(const rp_binding *binding, const uint8_t *packed);

/* Making a binding. */

typedef struct {
    const rp_checkpoint *checkpoint;
    rp_weight_format wanted;
    rp_binding *binding;
    const char *described_by; /* for messages */
    rp_error *err;
    bool skips_ones; /* in shapes, as llama.cpp's converter adds and drops such dimensions */
    bool is_unlike_int8, is_unlike_int4; /* some section so far would be another in that format */
} rp_binder;

typedef struct {
    int64_t of[RP_TENSOR_MAX_DIMS]; /* zeros follow the last */
} rp_sizes;

#define RP_SIZES(...) ((rp_sizes){{__VA_ARGS__}})

/* The caller frees the binding, on failure too. */
rp_status rp_binder_begin(rp_binder *binder, const rp_checkpoint *checkpoint,
                          rp_weight_format wanted, rp_binding *binding, rp_error *err);

/* Adds a tensor to the section's sources. */
rp_status rp_binder_take(rp_binder *binder, const char *name, rp_sizes sizes, rp_section *section);

/* The same for some of its rows, which `rows` describes but for the tensor. The rows of a stack of
 * matrices are counted through all of them. */
rp_status rp_binder_take_rows(rp_binder *binder, const char *name, rp_sizes sizes, rp_source rows,
                              rp_section *section);

/* Takes a list of 64-bit integers, which is not packed. */
rp_status rp_binder_take_integers(rp_binder *binder, const char *name, int32_t count,
                                  const rp_tensor **out);

/* Each of these appends sections. Floats are followed by zeros up to a multiple of RP_BLOCK. */
rp_status rp_bind_floats(rp_binder *binder, const char *name, rp_sizes sizes, float addend,
                         const float **out);
void rp_bind_taken_floats(rp_binder *binder, rp_section floats);
rp_status rp_bind_table(rp_binder *binder, const char *name, int32_t n_rows, int32_t width,
                        rp_embeddings *out);
rp_status rp_bind_digest(rp_binder *binder, const char *name, rp_sizes sizes);

/* For a table that is the output head's tensor too. If it is quantized, it gets no bytes of its
 * own, and the head must be bound with rp_bind_tied_head. */
rp_status rp_bind_tied_table(rp_binder *binder, const char *name, int32_t n_rows, int32_t width,
                             rp_embeddings *out);
void rp_bind_tied_head(rp_binder *binder, rp_section matrix, rp_embeddings *table);

/* Multiplies the floats that were bound last. */
void rp_binder_scale_last(rp_binder *binder, float factor);

/* The bias may have fewer sources than the matrix, or none. The other columns get no bias. */
void rp_bind_matrix(rp_binder *binder, rp_section bias, rp_section matrix, bool keeps_16_bits);

/* Refuses a tensor that is neither bound nor spare. */
rp_status rp_binder_check_rest(const rp_binder *binder, const char *model_type,
                               bool (*is_spare)(const void *context, const char *name),
                               const void *context);

#endif
