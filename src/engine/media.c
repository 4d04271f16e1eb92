/* A job's media as tokens, and those tokens as rows. */
#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "engine/state.h"

enum { NAME_TOKENS = sizeof(rp_digest) / sizeof(uint32_t) };

/* An item's pieces come whole and in order, each on placeholders of its own. */
static bool is_in_place(const rp_encoder_config *encoder, const rp_request *request, int32_t i) {
    const rp_media_span *span = &request->media[i], *before = i > 0 ? span - 1 : NULL;
    const int32_t n_pieces = rp_media_count_pieces(encoder, span->media);
    const int32_t first = i - span->piece;
    if (span->piece < 0 || span->piece >= n_pieces || first < 0 ||
        first + n_pieces > request->n_media || request->media[first].media != span->media ||
        request->media[first + n_pieces - 1].piece != n_pieces - 1 ||
        span->count != rp_media_piece_tokens(encoder, span->media, span->piece) ||
        span->count < 1 || span->begin < (before ? before->begin + before->count : 0) ||
        span->begin > request->n_prompt - span->count) {
        return false;
    }
    for (int32_t at = span->begin; at < span->begin + span->count; at++) {
        if (request->prompt[at] != encoder->placeholder) return false;
    }
    return true;
}

static rp_status check(const rp_encoder_config *encoder, const rp_request *request, rp_error *err) {
    if (request->prompt_logprobs_from >= 0) {
        return rp_fail(err, RP_UNSUPPORTED, "a prompt with pictures or sound has no logprobs");
    }
    for (int32_t i = 0; i < request->n_media; i++) {
        const bool is_image = request->media[i].media->facts.kind == RP_MEDIA_IMAGE;
        if (encoder->sense != (is_image ? RP_SENSE_SIGHT : RP_SENSE_HEARING)) {
            return rp_fail(err, RP_UNSUPPORTED, "this model cannot %s", is_image ? "see" : "hear");
        }
        if (!is_in_place(encoder, request, i)) {
            return rp_fail(err, RP_INVALID, "the prompt's tokens do not fit its media");
        }
    }
    return RP_OK;
}

static rp_status name_piece(const rp_encoder_config *encoder, rp_named_piece *piece,
                            rp_error *err) {
    rp_digest item;
    RP_TRY(rp_media_identify(encoder, piece->span.media, &item, err));
    rp_hash hash;
    rp_hash_begin(&hash);
    rp_hash_bytes(&hash, &item, sizeof item);
    rp_hash_number(&hash, (uint64_t)piece->span.piece);
    return rp_hash_end(&hash, &piece->name, err);
}

/* The first NAME_TOKENS spell the name, and no run of them comes again. */
static void write_tokens(const rp_named_piece *piece, int32_t *prompt) {
    uint32_t words[NAME_TOKENS];
    memcpy(words, &piece->name, sizeof words);
    for (int32_t i = 0; i < piece->span.count; i++) {
        const uint32_t word = words[i % NAME_TOKENS] + (uint32_t)(i / NAME_TOKENS);
        prompt[piece->span.begin + i] = -1 - (int32_t)(word & INT32_MAX);
    }
}

rp_status rp_job_take_media(rp_job *job, rp_error *err) {
    const rp_encoder_config *encoder = &job->engine->info.encoder;
    rp_request *request = &job->request;
    rp_job_media *own = &job->media;
    if (request->n_media <= 0) return RP_OK;
    RP_TRY(check(encoder, request, err));
    own->pieces = rp_alloc((size_t)request->n_media, sizeof *own->pieces);
    own->items = rp_alloc((size_t)request->n_media, sizeof *own->items);
    if (!own->pieces || !own->items) return rp_no_memory(err);
    for (int32_t i = 0; i < request->n_media; i++) {
        rp_named_piece *piece = &own->pieces[own->n_pieces++];
        const rp_media_span span = piece->span = request->media[i];
        rp_media_hold(span.media);
        RP_TRY(name_piece(encoder, piece, err));
        write_tokens(piece, (int32_t *)request->prompt);
        if (span.piece == 0) own->items[own->n_items++].begin = span.begin;
        own->items[own->n_items - 1].end = span.begin + span.count;
    }
    request->media = NULL;
    /* No client's salt has this hash, and no two jobs share an address. */
    const uintptr_t address = (uintptr_t)job;
    own->own_tenant.key = request->tenant.key;
    memcpy(&own->own_tenant.salt, &address, sizeof address);
    return RP_OK;
}

void rp_job_free_media(rp_job *job) {
    for (int32_t i = 0; i < job->media.n_pieces; i++)
        rp_media_free(&job->media.pieces[i].span.media);
    rp_free(job->media.pieces);
    rp_free(job->media.items);
}

static int32_t end_of(const rp_named_piece *piece) {
    return piece->span.begin + piece->span.count;
}

/* The index of the first piece that ends after token `at`. */
static int32_t first_piece_from(const rp_job_media *media, int32_t at) {
    int32_t low = 0, high = media->n_pieces;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (end_of(&media->pieces[middle]) <= at) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

int32_t rp_media_trusted(const rp_job *job, int32_t length) {
    const int32_t index = first_piece_from(&job->media, length);
    if (index == job->media.n_pieces) return length;
    const int32_t begin = job->media.pieces[index].span.begin;
    return length < begin + NAME_TOKENS ? rp_smaller(length, begin) : length;
}

bool rp_media_tag_pages(rp_engine *engine, const rp_choice *choice, int32_t length) {
    const rp_job *job = choice->job;
    for (int32_t i = first_piece_from(&job->media, choice->inserted); i < job->media.n_pieces;
         i++) {
        const rp_named_piece *piece = &job->media.pieces[i];
        const int32_t edge = rp_pages_for(piece->span.begin + 1) * RP_PAGE_TOKENS;
        if (edge > length) break;
        if (edge <= choice->inserted || rp_media_trusted(job, edge) > piece->span.begin) continue;
        uint64_t tag;
        memcpy(&tag, piece->name.bytes + sizeof piece->name - sizeof tag, sizeof tag);
        if (!rp_cache_tag(engine->cache, &job->request.tenant, choice->tokens.ids, edge,
                          &choice->seq, tag)) {
            return false;
        }
    }
    return true;
}

const rp_tenant *rp_media_tenant(const rp_job *job) {
    return job->feeds_cache ? &job->request.tenant : &job->media.own_tenant;
}

static const float *find_output(rp_engine *engine, const rp_job *job, const rp_named_piece *piece) {
    return rp_store_get(engine->encoding.outputs, rp_media_tenant(job), &piece->name, NULL);
}

void rp_media_touch(rp_engine *engine, const rp_job *job) {
    for (int32_t i = 0; i < job->media.n_pieces; i++)
        find_output(engine, job, &job->media.pieces[i]);
}

const rp_named_piece *rp_media_missing(rp_engine *engine, const rp_job *job, int32_t begin,
                                       int32_t count) {
    const rp_job_media *media = &job->media;
    for (int32_t i = first_piece_from(media, begin); i < media->n_pieces; i++) {
        const rp_named_piece *piece = &media->pieces[i];
        if (count == 0 || piece->span.begin >= begin + count) break;
        if (!find_output(engine, job, piece)) return piece;
    }
    return NULL;
}

int32_t rp_media_ready(rp_engine *engine, const rp_job *job, int32_t begin, int32_t count) {
    const int32_t in_step = rp_smaller(count, engine->budget.max_tokens);
    const rp_named_piece *missing = rp_media_missing(engine, job, begin, in_step);
    return missing ? rp_larger(missing->span.begin - begin, 0) : count;
}

void rp_media_embed(rp_engine *engine, int32_t n_items) {
    const size_t width = (size_t)rp_model_config(engine->model)->spec.hidden_size;
    float *out = engine->encoding.rows;
    for (int32_t i = 0; i < n_items; i++) {
        const rp_job *job = engine->batch[i]->job;
        const int32_t begin = engine->batch[i]->step_begin, end = begin + engine->items[i].n_tokens;
        engine->items[i].embedded = out;
        for (int32_t p = first_piece_from(&job->media, begin); p < job->media.n_pieces; p++) {
            const rp_named_piece *piece = &job->media.pieces[p];
            const int32_t from = rp_larger(begin, piece->span.begin);
            if (from >= end) break;
            const size_t count = (size_t)(rp_smaller(end, end_of(piece)) - from) * width;
            memcpy(out, find_output(engine, job, piece) + (from - piece->span.begin) * width,
                   count * sizeof *out);
            out += count;
        }
    }
}
