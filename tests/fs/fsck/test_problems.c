/* Makes each kind of inconsistency with raw batches, and has it found and repaired. */
#include <inttypes.h>
#include <stdio.h>

#include "base/env/object.h"
#include "fs/core/acl.h"
#include "fs/core/chunks.h"
#include "fs/core/xattrs.h"
#include "fs/views/view_numbers.h"
#include "table/system_tables.h"
#include "tests/fs/fsck/fsck_rig.h"

enum {
    BIG_BYTES = 3 * FS_CHUNK_BYTES + 10
};

/* /d/{small,big,symlink,sub/inner}, /twin (a link to small), and /tmp/passing without history. */
struct scene {
    struct fs_rig *rig;
    struct rows rows;
    struct varve_batch *batch;
    struct fs_attr d, small, big, symlink, sub, inner, tmp, passing;
    int64_t before;
    struct told told;
};

static int scene_setup(void **state) {
    struct scene *const s = test_alloc(sizeof *s);
    fs_rig_setup(state);
    struct fs_rig *const t = s->rig = *state;
    *state = s;
    s->d.id = fs_rig_mkdir(t, IN_ROOT("d"));
    s->small.id = fs_rig_create(t, (struct fs_name){s->d.id, "small"}, "text");
    fs_rig_close_file(t, s->small.id);
    assert_ok(fs_set_xattr(t->fs, s->small.id, "user.x", slice_of_string("y"), 0));
    assert_ok(fs_link(t->fs, s->small.id, IN_ROOT("twin"), &s->small));
    s->big.id = rig_write_file(t, (struct fs_name){s->d.id, "big"}, 1, BIG_BYTES);
    rig_overwrite(t, s->big.id, 2, FS_PAGE_BYTES, 5);
    assert_ok(fs_create(t->fs, (struct fs_name){s->d.id, "symlink"},
                        &(struct fs_new){.mode = S_IFLNK | 0777, .target = "big"}, &s->symlink));
    s->sub.id = fs_rig_mkdir(t, (struct fs_name){s->d.id, "sub"});
    s->inner.id = rig_write_file(t, (struct fs_name){s->sub.id, "inner"}, 3, 100);
    s->tmp.id = rig_mkdir_history_off(t, IN_ROOT("tmp"));
    s->passing.id = rig_write_file(t, (struct fs_name){s->tmp.id, "passing"}, 4, 100);
    struct fs_attr *const all[] = {&s->d,     &s->small, &s->big,    &s->sub,
                                   &s->inner, &s->tmp,   &s->passing};
    for (size_t i = 0; i < VV_COUNT(all); i++) *all[i] = fs_rig_attr(t, fs_live(all[i]->id));
    s->before = fs_rig_moment(t);
    assert_open_is_clean(t);
    s->rows = *fs_rows(t->fs);
    assert_ok(fs_close(t->fs, &test_error));
    t->fs = NULL;
    assert_ok(system_tables_batch_new(t->db, &s->batch, &test_error));
    return 0;
}

static int scene_teardown(void **state) {
    struct scene *const s = *state;
    *state = s->rig;
    told_free(&s->told);
    free(s);
    return fs_rig_teardown(state);
}

#define SCENE_TEST(test) cmocka_unit_test_setup_teardown(test, scene_setup, scene_teardown)

static int64_t commit(struct scene *s) {
    int64_t time = 0;
    assert_ok(varve_batch_commit(s->batch, &time, &test_error));
    return time;
}

static void close_store(struct scene *s) {
    commit(s);
    varve_batch_free(s->batch);
    rig_close(s->rig);
}

/* Commits the batch, and leaves the repaired filesystem open. `path` may be NULL. */
static void find_and_repair(struct scene *s, enum fsck_kind kind, const char *path) {
    close_store(s);
    assert_closed_is(s->rig->env, &s->told, FSCK_DAMAGED);
    if (!told_has(&s->told, kind) || (path && !told_find(&s->told, kind, path)))
        test_fail("no %s for %s in:%s", fsck_kind_name(kind), path ? path : "anything",
                  told_text(&s->told));
    assert_repairs(s->rig->env, &s->told);
    fs_rig_reopen(s->rig);
    assert_open_is_clean(s->rig);
}

static void assert_at(struct scene *s, const char *path, const struct fs_attr *inode) {
    assert_int_equal(rig_resolve(s->rig, path), inode ? inode->id : 0);
}

static void assert_is_lost(struct scene *s, const struct fs_attr *inode, const char *rest) {
    char path[FS_MAX_NAME];
    snprintf(path, sizeof path, "/lost+found/%s%" PRIu64 "%s",
             fs_keeps_history(inode->id) ? "" : "no-history/", inode->id, rest);
    assert_at(s, path, inode);
    assert_non_null(told_find(&s->told, FSCK_MOVED, path));
}

static void delete_entry(struct scene *s, const struct fs_attr *dir, const char *name) {
    struct rows_key row;
    varve_delete_row(s->batch, fs_holds_history(dir) ? s->rows.table : s->rows.scratch,
                     rows_entry_key(&s->rows, &row, (struct fs_name){dir->id, name}));
}

static void delete_family(struct scene *s, const struct fs_attr *inode, enum rows_family family) {
    struct rows_key row;
    varve_delete_family(s->batch, rows_table_of(&s->rows, inode->id), rows_id_key(&row, inode->id),
                        family);
}

static void put_attr(struct scene *s, const struct fs_attr *attr) {
    rows_put_attr(&s->rows, s->batch, attr);
}

static void test_lost_entry_comes_back_from_its_link(void **state) {
    struct scene *const s = *state;
    delete_entry(s, &s->d, "big");
    delete_entry(s, &s->tmp, "passing");
    find_and_repair(s, FSCK_LINK, "/d/big");
    assert_at(s, "/d/big", &s->big);
    assert_at(s, "/tmp/passing", &s->passing);
    assert_at(s, "/lost+found", NULL);
}

static void test_lost_links_come_back_from_their_entries(void **state) {
    struct scene *const s = *state;
    delete_family(s, &s->small, FAMILY_LINK);
    find_and_repair(s, FSCK_ENTRY, "/twin");
    assert_at(s, "/twin", &s->small);
    assert_at(s, "/d/small", &s->small);
}

static void test_half_a_rename_ends_with_the_newer_name(void **state) {
    struct scene *const s = *state;
    delete_family(s, &s->big, FAMILY_LINK);
    rows_put_name(&s->rows, s->batch, (struct fs_name){s->d.id, "renamed"}, &s->big);
    delete_entry(s, &s->d, "renamed");
    find_and_repair(s, FSCK_ENTRY, "/d/big");
    assert_at(s, "/d/renamed", &s->big);
    assert_at(s, "/d/big", NULL);
}

static void test_dangling_entry_is_removed(void **state) {
    struct scene *const s = *state;
    rows_delete_orphan(&s->rows, s->batch, s->big.id);
    find_and_repair(s, FSCK_ENTRY, "/d/big");
    assert_at(s, "/d/big", NULL);
    assert_int_equal(fs_rig_attr(s->rig, fs_live(s->d.id)).size, s->d.size - 1);
}

static void test_entry_gets_the_type_of_its_inode(void **state) {
    struct scene *const s = *state;
    rows_put_name(&s->rows, s->batch, (struct fs_name){s->d.id, "big"},
                  &(struct fs_attr){s->big.id, .mode = S_IFIFO});
    find_and_repair(s, FSCK_TYPE, "/d/big");
    assert_at(s, "/d/big", &s->big);
}

static void test_link_count_is_put_right(void **state) {
    struct scene *const s = *state;
    s->small.nlink = 1;
    put_attr(s, &s->small);
    find_and_repair(s, FSCK_LINK_COUNT, "/twin");
    assert_int_equal(fs_rig_attr(s->rig, fs_live(s->small.id)).nlink, 2);
}

static void test_directory_size_is_put_right_in_both_tables(void **state) {
    struct scene *const s = *state;
    s->d.size++;
    s->tmp.size = 0;
    put_attr(s, &s->d);
    put_attr(s, &s->tmp);
    find_and_repair(s, FSCK_DIRECTORY, "/tmp");
    assert_int_equal(fs_rig_attr(s->rig, fs_live(s->d.id)).size, s->d.size - 1);
    assert_int_equal(fs_rig_attr(s->rig, fs_live(s->tmp.id)).size, 1);
}

static void test_parent_is_put_right(void **state) {
    struct scene *const s = *state;
    s->sub.parent = FS_ROOT_ID;
    put_attr(s, &s->sub);
    find_and_repair(s, FSCK_DIRECTORY, "/d/sub");
    assert_int_equal(fs_rig_attr(s->rig, fs_live(s->sub.id)).parent, s->d.id);
}

static void test_directory_with_two_names_keeps_the_newer(void **state) {
    struct scene *const s = *state;
    rows_put_name(&s->rows, s->batch, IN_ROOT("second"), &s->sub);
    find_and_repair(s, FSCK_LINK_COUNT, "/d/sub");
    assert_at(s, "/second/inner", &s->inner);
    assert_at(s, "/d/sub", NULL);
}

static void test_unreachable_trees_go_to_lost_found_whatever_is_in_its_way(void **state) {
    struct scene *const s = *state;
    rows_delete_name(&s->rows, s->batch, (struct fs_name){s->d.id, "sub"}, s->sub.id);
    rows_put_name(&s->rows, s->batch, IN_ROOT("lost+found"), &s->big);
    find_and_repair(s, FSCK_UNREACHABLE, NULL);
    char path[FS_MAX_NAME];
    snprintf(path, sizeof path, "/1.lost+found/%" PRIu64 "/inner", s->sub.id);
    assert_at(s, path, &s->inner);
}

static void test_unreachable_file_without_history_stays_without(void **state) {
    struct scene *const s = *state;
    rows_delete_name(&s->rows, s->batch, (struct fs_name){s->tmp.id, "passing"}, s->passing.id);
    find_and_repair(s, FSCK_UNREACHABLE, NULL);
    assert_is_lost(s, &s->passing, "");
}

static void test_cycle_is_broken_into_lost_found(void **state) {
    struct scene *const s = *state;
    rows_delete_name(&s->rows, s->batch, IN_ROOT("d"), s->d.id);
    rows_put_name(&s->rows, s->batch, (struct fs_name){s->sub.id, "loop"}, &s->d);
    find_and_repair(s, FSCK_CYCLE, NULL);
    assert_is_lost(s, &s->d, "-loop");
    assert_int_equal(fs_rig_attr(s->rig, fs_live(s->sub.id)).size, 1);
}

static void test_named_file_is_taken_off_the_list_of_orphans(void **state) {
    struct scene *const s = *state;
    rows_put_orphan(&s->rows, s->batch, s->small.id);
    find_and_repair(s, FSCK_ORPHAN, "/d/small");
    assert_content(s->rig, fs_live(s->small.id), slice_of_string("text"));
}

/* Then nothing tells whether sorted files have gone with it. */
static void lose_manifests(struct env *env) {
    assert_ok(object_sweep(env, OBJECT_MANIFEST, object_ids_have, &(object_ids){0}, &test_error));
}

static void test_count_that_disagrees_with_sound_data_is_recomputed(void **state) {
    struct scene *const s = *state;
    s->big.pages++;
    put_attr(s, &s->big);
    const int64_t miscounted = commit(s);
    find_and_repair(s, FSCK_CONTENT, "/d/big");
    assert_at(s, "/d/big", &s->big);
    assert_at(s, "/lost+found", NULL);
    assert_int_equal(fs_rig_attr(s->rig, fs_live(s->big.id)).pages, s->big.pages - 1);
    assert_int_equal(fs_read(s->rig->fs, (struct fs_ref){s->big.id, miscounted}, 0, 1, &(char){0}),
                     1);
}

static void
test_file_whose_data_went_without_a_trace_loses_its_name_and_fails_in_that_past(void **state) {
    struct scene *const s = *state;
    const struct chunk_writer writer = {&s->rows, s->batch, s->big.id, s->big.size, NULL};
    chunks_rewrite(&writer, &(struct chunk_layout){.index = 1, .base = ALL_PAGES}, 0, NULL);
    put_attr(s, &s->big);
    const int64_t harmed = commit(s);
    close_store(s);
    lose_manifests(s->rig->env);
    assert_repairs(s->rig->env, &s->told);
    fs_rig_reopen(s->rig);
    assert_at(s, "/d/big", NULL);
    assert_is_lost(s, &s->big, "-big");
    uint8_t byte;
    assert_int_equal(
        fs_read(s->rig->fs, (struct fs_ref){s->big.id, harmed}, FS_CHUNK_BYTES, 1, &byte), -EIO);
    assert_int_equal(
        fs_read(s->rig->fs, (struct fs_ref){s->big.id, s->before}, FS_CHUNK_BYTES, 1, &byte), 1);
}

static void test_data_beyond_the_size_is_kept(void **state) {
    struct scene *const s = *state;
    s->small.size = 1;
    put_attr(s, &s->small);
    find_and_repair(s, FSCK_CONTENT, "/d/small");
    assert_at(s, "/twin", &s->small);
    assert_content(s->rig, fs_live(s->small.id), slice_of_string("text"));
}

static void test_lost_attributes_are_made_up_and_private(void **state) {
    struct scene *const s = *state;
    const struct fs_attr *const all[] = {&(struct fs_attr){.id = FS_ROOT_ID}, &s->d, &s->big,
                                         &s->symlink, &s->tmp};
    for (size_t i = 0; i < VV_COUNT(all); i++) delete_family(s, all[i], FAMILY_META);
    find_and_repair(s, FSCK_ATTRIBUTES, "/");
    assert_at(s, "/d/sub/inner", &s->inner);
    assert_at(s, "/tmp/passing", &s->passing);
    assert_is_lost(s, &s->big, "-big");
    assert_is_lost(s, &s->symlink, "-symlink");
    assert_int_equal(fs_rig_attr(s->rig, fs_live(s->d.id)).mode, S_IFDIR | 0700);
    assert_int_equal(fs_rig_attr(s->rig, fs_live(s->big.id)).size, BIG_BYTES);
}

static void test_lost_acl_gives_nobody_more_and_history_stays_off(void **state) {
    struct scene *const s = *state;
    delete_family(s, &s->small, FAMILY_XATTR);
    delete_family(s, &s->tmp, FAMILY_XATTR);
    xattrs_count_in(&s->big, ACL_ACCESS_NAME);
    put_attr(s, &s->big);
    find_and_repair(s, FSCK_XATTRS, "/d/small");
    assert_int_equal(fs_rig_attr(s->rig, fs_live(s->big.id)).mode, S_IFREG | 0600);
    assert_at(s, "/tmp/passing", &s->passing);
}

static void test_malformed_cells_are_deleted(void **state) {
    struct scene *const s = *state;
    struct rows_key row;
    const vv_slice junk = slice_of_string("junk");
    for (uint32_t family = FAMILY_ENTRY; family <= FAMILY_DATA; family++) {
        const struct varve_column columns[] = {{rows_id_key(&row, s->big.id), family, SLICE_EMPTY},
                                               {slice_of("\0\0\0\0\0\0\0\2", 8), family, junk},
                                               {junk, family, junk}};
        for (size_t i = 0; i < VV_COUNT(columns); i++)
            varve_put(s->batch, s->rows.table, &columns[i], VARVE_AUTO_VERSION, junk);
    }
    rows_put_name(&s->rows, s->batch, (struct fs_name){s->d.id, "a/b"}, &s->inner);
    rows_put_name(&s->rows, s->batch, (struct fs_name){s->small.id, "in a file"}, &s->inner);
    find_and_repair(s, FSCK_MALFORMED, "/d/big");
    assert_at(s, "/d/big", &s->big);
    assert_int_equal(fs_rig_attr(s->rig, fs_live(s->inner.id)).nlink, 1);
}

static void test_counter_is_raised_above_ids_that_only_the_past_has(void **state) {
    struct scene *const s = *state;
    const struct fs_attr gone = {.id = 1 << 20, .mode = S_IFREG};
    put_attr(s, &gone);
    commit(s);
    rows_delete_orphan(&s->rows, s->batch, gone.id);
    find_and_repair(s, FSCK_COUNTER, NULL);
    assert_true(fs_rig_mkdir(s->rig, IN_ROOT("new")) > gone.id);
}

static void test_lost_header_costs_no_name_of_the_present(void **state) {
    struct scene *const s = *state;
    struct rows_key row;
    varve_delete_row(s->batch, s->rows.table, rows_id_key(&row, 0));
    find_and_repair(s, FSCK_HEADER, NULL);
    assert_at(s, "/d/sub/inner", &s->inner);
    assert_at(s, "/tmp/passing", &s->passing);
    struct fs_attr attr;
    assert_int_equal(fs_lookup(s->rig->fs, (struct fs_ref){FS_ROOT_ID, s->before}, "d", &attr),
                     -EIO);
}

static void test_views_whose_count_is_lost_are_forgotten(void **state) {
    struct scene *const s = *state;
    struct view_numbers *numbers = NULL;
    struct varve_table *table = NULL;
    struct view view;
    assert_ok(view_numbers_open(s->rig->db, (1U << VIEW_BITS) - 1, &numbers, &test_error));
    assert_ok(view_numbers_assign(numbers, s->before, "then", &view, &test_error));
    view_numbers_close(numbers);
    assert_open_is_clean(s->rig);
    assert_ok(varve_table_find(s->rig->db, "varve.views", &table, &test_error));
    varve_delete_row(s->batch, table, slice_of_string("c"));
    find_and_repair(s, FSCK_VIEWS, NULL);
}

static void test_problems_of_the_past_are_found_with_their_times_and_then_known(void **state) {
    struct scene *const s = *state;
    delete_entry(s, &s->sub, "inner");
    s->big.pages++;
    put_attr(s, &s->big);
    const int64_t from = commit(s);
    rows_put_name(&s->rows, s->batch, (struct fs_name){s->sub.id, "inner"}, &s->inner);
    s->big.pages--;
    put_attr(s, &s->big);
    const int64_t until = commit(s);
    close_store(s);

    assert_closed_is(s->rig->env, &s->told, FSCK_DAMAGED);
    assert_non_null(told_find(&s->told, FSCK_LINK, "/d/sub/inner"));
    const struct told_path *const found = told_find(&s->told, FSCK_CONTENT, "/d/big");
    assert_non_null(found);
    assert_int_equal(found->times.from, from);
    assert_int_equal(found->times.until, until);
    assert_repairs(s->rig->env, &s->told);
    assert_closed_is(s->rig->env, &s->told, FSCK_CLEAN);
    assert_true(told_has(&s->told, FSCK_PAST) && !told_has(&s->told, FSCK_LOST_CELLS));
    fs_rig_reopen(s->rig);
    assert_at(s, "/d/big", &s->big);
}

static void test_problem_is_found_behind_more_versions_than_one_count_holds(void **state) {
    struct scene *const s = *state;
    s->big.pages++;
    put_attr(s, &s->big);
    const int64_t from = commit(s);
    s->big.pages--;
    for (int i = 0; i < 70000; i++) {
        put_attr(s, &s->big);
        commit(s);
    }
    close_store(s);
    assert_closed_is(s->rig->env, &s->told, FSCK_DAMAGED);
    assert_int_equal(s->told.paths.len, 1);
    assert_int_equal(s->told.paths.at[0].times.from, from);
}

static void test_repair_finishes_after_a_power_cut_at_any_point(void **state) {
    struct scene *const s = *state;
    delete_family(s, &s->big, FAMILY_DATA);
    delete_entry(s, &s->d, "sub");
    close_store(s);
    lose_manifests(s->rig->env);
    struct env *const damaged = s->rig->env;
    bool was_cut = true;
    for (uint64_t call = 1; was_cut; call += 11) {
        struct env *const env = s->rig->env = mem_env_clone(damaged);
        mem_env_fail_call(env, call, MEM_FAULT_POWER_CUT);
        (void)fsck_run_repair(env, SLICE_EMPTY, NULL, told_anew(&s->told), &test_error);
        was_cut = mem_env_disarm(env);
        mem_env_reboot(env, MEM_LOSE_SOME);
        assert_true(assert_ok(fsck_run_repair(env, SLICE_EMPTY, NULL, told_anew(&s->told),
                                              &test_error)) != FSCK_DAMAGED);
        fs_rig_reopen(s->rig);
        assert_at(s, "/d/big", NULL);
        assert_at(s, "/d/sub/inner", &s->inner);
        assert_int_equal(fs_rig_attr(s->rig, fs_live(rig_resolve(s->rig, "/lost+found"))).size, 1);
        rig_close(s->rig);
        mem_env_free(env);
    }
    s->rig->env = damaged;
}

int main(void) {
    test_silence_log();
    const struct CMUnitTest tests[] = {
        SCENE_TEST(test_lost_entry_comes_back_from_its_link),
        SCENE_TEST(test_lost_links_come_back_from_their_entries),
        SCENE_TEST(test_half_a_rename_ends_with_the_newer_name),
        SCENE_TEST(test_dangling_entry_is_removed),
        SCENE_TEST(test_entry_gets_the_type_of_its_inode),
        SCENE_TEST(test_link_count_is_put_right),
        SCENE_TEST(test_directory_size_is_put_right_in_both_tables),
        SCENE_TEST(test_parent_is_put_right),
        SCENE_TEST(test_directory_with_two_names_keeps_the_newer),
        SCENE_TEST(test_unreachable_trees_go_to_lost_found_whatever_is_in_its_way),
        SCENE_TEST(test_unreachable_file_without_history_stays_without),
        SCENE_TEST(test_cycle_is_broken_into_lost_found),
        SCENE_TEST(test_named_file_is_taken_off_the_list_of_orphans),
        SCENE_TEST(test_count_that_disagrees_with_sound_data_is_recomputed),
        SCENE_TEST(test_file_whose_data_went_without_a_trace_loses_its_name_and_fails_in_that_past),
        SCENE_TEST(test_data_beyond_the_size_is_kept),
        SCENE_TEST(test_lost_attributes_are_made_up_and_private),
        SCENE_TEST(test_lost_acl_gives_nobody_more_and_history_stays_off),
        SCENE_TEST(test_malformed_cells_are_deleted),
        SCENE_TEST(test_counter_is_raised_above_ids_that_only_the_past_has),
        SCENE_TEST(test_lost_header_costs_no_name_of_the_present),
        SCENE_TEST(test_views_whose_count_is_lost_are_forgotten),
        SCENE_TEST(test_problems_of_the_past_are_found_with_their_times_and_then_known),
        SCENE_TEST(test_problem_is_found_behind_more_versions_than_one_count_holds),
        SCENE_TEST(test_repair_finishes_after_a_power_cut_at_any_point),
    };
    return RUN_TESTS(tests);
}
