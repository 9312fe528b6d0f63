/* The mount beside the library and the command, which reach the same store through the daemon. */
#include <fcntl.h>
#include <unistd.h>

#include "tests/fs/tables/tables_rig.h"

#define CELL ".tables/t/r/f/q"

static void test_mount_sees_each_change_at_once(void **state) {
    enter_with_table(*state, NULL);
    struct varve *const db = open_store(*state);
    struct varve_table *const t = find_table(db, "t");
    assert_errno(access(CELL, F_OK), ENOENT);
    static const char *const values[] = {"one", "two", "much longer", "s"};
    for (size_t i = 0; i < VV_COUNT(values); i++) {
        put_cell(db, t, "r", "q", values[i]);
        assert_int_equal(stat_of(CELL).st_size, strlen(values[i]));
        assert_text(CELL, values[i]);
    }
    assert_ok(varve_table_truncate(t, &test_error));
    assert_errno(access(".tables/t/r", F_OK), ENOENT);
    assert_int_equal(count_names(".tables/t"), 0);

    assert_ok(varve_table_drop(t, &test_error));
    assert_errno(access(".tables/t", F_OK), ENOENT);
    put_cell(db, make_table(db, "t"), "r", "q", "anew");
    assert_text(CELL, "anew");
    close_store(db);
}

static void test_library_sees_a_write_above_any_version_once_closed(void **state) {
    enter_with_table(*state, NULL);
    struct varve *const db = open_store(*state);
    struct varve_table *const t = find_table(db, "t");
    const struct varve_column column = {TEXT("r"), F, TEXT("q")};
    put_version(db, t, column, INT64_MAX, TEXT("far ahead"));
    assert_prints("printf new > " CELL "; sed -i s/new/edited/ " CELL, "");
    struct varve_cell *cell = NULL;
    assert_int_equal(varve_get(t, &column, VARVE_PRESENT, &cell, &test_error), 1);
    assert_slice_equal(cell->value, TEXT("edited"));
    varve_cell_free(cell);
    close_store(db);
}

static void test_command_and_mount_agree(void **state) {
    mounted_enter(*state, NULL);
    VARVE_OK("table", "create", ".", "t", "f");
    assert_prints("mkdir -p .tables/t/r/f; echo 41 > " CELL, "");
    VARVE_OK("table", "incr", ".", "t", "r", "f:q");
    assert_text(CELL, "42");
    VARVE_OK("table", "delete", ".", "t", "r");
    assert_errno(access(".tables/t/r", F_OK), ENOENT);
}

static void test_reader_stays_with_one_value_until_it_starts_again(void **state) {
    enter_with_table(*state, NULL);
    struct varve *const db = open_store(*state);
    struct varve_table *const t = find_table(db, "t");
    put_cell(db, t, "r", "q", "aaaa");
    const int fd = assert_sys(open(CELL, O_RDONLY | O_CLOEXEC));
    char text[8] = "";
    assert_int_equal(read(fd, text, 2), 2);
    put_cell(db, t, "r", "q", "bbbbbb");
    thin_everything(*state);
    assert_int_equal(read(fd, text + 2, 5), 2);
    assert_string_equal(text, "aaaa");
    assert_int_equal(pread(fd, text, 7, 0), 6);
    assert_string_equal(text, "bbbbbb");
    assert_sys(close(fd));
    close_store(db);
}

static void test_failed_put_reaches_close(void **state) {
    enter_with_table(*state, NULL);
    struct varve *const db = open_store(*state);
    assert_prints("mkdir -p .tables/t/r/{f,many}", "");
    const int written = assert_sys(open(CELL, O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
    const int blank = assert_sys(open(CELL "2", O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
    const int other = assert_sys(open(".tables/t/r/many/q", O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
    assert_sys(write(written, "x", 1));
    assert_sys(write(other, "x", 1));
    const struct varve_family dropped = {.name = "many", .is_dropped = true};
    assert_ok(varve_table_alter(find_table(db, "t"), &dropped, 1, &test_error));
    assert_errno(close(other), ESTALE);
    assert_ok(varve_table_drop(find_table(db, "t"), &test_error));
    assert_errno(close(written), ESTALE);
    assert_errno(close(blank), ESTALE);
    close_store(db);
}

static void test_expired_cell_is_gone_without_a_commit(void **state) {
    enter_with_table(*state, NULL);
    struct varve *const db = open_store(*state);
    struct varve_table *const t = find_table(db, "t");
    const struct varve_family brief = {.name = "f", .ttl_ns = VV_NS_PER_MS};
    assert_ok(varve_table_alter(t, &brief, 1, &test_error));
    put_cell(db, t, "r", "q", "brief");
    usleep(2000);
    assert_int_equal(count_names(".tables/t"), 0);
    assert_errno(access(CELL, F_OK), ENOENT);
    close_store(db);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNTED_TEST(test_mount_sees_each_change_at_once),
        MOUNTED_TEST(test_library_sees_a_write_above_any_version_once_closed),
        MOUNTED_TEST(test_command_and_mount_agree),
        MOUNTED_TEST(test_reader_stays_with_one_value_until_it_starts_again),
        MOUNTED_TEST(test_failed_put_reaches_close),
        MOUNTED_TEST(test_expired_cell_is_gone_without_a_commit),
    };
    return RUN_TESTS(tests);
}
