/* Conditions, counters and the other calls that read a column and replace it, at their edges. */
#include <stdlib.h>

#include "base/thread.h"
#include "tests/table/store_rig.h"

enum {
    THREADS = 8,
    TURNS = 150, /* Of each thread. */
};

static int increment(struct store_rig *t, int64_t delta, int64_t *sum) {
    const struct varve_column column = column_in("row");
    return varve_increment(t->table, &column, delta, sum, &test_error);
}

static void test_counter_refuses_what_is_no_number_and_leaves_it(void **state) {
    static const char *const others[] = {"",     " ",   "-",        "1 2", "1.5",
                                         "0x10", "1e3", "7 apples", "--1", "9223372036854775808"};
    struct store_rig *const t = *state;
    int64_t sum = 5;
    for (size_t i = 0; i < VV_COUNT(others); i++) {
        store_rig_put(t, "row", others[i]);
        assert_fails(increment(t, 1, &sum), -EDOM);
        assert_row_holds(t, "row", VARVE_PRESENT, others[i]);
    }
    const struct varve_column column = column_in("row");
    assert_ok(varve_set(t->table, &column, slice_of("1\0", 2), &test_error));
    assert_fails(increment(t, 1, &sum), -EDOM);
    assert_int_equal(sum, 5);
}

static void test_counter_reaches_both_ends_and_no_further(void **state) {
    struct store_rig *const t = *state;
    int64_t sum = 0;
    assert_ok(increment(t, INT64_MAX, NULL));
    assert_fails(increment(t, 1, &sum), -EOVERFLOW);
    assert_ok(increment(t, INT64_MIN, &sum));
    assert_int_equal(sum, -1);
    assert_fails(increment(t, INT64_MIN, &sum), -EOVERFLOW);
    assert_ok(increment(t, -INT64_MAX, &sum));
    assert_row_holds(t, "row", VARVE_PRESENT, "-9223372036854775808");
}

static void test_counter_may_have_any_amount_of_white_space(void **state) {
    struct store_rig *const t = *state;
    char padded[300] = {0};
    memset(padded, ' ', sizeof padded - 1);
    padded[sizeof padded / 2] = '4';
    store_rig_put(t, "row", padded);
    assert_ok(increment(t, 1, NULL));
    assert_row_holds(t, "row", VARVE_PRESENT, "5");
}

static void test_append_stops_at_the_limit_of_a_cell(void **state) {
    static uint8_t zeros[VARVE_MAX_VALUE];
    struct store_rig *const t = *state;
    const struct varve_column column = column_in("row");
    const vv_slice all = slice_of(zeros, sizeof zeros);
    assert_ok(varve_append(t->table, &column, slice_from(all, 1), &test_error));
    assert_refused(varve_append(t->table, &column, slice_of(zeros, 2), &test_error), "16");
    assert_ok(varve_append(t->table, &column, slice_of(zeros, 1), &test_error));
    assert_int_equal(varve_compare_and_set(t->table, &column, &all, SLICE_EMPTY, &test_error), 1);
}

static void test_condition_alone_is_checked_and_the_batch_forgets_it(void **state) {
    struct store_rig *const t = *state;
    const struct varve_column column = column_in("row");
    const int64_t time = store_rig_put(t, "row", "old");
    varve_require_commit(t->batch, t->table, &column, 0);
    assert_fails(varve_batch_commit(t->batch, NULL, &test_error), -ECANCELED);
    varve_require_commit(t->batch, t->table, &column, time);
    assert_int_equal(store_rig_commit(t), time);
    store_rig_put(t, "row", "new");
    assert_row_holds(t, "row", VARVE_PRESENT, "new");
}

static void test_condition_is_of_the_commit_and_keeps_its_own_operand(void **state) {
    struct store_rig *const t = *state;
    const struct varve_column column = column_in("row");
    char operand[] = "later";
    varve_require_value(t->batch, t->table, &column,
                        &(struct varve_filter){VARVE_EQUAL, slice_of_string(operand)});
    operand[0] = 'X';
    assert_ok(varve_set(t->table, &column, slice_of_string("later"), &test_error));
    store_rig_put(t, "row", "last");
    assert_row_holds(t, "row", VARVE_PRESENT, "last");
}

static void test_conditions_and_queries_check_their_arguments(void **state) {
    struct store_rig *const t = *state;
    struct varve_column columns[] = {column_in("row"), column_in("row")};
    const struct varve_filter unknown = {.test = (enum varve_test)(VARVE_CONTAINS + 1)};
    struct varve_scan *scan = NULL;
    struct varve_cell *cells[2] = {0};
    store_rig_put(t, "row", "1");
    columns[1].family = VARVE_MAX_FAMILIES;
    varve_require_commit(t->batch, t->table, &columns[1], 0);
    assert_refused(varve_batch_commit(t->batch, NULL, &test_error), "family");
    varve_require_value(t->batch, t->table, &columns[0], &unknown);
    assert_refused(varve_batch_commit(t->batch, NULL, &test_error), "test");
    assert_refused(varve_increment(t->table, &columns[1], 1, NULL, &test_error), "family");
    assert_refused(varve_set(t->table, &(struct varve_column){0}, SLICE_EMPTY, &test_error), "row");
    assert_refused(varve_get_many(t->table, columns, 2, VARVE_PRESENT, cells, &test_error),
                   "family");
    assert_null(cells[0]);
    struct varve_query query = {.columns = columns, .column_count = 2};
    assert_refused(varve_scan_open(t->table, &query, &scan, &test_error), "family");
    query = (struct varve_query){.filter = unknown};
    assert_refused(varve_scan_open(t->table, &query, &scan, &test_error), "test");
    assert_fails(
        varve_get_many(t->table, columns, 1, varve_now(t->db) + VV_NS_PER_S, cells, &test_error),
        -ERANGE);
    assert_ok(varve_get_many(t->table, NULL, 0, VARVE_PRESENT, NULL, &test_error));
}

static void test_scan_keeps_its_own_copy_of_the_query(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(t, "q", "q");
    char text[] = "q";
    const vv_slice q = slice_of_string(text);
    struct varve_column column = {.qualifier = q};
    const struct varve_query query = {
        .prefix = q, .columns = &column, .column_count = 1, .filter = {VARVE_EQUAL, q}};
    struct varve_scan *scan = NULL;
    assert_ok(varve_scan_open(t->table, &query, &scan, &test_error));
    text[0] = 'X';
    column.family = 1;
    const int found = varve_scan_next(scan, &(struct varve_cell){0}, &test_error);
    varve_scan_close(scan);
    assert_int_equal(found, 1);
}

static void test_filter_passes_over_a_blob_that_is_collected_during_the_scan(void **state) {
    struct store_rig *const t = *state;
    struct varve_schema schema = *varve_table_schema(t->table);
    schema.name = "forgetful";
    schema.no_history = true;
    assert_ok(varve_table_create(t->db, &schema, &t->table, &test_error));
    store_rig_put_blob(t, "gone", 1, 5000);
    store_rig_put(t, "kept", "value");
    const struct varve_query query = {.filter.test = VARVE_NOT_EQUAL};
    struct varve_scan *scan = NULL;
    assert_ok(varve_scan_open(t->table, &query, &scan, &test_error));
    varve_delete_row(t->batch, t->table, slice_of_string("gone"));
    store_rig_commit(t);
    (void)store_rig_gc(t);
    struct varve_cell cell = {0};
    const int found = varve_scan_next(scan, &cell, &test_error);
    varve_scan_close(scan);
    assert_int_equal(assert_ok(found), 1);
    assert_false(cell.is_blob);
}

struct worker {
    struct store_rig *rig;
    pthread_t thread;
    int result;
    vv_error err;
};

/* Lengthens a row's value by one, if nobody comes between the read and the write. */
static int try_to_lengthen(struct worker *w, struct varve_batch *batch, bool by_condition) {
    static const uint8_t zeros[THREADS * TURNS + 1];
    struct varve_table *const table = w->rig->table;
    const struct varve_column column = column_in(by_condition ? "required" : "compared");
    struct varve_cell *cell = NULL;
    int rc = varve_get(table, &column, VARVE_PRESENT, &cell, &w->err);
    if (rc < 0) return rc;
    const vv_slice longer = slice_of(zeros, cell ? cell->value.len + 1 : 1);
    if (by_condition) {
        varve_require_commit(batch, table, &column, cell ? cell->committed : 0);
        varve_put(batch, table, &column, VARVE_AUTO_VERSION, longer);
        rc = varve_batch_commit(batch, NULL, &w->err);
        rc = rc == 0 ? 1 : rc == -ECANCELED ? 0 : rc;
    } else {
        rc = varve_compare_and_set(table, &column, cell ? &cell->value : NULL, longer, &w->err);
    }
    varve_cell_free(cell);
    return rc;
}

static int take_turn(struct worker *w, struct varve_batch *batch) {
    const struct varve_column counted = column_in("counted");
    const struct varve_column appended = column_in("appended");
    int rc = varve_increment(w->rig->table, &counted, 1, NULL, &w->err);
    if (rc == 0) rc = varve_append(w->rig->table, &appended, slice_of("", 1), &w->err);
    while (rc == 0) rc = try_to_lengthen(w, batch, false);
    for (rc = VV_MIN(rc, 0); rc == 0;) rc = try_to_lengthen(w, batch, true);
    return VV_MIN(rc, 0);
}

static void *run_worker(void *argument) {
    struct worker *const w = argument;
    struct varve_batch *batch = NULL;
    w->result = varve_batch_new(w->rig->db, &batch, &w->err);
    for (int i = 0; i < TURNS && w->result == 0; i++) w->result = take_turn(w, batch);
    varve_batch_free(batch);
    return NULL;
}

static void test_eight_threads_lose_no_update_of_any_kind(void **state) {
    static const char *const rows[] = {"appended", "compared", "required"};
    struct store_rig *const t = *state;
    t->work = EMBEDDED_THREADS;
    t->options.memstore_bytes = 128 * VV_KIB;
    store_rig_reopen(t);
    struct worker workers[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.rig = t};
        assert_ok(thread_start(&workers[i].thread, "worker", run_worker, &workers[i], &test_error));
    }
    for (size_t i = 0; i < THREADS; i++) pthread_join(workers[i].thread, NULL);
    for (size_t i = 0; i < THREADS; i++)
        if (workers[i].result < 0) test_fail("worker %zu: %s", i, workers[i].err.msg);
    assert_row_holds(t, "counted", VARVE_PRESENT, "1200");
    for (size_t i = 0; i < VV_COUNT(rows); i++) {
        const struct varve_column column = column_in(rows[i]);
        struct varve_cell *cell = NULL;
        assert_true(assert_ok(varve_get(t->table, &column, VARVE_PRESENT, &cell, &test_error)) ==
                    1);
        assert_int_equal(cell->value.len, THREADS * TURNS);
        varve_cell_free(cell);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_counter_refuses_what_is_no_number_and_leaves_it),
        STORE_TEST(test_counter_reaches_both_ends_and_no_further),
        STORE_TEST(test_counter_may_have_any_amount_of_white_space),
        STORE_TEST(test_append_stops_at_the_limit_of_a_cell),
        STORE_TEST(test_condition_alone_is_checked_and_the_batch_forgets_it),
        STORE_TEST(test_condition_is_of_the_commit_and_keeps_its_own_operand),
        STORE_TEST(test_conditions_and_queries_check_their_arguments),
        STORE_TEST(test_scan_keeps_its_own_copy_of_the_query),
        STORE_TEST(test_filter_passes_over_a_blob_that_is_collected_during_the_scan),
        STORE_TEST(test_eight_threads_lose_no_update_of_any_kind),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
