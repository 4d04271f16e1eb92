#include "grammar/seen.h"

#include <string.h>

/* The words of a record. BITS is the first of a set of the named members, without its trailing
 * zeros. Once rp_seen_keep has moved a record, its SIZE is 0 and its COUNT is the new number. */
enum { SIZE, COUNT, N_REQUIRED, LAST_NAME, BITS };

/* These bound the time and the memory of remembering unlisted names: their bytes, how many earlier
 * ones a name is compared with, and how many a reply keeps. */
enum { MAX_NAME_SIZE = 256, MAX_COMPARED = 1024, MAX_NAMES = 1 << 16 };

void rp_seen_start(rp_seen *seen, rp_matcher_effort *tally) {
    *seen = (rp_seen){.tally = tally};
    for (int i = 0; i < BITS; i++) (void)RP_TALLY_PUSH(tally, seen->records, i == SIZE ? BITS : 0);
}

void rp_seen_free(rp_seen *seen) {
    rp_free(seen->records.items);
    rp_free(seen->names.items);
    rp_free(seen->text.items);
}

bool rp_seen_is_enough(const rp_seen *seen, int32_t record, const rp_object *object) {
    const uint32_t *words = seen->records.items + record;
    return (int32_t)words[N_REQUIRED] == object->n_required &&
           (int32_t)words[COUNT] >= object->least;
}

bool rp_seen_has_room(const rp_seen *seen, int32_t record, const rp_object *object) {
    const uint32_t *words = seen->records.items + record;
    return (int32_t)(words[COUNT] - words[N_REQUIRED]) < object->most - object->n_required;
}

bool rp_seen_has_member(const rp_seen *seen, int32_t record, int32_t index) {
    const uint32_t *words = seen->records.items + record, at = BITS + (uint32_t)index / 32;
    return at < words[SIZE] && words[at] >> index % 32 & 1;
}

bool rp_seen_has_names(const rp_seen *seen, int32_t record) {
    return seen->records.items[record + LAST_NAME] != 0;
}

/* A copy of the record with at least `size` words, which counts one more member; or NULL. */
static uint32_t *extend(rp_seen *seen, int32_t record, uint32_t size) {
    const uint32_t old_size = seen->records.items[record + SIZE];
    if (size < old_size) size = old_size;
    if (!RP_TALLY_ROOM(seen->tally, seen->records, size)) return NULL;
    uint32_t *words = seen->records.items + seen->records.count;
    seen->records.count += size;
    for (uint32_t i = 0; i < size; i++) {
        words[i] = i < old_size ? seen->records.items[(uint32_t)record + i] : 0;
    }
    words[SIZE] = size;
    words[COUNT]++;
    return words;
}

int32_t rp_seen_add_member(rp_seen *seen, int32_t record, int32_t index, bool required) {
    const uint32_t at = BITS + (uint32_t)index / 32;
    uint32_t *words = extend(seen, record, at + 1);
    if (!words) return record;
    words[at] |= 1U << index % 32;
    words[N_REQUIRED] += required;
    return (int32_t)(words - seen->records.items);
}

int32_t rp_seen_add_name(rp_seen *seen, int32_t record, int32_t size) {
    uint32_t *words = extend(seen, record, BITS);
    if (!words) return record;
    const rp_seen_name name = {(int32_t)seen->text.count - size, size, (int32_t)words[LAST_NAME]};
    if (size <= MAX_NAME_SIZE && seen->names.count < MAX_NAMES &&
        RP_TALLY_PUSH(seen->tally, seen->names, name)) {
        words[LAST_NAME] = (uint32_t)seen->names.count;
    }
    return (int32_t)(words - seen->records.items);
}

/* Whether the string can go on from `scan` to something that is none of `earlier`. Those are places
 * in the text, at names that agree with it in their first `depth` bytes. */
static bool has_new_ending(const rp_seen *seen, const rp_automaton *automaton, rp_string_scan scan,
                           int32_t *earlier, size_t count, int32_t depth) {
    for (int byte = ' '; byte <= UINT8_MAX; byte++) {
        rp_string_scan next = scan;
        const rp_scan_result result = rp_string_scan_byte(&next, automaton, (uint8_t)byte);
        seen->tally->work += result == RP_SCAN_REFUSED ? 1 : count;
        if (result == RP_SCAN_REFUSED) continue;
        size_t n_agreeing = 0;
        for (size_t i = 0; i < count; i++) {
            const int32_t at = earlier[i];
            if (seen->text.items[at + depth] != byte) continue;
            earlier[i] = earlier[n_agreeing];
            earlier[n_agreeing++] = at;
        }
        if (n_agreeing == 0 ||
            (result == RP_SCAN_INSIDE &&
             has_new_ending(seen, automaton, next, earlier, n_agreeing, depth + 1))) {
            return true;
        }
    }
    return false;
}

rp_name_verdict rp_seen_judge_name(const rp_seen *seen, int32_t record, int32_t size,
                                   const rp_automaton *automaton, const rp_string_scan *scan) {
    if (scan && automaton->endless) return RP_NAME_UNDECIDED;
    int32_t agreeing[MAX_COMPARED];
    size_t count = 0;
    const uint8_t *text = seen->text.items;
    const size_t begin = seen->text.count - (size_t)size;
    int32_t index = (int32_t)seen->records.items[record + LAST_NAME];
    for (int i = 0; index > 0 && i < MAX_COMPARED; i++, seen->tally->work++) {
        const rp_seen_name *name = &seen->names.items[index - 1];
        if ((scan ? name->size > size : name->size == size) &&
            memcmp(text + name->at, text + begin, (size_t)size) == 0) {
            agreeing[count++] = name->at;
        }
        index = name->earlier;
    }
    if (count == 0) return RP_NAME_NEW;
    return scan && has_new_ending(seen, automaton, *scan, agreeing, count, size) ? RP_NAME_UNDECIDED
                                                                                 : RP_NAME_REPEATED;
}

int32_t rp_seen_keep(rp_seen *seen, int32_t record, uint32_t *kept, size_t *n_kept) {
    uint32_t *words = seen->records.items + record;
    if (words[SIZE] > 0) {
        memcpy(kept + *n_kept, words, words[SIZE] * sizeof *words);
        words[COUNT] = (uint32_t)*n_kept;
        *n_kept += words[SIZE];
        words[SIZE] = 0;
    }
    return (int32_t)words[COUNT];
}
