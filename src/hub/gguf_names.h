/* hub/gguf_names.h: which of a repository's files a tag such as Q4_K_M means. No network.
 *
 * A list is a buffer of paths within the repository, each followed by a NUL. */
#ifndef RP_HUB_GGUF_NAMES_H
#define RP_HUB_GGUF_NAMES_H

#include "base/buffer.h"

enum { RP_HUB_MAX_PATH = 256, RP_HUB_MAX_DEPTH = 4 };

typedef struct {
    char text[RP_HUB_MAX_PATH];
} rp_hub_file;

/* Whether the path is short, and stays within the folder that it starts from. */
bool rp_hub_is_safe_path(const char *path);

/* Adds the path if it is safe and names a GGUF file. */
void rp_gguf_list_add(rp_buffer *list, const char *path);

/* Adds the names that publishers usually give the file, likeliest first. */
void rp_gguf_list_guess(rp_buffer *list, const char *repository, const char *tag);

/* The same for the model's mmproj file, in no order. */
void rp_gguf_list_guess_mmproj(rp_buffer *list, const char *repository);

/* `tag` is a quantization or a file's name, in any case. Only its own name picks a file that is
 * no model. *out is the model's first part. RP_NOT_FOUND if no model matches, and RP_INVALID if
 * several do. */
rp_status rp_gguf_list_choose(const rp_buffer *list, const char *tag, rp_hub_file *out,
                              rp_error *err);

/* Appends the tags that the list offers, with commas between them. */
void rp_gguf_list_write_tags(const rp_buffer *list, rp_buffer *out);

/* The same, but only tags that name a type that reprise runs, and not the tag of the file
 * `refused`. They are only likely to run, since a file may mix several types. */
void rp_gguf_list_write_likely_tags(const rp_buffer *list, const char *refused, rp_buffer *out);

#endif
