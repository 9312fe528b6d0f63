/* Tables in .snapshots and .versions. */
#include <fcntl.h>
#include <unistd.h>

#include "tests/fs/tables/tables_rig.h"

static void snapshot(struct varve *db, const char *name) {
    assert_ok(varve_snapshot_create(db, name, VARVE_PRESENT, NULL, &test_error));
}

static void test_view_has_the_tables_and_families_of_its_time(void **state) {
    enter_with_table(*state, NULL);

    struct varve *const db = open_store(*state);
    struct varve_table *const t = find_table(db, "t");
    struct varve_table *const gone = make_table(db, "gone");
    put_cell(db, t, "r", "q", "then");
    put_cell(db, gone, "r", "q", "dropped");
    snapshot(db, "s");
    assert_ok(varve_table_drop(gone, &test_error));
    const struct varve_family dropped = {.name = "f", .is_dropped = true};
    assert_ok(varve_table_alter(t, &dropped, 1, &test_error));
    put_cell(db, make_table(db, "later"), "r", "q", "new");
    close_store(db);
    assert_prints("ls .tables .tables/t | xargs; cd .snapshots/s; ls -A; cd .tables; ls | xargs\n"
                  "grep -r . gone t t/.prefix/r",
                  ".tables: later t varve.fs .tables/t:\ngone t varve.fs\n"
                  "gone/r/f/q:dropped\nt/r/f/q:then\nt/.prefix/r/r/f/q:then\n");
    const int refusal = geteuid() == 0 ? EROFS : EACCES;
    assert_errno(open(".snapshots/s/.tables/t/r/f/q", O_WRONLY), refusal);
    assert_errno(unlink(".snapshots/s/.tables/t/r/f/q"), refusal);
    assert_errno(mkdir(".snapshots/s/.tables/t/new", 0777), refusal);
}

static void test_versions_hold_every_put_also_of_deleted_cells(void **state) {
    struct varve *const db = open_store(*state);
    struct varve_table *const t = make_table(db, "t");
    const struct varve_column column = {TEXT("r"), MANY, SLICE_EMPTY};
    put_version(db, t, column, 5, TEXT("five"));
    put_version(db, t, column, -3, TEXT("minus"));
    put_version(db, t, column, 5, TEXT("again"));
    for (int i = 0; i < 1000; i++)
        put_version(db, t, (struct varve_column){TEXT("s"), F, TEXT("q")}, i / 300, TEXT("x"));
    close_store(db);
    mounted_enter(*state, NULL);
    assert_prints("echo -n auto > .tables/t/r/many/%; rm -r .tables/t/r; cd .versions/.tables/t\n"
                  "ls; ls s/f/q | uniq | wc -l; cd r/many/%; ls | cut -c 30-; cat 5; test ! -e 4",
                  "r\ns\n1000\nZ_v5\nZ_v-3\nZ_v5\nZ\nagain");
    assert_string_equal(contents_joined(".versions/.tables/t/r/many/%").text,
                        "five minus again auto");
    assert_errno(open(".versions/.tables/t/r/many/%/5", O_WRONLY), geteuid() ? EACCES : EROFS);
}

static void test_table_that_thinned_a_time_leads_to_an_earlier_one(void **state) {
    struct mount_rig *const rig = *state;
    enter_with_table(rig, NULL);
    assert_prints("mkdir -p .tables/t/r/f; printf kept > .tables/t/r/f/q; mkdir .snapshots/s\n"
                  "printf held > .tables/t/r/f/q",
                  "");
    const struct path cell = path_join(view_of_present().text, ".tables/t/r/f/q");
    const int fd = assert_sys(open(cell.text, O_RDONLY | O_CLOEXEC));
    put_text(".tables/t/r/f/q", "thinned");
    const struct path thinned = path_join(view_of_present().text, ".tables/t");
    put_text(".tables/t/r/f/q", "present");
    assert_text(path_join(thinned.text, "r/f/q").text, "thinned");

    VARVE_OK("retain", rig->mount.text, "all:0", "--table", "t", "--yes");
    VARVE_OK("gc", rig->mount.text);
    char text[8] = "";
    assert_sys(read(fd, text, sizeof text - 1));
    assert_string_equal(text, "held");
    assert_true(S_ISLNK(stat_of(thinned.text).st_mode));
    assert_text(path_join(thinned.text, "r/f/q").text, "held");
    assert_text(".snapshots/s/.tables/t/r/f/q", "kept");
    assert_sys(close(fd));
}

static void test_table_can_keep_more_than_the_store(void **state) {
    struct mount_rig *const rig = *state;
    enter_with_table(rig, NULL);
    VARVE_OK("retain", rig->mount.text, "all:forever", "--table", "t");
    assert_prints(
        "mkdir -p .tables/t/r/f; printf then > .tables/t/r/f/q; readlink .snapshots/now > ../time\n"
        "printf now > .tables/t/r/f/q; touch file",
        "");
    thin_everything(rig);
    assert_prints(
        "t=$(< ../time); test ! -e .snapshots/$t; cd .tables/t/.at; test ! -e 2200-01-01\n"
        "cat $t/r/f/q $t/.prefix/r/r/f/q",
        "thenthen");
    assert_refuses("rm .tables/t/.at/$(< ../time)/r/f/q", geteuid() ? "denied" : "Read-only");
    assert_prints(
        "mkdir .snapshots/s; readlink .snapshots/now > ../time; echo later > .tables/t/r/f/q", "");
    VARVE_OK("retain", rig->mount.text, "all:0", "--table", "t", "--yes");
    VARVE_OK("gc", rig->mount.text);
    assert_prints("at=.tables/t/.at/$(< ../time); test -L $at; cat $at/r/f/q", "now");
}

static void test_purge_reaches_an_open_cell_of_the_filesystem(void **state) {
    enter_with_table(*state, NULL);
    put_text("secret", "hidden");
    struct command_result found = {0};
    assert_int_equal(command_run(&found, ARGV("grep", "-rlZ", "hidden", ".tables/varve.fs")), 0);
    const int fd = assert_sys(open(found.out, O_RDONLY | O_CLOEXEC));
    command_result_free(&found);
    char text[8];
    assert_int_equal(read(fd, text, 1), 1);
    VARVE_OK("purge", "secret", "--yes");
    assert_errno(read(fd, text, sizeof text), ESTALE);
    assert_sys(close(fd));
}

static void test_open_cell_or_listing_holds_a_relative_name(void **state) {
    enter_with_table(*state, NULL);
    assert_prints("mkdir -p .tables/t/r/f; printf then > .tables/t/r/f/q", "");
    static const char *const paths[] = {".snapshots/now/.tables/t/r/f/q",
                                        ".snapshots/now/.tables/t"};
    for (size_t i = 0; i < VV_COUNT(paths); i++) {
        const int fd = assert_sys(open(paths[i], O_RDONLY | O_CLOEXEC));
        assert_prints("printf later > .tables/t/r/f/q", "");
        usleep(1200 * 1000);
        assert_text(paths[0], "then");
        assert_sys(close(fd));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNTED_TEST(test_view_has_the_tables_and_families_of_its_time),
        MOUNTED_TEST(test_versions_hold_every_put_also_of_deleted_cells),
        MOUNTED_TEST(test_table_that_thinned_a_time_leads_to_an_earlier_one),
        MOUNTED_TEST(test_table_can_keep_more_than_the_store),
        MOUNTED_TEST(test_purge_reaches_an_open_cell_of_the_filesystem),
        MOUNTED_TEST(test_open_cell_or_listing_holds_a_relative_name),
    };
    return RUN_TESTS(tests);
}
