/* grammar/lazy.h: a deterministic automaton whose states are found as they are reached.
 *
 * A pattern such as [A-Z].{20,100} has millions of deterministic states, of which one reply meets a
 * few. Its grammar holds a nondeterministic automaton, and each matcher makes a lazy one from that.
 * The functions of automaton.h take it like any other, but one thread at a time. */
#ifndef RP_GRAMMAR_LAZY_H
#define RP_GRAMMAR_LAZY_H

#include "grammar/automaton.h"

/* `source` is nondeterministic; it and the tally outlive the result. NULL if memory runs out.
 * A later lack of memory shows in the tally, and makes a move lead to RP_AUTOMATON_DEAD. */
rp_automaton *rp_lazy_create(const rp_automaton *source, rp_matcher_effort *tally);
void rp_lazy_free(rp_automaton **automaton);

/* The number in `to` of a state of `from`; both have the same source. Asking a second time takes no
 * memory. */
int32_t rp_lazy_copy_state(rp_automaton *to, const rp_automaton *from, int32_t state);

/* Whether an automaton of either kind accepts the text. */
bool rp_automaton_accepts(const rp_automaton *a, const char *text, size_t size, rp_effort *effort);

#endif
