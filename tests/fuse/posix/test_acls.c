/* POSIX access control lists, through the attributes that carry them. */
#include <endian.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include "tests/fuse/posix/shorthand.h"
#include "tests/fuse/posix/users.h"
#include "tests/fuse/posix/volume.h"

#define ACCESS "system.posix_acl_access"
#define DEFAULT "system.posix_acl_default"

struct acl {
    struct posix_acl_xattr_header header;
    struct posix_acl_xattr_entry entries[6];
};

static struct posix_acl_xattr_entry entry_of(uint16_t tag, unsigned rights, uint32_t id) {
    return (struct posix_acl_xattr_entry){htole16(tag), htole16(rights & 7), htole32(id)};
}

/* Gives OUTSIDER everything, TEAM reading, and the file's group nothing. The mode's three digits
 * are the owner, the mask and the others. */
static struct acl acl_of(mode_t mode) {
    const uint32_t none = (uint32_t)ACL_UNDEFINED_ID;
    return (struct acl){{htole32(POSIX_ACL_XATTR_VERSION)},
                        {entry_of(ACL_USER_OBJ, mode >> 6, none), entry_of(ACL_USER, 7, OUTSIDER),
                         entry_of(ACL_GROUP_OBJ, 0, none), entry_of(ACL_GROUP, 4, TEAM),
                         entry_of(ACL_MASK, mode >> 3, none), entry_of(ACL_OTHER, mode, none)}};
}

static int set_acl(const char *path, const char *name, mode_t mode) {
    const struct acl acl = acl_of(mode);
    return setxattr(path, name, &acl, sizeof acl, 0);
}

/* One that says no more than a mode can. */
static int set_plain_acl(const char *path, const char *name, mode_t mode) {
    struct acl acl = acl_of(mode);
    acl.entries[1] = entry_of(ACL_GROUP_OBJ, mode >> 3, (uint32_t)ACL_UNDEFINED_ID);
    acl.entries[2] = acl.entries[5];
    return setxattr(path, name, &acl, sizeof acl.header + 3 * sizeof *acl.entries, 0);
}

static void assert_acl(const char *path, const char *name, mode_t mode) {
    const struct acl wanted = acl_of(mode);
    struct acl got;
    assert_int_equal(assert_sys(getxattr(path, name, &got, sizeof got)), sizeof got);
    assert_memory_equal(&got, &wanted, sizeof got);
    if (strcmp(name, ACCESS) == 0) assert_mode(path, mode);
}

#define assert_no_acl(path, name) assert_errno(lgetxattr(path, name, NULL, 0), ENODATA)

static void test_acl_sets_the_mode_and_grants_named_users_and_groups(struct volume *v) {
    make_file("f", 0600);
    assert_int_equal(rights_of(OUTSIDER, "f"), 0);
    assert_sys(set_acl("f", ACCESS, 0760));
    AROUND_REMOUNT(v) {
        assert_int_equal(rights_of(OUTSIDER, "f"), R_OK | W_OK);
        assert_int_equal(rights_of(MEMBER, "f"), R_OK);
        assert_int_equal(rights_of(OWNER, "f"), 0);
        assert_acl("f", ACCESS, 0760);
    }
}

static void test_chmod_changes_the_mask(struct volume *v) {
    make_file("f", 0600);
    assert_sys(set_acl("f", ACCESS, 0770));
    assert_int_equal(rights_of(OUTSIDER, "f"), R_OK | W_OK | X_OK);
    assert_sys(chmod("f", 0541));
    AROUND_REMOUNT(v) {
        assert_int_equal(rights_of(OUTSIDER, "f"), R_OK);
        assert_acl("f", ACCESS, 0541);
    }
}

static void test_plain_acl_becomes_a_mode(struct volume *v) {
    make_file("f", 0600);
    assert_sys(set_acl("f", ACCESS, 0770));
    assert_sys(set_plain_acl("f", ACCESS, 0754));
    AROUND_REMOUNT(v) {
        assert_mode("f", 0754);
        assert_no_acl("f", ACCESS);
        assert_int_equal(listxattr("f", NULL, 0), 0);
    }
}

static void test_removing_an_acl_leaves_the_mode(struct volume *v) {
    make_file("f", 0600);
    assert_sys(set_acl("f", ACCESS, 0660));
    assert_sys(removexattr("f", ACCESS));
    AROUND_REMOUNT(v) {
        assert_mode("f", 0660);
        assert_int_equal(rights_of(OUTSIDER, "f"), 0);
        assert_sys(removexattr("f", ACCESS)); /* Unlike other attributes, it need not be there. */
        assert_sys(removexattr(".", DEFAULT));
    }
}

static void test_default_acl_is_inherited_in_place_of_the_umask(struct volume *v) {
    assert_sys(mkdir("d", 0700));
    assert_sys(set_acl("d", DEFAULT, 0775));
    volume_remount(v);
    umask(077);
    make_file("d/file", 0666);
    make_file("d/private", 0600);
    assert_sys(mkfifo("d/fifo", 0646));
    assert_sys(mkdir("d/sub", 0757));
    make_file("d/sub/deep", 0777);
    assert_sys(symlink("file", "d/link"));
    AROUND_REMOUNT(v) {
        assert_mode("d", 0700);
        assert_acl("d/file", ACCESS, 0664);
        assert_no_acl("d/file", DEFAULT);
        assert_acl("d/private", ACCESS, 0600);
        assert_acl("d/fifo", ACCESS, 0644);
        assert_acl("d/sub", ACCESS, 0755);
        assert_acl("d/sub", DEFAULT, 0775);
        assert_acl("d/sub/deep", ACCESS, 0775);
        assert_mode("d/link", 0777);
        assert_int_equal(llistxattr("d/link", NULL, 0), 0);
    }
}

static void test_plain_default_acl_gives_a_mode_until_it_is_removed(struct volume *v) {
    umask(077);
    assert_sys(set_plain_acl(".", DEFAULT, 0750));
    make_file("during", 0666);
    assert_sys(removexattr(".", DEFAULT));
    make_file("after", 0666);
    AROUND_REMOUNT(v) {
        assert_mode("during", 0640);
        assert_no_acl("during", ACCESS);
        assert_mode("after", 0600);
    }
}

static void test_moving_or_linking_inherits_nothing(struct volume *v) {
    assert_sys(mkdir("d", 0777));
    assert_sys(set_acl("d", DEFAULT, 0777));
    make_file("f", 0600);
    assert_sys(link("f", "d/linked"));
    assert_sys(rename("f", "d/moved"));
    AROUND_REMOUNT(v) assert_no_acl("d/moved", ACCESS);
}

static void test_acl_set_from_outside_the_group_drops_setgid(struct volume *v) {
    static const struct {
        const char *name;
        enum user owner;
        mode_t left;
    } files[] = {{"roots", OWNER, 02770}, {"members", MEMBER, 02770}, {"outsiders", OWNER, 0770}};
    for (size_t i = 0; i < VV_COUNT(files); i++) {
        become_root();
        make_file(files[i].name, 0);
        assert_sys(chown(files[i].name, files[i].owner, TEAM));
        assert_sys(chmod(files[i].name, 02755));
        if (i > 0) become(files[i].owner);
        assert_sys(set_acl(files[i].name, ACCESS, 0770));
    }
    AROUND_REMOUNT(v) {
        for (size_t i = 0; i < VV_COUNT(files); i++) assert_mode(files[i].name, files[i].left);
    }
}

static void test_bad_acls_are_refused(struct volume *v) {
    make_file("f", 0666);
    const struct acl acl = acl_of(0700);
    assert_errno(setxattr("f", ACCESS, &acl, sizeof acl - sizeof *acl.entries, 0), EINVAL);
    assert_errno(set_acl("f", DEFAULT, 0700), EACCES);
    become(OUTSIDER);
    assert_errno(set_acl("f", ACCESS, 0700), EPERM);
    AROUND_REMOUNT(v) {
        assert_mode("f", 0666);
        assert_int_equal(listxattr("f", NULL, 0), 0);
    }
}

static void test_view_keeps_the_acl_of_its_time(struct volume *v) {
    make_file("f", 0600);
    assert_sys(set_acl("f", ACCESS, 0660));
    assert_sys(mkdir(".snapshots/then", 0777));
    assert_sys(chmod("f", 0400));
    AROUND_REMOUNT(v) assert_acl(".snapshots/then/f", ACCESS, 0660);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH(test_acl_sets_the_mode_and_grants_named_users_and_groups),
        ON_BOTH(test_chmod_changes_the_mask),
        ON_BOTH(test_plain_acl_becomes_a_mode),
        ON_BOTH(test_removing_an_acl_leaves_the_mode),
        ON_BOTH(test_default_acl_is_inherited_in_place_of_the_umask),
        ON_BOTH(test_plain_default_acl_gives_a_mode_until_it_is_removed),
        ON_BOTH(test_moving_or_linking_inherits_nothing),
        ON_BOTH(test_acl_set_from_outside_the_group_drops_setgid),
        ON_BOTH(test_bad_acls_are_refused),
        ON_VARVE(test_view_keeps_the_acl_of_its_time),
    };
    return RUN_TESTS(tests);
}
