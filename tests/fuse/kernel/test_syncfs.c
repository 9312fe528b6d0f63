/* Linux keeps syncfs from mounts like ours, so the test takes its place at the end of a socket. */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "fuse/kernel/mount.h"
#include "fuse/kernel/protocol.h"
#include "tests/fs/core/fs_rig.h"

struct connection {
    int fd;
    struct mounts *all;
    struct mount *mount;
};

static void call(const struct connection *c, uint32_t opcode, struct iovec in, struct iovec out) {
    struct fuse_in_header request = {.len = (uint32_t)(sizeof request + in.iov_len),
                                     .opcode = opcode,
                                     .unique = opcode,
                                     .nodeid = FS_ROOT_ID};
    struct fuse_out_header reply;
    assert_sys(writev(c->fd, (struct iovec[]){{&request, sizeof request}, in}, 2));
    assert_sys(readv(c->fd, (struct iovec[]){{&reply, sizeof reply}, out}, 2));
    assert_int_equal(reply.unique, opcode);
    assert_int_equal(reply.error, 0);
}

static void connect_as_kernel(struct fs_rig *t, struct connection *c) {
    int ends[2];
    assert_sys(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
    assert_sys(fcntl(ends[1], F_SETFL, O_NONBLOCK));
    c->fd = ends[0];
    assert_ok(fs_close(t->fs, &test_error));
    assert_ok(mounts_open(t->db, &c->all, &test_error));
    t->fs = mounts_fs(c->all);
    assert_ok(mount_new(&c->mount, &test_error));
    const struct mount_connection theirs = {.fd = ends[1], .store = "store", .dir = "dir"};
    assert_ok(mount_inherit(c->mount, &theirs, &test_error));
    assert_sys(close(ends[1]));
    assert_ok(mount_join(c->mount, c->all, &test_error));
    assert_ok(mount_serve(c->mount, &test_error));

    /* Every flag but those of splicing, which a socket cannot do. */
    const uint32_t flags = ~(uint32_t)(FUSE_SPLICE_WRITE | FUSE_SPLICE_MOVE | FUSE_SPLICE_READ);
    struct fuse_init_in in = {.major = 7, .minor = 34, .flags = flags};
    struct fuse_init_out out = {0};
    call(c, FUSE_INIT, (struct iovec){&in, sizeof in}, (struct iovec){&out, sizeof out});
}

static void disconnect(struct fs_rig *t, const struct connection *c) {
    vv_error after_power_cut;
    assert_ok(mount_stop(c->mount, &test_error));
    mount_close(c->mount);
    (void)mounts_close(c->all, &after_power_cut);
    t->fs = NULL;
    assert_sys(close(c->fd));
}

static void test_syncfs_makes_the_writes_to_open_files_durable(void **state) {
    struct fs_rig *const t = *state;
    struct connection c;
    connect_as_kernel(t, &c);
    const uint64_t id = fs_rig_create(t, IN_ROOT("f"), "buffered");
    struct fuse_syncfs_in in = {0};
    call(&c, OPCODE_SYNCFS, (struct iovec){&in, sizeof in}, (struct iovec){0});
    test_silence_log();
    mem_env_halt(t->env);
    disconnect(t, &c);
    fs_rig_cut_power(t);
    assert_content(t, fs_live(id), slice_of_string("buffered"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_syncfs_makes_the_writes_to_open_files_durable),
    };
    return RUN_TESTS(tests);
}
