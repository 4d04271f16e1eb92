/* format/checkpoint.h: the tensors of a model, from one safetensors file, the shards that its
 * index names, or the parts of a GGUF. Opening reads headers only. Views last until it is closed.
 *
 * The parts of a quantized matrix appear as one tensor (quantized_join.h), for which the folder's
 * config.json is read too. */
#ifndef RP_FORMAT_CHECKPOINT_H
#define RP_FORMAT_CHECKPOINT_H

#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "format/tensor.h"

typedef struct rp_checkpoint rp_checkpoint;

/* `model` is a folder or a GGUF file. */
rp_status rp_checkpoint_open(const char *model, rp_checkpoint **out, rp_error *err);
void rp_checkpoint_close(rp_checkpoint **checkpoint);

/* An outline is a checkpoint that is made from its files' headers, before the files are here. Its
 * tensors have names, types and shapes, but no data, and it has no path, location or stamp. */
typedef struct {
    const char *name;
    bool is_gguf;
    const char *bytes; /* the start of the file, with all of its header; not kept */
    size_t size, file_size;
} rp_file_header;

/* *outline starts as NULL. The caller closes it, and after a failure may do nothing else with it.
 * RP_TOO_LONG if the process could not map a file of that size. */
rp_status rp_checkpoint_add_header(rp_checkpoint **outline, const rp_file_header *file,
                                   rp_error *err);

/* Once all headers are added, makes the tensors available to the functions below. `folder` has the
 * config.json. RP_NOT_FOUND if the headers alone do not tell the tensors' shapes. */
rp_status rp_checkpoint_end_outline(rp_checkpoint *outline, const char *folder, rp_error *err);

/* Tensors are in the order of their names, however they were sharded. */
size_t rp_checkpoint_count(const rp_checkpoint *checkpoint);
const rp_tensor *rp_checkpoint_at(const rp_checkpoint *checkpoint, size_t index);
const rp_tensor *rp_checkpoint_find(const rp_checkpoint *checkpoint, const char *name);
size_t rp_checkpoint_index(const rp_checkpoint *checkpoint, const rp_tensor *tensor);

/* Whether this is a bias of zeros, which AutoGPTQ saves beside every matrix that has none. In an
 * outline, any bias of a quantized matrix may be one. */
bool rp_checkpoint_is_empty_bias(const rp_checkpoint *checkpoint, const rp_tensor *tensor);

typedef struct {
    rp_path path;
    struct stat status; /* from just before it was mapped */
} rp_checkpoint_file;

/* The file that holds one of its tensors. An outline has none. */
const rp_checkpoint_file *rp_checkpoint_file_of(const rp_checkpoint *checkpoint,
                                                const rp_tensor *tensor);

/* The resolved path of its first file. */
const char *rp_checkpoint_path(const rp_checkpoint *checkpoint);

/* Where the files are: a hash of their resolved paths. */
rp_digest rp_checkpoint_location(const rp_checkpoint *checkpoint);

/* Changes whenever a file does, without reading the weights: a hash of each file's header, size,
 * inode, and times of modification and change. */
rp_digest rp_checkpoint_stamp(const rp_checkpoint *checkpoint);

#endif
