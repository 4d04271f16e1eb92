/* /metrics: the engine's statistics in Prometheus's text format. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/routes.h"

#define STAT(member) offsetof(rp_engine_stats, member)

/* A row with no type is one more series of the metric above it. */
typedef struct {
    const char *name, *labels;
    size_t offset;
    const char *type, *help;
} metric;

static const metric series[] = {
    {"prompt_tokens_total", "{source=\"prefix\"}", STAT(prefix_tokens), "counter",
     "Prompt tokens, by how their KV was obtained."},
    {"prompt_tokens_total", "{source=\"shifted\"}", STAT(shifted_tokens), NULL, NULL},
    {"prompt_tokens_total", "{source=\"computed\"}", STAT(computed_tokens), NULL, NULL},
    {"recomputed_tokens_total", "", STAT(recomputed_tokens), "counter",
     "Tokens computed again after a preemption."},
    {"checkpoint_gap_tokens_total", "", STAT(gap_tokens), "counter",
     "Computed prompt tokens that were cached, but lay after the last checkpoint."},
    {"checkpoints_total", "", STAT(saved_checkpoints), "counter",
     "Recurrent states that were given to the cache."},
    {"generated_tokens_total", "", STAT(generated_tokens), "counter", "Tokens in replies."},
    {"draft_tokens_total", "", STAT(drafted_tokens), "counter", "Tokens that were drafted."},
    {"draft_tokens_accepted_total", "", STAT(accepted_tokens), "counter",
     "Those of them that sampling drew too."},
    {"requests_total", "{outcome=\"finished\"}", STAT(finished), "counter",
     "Prompts that reached the engine, by how they ended."},
    {"requests_total", "{outcome=\"cancelled\"}", STAT(cancelled), NULL, NULL},
    {"requests_total", "{outcome=\"failed\"}", STAT(failed), NULL, NULL},
    {"requests_total", "{outcome=\"refused\"}", STAT(refused), NULL, NULL},
    {"requests_waiting", "", STAT(waiting), "gauge", "Prompts in the queue."},
    {"requests_running", "", STAT(running), "gauge", "Prompts being worked on."},
    {"steps_total", "", STAT(steps), "counter", "Forward passes."},
    {"preemptions_total", "", STAT(preemptions), "counter",
     "Times that a request gave way to an older one for lack of KV memory."},
    {"evicted_pages_total", "", STAT(evicted_pages), "counter",
     "Pages of KV dropped from the cache to make room."},
    {"evicted_tokens_total", "", STAT(evicted_tokens), "counter",
     "Tokens that replies dropped to stay within a KV budget."},
    {"kv_used_bytes", "", STAT(kv_bytes_used), "gauge", "KV in memory, cached or in use."},
    {"kv_active_bytes", "", STAT(kv_bytes_active), "gauge", "KV held by running requests."},
    {"kv_limit_bytes", "", STAT(kv_bytes_limit), "gauge", "The bound on all KV."},
    {"state_used_bytes", "", STAT(state_bytes_used), "gauge",
     "The part of the KV in memory that is recurrent state."},
    {"window_used_bytes", "", STAT(window_bytes_used), "gauge",
     "The part of the KV in memory that is in the pages of sliding windows."},
    {"encoded_pieces_total", "", STAT(encoded_pieces), "counter",
     "Tiles of pictures and windows of sound that the model's encoder has run on."},
    {"transcripts_total", "", STAT(transcripts), "counter", "Recordings that were transcribed."},
    {"media_used_bytes", "", STAT(media_bytes_used), "gauge",
     "Encoder outputs, transcripts and facts about files, in memory."},
    {"media_limit_bytes", "", STAT(media_bytes_limit), "gauge", "The bound on them."},
};

#define TIER_STAT(member) offsetof(rp_tier_stats, member)

/* Each has a series for every tier. */
static const metric tier_series[] = {
    {"tier_up", "", TIER_STAT(up), "gauge", "0 while requests go on without the tier."},
    {"tier_read_pages_total", "", TIER_STAT(read_pages), "counter", "Pages fetched from it."},
    {"tier_written_pages_total", "", TIER_STAT(written_pages), "counter", "Pages given to it."},
    {"tier_pending_pages", "", TIER_STAT(pending_pages), "gauge",
     "Pages that wait to be written, or to be found there."},
    {"tier_dropped_pages_total", "", TIER_STAT(dropped_pages), "counter",
     "Pages that stopped waiting: after a failure or a flush, or because they left memory."},
    {"tier_damaged_pages_total", "", TIER_STAT(damaged_pages), "counter",
     "Stored pages that failed their check."},
    {"tier_failures_total", "", TIER_STAT(failures), "counter",
     "Times that it refused, failed or was too slow."},
    {"tier_used_bytes", "", TIER_STAT(used_bytes), "gauge",
     "What the folder held at this process's last write; 0 for Valkey."},
    {"tier_limit_bytes", "", TIER_STAT(limit_bytes), "gauge", "The folder's bound; 0 for Valkey."},
};

#define BUDGET_STAT(member) offsetof(rp_budget_stats, member)

static const metric budget_series[] = {
    {"request_memory_used_bytes", "", BUDGET_STAT(used), "gauge",
     "What requests hold or have set aside outside the KV cache."},
    {"request_memory_peak_bytes", "", BUDGET_STAT(peak), "gauge", "The most that it has been."},
    {"request_memory_limit_bytes", "", BUDGET_STAT(limit), "gauge", "The bound on it."},
    {"request_memory_refusals_total", "", BUDGET_STAT(refused), "counter",
     "Requests that were refused for lack of it."},
    {"request_memory_paused", "", BUDGET_STAT(paused), "gauge",
     "Replies that wait for it before they go on."},
};

static uint64_t value_of(const metric *row, const void *stats) {
    uint64_t value;
    memcpy(&value, (const char *)stats + row->offset, sizeof value);
    return value;
}

static void write_heading(rp_buffer *out, const char *name, const char *type, const char *help) {
    rp_buffer_printf(out, "# HELP reprise_%s %s\n# TYPE reprise_%s %s\n", name, help, name, type);
}

static void write_series(rp_buffer *out, const metric *rows, size_t count, const void *stats) {
    for (const metric *row = rows; row < rows + count; row++) {
        if (row->type) write_heading(out, row->name, row->type, row->help);
        rp_buffer_printf(out, "reprise_%s%s %" PRIu64 "\n", row->name, row->labels,
                         value_of(row, stats));
    }
}

static void write_tiers(rp_buffer *out, rp_engine *engine) {
    rp_tier_stats tiers[RP_MAX_TIERS];
    const int count = rp_engine_read_tiers(engine, NULL, tiers);
    for (size_t i = 0; count > 0 && i < RP_COUNT(tier_series); i++) {
        const metric *row = &tier_series[i];
        write_heading(out, row->name, row->type, row->help);
        for (int t = 0; t < count; t++) {
            rp_buffer_printf(out, "reprise_%s{tier=\"%s\"} %" PRIu64 "\n", row->name, tiers[t].name,
                             value_of(row, &tiers[t]));
        }
    }
}

static void write_latency(rp_buffer *out, const rp_engine_stats *stats) {
    const char *name = "time_to_first_token_seconds";
    write_heading(out, name, "histogram", "From submission to the first token.");
    for (int i = 0; i < RP_LATENCY_BUCKETS; i++) {
        rp_buffer_printf(out, "reprise_%s_bucket{le=\"%g\"} %" PRIu64 "\n", name,
                         rp_latency_bounds[i], stats->first_token_buckets[i]);
    }
    rp_buffer_printf(out, "reprise_%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name,
                     stats->first_tokens);
    rp_buffer_printf(out, "reprise_%s_sum %.6f\n", name, stats->first_token_seconds);
    rp_buffer_printf(out, "reprise_%s_count %" PRIu64 "\n", name, stats->first_tokens);
}

/* Left out where there is no /proc. getrusage would count the parent's memory from before exec. */
static void write_peak_memory(rp_buffer *out) {
    static const char field[] = "VmHWM:", name[] = "peak_resident_bytes";
    FILE *file = fopen("/proc/self/status", "re");
    if (!file) return;
    for (char line[256]; fgets(line, sizeof line, file);) {
        if (strncmp(line, field, strlen(field)) != 0) continue;
        write_heading(out, name, "gauge",
                      "The most memory that has been resident, weights included.");
        rp_buffer_printf(out, "reprise_%s %llu\n", name,
                         1024 * strtoull(line + strlen(field), NULL, 10));
    }
    fclose(file);
}

rp_status rp_handle_metrics(const rp_query *query, rp_writer *writer, rp_error *err) {
    (void)err;
    const rp_engine_stats stats = rp_engine_read_stats(query->service->engine);
    rp_buffer *out = writer->out;
    const rp_budget_stats budget = rp_budget_read_stats(query->budget);
    write_series(out, series, RP_COUNT(series), &stats);
    write_series(out, budget_series, RP_COUNT(budget_series), &budget);
    write_tiers(out, query->service->engine);
    write_peak_memory(out);
    write_latency(out, &stats);
    return RP_OK;
}
