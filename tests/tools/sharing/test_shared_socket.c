/* Other users get from the daemon only what they have through the mount, whatever they send it, and
 * leave the owner's share of it alone. */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/endian.h"
#include "base/macros.h"
#include "fuse/daemon/control_server.h"
#include "rpc/mount_proof.h"
#include "rpc/target.h"
#include "rpc/unix_socket.h"
#include "tests/tools/history/history_rig.h"
#include "tests/tools/machine.h"

#define SHARED "allow_other,history_access=all"
#define ANN_VARVE(...) AS_USER("1001", "1001", "./varve", __VA_ARGS__)
#define AS_ANN "setpriv --reuid 1001 --regid 1001 --clear-groups "
#define AS_BOB "setpriv --reuid 1002 --regid 1002 --clear-groups "

enum {
    ANN = 1001,
    BOB = 1002,
    SIZE_AT = 8, /* In a frame's header. */
};

static void start_with(void **state, const char *options) {
    let_nobody_in();
    mount_rig_mount(*state, options);
    shell("mkdir -p mnt/ann/sub mnt/other bound; echo old | tee mnt/ann/file mnt/ann/sub/file; "
          "chown -R 1001:1001 mnt/ann mnt/other; varve snapshot create mnt then; "
          "echo new | tee mnt/ann/file mnt/ann/sub/file");
}

static void start(void **state) {
    start_with(state, SHARED);
}

/* ---- A client that sends what it likes ---- */

static int try_connecting(uid_t user, const char *dir) {
    assert_sys(seteuid(user));
    const int fd = mount_proof_connect(dir, &test_error);
    assert_sys(seteuid(0));
    return fd;
}

/* The daemon counts a connection for a moment after it has sent the End. */
static int connect_at(uid_t user, const char *dir) {
    int fd = 0;
    while ((fd = try_connecting(user, dir)) == -EAGAIN) sched_yield();
    return fd;
}

static struct abstract_name socket_of(const char *dir) {
    struct abstract_name name = {0};
    assert_sys(seteuid(ANN));
    const ssize_t len = getxattr(dir, SOCKET_XATTR, name.text, sizeof name.text - 1);
    assert_sys(seteuid(0));
    assert_true(len > 0);
    return name;
}

struct challenged {
    int fd;
    char xattr[sizeof PROOF_XATTR "0123456789abcdef"];
};

static struct challenged connect_unproven(uid_t user) {
    const struct abstract_name name = socket_of("mnt");
    assert_sys(seteuid(user));
    struct challenged c = {.fd = control_connect_shared(&name, &test_error)};
    assert_sys(seteuid(0));
    Wire__Reply *reply = NULL;
    assert_int_equal(target_receive(c.fd, WIRE__REPLY__KIND_CHALLENGE, &reply, &test_error), 1);
    (void)snprintf(c.xattr, sizeof c.xattr, PROOF_XATTR "%" PRIx64, reply->challenge);
    wire__reply__free_unpacked(reply, NULL);
    return c;
}

static void answer_as(uid_t user, const char *dir, const struct challenged *c) {
    assert_sys(seteuid(user));
    (void)removexattr(dir, c->xattr);
    (void)getxattr(dir, c->xattr, NULL, 0);
    assert_sys(seteuid(0));
}

/* Reads to the End, or to a reply of the kind `last`, for which it returns 1. */
static int read_until(int fd, Wire__Reply__KindCase last) {
    for (;;) {
        Wire__Reply *reply = NULL;
        assert_ok(wire_receive_reply(fd, &reply, &test_error));
        const Wire__Reply__KindCase kind = reply->kind_case;
        const int rc = kind == WIRE__REPLY__KIND_END ? wire_outcome(reply->end, &test_error) : 1;
        wire__reply__free_unpacked(reply, NULL);
        if (rc != 1 || kind == last) return rc;
    }
}

static int ask(int fd, const Wire__Request *request) {
    assert_true(fd >= 0);
    assert_ok(wire_send_message(fd, &request->base, &test_error));
    const int rc = read_until(fd, WIRE__REPLY__KIND_END);
    assert_sys(close(fd));
    return rc;
}

#define LOG_OF(named, ...)                                                                         \
    WIRE_REQUEST(LOG, .log = WIRE_NEW(log, .path = wire_string(named)), __VA_ARGS__)
#define RESTORE_OF(named, destination, ...)                                                        \
    WIRE_REQUEST(RESTORE,                                                                          \
                 .restore = WIRE_NEW(restore, .path = wire_string(named), .to = (destination),     \
                                     .at = WIRE_NEW(when, .text = wire_string("then"))),           \
                 __VA_ARGS__)

/* ---- Who gets in ---- */

static void test_mount_that_does_not_share_its_past_says_what_it_lacks(void **state) {
    start_with(state, "allow_other");
    assert_one_line(CLI_FAILED, SHARED, ANN_VARVE("log", "mnt/ann"));
    mount_rig_unmount(*state);
    mount_rig_mount(*state, "history_access=all");
    assert_one_line(CLI_FAILED, SHARED, ANN_VARVE("log", "mnt/ann"));
    assert_one_line(CLI_FAILED, SHARED, ANN_VARVE("runs", "mnt"));
}

/* As in a rootless container, where the user's id looks like that of the mount's owner. */
static void test_root_of_a_user_namespace_is_the_user_outside_it(void **state) {
    start(state);
    assert_contains(shell(AS_ANN "unshare --map-root-user ./varve log mnt/ann/file"), "saved");
    assert_one_line(CLI_FAILED, "other users have",
                    AS_USER("1001", "1001", "unshare", "--map-root-user", "./varve", "gc", "mnt"));
}

static void test_request_needs_a_proof_by_the_same_user(void **state) {
    start(state);
    assert_fails_saying(ask(connect_unproven(ANN).fd, LOG_OF("ann", )), -EACCES, "can use");
    struct challenged c = connect_unproven(ANN);
    answer_as(BOB, "mnt", &c);
    assert_fails_saying(ask(c.fd, LOG_OF("ann", )), -EACCES, "can use");
    c = connect_unproven(ANN);
    answer_as(ANN, "mnt", &c);
    assert_ok(ask(c.fd, LOG_OF("ann", )));
}

static void test_nothing_is_decoded_without_a_proof(void **state) {
    start(state);
    const int fd = connect_unproven(ANN).fd;
    assert_ok(wire_send(fd, slice_of_string("this is no frame at all"), &test_error));
    assert_fails_saying(read_until(fd, WIRE__REPLY__KIND_END), -EACCES, "can use");
    assert_sys(close(fd));
}

/* Any user can read the socket's name in /proc/net/unix. */
static void test_daemon_without_a_shared_mount_hangs_up_at_once(void **state) {
    start_with(state, "allow_other");
    char script[256];
    (void)snprintf(script, sizeof script,
                   "readlink /proc/%d/fd/* | tr -dc '0-9\\n' | grep . >inodes; awk 'NR == FNR "
                   "{ own[$1]; next } $7 in own && /shared/ { printf substr($8, 2) }' inodes "
                   "/proc/net/unix",
                   ((struct mount_rig *)*state)->daemon);
    struct abstract_name name;
    (void)snprintf(name.text, sizeof name.text, "%s", shell(script));
    const int fd = control_connect_shared(&name, &test_error);
    assert_ok(fd);
    assert_fails_saying(read_until(fd, WIRE__REPLY__KIND_CHALLENGE), -EACCES, "is shared");
    assert_sys(close(fd));
}

static void test_bind_mount_of_a_subfolder_opens_nothing_beside_it(void **state) {
    start(state);
    shell("mount --bind mnt/ann bound; varve branch create mnt trial");
    assert_contains(cli_ok(ANN_VARVE("log", "bound/file"))->out, "saved");
    assert_fails_saying(ask(connect_at(ANN, "bound"), LOG_OF("other", )), -EACCES, "outside");
    assert_fails_saying(ask(connect_at(ANN, "bound"), LOG_OF("", )), -EACCES, "outside");
    assert_fails_saying(ask(connect_at(ANN, "bound"), LOG_OF("ann/../other", )), -EINVAL, "path");
    assert_fails_saying(
        ask(connect_at(ANN, "bound"), RESTORE_OF("ann/file", wire_string("other/file"), )), -EACCES,
        "outside");
    assert_fails_saying(
        ask(connect_at(ANN, "bound"), LOG_OF("ann", .branch = wire_string("trial"))), -EACCES,
        "another tree");
    assert_contains(cli_ok(ANN_VARVE("log", "mnt/.varve/branches/trial/ann/file"))->out, "saved");
    shell("umount bound");
}

static void test_read_only_bind_mount_lets_nothing_change(void **state) {
    start(state);
    shell("mount --bind -o ro mnt bound");
    assert_fails_saying(ask(connect_at(ANN, "bound"), RESTORE_OF("ann/file", NULL, )), -EROFS,
                        "read-only");
    /* Nor does it help to have a writable mount of something else. */
    const struct challenged c = connect_unproven(ANN);
    answer_as(ANN, "bound", &c);
    answer_as(ANN, "mnt/other", &c);
    assert_fails_saying(ask(c.fd, RESTORE_OF("ann/file", NULL, )), -EROFS, "read-only");
    assert_contains(cli_ok(ANN_VARVE("log", "bound/ann/file"))->out, "saved");
    assert_text("mnt/ann/file", "new\n");
    shell("umount bound");
}

static void test_restore_leaves_what_a_read_only_mount_covers(void **state) {
    start(state);
    shell("mount --bind -o ro mnt/ann/sub mnt/ann/sub");
    (void)ask(connect_at(ANN, "mnt"), RESTORE_OF("ann", NULL, ));
    (void)ask(connect_at(ANN, "mnt"), RESTORE_OF("ann/sub/file", NULL, ));
    assert_string_equal(shell("umount mnt/ann/sub; cat mnt/ann/file mnt/ann/sub/file"),
                        "old\nnew\n");
}

static void test_each_mount_of_a_store_goes_by_its_own_options(void **state) {
    start_with(state, "allow_other");
    shell("varve branch create mnt trial; mkdir past; "
          "varve mount store bound -o branch=trial," SHARED "; "
          "varve mount store past -o at=then," SHARED);
    assert_contains(cli_ok(ANN_VARVE("log", "bound/ann/file"))->out, "saved");
    assert_fails_saying(ask(connect_at(ANN, "bound"), LOG_OF("ann", )), -EACCES, "another tree");
    assert_one_line(CLI_FAILED, SHARED, ANN_VARVE("log", "mnt/ann/file"));
    assert_one_line(CLI_FAILED, "of the present", ANN_VARVE("log", "past/ann/file"));
    shell("varve unmount past; varve unmount bound");
}

/* In another network namespace the socket's name is free to take. */
static void test_command_sends_an_impostor_nothing(void **state) {
    start(state);
    const struct abstract_name name = socket_of("mnt");
    const int own_network = assert_sys(open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC));
    const int errors = assert_sys(open("errors", O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    assert_sys(unshare(CLONE_NEWNET));
    assert_one_line(CLI_FAILED, "network namespace", ANN_VARVE("log", "mnt/ann"));
    struct control_listener impostor;
    assert_ok(control_listen_shared(&name, &impostor, &test_error));
    const pid_t command = command_start(ANN_VARVE("log", "mnt/ann"), errors, errors);
    assert_sys(setns(own_network, CLONE_NEWNET));

    assert_sys(fcntl(impostor.fd, F_SETFL, 0));
    const int fd = assert_sys(accept4(impostor.fd, NULL, NULL, SOCK_CLOEXEC));
    assert_ok(wire_send_message(fd, &WIRE_REPLY(CHALLENGE, .challenge = 1)->base, &test_error));
    assert_int_equal(read(fd, &(char){0}, 1), 0);
    assert_int_equal(command_wait(command), CLI_FAILED);
    assert_contains(shell("cat errors"), "not that mount's daemon");
    control_stop_listening(&impostor);
    assert_sys(close(fd) | close(errors) | close(own_network));
}

/* ---- Limits ---- */

static void test_other_users_have_only_their_share_of_connections(void **state) {
    start(state);
    int held[CONTROL_MAX_OTHERS];
    for (uid_t i = 0; i < CONTROL_MAX_OTHERS; i++) {
        held[i] = connect_at(ANN + i / CONTROL_MAX_PER_OTHER, "mnt");
        assert_true(held[i] >= 0);
        if (i + 1 == CONTROL_MAX_PER_OTHER)
            assert_fails_saying(try_connecting(ANN, "mnt"), -EAGAIN, "wait for one to end");
    }
    assert_fails_saying(try_connecting(ANN - 1, "mnt"), -EAGAIN, "busy");
    cli_ok(VARVE("restore", "mnt/ann", "--at", "then"));
    mount_rig_unmount(*state);
    for (size_t i = 0; i < CONTROL_MAX_OTHERS; i++) assert_sys(close(held[i]));
}

static void test_long_request_is_refused_before_it_is_read(void **state) {
    start(state);
    struct buf frame = {0};
    assert_ok(wire_encode(&LOG_OF("ann", )->base, &frame, &test_error));
    store_u32(frame.ptr + SIZE_AT, WIRE_MAX_BODY);
    const int fd = connect_at(ANN, "mnt");
    assert_ok(wire_send(fd, slice_of(frame.ptr, WIRE_HEADER_SIZE), &test_error));
    buf_free(&frame);
    assert_fails_saying(read_until(fd, WIRE__REPLY__KIND_END), -EMSGSIZE, "fewer paths");
    assert_sys(close(fd));
}

static void test_path_is_no_longer_than_a_command_can_name(void **state) {
    start(state);
    char to[PATH_MAX + sizeof "/a"] = "ann";
    for (char *end = to + strlen(to); end < to + PATH_MAX;) end = stpcpy(end, "/a");
    assert_fails_saying(ask(connect_at(ANN, "mnt"), RESTORE_OF("ann/file", to, )), -ENAMETOOLONG,
                        "at most");
}

static void test_restore_that_stalls_gives_way_to_the_owners(void **state) {
    start(state);
    const int fd = connect_at(ANN, "mnt");
    const Wire__Request *const request =
        RESTORE_OF("ann/file", NULL, .has_takes_steps = true, .takes_steps = true);
    assert_ok(wire_send_message(fd, &request->base, &test_error));
    assert_int_equal(read_until(fd, WIRE__REPLY__KIND_STEPS), 1);
    cli_ok(VARVE("restore", "mnt/ann/sub", "--at", "then"));
    assert_int_equal(read_until(fd, WIRE__REPLY__KIND_END), -ETIMEDOUT);
    assert_sys(close(fd));
    assert_string_equal(shell("cat mnt/ann/file mnt/ann/sub/file"), "new\nold\n");
}

static void test_stalled_readers_give_way_to_a_command_that_waits(void **state) {
    start(state);
    shell("seq -f %063g 20000 >mnt/ann/file"); /* Its patch fills any socket. */
    Wire__Diff *const diff =
        WIRE_NEW(diff, .path = wire_string("ann/file"),
                 .from = WIRE_NEW(when, .text = wire_string("then")), .has_wants_patches = true,
                 .wants_patches = true, .has_wants_hunks = true, .wants_hunks = true);
    int stalled[CONTROL_MAX_OTHERS_SERVED];
    for (uid_t i = 0; i < CONTROL_MAX_OTHERS_SERVED; i++) {
        stalled[i] = connect_at(BOB + i, "mnt");
        assert_ok(
            wire_send_message(stalled[i], &WIRE_REQUEST(DIFF, .diff = diff)->base, &test_error));
        assert_int_equal(read_until(stalled[i], WIRE__REPLY__KIND_PATCH), 1);
    }
    assert_contains(cli_ok(ANN_VARVE("log", "mnt/ann/file"))->out, "saved");
    struct pollfd cut_off[CONTROL_MAX_OTHERS_SERVED];
    for (size_t i = 0; i < VV_COUNT(cut_off); i++)
        cut_off[i] = (struct pollfd){.fd = stalled[i], .events = POLLRDHUP};
    assert_true(poll(cut_off, VV_COUNT(cut_off), 0) > 0);
    for (size_t i = 0; i < VV_COUNT(stalled); i++) assert_sys(close(stalled[i]));
}

/* ---- Runs ---- */

static void test_nobody_joins_a_run_by_copying_its_mark(void **state) {
    start(state);
    assert_string_equal(shell("cd mnt; mark=$(varve run -- bash -c 'mkdir roots; ulimit -Hx'); "
                              "(ulimit -x $mark; " AS_ANN
                              "mkdir ann/stowaway); varve log . --who | tail -n 2 | "
                              "awk '{ print $NF }'"),
                        "1\n-\n");
}

static void test_name_of_a_run_cannot_be_taken_from_another_user(void **state) {
    start(state);
    shell("chmod 777 mnt; cd mnt; " AS_ANN "../varve run --name job -- mkdir anns; " AS_BOB
          "../varve run --name job -- mkdir bobs");
    assert_string_equal(cli_ok(ANN_VARVE("diff", "mnt", "--run", "job"))->out, "A\tanns/\n");
    assert_string_equal(cli_ok(ANN_VARVE("diff", "mnt", "--run", "last"))->out, "A\tanns/\n");
    assert_one_line(CLI_FAILED, "several users", VARVE("undo", "mnt", "--run", "job"));
}

static void test_user_can_undo_a_run_as_its_summary_says(void **state) {
    start(state);
    assert_string_equal(shell("cd mnt/ann; " AS_ANN "../../varve run -- rm file 2>../../summary; "
                              "eval \"" AS_ANN
                              "../../$(sed -n 's/.*to undo it: //p' ../../summary)\" "
                              ">/dev/null; cat file"),
                        "new\n");
}

static void test_user_can_run_in_a_branch_that_exists(void **state) {
    start(state);
    const char *const summary = shell("varve branch create mnt trial; cd mnt/ann; " AS_ANN
                                      "../../varve run --branch trial -- rm file 2>&1");
    assert_contains(summary, "owner or root can merge the branch");
    cli_ok(ANN_VARVE("undo", "mnt"));
    assert_text("mnt/.varve/branches/trial/ann/file", "new\n");
    assert_contains(shell("cd mnt/ann; " AS_ANN "../../varve run --branch new true 2>&1 || true"),
                    "cannot make branch 'new': permission denied");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_mount_that_does_not_share_its_past_says_what_it_lacks),
        CLI_TEST(test_root_of_a_user_namespace_is_the_user_outside_it),
        CLI_TEST(test_request_needs_a_proof_by_the_same_user),
        CLI_TEST(test_nothing_is_decoded_without_a_proof),
        CLI_TEST(test_daemon_without_a_shared_mount_hangs_up_at_once),
        CLI_TEST(test_bind_mount_of_a_subfolder_opens_nothing_beside_it),
        CLI_TEST(test_read_only_bind_mount_lets_nothing_change),
        CLI_TEST(test_restore_leaves_what_a_read_only_mount_covers),
        CLI_TEST(test_each_mount_of_a_store_goes_by_its_own_options),
        CLI_TEST(test_command_sends_an_impostor_nothing),
        CLI_TEST(test_other_users_have_only_their_share_of_connections),
        CLI_TEST(test_long_request_is_refused_before_it_is_read),
        CLI_TEST(test_path_is_no_longer_than_a_command_can_name),
        CLI_TEST(test_restore_that_stalls_gives_way_to_the_owners),
        CLI_TEST(test_stalled_readers_give_way_to_a_command_that_waits),
        CLI_TEST(test_nobody_joins_a_run_by_copying_its_mark),
        CLI_TEST(test_name_of_a_run_cannot_be_taken_from_another_user),
        CLI_TEST(test_user_can_undo_a_run_as_its_summary_says),
        CLI_TEST(test_user_can_run_in_a_branch_that_exists),
    };
    return RUN_TESTS(tests);
}
