/* cli/help.c: --help, from the tables. */
#include <string.h>

#include "cli/flags.h"

enum { INDENT = 32, WIDTH = 80 };

/* Appends `text` in the right-hand column, after `column` characters of the current line. */
static void write_wrapped(const char *text, int column, rp_buffer *out) {
    bool fresh_line = column + 2 > INDENT;
    while (*text) {
        const int size = (int)strcspn(text, " ");
        if (fresh_line || (column > INDENT && column + 1 + size > WIDTH)) {
            rp_buffer_byte(out, '\n');
            column = 0;
            fresh_line = false;
        }
        const int gap = column < INDENT ? INDENT - column : 1;
        rp_buffer_printf(out, "%*s%.*s", gap, "", size, text);
        column += gap + size;
        text += size + strspn(text + size, " ");
    }
    rp_buffer_byte(out, '\n');
}

void rp_flag_write_meaning(const rp_flag *flag, rp_buffer *out) {
    rp_buffer_text(out, flag->help);
    if (flag->choices) {
        rp_buffer_text(out, ": ");
        rp_flag_write_choices(flag, out);
    }
    if (flag->preset) rp_buffer_printf(out, " (default: %s)", flag->preset);
    if (flag->kind == RP_FLAG_TEXTS) rp_buffer_text(out, ". May repeat");
    for (size_t i = 0; i < RP_COUNT(flag->aliases) && flag->aliases[i]; i++) {
        rp_buffer_printf(out, "%s --%s", i ? "," : ". Also", flag->aliases[i]);
    }
}

static void write_flag(const rp_flag *flag, rp_buffer *out) {
    const size_t start = out->size;
    if (flag->letter) {
        rp_buffer_printf(out, "  -%c, --%s", flag->letter, flag->name);
    } else {
        rp_buffer_printf(out, "      --%s", flag->name);
    }
    if (flag->placeholder) rp_buffer_printf(out, " %s", flag->placeholder);

    rp_buffer text = {0};
    rp_flag_write_meaning(flag, &text);
    write_wrapped(rp_buffer_string(&text), (int)(out->size - start), out);
    out->failed |= text.failed;
    rp_buffer_free(&text);
}

static void write_overview(rp_buffer *out) {
    rp_buffer_text(out, "Usage: reprise COMMAND [FLAGS]\n\n"
                        "An LLM inference server whose prefix cache changes no bit of a reply.\n\n"
                        "Commands:\n");
    for (int i = 0; i < RP_COMMAND_COUNT; i++) {
        rp_buffer_printf(out, "  %-19s %s\n", rp_commands[i].name, rp_commands[i].summary);
    }
    rp_buffer_text(
        out,
        "\n`reprise COMMAND --help` lists a command's flags, and "
        "`reprise --version`\nprints the version. Flags with no command are those of `serve`.\n");
}

void rp_write_help(rp_command command, rp_buffer *out) {
    if (command == RP_COMMAND_COUNT) {
        write_overview(out);
        return;
    }
    const rp_command_info *info = &rp_commands[command];
    rp_buffer_printf(out, "Usage: reprise %s [FLAGS]", info->name);
    if (info->arguments) rp_buffer_printf(out, " %s", info->arguments);
    rp_buffer_printf(out, "\n\n%s.\n%s\n", info->summary, info->details);
    for (const rp_flag_group *group = rp_flag_groups; group->title; group++) {
        bool titled = false;
        for (const rp_flag *flag = group->flags; flag->name; flag++) {
            if (!(flag->commands & 1U << command)) continue;
            if (!titled) rp_buffer_printf(out, "\n%s:\n", group->title);
            titled = true;
            write_flag(flag, out);
        }
    }
}
