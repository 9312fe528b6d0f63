/* Clones come and go at random, among all that maintains a store, and each must go on showing what
 * a plain array says. */
#include <stdio.h>

#include "table/replicate.h"
#include "table/system_tables.h"
#include "tests/support/rng.h"
#include "tests/table/clone_maintenance/clone_rig.h"

#define LEAD_NS (30 * VV_NS_PER_DAY)

enum {
    ROWS = 6,
    TABLES = 6, /* The first is MAIN. */
    STEPS = 250,
    SMALL_BLOB_BYTES = 5000,
};

struct contents {
    uint64_t seeds[ROWS]; /* 0 for none. */
};

struct model_table {
    bool exists;
    char name[16];
    struct contents now;
    struct contents then; /* As of the snapshot, if `has_past`. */
    bool has_past;
};

struct run {
    struct store_rig *t;
    struct rng rng;
    struct model_table tables[TABLES];
    struct env *replica;
    bool is_ahead;
};

static const char *row_name(uint64_t row) {
    static const char *const names[ROWS] = {"a", "b", "c", "d", "e", "f"};
    return names[row];
}

static int64_t snapshot_time(struct store_rig *t) {
    int64_t time = 0;
    assert_int_equal(assert_ok(varve_snapshot_find(t->db, "s", &time, &test_error)), 1);
    return time;
}

static void assert_contents(struct store_rig *t, const struct contents *wanted, int64_t as_of) {
    for (uint64_t row = 0; row < ROWS; row++) {
        if (wanted->seeds[row])
            (void)assert_row_holds_blob(t, row_name(row), as_of, wanted->seeds[row]);
        else
            assert_row_holds(t, row_name(row), as_of, NULL);
    }
}

static void assert_all(const struct run *r, struct store_rig *t) {
    for (const struct model_table *m = r->tables; m < r->tables + TABLES; m++) {
        assert_int_equal(varve_table_find(t->db, m->name, &t->table, &test_error),
                         m->exists ? 0 : -ENOENT);
        if (m->exists) assert_contents(t, &m->now, VARVE_PRESENT);
        if (m->exists && m->has_past) assert_contents(t, &m->then, snapshot_time(t));
    }
}

static struct model_table *pick(struct run *r) {
    struct model_table *m = &r->tables[rng_below(&r->rng, TABLES)];
    while (!m->exists) m--;
    (void)on(r->t, m->name);
    return m;
}

static void write_row(struct run *r) {
    struct model_table *const m = pick(r);
    const uint64_t row = rng_below(&r->rng, ROWS);
    m->now.seeds[row] = rng_one_in(&r->rng, 3) ? 0 : 1 + rng_below(&r->rng, 100);
    if (m->now.seeds[row])
        store_rig_put_blob(r->t, row_name(row), m->now.seeds[row], SMALL_BLOB_BYTES);
    else
        delete_row(r->t, row_name(row));
}

static void clone_or_destroy(struct run *r) {
    struct model_table *const m = &r->tables[1 + rng_below(&r->rng, TABLES - 1)];
    if (m->exists) {
        destroy_table(r->t, m->name);
    } else {
        const struct model_table *const parent = pick(r);
        const bool is_past = parent->has_past && rng_one_in(&r->rng, 2);
        clone_table(r->t, parent->name, m->name, is_past ? snapshot_time(r->t) : VARVE_PRESENT);
        m->now = is_past ? parent->then : parent->now;
        m->then = parent->then;
        m->has_past = parent->has_past;
    }
    m->exists = !m->exists;
}

static void move_snapshot(struct run *r) {
    if (r->tables[0].has_past) assert_ok(varve_snapshot_delete(r->t->db, "s", &test_error));
    assert_ok(varve_snapshot_create(r->t->db, "s", VARVE_PRESENT, NULL, &test_error));
    for (struct model_table *m = r->tables; m < r->tables + TABLES; m++) {
        m->then = m->now;
        m->has_past = true;
    }
}

static void discard_some(struct run *r) {
    (void)pick(r);
    (void)discard_row(r->t, row_name(rng_below(&r->rng, ROWS)),
                      (struct discard_options){.drops_cells = rng_one_in(&r->rng, 2)});
}

static void crash_in_a_collection(struct run *r) {
    assert_ok(varve_sync(r->t->db, &test_error));
    mem_env_fail_call(r->t->env, 1 + rng_below(&r->rng, 150), MEM_FAULT_POWER_CUT);
    (void)varve_gc(r->t->db, NULL, &test_error);
    (void)mem_env_disarm(r->t->env);
    store_rig_cut_power(r->t);
    store_rig_open(r->t);
}

static void repair_after_a_loss(struct run *r) {
    store_rig_reopen(r->t);
    assert_ok(varve_flush(r->t->db, &test_error));
    store_rig_close(r->t);
    if (rng_one_in(&r->rng, 2))
        remove_catalog(r->t->env);
    else
        remove_files(r->t->env, ".region");
    assert_int_equal(repair_store(r->t, NULL), 0);
    store_rig_open(r->t);
}

static void jump_or_rewind(struct run *r) {
    (r->is_ahead ? rewind_store_by : jump_ahead)(r->t, LEAD_NS);
    r->is_ahead = !r->is_ahead;
    mem_env_pass_time(r->t->env, 5 * VV_NS_PER_S);
}

static void check_a_replica(struct run *r) {
    assert_ok(copy_store(r->t->db, r->replica, &(struct replica_options){.overwrites = true},
                         &(struct copy_result){0}, &test_error));
    struct store_rig copy = *r->t;
    copy.env = mem_env_clone(r->replica);
    store_rig_open(&copy);
    assert_store_is_clean(copy.db);
    forget_history(&copy);
    assert_all(r, &copy);
    store_rig_close(&copy);
    mem_env_free(copy.env);
}

static void flush(struct run *r) {
    assert_ok(varve_flush(r->t->db, &test_error));
}

static void collect(struct run *r) {
    forget_history(r->t);
}

static void take_a_step(struct run *r) {
    static void (*const steps[])(struct run *) = {clone_or_destroy,
                                                  clone_or_destroy,
                                                  clone_or_destroy,
                                                  clone_or_destroy,
                                                  move_snapshot,
                                                  discard_some,
                                                  flush,
                                                  collect,
                                                  crash_in_a_collection,
                                                  repair_after_a_loss,
                                                  jump_or_rewind,
                                                  check_a_replica};
    mem_env_pass_time(r->t->env, VV_NS_PER_S);
    if (!rng_one_in(&r->rng, 3)) {
        write_row(r);
        return;
    }
    steps[rng_below(&r->rng, VV_COUNT(steps))](r);
    assert_all(r, r->t);
}

static void test_maintenance_changes_nothing_that_a_clone_shows(void **state) {
    (void)state;
    struct rng rng = rng_for_test(1);
    for (uint64_t round = test_setting("VARVE_ROUNDS", 3); round > 0; round--) {
        void *rig = NULL;
        (void)store_rig_setup(&rig);
        struct run r = {
            rig, rng_fork(&rng), {{.exists = true, .name = MAIN}}, .replica = mem_env_new(2)};
        for (int i = 1; i < TABLES; i++)
            (void)snprintf(r.tables[i].name, sizeof r.tables[i].name, "varve.%d", i);
        (void)on(r.t, MAIN);
        for (int step = 0; step < STEPS; step++) take_a_step(&r);
        assert_store_is_clean(r.t->db);
        mem_env_free(r.replica);
        (void)store_rig_teardown(&rig);
    }
}

int main(void) {
    test_silence_log();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_maintenance_changes_nothing_that_a_clone_shows),
    };
    return RUN_TESTS(tests);
}
