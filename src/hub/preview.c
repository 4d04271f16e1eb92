#include "hub/preview.h"

#include "format/safetensors.h"

/* For a file whose size the server does not give. It only has to be large enough. */
#define ASSUMED_SIZE ((size_t)1 << 36)

/* Passes on the status of parsing a header, unless that only shows the header to be unusable. */
static rp_status unless_unusable(rp_hub_preview *preview, rp_status status) {
    preview->has_given_up = status == RP_INVALID || status == RP_TOO_LONG;
    return preview->has_given_up ? RP_OK : status;
}

static rp_status check_metadata(rp_hub_preview *preview, const rp_file_header *header,
                                rp_error *err) {
    rp_gguf first;
    rp_status status = rp_gguf_parse(header->bytes, header->size, &first, err);
    status = status == RP_OK ? rp_runnable_check_metadata(&preview->check, &first, err)
                             : unless_unusable(preview, status);
    rp_gguf_close(&first);
    return rp_error_context(err, status, "%s", header->name);
}

/* The metadata comes first: a foreign architecture says more than the types of its tensors. */
static rp_status check_header(rp_hub_preview *preview, const rp_file_header *header,
                              rp_error *err) {
    if (preview->is_gguf && !preview->outline) RP_TRY(check_metadata(preview, header, err));
    if (preview->has_given_up) return RP_OK;
    const rp_status status = rp_checkpoint_add_header(&preview->outline, header, err);
    preview->has_refused_type = status == RP_UNSUPPORTED;
    return unless_unusable(preview, status);
}

rp_status rp_hub_preview_add(rp_hub_preview *preview, const char *file, int64_t size,
                             rp_error *err) {
    if (preview->has_given_up) return RP_OK;
    rp_hub_header_test *holds_header =
        preview->is_gguf ? rp_gguf_holds_header : rp_safetensors_holds_header;
    rp_buffer start = {0};
    rp_status status = rp_hub_read_header(preview->pull, file, size, holds_header, &start, err);
    const rp_file_header header = {.name = file,
                                   .is_gguf = preview->is_gguf,
                                   .bytes = rp_buffer_string(&start),
                                   .size = start.size,
                                   .file_size = size < 0 ? ASSUMED_SIZE : (size_t)size};
    preview->has_given_up = !holds_header(header.bytes, header.size);
    if (status == RP_OK && !preview->has_given_up) status = check_header(preview, &header, err);
    rp_buffer_free(&start);
    return status;
}

rp_status rp_hub_preview_finish(rp_hub_preview *preview, rp_error *err) {
    if (preview->has_given_up) return RP_OK;
    const rp_status status =
        rp_checkpoint_end_outline(preview->outline, preview->pull->store.snapshot.text, err);
    if (status != RP_OK) return status == RP_NOT_FOUND ? RP_OK : status;
    return rp_runnable_check_tensors(&preview->check, preview->outline, err);
}

void rp_hub_preview_free(rp_hub_preview *preview) {
    rp_checkpoint_close(&preview->outline);
}
