/* tools/fact_words.h: the wording of the facts that `eval` and `bench` plant in a text. */
#ifndef RP_TOOLS_FACT_WORDS_H
#define RP_TOOLS_FACT_WORDS_H

enum { RP_MAX_FACTS = 64 };

/* Formats for printf. The statement takes an owner and a number, and the question an owner. */
#define RP_FACT_STATEMENT "\n\nThe secret number of the %s is %d.\n\n"
#define RP_FACT_QUESTION "What is the secret number of the %s?"

extern const char *const rp_fact_owners[RP_MAX_FACTS];

#endif
