/* format/mmproj.h: which `mmproj` file holds the encoders of a GGUF model. Publishers name them
 * mmproj-F16, mmproj-model-f16, mmproj-NAME-bf16, NAME-mmproj or NAME.mmproj-Q8_0.
 *
 * It lies in the model's folder. If the model is in parts, or its folder is named after a
 * quantization, it may also lie in the folder above. A file whose name is nearer to another model's
 * belongs to that one. Of the rest, the nearest folder wins, then the nearest name, and then the
 * first of BF16, F16, F32, no stated precision and Q8_0. */
#ifndef RP_FORMAT_MMPROJ_H
#define RP_FORMAT_MMPROJ_H

#include "base/buffer.h"
#include "base/file.h"

/* A list of files is a buffer of paths, each followed by a NUL. Gives the one after `path`, or the
 * first for NULL; and NULL after the last. */
const char *rp_gguf_list_next(const rp_buffer *list, const char *path);

/* Asked of one candidate after another, the best first, until one fits. */
typedef bool rp_mmproj_test(void *context, const char *path);

/* The paths in `files` start from the same folder as `model`. Returns one of them, or NULL. */
const char *rp_mmproj_choose(const rp_buffer *files, const char *model, rp_mmproj_test *fits,
                             void *context);

/* The same among the files on this machine. RP_NOT_FOUND if none fits. */
rp_status rp_mmproj_find(const char *model_file, rp_mmproj_test *fits, void *context, rp_path *out,
                         rp_error *err);

#endif
