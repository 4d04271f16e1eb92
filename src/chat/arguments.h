/* chat/arguments.h: the arguments of a call that has no JSON into a JSON object, byte by byte.
 *
 * The JSON only grows, and does not depend on where the text was split. The readers trust the
 * grammar: from text that it would have refused, they may make a call that is not complete. */
#ifndef RP_CHAT_ARGUMENTS_H
#define RP_CHAT_ARGUMENTS_H

#include "chat/reply_parser.h"

/* Starts as {0}, but for the first two members. The call's text starts as "{". */
typedef struct {
    const rp_reply_form *form;
    size_t function; /* among the form's names */
    bool failed;     /* memory ran out; that may also show in the call's text */
    int phase;
    rp_buffer name, held; /* of the argument at hand; what is held has not been written yet */

    /* XML */
    rp_value_reading reading;
    size_t matched; /* bytes of the line break and the tag that would end the value */
    bool at_start;  /* that line break is the one before the value */
    int32_t branch;
    rp_buffer text; /* all that has come, from the first tag on */
    bool waits;     /* a value depends on the branch, so nothing is written until the end */

    /* Python */
    char quote;
    size_t depth;

    /* Gemma 4 */
    rp_buffer closers; /* a bracket for each array and object that is open within the arguments */
} rp_arguments;

/* These take the byte after the call's head or after the last one, and return false once the
 * arguments have ended. */
bool rp_xml_arguments_take(rp_arguments *arguments, char byte, rp_part *call);
bool rp_python_arguments_take(rp_arguments *arguments, char byte, rp_part *call);
bool rp_gemma_arguments_take(rp_arguments *arguments, char byte, rp_part *call);

/* Writes what has waited for the branch. */
void rp_xml_arguments_settle(rp_arguments *arguments, rp_part *call);

/* The next four are for the readers. This writes the name, with the signs around it. */
void rp_arguments_write_name(const rp_arguments *arguments, rp_part *call);

/* Takes a byte of a name without quotes. At `closer` it writes the name, and returns true. */
bool rp_arguments_take_name(rp_arguments *arguments, char byte, char closer, rp_part *call);

/* Writes what is held as it is, or as JSON's word if it is True, False or None. */
void rp_arguments_write_held(rp_arguments *arguments, rp_part *call);

/* Writes the opening quote of a string, and what is held as its start. */
void rp_arguments_begin_string(rp_arguments *arguments, rp_part *call);

/* The arguments have ended or been cut. Frees the reader's memory. What was held starts a string,
 * unless `call` is NULL. */
void rp_arguments_end(rp_arguments *arguments, rp_part *call);

#endif
