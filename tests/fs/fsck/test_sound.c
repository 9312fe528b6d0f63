/* What the filesystem does by itself must never be taken for damage. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "fs/core/staged_copy.h"
#include "fs/undo/purge.h"
#include "fs/undo/restore.h"
#include "table/embedded.h"
#include "tests/fs/fsck/fsck_rig.h"

static uint64_t make_tree(struct fs_rig *t) {
    const uint64_t dir = fs_rig_mkdir(t, IN_ROOT("d"));
    const uint64_t sub = fs_rig_mkdir(t, (struct fs_name){dir, "sub"});
    const uint64_t file = rig_write_file(t, (struct fs_name){sub, "file"}, 1, 2 * FS_CHUNK_BYTES);
    struct fs_attr attr;
    assert_ok(fs_link(t->fs, file, IN_ROOT("twin"), &attr));
    assert_ok(fs_link(t->fs, file, (struct fs_name){dir, "triplet"}, &attr));
    assert_ok(fs_set_xattr(t->fs, file, "user.x", slice_of_string("y"), 0));
    return dir;
}

static void test_store_without_a_filesystem_is_clean(void **state) {
    struct varve *db = NULL;
    struct told told = {0};
    assert_ok(embedded_open(*state, &(struct varve_options){.mode = VARVE_CREATE_NEW},
                            EMBEDDED_INLINE, &db, &test_error));
    assert_ok(varve_close(db, &test_error));
    assert_closed_is(*state, &told, FSCK_CLEAN);
    told_free(&told);
}

static void test_repair_of_a_clean_store_writes_nothing(void **state) {
    struct fs_rig *const t = *state;
    struct told told = {0};
    make_tree(t);
    rig_close(t);
    const uint64_t syncs = mem_env_sync_count(t->env);
    assert_outcome(&told, fsck_run_repair(t->env, SLICE_EMPTY, NULL, told_anew(&told), &test_error),
                   FSCK_CLEAN);
    assert_int_equal(mem_env_sync_count(t->env), syncs);
    told_free(&told);
}

static void test_open_deleted_files_and_unfinished_restores_are_clean(void **state) {
    struct fs_rig *const t = *state;
    const struct fs_attr dir = fs_rig_attr(t, fs_live(make_tree(t)));
    const struct fs_attr file = fs_rig_attr(t, fs_live(rig_resolve(t, "/twin")));
    fs_rig_create(t, IN_ROOT("open"), "text");
    assert_ok(fs_unlink(t->fs, IN_ROOT("open")));
    struct staged_copy staged_copy = {.fs = t->fs, .as_of = fs_rig_moment(t)};
    struct fs_attr copies[3];
    assert_ok(staged_copy_add(&staged_copy, NULL, NULL, &dir, &copies[0], &test_error));
    assert_ok(staged_copy_add(&staged_copy, &copies[0], "dir", &dir, &copies[1], &test_error));
    assert_ok(staged_copy_add(&staged_copy, &copies[1], "file", &file, &copies[2], &test_error));
    assert_ok(staged_copy_commit(&staged_copy, &test_error));
    assert_open_is_clean(t);
    staged_copy_end(&staged_copy, false);
    assert_open_is_clean(t);
}

static void test_restored_and_purged_past_is_clean(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t dir = make_tree(t);
    const int64_t then = fs_rig_moment(t);
    assert_ok(restore_run(t->fs, &(struct restore_request){"d", then, .to = "copy"},
                          &(struct restore_result){0}, &test_error));
    assert_open_is_clean(t);
    /* The purged name is also one that another file has had. */
    assert_ok(fs_rename(t->fs, IN_ROOT("d"), IN_ROOT("e"), FS_RENAME_REPLACE));
    assert_ok(fs_unlink(t->fs, (struct fs_name){dir, "triplet"}));
    rig_write_file(t, (struct fs_name){dir, "triplet"}, 2, 10);
    const char *const paths[] = {"d/triplet", "e/sub", "copy", "twin"};
    for (size_t i = 0; i < VV_COUNT(paths); i++) {
        assert_ok(purge_run(t->fs, &(struct purge_request){.path = paths[i]},
                            &(struct purge_result){0}, &test_error));
        assert_open_is_clean(t);
    }
}

static void test_large_file_that_changes_after_its_restore_is_clean(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t dir = fs_rig_mkdir(t, IN_ROOT("d"));
    const uint64_t file = rig_write_file(t, (struct fs_name){dir, "file"}, 1, 1);
    for (uint64_t page = 0; page < 600; page += 2)
        rig_overwrite(t, file, page, page * FS_PAGE_BYTES, FS_PAGE_BYTES);
    assert_ok(restore_run(t->fs, &(struct restore_request){"d", fs_rig_moment(t), .to = "copy"},
                          &(struct restore_result){0}, &test_error));
    rig_overwrite(t, rig_resolve(t, "/copy/file"), 1, 0, 1);
    assert_open_is_clean(t);
}

static void test_thinned_past_is_clean(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t dir = make_tree(t);
    const uint64_t file = rig_resolve(t, "/twin");
    for (unsigned step = 0; step < 60; step++) {
        mem_env_pass_time(t->env, 17 * VV_NS_PER_MINUTE);
        rig_overwrite(t, file, step, step * 7919U % FS_CHUNK_BYTES, step % 5 ? 10 : FS_CHUNK_BYTES);
        if (step % 7 == 0) fs_rig_truncate(t, file, step * 1000U);
        const struct fs_name names[] = {{dir, "sub"}, IN_ROOT("sub")};
        assert_ok(fs_rename(t->fs, names[step % 2], names[!(step % 2)], FS_RENAME_REPLACE));
    }
    assert_open_is_clean(t);
    struct varve_policy policy;
    assert_ok(varve_policy_parse("all:1h+hourly:10h", &policy, &test_error));
    assert_ok(varve_retention_set(t->db, NULL, &policy, &test_error));
    assert_ok(varve_gc(t->db, NULL, &test_error));
    assert_open_is_clean(t);
}

struct writer {
    struct fs *fs;
    uint64_t dirs[2];
    atomic_int steps;
    atomic_bool must_stop;
    int failure;
};

static void *keep_writing(void *context) {
    struct writer *const w = context;
    for (; !w->must_stop && w->failure >= 0; w->steps++) {
        char text[16];
        snprintf(text, sizeof text, "%d", w->steps);
        const struct fs_name name = {w->dirs[w->steps % 2], text};
        struct fs_attr attr;
        w->failure = fs_create(w->fs, name, &(struct fs_new){.mode = S_IFREG}, &attr);
        if (w->failure == 0)
            w->failure =
                fs_rename(w->fs, name, (struct fs_name){name.dir, "last"}, FS_RENAME_REPLACE);
    }
    w->must_stop = true;
    return NULL;
}

static void test_check_beside_a_writer_is_clean(void **state) {
    struct fs_rig *const t = *state;
    struct writer w = {t->fs, .dirs = {make_tree(t), rig_mkdir_history_off(t, IN_ROOT("tmp"))}};
    struct told told = {0};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, keep_writing, &w), 0);
    int outcome = FSCK_CLEAN;
    while (outcome == FSCK_CLEAN && w.steps < 3000 && !w.must_stop)
        outcome = fsck_run_online(t->db, told_anew(&told), &test_error);
    w.must_stop = true;
    pthread_join(thread, NULL);
    assert_int_equal(w.failure, 0);
    assert_outcome(&told, outcome, FSCK_CLEAN);
    told_free(&told);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MEM_ENV_TEST(test_store_without_a_filesystem_is_clean),
        FS_TEST(test_repair_of_a_clean_store_writes_nothing),
        FS_TEST(test_open_deleted_files_and_unfinished_restores_are_clean),
        FS_TEST(test_restored_and_purged_past_is_clean),
        FS_TEST(test_large_file_that_changes_after_its_restore_is_clean),
        FS_TEST(test_thinned_past_is_clean),
        FS_TEST(test_check_beside_a_writer_is_clean),
    };
    return RUN_TESTS(tests);
}
