/* grammar/unenforced.h: a grammar's list of the keywords that it leaves out. */
#ifndef RP_GRAMMAR_UNENFORCED_H
#define RP_GRAMMAR_UNENFORCED_H

#include "grammar/network.h"

/* Keeps only the first `count` notes. */
void rp_unenforced_truncate(rp_grammar *grammar, size_t count);

#endif
