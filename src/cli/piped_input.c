#include "cli/piped_input.h"

#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "terminal/terminal.h"

enum { PATIENCE_SECONDS = 3 };

/* Standard input has other names than "-", such as /dev/stdin. */
static bool names_input(const char *path, const struct stat *input) {
    struct stat file;
    if (!path) return false;
    if (strcmp(path, "-") == 0) return true;
    return stat(path, &file) == 0 && file.st_dev == input->st_dev && file.st_ino == input->st_ino;
}

static bool is_taken_by_a_flag(const rp_options *options, const struct stat *input) {
    const rp_texts *const lists[] = {&options->files, &options->media};
    for (size_t list = 0; list < RP_COUNT(lists); list++) {
        for (size_t i = 0; i < lists[list]->count; i++) {
            if (names_input(lists[list]->items[i], input)) return true;
        }
    }
    return names_input(options->schema_path, input) ||
           names_input(options->cache_password_path, input);
}

bool rp_piped_input_await(const rp_options *options) {
    struct stat input;
    /* A terminal and /dev/null are both character devices. */
    if (fstat(STDIN_FILENO, &input) != 0 || S_ISCHR(input.st_mode)) return false;
    if (is_taken_by_a_flag(options, &input)) return false;
    const bool has_files =
        options->files.count > 0 || (options->media.count > 0 && options->arguments.count > 0);
    /* In `while read f; do reprise run -f "$f" ...; done <list`, the rest is the shell's. */
    if (S_ISREG(input.st_mode)) return !has_files || lseek(STDIN_FILENO, 0, SEEK_CUR) == 0;

    struct pollfd polled = {.fd = STDIN_FILENO, .events = POLLIN};
    if (poll(&polled, 1, PATIENCE_SECONDS * 1000) != 0) return true;
    /* Node.js and service managers give their children a socket, and may never close it. A pipe is
     * waited for however long it takes, since the command before it may just be slow. */
    if (has_files && S_ISSOCK(input.st_mode)) {
        rp_log(RP_LOG_WARNING,
               "standard input is a socket that sent nothing in %d s, so it is not read; `-f -` "
               "waits for it, and `</dev/null` skips it",
               PATIENCE_SECONDS);
        return false;
    }
    rp_terminal_note("Waiting for standard input. If nothing is to come from it, add </dev/null.");
    return true;
}
