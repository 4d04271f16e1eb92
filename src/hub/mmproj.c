#include "hub/mmproj.h"

#include "format/mmproj.h"
#include "model/encoder_set.h"
#include "terminal/terminal.h"

typedef struct {
    const rp_hub_pull *pull;
    const rp_config *config;
    rp_hub_reply reply; /* for the last candidate */
    rp_status status;   /* a failure ends the search */
    rp_error *err;
    rp_error misfit; /* why the first one that was there did not fit, or empty */
} search;

/* A header that cannot be had, or is damaged, gives no verdict: the loader judges what arrives. */
static rp_status check_header(search *s, const char *file, bool *fits) {
    rp_buffer start = {0};
    rp_gguf header = {0};
    rp_error cause;
    rp_status status =
        rp_hub_read_header(s->pull, file, s->reply.size, rp_gguf_holds_header, &start, s->err);
    rp_status verdict = rp_gguf_parse(rp_buffer_string(&start), start.size, &header, &cause);
    if (verdict == RP_OK) {
        verdict = rp_mmproj_check(s->config, &header, &cause);
        *fits = verdict == RP_OK;
    }
    if (!*fits && !s->misfit.message[0]) rp_error_set(&s->misfit, "%s: %s", file, cause.message);
    if (status == RP_OK && verdict == RP_NO_MEMORY) status = rp_no_memory(s->err);
    rp_gguf_close(&header);
    rp_buffer_free(&start);
    return status;
}

static rp_status try_file(search *s, const char *file, bool *fits) {
    RP_TRY(rp_hub_ask(s->pull, s->pull->store.commit, file, &s->reply, s->err));
    *fits = s->reply.status == 200;
    if (s->reply.status == 404) return RP_OK; /* a guessed name */
    if (!*fits) return rp_hub_refusal(s->pull, file, &s->reply, s->err);
    const bool is_cached = rp_hub_store_find(&s->pull->store, file) == RP_HUB_PRESENT;
    return s->config && !is_cached ? check_header(s, file, fits) : RP_OK;
}

static bool ends_search(void *context, const char *file) {
    search *s = context;
    bool fits = false;
    s->status = try_file(s, file, &fits);
    return fits || s->status != RP_OK;
}

rp_status rp_hub_mmproj_fetch(const rp_hub_pull *pull, const rp_buffer *files, const char *model,
                              const rp_config *config, rp_error *err) {
    if (config && !rp_takes_mmproj(config)) return RP_OK;
    if (files->failed) return rp_no_memory(err);
    search s = {.pull = pull, .config = config, .err = err};
    const char *file = rp_mmproj_choose(files, model, ends_search, &s);
    RP_TRY(s.status);
    if (file) return rp_hub_download(pull, file, &s.reply, err);
    if (s.misfit.message[0])
        rp_terminal_note("%s will take only text: %s", pull->repository, s.misfit.message);
    return RP_OK;
}
