/* Owners, groups and mode bits, with several users on one mount. */
#include <sys/xattr.h>

#include "tests/fuse/posix/shorthand.h"
#include "tests/fuse/posix/users.h"
#include "tests/fuse/posix/volume.h"

static void make_owned(const char *path, mode_t mode) {
    put_text(path, "text");
    assert_sys(chown(path, OWNER, TEAM));
    assert_sys(chmod(path, mode));
}

static void test_mode_bits_tell_owner_group_and_others_apart(struct volume *v) {
    make_owned("f", 0461);
    AROUND_REMOUNT(v) {
        assert_int_equal(rights_of(OWNER, "f"), R_OK);
        assert_int_equal(rights_of(MEMBER, "f"), R_OK | W_OK);
        assert_int_equal(rights_of(OUTSIDER, "f"), X_OK);
        become(MEMBER);
        put_text("f", "by a supplementary group");
        become(OUTSIDER);
        assert_errno(open("f", O_RDONLY), EACCES);
        assert_errno(truncate("f", 0), EACCES);
    }
}

static void test_closed_directory_hides_even_cached_names(struct volume *v) {
    assert_sys(mkdir("d", 0777));
    put_text("d/f", "text");
    assert_sys(chmod("d", 0700));
    AROUND_REMOUNT(v) {
        assert_text("d/f", "text");
        become(OUTSIDER);
        assert_errno(open("d/f", O_RDONLY), EACCES);
        assert_errno(open("d", O_RDONLY), EACCES);
        assert_errno(mkdir("d/new", 0777), EACCES);
    }
}

static void test_new_inodes_take_their_makers_ids_and_umask(struct volume *v) {
    become(MEMBER);
    umask(027);
    make_file("file", 0666);
    assert_sys(mkdir("dir", 0777));
    assert_sys(mkfifo("fifo", 0666));
    assert_sys(symlink("file", "link"));
    static const struct {
        const char *name;
        mode_t mode;
    } made[] = {{"file", 0640}, {"dir", 0750}, {"fifo", 0640}, {"link", 0777}};
    AROUND_REMOUNT(v) {
        for (size_t i = 0; i < VV_COUNT(made); i++) {
            assert_mode(made[i].name, made[i].mode);
            assert_int_equal(stat_of(made[i].name).st_uid, MEMBER);
            assert_int_equal(stat_of(made[i].name).st_gid, MEMBER);
        }
    }
}

static void test_only_the_owner_changes_mode_and_group(struct volume *v) {
    become(MEMBER);
    make_file("f", 0666);
    assert_sys(chown("f", (uid_t)-1, TEAM));
    AROUND_REMOUNT(v) {
        assert_int_equal(stat_of("f").st_gid, TEAM);
        become(MEMBER);
        assert_errno(chown("f", (uid_t)-1, OUTSIDER), EPERM);
        assert_errno(chown("f", OUTSIDER, (gid_t)-1), EPERM);
        become(OUTSIDER);
        assert_errno(chmod("f", 0777), EPERM);
        assert_errno(utimensat(AT_FDCWD, "f", (struct timespec[2]){{0}}, 0), EPERM);
        assert_sys(utimensat(AT_FDCWD, "f", NULL, 0));
    }
}

static void test_descriptor_outlives_the_right_to_open_it(struct volume *v) {
    become(OWNER);
    const int fd = assert_sys(open("f", O_RDWR | O_CREAT | O_CLOEXEC, 0));
    write_at(fd, 0, slice_of_string("text and more"));
    assert_sys(ftruncate(fd, 4));
    assert_sys(close(fd));
    become_root();
    AROUND_REMOUNT(v) {
        assert_text("f", "text");
        assert_mode("f", 0);
    }
}

static void test_sticky_directory_keeps_names_for_their_owners(struct volume *v) {
    assert_sys(mkdir("d", 01777));
    make_owned("d/f", 0666);
    become(OUTSIDER);
    make_file("d/mine", 0666);
    AROUND_REMOUNT(v) {
        become(OUTSIDER);
        assert_errno(unlink("d/f"), EPERM);
        assert_errno(rename("d/f", "d/g"), EPERM);
        assert_errno(rename("d/mine", "d/f"), EPERM);
    }
    become(OWNER);
    assert_sys(unlink("d/f"));
}

static void test_setgid_directory_hands_down_its_group(struct volume *v) {
    assert_sys(mkdir("d", 0777));
    assert_sys(chown("d", 0, TEAM));
    assert_sys(chmod("d", 02777));
    volume_remount(v);
    become(MEMBER);
    make_file("d/members", 02755);
    become(OUTSIDER);
    make_file("d/outsiders", 02755);
    assert_sys(mkdir("d/sub", 0755));
    assert_sys(symlink("sub", "d/link"));
    AROUND_REMOUNT(v) {
        assert_int_equal(stat_of("d/outsiders").st_gid, TEAM);
        assert_int_equal(stat_of("d/sub").st_gid, TEAM);
        assert_int_equal(stat_of("d/link").st_gid, TEAM);
        assert_mode("d/sub", 02755);
        assert_mode("d/members", 02755);
        assert_mode("d/outsiders", 0755);
    }
}

static void test_chmod_from_outside_the_group_drops_setgid(struct volume *v) {
    make_owned("f", 0755);
    become(OWNER);
    assert_sys(chmod("f", 06755));
    AROUND_REMOUNT(v) assert_mode("f", 04755);
}

static const char *const changes[] = {"write",    "truncate", "reopen", "copy",
                                      "allocate", "punch",    "direct"};

/* Changes each of the files `changes` in the way that it is named for. */
static void change_each(void) {
    int fd = open_file("write", O_WRONLY);
    write_at(fd, 0, noise(1));
    assert_sys(close(fd));
    assert_sys(truncate("truncate", 1));
    assert_sys(close(open_file("reopen", O_WRONLY | O_TRUNC)));
    fd = open_file("copy", O_RDWR);
    assert_int_equal(copy_file_range(fd, &(off_t){0}, fd, &(off_t){4}, 4, 0), 4);
    assert_sys(close(fd));
    fd = open_file("allocate", O_WRONLY);
    assert_sys(fallocate(fd, 0, 0, PAGE));
    assert_sys(close(fd));
    fd = open_file("punch", O_WRONLY);
    assert_sys(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1));
    assert_sys(close(fd));
    fd = open_file("direct", O_WRONLY | O_DIRECT);
    write_at(fd, 0, noise(PAGE));
    assert_sys(close(fd));
}

static void make_each(mode_t mode) {
    for (size_t i = 0; i < VV_COUNT(changes); i++) make_owned(changes[i], mode);
}

static void assert_each_has(struct volume *v, mode_t mode) {
    AROUND_REMOUNT(v) {
        for (size_t i = 0; i < VV_COUNT(changes); i++) {
            const mode_t got = permissions_of(changes[i]);
            if (got != mode) test_fail("%s leaves mode %o, not %o", changes[i], got, mode);
        }
    }
}

static void test_users_change_of_content_clears_setuid_and_setgid(struct volume *v) {
    make_each(06777);
    become(MEMBER);
    change_each();
    assert_each_has(v, 0777);
}

static void test_roots_change_of_content_keeps_setuid_and_setgid(struct volume *v) {
    make_each(06777);
    change_each();
    assert_each_has(v, 06777);
}

static void test_members_change_keeps_setgid_without_execute(struct volume *v) {
    make_each(02666);
    become(MEMBER);
    change_each();
    assert_each_has(v, 02666);
}

static void test_outsiders_change_clears_setgid_without_execute(struct volume *v) {
    make_each(02666);
    become(OUTSIDER);
    change_each();
    assert_each_has(v, 0666);
}

static void test_change_of_content_removes_capabilities(struct volume *v) {
    static const uint8_t bind_service[20] = {1, 0, 0, 2, 0, 4}; /* Revision 2, little-endian. */
    const char *const name = "security.capability";
    make_each(0777);
    for (size_t i = 0; i < VV_COUNT(changes); i++)
        assert_sys(setxattr(changes[i], name, bind_service, sizeof bind_service, 0));
    become(MEMBER);
    change_each();
    AROUND_REMOUNT(v) {
        for (size_t i = 0; i < VV_COUNT(changes); i++)
            if (getxattr(changes[i], name, NULL, 0) >= 0) test_fail("%s keeps them", changes[i]);
    }
}

static void test_chown_clears_setuid_of_files_only(struct volume *v) {
    make_owned("f", 06755);
    assert_sys(mkdir("d", 0755));
    assert_sys(chmod("d", 06755));
    assert_sys(chown("f", OUTSIDER, OUTSIDER));
    assert_sys(chown("d", OUTSIDER, OUTSIDER));
    AROUND_REMOUNT(v) {
        assert_mode("f", 0755);
        assert_mode("d", 06755);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH(test_mode_bits_tell_owner_group_and_others_apart),
        ON_BOTH(test_closed_directory_hides_even_cached_names),
        ON_BOTH(test_new_inodes_take_their_makers_ids_and_umask),
        ON_BOTH(test_only_the_owner_changes_mode_and_group),
        ON_BOTH(test_descriptor_outlives_the_right_to_open_it),
        ON_BOTH(test_sticky_directory_keeps_names_for_their_owners),
        ON_BOTH(test_setgid_directory_hands_down_its_group),
        ON_BOTH(test_chmod_from_outside_the_group_drops_setgid),
        ON_BOTH(test_users_change_of_content_clears_setuid_and_setgid),
        ON_BOTH(test_roots_change_of_content_keeps_setuid_and_setgid),
        ON_BOTH(test_members_change_keeps_setgid_without_execute),
        ON_BOTH(test_outsiders_change_clears_setgid_without_execute),
        ON_BOTH(test_change_of_content_removes_capabilities),
        ON_BOTH(test_chown_clears_setuid_of_files_only),
    };
    return RUN_TESTS(tests);
}
