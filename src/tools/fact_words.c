#include "tools/fact_words.h"

const char *const rp_fact_owners[RP_MAX_FACTS] = {
    "miller",     "baker",    "sailor",    "dentist",  "pilot",    "farmer",    "painter",
    "tailor",     "hunter",   "lawyer",    "nurse",    "plumber",  "singer",    "butcher",
    "teacher",    "driver",   "miner",     "dancer",   "banker",   "gardener",  "chemist",
    "waiter",     "actor",    "potter",    "weaver",   "judge",    "cook",      "clerk",
    "mason",      "diver",    "editor",    "grocer",   "jockey",   "mayor",     "monk",
    "poet",       "ranger",   "scout",     "spy",      "surgeon",  "tutor",     "umpire",
    "violinist",  "welder",   "architect", "boxer",    "captain",  "drummer",   "engineer",
    "florist",    "golfer",   "historian", "inventor", "jeweler",  "librarian", "magician",
    "navigator",  "organist", "printer",   "reporter", "sculptor", "trader",    "wrestler",
    "astronomer",
};
