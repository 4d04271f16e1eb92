/* The encoder's outputs get room for as many tokens as the pages hold, so a chat that fits the
 * cache keeps them all. They have a bound of their own, since they must outlast the KV made from
 * them. */
#include "engine/state.h"

enum { NOTES_SHARE = 64, MOST_NOTES = 64 << 20 };

rp_media_share rp_media_share_of(const rp_engine *engine) {
    const rp_config *config = rp_model_config(engine->model);
    const rp_encoder_config *encoder = &config->encoder;
    const uint64_t page_size = rp_runner_page_size(rp_model_runner(engine->model));
    rp_media_share share = {.kv = engine->options.cache_bytes, .least_cache = 2 * page_size};
    if (!encoder->sense && !engine->options.transcribes) return share;
    share.notes = share.kv / NOTES_SHARE < MOST_NOTES ? share.kv / NOTES_SHARE : MOST_NOTES;
    share.kv -= share.notes;
    if (encoder->sense) {
        const uint64_t row = (uint64_t)config->spec.hidden_size * sizeof(float);
        const uint64_t most_rows = encoder->sense == RP_SENSE_SIGHT ? (uint64_t)encoder->tile_tokens
                                                                    : RP_SOUND_POSITIONS / 2;
        const uint64_t piece = most_rows * row + RP_STORE_OVERHEAD;
        const uint64_t for_a_page = RP_PAGE_TOKENS * piece / most_rows + 1;
        share.outputs = share.kv / (page_size + for_a_page) * for_a_page;
        if (share.outputs < piece) share.outputs = piece;
        share.kv = share.kv > share.outputs ? share.kv - share.outputs : 0;
        share.least_cache += piece > 2 * for_a_page ? piece : 2 * for_a_page;
    }
    share.least_cache += share.least_cache / (NOTES_SHARE - 1) + 1;
    return share;
}
