/* Greedy matching, as in a compressor: every stretch of least_run tokens in the donor is indexed,
 * and the prompt takes the longest match at each place where it has one. */
#include "cache/runs.h"

#include "base/alloc.h"
#include "base/bounds.h"
#include "cache/cache.h"

/* Tried at one place. This keeps repetitive text linear. */
enum { MAX_CANDIDATES = 24 };

typedef struct {
    const rp_reuse_query *query;
    const rp_donor *donor;
    int bits;
    int32_t *heads, *next; /* chains of the donor's positions, ascending; 0 ends one */
    rp_shared_run *runs;
    size_t capacity;
    int32_t count;
} finder;

static void index_donor(finder *f) {
    const int32_t size = f->query->least_run, last = f->donor->n_tokens - size;
    rp_gram gram = rp_gram_at(f->donor->tokens, size);
    for (int32_t at = 1; at <= last; at++) {
        rp_gram_roll(&gram, f->donor->tokens + at - 1);
        f->next[at] = (int32_t)rp_gram_bucket(&gram, f->bits);
    }
    for (int32_t at = last; at >= 1; at--) {
        int32_t *head = &f->heads[f->next[at]];
        f->next[at] = *head;
        *head = at;
    }
}

static rp_shared_run longest_at(const finder *f, int32_t target, const rp_gram *gram) {
    const int32_t *wanted = f->query->tokens + target, left = f->query->usable - target;
    rp_shared_run best = {target, 0, 0};
    int32_t source = f->heads[rp_gram_bucket(gram, f->bits)];
    for (int tried = 0; source != 0 && tried < MAX_CANDIDATES; tried++, source = f->next[source]) {
        const int32_t *offered = f->donor->tokens + source;
        const int32_t most = rp_smaller(left, f->donor->n_tokens - source);
        if (most <= best.count) break;
        if (offered[best.count] != wanted[best.count]) continue;
        const int32_t count = rp_common_prefix(wanted, offered, most);
        if (count > best.count) best = (rp_shared_run){target, source, count};
    }
    return best;
}

/* A long run may really begin earlier, under shorter ones that matched stock phrases elsewhere. It
 * takes those over, looking back no further than its own length. */
static void extend_back(finder *f, rp_shared_run *run, int32_t begin) {
    const int32_t most = rp_smaller(run->count, rp_smaller(run->target - begin, run->source - 1));
    int32_t back = 0;
    while (back < most &&
           f->query->tokens[run->target - back - 1] == f->donor->tokens[run->source - back - 1]) {
        back++;
    }
    while (f->count > 0 && f->runs[f->count - 1].target >= run->target - back) f->count--;
    if (f->count > 0) {
        const rp_shared_run *before = &f->runs[f->count - 1];
        back = rp_smaller(back, run->target - before->target - before->count);
    }
    *run = (rp_shared_run){run->target - back, run->source - back, run->count + back};
}

static bool scan_prompt(finder *f, int32_t begin) {
    const int32_t size = f->query->least_run, last = f->query->usable - size;
    const int32_t *tokens = f->query->tokens;
    rp_gram gram = rp_gram_at(tokens + begin, size);
    for (int32_t at = begin; at <= last;) {
        rp_shared_run run = longest_at(f, at, &gram);
        if (run.count < size) {
            if (at < last) rp_gram_roll(&gram, tokens + at);
            at++;
            continue;
        }
        at += run.count;
        if (at <= last) gram = rp_gram_at(tokens + at, size);
        extend_back(f, &run, begin);
        if (!rp_grow(&f->runs, &f->capacity, (size_t)f->count + 1, sizeof run)) return false;
        f->runs[f->count++] = run;
    }
    return true;
}

rp_status rp_find_runs(const rp_reuse_query *query, const rp_donor *donor, int32_t begin,
                       rp_shared_run **out, int32_t *count, rp_error *err) {
    *out = NULL;
    *count = 0;
    if (donor->n_tokens - 1 < query->least_run || query->usable - begin < query->least_run)
        return RP_OK;
    finder f = {.query = query, .donor = donor, .bits = rp_bits_for((uint64_t)donor->n_tokens)};
    f.heads = rp_alloc((size_t)1 << f.bits, sizeof *f.heads);
    f.next = rp_alloc((size_t)donor->n_tokens, sizeof *f.next);
    bool done = f.heads && f.next;
    if (done) {
        index_donor(&f);
        done = scan_prompt(&f, begin);
    }
    rp_free(f.heads);
    rp_free(f.next);
    *out = f.runs;
    *count = f.count;
    return done ? RP_OK : rp_no_memory(err);
}
