/* One thread alters, truncates, drops and creates a table while others write to it and scan it. */
#include <inttypes.h>
#include <sched.h>
#include <stdatomic.h>
#include <xxhash.h>

#include "base/thread.h"
#include "tests/support/rng.h"
#include "tests/table/store_rig.h"

enum {
    WRITERS = 2,
    READERS = 2,
    CHANGES = 150,
    COMMITS_PER_CHANGE = 12, /* At least. */
    REMEMBERED_TIMES = 16,
    QUALIFIERS = 8,
    VALUE_BYTES = 100,
};

struct race {
    struct store_rig *rig;
    atomic_uint commits;
    atomic_bool is_over;
    _Atomic int64_t emptied; /* Whatever was committed by then has been truncated or dropped. */
};

struct worker {
    struct race *race;
    uint8_t number;
    struct rng rng;
    int (*run)(struct worker *w);
    pthread_t thread;
    int result;
    vv_error err;
};

/* What a scan saw. */
struct view {
    int64_t time;
    struct varve_pin *pin;
    uint64_t digest;
};

static int create(struct varve *db, struct varve_table **out, vv_error *err) {
    static const struct varve_family families[] = {{.name = "steady"}, {.name = "fickle"}};
    static const struct varve_schema schema = {"raced", families, VV_COUNT(families), false};
    const vv_slice middle = slice_of_string("m");
    return varve_table_create_split(db, &schema, &middle, 1, out, err);
}

/* The same cell goes to a row on either side of the split, so the two halves are always alike. */
static int write_pair(struct worker *w, struct varve_batch *batch) {
    struct varve *const db = w->race->rig->db;
    struct varve_table *table = NULL;
    int rc = varve_table_find(db, "raced", &table, &w->err);
    if (rc < 0) return rc;
    const uint8_t qualifier = (uint8_t)rng_below(&w->rng, QUALIFIERS);
    uint8_t row[] = {'a', w->number};
    const struct varve_column column = {slice_of(row, sizeof row), rng_below(&w->rng, 2),
                                        slice_of(&qualifier, 1)};
    uint8_t value[VALUE_BYTES];
    rng_fill(&w->rng, value, sizeof value);
    mem_env_pass_time(w->race->rig->env, VV_NS_PER_MS);
    varve_put(batch, table, &column, VARVE_AUTO_VERSION, slice_of(value, sizeof value));
    row[0] = 'z';
    varve_put(batch, table, &column, VARVE_AUTO_VERSION, slice_of(value, sizeof value));
    int64_t time = 0;
    if ((rc = varve_batch_commit(batch, &time, &w->err)) < 0) return rc;
    w->race->commits++;

    struct varve_cell *cell = NULL;
    rc = varve_get(table, &column, time, &cell, &w->err);
    const bool is_there = rc == 1 && cell->committed == time;
    varve_cell_free(cell);
    if (is_there || (rc == -ERANGE && varve_readable_before(db, table, time) < time)) return 0;
    return vv_fail(&w->err, -EDOM, "the commit of %" PRId64 " is not there (%d)", time, rc);
}

static int run_writer(struct worker *w) {
    struct varve_batch *batch = NULL;
    int rc = varve_batch_new(w->race->rig->db, &batch, &w->err);
    while ((rc == 0 || rc == -ENOENT) && !w->race->is_over) {
        rc = write_pair(w, batch);
        sched_yield();
    }
    varve_batch_free(batch);
    return rc == -ENOENT ? 0 : rc;
}

/* `schema` is NULL for the present, which may have moved on. No cell may be as old as `emptied`. */
static int read_halves(struct varve_scan *scan, const struct varve_schema *schema, int64_t emptied,
                       uint64_t *digest, vv_error *err) {
    uint32_t versions[2][WRITERS][2][QUALIFIERS] = {0};
    uint64_t halves[2] = {0};
    int rc = 0;
    for (struct varve_cell cell; (rc = varve_scan_next(scan, &cell, err)) == 1;) {
        const struct varve_column *const c = &cell.column;
        const size_t half = c->row.ptr[0] == 'z';
        const uint32_t seen = ++versions[half][c->row.ptr[1]][c->family][c->qualifier.ptr[0]];
        if (cell.committed <= emptied) return vv_fail(err, -EDOM, "a deleted cell shows");
        if (schema &&
            (schema->families[c->family].is_dropped || seen > schema->families[c->family].versions))
            return vv_fail(err, -EDOM, "a cell shows that the schema of its time hides");
        halves[half] += XXH64(cell.value.ptr, cell.value.len, (uint64_t)cell.committed);
    }
    *digest = halves[0];
    return rc < 0 || halves[0] == halves[1] ? rc : vv_fail(err, -EDOM, "half of a change shows");
}

static int look(struct worker *w, int64_t as_of, uint64_t *digest) {
    const int64_t emptied = as_of == VARVE_PRESENT ? w->race->emptied : 0;
    const struct varve_query query = {
        .versions = VARVE_ALL_VERSIONS, .as_of = as_of, .reverse = rng_one_in(&w->rng, 2)};
    struct varve_table *table = NULL;
    struct varve_scan *scan = NULL;
    *digest = 0;
    int rc = varve_table_find_at(w->race->rig->db, "raced", as_of, &table, &w->err);
    if (rc == -ENOENT) return 0;
    if (rc == 0) rc = varve_scan_open(table, &query, &scan, &w->err);
    if (rc == -ENOENT && as_of == VARVE_PRESENT) return 0;
    if (rc < 0) return rc;
    const struct varve_schema *const schema = as_of ? varve_table_schema_at(table, as_of) : NULL;
    sched_yield(); /* Lets a change come while the scan is open. */
    rc = read_halves(scan, schema, emptied, digest, &w->err);
    varve_scan_close(scan);
    return rc;
}

static int look_again(struct worker *w, const struct view *view) {
    uint64_t digest = 0;
    const int rc = look(w, view->time, &digest);
    if (rc < 0 || digest == view->digest) return rc;
    return vv_fail(&w->err, -EDOM, "the past at %" PRId64 " has changed", view->time);
}

static int take_view(struct worker *w, struct view *view) {
    struct varve *const db = w->race->rig->db;
    varve_unpin(view->pin);
    *view = (struct view){.time = rng_one_in(&w->rng, 2) ? varve_now(db) : varve_last_commit(db)};
    int rc = varve_pin(db, NULL, view->time, &view->pin, &w->err);
    if (rc == -ERANGE) return 0;
    if (rc == 0) rc = varve_fix_past(db, view->time, &w->err);
    return rc < 0 ? rc : look(w, view->time, &view->digest);
}

static int run_reader(struct worker *w) {
    struct view views[REMEMBERED_TIMES] = {0};
    int rc = 0;
    while (rc == 0 && !w->race->is_over) {
        struct view *const view = &RNG_PICK(&w->rng, views);
        if (view->pin) rc = look_again(w, view);
        if (rc == 0 && rng_one_in(&w->rng, 3)) rc = take_view(w, view);
        if (rc == 0) rc = look(w, VARVE_PRESENT, &(uint64_t){0});
    }
    for (size_t i = 0; i < REMEMBERED_TIMES; i++) varve_unpin(views[i].pin);
    return rc;
}

static int change(struct worker *w, struct varve_table **table) {
    struct varve *const db = w->race->rig->db;
    const int64_t before = varve_last_commit(db);
    const uint32_t choice = rng_below(&w->rng, 8);
    if (choice == 0) return varve_gc(db, NULL, &w->err);
    if (choice > 2) {
        const bool may_drop = !varve_table_schema(*table)->families[1].is_dropped;
        const struct varve_family families[] = {
            {.name = "steady", .versions = rng_between(&w->rng, 1, 4)},
            {.name = "fickle", .is_dropped = may_drop && rng_one_in(&w->rng, 2)}};
        return varve_table_alter(*table, families, VV_COUNT(families), &w->err);
    }
    const int rc = (choice == 1 ? varve_table_truncate : varve_table_drop)(*table, &w->err);
    if (rc == 0) w->race->emptied = before;
    return rc < 0 || choice == 1 ? rc : create(db, table, &w->err);
}

static int run_changer(struct worker *w) {
    struct varve_table *table = NULL;
    int rc = create(w->race->rig->db, &table, &w->err);
    for (int i = 0; i < CHANGES && rc == 0 && !w->race->is_over; i++) {
        const unsigned enough = w->race->commits + COMMITS_PER_CHANGE;
        while (w->race->commits < enough && !w->race->is_over) sched_yield();
        rc = change(w, &table);
    }
    return rc;
}

static void *run_worker(void *argument) {
    struct worker *const w = argument;
    w->result = w->run(w);
    w->race->is_over = true;
    return NULL;
}

static void run_race(struct store_rig *t) {
    struct rng rng = rng_for_test(1);
    t->work = EMBEDDED_THREADS;
    t->options.memstore_bytes = 32 * VV_KIB;
    store_rig_reopen(t);
    struct race race = {.rig = t};
    struct worker workers[WRITERS + 1 + READERS];
    for (size_t i = 0; i < VV_COUNT(workers); i++) {
        workers[i] = (struct worker){.race = &race, .number = (uint8_t)i, .rng = rng_fork(&rng)};
        workers[i].run = i < WRITERS ? run_writer : i == WRITERS ? run_changer : run_reader;
        assert_ok(thread_start(&workers[i].thread, "worker", run_worker, &workers[i], &test_error));
    }
    for (size_t i = 0; i < VV_COUNT(workers); i++) pthread_join(workers[i].thread, NULL);
    for (size_t i = 0; i < VV_COUNT(workers); i++)
        if (workers[i].result < 0) test_fail("worker %zu: %s", i, workers[i].err.msg);

    struct view last = {0};
    assert_ok(varve_snapshot_create(t->db, "last", VARVE_PRESENT, &last.time, &test_error));
    if (look(workers, last.time, &last.digest) < 0) test_fail("%s", workers->err.msg);
    store_rig_cut_power(t);
    store_rig_open(t);
    if (look_again(workers, &last) < 0) test_fail("%s", workers->err.msg);
    assert_store_is_clean(t->db);
}

static void test_changes_are_atomic_and_leave_the_past_steady_under_threads(void **state) {
    run_race(*state);
}

static void test_collection_beside_changes_takes_nothing_that_is_pinned(void **state) {
    store_rig_retain(*state, "all:0");
    run_race(*state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_changes_are_atomic_and_leave_the_past_steady_under_threads),
        STORE_TEST(test_collection_beside_changes_takes_nothing_that_is_pinned),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
