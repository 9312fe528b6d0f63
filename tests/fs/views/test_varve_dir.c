/* The past of a single directory, in its .varve. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

#include "fs/views/node.h"
#include "fs/views/time_text.h"
#include "tests/fs/views/shim.h"
#include "tests/fs/views/views_rig.h"
#include "tests/fuse/posix/users.h"

#define SHARED "allow_other,history_access=all"

static void make_dirs(const char *path) {
    assert_command_ok(ARGV("mkdir", "-p", path));
}

static void remove_tree(const char *path) {
    assert_command_ok(ARGV("rm", "-r", path));
}

static void snapshot(const char *name) {
    assert_sys(mkdir(path_join(".snapshots", name).text, 0755));
}

static struct path present_time(void) {
    return path_format("%s", strchr(view_of_present().text, '/') + 1);
}

/* Snapshot s has a/d/f as "old". */
static void enter_with_past(struct mount_rig *rig, const char *options) {
    umask(022);
    mounted_enter(rig, options);
    make_dirs("a/d/sub");
    put_text("a/d/f", "old");
    put_text("a/outside", "secret");
    snapshot("s");
    put_text("a/d/f", "new");
}

static void test_every_directory_has_its_past_unlisted(void **state) {
    enter_with_past(*state, NULL);
    assert_string_equal(names_joined("a/d").text, "f sub");
    assert_string_equal(names_joined("a/d/.varve").text, "snapshots versions");
    assert_string_equal(names_joined(".varve").text, "branches snapshots versions");
    assert_string_equal(names_joined("a/d/.varve/snapshots/s").text, "f sub");
    assert_text("a/d/.varve/snapshots/s/f", "old");
    assert_text("a/.varve/snapshots/s/d/f", "old");
    assert_text(".varve/snapshots/s/a/d/f", "old");
    assert_string_equal(names_joined("a/d/.varve/versions").text, "f sub");
    assert_string_equal(contents_joined("a/d/.varve/versions/f").text, "old new");
    assert_string_equal(contents_joined(".varve/versions/a/d/f").text, "old new");

    assert_errno(open("a/d/.varve/snapshots/s/f", O_WRONLY), EROFS);
    assert_errno(access("a/d/.varve/snapshots/s/sub/.varve", F_OK), ENOENT);
    assert_errno(access("a/d/.varve/snapshots/s/.tables", F_OK), ENOENT);
    assert_errno(access("a/d/.varve/branches", F_OK), ENOENT);
}

static void test_inode_numbers_are_a_views_own_and_last(void **state) {
    enter_with_past(*state, NULL);
    assert_sys(link("a/d/f", "a/d/sub/g"));
    snapshot("t");
    const ino_t file = stat_of("a/d/.varve/snapshots/t/f").st_ino;
    assert_int_equal(stat_of("a/d/.varve/snapshots/t/sub/g").st_ino, file);
    assert_int_equal(listed_as("a/d/.varve/snapshots/t", "f"), file);
    assert_int_equal(listed_as("a/d/.varve/snapshots", "t"),
                     stat_of("a/d/.varve/snapshots/t").st_ino);
    assert_int_equal(listed_as("a/d/.varve/snapshots/t", ".."),
                     stat_of("a/d/.varve/snapshots").st_ino);
    assert_int_not_equal(stat_of("a/d/f").st_ino, file);
    assert_int_not_equal(stat_of("a/d/.varve/snapshots/s/f").st_ino, file);
    mounted_remount(*state, NULL);
    assert_int_equal(stat_of("a/d/.varve/snapshots/t/f").st_ino, file);
}

static void test_snapshots_are_made_and_deleted_only_at_the_root(void **state) {
    enter_with_past(*state, NULL);
    assert_int_equal(mkdir("a/.varve/snapshots/t", 0755), -1);
    assert_int_equal(rmdir("a/.varve/snapshots/s"), -1);
    assert_text("a/d/.varve/snapshots/s/f", "old");
    assert_sys(rmdir(".varve/snapshots/s"));
    assert_errno(access("a/d/.varve/snapshots/s", F_OK), ENOENT);
    assert_sys(mkdir(".varve/snapshots/s", 0755));
    assert_text("a/d/.varve/snapshots/s/f", "new");
    assert_sys(mkdir(".varve/snapshots/today", 0755)); /* It reads as a time until then. */
    assert_true(S_ISDIR(stat_of("a/d/.varve/snapshots/today").st_mode));
}

static void test_relative_and_thinned_times_are_links_to_siblings(void **state) {
    enter_with_past(*state, NULL);
    const struct path now = link_target("a/d/.varve/snapshots/now");
    assert_int_equal(strlen(now.text), TIME_TEXT_SIZE - 1);
    const int held = assert_sys(open("a/d/.varve/snapshots/now/f", O_RDONLY));
    put_text("a/d/f", "newer");
    const struct path thinned = path_join("a/d/.varve/snapshots", present_time().text);
    put_text("a/d/f", "newest");
    thin_everything(*state);
    assert_string_equal(link_target("a/d/.varve/snapshots/now").text, now.text);
    assert_text("a/d/.varve/snapshots/now/f", "new");
    assert_true(S_ISLNK(stat_of(thinned.text).st_mode));
    assert_null(strchr(link_target(thinned.text).text, '/'));
    assert_text(path_join(thinned.text, "f").text, "new");
    assert_sys(close(held));
}

static void test_past_goes_by_the_path_and_else_by_the_inode(void **state) {
    enter_with_past(*state, NULL);
    assert_text("a/d/.varve/snapshots/s/f", "old");
    const int versions = assert_sys(open("a/d/.varve/versions", O_RDONLY));
    assert_sys(rename("a/d", "moved"));
    make_dirs("a/d");
    make_dirs("fresh");
    put_text("a/d/other", "");
    assert_text("moved/.varve/snapshots/s/f", "old");
    assert_text("a/d/.varve/snapshots/s/f", "old");
    assert_errno(access("fresh/.varve/snapshots/s", F_OK), ENOENT);
    assert_int_equal(listed_as("fresh/.varve/snapshots", "s"), 0);
    assert_string_equal(names_joined("moved/.varve/versions").text, "f sub");
    assert_errno(openat(versions, "other", O_RDONLY), ESTALE);
    assert_sys(close(versions));
}

static void test_directory_that_is_now_above_is_not_shown(void **state) {
    enter_with_past(*state, NULL);
    assert_sys(rename("a/d", "d"));
    assert_sys(rename("a", "gone"));
    assert_sys(rename("d", "a"));
    assert_sys(rename("a/sub", "a/d"));
    assert_int_equal(count_names("a/d/.varve/snapshots/s"), 0);
    assert_int_equal(count_names("a/d/.varve/versions"), 0);
    assert_errno(access("a/d/.varve/versions/f", F_OK), ENOENT);
}

static void test_file_that_had_the_directorys_path_is_not_shown(void **state) {
    enter_with_past(*state, NULL);
    assert_sys(unlink("a/outside"));
    make_dirs("a/outside");
    const struct path version = names_joined(".versions/a/outside");
    assert_int_equal(count_names("a/outside/.varve/versions"), 0);
    assert_errno(access(path_join("a/outside/.varve/versions", version.text).text, F_OK), ENOENT);
    assert_errno(access("a/outside/.varve/snapshots/s", F_OK), ENOENT);
}

static void test_directory_can_go_while_its_past_is_open(void **state) {
    enter_with_past(*state, NULL);
    const int view = assert_sys(open("a/d/.varve/snapshots/s", O_RDONLY));
    const int snapshots = assert_sys(open("a/d/.varve/snapshots", O_RDONLY));
    remove_tree("a/d");
    assert_text(path_format("/proc/self/fd/%d/f", view).text, "old");
    assert_errno(openat(snapshots, "s", O_RDONLY), ESTALE);
    assert_sys(close(view));
    assert_sys(close(snapshots));
}

static void test_purge_reaches_a_directorys_past(void **state) {
    enter_with_past(*state, NULL);
    const int fd = assert_sys(open("a/d/.varve/snapshots/s/f", O_RDONLY));
    char byte;
    assert_sys(pread(fd, &byte, 1, 0));
    VARVE_OK("purge", "a/d/f", "--yes");
    assert_errno(pread(fd, &byte, 1, 0), ESTALE);
    assert_sys(close(fd));
    assert_errno(access("a/d/.varve/snapshots/s/f", F_OK), ENOENT);
    assert_string_equal(names_joined("a/d/.varve/versions").text, "sub");
}

static void test_branchs_directories_have_the_branchs_past(void **state) {
    enter_with_past(*state, NULL);
    VARVE_OK("branch", "create", ".", "b");
    put_text(".varve/branches/b/a/d/f", "branch");
    snapshot("t");
    assert_text("a/d/.varve/snapshots/t/f", "new");
    assert_text(".varve/branches/b/a/d/.varve/snapshots/t/f", "branch");
    assert_text(".varve/branches/b/.varve/snapshots/s/a/d/f", "old");
    assert_string_equal(contents_joined(".varve/branches/b/a/d/.varve/versions/f").text,
                        "old new branch");
    assert_true(count_names(".varve/branches/b/a/d/.varve/snapshots") > 2);
}

static void test_handle_of_a_directory_finds_its_path(void **state) {
    const struct mount_rig *const rig = *state;
    if (geteuid() != 0) test_cannot_run("it takes root");
    enter_with_past(*state, NULL);
    const struct path path = path_format("a/d/.varve/snapshots/%s/sub", present_time().text);
    union {
        struct file_handle head;
        char space[sizeof(struct file_handle) + MAX_HANDLE_SZ];
    } handle = {.head.handle_bytes = MAX_HANDLE_SZ};
    assert_sys(name_to_handle_at(AT_FDCWD, path.text, &handle.head, &(int){0}, 0));
    assert_sys(mount(NULL, rig->mount.text, NULL, MS_REMOUNT, NULL)); /* It drops unused names. */
    const int fd = assert_sys(open_by_handle_at(AT_FDCWD, &handle.head, O_RDONLY));
    assert_string_equal(link_target(path_format("/proc/self/fd/%d", fd).text).text,
                        path_join(rig->mount.text, path.text).text);
    assert_sys(close(fd));
}

static void test_time_that_a_directory_has_given_up_is_a_link_to_one_it_kept(void **state) {
    enter_with_past(*state, NULL);
    const struct path time = present_time();
    mounted_remount(*state, NULL); /* Nothing holds that time any more. */
    put_text("a/d/f", "newer");
    VARVE_OK("retain", ".", "--path", "a/d", "all:0", "--yes");
    VARVE_OK("gc", ".");
    assert_errno(access(path_format("a/.varve/snapshots/%s/d", time.text).text, F_OK), ENODATA);
    assert_text(path_format("a/d/.varve/snapshots/%s/f", time.text).text, "old");
    assert_true(S_ISLNK(stat_of(path_join("a/d/.varve/snapshots", time.text).text).st_mode));
}

static void test_browsing_stores_nothing(void **state) {
    enter_with_past(*state, NULL);
    assert_true(count_names("a/d/.varve/snapshots") > 1);
    assert_text("a/d/.varve/snapshots/s/f", "old");
    assert_text("a/d/.varve/snapshots/now/f", "new");
    /* The view of mkdir has taken the first number. */
    snapshot("t");
    assert_int_equal(node_view(stat_of(".snapshots/t").st_ino), 2);
}

/* ---- Real entries of that name ---- */

static void assert_script(const char *script) {
    assert_command_ok(ARGV("sh", "-ec", script));
}

static void test_programs_can_make_a_real_varve(void **state) {
    enter_with_past(*state, NULL);
    assert_script("mkdir -p from/s/.varve/d; echo x > from/s/.varve/d/f; echo y > from/s/.varve/g;"
                  "touch -d 2020-01-01 from/s/.varve;"
                  "cp -r from cp; rsync -a from/ rsync; mkdir tar; tar c -C from . | tar x -C tar;"
                  "git init -q from; git -C from add .;"
                  "git -C from -c user.name=n -c user.email=e commit -qm m; git clone -q from git;"
                  "for to in cp rsync tar git; do"
                  "  test $(ls -A $to/s) = .varve; diff -r from/s $to/s; done");
    assert_script(
        "mkdir file link moved; echo x > file/.varve; ln -s x link/.varve;"
        "cp -a file link moved; ls -A moved/file moved/link | grep -c varve | grep -qx 2");
    assert_text("moved/file/.varve", "x\n");
    assert_sys(unlink("file/.varve"));
    assert_string_equal(names_joined("file/.varve").text, "snapshots versions");
}

static void test_program_that_works_in_varve_does_not_make_it_real(void **state) {
    enter_with_past(*state, NULL);
    const int varve = assert_sys(open("a/d/.varve", O_RDONLY));
    assert_errno(openat(varve, ".DS_Store", O_CREAT | O_WRONLY, 0644), EROFS);
    assert_errno(fchmod(varve, 0700), EROFS);
    assert_sys(close(varve));
    assert_sys(close(assert_sys(open("a/d/.varve/snapshots/s/f", O_CREAT | O_RDONLY, 0644))));
    assert_errno(rename("a/d/.varve/snapshots/s/f", "a/d/g"), EROFS);
    assert_script("if mkdir -p a/d/.varve/snapshots/mine; then exit 1; fi;"
                  "mkdir -p a/d/.varve/shadow-copies; mkdir -p a/d/.varve/versions");
    assert_string_equal(names_joined("a/d").text, "f sub");
}

static void test_real_varve_comes_back_and_shows_in_the_past(void **state) {
    enter_with_past(*state, NULL);
    assert_sys(mkdir("a/.varve", 0755));
    put_text("a/.varve/f", "in a directory");
    put_text("a/d/.varve", "a file");
    snapshot("t");
    VARVE_OK("run", "--", "rm", "-r", "a/.varve", "a/d/.varve");
    assert_text("a/.varve/snapshots/t/.varve/f", "in a directory");
    assert_string_equal(contents_joined("a/d/.varve/versions/.varve").text, "a file");
    for (int round = 0; round < 2; round++) {
        if (round == 0) VARVE_OK("undo");
        if (round == 1) VARVE_OK("restore", "a", "--at", "t");
        assert_text("a/.varve/f", "in a directory");
        assert_text("a/d/.varve", "a file");
        assert_command_ok(ARGV("rm", "-r", "a/.varve", "a/d/.varve"));
        assert_text("a/.varve/snapshots/s/d/f", "old");
    }
}

/* ---- Other users ---- */

static void enter_shared(struct mount_rig *rig, const char *options) {
    if (geteuid() != 0) test_cannot_run("it takes root");
    enter_with_past(rig, options);
    assert_sys(chmod(rig->folder.text, 0755));
}

/* Returns 0 or the errno. Root goes first, so that the kernel has everything cached. */
static int look_as(enum user user, const char *path) {
    char target[PATH_MAX];
    (void)!readlink(path, target, sizeof target);
    become(user);
    const int failure = readlink(path, target, sizeof target) < 0 && errno != EINVAL ? errno : 0;
    become_root();
    return failure;
}

static void test_past_is_the_owners_alone_by_default(void **state) {
    enter_shared(*state, "allow_other");
    assert_int_equal(look_as(OUTSIDER, "a/d/.varve/snapshots/s/f"), EACCES);
    assert_int_equal(look_as(OUTSIDER, "a/d/.varve/versions/f"), EACCES);
    assert_int_equal(look_as(OUTSIDER, ".varve/snapshots/s"), EACCES);
}

static void test_nobody_is_served_from_anothers_lookup(void **state) {
    enter_shared(*state, SHARED);
    assert_sys(symlink("target", "a/d/sub/link"));
    assert_sys(symlink("target", "a/d/moved"));
    snapshot("t");
    assert_sys(mkdir("closed", 0700));
    assert_sys(rename("a/d/moved", "closed/moved"));
    assert_sys(chmod("a/d/sub", 0700));
    const struct mount_rig *const rig = *state;
    const struct path past = path_join(rig->folder.text, "past");
    assert_sys(mkdir(past.text, 0755));
    VARVE_OK("mount", rig->store.text, past.text, "-o", SHARED, "-o", "at=t");
    const struct path ways[] = {
        {".snapshots/t/a/d"}, {"a/d/.varve/snapshots/t"}, path_join(past.text, "a/d")};
    for (size_t i = 0; i < VV_COUNT(ways); i++) {
        assert_int_equal(look_as(OUTSIDER, path_join(ways[i].text, "f").text), 0);
        assert_int_equal(count_names(path_join(ways[i].text, "sub").text), 1);
        assert_int_equal(look_as(OUTSIDER, path_join(ways[i].text, "sub/link").text), EACCES);
        assert_int_equal(look_as(OUTSIDER, path_join(ways[i].text, "sub/none").text), EACCES);
        assert_int_equal(look_as(OUTSIDER, path_join(ways[i].text, "moved").text), EACCES);
    }
}

static void test_other_users_make_a_real_varve_only_where_they_may_write(void **state) {
    enter_shared(*state, SHARED);
    assert_sys(chown("a/d/sub", OUTSIDER, OUTSIDER));
    become(OUTSIDER);
    assert_errno(mkdir("a/d/.varve", 0755), EEXIST);
    assert_errno(mkdir("a/d/.varve/x", 0755), EACCES);
    put_text("a/d/sub/.varve/f", "mine");
    become_root();
    assert_string_equal(names_joined("a/d").text, "f sub");
    assert_int_equal(stat_of("a/d/sub/.varve").st_uid, OUTSIDER);
}

static void test_bind_mount_below_a_closed_directory_has_its_past(void **state) {
    enter_shared(*state, SHARED);
    assert_sys(mkdir("closed", 0700));
    make_dirs("closed/share");
    make_dirs("closed/secret");
    put_text("closed/share/f", "old");
    put_text("closed/secret/f", "secret");
    snapshot("t");
    put_text("closed/share/f", "new");
    assert_sys(rename("closed/secret", "closed/share/opened"));
    const char *const script =
        "test $(cat .varve/snapshots/t/f) = old; test $(cat .varve/versions/f/*) = oldnew;"
        "test $(cat .varve/snapshots/now/f) = new; test $(ls .varve/snapshots | wc -l) -gt 1;"
        "test $(realpath .varve/snapshots/now/../../..) = /mnt;"
        "test -e opened/f; test ! -e opened/.varve/snapshots/t";
    assert_command_ok(ARGV("bwrap", "--ro-bind", "/", "/", "--bind", "closed/share", "/mnt",
                           "--chdir", "/mnt", "--cap-add", "ALL", "setpriv", "--reuid", "60003",
                           "--regid", "60003", "--clear-groups", "sh", "-exc", script));
}

static size_t count_as(enum user user, const char *dir) {
    become(user);
    const size_t count = count_names(dir);
    become_root();
    return count;
}

static void save_in_a_second_of_its_own(struct shim *shim, const char *path) {
    shim_pass_time(shim, 10);
    put_text(path, "text");
    assert_sys(access(".snapshots/now", F_OK)); /* It commits. */
    shim_pass_time(shim, 10);
}

static void test_moments_leave_out_changes_in_folders_closed_to_the_user(void **state) {
    struct shim *const shim = shim_start(*state);
    enter_shared(*state, SHARED);
    static const char *const files[] = {"a/d/sub/f", "a/d/reopened/f", "a/d/f"};
    assert_sys(mkdir("a/d/reopened", 0700));
    assert_sys(chown("a/d/sub", OWNER, TEAM));
    assert_sys(chmod("a/d/sub", 0700));
    for (size_t i = 0; i < VV_COUNT(files); i++) put_text(files[i], "");
    for (int i = 0; i < 100; i++) /* Then the moments are cached. */
        put_text(path_format("a/d/%d", i).text, "");
    save_in_a_second_of_its_own(shim, "a/d/f");
    const char *const dir = "a/d/.varve/snapshots";
    const size_t before = count_names(dir);
    const size_t owners = count_as(OWNER, dir);
    const size_t outsiders = count_as(OUTSIDER, dir);
    const size_t copies = count_as(OUTSIDER, "a/d/.varve/shadow-copies");

    /* A save may straddle two seconds. */
    for (int round = 0; round < 3; round++)
        for (size_t i = 0; i < 2; i++) save_in_a_second_of_its_own(shim, files[i]);
    assert_true(count_names(dir) >= before + 6);
    assert_true(count_as(OWNER, dir) >= owners + 3);
    assert_int_equal(count_as(OUTSIDER, dir), outsiders);
    assert_int_equal(count_as(OUTSIDER, "a/d/.varve/shadow-copies"), copies);

    /* Under a new name nothing is cached. */
    assert_sys(chmod("a/d/reopened", 0755));
    assert_sys(rename("a/d", "a/e"));
    save_in_a_second_of_its_own(shim, "a/e/f");
    assert_in_range(count_as(OUTSIDER, "a/e/.varve/snapshots"), outsiders + 2, outsiders + 4);
    shim_stop(shim);
}

static int teardown(void **state) {
    if (getuid() == 0) become_root();
    return mounted_teardown(state);
}

#define USERS_TEST(test) cmocka_unit_test_setup_teardown(test, mount_rig_setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNT_TEST(test_every_directory_has_its_past_unlisted),
        MOUNT_TEST(test_inode_numbers_are_a_views_own_and_last),
        MOUNT_TEST(test_snapshots_are_made_and_deleted_only_at_the_root),
        MOUNT_TEST(test_relative_and_thinned_times_are_links_to_siblings),
        MOUNT_TEST(test_past_goes_by_the_path_and_else_by_the_inode),
        MOUNT_TEST(test_directory_that_is_now_above_is_not_shown),
        MOUNT_TEST(test_file_that_had_the_directorys_path_is_not_shown),
        MOUNT_TEST(test_directory_can_go_while_its_past_is_open),
        MOUNT_TEST(test_purge_reaches_a_directorys_past),
        MOUNT_TEST(test_branchs_directories_have_the_branchs_past),
        MOUNT_TEST(test_handle_of_a_directory_finds_its_path),
        MOUNT_TEST(test_time_that_a_directory_has_given_up_is_a_link_to_one_it_kept),
        MOUNT_TEST(test_browsing_stores_nothing),
        MOUNT_TEST(test_programs_can_make_a_real_varve),
        MOUNT_TEST(test_program_that_works_in_varve_does_not_make_it_real),
        MOUNT_TEST(test_real_varve_comes_back_and_shows_in_the_past),
        USERS_TEST(test_other_users_make_a_real_varve_only_where_they_may_write),
        USERS_TEST(test_bind_mount_below_a_closed_directory_has_its_past),
        USERS_TEST(test_moments_leave_out_changes_in_folders_closed_to_the_user),
        USERS_TEST(test_past_is_the_owners_alone_by_default),
        USERS_TEST(test_nobody_is_served_from_anothers_lookup),
    };
    return RUN_TESTS(tests);
}
