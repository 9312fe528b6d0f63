/* Branches as trees of one filesystem, without a mount. */
#include <pthread.h>

#include "fs/core/actors_removal.h"
#include "fs/core/branches.h"
#include "tests/fs/core/fs_rig.h"

/* The rig's functions work on whichever tree its `fs` is. */
static struct fs_rig open_branch(const struct fs_rig *t, const char *name) {
    struct fs_rig branch = *t;
    assert_ok(fs_branch_open(t->fs, name, &branch.fs, &test_error));
    return branch;
}

static struct fs_rig make_branch(const struct fs_rig *parent, const char *name) {
    assert_ok(fs_branch_create(parent->fs, name, VARVE_PRESENT, &test_error));
    return open_branch(parent, name);
}

static uint64_t make_file(struct fs_rig *t, struct fs_name name, const char *content) {
    const uint64_t id = fs_rig_create(t, name, content);
    fs_rig_close_file(t, id);
    return id;
}

static void assert_text(struct fs_rig *t, uint64_t id, const char *text) {
    assert_content(t, fs_live(id), slice_of_string(text));
}

static void test_trees_buffer_their_own_writes_and_closing_commits_all(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = fs_rig_create(t, IN_ROOT("f"), "both");
    struct fs_rig a = make_branch(t, "a");
    assert_ok(fs_write(t->fs, id, 4, slice_of_string(" main")));
    assert_ok(fs_open_file(a.fs, id));
    assert_ok(fs_write(a.fs, id, 4, slice_of_string(" a")));
    assert_text(t, id, "both main");
    assert_text(&a, id, "both a");
    fs_branch_release(a.fs);

    fs_rig_reopen(t);
    a = open_branch(t, "a");
    assert_text(t, id, "both main");
    assert_text(&a, id, "both a");
    fs_branch_release(a.fs);
}

static void test_no_two_trees_hand_out_one_id_even_after_a_power_cut(void **state) {
    struct fs_rig *const t = *state;
    struct fs_rig a = make_branch(t, "a");
    const uint64_t first = make_file(&a, IN_ROOT("f"), "");
    const uint64_t second = make_file(t, IN_ROOT("f"), "");
    fs_branch_release(a.fs);
    fs_rig_cut_power(t);
    a = open_branch(t, "a");
    const uint64_t third = make_file(&a, IN_ROOT("g"), "");
    assert_true(first < second && second < third);
    fs_branch_release(a.fs);
}

static void test_orphan_of_the_parent_goes_from_the_branch_alone(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = fs_rig_create(t, IN_ROOT("f"), "still open");
    assert_ok(fs_unlink(t->fs, IN_ROOT("f")));
    struct fs_rig a = make_branch(t, "a");
    assert_int_equal(fs_getattr(a.fs, fs_live(id), &(struct fs_attr){0}), -ESTALE);
    assert_text(t, id, "still open");
    fs_branch_release(a.fs);
}

static void test_deleted_branch_is_stale_and_holds_up_no_commit(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = make_file(t, IN_ROOT("f"), "main");
    struct fs_rig old = make_branch(t, "a");
    assert_ok(fs_open_file(old.fs, id));
    assert_ok(fs_write(old.fs, id, 0, slice_of_string("lost")));
    assert_ok(fs_branch_delete(t->fs, "a", &test_error));
    assert_ok(fs_commit(t->fs, &test_error));

    struct fs_rig namesake = make_branch(t, "a");
    assert_int_equal(fs_write(old.fs, id, 0, slice_of_string("late")), -ESTALE);
    assert_int_equal(fs_lookup(old.fs, fs_live(FS_ROOT_ID), "f", &(struct fs_attr){0}), -ESTALE);
    assert_fails(fs_branch_create(old.fs, "b", VARVE_PRESENT, &test_error), -ENOENT);
    fs_release(old.fs, id);
    fs_branch_release(old.fs);
    assert_text(&namesake, id, "main");
    fs_branch_release(namesake.fs);
}

enum use {
    USE_NONE,
    USE_CREATE,
    USE_WRITE,
    USE_OPEN,
    USE_REPLACE_BRANCH,
};

struct late_use {
    struct fs_rig *branch;
    uint64_t id;
    enum use use;
};

/* Stands for a program that comes just after the check has passed. */
static int use_and_approve(void *context, struct fs *branch, vv_error *err) {
    const struct late_use *const u = context;
    if (u->use == USE_CREATE) make_file(u->branch, IN_ROOT("new"), "late");
    if (u->use == USE_OPEN || u->use == USE_WRITE) assert_ok(fs_open_file(branch, u->id));
    if (u->use == USE_WRITE) assert_ok(fs_write(branch, u->id, 0, slice_of_string("late")));
    if (u->use != USE_REPLACE_BRANCH) return 0;
    assert_ok(fs_branch_delete(branch, "a", err));
    return fs_branch_create(fs_main_tree(branch), "a", VARVE_PRESENT, err);
}

static int delete_after(struct fs_rig *branch, uint64_t id, enum use use) {
    return fs_branch_delete_if(branch->fs, use_and_approve, &(struct late_use){branch, id, use},
                               &test_error);
}

static void test_use_after_the_check_keeps_a_branch_from_being_deleted(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = make_file(t, IN_ROOT("f"), "main");
    struct fs_rig a = make_branch(t, "a");
    assert_fails(delete_after(&a, id, USE_CREATE), -EBUSY);
    assert_fails(delete_after(&a, id, USE_OPEN), -EBUSY);
    fs_release(a.fs, id);
    assert_fails(delete_after(&a, id, USE_WRITE), -EBUSY);
    fs_release(a.fs, id);
    assert_text(&a, id, "late");

    assert_fails(delete_after(&a, id, USE_REPLACE_BRANCH), -ENOENT);
    fs_branch_release(a.fs);
    a = open_branch(t, "a");
    assert_ok(delete_after(&a, id, USE_NONE));
    assert_int_equal(fs_open_file(a.fs, id), -ESTALE);
    fs_branch_release(a.fs);
}

struct writer {
    struct fs *fs;
    uint64_t id;
    pthread_barrier_t has_begun;
    int end;
};

static void *write_until_refused(void *argument) {
    struct writer *const w = argument;
    w->end = fs_open_file(w->fs, w->id);
    pthread_barrier_wait(&w->has_begun);
    for (unsigned i = 0; w->end == 0; i++)
        w->end = i % 4 == 3 ? fs_flush(w->fs, w->id)
                            : fs_write(w->fs, w->id, 0, slice_of_string("more"));
    fs_release(w->fs, w->id);
    fs_branch_release(w->fs);
    return NULL;
}

static void test_writer_in_a_branch_that_is_being_deleted_ends_with_estale(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = make_file(t, IN_ROOT("f"), "main");
    for (int round = 0; round < 20; round++) {
        struct writer w = {.fs = make_branch(t, "a").fs, .id = id};
        pthread_t thread;
        pthread_barrier_init(&w.has_begun, NULL, 2);
        assert_int_equal(pthread_create(&thread, NULL, write_until_refused, &w), 0);
        pthread_barrier_wait(&w.has_begun);
        assert_ok(fs_branch_delete(t->fs, "a", &test_error));
        assert_ok(fs_commit(t->fs, &test_error));
        pthread_join(thread, NULL);
        pthread_barrier_destroy(&w.has_begun);
        assert_int_equal(w.end, -ESTALE);
    }
    assert_text(t, id, "main");
}

static int count_table(void *count, struct varve_table *table) {
    *(int *)count +=
        branch_name_in(BRANCH_TABLE_PREFIX, table) || branch_name_in(BRANCH_SCRATCH_PREFIX, table);
    return 0;
}

/* Returns whether it is there. */
static bool assert_whole_or_gone(struct fs_rig *t, uint64_t file) {
    int tables = 0;
    assert_ok(varve_table_list(t->db, VARVE_PRESENT, count_table, &tables, &test_error));
    if (tables == 0) return false;
    struct fs_rig a = open_branch(t, "a");
    assert_text(&a, file, "no history");
    fs_branch_release(a.fs);
    return true;
}

/* Returns whether the power was cut. */
static bool cut_power_at(uint64_t nth, bool deletes) {
    void *state = NULL;
    assert_ok(fs_rig_setup(&state));
    struct fs_rig *const t = state;
    const uint64_t dir = fs_rig_mkdir(t, IN_ROOT("cache"));
    assert_ok(fs_set_xattr(t->fs, dir, FS_HISTORY_NAME, slice_of_string(FS_HISTORY_OFF), 0));
    const uint64_t file = make_file(t, (struct fs_name){dir, "f"}, "no history");
    assert_false(fs_keeps_history(file));
    if (deletes) assert_ok(fs_branch_create(t->fs, "a", VARVE_PRESENT, &test_error));
    assert_ok(varve_sync(t->db, &test_error));

    test_silence_log();
    mem_env_fail_call(t->env, nth, MEM_FAULT_POWER_CUT);
    const int rc = deletes ? fs_branch_delete(t->fs, "a", &test_error)
                           : fs_branch_create(t->fs, "a", VARVE_PRESENT, &test_error);
    const bool was_cut = mem_env_disarm(t->env);
    fs_rig_cut_power(t);
    const bool exists = assert_whole_or_gone(t, file);
    assert_true(rc < 0 ? was_cut : exists != deletes);
    assert_text(t, file, "no history");
    assert_ok(fs_rig_teardown(&state));
    return was_cut;
}

static void test_power_cut_leaves_a_branch_with_its_files_without_history_or_none(void **state) {
    (void)state;
    for (uint64_t nth = 1; cut_power_at(nth, false);) nth++;
    for (uint64_t nth = 1; cut_power_at(nth, true);) nth++;
}

static int count_actor(struct fs_rig *t, uint32_t number) {
    struct actor_rows rows;
    assert_ok(actor_rows_find(t->db, &rows, &test_error));
    return assert_ok(actor_rows_get_actor(&rows, number, &(struct actor){0}, &test_error));
}

static void let_all_expire(struct fs_rig *t) {
    actor_set_current(NULL);
    mem_env_pass_time(t->env, 3 * VV_NS_PER_HOUR);
    assert_ok(
        fs_setattr(t->fs, FS_ROOT_ID, FS_SET_MTIME, &(struct fs_attr){0}, &(struct fs_attr){0}));
    assert_ok(varve_retention_set(t->db, NULL, &(struct varve_policy){0}, &test_error));
    assert_ok(varve_gc(t->db, NULL, &test_error));
    assert_ok(actors_prune(t->fs, &test_error));
}

static void test_actor_of_a_branchs_change_stays_as_long_as_the_branch(void **state) {
    struct fs_rig *const t = *state;
    struct fs_rig a = make_branch(t, "a");
    fs_rig_act_as(1, "ann", 0);
    const uint32_t ann = fs_rig_attr(t, fs_live(make_file(t, IN_ROOT("f"), "main"))).actor;
    fs_rig_act_as(2, "bob", 0);
    const uint64_t id = make_file(&a, IN_ROOT("f"), "a");
    const uint32_t bob = fs_rig_attr(&a, fs_live(id)).actor;
    /* Then only the snapshot shows what he did. */
    assert_ok(varve_snapshot_create(t->db, "s", VARVE_PRESENT, NULL, &test_error));
    fs_rig_act_as(3, "cat", 0);
    assert_ok(fs_rename(a.fs, IN_ROOT("f"), IN_ROOT("g"), FS_RENAME_REPLACE));
    const uint32_t cat = fs_rig_attr(&a, fs_live(id)).actor;
    fs_branch_release(a.fs);

    let_all_expire(t);
    assert_int_equal(count_actor(t, ann), 0);
    assert_int_equal(count_actor(t, bob) + count_actor(t, cat), 2);
    assert_ok(fs_branch_delete(t->fs, "a", &test_error));
    let_all_expire(t);
    assert_int_equal(count_actor(t, bob) + count_actor(t, cat), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_trees_buffer_their_own_writes_and_closing_commits_all),
        FS_TEST(test_no_two_trees_hand_out_one_id_even_after_a_power_cut),
        FS_TEST(test_orphan_of_the_parent_goes_from_the_branch_alone),
        FS_TEST(test_deleted_branch_is_stale_and_holds_up_no_commit),
        FS_TEST(test_use_after_the_check_keeps_a_branch_from_being_deleted),
        FS_TEST(test_writer_in_a_branch_that_is_being_deleted_ends_with_estale),
        cmocka_unit_test(test_power_cut_leaves_a_branch_with_its_files_without_history_or_none),
        FS_TEST(test_actor_of_a_branchs_change_stays_as_long_as_the_branch),
    };
    return RUN_TESTS(tests);
}
