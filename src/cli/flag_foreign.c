/* cli/flag_foreign.c: flags that users of OpenVINO Model Server bring to `serve` and `pull`.
 * One that cannot change a reply is passed over with a warning, and the rest are refused.
 * docs/openvino.md names each of them; a test checks that. */
#include "cli/flags.h"

#define ONE_MODEL "reprise serves the one model that --source_model names"
#define NO_PARSER "the format is found in the chat template"

const rp_foreign_flag rp_foreign_flags[] = {
    {"cache_interval_multiplier", RP_FOREIGN_VALUE, "a cache hit can end at any token"},
    {"config_file_path", RP_FOREIGN_VALUE, ONE_MODEL},
    {"disable_dynamic_split_fuse", RP_FOREIGN_SWITCH, "prompts are always computed in chunks"},
    {"dynamic_split_fuse", RP_FOREIGN_VALUE, "prompts are always computed in chunks"},
    {"file_system_poll_wait_seconds", RP_FOREIGN_VALUE, "the model is read once"},
    {"log_level", RP_FOREIGN_VALUE, "the log has one line for each request"},
    {"max_prompt_len", RP_FOREIGN_VALUE, "--ctx-size bounds a sequence"},
    {"metrics_enable", RP_FOREIGN_SWITCH, "/metrics is always served"},
    {"overwrite_models", RP_FOREIGN_SWITCH, "`pull` always fetches the newest revision"},
    {"pipeline_type", RP_FOREIGN_VALUE, "requests are always batched continuously"},
    {"prompt_lookup_decoding", RP_FOREIGN_SWITCH, "prompt lookup is on by default"},
    {"reasoning_parser", RP_FOREIGN_VALUE, NO_PARSER},
    {"rest_workers", RP_FOREIGN_VALUE, "--max_num_seqs bounds the requests that run at once"},
    {"tool_parser", RP_FOREIGN_VALUE, NO_PARSER},
    {"config_path", RP_FOREIGN_REFUSED, ONE_MODEL},
    {"draft_source_model", RP_FOREIGN_REFUSED, "drafts come from prompt lookup; drop the flag"},
    {"plugin_config", RP_FOREIGN_REFUSED, "use --kv_cache_precision and --threads"},
    {0},
};
