/* main.c: parses the command line and runs one command. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/file.h"
#include "cli/bus_error.h"
#include "cli/flags.h"
#include "terminal/terminal.h"
#include "tools/commands.h"

static rp_exit (*const handlers[RP_COMMAND_COUNT])(const rp_options *, rp_error *) = {
    [RP_COMMAND_SERVE] = rp_command_serve,
    [RP_COMMAND_CHAT] = rp_command_chat,
    [RP_COMMAND_RUN] = rp_command_run,
    [RP_COMMAND_PULL] = rp_command_pull,
    [RP_COMMAND_BENCH] = rp_command_bench,
    [RP_COMMAND_LONG_CONTEXT] = rp_command_long_context,
    [RP_COMMAND_EVAL] = rp_command_eval,
    [RP_COMMAND_CACHE] = rp_command_cache,
    [RP_COMMAND_CACHE_CLEAR] = rp_command_cache,
    [RP_COMMAND_DEVICES] = rp_command_devices,
};

/* Left alone, glibc opens up to eight arenas for each core, and after one large block is freed it
 * keeps blocks of that size for good. A server's memory would follow its largest requests. */
static void bound_allocator(void) {
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, 2);
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 2 << 20);
#endif
}

/* If a standard stream is closed, the next file that we open would take its number, and get the log
 * or the reply written into it. With a read-only stand-in, those writes still fail. */
static void reserve_standard_streams(void) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDONLY);
    }
}

static rp_exit print_help(rp_command command, rp_error *err) {
    rp_buffer text = {0};
    rp_write_help(command, &text);
    const rp_status status = text.failed ? rp_no_memory(err) : RP_OK;
    fputs(rp_buffer_string(&text), stdout);
    rp_buffer_free(&text);
    return rp_exit_for(status);
}

static rp_exit dispatch(const rp_options *options, rp_error *err) {
    if (options->help) return print_help(options->command, err);
    if (options->version) {
        puts("reprise " RP_VERSION);
        return RP_EXIT_OK;
    }
    if (options->command == RP_COMMAND_SERVE) rp_terminal_show_log(RP_LOG_INFO);
    return handlers[options->command](options, err);
}

static void report(rp_exit result, rp_command command, const rp_error *err) {
    rp_log(RP_LOG_ERROR, "%s", err->message);
    if (result != RP_EXIT_USAGE) return;
    if (command == RP_COMMAND_COUNT) {
        rp_buffer text = {0};
        rp_write_help(command, &text);
        fprintf(stderr, "\n%s", rp_buffer_string(&text));
        rp_buffer_free(&text);
    } else {
        fprintf(stderr, "See `reprise %s --help`.\n", rp_commands[command].name);
    }
}

int main(int argc, char **argv) {
    reserve_standard_streams();
    bound_allocator();
    rp_explain_bus_errors();
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ); /* so that a line is one write */
    rp_terminal_show_log(RP_LOG_WARNING);

    rp_options options;
    rp_error err = {0};
    const rp_status status = rp_options_parse(argc - 1, (const char **)argv + 1, &options, &err);
    rp_exit result = status == RP_INVALID ? RP_EXIT_USAGE : rp_exit_for(status);
    if (result == RP_EXIT_OK) result = dispatch(&options, &err);
    if ((fflush(stdout) != 0 || ferror(stdout)) && result == RP_EXIT_OK) {
        result = rp_exit_for(rp_fail_errno(&err, "cannot write to", "standard output"));
    }
    if (result == RP_EXIT_FAILURE || result == RP_EXIT_USAGE) report(result, options.command, &err);
    rp_options_free(&options);

    if (result == RP_EXIT_INTERRUPTED) { /* a shell leaves its loop only if the signal ended us */
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
    }
    return (int)result;
}
