/* cli/cache.c: `reprise cache` and `reprise cache clear`. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/storage.h"
#include "hub/environment.h"
#include "model/pack_folder.h"
#include "terminal/terminal.h"

static const char *const REMARKS[] = {
    [RP_PACK_CURRENT] = "",
    [RP_PACK_BEING_MADE] = " (being made)",
    [RP_PACK_UNFINISHED] = " (stale: unfinished)",
    [RP_PACK_OTHER_VERSION] = " (stale: from another version of reprise)",
    [RP_PACK_MODEL_GONE] = " (stale: the model is gone)",
    [RP_PACK_MODEL_CHANGED] = " (stale: the model has changed)",
};

typedef struct {
    bool clears, only_stale;
    uint64_t bytes;
} tally;

static void print_total(const char *what, const char *place, uint64_t bytes, bool cleared) {
    printf("%s in ", what);
    rp_terminal_write(stdout, place, strlen(place));
    printf(": %s%s\n", rp_format_size(bytes).text, cleared ? " removed" : "");
}

static void visit_pack(void *context, const rp_pack_entry *entry, bool *remove) {
    tally *t = context;
    if (t->only_stale && entry->state <= RP_PACK_BEING_MADE) return;
    *remove = t->clears;
    if (!t->clears || entry->state != RP_PACK_BEING_MADE) t->bytes += entry->bytes;
    const char *source = entry->source.text[0] ? entry->source.text : entry->name;
    printf("%10s  %-4s  ", rp_format_size(entry->bytes).text, entry->format);
    rp_terminal_write(stdout, source, strlen(source));
    puts(REMARKS[entry->state]);
}

static rp_status survey_packs(bool clears, bool only_stale, rp_error *err) {
    rp_path folder;
    if (!rp_find_pack_folder(&folder)) return RP_OK;
    tally t = {clears, only_stale, 0};
    RP_TRY(rp_pack_folder_visit(folder.text, visit_pack, &t, err));
    print_total(only_stale ? "Stale weights" : "Packed weights", folder.text, t.bytes, clears);
    return RP_OK;
}

static rp_status survey_pages(rp_storage *storage, bool clears, rp_error *err) {
    if (!storage) return RP_OK;
    rp_holdings found;
    RP_TRY(storage->kind->survey(storage, clears, &found, err));
    char what[48];
    snprintf(what, sizeof what, "%" PRIu64 " page%s", found.n_pages, found.n_pages == 1 ? "" : "s");
    print_total(what, storage->place, found.bytes, clears);
    return RP_OK;
}

/* Opening it would make it, and so hide a mistyped name. */
static rp_status check_folder(const char *name, rp_error *err) {
    rp_path path;
    RP_TRY(rp_hub_expand_path(name, &path, err));
    if (rp_is_folder(path.text)) return RP_OK;
    return rp_fail(err, RP_NOT_FOUND, "--cache-dir: there is no folder %.400s", name);
}

rp_exit rp_command_cache(const rp_options *options, rp_error *err) {
    const bool clears = options->command == RP_COMMAND_CACHE_CLEAR;
    const bool has_pages = options->only == RP_ONLY_ALL || options->only == RP_ONLY_PAGES;
    if (options->only == RP_ONLY_PAGES && !options->cache_folder && !options->cache_url) {
        rp_error_set(err, "say where the pages are, with --cache-dir or --cache-url");
        return RP_EXIT_USAGE;
    }
    signal(SIGPIPE, SIG_IGN);
    rp_storage *disk = NULL, *valkey = NULL;
    rp_status status = options->cache_folder ? check_folder(options->cache_folder, err) : RP_OK;
    if (status == RP_OK) status = rp_open_cache_dir(options, &disk, err);
    if (status == RP_OK) status = rp_open_cache_url(options, &valkey, err);
    if (status == RP_OK && has_pages) status = survey_pages(valkey, clears, err);
    if (status == RP_OK && has_pages) status = survey_pages(disk, clears, err);
    if (status == RP_OK && options->only != RP_ONLY_PAGES) {
        status = survey_packs(clears, options->only == RP_ONLY_STALE, err);
    }
    rp_storage_free(&disk);
    rp_storage_free(&valkey);
    return rp_exit_for(status);
}
