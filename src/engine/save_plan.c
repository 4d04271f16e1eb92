#include "engine/save_plan.h"

#include <string.h>

#include "base/bounds.h"

/* Regular guesses take as many bytes as the KV between them, within these bounds on the pages. */
enum { LEAST_SPACING = 8, MOST_SPACING = 64 };

/* The tiers' checkpoints take up to four times the bytes of their KV. But eight pages always earn
 * one: computing those takes far longer than writing a state does. */
enum { TIER_FACTOR = 4, MOST_TIER_SPACING = 8 };

/* A shorter prefix earns one too, from this length on, if many prompts are likely to share it. */
enum { LEAST_SHARED = 128 };

/* The guess near a prompt's end leaves room for a question, and must save a good many tokens. */
enum { QUESTION_TOKENS = 128, LEAST_DOCUMENT = 256 };

/* Regular guesses keep at most a quarter of the window pages. A prompt that adds two windows of
 * text may well be a document, on which other conversations will follow. */
enum { WINDOWS_APART = 4, DOCUMENT_WINDOWS = 2 };

/* Windows are kept for questions of up to so many tokens. One that is more than this share of the
 * new text is unlikely. */
enum { LONGEST_QUESTION = 2048, QUESTION_SHARE = 4 };

static int32_t page_start(int32_t length) {
    return length - length % RP_PAGE_TOKENS;
}

static void add(rp_save_plan *plan, int32_t length, rp_save_reason reason) {
    rp_save_point *at = plan->points, *end = plan->points + plan->count;
    while (at < end && at->length < length) at++;
    if (at < end && at->length == length) {
        if (at->reason < reason) at->reason = reason;
    } else if (length > plan->saved && plan->count < RP_MAX_SAVE_POINTS) {
        memmove(at + 1, at, (size_t)(end - at) * sizeof *at);
        *at = (rp_save_point){length, reason};
        plan->count++;
    }
}

void rp_save_plan_add_fork(rp_save_plan *plan, int32_t length) {
    if (plan->spacing > 0) add(plan, length, RP_SAVE_FORK);
}

static int32_t guess_after(const rp_save_plan *plan, int32_t length) {
    return length - length % plan->spacing + plan->spacing;
}

static int32_t question_start(const rp_save_query *query) {
    return page_start(query->last_hit - QUESTION_TOKENS);
}

/* The question may be longer than was thought. So more checkpoints lie one window before it, two,
 * four and so on. Those that are a window apart keep every page between them. */
static void add_document(rp_save_plan *plan, const rp_save_query *query) {
    const int32_t question = question_start(query), n_new = question - query->resumed;
    if (n_new < LEAST_DOCUMENT) return;
    add(plan, question, n_new / DOCUMENT_WINDOWS >= query->window ? RP_SAVE_SHARED : RP_SAVE_FORK);
    const int32_t step = rp_pages_for(rp_larger(query->window - 1, 1)) * RP_PAGE_TOKENS;
    const int32_t most = rp_smaller(rp_larger(step, LONGEST_QUESTION), n_new - 1);
    for (int32_t back = step; back <= most; back *= 2) {
        const bool is_likely = back <= n_new / QUESTION_SHARE;
        if (!is_likely && back >= plan->spacing) return; /* the regular ones do as well */
        add(plan, question - back, is_likely ? RP_SAVE_LIKELY : RP_SAVE_GUESS);
    }
}

static rp_save_plan plan_windows(const rp_save_query *query) {
    const int32_t n_pages = rp_larger(WINDOWS_APART * rp_pages_for(query->window), LEAST_SPACING);
    rp_save_plan plan = {.least_saved = 1, .spacing = n_pages * RP_PAGE_TOKENS};
    plan.next_guess = guess_after(&plan, query->resumed);
    for (int i = 0; i < RP_MAX_FORKS; i++) rp_save_plan_add_fork(&plan, query->forks[i]);
    rp_save_plan_add_fork(&plan, query->resumed);
    rp_save_plan_add_fork(&plan, query->last_hit);
    rp_save_plan_add_fork(&plan, query->first_scored);
    rp_save_plan_add_fork(&plan, query->left_tiers);
    /* If it has had to compute its way there, a checkpoint was wanted. */
    const bool was_missed = query->left_tree - query->resumed > RP_PAGE_TOKENS;
    add(&plan, query->left_tree, was_missed ? RP_SAVE_SHARED : RP_SAVE_FORK);
    add_document(&plan, query);
    return plan;
}

rp_save_plan rp_save_plan_create(const rp_save_query *query) {
    if (query->state_pages == 0) return plan_windows(query);
    const int32_t n_pages = rp_smaller(rp_larger(query->state_pages, LEAST_SPACING), MOST_SPACING);
    rp_save_plan plan = {.saved = query->resumed,
                         .least_saved = RP_LEAST_SAVED,
                         .spacing = n_pages * RP_PAGE_TOKENS};
    plan.next_guess = guess_after(&plan, query->resumed);
    add(&plan, query->forks[RP_FORK_SYSTEM], RP_SAVE_GUESS);
    add(&plan, query->forks[RP_FORK_USER], RP_SAVE_GUESS);
    rp_save_plan_add_fork(&plan, query->forks[RP_FORK_TURN]);
    rp_save_plan_add_fork(&plan, query->forks[RP_FORK_REPLY]);
    rp_save_plan_add_fork(&plan, query->last_hit);
    rp_save_plan_add_fork(&plan, query->first_scored);
    rp_save_plan_add_fork(&plan, query->left_tree);
    const int32_t question = question_start(query);
    if (question - query->resumed >= LEAST_DOCUMENT) add(&plan, question, RP_SAVE_GUESS);
    if (query->tiered < 0) return plan;

    plan.tier_spacing = RP_PAGE_TOKENS * rp_smaller(rp_divide_up(query->state_pages, TIER_FACTOR),
                                                    MOST_TIER_SPACING);
    plan.next_tiered = query->tiered + plan.tier_spacing;
    const int32_t system = query->forks[RP_FORK_SYSTEM];
    const int32_t shared = page_start(system >= LEAST_SHARED ? system : query->left_tree);
    if (query->tiered == 0 && shared >= LEAST_SHARED) plan.shared = shared;
    const int32_t lasting[] = {query->forks[RP_FORK_SYSTEM], query->left_tree, query->left_tiers,
                               query->last_hit};
    for (size_t i = 0; i < RP_COUNT(lasting); i++) {
        add(&plan, page_start(lasting[i]), RP_SAVE_FOR_TIER);
    }
    return plan;
}

/* Takes out the first point up to `end`; its length is 0 if there is none. A guess that accepted
 * drafts have passed is made up for at once. */
static rp_save_point take_point(rp_save_plan *plan, int32_t begin, int32_t end) {
    rp_save_point point = {rp_larger(plan->next_guess, begin + 1), RP_SAVE_GUESS};
    const bool is_listed = plan->count > 0 && plan->points[0].length <= point.length;
    if (is_listed) point = plan->points[0];
    if (plan->spacing == 0 || point.length > end) return (rp_save_point){0};
    if (is_listed) memmove(plan->points, plan->points + 1, (size_t)--plan->count * sizeof point);
    if (point.length >= plan->next_guess) {
        plan->next_guess = guess_after(plan, point.length);
        if (point.reason < RP_SAVE_GUESS) point.reason = RP_SAVE_GUESS;
    }
    return point;
}

bool rp_save_plan_next(rp_save_plan *plan, int32_t begin, int32_t end, rp_state_checkpoint *out) {
    for (rp_save_point point; (point = take_point(plan, begin, end)).length > 0;) {
        const bool is_tiered = plan->tier_spacing > 0 && point.length % RP_PAGE_TOKENS == 0 &&
                               (point.length >= plan->next_tiered || point.length == plan->shared);
        const bool is_for_ram =
            point.reason != RP_SAVE_FOR_TIER && point.length - plan->saved >= plan->least_saved;
        if (!is_tiered && !is_for_ram) continue;
        /* One for the tiers must stay in RAM until it is written, so it is no guess. */
        *out = (rp_state_checkpoint){.length = point.length,
                                     .is_guess = point.reason < RP_SAVE_FORK && !is_tiered,
                                     .is_likely = point.reason == RP_SAVE_LIKELY,
                                     .is_tiered = is_tiered,
                                     .is_shared = point.reason == RP_SAVE_SHARED};
        return true;
    }
    return false;
}

void rp_save_plan_confirm(rp_save_plan *plan, const rp_state_checkpoint *checkpoint) {
    plan->saved = checkpoint->length;
    if (checkpoint->is_tiered && checkpoint->length >= plan->next_tiered)
        plan->next_tiered += plan->tier_spacing;
}
