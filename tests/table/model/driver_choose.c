/* Random times, places, values and queries, chosen so that they often meet what is there. */
#include "tests/support/test.h"
#include "tests/table/model/driver.h"

static int64_t often_recent(struct rng *rng, const int64_t *times, size_t count, size_t recent) {
    return times[count - 1 - rng_below(rng, rng_one_in(rng, 2) ? count : VV_MIN(count, recent))];
}

int64_t driver_past_time(struct driver *d) {
    struct rng *const rng = &d->rng;
    const int64_t now = varve_now(d->db);
    if (d->commits.len == 0) return now;
    int64_t time = d->change_times.len > DRIVER_FIRST_TABLES && rng_one_in(rng, 5)
                       ? often_recent(rng, d->change_times.at, d->change_times.len, 3)
                       : often_recent(rng, d->commits.at, d->commits.len, 30);
    const struct model_era *const era = model_era_at(&d->model, driver_any_table(d), time);
    if (era && rng_one_in(rng, 4)) time += era->families[rng_below(rng, era->family_count)].ttl_ns;
    if (rng_one_in(rng, 4)) time += rng_below(rng, VV_NS_PER_S);
    if (rng_one_in(rng, 3)) time--;
    return VV_MIN(VV_MAX(time, d->created), now);
}

int64_t driver_readable_time(struct driver *d, uint32_t table) {
    const int64_t time = driver_past_time(d);
    const int64_t before = varve_readable_before(d->db, d->tables[table], time);
    return before ? before : varve_readable_after(d->db, d->tables[table], time);
}

int64_t driver_time_to_read(struct driver *d, uint32_t table) {
    if (rng_one_in(&d->rng, driver_is_dropped(d, table) ? 10 : 3)) return VARVE_PRESENT;
    return rng_one_in(&d->rng, 4) ? driver_past_time(d) : driver_readable_time(d, table);
}

uint32_t driver_random_row(struct driver *d) {
    const uint32_t count = rng_one_in(&d->rng, 5) ? MODEL_ROWS - 1 : d->busy_rows;
    return 1 + rng_below(&d->rng, count) * ((MODEL_ROWS - 1) / count);
}

struct model_cell driver_any_column(struct driver *d, uint32_t table) {
    struct model_cell cell = {.row = driver_random_row(d)};
    cell.family = rng_below(&d->rng, model_last_era(&d->model, table)->family_count);
    cell.qualifier = rng_below(&d->rng, rng_one_in(&d->rng, 2) ? 2 : MODEL_QUALIFIERS);
    return cell;
}

struct model_cell driver_live_column(struct driver *d, uint32_t table) {
    const struct varve_family *const families = model_last_era(&d->model, table)->families;
    struct model_cell cell = driver_any_column(d, table);
    while (families[cell.family].is_dropped) cell = driver_any_column(d, table);
    return cell;
}

struct varve_column driver_column(const struct driver *d, const struct model_cell *cell) {
    return (struct varve_column){keys_bytes(&d->model.rows, cell->row), cell->family,
                                 keys_bytes(&d->model.qualifiers, cell->qualifier)};
}

vv_slice driver_bytes_of_seed(uint64_t seed, bool is_blob, uint8_t space[DRIVER_MAX_VALUE]) {
    static const uint32_t value_limits[] = {1, 8, 8, 40, 40, 40, 200, 200, 1500};
    static const char *const counters[] = {
        "0", "7", "-3", " 41\n", "\t007 ", "9223372036854775807", "-9223372036854775808"};
    struct rng rng = rng_fork(&(struct rng){seed});
    if (rng_one_in(&rng, 8)) return slice_of_string(RNG_PICK(&rng, counters));
    const size_t len = is_blob ? rng_between(&rng, 1, DRIVER_MAX_VALUE)
                               : rng_below(&rng, RNG_PICK(&rng, value_limits));
    memset(space, 'x', len);
    rng_fill(&rng, space, rng_one_in(&rng, 2) ? len : len / 8);
    return slice_of(space, len);
}

vv_slice driver_random_value(struct driver *d, uint8_t space[DRIVER_MAX_VALUE]) {
    return driver_bytes_of_seed(rng_next(&d->rng), false, space);
}

vv_slice driver_value_near(struct driver *d, vv_slice value) {
    if (rng_one_in(&d->rng, 2)) return value;
    if (rng_one_in(&d->rng, 3)) value = slice_from(value, rng_below(&d->rng, value.len + 1));
    value.len = rng_below(&d->rng, value.len + 1);
    return value;
}

struct varve_filter driver_filter_near(struct driver *d, vv_slice value) {
    const enum varve_test test = (enum varve_test)rng_below(&d->rng, VARVE_CONTAINS + 1);
    return (struct varve_filter){test, driver_value_near(d, value)};
}

/* One that has been put to the row, or else a zeroed one. */
static struct model_cell some_cell(struct driver *d, uint32_t table, uint32_t row) {
    const struct model_op *const ops = d->model.tables[table].ops[row].at;
    const size_t len = d->model.tables[table].ops[row].len;
    for (size_t i = len ? len - rng_below(&d->rng, VV_MIN(len, 40)) : 0; i-- > 0;)
        if (ops[i].verb == MODEL_PUT) return ops[i].cell;
    return (struct model_cell){0};
}

static void choose_rows(struct driver *d, struct model_query *q) {
    struct rng *const rng = &d->rng;
    q->one_row = rng_one_in(rng, 3);
    if (q->one_row || rng_one_in(rng, 2)) q->from_row = driver_random_row(d);
    if (!q->one_row && rng_one_in(rng, 2)) q->to_row = driver_random_row(d);
    if (rng_one_in(rng, 5)) {
        const uint32_t row = q->from_row && rng_one_in(rng, 2) ? q->from_row : driver_random_row(d);
        q->prefix = keys_bytes(&d->model.rows, row);
        if (rng_one_in(rng, 2)) q->prefix.len = 1 + rng_below(rng, VV_MIN(q->prefix.len, 4));
    }
    q->reverse = rng_one_in(rng, 3);
    if (rng_one_in(rng, 5)) q->limit = rng_between(rng, 1, 6);
}

static void choose_columns(struct driver *d, struct model_query *q) {
    struct rng *const rng = &d->rng;
    if (rng_one_in(rng, 2))
        q->families = rng_below(rng, 1U << model_last_era(&d->model, q->table)->family_count);
    if (rng_one_in(rng, 4)) q->column_count = rng_between(rng, 1, MODEL_MAX_COLUMNS);
    for (size_t i = 0; i < q->column_count; i++) {
        const struct model_cell cell = driver_any_column(d, q->table);
        q->columns[i] = (struct model_column){cell.family, cell.qualifier};
    }
    if (rng_one_in(rng, 4)) q->from_qualifier = rng_below(rng, MODEL_QUALIFIERS);
    if (rng_one_in(rng, 4)) q->to_qualifier = rng_below(rng, MODEL_QUALIFIERS);
}

static void choose_cells(struct driver *d, struct model_query *q) {
    static const uint32_t versions[] = {0, 1, 2, VARVE_ALL_VERSIONS, VARVE_ALL_VERSIONS};
    struct rng *const rng = &d->rng;
    const uint32_t row = q->one_row ? q->from_row : driver_random_row(d);
    q->versions = RNG_PICK(rng, versions);
    q->has_version_range = rng_one_in(rng, 4);
    /* Set in any case: without the flag they must be ignored. */
    const int64_t one = rng_one_in(rng, 4) ? INT64_MIN : some_cell(d, q->table, row).version;
    const int64_t other = rng_one_in(rng, 4) ? INT64_MAX : some_cell(d, q->table, row).version;
    q->min_version = VV_MIN(one, other);
    q->max_version = VV_MAX(one, other);
    if (rng_one_in(rng, 4))
        q->filter = driver_filter_near(d, model_bytes(some_cell(d, q->table, row).value));
}

struct model_query driver_random_query(struct driver *d) {
    struct model_query q = {.table = driver_any_table(d)};
    choose_rows(d, &q);
    choose_columns(d, &q);
    choose_cells(d, &q);
    q.as_of = driver_time_to_read(d, q.table);
    return q;
}
