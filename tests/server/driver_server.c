/* driver_server serve -m FOLDER --port 0 TIMEOUT
 *
 * `reprise serve --max-seqs 1`, with what no flag offers: another timeout, a limit of 32
 * connections, and allocations that fail. The Nth SIGUSR1 makes the Nth allocation from then on
 * fail; SIGUSR2 calls that off. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/log.h"
#include "server/http/server.h"

static void print_line(rp_log_level level, const char *line) {
    (void)level;
    fprintf(stderr, "%s\n", line);
}

static rp_status serve(const rp_server_options *options, const sigset_t *signals, rp_error *err) {
    rp_server *server;
    RP_TRY(rp_server_start(options, &server, err));
    rp_log(RP_LOG_INFO, "listening on %s", rp_server_url(server));
    int number = 0;
    for (int count = 0; sigwait(signals, &number) == 0 && number != SIGTERM; count++) {
        rp_alloc_fail_after(number == SIGUSR1 ? count : -1);
        rp_log(RP_LOG_INFO, "signal %d taken", count);
    }
    rp_server_stop(&server);
    return RP_OK;
}

int main(int argc, char **argv) {
    if (argc != 7) return 2;
    const char *folder = argv[3];
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGUSR1);
    sigaddset(&signals, SIGUSR2);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    rp_log_set_sink(print_line);

    const rp_model_options model_options = {.backend = {.isa = rp_isa_best(), .n_threads = 1}};
    const rp_engine_options engine_options = {
        .cache_bytes = 1 << 30, .max_sequences = 1, .reuse = RP_REUSE_EXACT};
    rp_bundle *bundle;
    rp_service service = {0};
    rp_error err;
    rp_status status = rp_bundle_open(folder, &model_options, true, &bundle, &err);
    if (status == RP_OK) status = rp_service_open(bundle, &service, &err);
    if (status == RP_OK) status = rp_service_start(&service, engine_options, &err);
    if (status == RP_OK) {
        service.model_name = "tiny";
        const rp_server_options options = {.service = &service,
                                           .host = "127.0.0.1",
                                           .max_connections = 32,
                                           .timeout_seconds = strtoul(argv[6], NULL, 10)};
        status = serve(&options, &signals, &err);
    }
    if (status != RP_OK) print_line(RP_LOG_ERROR, err.message);
    rp_service_close(&service);
    rp_bundle_free(&bundle);
    return status != RP_OK;
}
