/* Splits, merges and compactions on request, and the boundaries that they must leave. */
#include "tests/support/test.h"
#include "tests/table/model/driver.h"

/* Follows one table's regions through a listing. */
struct region_walk {
    const char *table;
    const struct keys *rows;
    uint64_t starts; /* Bit N: one starts at row N. */
    struct buf next_start;
    bool reached_end;
    bool has_gap;
};

static int follow_region(void *context, const struct varve_region *region) {
    struct region_walk *const walk = context;
    if (region->is_dropped || strcmp(region->table, walk->table) != 0) return 0;
    walk->has_gap |= walk->reached_end || !slice_before_end(region->from_row, region->to_row) ||
                     !slice_equal(region->from_row, buf_slice(&walk->next_start));
    for (uint32_t row = 0; row < walk->rows->count; row++)
        walk->starts |= (uint64_t)slice_equal(region->from_row, keys_bytes(walk->rows, row)) << row;
    walk->reached_end = region->to_row.len == 0;
    buf_set(&walk->next_start, region->to_row);
    return 0;
}

/* The regions cover every row once, and keep the boundaries that were asked for. */
static int check_regions(struct driver *d, uint32_t table, uint64_t *starts) {
    struct region_walk walk = {.table = d->model.tables[table].name, .rows = &d->model.rows};
    const int rc = varve_region_list(d->db, follow_region, &walk, &test_error);
    buf_free(&walk.next_start);
    if (rc < 0) return rc;
    assert_true(walk.reached_end && !walk.has_gap);
    assert_int_equal(walk.starts & d->chosen_splits[table], d->chosen_splits[table]);
    *starts = walk.starts;
    return 0;
}

int driver_check_regions(struct driver *d) {
    int rc = 0;
    for (uint32_t name = 0; name < DRIVER_FIRST_TABLES && rc == 0; name++)
        if (!driver_is_dropped(d, d->latest[name]))
            rc = check_regions(d, d->latest[name], &(uint64_t){0});
    return rc;
}

static uint32_t live_table_or_journal(struct driver *d) {
    return rng_one_in(&d->rng, 8) ? DRIVER_JOURNAL_TABLE : driver_live_table(d);
}

int driver_compact(struct driver *d) {
    return varve_compact(d->tables[live_table_or_journal(d)], &test_error);
}

int driver_split(struct driver *d) {
    const uint32_t table = live_table_or_journal(d);
    const uint32_t row = driver_random_row(d);
    uint64_t starts = 0;
    int rc = check_regions(d, table, &starts);
    if (rc == 0) rc = varve_split(d->tables[table], keys_bytes(&d->model.rows, row), &test_error);
    if (rc < 0) return rc;
    /* It does nothing to a boundary that the store has made, which may then go again. */
    const bool is_new = d->work == EMBEDDED_INLINE && !(starts >> row & 1);
    if (is_new) d->chosen_splits[table] |= UINT64_C(1) << row;
    return check_regions(d, table, &starts);
}

int driver_merge(struct driver *d) {
    const uint32_t table = live_table_or_journal(d);
    uint64_t starts = 0;
    int rc = check_regions(d, table, &starts);
    if (rc < 0) return rc;
    uint32_t row = rng_between(&d->rng, 1, MODEL_ROWS - 1);
    while (row < MODEL_ROWS - 1 && !(starts >> row & 1)) row++;
    const uint64_t bit = UINT64_C(1) << row;
    const bool was_chosen = d->chosen_splits[table] & bit;
    d->chosen_splits[table] &= ~bit;
    rc = varve_merge(d->tables[table], keys_bytes(&d->model.rows, row), &test_error);
    if (rc < 0 && (rc != -ENOENT || was_chosen)) return rc;
    /* Otherwise the store may split and merge at the same row by itself. */
    const bool never_splits = d->options.region_bytes == 0;
    if (never_splits && !(starts & bit)) assert_int_equal(rc, -ENOENT);
    if ((rc = check_regions(d, table, &starts)) == 0 && never_splits) assert_false(starts & bit);
    return rc;
}
