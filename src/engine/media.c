#include "engine/media.h"

#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"

enum { NAME_TOKENS = sizeof(rp_digest) / sizeof(uint32_t) };

/* An item's pieces come whole and in order, each on placeholders of its own. */
static bool is_in_place(const rp_encoders *encoders, const rp_request *request, int32_t i) {
    const rp_media_span *span = &request->media[i], *before = i > 0 ? span - 1 : NULL;
    const int32_t n_pieces = rp_media_count_pieces(encoders, span->media);
    const int32_t first = i - span->piece;
    if (span->piece < 0 || span->piece >= n_pieces || first < 0 ||
        first + n_pieces > request->n_media || request->media[first].media != span->media ||
        request->media[first + n_pieces - 1].piece != n_pieces - 1 ||
        span->count != rp_media_measure(encoders, span->media, span->piece).n_tokens ||
        span->count < 1 || span->begin < (before ? before->begin + before->count : 0) ||
        span->begin > request->n_prompt - span->count) {
        return false;
    }
    for (int32_t at = span->begin; at < span->begin + span->count; at++) {
        if (request->prompt[at] != encoders->of[span->media->facts.kind].placeholder) return false;
    }
    return true;
}

static rp_status check(const rp_encoders *encoders, const rp_request *request, rp_error *err) {
    if (request->prompt_logprobs_from >= 0) {
        return rp_fail(err, RP_UNSUPPORTED, "a prompt with pictures or sound has no logprobs");
    }
    for (int32_t i = 0; i < request->n_media; i++) {
        const rp_media_kind kind = request->media[i].media->facts.kind;
        if (!rp_encoders_take(encoders, kind)) {
            return rp_fail(err, RP_UNSUPPORTED, "this model cannot %s",
                           kind == RP_MEDIA_IMAGE ? "see" : "hear");
        }
        if (!is_in_place(encoders, request, i)) {
            return rp_fail(err, RP_INVALID, "the prompt's tokens do not fit its media");
        }
    }
    return RP_OK;
}

static void add_picture(rp_job_media *own, const rp_encoders *encoders, const rp_media_span *span) {
    const int32_t columns = rp_media_measure(encoders, span->media, span->piece).columns;
    const int32_t earlier = own->n_pictures > 0 ? own->pictures[own->n_pictures - 1].lag : 0;
    const int32_t lag = earlier + span->count - rp_larger(columns, span->count / columns);
    own->pictures[own->n_pictures++] =
        (rp_picture){span->begin, span->begin + span->count, columns, lag};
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

rp_status rp_job_media_init(rp_job_media *own, const rp_encoders *encoders, rp_request *request,
                            rp_error *err) {
    if (request->n_media <= 0) return RP_OK;
    RP_TRY(check(encoders, request, err));
    own->pieces = rp_alloc((size_t)request->n_media, sizeof *own->pieces);
    own->ranges = rp_alloc((size_t)request->n_media, sizeof *own->ranges);
    own->items = rp_alloc((size_t)request->n_media, sizeof *own->items);
    own->pictures = rp_alloc((size_t)request->n_media, sizeof *own->pictures);
    if (!own->pieces || !own->ranges || !own->items || !own->pictures) return rp_no_memory(err);
    for (int32_t i = 0; i < request->n_media; i++) {
        rp_named_piece *piece = &own->pieces[own->n_pieces++];
        const rp_media_span span = piece->span = request->media[i];
        own->ranges[i] = (rp_token_range){span.begin, span.begin + span.count};
        rp_media_hold(span.media);
        RP_TRY(rp_media_name_piece(encoders, span.media, span.piece, &piece->name, err));
        if (span.media->facts.kind == RP_MEDIA_IMAGE) add_picture(own, encoders, &span);
        write_tokens(piece, (int32_t *)request->prompt);
        if (span.piece == 0) own->items[own->n_items++].begin = span.begin;
        own->items[own->n_items - 1].end = span.begin + span.count;
    }
    own->keeps_pictures_whole =
        encoders->of[RP_MEDIA_IMAGE].pictures.mutual_layers != RP_IN_NO_LAYERS;
    request->media = NULL;
    /* No client's salt has this hash, and no two jobs share an address. */
    const uintptr_t address = (uintptr_t)own;
    own->own_tenant.key = request->tenant.key;
    memcpy(&own->own_tenant.salt, &address, sizeof address);
    return RP_OK;
}

void rp_job_media_free(rp_job_media *own) {
    for (int32_t i = 0; i < own->n_pieces; i++) rp_media_free(&own->pieces[i].span.media);
    rp_free(own->pieces);
    rp_free(own->ranges);
    rp_free(own->items);
    rp_free(own->pictures);
}

int32_t rp_media_first_piece(const rp_job_media *media, int32_t at) {
    return rp_range_after(media->ranges, media->n_pieces, at);
}

int32_t rp_media_round_chunk(const rp_job_media *media, int32_t begin, int32_t count,
                             int32_t *n_spare) {
    const rp_batch_item all = {.pictures = media->pictures, .n_pictures = media->n_pictures};
    const int32_t end = begin + count;
    const rp_picture *picture =
        media->keeps_pictures_whole && count > 0 ? rp_item_picture_at(&all, end - 1) : NULL;
    if (!picture || picture->end <= end) return count;
    if (picture->end - end > *n_spare) return rp_larger(picture->begin - begin, 0);
    *n_spare -= picture->end - end;
    return picture->end - begin;
}

int32_t rp_media_trusted(const rp_job_media *media, int32_t length) {
    const int32_t index = rp_media_first_piece(media, length);
    if (index == media->n_pieces) return length;
    const int32_t begin = media->pieces[index].span.begin;
    return length < begin + NAME_TOKENS ? rp_smaller(length, begin) : length;
}

bool rp_media_tag(const rp_job_media *media, int32_t length, uint64_t *tag) {
    if (rp_media_trusted(media, length) == length) return false;
    const rp_digest *name = &media->pieces[rp_media_first_piece(media, length)].name;
    memcpy(tag, name->bytes + sizeof *name - sizeof *tag, sizeof *tag);
    return true;
}
