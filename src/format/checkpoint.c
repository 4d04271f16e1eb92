#include "format/checkpoint.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "format/folder.h"
#include "format/gguf_model.h"
#include "format/quantized_join.h"
#include "format/safetensors.h"

typedef struct {
    char name[64]; /* for messages */
    rp_checkpoint_file file;
    rp_map map;
    rp_json *header; /* of safetensors, for the tensors' names */
    rp_tensor *tensors;
    size_t count;
} shard;

/* One of the two lists the files. */
typedef struct {
    const char *model;
    rp_gguf_model gguf;
    rp_shards names;
} source;

typedef struct {
    const rp_tensor *tensor;
    size_t shard;
    bool is_part; /* of a quantized matrix */
} entry;

struct rp_checkpoint {
    shard *shards;
    size_t n_shards, shard_capacity;
    entry *entries; /* sorted by name */
    size_t count;
    rp_joined **joined; /* the quantized matrices, to which entries point too */
    size_t n_joined;
    rp_digest location, stamp;
    char path[PATH_MAX];
};

static void hash_time(rp_hash *hash, struct timespec time) {
    rp_hash_number(hash, (uint64_t)time.tv_sec);
    rp_hash_number(hash, (uint64_t)time.tv_nsec);
}

static rp_status parse_safetensors(const char *bytes, size_t size, shard *out, size_t *header_size,
                                   rp_error *err) {
    rp_safetensors file;
    const rp_status status = rp_safetensors_parse(bytes, size, &file, err);
    out->header = file.header;
    out->tensors = file.tensors;
    out->count = file.count;
    *header_size = file.data_offset;
    return status;
}

static rp_status read_safetensors(const char *path, shard *out, size_t *header_size,
                                  rp_error *err) {
    RP_TRY(rp_map_open(path, &out->map, err));
    const rp_status status = parse_safetensors(out->map.data, out->map.size, out, header_size, err);
    return rp_error_context(err, status, "%s", path);
}

static rp_status read_gguf(const rp_gguf_model *model, size_t part, const char *path, shard *out,
                           size_t *header_size, rp_error *err) {
    rp_gguf file;
    RP_TRY(rp_gguf_model_open_part(model, (int32_t)part, &file, err));
    const rp_status status = rp_gguf_read_tensors(&file, &out->tensors, err);
    out->count = file.n_tensors;
    out->map = file.map;
    *header_size = file.header_size;
    file.map = (rp_map){0};
    rp_gguf_close(&file);
    return rp_error_context(err, status, "%s", path);
}

static rp_status find_path(const source *from, size_t index, rp_path *out, rp_error *err) {
    if (!from->gguf.n_parts) return rp_path_join(out, from->model, from->names.names[index], err);
    *out = from->gguf.path;
    if (index > 0) rp_gguf_name_part(out->text, (int32_t)index);
    return RP_OK;
}

static rp_status open_shard(const source *from, size_t index, shard *out, rp_hash *location,
                            rp_hash *stamp, rp_error *err) {
    rp_path path;
    RP_TRY(find_path(from, index, &path, err));
    const char *slash = strrchr(path.text, '/');
    snprintf(out->name, sizeof out->name, "%.63s", slash ? slash + 1 : path.text);
    /* The times are taken first: a file that changes meanwhile gets a stamp that never recurs. */
    char resolved[PATH_MAX];
    struct stat info;
    if (!realpath(path.text, resolved) || stat(resolved, &info) != 0) {
        return rp_fail_errno(err, "cannot open", path.text);
    }
    out->file = (rp_checkpoint_file){path, info};
    size_t header_size = 0;
    RP_TRY(from->gguf.n_parts ? read_gguf(&from->gguf, index, path.text, out, &header_size, err)
                              : read_safetensors(path.text, out, &header_size, err));

    rp_hash_field(location, resolved, strlen(resolved));
    rp_hash_field(stamp, out->map.data, header_size);
    rp_hash_number(stamp, (uint64_t)info.st_size);
    rp_hash_number(stamp, info.st_ino);
#if defined(__APPLE__)
    hash_time(stamp, info.st_mtimespec);
    hash_time(stamp, info.st_ctimespec);
#else
    hash_time(stamp, info.st_mtim);
    hash_time(stamp, info.st_ctim);
#endif
    return RP_OK;
}

static rp_status missing_shard(const source *from, size_t index, rp_error *err) {
    if (from->gguf.n_parts) return rp_gguf_model_lacks(&from->gguf, (int32_t)index, err);
    const char *name = from->names.names[index];
    if (!from->names.index) return rp_folder_lacks(from->model, name, err);
    return rp_fail(err, RP_NOT_FOUND,
                   "%.250s lacks %.100s, which " RP_INDEX_FILE " lists; download it again",
                   from->model, name);
}

static rp_status open_shards(rp_checkpoint *checkpoint, const source *from, rp_error *err) {
    const size_t count = from->gguf.n_parts ? (size_t)from->gguf.n_parts : from->names.count;
    checkpoint->shards = rp_alloc(count, sizeof *checkpoint->shards);
    if (!checkpoint->shards) return rp_no_memory(err);
    checkpoint->n_shards = count;
    rp_hash location, stamp;
    rp_hash_begin(&location);
    rp_hash_begin(&stamp);
    rp_status status = RP_OK;
    for (size_t i = 0; i < count && status == RP_OK; i++) {
        status = open_shard(from, i, &checkpoint->shards[i], &location, &stamp, err);
        if (status == RP_NOT_FOUND) status = missing_shard(from, i, err);
    }
    rp_path first;
    if (status != RP_OK || find_path(from, 0, &first, NULL) != RP_OK ||
        !realpath(first.text, checkpoint->path)) {
        checkpoint->path[0] = '\0';
    }
    const rp_status located = rp_hash_end(&location, &checkpoint->location, err);
    const rp_status stamped = rp_hash_end(&stamp, &checkpoint->stamp, err);
    return located != RP_OK ? located : stamped != RP_OK ? stamped : status;
}

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const entry *)a)->tensor->name, ((const entry *)b)->tensor->name);
}

static entry *find_entry(const rp_checkpoint *checkpoint, const char *name) {
    const entry key = {.tensor = &(rp_tensor){.name = name}};
    return bsearch(&key, checkpoint->entries, checkpoint->count, sizeof key, compare_entries);
}

static rp_status sort_entries(rp_checkpoint *checkpoint, const char *model, rp_error *err) {
    entry *entries = checkpoint->entries;
    const size_t count = checkpoint->count;
    qsort(entries, count, sizeof *entries, compare_entries);
    for (size_t i = 1; i < count; i++) {
        if (compare_entries(&entries[i - 1], &entries[i]) != 0) continue;
        const shard *a = &checkpoint->shards[entries[i - 1].shard];
        const shard *b = &checkpoint->shards[entries[i].shard];
        if (a == b) {
            return rp_fail(err, RP_INVALID,
                           "%.200s: tensor '%.100s' is in %s twice; download it again", model,
                           entries[i].tensor->name, a->name);
        }
        return rp_fail(err, RP_INVALID,
                       "%.200s: tensor '%.100s' is in both %.60s and %.60s; download them again",
                       model, entries[i].tensor->name, a->name, b->name);
    }
    return RP_OK;
}

/* A tensor that a shard holds and the index omits is listed too, so that model/ can refuse it. */
static rp_status sort_tensors(rp_checkpoint *checkpoint, const char *model, rp_error *err) {
    size_t count = 0;
    for (size_t i = 0; i < checkpoint->n_shards; i++) count += checkpoint->shards[i].count;
    entry *entries = checkpoint->entries = rp_alloc(count, sizeof *entries);
    if (!entries) return rp_no_memory(err);
    for (size_t i = 0; i < checkpoint->n_shards; i++) {
        const shard *file = &checkpoint->shards[i];
        for (size_t j = 0; j < file->count; j++) {
            entries[checkpoint->count++] = (entry){.tensor = &file->tensors[j], .shard = i};
        }
    }
    return sort_entries(checkpoint, model, err);
}

static rp_status check_index(const rp_checkpoint *checkpoint, const char *folder,
                             const rp_shards *names, rp_error *err) {
    for (rp_json_member member = {0}; rp_json_next(names->weight_map, &member);) {
        const entry *found = find_entry(checkpoint, member.key);
        if (found && rp_json_equals(member.value, names->names[found->shard])) continue;
        return rp_fail(err, RP_INVALID,
                       "%.200s: %.80s lacks tensor '%.100s', which " RP_INDEX_FILE
                       " puts there; download both again",
                       folder, rp_json_string(member.value, NULL), member.key);
    }
    return RP_OK;
}

static rp_status check_total(const rp_checkpoint *checkpoint, const rp_gguf_model *gguf,
                             rp_error *err) {
    int32_t total = (int32_t)checkpoint->count;
    rp_status status =
        rp_gguf_field_int(&gguf->first, "split.tensors.count", 0, INT32_MAX, &total, err);
    if (status == RP_OK && (size_t)total != checkpoint->count) {
        status = rp_fail(err, RP_INVALID,
                         "its parts hold %zu tensors, but 'split.tensors.count' is %d; download "
                         "them all again",
                         checkpoint->count, total);
    }
    return rp_error_context(err, status, "%s", gguf->path.text);
}

static const rp_tensor *take_part(void *context, const char *name) {
    entry *found = find_entry(context, name);
    if (found) found->is_part = true;
    return found ? found->tensor : NULL;
}

/* A config.json that is missing or damaged is left for its own reader to name. */
static rp_status read_quantization(const char *folder, rp_quantization *out, rp_error *err) {
    rp_json *config = NULL;
    if (rp_json_load(folder, "config.json", &config, NULL) == RP_NO_MEMORY)
        return rp_no_memory(err);
    const rp_status status = rp_quantization_parse(config, out, err);
    rp_json_free(&config);
    return status;
}

/* The settings change what the same bytes mean, so they are part of the stamp. */
static rp_status restamp(rp_checkpoint *checkpoint, const rp_quantization *settings,
                         rp_error *err) {
    rp_hash stamp;
    rp_hash_begin(&stamp);
    rp_hash_bytes(&stamp, &checkpoint->stamp, sizeof checkpoint->stamp);
    rp_hash_bytes(&stamp, settings, sizeof *settings);
    return rp_hash_end(&stamp, &checkpoint->stamp, err);
}

/* Sets joined[i] for each entry that holds the codes of a matrix, and marks the other parts. */
static rp_status find_matrices(rp_checkpoint *checkpoint, const char *folder, rp_error *err) {
    rp_quantization settings;
    RP_TRY(read_quantization(folder, &settings, err));
    checkpoint->joined = rp_alloc(checkpoint->count, sizeof(rp_joined *));
    if (!checkpoint->joined) return rp_no_memory(err);
    checkpoint->n_joined = checkpoint->count;
    const rp_part_source parts = {&settings, take_part, checkpoint};
    for (size_t i = 0; i < checkpoint->count; i++) {
        RP_TRY(
            rp_quantized_join(&parts, checkpoint->entries[i].tensor, &checkpoint->joined[i], err));
    }
    return restamp(checkpoint, &settings, err);
}

/* Puts one entry in the place of each quantized matrix's parts. */
static rp_status join_parts(rp_checkpoint *checkpoint, const char *folder, rp_error *err) {
    entry *entries = checkpoint->entries;
    size_t at = 0, n_kept = 0;
    while (at < checkpoint->count && !rp_tensor_is_raw(entries[at].tensor)) at++;
    if (at < checkpoint->count) RP_TRY(find_matrices(checkpoint, folder, err));
    for (size_t i = 0; i < checkpoint->count; i++) {
        entry kept = entries[i];
        if (checkpoint->joined && checkpoint->joined[i])
            kept.tensor = &checkpoint->joined[i]->tensor;
        if (kept.is_part || rp_tensor_scales_activations(kept.tensor)) continue;
        if (rp_tensor_is_raw(kept.tensor)) {
            return rp_safetensors_refuse_type(kept.tensor, rp_dtypes[kept.tensor->dtype].name, err);
        }
        entries[n_kept++] = kept;
    }
    checkpoint->count = n_kept;
    return checkpoint->joined ? sort_entries(checkpoint, "once its parts are joined", err) : RP_OK;
}

static rp_status gather(rp_checkpoint *checkpoint, source *from, rp_error *err) {
    RP_TRY(rp_gguf_model_open(from->model, &from->gguf, err));
    if (!from->gguf.n_parts) RP_TRY(rp_shards_read(from->model, &from->names, err));
    RP_TRY(open_shards(checkpoint, from, err));
    RP_TRY(sort_tensors(checkpoint, from->model, err));
    if (from->gguf.n_parts > 1) return check_total(checkpoint, &from->gguf, err);
    if (from->gguf.n_parts > 0) return RP_OK;
    RP_TRY(check_index(checkpoint, from->model, &from->names, err));
    const rp_status status = join_parts(checkpoint, from->model, err);
    return rp_error_context(err, status, "%s", from->model);
}

rp_status rp_checkpoint_open(const char *model, rp_checkpoint **out, rp_error *err) {
    source from = {.model = model};
    rp_checkpoint *checkpoint = rp_alloc(1, sizeof *checkpoint);
    const rp_status status = checkpoint ? gather(checkpoint, &from, err) : rp_no_memory(err);
    rp_gguf_close(&from.gguf.first);
    rp_shards_free(&from.names);
    if (status != RP_OK) rp_checkpoint_close(&checkpoint);
    *out = checkpoint;
    return status;
}

static rp_status parse_gguf(const char *bytes, size_t size, shard *out, rp_error *err) {
    rp_gguf file;
    RP_TRY(rp_gguf_parse(bytes, size, &file, err));
    const rp_status status = rp_gguf_read_tensors(&file, &out->tensors, err);
    out->count = file.n_tensors;
    rp_gguf_close(&file);
    return status;
}

/* The parsers check that each tensor lies within its file. So they are given address space of the
 * file's size, of which only the header takes any memory. */
static rp_status parse_header(const rp_file_header *file, shard *out, rp_error *err) {
    char *bytes = rp_reserve(file->file_size);
    if (!bytes) return rp_fail(err, RP_TOO_LONG, "is larger than the address space");
    memcpy(bytes, file->bytes, file->size < file->file_size ? file->size : file->file_size);
    const rp_status status =
        file->is_gguf ? parse_gguf(bytes, file->file_size, out, err)
                      : parse_safetensors(bytes, file->file_size, out, &(size_t){0}, err);
    for (size_t i = 0; status == RP_OK && i < out->count; i++) out->tensors[i].data = NULL;
    rp_unreserve(bytes, file->file_size);
    return status;
}

rp_status rp_checkpoint_add_header(rp_checkpoint **outline, const rp_file_header *file,
                                   rp_error *err) {
    if (!*outline) *outline = rp_alloc(1, sizeof **outline);
    rp_checkpoint *checkpoint = *outline;
    if (!checkpoint || !rp_grow(&checkpoint->shards, &checkpoint->shard_capacity,
                                checkpoint->n_shards + 1, sizeof *checkpoint->shards)) {
        return rp_no_memory(err);
    }
    shard *added = &checkpoint->shards[checkpoint->n_shards++];
    *added = (shard){0};
    snprintf(added->name, sizeof added->name, "%.63s", file->name);
    const rp_status status = parse_header(file, added, err);
    return rp_error_context(err, status, "%s", file->name);
}

rp_status rp_checkpoint_end_outline(rp_checkpoint *outline, const char *folder, rp_error *err) {
    RP_TRY(sort_tensors(outline, "the weights", err));
    return outline->shards[0].header ? join_parts(outline, folder, err) : RP_OK;
}

void rp_checkpoint_close(rp_checkpoint **checkpoint) {
    if (!*checkpoint) return;
    for (size_t i = 0; i < (*checkpoint)->n_shards; i++) {
        rp_json_free(&(*checkpoint)->shards[i].header);
        rp_free((*checkpoint)->shards[i].tensors);
        rp_map_close(&(*checkpoint)->shards[i].map);
    }
    for (size_t i = 0; i < (*checkpoint)->n_joined; i++) rp_free((*checkpoint)->joined[i]);
    rp_free((*checkpoint)->joined);
    rp_free((*checkpoint)->shards);
    rp_free((*checkpoint)->entries);
    rp_free(*checkpoint);
    *checkpoint = NULL;
}

size_t rp_checkpoint_count(const rp_checkpoint *checkpoint) {
    return checkpoint->count;
}

const rp_tensor *rp_checkpoint_at(const rp_checkpoint *checkpoint, size_t index) {
    return index < checkpoint->count ? checkpoint->entries[index].tensor : NULL;
}

const rp_tensor *rp_checkpoint_find(const rp_checkpoint *checkpoint, const char *name) {
    const entry *found = find_entry(checkpoint, name);
    return found ? found->tensor : NULL;
}

size_t rp_checkpoint_index(const rp_checkpoint *checkpoint, const rp_tensor *tensor) {
    return (size_t)(find_entry(checkpoint, tensor->name) - checkpoint->entries);
}

bool rp_checkpoint_is_empty_bias(const rp_checkpoint *checkpoint, const rp_tensor *tensor) {
    const char *ending = strrchr(tensor->name, '.');
    if (!ending || strcmp(ending, ".bias") != 0) return false;
    char name[256];
    snprintf(name, sizeof name, "%.*s.weight", (int)(ending - tensor->name), tensor->name);
    const rp_tensor *matrix = rp_checkpoint_find(checkpoint, name);
    if (!matrix || !matrix->quantized) return false;
    for (size_t i = 0; tensor->data && i < rp_part_count(tensor); i++) {
        float value;
        rp_tensor_read(tensor, i, 1, &value);
        if (value != 0) return false;
    }
    return true;
}

const rp_checkpoint_file *rp_checkpoint_file_of(const rp_checkpoint *checkpoint,
                                                const rp_tensor *tensor) {
    return &checkpoint->shards[find_entry(checkpoint, tensor->name)->shard].file;
}

const char *rp_checkpoint_path(const rp_checkpoint *checkpoint) {
    return checkpoint->path;
}

rp_digest rp_checkpoint_location(const rp_checkpoint *checkpoint) {
    return checkpoint->location;
}

rp_digest rp_checkpoint_stamp(const rp_checkpoint *checkpoint) {
    return checkpoint->stamp;
}
