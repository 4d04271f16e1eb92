#include "backend/opencl/saved.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "backend/device.h"
#include "base/file.h"

enum { PROGRAM_VERSION = 1 };

typedef struct {
    char magic[8];
    uint64_t version;
    rp_digest checksum;
} header;

static bool make_header(const rp_digest *key, const void *bytes, size_t size, header *out) {
    *out = (header){.magic = {'r', 'e', 'p', 'r', 'i', 's', 'e', 'k'}, .version = PROGRAM_VERSION};
    rp_hash hash;
    rp_hash_begin(&hash);
    rp_hash_bytes(&hash, key, sizeof *key);
    rp_hash_bytes(&hash, bytes, size);
    return rp_hash_end(&hash, &out->checksum, NULL) == RP_OK;
}

static bool find_path(const char *folder, const rp_digest *key, rp_path *out) {
    char hex[RP_DIGEST_HEX_SIZE], name[64];
    rp_digest_hex(key, hex);
    snprintf(name, sizeof name, "%.32s-" RP_PROGRAM_FORMAT "." RP_PROGRAM_ENDING, hex);
    return folder && rp_path_join(out, folder, name, NULL) == RP_OK;
}

bool rp_cl_recall_program(const char *folder, const rp_digest *key, rp_buffer *out) {
    rp_path path;
    rp_map file;
    header wanted;
    if (!find_path(folder, key, &path) || rp_map_open(path.text, &file, NULL) != RP_OK)
        return false;
    const bool is_whole =
        file.size > sizeof wanted &&
        make_header(key, file.data + sizeof wanted, file.size - sizeof wanted, &wanted) &&
        memcmp(file.data, &wanted, sizeof wanted) == 0;
    if (is_whole) rp_buffer_append(out, file.data + sizeof wanted, file.size - sizeof wanted);
    rp_map_close(&file);
    return is_whole && !out->failed;
}

/* A new file takes the old one's place, which another process may have mapped. One that is cut
 * short fails its checksum, and is replaced in turn. */
void rp_cl_save_program(const char *folder, const rp_digest *key, const void *bytes, size_t size) {
    rp_path path;
    header head;
    if (!find_path(folder, key, &path) || !make_header(key, bytes, size, &head) ||
        rp_make_folders(folder, 0700, NULL) != RP_OK) {
        return;
    }
    unlink(path.text);
    const int fd = open(path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) return;
    if (write(fd, &head, sizeof head) != sizeof head || write(fd, bytes, size) != (ssize_t)size)
        unlink(path.text);
    close(fd);
}
