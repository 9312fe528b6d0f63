/* Extended attributes. */
#include <linux/limits.h>
#include <sys/xattr.h>

#include "tests/fuse/posix/shorthand.h"
#include "tests/fuse/posix/users.h"
#include "tests/fuse/posix/volume.h"

static int set_text(const char *path, const char *name, const char *text, int flags) {
    return lsetxattr(path, name, text, strlen(text), flags);
}

static void assert_xattr(const char *path, const char *name, vv_slice wanted) {
    static char value[XATTR_SIZE_MAX];
    assert_int_equal(assert_sys(lgetxattr(path, name, NULL, 0)), wanted.len);
    const int len = assert_sys(lgetxattr(path, name, value, sizeof value));
    assert_slice_equal(slice_of(value, (size_t)len), wanted);
}

static bool is_listed(const char *path, const char *name) {
    static char names[XATTR_LIST_MAX];
    const int len = assert_sys(llistxattr(path, names, sizeof names));
    for (const char *at = names; at < names + len; at += strlen(at) + 1)
        if (strcmp(at, name) == 0) return true;
    return false;
}

static void test_every_namespace_holds_any_bytes(struct volume *v) {
    static const char *const names[] = {"user.a", "user.\xff/\n=", "trusted.a", "security.a"};
    static const char *const paths[] = {"f", "."};
    make_file("f", 0644);
    for (size_t p = 0; p < VV_COUNT(paths); p++)
        for (size_t i = 0; i < VV_COUNT(names); i++)
            assert_sys(setxattr(paths[p], names[i], noise(0).ptr, i * 500, 0));
    AROUND_REMOUNT(v) {
        for (size_t p = 0; p < VV_COUNT(paths); p++) {
            for (size_t i = 0; i < VV_COUNT(names); i++) {
                assert_xattr(paths[p], names[i], noise(i * 500));
                assert_true(is_listed(paths[p], names[i]));
            }
        }
    }
}

static void test_create_replace_and_remove_mind_what_is_there(struct volume *v) {
    make_file("f", 0644);
    assert_errno(set_text("f", "user.a", "1", XATTR_REPLACE), ENODATA);
    assert_sys(set_text("f", "user.a", "first", XATTR_CREATE));
    assert_sys(set_text("f", "user.a", "2", XATTR_REPLACE));
    assert_sys(set_text("f", "user.ab", "gone", 0));
    assert_sys(removexattr("f", "user.ab"));
    AROUND_REMOUNT(v) {
        assert_errno(set_text("f", "user.a", "3", XATTR_CREATE), EEXIST);
        assert_xattr("f", "user.a", slice_of_string("2"));
        assert_errno(getxattr("f", "user.ab", NULL, 0), ENODATA);
        assert_errno(removexattr("f", "user.ab"), ENODATA);
        assert_int_equal(listxattr("f", NULL, 0), sizeof "user.a");
    }
}

static void test_short_buffers_and_bad_names_are_refused(struct volume *v) {
    const struct path longest = path_format("user.%0*d", XATTR_NAME_MAX - (int)strlen("user."), 0);
    assert_sys(set_text(".", longest.text, "text", 0));
    AROUND_REMOUNT(v) {
        char small[3];
        assert_true(is_listed(".", longest.text));
        assert_errno(getxattr(".", longest.text, small, sizeof small), ERANGE);
        assert_errno(listxattr(".", small, sizeof small), ERANGE);
        assert_errno(set_text(".", path_format("%s0", longest.text).text, "", 0), ERANGE);
        assert_errno(set_text(".", "user.", "", 0), EINVAL);
        assert_errno(set_text(".", "other.a", "", 0), EOPNOTSUPP);
        assert_errno(set_text(".", "system.a", "", 0), EOPNOTSUPP);
        assert_errno(getxattr(".", "other.a", NULL, 0), EOPNOTSUPP);
        assert_errno(removexattr(".", "other.a"), EOPNOTSUPP);
    }
}

/* Who may set "security.a" is up to the kernel's security modules: Debian's 6.1 lets its owner. */
static void test_each_namespace_has_its_own_rights(struct volume *v) {
    make_file("f", 0644);
    assert_sys(chown("f", OWNER, OWNER));
    assert_sys(set_text("f", "trusted.a", "text", 0));
    assert_sys(set_text("f", "security.a", "text", 0));
    AROUND_REMOUNT(v) {
        become(OWNER);
        assert_sys(set_text("f", "user.a", "text", 0));
        assert_errno(set_text("f", "trusted.a", "", 0), EPERM);
        assert_errno(getxattr("f", "trusted.a", NULL, 0), ENODATA);
        assert_true(!is_listed("f", "trusted.a"));
        assert_true(is_listed("f", "security.a"));
        become(OUTSIDER);
        assert_xattr("f", "user.a", slice_of_string("text"));
        assert_errno(removexattr("f", "user.a"), EACCES);
    }
}

static void test_symlinks_and_fifos_take_all_but_user_attributes(struct volume *v) {
    assert_sys(symlink("nowhere", "link"));
    assert_sys(mkfifo("fifo", 0666));
    assert_errno(set_text("link", "user.a", "", 0), EPERM);
    assert_errno(set_text("fifo", "user.a", "", 0), EPERM);
    assert_sys(set_text("link", "trusted.a", "text", 0));
    assert_sys(set_text("fifo", "security.a", "text", 0));
    AROUND_REMOUNT(v) {
        assert_xattr("link", "trusted.a", slice_of_string("text"));
        assert_xattr("fifo", "security.a", slice_of_string("text"));
    }
}

static void test_attributes_belong_to_the_inode(struct volume *v) {
    put_text("f", "old");
    assert_sys(set_text("f", "user.a", "text", 0));
    assert_sys(link("f", "linked"));
    assert_sys(rename("linked", "moved"));
    put_text("moved", "new");
    assert_sys(unlink("f"));
    put_text("f", "another");
    AROUND_REMOUNT(v) {
        assert_xattr("moved", "user.a", slice_of_string("text"));
        assert_int_equal(listxattr("f", NULL, 0), 0);
    }
}

static void test_value_may_have_the_kernels_largest_size(struct volume *v) {
    assert_sys(setxattr(".", "user.a", noise(0).ptr, XATTR_SIZE_MAX, 0));
    assert_errno(setxattr(".", "user.a", noise(0).ptr, XATTR_SIZE_MAX + 1, 0), E2BIG);
    AROUND_REMOUNT(v) assert_xattr(".", "user.a", noise(XATTR_SIZE_MAX));
}

/* The kernel cannot return a longer list, so a backup would lose every attribute of the file. */
static void test_names_never_outgrow_a_listing(struct volume *v) {
    enum {
        DIGITS = 240
    };
    int count = 0;
    while (set_text(".", path_format("user.%0*d", DIGITS, count).text, "", 0) == 0)
        assert_true(++count <= XATTR_LIST_MAX / DIGITS);
    assert_int_equal(errno, ENOSPC);
    AROUND_REMOUNT(v) assert_true(is_listed(".", path_format("user.%0*d", DIGITS, count - 1).text));
}

static void test_view_keeps_the_attributes_of_its_time(struct volume *v) {
    make_file("f", 0644);
    assert_sys(set_text("f", "user.a", "old", 0));
    assert_sys(mkdir(".snapshots/then", 0777));
    assert_sys(removexattr("f", "user.a"));
    assert_sys(set_text("f", "user.b", "new", 0));
    AROUND_REMOUNT(v) {
        const char *const past = ".snapshots/then/f";
        assert_xattr(past, "user.a", slice_of_string("old"));
        assert_true(!is_listed(past, "user.b"));
        assert_errno(set_text(past, "user.a", "", 0), EROFS);
        assert_errno(removexattr(past, "user.a"), EROFS);
        assert_int_equal(listxattr(".snapshots", NULL, 0), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH(test_every_namespace_holds_any_bytes),
        ON_BOTH(test_create_replace_and_remove_mind_what_is_there),
        ON_BOTH(test_short_buffers_and_bad_names_are_refused),
        ON_BOTH(test_each_namespace_has_its_own_rights),
        ON_BOTH(test_symlinks_and_fifos_take_all_but_user_attributes),
        ON_BOTH(test_attributes_belong_to_the_inode),
        ON_VARVE(test_value_may_have_the_kernels_largest_size),
        ON_BOTH(test_names_never_outgrow_a_listing),
        ON_VARVE(test_view_keeps_the_attributes_of_its_time),
    };
    return RUN_TESTS(tests);
}
