/* Who may read the past. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "fs/core/fs.h"
#include "tests/fs/views/views_rig.h"
#include "tests/fuse/posix/users.h"

#define SHARED "allow_other,history_access=all"

static void enter_with_file(struct mount_rig *rig, const char *options, mode_t mode) {
    if (geteuid() != 0) test_cannot_run("it takes root");
    umask(0);
    mounted_enter(rig, options);
    assert_sys(chmod(rig->folder.text, 0755));
    assert_sys(mkdir("d", 0755));
    const int fd = assert_sys(open("d/f", O_CREAT | O_WRONLY, mode));
    assert_sys(fchown(fd, OWNER, TEAM));
    assert_sys(write(fd, "text", 4));
    assert_sys(close(fd));
}

/* Returns 0 or the errno. Root goes first, so that the kernel has everything cached. */
static int open_as(enum user user, const char *path) {
    assert_sys(close(assert_sys(open(path, O_RDONLY))));
    become(user);
    const int fd = open(path, O_RDONLY);
    const int failure = fd < 0 ? errno : close(fd);
    become_root();
    return failure;
}

/* The same moment of d/f, by each way to it. */
struct ways {
    struct path at[3];
};

static struct ways remember(const struct mount_rig *rig, const char *options) {
    put_text("d/f", "saved");
    assert_sys(mkdir(".snapshots/s", 0755));
    const struct path past = path_join(rig->folder.text, "past");
    assert_sys(mkdir(past.text, 0755));
    VARVE_OK("mount", rig->store.text, past.text, "-o", options, "-o", "at=s");
    struct names versions = names_in(".versions/d/f");
    const struct ways ways = {{{".snapshots/s/d/f"},
                               path_join(".versions/d/f", versions.all.at[versions.all.len - 1]),
                               path_join(past.text, "d/f")}};
    names_free(&versions);
    return ways;
}

#define assert_opens(ways, user, failure)                                                          \
    for (size_t i = 0; i < VV_COUNT((ways).at); i++)                                               \
    assert_int_equal(open_as(user, (ways).at[i].text), failure)

static void test_past_is_the_owners_alone_by_default(void **state) {
    enter_with_file(*state, "allow_other", 0644);
    const struct ways ways = remember(*state, "allow_other");
    assert_int_equal(open_as(OWNER, "d/f"), 0);
    assert_opens(ways, OWNER, EACCES);
    for (size_t i = 0; i < VV_COUNT(ways.at); i++) {
        (void)stat_of(ways.at[i].text);
        become(OWNER);
        assert_errno(lstat(ways.at[i].text, &(struct stat){0}), EACCES);
        become_root();
    }
    assert_int_equal(open_as(OWNER, ".versions"), EACCES);
}

static void test_opening_a_file_later_does_not_open_its_past(void **state) {
    enter_with_file(*state, SHARED, 0640);
    const struct ways ways = remember(*state, SHARED);
    assert_sys(chmod("d/f", 0644));
    assert_opens(ways, OWNER, 0);
    assert_opens(ways, MEMBER, 0);
    assert_opens(ways, OUTSIDER, EACCES);
}

static void test_closing_a_file_closes_its_past_until_it_is_deleted(void **state) {
    enter_with_file(*state, SHARED, 0644);
    assert_sys(setxattr("d/f", "user.note", "x", 1, 0));
    const struct ways ways = remember(*state, SHARED);
    assert_opens(ways, OUTSIDER, 0);
    assert_sys(chmod("d/f", 0640));
    assert_opens(ways, MEMBER, 0);
    assert_opens(ways, OUTSIDER, EACCES);
    become(OUTSIDER);
    assert_errno(getxattr(ways.at[0].text, "user.note", NULL, 0), EACCES);
    become_root();
    assert_sys(chmod("d/f", 0604));
    assert_opens(ways, MEMBER, EACCES);
    assert_opens(ways, OUTSIDER, 0);
    assert_sys(unlink("d/f"));
    assert_opens(ways, MEMBER, 0);
}

static void test_past_follows_both_the_inode_and_the_path(void **state) {
    enter_with_file(*state, SHARED, 0644);
    const struct ways ways = remember(*state, SHARED);
    assert_sys(mkdir("closed", 0700));
    assert_sys(rename("d/f", "closed/f"));
    assert_opens(ways, OUTSIDER, EACCES);
    assert_sys(unlink("closed/f"));
    assert_opens(ways, OUTSIDER, 0);

    assert_sys(close(assert_sys(creat("d/f", 0600))));
    assert_opens(ways, OUTSIDER, EACCES);
    assert_sys(unlink("d/f"));
    assert_sys(chmod("d", 0700));
    assert_opens(ways, OUTSIDER, EACCES);
    assert_sys(chmod("d", 0711));
    assert_opens(ways, OUTSIDER, 0);
    assert_int_equal(open_as(OUTSIDER, ".snapshots/s/d"), EACCES);
    assert_sys(rename("d", "closed/d"));
    assert_opens(ways, OUTSIDER, EACCES);
}

static void test_directory_that_was_closed_stays_so_in_the_past(void **state) {
    enter_with_file(*state, SHARED, 0644);
    assert_sys(chmod("d", 0700));
    put_text("d/private", "");
    assert_sys(unlink("d/private"));
    const struct ways ways = remember(*state, SHARED);
    assert_sys(chmod("d", 0755));
    for (size_t i = 0; i < VV_COUNT(ways.at); i++) /* A version's name would tell of a save. */
        assert_int_equal(open_as(OUTSIDER, ways.at[i].text), i == 1 ? ENOENT : EACCES);
    put_text("d/f", "public");
    become(OUTSIDER);
    assert_errno(open(".versions/d/private", O_RDONLY), ENOENT);
    assert_errno(open("d/.varve/versions/private", O_RDONLY), ENOENT);
    assert_string_equal(names_joined(".versions/d").text, "f");
    assert_string_equal(contents_joined(".versions/d/f").text, "text public");
    become_root();
    assert_sys(chmod("d", 0700));
    become(OUTSIDER);
    assert_int_equal(count_names(".versions/d"), 0);
    assert_errno(open(".versions/d/never", O_RDONLY), EACCES);
    become_root();
}

static void test_closed_directory_that_became_a_file_tells_of_no_names(void **state) {
    enter_with_file(*state, SHARED, 0644);
    assert_sys(chmod("d", 0700));
    assert_sys(rename("d/f", "d/private"));
    assert_sys(unlink("d/private"));
    assert_sys(rmdir("d"));
    put_text("d", "");
    become(OUTSIDER);
    assert_errno(open(".versions/d/private", O_RDONLY), ENOENT);
    assert_errno(open(".versions/d/never", O_RDONLY), ENOENT);
    become_root();
}

static void test_hidden_last_file_of_a_path_does_not_hide_the_earlier_ones(void **state) {
    enter_with_file(*state, SHARED, 0644);
    const struct timespec last_seen = stat_of("d/f").st_ctim;
    assert_sys(unlink("d/f"));
    assert_sys(mkdir("d/e", 0755));
    put_text("d/e/g", "below");
    assert_sys(chmod("d", 0700));
    assert_sys(unlink("d/e/g"));
    assert_sys(rmdir("d/e"));
    put_text("d/f", "secret");
    assert_sys(unlink("d/f"));
    put_text("d/private", "");
    assert_sys(unlink("d/private"));
    assert_sys(chmod("d", 0755));
    become(OUTSIDER);
    static const char *const ways[] = {".versions/d", "d/.varve/versions"};
    for (size_t i = 0; i < VV_COUNT(ways); i++) {
        assert_string_equal(names_joined(ways[i]).text, "e f");
        assert_string_equal(contents_joined(path_join(ways[i], "f").text).text, "text");
        assert_string_equal(contents_joined(path_join(ways[i], "e/g").text).text, "below");
        assert_errno(open(path_join(ways[i], "private").text, O_RDONLY), ENOENT);
        struct statx dir;
        assert_sys(
            statx(AT_FDCWD, path_join(ways[i], "f").text, AT_STATX_FORCE_SYNC, STATX_CTIME, &dir));
        assert_int_equal(dir.stx_ctime.tv_nsec, last_seen.tv_nsec);
    }
    become_root();
}

static void set_acl(const char *entries) {
    assert_command_ok(ARGV("setfacl", "--set", entries, "d/f"));
}

static void test_acls_count_then_and_now(void **state) {
    enter_with_file(*state, SHARED, 0600);
    assert_sys(chown("d/f", 0, 0));
    const struct path both = path_format("u::rw,g::-,o::-,u:%d:r,g:%d:r", OUTSIDER, TEAM);
    set_acl(both.text);
    const struct ways ways = remember(*state, SHARED);
    assert_opens(ways, OUTSIDER, 0);
    assert_opens(ways, MEMBER, 0);
    set_acl(path_format("u::rw,g::r,o::r,u:%d:-", OUTSIDER).text);
    assert_opens(ways, OWNER, EACCES);
    assert_opens(ways, OUTSIDER, EACCES);
    assert_opens(ways, MEMBER, 0);
    set_acl(path_format("u::rw,g::r,o::r,g:%d:-", TEAM).text);
    assert_opens(ways, OUTSIDER, 0);
    assert_opens(ways, MEMBER, EACCES);
    set_acl(path_format("%s,m::w", both.text).text);
    assert_opens(ways, OUTSIDER, EACCES);
    assert_opens(ways, MEMBER, EACCES);
}

static void test_snapshots_stay_with_the_owner(void **state) {
    enter_with_file(*state, SHARED, 0644);
    assert_sys(mkdir(".snapshots/s", 0755));
    become(OWNER);
    assert_int_not_equal(listed_as(".snapshots", "s"), 0);
    assert_text(".snapshots/now/d/f", "text");
    assert_errno(mkdir(".snapshots/mine", 0755), EACCES);
    assert_errno(rmdir(".snapshots/s"), EACCES);
    become_root();
}

static int mark(const char *dir) {
    return setxattr(dir, FS_HISTORY_NAME, FS_HISTORY_OFF, strlen(FS_HISTORY_OFF), 0);
}

static void test_only_the_owner_turns_history_off_or_on(void **state) {
    enter_with_file(*state, "allow_other", 0644);
    assert_sys(chmod(".", 0777));
    assert_sys(mkdir("build", 0777));
    assert_sys(mark("build"));
    become(OUTSIDER);
    assert_sys(mkdir("books", 0777));
    assert_errno(mark("books"), EPERM);
    assert_errno(removexattr("build", FS_HISTORY_NAME), EPERM);
    assert_sys(setxattr("books", "user.other", "x", 1, 0));
    put_text("books/ledger", "kept");
    assert_sys(unlink("books/ledger"));
    become_root();
    assert_string_equal(contents_joined(".versions/books/ledger").text, "kept");
    assert_sys(removexattr("build", FS_HISTORY_NAME));
}

static void test_others_cannot_move_a_directory_without_history_to_another_path(void **state) {
    enter_with_file(*state, "allow_other", 0644);
    assert_sys(chmod(".", 0777));
    assert_sys(mkdir("books", 0777));
    assert_sys(mkdir("build", 0777));
    assert_sys(mark("build"));
    become(OUTSIDER);
    assert_errno(rename("build", "books"), EXDEV);
    assert_errno(renameat2(AT_FDCWD, "books", AT_FDCWD, "build", RENAME_EXCHANGE), EXDEV);
    assert_sys(mkdir("build/inner", 0777));
    assert_sys(rename("build/inner", "build/renamed"));
    assert_sys(rename("books", "papers"));
    become_root();
    assert_sys(rename("build", "out"));
}

static void test_adopt_refuses_another_users_mark(void **state) {
    const struct mount_rig *const rig = *state;
    if (geteuid() != 0) test_cannot_run("it takes root");
    const struct path work = path_join(rig->folder.text, "work");
    const struct path books = path_join(work.text, "books");
    assert_sys(mkdir(work.text, 0755));
    assert_sys(mkdir(books.text, 0755));
    assert_sys(chown(books.text, OUTSIDER, OUTSIDER));
    assert_sys(mark(books.text));
    struct command_result result = {0};
    RUN_VARVE(&result, "adopt", work.text);
    assert_int_not_equal(result.status, 0);
    assert_contains(result.err, "would turn history off");
    command_result_free(&result);
}

static int teardown(void **state) {
    if (getuid() == 0) become_root();
    return mounted_teardown(state);
}

#define ACCESS_TEST(test) cmocka_unit_test_setup_teardown(test, mount_rig_setup, teardown)

static void test_what_is_written_to_a_deleted_file_is_for_the_owner_alone(void **state) {
    enter_with_file(*state, SHARED, 0644);
    const int fd = assert_sys(open("d/f", O_WRONLY));
    assert_sys(unlink("d/f"));
    assert_sys(write(fd, "late", 4));
    assert_sys(close(fd));
    struct names versions = names_in(".versions/d/f");
    const struct path named = path_join(".versions/d/f", versions.all.at[0]);
    const struct path late = path_join(".versions/d/f", versions.all.at[1]);
    names_free(&versions);
    assert_text(late.text, "late");
    assert_int_equal(open_as(OWNER, named.text), 0);
    assert_int_equal(open_as(OWNER, late.text), ENOENT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ACCESS_TEST(test_past_is_the_owners_alone_by_default),
        ACCESS_TEST(test_opening_a_file_later_does_not_open_its_past),
        ACCESS_TEST(test_closing_a_file_closes_its_past_until_it_is_deleted),
        ACCESS_TEST(test_past_follows_both_the_inode_and_the_path),
        ACCESS_TEST(test_directory_that_was_closed_stays_so_in_the_past),
        ACCESS_TEST(test_closed_directory_that_became_a_file_tells_of_no_names),
        ACCESS_TEST(test_hidden_last_file_of_a_path_does_not_hide_the_earlier_ones),
        ACCESS_TEST(test_acls_count_then_and_now),
        ACCESS_TEST(test_snapshots_stay_with_the_owner),
        ACCESS_TEST(test_only_the_owner_turns_history_off_or_on),
        ACCESS_TEST(test_others_cannot_move_a_directory_without_history_to_another_path),
        MOUNT_TEST(test_adopt_refuses_another_users_mark),
        ACCESS_TEST(test_what_is_written_to_a_deleted_file_is_for_the_owner_alone),
    };
    return RUN_TESTS(tests);
}
