/* format/folder.h: which files of a model's folder hold its weights. */
#ifndef RP_FORMAT_FOLDER_H
#define RP_FORMAT_FOLDER_H

#include "base/error.h"
#include "base/json.h"

#define RP_WEIGHTS_FILE "model.safetensors"
#define RP_INDEX_FILE "model.safetensors.index.json"
#define RP_PICTURES_FILE "preprocessor_config.json"
#define RP_PROCESSOR_FILE "processor_config.json"
#define RP_OPENVINO_FILE "openvino_model.xml"
#define RP_OPENVINO_ADVICE                                                                         \
    "OpenVINO IR is not read; name the model that it was exported from, as in "                    \
    "`reprise pull OWNER/NAME --weight-format int8`"

bool rp_folder_holds(const char *folder, const char *name);

typedef struct {
    rp_json *index;            /* NULL without an index; owns the rest */
    const rp_json *weight_map; /* tensor's name -> file's name */
    const char **names;        /* sorted, each once; plain names, with no slash */
    size_t count;
} rp_shards;

/* The files that the folder's index names, whether they exist or not; or the single file, if it has
 * no index. As in transformers, a single file that exists wins over an index, which may be left
 * from an earlier save. On failure *out is {0}. */
rp_status rp_shards_read(const char *folder, rp_shards *out, rp_error *err);
void rp_shards_free(rp_shards *shards);

/* The failure for a folder that lacks config.json or RP_WEIGHTS_FILE. The message says what the
 * folder holds instead, and what to do. */
rp_status rp_folder_lacks(const char *folder, const char *name, rp_error *err);

#endif
