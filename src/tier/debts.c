#include "tier/debts.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "tier/mark.h"

rp_status rp_debts_init(const char *folder, const rp_storage *store, rp_debts *out, rp_error *err) {
    *out = (rp_debts){0};
    if (!folder) return RP_OK;
    rp_hash hash;
    rp_digest place;
    char hex[RP_DIGEST_HEX_SIZE];
    rp_hash_begin(&hash);
    rp_hash_bytes(&hash, store->place, strlen(store->place));
    RP_TRY(rp_hash_end(&hash, &place, err));
    rp_digest_hex(&place, hex);
    RP_TRY(rp_path_join(&out->folder, folder, "flushes", err));
    return rp_path_join(&out->folder, out->folder.text, hex, err);
}

static rp_status find_path(const rp_debts *debts, const rp_digest *mark, rp_path *out,
                           rp_error *err) {
    if (!debts->folder.text[0]) return rp_fail(err, RP_NOT_FOUND, "there is no cache folder");
    const rp_stored_text name = rp_stored_spell(&(rp_stored){*mark, true, 0});
    return rp_path_join(out, debts->folder.text, name.text, err);
}

static void sync_and_close(int fd) {
    fsync(fd);
    close(fd);
}

static rp_status write_debt(const rp_debts *debts, const rp_debt *debt, rp_error *err) {
    rp_path path;
    RP_TRY(find_path(debts, &debt->mark, &path, err));
    RP_TRY(rp_make_folders(debts->folder.text, 0700, err));
    const int file = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0) return rp_fail_errno(err, "cannot write", path.text);
    if (debt->has_refused_generation) {
        uint8_t record[RP_MARK_SIZE];
        rp_mark_seal(&debt->mark, &debt->refused_generation, record);
        const ssize_t written = write(file, record, sizeof record);
        (void)written; /* a part of a record counts as none, and the debt stays */
    }
    sync_and_close(file);
    const int folder = open(debts->folder.text, O_RDONLY | O_CLOEXEC);
    if (folder >= 0) sync_and_close(folder);
    return RP_OK;
}

static rp_debt read_debt(const rp_debts *debts, const rp_digest *mark) {
    rp_debt debt = {.mark = *mark};
    rp_path path;
    if (find_path(debts, mark, &path, NULL) != RP_OK) return debt;
    const int file = open(path.text, O_RDONLY | O_CLOEXEC);
    if (file < 0) return debt;
    uint8_t record[RP_MARK_SIZE];
    debt.has_refused_generation =
        read(file, record, sizeof record) == sizeof record &&
        rp_mark_open(mark, record, sizeof record, &debt.refused_generation);
    close(file);
    return debt;
}

void rp_debts_add(const rp_debts *debts, const rp_debt *debt) {
    rp_error err;
    if (write_debt(debts, debt, &err) == RP_OK) return;
    rp_log(RP_LOG_WARNING, "%s, so a restart would forget an unfinished flush", err.message);
}

void rp_debts_remove(const rp_debts *debts, const rp_digest *mark) {
    rp_path path;
    if (find_path(debts, mark, &path, NULL) == RP_OK) unlink(path.text);
}

rp_status rp_debts_visit(const rp_debts *debts, rp_debt_visitor *visit, void *context,
                         rp_error *err) {
    if (!rp_is_folder(debts->folder.text)) return RP_OK;
    DIR *stream = opendir(debts->folder.text);
    if (!stream) return rp_fail_errno(err, "cannot list", debts->folder.text);
    rp_status status = RP_OK;
    for (const struct dirent *file; status == RP_OK && (file = readdir(stream));) {
        rp_stored item;
        if (!rp_stored_parse(file->d_name, &item)) continue;
        const rp_debt debt = read_debt(debts, &item.name);
        status = visit(context, &debt, err);
    }
    closedir(stream);
    return status;
}
