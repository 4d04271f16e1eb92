/* api/context.h: numbered sequences over one page pool, with no cache and no thread of its own. */
#ifndef RP_API_CONTEXT_H
#define RP_API_CONTEXT_H

#include "api/model.h"
#include "kv/edit.h"
#include "kv/states.h"

struct reprise_context {
    reprise_model *model;
    rp_model *weights;
    rp_pages pages;
    rp_seq *seqs;
    rp_state *states; /* each sequence's own, after all its tokens; NULL without recurrent layers */
    int32_t n_seqs;

    rp_batch_item *step; /* room for n_seqs items */
    float *logits;       /* [n_rows][vocabulary] */
    size_t n_rows, row_capacity;
};

rp_status rp_api_check_seq(const reprise_context *context, const char *name, int32_t seq,
                           rp_error *err);

#endif
