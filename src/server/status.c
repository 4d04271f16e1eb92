/* The routes that report on the server, its model and the caller's part of the cache. */
#include "server/routes.h"

rp_status rp_handle_health(const rp_query *query, rp_writer *writer, rp_error *err) {
    const rp_service *service = query->service;
    const char *fault = rp_engine_fault(service->engine);
    if (!fault && service->speech) fault = rp_speech_fault(service->speech);
    if (fault) return rp_fail(err, RP_IO, "%s", fault);
    rp_write_object(writer, NULL);
    rp_write_text(writer, "status", "ok");
    rp_write_object_end(writer);
    return RP_OK;
}

/* sglang-router asks with no key. Given a `model_path`, it would try to download a tokenizer. */
rp_status rp_handle_router_info(const rp_query *query, rp_writer *writer, rp_error *err) {
    (void)err;
    const rp_service *service = query->service;
    rp_write_object(writer, NULL);
    rp_write_text(writer, "served_model_name",
                  query->server.needs_key ? "reprise" : service->model_name);
    rp_write_object_end(writer);
    return RP_OK;
}

rp_status rp_handle_model(const rp_query *query, rp_writer *writer, rp_error *err) {
    static const char *const reuse_names[] = {
        [RP_REUSE_OFF] = "off", [RP_REUSE_EXACT] = "exact", [RP_REUSE_SHIFT] = "shift"};
    (void)err;
    const rp_service *service = query->service;
    rp_write_object(writer, NULL);
    rp_write_text(writer, "id", service->model_name);
    rp_write_text(writer, "object", "model");
    rp_write_int(writer, "created", query->server.started);
    rp_write_text(writer, "owned_by", "reprise");
    rp_write_int(writer, "max_model_len", service->info.context_size);
    rp_write_int(writer, "vocab_size", service->info.vocabulary_size);
    rp_write_array(writer, "input_modalities");
    rp_write_text(writer, NULL, "text");
    const rp_encoders *encoders = &service->info.encoders;
    if (rp_encoders_take(encoders, RP_MEDIA_IMAGE)) rp_write_text(writer, NULL, "image");
    if (rp_encoders_take(encoders, RP_MEDIA_SOUND) || service->speech)
        rp_write_text(writer, NULL, "audio");
    rp_write_array_end(writer);
    rp_write_text(writer, "system_fingerprint", service->info.fingerprint);
    rp_write_text(writer, "reuse", reuse_names[service->defaults.reuse]);
    rp_write_bool(writer, "allow_shift", service->allow_shift);
    rp_write_object_end(writer);
    return RP_OK;
}

rp_status rp_handle_models(const rp_query *query, rp_writer *writer, rp_error *err) {
    rp_write_object(writer, NULL);
    rp_write_text(writer, "object", "list");
    rp_write_array(writer, "data");
    RP_TRY(rp_handle_model(query, writer, err));
    rp_write_array_end(writer);
    rp_write_object_end(writer);
    return RP_OK;
}

static void write_tiers(const rp_query *query, rp_writer *writer) {
    rp_tier_stats tiers[RP_MAX_TIERS];
    const int count = rp_engine_read_tiers(query->service->engine, query->key, tiers);
    rp_write_array(writer, "tiers");
    for (const rp_tier_stats *tier = tiers; tier < tiers + count; tier++) {
        rp_write_object(writer, NULL);
        rp_write_text(writer, "name", tier->name);
        rp_write_bool(writer, "up", tier->up);
        if (tier->limit_bytes) rp_write_uint(writer, "limit_bytes", tier->limit_bytes);
        rp_write_uint(writer, "read_pages", tier->read_pages);
        rp_write_uint(writer, "written_pages", tier->written_pages);
        rp_write_object_end(writer);
    }
    rp_write_array_end(writer);
}

rp_status rp_handle_cache(const rp_query *query, rp_writer *writer, rp_error *err) {
    rp_engine *engine = query->service->engine;
    rp_write_object(writer, NULL);
    /* The bound only: the bytes in use would tell of other keys. */
    rp_write_uint(writer, "limit_bytes", rp_engine_read_stats(engine).kv_bytes_limit);
    write_tiers(query, writer);
    RP_TRY(rp_engine_write_cache(engine, query->key, writer, err));
    rp_write_object_end(writer);
    return RP_OK;
}

rp_status rp_handle_flush(const rp_query *query, rp_writer *writer, rp_error *err) {
    int64_t n_tokens = 0;
    rp_tokenizer_forget(query->service->tokenizer, query->key);
    RP_TRY(rp_engine_flush(query->service->engine, query->key, &n_tokens, err));
    rp_write_object(writer, NULL);
    rp_write_int(writer, "flushed_tokens", n_tokens);
    rp_write_object_end(writer);
    return RP_OK;
}
