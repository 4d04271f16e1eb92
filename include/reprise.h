/* reprise.h: runs language models inside your own program. The manual is docs/library.md.
 *
 *   reprise_model     weights, tokenizer and chat template      any threads, at once
 *   reprise_engine    generates, with batching and a cache      any threads, at once
 *   reprise_prompt    a chat with its pictures and recordings   any threads, at once
 *   reprise_context   sequences that you decode and edit        one thread at a time
 *   reprise_sampler   picks one reply's tokens from logits      one thread at a time
 *
 * Errors. A call that fails returns a status and changes no handle; reprise_error_message says why.
 * The library never aborts, exits, prints or reads the environment.
 *
 * Memory. Calls copy what they need of their arguments. Handles may be freed in any order, once no
 * call is using them. Freeing NULL does nothing. A handle or an array that a call was to return is
 * NULL after a failure.
 *
 * Options. NULL stands for the defaults. Otherwise start from the struct's defaults function:
 *
 *     reprise_model_options options;
 *     reprise_model_options_defaults(&options, sizeof options);
 *
 * Later versions only append fields, in which zero means "as before". So an old program runs with a
 * new library, and a new program with an old one unless it sets a field that the old one lacks,
 * which is REPRISE_UNSUPPORTED. Enumerations may gain values. */
#ifndef REPRISE_H
#define REPRISE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

typedef struct reprise_model reprise_model;
typedef struct reprise_engine reprise_engine;
typedef struct reprise_prompt reprise_prompt;
typedef struct reprise_context reprise_context;
typedef struct reprise_sampler reprise_sampler;

typedef enum {
    REPRISE_OK = 0,
    REPRISE_INVALID = 1,     /* an argument or a file is malformed or out of range */
    REPRISE_UNSUPPORTED = 2, /* it is well formed, but asks for something that reprise lacks */
    REPRISE_NOT_FOUND = 3,
    REPRISE_IO = 4,
    REPRISE_NO_MEMORY = 5,
    REPRISE_TOO_LONG = 6, /* the tokens do not fit */
    REPRISE_BUSY = 7,     /* too many requests are waiting */
} reprise_status;

/* Such as "0.1.0". */
const char *reprise_version(void);

/* Why this thread's latest failed call failed. Never NULL; its next failure overwrites it. */
const char *reprise_error_message(void);

/* For the tokens and texts that calls return through a pointer to a pointer. */
void reprise_free(void *memory);

/* Models. */

/* AUTO is INT8, but keeps tensors of under 8 bits a weight at their own size. */
enum {
    REPRISE_WEIGHTS_AUTO = 0,
    REPRISE_WEIGHTS_INT8 = 1,
    REPRISE_WEIGHTS_INT4 = 2,
    REPRISE_WEIGHTS_F16 = 3
};
enum { REPRISE_KV_U8 = 0, REPRISE_KV_F16 = 1 };

/* The two formats decide the bits of every result, and so does a device that rounds otherwise than
 * IEEE 754. The rest decides only speed and memory. */
typedef struct {
    size_t size;
    /* Where packed weights are kept as a file, which later loads map at once and all engines and
     * contexts share. With NULL, each one that exists at a time packs its own into memory. */
    const char *pack_folder;
    int32_t weight_format;    /* REPRISE_WEIGHTS_AUTO by default */
    int32_t kv_format;        /* REPRISE_KV_U8 by default */
    int32_t n_threads;        /* of each engine and context; 0: one for each usable core */
    int32_t max_batch_tokens; /* in one forward pass; 0: the default */
    /* NULL or "cpu"; "gpu", "gpu.N" or "opencl:N", with 8- or 4-bit weights and REPRISE_KV_U8. Each
     * engine and context that exists at a time has its own copy of the weights there. If the device
     * fails, all their further work is REPRISE_IO. */
    const char *device;
    /* The image and sound encoders of a GGUF model. With NULL, a file beside it is looked for. */
    const char *mmproj;
    int32_t text_only;        /* if not 0, a Gemma or a Qwen3.5 is loaded without its encoders */
    int32_t image_max_tokens; /* of a picture, for Gemma 4 and Qwen3.5; 0: by its "detail" */
} reprise_model_options;

reprise_status reprise_model_options_defaults(reprise_model_options *options, size_t size);

/* Loads a Hugging Face folder or a GGUF file. Files must stay as they are while it is in use. */
reprise_status reprise_model_load(const char *path, const reprise_model_options *options,
                                  reprise_model **model);
void reprise_model_free(reprise_model *model);

/* These give 0 or false for NULL. */
int32_t reprise_model_vocabulary_size(const reprise_model *model); /* logits in a row */
int32_t reprise_model_context_size(const reprise_model *model);    /* as it was trained */
bool reprise_model_is_end_token(const reprise_model *model, int32_t token);

/* Text. */

enum {
    REPRISE_TEXT_CONTROL = 1, /* control tokens, such as <|im_end|>, are read and written as text */
    REPRISE_TEXT_FRAME = 2,   /* tokenizing adds what the model wants around a text, such as BOS */
};

/* `text` is UTF-8. `flags` is 0 or a sum of the above. */
reprise_status reprise_tokenize(const reprise_model *model, const char *text, size_t text_size,
                                uint32_t flags, int32_t **tokens, size_t *n_tokens);

/* The tokens' bytes and a NUL. A token can end within a character. `text_size` may be NULL.
 * With REPRISE_TEXT_FRAME they are a whole text, which loses the space that the tokenizers of
 * Llama 2 and Mistral put in front. */
reprise_status reprise_detokenize(const reprise_model *model, const int32_t *tokens,
                                  size_t n_tokens, uint32_t flags, char **text, size_t *text_size);

typedef struct {
    size_t size;
    const char *tools;     /* a JSON array in OpenAI's form, or NULL */
    const char *variables; /* a JSON object for the template, or NULL */
    /* If it is not 0, the oldest turns are dropped until the prompt and room for a reply fit. The
     * system prompt, the tools and the last user turn stay; if they do not fit, REPRISE_TOO_LONG.
     */
    int32_t context_size;
    int32_t max_tokens; /* the reply's limit, for that room; negative, the default: none */
    int32_t add_generation_prompt; /* 1 by default: the assistant's turn is opened; or 0 */
    int32_t reserved;              /* 0 */
} reprise_chat_options;

reprise_status reprise_chat_options_defaults(reprise_chat_options *options, size_t size);

/* `messages` is a JSON array in OpenAI's form. Their text never becomes a control token.
 * `n_pruned`, which may be NULL, gets the number of messages that were dropped. Tokens cannot
 * hold a picture or a recording: for those, see reprise_prompt_create. Only that may drop a
 * document, too: here it is REPRISE_TOO_LONG if one would have to go. */
reprise_status reprise_chat_render(const reprise_model *model, const char *messages,
                                   const reprise_chat_options *options, int32_t **tokens,
                                   size_t *n_tokens, size_t *n_pruned);

/* Sampling. */

typedef struct {
    int32_t token;
    float value; /* added to its logit; -INFINITY bans it */
} reprise_bias;

/* Applied in this order. The defaults are the model's own, from generation_config.json. */
typedef struct {
    size_t size;
    const reprise_bias *bias;
    size_t n_bias;
    float repetition_penalty;                  /* 0.01 to 100, 1 is off; counts the prompt too */
    float presence_penalty, frequency_penalty; /* -2 to 2, 0 is off */
    float temperature;                         /* 0 to 100; 0 takes the likeliest token */
    int32_t top_k;                             /* 0 is off */
    float top_p;                               /* 0 to 1, 1 is off */
    float min_p;                               /* 0 to 1, 0 is off */
    int32_t reserved;                          /* 0 */
    uint64_t seed;                             /* 0 by default; a seed repeats its draws */
} reprise_sampling;

reprise_status reprise_sampling_defaults(const reprise_model *model, reprise_sampling *sampling,
                                         size_t size);

/* The prompt, which may be empty, is for the repetition penalty. */
reprise_status reprise_sampler_create(reprise_model *model, const reprise_sampling *sampling,
                                      const int32_t *prompt, size_t n_prompt,
                                      reprise_sampler **sampler);
void reprise_sampler_free(reprise_sampler *sampler);

/* Draws the reply's next token from a row of logits, as an engine would. It never draws a NaN. */
reprise_status reprise_sample(reprise_sampler *sampler, const float *logits, int32_t *token);

/* Engines. */

typedef struct {
    size_t size;
    uint64_t cache_bytes;  /* a bound on KV and cached media, taken as needed; 0: 1 GiB */
    int32_t context_size;  /* 0: the model's. Lowered to what the cache can hold */
    int32_t max_sequences; /* in one forward pass; 0: the default */
    /* NULL, or the folder of a Whisper model. It transcribes recordings for a model that cannot
     * hear, on the engine's threads. */
    const char *speech_model;
    /* NULL, or a folder that keeps the cache too. Other engines and processes may share it, and
     * reprise_engine_free waits a few seconds at most for what is still to be written. */
    const char *cache_dir;
    uint64_t cache_dir_bytes; /* the bound on it; 0: 16 GiB */
    /* The folder or GGUF file of a small model with the same vocabulary, which drafts tokens. It
     * changes only the speed. With NULL, the model's own MTP head does, if it has one. */
    const char *draft_model;
} reprise_engine_options;

reprise_status reprise_engine_options_defaults(reprise_engine_options *options, size_t size);

reprise_status reprise_engine_create(reprise_model *model, const reprise_engine_options *options,
                                     reprise_engine **engine);
void reprise_engine_free(reprise_engine *engine);

/* The most tokens in a prompt and its reply together; 0 for NULL. */
int32_t reprise_engine_context_size(const reprise_engine *engine);

enum {
    REPRISE_REUSE_EXACT = 0, /* a cached prefix; the reply is that of a cold run */
    REPRISE_REUSE_OFF = 1,   /* neither reads the cache nor adds to it */
    REPRISE_REUSE_SHIFT = 2, /* also tokens that have moved, which is approximate */
};

typedef struct {
    size_t size;
    const reprise_sampling *sampling; /* NULL: the defaults */
    const char *const *stops;         /* UTF-8 strings that end the reply and are left out of it */
    size_t n_stops;
    int32_t max_tokens; /* negative, the default: as many as fit; 0 only fills the cache */
    int32_t reuse;      /* REPRISE_REUSE_EXACT by default */
    int32_t least_run;  /* the fewest tokens worth shifting; 0: the default */
    int32_t ignore_end; /* 1: the model's end tokens do not end the reply; 0 by default */
    /* The most tokens that are drafted in one step: 15 by default, at most 31, and 0 is
     * off. It changes only the speed. */
    int32_t draft_tokens;
    /* If it is not 0, the reply keeps at most this many tokens of KV, 256 or more, and evicts the
     * rest, which is approximate. */
    int32_t kv_budget;
} reprise_generate_options;

reprise_status reprise_generate_options_defaults(reprise_generate_options *options, size_t size);

/* It lasts until the callback returns. */
typedef struct {
    size_t size;
    const char *text; /* whole UTF-8 characters and a NUL; empty while text is held back */
    size_t text_size;
    int32_t token; /* -1 in a last piece that only releases such text */
    int32_t index; /* of the token within the reply */
} reprise_piece;

/* Runs on the thread that asked for the reply, and returns false to stop it. It may call the
 * library, but must not free that engine, throw or jump out. */
typedef bool reprise_callback(void *user, const reprise_piece *piece);

enum {
    REPRISE_FINISH_END_TOKEN = 0,
    REPRISE_FINISH_STOP_STRING = 1,
    REPRISE_FINISH_LENGTH = 2,
    REPRISE_FINISH_CALLBACK = 3,
};

typedef struct {
    size_t size; /* the caller sets this to sizeof(reprise_report) */
    int32_t finish;
    int32_t stop;     /* the stop string's index, or -1 */
    int32_t n_tokens; /* of the reply, with the end token */
    /* These add up to the prompt's length. */
    int32_t prefix_tokens, shifted_tokens, computed_tokens;
    int32_t evicted_tokens;  /* the reply is exact if no token was shifted or evicted */
    int32_t accepted_drafts; /* tokens that a draft saved a step for */
} reprise_report;

/* Returns when the reply has ended. Calls from several threads are batched, and share the cache.
 * `callback` and `report` may be NULL. */
reprise_status reprise_generate(reprise_engine *engine, const int32_t *prompt, size_t n_prompt,
                                const reprise_generate_options *options, reprise_callback *callback,
                                void *user, reprise_report *report);

/* Pictures and recordings. They are parts of a message's content, with the file as a data: URL:
 *
 *     {"type": "image_url", "image_url": {"url": URL, "detail": "low"}}
 *     {"type": "input_audio", "input_audio": {"data": URL}}
 *
 * A file's format is known by its bytes; docs/media.md lists them. Nothing is fetched. */

/* Such a URL for a file's bytes. It needs no escaping in JSON. */
reprise_status reprise_data_url(const void *file, size_t file_size, char **url);

/* As reprise_chat_render, but the messages may have media. It decodes and transcribes those that
 * the engine has not met, which can take long. What does not fit the engine's context is
 * REPRISE_TOO_LONG. */
reprise_status reprise_prompt_create(reprise_engine *engine, const char *messages,
                                     const reprise_chat_options *options, reprise_prompt **prompt);
void reprise_prompt_free(reprise_prompt *prompt);

/* Its tokens, those of media included, and the messages that were dropped. Both give 0 for NULL. */
size_t reprise_prompt_n_tokens(const reprise_prompt *prompt);
size_t reprise_prompt_n_pruned(const reprise_prompt *prompt);

/* A text part with "keep": true is a document, which stays when its message is dropped. This is
 * the number of those that had to go too, the oldest first; 0 for NULL. */
size_t reprise_prompt_n_pruned_documents(const reprise_prompt *prompt);

/* As reprise_generate, but stop strings count only after a block of reasoning that starts the
 * reply. A prompt serves any number of calls, on any engine of the same model. */
reprise_status reprise_generate_from(reprise_engine *engine, const reprise_prompt *prompt,
                                     const reprise_generate_options *options,
                                     reprise_callback *callback, void *user,
                                     reprise_report *report);

/* Contexts. */

typedef struct {
    size_t size;
    int32_t max_tokens;  /* of all sequences together, shared ones once; 0: the model's context */
    int32_t n_sequences; /* their ids are [0, n_sequences); 0: one */
} reprise_context_options;

reprise_status reprise_context_options_defaults(reprise_context_options *options, size_t size);

reprise_status reprise_context_create(reprise_model *model, const reprise_context_options *options,
                                      reprise_context **context);
void reprise_context_free(reprise_context *context);

/* This struct and reprise_bias come in arrays, and will never grow. */
typedef struct {
    int32_t seq;
    const int32_t *tokens;
    size_t n_tokens; /* at least 1 */
    size_t n_logits; /* how many of the last tokens need logits */
} reprise_batch_item;

/* Appends each item's tokens after its sequence's highest position, or from 0. A sequence may be in
 * a batch once. If the context has no room for all, it is REPRISE_TOO_LONG and nothing changes. */
reprise_status reprise_decode(reprise_context *context, const reprise_batch_item *items,
                              size_t n_items);

/* A row of the latest successful decode, counted through its items in order; NULL if there is no
 * such row. The pointer lasts until the next call of reprise_decode. */
const float *reprise_logits(const reprise_context *context, size_t row);

/* Sequences. These go by position. Ranges are [begin, end), and a negative bound is open. None
 * computes or copies KV, and none changes a sequence that it was not asked to.
 *
 * With recurrent layers, each sequence also has a state that stands for all of its tokens. So it
 * can be removed or copied only as a whole, which copies that state, and it cannot be shifted. The
 * rest is REPRISE_UNSUPPORTED, as are REPRISE_REUSE_SHIFT and `kv_budget`. */

/* Leaves a hole and moves nothing. A negative `seq` means every sequence, in this call only. */
reprise_status reprise_seq_remove(reprise_context *context, int32_t seq, int32_t begin,
                                  int32_t end);

/* Shares the tokens with `to`, at the same positions, which must be vacant there. */
reprise_status reprise_seq_copy(reprise_context *context, int32_t from, int32_t to, int32_t begin,
                                int32_t end);

/* Empties every other sequence. */
reprise_status reprise_seq_keep(reprise_context *context, int32_t seq);

/* Adds `distance` to the tokens' positions, which must then be vacant and in [0, 2^30). */
reprise_status reprise_seq_shift(reprise_context *context, int32_t seq, int32_t begin, int32_t end,
                                 int32_t distance);

/* The lowest and the highest position; -1 for an empty sequence, and -2 for a bad argument. */
int32_t reprise_seq_pos_min(const reprise_context *context, int32_t seq);
int32_t reprise_seq_pos_max(const reprise_context *context, int32_t seq);

/* Empties every sequence. */
reprise_status reprise_kv_clear(reprise_context *context);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
