#include "cli/openvino.h"

#include <string.h>

#include "base/log.h"
#include "cli/flags.h"

#define ONE_MODEL "reprise serves the one model that --source_model names"
#define NO_PARSER "the format is found in the chat template"

typedef struct {
    const char *name;
    enum { SWITCH, VALUE, REFUSED } kind;
    const char *reason;
} foreign_flag;

/* Flags of the server or of its export script. docs/serving.md names each; a test checks that. */
static const foreign_flag foreign_flags[] = {
    {"cache_interval_multiplier", VALUE, "a cache hit can end at any token"},
    {"config_file_path", VALUE, ONE_MODEL},
    {"disable_dynamic_split_fuse", SWITCH, "prompts are always computed in chunks"},
    {"dynamic_split_fuse", VALUE, "prompts are always computed in chunks"},
    {"file_system_poll_wait_seconds", VALUE, "the model is read once"},
    {"log_level", VALUE, "the log has one line for each request"},
    {"max_prompt_len", VALUE, "--ctx-size bounds a sequence"},
    {"metrics_enable", SWITCH, "/metrics is always served"},
    {"overwrite_models", SWITCH, "`pull` always fetches the newest revision"},
    {"pipeline_type", VALUE, "requests are always batched continuously"},
    {"prompt_lookup_decoding", SWITCH, "prompt lookup is on by default"},
    {"reasoning_parser", VALUE, NO_PARSER},
    {"rest_workers", VALUE, "--max_num_seqs bounds the requests that run at once"},
    {"tool_parser", VALUE, NO_PARSER},
    {"config_path", REFUSED, ONE_MODEL},
    {"plugin_config", REFUSED, "use --kv_cache_precision and --threads"},
};

static bool is_pull_flag(const char *word) {
    return strcmp(word, "--pull") == 0;
}

rp_command rp_openvino_command(int n_words, const char *const *words) {
    for (int i = 0; i < n_words; i++) {
        if (is_pull_flag(words[i])) return RP_COMMAND_PULL;
    }
    return RP_COMMAND_SERVE;
}

static const foreign_flag *find_flag(const char *word) {
    if (strncmp(word, "--", 2) != 0) return NULL;
    for (size_t i = 0; i < RP_COUNT(foreign_flags); i++) {
        const foreign_flag *flag = &foreign_flags[i];
        if (rp_flag_spells(word + 2, strcspn(word + 2, "="), flag->name, false)) return flag;
    }
    return NULL;
}

rp_status rp_openvino_skip_flag(rp_command command, int n_words, const char *const *words, int *at,
                                bool *skipped, rp_error *err) {
    *skipped = words[0][0] == '-' && is_pull_flag(words[*at]);
    const foreign_flag *flag = find_flag(words[*at]);
    if (!flag || (command != RP_COMMAND_SERVE && command != RP_COMMAND_PULL)) return RP_OK;
    if (flag->kind == REFUSED) {
        return rp_fail(err, RP_INVALID, "--%s is not supported: %s", flag->name, flag->reason);
    }
    if (flag->kind == VALUE && !strchr(words[*at], '=')) {
        if (++*at == n_words || strncmp(words[*at], "--", 2) == 0) {
            return rp_fail(err, RP_INVALID, "--%s needs a value", flag->name);
        }
    }
    rp_log(RP_LOG_WARNING, "--%s has no effect: %s", flag->name, flag->reason);
    *skipped = true;
    return RP_OK;
}
