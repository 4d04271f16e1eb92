#include "model/in_place.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"

#if defined(__APPLE__)
#define st_mtim st_mtimespec
#endif

typedef struct rp_watched_file {
    const rp_checkpoint_file *file;
    int fd;
} watched_file;

/* A new name or mode leaves the time of modification alone. */
static bool is_untouched(const watched_file *watched) {
    const struct stat *then = &watched->file->status;
    struct stat now;
    return fstat(watched->fd, &now) == 0 && then->st_ino == now.st_ino &&
           then->st_size == now.st_size && then->st_mtim.tv_sec == now.st_mtim.tv_sec &&
           then->st_mtim.tv_nsec == now.st_mtim.tv_nsec;
}

static rp_status watch(rp_in_place_files *f, const rp_checkpoint_file *file, rp_error *err) {
    for (size_t i = 0; i < f->count; i++) {
        if (f->files[i].file == file) return RP_OK;
    }
    if (!rp_grow(&f->files, &f->capacity, f->count + 1, sizeof *f->files)) return rp_no_memory(err);
    const int fd = open(file->path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return rp_fail_errno(err, "cannot open", file->path.text);
    f->files[f->count++] = (watched_file){file, fd};
    if (is_untouched(&f->files[f->count - 1])) return RP_OK;
    return rp_fail(err, RP_IO, "%.300s changed while it was being read; start again",
                   file->path.text);
}

rp_status rp_in_place_open(const rp_checkpoint *checkpoint, const rp_binding *binding,
                           rp_in_place_files *files, rp_error *err) {
    for (size_t i = 0; i < binding->n_sections; i++) {
        if (binding->sections[i].kind != RP_SECTION_DIGEST) continue;
        const rp_tensor *tensor = binding->sections[i].sources[0].tensor;
        RP_TRY(watch(files, rp_checkpoint_file_of(checkpoint, tensor), err));
        rp_map_expect_scattered_reads(tensor->data, tensor->size);
    }
    return RP_OK;
}

void rp_in_place_close(rp_in_place_files *files) {
    for (size_t i = 0; i < files->count; i++) close(files->files[i].fd);
    rp_free(files->files);
}

void rp_in_place_prefetch(const rp_tensor *tensor, size_t first, size_t count) {
    const rp_dtype_info *type = &rp_dtypes[tensor->dtype];
    rp_map_prefetch((const char *)tensor->data + first / type->length * type->size,
                    count / type->length * type->size);
}

void rp_in_place_check(rp_in_place_files *f) {
    for (size_t i = 0; i < f->count && !atomic_load(&f->has_changed); i++) {
        if (is_untouched(&f->files[i]) || atomic_exchange(&f->has_changed, true)) continue;
        rp_log(RP_LOG_ERROR, "%s was changed while in use; its model answers no more",
               f->files[i].file->path.text);
    }
}

/* Clients see the fault, so only the log has the path. */
const char *rp_in_place_fault(const rp_in_place_files *files) {
    if (!atomic_load(&files->has_changed)) return NULL;
    return "a file with one of the model's embedding tables was changed while in use; start again";
}
