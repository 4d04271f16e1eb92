#include "media/pieces.h"

int32_t rp_media_count_pieces(const rp_encoders *encoders, const rp_media *media) {
    const rp_encoder_config *encoder = &encoders->of[media->facts.kind];
    return encoder->rules->count(encoder, media);
}

rp_piece_shape rp_media_measure(const rp_encoders *encoders, const rp_media *media, int32_t piece) {
    const rp_encoder_config *encoder = &encoders->of[media->facts.kind];
    return encoder->rules->measure(encoder, media, piece);
}

int64_t rp_media_count_tokens(const rp_encoders *encoders, const rp_media *media) {
    int64_t count = 0;
    for (int32_t i = rp_media_count_pieces(encoders, media); i-- > 0;)
        count += rp_media_measure(encoders, media, i).n_tokens;
    return count;
}

rp_status rp_media_name_piece(const rp_encoders *encoders, const rp_media *media, int32_t piece,
                              rp_digest *out, rp_error *err) {
    const rp_encoder_config *encoder = &encoders->of[media->facts.kind];
    rp_digest item;
    rp_hash hash;
    rp_hash_begin(&hash);
    rp_hash_bytes(&hash, &media->facts.content, sizeof media->facts.content);
    rp_hash_number(&hash, (uint64_t)rp_media_measure(encoders, media, piece).variant);
    if (!encoder->is_integral) rp_hash_bytes(&hash, &encoder->digest, sizeof encoder->digest);
    RP_TRY(rp_hash_end(&hash, &item, err));
    rp_hash_begin(&hash);
    rp_hash_bytes(&hash, &item, sizeof item);
    rp_hash_number(&hash, (uint64_t)piece);
    return rp_hash_end(&hash, out, err);
}

rp_status rp_media_load(const rp_encoders *encoders, const rp_media *media, rp_pieces *out,
                        rp_error *err) {
    const rp_encoder_config *encoder = &encoders->of[media->facts.kind];
    *out = (rp_pieces){0};
    return encoder->rules->load(encoder, media, out, err);
}
