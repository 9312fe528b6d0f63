/* Files that are made without a name, by O_TMPFILE. */
#include "tests/fuse/posix/shorthand.h"
#include "tests/fuse/posix/volume.h"

static int open_tmpfile(const char *dir, int flags, const char *content) {
    const int fd = open_file(dir, O_TMPFILE | O_RDWR | flags);
    write_at(fd, 0, slice_of_string(content));
    return fd;
}

static int give_name(int fd, const char *path) {
    return linkat(AT_FDCWD, path_format("/proc/self/fd/%d", fd).text, AT_FDCWD, path,
                  AT_SYMLINK_FOLLOW);
}

static void assert_prints(const char *script, const char *wanted) {
    struct command_result result = {0};
    const struct path all = path_format("varve() { \"$0\" \"$@\"; }; %s", script);
    if (command_run(&result, ARGV("bash", "-eo", "pipefail", "-c", all.text, varve_command)) != 0)
        test_fail("%s: %s%s", script, result.out, result.err);
    assert_string_equal(result.out, wanted);
    command_result_free(&result);
}

static void test_tmpfile_shows_only_once_it_is_linked(struct volume *v) {
    assert_sys(mkdir("d", 0777));
    const struct stat dir = stat_of("d");
    const int fd = open_tmpfile("d", 0, "first");
    assert_int_equal(stat_of_fd(fd).st_nlink, 0);
    assert_same_time(stat_of("d").st_mtim, dir.st_mtim);
    assert_sys(rmdir("d"));
    put_text("taken", "");
    assert_errno(give_name(fd, "taken"), EEXIST);
    assert_sys(give_name(fd, "f"));
    assert_sys(give_name(fd, "g"));
    write_at(fd, 5, slice_of_string(", second"));
    const ino_t number = stat_of_fd(fd).st_ino;
    assert_sys(close(fd));
    volume_evict(v);
    AROUND_REMOUNT(v) {
        assert_text("f", "first, second");
        assert_int_equal(stat_of("g").st_nlink, 2);
        assert_int_equal(stat_of("g").st_ino, number);
    }
}

static void test_tmpfile_that_is_exclusive_or_unlinked_gets_no_name(struct volume *v) {
    (void)v;
    const int exclusive = open_tmpfile(".", O_EXCL, "a");
    assert_errno(give_name(exclusive, "f"), ENOENT);
    assert_sys(close(exclusive));
    const int fd = open_tmpfile(".", 0, "b");
    assert_sys(give_name(fd, "f"));
    assert_sys(unlink("f"));
    assert_errno(give_name(fd, "f"), ENOENT);
    assert_bytes_at(fd, 0, slice_of_string("b"));
    assert_sys(close(fd));
}

static void test_tmpfile_takes_the_umask_or_its_directorys_acl_and_group(struct volume *v) {
    assert_prints("mkdir d; chgrp 77 d; chmod g+s d; setfacl -dm u:5:rw,o::- d", "");
    umask(027);
    static const char *const paths[][2] = {{".", "plain"}, {"d", "inheriting"}};
    for (size_t i = 0; i < VV_COUNT(paths); i++) {
        const int fd = open_tmpfile(paths[i][0], 0, "x");
        assert_sys(give_name(fd, paths[i][1]));
        assert_sys(close(fd));
    }
    AROUND_REMOUNT(v) {
        assert_mode("plain", 0640);
        assert_mode("inheriting", 0660);
        assert_int_equal(stat_of("inheriting").st_gid, 77);
        assert_prints("getfacl -cn inheriting | grep :5:", "user:5:rw-\n");
    }
}

static void test_past_and_tables_take_no_tmpfile(struct volume *v) {
    (void)v;
    assert_sys(mkdir(".snapshots/then", 0777));
    assert_errno(open(".snapshots/then", O_TMPFILE | O_RDWR, 0666), EROFS);
    assert_errno(open(".tables", O_TMPFILE | O_RDWR, 0666), EOPNOTSUPP);
    assert_sys(close(open_tmpfile(".", 0, "the mount still has them")));
}

static void test_history_of_a_tmpfile_begins_with_its_name(struct volume *v) {
    (void)v;
    put_text("f", "old");
    const int fd = open_tmpfile(".", 0, "new");
    assert_sys(fsync(fd));
    assert_prints("varve snapshot create . before >&2; varve branch create . b >&2", "");
    assert_sys(close(open_tmpfile(".", 0, "never named")));
    assert_sys(give_name(fd, "g"));
    assert_sys(close(fd));
    assert_prints("ls .snapshots/before; cat .versions/g/*", "f\nnew");
    assert_prints("varve log . --since before --json | grep -Po '\"(event|path)\": ?\"\\K[^\"]*'",
                  "created\ng\n");
    assert_prints("cd .varve/branches/b; ls; echo -n theirs >h; cd - >&2;"
                  "varve branch merge . b >&2; cat f g h; rm h",
                  "f\noldnewtheirs");
    assert_prints("varve undo g --by root --since before >&2; ls; varve fsck . >&2", "f\n");
}

/* As programs save without ever leaving a file half written. */
static void test_save_through_a_tmpfile_is_undone(struct volume *v) {
    (void)v;
    put_text("f", "old");
    assert_prints(
        "varve run -- python3 -c 'import os;"
        "fd = os.open(\".\", os.O_TMPFILE | os.O_WRONLY); os.write(fd, b\"new\");"
        "os.link(f\"/proc/self/fd/{fd}\", \"t\", src_dir_fd=fd); os.rename(\"t\", \"f\")';"
        "cat f; varve undo >&2; cat f; ls",
        "newoldf\n");
}

static void test_tmpfiles_count_toward_both_limits_of_a_quota(struct volume *v) {
    assert_prints("mkdir -p q/d other; varve quota set q 1M --history 1M >&2", "");
    int fd = open_tmpfile("q/d", 0, "x");
    write_at(fd, 0, noise(MIB - PAGE));
    assert_sys(fsync(fd));
    assert_errno(pwrite(fd, "x", 1, MIB), EDQUOT);
    assert_errno(mkdir("q/e", 0777), EDQUOT);
    assert_sys(give_name(fd, "other/f"));
    assert_sys(close(fd));
    assert_sys(mkdir("q/e", 0777));

    fd = open_tmpfile("other", 0, "x");
    write_at(fd, 0, noise(MIB));
    assert_errno(give_name(fd, "q/f"), EDQUOT);
    assert_sys(close(fd));

    for (size_t i = 0; i < 2; i++) {
        fd = open_tmpfile("q/d", 0, "x");
        write_at(fd, 0, slice_from(noise((i + 1) * 10 * CHUNK), i * 10 * CHUNK));
        assert_sys(fsync(fd));
        assert_sys(close(fd));
        volume_remount(v);
    }
    assert_errno(open("q/d", O_TMPFILE | O_RDWR, 0666), EDQUOT);
}

static void test_tmpfile_of_an_ignored_directory_is_not_kept(struct volume *v) {
    assert_prints("varve ignore add . cache >&2; mkdir cache", "");
    const int fd = open_tmpfile("cache", 0, "x");
    write_at(fd, 0, noise(NOISE_BYTES));
    assert_sys(fsync(fd));
    assert_sys(close(fd));
    volume_remount(v);
    assert_prints("varve gc . >&2; varve fsck . >&2", "");
    assert_in_range(volume_store_bytes(v), 0, NOISE_BYTES / 2);
}

static void test_du_shows_a_tmpfile_where_it_was_made_until_a_purge(struct volume *v) {
    assert_prints("mkdir -p d/e; touch other", "");
    static const char *const dirs[] = {".", "d/e"};
    int fds[VV_COUNT(dirs)];
    for (size_t i = 0; i < VV_COUNT(dirs); i++) {
        fds[i] = open_tmpfile(dirs[i], 0, "12345");
        assert_sys(fsync(fds[i]));
    }
    const char *const du = "varve du --bytes . | grep -v other";
    assert_prints(du, "5\t0\td/\n10\t0\t./\n");
    assert_prints("varve purge --yes other >&2", "");
    for (size_t i = 0; i < VV_COUNT(dirs); i++) {
        assert_bytes_at(fds[i], 0, slice_of_string("12345"));
        assert_sys(close(fds[i]));
    }
    volume_remount(v);
    assert_prints(du, "0\t5\td/\n0\t10\t./\n");
    assert_prints("touch other; varve purge --yes other >&2; varve fsck . >&2", "");
    assert_prints(du, "0\t0\td/\n0\t0\t./\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH(test_tmpfile_shows_only_once_it_is_linked),
        ON_BOTH(test_tmpfile_that_is_exclusive_or_unlinked_gets_no_name),
        ON_BOTH(test_tmpfile_takes_the_umask_or_its_directorys_acl_and_group),
        ON_VARVE(test_past_and_tables_take_no_tmpfile),
        ON_VARVE(test_history_of_a_tmpfile_begins_with_its_name),
        ON_VARVE(test_save_through_a_tmpfile_is_undone),
        ON_VARVE(test_tmpfiles_count_toward_both_limits_of_a_quota),
        ON_VARVE(test_tmpfile_of_an_ignored_directory_is_not_kept),
        ON_VARVE(test_du_shows_a_tmpfile_where_it_was_made_until_a_purge),
    };
    return RUN_TESTS(tests);
}
