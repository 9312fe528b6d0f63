/* A store whose clock is ahead is brought back. */
#include <stdio.h>
#include <stdlib.h>

#include "base/env/object.h"
#include "region/catalog/root.h"
#include "table/fsck.h"
#include "tests/support/rng.h"
#include "tests/table/store_rig.h"

#define YEAR_NS (365 * VV_NS_PER_DAY)
#define SHORT_TTL_NS (450 * VV_NS_PER_S)

enum {
    STEPS = 120,
    DUMP_SIZE = 2048,
};

static int64_t wall(const struct store_rig *t) {
    return t->env->ops->wall_ns(t->env);
}

/* Across a reboot, so that the store follows at once. */
static void step_clock(struct store_rig *t, int64_t ns) {
    store_rig_close(t);
    mem_env_reboot(t->env, MEM_LOSE_ALL);
    mem_env_step_wall_clock(t->env, ns);
    store_rig_open(t);
    (void)varve_now(t->db);
}

/* While it is open, so that it keeps its whole lead. */
static void put_clock_right(struct store_rig *t, int64_t lead_ns) {
    mem_env_step_wall_clock(t->env, -lead_ns);
    assert_true(varve_now(t->db) >= wall(t) + lead_ns);
}

static struct rewind_outcome rewind_rig(struct store_rig *t) {
    struct rewind_outcome outcome;
    store_rig_close(t);
    assert_ok(rewind_clock(t->env, t->options.secret, &outcome, &test_error));
    store_rig_open(t);
    assert_store_is_clean(t->db);
    mem_env_pass_time(t->env, 5 * VV_NS_PER_S);
    assert_int_equal(varve_now(t->db), wall(t));
    assert_int_equal(store_rig_status(t).clock_lead_ns, 0);
    return outcome;
}

static int64_t put_later(struct store_rig *t, int64_t ns, const char *row, const char *value) {
    mem_env_pass_time(t->env, ns);
    store_rig_put(t, row, value);
    return wall(t);
}

static void set_family(struct store_rig *t, struct varve_family family) {
    family.name = "f";
    assert_ok(varve_table_alter(t->table, &family, 1, &test_error));
}

static void test_ttl_retention_and_relative_times_work_again(void **state) {
    struct store_rig *const t = *state;
    set_family(t, (struct varve_family){.ttl_ns = 30 * VV_NS_PER_DAY});
    put_later(t, VV_NS_PER_S, "expired", "long ago");
    put_later(t, 31 * VV_NS_PER_DAY, "kept", "token");
    put_later(t, VV_NS_PER_S, "replaced", "old");
    const int64_t before = put_later(t, VV_NS_PER_S, "deleted", "token");
    step_clock(t, YEAR_NS);
    put_later(t, VV_NS_PER_S, "other", "ahead");
    put_clock_right(t, YEAR_NS);
    assert_row_holds(t, "kept", VARVE_PRESENT, NULL);
    varve_delete_row(t->batch, t->table, slice_of_string("deleted"));
    const int64_t replaced = put_later(t, VV_NS_PER_HOUR, "replaced", "new");
    assert_ok(varve_snapshot_create(t->db, "s", VARVE_PRESENT, NULL, &test_error));
    mem_env_pass_time(t->env, VV_NS_PER_HOUR);

    const struct rewind_outcome outcome = rewind_rig(t);
    assert_in_range(outcome.removed_ns, YEAR_NS, YEAR_NS + VV_NS_PER_S);
    assert_true(outcome.from >= before);
    assert_row_holds(t, "kept", VARVE_PRESENT, "token");
    assert_row_holds(t, "expired", VARVE_PRESENT, NULL);
    assert_row_holds(t, "deleted", VARVE_PRESENT, NULL);
    assert_row_holds(t, "replaced", VARVE_PRESENT, "new");
    assert_row_holds(t, "replaced", varve_time_ago(t->db, 90 * VV_NS_PER_MINUTE), "old");
    int64_t snapshot = 0;
    assert_int_equal(varve_snapshot_find(t->db, "s", &snapshot, &test_error), 1);
    assert_in_range(snapshot, replaced - VV_NS_PER_S, replaced + VV_NS_PER_S);

    put_later(t, VV_NS_PER_S, "replaced", "newest"); /* No version from the future hides it. */
    assert_row_holds(t, "replaced", VARVE_PRESENT, "newest");
    mem_env_pass_time(t->env, 29 * VV_NS_PER_DAY);
    (void)store_rig_gc(t);
    assert_false(store_rig_can_read(t, replaced - VV_NS_PER_MINUTE));
    assert_row_holds(t, "replaced", snapshot, "new");
    assert_row_holds(t, "kept", VARVE_PRESENT, "token");
    mem_env_pass_time(t->env, VV_NS_PER_DAY);
    assert_row_holds(t, "kept", VARVE_PRESENT, NULL);
}

static void expire_two_tokens_by_a_jump(struct store_rig *t) {
    set_family(t, (struct varve_family){.ttl_ns = 30 * VV_NS_PER_DAY});
    put_later(t, VV_NS_PER_S, "expired", "long ago");
    put_later(t, 31 * VV_NS_PER_DAY, "valid", "token");
    put_later(t, VV_NS_PER_S, "revoked", "token");
    step_clock(t, YEAR_NS);
    put_clock_right(t, YEAR_NS);
}

/* The compaction keeps no trace of the delete, since the cell had expired by then. */
static void test_cell_that_may_have_been_deleted_since_the_jump_stays_expired(void **state) {
    struct store_rig *const t = *state;
    expire_two_tokens_by_a_jump(t);
    varve_delete_row(t->batch, t->table, slice_of_string("revoked"));
    store_rig_commit(t);
    assert_ok(varve_compact(t->table, &test_error));
    const struct rewind_outcome outcome = rewind_rig(t);
    assert_row_holds(t, "revoked", VARVE_PRESENT, NULL);
    assert_int_equal(outcome.left_expired, 2);
    assert_row_holds(t, "valid", outcome.from - 1, "token");
}

static void test_compacted_cell_comes_back_if_nothing_has_changed_since_the_jump(void **state) {
    struct store_rig *const t = *state;
    expire_two_tokens_by_a_jump(t);
    assert_ok(varve_snapshot_create(t->db, "s", VARVE_PRESENT, NULL, &test_error));
    assert_ok(varve_compact(t->table, &test_error));
    (void)store_rig_gc(t);
    assert_int_equal(rewind_rig(t).left_expired, 0);
    assert_row_holds(t, "valid", VARVE_PRESENT, "token");
}

static void assert_changed_at(struct store_rig *t, int64_t time, const char *from, const char *to) {
    assert_row_holds(t, "row", time - 2 * VV_NS_PER_S, from);
    assert_row_holds(t, "row", time + 2 * VV_NS_PER_S, to);
}

static void test_each_jump_is_found_among_longer_idle_stretches(void **state) {
    struct store_rig *const t = *state;
    store_rig_retain(t, "all:forever");
    const int64_t first = put_later(t, VV_NS_PER_HOUR, "row", "first");
    const int64_t second = put_later(t, 9 * VV_NS_PER_DAY, "row", "second");
    step_clock(t, 2 * VV_NS_PER_DAY);
    put_clock_right(t, 2 * VV_NS_PER_DAY);
    const int64_t third = put_later(t, VV_NS_PER_HOUR, "row", "third");
    const int64_t fourth = put_later(t, 9 * VV_NS_PER_DAY, "row", "fourth");
    (void)rewind_rig(t);
    assert_changed_at(t, first, NULL, "first");
    assert_changed_at(t, second, "first", "second");
    assert_changed_at(t, third, "second", "third");
    assert_changed_at(t, fourth, "third", "fourth");

    step_clock(t, YEAR_NS);
    put_later(t, VV_NS_PER_HOUR, "row", "fifth");
    step_clock(t, 2 * YEAR_NS);
    put_clock_right(t, 3 * YEAR_NS);
    const int64_t sixth = put_later(t, VV_NS_PER_HOUR, "row", "sixth");
    (void)rewind_rig(t);
    assert_changed_at(t, fourth, "third", "fourth");
    assert_row_holds(t, "row", sixth + VV_NS_PER_S, "sixth");
    assert_int_equal(rewind_rig(t).removed_ns, 0);
}

static void test_store_that_was_made_in_the_future_moves_as_a_whole(void **state) {
    struct store_rig *const t = *state;
    const int64_t first = put_later(t, VV_NS_PER_HOUR, "row", "first") - YEAR_NS;
    put_later(t, VV_NS_PER_HOUR, "row", "second");
    put_clock_right(t, YEAR_NS);
    (void)rewind_rig(t);
    assert_changed_at(t, first, NULL, "first");
    assert_true(store_rig_status(t).created < first);
}

/* ---- Random histories ---- */

struct dump {
    char text[DUMP_SIZE];
};

static int compare_lines(const void *left, const void *right) {
    return strcmp(left, right);
}

/* Values are unique, and name the version if a user chose it. In no order of versions. */
static struct dump dump_at(struct store_rig *t, int64_t time) {
    char lines[DUMP_SIZE / 16][16] = {0};
    size_t count = 0;
    struct varve_scan *scan = NULL;
    const struct varve_query query = {.as_of = time, .versions = VARVE_ALL_VERSIONS};
    assert_ok(varve_scan_open(t->table, &query, &scan, &test_error));
    for (struct varve_cell c; assert_ok(varve_scan_next(scan, &c, &test_error)); count++) {
        assert_true(count < VV_COUNT(lines) - 1);
        const int64_t chosen = c.value.ptr[1] ? c.version / VV_NS_PER_S % 9973 : 0;
        (void)snprintf(lines[count], sizeof lines[0], "%c%u:%d ", c.column.row.ptr[0],
                       c.value.ptr[0], (int)chosen);
    }
    varve_scan_close(scan);
    qsort(lines, count, sizeof lines[0], compare_lines);
    struct dump dump = {{0}};
    for (size_t i = 0, len = 0; i < count; i++)
        len += (size_t)snprintf(dump.text + len, sizeof dump.text - len, "%s", lines[i]);
    return dump;
}

static void change_at_random(struct store_rig *t, struct rng *rng, uint8_t step) {
    static const char *const rows[] = {"a", "b", "c", "d"};
    static const int64_t versions[] = {7 * VV_NS_PER_S, MEM_ENV_START_NS + YEAR_NS / 2,
                                       MEM_ENV_START_NS + 2 * YEAR_NS};
    const struct varve_column column = column_in(RNG_PICK(rng, rows));
    const uint8_t value[] = {step, rng_one_in(rng, 5)};
    struct varve_cell *cell = NULL;
    switch (rng_below(rng, 12)) {
    case 0:
        varve_delete_row(t->batch, t->table, column.row);
        break;
    case 1:
    case 2:
        if (assert_ok(varve_get(t->table, &column, VARVE_PRESENT, &cell, &test_error)))
            varve_delete_version(t->batch, t->table, &column, cell->version);
        varve_cell_free(cell);
        break;
    case 3:
        set_family(t, (struct varve_family){.versions = 1 + (uint32_t)rng_below(rng, 3),
                                            .ttl_ns = rng_one_in(rng, 3) ? SHORT_TTL_NS : 0,
                                            .version_unit = VARVE_UNIT_NS});
        break;
    default:
        varve_put(t->batch, t->table, &column,
                  value[1] ? RNG_PICK(rng, versions) : VARVE_AUTO_VERSION,
                  slice_of(value, sizeof value));
    }
    store_rig_commit(t);
    if (rng_one_in(rng, 6)) assert_ok(varve_flush(t->db, &test_error));
    if (rng_one_in(rng, 30)) assert_ok(varve_compact(t->table, &test_error));
    if (rng_one_in(rng, 40)) assert_ok(varve_split(t->table, column.row, &test_error));
    if (rng_one_in(rng, 60)) assert_ok(varve_table_truncate(t->table, &test_error));
}

/* What a table showed at each of some true times. */
struct history {
    int64_t times[STEPS];
    struct dump dumps[STEPS];
};

static void write_history(struct store_rig *t, struct rng *rng, uint8_t steps, struct history *h) {
    const struct varve_family family = {.name = "f", .version_unit = VARVE_UNIT_NS};
    assert_ok(varve_table_drop(t->table, &test_error));
    assert_ok(varve_table_create(t->db, &(struct varve_schema){"t", &family, 1, false}, &t->table,
                                 &test_error));
    for (uint8_t step = 0; step < steps; step++) {
        if (step == steps / 2) {
            mem_env_pass_time(t->env, SHORT_TTL_NS); /* So that the jump expires nothing. */
            step_clock(t, YEAR_NS);
            put_clock_right(t, YEAR_NS);
        }
        mem_env_pass_time(t->env, VV_NS_PER_MINUTE);
        change_at_random(t, rng, step);
        mem_env_pass_time(t->env, VV_NS_PER_MINUTE);
        h->times[step] = wall(t);
        h->dumps[step] = dump_at(t, VARVE_PRESENT);
    }
}

static int count_moment(void *count, int64_t time) {
    (void)time;
    ++*(unsigned *)count;
    return 0;
}

static unsigned count_moments(struct store_rig *t) {
    unsigned count = 0;
    assert_ok(varve_moment_list(t->db, 1000, count_moment, &count, &test_error));
    return count;
}

static void test_every_past_state_is_found_at_its_true_time(void **state) {
    static struct history h;
    struct rng rng = rng_for_test(1);
    for (uint64_t round = 0; round < test_setting("VARVE_ROUNDS", 30); round++) {
        struct store_rig *const t = *state;
        write_history(t, &rng, STEPS, &h);
        const unsigned moments = count_moments(t);
        (void)rewind_rig(t);
        assert_int_equal(count_moments(t), moments);
        for (int collected = 0; collected <= 1; collected++, (void)store_rig_gc(t))
            for (size_t i = 0; i < STEPS; i++)
                assert_string_equal(dump_at(t, h.times[i]).text, h.dumps[i].text);
        (void)store_rig_teardown(state);
        (void)store_rig_setup(state);
    }
}

/* Release 0.1.0 knows nothing of staged rules, and refuses a store that has any flag. */
static void assert_staged_rules_are_flagged(struct env *env) {
    struct root root;
    struct buf rules = {0};
    assert_int_equal(root_load(env, &root, &test_error), 1);
    if (object_load(env, OBJECT_RULES, root.catalog, &rules, &test_error) != -ENOENT)
        assert_int_not_equal(root.features.count, 0);
    buf_free(&rules);
}

static void test_rewind_is_whole_or_undone_after_a_power_cut_at_any_point(void **state) {
    static struct history h;
    const uint8_t steps = 10;
    struct store_rig *const t = *state;
    struct rng rng = rng_for_test(2);
    write_history(t, &rng, steps, &h);
    /* Thinned beyond the jump, so that neither root can do with the other's rules. */
    assert_ok(varve_snapshot_create(t->db, "s", h.times[7] + YEAR_NS, NULL, &test_error));
    store_rig_retain(t, "all:0");
    (void)store_rig_gc(t);
    store_rig_close(t);
    struct env *const original = t->env;
    bool has_struck = true;
    for (uint64_t call = 1; has_struck; call++) {
        t->env = mem_env_clone(original);
        mem_env_fail_call(t->env, call, MEM_FAULT_POWER_CUT);
        (void)rewind_clock(t->env, SLICE_EMPTY, &(struct rewind_outcome){0}, &test_error);
        has_struck = mem_env_disarm(t->env);
        mem_env_reboot(t->env, call % 2 ? MEM_LOSE_ALL : MEM_LOSE_SOME);
        assert_staged_rules_are_flagged(t->env);
        store_rig_open(t);
        assert_int_equal(store_rig_status(t).format, 1);
        for (int again = 0; again <= 1; again++) {
            int64_t snapshot = 0;
            assert_int_equal(varve_snapshot_find(t->db, "s", &snapshot, &test_error), 1);
            assert_string_equal(dump_at(t, snapshot).text, h.dumps[7].text);
            assert_string_equal(dump_at(t, VARVE_PRESENT).text, h.dumps[steps - 1].text);
            assert_false(store_rig_can_read(t, snapshot + VV_NS_PER_S));
            if (!again) (void)rewind_rig(t);
        }
        store_rig_close(t);
        mem_env_free(t->env);
    }
    t->env = original;
    store_rig_open(t);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_ttl_retention_and_relative_times_work_again),
        STORE_TEST(test_cell_that_may_have_been_deleted_since_the_jump_stays_expired),
        STORE_TEST(test_compacted_cell_comes_back_if_nothing_has_changed_since_the_jump),
        STORE_TEST(test_each_jump_is_found_among_longer_idle_stretches),
        STORE_TEST(test_store_that_was_made_in_the_future_moves_as_a_whole),
        STORE_TEST(test_every_past_state_is_found_at_its_true_time),
        STORE_TEST(test_rewind_is_whole_or_undone_after_a_power_cut_at_any_point),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
