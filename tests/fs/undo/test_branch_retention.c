/* Policies, ignore rules and quotas hold in branches, and take nothing that one shows. */
#include "fs/history/branch_setup.h"
#include "fs/history/dir_policies.h"
#include "fs/history/history_mark.h"
#include "fs/history/retained.h"
#include "fs/undo/expiry.h"
#include "fs/undo/purge_past.h"
#include "fs/undo/quota_meter.h"
#include "table/fsck.h"
#include "tests/fs/fsck/fsck_rig.h"
#include "tests/fs/undo/branch_rig.h"

#define IGNORED "ignored"
#define SHORT_NS (10 * VV_NS_PER_MINUTE)

enum {
    BLOB_BYTES = 60000
};

/* Neighbouring seeds give the same bytes, shifted, which would be stored as deltas. */
static vv_slice blob_of(uint64_t seed) {
    return rig_noise(seed << 32, BLOB_BYTES);
}

static int set_up(void **state) {
    fs_rig_setup(state);
    struct fs_rig *const t = *state;
    rig_retain(t, "all:forever");
    rig_mkdir(t, IGNORED);
    rig_mkdir(t, "db");
    assert_ok(dir_policy_set(rows_of(t), rig_id(t, "db"),
                             &(struct varve_retention){.all_ns = SHORT_NS}, &test_error));
    return ignore_rule_add(rows_of(t), IGNORED, &test_error);
}

static void pass_time(struct fs_rig *t, int64_t ns) {
    mem_env_pass_time(t->env, ns);
    rig_chmod(t, "", 0755); /* The time of the last commit is always kept. */
}

/* Returns how many blobs are left. */
static uint64_t collect(struct fs_rig *t, struct expiry *memory) {
    pass_time(t, 2 * SHORT_NS);
    assert_ok(expiry_run(t->fs, memory, EXPIRY_THINS_FIRST | EXPIRY_DROPS_INODES, &test_error));
    assert_ok(varve_gc(t->db, NULL, &test_error));
    assert_open_is_clean(t);
    return rig_blob_bytes(t) / BLOB_BYTES;
}

static void assert_blob(struct fs_rig *t, const char *path, uint64_t seed) {
    assert_content(t, fs_live(rig_id(t, path)), blob_of(seed));
}

static void test_what_a_branch_shows_stays_until_it_is_deleted(void **state) {
    struct fs_rig *const t = *state;
    struct expiry memory = {0};
    rig_mkdir(t, IGNORED "/sub");
    rig_save_bytes(t, IGNORED "/sub/f", blob_of(1));
    rig_save_bytes(t, "db/f", blob_of(2));
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_remove(t, IGNORED "/sub");
    rig_save(t, "db/f", "small");
    assert_ok(dir_policy_evict(rows_of(t), FS_ROOT_ID, varve_now(t->db), &test_error));
    assert_int_equal(collect(t, &memory), 2);
    assert_blob(&b, IGNORED "/sub/f", 1);
    assert_blob(&b, "db/f", 2);
    assert_ok(fs_branch_delete(t->fs, "b", &test_error));
    assert_int_equal(collect(t, &memory), 0);
    expiry_free(&memory);
}

static void test_rules_free_what_was_written_in_a_branch(void **state) {
    struct fs_rig *const t = *state;
    struct expiry memory = {0};
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_save_bytes(&b, IGNORED "/shared", blob_of(1));
    struct fs_rig c = rig_fork(&b, "c", VARVE_PRESENT);
    rig_remove(&b, IGNORED "/shared");
    for (uint64_t i = 10; i < 13; i++) {
        rig_save_bytes(&b, "db/f", blob_of(i));
        rig_save_bytes(&c, IGNORED "/passing", blob_of(i + 10));
        const struct fs_ref passing = {rig_id(&c, IGNORED "/passing"), fs_rig_moment(t)};
        rig_remove(&c, IGNORED "/passing");
        assert_int_equal(collect(t, &memory), 2);
        assert_int_equal(rows_get_attr(rows_of(&c), passing, &(struct fs_attr){0}, &test_error), 0);
    }
    assert_blob(&b, "db/f", 12);
    assert_blob(&c, IGNORED "/shared", 1);
    expiry_free(&memory);
}

static void test_passing_file_under_an_inherited_name_leaves_a_sound_past(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, IGNORED "/f", "inherited");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_remove(&b, IGNORED "/f");
    rig_save_bytes(&b, IGNORED "/f", blob_of(1));
    rig_remove(&b, IGNORED "/f");
    assert_int_equal(collect(t, NULL), 0);
}

static void test_rule_stays_while_only_a_branch_has_its_directory(void **state) {
    struct fs_rig *const t = *state;
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_mkdir(&b, "own");
    const struct fs_ref own = fs_live(rig_id(&b, "own"));
    const vv_slice off = slice_of_string(FS_HISTORY_OFF);
    assert_int_equal(history_mark_set(b.fs, own.id, off, 0), 0);
    assert_int_equal(history_mark_set(b.fs, rig_id(&b, "db"), off, 0), -EPERM);
    collect(t, NULL);
    assert_true(retained_is_marked(t->db, own));
    assert_ok(fs_branch_delete(t->fs, "b", &test_error));
    collect(t, NULL);
    assert_false(retained_is_marked(t->db, own));
}

static void test_first_policy_never_passes_off_a_branchs_lost_time_as_kept(void **state) {
    struct fs_rig *const t = *state;
    const struct varve_retention forever = {.all_ns = VARVE_FOREVER};
    rig_mkdir(t, "moved");
    rig_mkdir(t, "db/stays");
    rig_mkdir(t, "hidden");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_move(&b, "moved", "db/moved");
    rig_move(&b, "hidden", IGNORED "/hidden");
    rig_save(&b, "db/moved/f", "passing");
    const struct fs_ref then = {rig_id(t, "moved"), fs_rig_moment(t)};
    rig_remove(&b, "db/moved/f");
    collect(t, NULL);

    assert_ok(dir_policy_set(rows_of(t), rig_id(t, "db/stays"), &forever, &test_error));
    assert_ok(dir_policy_set(rows_of(t), rig_id(t, "hidden"), &forever, &test_error));
    assert_int_equal(dir_policy_set(rows_of(t), then.id, &forever, &test_error), -EBUSY);
    assert_non_null(strstr(test_error.msg, "branch 'b'"));
    struct retained r;
    assert_ok(retained_open(rows_of(&b), VARVE_PRESENT, &r, &test_error));
    assert_int_equal(retained_state_of(&r, then, &test_error), RETAINED_EXPIRED);
    retained_close(&r);
    assert_open_is_clean(t);

    assert_ok(fs_branch_delete(t->fs, "b", &test_error));
    assert_ok(dir_policy_set(rows_of(t), then.id, &forever, &test_error));
}

/* ---- Branches of the past ---- */

/* Returns a time of which the ignored directory has lost a part. */
static int64_t lose_half(struct fs_rig *t) {
    assert_ok(dir_policy_set(rows_of(t), rig_id(t, "db"), NULL, &test_error));
    rig_mkdir(t, IGNORED "/sub");
    rig_save(t, IGNORED "/sub/dropped", "1");
    rig_save(t, IGNORED "/sub/rewritten", "2");
    rig_save(t, IGNORED "/linked", "3");
    rig_link(t, IGNORED "/linked", "outside");
    const int64_t time = fs_rig_moment(t);
    rig_remove(t, IGNORED "/sub/dropped");
    rig_save(t, IGNORED "/sub/rewritten", "new");
    collect(t, NULL);
    return time;
}

static void test_branch_of_the_past_has_ignored_directories_empty(void **state) {
    struct fs_rig *const t = *state;
    const int64_t time = lose_half(t);
    assert_ok(ignore_rule_remove(rows_of(t), IGNORED, &test_error));
    pass_time(t, SHORT_NS);
    const int64_t before_making = fs_rig_moment(t);
    struct fs_rig b = rig_fork(t, "b", time);
    struct fs_rig c = rig_fork(&b, "c", before_making);
    assert_paths(&b, VARVE_PRESENT, "db ignored outside");
    assert_paths(&c, VARVE_PRESENT, "db ignored outside");
    assert_string_equal(rig_read(&b, "outside"), "3");
    assert_int_equal(rig_id(t, "outside"), rig_id(t, IGNORED "/linked"));

    struct retained r;
    assert_ok(retained_open(rows_of(&b), VARVE_PRESENT, &r, &test_error));
    const struct fs_ref dir = {rig_id(t, IGNORED), before_making};
    assert_int_equal(retained_state_of(&r, dir, &test_error), RETAINED_IGNORED);
    retained_close(&r);
    collect(t, NULL);
}

static void test_setup_moves_with_a_rewind_of_the_clock(void **state) {
    struct fs_rig *const t = *state;
    rig_close(t);
    mem_env_reboot(t->env, MEM_LOSE_ALL);
    mem_env_step_wall_clock(t->env, 100 * VV_NS_PER_DAY);
    fs_rig_reopen(t);
    rig_save_bytes(t, IGNORED "/f", blob_of(1));
    const int64_t time = fs_rig_moment(t);
    pass_time(t, SHORT_NS);
    const struct fs_rig parent = rig_fork(t, "parent", time);
    (void)rig_fork(&parent, "child", VARVE_PRESENT);

    struct rewind_outcome outcome;
    rig_close(t);
    mem_env_step_wall_clock(t->env, -100 * VV_NS_PER_DAY);
    assert_ok(rewind_clock(t->env, SLICE_EMPTY, &outcome, &test_error));
    fs_rig_reopen(t);
    struct fs_rig child = rig_tree(t, "child");
    period_list setups = {0};
    assert_ok(branch_setup_list(rows_of(&child), &setups, &test_error));
    assert_true(setups.len == 1);
    assert_int_equal(setups.at[0].from, time - outcome.removed_ns);
    assert_true(setups.at[0].until > setups.at[0].from);
    VEC_FREE(&setups);
    assert_open_is_clean(t);
}

static void test_power_cut_leaves_no_branch_or_an_emptied_one(void **state) {
    struct fs_rig *const t = *state;
    const int64_t time = lose_half(t);
    rig_close(t);
    bool has_struck = true;
    for (uint64_t call = 1; has_struck; call++) {
        struct fs_rig trial = {.env = mem_env_clone(t->env)};
        fs_rig_reopen(&trial);
        test_silence_log();
        mem_env_fail_call(trial.env, call, MEM_FAULT_POWER_CUT);
        const int rc = new_branch(trial.fs, "b", time, &test_error);
        has_struck = mem_env_disarm(trial.env);
        fs_rig_cut_power(&trial);
        assert_open_is_clean(&trial);
        const bool is_made = rig_has_branch(&trial, "b");
        assert_true(rc < 0 || is_made);
        struct fs_rig b = is_made ? rig_tree(&trial, "b") : rig_fork(&trial, "b", time);
        assert_paths(&b, VARVE_PRESENT, "db ignored outside");
        rig_close(&trial);
        mem_env_free(trial.env);
    }
}

static void assert_refused(struct fs_rig *t, int64_t time, int status, const char *path) {
    assert_int_equal(new_branch(t->fs, "b", time, &test_error), status);
    assert_non_null(strstr(test_error.msg, path));
    assert_false(rig_has_branch(t, "b"));
}

static void test_time_that_a_directory_has_given_up_is_refused(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "db/f", "old");
    const int64_t time = fs_rig_moment(t);
    rig_save(t, "db/f", "new");
    collect(t, NULL);
    assert_refused(t, time, -ERANGE, "/db ");
}

static void test_lock_does_not_keep_the_name_of_a_refused_branch(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "db/f", "old");
    const int64_t time = fs_rig_moment(t);
    rig_save(t, "db/f", "new");
    collect(t, NULL);
    assert_ok(varve_retention_set_with_lock(
        t->db, NULL, &(struct varve_policy){.all_ns = VARVE_FOREVER}, VV_NS_PER_DAY, &test_error));
    assert_refused(t, time, -ERANGE, "/db ");
    rig_fork(t, "b", VARVE_PRESENT);
    assert_int_equal(fs_branch_delete(t->fs, "b", &test_error), -EPERM);
}

static void test_time_whose_content_was_discarded_is_refused(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "f", "old");
    const int64_t time = fs_rig_moment(t);
    rig_save(t, "f", "new");
    assert_ok(purge_past_run(t->fs, &(struct purge_past_request){.path = "f"},
                             &(struct purge_past_result){0}, &test_error));
    assert_refused(t, time, -ENODATA, "/f ");
}

/* ---- Quotas ---- */

static int try_write(struct fs_rig *t, const char *path, uint64_t seed) {
    const uint64_t id = rig_id(t, path);
    assert_ok(fs_open_file(t->fs, id));
    const int rc = fs_write(t->fs, id, 0, blob_of(seed));
    fs_rig_close_file(t, id);
    return rc;
}

static void test_live_limit_holds_in_branches_from_before_and_after_it_was_set(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "q");
    rig_save(t, "q/1", "");
    rig_save(t, "q/2", "");
    struct fs_rig trees[] = {*t, rig_fork(t, "before", VARVE_PRESENT), *t};
    const struct quota_limits limits = {rig_id(t, "q"), BLOB_BYTES * 3 / 2, VV_MIB};
    assert_ok(quotas_set(t->fs, &limits, &test_error));
    trees[2] = rig_fork(t, "after", VARVE_PRESENT);
    for (size_t i = 0; i < VV_COUNT(trees); i++) {
        assert_int_equal(try_write(&trees[i], "q/1", 1), 0);
        assert_int_equal(try_write(&trees[i], "q/2", 2), -EDQUOT);
    }
}

static void test_full_history_in_a_branch_costs_only_its_own_past(void **state) {
    struct fs_rig *const t = *state;
    quotas_set_meter(t->fs, quota_meter);
    rig_mkdir(t, "q");
    rig_save_bytes(t, "q/f", blob_of(1));
    const struct fs_ref first = {rig_id(t, "q/f"), fs_rig_moment(t)};
    rig_save_bytes(t, "q/f", blob_of(2));
    const struct quota_limits limits = {rig_id(t, "q"), VV_MIB, BLOB_BYTES * 5 / 2};
    assert_ok(quotas_set(t->fs, &limits, &test_error));
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    for (uint64_t seed = 10; seed < 14; seed++) assert_int_equal(try_write(&b, "q/f", seed), 0);
    assert_int_equal(try_write(&b, "q/f", 14), -EDQUOT);

    pass_time(t, 3 * VV_NS_PER_DAY);
    quotas_forget_refusals(t->fs);
    assert_int_equal(try_write(&b, "q/f", 14), 0);
    assert_int_equal(collect(t, NULL), 4);
    assert_content(t, first, blob_of(1));
    struct retained r;
    assert_ok(retained_open(rows_of(t), VARVE_PRESENT, &r, &test_error));
    assert_int_equal(retained_state_of_file(&r, first, &test_error), RETAINED_KEPT);
    retained_close(&r);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, fs_rig_teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_what_a_branch_shows_stays_until_it_is_deleted),
        TEST(test_rules_free_what_was_written_in_a_branch),
        TEST(test_passing_file_under_an_inherited_name_leaves_a_sound_past),
        TEST(test_rule_stays_while_only_a_branch_has_its_directory),
        TEST(test_first_policy_never_passes_off_a_branchs_lost_time_as_kept),
        TEST(test_branch_of_the_past_has_ignored_directories_empty),
        TEST(test_setup_moves_with_a_rewind_of_the_clock),
        TEST(test_power_cut_leaves_no_branch_or_an_emptied_one),
        TEST(test_time_that_a_directory_has_given_up_is_refused),
        TEST(test_lock_does_not_keep_the_name_of_a_refused_branch),
        TEST(test_time_whose_content_was_discarded_is_refused),
        TEST(test_live_limit_holds_in_branches_from_before_and_after_it_was_set),
        TEST(test_full_history_in_a_branch_costs_only_its_own_past),
    };
    return RUN_TESTS(tests);
}
