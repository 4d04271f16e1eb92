/* Chats that may hold pictures and recordings, into prompts for an engine. */
#include "api/engine.h"
#include "api/text.h"
#include "base/alloc.h"
#include "base/base64.h"

reprise_status reprise_data_url(const void *file, size_t file_size, char **url) {
    RP_REQUIRE(url, "'url' is NULL");
    *url = NULL;
    RP_REQUIRE(file && file_size > 0, "'file' is NULL or empty");
    RP_REQUIRE(file_size < 1 << 30, "'file' must be shorter than 1 GiB");
    rp_error err;
    rp_buffer made = {0};
    rp_buffer_text(&made, "data:application/octet-stream;base64,");
    rp_base64_encode(file, file_size, &made);
    const rp_status status = made.failed ? rp_no_memory(&err) : RP_OK;
    if (status != RP_OK) rp_buffer_free(&made);
    *url = made.data;
    return rp_api_result(status, &err);
}

static rp_status render(const reprise_engine *engine, const char *messages,
                        const reprise_chat_options *options, rp_prompt *out, rp_error *err) {
    const rp_engine_info *info = &engine->service.info;
    RP_TRY(rp_api_render(&engine->service, messages, options, out, err));
    if (out->tokens.count <= (size_t)info->context_size) return RP_OK;
    return rp_fail(err, RP_TOO_LONG, "the chat has %zu tokens, but the engine's context holds %d",
                   out->tokens.count, info->context_size);
}

reprise_status reprise_prompt_create(reprise_engine *engine, const char *messages,
                                     const reprise_chat_options *options, reprise_prompt **prompt) {
    RP_REQUIRE(prompt, "'prompt' is NULL");
    *prompt = NULL;
    RP_REQUIRE(engine && messages, "'engine' or 'messages' is NULL");
    rp_error err;
    reprise_prompt *made = rp_alloc(1, sizeof *made);
    if (!made) return rp_api_result(rp_no_memory(&err), &err);
    made->model = rp_api_hold(engine->model);
    const rp_host host = rp_api_enter();
    const rp_status status = render(engine, messages, options, &made->prompt, &err);
    rp_api_leave(&host);
    if (status == RP_OK) {
        *prompt = made;
    } else {
        reprise_prompt_free(made);
    }
    return rp_api_result(status, &err);
}

void reprise_prompt_free(reprise_prompt *prompt) {
    if (!prompt) return;
    rp_prompt_free(&prompt->prompt);
    reprise_model_free(prompt->model);
    rp_free(prompt);
}

size_t reprise_prompt_n_tokens(const reprise_prompt *prompt) {
    return prompt ? prompt->prompt.tokens.count : 0;
}

size_t reprise_prompt_n_pruned(const reprise_prompt *prompt) {
    return prompt ? (size_t)rp_cut_count(prompt->prompt.cut) : 0;
}

size_t reprise_prompt_n_pruned_documents(const reprise_prompt *prompt) {
    return prompt ? (size_t)prompt->prompt.cut.n_documents : 0;
}
