#include "cli/flags.h"

#include <string.h>

#include "base/alloc.h"
#include "base/encoding.h"
#include "cache/eviction.h"
#include "cli/openvino.h"
#include "engine/request.h"
#include "kernel/isa.h"
#include "tier/url.h"

/* `word` starts with one dash or two, and its first `size` bytes name a flag. */
static bool is_named(const rp_flag *flag, const char *word, size_t size) {
    if (word[1] != '-') return word[1] == flag->letter;
    for (size_t i = 0; i < RP_COUNT(flag->aliases) && flag->aliases[i]; i++) {
        if (rp_flag_spells(word + 2, size - 2, flag->aliases[i], false)) return true;
    }
    return rp_flag_spells(word + 2, size - 2, flag->name, false);
}

static const rp_flag *find_flag(const char *word, size_t size, unsigned commands) {
    for (const rp_flag_group *group = rp_flag_groups; group->title; group++) {
        for (const rp_flag *flag = group->flags; flag->name; flag++) {
            if ((flag->commands & commands) && is_named(flag, word, size)) return flag;
        }
    }
    return NULL;
}

static rp_status apply_presets(unsigned commands, rp_options *options, rp_error *err) {
    for (const rp_flag_group *group = rp_flag_groups; group->title; group++) {
        for (const rp_flag *flag = group->flags; flag->name; flag++) {
            if (!flag->preset || !(flag->commands & commands)) continue;
            RP_TRY(rp_flag_set(flag, flag->preset, options, err));
        }
    }
    return RP_OK;
}

/* --cache-reuse sets --reuse too, at its own place among the flags, so that the last one wins. */
static void apply_least_run(rp_options *options) {
    if (options->least_run > 0) {
        options->reuse = RP_REUSE_SHIFT;
    } else if (options->reuse == RP_REUSE_SHIFT) {
        options->reuse = RP_REUSE_EXACT;
    }
}

/* Takes the flag at words[*at], and its value: `--name value`, `--name=value`, `-n value` or
 * `-nvalue`. A message about the flag itself leaves the value out, since it may be a key. */
static rp_status take_flag(int n_words, const char *const *words, int *at, rp_options *options,
                           rp_error *err) {
    const char *word = words[*at];
    const int size = word[1] == '-' ? (int)strcspn(word, "=") : 2;
    const char *value = word[size] ? word + size + (word[size] == '=') : NULL;
    const rp_flag *flag = find_flag(word, (size_t)size, 1U << options->command);
    if (!flag && find_flag(word, (size_t)size, ~0U)) {
        return rp_fail(err, RP_INVALID, "%.*s is not a flag of `%s`", size, word,
                       rp_commands[options->command].name);
    }
    if (!flag) return rp_fail(err, RP_INVALID, "unknown flag %.*s", size, word);

    if (flag->kind == RP_FLAG_SWITCH) {
        if (value) return rp_fail(err, RP_INVALID, "%.*s takes no value", size, word);
        value = "";
    } else if (!value) {
        /* Otherwise `--api-key $UNSET --port 1` would make "--port" a key. */
        const char *next = *at + 1 < n_words ? words[*at + 1] : NULL;
        if (!next || (strncmp(next, "--", 2) == 0 && find_flag(next, strcspn(next, "="), ~0U))) {
            return rp_fail(err, RP_INVALID, "%.*s needs a value", size, word);
        }
        value = words[++*at];
    }
    const rp_status status = rp_flag_set(flag, value, options, err);
    if (flag->offset == offsetof(rp_options, least_run)) apply_least_run(options);
    return rp_error_context(err, status, "%.*s", size, word);
}

/* How many of the words spell the name, which may have two; or 0. */
static int match_command(const char *name, int n_words, const char *const *words) {
    const size_t size = strcspn(name, " ");
    if (strlen(words[0]) != size || strncmp(words[0], name, size) != 0) return 0;
    if (!name[size]) return 1;
    return n_words > 1 && rp_flag_spells(words[1], strlen(words[1]), name + size + 1, false) ? 2
                                                                                             : 0;
}

/* Returns how many words name the command: 0 if they name none. */
static int find_command(int n_words, const char *const *words, rp_command *out) {
    int most = 0;
    for (rp_command command = 0; command < RP_COMMAND_COUNT; command++) {
        const int count = match_command(rp_commands[command].name, n_words, words);
        if (count <= most) continue;
        most = count;
        *out = command;
    }
    return most;
}

static rp_status take_command(int n_words, const char *const *words, int *n_taken,
                              rp_options *options, rp_error *err) {
    *n_taken = find_command(n_words, words, &options->command);
    return *n_taken ? RP_OK : rp_fail(err, RP_INVALID, "unknown command '%s'", words[0]);
}

/* A word that is no flag is named by its place, since it may be a key whose flag was forgotten. */
static rp_status refuse_word(int n_words, const char *const *words, int at, int first,
                             rp_command command, rp_error *err) {
    rp_command late;
    if (first == 0 && find_command(n_words - at, words + at, &late)) {
        return rp_fail(err, RP_INVALID, "a command must come before %.*s",
                       (int)strcspn(words[0], "="), words[0]);
    }
    const char *advice = "name a model with -m";
    if (command == RP_COMMAND_BENCH) {
        advice = "name a model with -m, and put long-context right after bench";
    } else if (command == RP_COMMAND_CACHE || command == RP_COMMAND_CACHE_CLEAR) {
        advice = "`cache` lists, `cache clear` removes, and --only narrows either";
    } else if (command == RP_COMMAND_DEVICES) {
        advice = "it lists them all";
    }
    return rp_fail(err, RP_INVALID, "`%s` takes only flags, and argument %d is not one; %s",
                   rp_commands[command].name, at + 1 - first, advice);
}

static rp_status check_encoding(const char *encoding, rp_error *err) {
    rp_buffer nothing = {0};
    const rp_status status = rp_text_decode("", 0, encoding, &nothing, err);
    rp_buffer_free(&nothing);
    return status == RP_UNSUPPORTED ? rp_error_context(err, RP_INVALID, "--encoding") : status;
}

/* What no single flag's row can say. */
static rp_status check_together(rp_options *options, rp_error *err) {
    if (options->isa == RP_ISA_COUNT) options->isa = (int32_t)rp_isa_best();
    if (!rp_isa_present((rp_isa)options->isa)) {
        return rp_fail(err, RP_INVALID, "--isa: this CPU cannot run %s; its best is %s",
                       rp_isa_name((rp_isa)options->isa), rp_isa_name(rp_isa_best()));
    }
    if (options->command == RP_COMMAND_EVAL && options->edits.count == 0) {
        for (const rp_flag_choice *edit = rp_edit_choices; edit->name; edit++) {
            options->edits.items[options->edits.count++] = edit->value;
        }
    }
    if (options->encoding) RP_TRY(check_encoding(options->encoding, err));
    if (options->cache_folder_bytes && !options->cache_folder) {
        return rp_fail(err, RP_INVALID, "--cache-dir-size bounds a folder; add --cache-dir");
    }
    if (options->cache_password_path && !options->cache_url) {
        return rp_fail(err, RP_INVALID, "--cache-password-file is for a server; add --cache-url");
    }
    if (options->cache_url) {
        rp_valkey_address address;
        if (rp_valkey_url_parse(options->cache_url, NULL, &address, err) != RP_OK) {
            return rp_error_context(err, RP_INVALID, "--cache-url");
        }
    }
    if (options->no_local && options->urls.count == 0) {
        return rp_fail(err, RP_INVALID, "--no-local leaves nothing to measure; add a --url");
    }
    if (options->no_local && (options->limits || options->profile)) {
        return rp_fail(err, RP_INVALID, "--%s is about the local engine; drop --no-local",
                       options->limits ? "limits" : "profile");
    }
    if (options->device.kind != RP_DEVICE_CPU && (options->limits || options->profile)) {
        return rp_fail(err, RP_INVALID, "--%s measures the CPU; drop --device",
                       options->limits ? "limits" : "profile");
    }
    if (options->dataset_path && options->depths.count > 1) {
        return rp_fail(err, RP_INVALID, "--write-dataset takes one size in --context-tokens");
    }
    const rp_status status = rp_eviction_check(options->kv_budget, err);
    return rp_error_context(err, status, "--kv-budget");
}

rp_status rp_options_parse(int n_words, const char *const *words, rp_options *out, rp_error *err) {
    *out = (rp_options){.command = RP_COMMAND_COUNT, .max_tokens = -1, .top_k = -1};
    if (n_words <= 0) return rp_fail(err, RP_INVALID, "a command is needed");
    out->version = strcmp(words[0], "--version") == 0;
    out->help = strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 ||
                strcmp(words[0], "help") == 0;
    int first = 0;
    if (out->help && n_words > 1) return take_command(n_words - 1, words + 1, &first, out, err);
    if (out->help || out->version) return RP_OK;
    if (words[0][0] == '-') {
        out->command = rp_openvino_command(n_words, words);
    } else {
        RP_TRY(take_command(n_words, words, &first, out, err));
    }
    RP_TRY(apply_presets(~0U, out, err));
    RP_TRY(apply_presets(1U << out->command, out, err)); /* rows may share a member */
    out->prune = out->command == RP_COMMAND_CHAT;

    bool flags_ended = false;
    for (int at = first; at < n_words; at++) {
        const char *word = words[at];
        bool skipped = false;
        if (!flags_ended)
            RP_TRY(rp_openvino_skip_flag(out->command, n_words, words, &at, &skipped, err));
        if (skipped) continue;
        if (!flags_ended && strcmp(word, "--") == 0) {
            flags_ended = true;
            out->is_literal = out->arguments.count == 0;
        } else if (!flags_ended && word[0] == '-' && word[1]) {
            RP_TRY(take_flag(n_words, words, &at, out, err));
            if (out->help || out->version) return RP_OK;
        } else if (rp_commands[out->command].arguments) {
            RP_TRY(rp_texts_push(&out->arguments, word, err));
        } else {
            return refuse_word(n_words, words, at, first, out->command, err);
        }
    }
    return check_together(out, err);
}

void rp_options_free(rp_options *options) {
    rp_free(options->arguments.items);
    for (const rp_flag_group *group = rp_flag_groups; group->title; group++) {
        for (const rp_flag *flag = group->flags; flag->name; flag++) {
            if (flag->kind != RP_FLAG_TEXTS) continue;
            rp_texts *texts = (void *)((char *)options + flag->offset);
            rp_free(texts->items);
            *texts = (rp_texts){0}; /* rows may share a member */
        }
    }
    *options = (rp_options){0};
}
