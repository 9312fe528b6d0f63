/* Several processes on one store, and a mount or a program that goes away. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/thread.h"
#include "rpc/cell_block.h"
#include "rpc/client/connection.h"
#include "rpc/server/sessions.h"
#include "tests/fuse/posix/users.h"
#include "tests/lib/library_rig.h"
#include "tests/support/command.h"

enum {
    PROCESSES = 8,
    OPENS = 5,
    INCREMENTS = 20,
};

static int increment(struct varve_table *table, vv_error *err) {
    const struct varve_column x = column_of("x", 0, "");
    return varve_increment(table, &x, 1, NULL, err);
}

/* As a program should: it opens the store again if it is told that a call was not made. */
static int count(const char *path, vv_error *err) {
    for (int done = 0; done < OPENS * INCREMENTS;) {
        struct varve *db = NULL;
        struct varve_table *table = NULL;
        int status =
            varve_open(path, &(struct varve_options){.lock_wait_ms = PATIENCE_MS}, &db, err);
        if (status == 0) status = varve_table_find(db, "t", &table, err);
        while (status == 0 && (status = increment(table, err)) == 0 && ++done % INCREMENTS)
            continue;
        if (varve_close(db, err) < 0 || (status < 0 && status != -ENOTCONN))
            return vv_error_code(err);
    }
    return 0;
}

static void count_in_processes(struct mount_rig *rig, void (*meanwhile)(struct mount_rig *rig)) {
    struct client c = client_open(rig->store.text);
    client_close(&c);
    pid_t children[PROCESSES];
    for (size_t i = 0; i < PROCESSES; i++) {
        if ((children[i] = assert_sys(fork())) > 0) continue;
        vv_error err;
        const int status = count(rig->store.text, &err);
        if (status < 0) fprintf(stderr, "%s\n", err.msg);
        _exit(status < 0);
    }
    if (meanwhile) meanwhile(rig);
    for (size_t i = 0; i < PROCESSES; i++) assert_int_equal(command_wait(children[i]), 0);
    c = client_open(rig->store.text);
    assert_row(&c, "x", VARVE_PRESENT, path_format("%d", PROCESSES * OPENS * INCREMENTS).text);
    client_close(&c);
}

static void test_eight_processes_lose_no_increment_on_an_unmounted_store(void **state) {
    count_in_processes(*state, NULL);
}

static void test_eight_processes_lose_no_increment_through_a_mount(void **state) {
    mount_rig_mount(*state, NULL);
    count_in_processes(*state, NULL);
}

static void mount_again(struct mount_rig *rig) {
    mount_rig_unmount(rig);
    mount_rig_mount(rig, NULL);
    mount_rig_unmount(rig);
}

static void test_eight_processes_lose_no_increment_while_a_mount_comes_and_goes(void **state) {
    mount_rig_mount(*state, NULL);
    count_in_processes(*state, mount_again);
}

static void test_readers_share_an_unmounted_store_and_keep_writers_out(void **state) {
    const char *const store = ((struct mount_rig *)*state)->store.text;
    const struct varve_options reading = {.read_only = true};
    struct client c = client_open(store);
    struct varve *first = NULL;
    struct varve *second = NULL;
    assert_fails(varve_open(store, &reading, &first, &test_error), -EBUSY);
    client_close(&c);
    assert_ok(varve_open(store, &reading, &first, &test_error));
    assert_ok(varve_open(store, &reading, &second, &test_error));
    assert_command_ok(ARGV(varve_command, "status", store));
    assert_ok(varve_close(first, &test_error));
    assert_fails_saying(varve_open(store, NULL, &first, &test_error), -EBUSY, "reading");
    assert_ok(varve_close(second, &test_error));
}

static bool is_readable_after_gc(const struct client *c, int64_t time) {
    assert_ok(varve_gc(c->db, NULL, &test_error));
    return varve_readable_before(c->db, c->table, time) == time;
}

static _Noreturn void scan_and_stop(const char *path, int64_t as_of) {
    struct varve *db = NULL;
    struct varve_table *table = NULL;
    struct varve_scan *scan = NULL;
    vv_error err;
    if (varve_open(path, NULL, &db, &err) == 0 && varve_table_find(db, "t", &table, &err) == 0 &&
        varve_scan_open(table, &(struct varve_query){.as_of = as_of}, &scan, &err) == 0)
        raise(SIGSTOP);
    _exit(1);
}

static void test_scan_pins_its_time_until_its_program_is_killed(void **state) {
    struct mount_rig *const rig = *state;
    struct client c = client_mount(rig);
    const int64_t then = client_put(&c, "x", "1");
    const pid_t child = assert_sys(fork());
    if (child == 0) scan_and_stop(rig->mount.text, then);
    int status = 0;
    assert_sys(waitpid(child, &status, WUNTRACED));
    assert_true(WIFSTOPPED(status));
    client_put(&c, "x", "2");
    assert_ok(varve_retention_set(c.db, NULL, &(struct varve_policy){0}, &test_error));
    const bool was_pinned = is_readable_after_gc(&c, then);
    assert_sys(kill(child, SIGKILL));
    assert_int_equal(command_wait(child), COMMAND_SIGNALLED + SIGKILL);
    assert_true(was_pinned);
    const int64_t deadline_ns = thread_now_ns() + PATIENCE_MS * VV_NS_PER_MS;
    while (is_readable_after_gc(&c, then)) assert_true(thread_now_ns() < deadline_ns);
    client_close(&c);
}

static void test_unmount_waits_for_no_handle_and_loses_nothing(void **state) {
    struct mount_rig *const rig = *state;
    struct client c = client_mount(rig);
    struct varve_scan *scan = NULL;
    assert_ok(increment(c.table, &test_error));
    assert_ok(varve_scan_open(c.table, &(struct varve_query){0}, &scan, &test_error));
    mount_rig_unmount(rig);
    assert_int_equal(varve_now(c.db), 0);
    assert_fails_saying(increment(c.table, &test_error), -ENOTCONN, "unmounted");
    varve_scan_close(scan);
    client_close(&c);
    c = client_open(rig->store.text);
    assert_row(&c, "x", VARVE_PRESENT, "1");
    client_close(&c);
}

struct ambush {
    int fd;
    pid_t daemon;
};

static void *kill_once_sent_to(void *argument) {
    const struct ambush *const a = argument;
    for (int unread = 0; ioctl(a->fd, TIOCOUTQ, &unread) == 0 && unread == 0;) usleep(1000);
    kill(a->daemon, SIGKILL);
    return NULL;
}

static void test_call_to_a_daemon_that_dies_fails_and_is_not_repeated(void **state) {
    struct mount_rig *const rig = *state;
    struct client c = client_mount(rig);
    assert_ok(increment(c.table, &test_error));
    assert_sys(kill(rig->daemon, SIGSTOP));
    assert_sys(waitpid(rig->daemon, NULL, WUNTRACED));
    struct ambush ambush = {assert_sys(dup(connection_of(c.db)->fd)), rig->daemon};
    pthread_t killer;
    assert_ok(thread_start(&killer, "killer", kill_once_sent_to, &ambush, &test_error));
    assert_fails_saying(increment(c.table, &test_error), -ECONNABORTED, "may or may not");
    pthread_join(killer, NULL);
    assert_sys(close(ambush.fd));
    assert_int_equal(mount_rig_wait(rig), COMMAND_SIGNALLED + SIGKILL);
    assert_fails_saying(increment(c.table, &test_error), -ENOTCONN, "not made");
    varve_batch_free(c.batch);
    assert_fails_saying(varve_close(c.db, &test_error), -ENOTCONN, "may not be durable");

    c = client_open(rig->mount.text); /* The dead mount still leads to its store. */
    assert_row(&c, "x", VARVE_PRESENT, "1");
    client_close(&c);
}

static void test_program_that_stops_in_mid_batch_is_cut_off_and_commits_nothing(void **state) {
    struct mount_rig *const rig = *state;
    struct client c = client_mount(rig);
    struct client stopped = client_open(rig->mount.text);
    struct buf put = {0};
    cell_block_put_operation(&put, remote_table_of(stopped.table)->number,
                             &(struct operation){OP_PUT, .column = column_of("y", 0, "")});
    Wire__BatchPart *const part = WIRE_NEW(batch_part, .operations = wire_bytes(buf_slice(&put)));
    const int fd = connection_of(stopped.db)->fd;
    assert_ok(wire_send_message(fd, &WIRE_CALL(BATCH_PART, .batch_part = part)->base, &test_error));
    buf_free(&put);
    while (poll(&(struct pollfd){fd, POLLIN, 0}, 1, 10) == 0)
        assert_ok(increment(c.table, &test_error));
    assert_fails(varve_batch_commit(stopped.batch, NULL, &test_error), -ENOTCONN);
    assert_row(&c, "y", VARVE_PRESENT, NULL);
    client_close(&stopped);
    client_close(&c);
}

/* Sends the bytes as the body of a call. */
static int call_with_bytes(const struct client *c, vv_slice body) {
    struct buf frame = {0};
    assert_ok(wire_encode(&wire_empty()->base, &frame, &test_error));
    store_u32(frame.ptr + WIRE_HEADER_SIZE - sizeof(uint32_t), (uint32_t)body.len);
    buf_put(&frame, body);
    const int status =
        connection_exchange(connection_of(c->db), buf_slice(&frame), NULL, &test_error);
    buf_free(&frame);
    return status;
}

static void test_call_of_another_version_is_refused_and_the_session_goes_on(void **state) {
    struct client c = client_mount(*state);
    /* How a cluster of release 0.1.0 said "drop table 1": method 63 in field 1, and field 4. */
    static const uint8_t older[] = {0x08, 63, 0x20, 1};
    static const uint8_t newer[] = {0xa2, 0x38, 0}; /* An empty message in field 900. */
    assert_fails_saying(call_with_bytes(&c, slice_of(older, sizeof older)), -EOPNOTSUPP,
                        "same version");
    assert_fails_saying(call_with_bytes(&c, slice_of(newer, sizeof newer)), -EOPNOTSUPP,
                        "same version");
    assert_ok(increment(c.table, &test_error));
    client_close(&c);
}

static void test_call_that_would_take_much_memory_to_decode_ends_only_its_session(void **state) {
    struct mount_rig *const rig = *state;
    struct client c = client_mount(rig);
    struct client greedy = client_open(rig->mount.text);
    const size_t count = 2 << 20; /* Two bytes each when sent, and about a hundred when decoded. */
    Wire__Column *const empty = WIRE_NEW(column, .family = 0);
    Wire__Get *const get =
        WIRE_NEW(get, .columns = calloc(count, sizeof empty), .n_columns = count);
    assert_non_null(get->columns);
    for (size_t i = 0; i < count; i++) get->columns[i] = empty;
    assert_fails(remote_table_call(greedy.table, WIRE_CALL(GET, .get = get), NULL, &test_error),
                 -ECONNABORTED);
    free(get->columns);
    assert_ok(increment(c.table, &test_error));
    client_close(&greedy);
    client_close(&c);
}

static void test_handles_are_limited_and_hold_up_no_command(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_mount(rig, NULL);
    struct varve *handles[SESSIONS_MAX];
    for (size_t i = 0; i < SESSIONS_MAX; i++)
        assert_ok(varve_open(rig->mount.text, NULL, &handles[i], &test_error));
    assert_fails_saying(varve_open(rig->mount.text, NULL, handles, &test_error), -EBUSY, "256");
    assert_command_ok(ARGV(varve_command, "status", rig->mount.text));
    assert_ok(varve_close(handles[0], &test_error));
    assert_ok(varve_open(rig->mount.text, &(struct varve_options){.lock_wait_ms = PATIENCE_MS},
                         handles, &test_error));
    for (size_t i = 0; i < SESSIONS_MAX; i++) assert_ok(varve_check_room(handles[i], &test_error));
    mount_rig_unmount(rig);
    for (size_t i = 0; i < SESSIONS_MAX; i++) assert_ok(varve_close(handles[i], &test_error));
}

static int open_as_outsider(const char *path) {
    struct varve *db = NULL;
    become(OUTSIDER);
    const int status = varve_open(path, NULL, &db, &test_error);
    become_root();
    return status;
}

static void test_another_user_is_refused_whatever_the_modes(void **state) {
    struct mount_rig *const rig = *state;
    if (geteuid() != 0) test_cannot_run("only root can act as another user");
    mount_rig_mount(rig, "allow_other");
    assert_sys(chmod(rig->folder.text, 0755));
    assert_fails_saying(open_as_outsider(rig->mount.text), -EACCES, "owner or root");
    assert_sys(chmod(rig->store.text, 0755));
    assert_sys(chmod(path_join(rig->store.text, "control.sock").text, 0666));
    assert_fails_saying(open_as_outsider(rig->mount.text), -EACCES, "mount's owner or root");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNT_TEST(test_eight_processes_lose_no_increment_on_an_unmounted_store),
        MOUNT_TEST(test_eight_processes_lose_no_increment_through_a_mount),
        MOUNT_TEST(test_eight_processes_lose_no_increment_while_a_mount_comes_and_goes),
        MOUNT_TEST(test_readers_share_an_unmounted_store_and_keep_writers_out),
        MOUNT_TEST(test_scan_pins_its_time_until_its_program_is_killed),
        MOUNT_TEST(test_unmount_waits_for_no_handle_and_loses_nothing),
        MOUNT_TEST(test_call_to_a_daemon_that_dies_fails_and_is_not_repeated),
        MOUNT_TEST(test_program_that_stops_in_mid_batch_is_cut_off_and_commits_nothing),
        MOUNT_TEST(test_call_of_another_version_is_refused_and_the_session_goes_on),
        MOUNT_TEST(test_call_that_would_take_much_memory_to_decode_ends_only_its_session),
        MOUNT_TEST(test_handles_are_limited_and_hold_up_no_command),
        MOUNT_TEST(test_another_user_is_refused_whatever_the_modes),
    };
    return RUN_TESTS(tests);
}
