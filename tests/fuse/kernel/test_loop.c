/* The request loop, on a pipe whose bytes are requests that a test can make as slow as it likes. */
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "fuse/kernel/loop.h"
#include "tests/support/test.h"

enum request {
    QUICK = 'q',
    STUCK = 's',     /* Until the gate opens. */
    ANNOUNCED = 'a', /* The same, after handing over. */
    BROKEN = 'b',    /* Receiving it fails. */
};

enum {
    PATIENCE_MS = 30 * 1000
};

struct rig {
    int requests[2];
    int replies[2];
    sem_t gate;
    atomic_uint empty_reads; /* Since the last request. */
    atomic_uint polled_turns;
    struct loop *loop;
};

static int receive(void *context, void *buffer) {
    struct rig *const t = context;
    const ssize_t len = read(t->requests[0], buffer, 1);
    if (len < 0) {
        if (++t->empty_reads == 2) t->polled_turns++;
        return -errno;
    }
    t->empty_reads = 0;
    return *(char *)buffer == BROKEN ? -EPROTO : (int)len;
}

static void serve(void *context, void *buffer) {
    struct rig *const t = context;
    const char request = *(char *)buffer;
    if (request == ANNOUNCED) loop_hand_over();
    if (request != QUICK) sem_wait(&t->gate);
    VV_ASSERT(write(t->replies[1], &request, 1) == 1);
}

static void release(void *buffer) {
    (void)buffer;
}

static int setup(void **state) {
    struct rig *const t = *state = test_alloc(sizeof *t);
    assert_sys(pipe2(t->requests, O_NONBLOCK));
    assert_sys(pipe(t->replies));
    assert_sys(sem_init(&t->gate, 0, 0));
    const struct loop_source source = {t->requests[0], t, 1, receive, serve, release};
    return loop_start(&source, &t->loop, &test_error);
}

static int teardown(void **state) {
    struct rig *const t = *state;
    for (int i = 0; i < 2 * LOOP_MAX_THREADS; i++) sem_post(&t->gate);
    const int rc = t->loop ? loop_stop(t->loop, &test_error) : 0;
    for (int i = 0; i < 2; i++) {
        close(t->requests[i]);
        close(t->replies[i]);
    }
    free(t);
    return rc;
}

static void ask(struct rig *t, char request) {
    assert_sys(write(t->requests[1], &request, 1));
}

/* Returns 0 if none comes. */
static char next_reply(struct rig *t, int timeout_ms) {
    char reply = 0;
    if (assert_sys(poll(&(struct pollfd){t->replies[0], POLLIN, 0}, 1, timeout_ms)))
        assert_sys(read(t->replies[0], &reply, 1));
    return reply;
}

static void await_end(const struct loop *loop) {
    assert_sys(poll(&(struct pollfd){.fd = loop_end_fd(loop), .events = POLLIN}, 1, -1));
}

static void test_slow_requests_hold_up_no_other(void **state) {
    struct rig *const t = *state;
    for (int round = 0; round < 10; round++) {
        const char slow = round % 2 ? ANNOUNCED : STUCK;
        for (int i = 0; i < 3; i++) ask(t, slow);
        ask(t, QUICK);
        assert_int_equal(next_reply(t, PATIENCE_MS), QUICK);
        for (int i = 0; i < 3; i++) sem_post(&t->gate);
        for (int i = 0; i < 3; i++) assert_int_equal(next_reply(t, PATIENCE_MS), slow);
        usleep(10 * 1000); /* The watchdog falls asleep. */
    }
}

static void test_requests_beyond_the_last_thread_wait_for_the_first_free_one(void **state) {
    struct rig *const t = *state;
    for (int i = 0; i < LOOP_MAX_THREADS; i++) ask(t, STUCK);
    ask(t, QUICK);
    assert_int_equal(next_reply(t, 300), 0);
    sem_post(&t->gate);
    assert_int_equal(next_reply(t, PATIENCE_MS), STUCK);
    assert_int_equal(next_reply(t, PATIENCE_MS), QUICK);
}

static void test_polling_in_vain_becomes_rare(void **state) {
    struct rig *const t = *state;
    const unsigned turns = 200;
    for (unsigned i = 0; i < turns; i++) {
        usleep(2000);
        ask(t, QUICK);
        assert_int_equal(next_reply(t, PATIENCE_MS), QUICK);
    }
    assert_in_range(t->polled_turns, 1, turns / 4);
}

static void test_loop_ends_with_its_source_after_serving_what_came_before(void **state) {
    struct rig *const t = *state;
    ask(t, QUICK);
    assert_sys(close(t->requests[1]));
    t->requests[1] = -1;
    await_end(t->loop);
    assert_int_equal(next_reply(t, PATIENCE_MS), QUICK);
}

static void test_failure_to_receive_ends_the_loop_and_is_reported(void **state) {
    struct rig *const t = *state;
    struct loop *const loop = t->loop;
    t->loop = NULL;
    ask(t, BROKEN);
    await_end(loop);
    assert_fails(loop_stop(loop, &test_error), -EPROTO);
}

#define LOOP_TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        LOOP_TEST(test_slow_requests_hold_up_no_other),
        LOOP_TEST(test_requests_beyond_the_last_thread_wait_for_the_first_free_one),
        LOOP_TEST(test_polling_in_vain_becomes_rare),
        LOOP_TEST(test_loop_ends_with_its_source_after_serving_what_came_before),
        LOOP_TEST(test_failure_to_receive_ends_the_loop_and_is_reported),
    };
    return RUN_TESTS(tests);
}
