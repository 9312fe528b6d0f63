/* Loses some manifests of a table whose regions have split, compacted on their own and merged. */
#include <stdio.h>

#include "base/env/object.h"
#include "region/maintenance.h"
#include "region/set_state.h"
#include "table/fsck.h"
#include "tests/support/rng.h"
#include "tests/table/store_rig.h"

enum {
    ROWS = 40,
    STEPS = 30,
    STEPS_AFTER = 6, /* Whose compactions take only some of the files. */
    STORES = 60,
    VALUE_BYTES = 600,
};

struct key_text {
    char text[4];
};

static struct key_text key_of(uint64_t row) {
    struct key_text key;
    snprintf(key.text, sizeof key.text, "%02u", (unsigned)(row % ROWS));
    return key;
}

/* A row's version is the step that put it, or 0 if it is absent. */
static void change_rows(struct store_rig *t, struct rng *rng, int step, int versions[ROWS]) {
    const bool deletes = rng_one_in(rng, 3);
    const uint64_t first = rng_below(rng, ROWS);
    for (uint64_t row = first, end = first + 1 + rng_below(rng, ROWS - first); row < end; row++) {
        const struct key_text key = key_of(row);
        const struct varve_column column = column_in(key.text);
        uint8_t value[VALUE_BYTES];
        rng_fill(rng, value, sizeof value);
        if (deletes)
            varve_delete_column(t->batch, t->table, &column);
        else
            varve_put(t->batch, t->table, &column, step, slice_of(value, sizeof value));
        versions[row] = deletes ? 0 : step;
    }
    store_rig_commit(t);
    assert_ok(varve_flush(t->db, &test_error));
}

static void change_regions(struct store_rig *t, struct rng *rng) {
    const struct key_text key = key_of(rng_below(rng, ROWS));
    const vv_slice row = slice_of_string(key.text);
    if (rng_one_in(rng, 2)) {
        assert_ok(varve_split(t->table, row, &test_error));
    } else if (rng_one_in(rng, 2)) {
        pthread_mutex_lock(&t->table->set->compact_mu);
        assert_ok(compact_live_locked(t->table, row, 0, &test_error));
        pthread_mutex_unlock(&t->table->set->compact_mu);
    } else if (t->table->regions.len > 1) {
        const size_t index = 1 + rng_below(rng, t->table->regions.len - 1);
        struct region *const r = region_hold(t->table->regions.at[index]);
        assert_ok(varve_merge(t->table, r->from_row, &test_error));
        region_release(r);
    }
}

static void assert_versions(struct store_rig *t, const int versions[ROWS]) {
    for (uint64_t row = 0; row < ROWS; row++) {
        const struct key_text key = key_of(row);
        const struct varve_column column = column_in(key.text);
        struct varve_cell *cell = NULL;
        const int found =
            assert_ok(varve_get(t->table, &column, VARVE_PRESENT, &cell, &test_error));
        assert_int_equal(found ? cell->version : 0, versions[row]);
        varve_cell_free(cell);
    }
}

static bool keep_some(void *rng, uint64_t id) {
    (void)id;
    return rng_one_in(rng, 2);
}

static int refuse_loss(void *context, const struct finding *finding, vv_error *err) {
    (void)context;
    return finding->loss ? vv_fail(err, -EBADMSG, "%s", finding->message) : 0;
}

static void lose_manifests(struct store_rig *t, struct rng rng) {
    for (uint64_t store = 0; store < STORES; store++) {
        int versions[ROWS] = {0};
        for (int step = 1; step <= STEPS; step++) {
            change_rows(t, &rng, step, versions);
            change_regions(t, &rng);
        }
        store_rig_close(t);
        assert_ok(object_sweep(t->env, OBJECT_MANIFEST, keep_some, &rng, &test_error));
        const struct repair_options options = {.reporter.visit = refuse_loss};
        assert_ok(fsck_repair(t->env, &options, &test_error));
        store_rig_open(t);
        assert_versions(t, versions);
        for (int step = STEPS + 1; step <= STEPS + STEPS_AFTER; step++) {
            change_rows(t, &rng, step, versions);
            assert_versions(t, versions);
        }
        assert_ok(varve_compact(t->table, &test_error));
        assert_versions(t, versions);

        store_rig_close(t);
        mem_env_free(t->env);
        t->env = mem_env_new(store);
        store_rig_open(t);
    }
}

static void test_lost_manifests_cost_no_row_and_bring_none_back(void **state) {
    /* This seed also has a stale file that repeats all of one in use. */
    lose_manifests(*state, rng_for_test(49));
}

int main(void) {
    test_silence_log();
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_lost_manifests_cost_no_row_and_bring_none_back),
    };
    return RUN_TESTS(tests);
}
