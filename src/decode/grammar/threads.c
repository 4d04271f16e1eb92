#include "decode/grammar/threads.h"

#include <string.h>

enum { ROOT = 0, NONE = -1, LEAST_SWEEP = 1024 };

/* Like RP_LIST_PUSH, for lists that are bounded by the grammar, not by an effort. */
#define PUSH(t, list, ...)                                                                         \
    ((list).count < (list).capacity ||                                                             \
             rp_grow(&(list).items, &(list).capacity, (list).count + 1, sizeof *(list).items)      \
         ? ((list).items[(list).count++] = (__VA_ARGS__), true)                                    \
         : !((t)->failed = true))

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

static void add_thread(rp_threads *t, rp_level *level, rp_thread thread) {
    const rp_state *state = state_of(t, thread.place);
    if (state->kind == RP_STATE_LITERAL) {
        rp_token_set_add(level->bytes, text_of(t, state)[thread.matched]);
    } else if (state->kind == RP_STATE_RANGE) {
        for (int32_t byte = state->a; byte <= state->b; byte++)
            rp_token_set_add(level->bytes, byte);
    } else if (state->kind != RP_STATE_TOKEN) {
        memset(level->bytes, 0xFF, sizeof level->bytes);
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
    if (t->frames.items[place.frame].depth + state_of(t, place)->need > RP_MAX_NESTING) return;
    /* All rules share RP_RETURN, so its frames keep track instead. */
    const int32_t last = place.state == RP_RETURN ? NONE : last_visit(t, place.state);
    for (int32_t i = last; i != NONE; i = t->visits.items[i].next, t->work++) {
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
    if (!PUSH(t, t->frames, (rp_frame){rule, depth, NONE, 0})) return NONE;
    const int32_t index = (int32_t)t->frames.count - 1;
    visit(t, (rp_place){rule, index, 0});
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
    for (int32_t i = frame->first_caller; i != NONE; i = t->callers.items[i].next, t->work++) {
        visit(t, t->callers.items[i].place);
    }
}

/* Starts a level on top of another. */
static rp_level begin_round(rp_threads *t, const rp_level *below) {
    t->threads.count = below->end;
    t->frames.count = below->n_frames;
    t->callers.count = below->n_callers;
    t->visits.count = 0;
    t->round++;
    return (rp_level){.begin = below->end};
}

/* Follows the visits to the states that wait for input. */
static void end_round(rp_threads *t, rp_level *level) {
    const size_t first_new = t->frames.count;
    for (size_t i = 0; i < t->visits.count; i++, t->work++) {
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
        default:
            add_thread(t, level, (rp_thread){.place = place, .scan.state = RP_AUTOMATON_START});
            if (state->kind == RP_STATE_WITHOUT) visit(t, next);
        }
    }
    level->end = t->threads.count;
    level->n_frames = t->frames.count;
    level->n_callers = t->callers.count;
}

bool rp_threads_start(rp_threads *t, const rp_grammar *grammar) {
    *t = (rp_threads){.grammar = grammar, .round = 1, .sweep_at = LEAST_SWEEP};
    t->last_visits = rp_alloc(grammar->states.count, sizeof *t->last_visits);
    if (!t->last_visits || !PUSH(t, t->frames, (rp_frame){.first_caller = NONE})) return false;
    visit(t, (rp_place){grammar->start, ROOT, 0});
    end_round(t, &t->levels[0]);
    if (!t->failed) rp_threads_commit(t, 0);
    return !t->failed;
}

void rp_threads_free(rp_threads *t) {
    rp_free(t->threads.items);
    rp_free(t->frames.items);
    rp_free(t->callers.items);
    rp_free(t->visits.items);
    rp_free(t->last_visits);
}

enum { STAYS = 1, LEAVES = 2 };

/* What a byte does to a thread: nothing of these if it is refused. */
static unsigned advance(const rp_threads *t, const rp_state *state, rp_thread *thread,
                        uint8_t byte) {
    switch (state->kind) {
    case RP_STATE_TOKEN: return 0;
    case RP_STATE_RANGE: return byte >= state->a && byte <= state->b ? LEAVES : 0;
    case RP_STATE_LITERAL:
        if (text_of(t, state)[thread->matched] != byte) return 0;
        return ++thread->matched == state->b ? LEAVES : STAYS;
    case RP_STATE_STRING: {
        const rp_automaton *automaton = &t->grammar->strings.items[state->a].automaton;
        const rp_scan_result result = rp_string_scan_byte(&thread->scan, automaton, byte);
        return result == RP_SCAN_INSIDE ? STAYS : result == RP_SCAN_CLOSED ? LEAVES : 0;
    }
    default:
        if (state->b == 0) return STAYS | LEAVES;
        thread->matched = rp_marker_advance(text_of(t, state), state->b, thread->matched, byte);
        if (state->kind == RP_STATE_THROUGH) return thread->matched == state->b ? LEAVES : STAYS;
        return thread->matched == state->b ? 0 : STAYS | LEAVES;
    }
}

bool rp_threads_take_byte(rp_threads *t, int level, uint8_t byte, bool go_on) {
    const rp_level *from = &t->levels[level];
    if (!rp_level_may_take(from, byte)) return false;
    rp_level *to = &t->levels[level + 1];
    if (go_on) *to = begin_round(t, from);
    bool taken = false;
    t->work += from->end - from->begin;
    for (size_t i = from->begin; i < from->end; i++) {
        rp_thread thread = t->threads.items[i];
        const rp_state *state = state_of(t, thread.place);
        const unsigned outcome = advance(t, state, &thread, byte);
        if (outcome && !go_on) return true;
        if (outcome & STAYS) add_thread(t, to, thread);
        if (outcome & LEAVES) visit(t, moved_to(thread.place, state->next));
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

void rp_threads_leave_out_strings(rp_threads *t) {
    rp_level *to = &t->levels[1];
    *to = begin_round(t, &t->levels[0]);
    for (size_t i = 0; i < t->levels[0].end; i++) {
        const rp_thread thread = t->threads.items[i];
        if (!rp_thread_is_between_characters(t, &thread)) add_thread(t, to, thread);
    }
    end_round(t, to);
}

/* The new number of a frame that is still in use. */
static int32_t keep_frame(const rp_threads *t, int32_t *numbers, rp_frame *kept, size_t *n_kept,
                          int32_t frame) {
    if (frame != ROOT && numbers[frame] == 0) {
        numbers[frame] = (int32_t)*n_kept;
        kept[(*n_kept)++] = t->frames.items[frame];
    }
    return numbers[frame];
}

/* Copies the frames that a thread can still return through. Without memory it waits. */
static void sweep(rp_threads *t) {
    rp_level *level = &t->levels[0];
    int32_t *numbers = rp_alloc(level->n_frames, sizeof *numbers);
    rp_frame *frames = rp_alloc(level->n_frames, sizeof *frames);
    rp_link *callers = rp_alloc(level->n_callers, sizeof *callers);
    if (numbers && frames && callers) {
        size_t n_frames = 1, n_callers = 0;
        frames[ROOT] = t->frames.items[ROOT];
        for (size_t i = 0; i < level->end; i++) {
            rp_place *place = &t->threads.items[i].place;
            place->frame = keep_frame(t, numbers, frames, &n_frames, place->frame);
        }
        for (size_t i = 0; i < n_frames; i++) {
            for (int32_t *link = &frames[i].first_caller; *link != NONE;) {
                rp_link *copy = &callers[n_callers];
                *copy = t->callers.items[*link];
                copy->place.frame = keep_frame(t, numbers, frames, &n_frames, copy->place.frame);
                *link = (int32_t)n_callers++;
                link = &copy->next;
            }
        }
        memcpy(t->frames.items, frames, n_frames * sizeof *frames);
        memcpy(t->callers.items, callers, n_callers * sizeof *callers);
        level->n_frames = n_frames;
        level->n_callers = n_callers;
        t->sweep_at = 2 * n_callers + LEAST_SWEEP;
    }
    rp_free(numbers);
    rp_free(frames);
    rp_free(callers);
}

void rp_threads_commit(rp_threads *t, int level) {
    rp_level kept = t->levels[level];
    const size_t begin = kept.begin, count = kept.end - begin;
    kept.begin = t->threads.count = 0;
    kept.end = count < RP_MAX_THREADS ? count : RP_MAX_THREADS;
    memset(kept.bytes, 0, sizeof kept.bytes);
    for (size_t i = 0; i < kept.end; i++) add_thread(t, &kept, t->threads.items[begin + i]);
    t->levels[0] = kept;
    if (kept.n_callers >= t->sweep_at) sweep(t);
}
