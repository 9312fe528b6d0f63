/* Directories without history, and reading the present while retention keeps nothing else. */
#include "base/thread.h"
#include "tests/fs/undo/undo_rig.h"

static int mark(struct fs_rig *t, const char *path, const char *value) {
    return fs_set_xattr(t->fs, rig_id(t, path), FS_HISTORY_NAME, slice_of_string(value), 0);
}

static size_t count_history(struct fs_rig *t) {
    const struct varve_query query = {.kind = VARVE_SCAN_HISTORY};
    struct varve_scan *scan = NULL;
    assert_ok(varve_scan_open(rows_of(t)->table, &query, &scan, &test_error));
    size_t count = 0;
    for (struct varve_cell cell; assert_ok(varve_scan_next(scan, &cell, &test_error));) count++;
    varve_scan_close(scan);
    return count;
}

static void test_what_is_below_lasts_but_adds_nothing_to_history(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir_without_history(t, "b");
    const size_t cells = count_history(t);
    rig_mkdir(t, "b/d");
    rig_save_bytes(t, "b/d/f", rig_noise(1, 100000));
    rig_set_xattr(t, "b/d/f", "user.k", "v");
    rig_link(t, "b/d/f", "b/g");
    rig_move(t, "b/d", "b/e");
    assert_int_equal(count_history(t), cells);
    rig_chmod(t, "b", 0700);
    const int64_t then = fs_rig_moment(t);
    rig_move(t, "b", "c");
    fs_rig_reopen(t);

    assert_paths(t, VARVE_PRESENT, "c c/e c/e/f c/g");
    assert_paths(t, then, "b");
    assert_int_equal(fs_rig_attr(t, (struct fs_ref){rig_id(t, "c"), then}).mode, S_IFDIR | 0700);
    const uint64_t id = rig_id(t, "c/g");
    assert_false(fs_keeps_history(id));
    assert_content(t, fs_live(id), rig_noise(1, 100000));
    struct fs_attr attr;
    assert_int_equal(fs_getattr(t->fs, (struct fs_ref){id, then}, &attr), -ESTALE);
    assert_int_equal(fs_rmdir(t->fs, IN_ROOT("c")), -ENOTEMPTY);
}

static void test_nothing_is_renamed_or_linked_across_the_boundary(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir_without_history(t, "b");
    rig_mkdir_without_history(t, "c");
    rig_save(t, "b/in", "in");
    rig_save(t, "out", "out");
    struct fs_attr attr;
    const struct fs_name in = rig_name(t, "b/in");
    assert_int_equal(fs_rename(t->fs, in, IN_ROOT("x"), FS_RENAME_REPLACE), -EXDEV);
    assert_int_equal(fs_rename(t->fs, IN_ROOT("out"), in, FS_RENAME_EXCHANGE), -EXDEV);
    assert_int_equal(fs_rename(t->fs, IN_ROOT("c"), rig_name(t, "b/c"), FS_RENAME_REPLACE), -EXDEV);
    assert_int_equal(fs_link(t->fs, rig_id(t, "b/in"), IN_ROOT("x"), &attr), -EXDEV);
    assert_int_equal(fs_link(t->fs, rig_id(t, "out"), rig_name(t, "b/x"), &attr), -EXDEV);
    rig_move(t, "b/in", "c/in");
    assert_paths(t, VARVE_PRESENT, "b c c/in out");
}

static void test_mark_comes_and_goes_only_on_an_empty_directory(void **state) {
    struct fs_rig *const t = *state;
    assert_int_equal(mark(t, "", "off"), -EPERM);
    rig_mkdir(t, "d");
    rig_save(t, "d/f", "kept");
    const int64_t before = fs_rig_moment(t);
    assert_int_equal(mark(t, "d", "off"), -ENOTEMPTY);
    assert_int_equal(mark(t, "d/f", "off"), -ENOTDIR);
    rig_remove(t, "d/f");
    assert_int_equal(mark(t, "d", "of"), -EINVAL);
    assert_ok(mark(t, "d", "off"));
    rig_save(t, "d/f", "not kept");
    assert_ok(mark(t, "d", "off"));
    assert_int_equal(fs_remove_xattr(t->fs, rig_id(t, "d"), FS_HISTORY_NAME), -ENOTEMPTY);
    rig_remove(t, "d/f");
    assert_ok(fs_remove_xattr(t->fs, rig_id(t, "d"), FS_HISTORY_NAME));
    rig_save(t, "d/g", "kept again");
    fs_rig_reopen(t);
    assert_paths(t, before, "d d/f");
    assert_paths(t, fs_rig_moment(t), "d d/g");
}

static void test_space_comes_back_despite_snapshots_and_crashes(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir_without_history(t, "b");
    rig_save_bytes(t, "b/overwritten", rig_noise(1, VV_MIB));
    rig_save_bytes(t, "b/orphan", rig_noise(2, VV_MIB));
    assert_ok(varve_snapshot_create(t->db, "s", VARVE_PRESENT, NULL, &test_error));
    rig_save(t, "b/overwritten", "small");
    assert_ok(fs_unlink(t->fs, rig_name(t, "b/orphan")));
    assert_true(rig_blob_bytes(t) >= 2 * VV_MIB);
    fs_rig_kill(t);
    assert_ok(varve_gc(t->db, NULL, &test_error));
    assert_true(rig_blob_bytes(t) < FS_PAGE_BYTES);
}

static void test_restore_leaves_it_alone(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir_without_history(t, "b");
    rig_mkdir_without_history(t, "gone");
    rig_save(t, "file", "was a file");
    const int64_t then = fs_rig_moment(t);
    rig_remove(t, "gone");
    rig_remove(t, "file");
    rig_mkdir(t, "new");
    rig_mkdir_without_history(t, "new/b");
    rig_mkdir_without_history(t, "file");
    rig_save(t, "b/f", "1");
    rig_save(t, "new/b/f", "2");
    rig_save(t, "file/f", "3");
    rig_restore(t, AS_IT_WAS("", then), "!file; !file; !new/b; +gone");
    assert_paths(t, VARVE_PRESENT, "b b/f file file/f gone new new/b new/b/f");
    rig_save(t, "gone/f", "4");
    assert_false(fs_keeps_history(rig_id(t, "gone/f")));
}

enum {
    CHURN_BYTES = 2 * FS_CHUNK_BYTES,
    CHURN_ROUNDS = 150,
};

struct churn {
    struct fs_rig *rig;
    uint64_t files[2];
    atomic_bool is_over;
    int result;
};

/* Each version of a file is one byte, repeated. */
static void *overwrite_and_collect(void *context) {
    struct churn *const c = context;
    static uint8_t bytes[CHURN_BYTES];
    vv_error err;
    for (size_t i = 0; c->result == 0 && i < CHURN_ROUNDS; i++) {
        memset(bytes, (int)i + 1, sizeof bytes);
        c->result = fs_write(c->rig->fs, c->files[i % 2], 0, slice_of(bytes, sizeof bytes));
        if (c->result == 0) c->result = fs_flush(c->rig->fs, c->files[i % 2]);
        if (c->result == 0) c->result = varve_gc(c->rig->db, NULL, &err);
    }
    c->is_over = true;
    return NULL;
}

static bool reads_one_version(struct fs *fs, uint64_t id) {
    static uint8_t bytes[CHURN_BYTES];
    return fs_read(fs, fs_live(id), 0, sizeof bytes, bytes) == sizeof bytes &&
           memcmp(bytes, bytes + 1, sizeof bytes - 1) == 0;
}

static void test_reads_and_copies_of_the_present_never_fail_under_collection(void **state) {
    struct fs_rig *const t = *state;
    rig_retain(t, "all:0");
    rig_mkdir_without_history(t, "b");
    const char *const paths[] = {"f", "b/f", "b/copy", "copy"};
    uint64_t ids[VV_COUNT(paths)];
    for (size_t i = 0; i < VV_COUNT(paths); i++) {
        ids[i] = fs_rig_create(t, rig_name(t, paths[i]), "");
        fs_rig_truncate(t, ids[i], CHURN_BYTES);
    }
    struct churn churn = {.rig = t, .files = {ids[0], ids[1]}};
    pthread_t thread;
    assert_ok(thread_start(&thread, "churn", overwrite_and_collect, &churn, &test_error));
    unsigned failures = 0;
    size_t turn = 0;
    do {
        const struct fs_copy copy = {
            .source = fs_live(ids[turn % 2]), .target = ids[2 + turn % 2], .len = CHURN_BYTES};
        failures += !reads_one_version(t->fs, copy.source.id);
        failures += fs_copy(t->fs, copy) != CHURN_BYTES || !reads_one_version(t->fs, copy.target);
        turn++;
    } while (!churn.is_over);
    pthread_join(thread, NULL);
    assert_int_equal(churn.result, 0);
    assert_int_equal(failures, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_what_is_below_lasts_but_adds_nothing_to_history),
        FS_TEST(test_nothing_is_renamed_or_linked_across_the_boundary),
        FS_TEST(test_mark_comes_and_goes_only_on_an_empty_directory),
        FS_TEST(test_space_comes_back_despite_snapshots_and_crashes),
        FS_TEST(test_restore_leaves_it_alone),
        FS_TEST(test_reads_and_copies_of_the_present_never_fail_under_collection),
    };
    return RUN_TESTS(tests);
}
