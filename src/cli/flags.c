#include "cli/flags.h"

#include <string.h>

#include "base/alloc.h"
#include "cache/trim.h"
#include "engine/request.h"
#include "kernel/isa.h"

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

static rp_status apply_presets(rp_options *options, rp_error *err) {
    for (const rp_flag_group *group = rp_flag_groups; group->title; group++) {
        for (const rp_flag *flag = group->flags; flag->name; flag++) {
            if (flag->preset) RP_TRY(rp_flag_set(flag, flag->preset, options, err));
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

static rp_status take_command(const char *word, rp_options *options, rp_error *err) {
    for (int i = 0; i < RP_COMMAND_COUNT; i++) {
        if (strcmp(word, rp_commands[i].name) != 0) continue;
        options->command = (rp_command)i;
        return RP_OK;
    }
    if (word[0] == '-') {
        return rp_fail(err, RP_INVALID, "a command must come before %.*s", (int)strcspn(word, "="),
                       word);
    }
    return rp_fail(err, RP_INVALID, "unknown command '%s'", word);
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
    if (options->no_local && options->urls.count == 0) {
        return rp_fail(err, RP_INVALID, "--no-local leaves nothing to measure; add a --url");
    }
    const rp_status status = rp_trim_check(options->kv_budget, err);
    return rp_error_context(err, status, "--kv-budget");
}

rp_status rp_options_parse(int n_words, const char *const *words, rp_options *out, rp_error *err) {
    *out = (rp_options){.command = RP_COMMAND_COUNT, .max_tokens = -1, .top_k = -1};
    if (n_words <= 0) return rp_fail(err, RP_INVALID, "a command is needed");
    out->version = strcmp(words[0], "--version") == 0;
    out->help = strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 ||
                strcmp(words[0], "help") == 0;
    if (out->help && n_words > 1) return take_command(words[1], out, err);
    if (out->help || out->version) return RP_OK;
    RP_TRY(take_command(words[0], out, err));
    RP_TRY(apply_presets(out, err));
    out->prune = out->command == RP_COMMAND_CHAT;

    bool flags_ended = false;
    for (int at = 1; at < n_words; at++) {
        const char *word = words[at];
        if (!flags_ended && strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if (!flags_ended && word[0] == '-' && word[1]) {
            RP_TRY(take_flag(n_words, words, &at, out, err));
            if (out->help || out->version) return RP_OK;
        } else if (rp_commands[out->command].arguments) {
            RP_TRY(rp_texts_push(&out->arguments, word, err));
        } else { /* by its place, since it may be a key whose flag was forgotten */
            return rp_fail(
                err, RP_INVALID,
                "`%s` takes only flags, and argument %d is not one; name a model with -m", words[0],
                at);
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
