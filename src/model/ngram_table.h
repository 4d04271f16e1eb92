/* model/ngram_table.h: the table of n-gram embeddings, read in place (in_place.h). Any thread may
 * call. */
#ifndef RP_MODEL_NGRAM_TABLE_H
#define RP_MODEL_NGRAM_TABLE_H

#include "arch/spec.h"
#include "backend/rows.h"
#include "format/checkpoint.h"

/* One of the tensors whose rows make the table. */
typedef struct {
    const rp_tensor *tensor;
    uint64_t end_row;
} rp_table_part;

typedef struct {
    rp_table_part *parts;
    int32_t n_parts;
    /* The constants of the spec with these names; or NULL, if the settings gave them. */
    const rp_tensor *multipliers, *first_rows, *n_rows;
} rp_ngram_tensors;

typedef struct rp_ngram_table rp_ngram_table;

/* Completes the spec from the tensors, and checks it against them. Both must outlive *out. */
rp_status rp_ngram_table_open(const rp_ngram_tensors *tensors, rp_ngram_spec *spec,
                              rp_ngram_table **out, rp_error *err);
void rp_ngram_table_close(rp_ngram_table **table);

/* A token as a row of `recent` holds it. Zero stands for no token, before a sequence's first. */
float rp_ngram_code(const rp_ngram_table *table, int32_t token);

/* Each row of `recent` has the codes of a token and of those before it, oldest first and
 * as many as the longest n-gram has. The row of `out` gets the table's row for each head. */
void rp_ngram_table_look_up(const rp_ngram_table *table, const rp_rows *recent, int32_t n_rows,
                            const rp_rows *out);

#endif
