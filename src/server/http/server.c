/* The server's life: listening, watching connections, and shutting down. */
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "server/http/exchange.h"

enum {
    DEFAULT_TIMEOUT_SECONDS = 60,
    SHUTDOWN_GRACE_SECONDS = 2,
    /* This lies far above the queue's limit, where we answer with a 429. */
    MAX_CONNECTIONS = 16 * RP_MAX_WAITING,
    LEAST_CONNECTIONS = 32,
    /* Also well above our own limit on headers: the library's 431 is HTML. */
    CONNECTION_BYTES = 64 << 10,
    /* Templates recurse on these threads. This is glibc's usual size; macOS would give 512 kB. */
    STACK_BYTES = 8 << 20,
};

/* Returns the socket, or -1 with errno set. */
static int listen_at(const struct addrinfo *address) {
    const int listener = socket(address->ai_family, SOCK_STREAM, 0);
    if (listener < 0) return -1;
    const int on = 1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (fcntl(listener, F_SETFD, FD_CLOEXEC) == 0 && fcntl(listener, F_SETFL, O_NONBLOCK) == 0 &&
        bind(listener, address->ai_addr, address->ai_addrlen) == 0 &&
        listen(listener, SOMAXCONN) == 0) {
        return listener;
    }
    const int cause = errno;
    close(listener);
    errno = cause;
    return -1;
}

static rp_status open_listener(const char *host, int port, int *out, rp_error *err) {
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    char digits[16];
    snprintf(digits, sizeof digits, "%d", port);
    const int code = getaddrinfo(host, digits, &hints, &found);
    if (code != 0) return rp_fail(err, RP_IO, "cannot listen on %s: %s", host, gai_strerror(code));

    /* A name such as localhost has both kinds of address, and every client tries IPv4. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next) chosen = chosen->ai_next;
    *out = listen_at(chosen);
    const int cause = errno;
    freeaddrinfo(found);
    if (*out >= 0) return RP_OK;
    return rp_fail(err, RP_IO, "cannot listen on %s port %d: %s%s", host, port, strerror(cause),
                   cause == EADDRINUSE ? "; choose another with --port" : "");
}

/* Writes the URL of the address that was bound, and tells whether only this machine reaches it. */
static rp_status name_listener(int listener, rp_server *server, bool *on_loopback, rp_error *err) {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {.v6 = {0}};
    socklen_t size = sizeof address;
    char host[80], port[8];
    if (getsockname(listener, &address.any, &size) != 0 ||
        getnameinfo(&address.any, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
        return rp_fail(err, RP_IO, "cannot read the server's own address");
    }
    const bool is_v6 = address.any.sa_family == AF_INET6;
    snprintf(server->url, sizeof server->url, is_v6 ? "http://[%s]:%s" : "http://%s:%s", host,
             port);
    *on_loopback = is_v6 ? IN6_IS_ADDR_LOOPBACK(&address.v6.sin6_addr)
                         : ntohl(address.v4.sin_addr.s_addr) >> 24 == 127;
    return RP_OK;
}

/* The library closes a socket only after it has told us here. */
static void watch_connection(void *closure, struct MHD_Connection *connection, void **watch,
                             enum MHD_ConnectionNotificationCode code) {
    const rp_server *server = closure;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        const int socket = rp_connection_socket(connection);
        *watch = rp_watch_add(server->watchdog, socket, rp_now() + server->timeout_seconds);
        if (!*watch) shutdown(socket, SHUT_RDWR);
    } else if (*watch) {
        rp_watch_remove(*watch);
        *watch = NULL;
    }
}

/* Connections take only part of what the system allows, which leaves room for the rest of the
 * program and for those that are being closed. Their buffers stay in proportion to the budget. */
static int count_connections(const rp_server_options *options, uint64_t request_memory) {
    static const struct {
        int resource;
        uint64_t each; /* several times what one connection takes of it */
    } limits[] = {
        {RLIMIT_NOFILE, 2},
        {RLIMIT_DATA, 4 * (uint64_t)STACK_BYTES},
        {RLIMIT_AS, 4 * (uint64_t)STACK_BYTES},
    };
    uint64_t count = options->max_connections ? options->max_connections : MAX_CONNECTIONS;
    const uint64_t for_memory = request_memory / CONNECTION_BYTES / 2;
    if (for_memory < count) count = for_memory;
    for (size_t i = 0; i < RP_COUNT(limits); i++) {
        struct rlimit limit;
        if (getrlimit(limits[i].resource, &limit) == 0 && limit.rlim_cur / limits[i].each < count) {
            count = limit.rlim_cur / limits[i].each;
        }
    }
    return count > LEAST_CONNECTIONS ? (int)count : LEAST_CONNECTIONS;
}

/* The library owns the listener from here on, whether it starts or not. */
static rp_status start_daemon(rp_server *server, int listener, rp_error *err) {
    /* Past its own limit the library closes a new socket without a word. The watchdog makes room
     * long before, but a connection counts here until its thread has ended. */
    const unsigned connection_limit = 2 * MAX_CONNECTIONS;
    const unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_INTERNAL_POLLING_THREAD |
                           MHD_USE_POLL | MHD_USE_ITC;
    // clang-format off
    server->daemon = MHD_start_daemon(flags, 0, NULL, NULL, rp_exchange_receive, server,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_TIMEOUT, server->timeout_seconds,
        MHD_OPTION_CONNECTION_LIMIT, connection_limit,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
        MHD_OPTION_THREAD_STACK_SIZE, (size_t)STACK_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, watch_connection, server,
        MHD_OPTION_NOTIFY_COMPLETED, rp_exchange_complete, server,
        MHD_OPTION_END);
    // clang-format on
    return server->daemon ? RP_OK : rp_fail(err, RP_IO, "libmicrohttpd did not start");
}

static void destroy(rp_server **server) {
    if ((*server)->daemon) MHD_stop_daemon((*server)->daemon);
    rp_watchdog_stop(&(*server)->watchdog);
    rp_access_close(&(*server)->access);
    rp_budget_destroy(&(*server)->budget);
    rp_free(*server);
    *server = NULL;
}

rp_status rp_server_start(const rp_server_options *options, rp_server **out, rp_error *err) {
    rp_server *server = *out = rp_alloc(1, sizeof *server);
    if (!server) return rp_no_memory(err);
    server->service = options->service;
    server->facts = (rp_server_facts){.needs_key = options->n_api_keys > 0, .started = time(NULL)};
    server->timeout_seconds =
        options->timeout_seconds ? options->timeout_seconds : DEFAULT_TIMEOUT_SECONDS;
    const uint64_t memory =
        options->request_memory ? options->request_memory : RP_AMPLE_REQUEST_MEMORY;

    int listener = -1;
    bool on_loopback = false;
    /* Requests with no known key count as one more. */
    rp_status status = rp_budget_init(&server->budget, memory, options->n_api_keys + 1, err);
    if (status == RP_OK) status = open_listener(options->host, options->port, &listener, err);
    if (status == RP_OK) status = name_listener(listener, server, &on_loopback, err);
    if (status == RP_OK) status = rp_access_open(&server->access, options, on_loopback, err);
    if (status == RP_OK)
        status = rp_watchdog_start(count_connections(options, memory), &server->watchdog, err);
    if (status != RP_OK && listener >= 0) close(listener);
    if (status == RP_OK) status = start_daemon(server, listener, err);
    if (status != RP_OK) {
        destroy(out);
    } else if (!on_loopback && options->n_api_keys == 0) {
        rp_log(RP_LOG_WARNING,
               "%s is open to the network with no API key: anyone who reaches it can use the model "
               "and learn what others have sent; set --api-key",
               server->url);
    }
    return status;
}

const char *rp_server_url(const rp_server *server) {
    return server->url;
}

void rp_server_stop(rp_server **server) {
    if (!*server) return;
    atomic_store(&(*server)->stopping, true);
    rp_engine_shutdown((*server)->service->engine);
    const double deadline = rp_now() + SHUTDOWN_GRACE_SECONDS;
    while (atomic_load(&(*server)->n_responding) > 0 && rp_now() < deadline) {
        nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    }
    destroy(server);
}
