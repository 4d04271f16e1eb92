#include "grammar/threads.h"

#include <string.h>

#include "grammar/lazy.h"

enum { ROOT = 0, NONE = -1, LEAST_SWEEP = 1024 };

#define PUSH(t, list, ...) RP_TALLY_PUSH(&(t)->tally, list, __VA_ARGS__)

static const rp_state *state_of(const rp_threads *t, rp_place place) {
    return &t->grammar->states.items[place.state];
}

static const uint8_t *text_of(const rp_threads *t, const rp_state *state) {
    return (const uint8_t *)t->grammar->text.items + state->a;
}

static rp_place moved_to(rp_place place, int32_t state) {
    place.state = state;
    return place;
}

/* Whether the rule can be finished from this place within the limit on nesting. */
static bool fits(const rp_threads *t, rp_place place) {
    return t->frames.items[place.frame].depth + state_of(t, place)->need <= RP_MAX_NESTING;
}

static const rp_object *object_of(const rp_threads *t, const rp_state *state) {
    return &t->grammar->objects.items[state->a];
}

static const rp_member *member_of(const rp_threads *t, const rp_object *object, int32_t index) {
    return &t->grammar->members.items[object->first + index];
}

static uint8_t byte_of_name(const rp_threads *t, const rp_member *member, int32_t at) {
    return (uint8_t)t->grammar->text.items[member->name + at];
}

static bool named_may_come(const rp_threads *t, rp_place place, const rp_object *object,
                           int32_t index) {
    const rp_member *member = member_of(t, object, index);
    return !rp_seen_has_member(&t->seen, place.record, index) &&
           (member->required || rp_seen_has_room(&t->seen, place.record, object)) &&
           fits(t, moved_to(place, member->state));
}

/* The end of the named members that start with the bytes which the thread has taken. */
static int32_t end_of_candidates(rp_threads *t, const rp_object *object, const rp_thread *thread) {
    int32_t end = thread->member + 1;
    while (end < object->n_named && member_of(t, object, end)->shared >= thread->matched) end++;
    t->tally.work += (uint64_t)(end - thread->member) / 4;
    return end;
}

/* The automaton of a string rule that a thread is about to enter, or NULL if memory runs out. */
static const rp_automaton *enter_string(rp_threads *t, int32_t rule) {
    const rp_automaton *source = &t->grammar->strings.items[rule].automaton;
    if (!source->targets) return source;
    if (!t->lazy) t->lazy = rp_alloc(t->grammar->strings.count, sizeof(rp_automaton *));
    if (!t->lazy) {
        t->tally.failed = true;
        return NULL;
    }
    if (!t->lazy[rule]) t->lazy[rule] = rp_lazy_create(source, &t->tally);
    return t->lazy[rule];
}

/* Whether a member that is not named may come, under a name that the object has not had. */
static bool other_may_come(rp_threads *t, rp_place place, const rp_object *object, int32_t index) {
    const rp_member *member = member_of(t, object, object->n_named + index);
    if (!rp_seen_has_room(&t->seen, place.record, object) ||
        !fits(t, moved_to(place, member->state))) {
        return false;
    }
    const rp_automaton *names = enter_string(t, member->automaton);
    const rp_string_scan start = {.state = RP_AUTOMATON_START, .quoting = object->quoting};
    return names &&
           rp_seen_judge_name(&t->seen, place.record, 0, names, &start) != RP_NAME_REPEATED;
}

static bool any_named_may_come(const rp_threads *t, rp_place place, const rp_object *object) {
    int32_t i = 0;
    while (i < object->n_named && !named_may_come(t, place, object, i)) i++;
    return i < object->n_named;
}

static bool any_member_may_come(rp_threads *t, rp_place place, const rp_object *object) {
    t->tally.work += (uint64_t)object->n_named / 4;
    bool found = any_named_may_come(t, place, object);
    for (int32_t i = 0; i < object->n_others && !found; i++) {
        found = other_may_come(t, place, object, i);
    }
    return found;
}

static void add_thread(rp_threads *t, rp_level *level, rp_thread thread) {
    const rp_state *state = state_of(t, thread.place);
    if (state->kind == RP_STATE_LITERAL) {
        rp_token_set_add(level->bytes, text_of(t, state)[thread.matched]);
    } else if (state->kind == RP_STATE_RANGE) {
        for (int32_t byte = state->a; byte <= state->b; byte++)
            rp_token_set_add(level->bytes, byte);
    } else if (state->kind == RP_STATE_NAME) {
        const rp_object *object = object_of(t, state);
        for (int32_t i = thread.member, end = end_of_candidates(t, object, &thread); i < end; i++) {
            if (!named_may_come(t, thread.place, object, i)) continue;
            rp_token_set_add(level->bytes,
                             byte_of_name(t, member_of(t, object, i), thread.matched));
        }
    } else if (state->kind != RP_STATE_TOKEN) {
        memset(level->bytes, 0xFF, sizeof level->bytes);
        level->in_key |= state->kind == RP_STATE_KEY;
    }
    (void)PUSH(t, t->threads, thread);
}

static int32_t last_visit(const rp_threads *t, int32_t state) {
    const int32_t last = t->last_visits[state];
    return (size_t)last < t->visits.count && t->visits.items[last].place.state == state ? last
                                                                                        : NONE;
}

/* Queues a place for this round, unless it is there already or would be a dead end. */
static void visit(rp_threads *t, rp_place place) {
    if (!fits(t, place)) return;
    /* All rules share RP_RETURN, so its frames keep track instead. */
    const int32_t last = place.state == RP_RETURN ? NONE : last_visit(t, place.state);
    for (int32_t i = last; i != NONE; i = t->visits.items[i].next, t->tally.work++) {
        if (memcmp(&t->visits.items[i].place, &place, sizeof place) == 0) return;
    }
    t->last_visits[place.state] = (int32_t)t->visits.count;
    (void)PUSH(t, t->visits, (rp_link){place, last});
}

/* The frame of this round for a call, or NONE if memory runs out. */
static int32_t frame_for(rp_threads *t, int32_t rule, int32_t depth, size_t first_new) {
    for (int32_t i = last_visit(t, rule); i != NONE; i = t->visits.items[i].next) {
        const int32_t index = t->visits.items[i].place.frame;
        const rp_frame *frame = &t->frames.items[index];
        if ((size_t)index >= first_new && frame->rule == rule && frame->depth == depth)
            return index;
    }
    if (!PUSH(t, t->frames, (rp_frame){.rule = rule, .depth = depth, .first_caller = NONE}))
        return NONE;
    const int32_t index = (int32_t)t->frames.count - 1;
    visit(t, (rp_place){.state = rule, .frame = index});
    return index;
}

static void call(rp_threads *t, rp_place place, const rp_state *state, size_t first_new) {
    const int32_t depth = t->frames.items[place.frame].depth + state->b;
    const int32_t index = frame_for(t, state->a, depth, first_new);
    if (index == NONE) return;
    rp_frame *frame = &t->frames.items[index];
    const rp_link caller = {moved_to(place, state->next), frame->first_caller};
    if (PUSH(t, t->callers, caller)) frame->first_caller = (int32_t)t->callers.count - 1;
    if (frame->returned_in == t->round) visit(t, caller.place);
}

static void go_back(rp_threads *t, rp_level *level, int32_t index) {
    rp_frame *frame = &t->frames.items[index];
    if (frame->returned_in == t->round) return;
    frame->returned_in = t->round;
    level->complete |= index == ROOT;
    for (int32_t i = frame->first_caller; i != NONE;
         i = t->callers.items[i].next, t->tally.work++) {
        visit(t, t->callers.items[i].place);
    }
}

/* Starts a level on top of another. */
static rp_level begin_round(rp_threads *t, const rp_level *below) {
    t->threads.count = below->end;
    t->frames.count = below->n_frames;
    t->callers.count = below->n_callers;
    rp_seen_set_ends(&t->seen, below->seen);
    t->visits.count = 0;
    t->round++;
    return (rp_level){.begin = below->end};
}

static void begin_member(rp_threads *t, rp_level *level, rp_place place, const rp_object *object) {
    if (any_named_may_come(t, place, object)) add_thread(t, level, (rp_thread){.place = place});
    for (int32_t i = 0; i < object->n_others; i++) {
        if (!other_may_come(t, place, object, i)) continue;
        visit(t, moved_to(place, member_of(t, object, object->n_named + i)->state));
    }
}

static void begin_string(rp_threads *t, rp_level *level, rp_place place, const rp_state *state) {
    if (!enter_string(t, state->a)) return;
    const bool may_repeat =
        state->kind == RP_STATE_KEY && rp_seen_has_names(&t->seen, place.record);
    const rp_string_scan scan = {.state = RP_AUTOMATON_START, .quoting = (uint16_t)state->b};
    add_thread(t, level, (rp_thread){.place = place, .may_repeat = may_repeat, .scan = scan});
}

/* Follows the visits to the states that wait for input. */
static void end_round(rp_threads *t, rp_level *level) {
    const size_t first_new = t->frames.count;
    for (size_t i = 0; i < t->visits.count; i++, t->tally.work++) {
        const rp_place place = t->visits.items[i].place;
        const rp_state *state = state_of(t, place);
        rp_place next = moved_to(place, state->next);
        switch (state->kind) {
        case RP_STATE_RETURN: go_back(t, level, place.frame); break;
        case RP_STATE_CALL: call(t, place, state, first_new); break;
        case RP_STATE_FORK:
            visit(t, next);
            visit(t, moved_to(place, state->a));
            break;
        case RP_STATE_MORE:
            next.turns += state->b != RP_UNBOUNDED || place.turns < state->a;
            if (place.turns < state->b) visit(t, next);
            break;
        case RP_STATE_ENOUGH:
            next.turns = 0;
            if (place.turns >= state->a) visit(t, next);
            break;
        case RP_STATE_NEEDS: visit(t, next); break;
        case RP_STATE_ANOTHER:
            if (any_member_may_come(t, place, object_of(t, state))) visit(t, next);
            break;
        case RP_STATE_FILLED:
            if (rp_seen_is_enough(&t->seen, place.record, object_of(t, state))) visit(t, next);
            break;
        case RP_STATE_NAME: begin_member(t, level, place, object_of(t, state)); break;
        case RP_STATE_STRING:
        case RP_STATE_KEY: begin_string(t, level, place, state); break;
        default:
            add_thread(t, level, (rp_thread){.place = place});
            if (state->kind == RP_STATE_WITHOUT) visit(t, next);
        }
    }
    level->end = t->threads.count;
    level->n_frames = t->frames.count;
    level->n_callers = t->callers.count;
    level->seen = rp_seen_get_ends(&t->seen);
}

bool rp_threads_start(rp_threads *t, const rp_grammar *grammar, rp_grammar_part rule) {
    *t = (rp_threads){.grammar = grammar, .round = 1, .sweep_at = LEAST_SWEEP};
    t->last_visits = rp_alloc(grammar->states.count, sizeof *t->last_visits);
    rp_seen_start(&t->seen, &t->tally);
    (void)PUSH(t, t->frames, (rp_frame){.first_caller = NONE});
    if (!t->last_visits || t->tally.failed) return false;
    visit(t, (rp_place){.state = rule, .frame = ROOT});
    end_round(t, &t->levels[0]);
    if (!t->tally.failed) rp_threads_commit(t, 0);
    return !t->tally.failed;
}

void rp_threads_free(rp_threads *t) {
    rp_free(t->threads.items);
    rp_free(t->frames.items);
    rp_free(t->callers.items);
    rp_free(t->visits.items);
    rp_free(t->last_visits);
    rp_seen_free(&t->seen);
    for (size_t i = 0; t->lazy && i < t->grammar->strings.count; i++) rp_lazy_free(&t->lazy[i]);
    rp_free(t->lazy);
}

enum { STAYS = 1, LEAVES = 2 };

static unsigned advance_in_name(rp_threads *t, const rp_object *object, rp_thread *thread,
                                uint8_t byte) {
    for (int32_t i = thread->member, end = end_of_candidates(t, object, thread); i < end; i++) {
        const rp_member *member = member_of(t, object, i);
        if (byte_of_name(t, member, thread->matched) != byte ||
            !named_may_come(t, thread->place, object, i)) {
            continue;
        }
        thread->member = i;
        return ++thread->matched == member->size ? LEAVES : STAYS;
    }
    return 0;
}

static unsigned advance_in_string(rp_threads *t, const rp_state *state, rp_thread *thread,
                                  uint8_t byte) {
    const rp_automaton *automaton = rp_threads_automaton(t, state->a);
    const rp_scan_result result = rp_string_scan_byte(&thread->scan, automaton, byte);
    if (result == RP_SCAN_REFUSED) return 0;
    thread->matched += state->kind == RP_STATE_KEY;
    if (thread->may_repeat) {
        const rp_name_verdict verdict =
            rp_seen_judge_name(&t->seen, thread->place.record, thread->matched, automaton,
                               result == RP_SCAN_INSIDE ? &thread->scan : NULL);
        if (verdict == RP_NAME_REPEATED) return 0;
        thread->may_repeat = verdict != RP_NAME_NEW;
    }
    return (result != RP_SCAN_CLOSED ? STAYS : 0) | (result != RP_SCAN_INSIDE ? LEAVES : 0);
}

/* What a byte does to a thread: nothing of these if it is refused. */
static unsigned advance(rp_threads *t, const rp_state *state, rp_thread *thread, uint8_t byte) {
    switch (state->kind) {
    case RP_STATE_TOKEN: return 0;
    case RP_STATE_RANGE: return byte >= state->a && byte <= state->b ? LEAVES : 0;
    case RP_STATE_LITERAL:
        if (text_of(t, state)[thread->matched] != byte) return 0;
        return ++thread->matched == state->b ? LEAVES : STAYS;
    case RP_STATE_NAME: return advance_in_name(t, object_of(t, state), thread, byte);
    case RP_STATE_STRING:
    case RP_STATE_KEY: return advance_in_string(t, state, thread, byte);
    default:
        if (state->b == 0) return STAYS | LEAVES;
        thread->matched = rp_markers_advance(text_of(t, state), state->b, thread->matched, byte);
        if (thread->matched >= 0) return state->kind == RP_STATE_THROUGH ? STAYS : STAYS | LEAVES;
        return state->kind == RP_STATE_THROUGH && thread->matched == RP_MARKER_FOUND ? LEAVES : 0;
    }
}

/* Where a thread goes on once its state has had all of its input. */
static rp_place leave(rp_threads *t, const rp_state *state, const rp_thread *thread) {
    rp_place place = moved_to(thread->place, state->next);
    if (state->kind == RP_STATE_NAME) {
        const rp_member *member = member_of(t, object_of(t, state), thread->member);
        place.state = member->state;
        place.record = rp_seen_add_member(&t->seen, place.record, thread->member, member->required);
    } else if (state->kind == RP_STATE_KEY) {
        /* Several automata may take one name. With a record each, they would never meet again. */
        rp_frame *frame = &t->frames.items[place.frame];
        if (frame->recorded_in != t->round) {
            frame->record = rp_seen_add_name(&t->seen, place.record, thread->matched);
        }
        frame->recorded_in = t->round;
        place.record = frame->record;
    }
    return place;
}

bool rp_threads_take_byte(rp_threads *t, int level, uint8_t byte, bool go_on) {
    const rp_level *from = &t->levels[level];
    if (!rp_level_may_take(from, byte)) return false;
    rp_level *to = &t->levels[level + 1];
    if (go_on) *to = begin_round(t, from);
    if (from->in_key) {
        rp_seen_set_ends(&t->seen, from->seen);
        if (!PUSH(t, t->seen.text, byte)) return false;
    }
    bool taken = false;
    t->tally.work += from->end - from->begin;
    for (size_t i = from->begin; i < from->end; i++) {
        rp_thread thread = t->threads.items[i];
        const rp_state *state = state_of(t, thread.place);
        const unsigned outcome = advance(t, state, &thread, byte);
        if (outcome && !go_on) return true;
        if (outcome & STAYS) add_thread(t, to, thread);
        if (outcome & LEAVES) visit(t, leave(t, state, &thread));
        taken |= outcome != 0;
    }
    if (taken) end_round(t, to);
    return taken;
}

bool rp_threads_take_token(rp_threads *t, int from, int32_t token, int text, int to) {
    const rp_level *source = &t->levels[from];
    rp_level level = begin_round(t, text < 0 ? source : &t->levels[text]);
    if (text >= 0) level = t->levels[text];
    bool taken = text >= 0;
    for (size_t i = source->begin; i < source->end; i++) {
        const rp_place place = t->threads.items[i].place;
        const rp_state *state = state_of(t, place);
        if (state->kind != RP_STATE_TOKEN || state->a != token) continue;
        visit(t, moved_to(place, state->next));
        taken = true;
    }
    end_round(t, &level);
    if (taken) t->levels[to] = level;
    return taken;
}

int rp_threads_guess_name_byte(rp_threads *t, int level) {
    for (size_t k = t->levels[level].begin; k < t->levels[level].end; k++) {
        const rp_thread *thread = &t->threads.items[k];
        const rp_state *state = rp_thread_state(t, thread);
        if (state->kind != RP_STATE_NAME || thread->matched == 0) continue;
        const rp_object *object = object_of(t, state);
        const rp_member *best = member_of(t, object, thread->member);
        for (int32_t i = thread->member, end = end_of_candidates(t, object, thread); i < end; i++) {
            const rp_member *member = member_of(t, object, i);
            if (member->rank < best->rank && named_may_come(t, thread->place, object, i)) {
                best = member;
            }
        }
        return byte_of_name(t, best, thread->matched);
    }
    return -1;
}

void rp_threads_leave_out_strings(rp_threads *t) {
    rp_level *to = &t->levels[1];
    *to = begin_round(t, &t->levels[0]);
    for (size_t i = 0; i < t->levels[0].end; i++) {
        const rp_thread thread = t->threads.items[i];
        if (!rp_thread_is_within_string(t, &thread)) add_thread(t, to, thread);
    }
    end_round(t, to);
}

/* Moves level 0's threads that are in this string rule to a new lazy automaton. */
static void renew_lazy(rp_threads *t, int32_t rule) {
    const rp_automaton *source = &t->grammar->strings.items[rule].automaton;
    rp_automaton *renewed = NULL;
    /* The first pass takes all the memory, so that a failure changes no thread. */
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < t->levels[0].end; i++) {
            rp_thread *thread = &t->threads.items[i];
            const rp_state *state = rp_thread_state(t, thread);
            if (!rp_state_is_string(state) || state->a != rule) continue;
            if (!renewed) renewed = rp_lazy_create(source, &t->tally);
            const int32_t copy =
                renewed ? rp_lazy_copy_state(renewed, t->lazy[rule], thread->scan.state)
                        : RP_AUTOMATON_DEAD;
            if (copy == RP_AUTOMATON_DEAD) {
                rp_lazy_free(&renewed);
                return;
            }
            if (pass == 1) thread->scan.state = copy;
        }
    }
    rp_lazy_free(&t->lazy[rule]);
    t->lazy[rule] = renewed;
}

void rp_threads_forget_lazy_states(rp_threads *t) {
    for (size_t i = 0; t->lazy && i < t->grammar->strings.count; i++) {
        if (t->lazy[i]) renew_lazy(t, (int32_t)i);
    }
}

/* What a sweep has copied so far. */
typedef struct {
    int32_t *numbers; /* the new one of each frame, or 0 */
    rp_frame *frames;
    rp_link *callers;
    uint32_t *records;
    size_t n_frames, n_callers, n_records;
} survivors;

/* Copies the frame and the record of a place, and gives it their new numbers. */
static void keep_place(rp_threads *t, survivors *kept, rp_place *place) {
    if (place->frame != ROOT && kept->numbers[place->frame] == 0) {
        kept->numbers[place->frame] = (int32_t)kept->n_frames;
        kept->frames[kept->n_frames++] = t->frames.items[place->frame];
    }
    place->frame = kept->numbers[place->frame];
    place->record = rp_seen_keep(&t->seen, place->record, kept->records, &kept->n_records);
}

/* Drops the frames and records that no thread can reach any more. Without memory it waits. */
static void sweep(rp_threads *t) {
    rp_level *level = &t->levels[0];
    survivors kept = {
        .numbers = rp_alloc(level->n_frames, sizeof *kept.numbers),
        .frames = rp_alloc(level->n_frames, sizeof *kept.frames),
        .callers = rp_alloc(level->n_callers, sizeof *kept.callers),
        .records = rp_alloc(level->seen.n_records, sizeof *kept.records),
    };
    if (kept.numbers && kept.frames && kept.callers && kept.records) {
        kept.frames[kept.n_frames++] = t->frames.items[ROOT];
        rp_seen_keep(&t->seen, RP_NOTHING_SEEN, kept.records, &kept.n_records);
        for (size_t i = 0; i < level->end; i++) keep_place(t, &kept, &t->threads.items[i].place);
        for (size_t i = 0; i < kept.n_frames; i++) {
            for (int32_t *link = &kept.frames[i].first_caller; *link != NONE;) {
                rp_link *copy = &kept.callers[kept.n_callers];
                *copy = t->callers.items[*link];
                keep_place(t, &kept, &copy->place);
                *link = (int32_t)kept.n_callers++;
                link = &copy->next;
            }
        }
        memcpy(t->frames.items, kept.frames, kept.n_frames * sizeof *kept.frames);
        memcpy(t->callers.items, kept.callers, kept.n_callers * sizeof *kept.callers);
        memcpy(t->seen.records.items, kept.records, kept.n_records * sizeof *kept.records);
        level->n_frames = kept.n_frames;
        level->n_callers = kept.n_callers;
        level->seen.n_records = kept.n_records;
        t->sweep_at = 2 * (kept.n_callers + kept.n_records) + LEAST_SWEEP;
    }
    rp_free(kept.numbers);
    rp_free(kept.frames);
    rp_free(kept.callers);
    rp_free(kept.records);
}

void rp_threads_commit(rp_threads *t, int level) {
    rp_level kept = t->levels[level];
    const size_t begin = kept.begin, count = kept.end - begin;
    kept.begin = t->threads.count = 0;
    kept.end = count < RP_MAX_THREADS ? count : RP_MAX_THREADS;
    memset(kept.bytes, 0, sizeof kept.bytes);
    for (size_t i = 0; i < kept.end; i++) add_thread(t, &kept, t->threads.items[begin + i]);
    t->levels[0] = kept;
    if (kept.n_callers + kept.seen.n_records >= t->sweep_at) sweep(t);
}
