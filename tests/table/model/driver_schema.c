/* Random changes to tables, and working out whether and when each took effect. */
#include <inttypes.h>

#include "tests/support/test.h"
#include "tests/table/model/driver.h"

enum {
    MAX_SPLITS = 5,
};

/* Not in alphabetical order: scans go by index. */
static const char *const family_names[MODEL_FAMILIES] = {"m", "z", "a", "k"};

static const struct varve_schema first_schemas[DRIVER_FIRST_TABLES] = {
    {.name = "wide", .family_count = MODEL_FAMILIES - 1},
    {.name = "narrow", .family_count = 1},
    {.name = "forgetful", .family_count = 2, .no_history = true},
    [DRIVER_JOURNAL_TABLE] = {.name = "journal", .family_count = 1},
};

const char *driver_table_name(uint32_t name) {
    return first_schemas[name].name;
}

static struct varve_family random_family(struct driver *d, uint32_t index) {
    static const uint32_t versions[] = {0, 1, 2, 3, 3, VARVE_ALL_VERSIONS};
    static const int64_t ttls_ns[] = {
        0, 0, 0, 0, 40 * VV_NS_PER_MS, 3 * VV_NS_PER_S, 20 * VV_NS_PER_S};
    static const uint32_t block_bytes[] = {256, 256, 1024, 0};
    struct rng *const rng = &d->rng;
    struct varve_family family = {.name = family_names[index]};
    family.versions = RNG_PICK(rng, versions);
    family.ttl_ns = RNG_PICK(rng, ttls_ns);
    /* A real clock moves during a call, so nobody can tell which side of an expiry it was on. */
    if (d->path) family.ttl_ns *= VV_NS_PER_DAY / VV_NS_PER_S;
    family.version_unit = (enum varve_unit)rng_below(rng, VARVE_UNIT_NS + 1);
    family.bloom = (enum varve_bloom)rng_below(rng, VARVE_BLOOM_COLUMN + 1);
    family.block_bytes = RNG_PICK(rng, block_bytes);
    family.uncompressed = rng_one_in(rng, 2);
    family.in_memory = rng_one_in(rng, 3);
    if (rng_one_in(rng, 2)) {
        const uint64_t bits = rng_next(rng);
        family.access = (struct varve_access){true, (uint32_t)bits, (uint32_t)(bits >> 32),
                                              rng_below(rng, 01000) & 0666};
    }
    return family;
}

/* Returns 1 if the model has cells as of that time and the store has none. */
static int is_emptied(struct driver *d, uint32_t table, int64_t time) {
    struct model_cells cells = {0};
    model_read(&d->model, &(struct model_query){.table = table, .limit = 1, .as_of = time},
               varve_now(d->db), &cells);
    const bool had_cells = cells.list.len > 0;
    VEC_FREE(&cells.list);
    struct varve_scan *scan = NULL;
    int rc =
        varve_scan_open(d->tables[table], &(struct varve_query){.as_of = time}, &scan, &test_error);
    if (rc == 0) rc = varve_scan_next(scan, &(struct varve_cell){0}, &test_error);
    varve_scan_close(scan);
    return rc == -ERANGE ? 0 : rc < 0 ? rc : had_cells && rc == 0;
}

/* Returns 1 if a read as of that time shows the change. */
static int shows(struct driver *d, const struct driver_change *c, int64_t time) {
    if (!d->tables[c->table]) return c->era.began_with == MODEL_DROP;
    if (c->era.began_with == MODEL_TRUNCATE) return is_emptied(d, c->table, time);
    const struct varve_schema *const schema = varve_table_schema_at(d->tables[c->table], time);
    if (c->era.began_with == MODEL_DROP) return schema == NULL;
    return schema && driver_schema_matches(schema, &c->era);
}

/* No call returns the time of its change, so this bisects for it. Leaves 0 if it never shows. */
static int find_time(struct driver *d, const struct driver_change *c, int64_t *time) {
    int64_t before = c->began;
    const int64_t now = varve_now(d->db);
    int64_t after = VV_MIN(c->returned, now);
    int rc = shows(d, c, after);
    if (rc <= 0) return rc;
    while (after - before > 1) {
        const int64_t middle = before + (after - before) / 2;
        if ((rc = shows(d, c, middle)) < 0) return rc;
        *(rc ? &after : &before) = middle;
    }
    *time = after;
    return 0;
}

static bool makes_table(enum model_change kind) {
    return kind == MODEL_CREATE || kind == MODEL_CLONE;
}

static void record_change(struct driver *d, int64_t time) {
    struct driver_change *const c = &d->change;
    c->is_in_doubt = false;
    c->era.since = time;
    if (c->era.began_with == MODEL_CLONE) {
        model_clone(&d->model, c->table, c->parent, c->forked, time);
        driver_inherit_retention(d, c->table);
    }
    model_begin_era(&d->model, c->table, c->era);
    assert_true(VEC_PUSH(&d->change_times, time));
    d->fixed = VV_MAX(d->fixed, time);
    if (makes_table(c->era.began_with)) {
        d->latest[c->name] = d->tables_made++;
        d->chosen_splits[c->table] = c->splits;
    } else { /* What survives is a prefix of history, and this is part of it. */
        assert_true(driver_last_commit(d) >= c->follows);
        d->must_keep = d->durable = driver_last_commit(d);
    }
}

int driver_settle_change(struct driver *d) {
    const struct driver_change *const c = &d->change;
    if (!c->is_in_doubt) return 0;
    /* Through a mount, this is also what brings the handle's schemas up to date. */
    struct varve_table *found = NULL;
    const char *const name = driver_table_name(c->name);
    int rc = varve_table_find(d->db, name, &found, &test_error);
    if (rc == -ENOENT && c->era.began_with == MODEL_DROP)
        rc = varve_table_find_at(d->db, name, c->began, &found, &test_error);
    if (rc < 0 && rc != -ENOENT && rc != -ERANGE) return rc;
    if (found) d->tables[c->table] = found;
    int64_t time = 0;
    if ((rc = find_time(d, c, &time)) == 0 && time) record_change(d, time);
    return rc;
}

static struct driver_change *plan_change(struct driver *d, uint32_t name, enum model_change kind) {
    struct driver_change *const c = &d->change;
    *c = (struct driver_change){.name = name, .table = d->tables_made, .began = varve_now(d->db)};
    c->follows = driver_last_commit(d);
    if (!makes_table(kind)) {
        c->table = d->latest[name];
        c->era = *model_last_era(&d->model, c->table);
    }
    c->era.began_with = kind;
    return c;
}

/* Takes in what the planned call has returned. */
static int finish_change(struct driver *d, int rc) {
    struct driver_change *const c = &d->change;
    c->returned = varve_now(d->db);
    c->is_in_doubt = true;
    if (rc < 0 || (rc = driver_settle_change(d)) < 0) return rc;
    if (c->is_in_doubt && c->era.began_with != MODEL_TRUNCATE)
        test_fail("change %d to table %u does not show", c->era.began_with, c->table);
    /* There was nothing to delete. If there was, the next read will tell. */
    if (c->is_in_doubt) record_change(d, VV_MAX(varve_last_commit(d->db), c->began));
    /* Or reads as of the last commit would not be of the present. */
    if (c->era.began_with != MODEL_CREATE && c->era.since > c->began)
        assert_true(varve_last_commit(d->db) >= c->era.since);
    return 0;
}

static int create(struct driver *d, uint32_t name, size_t split_count) {
    struct driver_change *const c = plan_change(d, name, MODEL_CREATE);
    struct varve_schema schema = first_schemas[name];
    schema.families = c->era.families;
    schema.no_history &= !d->keeps_all_history;
    c->era.family_count = schema.family_count;
    for (uint32_t i = 0; i < schema.family_count; i++) c->era.families[i] = random_family(d, i);
    if (name == DRIVER_JOURNAL_TABLE) c->era.families[0] = (struct varve_family){.name = "serial"};
    d->model.tables[c->table].name = schema.name;
    d->model.tables[c->table].no_history = schema.no_history;

    vv_slice rows[MAX_SPLITS];
    for (size_t i = 0; i < split_count; i++) {
        const uint32_t row = driver_random_row(d);
        rows[i] = keys_bytes(&d->model.rows, row);
        c->splits |= UINT64_C(1) << row;
    }
    struct varve_table **const out = &d->tables[c->table];
    return finish_change(d, split_count ? varve_table_create_split(d->db, &schema, rows,
                                                                   split_count, out, &test_error)
                                        : varve_table_create(d->db, &schema, out, &test_error));
}

int driver_create_first_tables(struct driver *d) {
    int rc = 0;
    while (rc == 0 && d->tables_made < DRIVER_FIRST_TABLES) rc = create(d, d->tables_made, 0);
    return rc;
}

static bool is_taken(const struct driver *d, uint32_t name) {
    return model_era_at(&d->model, d->latest[name], VARVE_FOREVER) != NULL;
}

static uint32_t random_taken_name(struct driver *d) {
    static const uint32_t names[] = {0, 0, 0, 1, 1, 2};
    uint32_t name = RNG_PICK(&d->rng, names);
    while (!is_taken(d, name)) name = RNG_PICK(&d->rng, names);
    return name;
}

uint32_t driver_live_table(struct driver *d) {
    return d->latest[random_taken_name(d)];
}

uint32_t driver_any_table(struct driver *d) {
    for (;;) {
        const uint32_t table = rng_one_in(&d->rng, 2)
                                   ? d->latest[rng_below(&d->rng, DRIVER_JOURNAL_TABLE)]
                                   : rng_below(&d->rng, d->tables_made);
        if (table != DRIVER_JOURNAL_TABLE && d->tables[table]) return table;
    }
}

/* False if no table can be made now. */
static bool find_free_name(const struct driver *d, uint32_t *name) {
    if (d->change.is_in_doubt || d->tables_made == MODEL_TABLES) return false;
    for (*name = 0; *name < DRIVER_JOURNAL_TABLE; ++*name)
        if (!is_taken(d, *name)) return true;
    return false;
}

int driver_create(struct driver *d) {
    uint32_t name = 0;
    return find_free_name(d, &name) ? create(d, name, rng_below(&d->rng, MAX_SPLITS + 1)) : 0;
}

int driver_clone(struct driver *d) {
    uint32_t name = 0;
    if (!find_free_name(d, &name) || d->in_doubt.len > 0) return 0;
    const uint32_t parent = rng_one_in(&d->rng, 4) ? driver_any_table(d) : driver_live_table(d);
    const int64_t forked =
        rng_one_in(&d->rng, 3) ? varve_now(d->db) : driver_readable_time(d, parent);
    const struct model_era *const era = model_era_shown_at(&d->model, parent, forked);
    if (!era) return 0;
    struct driver_change *const c = plan_change(d, name, MODEL_CLONE);
    c->era = *era;
    c->era.began_with = MODEL_CLONE;
    c->parent = parent;
    c->forked = forked;
    d->model.tables[c->table].name = driver_table_name(name);
    d->model.tables[c->table].no_history = false;
    int rc = varve_table_clone(d->tables[parent], driver_table_name(name), forked,
                               &d->tables[c->table], &test_error);
    if (rc == -ERANGE && d->work == EMBEDDED_THREADS) { /* It has just been thinned. */
        driver_check_removal(d, parent, forked);
        return 0;
    }
    if ((rc = finish_change(d, rc)) == 0) d->must_keep = d->durable = driver_last_commit(d);
    return rc;
}

/* Changes, adds, drops or brings back a family of the era. */
static void alter_family(struct driver *d, struct model_era *era, uint32_t index) {
    struct varve_family *const family = &era->families[index];
    const struct varve_family old = *family;
    uint32_t left = 0;
    for (uint32_t i = 0; i < era->family_count; i++) left += !era->families[i].is_dropped;
    *family = random_family(d, index);
    if (index == era->family_count) {
        era->family_count++;
        return;
    }
    if (!old.is_dropped) family->version_unit = old.version_unit;
    if (rng_one_in(&d->rng, 3)) family->versions = old.versions;
    if (rng_one_in(&d->rng, 3)) family->ttl_ns = old.ttl_ns;
    family->is_dropped = !old.is_dropped && left > 1 && rng_one_in(&d->rng, 5);
}

int driver_alter(struct driver *d) {
    if (d->change.is_in_doubt) return 0;
    struct driver_change *const c = plan_change(d, random_taken_name(d), MODEL_ALTER);
    const struct model_era old = c->era;
    const struct varve_schema before = {.families = old.families, .family_count = old.family_count};
    struct varve_family changes[MODEL_FAMILIES];
    size_t count = 0;
    while (driver_schema_matches(&before, &c->era)) { /* Or there would be no telling when. */
        c->era = old;
        count = 0;
        const uint32_t first = rng_below(&d->rng, MODEL_FAMILIES);
        for (uint32_t i = 0; i < MODEL_FAMILIES; i++) {
            const uint32_t index = (first + i) % MODEL_FAMILIES;
            if (index > c->era.family_count || rng_one_in(&d->rng, 2)) continue;
            alter_family(d, &c->era, index);
            changes[count++] = c->era.families[index];
        }
    }
    return finish_change(d, varve_table_alter(d->tables[c->table], changes, count, &test_error));
}

int driver_truncate(struct driver *d) {
    if (d->change.is_in_doubt) return 0;
    const struct driver_change *const c = plan_change(d, random_taken_name(d), MODEL_TRUNCATE);
    return finish_change(d, varve_table_truncate(d->tables[c->table], &test_error));
}

int driver_drop(struct driver *d) {
    const uint32_t name = random_taken_name(d);
    uint32_t others_with_history = 0;
    for (uint32_t i = 0; i < DRIVER_JOURNAL_TABLE; i++)
        others_with_history += i != name && is_taken(d, i) && !first_schemas[i].no_history;
    if (d->change.is_in_doubt || others_with_history == 0) return 0;
    const struct driver_change *const c = plan_change(d, name, MODEL_DROP);
    return finish_change(d, varve_table_drop(d->tables[c->table], &test_error));
}
