/* .versions, on a real mount. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tests/fs/views/views_rig.h"

static struct path version_of(const char *path, size_t index) {
    const struct path dir = path_join(".versions", path);
    struct names names = names_in(dir.text);
    assert_true(index < names.all.len);
    const struct path version = path_join(dir.text, names.all.at[index]);
    names_free(&names);
    return version;
}

static void test_each_save_is_a_version_at_once(void **state) {
    mounted_enter(*state, NULL);
    assert_errno(access(".versions/f", F_OK), ENOENT);
    put_text("f", "one");
    assert_string_equal(contents_joined(".versions/f").text, "one");
    put_text("f", "two");
    assert_string_equal(contents_joined(".versions/f").text, "one two");
    put_text("f.new", "three");
    assert_sys(rename("f.new", "f"));
    assert_string_equal(contents_joined(".versions/f").text, "one two three");
    assert_sys(unlink("f"));
    assert_string_equal(contents_joined(".versions/f").text, "one two three");
}

static void test_version_is_the_file_in_the_view_of_its_name(void **state) {
    mounted_enter(*state, NULL);
    const int fd = assert_sys(open("f", O_CREAT | O_WRONLY, 0640));
    assert_sys(fsetxattr(fd, "user.note", "old", 3, 0));
    assert_sys(write(fd, "one", 3));
    assert_sys(close(fd));
    assert_sys(chmod("f", 0600));
    assert_sys(setxattr("f", "user.note", "new", 3, 0));
    put_text("f", "two");

    const struct path version = version_of("f", 0);
    const struct path viewed = path_format(".snapshots/%s/f", strrchr(version.text, '/') + 1);
    assert_text(viewed.text, "one");
    assert_int_equal(stat_of(version.text).st_mode, stat_of(viewed.text).st_mode);
    assert_int_not_equal(stat_of(version.text).st_mode, stat_of("f").st_mode);
    char note[4] = "";
    assert_int_equal(getxattr(version.text, "user.note", note, 3), 3);
    assert_string_equal(note, "old");
    assert_command_ok(ARGV("cp", version.text, "f"));
    assert_text("f", "one");
    assert_errno(access(".versions/f/2261-01-01T00-00-00.000000000Z", F_OK), ENOENT);
    assert_errno(access(".versions/f/now", F_OK), ENOENT);
}

static void append(int fd, const char *text) {
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    assert_sys(fsync(fd));
}

static void test_writes_after_a_file_is_deleted_or_replaced_are_versions(void **state) {
    mounted_enter(*state, NULL);
    const int deleted = assert_sys(open("f", O_CREAT | O_WRONLY, 0644));
    append(deleted, "a");
    assert_sys(unlink("f"));
    append(deleted, "b");
    const int replaced = assert_sys(open("f", O_CREAT | O_WRONLY, 0644));
    append(replaced, "x");
    put_text("f.new", "new");
    assert_sys(rename("f.new", "f"));
    append(replaced, "y");
    append(deleted, "c");
    assert_string_equal(contents_joined(".versions/f").text, "a ab x new xy abc");
    assert_sys(close(deleted));
    assert_sys(close(replaced));
    mounted_remount(*state, NULL);
    assert_string_equal(contents_joined(".versions/f").text, "a ab x new xy abc");
    const struct path late = version_of("f", 1);
    assert_errno(access(path_join(".versions/f.new", strrchr(late.text, '/') + 1).text, F_OK),
                 ENOENT);
}

static void test_closing_or_renaming_makes_no_late_version(void **state) {
    mounted_enter(*state, NULL);
    const int fd = assert_sys(open("f", O_CREAT | O_WRONLY, 0644));
    append(fd, "a");
    assert_sys(rename("f", "g"));
    assert_sys(write(fd, "b", 1));
    assert_sys(unlink("g"));
    assert_sys(fchmod(fd, 0600));
    assert_sys(close(fd));
    assert_string_equal(contents_joined(".versions/f").text, "a");
    assert_string_equal(contents_joined(".versions/g").text, "a ab");
}

static void test_many_late_versions_are_each_listed_once(void **state) {
    mounted_enter(*state, NULL);
    const int fd = assert_sys(open("f", O_CREAT | O_WRONLY, 0644));
    append(fd, "a");
    assert_sys(unlink("f"));
    for (int i = 0; i < 1000; i++) {
        assert_sys(write(fd, "b", 1));
        assert_sys(close(assert_sys(dup(fd))));
    }
    assert_sys(close(fd));
    assert_int_equal(count_names(".versions/f"), 1001);
}

static void test_directory_lists_every_name_it_has_held(void **state) {
    mounted_enter(*state, NULL);
    assert_sys(mkdir("d", 0755));
    put_text("d/gone", "lost");
    assert_sys(symlink("target", "d/link"));
    assert_command_ok(ARGV("rm", "-r", "d"));
    assert_string_equal(names_joined(".versions").text, "d");
    assert_string_equal(names_joined(".versions/d").text, "gone link");
    assert_sys(mkdir("d", 0755));
    put_text("d/new", "");
    assert_string_equal(names_joined(".versions/d").text, "gone link new");
    assert_string_equal(contents_joined(".versions/d/gone").text, "lost");
    assert_string_equal(link_target(version_of("d/link", 0).text).text, "target");
    assert_int_equal(listed_as(".", ".versions"), 0);
}

/* With enough of each to take several requests, so that the listing resumes among both. */
static void test_path_that_has_been_both_lists_versions_and_names(void **state) {
    enum {
        EACH = 400
    };
    mounted_enter(*state, NULL);
    for (int i = 0; i < EACH; i++) put_text("p", path_format("%d", i).text);
    assert_sys(unlink("p"));
    assert_sys(mkdir("p", 0755));
    for (int i = 0; i < EACH; i++) put_text(path_format("p/name%03d", i).text, "");
    struct names names = names_in(".versions/p");
    assert_int_equal(names.all.len, 2 * EACH);
    for (int i = 0; i < EACH; i++) {
        assert_text(path_join(".versions/p", names.all.at[i]).text, path_format("%d", i).text);
        assert_string_equal(names.all.at[EACH + i], path_format("name%03d", i).text);
    }
    names_free(&names);
}

static void test_inode_numbers_are_their_own_and_last(void **state) {
    mounted_enter(*state, NULL);
    put_text("f", "one");
    put_text("f", "two");
    const struct path first = version_of("f", 0);
    const char *const name = strrchr(first.text, '/') + 1;
    const struct path paths[] = {first,           version_of("f", 1),
                                 {"f"},           {".versions"},
                                 {".versions/f"}, path_format(".snapshots/%s/f", name)};
    ino_t numbers[VV_COUNT(paths)];
    for (size_t i = 0; i < VV_COUNT(paths); i++) {
        numbers[i] = stat_of(paths[i].text).st_ino;
        for (size_t j = 0; j < i; j++) assert_int_not_equal(numbers[i], numbers[j]);
    }
    mounted_remount(*state, NULL);
    assert_int_equal(listed_as(".versions/f", name), numbers[0]);
    assert_int_equal(listed_as(".versions", "f"), stat_of(".versions/f").st_ino);
    for (size_t i = 0; i < VV_COUNT(paths); i++)
        assert_int_equal(stat_of(paths[i].text).st_ino, numbers[i]);
}

static void test_versions_refuse_every_change(void **state) {
    mounted_enter(*state, NULL);
    put_text("f", "text");
    const struct path version = version_of("f", 0);
    assert_errno(open(version.text, O_WRONLY), EROFS);
    assert_errno(truncate(version.text, 0), EROFS);
    assert_errno(chmod(version.text, 0600), EROFS);
    assert_errno(link(version.text, "g"), EXDEV);
    /* Others than root are stopped sooner, by the directory's mode. */
    const int refusal = geteuid() == 0 ? EROFS : EACCES;
    assert_errno(unlink(version.text), refusal);
    assert_errno(mkdir(".versions/new", 0755), refusal);
    assert_errno(rmdir(".versions/f"), refusal);
    assert_errno(rmdir(".versions"), EPERM);
    assert_text(version.text, "text");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNTED_TEST(test_each_save_is_a_version_at_once),
        MOUNTED_TEST(test_version_is_the_file_in_the_view_of_its_name),
        MOUNTED_TEST(test_writes_after_a_file_is_deleted_or_replaced_are_versions),
        MOUNTED_TEST(test_closing_or_renaming_makes_no_late_version),
        MOUNTED_TEST(test_many_late_versions_are_each_listed_once),
        MOUNTED_TEST(test_directory_lists_every_name_it_has_held),
        MOUNTED_TEST(test_path_that_has_been_both_lists_versions_and_names),
        MOUNTED_TEST(test_inode_numbers_are_their_own_and_last),
        MOUNTED_TEST(test_versions_refuse_every_change),
    };
    return RUN_TESTS(tests);
}
