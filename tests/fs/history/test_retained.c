/* Which times each directory keeps, under policies of directories and ignore rules. */
#include <stdio.h>

#include "fs/history/dir_policies.h"
#include "fs/history/history.h"
#include "fs/history/retained.h"
#include "fs/views/instants.h"
#include "fs/views/time_text.h"
#include "table/fsck.h"
#include "table/system_tables.h"
#include "tests/fs/history/history_rig.h"
#include "tests/support/rng.h"

#define HOUR VV_NS_PER_HOUR
#define DAY VV_NS_PER_DAY

static void retain_dir(struct fs_rig *t, const char *path, const char *text) {
    struct varve_retention policy;
    if (text) assert_ok(varve_retention_parse(text, &policy, &(int64_t){0}, &test_error));
    assert_ok(dir_policy_set(rows_of(t), rig_id(t, path), text ? &policy : NULL, &test_error));
}

/* With a commit, since the time of the last one is always kept. */
static void age(struct fs_rig *t, int64_t ns) {
    mem_env_pass_time(t->env, ns);
    rig_save(t, "clock", "tick");
    assert_ok(system_thin(t->db, &test_error));
}

static bool lists(const period_list *list, int64_t time) {
    const struct period_range range =
        periods_overlapping(list->at, list->len, (struct period){time, time + 1});
    return range.first < range.end;
}

static int state_of(struct fs_rig *t, uint64_t dir, int64_t time) {
    if (moment_from(rows_of(t), time) != time) return RETAINED_EXPIRED;
    struct retained r;
    assert_ok(retained_open(rows_of(t), time, &r, &test_error));
    const int state = assert_ok(retained_state_of(&r, (struct fs_ref){dir, time}, &test_error));
    retained_close(&r);
    return state;
}

#define assert_state(path, time, state) assert_int_equal(state_of(t, rig_id(t, path), time), state)

static bool has_lost(struct fs_rig *t, uint64_t id, int64_t time) {
    struct retained r;
    period_list lost = {0};
    assert_ok(retained_open(rows_of(t), VARVE_PRESENT, &r, &test_error));
    assert_ok(retained_lost_of_file(&r, id, &lost, &test_error));
    const bool is_lost = lists(&lost, time);
    VEC_FREE(&lost);
    retained_close(&r);
    return is_lost;
}

static void test_retained_shorter_and_longer_policies_outlast_a_power_cut(void **state) {
    struct fs_rig *t = *state;
    rig_mkdir(t, "db");
    rig_mkdir(t, "legal");
    rig_mkdir(t, "legal/contracts");
    rig_retain(t, "all:1d");
    retain_dir(t, "db", "all:1h");
    retain_dir(t, "legal/contracts", "all:1y");
    fs_rig_cut_power(t);
    const int64_t then = fs_rig_moment(t);

    age(t, 2 * HOUR);
    assert_state("db", then, RETAINED_EXPIRED);
    assert_state("", then, RETAINED_KEPT);
    age(t, 30 * DAY);
    assert_ok(varve_gc(t->db, NULL, &test_error));
    fs_rig_cut_power(t);
    assert_state("", then, RETAINED_EXPIRED);
    assert_state("legal", then, RETAINED_EXPIRED);
    assert_state("legal/contracts", then, RETAINED_KEPT);
    assert_true(varve_readable_after(t->db, NULL, then) > then); /* Other tables keep no more. */

    struct retained r;
    assert_ok(retained_open(rows_of(t), then, &r, &test_error));
    const struct fs_ref legal = {rig_id(t, "legal"), then};
    const struct fs_ref db = {rig_id(t, "db"), then};
    assert_int_equal(retained_leads_to_kept(&r, legal, &test_error), true);
    assert_int_equal(retained_leads_to_kept(&r, db, &test_error), false);
    retained_close(&r);

    retain_dir(t, "legal/contracts", NULL);
    age(t, HOUR);
    assert_true(moment_from(rows_of(t), then) > then);
}

static void test_retained_instant_follows_the_best_link_of_that_time(void **state) {
    struct fs_rig *t = *state;
    rig_mkdir(t, "db");
    retain_dir(t, "db", "all:0");
    rig_save(t, "file", "1");
    const uint64_t id = rig_id(t, "file");
    const int64_t outside = fs_rig_moment(t);
    rig_link(t, "file", "db/file");
    const int64_t both = fs_rig_moment(t);
    assert_ok(fs_unlink(t->fs, IN_ROOT("file")));
    const int64_t inside = fs_rig_moment(t);
    rig_move(t, "db/file", "file");
    const int64_t back = fs_rig_moment(t);
    age(t, HOUR);
    assert_false(has_lost(t, id, outside) || has_lost(t, id, both) || has_lost(t, id, back));
    assert_true(has_lost(t, id, inside));
}

static void test_retained_snapshots_pins_and_locks_override_policies_and_quotas(void **state) {
    struct fs_rig *t = *state;
    rig_mkdir(t, "db");
    rig_mkdir(t, "home");
    int64_t times[4];
    for (size_t i = 0; i < VV_COUNT(times); i++) {
        age(t, HOUR);
        times[i] = fs_rig_moment(t);
    }
    assert_ok(dir_policy_evict(rows_of(t), rig_id(t, "home"), times[0] - 1, &test_error));
    age(t, VV_NS_PER_MINUTE);

    struct varve_pin *pin = NULL;
    const struct varve_policy policy = {.all_ns = DAY};
    assert_ok(varve_snapshot_create(t->db, "s", times[1], NULL, &test_error));
    assert_ok(varve_pin(t->db, rows_of(t)->table, times[2], &pin, &test_error));
    assert_ok(varve_retention_set_with_lock(t->db, NULL, &policy, HOUR / 2, &test_error));
    retain_dir(t, "db", "all:0");
    assert_ok(dir_policy_evict(rows_of(t), rig_id(t, "home"), VARVE_FOREVER, &test_error));
    age(t, VV_NS_PER_MINUTE);
    for (size_t i = 0; i < VV_COUNT(times); i++) {
        assert_state("db", times[i], i ? RETAINED_KEPT : RETAINED_EXPIRED);
        assert_state("home", times[i], i ? RETAINED_KEPT : RETAINED_EXPIRED);
        assert_state("", times[i], RETAINED_KEPT);
    }
    varve_unpin(pin);
    assert_fails_saying(ignore_rule_add(rows_of(t), "db", &test_error), -EPERM, "locked");
}

static void
test_retained_ignore_rule_holds_from_when_it_is_added_until_it_is_removed(void **state) {
    struct fs_rig *t = *state;
    rig_mkdir(t, "a.cache");
    rig_mkdir(t, "a.cache/sub");
    rig_save(t, "a.cache/sub/file", "1");
    const int64_t before = fs_rig_moment(t);
    assert_fails(ignore_rule_add(rows_of(t), "a/b", &test_error), -EINVAL);
    assert_ok(ignore_rule_add(rows_of(t), "*.cache", &test_error));
    rig_save(t, "a.cache/sub/file", "2");
    int64_t during = 0;
    assert_ok(varve_snapshot_create(t->db, "s", VARVE_PRESENT, &during, &test_error));
    rig_move(t, "a.cache", "plain");
    const int64_t renamed = fs_rig_moment(t);
    rig_move(t, "plain", "a.cache");
    assert_ok(ignore_rule_remove(rows_of(t), "*.cache", &test_error));
    assert_fails(ignore_rule_remove(rows_of(t), "*.cache", &test_error), -ENOENT);
    age(t, HOUR);
    const int64_t after = fs_rig_moment(t);
    fs_rig_reopen(t);

    const uint64_t id = rig_id(t, "a.cache/sub/file");
    assert_state("a.cache/sub", before, RETAINED_KEPT);
    assert_state("a.cache/sub", during, RETAINED_IGNORED);
    assert_state("a.cache/sub", renamed, RETAINED_KEPT);
    assert_state("a.cache/sub", after, RETAINED_KEPT);
    assert_true(has_lost(t, id, during));
    assert_false(has_lost(t, id, before) || has_lost(t, id, renamed) || has_lost(t, id, after));
}

static int64_t resolved(struct fs_rig *t, const char *text) {
    struct instant found;
    assert_ok(instant_find(t->fs, text, &found, &test_error));
    return found.time;
}

static void test_retained_rough_time_leads_to_one_that_the_root_has_kept(void **state) {
    struct fs_rig *t = *state;
    rig_mkdir(t, "legal");
    rig_retain(t, "all:1h+hourly:1d");
    retain_dir(t, "legal", "all:1y");
    for (int i = 0; i < 8; i++) age(t, 4 * HOUR);
    assert_state("", resolved(t, "10h-ago"), RETAINED_KEPT);

    char text[TIME_TEXT_SIZE];
    const int64_t exact = varve_time_ago(t->db, 10 * HOUR);
    time_format(exact, text);
    assert_int_equal(resolved(t, text), exact);
    assert_state("legal", exact, RETAINED_KEPT);
    assert_true(resolved(t, "30h-ago") >= exact - 20 * HOUR);
}

static void close_rig(struct fs_rig *t) {
    assert_ok(fs_close(t->fs, &test_error));
    assert_ok(varve_close(t->db, &test_error));
    t->fs = NULL;
    t->db = NULL;
}

static void test_retained_rewinding_the_clock_moves_the_rules_with_the_history(void **state) {
    struct fs_rig *t = *state;
    close_rig(t);
    mem_env_reboot(t->env, MEM_LOSE_ALL);
    mem_env_step_wall_clock(t->env, 365 * DAY);
    fs_rig_reopen(t);
    rig_mkdir(t, "db");
    rig_mkdir(t, "db/moved");
    rig_mkdir(t, "target");
    retain_dir(t, "db", "all:0");
    int64_t times[3];
    for (size_t i = 0; i < VV_COUNT(times); i++) {
        if (i == 1) assert_ok(ignore_rule_add(rows_of(t), "target", &test_error));
        if (i == 2) assert_ok(ignore_rule_remove(rows_of(t), "target", &test_error));
        if (i == 2) rig_move(t, "db/moved", "moved");
        times[i] = fs_rig_moment(t);
        age(t, HOUR);
    }
    retain_dir(t, "moved", "all:1y");
    retain_dir(t, "moved", NULL);
    close_rig(t);

    struct rewind_outcome outcome;
    mem_env_step_wall_clock(t->env, -365 * DAY);
    assert_ok(rewind_clock(t->env, SLICE_EMPTY, &outcome, &test_error));
    assert_true(outcome.removed_ns > 364 * DAY);
    fs_rig_reopen(t);
    for (size_t i = 0; i < VV_COUNT(times); i++) {
        const int64_t time = times[i] - outcome.removed_ns;
        assert_state("db", time, RETAINED_EXPIRED);
        assert_state("moved", time, i < 2 ? RETAINED_EXPIRED : RETAINED_KEPT);
        assert_state("target", time, i == 1 ? RETAINED_IGNORED : RETAINED_KEPT);
    }
}

static void test_retained_rules_of_a_directory_go_with_the_last_of_its_history(void **state) {
    struct fs_rig *t = *state;
    rig_mkdir(t, "legal");
    const uint64_t id = rig_id(t, "legal");
    rig_retain(t, "all:1h");
    retain_dir(t, "legal", "all:1d");
    assert_ok(ignore_rule_mark(rows_of(t), id, &test_error));
    rig_remove(t, "legal");
    for (int days = 0; days < 2; days++) {
        age(t, days * DAY + 2 * HOUR);
        assert_ok(dir_policies_prune(rows_of(t), &test_error));
        assert_int_equal(retained_is_marked(t->db, fs_live(id)), days == 0);
    }
    const int64_t later = fs_rig_moment(t);
    age(t, 2 * HOUR);
    assert_true(moment_from(rows_of(t), later) > later);
}

/* ---- At random ---- */

enum {
    DIRS = 5,
    STEPS = 120,
};

struct world {
    struct fs_rig *rig;
    struct rng rng;
    uint64_t dirs[DIRS]; /* The root first. */
    size_t parents[DIRS];
    int64_t times[STEPS];
    bool is_gone[STEPS][DIRS];
};

static void change_something(struct world *w) {
    static const char *const policies[] = {NULL, NULL, "all:0", "all:2h+hourly:9h", "all:1y"};
    const struct rows *const rows = rows_of(w->rig);
    const size_t i = 1 + rng_below(&w->rng, DIRS - 1);
    const size_t to = rng_below(&w->rng, DIRS);
    const char name[] = {(char)('0' + i), '\0'};
    const char *const text = RNG_PICK(&w->rng, policies);
    struct varve_retention policy;
    switch (rng_below(&w->rng, 5)) {
    case 0:
        if (text) assert_ok(varve_retention_parse(text, &policy, &(int64_t){0}, &test_error));
        assert_ok(dir_policy_set(rows, w->dirs[i], text ? &policy : NULL, &test_error));
        break;
    case 1:
        assert_ok(
            dir_policy_evict(rows, w->dirs[to], varve_time_ago(rows->db, 20 * HOUR), &test_error));
        break;
    case 2:
        if (ignore_rule_remove(rows, "1", &test_error) < 0)
            assert_ok(ignore_rule_add(rows, "1", &test_error));
        break;
    default:
        if (fs_rename(w->rig->fs, (struct fs_name){w->dirs[w->parents[i]], name},
                      (struct fs_name){w->dirs[to], name}, FS_RENAME_REPLACE) == 0)
            w->parents[i] = to;
    }
}

static void check_directory(struct world *w, struct retained *r, size_t dir, size_t steps) {
    const period_list *lost = NULL;
    assert_ok(retained_lost_below(r, w->dirs[dir], &lost, &test_error));
    for (size_t i = 0; i < steps; i++) {
        const struct fs_ref then = {w->dirs[dir], w->times[i]};
        const bool is_readable = moment_from(rows_of(w->rig), then.as_of) == then.as_of;
        const bool is_gone =
            !is_readable || assert_ok(retained_state_of(r, then, &test_error)) != RETAINED_KEPT;
        if (is_readable) assert_int_equal(lists(lost, then.as_of), is_gone);
        assert_true(is_gone || !w->is_gone[i][dir]);
        w->is_gone[i][dir] = is_gone;
    }
}

static void test_retained_no_time_comes_back_and_both_kinds_of_answer_agree(void **state) {
    struct world w = {*state, rng_for_test(1), .dirs = {FS_ROOT_ID}};
    rig_retain(w.rig, "all:6h+hourly:2d");
    for (size_t i = 1; i < DIRS; i++)
        w.dirs[i] = fs_rig_mkdir(w.rig, IN_ROOT(((char[]){(char)('0' + i), '\0'})));
    for (size_t step = 0; step < STEPS; step++) {
        change_something(&w);
        /* Every other time is a full hour, which the hourly policies keep. */
        mem_env_pass_time(w.rig->env, HOUR);
        const int64_t now = varve_now(w.rig->db);
        w.times[step] = step % 2 ? now : now - now % HOUR;
        age(w.rig, VV_NS_PER_S);
        struct retained r;
        assert_ok(retained_open(rows_of(w.rig), VARVE_PRESENT, &r, &test_error));
        for (size_t dir = 0; dir < DIRS; dir++) check_directory(&w, &r, dir, step + 1);
        retained_close(&r);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_retained_shorter_and_longer_policies_outlast_a_power_cut),
        FS_TEST(test_retained_instant_follows_the_best_link_of_that_time),
        FS_TEST(test_retained_snapshots_pins_and_locks_override_policies_and_quotas),
        FS_TEST(test_retained_ignore_rule_holds_from_when_it_is_added_until_it_is_removed),
        FS_TEST(test_retained_rough_time_leads_to_one_that_the_root_has_kept),
        FS_TEST(test_retained_rewinding_the_clock_moves_the_rules_with_the_history),
        FS_TEST(test_retained_rules_of_a_directory_go_with_the_last_of_its_history),
        FS_TEST(test_retained_no_time_comes_back_and_both_kinds_of_answer_agree),
    };
    return RUN_TESTS(tests);
}
