/* cli/flags.h: the tables of commands and flags, and the parser and the help that they drive.
 *
 * In a flag's name `-` and `_` are the same; a choice also ignores case. The last of a repeated
 * flag wins, unless it collects its values. */
#ifndef RP_CLI_FLAGS_H
#define RP_CLI_FLAGS_H

#include "base/buffer.h"
#include "base/error.h"
#include "cli/options.h"

/* Each with the type of its member in rp_options. */
typedef enum {
    RP_FLAG_SWITCH,  /* bool; takes no value */
    RP_FLAG_TEXT,    /* const char * */
    RP_FLAG_TEXTS,   /* rp_texts; collects */
    RP_FLAG_INT,     /* int32_t */
    RP_FLAG_INTS,    /* rp_ints, given with commas */
    RP_FLAG_CHOICE,  /* int32_t */
    RP_FLAG_CHOICES, /* rp_ints, given with commas */
    RP_FLAG_FLOAT,   /* rp_maybe_float */
    RP_FLAG_SEED,    /* rp_maybe_seed */
    RP_FLAG_SIZE,    /* uint64_t, in bytes */
    RP_FLAG_DEVICE,  /* rp_device_id; its choices are for the help */
} rp_flag_kind;

/* A list ends with a NULL name. One that repeats the value before it is another spelling, and is
 * not listed. */
typedef struct {
    const char *name;
    int32_t value;
} rp_flag_choice;

typedef struct {
    const char *name; /* without the dashes */
    const char *aliases[2];
    const char *placeholder; /* for the value, in the help */
    const char *help;
    const char *preset; /* the default, as a user would give it; or NULL */
    const rp_flag_choice *choices;
    double least, most; /* of a number; a text may be empty only if `least` is negative */
    size_t offset;      /* in rp_options */
    rp_flag_kind kind;
    unsigned commands; /* a bit for each rp_command that takes it */
    char letter;
    bool lowers; /* a whole number above `most` becomes `most` */
} rp_flag;

typedef struct {
    const char *title;
    const rp_flag *flags; /* ends with a NULL name */
} rp_flag_group;

typedef struct {
    const char *name;
    const char *arguments; /* for the help; NULL if it takes none */
    const char *summary, *details;
} rp_command_info;

extern const rp_flag_group rp_flag_groups[]; /* ends with a NULL title */
extern const rp_command_info rp_commands[RP_COMMAND_COUNT];
extern const rp_flag_choice rp_edit_choices[]; /* in the order of rp_edit */

/* `words` are the arguments after the program's name. A mistake is RP_INVALID, and its message
 * names the flag. The caller frees *out, on failure too. */
rp_status rp_options_parse(int n_words, const char *const *words, rp_options *out, rp_error *err);
void rp_options_free(rp_options *options);

/* Checks `text` and stores it in the flag's member. */
rp_status rp_flag_set(const rp_flag *flag, const char *text, rp_options *options, rp_error *err);

/* Whether the first `size` bytes of `text` spell `name`, with `-` and `_` as one. */
bool rp_flag_spells(const char *text, size_t size, const char *name, bool any_case);

/* Whether one of the flag's choices is more than another spelling. */
bool rp_flag_lists(const rp_flag *flag, const rp_flag_choice *choice);

/* Appends the listed choices, such as "int8 or f16". */
void rp_flag_write_choices(const rp_flag *flag, rp_buffer *out);

/* Appends the flag's help with its choices, default and aliases, on one line. */
void rp_flag_write_meaning(const rp_flag *flag, rp_buffer *out);

/* Appends a command's help, or the program's for RP_COMMAND_COUNT. */
void rp_write_help(rp_command command, rp_buffer *out);

#endif
