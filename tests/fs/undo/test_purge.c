#include <unistd.h>

#include "base/thread.h"
#include "fs/core/staged_copy.h"
#include "table/embedded.h"
#include "table/fsck.h"
#include "table/system_tables.h"
#include "tests/fs/undo/undo_rig.h"

#define SECRET "hunter2-is-the-password"
#define NAME "leaked-credentials"

static vv_slice secret(size_t len) {
    return rig_noise(42, len);
}

static bool is_stored(struct fs_rig *t, vv_slice bytes) {
    return mem_env_search(t->env, bytes) != NULL;
}

static void assert_gone(struct fs_rig *t) {
    assert_false(is_stored(t, secret(32)));
    assert_false(is_stored(t, slice_of_string(SECRET)));
    assert_false(is_stored(t, slice_of_string(NAME)));
}

/* Makes the tables without compression before the filesystem can, so that a search finds names. */
static int setup(void **state) {
    struct fs_rig *const t = *state = test_alloc(sizeof *t);
    struct fs_rig *model = NULL;
    fs_rig_setup((void **)&model);
    t->env = mem_env_new(1);
    const struct varve_options options = {.mode = VARVE_CREATE_NEW,
                                          .compress_level = VARVE_NO_COMPRESSION};
    assert_ok(embedded_open(t->env, &options, EMBEDDED_INLINE, &t->db, &test_error));
    struct varve_table *const tables[] = {rows_of(model)->table, rows_of(model)->scratch};
    for (size_t i = 0; i < VV_COUNT(tables); i++) {
        struct varve_schema schema = *varve_table_schema(tables[i]);
        struct varve_family families[FAMILY_DATA + 1];
        for (size_t j = 0; j < VV_COUNT(families); j++) {
            families[j] = schema.families[j];
            families[j].uncompressed = true;
        }
        schema.families = families;
        struct varve_table *table = NULL;
        assert_ok(system_tables_ensure(t->db, &schema, &table, &test_error));
    }
    assert_ok(fs_open(t->db, &t->fs, &test_error));
    return fs_rig_teardown((void **)&model);
}

static void save_by_rename(struct fs_rig *t, const char *path, vv_slice content) {
    rig_save_bytes(t, "tmp", content);
    rig_move(t, "tmp", path);
}

static void test_every_version_and_inode_goes_from_every_file_of_the_store(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "other", "stays");
    rig_save_bytes(t, NAME, secret(100000));
    rig_set_xattr(t, NAME, "user.note", SECRET);
    assert_ok(varve_snapshot_create(t->db, "kept", VARVE_PRESENT, NULL, &test_error));
    const int64_t first = fs_rig_moment(t);
    assert_ok(varve_flush(t->db, &test_error));
    rig_move(t, NAME, NAME "~");
    rig_save(t, NAME, SECRET);
    const int64_t second = fs_rig_moment(t);
    rig_remove(t, NAME "~");
    save_by_rename(t, NAME, slice_of_string("harmless"));
    assert_ok(varve_flush(t->db, &test_error));
    assert_true(is_stored(t, secret(32)) && is_stored(t, slice_of_string(SECRET)) &&
                is_stored(t, slice_of_string(NAME)));

    assert_int_equal(rig_purge(t, NAME, "").inodes, 3);
    assert_gone(t);
    fs_rig_cut_power(t);
    assert_paths(t, VARVE_PRESENT, "other");
    assert_paths(t, first, "other");
    assert_paths(t, second, "other");
    assert_content(t, (struct fs_ref){rig_id(t, "other"), first}, slice_of_string("stays"));
}

static void test_trees_that_were_deleted_long_ago_go(void **state) {
    struct fs_rig *const t = *state;
    int64_t times[2];
    rig_mkdir(t, "up");
    for (size_t i = 0; i < VV_COUNT(times); i++) {
        rig_mkdir(t, "up/d");
        rig_mkdir(t, "up/d/" NAME);
        rig_save(t, "up/d/" NAME "/f", SECRET);
        struct fs_attr attr;
        const struct fs_new link = {.mode = S_IFLNK, .target = SECRET};
        assert_ok(fs_create(t->fs, rig_name(t, "up/d/link"), &link, &attr));
        times[i] = fs_rig_moment(t);
        rig_remove(t, "up/d");
    }
    rig_remove(t, "up");
    assert_int_equal(rig_purge(t, "up/d", "").inodes, 8);
    assert_gone(t);
    for (size_t i = 0; i < VV_COUNT(times); i++) assert_paths(t, times[i], "up");
    assert_int_equal(rig_purge(t, "up/d", "").inodes, 0);
}

static void test_what_retention_has_only_hidden_goes(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, NAME, SECRET);
    const uint64_t id = rig_id(t, NAME);
    assert_ok(fs_unlink(t->fs, IN_ROOT(NAME)));
    assert_ok(varve_snapshot_create(t->db, "nameless", VARVE_PRESENT, NULL, &test_error));
    fs_forget(t->fs, id);
    rig_retain(t, "all:0");
    assert_true(is_stored(t, slice_of_string(SECRET)));
    rig_purge(t, NAME, "");
    assert_gone(t);
}

static void test_copies_of_a_restore_that_could_not_clean_up_go(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, NAME, SECRET);
    const struct fs_attr original = fs_rig_attr(t, fs_live(rig_id(t, NAME)));
    struct staged_copy staged_copy = {.fs = t->fs, .as_of = fs_rig_moment(t)};
    struct fs_attr copy;
    assert_ok(staged_copy_add(&staged_copy, NULL, NULL, &original, &copy, &test_error));
    assert_ok(staged_copy_commit(&staged_copy, &test_error));
    staged_copy_end(&staged_copy, true);
    const uint64_t unrelated = fs_rig_create(t, IN_ROOT("temporary"), "in use");
    assert_ok(fs_unlink(t->fs, IN_ROOT("temporary")));
    rig_purge(t, NAME, "");
    assert_gone(t);
    assert_content(t, fs_live(unrelated), slice_of_string("in use"));
}

static void test_other_files_that_had_one_of_its_names_keep_their_past(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "tmp", "before");
    const int64_t before = fs_rig_moment(t);
    rig_move(t, "tmp", "a");
    rig_save(t, "tmp", SECRET);
    const int64_t during = fs_rig_moment(t);
    rig_move(t, "tmp", NAME);
    rig_save(t, "tmp", "after");
    rig_purge(t, NAME, "was tmp");
    assert_gone(t);
    assert_paths(t, before, "tmp");
    assert_paths(t, during, "a");
    assert_paths(t, VARVE_PRESENT, "a tmp");
    struct fs_attr attr;
    assert_int_equal(fs_lookup(t->fs, (struct fs_ref){FS_ROOT_ID, during}, "tmp", &attr), -ENOENT);
    rig_restore(t, AS_IT_WAS("", during), "-tmp");
}

static void test_file_that_lives_on_elsewhere_stays_and_is_reported(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "d");
    rig_save(t, "d/" NAME, SECRET);
    rig_link(t, "d/" NAME, "linked");
    rig_mkdir(t, "d/sub");
    rig_save(t, "d/sub/f", "moves with its directory");
    const int64_t then = fs_rig_moment(t);
    rig_move(t, "d/sub", "moved");
    const int64_t later = fs_rig_moment(t);
    rig_purge(t, "d", "file linked; file moved");
    assert_false(is_stored(t, slice_of_string(NAME)));
    assert_paths(t, then, "linked");
    assert_paths(t, later, "linked moved moved/f");
    assert_content(t, fs_live(rig_id(t, "linked")), slice_of_string(SECRET));
    rig_purge(t, "linked", "");
    assert_gone(t);
}

static void test_what_was_deleted_after_it_moved_out_stays_and_is_reported(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "dl");
    rig_mkdir(t, "dl/proj");
    rig_save(t, "dl/proj/a", "a");
    rig_save(t, "dl/thesis", "draft");
    rig_save(t, "dl/" NAME, SECRET);
    rig_move(t, "dl/thesis", "thesis");
    rig_move(t, "dl/proj", "proj");
    const int64_t then = fs_rig_moment(t);
    save_by_rename(t, "thesis", slice_of_string("final"));
    rig_remove(t, "proj/a");
    rig_purge(t, "dl", "file proj; old file proj/a; old file thesis");
    assert_gone(t);
    assert_paths(t, then, "proj proj/a thesis");
}

static void test_backup_that_outlasts_a_save_stays_and_is_reported(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "f", SECRET);
    rig_move(t, "f", "f~");
    mem_env_pass_time(t->env, 3600 * VV_NS_PER_S);
    rig_remove(t, "f~");
    rig_purge(t, "f", "old file f~");
    rig_purge(t, "f~", "");
    assert_gone(t);
}

static void test_former_paths_that_keep_other_versions_are_reported(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "d");
    rig_save(t, "d/cfg", SECRET);
    save_by_rename(t, "d/cfg", slice_of_string(SECRET " and more"));
    rig_move(t, "d", "e");
    rig_move(t, "e/cfg", "e/cfg2");
    rig_purge(t, "e/cfg2", "was d/cfg");
    rig_purge(t, "d/cfg", "");
    assert_gone(t);
}

static void test_dry_run_lists_what_would_go_and_stay_and_changes_nothing(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "d");
    rig_mkdir_without_history(t, "d/cache");
    rig_save(t, "d/cache/o", "object");
    rig_save(t, "d/old", "deleted");
    rig_remove(t, "d/old");
    save_by_rename(t, "d/f", slice_of_string(SECRET));
    rig_save(t, "copy", SECRET);
    rig_save(t, "d/g", "linked");
    rig_link(t, "d/g", "g");
    fs_rig_moment(t);
    const int64_t then = varve_last_commit(t->db);
    rig_preview_purge(t, "d",
                      "-d; -d/cache; -d/cache/o; -d/f; -d/g; -d/old; -tmp; copy copy; file g");
    assert_int_equal(varve_last_commit(t->db), then);
    rig_purge(t, "d", "copy copy; file g");
}

static void test_what_a_directory_held_under_earlier_names_goes(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "inbox");
    rig_save(t, "inbox/" NAME, SECRET);
    const int64_t first = fs_rig_moment(t);
    rig_remove(t, "inbox/" NAME);
    rig_mkdir(t, "draft");
    rig_move(t, "inbox", "draft/sub");
    rig_save(t, "draft/thesis", "moves out");
    const int64_t second = fs_rig_moment(t);
    rig_remove(t, "draft/sub");
    rig_move(t, "draft/thesis", "thesis");
    rig_move(t, "draft", "client");
    rig_preview_purge(t, "client",
                      "-client; -draft; -draft/sub; -draft/thesis; -inbox; -inbox/" NAME
                      "; file thesis");
    rig_purge(t, "client", "file thesis");
    assert_gone(t);
    assert_paths(t, first, "");
    assert_paths(t, second, "");
    assert_content(t, fs_live(rig_id(t, "thesis")), slice_of_string("moves out"));
}

static void test_path_reaches_back_through_renames_of_its_ancestors(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "a");
    rig_mkdir(t, "a/b");
    rig_save(t, "a/b/" NAME, SECRET);
    rig_save(t, "a/b/other", "deleted too, and stays");
    const int64_t then = fs_rig_moment(t);
    rig_remove(t, "a/b/" NAME);
    rig_remove(t, "a/b/other");
    rig_move(t, "a/b", "a/c");
    rig_move(t, "a", "z");
    assert_int_equal(rig_purge(t, "z/c/" NAME, "").inodes, 1);
    assert_gone(t);
    assert_paths(t, then, "a a/b a/b/other");
}

static void test_directory_that_only_passed_through_keeps_its_earlier_past(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "trash");
    rig_mkdir(t, "work");
    rig_mkdir(t, "work/sub");
    rig_save(t, "work/sub/early", "never in the trash");
    const int64_t then = fs_rig_moment(t);
    rig_remove(t, "work/sub/early");
    rig_move(t, "work", "trash/work");
    rig_move(t, "trash/work", "work");
    assert_int_equal(rig_purge(t, "trash/work/sub/early", "").inodes, 0);
    rig_purge(t, "trash", "file work");
    assert_paths(t, then, "work work/sub work/sub/early");
}

static void test_earlier_directory_at_a_former_path_is_reported(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "draft");
    rig_save(t, "draft/" NAME, SECRET);
    rig_remove(t, "draft");
    rig_mkdir(t, "draft");
    rig_move(t, "draft", "second");
    rig_move(t, "second", "client");
    rig_mkdir(t, "second"); /* It came later, and has nothing to do with it. */
    rig_purge(t, "client", "was draft");
    rig_purge(t, "draft", "");
    assert_gone(t);
}

static void test_deleted_file_that_is_open_and_has_no_path_is_counted(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir_without_history(t, "cache");
    const char *const paths[] = {NAME, "cache/" NAME};
    for (size_t i = 0; i < VV_COUNT(paths); i++) {
        const uint64_t id = fs_rig_create(t, rig_name(t, paths[i]), SECRET);
        assert_ok(fs_unlink(t->fs, rig_name(t, paths[i])));
        rig_retain(t, "all:0");
        assert_int_equal(rig_purge(t, paths[i], "").open_deleted, 1);
        fs_release(t->fs, id);
        fs_forget(t->fs, id);
        assert_int_equal(rig_purge(t, paths[i], "").open_deleted, 0);
        assert_gone(t);
    }
}

static void test_name_that_bounds_a_recorded_loss_is_counted(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, NAME, SECRET);
    rig_save(t, "other", "text");
    rig_save(t, "linked", "words");
    struct rows_key key;
    struct rows_key keys[2];
    struct buf blocks = {0};
    const struct varve_column link =
        rows_link_column(&keys[0], &keys[1], rig_id(t, "linked"), IN_ROOT("linked"));
    lost_blocks_put(&blocks, &(struct lost_block){.last = {link.row, true, link.qualifier}}, false);
    const vv_slice row = rows_entry_key(rows_of(t), &key, IN_ROOT(NAME));
    const struct loss loss = {.table = fsck_table_id(rows_of(t)->table),
                              .first_row = row,
                              .last_row = row,
                              .from = 1,
                              .until = 2,
                              .blocks = buf_slice(&blocks)};
    struct loss_records losses = {0};
    assert_ok(loss_records_add(&losses, &loss, &test_error));
    assert_ok(fsck_save_losses(t->db, &losses, &test_error));
    loss_records_free(&losses);
    buf_free(&blocks);
    fs_rig_reopen(t);
    assert_int_equal(rig_purge(t, "other", "").names_in_losses, 0);
    assert_int_equal(rig_purge(t, NAME, "").names_in_losses, 1);
    assert_int_equal(rig_purge(t, "linked", NULL).names_in_losses, 1);
}

static void test_copies_are_reported_whether_present_or_past(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir_without_history(t, "cache");
    const char *const paths[] = {NAME, "copy", "deleted", "edited", "cache/copy"};
    for (size_t i = 0; i < VV_COUNT(paths); i++) rig_save_bytes(t, paths[i], secret(100000));
    rig_save(t, NAME, SECRET);
    rig_save(t, "small", SECRET);
    rig_save(t, "unrelated", "text");
    save_by_rename(t, "deleted", secret(100000));
    rig_remove(t, "deleted");
    rig_save(t, "edited", "clean");
    rig_purge(t, NAME, "copy cache/copy; copy copy; copy small; old copy deleted; old copy edited");
    assert_content(t, fs_live(rig_id(t, "copy")), secret(100000));
    rig_purge(t, "cache/copy", "copy copy; old copy deleted; old copy edited");
    rig_purge(t, "", "");
    assert_gone(t);
}

static void test_open_file_cannot_write_it_back(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir_without_history(t, "cache");
    const char *const paths[] = {NAME, "cache/" NAME};
    for (size_t i = 0; i < VV_COUNT(paths); i++) {
        const uint64_t id = fs_rig_create(t, rig_name(t, paths[i]), SECRET);
        if (i == 0) assert_ok(fs_unlink(t->fs, IN_ROOT(NAME)));
        assert_ok(fs_write(t->fs, id, 100, secret(1000)));
        rig_purge(t, paths[i], "");
        char byte;
        assert_int_equal(fs_read(t->fs, fs_live(id), 0, 1, &byte), -ESTALE);
        assert_int_equal(fs_write(t->fs, id, 0, secret(1000)), -ESTALE);
        assert_int_equal(fs_flush(t->fs, id), -ESTALE);
        fs_release(t->fs, id);
        fs_rig_reopen(t);
        assert_gone(t);
    }
}

struct intruder {
    struct fs *fs;
    pthread_t thread;
    int result;
};

static void *create_the_name(void *context) {
    struct intruder *const in = context;
    struct fs_attr attr;
    in->result = fs_create(in->fs, IN_ROOT(NAME), &(struct fs_new){.mode = S_IFREG}, &attr);
    return NULL;
}

static void intrude(void *context) {
    struct intruder *const in = context;
    assert_true(directory_is_name_blocked(in->fs, IN_ROOT(NAME)));
    assert_false(directory_is_name_blocked(in->fs, IN_ROOT("other")));
    assert_ok(thread_start(&in->thread, "intruder", create_the_name, in, &test_error));
    usleep(20000);
}

static void test_file_made_at_the_path_during_the_erasure_is_whole(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, NAME, SECRET);
    struct intruder in = {.fs = t->fs, .result = 1};
    mem_env_once_durable(t->env, ".log", intrude, &in);
    rig_purge(t, NAME, "");
    pthread_join(in.thread, NULL);
    assert_int_equal(in.result, 0);
    assert_paths(t, VARVE_PRESENT, NAME);
}

static void test_purge_that_a_power_cut_stops_is_coherent_and_can_be_repeated(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "other", "stays");
    bool has_struck = true;
    for (uint64_t call = 1; has_struck; call += 1 + call / 4) {
        rig_mkdir(t, NAME);
        rig_save_bytes(t, NAME "/f", secret(70000));
        rig_link(t, "other", NAME "/link");
        const int64_t then = fs_rig_moment(t);
        test_silence_log();
        mem_env_fail_call(t->env, call, MEM_FAULT_POWER_CUT);
        struct purge_result result;
        (void)purge_run(t->fs, &(struct purge_request){.path = NAME}, &result, &test_error);
        has_struck = mem_env_disarm(t->env);
        fs_rig_cut_power(t);
        tree_dump p = tree_dump_of(t, "", then);
        assert_true(p.len == 2 || p.len == 5);
        VEC_FREE(&p);
        rig_purge(t, NAME, NULL);
        assert_gone(t);
        assert_paths(t, then, "other");
    }
}

/* Rows are erased by ranges of ids, and here every other id must stay. */
static void test_files_that_were_made_in_turns_with_the_purged_stay(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "goes");
    rig_mkdir(t, "stays");
    rig_mkdir(t, "goes/a");
    rig_save(t, "goes/a/" NAME, SECRET);
    rig_mkdir(t, "stays/a");
    rig_save(t, "goes/f", SECRET);
    rig_save(t, "goes/a/moved", "moves out");
    rig_save(t, "goes/g", SECRET);
    rig_save(t, "stays/a/f", "stays");
    rig_move(t, "goes/a/moved", "stays/moved");
    const int64_t then = fs_rig_moment(t);
    tree_dump before = tree_dump_of(t, "stays", then);
    assert_int_equal(rig_purge(t, "goes", "file stays/moved").inodes, 5);
    assert_gone(t);
    tree_dump after = tree_dump_of(t, "stays", then);
    assert_alike(&after, &before);
    VEC_FREE(&before);
    VEC_FREE(&after);
}

static void test_path_that_still_holds_a_file_is_reported_as_present(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "dir");
    rig_save(t, "dir/first", "one");
    rig_save(t, "dir/second", "two");
    rig_move(t, "dir/first", "out");
    rig_move(t, "dir/second", "out");
    rig_purge(t, "dir", "file out");
}

static void test_bad_paths_are_refused(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "f", "stays");
    struct purge_result result;
    assert_fails(purge_run(t->fs, &(struct purge_request){.path = "f/.."}, &result, &test_error),
                 -EINVAL);
    assert_fails(
        purge_run(t->fs, &(struct purge_request){.path = ".versions/f"}, &result, &test_error),
        -EPERM);
    assert_int_equal(rig_purge(t, "f/below", "").inodes, 0);
    assert_paths(t, VARVE_PRESENT, "f");
}

#define PURGE_TEST(test) cmocka_unit_test_setup_teardown(test, setup, fs_rig_teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        PURGE_TEST(test_every_version_and_inode_goes_from_every_file_of_the_store),
        PURGE_TEST(test_trees_that_were_deleted_long_ago_go),
        PURGE_TEST(test_what_retention_has_only_hidden_goes),
        PURGE_TEST(test_copies_of_a_restore_that_could_not_clean_up_go),
        PURGE_TEST(test_other_files_that_had_one_of_its_names_keep_their_past),
        PURGE_TEST(test_file_that_lives_on_elsewhere_stays_and_is_reported),
        PURGE_TEST(test_what_was_deleted_after_it_moved_out_stays_and_is_reported),
        PURGE_TEST(test_backup_that_outlasts_a_save_stays_and_is_reported),
        PURGE_TEST(test_former_paths_that_keep_other_versions_are_reported),
        PURGE_TEST(test_dry_run_lists_what_would_go_and_stay_and_changes_nothing),
        PURGE_TEST(test_what_a_directory_held_under_earlier_names_goes),
        PURGE_TEST(test_path_reaches_back_through_renames_of_its_ancestors),
        PURGE_TEST(test_directory_that_only_passed_through_keeps_its_earlier_past),
        PURGE_TEST(test_earlier_directory_at_a_former_path_is_reported),
        PURGE_TEST(test_deleted_file_that_is_open_and_has_no_path_is_counted),
        PURGE_TEST(test_name_that_bounds_a_recorded_loss_is_counted),
        PURGE_TEST(test_copies_are_reported_whether_present_or_past),
        PURGE_TEST(test_open_file_cannot_write_it_back),
        PURGE_TEST(test_file_made_at_the_path_during_the_erasure_is_whole),
        PURGE_TEST(test_purge_that_a_power_cut_stops_is_coherent_and_can_be_repeated),
        PURGE_TEST(test_files_that_were_made_in_turns_with_the_purged_stay),
        PURGE_TEST(test_path_that_still_holds_a_file_is_reported_as_present),
        PURGE_TEST(test_bad_paths_are_refused),
    };
    return RUN_TESTS(tests);
}
