/* A merge applies only what those who wrote the branch could do in the parent now. */
#include "tests/fs/merge/merge_rig.h"

enum { /* No user database has these. */
    ALICE = 61001,
    BOB = 61002,
};

static void give(struct fs_rig *t, const char *path, uint32_t uid, uint32_t mode) {
    struct fs_attr attr = {.uid = uid, .gid = uid};
    assert_ok(fs_setattr(t->fs, rig_id(t, path), FS_SET_UID | FS_SET_GID, &attr, &attr));
    rig_chmod(t, path, mode);
}

static void add_directory(struct fs_rig *t, const char *path, uint32_t uid, uint32_t mode) {
    rig_mkdir(t, path);
    give(t, path, uid, mode);
}

static void add_file(struct fs_rig *t, const char *path, uint32_t uid, uint32_t mode) {
    rig_save(t, path, "old\n");
    give(t, path, uid, mode);
}

static void act_as(uint32_t uid) {
    fs_rig_act_as(uid, "editor", 0);
}

static void test_rights_that_have_been_taken_away_stop_a_change(void **state) {
    struct fs_rig *const t = *state;
    act_as(0);
    give(t, "", 0, 0777);
    static const char *const dirs[] = {"closed", "hidden", "open", "sticky"};
    for (size_t i = 0; i < VV_COUNT(dirs); i++) add_directory(t, dirs[i], BOB, 0777);
    static const char *const files[] = {"closed/gone", "closed/saved", "closed/written",
                                        "hidden/f",    "open/locked",  "open/saved",
                                        "open/roots",  "sticky/f"};
    for (size_t i = 0; i < VV_COUNT(files); i++) add_file(t, files[i], BOB, 0666);
    add_file(t, "given", ALICE, 0644);
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);

    act_as(ALICE);
    rig_remove(&b, "closed/gone");
    rig_remove(&b, "sticky/f");
    static const char *const written[] = {"closed/new", "closed/written", "hidden/f",
                                          "open/locked"};
    for (size_t i = 0; i < VV_COUNT(written); i++) rig_save(&b, written[i], "new\n");
    add_directory(&b, "later", ALICE, 0755);
    rig_save(&b, "later/f", "new\n");
    rig_save_by_rename(&b, "closed/saved", "new\n");
    rig_save_by_rename(&b, "open/saved", "new\n");
    rig_chmod(&b, "given", 0666);

    act_as(0);
    rig_move(&b, "open/locked", "open/locked2"); /* The last change is not the only one. */
    rig_save(&b, "open/roots", "new\n");
    rig_chmod(t, "closed", 0755);
    rig_chmod(t, "hidden", 0700);
    rig_chmod(t, "sticky", 01777);
    rig_chmod(t, "open/locked", 0644);
    rig_chmod(t, "open/roots", 0600);
    add_directory(t, "later", BOB, 0755);
    give(t, "given", BOB, 0644);
    static const char denied[] =
        "closed/gone:denied; closed/new:denied; closed/saved:denied; given:denied; "
        "hidden/f:denied; later/f:denied; open/locked:denied; sticky/f:denied";
    rig_merge(&b, PARTLY, denied);
    assert_int_equal(rig_merge(&b, TAKING(""), denied).run, 0);
    static const char *const merged[] = {"closed/written", "open/saved", "open/roots"};
    for (size_t i = 0; i < VV_COUNT(merged); i++)
        assert_string_equal(rig_read(t, merged[i]), "new\n");

    rig_chmod(t, "closed", 0777);
    assert_int_equal(rig_merge(&b, PARTLY, NULL).conflicts, 5);
}

static void test_no_privileged_file_comes_of_a_users_change(void **state) {
    struct fs_rig *const t = *state;
    act_as(0);
    give(t, "", 0, 0777);
    static const char *const hers[] = {"marked", "own", "replaced", "taken"};
    for (size_t i = 0; i < VV_COUNT(hers); i++) add_file(t, hers[i], ALICE, 0755);
    add_file(t, "raised", 0, 0777);
    add_file(t, "withdrawn", 0, 04755);
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);

    act_as(ALICE);
    rig_chmod(&b, "marked", 04755);
    rig_chmod(&b, "own", 04755);
    rig_save(&b, "raised", "new\n");
    rig_link(&b, "raised", "raised2");
    rig_save_by_rename(&b, "replaced", "new\n");
    give(&b, "replaced", ALICE, 04755);
    rig_save_by_rename(&b, "taken", "new\n");
    give(&b, "taken", ALICE, 0755);
    rig_link(&b, "withdrawn", "kept");

    act_as(0);
    give(t, "marked", 0, 0755);
    give(t, "replaced", 0, 0755);
    give(t, "taken", 0, 0755);
    rig_chmod(t, "raised", 04777);
    rig_remove(t, "withdrawn");
    static const char denied[] =
        "kept:denied; marked:denied; raised2:denied; raised:denied; replaced:denied; taken:denied";
    rig_merge(&b, PARTLY, denied);
    assert_int_equal(fs_rig_attr(t, fs_live(rig_id(t, "own"))).mode & ALLPERMS, 04755);
    rig_retain(t, "all:0");
    assert_int_equal(rig_merge(&b, TAKING(""), denied).run, 0);
}

static void test_change_of_mode_is_not_hidden_by_a_write_in_the_same_commit(void **state) {
    struct fs_rig *const t = *state;
    act_as(0);
    add_file(t, "f", ALICE, 0666);
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    give(t, "f", BOB, 0666);
    act_as(ALICE);
    const uint64_t id = rig_id(&b, "f");
    assert_ok(fs_open_file(b.fs, id));
    assert_ok(fs_write(b.fs, id, 0, slice_of_string("new")));
    rig_chmod(&b, "f", 0777);
    fs_rig_close_file(&b, id);
    act_as(0);
    rig_merge(&b, WHOLLY, "f:denied");
}

static void test_user_gets_nothing_that_the_parent_has_closed_to_them(void **state) {
    struct fs_rig *const t = *state;
    act_as(0);
    give(t, "", 0, 0777);
    add_directory(t, "dir", BOB, 0755);
    static const char *const files[] = {"dir/linked", "saved", "unread"};
    for (size_t i = 0; i < VV_COUNT(files); i++) add_file(t, files[i], BOB, i == 2 ? 0600 : 0666);
    rig_save(t, "saved", "1\n2\n3\n4\n");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);

    act_as(ALICE);
    rig_link(&b, "dir/linked", "link");
    rig_save_by_rename(&b, "saved", "one\n2\n3\n4\n");
    give(&b, "saved", ALICE, 0666);
    rig_save_by_rename(&b, "unread", "new\n");

    act_as(BOB);
    rig_chmod(t, "dir", 0700);
    rig_save(t, "dir/linked", "secret\n");
    rig_chmod(t, "saved", 0600);
    rig_save(t, "saved", "1\n2\n3\n4\nsecret\n");
    act_as(0);
    rig_merge(&b, PARTLY, "link:denied; saved:denied");
    assert_string_equal(rig_read(t, "unread"), "new\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_rights_that_have_been_taken_away_stop_a_change),
        FS_TEST(test_no_privileged_file_comes_of_a_users_change),
        FS_TEST(test_change_of_mode_is_not_hidden_by_a_write_in_the_same_commit),
        FS_TEST(test_user_gets_nothing_that_the_parent_has_closed_to_them),
    };
    return RUN_TESTS(tests);
}
