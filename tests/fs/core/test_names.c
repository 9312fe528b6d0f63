/* Directories, links and orphans. */
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "fs/core/rows.h"
#include "table/system_tables.h"
#include "tests/fs/core/fs_rig.h"

static int make(struct fs_rig *t, struct fs_name name, struct fs_new what) {
    struct fs_attr attr;
    return fs_create(t->fs, name, &what, &attr);
}

static const struct fs_new a_file = {.mode = S_IFREG | 0644};

static void test_bad_and_reserved_names_are_refused(void **state) {
    struct fs_rig *const t = *state;
    char name[FS_MAX_NAME + 2] = "";
    memset(name, 0xff, FS_MAX_NAME + 1);
    assert_int_equal(make(t, IN_ROOT(name), a_file), -ENAMETOOLONG);
    assert_ok(make(t, IN_ROOT(name + 1), a_file));
    assert_int_equal(make(t, IN_ROOT("a/b"), a_file), -EINVAL);
    assert_int_equal(make(t, IN_ROOT(".."), a_file), -EINVAL);

    const uint64_t dir = fs_rig_mkdir(t, IN_ROOT("d"));
    static const char *const reserved[] = {".snapshots", ".versions", ".tables"};
    for (size_t i = 0; i < VV_COUNT(reserved); i++) {
        const struct fs_name below = {dir, reserved[i]};
        assert_int_equal(make(t, IN_ROOT(reserved[i]), a_file), -EPERM);
        assert_ok(make(t, below, a_file));
        assert_int_equal(fs_rename(t->fs, below, IN_ROOT(reserved[i]), FS_RENAME_REPLACE), -EPERM);
    }
}

static void test_symlink_keeps_the_longest_target(void **state) {
    struct fs_rig *const t = *state;
    char target[FS_MAX_TARGET + 2] = "";
    memset(target, 'x', FS_MAX_TARGET + 1);
    struct fs_new link = {.mode = S_IFLNK | 0777, .target = target};
    assert_int_equal(make(t, IN_ROOT("l"), link), -ENAMETOOLONG);
    link.target++;
    struct fs_attr attr;
    assert_ok(fs_create(t->fs, IN_ROOT("l"), &link, &attr));
    fs_rig_reopen(t);
    char got[FS_MAX_TARGET + 1];
    assert_ok(fs_readlink(t->fs, fs_live(attr.id), got));
    assert_string_equal(got, link.target);
    assert_int_equal(fs_readlink(t->fs, fs_live(FS_ROOT_ID), got), -EINVAL);
}

static void test_setgid_directory_passes_its_group_on(void **state) {
    struct fs_rig *const t = *state;
    struct fs_attr dir;
    assert_ok(fs_create(t->fs, IN_ROOT("d"), &(struct fs_new){S_IFDIR | 02775, .gid = 77}, &dir));
    const struct fs_attr child =
        fs_rig_attr(t, fs_live(fs_rig_mkdir(t, (struct fs_name){dir.id, "child"})));
    assert_int_equal(child.gid, 77);
    assert_int_equal(child.mode, S_IFDIR | 02755);
}

static void test_unlinked_file_works_until_it_is_closed_and_forgotten(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = fs_rig_create(t, IN_ROOT("f"), "named");
    const int64_t named = fs_rig_moment(t);
    assert_ok(fs_unlink(t->fs, IN_ROOT("f")));
    fs_forget(t->fs, id);
    assert_ok(fs_write(t->fs, id, 5, slice_of_string(" no more")));
    assert_ok(fs_sync(t->fs, id));
    assert_content(t, fs_live(id), slice_of_string("named no more"));
    struct fs_attr attr;
    assert_int_equal(fs_link(t->fs, id, IN_ROOT("again"), &attr), -ENOENT);

    fs_rig_close_file(t, id);
    assert_int_equal(fs_getattr(t->fs, fs_live(id), &attr), -ESTALE);
    assert_int_equal(fs_rig_count_cells(t, id, 0), 0);
    assert_content(t, (struct fs_ref){id, named}, slice_of_string("named"));
}

static void test_removed_directory_takes_no_names_and_goes_when_forgotten(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t dir = fs_rig_mkdir(t, IN_ROOT("d"));
    fs_forget(t->fs, dir); /* Too early to count. */
    assert_ok(fs_rmdir(t->fs, IN_ROOT("d")));
    assert_int_equal(fs_rig_attr(t, fs_live(dir)).nlink, 0);
    assert_int_equal(make(t, (struct fs_name){dir, "f"}, a_file), -ENOENT);
    fs_forget(t->fs, dir);
    assert_int_equal(make(t, (struct fs_name){dir, "f"}, a_file), -ESTALE);
}

static void test_crash_leaves_no_orphan_and_frees_no_id(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t orphan = fs_rig_create(t, IN_ROOT("f"), "text");
    assert_ok(fs_unlink(t->fs, IN_ROOT("f")));
    assert_ok(fs_sync(t->fs, orphan));
    const uint64_t lost = fs_rig_mkdir(t, IN_ROOT("unsynced"));
    fs_rig_cut_power(t);
    assert_int_equal(fs_rig_count_cells(t, orphan, 0), 0);
    assert_true(fs_rig_mkdir(t, IN_ROOT("d")) > lost);
}

static void test_rename_commits_the_writes_before_it(void **state) {
    struct fs_rig *const t = *state;
    fs_rig_close_file(t, fs_rig_create(t, IN_ROOT("f"), "old"));
    fs_rig_create(t, IN_ROOT("f.new"), "new");
    assert_ok(fs_rename(t->fs, IN_ROOT("f.new"), IN_ROOT("f"), FS_RENAME_REPLACE));
    fs_rig_kill(t);
    struct fs_attr attr;
    assert_ok(fs_lookup(t->fs, fs_live(FS_ROOT_ID), "f", &attr));
    assert_content(t, fs_live(attr.id), slice_of_string("new"));
}

enum {
    STAYING = 500
};

struct slow_listing {
    uint64_t cookie;
    bool found_one;
    unsigned seen[STAYING];
};

static bool take_one(void *context, const struct fs_entry *entry) {
    struct slow_listing *const l = context;
    l->cookie = entry->cookie;
    l->found_one = true;
    if (entry->name[0] == 's') l->seen[strtoul(entry->name + 1, NULL, 10)]++;
    return false;
}

static void test_listing_shows_each_name_once_while_others_come_and_go(void **state) {
    struct fs_rig *const t = *state;
    char name[32];
    for (int i = 0; i < STAYING; i++) {
        snprintf(name, sizeof name, "s%d", i);
        assert_ok(make(t, IN_ROOT(name), a_file));
    }
    struct slow_listing l = {.found_one = true};
    for (int i = 0; l.found_one; i++) {
        l.found_one = false;
        assert_ok(fs_list(t->fs, fs_live(FS_ROOT_ID), l.cookie, take_one, &l));
        snprintf(name, sizeof name, "passing%d", i % 50);
        if (make(t, IN_ROOT(name), a_file) < 0) assert_ok(fs_unlink(t->fs, IN_ROOT(name)));
    }
    for (int i = 0; i < STAYING; i++) assert_int_equal(l.seen[i], 1);
}

static char last_logged[1024];

static void keep_line(enum vv_log_level level, const char *line) {
    (void)level;
    snprintf(last_logged, sizeof last_logged, "%s", line);
}

static void test_failure_of_the_store_is_eio_and_a_line_with_the_path(void **state) {
    struct fs_rig *const t = *state;
    const struct fs_name name = {fs_rig_mkdir(t, IN_ROOT("d")), "f\033"};
    const uint64_t id = fs_rig_create(t, name, "");
    mem_env_halt(t->env);
    vv_log_to(keep_line);
    struct fs_attr attr = {.mode = 0600};
    const int rc = fs_setattr(t->fs, id, FS_SET_MODE, &attr, &attr);
    vv_log_to(NULL);
    assert_int_equal(rc, -EIO);
    assert_contains(last_logged, "/d/f\\x1b");
    assert_int_equal(fs_rig_attr(t, fs_live(id)).mode, S_IFREG | 0644);
    fs_rig_kill(t);
}

static void test_seed_outlasts_the_loss_of_one_header(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = fs_rig_mkdir(t, IN_ROOT("d"));
    struct rows_key row;
    const struct varve_erasure header = {
        fs_rows(t->fs)->table,
        {rows_id_key(&row, 0), FAMILY_META, slice_of_string("header")},
        false};
    assert_ok(system_tables_erase(t->db, &header, 1, &test_error));
    fs_rig_reopen(t);
    struct fs_attr attr;
    assert_ok(fs_lookup(t->fs, fs_live(FS_ROOT_ID), "d", &attr));
    assert_int_equal(attr.id, id);
}

static uint64_t make_tmpfile(struct fs_rig *t, const char *content) {
    struct fs_attr attr;
    const struct fs_new what = {.mode = S_IFREG, .open = true};
    assert_ok(fs_create_tmpfile(t->fs, FS_ROOT_ID, &what, &attr));
    assert_ok(fs_write(t->fs, attr.id, 0, slice_of_string(content)));
    return attr.id;
}

static size_t count_indexed_tmpfiles(struct fs_rig *t) {
    struct rows_key from;
    struct rows_key to;
    const struct varve_query query = rows_tmpfiles_query(&from, &to, FS_ROOT_ID);
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    size_t count = 0;
    assert_ok(varve_scan_open(fs_rows(t->fs)->table, &query, &scan, &test_error));
    while (varve_scan_next(scan, &cell, &test_error) > 0) count++;
    varve_scan_close(scan);
    return count;
}

static void test_tmpfile_goes_when_forgotten_or_after_a_crash_unless_linked(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t closed = make_tmpfile(t, "closed");
    const uint64_t open = make_tmpfile(t, "open");
    const uint64_t linked = make_tmpfile(t, "linked");
    struct fs_attr attr;
    fs_rig_close_file(t, closed);
    fs_rig_close_file(t, linked); /* overlayfs links it only afterwards. */
    assert_ok(fs_link(t->fs, linked, IN_ROOT("f"), &attr));
    /* Only the one with a name has been saved as a version. */
    assert_int_equal(fs_rig_count_cells(t, closed, FAMILY_BIT(FAMILY_META)), 1);
    assert_int_equal(fs_rig_count_cells(t, linked, FAMILY_BIT(FAMILY_META)), 2);
    fs_forget(t->fs, closed);
    fs_forget(t->fs, linked);
    assert_int_equal(fs_rig_count_cells(t, closed, 0), 0);
    assert_int_equal(count_indexed_tmpfiles(t), 1);
    assert_ok(fs_sync(t->fs, open));
    fs_rig_cut_power(t);
    assert_int_equal(count_indexed_tmpfiles(t), 0);
    assert_int_equal(fs_rig_count_cells(t, open, 0), 0);
    assert_content(t, fs_live(linked), slice_of_string("linked"));
    assert_int_equal(fs_rig_attr(t, fs_live(FS_ROOT_ID)).size, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_tmpfile_goes_when_forgotten_or_after_a_crash_unless_linked),
        FS_TEST(test_seed_outlasts_the_loss_of_one_header),
        FS_TEST(test_bad_and_reserved_names_are_refused),
        FS_TEST(test_symlink_keeps_the_longest_target),
        FS_TEST(test_setgid_directory_passes_its_group_on),
        FS_TEST(test_unlinked_file_works_until_it_is_closed_and_forgotten),
        FS_TEST(test_removed_directory_takes_no_names_and_goes_when_forgotten),
        FS_TEST(test_crash_leaves_no_orphan_and_frees_no_id),
        FS_TEST(test_rename_commits_the_writes_before_it),
        FS_TEST(test_listing_shows_each_name_once_while_others_come_and_go),
        FS_TEST(test_failure_of_the_store_is_eio_and_a_line_with_the_path),
    };
    return RUN_TESTS(tests);
}
