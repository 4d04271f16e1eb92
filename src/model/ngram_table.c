#include "model/ngram_table.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "arch/settings.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"

#if defined(__APPLE__)
#define st_mtim st_mtimespec
#endif

typedef struct {
    const rp_checkpoint_file *file;
    int fd;
} watched_file;

struct rp_ngram_table {
    const rp_ngram_spec *spec;
    const rp_ngram_tensors *tensors;
    watched_file *files;
    int32_t n_files;
    atomic_bool has_changed;
};

/* Opening. */

static void read_constants(const rp_tensor *tensor, uint64_t *out) {
    if (tensor) memcpy(out, tensor->data, tensor->size);
}

static rp_status check_constants(const rp_ngram_spec *spec, uint64_t n_rows, rp_error *err) {
    for (int32_t i = 0; i < spec->longest; i++) {
        if (spec->multipliers[i] > 0 && spec->multipliers[i] < INT64_MAX) continue;
        return rp_fail(err, RP_INVALID,
                       "multiplier %d of the n-gram hash is out of range; the checkpoint may be "
                       "damaged",
                       i);
    }
    for (int32_t head = 0; head < rp_ngram_heads(spec); head++) {
        const uint64_t first = spec->first_rows[head], count = spec->n_rows[head];
        if (count > 0 && count <= n_rows && first <= n_rows - count) continue;
        return rp_fail(err, RP_INVALID,
                       "n-gram head %d takes %" PRIu64 " rows from row %" PRIu64
                       " on, but the table has %" PRIu64 "; the checkpoint may be damaged",
                       head, count, first, n_rows);
    }
    return RP_OK;
}

/* A new name or mode leaves the time of modification alone. */
static bool is_untouched(const watched_file *watched) {
    const struct stat *then = &watched->file->status;
    struct stat now;
    return fstat(watched->fd, &now) == 0 && then->st_ino == now.st_ino &&
           then->st_size == now.st_size && then->st_mtim.tv_sec == now.st_mtim.tv_sec &&
           then->st_mtim.tv_nsec == now.st_mtim.tv_nsec;
}

static rp_status watch(rp_ngram_table *table, const rp_checkpoint_file *file, rp_error *err) {
    for (int32_t i = 0; i < table->n_files; i++) {
        if (table->files[i].file == file) return RP_OK;
    }
    const int fd = open(file->path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return rp_fail_errno(err, "cannot open", file->path.text);
    table->files[table->n_files++] = (watched_file){file, fd};
    if (is_untouched(&table->files[table->n_files - 1])) return RP_OK;
    return rp_fail(err, RP_IO, "%.300s changed while it was being read; start again",
                   file->path.text);
}

static rp_status watch_parts(rp_ngram_table *table, const rp_checkpoint *checkpoint,
                             rp_error *err) {
    const rp_ngram_tensors *tensors = table->tensors;
    table->files = rp_alloc((size_t)tensors->n_parts, sizeof *table->files);
    if (!table->files) return rp_no_memory(err);
    for (int32_t i = 0; i < tensors->n_parts; i++) {
        const rp_tensor *tensor = tensors->parts[i].tensor;
        RP_TRY(watch(table, rp_checkpoint_file_of(checkpoint, tensor), err));
        rp_map_expect_scattered_reads(tensor->data, tensor->size);
    }
    return RP_OK;
}

rp_status rp_ngram_table_open(const rp_checkpoint *checkpoint, const rp_ngram_tensors *tensors,
                              rp_ngram_spec *spec, rp_ngram_table **out, rp_error *err) {
    *out = NULL;
    read_constants(tensors->multipliers, spec->multipliers);
    read_constants(tensors->first_rows, spec->first_rows);
    read_constants(tensors->n_rows, spec->n_rows);
    RP_TRY(check_constants(spec, tensors->parts[tensors->n_parts - 1].end_row, err));
    *out = rp_alloc(1, sizeof **out);
    if (!*out) return rp_no_memory(err);
    (*out)->spec = spec;
    (*out)->tensors = tensors;
    const rp_status status = watch_parts(*out, checkpoint, err);
    if (status != RP_OK) rp_ngram_table_close(out);
    return status;
}

void rp_ngram_table_close(rp_ngram_table **table) {
    if (!*table) return;
    for (int32_t i = 0; i < (*table)->n_files; i++) close((*table)->files[i].fd);
    rp_free((*table)->files);
    rp_free(*table);
    *table = NULL;
}

/* Looking up. */

_Static_assert(RP_MAX_MODEL_SIZE <= 1 << 24, "a float holds each code exactly");

float rp_ngram_code(const rp_ngram_table *table, int32_t token) {
    return (float)((token < 0 ? table->spec->image_token : token) + 1);
}

/* An n-gram does not reach back past an end token, or past the start: from there on it takes the
 * end token for all earlier ones. */
static void find_rows(const rp_ngram_spec *spec, const float *codes, uint64_t *rows) {
    const float *own = codes + spec->longest - 1;
    uint64_t hash = (uint64_t)(*own - 1) * spec->multipliers[0];
    bool has_ended = false;
    for (int32_t back = 1, head = 0; back < spec->longest; back++) {
        const int32_t token = (int32_t)own[-back] - 1;
        has_ended |= token < 0 || token == spec->end_token;
        hash ^= (uint64_t)(has_ended ? spec->end_token : token) * spec->multipliers[back];
        for (; head < back * spec->heads_per_length; head++)
            rows[head] = spec->first_rows[head] + hash % spec->n_rows[head];
    }
}

/* The tensor that holds a row of the table, and the element at which it starts there. */
static const rp_tensor *find_tensor(const rp_ngram_table *table, uint64_t row, size_t *element) {
    const rp_table_part *parts = table->tensors->parts;
    int32_t low = 0, high = table->tensors->n_parts - 1;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (parts[middle].end_row <= row) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    *element = (row - (low > 0 ? parts[low - 1].end_row : 0)) * (size_t)table->spec->head_size;
    return parts[low].tensor;
}

/* Without `out`, it only has the system start reading the rows from the disk. */
static void read_rows(const rp_ngram_table *table, const float *codes, float *out) {
    const size_t size = (size_t)table->spec->head_size;
    uint64_t rows[RP_MAX_NGRAM_HEADS] = {0};
    find_rows(table->spec, codes, rows);
    for (int32_t head = 0; head < rp_ngram_heads(table->spec); head++) {
        size_t element;
        const rp_tensor *tensor = find_tensor(table, rows[head], &element);
        const rp_dtype_info *type = &rp_dtypes[tensor->dtype];
        if (out) {
            rp_tensor_read(tensor, element, size, out + head * size);
        } else {
            rp_map_prefetch((const char *)tensor->data + element / type->length * type->size,
                            size / type->length * type->size);
        }
    }
}

/* The disk gets all of a step's requests before the first is waited for. */
void rp_ngram_table_look_up(const rp_ngram_table *table, const rp_rows *recent, int32_t n_rows,
                            const rp_rows *out) {
    for (int32_t r = 0; r < n_rows; r++) read_rows(table, rp_row(recent, r), NULL);
    for (int32_t r = 0; r < n_rows; r++) read_rows(table, rp_row(recent, r), rp_row(out, r));
}

/* Watching. */

void rp_ngram_table_check(rp_ngram_table *table) {
    for (int32_t i = 0; i < table->n_files && !atomic_load(&table->has_changed); i++) {
        if (is_untouched(&table->files[i]) || atomic_exchange(&table->has_changed, true)) continue;
        rp_log(RP_LOG_ERROR, "%s was changed while in use; its model answers no more",
               table->files[i].file->path.text);
    }
}

/* Clients see the fault, so only the log has the path. */
const char *rp_ngram_table_fault(const rp_ngram_table *table) {
    if (!atomic_load(&table->has_changed)) return NULL;
    return "a file with the model's n-gram table was changed while in use; start again";
}
