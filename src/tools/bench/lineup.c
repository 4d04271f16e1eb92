#include "tools/bench/lineup.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "cli/documents.h"
#include "hub/hub.h"
#include "service/machine.h"
#include "terminal/interrupt.h"
#include "terminal/terminal.h"

/* Raised when a member of a report changes its meaning or goes away. */
enum { FORMAT_VERSION = 1 };

static const char local_name[] = "reprise";

rp_status rp_lineup_plan(const rp_options *options, rp_lineup *out, rp_error *err) {
    *out = (rp_lineup){0};
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        return rp_fail(err, RP_IO, "libcurl cannot start");
    }
    out->options = options;
    out->seed = options->seed.given ? options->seed.value : rp_random() % 1000000000;
    rp_machine_cpu_name("", out->cpu, sizeof out->cpu);
    const size_t n_local = !options->no_local;
    out->targets = rp_alloc(n_local + options->urls.count, sizeof *out->targets);
    if (!out->targets) return rp_no_memory(err);
    out->n_targets = n_local + options->urls.count;
    if (n_local) memcpy(out->targets[0].name, local_name, sizeof local_name);
    for (size_t i = 0; i < options->urls.count; i++) {
        rp_target *target = &out->targets[n_local + i];
        const rp_status status = rp_target_parse(options->urls.items[i], target, err);
        if (status != RP_OK) return rp_error_context(err, status, "--url");
        target->key = options->url_key;
        target->timeout = options->timeout;
    }
    return RP_OK;
}

static rp_status start_local(rp_lineup *lineup, int32_t n_tokens, rp_error *err) {
    /* Past its trained length a model's words mean nothing, but its speed does. */
    rp_options options = *lineup->options;
    if (!options.context_size) options.context_size = n_tokens;
    RP_TRY(rp_runtime_open(&options, &lineup->runtime, err));
    lineup->local = &lineup->runtime;

    snprintf(lineup->key, sizeof lineup->key, "%016" PRIx64 "%016" PRIx64, rp_random(),
             rp_random());
    lineup->keys[0] = lineup->key;
    const rp_server_options server = {
        .service = &lineup->runtime.service,
        .host = "127.0.0.1",
        .api_keys = lineup->keys,
        .n_api_keys = 1,
    };
    RP_TRY(rp_server_start(&server, &lineup->server, err));

    rp_target *target = &lineup->targets[0];
    RP_TRY(rp_target_parse(rp_server_url(lineup->server), target, err));
    memcpy(target->name, local_name, sizeof local_name);
    target->key = lineup->key;
    target->timeout = options.timeout;
    return rp_target_connect(target, server.service->model_name, NULL, err);
}

rp_status rp_lineup_open(rp_lineup *lineup, int32_t n_tokens, rp_error *err) {
    const rp_options *options = lineup->options;
    signal(SIGPIPE, SIG_IGN);
    rp_raise_file_limit();
    for (size_t i = !options->no_local; i < lineup->n_targets; i++) {
        RP_TRY(rp_target_connect(&lineup->targets[i], options->model_name,
                                 rp_options_model(options), err));
    }
    if (!options->no_local) RP_TRY(start_local(lineup, n_tokens, err));
    return rp_interrupt_catch(err);
}

rp_status rp_lineup_tokenizer(rp_lineup *lineup, const rp_tokenizer **out, rp_error *err) {
    if (!lineup->local && !lineup->tokenizer) {
        const rp_hub_options hub = {.cache_folder = lineup->options->repository};
        rp_path folder;
        RP_TRY(rp_hub_resolve(rp_options_model(lineup->options), &hub, &folder, err));
        RP_TRY(rp_tokenizer_open(folder.text, &lineup->tokenizer, err));
    }
    *out = lineup->local ? lineup->local->service.tokenizer : lineup->tokenizer;
    return RP_OK;
}

void rp_lineup_close(rp_lineup *lineup) {
    for (size_t i = 0; i < lineup->n_targets; i++) rp_target_close(&lineup->targets[i]);
    if (lineup->server) rp_server_stop(&lineup->server);
    rp_runtime_close(&lineup->runtime);
    rp_tokenizer_free(&lineup->tokenizer);
    rp_free(lineup->targets);
    if (lineup->options) curl_global_cleanup();
    *lineup = (rp_lineup){0};
}

int32_t rp_lineup_deepest(const rp_lineup *lineup) {
    const rp_ints *depths = &lineup->options->depths;
    int32_t depth = 0;
    for (int32_t i = 0; i < depths->count; i++) {
        if (depths->items[i] > depth) depth = depths->items[i];
    }
    return depth;
}

rp_status rp_lineup_read_text(const rp_lineup *lineup, rp_buffer *text, rp_error *err) {
    rp_documents documents = {0};
    rp_status status = rp_documents_add_files(&documents, lineup->options, err);
    if (status == RP_OK) status = rp_documents_join(&documents, text, err);
    rp_documents_free(&documents);
    return status;
}

void rp_lineup_write_text(const rp_lineup *lineup, rp_buffer *out) {
    for (size_t i = 0; i < lineup->n_targets; i++) {
        const rp_target *target = &lineup->targets[i];
        rp_buffer_printf(out, "%s: %s", target->name, target->model);
        if (i == 0 && lineup->local) {
            const rp_backend_options *backend = &lineup->local->backend;
            rp_buffer_printf(out, ", %s weights, %s KV, %s, %d thread%s\n",
                             rp_weight_format_name(backend->weight_format),
                             rp_kv_format_name(backend->kv_format),
                             rp_runtime_processor(lineup->local), backend->n_threads,
                             backend->n_threads == 1 ? "" : "s");
        } else {
            rp_buffer_printf(out, " at %s\n", target->url);
        }
    }
    rp_buffer_byte(out, '\n');
}

static void write_target(const rp_lineup *lineup, size_t index, rp_writer *writer) {
    const rp_target *target = &lineup->targets[index];
    const rp_runtime *local = index == 0 ? lineup->local : NULL;
    rp_write_object(writer, NULL);
    rp_write_text(writer, "name", target->name);
    rp_write_text(writer, "url", local ? NULL : target->url);
    rp_write_text(writer, "model", target->model);
    if (local) {
        rp_write_int(writer, "threads", local->backend.n_threads);
        rp_write_text(writer, "isa", rp_isa_name(local->backend.isa));
        const bool on_cpu = local->backend.device.kind == RP_DEVICE_CPU;
        rp_write_text(writer, "device", on_cpu ? "cpu" : rp_runtime_processor(local));
        rp_write_text(writer, "weight_format", rp_weight_format_name(local->backend.weight_format));
        rp_write_text(writer, "kv_format", rp_kv_format_name(local->backend.kv_format));
        rp_write_int(writer, "num_assistant_tokens", lineup->options->draft_tokens);
        rp_write_text(writer, "fingerprint", local->service.info.fingerprint);
    }
    rp_write_object_end(writer);
}

void rp_lineup_write_json(const rp_lineup *lineup, const char *benchmark, rp_writer *writer) {
    rp_write_int(writer, "format", FORMAT_VERSION);
    rp_write_text(writer, "benchmark", benchmark);
    rp_write_text(writer, "version", RP_VERSION);
    rp_write_text(writer, "cpu", lineup->cpu);
    if (lineup->local) {
        rp_write_int(writer, "threads", lineup->local->backend.n_threads);
    } else {
        rp_write_null(writer, "threads");
    }
    rp_write_uint(writer, "seed", lineup->seed);
    rp_write_int(writer, "repeat", lineup->options->n_repeats);
    rp_write_int(writer, "tokens", lineup->options->n_tokens);
    rp_write_array(writer, "targets");
    for (size_t i = 0; i < lineup->n_targets; i++) write_target(lineup, i, writer);
    rp_write_array_end(writer);
}

rp_status rp_write_output(const char *path, const rp_buffer *text, rp_error *err) {
    if (text->failed) return rp_no_memory(err);
    FILE *file = strcmp(path, "-") == 0 ? stdout : fopen(path, "w");
    if (!file) return rp_fail_errno(err, "cannot create", path);
    const bool written = fwrite(rp_buffer_string(text), 1, text->size, file) == text->size;
    const bool closed = (file == stdout ? fflush(file) : fclose(file)) == 0;
    return written && closed ? RP_OK : rp_fail_errno(err, "cannot write to", path);
}

/* A report is written beside its file and then renamed, so the file is whole at every moment. */
static rp_status write_partial(const char *path, const rp_buffer *text, rp_path *partial,
                               rp_error *err) {
    struct stat info;
    if (strcmp(path, "-") == 0 || (lstat(path, &info) == 0 && !S_ISREG(info.st_mode))) {
        return rp_fail(err, RP_INVALID, "%s is not a regular file; --json prints the report", path);
    }
    if (snprintf(partial->text, sizeof partial->text, "%s.partial", path) >=
        (int)sizeof partial->text) {
        return rp_fail(err, RP_INVALID, "the path is too long: %.200s...", path);
    }
    const rp_status status = rp_write_output(partial->text, text, err);
    if (status != RP_OK) remove(partial->text);
    return status;
}

rp_status rp_lineup_check_save(const rp_lineup *lineup, rp_error *err) {
    const char *path = lineup->options->save_path;
    if (!path) return RP_OK;
    rp_path partial;
    const rp_status status = write_partial(path, &(rp_buffer){0}, &partial, err);
    if (status == RP_OK) remove(partial.text);
    return rp_error_context(err, status, "--save");
}

rp_status rp_lineup_save(const rp_lineup *lineup, rp_buffer *report, rp_error *err) {
    const char *path = lineup->options->save_path;
    rp_path partial;
    rp_status status = path ? write_partial(path, report, &partial, err) : RP_OK;
    if (path && status == RP_OK && rename(partial.text, path) != 0) {
        status = rp_fail_errno(err, "cannot write to", path);
    }
    rp_buffer_free(report);
    return rp_error_context(err, status, "--save");
}

rp_status rp_print_report(rp_buffer *report, rp_error *err) {
    const bool failed = report->failed;
    if (!failed) rp_terminal_write(stdout, report->data, report->size); /* parts are servers' */
    fflush(stdout);
    rp_buffer_free(report);
    return failed ? rp_no_memory(err) : RP_OK;
}
