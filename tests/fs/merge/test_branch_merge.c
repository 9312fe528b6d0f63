/* What a merge makes of particular changes. test_model.c has random ones. */
#include <stdio.h>

#include "fs/history/dir_policies.h"
#include "fs/merge/branch_diff.h"
#include "tests/fs/fsck/fsck_rig.h"
#include "tests/fs/merge/merge_rig.h"

static size_t cells_read;

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming) */
int __real_varve_get(struct varve_table *table, const struct varve_column *column, int64_t as_of,
                     struct varve_cell **out, vv_error *err);
int __wrap_varve_get(struct varve_table *table, const struct varve_column *column, int64_t as_of,
                     struct varve_cell **out, vv_error *err);
int __real_varve_scan_next(struct varve_scan *scan, struct varve_cell *out, vv_error *err);
int __wrap_varve_scan_next(struct varve_scan *scan, struct varve_cell *out, vv_error *err);

int __wrap_varve_get(struct varve_table *table, const struct varve_column *column, int64_t as_of,
                     struct varve_cell **out, vv_error *err) {
    __atomic_fetch_add(&cells_read, 1, __ATOMIC_RELAXED);
    return __real_varve_get(table, column, as_of, out, err);
}

int __wrap_varve_scan_next(struct varve_scan *scan, struct varve_cell *out, vv_error *err) {
    __atomic_fetch_add(&cells_read, 1, __ATOMIC_RELAXED);
    return __real_varve_scan_next(scan, out, err);
}
/* NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming) */

static void assert_trees_alike(struct fs_rig *a, struct fs_rig *b, const char *path) {
    tree_dump one = tree_dump_of(a, path, VARVE_PRESENT);
    tree_dump other = tree_dump_of(b, path, VARVE_PRESENT);
    assert_alike_but_for_times(&one, &other);
    VEC_FREE(&one);
    VEC_FREE(&other);
}

/* Leaves one conflict of each kind, and a clean change. */
static struct fs_rig fork_and_quarrel(struct fs_rig *t) {
    static const char *const files[] = {"lines", "mode",    "deleted", "changed",
                                        "moved", "renamed", "mover",   "clean"};
    for (size_t i = 0; i < VV_COUNT(files); i++) rig_save(t, files[i], "old\n");
    rig_save_bytes(t, "binary", slice_of("\0\n1\n2\n3\n4\n", 10));
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    struct fs_rig *const sides[] = {&b, t};
    for (size_t i = 0; i < VV_COUNT(sides); i++) {
        rig_save(sides[i], "lines", i ? "theirs\n" : "ours\n");
        rig_save(sides[i], "made", i ? "theirs\n" : "ours\n");
        rig_patch(sides[i], "binary", i ? 8 : 2, slice_of_string("x"));
        rig_chmod(sides[i], "mode", i ? 0666 : 0600);
        rig_move(sides[i], "moved", i ? "moved3" : "moved2");
        rig_save(sides[i], i ? "changed" : "deleted", "new\n");
        rig_remove(sides[i], i ? "deleted" : "changed");
    }
    rig_move(&b, "renamed", "renamed2");
    rig_remove(t, "renamed");
    rig_move(&b, "mover", "taken");
    rig_mkdir(t, "taken");
    rig_save(t, "taken/f", "theirs\n");
    rig_save(&b, "clean", "ours\n");
    return b;
}

static const char quarrels[] =
    "binary:content; changed:changed; deleted:deleted; lines:lines; made:name_taken; "
    "mode:attribute; moved3:moved; mover:name_taken; renamed2:deleted";

static void test_conflicts_stop_everything_and_stay_pending_after_a_partial_merge(void **state) {
    struct fs_rig *const t = *state;
    struct fs_rig b = fork_and_quarrel(t);
    assert_int_equal(rig_merge(&b, WHOLLY, quarrels).run, 0);
    assert_string_equal(rig_read(t, "clean"), "old\n");
    assert_int_equal(rig_merge(&b, PARTLY, quarrels).counts[MERGE_REPLACED], 1);
    assert_string_equal(rig_read(t, "clean"), "ours\n");
    assert_unmerged(&b, "M binary; D changed; M deleted; M lines; A made; m mode; R moved2; "
                        "R renamed2; R taken");

    rig_remove(t, "clean");
    rig_save_by_rename(&b, "lines", "theirs\n");
    rig_save(&b, "changed", "new\n");
    rig_move(&b, "made", "made2");
    rig_merge(&b, PARTLY, NULL);
    assert_unmerged(&b, "M binary; M deleted; m mode; R moved2; R renamed2; R taken");
    assert_paths(t, VARVE_PRESENT,
                 "binary changed lines made made2 mode moved3 mover taken taken/f");
}

static void test_taking_gives_the_branchs_side_of_each_conflict(void **state) {
    struct fs_rig *const t = *state;
    struct fs_rig b = fork_and_quarrel(t);
    assert_int_equal(rig_merge(&b, TAKING("lines"), NULL).conflicts, 8);
    assert_string_equal(rig_read(t, "lines"), "ours\n");
    rig_merge(&b, TAKING(""), "");
    assert_trees_alike(t, &b, "");
    assert_unmerged(&b, "");
    struct merge_result result;
    assert_int_equal(rig_try_merge(&b, TAKING("nothing"), &result), -ENOENT);
}

static void test_keeping_settles_conflicts_and_drops_nothing_else(void **state) {
    struct fs_rig *const t = *state;
    struct fs_rig b = fork_and_quarrel(t);
    rig_merge(&b, KEEPING(""), "");
    assert_unmerged(&b, "");
    assert_paths(t, VARVE_PRESENT,
                 "binary changed clean lines made mode moved3 mover taken taken/f");
    assert_string_equal(rig_read(t, "lines"), "theirs\n");
    assert_string_equal(rig_read(t, "clean"), "ours\n");
    rig_save(&b, "moved2", "ours\n");
    rig_save(&b, "taken", "ours\n");
    rig_merge(&b, WHOLLY, "");
    assert_string_equal(rig_read(t, "moved3"), "ours\n");
    assert_string_equal(rig_read(t, "mover"), "ours\n");
}

static void test_new_files_are_followed_through_later_merges_under_any_policy(void **state) {
    struct fs_rig *const t = *state;
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_mkdir(&b, "d");
    rig_save(&b, "d/f", "1\n2\n3\n4\n5\n");
    rig_merge(&b, WHOLLY, "");
    rig_move(t, "d", "e");
    rig_move(t, "e/f", "e/g");
    rig_save_by_rename(t, "e/g", "one\n2\n3\n4\n5\n");
    rig_save_by_rename(&b, "d/f", "1\n2\n3\n4\nfive\n");
    rig_save(&b, "d/new", "");
    assert_unmerged(&b, "M d/f; A d/new");
    rig_merge(&b, WHOLLY, "");
    rig_save(&b, "d/f", "1\n2\nthree\n4\nfive\n");
    rig_move(t, "e/g", "g");
    rig_retain(t, "all:0");
    rig_merge(&b, WHOLLY, "");
    assert_paths(t, VARVE_PRESENT, "e e/new g");
    assert_string_equal(rig_read(t, "g"), "one\n2\nthree\n4\nfive\n");
}

static void test_save_that_a_merge_has_caught_half_way_counts_as_an_edit(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "f", "1\n2\n3\n");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_save(&b, "sed1", "1\n");
    rig_merge(&b, WHOLLY, "");
    rig_save(&b, "sed1", "1\n2\nthree\n");
    rig_move(&b, "sed1", "f");
    rig_save(t, "f", "one\n2\n3\n");
    rig_merge(&b, WHOLLY, "");
    assert_paths(t, VARVE_PRESENT, "f");
    assert_string_equal(rig_read(t, "f"), "one\n2\nthree\n");
    assert_unmerged(&b, "");
}

static int count_base(void *count, const char *name, int64_t time) {
    (void)time;
    *(int *)count += strncmp(name, MERGE_SNAPSHOT_PREFIX, strlen(MERGE_SNAPSHOT_PREFIX)) == 0;
    return 0;
}

static int count_bases(struct fs_rig *t) {
    int count = 0;
    assert_ok(varve_snapshot_list(t->db, count_base, &count, &test_error));
    return count;
}

static void test_bases_are_released_once_no_undo_or_conflict_needs_them(void **state) {
    struct fs_rig *const t = *state;
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_merge(&b, WHOLLY, "");
    assert_int_equal(count_bases(t), 0);
    rig_save(&b, "quarrel", "old\n");
    rig_merge(&b, WHOLLY, "");
    rig_save(&b, "quarrel", "ours\n");
    rig_save(t, "quarrel", "theirs\n");
    for (int day = 0; day < 5; day++) {
        rig_save(&b, "f", day % 2 ? "odd" : "even");
        rig_merge(&b, PARTLY, "quarrel:lines");
        mem_env_pass_time(t->env, 2 * SNAPSHOTS_UNDO_LIFETIME_NS);
        rig_retain(t, "all:0");
    }
    assert_int_equal(count_bases(t), 3);
    assert_unmerged(&b, "M quarrel");
    assert_ok(merge_records_sweep(t->db, &test_error));
    assert_int_equal(count_bases(t), 3);
    assert_ok(fs_branch_delete(t->fs, "b", &test_error));
    assert_ok(merge_records_sweep(t->db, &test_error));
    assert_int_equal(count_bases(t), 0);
}

static void test_undone_merge_counts_as_unmerged(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "f", "0\n");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_save(&b, "f", "1\n");
    rig_merge(&b, WHOLLY, "");
    rig_move(&b, "f", "g");
    rig_save(&b, "g", "2\n");
    const uint32_t merge = rig_merge(&b, WHOLLY, "").run;
    const uint32_t other = rig_begin_run(t);
    rig_save(t, "other", "");
    rig_end_run(t, other);
    rig_undo(t, OF_RUN(other), "");
    assert_unmerged(&b, "");

    rig_retain(t, "all:0");
    const uint32_t undo = rig_undo(t, OF_RUN(merge), "").merged.run;
    assert_string_equal(rig_read(t, "f"), "1\n");
    assert_unmerged(&b, "R g; M g");
    const uint32_t redo = rig_undo(t, OF_RUN(undo), "").merged.run;
    assert_int_equal(rig_merge(&b, WHOLLY, "").run, 0);
    assert_unmerged(&b, "");
    rig_undo(t, OF_RUN(redo), "");
    assert_unmerged(&b, "R g; M g");
    rig_merge(&b, WHOLLY, "");
    assert_trees_alike(t, &b, "");
}

static void test_mode_of_what_a_partly_undone_merge_has_left_is_not_dropped(void **state) {
    struct fs_rig *const t = *state;
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_mkdir(&b, "d");
    rig_save(&b, "f", "");
    rig_save(&b, "undone", "");
    const uint32_t merge = rig_merge(&b, WHOLLY, "").run;
    const char *const path = "undone";
    rig_undo(t, (struct undo_request){.who = {.run = merge}, .paths = &path, .path_count = 1}, "");
    rig_chmod(&b, "d", 0710);
    rig_chmod(&b, "f", 0751);
    rig_merge(&b, WHOLLY, "");
    assert_trees_alike(t, &b, "");
}

static void test_branch_takes_back_what_a_partly_undone_merge_has_left(void **state) {
    struct fs_rig *const t = *state;
    static const char *const files[] = {"reverted", "mixed", "moved", "removed", "undone"};
    for (size_t i = 0; i < VV_COUNT(files); i++) rig_save(t, files[i], "1\n2\n3\n");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_save(t, "mixed", "1\n2\nthree\n");
    rig_save(&b, "mixed", "one\n2\n3\n");
    rig_save(&b, "reverted", "new\n");
    rig_save(&b, "undone", "one\n2\n3\n");
    rig_move(&b, "moved", "moved2");
    rig_remove(&b, "removed");
    rig_mkdir(&b, "d");
    rig_save(&b, "d/new", "");
    const uint32_t merge = rig_merge(&b, WHOLLY, "").run;
    const char *const path = "undone";
    rig_undo(t, (struct undo_request){.who = {.run = merge}, .paths = &path, .path_count = 1}, "");

    rig_move(&b, "moved2", "moved");
    for (size_t i = 0; i < 4; i++) rig_save(&b, files[i], "1\n2\n3\n");
    rig_save(&b, "undone", "one\n2\nthree\n");
    rig_remove(&b, "d");
    rig_retain(t, "all:0");
    rig_merge(&b, WHOLLY, "");
    assert_paths(t, VARVE_PRESENT, "mixed moved removed reverted undone");
    assert_string_equal(rig_read(t, "reverted"), "1\n2\n3\n");
    assert_string_equal(rig_read(t, "mixed"), "1\n2\nthree\n");
    assert_string_equal(rig_read(t, "undone"), "one\n2\nthree\n");
    assert_unmerged(&b, "");
}

static void test_restore_undoes_a_merge_only_if_it_takes_the_whole_tree_back(void **state) {
    struct fs_rig *const t = *state;
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_save(&b, "f", "");
    rig_save(&b, "g", "");
    const int64_t before = fs_rig_moment(t);
    rig_merge(&b, WHOLLY, "");
    const int64_t after = fs_rig_moment(t);
    rig_restore(t, AS_IT_WAS("f", before), "-f");
    rig_restore(t, AS_IT_WAS("", after), NULL);
    assert_unmerged(&b, "");
    rig_restore(t, AS_IT_WAS("", before), NULL);
    assert_unmerged(&b, "A f; A g");
}

static void test_new_link_joins_its_file_although_other_links_have_gone(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "a", "");
    rig_link(t, "a", "b");
    rig_link(t, "a", "c");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_remove(&b, "b");
    rig_move(&b, "c", "b");
    rig_remove(&b, "a");
    rig_link(&b, "b", "a");
    rig_link(&b, "b", "d");
    rig_merge(&b, WHOLLY, "");
    assert_trees_alike(t, &b, "");

    /* A name that the file has had before. */
    rig_move(&b, "d", "e");
    rig_merge(&b, WHOLLY, "");
    rig_link(&b, "e", "d");
    rig_merge(&b, WHOLLY, "");
    assert_trees_alike(t, &b, "");
}

static void test_equal_copy_in_place_of_a_file_changes_its_links(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "a", "same");
    rig_link(t, "a", "b");
    rig_save(t, "c", "same");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_save_by_rename(&b, "b", "same");
    rig_save_by_rename(&b, "c", "same");
    rig_link(&b, "c", "d");
    rig_merge(&b, WHOLLY, "");
    assert_int_not_equal(rig_id(t, "a"), rig_id(t, "b"));
    assert_int_equal(rig_id(t, "c"), rig_id(t, "d"));
    assert_unmerged(&b, "");
}

static int stop_after_parking(void *tree, struct step *steps, size_t count, vv_error *err) {
    (void)steps, (void)count;
    return rig_id(tree, "a") && rig_id(tree, "b") ? 0 : vv_fail(err, -EIO, "stopped");
}

static void test_swap_that_was_cut_short_is_finished_by_the_next_merge(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "a", "a");
    rig_save(t, "b", "b");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    assert_ok(fs_rename(b.fs, IN_ROOT("a"), IN_ROOT("b"), FS_RENAME_EXCHANGE));
    struct merge_result result;
    const struct branch_merge_request request = {.how.delegate = {stop_after_parking, t}};
    assert_fails(rig_try_merge(&b, request, &result), -EIO);
    rig_merge(&b, WHOLLY, "");
    assert_trees_alike(t, &b, "");
}

static void test_edit_reaches_every_link_and_content_is_shared(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "a", "1\n2\n3\n");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_link(t, "a", "theirs");
    rig_save(t, "theirs", "one\n2\n3\n");
    rig_link(&b, "a", "ours");
    rig_save(&b, "ours", "1\n2\nthree\n");
    rig_save_bytes(&b, "big", rig_noise(1, 1 << 20));
    rig_link(&b, "big", "big2");
    rig_set_xattr(&b, "big", "user.a", "1");
    const uint64_t stored = rig_blob_bytes(t);
    rig_merge(&b, WHOLLY, "");
    assert_int_equal(rig_blob_bytes(t), stored);
    assert_trees_alike(t, &b, "big");
    assert_int_equal(rig_id(t, "big"), rig_id(t, "big2"));
    assert_int_equal(rig_id(t, "a"), rig_id(t, "ours"));
    assert_int_equal(rig_id(t, "a"), rig_id(t, "theirs"));
    assert_string_equal(rig_read(t, "a"), "one\n2\nthree\n");
}

static void test_directories_stay_or_come_back_for_what_belongs_in_them(void **state) {
    struct fs_rig *const t = *state;
    static const char *const dirs[] = {"ours", "theirs", "theirs/sub", "quarrel", "x", "y"};
    for (size_t i = 0; i < VV_COUNT(dirs); i++) rig_mkdir(t, dirs[i]);
    rig_save(t, "quarrel/f", "old\n");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_remove(&b, "ours");
    rig_save(t, "ours/f", "");
    rig_remove(t, "theirs");
    rig_save(&b, "theirs/sub/f", "");
    rig_remove(&b, "quarrel");
    rig_save(t, "quarrel/f", "new\n");
    rig_move(&b, "x", "y/x");
    rig_move(t, "y", "x/y");
    rig_merge(&b, PARTLY, "quarrel/f:changed; x:loop");
    rig_merge(&b, KEEPING("x"), "quarrel/f:changed");
    rig_merge(&b, TAKING("quarrel/f"), "");
    assert_paths(t, VARVE_PRESENT, "ours ours/f theirs theirs/sub theirs/sub/f x x/y");
    assert_unmerged(&b, "");
}

static void commit_in(struct fs_rig *t, const char *name) {
    char path[64];
    (void)snprintf(path, sizeof path, "p/.git/objects/%s", name);
    rig_save(t, path, name);
    rig_save_by_rename(t, "p/.git/HEAD", name);
}

static void test_repository_is_merged_whole_or_not_at_all(void **state) {
    struct fs_rig *const t = *state;
    static const char *const dirs[] = {"p", "p/.git", "p/.git/objects"};
    for (size_t i = 0; i < VV_COUNT(dirs); i++) rig_mkdir(t, dirs[i]);
    commit_in(t, "0");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    for (int i = 0; i < 2; i++) {
        commit_in(&b, i ? "2" : "1");
        rig_save(t, "p/.git/FETCH_HEAD", i ? "a" : "b");
        rig_merge(&b, WHOLLY, "");
    }
    rig_save(&b, "p/.git/objects/3", "3");
    rig_save(&b, "p/f", "");
    commit_in(t, "4");
    rig_remove(t, "p/.git/objects/0");
    rig_merge(&b, PARTLY, "p/.git:unit");
    assert_unmerged(&b, "A p/.git/objects/3");
    rig_merge(&b, TAKING("p"), "p/.git:unit");
    rig_merge(&b, TAKING("p/.git"), "");
    assert_trees_alike(t, &b, "");

    commit_in(&b, "5");
    commit_in(t, "6");
    rig_merge(&b, KEEPING("p/.git"), "");
    assert_int_equal(rig_id(t, "p/.git/objects/5"), 0);
    assert_unmerged(&b, "");
    rig_save(&b, "p/.git/objects/7", "7");
    rig_merge(&b, WHOLLY, "p/.git:unit");
}

static void test_gits_locks_stay_behind_but_a_work_trees_lock_files_count(void **state) {
    struct fs_rig *const t = *state;
    static const char *const dirs[] = {"p", "p/objects", "p/refs", "p/refs/heads", "p/work"};
    for (size_t i = 0; i < VV_COUNT(dirs); i++) rig_mkdir(t, dirs[i]);
    rig_save(t, "p/HEAD", "old\n");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_save(&b, "p/index.lock", "");
    rig_save(&b, "p/refs/heads/main.lock", "");
    rig_save(&b, "p/work/Cargo.lock", "old\n");
    rig_merge(&b, WHOLLY, "");
    assert_paths(t, VARVE_PRESENT,
                 "p p/HEAD p/objects p/refs p/refs/heads p/work p/work/Cargo.lock");

    rig_save(&b, "p/work/Cargo.lock", "ours\n");
    rig_save(t, "p/work/Cargo.lock", "theirs\n");
    rig_merge(&b, PARTLY, "p:unit");
    assert_unmerged(&b, "M p/work/Cargo.lock");
}

static void test_new_files_that_differ_only_in_mode_conflict(void **state) {
    struct fs_rig *const t = *state;
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_save(t, "f", "same\n");
    rig_save(&b, "f", "same\n");
    rig_chmod(&b, "f", 0751);
    rig_merge(&b, PARTLY, "f:attribute");
    rig_merge(&b, TAKING("f"), "");
    assert_trees_alike(t, &b, "");
}

static void test_pending_rename_does_not_take_the_file_that_got_its_old_name(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "f", "first\n");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_remove(t, "f");
    rig_move(&b, "f", "g");
    rig_save(&b, "f", "second\n");
    for (int i = 0; i < 2; i++) {
        rig_merge(&b, PARTLY, "g:deleted");
        assert_paths(t, VARVE_PRESENT, "f");
    }
    rig_merge(&b, TAKING("g"), "");
    assert_trees_alike(t, &b, "");
}

static void set_mtime(struct fs_rig *t, const char *path, time_t seconds) {
    struct fs_attr attr = {.mtime.tv_sec = seconds};
    assert_ok(fs_setattr(t->fs, rig_id(t, path), FS_SET_MTIME, &attr, &attr));
}

/* Ids are given out as the copies are made, and so are times; but a clock may stand still. */
static void assert_made_in_order(struct fs_rig *t, const char *const *paths) {
    for (; paths[1]; paths++) assert_true(rig_id(t, paths[0]) < rig_id(t, paths[1]));
}

static void test_files_arrive_in_the_order_of_their_mtimes_and_merged_text_last(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "out");
    rig_save(t, "both.c", "1\n2\n3\n4\n");
    rig_save(t, "a.c", "old\n");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_save(t, "both.c", "1\n2\n3\nfour\n");
    rig_save(&b, "both.c", "one\n2\n3\n4\n");
    set_mtime(&b, "both.c", -9);
    rig_mkdir(&b, "new");
    static const char *const by_age[] = {"new/b.o", "new/b.c", "out/a.o", "z.o",
                                         "a.c",     "both.c",  NULL};
    for (int i = 4; i >= 0; i--) {
        rig_save(&b, by_age[i], "new\n");
        set_mtime(&b, by_age[i], i - 3);
    }
    rig_merge(&b, WHOLLY, "");
    assert_made_in_order(t, by_age);
}

static void test_database_goes_with_its_journals(void **state) {
    struct fs_rig *const t = *state;
    rig_save_bytes(t, "db", slice_of("SQLite format 3\0a", 17));
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_patch(&b, "db", 16, slice_of_string("b"));
    rig_save_bytes(t, "db-wal", slice_of("\0log", 4));
    rig_merge(&b, PARTLY, "db:unit");
    rig_merge(&b, TAKING("db"), "");
    assert_trees_alike(t, &b, "");

    rig_save_bytes(&b, "db-wal", slice_of("\0log", 4));
    rig_patch(t, "db", 16, slice_of_string("c"));
    rig_merge(&b, PARTLY, "db:unit");
    rig_merge(&b, TAKING("db"), "");
    assert_trees_alike(t, &b, "");
}

static void set_ignored(struct fs_rig *t, const char *glob, bool is_ignored) {
    assert_ok(ignore_rules_begin_change(t->fs, &test_error));
    assert_ok((is_ignored ? ignore_rule_add : ignore_rule_remove)(rows_of(t), glob, &test_error));
    ignore_rules_end_change(t->fs, FS_ROOT_ID);
}

static void test_ignored_directories_are_named_and_left_until_they_are_no_longer(void **state) {
    struct fs_rig *const t = *state;
    set_ignored(t, "build*", true);
    static const char *const dirs[] = {"build", "late", "hidden"};
    for (size_t i = 0; i < VV_COUNT(dirs); i++) rig_mkdir(t, dirs[i]);
    static const char *const files[] = {"build/old", "late/f", "hidden/f"};
    for (size_t i = 0; i < VV_COUNT(files); i++) rig_save(t, files[i], "");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_move(&b, "build/old", "saved");
    rig_mkdir(&b, "build2");
    rig_save(&b, "build2/f", "");
    rig_mkdir(&b, "build3");
    rig_save(&b, "build3/f", "");
    rig_save(&b, "late/g", "");
    set_ignored(t, "late", true);
    rig_move(t, "hidden", "build4");
    rig_save(&b, "hidden/f", "ours");
    rig_merge(&b, KEEPING("hidden"), "ignored build2; ignored build3; ignored late");
    assert_paths(t, VARVE_PRESENT, "build build/old build4 build4/f late late/f saved");
    assert_string_equal(rig_read(t, "build4/f"), "");
    assert_unmerged(&b, "");

    rig_move(&b, "build2", "out");
    rig_merge(&b, WHOLLY, "ignored build3; ignored late");
    set_ignored(t, "build*", false);
    set_ignored(t, "late", false);
    rig_merge(&b, WHOLLY, "");
    assert_paths(
        t, VARVE_PRESENT,
        "build build/old build3 build3/f build4 build4/f late late/f late/g out out/f saved");
}

static void test_what_was_ignored_is_compared_with_the_fork_once_it_is_no_longer(void **state) {
    struct fs_rig *const t = *state;
    set_ignored(t, "d", true);
    rig_mkdir(t, "d");
    static const char *const files[] = {"d/deleted", "d/ours", "d/theirs"};
    for (size_t i = 0; i < VV_COUNT(files); i++) rig_save(t, files[i], "old\n");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    struct fs_rig idle = rig_fork(t, "idle", VARVE_PRESENT);
    rig_save(&b, "d/ours", "new\n");
    rig_save(&b, "f", "");
    rig_merge(&b, WHOLLY, "ignored d");
    rig_save(t, "d/theirs", "new\n");
    rig_remove(t, "d/deleted");
    rig_save(&idle, "d/temporary", "");
    rig_remove(&idle, "d/temporary");
    rig_retain(t, "all:0");
    set_ignored(t, "d", false);
    assert_unmerged(&idle, "");
    assert_unmerged(&b, "M d/ours");
    rig_merge(&b, WHOLLY, "");
    assert_paths(t, VARVE_PRESENT, "d d/ours d/theirs f");
}

static bool has_ignored_changes(struct fs_rig *branch) {
    struct unmerged unmerged;
    assert_ok(fs_commit(branch->fs, &test_error));
    assert_ok(branch_count_unmerged(rows_of(branch), &unmerged, &test_error));
    return unmerged.has_ignored;
}

static void test_changes_in_ignored_directories_count_before_and_after_a_merge(void **state) {
    struct fs_rig *const t = *state;
    set_ignored(t, "ignored", true);
    rig_mkdir(t, "ignored");
    rig_mkdir_without_history(t, "marked");
    static const char *const files[] = {"ignored/f", "marked/f"};
    for (size_t i = 0; i < VV_COUNT(files); i++) rig_save(t, files[i], "old\n");
    struct fs_rig past = rig_fork(t, "past", fs_rig_moment(t));
    assert_false(has_ignored_changes(&past));
    for (size_t i = 0; i < VV_COUNT(files); i++) {
        struct fs_rig b = rig_fork(t, i ? "b" : "a", VARVE_PRESENT);
        assert_false(has_ignored_changes(&b));
        rig_save(&b, files[i], "new\n");
        assert_true(has_ignored_changes(&b));
        rig_save(&b, i ? "g" : "h", "");
        rig_merge(&b, WHOLLY, i ? "ignored marked" : "ignored ignored");
        assert_true(has_ignored_changes(&b));
    }
}

static void test_marked_directories_are_named_once_unless_unchanged_or_empty(void **state) {
    struct fs_rig *const t = *state;
    static const char *const dirs[] = {"deep", "emptied", "idle"};
    for (size_t i = 0; i < VV_COUNT(dirs); i++) rig_mkdir_without_history(t, dirs[i]);
    rig_mkdir(t, "deep/d");
    static const char *const files[] = {"deep/d/f", "emptied/f", "idle/f"};
    for (size_t i = 0; i < VV_COUNT(files); i++) rig_save(t, files[i], "old\n");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_save(&b, "deep/d/f", "new\n");
    rig_save(&b, "deep/d/g", "new\n");
    rig_remove(&b, "emptied/f");
    rig_merge(&b, WHOLLY, "ignored deep");
    rig_chmod(&b, "deep", 0700);
    rig_merge(&b, WHOLLY, "ignored deep");
}

static void test_tree_that_an_undo_has_brought_back_is_deleted_again(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "d");
    rig_mkdir(t, "d/e");
    rig_save(t, "d/e/f", "");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_remove(&b, "d");
    rig_save(&b, "d", "");
    const uint32_t run = rig_merge(&b, WHOLLY, "").run;
    rig_undo(t, OF_RUN(run), "");
    rig_merge(&b, WHOLLY, "");
    assert_trees_alike(t, &b, "");
}

static void test_directory_made_anew_is_merged_again_after_an_undo(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "d");
    rig_mkdir(t, "d/e");
    rig_set_xattr(t, "d/e", "user.a", "1");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_remove(&b, "d");
    rig_save(&b, "d", "");
    rig_remove(&b, "d");
    rig_mkdir(&b, "d");
    rig_mkdir(&b, "d/e");
    const uint32_t run = rig_merge(&b, WHOLLY, "").run;
    rig_undo(t, OF_RUN(run), "");
    rig_merge(&b, WHOLLY, "");
    assert_trees_alike(t, &b, "");
}

static void test_directory_that_both_have_removed_can_be_made_again(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "d");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_remove(t, "d");
    rig_remove(&b, "d");
    rig_save(t, "f", "theirs\n");
    rig_save(&b, "f", "ours\n");
    rig_merge(&b, PARTLY, "f:name_taken");
    rig_mkdir(&b, "d");
    rig_merge(&b, PARTLY, "f:name_taken");
    assert_paths(t, VARVE_PRESENT, "d f");
}

static void test_conflict_is_pending_again_once_keeping_has_been_undone(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "f", "old\n");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_save_by_rename(t, "f", "theirs\n");
    rig_save_by_rename(&b, "f", "ours\n");
    rig_save(&b, "g", "");
    const uint32_t run = rig_merge(&b, KEEPING("f"), "").run;
    rig_undo(t, OF_RUN(run), "");
    for (int i = 0; i < 2; i++) rig_merge(&b, PARTLY, "f:lines");
}

static void test_branch_of_the_past_and_its_child_merge_in_any_order(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "f", "1\n2\n3\n4\n5\n");
    const int64_t past = fs_rig_moment(t);
    rig_save_by_rename(t, "f", "one\n2\n3\n4\n5\n");
    rig_move(t, "f", "g");
    struct fs_rig b = rig_fork(t, "b", past);
    assert_unmerged(&b, "");
    rig_save(&b, "f", "1\n2\nthree\n4\n5\n");
    rig_save(&b, "new", "b\n");
    struct fs_rig c = rig_fork(&b, "c", VARVE_PRESENT);
    rig_merge(&b, WHOLLY, "");
    rig_save(&c, "f", "1\n2\nthree\n4\nfive\n");
    rig_save(&c, "new", "c\n");
    const uint32_t run = rig_merge(&c, WHOLLY, "").run;
    assert_string_equal(rig_read(t, "new"), "b\n");
    assert_unmerged(&b, "M f; M new");
    rig_merge(&b, WHOLLY, "");
    assert_string_equal(rig_read(t, "g"), "one\n2\nthree\n4\nfive\n");
    assert_string_equal(rig_read(t, "new"), "c\n");
    rig_undo(&b, OF_RUN(run), "");
    assert_unmerged(&c, "M f; M new");
}

static void test_purge_between_merges_leaves_the_rest(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "secret");
    rig_save(t, "secret/f", "old\n");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_save(&b, "secret/f", "ours\n");
    rig_save(t, "secret/f", "theirs\n");
    rig_save(&b, "secret/new", "");
    rig_save(&b, "f", "1\n");
    rig_merge(&b, PARTLY, "secret/f:lines");
    rig_purge(t, "secret", NULL);
    rig_save(&b, "f", "2\n");
    assert_unmerged(&b, "M f");
    rig_merge(&b, WHOLLY, "");
    assert_trees_alike(t, &b, "");
}

static int write_meanwhile(void *tree, struct step *steps, size_t count, vv_error *err) {
    (void)steps, (void)count, (void)err;
    if (strcmp(rig_read(tree, "f"), "1\n2\n3\n") == 0) rig_save(tree, "f", "one\n2\n3\n");
    return 0;
}

static void test_what_programs_do_meanwhile_is_kept_and_merged_next_time(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "f", "1\n2\n3\n");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_save(&b, "f", "1\n2\nthree\n");
    rig_save(&b, "new", "");
    rig_merge(&b, (struct branch_merge_request){.how.delegate = {write_meanwhile, t}},
              "f:meanwhile");
    assert_unmerged(&b, "M f; A new");
    rig_move(t, "new", "renamed");
    rig_merge(&b, WHOLLY, "");
    assert_paths(t, VARVE_PRESENT, "f renamed");
    assert_string_equal(rig_read(t, "f"), "one\n2\nthree\n");
}

static size_t count_reads_of_merge(struct fs_rig *b, const char *text) {
    rig_save_by_rename(b, "d/f", text);
    const size_t before = __atomic_load_n(&cells_read, __ATOMIC_RELAXED);
    assert_unmerged(b, "M d/f");
    rig_merge(b, WHOLLY, "");
    return __atomic_load_n(&cells_read, __ATOMIC_RELAXED) - before;
}

static void test_cost_follows_the_branchs_changes(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "d");
    rig_save(t, "d/f", "");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    const size_t at_first = count_reads_of_merge(&b, "1");
    for (int i = 0; i < 1000; i++) {
        char path[32];
        (void)snprintf(path, sizeof path, "d/%d", i);
        rig_save(i % 2 ? t : &b, path, "");
    }
    rig_merge(&b, WHOLLY, "");
    assert_in_range(count_reads_of_merge(&b, "2"), 1, 2 * at_first);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_conflicts_stop_everything_and_stay_pending_after_a_partial_merge),
        FS_TEST(test_taking_gives_the_branchs_side_of_each_conflict),
        FS_TEST(test_keeping_settles_conflicts_and_drops_nothing_else),
        FS_TEST(test_new_files_are_followed_through_later_merges_under_any_policy),
        FS_TEST(test_save_that_a_merge_has_caught_half_way_counts_as_an_edit),
        FS_TEST(test_bases_are_released_once_no_undo_or_conflict_needs_them),
        FS_TEST(test_undone_merge_counts_as_unmerged),
        FS_TEST(test_mode_of_what_a_partly_undone_merge_has_left_is_not_dropped),
        FS_TEST(test_branch_takes_back_what_a_partly_undone_merge_has_left),
        FS_TEST(test_restore_undoes_a_merge_only_if_it_takes_the_whole_tree_back),
        FS_TEST(test_new_link_joins_its_file_although_other_links_have_gone),
        FS_TEST(test_swap_that_was_cut_short_is_finished_by_the_next_merge),
        FS_TEST(test_equal_copy_in_place_of_a_file_changes_its_links),
        FS_TEST(test_edit_reaches_every_link_and_content_is_shared),
        FS_TEST(test_directories_stay_or_come_back_for_what_belongs_in_them),
        FS_TEST(test_repository_is_merged_whole_or_not_at_all),
        FS_TEST(test_gits_locks_stay_behind_but_a_work_trees_lock_files_count),
        FS_TEST(test_new_files_that_differ_only_in_mode_conflict),
        FS_TEST(test_pending_rename_does_not_take_the_file_that_got_its_old_name),
        FS_TEST(test_files_arrive_in_the_order_of_their_mtimes_and_merged_text_last),
        FS_TEST(test_database_goes_with_its_journals),
        FS_TEST(test_ignored_directories_are_named_and_left_until_they_are_no_longer),
        FS_TEST(test_what_was_ignored_is_compared_with_the_fork_once_it_is_no_longer),
        FS_TEST(test_changes_in_ignored_directories_count_before_and_after_a_merge),
        FS_TEST(test_marked_directories_are_named_once_unless_unchanged_or_empty),
        FS_TEST(test_tree_that_an_undo_has_brought_back_is_deleted_again),
        FS_TEST(test_directory_made_anew_is_merged_again_after_an_undo),
        FS_TEST(test_directory_that_both_have_removed_can_be_made_again),
        FS_TEST(test_conflict_is_pending_again_once_keeping_has_been_undone),
        FS_TEST(test_branch_of_the_past_and_its_child_merge_in_any_order),
        FS_TEST(test_purge_between_merges_leaves_the_rest),
        FS_TEST(test_what_programs_do_meanwhile_is_kept_and_merged_next_time),
        FS_TEST(test_cost_follows_the_branchs_changes),
    };
    return RUN_TESTS(tests);
}
