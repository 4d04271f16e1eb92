/* All of this runs in a signal handler, so it uses no stdio, no lock and no heap. */
#include "cli/bus_error.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>
#if defined(__APPLE__)
#include <libproc.h>
#endif

#include "base/file.h"
#include "cli/commands.h"

#if defined(__APPLE__)

static bool find_mapped_file(uintptr_t address, rp_path *out) {
    return proc_regionfilename(getpid(), address, out->text, sizeof out->text - 1) > 0;
}

#else

static uintptr_t read_hex(const char **text) {
    static const char digits[] = "0123456789abcdef";
    uintptr_t number = 0;
    for (const char *digit; **text && (digit = strchr(digits, **text)); ++*text) {
        number = 16 * number + (uintptr_t)(digit - digits);
    }
    return number;
}

/* A line of /proc/self/maps is "BEGIN-END ...", and ends with the path if it maps a file. */
static const char *file_at(const char *line, uintptr_t address) {
    const uintptr_t begin = read_hex(&line);
    if (*line++ != '-') return NULL;
    return begin <= address && address < read_hex(&line) ? strchr(line, '/') : NULL;
}

static bool find_mapped_file(uintptr_t address, rp_path *out) {
    const int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    const char *path = NULL;
    size_t length = 0;
    for (char byte; !path && read(fd, &byte, 1) == 1;) {
        if (byte == '\n') {
            out->text[length] = '\0';
            length = 0;
            path = file_at(out->text, address);
        } else if (length + 1 < sizeof out->text) {
            out->text[length++] = byte;
        }
    }
    close(fd);
    if (path) memmove(out->text, path, strlen(path) + 1);
    return path != NULL;
}

#endif

static void report(const rp_path *file) {
    static const char remedy[] = " was truncated while in use, or its disk has failed; "
                                 "start again once no other program writes to it\n";
    static char line[sizeof "error: " + sizeof *file + sizeof remedy];
    char *end = stpcpy(line, "error: ");
    for (const char *at = file->text; *at; at++) *end++ = (unsigned char)*at < ' ' ? '?' : *at;
    end = stpcpy(end, remedy);
    const ssize_t written = write(STDERR_FILENO, line, (size_t)(end - line));
    (void)written;
}

static void on_bus_error(int number, siginfo_t *info, void *context) {
    (void)context;
    static atomic_flag is_taken = ATOMIC_FLAG_INIT;
    static rp_path file;
    /* Several threads may read the file at once. The first one ends the process. */
    while (atomic_flag_test_and_set(&is_taken)) pause();
    if (find_mapped_file((uintptr_t)info->si_addr, &file)) {
        report(&file);
        _exit(RP_EXIT_FAILURE);
    }
    signal(number, SIG_DFL);
    raise(number);
}

void rp_explain_bus_errors(void) {
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    sigemptyset(&action.sa_mask);
    sigaction(SIGBUS, &action, NULL);
}
