#include "sample/track_record.h"

#include "base/bounds.h"

/* How often a guess is right, by its probability, until a reply shows otherwise. */
static const struct {
    float up_to, chance;
} classes[RP_GUESS_CLASSES] = {{0.15F, 0.25F}, {0.3F, 0.45F}, {0.5F, 0.6F},
                               {0.7F, 0.75F},  {0.9F, 0.85F}, {1, 0.95F}};
static const float USUAL_CHANCE = 0.7F;

enum { LONGEST_REST_LOG2 = 7 };

void rp_track_record_test(rp_track_record *record, const int32_t *tokens, int32_t n_tokens) {
    for (int32_t i = 0; i < record->count && record->first + i < n_tokens; i++) {
        const bool hit = record->guesses[i] == tokens[record->first + i];
        rp_hit_rate_add(&record->all, hit);
        rp_hit_rate_add(&record->classes[record->guess_classes[i]], hit);
        record->n_misses = hit ? 0 : record->n_misses + 1;
        if (!hit) break;
    }
    record->first = n_tokens;
    record->count = 0;
}

float rp_track_record_add(rp_track_record *record, int32_t guess, float probability) {
    int32_t c = 0;
    while (c + 1 < RP_GUESS_CLASSES && !(probability <= classes[c].up_to)) c++;
    record->guesses[record->count] = guess;
    record->guess_classes[record->count++] = c;
    return rp_hit_rate_chance(&record->classes[c], classes[c].chance);
}

float rp_track_record_chance(const rp_track_record *record) {
    return rp_hit_rate_chance(&record->all, USUAL_CHANCE);
}

int32_t rp_track_record_rest(const rp_track_record *record) {
    return 1 << rp_smaller(record->n_misses, LONGEST_REST_LOG2);
}
