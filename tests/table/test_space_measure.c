/* A store tells its live bytes from its history and its garbage, wherever the cells are. */
#include <stdio.h>

#include "region/repair/inspect_files.h"
#include "region/space.h"
#include "table/db.h"
#include "tests/support/rng.h"
#include "tests/table/store_rig.h"

enum {
    ROWS = 16,
    BLOB_BYTES = 64 << 10,
    ROUND_BYTES = ROWS * BLOB_BYTES,
    VALUE_BYTES = 8 << 10,
    SLACK_BYTES = 8 << 10, /* For keys, frames and the store's own tables. */
};

#define assert_near(got, wanted)                                                                   \
    assert_in_range((got) + SLACK_BYTES, wanted, (wanted) + 2 * SLACK_BYTES)

struct row {
    char text[16];
};

static struct row row_of(unsigned number) {
    struct row row;
    (void)snprintf(row.text, sizeof row.text, "%02u", number);
    return row;
}

static void write_blobs(struct store_rig *t, uint64_t round) {
    for (unsigned i = 0; i < ROWS; i++)
        (void)store_rig_put_blob(t, row_of(i).text, round * ROWS + i, BLOB_BYTES);
}

static void write_values(struct store_rig *t, uint64_t round) {
    struct rng rng = rng_fork(&(struct rng){round});
    for (unsigned i = 0; i < ROWS; i++) {
        const struct row row = row_of(i);
        const struct varve_column column = column_in(row.text);
        uint8_t value[VALUE_BYTES];
        rng_fill(&rng, value, sizeof value);
        varve_put(t->batch, t->table, &column, VARVE_AUTO_VERSION, slice_of(value, sizeof value));
    }
    (void)store_rig_commit(t);
}

static void flush(struct store_rig *t) {
    assert_ok(varve_flush(t->db, &test_error));
}

static struct space measure_within(struct store_rig *t, uint64_t budget) {
    struct space space;
    assert_ok(space_measure(t->db->regions, t->db->packs, budget, &space, &test_error));
    return space;
}

/* In rounds: on the disk, and then logical. */
static void assert_space(struct store_rig *t, uint64_t history, uint64_t garbage,
                         uint64_t live_logical, uint64_t history_logical) {
    const struct space space = measure_within(t, SPACE_USUAL_BUDGET);
    assert_false(space.is_estimate);
    assert_near(space.history_bytes, history * ROUND_BYTES);
    assert_near(space.garbage_bytes, garbage * ROUND_BYTES);
    assert_near(space.live_logical_bytes, live_logical * ROUND_BYTES);
    assert_near(space.history_logical_bytes, history_logical * ROUND_BYTES);
}

static void test_overwritten_blobs_are_history_wherever_their_cells_are(void **state) {
    struct store_rig *const t = *state;
    assert_space(t, 0, 0, 0, 0);
    write_blobs(t, 0);
    write_blobs(t, 1);
    assert_space(t, 1, 0, 1, 1); /* In a memstore. */
    flush(t);
    assert_space(t, 1, 0, 1, 1); /* In a history file. */
    write_blobs(t, 2);
    assert_space(t, 2, 0, 1, 2); /* In a live file, below a memstore. */
    flush(t);
    assert_space(t, 2, 0, 1, 2); /* Below another live file. */
    assert_ok(varve_split(t->table, slice_of_string("08"), &test_error));
    assert_near(measure_within(t, SPACE_USUAL_BUDGET).history_bytes, 2 * ROUND_BYTES);
    (void)store_rig_gc(t);
    store_rig_reopen(t);
    assert_space(t, 2, 0, 1, 2);

    store_rig_retain(t, "all:0");
    assert_near(store_rig_gc(t), 2 * ROUND_BYTES);
    assert_space(t, 0, 0, 1, 0);
}

static void test_blob_that_the_present_shares_costs_history_nothing(void **state) {
    struct store_rig *const t = *state;
    write_blobs(t, 0);
    write_blobs(t, 1);
    flush(t);
    write_blobs(t, 0);
    assert_space(t, 1, 0, 1, 2);
}

static void test_deleted_rows_and_truncated_tables_are_history(void **state) {
    struct store_rig *const t = *state;
    write_blobs(t, 0);
    flush(t);
    for (unsigned i = 0; i < ROWS; i++)
        varve_delete_row(t->batch, t->table, slice_of_string(row_of(i).text));
    (void)store_rig_commit(t);
    assert_space(t, 1, 0, 0, 1);
    write_blobs(t, 1);
    assert_ok(varve_compact(t->table, &test_error));
    assert_ok(varve_table_truncate(t->table, &test_error));
    assert_space(t, 2, 0, 0, 2);
    assert_ok(varve_table_drop(t->table, &test_error));
    assert_space(t, 2, 0, 0, 2);
}

static void test_table_without_history_leaves_garbage(void **state) {
    static const struct varve_family family = {.name = "f"};
    static const struct varve_schema schema = {
        .name = "u", .families = &family, .family_count = 1, .no_history = true};
    struct store_rig *const t = *state;
    assert_ok(varve_table_create(t->db, &schema, &t->table, &test_error));
    write_blobs(t, 0);
    write_blobs(t, 1);
    flush(t);
    write_blobs(t, 2);
    assert_space(t, 0, 2, 1, 0);
    assert_near(store_rig_gc(t), 2 * ROUND_BYTES);
    assert_space(t, 0, 0, 1, 0);
}

static void test_beyond_the_budget_small_values_are_estimated_but_blobs_are_not(void **state) {
    struct store_rig *const t = *state;
    for (uint64_t round = 0; round < 2; round++, flush(t)) write_blobs(t, round);
    assert_near(measure_within(t, 0).history_bytes, ROUND_BYTES);

    for (uint64_t round = 0; round < 2; round++, flush(t)) {
        assert_ok(varve_compact(t->table, &test_error));
        write_values(t, round);
    }
    assert_near(measure_within(t, SPACE_USUAL_BUDGET).history_bytes,
                2 * ROUND_BYTES + ROWS * VALUE_BYTES);
    const uint64_t read_before = mem_env_bytes_read(t->env);
    const struct space rough = measure_within(t, 0);
    assert_in_range(mem_env_bytes_read(t->env) - read_before, 0, VALUE_BYTES);
    assert_true(rough.is_estimate);
    assert_near(rough.history_bytes, 2 * ROUND_BYTES);
}

static void test_runaway_beside_too_many_small_values_is_still_history(void **state) {
    struct store_rig *const t = *state;
    write_values(t, 0);
    flush(t);
    for (uint64_t round = 0; round < 2; round++, flush(t)) write_blobs(t, round);
    const struct space rough = measure_within(t, 0);
    assert_true(rough.is_estimate);
    assert_near(rough.history_bytes, ROUND_BYTES);
}

static int damage_file(void *env, const struct file_in_region *file) {
    if (strcmp(file->schema->name, "t") != 0) return 0;
    struct buf *const bytes = mem_env_content(env, object_name(OBJECT_SORTED, file->file->id).text);
    memset(bytes->ptr + HEADER_BYTES, 0, bytes->len - HEADER_BYTES);
    return 0;
}

static void test_blobs_of_a_damaged_file_are_not_called_garbage(void **state) {
    struct store_rig *const t = *state;
    for (uint64_t round = 0; round < 2; round++, flush(t)) write_blobs(t, round);
    assert_ok(inspect_files(t->db->regions, damage_file, t->env));
    const struct space space = measure_within(t, SPACE_USUAL_BUDGET);
    assert_true(space.is_estimate && space.has_met_damage);
    assert_near(space.garbage_bytes, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_overwritten_blobs_are_history_wherever_their_cells_are),
        STORE_TEST(test_blob_that_the_present_shares_costs_history_nothing),
        STORE_TEST(test_deleted_rows_and_truncated_tables_are_history),
        STORE_TEST(test_table_without_history_leaves_garbage),
        STORE_TEST(test_beyond_the_budget_small_values_are_estimated_but_blobs_are_not),
        STORE_TEST(test_runaway_beside_too_many_small_values_is_still_history),
        STORE_TEST(test_blobs_of_a_damaged_file_are_not_called_garbage),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
