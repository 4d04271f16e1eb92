/* format/gguf_model.h: which files make a GGUF model: NAME.gguf alone, or the parts from
 * NAME-00001-of-00003.gguf on, of which the first has the metadata. */
#ifndef RP_FORMAT_GGUF_MODEL_H
#define RP_FORMAT_GGUF_MODEL_H

#include "format/gguf.h"

typedef struct {
    size_t stem_size;      /* without the part's number and ".gguf" */
    int32_t part, n_parts; /* from 0; a name without a number is part 0 of 1 */
} rp_gguf_name;

/* False if the path's name does not end in .gguf. */
bool rp_gguf_parse_name(const char *path, rp_gguf_name *out);

/* What a path says of a file. Companions are published beside a model, and are none themselves: its
 * image encoder (mmproj), the importance matrix that it was quantized with (imatrix), and drafters
 * for speculative decoding (mtp-, eagle3-, dflash- and dspark-). */
typedef enum {
    RP_GGUF_NO_MODEL, /* a companion, a hidden file, or a name that does not end in .gguf */
    RP_GGUF_DOUBTFUL, /* such as NAME-MTP-Q4_K_M.gguf, which may be either */
    RP_GGUF_MODEL,
} rp_gguf_role;

/* `path` is relative: within a repository, or the file's bare name. */
rp_gguf_role rp_gguf_role_of(const char *path);

/* Decides a doubtful role by the file's header. It stays doubtful if the file cannot be read. */
rp_status rp_gguf_settle_role(const char *path, rp_gguf_role *role, rp_error *err);

/* Changes the number in a path. One without a number stays as it is. */
void rp_gguf_name_part(char *path, int32_t part);

/* Whether it is a file with a GGUF's name, or with a GGUF's first bytes. */
bool rp_is_gguf(const char *path);

typedef struct {
    int32_t n_parts; /* 0 for a model that is not in GGUF */
    rp_path path;    /* of the first part */
    rp_gguf first;
} rp_gguf_model;

/* `model` is any part, or a folder. A folder is a GGUF model if it has one, and lacks config.json
 * or safetensors. The caller closes out->first, which is {0} if there is none. */
rp_status rp_gguf_model_open(const char *model, rp_gguf_model *out, rp_error *err);

/* Opens one part, and checks that it belongs there. On failure *out is {0}. */
rp_status rp_gguf_model_open_part(const rp_gguf_model *model, int32_t part, rp_gguf *out,
                                  rp_error *err);

/* The failure for a part that is not there. */
rp_status rp_gguf_model_lacks(const rp_gguf_model *model, int32_t part, rp_error *err);

#endif
