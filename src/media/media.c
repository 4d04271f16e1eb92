#include "media/media.h"

#include <string.h>

#include "base/alloc.h"
#include "media/allowance.h"
#include "media/foreign.h"
#include "media/image.h"
#include "media/sound.h"

static rp_status hash_content(rp_media_facts *facts, const void *data, size_t size, rp_error *err) {
    rp_hash hash;
    rp_hash_begin(&hash);
    rp_hash_number(&hash, facts->kind);
    rp_hash_number(&hash, (uint64_t)facts->width);
    rp_hash_field(&hash, data, size);
    return rp_hash_end(&hash, &facts->content, err);
}

static rp_status inspect_image(const uint8_t *bytes, size_t size, rp_media_facts *out,
                               rp_error *err) {
    rp_image image;
    RP_TRY(rp_image_decode(bytes, size, &image, err));
    *out = (rp_media_facts){.kind = RP_MEDIA_IMAGE, .width = image.width, .height = image.height};
    const rp_status status =
        hash_content(out, image.rgb, (size_t)image.width * (size_t)image.height * 3, err);
    rp_image_free(&image);
    return status;
}

static rp_status inspect_sound(const uint8_t *bytes, size_t size, rp_media_facts *out,
                               rp_error *err) {
    rp_sound sound;
    RP_TRY(rp_sound_decode(bytes, size, &sound, err));
    *out = (rp_media_facts){.kind = RP_MEDIA_SOUND, .n_samples = sound.n_samples};
    const rp_status status =
        hash_content(out, sound.samples, (size_t)sound.n_samples * sizeof(float), err);
    rp_sound_free(&sound);
    return status;
}

/* How long it is shows only once it is decoded, so it counts as the longest. */
rp_status rp_media_inspect_sound(const uint8_t *bytes, size_t size, rp_media_facts *out,
                                 rp_error *err) {
    const size_t most = (size_t)RP_MAX_SOUND_SECONDS * RP_SAMPLE_RATE * sizeof(float);
    rp_allowance_take(most);
    const rp_status status = inspect_sound(bytes, size, out, err);
    rp_allowance_give(most);
    return status;
}

rp_status rp_media_inspect(const uint8_t *bytes, size_t size, rp_media_facts *out, rp_error *err) {
    if (rp_is_image(bytes, size)) return inspect_image(bytes, size, out, err);
    if (rp_is_sound(bytes, size)) return rp_media_inspect_sound(bytes, size, out, err);
    return rp_media_refuse((rp_bytes){bytes, size}, err);
}

rp_media *rp_media_create(const uint8_t *bytes, size_t size, const rp_media_facts *facts,
                          rp_detail detail) {
    rp_media *media = rp_realloc(NULL, 1, sizeof *media + size);
    if (!media) return NULL;
    atomic_init(&media->holders, 1);
    media->facts = *facts;
    media->detail = detail;
    media->size = size;
    memcpy(media->bytes, bytes, size);
    return media;
}

rp_media *rp_media_hold(rp_media *media) {
    atomic_fetch_add(&media->holders, 1);
    return media;
}

void rp_media_free(rp_media **media) {
    if (*media && atomic_fetch_sub(&(*media)->holders, 1) == 1) rp_free(*media);
    *media = NULL;
}
