/* tokenizer/gguf_pipelines.h: a GGUF file only names its tokenizer. This gives the parts of
 * the tokenizer.json that the name stands for. */
#ifndef RP_TOKENIZER_GGUF_PIPELINES_H
#define RP_TOKENIZER_GGUF_PIPELINES_H

#include "base/json.h"
#include "format/gguf.h"

/* *out has "normalizer", "pre_tokenizer", "decoder" and the options of "model", and belongs to the
 * caller. *adds_bos is the tokenizer's habit, for a file that does not say. */
rp_status rp_gguf_pipeline(const rp_gguf *file, rp_json **out, bool *adds_bos, rp_error *err);

#endif
