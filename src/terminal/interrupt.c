#include "terminal/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "base/file.h"

/* A pipe and not a flag, so that a signal just before a wait still ends it. */
static int wake[2] = {-1, -1};

static void on_interrupt(int number) {
    (void)number;
    const int saved = errno;
    const ssize_t written = write(wake[1], "", 1);
    (void)written; /* a full pipe says the same */
    errno = saved;
}

rp_status rp_interrupt_catch(rp_error *err) {
    if (pipe(wake) != 0) return rp_fail_errno(err, "cannot make", "a pipe");
    for (int i = 0; i < 2; i++) {
        fcntl(wake[i], F_SETFL, O_NONBLOCK);
        fcntl(wake[i], F_SETFD, FD_CLOEXEC);
    }
    struct sigaction action = {.sa_handler = on_interrupt};
    sigemptyset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    return RP_OK;
}

bool rp_interrupt_take(void) {
    char bytes[64];
    bool any = false;
    while (read(wake[0], bytes, sizeof bytes) > 0) any = true;
    return any;
}

bool rp_interrupt_wait(int fd, int milliseconds) {
    struct pollfd fds[] = {{.fd = fd, .events = POLLIN}, {.fd = wake[0], .events = POLLIN}};
    return poll(fds, RP_COUNT(fds), milliseconds) > 0 && fds[0].revents;
}
