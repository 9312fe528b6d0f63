/* How long a relative name keeps its instant for a process. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/thread.h"
#include "fs/views/held_times.h"
#include "tests/fs/views/views_rig.h"

enum {
    OVER_A_SECOND_MS = 1200,
    POLL_MS = 20,
};

#define PATIENCE_NS (30 * VV_NS_PER_S)
#define HOUR_NS (3600 * VV_NS_PER_S)

/* ---- On a mount ---- */

static void await_other_target(const char *link, const struct path *old) {
    const int64_t deadline = thread_now_ns() + PATIENCE_NS;
    while (strcmp(link_target(link).text, old->text) == 0) {
        assert_true(thread_now_ns() < deadline);
        thread_sleep_ms(POLL_MS);
    }
}

static void *open_in_now(void *fd) {
    *(int *)fd = open(".snapshots/now/f", O_RDONLY | O_CLOEXEC);
    return NULL;
}

static void test_now_stays_while_any_thread_has_a_file_open_and_then_moves_on(void **state) {
    mounted_enter(*state, NULL);
    put_text("f", "first");
    int fd = -1;
    pthread_t opener;
    assert_int_equal(pthread_create(&opener, NULL, open_in_now, &fd), 0);
    pthread_join(opener, NULL);
    assert_sys(fd);
    const struct path held = link_target(".snapshots/now");
    put_text("f", "second");
    thread_sleep_ms(OVER_A_SECOND_MS);
    assert_text(".snapshots/now/f", "first");
    assert_text(path_join(view_of_present().text, "f").text, "second");
    assert_sys(close(fd));
    await_other_target(".snapshots/now", &held); /* Polling does not prolong the hold. */
    assert_text(".snapshots/now/f", "second");
}

static void test_relative_name_outlasts_a_pause_and_thinning(void **state) {
    mounted_enter(*state, NULL);
    put_text("f", "first");
    assert_text(".snapshots/0s-ago/f", "first");
    put_text("f", "second");
    thread_sleep_ms(OVER_A_SECOND_MS);
    thin_everything(*state);
    assert_text(".snapshots/0s-ago/f", "first");
}

static void test_time_is_thinned_once_its_hold_is_over(void **state) {
    mounted_enter(*state, NULL);
    put_text("f", "first");
    const struct path ours = path_join(".snapshots", link_target(".snapshots/now").text);
    struct command_result exited = {0};
    assert_int_equal(command_run(&exited, ARGV("readlink", "-n", ".snapshots/0s-ago")), 0);
    const struct path theirs = path_join(".snapshots", exited.out);
    command_result_free(&exited);
    put_text("f", "second");
    thread_sleep_ms(OVER_A_SECOND_MS);
    thin_everything(*state);
    assert_errno(access(ours.text, F_OK), ENOENT);
    assert_errno(access(theirs.text, F_OK), ENOENT);
    assert_text(".snapshots/now/f", "second");
}

/* ---- Unmounted ---- */

static int setup(void **state) {
    struct held_times *all = NULL;
    assert_ok(held_times_open(&all, &test_error));
    *state = all;
    return 0;
}

static int teardown(void **state) {
    held_times_close(*state);
    return 0;
}

static struct process self(void) {
    return held_times_process_of(getpid());
}

static int64_t hold(struct held_times *all, const char *name, int64_t time, int64_t linger_ns) {
    return held_times_add(all, &(struct hold_request){self(), name, time, NULL, linger_ns});
}

static void test_process_that_reuses_an_id_inherits_no_time(void **state) {
    assert_int_equal(hold(*state, "1h-ago", 5, HOUR_NS), 5);
    assert_int_equal(hold(*state, "1h-ago", 6, HOUR_NS), 5);
    struct process successor = self();
    assert_int_not_equal(successor.start_ticks++, 0);
    assert_int_equal(held_times_find(*state, successor, "1h-ago"), 0);
}

static void test_open_keeps_up_each_name_that_had_its_time(void **state) {
    hold(*state, "yesterday", 5, 0);
    hold(*state, "1d-ago", 5, 0);
    hold(*state, "2d-ago", 4, 0);
    const struct hold_ref first = held_times_ref(*state, getpid(), 5);
    hold(*state, "24h-ago", 5, 0);
    const struct hold_ref second = held_times_ref(*state, getpid(), 5);
    assert_int_equal(held_times_find(*state, self(), "2d-ago"), 0);
    held_times_unref(first);
    static const char *const names[] = {"yesterday", "1d-ago", "24h-ago"};
    for (size_t i = 0; i < VV_COUNT(names); i++)
        assert_int_equal(held_times_find(*state, self(), names[i]), 5);
    held_times_unref(second);
    for (size_t i = 0; i < VV_COUNT(names); i++)
        assert_int_equal(held_times_find(*state, self(), names[i]), 0);
}

static void test_too_many_holds_cost_the_oldest_idle_one(void **state) {
    hold(*state, "open", 1, 0);
    const struct hold_ref ref = held_times_ref(*state, getpid(), 1);
    for (int i = 0; i <= HELD_TIMES_MAX_IDLE; i++)
        hold(*state, path_format("%ds-ago", i).text, 2 + i, HOUR_NS);
    assert_int_equal(held_times_find(*state, self(), "open"), 1);
    assert_int_equal(held_times_find(*state, self(), "0s-ago"), 0);
    assert_int_equal(held_times_find(*state, self(), "1s-ago"), 3);
    held_times_unref(ref);
}

#define UNMOUNTED_TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNTED_TEST(test_now_stays_while_any_thread_has_a_file_open_and_then_moves_on),
        MOUNTED_TEST(test_relative_name_outlasts_a_pause_and_thinning),
        MOUNTED_TEST(test_time_is_thinned_once_its_hold_is_over),
        UNMOUNTED_TEST(test_process_that_reuses_an_id_inherits_no_time),
        UNMOUNTED_TEST(test_open_keeps_up_each_name_that_had_its_time),
        UNMOUNTED_TEST(test_too_many_holds_cost_the_oldest_idle_one),
    };
    return RUN_TESTS(tests);
}
