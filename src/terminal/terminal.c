#include "terminal/terminal.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/utf8.h"

static rp_log_level least_level;

bool rp_terminal_is_capable(FILE *stream) {
    const char *name = getenv("TERM");
    return isatty(fileno(stream)) && !(name && strcmp(name, "dumb") == 0);
}

int rp_terminal_columns(void) {
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

/* Terminals also obey the C1 controls: U+009B opens a sequence, as ESC [ does. */
static int32_t harmless(int32_t code) {
    if (code == '\n' || code == '\t') return code;
    if (code < 0 || (code >= 0x80 && code < 0xA0)) return RP_REPLACEMENT_CHARACTER;
    if (code < ' ') return 0x2400 + code; /* Unicode's pictures of the controls */
    return code == 0x7F ? 0x2421 : code;
}

void rp_terminal_write(FILE *stream, const char *text, size_t size) {
    for (size_t at = 0; at < size;) {
        int32_t code;
        char bytes[4];
        at += rp_utf8_decode(text + at, size - at, &code);
        if (code != '\r') fwrite(bytes, 1, rp_utf8_encode(harmless(code), bytes), stream);
    }
}

static void write_line(const char *before, const char *line, const char *after) {
    flockfile(stderr);
    fputs(before, stderr);
    rp_terminal_write(stderr, line, strlen(line));
    fprintf(stderr, "%s\n", after);
    funlockfile(stderr);
}

void rp_terminal_note(const char *format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    const char *no_color = getenv("NO_COLOR");
    const bool dim = rp_terminal_is_capable(stderr) && !(no_color && *no_color);
    write_line(dim ? "\033[2m" : "", line, dim ? "\033[0m" : "");
}

static void write_log(rp_log_level level, const char *line) {
    static const char *const prefixes[] = {
        [RP_LOG_INFO] = "", [RP_LOG_WARNING] = "warning: ", [RP_LOG_ERROR] = "error: "};
    if (level >= least_level) write_line(prefixes[level], line, "");
}

void rp_terminal_show_log(rp_log_level least) {
    least_level = least;
    rp_log_set_sink(write_log);
}

rp_size_text rp_format_size(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024; unit++) amount /= 1024;
    rp_size_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0 && amount < 100, amount, units[unit]);
    return out;
}
