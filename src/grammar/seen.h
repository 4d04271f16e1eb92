/* grammar/seen.h: which members each open object of a reply has had, so that they may come
 * in any order, and each only once.
 *
 * A thread within an object carries the number of a record. Records never change: a member makes a
 * new one. So trying a byte and going back only moves the ends of the lists. */
#ifndef RP_GRAMMAR_SEEN_H
#define RP_GRAMMAR_SEEN_H

#include "grammar/network.h"
#include "grammar/string_scan.h"

/* The record of an object that has no member yet. */
enum { RP_NOTHING_SEEN = 0 };

/* A name that the schema does not list, as the reply spelled it, with its closing quote. */
typedef struct {
    int32_t at, size; /* in `text` */
    int32_t earlier;  /* of the same object, plus 1 */
} rp_seen_name;

typedef struct {
    rp_matcher_effort *tally;
    RP_LIST(uint32_t) records;
    RP_LIST(rp_seen_name) names;
    RP_LIST(uint8_t) text; /* the reply's bytes that may belong to such names */
} rp_seen;

typedef struct {
    size_t n_records, n_names, n_text;
} rp_seen_ends;

/* A lack of memory shows in the tally, here and below. */
void rp_seen_start(rp_seen *seen, rp_matcher_effort *tally);
void rp_seen_free(rp_seen *seen);

static inline rp_seen_ends rp_seen_get_ends(const rp_seen *seen) {
    return (rp_seen_ends){seen->records.count, seen->names.count, seen->text.count};
}

static inline void rp_seen_set_ends(rp_seen *seen, rp_seen_ends ends) {
    seen->records.count = ends.n_records;
    seen->names.count = ends.n_names;
    seen->text.count = ends.n_text;
}

/* Whether the object may close; whether it has room for a member that is not required; and whether
 * it has had the named member `index`. */
bool rp_seen_is_enough(const rp_seen *seen, int32_t record, const rp_object *object);
bool rp_seen_has_room(const rp_seen *seen, int32_t record, const rp_object *object);
bool rp_seen_has_member(const rp_seen *seen, int32_t record, int32_t index);

/* Both give the new record. An unlisted name is the last `size` bytes of the text. */
int32_t rp_seen_add_member(rp_seen *seen, int32_t record, int32_t index, bool required);
int32_t rp_seen_add_name(rp_seen *seen, int32_t record, int32_t size);

bool rp_seen_has_names(const rp_seen *seen, int32_t record);

typedef enum {
    RP_NAME_NEW,       /* however it ends */
    RP_NAME_UNDECIDED, /* it starts like an earlier name, but can still end as a new one */
    RP_NAME_REPEATED,  /* however it ends */
} rp_name_verdict;

/* Judges the unlisted name that the last `size` bytes of the text begin. They have led to `scan`,
 * which is NULL if they closed the name. */
rp_name_verdict rp_seen_judge_name(const rp_seen *seen, int32_t record, int32_t size,
                                   const rp_automaton *automaton, const rp_string_scan *scan);

/* For dropping the records that are no longer used. Copies a record to `kept`, unless it is there
 * already, and gives its new number. `kept` starts with rp_seen_keep of RP_NOTHING_SEEN, and
 * replaces the records afterwards; the old ones are spoilt. */
int32_t rp_seen_keep(rp_seen *seen, int32_t record, uint32_t *kept, size_t *n_kept);

#endif
