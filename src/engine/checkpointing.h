/* engine/checkpointing.h: a sequence's checkpoints, from the one that it resumes at to those that
 * it leaves in the cache. Each call does nothing for a model with neither recurrent layers nor
 * windows. With only windows, a checkpoint is a mark in the tree, made once its tokens are there.
 *
 * For a recurrent state, neither end costs a copy. The first step reads the checkpoint and writes
 * the sequence's own state, and when the sequence stops, the cache takes that over. A checkpoint on
 * the way is a second output of the step that passes it, and is left out if there are no pages for
 * it.
 *
 * Engine thread only. */
#ifndef RP_ENGINE_CHECKPOINTING_H
#define RP_ENGINE_CHECKPOINTING_H

#include "engine/reuse.h"

/* For a sequence that has just attached the admission's prefix. Takes the pages that the admission
 * has counted for states. */
void rp_checkpointing_start(rp_engine *engine, rp_sequence *sequence,
                            const rp_admission *admission);

/* Gives the step's items their states and saves, once all slots are claimed and drafts added. */
void rp_checkpointing_begin_step(rp_engine *engine, int32_t n_items);

/* Caches what the item has saved, once its sequence has advanced. */
void rp_checkpointing_end_step(rp_engine *engine, rp_sequence *sequence, const rp_batch_item *item);

/* For a sequence that stops running, and has inserted all of its pages. */
void rp_checkpointing_leave(rp_engine *engine, rp_sequence *sequence, bool is_fetched);

#endif
