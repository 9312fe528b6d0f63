/* Links, special files, renaming, and what a name may be. */
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

#include "tests/fuse/posix/shorthand.h"
#include "tests/fuse/posix/volume.h"

static int rename_with(const char *from, const char *to, unsigned flags) {
    return renameat2(AT_FDCWD, from, AT_FDCWD, to, flags);
}

static void test_hard_links_are_one_file(struct volume *v) {
    put_text("a", "old");
    assert_sys(mkdir("d", 0777));
    assert_sys(link("a", "d/b"));
    assert_sys(link("a", "c"));
    assert_sys(rename("c", "d/b")); /* Between two names of one file, it does nothing. */
    put_text("c", "new");
    assert_sys(unlink("a"));
    AROUND_REMOUNT(v) {
        assert_text("d/b", "new");
        assert_int_equal(stat_of("c").st_nlink, 2);
        assert_int_equal(stat_of("c").st_ino, listed_as("d", "b"));
        assert_errno(link("d", "e"), EPERM);
    }
}

static void test_fifo_carries_bytes(struct volume *v) {
    assert_sys(mkfifo("fifo", 0666));
    AROUND_REMOUNT(v) {
        assert_true(S_ISFIFO(stat_of("fifo").st_mode));
        const int reader = open_file("fifo", O_RDONLY | O_NONBLOCK);
        put_text("fifo", "text");
        char got[8] = "";
        assert_sys(read(reader, got, sizeof got - 1));
        assert_string_equal(got, "text");
        assert_sys(close(reader));
    }
}

static void test_socket_takes_calls_while_it_is_bound(struct volume *v) {
    const struct sockaddr_un address = {AF_UNIX, "socket"};
    const struct sockaddr *const name = (const struct sockaddr *)&address;
    const int server = assert_sys(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    const int client = assert_sys(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    assert_sys(bind(server, name, sizeof address));
    assert_sys(sendto(client, "text", 4, 0, name, sizeof address));
    assert_int_equal(recv(server, NULL, 0, MSG_TRUNC | MSG_DONTWAIT), 4);
    assert_sys(close(server));
    AROUND_REMOUNT(v) {
        assert_true(S_ISSOCK(stat_of("socket").st_mode));
        assert_errno(connect(client, name, sizeof address), ECONNREFUSED);
    }
    assert_sys(close(client));
}

static void test_devices_keep_their_numbers(struct volume *v) {
    const dev_t largest = makedev(4095, 1048575);
    assert_sys(mknod("block", S_IFBLK, largest));
    assert_sys(mknod("zero", S_IFCHR | 0666, stat_of("/dev/zero").st_rdev));
    AROUND_REMOUNT(v) {
        assert_int_equal(stat_of("block").st_mode, S_IFBLK);
        assert_int_equal(stat_of("block").st_rdev, largest);
        const int fd = open_file("zero", O_RDONLY);
        assert_zeros_at(fd, 0, PAGE);
        assert_sys(close(fd));
    }
}

static void test_symlink_holds_the_longest_path(struct volume *v) {
    const struct path target = path_format("\xff\n/%0*d", PATH_MAX - 4, 0);
    assert_sys(symlink(target.text, "link"));
    AROUND_REMOUNT(v) {
        struct path got = {""};
        assert_int_equal(readlink("link", got.text, sizeof got.text), PATH_MAX - 1);
        assert_string_equal(got.text, target.text);
        assert_int_equal(stat_of("link").st_size, PATH_MAX - 1);
    }
}

static void test_rename_replaces_only_what_it_may(struct volume *v) {
    assert_sys(mkdir("full", 0777));
    assert_sys(mkdir("empty", 0777));
    put_text("full/f", "inner");
    put_text("f", "outer");
    AROUND_REMOUNT(v) {
        assert_errno(rename("empty", "full"), ENOTEMPTY);
        assert_errno(rename("f", "empty"), EISDIR);
        assert_errno(rename("empty", "f"), ENOTDIR);
        assert_errno(rename("full", "full/below"), EINVAL);
        assert_errno(rename_with("f", "full/f", RENAME_NOREPLACE), EEXIST);
        assert_errno(rename_with("f", "missing", RENAME_EXCHANGE), ENOENT);
        assert_errno(rename_with("f", "full/f", RENAME_NOREPLACE | RENAME_EXCHANGE), EINVAL);
        assert_errno(rename_with("f", "g", 1U << 20), EINVAL);
    }
    assert_sys(rename("full", "empty"));
    assert_sys(rename_with("f", "empty/g", RENAME_NOREPLACE));
    AROUND_REMOUNT(v) {
        assert_text("empty/f", "inner");
        assert_text("empty/g", "outer");
        assert_int_equal(stat_of(".").st_nlink, 3);
    }
}

static void test_exchange_swaps_a_file_and_a_directory(struct volume *v) {
    assert_sys(mkdir("a", 0777));
    assert_sys(mkdir("b", 0777));
    assert_sys(mkdir("a/x", 0777));
    put_text("a/x/f", "inner");
    put_text("b/y", "file");
    assert_int_equal(listed_as("a/x", ".."), stat_of("a").st_ino);
    assert_sys(rename_with("a/x", "b/y", RENAME_EXCHANGE));
    AROUND_REMOUNT(v) {
        assert_text("a/x", "file");
        assert_text("b/y/f", "inner");
        assert_int_equal(stat_of("a").st_nlink, 2);
        assert_int_equal(stat_of("b").st_nlink, 3);
        assert_int_equal(listed_as("b/y", ".."), stat_of("b").st_ino);
    }
}

static void test_name_may_have_any_byte(struct volume *v) {
    for (int byte = 1; byte <= UINT8_MAX; byte++) {
        const struct path name = path_format("%c..", byte);
        if (byte != '/') put_text(name.text, name.text);
    }
    AROUND_REMOUNT(v) {
        for (int byte = 1; byte <= UINT8_MAX; byte++) {
            if (byte == '/') continue;
            const struct path name = path_format("%c..", byte);
            assert_text(name.text, name.text);
            assert_int_equal(listed_as(".", name.text), stat_of(name.text).st_ino);
        }
    }
}

static void test_name_may_have_255_bytes(struct volume *v) {
    const struct path longest = path_format("%0*d", NAME_MAX, 0);
    const struct path too_long = path_format("%s0", longest.text);
    put_text(longest.text, "text");
    AROUND_REMOUNT(v) {
        assert_text(longest.text, "text");
        assert_int_equal(pathconf(".", _PC_NAME_MAX), NAME_MAX);
        assert_errno(access(too_long.text, F_OK), ENAMETOOLONG);
        assert_errno(mkdir(too_long.text, 0777), ENAMETOOLONG);
        assert_errno(rename(longest.text, too_long.text), ENAMETOOLONG);
    }
}

static int rename_with_whiteout(const char *from, const char *to, unsigned flags) {
    return renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_WHITEOUT | flags);
}

static void test_rename_can_leave_a_whiteout(struct volume *v) {
    assert_sys(mkdir("d", 0777));
    assert_sys(mkdir("d/sub", 0777));
    assert_sys(chown("d", 0, 77));
    assert_sys(chmod("d", S_ISGID | 0777));
    put_text("d/f", "new");
    put_text("g", "old");
    assert_errno(rename_with_whiteout("d/f", "g", RENAME_NOREPLACE), EEXIST);
    assert_sys(rename_with_whiteout("d/f", "g", 0));
    assert_sys(rename_with_whiteout("d/sub", "sub", RENAME_NOREPLACE));
    AROUND_REMOUNT(v) {
        assert_text("g", "new");
        assert_true(S_ISDIR(stat_of("sub").st_mode));
        assert_int_equal(stat_of("d").st_nlink, 2);
        assert_int_equal(stat_of("d/sub").st_mode, S_IFCHR);
        const struct stat whiteout = stat_of("d/f");
        assert_int_equal(whiteout.st_mode, S_IFCHR);
        assert_int_equal(whiteout.st_rdev, 0);
        assert_int_equal(whiteout.st_nlink, 1);
        assert_int_equal(whiteout.st_gid, 77);
        assert_int_equal(listed_as("d", "f"), whiteout.st_ino);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH(test_rename_can_leave_a_whiteout),
        ON_BOTH(test_hard_links_are_one_file),
        ON_BOTH(test_fifo_carries_bytes),
        ON_BOTH(test_socket_takes_calls_while_it_is_bound),
        ON_BOTH(test_devices_keep_their_numbers),
        ON_BOTH(test_symlink_holds_the_longest_path),
        ON_BOTH(test_rename_replaces_only_what_it_may),
        ON_BOTH(test_exchange_swaps_a_file_and_a_directory),
        ON_BOTH(test_name_may_have_any_byte),
        ON_BOTH(test_name_may_have_255_bytes),
    };
    return RUN_TESTS(tests);
}
