/* Random reads, compared with the model's answers. */
#include <inttypes.h>
#include <xxhash.h>

#include "tests/support/test.h"
#include "tests/table/model/driver.h"

enum {
    MAX_GETS = 6,
};

static void show_cell(const char *label, const struct model_cell *cell) {
    print_error("  %s row %u, column %u:%u, version %" PRId64 ", committed %" PRId64
                ", ended %" PRId64 ", %s of %u bytes, hash %" PRIx64 "\n",
                label, cell->row, cell->family, cell->qualifier, cell->version, cell->committed,
                cell->ended, cell->value.is_blob ? "blob" : "value", cell->value.size,
                cell->value.hash);
}

static void show_query(const struct driver *d, const struct model_query *q) {
    print_error("table %u (%s) as of %" PRId64 " (now %" PRId64 "), kind %d: rows %u to %u%s%s, "
                "prefix of %zu bytes, limit %" PRIu64 "\n",
                q->table, d->model.tables[q->table].name, q->as_of, varve_now(d->db), q->kind,
                q->from_row, q->to_row, q->one_row ? " (one row)" : "",
                q->reverse ? " in reverse" : "", q->prefix.len, q->limit);
    print_error("  families %#" PRIx64 ", qualifiers %u to %u, %u versions, test %d of %zu bytes\n",
                q->families, q->from_qualifier, q->to_qualifier, q->versions, q->filter.test,
                q->filter.operand.len);
    for (size_t i = 0; i < q->column_count; i++)
        print_error("  column %u:%u\n", q->columns[i].family, q->columns[i].qualifier);
    if (q->has_version_range)
        print_error("  versions %" PRId64 " to %" PRId64 "\n", q->min_version, q->max_version);
}

static void show_eras(const struct model_table *table, uint32_t index) {
    static const char *const changes[] = {"created", "altered", "truncated", "dropped", "cloned"};
    for (size_t i = 0; i < table->eras.len; i++) {
        const struct model_era *const era = &table->eras.at[i];
        const struct varve_family *const family = &era->families[index];
        print_error("%s at %" PRId64 ": family %u keeps %u versions for %" PRId64 " ns%s\n",
                    changes[era->began_with], era->since, index, family->versions, family->ttl_ns,
                    family->is_dropped ? ", and is dropped" : "");
    }
}

/* Shows the latest operations that may have had to do with a cell. */
static void show_history(const struct driver *d, uint32_t table, const struct model_cell *cell) {
    enum {
        SHOWN_OPS = 25
    };
    static const char *const verbs[] = {
        "put", "delete version", "delete column", "delete columns", "delete family", "delete row"};
    show_eras(&d->model.tables[table], cell->family);
    print_error("latest operations first:\n");
    size_t shown = 0;
    for (size_t i = d->model.tables[table].ops[cell->row].len; i-- > 0 && shown < SHOWN_OPS;) {
        const struct model_op *const op = &d->model.tables[table].ops[cell->row].at[i];
        if (op->verb != MODEL_DELETE_ROW && op->cell.family != cell->family) continue;
        if (op->verb < MODEL_DELETE_COLUMNS && op->cell.qualifier != cell->qualifier) continue;
        show_cell(verbs[op->verb], &op->cell);
        if (op->verb == MODEL_DELETE_COLUMNS) print_error("    up to %u\n", op->end_qualifier);
        shown++;
    }
}

static bool same_cell(const struct model_cell *a, const struct model_cell *b) {
    return a->row == b->row && a->family == b->family && a->qualifier == b->qualifier &&
           a->version == b->version && a->committed == b->committed && a->ended == b->ended &&
           a->value.hash == b->value.hash && a->value.size == b->value.size &&
           a->value.is_blob == b->value.is_blob;
}

/* A scan that was cut short needs only to have been right so far. */
static void compare(const struct driver *d, const struct driver_scan *s, bool is_complete) {
    const size_t count =
        is_complete ? VV_MAX(s->got.list.len, s->wanted.list.len) : s->got.list.len;
    for (size_t i = 0; i < count; i++) {
        const struct model_cell *const got = i < s->got.list.len ? &s->got.list.at[i] : NULL;
        const struct model_cell *const wanted =
            i < s->wanted.list.len ? &s->wanted.list.at[i] : NULL;
        if (got && wanted && same_cell(got, wanted)) continue;
        show_query(d, &s->query);
        if (got) show_cell("got", got);
        if (got) show_history(d, s->query.table, got);
        if (wanted) show_cell("wanted", wanted);
        if (wanted) show_history(d, s->query.table, wanted);
        test_fail("cell %zu of %zu differs from the model's", i, s->wanted.list.len);
    }
}

/* Reads all of a blob, and then a part, which must agree. */
static int read_blob(struct driver *d, const struct varve_blob *blob, struct model_value *out) {
    const uint32_t offset = rng_below(&d->rng, (uint64_t)blob->size + 1);
    const uint32_t len = rng_between(&d->rng, 0, blob->size - offset);
    uint8_t *const whole = test_alloc(blob->size);
    uint8_t *const part = test_alloc(len);
    int rc = varve_blob_read(d->db, blob, 0, blob->size, whole, &test_error);
    if (rc == 0) rc = varve_blob_read(d->db, blob, offset, len, part, &test_error);
    if (rc == 0) {
        assert_slice_equal(slice_of(part, len), slice_of(whole + offset, len));
        *out = (struct model_value){XXH3_64bits(whole, blob->size), blob->size, true, NULL};
        struct driver_blob *const known = &RNG_PICK(&d->rng, d->blobs);
        known->blob = blob->size <= sizeof known->bytes ? *blob : (struct varve_blob){0};
        memcpy(known->bytes, whole, known->blob.size);
    }
    free(whole);
    free(part);
    return rc;
}

/* A scan of a table without history may see changes made while it is open, and expiries. */
static bool is_steady(const struct driver *d, const struct driver_scan *s,
                      const struct model_cell *cell) {
    const uint32_t table = s->query.table;
    return !s->is_held || !d->model.tables[table].no_history ||
           (!model_ever_had_ttl(&d->model, table, cell->family) &&
            !model_row_changed(&d->model, table, cell->row, s->opened, VARVE_FOREVER));
}

static int note_cell(struct driver *d, const struct varve_cell *cell, struct driver_scan *s) {
    struct model_cell noted = {
        .row = keys_number(&d->model.rows, cell->column.row),
        .family = cell->column.family,
        .qualifier = keys_number(&d->model.qualifiers, cell->column.qualifier),
        .version = cell->version,
        .committed = cell->committed,
        .ended = cell->ended,
    };
    assert_true(noted.family < MODEL_FAMILIES);
    if (!is_steady(d, s, &noted)) return 1;
    if (cell->is_blob) {
        const int rc = read_blob(d, &cell->blob, &noted.value);
        if (rc < 0) return rc;
    } else {
        noted.value.hash = XXH3_64bits(cell->value.ptr, cell->value.len);
        noted.value.size = (uint32_t)cell->value.len;
    }
    assert_true(VEC_PUSH(&s->got.list, noted));
    return 1;
}

static void scan_free(struct driver_scan *s) {
    varve_scan_close(s->scan);
    VEC_FREE(&s->wanted.list);
    VEC_FREE(&s->got.list);
    *s = (struct driver_scan){0};
}

/* A table that did not exist then may be missing rather than empty. In the present it must be. */
static int forgive_absence(const struct driver *d, const struct model_query *q, int rc) {
    const bool is_dropped = driver_is_dropped(d, q->table);
    if (is_dropped && q->as_of == VARVE_PRESENT) assert_true(rc < 0);
    const bool has_past = q->as_of != VARVE_PRESENT && !d->model.tables[q->table].no_history;
    const bool existed =
        has_past ? model_era_shown_at(&d->model, q->table, q->as_of) != NULL : !is_dropped;
    return rc == -ENOENT && !existed ? 0 : rc;
}

/* Leaves s->scan NULL, and succeeds, if the table is rightly missing. */
static int scan_open(struct driver *d, const struct model_query *q, struct driver_scan *s) {
    struct varve_column columns[MODEL_MAX_COLUMNS];
    for (size_t i = 0; i < q->column_count; i++)
        columns[i] = driver_column(d, &(struct model_cell){.row = (uint32_t)i,
                                                           .family = q->columns[i].family,
                                                           .qualifier = q->columns[i].qualifier});
    const struct varve_query query = {
        .from_row = keys_bytes(&d->model.rows, q->from_row),
        .to_row = keys_bytes(&d->model.rows, q->to_row),
        .one_row = q->one_row,
        .prefix = q->prefix,
        .reverse = q->reverse,
        .limit = q->limit,
        .families = q->families,
        .columns = columns,
        .column_count = q->column_count,
        .from_qualifier = keys_bytes(&d->model.qualifiers, q->from_qualifier),
        .to_qualifier = keys_bytes(&d->model.qualifiers, q->to_qualifier),
        .has_version_range = q->has_version_range,
        .min_version = q->min_version,
        .max_version = q->max_version,
        .versions = q->versions,
        .filter = q->filter,
        .as_of = q->as_of,
        .kind = q->kind,
        .since = q->since,
    };
    *s = (struct driver_scan){.query = *q, .opened = driver_last_commit(d)};
    const int rc = varve_scan_open(d->tables[q->table], &query, &s->scan, &test_error);
    if (rc == 0 && q->kind != VARVE_SCAN_CHANGES)
        model_read(&d->model, q, varve_now(d->db), &s->wanted);
    return forgive_absence(d, q, rc);
}

/* Returns 1 if it stopped at the limit, and 0 at the end. */
static int scan_read(struct driver *d, struct driver_scan *s, size_t limit) {
    int rc = s->scan != NULL;
    for (size_t i = 0; i < limit && rc == 1; i++) {
        struct varve_cell cell;
        rc = varve_scan_next(s->scan, &cell, &test_error);
        if (rc == 1) rc = note_cell(d, &cell, s);
    }
    return rc;
}

/* A read of a time that has rightly been removed is no failure. */
static int forgive_removal(struct driver *d, const struct model_query *q, int rc) {
    if (rc != -ERANGE) return VV_MIN(rc, 0);
    driver_check_removal(d, q->table, q->as_of);
    return 0;
}

static int check_scan(struct driver *d, const struct model_query *query, size_t limit) {
    struct driver_scan s;
    int rc = scan_open(d, query, &s);
    if (rc == 0) rc = scan_read(d, &s, limit);
    varve_scan_close(s.scan); /* Before a failed comparison leaves this function. */
    s.scan = NULL;
    compare(d, &s, rc == 0);
    scan_free(&s);
    return forgive_removal(d, query, rc);
}

int driver_scan(struct driver *d) {
    const struct model_query query = driver_random_query(d);
    return check_scan(d, &query, rng_one_in(&d->rng, 8) ? rng_below(&d->rng, 5) : SIZE_MAX);
}

/* Compares what a get or each of several has found, if it has not failed, and frees the cells. */
static int check_found(struct driver *d, const struct model_query *queries,
                       struct varve_cell **cells, size_t count, int rc) {
    rc = forgive_absence(d, queries, VV_MIN(rc, 0));
    for (size_t i = 0; i < count; i++) {
        struct driver_scan s = {.query = queries[i]};
        model_read(&d->model, &s.query, varve_now(d->db), &s.wanted);
        if (rc >= 0 && cells[i]) rc = note_cell(d, cells[i], &s);
        varve_cell_free(cells[i]);
        compare(d, &s, rc >= 0);
        scan_free(&s);
    }
    return forgive_removal(d, queries, rc);
}

static int get(struct driver *d, bool is_many) {
    const uint32_t table = driver_any_table(d);
    const int64_t as_of = driver_time_to_read(d, table);
    const size_t count = is_many ? rng_between(&d->rng, 1, MAX_GETS) : 1;
    struct model_query queries[MAX_GETS] = {0};
    struct varve_column columns[MAX_GETS];
    struct varve_cell *cells[MAX_GETS] = {0};
    for (size_t i = 0; i < count; i++) {
        const struct model_cell column = driver_any_column(d, table);
        queries[i] = model_query_for(table, &column, as_of);
        columns[i] = driver_column(d, &column);
    }
    struct varve_table *const handle = d->tables[table];
    struct varve_pin *pin = NULL; /* Or the background could collect a blob before it is read. */
    if (d->work == EMBEDDED_THREADS) (void)varve_pin(d->db, handle, as_of, &pin, &test_error);
    int rc = is_many ? varve_get_many(handle, columns, count, as_of, cells, &test_error)
                     : varve_get(handle, columns, as_of, cells, &test_error);
    if (rc >= 0) assert_int_equal(rc, !is_many && cells[0]);
    rc = check_found(d, queries, cells, count, rc);
    varve_unpin(pin);
    return rc;
}

int driver_get(struct driver *d) {
    return get(d, false);
}

int driver_get_many(struct driver *d) {
    return get(d, true);
}

static void drop_unsteady_cells(const struct driver *d, const struct driver_scan *s,
                                struct model_cells *cells) {
    size_t kept = 0;
    for (size_t i = 0; i < cells->list.len; i++) {
        const struct model_cell cell = cells->list.at[i];
        if (is_steady(d, s, &cell)) cells->list.at[kept++] = cell;
    }
    cells->list.len = kept;
}

int driver_advance_held_scan(struct driver *d) {
    struct driver_scan *const s = &RNG_PICK(&d->rng, d->held);
    if (!s->scan) {
        struct model_query query = driver_random_query(d);
        if (d->model.tables[query.table].no_history) query.limit = 0; /* Its rows come and go. */
        const int rc = scan_open(d, &query, s);
        s->is_held = true;
        return forgive_removal(d, &query, rc);
    }
    const int rc = scan_read(d, s, rng_between(&d->rng, 1, 2 + (uint32_t)s->wanted.list.len / 4));
    drop_unsteady_cells(d, s, &s->wanted);
    drop_unsteady_cells(d, s, &s->got);
    compare(d, s, rc == 0);
    if (rc != 1) scan_free(s);
    return VV_MIN(rc, 0);
}

void driver_drop_held_scans(struct driver *d) {
    for (size_t i = 0; i < DRIVER_HELD_SCANS; i++) scan_free(&d->held[i]);
}

static struct model_query random_query_with_history(struct driver *d, enum varve_scan_kind kind) {
    struct model_query q = driver_random_query(d);
    while (d->model.tables[q.table].no_history) q = driver_random_query(d);
    q.kind = kind;
    q.as_of = rng_one_in(&d->rng, 2) ? varve_last_commit(d->db) : driver_readable_time(d, q.table);
    return q;
}

/* Keeps of the lives, and of their ends, only what the readable times up to as_of can tell. */
static void blur_lives(struct driver *d, const struct model_query *q, struct model_cells *lives,
                       bool drops_unseen) {
    size_t kept = 0;
    for (size_t i = 0; i < lives->list.len; i++) {
        struct model_cell life = lives->list.at[i];
        const int64_t seen = varve_readable_after(d->db, d->tables[q->table], life.committed);
        if (drops_unseen && (seen >= life.ended || seen > q->as_of)) continue;
        life.ended = varve_readable_after(d->db, d->tables[q->table], life.ended);
        if (life.ended > q->as_of) life.ended = VARVE_FOREVER;
        lives->list.at[kept++] = life;
    }
    lives->list.len = kept;
}

int driver_scan_history(struct driver *d) {
    struct model_query q = random_query_with_history(d, VARVE_SCAN_HISTORY);
    q.limit = 0; /* The model would count rows that no readable time sees. */
    struct driver_scan s;
    int rc = scan_open(d, &q, &s);
    if (rc == 0) rc = scan_read(d, &s, SIZE_MAX);
    varve_scan_close(s.scan);
    s.scan = NULL;
    blur_lives(d, &q, &s.wanted, true);
    blur_lives(d, &q, &s.got, false);
    compare(d, &s, rc == 0);
    scan_free(&s);
    return rc;
}

/* The query is for one row and one family. */
static bool differs_since(const struct driver *d, struct model_query q) {
    struct model_cells cells[2] = {0};
    model_read(&d->model, &q, 0, &cells[0]);
    q.as_of = q.since;
    model_read(&d->model, &q, 0, &cells[1]);
    bool differs = cells[0].list.len != cells[1].list.len;
    for (size_t i = 0; !differs && i < cells[0].list.len; i++)
        differs = !same_cell(&cells[0].list.at[i], &cells[1].list.at[i]);
    VEC_FREE(&cells[0].list);
    VEC_FREE(&cells[1].list);
    return differs;
}

static void check_change(const struct driver *d, const struct model_query *q, bool is_listed) {
    const bool is_written = model_row_changed(&d->model, q->table, q->from_row, q->since, q->as_of);
    if (is_listed ? is_written : !is_written || !differs_since(d, *q)) return;
    show_query(d, q);
    test_fail("since %" PRId64 " the row is wrongly %s", q->since,
              is_listed ? "listed" : "left out");
}

int driver_scan_changes(struct driver *d) {
    const struct model_query any = random_query_with_history(d, VARVE_SCAN_CHANGES);
    const int64_t other = driver_readable_time(d, any.table);
    struct model_query q = {.table = any.table,
                            .versions = VARVE_ALL_VERSIONS,
                            .kind = any.kind,
                            .since = VV_MIN(any.as_of, other),
                            .as_of = VV_MAX(any.as_of, other)};
    bool is_listed[MODEL_ROWS][MODEL_FAMILIES] = {0};
    struct driver_scan s;
    int rc = scan_open(d, &q, &s);
    if (rc == 0) rc = scan_read(d, &s, SIZE_MAX);
    for (size_t i = 0; i < s.got.list.len; i++) {
        bool *const listed = &is_listed[s.got.list.at[i].row][s.got.list.at[i].family];
        assert_false(*listed);
        *listed = true;
    }
    if (rc == 0 && !s.scan) return 0;
    scan_free(&s);
    q.one_row = true;
    q.kind = VARVE_SCAN_CELLS;
    for (uint32_t family = 0; rc == 0 && family < model_last_era(&d->model, q.table)->family_count;
         family++) {
        if (model_ever_had_ttl(&d->model, q.table, family)) continue;
        q.families = UINT64_C(1) << family;
        for (q.from_row = 1; q.from_row < MODEL_ROWS; q.from_row++)
            check_change(d, &q, is_listed[q.from_row][family]);
    }
    return rc;
}

int driver_check_all(struct driver *d, uint32_t past_times) {
    int rc = driver_check_regions(d);
    for (uint32_t i = 0; i <= past_times && rc == 0; i++) {
        rc = driver_check_catalog_at(d, i == 0 ? VARVE_PRESENT : driver_past_time(d));
        struct model_query query = {.versions = VARVE_ALL_VERSIONS};
        for (; query.table < d->tables_made && rc == 0; query.table++) {
            if (!d->tables[query.table]) continue;
            query.as_of = i == 0 ? VARVE_PRESENT : driver_readable_time(d, query.table);
            rc = check_scan(d, &query, SIZE_MAX);
        }
    }
    return rc;
}
