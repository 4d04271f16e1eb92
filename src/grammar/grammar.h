/* grammar/grammar.h: the language that a reply must keep to.
 *
 * A builder puts it together from parts. This is free text in which "<call>" starts a call:
 *
 *     rp_grammar_json(b, schema, RP_SCHEMA_CANONICAL, &arguments, err);
 *     call = RP_SEQUENCE(b, rp_grammar_text_through(b, "<call>"), arguments,
 *                        rp_grammar_literal(b, "</call>"));
 *     reply = RP_SEQUENCE(b, rp_grammar_repeat(b, call, 0, RP_UNBOUNDED),
 *                         rp_grammar_text_without(b, "<call>"));
 *     rp_grammar_finish(b, reply, &grammar, err);
 *
 * Text is matched by its bytes, whichever tokens spell it, added ones included. Control tokens and
 * end tokens are never text. An end token may come only where the reply is complete, and where
 * nothing more can follow, the reply ends without one. Alternatives may overlap: all are followed.
 *
 * A builder belongs to one thread. A grammar never changes, and any thread may use it. */
#ifndef RP_GRAMMAR_GRAMMAR_H
#define RP_GRAMMAR_GRAMMAR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/json.h"

typedef struct rp_grammar rp_grammar;
typedef struct rp_grammar_builder rp_grammar_builder;

/* Belongs to its builder, and may be used in any number of places. */
typedef int32_t rp_grammar_part;

enum { RP_UNBOUNDED = INT32_MAX };

rp_status rp_grammar_builder_create(rp_grammar_builder **out, rp_error *err);
void rp_grammar_builder_free(rp_grammar_builder **builder);

/* The builder remembers a failure of these, and rp_grammar_finish reports it. They copy what they
 * are given. */

/* Exactly this text, which may be empty. */
rp_grammar_part rp_grammar_literal(rp_grammar_builder *builder, const char *text);

/* Any one byte for which `members` is true. */
rp_grammar_part rp_grammar_byte(rp_grammar_builder *builder, const bool members[256]);

/* Exactly this token, which is the only way to a control token. */
rp_grammar_part rp_grammar_token(rp_grammar_builder *builder, int32_t token);

/* Nothing, a space, or one or two line breaks and a bounded indent. */
rp_grammar_part rp_grammar_space(rp_grammar_builder *builder);

/* Any text up to the first `marker`, and the marker, which has 1 to 255 bytes. */
rp_grammar_part rp_grammar_text_through(rp_grammar_builder *builder, const char *marker);

/* Any text, the empty one included, that does not hold `marker`. With NULL, any text at all: put a
 * token after that where the marker is a control token. Stop strings count only in such text, and
 * only where the reply could end. */
rp_grammar_part rp_grammar_text_without(rp_grammar_builder *builder, const char *marker);

/* The same two, for text that does not hold `barred` either, unless that is NULL. */
rp_grammar_part rp_grammar_text_through_first(rp_grammar_builder *builder, const char *marker,
                                              const char *barred);
rp_grammar_part rp_grammar_text_without_either(rp_grammar_builder *builder, const char *marker,
                                               const char *barred);

rp_grammar_part rp_grammar_sequence(rp_grammar_builder *builder, const rp_grammar_part *parts,
                                    size_t count);
rp_grammar_part rp_grammar_choice(rp_grammar_builder *builder, const rp_grammar_part *parts,
                                  size_t count);
rp_grammar_part rp_grammar_optional(rp_grammar_builder *builder, rp_grammar_part part);

/* From `least` to `most` times; `most` may be RP_UNBOUNDED. */
rp_grammar_part rp_grammar_repeat(rp_grammar_builder *builder, rp_grammar_part part, int32_t least,
                                  int32_t most);

/* All of a finished grammar, such as a response format that is to follow a model's reasoning. */
rp_grammar_part rp_grammar_embed(rp_grammar_builder *builder, const rp_grammar *grammar);

#define RP_PARTS(...)                                                                              \
    (const rp_grammar_part[]){__VA_ARGS__},                                                        \
        sizeof((const rp_grammar_part[]){__VA_ARGS__}) / sizeof(rp_grammar_part)
#define RP_SEQUENCE(builder, ...) rp_grammar_sequence(builder, RP_PARTS(__VA_ARGS__))
#define RP_CHOICE(builder, ...) rp_grammar_choice(builder, RP_PARTS(__VA_ARGS__))

typedef enum {
    RP_SCHEMA_STRICT = 1,        /* a keyword that cannot be enforced is refused, not ignored */
    RP_SCHEMA_CANONICAL = 2,     /* spaced only as in {"a": 1, "b": [2]} */
    RP_SCHEMA_OBJECT = 4,        /* the value must be an object, whatever else the schema allows */
    RP_SCHEMA_LEADING_SPACE = 8, /* one may come first, as it does in many a first token */
    /* With either of the next two, the value is an object that is written as a call's arguments. */
    RP_SCHEMA_XML = 16, /* parameters, then </function>; grammar/parameters.h reads their values */
    RP_SCHEMA_PYTHON = 32,         /* (a="b", c=1) */
    RP_SCHEMA_PYTHON_WORDS = 64,   /* an argument is True, False or None, as Python spells them */
    RP_SCHEMA_SINGLE_QUOTES = 128, /* Python's strings have these, and its lists are as it prints */
    RP_SCHEMA_JSON_LISTS = 256,    /* with those quotes, lists are JSON all the same */
    RP_SCHEMA_GEMMA = 512, /* {a:<|"|>b<|"|>,c:[1,2]}, where the quote is a token of its own */
} rp_schema_flag;

/* Names that token, before any schema with RP_SCHEMA_GEMMA. */
void rp_grammar_set_quote(rp_grammar_builder *builder, int32_t token);

/* One JSON value that is valid under `schema`, with no space around it. NULL allows any value.
 * References are resolved within `schema`, which is not needed afterwards. Fails with RP_INVALID
 * for a schema that is malformed, too large or met by no value, and with RP_UNSUPPORTED for a
 * keyword under RP_SCHEMA_STRICT; the message has the keyword and its path. */
rp_status rp_grammar_json(rp_grammar_builder *builder, const rp_json *schema, unsigned flags,
                          rp_grammar_part *out, rp_error *err);

/* The same for the arguments of a tool: an object with canonical spacing. Agents pass on schemas
 * from anywhere, so without RP_SCHEMA_STRICT only a lack of memory is a failure. A schema that
 * cannot be used then allows any object, and leaves room for those of other tools. A builder's
 * tools differ in no other flag. */
rp_status rp_grammar_arguments(rp_grammar_builder *builder, const char *tool, const rp_json *schema,
                               unsigned flags, rp_grammar_part *out, rp_error *err);

/* The grammar whose replies are `whole`. Afterwards the builder can only be freed. */
rp_status rp_grammar_finish(rp_grammar_builder *builder, rp_grammar_part whole, rp_grammar **out,
                            rp_error *err);

/* A keyword of a loose schema that the grammar does not enforce. The grammar owns the strings. */
typedef struct {
    const char *tool;    /* NULL for a response format */
    const char *keyword; /* NULL where none of the schema at the path is enforced */
    const char *path;    /* of the schema that has the keyword, such as "#/properties/tags" */
    const char *reason;
} rp_unenforced;

/* Copies a note, unless the list is full. The builder remembers a lack of memory. */
void rp_unenforced_add(rp_grammar_builder *builder, const rp_unenforced *note);

/* Those of all its schemas, up to RP_MAX_UNENFORCED. The grammar may be NULL. */
enum { RP_MAX_UNENFORCED = 256 };
const rp_unenforced *rp_grammar_unenforced(const rp_grammar *grammar, size_t *count);

/* Adds a holder, who must call rp_grammar_free. Both take NULL. */
rp_grammar *rp_grammar_hold(const rp_grammar *grammar);
void rp_grammar_free(rp_grammar **grammar);

#endif
