/* A scan that a mount sends in pages, beside the same scan of the store itself. */
#include <inttypes.h>

#include "rpc/scan_pages.h"
#include "tests/lib/library_rig.h"
#include "tests/support/rng.h"

enum {
    KEYS = 6,
    QUERIES = 300,
};

static vv_slice random_key(struct rng *rng) {
    static const vv_slice keys[KEYS] = {
        {(const uint8_t *)"a", 1}, {(const uint8_t *)"a\0", 2},   {(const uint8_t *)"ab", 2},
        {(const uint8_t *)"b", 1}, {(const uint8_t *)"b\xff", 2}, {(const uint8_t *)"\xff", 1}};
    return keys[rng_below(rng, KEYS)];
}

static vv_slice key_or_none(struct rng *rng) {
    return rng_one_in(rng, 4) ? random_key(rng) : SLICE_EMPTY;
}

static struct varve_column random_column(struct rng *rng) {
    const vv_slice row = random_key(rng);
    const uint32_t family = (uint32_t)rng_below(rng, 3);
    return (struct varve_column){row, family,
                                 rng_one_in(rng, KEYS) ? SLICE_EMPTY : random_key(rng)};
}

/* Returns a time halfway. Values are long enough for a scan to take several pages. */
static int64_t fill(const struct client *c, struct rng *rng) {
    char value[2000];
    int64_t halfway = 0;
    for (int i = 0; i < 500; i++) {
        const struct varve_column column = random_column(rng);
        const int64_t version = (int64_t)rng_below(rng, 4);
        memset(value, 'a' + i % 4, sizeof value);
        const vv_slice bytes = slice_of(value, rng_below(rng, sizeof value));
        if (rng_one_in(rng, 20))
            varve_delete_column(c->batch, c->table, &column);
        else
            (rng_one_in(rng, 20) ? varve_put_blob : varve_put)(c->batch, c->table, &column, version,
                                                               bytes);
        const int64_t time = client_commit(c);
        if (i == 450) halfway = time;
    }
    assert_ok(varve_split(c->table, slice_of_string("b"), &test_error));
    return halfway;
}

static struct varve_query random_query(struct rng *rng, int64_t past,
                                       struct varve_column columns[static 4]) {
    struct varve_query q = {.columns = columns};
    q.one_row = rng_one_in(rng, 8);
    q.from_row = q.one_row ? random_key(rng) : key_or_none(rng);
    q.to_row = key_or_none(rng);
    q.prefix = key_or_none(rng);
    q.from_qualifier = key_or_none(rng);
    q.to_qualifier = key_or_none(rng);
    q.reverse = rng_one_in(rng, 2);
    q.limit = rng_one_in(rng, 2) ? rng_below(rng, KEYS) : 0;
    q.families = rng_one_in(rng, 2) ? rng_below(rng, 8) : 0;
    q.column_count = rng_one_in(rng, 3) ? 4 : 0;
    for (size_t i = 0; i < q.column_count; i++) columns[i] = random_column(rng);
    q.versions = (uint32_t)rng_below(rng, 5);
    q.has_version_range = rng_one_in(rng, 4);
    q.min_version = 1;
    q.max_version = 2;
    if (rng_one_in(rng, 4)) q.filter = (struct varve_filter){VARVE_GREATER, slice_of_string("b")};
    if (rng_one_in(rng, 4)) q.kind = rng_one_in(rng, 2) ? VARVE_SCAN_HISTORY : VARVE_SCAN_CHANGES;
    *(q.kind == VARVE_SCAN_CHANGES || rng_one_in(rng, 2) ? &q.since : &q.as_of) = past;
    return q;
}

/* Whether an end after the query's time is known depends on which files there are. */
static void keep(struct buf *cells, struct varve_cell cell, const struct varve_query *query) {
    if (query->as_of != VARVE_PRESENT && cell.ended > query->as_of) cell.ended = VARVE_FOREVER;
    cell_block_put(cells, &cell);
}

static struct buf scan_all(struct varve_table *table, const struct varve_query *query) {
    struct buf cells = {0};
    struct varve_scan *scan = NULL;
    assert_ok(varve_scan_open(table, query, &scan, &test_error));
    for (struct varve_cell cell; assert_ok(varve_scan_next(scan, &cell, &test_error));)
        keep(&cells, cell, query);
    varve_scan_close(scan);
    return cells;
}

/* As the library does, but with the least that a page can hold. */
static struct buf scan_in_smallest_pages(struct varve_table *table,
                                         const struct varve_query *query) {
    struct buf cells = {0};
    struct page last = {0};
    do {
        struct page page = {0};
        assert_ok(page_read(table, query, last.has_bookmark ? &last.bookmark : NULL, 1, &page,
                            &test_error));
        for (struct cursor c = cursor_over(buf_slice(&page.cells)); cursor_more(&c);)
            keep(&cells, cell_block_take(&c), query);
        page_free(&last);
        last = page;
    } while (last.has_bookmark);
    page_free(&last);
    return cells;
}

static struct path describe_next(struct cursor *cells) {
    if (!cursor_more(cells)) return path_format("the end");
    const struct varve_cell c = cell_block_take(cells);
    return path_format(
        "%.*s/%u/%.*s version %" PRId64 " from %" PRId64 " to %" PRId64 ", %zu bytes",
        (int)c.column.row.len, c.column.row.ptr, c.column.family, (int)c.column.qualifier.len,
        c.column.qualifier.len ? (const char *)c.column.qualifier.ptr : "", c.version, c.committed,
        c.ended, c.value.len);
}

static void assert_same(struct buf got, const struct buf *wanted, size_t query) {
    struct cursor ours = cursor_over(buf_slice(&got));
    struct cursor theirs = cursor_over(buf_slice(wanted));
    while (!slice_equal(ours.rest, theirs.rest)) {
        const struct path our = describe_next(&ours);
        const struct path their = describe_next(&theirs);
        if (strcmp(our.text, their.text) != 0 || slice_equal(ours.rest, theirs.rest))
            test_fail("query %zu gave %s in place of %s", query, our.text, their.text);
    }
    buf_free(&got);
}

static void test_any_query_yields_the_same_cells_through_a_mount(void **state) {
    struct mount_rig *const rig = *state;
    struct rng rng = rng_for_test(6);
    struct client c = client_open(rig->store.text);
    const int64_t past = fill(&c, &rng);
    static struct varve_column columns[QUERIES][4];
    static struct varve_query queries[QUERIES];
    static struct buf wanted[QUERIES];
    size_t most_bytes = 0;
    for (size_t i = 0; i < QUERIES; i++) {
        queries[i] = random_query(&rng, past, columns[i]);
        wanted[i] = scan_all(c.table, &queries[i]);
        most_bytes = VV_MAX(most_bytes, wanted[i].len);
        assert_same(scan_in_smallest_pages(c.table, &queries[i]), &wanted[i], i);
    }
    assert_true(most_bytes > 50 * VV_KIB);
    client_close(&c);
    c = client_mount(rig);
    for (size_t i = 0; i < QUERIES; i++) {
        assert_same(scan_all(c.table, &queries[i]), &wanted[i], i);
        buf_free(&wanted[i]);
    }
    client_close(&c);
}

static void test_scan_goes_on_within_a_column_and_after_the_longest_keys(void **state) {
    struct client c = client_mount(*state);
    static uint8_t bytes[1 << 20];
    for (size_t i = 0; i < 14; i++) {
        const vv_slice key = slice_of(bytes, VARVE_MAX_KEY);
        bytes[0] = i / 7 ? 'b' : 'a';
        varve_put(c.batch, c.table, &(struct varve_column){key, 0, key}, -(int64_t)i,
                  slice_of(bytes, sizeof bytes));
    }
    client_commit(&c);
    struct varve_scan *scan = NULL;
    assert_ok(varve_scan_open(c.table, &(struct varve_query){.versions = 7}, &scan, &test_error));
    varve_delete_row(c.batch, c.table, slice_of(bytes, VARVE_MAX_KEY));
    client_commit(&c);
    int64_t count = 0;
    for (struct varve_cell cell; assert_ok(varve_scan_next(scan, &cell, &test_error)); count++) {
        assert_int_equal(cell.version, -count);
        assert_int_equal(cell.value.len, sizeof bytes);
    }
    assert_int_equal(count, 14);
    varve_scan_close(scan);
    client_close(&c);
}

static uint64_t count_block_reads(struct varve *db) {
    struct varve_statistics statistics;
    assert_ok(varve_statistics(db, &statistics, &test_error));
    return statistics.cache_hits + statistics.cache_misses;
}

static void test_scan_in_pages_does_not_read_sent_values_again(void **state) {
    struct mount_rig *const rig = *state;
    struct client c = client_open(rig->store.text);
    static const uint8_t bytes[65 << 10];
    const struct varve_column column = column_of("row", 0, "");
    const uint32_t count = 100;
    for (uint32_t i = 0; i < count; i++)
        varve_put(c.batch, c.table, &column, i, slice_of(bytes, sizeof bytes));
    const int64_t time = client_commit(&c);
    assert_ok(varve_flush(c.db, &test_error));
    const struct varve_query queries[] = {{.as_of = time, .versions = count - 1},
                                          {.as_of = time, .kind = VARVE_SCAN_HISTORY}};
    for (size_t i = 0; i < VV_COUNT(queries); i++) {
        struct buf wanted = scan_all(c.table, &queries[i]);
        const uint64_t before = count_block_reads(c.db);
        assert_same(scan_in_smallest_pages(c.table, &queries[i]), &wanted, i);
        assert_in_range(count_block_reads(c.db) - before, count, 10 * count);
        buf_free(&wanted);
    }
    client_close(&c);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNT_TEST(test_any_query_yields_the_same_cells_through_a_mount),
        MOUNT_TEST(test_scan_goes_on_within_a_column_and_after_the_longest_keys),
        MOUNT_TEST(test_scan_in_pages_does_not_read_sent_values_again),
    };
    return RUN_TESTS(tests);
}
