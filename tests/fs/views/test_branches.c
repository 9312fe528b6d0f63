/* Branches in .varve/branches. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tests/fs/views/views_rig.h"
#include "tests/fuse/posix/shorthand.h"
#include "tests/fuse/posix/users.h"

#define ALL ".varve/branches"
#define A ALL "/a"
#define B ALL "/b"
#define SHARED "allow_other,history_access=all"

static void fork_branch(const char *name) {
    VARVE_OK("branch", "create", ".", name);
}

static void enter_with_branch(struct mount_rig *rig, const char *options) {
    mounted_enter(rig, options);
    assert_sys(mkdir("d", 0755));
    put_text("d/f", "old");
    fork_branch("a");
}

static void test_branches_are_listed_in_a_directory_that_is_not(void **state) {
    enter_with_branch(*state, NULL);
    assert_errno(access(B, F_OK), ENOENT);
    fork_branch("b");
    assert_string_equal(names_joined(".").text, "d");
    assert_string_equal(names_joined(".varve").text, "branches snapshots versions");
    assert_string_equal(names_joined(ALL).text, "a b");
    assert_string_equal(names_joined(B).text, "d");
    assert_int_equal(listed_as(ALL, "b"), stat_of(B).st_ino);
    assert_int_equal(listed_as(B, ".."), stat_of(ALL).st_ino);
    assert_int_equal(listed_as(B "/d", "f"), stat_of(B "/d/f").st_ino);
    assert_int_not_equal(stat_of(A "/d/f").st_ino, stat_of(B "/d/f").st_ino);
    assert_errno(access("d/.varve/branches", F_OK), ENOENT);
    assert_errno(access(A "/.tables", F_OK), ENOENT);
    assert_int_equal(mkdir(ALL "/c", 0755), -1);
    assert_int_equal(rmdir(A), -1);
}

static void test_real_entry_named_varve_wins(void **state) {
    enter_with_branch(*state, NULL);
    assert_sys(rename("d", ".varve"));
    mounted_remount(*state, NULL);
    assert_text(".varve/f", "old");

    assert_sys(mkdir(".varve/branches", 0755));
    put_text(".varve/branches/f", "real");
    struct command_result result = {0};
    assert_int_equal(RUN_VARVE(&result, "log", ".varve/branches"), 0);
    assert_contains(result.out, ".varve/branches/f");
    assert_int_equal(RUN_VARVE(&result, "branch", "create", ".", "b"), 0);
    assert_null(strstr(result.err, "is at"));
    command_result_free(&result);

    assert_sys(rename(".varve", "d"));
    assert_text(A "/d/f", "old");
}

static void test_trees_keep_their_own_content_and_locks(void **state) {
    enter_with_branch(*state, NULL);
    fork_branch("b");
    put_text("d/f", "main");
    put_text(A "/d/f", "a");
    const int ours = open_file("d/f", O_RDWR);
    const int theirs = open_file(B "/d/f", O_RDWR);
    assert_sys(flock(ours, LOCK_EX | LOCK_NB));
    assert_sys(flock(theirs, LOCK_EX | LOCK_NB));
    assert_sys(close(ours));
    assert_sys(close(theirs));
    const ino_t inode = stat_of(A "/d/f").st_ino;
    mounted_remount(*state, NULL);
    assert_text("d/f", "main");
    assert_text(A "/d/f", "a");
    assert_text(B "/d/f", "old");
    assert_int_equal(stat_of(A "/d/f").st_ino, inode);
}

static void test_names_cannot_cross_between_trees(void **state) {
    enter_with_branch(*state, NULL);
    fork_branch("b");
    static const char *const pairs[][2] = {
        {"d/f", A "/d/g"}, {A "/d/f", "d/g"}, {A "/d/f", B "/d/g"}};
    for (size_t i = 0; i < VV_COUNT(pairs); i++) {
        assert_errno(rename(pairs[i][0], pairs[i][1]), EXDEV);
        assert_errno(link(pairs[i][0], pairs[i][1]), EXDEV);
    }
    assert_sys(link(A "/d/f", A "/g"));
    assert_sys(rename(A "/d/f", A "/h"));
    assert_string_equal(names_joined("d").text, "f");
}

static long long bytes_written_by(pid_t pid) {
    struct buf text = file_read(path_format("/proc/%d/io", pid).text);
    const char *const line = strstr((const char *)text.ptr, "wchar:");
    assert_non_null(line);
    const long long bytes = strtoll(line + strlen("wchar:"), NULL, 10);
    buf_free(&text);
    return bytes;
}

/* The file has one inode id in all three trees, and its last write has not been committed. */
static void test_copy_between_trees_moves_no_content(void **state) {
    const struct mount_rig *const rig = *state;
    enter_with_branch(*state, NULL);
    fork_branch("b");
    const vv_slice content = noise(2 * MIB);
    file_write(A "/d/f", slice_of(content.ptr, content.len - PAGE));
    const int source = open_file(A "/d/f", O_RDWR);
    write_at(source, (off_t)content.len - PAGE, slice_from(content, content.len - PAGE));
    const long long before = bytes_written_by(rig->daemon);
    static const char *const targets[] = {"d/f", B "/d/f"};
    for (size_t i = 0; i < VV_COUNT(targets); i++) {
        const int target = open_file(targets[i], O_WRONLY);
        assert_int_equal(copy_file_range(source, &(off_t){0}, target, NULL, content.len, 0),
                         content.len);
        assert_sys(close(target));
    }
    assert_in_range(bytes_written_by(rig->daemon) - before, 0, MIB);
    assert_sys(close(source));
    mounted_remount(*state, NULL);
    for (size_t i = 0; i < VV_COUNT(targets); i++) assert_file_holds(targets[i], content);
}

static void test_branch_has_a_past_of_its_own(void **state) {
    enter_with_branch(*state, NULL);
    put_text("d/f", "main");
    put_text(A "/d/f", "a");
    assert_sys(mkdir(A "/.snapshots/s", 0755));
    put_text(A "/d/f", "later");
    assert_text(".snapshots/s/d/f", "main");
    assert_text(A "/.snapshots/s/d/f", "a");
    assert_string_equal(contents_joined(".versions/d/f").text, "old main");
    assert_string_equal(contents_joined(A "/.versions/d/f").text, "old a later");
    assert_errno(unlink(A "/.snapshots/s/d/f"), EROFS);
}

/* The kernel must find its way up through two names that are not listed. */
static void test_handle_of_a_directory_in_a_branchs_past_outlasts_the_mount(void **state) {
    const struct mount_rig *const rig = *state;
    if (geteuid() != 0) test_cannot_run("it takes root");
    enter_with_branch(*state, NULL);
    assert_sys(mkdir(".snapshots/s", 0755));
    union {
        struct file_handle head;
        char space[sizeof(struct file_handle) + MAX_HANDLE_SZ];
    } handle = {.head.handle_bytes = MAX_HANDLE_SZ};
    assert_sys(name_to_handle_at(AT_FDCWD, A "/.snapshots/s/d", &handle.head, &(int){0}, 0));
    mounted_remount(*state, NULL);
    const int fd = assert_sys(open_by_handle_at(AT_FDCWD, &handle.head, O_RDONLY | O_DIRECTORY));
    assert_string_equal(link_target(path_format("/proc/self/fd/%d", fd).text).text,
                        path_join(rig->mount.text, A "/.snapshots/s/d").text);
    assert_sys(close(fd));
}

static void test_signal_loses_no_store_to_a_mapping_in_a_branch(void **state) {
    struct mount_rig *const rig = *state;
    enter_with_branch(rig, NULL);
    const int fd = open_file(A "/d/f", O_RDWR);
    uint8_t *const bytes = map_shared(fd, PAGE);
    bytes[0] = 'O';
    assert_sys(chdir("/"));
    assert_sys(kill(rig->daemon, SIGTERM));
    assert_int_equal(mount_rig_wait(rig), 0);
    assert_sys(munmap(bytes, PAGE));
    (void)close(fd);
    mounted_enter(rig, NULL);
    assert_text(A "/d/f", "Old");
}

/* The new branch has the name and the fork time of the old one. */
static void test_deleted_branch_is_stale_and_its_name_is_free(void **state) {
    mounted_enter(*state, NULL);
    put_text("f", "old");
    assert_sys(mkdir(".snapshots/s", 0755));
    VARVE_OK("branch", "create", ".", "a", "--at", "s");
    put_text(A "/f", "first");
    const int file = open_file(A "/f", O_RDWR);
    const int past = open_file(A "/.snapshots/s", O_RDONLY);
    const int dir = open_file(A, O_RDONLY);
    VARVE_OK("branch", "delete", ".", "a", "--yes");
    assert_errno(access(A, F_OK), ENOENT);
    VARVE_OK("branch", "create", ".", "a", "--at", "s");
    assert_text(A "/f", "old");
    assert_text(A "/.snapshots/s/f", "old");
    assert_errno(write(file, "lost", 4), ESTALE);
    assert_errno(mkdirat(dir, "lost", 0755), ESTALE);
    (void)close(file);
    assert_sys(close(past));
    assert_sys(close(dir));
    assert_string_equal(contents_joined(A).text, "old");
}

static void assert_deletion_is_refused(const struct mount_rig *rig, const char *words) {
    struct command_result result = {0};
    assert_int_not_equal(RUN_VARVE(&result, "branch", "delete", rig->mount.text, "a"), 0);
    assert_contains(result.err, words);
    command_result_free(&result);
}

static void test_branch_in_use_is_not_deleted(void **state) {
    const struct mount_rig *const rig = *state;
    enter_with_branch(*state, NULL);
    assert_sys(chdir(A "/d"));
    assert_deletion_is_refused(rig, "working directory");
    const int fd = open_file("f", O_RDONLY);
    assert_sys(chdir(rig->mount.text));
    assert_deletion_is_refused(rig, "open files");
    assert_sys(close(fd));
}

/* ---- Permissions ---- */

static void enter_as_root(struct mount_rig *rig, const char *options) {
    if (geteuid() != 0) test_cannot_run("it takes root");
    umask(022);
    assert_sys(chmod(rig->folder.text, 0755));
    enter_with_branch(rig, options);
}

/* Returns 0 or the errno. Root goes first, so that the kernel has everything cached. */
static int open_as(enum user user, const char *path, int flags) {
    assert_sys(close(open_file(path, flags)));
    become(user);
    const int fd = open(path, flags);
    const int failure = fd < 0 ? errno : close(fd);
    become_root();
    return failure;
}

static void test_inherited_files_are_the_owners_alone_by_default(void **state) {
    enter_as_root(*state, "allow_other");
    put_text(A "/new", "new");
    assert_int_equal(open_as(OUTSIDER, A "/new", O_RDONLY), EACCES);
    assert_sys(chdir(A));
    assert_int_equal(open_as(OUTSIDER, "d/f", O_RDONLY), EACCES);
    assert_int_equal(open_as(OUTSIDER, "d", O_RDONLY), EACCES);
    assert_int_equal(open_as(OUTSIDER, "new", O_RDONLY), 0);
}

static void test_what_is_closed_above_a_branch_is_closed_in_it(void **state) {
    enter_as_root(*state, SHARED);
    VARVE_OK("branch", "create", ".", "b", "--from", "a");
    assert_sys(mkdir(".snapshots/s", 0755));
    static const char *const ways[] = {B "/d/f", B "/.snapshots/s/d/f"};
    static const char *const closable[] = {"d/f", "d", A "/d/f", A "/d"};
    for (size_t c = 0; c < VV_COUNT(closable); c++) {
        for (size_t i = 0; i < VV_COUNT(ways); i++) {
            assert_int_equal(open_as(OUTSIDER, ways[i], O_RDONLY), 0);
            assert_sys(chmod(closable[c], 0700));
            assert_int_equal(open_as(OUTSIDER, ways[i], O_RDONLY), EACCES);
            assert_sys(chmod(closable[c], 0755));
        }
    }
    assert_sys(unlink("d/f"));
    assert_sys(chmod("d", 0700));
    assert_sys(rename(B "/d/f", B "/moved"));
    assert_int_equal(open_as(OUTSIDER, B "/moved", O_RDONLY), EACCES);
}

static void test_right_that_is_given_in_a_branch_holds_there(void **state) {
    enter_as_root(*state, SHARED);
    assert_sys(chmod("d/f", 0600));
    fork_branch("b");
    assert_int_equal(open_as(OUTSIDER, B "/d/f", O_RDONLY), EACCES);
    assert_sys(chown(B "/d/f", OUTSIDER, OUTSIDER));
    assert_int_equal(open_as(OUTSIDER, B "/d/f", O_RDWR), 0);
}

static void test_former_owner_cannot_open_a_file_by_chmod(void **state) {
    enter_as_root(*state, SHARED);
    assert_sys(chown("d/f", OWNER, OWNER));
    assert_sys(chmod("d/f", 0));
    fork_branch("b");
    assert_sys(chown("d/f", 0, 0));
    become(OWNER);
    assert_sys(chmod(B "/d/f", 0600));
    become_root();
    assert_int_equal(open_as(OWNER, B "/d/f", O_RDONLY), EACCES);
}

static void test_branch_revives_no_setuid_file_or_device(void **state) {
    enter_as_root(*state, "allow_suid,allow_dev");
    const uint32_t capability[5] = {0x02000001, 1};
    assert_sys(setxattr("d/f", "security.capability", capability, sizeof capability, 0));
    assert_sys(chmod("d/f", 06755));
    assert_sys(mknod("null", S_IFCHR | 0666, makedev(1, 3)));
    fork_branch("b");
    assert_mode(B "/d/f", 0755);
    assert_sys(link(B "/d/f", B "/link"));
    assert_mode(B "/link", 0755);
    assert_sys(utimensat(AT_FDCWD, B "/null", NULL, 0));
    assert_int_equal(stat_of(B "/null").st_rdev, 0);
    assert_errno(getxattr(B "/d/f", "security.capability", NULL, 0), ENODATA);
    make_file(B "/new", 0755);
    assert_sys(chmod(B "/new", 04755));
    assert_mode(B "/new", 04755);
}

static void test_setuid_file_stays_hidden_when_its_past_is_ignored(void **state) {
    enter_as_root(*state, "allow_suid");
    VARVE_OK("ignore", "add", ".", "cache");
    assert_sys(mkdir("cache", 0755));
    make_file("cache/program", 0755);
    assert_sys(chmod("cache/program", 04755));
    fork_branch("b");
    assert_sys(link(B "/cache/program", B "/link"));
    assert_sys(unlink("cache/program"));
    mounted_remount(*state, "allow_suid");
    thin_everything(*state);
    assert_mode(B "/link", 0755);
}

static int teardown(void **state) {
    if (getuid() == 0) become_root();
    return mounted_teardown(state);
}

#define BRANCH_TEST(test) cmocka_unit_test_setup_teardown(test, mount_rig_setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        BRANCH_TEST(test_branches_are_listed_in_a_directory_that_is_not),
        BRANCH_TEST(test_real_entry_named_varve_wins),
        BRANCH_TEST(test_trees_keep_their_own_content_and_locks),
        BRANCH_TEST(test_names_cannot_cross_between_trees),
        BRANCH_TEST(test_copy_between_trees_moves_no_content),
        BRANCH_TEST(test_branch_has_a_past_of_its_own),
        BRANCH_TEST(test_handle_of_a_directory_in_a_branchs_past_outlasts_the_mount),
        BRANCH_TEST(test_signal_loses_no_store_to_a_mapping_in_a_branch),
        BRANCH_TEST(test_deleted_branch_is_stale_and_its_name_is_free),
        BRANCH_TEST(test_branch_in_use_is_not_deleted),
        BRANCH_TEST(test_inherited_files_are_the_owners_alone_by_default),
        BRANCH_TEST(test_what_is_closed_above_a_branch_is_closed_in_it),
        BRANCH_TEST(test_right_that_is_given_in_a_branch_holds_there),
        BRANCH_TEST(test_former_owner_cannot_open_a_file_by_chmod),
        BRANCH_TEST(test_branch_revives_no_setuid_file_or_device),
        BRANCH_TEST(test_setuid_file_stays_hidden_when_its_past_is_ignored),
    };
    return RUN_TESTS(tests);
}
