/* Finding the daemon's socket, and clients of it that are broken, idle or of another release. */
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/endian.h"
#include "fuse/daemon/control_server.h"
#include "rpc/framing.h"
#include "tests/tools/machine.h"

enum {
    VERSION_AT = 4,
    SIZE_AT = 8,
};

static int connect_to_daemon(void) {
    const struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "store/control.sock"};
    const int fd = assert_sys(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    assert_sys(connect(fd, (const struct sockaddr *)&address, sizeof address));
    return fd;
}

/* Frees the frame, and returns the outcome of an answer that is just an End. */
static int send_frame(struct buf *frame) {
    const int fd = connect_to_daemon();
    assert_ok(wire_send(fd, buf_slice(frame), &test_error));
    buf_free(frame);
    Wire__Reply *reply = NULL;
    assert_ok(wire_receive_reply(fd, &reply, &test_error));
    assert_sys(close(fd));
    assert_int_equal(reply->kind_case, WIRE__REPLY__KIND_END);
    const int outcome = wire_outcome(reply->end, &test_error);
    wire__reply__free_unpacked(reply, NULL);
    return outcome;
}

static struct buf frame_around(vv_slice body) {
    const Wire__Request nothing = WIRE__REQUEST__INIT;
    struct buf frame = {0};
    assert_ok(wire_encode(&nothing.base, &frame, &test_error));
    store_u32(frame.ptr + SIZE_AT, (uint32_t)body.len);
    buf_put(&frame, body);
    return frame;
}

static void test_socket_is_closed_to_others_whatever_the_umask(void **state) {
    const mode_t before = umask(0);
    cli_mount(*state);
    umask(before);
    struct stat socket;
    assert_sys(stat("store/control.sock", &socket));
    assert_int_equal(socket.st_mode, S_IFSOCK | 0600);
}

static void test_daemon_explains_bad_frames_and_carries_on(void **state) {
    cli_mount(*state);
    struct buf frame = {0};
    buf_put(&frame, slice_of_string("hello, daemon\n"));
    assert_fails_saying(send_frame(&frame), -EPROTO, "protocol");

    frame = frame_around(SLICE_EMPTY);
    store_u32(frame.ptr + VERSION_AT, WIRE_VERSION + 1);
    assert_fails_saying(send_frame(&frame), -EPROTONOSUPPORT, "same version");

    frame = frame_around(SLICE_EMPTY);
    store_u32(frame.ptr + SIZE_AT, UINT32_MAX);
    assert_fails_saying(send_frame(&frame), -EMSGSIZE, "limit");

    frame = frame_around(slice_of("\x12\x00", 2)); /* A snapshot to create, without its name. */
    assert_fails_saying(send_frame(&frame), -EPROTO, "malformed");

    frame = frame_around(slice_of("\xfa\x7f\x00", 3)); /* A request of kind 2047. */
    assert_fails_saying(send_frame(&frame), -EOPNOTSUPP, "too old");

    assert_string_equal(cli_ok(VARVE("snapshot", "list", "mnt"))->out, "");
    mount_rig_unmount(*state);
}

static void test_idle_clients_hold_up_neither_commands_nor_unmounting(void **state) {
    cli_mount(*state);
    int idle[CONTROL_MAX_CLIENTS + 8];
    for (size_t i = 0; i < VV_COUNT(idle); i++) {
        idle[i] = connect_to_daemon();
        if (i % 2) (void)send(idle[i], "vr", 2, MSG_NOSIGNAL);
    }
    assert_contains(cli_ok(VARVE("status", "mnt"))->out, "pid");
    mount_rig_unmount(*state);
    for (size_t i = 0; i < VV_COUNT(idle); i++) assert_sys(close(idle[i]));
}

static int64_t daemon_of(const char *target) {
    return number_field(cli_json(VARVE("status", target, "--json")), "pid");
}

static void test_read_only_daemon_is_found_after_a_rename_and_not_for_a_copy(void **state) {
    struct mount_rig *const rig = *state;
    cli_ok(VARVE("init", "store"));
    mount_rig_mount(rig, "ro");
    assert_errno(access("store/control.sock", F_OK), ENOENT);
    assert_sys(rename("store", "moved"));
    cli_ok(ARGV("cp", "-a", "moved", "store"));
    assert_int_equal(daemon_of("moved"), rig->daemon);
    assert_contains(cli_ok(VARVE("status", "store"))->out, "not mounted");
    cli_ok(ARGV("rm", "-r", "store"));
    assert_sys(rename("moved", "store"));
}

static void test_read_only_daemon_is_found_from_another_pid_namespace(void **state) {
    struct mount_rig *const rig = *state;
    require_root();
    cli_ok(VARVE("init", "store"));
    mount_rig_mount(rig, "ro");
    const json_t *const status = cli_json(ARGV("unshare", "--pid", "--fork", "--mount-proc",
                                               varve_command, "status", "store", "--json"));
    assert_int_equal(number_field(status, "pid"), rig->daemon);
}

/* The store is root's, so only its mode and its parent's speak for the other user's daemon. */
static void test_root_trusts_only_a_daemon_whose_user_could_write_to_the_store(void **state) {
    enter_own_machine();
    assert_sys(mkdir("shared", 0755));
    cli_ok(VARVE("init", "shared/store"));
    cli_ok(ARGV("chmod", "-R", "a+rwX", "shared/store"));
    cli_ok(ARGV("chown", NOBODY, "mnt"));
    cli_ok(VARVE_AS_NOBODY("mount", "shared/store", "mnt", "-o", "ro"));
    cli_adopt_daemon(*state, "shared/store");
    assert_sys(chmod("shared", 0700));
    assert_one_line(CLI_FAILED, "in use", VARVE("snapshot", "create", "shared/store", "s"));
    assert_sys(chmod("shared", 0755));
    cli_ok(VARVE_AS_NOBODY("unmount", "mnt"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_socket_is_closed_to_others_whatever_the_umask),
        CLI_TEST(test_daemon_explains_bad_frames_and_carries_on),
        CLI_TEST(test_idle_clients_hold_up_neither_commands_nor_unmounting),
        CLI_TEST(test_read_only_daemon_is_found_after_a_rename_and_not_for_a_copy),
        CLI_TEST(test_read_only_daemon_is_found_from_another_pid_namespace),
        CLI_TEST(test_root_trusts_only_a_daemon_whose_user_could_write_to_the_store),
    };
    return RUN_TESTS(tests);
}
