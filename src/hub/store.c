#include "hub/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/json.h"
#include "terminal/terminal.h"

bool rp_is_hex(const char *text, size_t digits) {
    return strspn(text, "0123456789abcdef") == digits && text[digits] == '\0';
}

rp_status rp_hub_store_write_failed(const char *path, rp_error *err) {
    const bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    return rp_fail(err, RP_IO, "cannot write %.300s: %s; %sset HF_HUB_CACHE to another folder",
                   path, strerror(errno), full ? "free some space and try again, or " : "");
}

static rp_status make_folder(const char *path, rp_error *err) {
    rp_error cause;
    if (rp_make_folders(path, 0777, &cause) == RP_OK) return RP_OK;
    return rp_fail(err, RP_IO, "%.400s; set HF_HUB_CACHE to another folder", cause.message);
}

static rp_status make_parent(rp_path path, rp_error *err) {
    *strrchr(path.text, '/') = '\0';
    return make_folder(path.text, err);
}

static rp_status join(rp_path *out, const char *folder, const char *inner, const char *name,
                      rp_error *err) {
    RP_TRY(rp_path_join(out, folder, inner, err));
    return rp_path_join(out, out->text, name, err);
}

rp_status rp_hub_store_init(rp_hub_store *store, const char *cache, const char *repository,
                            rp_error *err) {
    const int owner = (int)strcspn(repository, "/");
    char name[256];
    snprintf(name, sizeof name, "models--%.*s--%s", owner, repository, repository + owner + 1);
    store->commit[0] = store->snapshot.text[0] = '\0';
    RP_TRY(rp_path_join(&store->root, cache, name, err));
    RP_TRY(rp_path_join(&store->blobs, store->root.text, "blobs", err));
    return join(&store->locks, cache, ".locks", name, err);
}

rp_status rp_hub_store_select(rp_hub_store *store, const char *commit, rp_error *err) {
    snprintf(store->commit, sizeof store->commit, "%s", commit);
    return join(&store->snapshot, store->root.text, "snapshots", commit, err);
}

static bool read_main(const rp_hub_store *store, char commit[RP_COMMIT_DIGITS + 1]) {
    rp_path path;
    rp_map file;
    if (join(&path, store->root.text, "refs", "main", NULL) != RP_OK ||
        rp_map_open(path.text, &file, NULL) != RP_OK) {
        return false;
    }
    memset(commit, 0, RP_COMMIT_DIGITS + 1);
    if (file.size >= RP_COMMIT_DIGITS) memcpy(commit, file.data, RP_COMMIT_DIGITS);
    rp_map_close(&file);
    return rp_is_hex(commit, RP_COMMIT_DIGITS);
}

bool rp_hub_store_select_main(rp_hub_store *store) {
    char commit[RP_COMMIT_DIGITS + 1];
    return read_main(store, commit) && rp_hub_store_select(store, commit, NULL) == RP_OK;
}

static rp_hub_presence find_in_tree(const rp_hub_store *store, const char *file) {
    char name[64];
    snprintf(name, sizeof name, "trees/%s.json", store->commit);
    rp_json *tree;
    if (rp_json_load(store->root.text, name, &tree, NULL) == RP_NO_MEMORY) return RP_HUB_PENDING;
    const rp_json *files = rp_json_get(tree, "files");
    rp_hub_presence presence = RP_HUB_UNKNOWN;
    if (rp_json_type_of(files) == RP_JSON_OBJECT) {
        presence = rp_json_get(files, file) ? RP_HUB_PENDING : RP_HUB_ABSENT;
    }
    rp_json_free(&tree);
    return presence;
}

rp_hub_presence rp_hub_store_find(const rp_hub_store *store, const char *file) {
    rp_path path;
    struct stat info;
    if (rp_path_join(&path, store->snapshot.text, file, NULL) != RP_OK) return RP_HUB_UNKNOWN;
    if (rp_is_file(path.text)) return RP_HUB_PRESENT;
    if (lstat(path.text, &info) == 0) return RP_HUB_PENDING; /* its blob was deleted */
    if (join(&path, store->root.text, ".no_exist", store->commit, NULL) == RP_OK &&
        rp_path_join(&path, path.text, file, NULL) == RP_OK && rp_is_file(path.text)) {
        return RP_HUB_ABSENT;
    }
    return find_in_tree(store, file);
}

/* Among the blobs, because huggingface_hub takes any file elsewhere for part of the model. */
static rp_status temporary_path(const rp_hub_store *store, rp_path *out, rp_error *err) {
    char name[32];
    snprintf(name, sizeof name, "%016" PRIx64 ".incomplete", rp_random());
    RP_TRY(make_folder(store->blobs.text, err));
    return rp_path_join(out, store->blobs.text, name, err);
}

static rp_status write_file(const rp_hub_store *store, const char *folder, const char *name,
                            const char *text, rp_error *err) {
    rp_path path, temporary;
    RP_TRY(rp_path_join(&path, folder, name, err));
    RP_TRY(make_parent(path, err));
    RP_TRY(temporary_path(store, &temporary, err));
    FILE *file = fopen(temporary.text, "wxe");
    if (!file) return rp_hub_store_write_failed(path.text, err);
    const bool written = fputs(text, file) != EOF;
    if (fclose(file) == 0 && written && rename(temporary.text, path.text) == 0) return RP_OK;
    const rp_status status = rp_hub_store_write_failed(path.text, err);
    unlink(temporary.text);
    return status;
}

rp_status rp_hub_store_mark_absent(const rp_hub_store *store, const char *file, rp_error *err) {
    if (rp_hub_store_find(store, file) == RP_HUB_ABSENT) return RP_OK;
    rp_path folder;
    RP_TRY(join(&folder, store->root.text, ".no_exist", store->commit, err));
    return write_file(store, folder.text, file, "", err);
}

rp_status rp_hub_store_publish(const rp_hub_store *store, rp_error *err) {
    char commit[RP_COMMIT_DIGITS + 1];
    if (read_main(store, commit) && strcmp(commit, store->commit) == 0) return RP_OK;
    rp_path folder;
    RP_TRY(rp_path_join(&folder, store->root.text, "refs", err));
    return write_file(store, folder.text, "main", store->commit, err);
}

rp_status rp_hub_store_link(const rp_hub_store *store, const char *file, const char *blob,
                            rp_error *err) {
    rp_path path, target, source;
    RP_TRY(rp_path_join(&path, store->snapshot.text, file, err));
    RP_TRY(rp_path_join(&target, "../../blobs", blob, err));
    for (const char *slash = strchr(file, '/'); slash; slash = strchr(slash + 1, '/')) {
        const rp_path nearer = target;
        RP_TRY(rp_path_join(&target, "..", nearer.text, err));
    }
    RP_TRY(make_parent(path, err));
    RP_TRY(temporary_path(store, &source, err));
    const bool linked = symlink(target.text, source.text) == 0;
    if (!linked) {
        if (errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS) {
            return rp_hub_store_write_failed(path.text, err);
        }
        /* The file system has no links, so the snapshot holds the blob itself. */
        RP_TRY(rp_path_join(&source, store->blobs.text, blob, err));
    }
    if (rename(source.text, path.text) == 0) return RP_OK;
    const rp_status status = rp_hub_store_write_failed(path.text, err);
    if (linked) unlink(source.text);
    return status;
}

/* A file system without locks is let through: the hash still catches a clash. */
static void wait_for_lock(int descriptor, const char *file) {
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
    rp_terminal_note("waiting for another process that is downloading %s", file);
    while (flock(descriptor, LOCK_EX) != 0 && errno == EINTR) {
    }
}

rp_status rp_hub_store_lock(const rp_hub_store *store, const char *blob, const char *file,
                            int *descriptor, rp_error *err) {
    char name[128];
    rp_path path;
    snprintf(name, sizeof name, "%s.lock", blob);
    RP_TRY(rp_path_join(&path, store->locks.text, name, err));
    RP_TRY(make_folder(store->blobs.text, err));
    RP_TRY(make_folder(store->locks.text, err));
    for (;;) {
        *descriptor = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (*descriptor < 0) return rp_hub_store_write_failed(path.text, err);
        wait_for_lock(*descriptor, file);
        /* Python's filelock may delete the file as it lets go, and then we hold nothing. */
        struct stat held, named;
        if (fstat(*descriptor, &held) != 0) return RP_OK;
        if (stat(path.text, &named) == 0 && named.st_ino == held.st_ino) return RP_OK;
        close(*descriptor);
    }
}
