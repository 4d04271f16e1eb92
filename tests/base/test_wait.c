/* Built twice: as it is, and with RP_PLAIN_POSIX. */
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/wait.h"
#include "support/check.h"

TEST(a_wait_ends_at_its_deadline_without_spinning) {
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t never;
    rp_cond_init_timed(&never);
    pthread_mutex_lock(&lock);
    const double deadline = rp_now() + 0.02;
    for (int waits = 0; rp_now() < deadline; waits++) {
        assert_true(waits < 10);
        rp_cond_wait_until(&never, &lock, deadline);
    }
    rp_cond_wait_until(&never, &lock, deadline - 1);
    pthread_mutex_unlock(&lock);
    pthread_cond_destroy(&never);
}

static void *post_twice(void *semaphore) {
    rp_semaphore_post(semaphore);
    rp_semaphore_post(semaphore);
    return NULL;
}

TEST(a_semaphore_loses_no_post) {
    rp_semaphore semaphore;
    rp_semaphore_init(&semaphore);
    post_twice(&semaphore);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, post_twice, &semaphore), 0);
    for (int i = 0; i < 4; i++) rp_semaphore_wait(&semaphore);
    assert_int_equal(pthread_join(thread, NULL), 0);
    rp_semaphore_destroy(&semaphore);
}

TEST(a_peer_that_hangs_up_ends_the_wait_and_one_that_writes_does_not) {
    int sockets[2], ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    assert_int_equal(pipe(ends), 0);
    struct pollfd polled[2] = {{.fd = ends[0], .events = POLLIN}};
    bool gone;
    assert_true(rp_poll_with_peer(polled, 1, sockets[0], 0, &gone) == 0 && !gone);

    char byte = 'x';
    assert_int_equal(write(sockets[1], &byte, 1), 1);
    assert_true(rp_poll_with_peer(polled, 1, sockets[0], 0, &gone) == 0 && !gone);
    assert_int_equal(write(ends[1], &byte, 1), 1);
    assert_true(rp_poll_with_peer(polled, 1, sockets[0], -1, &gone) == 1 && !gone);
    assert_true(read(ends[0], &byte, 1) == 1 && read(sockets[0], &byte, 1) == 1);

    shutdown(sockets[1], SHUT_WR);
    assert_true(rp_poll_with_peer(polled, 1, sockets[0], -1, &gone) >= 0 && gone);
    for (int i = 0; i < 2; i++) assert_true(close(sockets[i]) == 0 && close(ends[i]) == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_ends_at_its_deadline_without_spinning),
        cmocka_unit_test(a_semaphore_loses_no_post),
        cmocka_unit_test(a_peer_that_hangs_up_ends_the_wait_and_one_that_writes_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
