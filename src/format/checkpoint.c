#include "format/checkpoint.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "format/folder.h"
#include "format/safetensors.h"

typedef struct {
    rp_map map;
    rp_safetensors file;
} shard;

typedef struct {
    const rp_tensor *tensor;
    size_t shard;
} entry;

struct rp_checkpoint {
    shard *shards;
    size_t n_shards;
    entry *entries; /* sorted by name */
    size_t count;
    rp_digest location, stamp;
};

static void hash_time(rp_hash *hash, struct timespec time) {
    rp_hash_number(hash, (uint64_t)time.tv_sec);
    rp_hash_number(hash, (uint64_t)time.tv_nsec);
}

static rp_status open_shard(const char *folder, const char *name, shard *out, rp_hash *location,
                            rp_hash *stamp, rp_error *err) {
    rp_path path;
    RP_TRY(rp_path_join(&path, folder, name, err));
    /* The times are taken first: a file that changes meanwhile gets a stamp that never recurs. */
    char resolved[PATH_MAX];
    struct stat info;
    if (!realpath(path.text, resolved) || stat(resolved, &info) != 0) {
        return rp_fail_errno(err, "cannot open", path.text);
    }
    RP_TRY(rp_map_open(path.text, &out->map, err));
    const rp_status status = rp_safetensors_parse(out->map.data, out->map.size, &out->file, err);
    if (status != RP_OK) return rp_error_context(err, status, "%s", path.text);

    rp_hash_field(location, resolved, strlen(resolved));
    rp_hash_field(stamp, out->map.data, out->file.data_offset);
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

static rp_status missing_shard(const char *folder, const rp_shards *names, const char *name,
                               rp_error *err) {
    if (!names->index) return rp_folder_lacks(folder, name, err);
    return rp_fail(err, RP_NOT_FOUND,
                   "%.250s lacks %.100s, which " RP_INDEX_FILE " lists; download it again", folder,
                   name);
}

static rp_status open_shards(rp_checkpoint *checkpoint, const char *folder, const rp_shards *names,
                             rp_error *err) {
    checkpoint->shards = rp_alloc(names->count, sizeof *checkpoint->shards);
    if (!checkpoint->shards) return rp_no_memory(err);
    checkpoint->n_shards = names->count;
    rp_hash location, stamp;
    rp_hash_begin(&location);
    rp_hash_begin(&stamp);
    rp_status status = RP_OK;
    for (size_t i = 0; i < names->count && status == RP_OK; i++) {
        const char *name = names->names[i];
        status = open_shard(folder, name, &checkpoint->shards[i], &location, &stamp, err);
        if (status == RP_NOT_FOUND) status = missing_shard(folder, names, name, err);
    }
    const rp_status located = rp_hash_end(&location, &checkpoint->location, err);
    const rp_status stamped = rp_hash_end(&stamp, &checkpoint->stamp, err);
    return located != RP_OK ? located : stamped != RP_OK ? stamped : status;
}

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const entry *)a)->tensor->name, ((const entry *)b)->tensor->name);
}

static const entry *find_entry(const rp_checkpoint *checkpoint, const char *name) {
    const entry key = {.tensor = &(rp_tensor){.name = name}};
    return bsearch(&key, checkpoint->entries, checkpoint->count, sizeof key, compare_entries);
}

/* A tensor that a shard holds and the index omits is listed too, so that model/ can refuse it. */
static rp_status sort_tensors(rp_checkpoint *checkpoint, const char *folder, const rp_shards *names,
                              rp_error *err) {
    size_t count = 0;
    for (size_t i = 0; i < checkpoint->n_shards; i++) count += checkpoint->shards[i].file.count;
    entry *entries = checkpoint->entries = rp_alloc(count, sizeof *entries);
    if (!entries) return rp_no_memory(err);
    for (size_t i = 0; i < checkpoint->n_shards; i++) {
        const rp_safetensors *file = &checkpoint->shards[i].file;
        for (size_t j = 0; j < file->count; j++) {
            entries[checkpoint->count++] = (entry){&file->tensors[j], i};
        }
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    for (size_t i = 1; i < count; i++) {
        if (compare_entries(&entries[i - 1], &entries[i]) != 0) continue;
        return rp_fail(err, RP_INVALID,
                       "%.200s: tensor '%.100s' is in both %.60s and %.60s; download them again",
                       folder, entries[i].tensor->name, names->names[entries[i - 1].shard],
                       names->names[entries[i].shard]);
    }
    return RP_OK;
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

rp_status rp_checkpoint_open(const char *folder, rp_checkpoint **out, rp_error *err) {
    *out = NULL;
    rp_shards names;
    RP_TRY(rp_shards_read(folder, &names, err));
    rp_checkpoint *checkpoint = rp_alloc(1, sizeof *checkpoint);
    rp_status status =
        checkpoint ? open_shards(checkpoint, folder, &names, err) : rp_no_memory(err);
    if (status == RP_OK) status = sort_tensors(checkpoint, folder, &names, err);
    if (status == RP_OK) status = check_index(checkpoint, folder, &names, err);
    rp_shards_free(&names);
    if (status != RP_OK) rp_checkpoint_close(&checkpoint);
    *out = checkpoint;
    return status;
}

void rp_checkpoint_close(rp_checkpoint **checkpoint) {
    if (!*checkpoint) return;
    for (size_t i = 0; i < (*checkpoint)->n_shards; i++) {
        rp_safetensors_free(&(*checkpoint)->shards[i].file);
        rp_map_close(&(*checkpoint)->shards[i].map);
    }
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

rp_digest rp_checkpoint_location(const rp_checkpoint *checkpoint) {
    return checkpoint->location;
}

rp_digest rp_checkpoint_stamp(const rp_checkpoint *checkpoint) {
    return checkpoint->stamp;
}
