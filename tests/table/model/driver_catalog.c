/* Finding and listing the tables of any time, and their schemas, compared with the model's. */
#include <inttypes.h>

#include "tests/support/test.h"
#include "tests/table/model/driver.h"

enum {
    USUAL_BLOCK_BYTES = 16 << 10,
};

static uint32_t or_else(uint32_t setting, uint32_t usual) {
    return setting ? setting : usual;
}

static bool same_access(const struct varve_access *a, const struct varve_access *b) {
    return a->is_set == b->is_set && a->owner == b->owner && a->group == b->group &&
           a->mode == b->mode;
}

static bool same_family(const struct varve_family *a, const struct varve_family *b) {
    if (strcmp(a->name, b->name) != 0 || a->is_dropped != b->is_dropped) return false;
    return a->is_dropped ||
           (or_else(a->versions, 1) == or_else(b->versions, 1) && a->ttl_ns == b->ttl_ns &&
            a->version_unit == b->version_unit && a->bloom == b->bloom &&
            or_else(a->block_bytes, USUAL_BLOCK_BYTES) ==
                or_else(b->block_bytes, USUAL_BLOCK_BYTES) &&
            a->uncompressed == b->uncompressed && a->in_memory == b->in_memory &&
            same_access(&a->access, &b->access));
}

bool driver_schema_matches(const struct varve_schema *schema, const struct model_era *era) {
    if (schema->family_count != era->family_count) return false;
    for (uint32_t i = 0; i < era->family_count; i++)
        if (!same_family(&schema->families[i], &era->families[i])) return false;
    return true;
}

bool driver_is_dropped(const struct driver *d, uint32_t table) {
    return table < d->tables_made && !model_era_at(&d->model, table, VARVE_FOREVER);
}

/* By any time of its life that may still be readable. It stays NULL if none is. */
static int find_dropped_table(struct driver *d, uint32_t table) {
    const int64_t last = model_last_era(&d->model, table)->since - 1;
    int64_t times[DRIVER_SNAPSHOTS + 2] = {last, varve_readable_before(d->db, NULL, last)};
    for (size_t i = 0; i < DRIVER_SNAPSHOTS; i++) times[2 + i] = d->retention.snapshots[i].time;
    for (size_t i = 0; i < VV_COUNT(times) && !d->tables[table]; i++) {
        if (!model_era_at(&d->model, table, times[i])) continue;
        const int rc = varve_table_find_at(d->db, d->model.tables[table].name, times[i],
                                           &d->tables[table], &test_error);
        if (rc < 0 && rc != -ENOENT && rc != -ERANGE) return rc;
        if (rc < 0 && !d->model.tables[table].no_history) driver_check_unwanted(d, table, times[i]);
    }
    return 0;
}

int driver_find_tables(struct driver *d) {
    memset(d->tables, 0, sizeof d->tables);
    /* Lost batches can empty a table too, so a truncation waits until those are known. */
    int rc = d->change.era.began_with == MODEL_TRUNCATE ? 0 : driver_settle_change(d);
    for (uint32_t table = 0; table < d->tables_made && rc == 0; table++)
        rc = driver_is_dropped(d, table) ? find_dropped_table(d, table)
                                         : varve_table_find(d->db, d->model.tables[table].name,
                                                            &d->tables[table], &test_error);
    return rc;
}

static void check_schema(const struct driver *d, uint32_t table, const struct model_era *era,
                         const struct varve_schema *schema) {
    if (!era) {
        assert_null(schema);
        return;
    }
    assert_non_null(schema);
    assert_string_equal(schema->name, d->model.tables[table].name);
    assert_int_equal(schema->no_history, d->model.tables[table].no_history);
    if (!driver_schema_matches(schema, era))
        test_fail("table %u lacks the schema that it got at %" PRId64, table, era->since);
    for (uint32_t i = 0; i < era->family_count; i++) {
        uint32_t index = MODEL_FAMILIES;
        const int rc = varve_family_find(schema, era->families[i].name, &index, &test_error);
        assert_int_equal(rc, era->families[i].is_dropped ? -ENOENT : 0);
        assert_int_equal(index, rc == 0 ? i : MODEL_FAMILIES);
    }
}

struct listing {
    const char *last_name;
    bool is_out_of_order;
    struct varve_table *tables[DRIVER_FIRST_TABLES]; /* By name. */
};

static int note_table(void *context, struct varve_table *table) {
    struct listing *const listing = context;
    const char *const name = varve_table_schema(table)->name;
    listing->is_out_of_order |= strcmp(listing->last_name, name) >= 0;
    listing->last_name = name;
    for (uint32_t i = 0; i < DRIVER_FIRST_TABLES; i++)
        if (strcmp(name, driver_table_name(i)) == 0) listing->tables[i] = table;
    return 0;
}

static bool can_read(struct driver *d, uint32_t table, int64_t as_of) {
    if (as_of == VARVE_PRESENT) return true;
    if (driver_is_dropped(d, table) && d->model.tables[table].no_history) return false;
    return d->tables[table] && varve_readable_before(d->db, d->tables[table], as_of) == as_of;
}

static int check_name(struct driver *d, const char *name, int64_t as_of,
                      const struct varve_table *listed) {
    const int64_t time = as_of == VARVE_PRESENT ? VARVE_FOREVER : as_of;
    const struct varve_table *wanted = NULL;
    struct varve_table *found = NULL;
    const int rc = varve_table_find_at(d->db, name, as_of, &found, &test_error);
    if (rc < 0 && rc != -ENOENT && rc != -ERANGE) return rc;
    for (uint32_t table = 0; table < d->tables_made; table++) {
        if (strcmp(d->model.tables[table].name, name) != 0) continue;
        const struct model_era *const era = model_era_at(&d->model, table, time);
        if (era && !can_read(d, table, as_of)) return 0;
        if (d->tables[table])
            check_schema(d, table, era, varve_table_schema_at(d->tables[table], as_of));
        if (era && as_of == VARVE_PRESENT)
            check_schema(d, table, era, varve_table_schema(d->tables[table]));
        if (era) wanted = d->tables[table];
    }
    assert_ptr_equal(found, wanted);
    assert_ptr_equal(listed, wanted);
    return 0;
}

int driver_check_catalog_at(struct driver *d, int64_t as_of) {
    struct listing listing = {.last_name = ""};
    int rc = varve_table_list(d->db, as_of, note_table, &listing, &test_error);
    if (rc == -ERANGE && varve_readable_before(d->db, NULL, as_of) < as_of) return 0;
    assert_false(listing.is_out_of_order);
    for (uint32_t i = 0; i < DRIVER_FIRST_TABLES && rc == 0; i++)
        rc = check_name(d, driver_table_name(i), as_of, listing.tables[i]);
    return rc;
}

int driver_check_catalog(struct driver *d) {
    return driver_check_catalog_at(d, rng_one_in(&d->rng, 4) ? VARVE_PRESENT : driver_past_time(d));
}
