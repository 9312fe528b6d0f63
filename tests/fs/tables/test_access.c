/* Who may use which family. */
#include <fcntl.h>
#include <unistd.h>

#include "tests/fs/tables/tables_rig.h"
#include "tests/fuse/posix/users.h"

#define SHARED "allow_other,history_access=all"

static const struct varve_family families[] = {
    {.name = "team", .access = {true, OWNER, TEAM, 0640}},
    {.name = "public", .access = {true, OWNER, TEAM, 0604}},
    {.name = "unset"},
};

/* Each family has a cell in the row of its own name. */
static void enter_with_families(struct mount_rig *rig, const char *options) {
    if (geteuid() != 0) test_cannot_run("it takes root");
    struct varve *const db = open_store(rig);
    struct varve_table *t = NULL;
    const struct varve_schema schema = {"t", families, VV_COUNT(families), false};
    assert_ok(varve_table_create(db, &schema, &t, &test_error));
    (void)make_table(db, "private");
    for (uint32_t i = 0; i < VV_COUNT(families); i++)
        put_version(db, t, (struct varve_column){TEXT(families[i].name), i, TEXT("q")}, 1,
                    TEXT("text"));
    close_store(db);
    mounted_enter(rig, options);
    assert_sys(chmod(rig->folder.text, 0755));
}

/* Returns 0 or the errno. Root goes first, so that the kernel has all that it will cache. */
static int open_as(enum user user, const char *path, int flags) {
    assert_sys(close(assert_sys(open(path, O_RDONLY))));
    become(user);
    const int fd = open(path, flags);
    const int failure = fd < 0 ? errno : close(fd);
    become_root();
    return failure;
}

static struct path listed_to(enum user user, const char *dir) {
    become(user);
    const struct path names = names_joined(dir);
    become_root();
    return names;
}

static void test_tables_are_the_owners_alone_by_default(void **state) {
    enter_with_families(*state, "allow_other");
    assert_int_equal(open_as(OWNER, ".tables", O_RDONLY), EACCES);
    assert_int_equal(open_as(OWNER, ".tables/t/public/public/q", O_RDONLY), EACCES);
}

static void test_family_is_open_as_its_mode_says(void **state) {
    enter_with_families(*state, SHARED);
    const char *const team = ".tables/t/team/team/q";
    assert_int_equal(stat_of(team).st_mode, S_IFREG | 0640);
    assert_int_equal(open_as(OWNER, team, O_RDWR), 0);
    assert_int_equal(open_as(MEMBER, team, O_RDONLY), 0);
    assert_int_equal(open_as(MEMBER, team, O_WRONLY), EACCES);
    assert_int_equal(open_as(OUTSIDER, team, O_RDONLY), ENOENT);
    assert_int_equal(open_as(OUTSIDER, ".tables/varve.fs", O_RDONLY), EACCES);
    become(MEMBER);
    assert_errno(unlink(team), EACCES);
    assert_errno(mkdir(".tables/t/new", 0777), EACCES);
    become(OWNER);
    assert_sys(mkdir(".tables/t/new", 0777));
    assert_sys(mkdir(".tables/t/new/team", 0777));
    assert_errno(mkdir(".tables/t/new/unset", 0777), EACCES);
    put_text(".tables/t/new/team/q", "mine");
    become_root();
}

static void test_listings_leave_out_what_the_caller_may_not_read(void **state) {
    enter_with_families(*state, SHARED);
    assert_string_equal(listed_to(OUTSIDER, ".tables").text, "t");
    assert_string_equal(listed_to(OUTSIDER, ".tables/t").text, "public");
    assert_string_equal(listed_to(MEMBER, ".versions/.tables/t").text, "team");
    assert_string_equal(listed_to(OWNER, ".snapshots/now/.tables/t").text, "public team");
}

static void test_past_is_open_only_if_it_was_and_is(void **state) {
    enter_with_families(*state, SHARED);
    assert_sys(mkdir(".snapshots/s", 0777));

    struct varve *const db = open_store(*state);
    const struct varve_family swapped[] = {{.name = "team", .access = families[1].access},
                                           {.name = "public", .access = families[0].access}};
    assert_ok(varve_table_alter(find_table(db, "t"), swapped, VV_COUNT(swapped), &test_error));
    close_store(db);
    assert_int_equal(open_as(OUTSIDER, ".tables/t/team/team/q", O_RDONLY), 0);
    assert_int_equal(open_as(OUTSIDER, ".snapshots/s/.tables/t/team/team/q", O_RDONLY), EACCES);
    assert_int_equal(open_as(OUTSIDER, ".snapshots/s/.tables/t/public/public/q", O_RDONLY), EACCES);
    assert_int_equal(open_as(OWNER, ".snapshots/s/.tables/t/public/public/q", O_RDONLY), 0);
    assert_int_equal(open_as(OUTSIDER, ".versions/.tables/t/team/team/q/1", O_RDONLY), ENOENT);
    put_text(".tables/t/team/team/q", "open");
    assert_int_equal(open_as(OUTSIDER, ".versions/.tables/t/team/team/q/1", O_RDONLY), EACCES);
    become(OUTSIDER);
    assert_string_equal(contents_joined(".versions/.tables/t/team/team/q").text, "open");
    become_root();
}

static void alter_team(const struct mount_rig *rig, struct varve_family family) {
    struct varve *const db = open_store(rig);
    family.name = "team";
    assert_ok(varve_table_alter(find_table(db, "t"), &family, 1, &test_error));
    close_store(db);
}

static struct varve_table *clone_table(struct varve *db, const char *from, const char *name,
                                       int64_t as_of) {
    struct varve_table *clone = NULL;
    assert_ok(varve_table_clone(find_table(db, from), name, as_of, &clone, &test_error));
    return clone;
}

static void test_clone_is_closed_like_its_parent_until_it_has_settings_of_its_own(void **state) {
    enter_with_families(*state, SHARED);
    struct varve *const db = open_store(*state);
    const int64_t while_open = varve_now(db);
    (void)clone_table(db, "t", "early", VARVE_PRESENT);
    assert_int_equal(open_as(MEMBER, ".tables/early/team/team/q", O_RDONLY), 0);
    assert_int_equal(open_as(MEMBER, ".versions/.tables/early/team/team/q/1", O_RDONLY), 0);

    alter_team(*state, (struct varve_family){.access = {true, OWNER, TEAM, 0600}});
    struct varve_table *const late = clone_table(db, "t", "late", while_open);
    (void)clone_table(db, "late", "deep", VARVE_PRESENT);
    assert_ok(varve_table_drop(find_table(db, "t"), &test_error));
    assert_int_equal(open_as(MEMBER, ".tables/early/team/team/q", O_RDONLY), EACCES);
    assert_int_equal(open_as(MEMBER, ".tables/late/team/team/q", O_RDONLY), EACCES);
    assert_int_equal(open_as(MEMBER, ".tables/deep/team/team/q", O_RDONLY), EACCES);
    assert_int_equal(open_as(OWNER, ".tables/deep/team/team/q", O_RDWR), 0);
    assert_string_equal(listed_to(MEMBER, ".tables").text, "");

    const struct varve_family shared = {.name = "team", .access = {true, OWNER, TEAM, 0660}};
    assert_ok(varve_table_alter(late, &shared, 1, &test_error));
    close_store(db);
    assert_int_equal(open_as(MEMBER, ".tables/late/team/team/q", O_RDWR), 0);
    assert_int_equal(open_as(MEMBER, ".tables/early/team/team/q", O_RDONLY), EACCES);
}

static void test_open_file_serves_only_while_its_family_allows(void **state) {
    enter_with_families(*state, SHARED);
    const char *const team = ".tables/t/team/team/q";
    char bytes[16];
    become(MEMBER);
    const int reader = assert_sys(open(team, O_RDONLY));
    become(OWNER);
    const int writer = assert_sys(open(team, O_WRONLY));
    const int early_writer = assert_sys(open(team, O_WRONLY));
    become_root();

    alter_team(*state, (struct varve_family){.access = {true, OWNER, TEAM, 0660}});
    assert_int_equal(pread(reader, bytes, sizeof bytes, 0), strlen("text"));
    assert_int_equal(write(early_writer, "x", 1), 1);

    alter_team(*state, (struct varve_family){.is_dropped = true});
    alter_team(*state, (struct varve_family){.access = {true, 0, 0, 0600}});
    struct varve *const db = open_store(*state);
    put_cell(db, find_table(db, "t"), "team", "q", "secret");
    close_store(db);
    assert_errno(pread(reader, bytes, sizeof bytes, 0), EACCES);
    assert_int_equal(pread(reader, bytes, sizeof bytes, 1), 0);
    assert_errno(write(writer, "x", 1), EACCES);
    assert_errno(close(writer), EACCES);
    assert_errno(close(early_writer), EACCES);
    assert_sys(close(reader));
    assert_text(team, "secret");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNTED_TEST(test_tables_are_the_owners_alone_by_default),
        MOUNTED_TEST(test_family_is_open_as_its_mode_says),
        MOUNTED_TEST(test_listings_leave_out_what_the_caller_may_not_read),
        MOUNTED_TEST(test_past_is_open_only_if_it_was_and_is),
        MOUNTED_TEST(test_clone_is_closed_like_its_parent_until_it_has_settings_of_its_own),
        MOUNTED_TEST(test_open_file_serves_only_while_its_family_allows),
    };
    return RUN_TESTS(tests);
}
