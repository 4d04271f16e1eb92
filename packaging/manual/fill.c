/* Fills a template of the man page, or of a shell's completions, from the tables of commands and
 * flags. The build runs it.
 *
 *     fill_manual TEMPLATE OUTPUT */
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "cli/flags.h"

static void write_roff(const char *text, FILE *out) {
    for (bool in_code = false; *text; text++) {
        if (*text == '`') {
            in_code = !in_code;
            fputs(in_code ? "\\fB" : "\\fP", out);
        } else if (*text == '-') {
            fputs("\\-", out);
        } else if (*text == '\\') {
            fputs("\\e", out);
        } else {
            fputc(*text, out);
        }
    }
}

static void write_roff_between(const char *before, const char *text, const char *after, FILE *out) {
    fputs(before, out);
    write_roff(text, out);
    fputs(after, out);
}

static bool write_man_title(FILE *out) {
    return fputs(".TH REPRISE 1 \"\" \"reprise " RP_VERSION "\"\n", out) >= 0;
}

static bool write_man_commands(FILE *out) {
    for (int i = 0; i < RP_COMMAND_COUNT; i++) {
        const rp_command_info *command = &rp_commands[i];
        write_roff_between(".TP\n\\fBreprise ", command->name, "\\fP [FLAGS]", out);
        if (command->arguments) write_roff_between(" ", command->arguments, "", out);
        write_roff_between("\n\\&", command->summary, ".\n", out);
        write_roff_between("\\&", command->details, "\n", out);
    }
    return true;
}

static void append_commands(const rp_flag *flag, const char *separator, rp_buffer *out) {
    const size_t start = out->size;
    for (int i = 0; i < RP_COMMAND_COUNT; i++) {
        if (!(flag->commands & 1U << i)) continue;
        rp_buffer_printf(out, "%s%s", out->size > start ? separator : "", rp_commands[i].name);
    }
}

static bool write_man_flag(const rp_flag *flag, FILE *out) {
    fputs(".TP\n", out);
    if (flag->letter) fprintf(out, "\\fB\\-%c\\fP, ", flag->letter);
    write_roff_between("\\fB\\-\\-", flag->name, "\\fP", out);
    if (flag->placeholder) write_roff_between(" \\fI", flag->placeholder, "\\fP", out);

    rp_buffer text = {0};
    rp_flag_write_meaning(flag, &text);
    rp_buffer_text(&text, ".\nFor `");
    append_commands(flag, "`, `", &text);
    write_roff_between("\n\\&", rp_buffer_string(&text), "\\fP.\n", out);
    const bool whole = !text.failed;
    rp_buffer_free(&text);
    return whole;
}

static bool write_man_flags(FILE *out) {
    for (const rp_flag_group *group = rp_flag_groups; group->title; group++) {
        write_roff_between(".SS ", group->title, "\n", out);
        for (const rp_flag *flag = group->flags; flag->name; flag++) {
            if (!write_man_flag(flag, out)) return false;
        }
    }
    return true;
}

/* Each line of `words` becomes an argument, quoted as bash, zsh and fish all read it. */
static bool write_shell_call(const char *function, rp_buffer *words, FILE *out) {
    fprintf(out, "    %s '", function);
    for (const char *at = rp_buffer_string(words); *at; at++) {
        if (*at == '\n') {
            fputs("' '", out);
        } else if (*at == '\'' || *at == '\\') {
            fprintf(out, "'\\%c'", *at);
        } else {
            fputc(*at, out);
        }
    }
    fputs("'\n", out);
    const bool whole = !words->failed;
    rp_buffer_free(words);
    return whole;
}

static const char *value_kind(const rp_flag *flag) {
    if (!flag->placeholder) return "none";
    if (flag->choices) return flag->kind == RP_FLAG_CHOICES ? "list" : "choice";
    if (strcmp(flag->placeholder, "FOLDER") == 0) return "folder";
    if (strcmp(flag->placeholder, "FILE") == 0 || strcmp(flag->placeholder, "MODEL") == 0) {
        return "file";
    }
    return "text";
}

/* __reprise_flag 'COMMAND,...' 'SPELLING ...' KIND 'CHOICE ...' HELP */
static bool write_shell_flag(const rp_flag *flag, FILE *out) {
    rp_buffer words = {0};
    append_commands(flag, ",", &words);
    rp_buffer_printf(&words, "\n--%s", flag->name);
    for (size_t i = 0; i < RP_COUNT(flag->aliases) && flag->aliases[i]; i++) {
        rp_buffer_printf(&words, " --%s", flag->aliases[i]);
    }
    if (flag->letter) rp_buffer_printf(&words, " -%c", flag->letter);
    rp_buffer_printf(&words, "\n%s\n", value_kind(flag));
    const size_t start = words.size;
    for (const rp_flag_choice *choice = flag->choices; choice && choice->name; choice++) {
        if (!rp_flag_lists(flag, choice)) continue;
        rp_buffer_printf(&words, "%s%s", words.size > start ? " " : "", choice->name);
    }
    rp_buffer_printf(&words, "\n%.*s", (int)strcspn(flag->help, ";("), flag->help);
    if (!words.failed && words.data[words.size - 1] == ' ') {
        rp_buffer_truncate(&words, words.size - 1);
    }
    return write_shell_call("__reprise_flag", &words, out);
}

static bool write_shell_flags(FILE *out) {
    for (const rp_flag_group *group = rp_flag_groups; group->title; group++) {
        for (const rp_flag *flag = group->flags; flag->name; flag++) {
            if (!write_shell_flag(flag, out)) return false;
        }
    }
    return true;
}

/* __reprise_command NAME SUMMARY, where a name may have two words. */
static bool write_shell_commands(FILE *out) {
    for (int i = 0; i < RP_COMMAND_COUNT; i++) {
        rp_buffer words = {0};
        rp_buffer_printf(&words, "%s\n%s", rp_commands[i].name, rp_commands[i].summary);
        if (!write_shell_call("__reprise_command", &words, out)) return false;
    }
    return true;
}

static const struct {
    const char *line;
    bool (*write)(FILE *out);
} marks[] = {
    {"@man_title@\n", write_man_title},     {"@man_commands@\n", write_man_commands},
    {"@man_flags@\n", write_man_flags},     {"@shell_commands@\n", write_shell_commands},
    {"@shell_flags@\n", write_shell_flags},
};

static bool fill_line(const char *line, FILE *out) {
    for (size_t i = 0; i < RP_COUNT(marks); i++) {
        if (strcmp(line, marks[i].line) == 0) return marks[i].write(out);
    }
    return fputs(line, out) >= 0;
}

static bool fill(FILE *in, const char *path) {
    FILE *out = fopen(path, "w");
    if (!out) return false;
    bool whole = true;
    for (char line[256]; whole && fgets(line, sizeof line, in);) whole = fill_line(line, out);
    whole = whole && !ferror(in) && !ferror(out);
    return fclose(out) == 0 && whole;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: fill_manual TEMPLATE OUTPUT\n", stderr);
        return 2;
    }
    FILE *in = fopen(argv[1], "r");
    const bool whole = in && fill(in, argv[2]);
    if (!whole) perror(argv[in ? 2 : 1]);
    if (in) fclose(in);
    return !whole;
}
