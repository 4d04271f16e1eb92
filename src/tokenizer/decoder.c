#include "tokenizer/decoder.h"

#include <stdlib.h>
#include <string.h>

#include "tokenizer/part.h"

static rp_status check_first_replacement(const rp_decoder *decoder, rp_error *err) {
    if (decoder->replacement.from.size == 0 && !decoder->is_fused) return RP_OK;
    return rp_fail(err, RP_UNSUPPORTED, "only one part may replace, and not after 'Fuse'");
}

static rp_status load_replace(void *stage, const rp_json *part, rp_error *err) {
    rp_decoder *decoder = stage;
    RP_TRY(check_first_replacement(decoder, err));
    return rp_replacement_load(&decoder->replacement, part, err);
}

static rp_status load_metaspace(void *stage, const rp_json *part, rp_error *err) {
    rp_decoder *decoder = stage;
    rp_metaspace metaspace;
    RP_TRY(check_first_replacement(decoder, err));
    RP_TRY(rp_metaspace_load(&metaspace, part, err));
    decoder->replacement = (rp_replacement){metaspace.spaces.to, metaspace.spaces.from};
    decoder->strips_space = metaspace.prepend != RP_PREPEND_NEVER;
    return RP_OK;
}

static rp_status load_byte_fallback(void *stage, const rp_json *part, rp_error *err) {
    (void)part;
    rp_decoder *decoder = stage;
    decoder->byte_fallback = true;
    return decoder->is_fused ? rp_fail(err, RP_UNSUPPORTED, "it may not follow 'Fuse'") : RP_OK;
}

static rp_status load_fuse(void *decoder, const rp_json *part, rp_error *err) {
    (void)part, (void)err;
    ((rp_decoder *)decoder)->is_fused = true;
    return RP_OK;
}

static rp_status load_strip(void *stage, const rp_json *part, rp_error *err) {
    rp_decoder *decoder = stage;
    int32_t start = 0, stop = 0;
    RP_TRY(rp_json_field_int(part, "start", 0, INT32_MAX, &start, err));
    RP_TRY(rp_json_field_int(part, "stop", 0, INT32_MAX, &stop, err));
    if (start == 0 && stop == 0) return RP_OK;
    if (!decoder->is_fused || decoder->strips_space || start > 1 || stop > 0 ||
        !rp_json_equals(rp_json_get(part, "content"), " ")) {
        return rp_fail(err, RP_UNSUPPORTED, "it may only strip one leading space, after 'Fuse'");
    }
    decoder->strips_space = true;
    return RP_OK;
}

rp_status rp_decoder_load(rp_decoder *decoder, const rp_json *definition, bool is_byte_level,
                          rp_error *err) {
    static const rp_part_type of_bytes[] = {{"ByteLevel", NULL}, {NULL, NULL}};
    static const rp_part_type of_characters[] = {{"ByteFallback", load_byte_fallback},
                                                 {"Fuse", load_fuse},
                                                 {"Metaspace", load_metaspace},
                                                 {"Replace", load_replace},
                                                 {"Strip", load_strip},
                                                 {NULL, NULL}};
    const rp_status status = rp_part_load(definition, "decoder", "decoders",
                                          is_byte_level ? of_bytes : of_characters, decoder, err);
    return rp_error_context(err, status, "%s the pre_tokenizer 'ByteLevel'",
                            is_byte_level ? "with" : "without");
}

/* The byte that a token such as "<0x0A>" names, or -1. */
static int named_byte(const char *text, size_t size) {
    if (size != 6 || memcmp(text, "<0x", 3) != 0 || text[5] != '>') return -1;
    const char digits[] = {text[3], text[4], '\0'};
    return strspn(digits, "0123456789abcdefABCDEF") == 2 ? (int)strtol(digits, NULL, 16) : -1;
}

static rp_status decode(const rp_decoder *decoder, const rp_vocabulary *vocabulary, int32_t id,
                        rp_buffer *scratch, rp_vocabulary *texts, rp_error *err) {
    const rp_token_entry entry = vocabulary->entries[id];
    const char *text = vocabulary->bytes.data + entry.offset;
    const int byte = decoder->byte_fallback && !entry.control ? named_byte(text, entry.size) : -1;
    rp_buffer_truncate(scratch, 0);
    if (byte >= 0) {
        rp_buffer_byte(scratch, (char)byte);
    } else if (decoder->replacement.from.size > 0 && !entry.control) {
        const rp_marked_text spelling = {text, NULL, entry.size};
        rp_replacement_apply(&decoder->replacement, spelling, scratch, NULL);
    } else {
        rp_buffer_append(scratch, text, entry.size);
    }
    if (scratch->failed) return rp_no_memory(err);
    RP_TRY(rp_vocabulary_put(texts, id, scratch->data, scratch->size, byte < 0, err));
    texts->entries[id].control = entry.control;
    return RP_OK;
}

rp_status rp_decoder_apply(const rp_decoder *decoder, const rp_vocabulary *vocabulary,
                           rp_vocabulary *texts, rp_error *err) {
    texts->allows_repeats = true;
    const size_t count = (size_t)vocabulary->size;
    rp_status status = rp_vocabulary_create(texts, count, count, err);
    rp_buffer scratch = {0};
    for (int32_t id = 0; id < vocabulary->size && status == RP_OK; id++) {
        if (vocabulary->entries[id].size == 0) continue;
        status = decode(decoder, vocabulary, id, &scratch, texts, err);
    }
    rp_buffer_free(&scratch);
    return status;
}
