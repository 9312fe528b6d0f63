/* Harms the records of actors and runs with raw batches, and has that found and repaired. */
#include "fs/core/rows.h"
#include "table/system_tables.h"
#include "tests/fs/fsck/fsck_rig.h"

/* One run has made /made. */
struct scene {
    struct fs_rig *rig;
    struct run run;
    struct fs_attr made;
    struct rows tree;
    struct actor_rows rows;
    struct varve_batch *batch;
};

static struct scene make_scene(void **state) {
    struct scene s = {.rig = *state, .run = {.program = "make"}};
    struct fs_rig *const t = s.rig;
    fs_rig_act_as(1000, "make", 0);
    assert_ok(actors_begin_run(t->fs, &s.run, &test_error));
    s.made = fs_rig_attr(t, fs_live(fs_rig_mkdir(t, IN_ROOT("made"))));
    assert_ok(actors_end_run(t->fs, s.run.number, 0, &test_error));
    assert_open_is_clean(t);
    s.tree = *fs_rows(t->fs);
    assert_ok(actor_rows_find(t->db, &s.rows, &test_error));
    assert_ok(system_tables_batch_new(t->db, &s.batch, &test_error));
    return s;
}

static void commit_and_repair(struct scene *s, enum fsck_kind kind) {
    struct told told = {0};
    assert_ok(varve_batch_commit(s->batch, NULL, &test_error));
    varve_batch_free(s->batch);
    rig_close(s->rig);
    assert_closed_is(s->rig->env, &told, FSCK_DAMAGED);
    assert_true(told_has(&told, kind));
    assert_repairs(s->rig->env, &told);
    told_free(&told);
    fs_rig_reopen(s->rig);
    assert_ok(actor_rows_find(s->rig->db, &s->rows, &test_error));
}

static void test_count_that_is_too_low_hands_out_no_number_twice(void **state) {
    struct scene s = make_scene(state);
    actor_rows_put_counters(&s.rows, s.batch, (struct actor_counters){0});
    commit_and_repair(&s, FSCK_ACTORS);
    struct run next = {0};
    assert_ok(actors_begin_run(s.rig->fs, &next, &test_error));
    assert_true(next.number > s.run.number);
    assert_true(fs_rig_attr(s.rig, fs_live(fs_rig_mkdir(s.rig, IN_ROOT("next")))).actor >
                s.made.actor);
}

static void test_lost_index_is_made_again(void **state) {
    struct scene s = make_scene(state);
    uint8_t row[1 + sizeof(uint64_t)] = {'i'};
    store_u64(row + 1, s.run.number);
    varve_delete_row(s.batch, s.rows.table, slice_of(row, sizeof row));
    commit_and_repair(&s, FSCK_ACTORS);
    assert_int_equal(actor_rows_get_index(&s.rows, s.run.number, s.made.id, &test_error), 1);
}

static void test_malformed_actor_becomes_unknown(void **state) {
    struct scene s = make_scene(state);
    uint8_t row[1 + sizeof(uint64_t)] = {'a'};
    store_u64(row + 1, s.made.actor);
    varve_put(s.batch, s.rows.table, &(struct varve_column){.row = slice_of(row, sizeof row)},
              VARVE_AUTO_VERSION, slice_of_string("\xff"));
    commit_and_repair(&s, FSCK_ACTORS);
    struct actor actor;
    assert_int_equal(actor_rows_get_actor(&s.rows, s.made.actor, &actor, &test_error), 0);
}

static void test_correction_is_not_the_last_actors_change(void **state) {
    struct scene s = make_scene(state);
    s.made.nlink = 7;
    rows_put_attr(&s.tree, s.batch, &s.made);
    commit_and_repair(&s, FSCK_LINK_COUNT);
    assert_int_equal(fs_rig_attr(s.rig, fs_live(s.made.id)).actor, ACTOR_UNKNOWN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_count_that_is_too_low_hands_out_no_number_twice),
        FS_TEST(test_lost_index_is_made_again),
        FS_TEST(test_malformed_actor_becomes_unknown),
        FS_TEST(test_correction_is_not_the_last_actors_change),
    };
    return RUN_TESTS(tests);
}
