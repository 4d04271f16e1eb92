/* chat/config.h: the templates and special tokens in a model's folder or GGUF file. */
#ifndef RP_CHAT_CONFIG_H
#define RP_CHAT_CONFIG_H

#include "arch/encoder_config.h"
#include "base/json.h"
#include "jinja/jinja.h"

typedef struct {
    rp_jinja *jinja;  /* NULL if there is none, or it does not compile */
    rp_status status; /* of compiling it; RP_NOT_FOUND if there is none */
    rp_error error;
} rp_chat_template;

/* Starts as {0}. */
typedef struct {
    rp_json *tokenizer_config, *special_tokens_map; /* NULL where the file is missing */
    rp_chat_template standard, tool_use;
    rp_modality modality; /* as in rp_wrapper */
} rp_chat_config;

/* The caller frees *out, on failure too. */
rp_status rp_chat_config_load(const char *model, rp_chat_config *out, rp_error *err);
void rp_chat_config_free(rp_chat_config *config);

/* The text of a special token such as "eos_token", borrowed; undefined if the model has none. */
rp_value rp_chat_config_token(const rp_chat_config *config, const char *name);

/* Sets every special token in the dict, unmarked. */
void rp_chat_config_add_tokens(const rp_chat_config *config, rp_heap *heap, rp_value variables);

#endif
