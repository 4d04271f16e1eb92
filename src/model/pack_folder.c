#include "model/pack_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend/device.h"
#include "model/pack.h"

enum { DIGITS = 32 };

/* A device's compiled kernels count as a pack that has no note. `format` ends at a dot or a NUL. */
static const char *ending(const char *format, int file) {
    const size_t size = strlen(RP_PROGRAM_FORMAT);
    const bool is_program =
        strcspn(format, ".") == size && memcmp(format, RP_PROGRAM_FORMAT, size) == 0;
    return is_program && file == RP_PACK_WHOLE ? RP_PROGRAM_ENDING : rp_pack_endings[file];
}

/* The length of the name before its ending, or 0 if the file is not one of a pack's. */
static size_t stem_length(const char *name) {
    if (strspn(name, "0123456789abcdef") != DIGITS || name[DIGITS] != '-') return 0;
    const size_t format = strspn(name + DIGITS + 1, "abcdefghijklmnopqrstuvwxyz0123456789");
    const char *dot = name + DIGITS + 1 + format;
    for (int i = 0; format > 0 && format < 16 && *dot == '.' && i < RP_PACK_FILES; i++) {
        if (strcmp(dot + 1, ending(name + DIGITS + 1, i)) == 0) return (size_t)(dot - name);
    }
    return 0;
}

static int is_packs(const struct dirent *file) {
    return stem_length(file->d_name) > 0;
}

static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static rp_pack_state judge(int lock, const struct stat *pack, rp_path *source) {
    char note[sizeof *source + RP_PACK_NOTE_START] = "", ours[RP_PACK_NOTE_START];
    if (lock >= 0 && read(lock, note, sizeof note - 1) < 0) note[0] = '\0';
    const char *path = strchr(note, '/');
    snprintf(source->text, sizeof source->text, "%.4095s", path ? path : "");
    if (!pack) return RP_PACK_UNFINISHED;
    if (!path) return RP_PACK_CURRENT;
    rp_pack_note_start(ours);
    struct stat model;
    if (strncmp(note, ours, strlen(ours)) != 0) return RP_PACK_OTHER_VERSION;
    if (stat(path, &model) != 0) return errno == ENOENT ? RP_PACK_MODEL_GONE : RP_PACK_CURRENT;
    return model.st_ctime > pack->st_mtime ? RP_PACK_MODEL_CHANGED : RP_PACK_CURRENT;
}

static rp_status visit_entry(const char *folder, rp_pack_entry *entry, rp_pack_visitor *visit,
                             void *context, rp_error *err) {
    rp_path paths[RP_PACK_FILES];
    struct stat files[RP_PACK_FILES];
    bool exists[RP_PACK_FILES], any = false;
    for (int i = 0; i < RP_PACK_FILES; i++) {
        char name[sizeof entry->name + 16];
        snprintf(name, sizeof name, "%s.%.8s", entry->name, ending(entry->format, i));
        RP_TRY(rp_path_join(&paths[i], folder, name, err));
        exists[i] = lstat(paths[i].text, &files[i]) == 0 && S_ISREG(files[i].st_mode);
        any |= exists[i];
        if (exists[i] && i != RP_PACK_LOCK) entry->bytes += (uint64_t)files[i].st_size;
    }
    if (!any) return RP_OK;
    const int lock = exists[RP_PACK_LOCK] ? open(paths[RP_PACK_LOCK].text, O_RDWR | O_CLOEXEC) : -1;
    entry->state =
        judge(lock, exists[RP_PACK_WHOLE] ? &files[RP_PACK_WHOLE] : NULL, &entry->source);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) != 0) entry->state = RP_PACK_BEING_MADE;

    bool remove = false;
    visit(context, entry, &remove);
    rp_status status = RP_OK;
    for (int i = 0; remove && entry->state != RP_PACK_BEING_MADE && i < RP_PACK_FILES; i++) {
        if (exists[i] && unlink(paths[i].text) != 0 && errno != ENOENT) {
            status = rp_fail_errno(err, "cannot remove", paths[i].text);
        }
    }
    if (lock >= 0) close(lock);
    return status;
}

rp_status rp_pack_folder_visit(const char *folder, rp_pack_visitor *visit, void *context,
                               rp_error *err) {
    struct dirent **files;
    const int count = scandir(folder, &files, is_packs, by_name);
    if (count < 0) return errno == ENOENT ? RP_OK : rp_fail_errno(err, "cannot list", folder);
    rp_status status = RP_OK;
    for (int i = 0; i < count && status == RP_OK; i++) {
        const size_t length = stem_length(files[i]->d_name);
        if (i > 0 && strncmp(files[i - 1]->d_name, files[i]->d_name, length + 1) == 0) continue;
        rp_pack_entry entry = {.format = entry.name + DIGITS + 1};
        memcpy(entry.name, files[i]->d_name, length);
        status = visit_entry(folder, &entry, visit, context, err);
    }
    for (int i = 0; i < count; i++) free(files[i]);
    free(files);
    return status;
}
