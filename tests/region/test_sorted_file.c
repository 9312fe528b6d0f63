#include <stdlib.h>

#include "base/endian.h"
#include "region/sstable/bloom.h"
#include "region/sstable/sorted_file.h"
#include "region/sstable/sorted_writer.h"
#include "tests/support/mem_env.h"
#include "tests/support/rng.h"
#include "tests/support/test.h"

enum {
    CELLS = 6000, /* Enough for several index blocks. */
    CELLS_PER_ROW = 3,
    MAX_VALUE = 60,
    BLOB_EVERY = 7,
};

struct rig {
    struct file_options file_options;
    struct sorted_file *file;
};

struct cell_space {
    uint8_t row[4];
    uint8_t qualifier;
    uint8_t value[MAX_VALUE];
};

/* Cell N is in row N / CELLS_PER_ROW * 2, so odd rows are absent. It lives from N + 1 to N + 10. */
static struct cell cell_at(uint32_t n, struct cell_space *space) {
    static const enum cell_kind kinds[] = {CELL_VALUE, CELL_VALUE, CELL_DELETE_VERSION};
    static const int64_t versions[] = {INT64_MIN + 1, -1, 0, 1700000000000, INT64_MAX};
    struct rng rng = rng_fork(&(struct rng){n});
    store_u32(space->row, n / CELLS_PER_ROW * 2);
    space->qualifier = (uint8_t)(n % CELLS_PER_ROW);
    rng_fill(&rng, space->value, MAX_VALUE);
    struct cell cell = {.row = slice_of(space->row, sizeof space->row),
                        .qualifier = slice_of(&space->qualifier, 1),
                        .born = n + 1,
                        .died = n + 10};
    cell.version = RNG_PICK(&rng, versions);
    cell.kind = n % BLOB_EVERY ? RNG_PICK(&rng, kinds) : CELL_BLOB;
    if (cell.kind == CELL_VALUE) cell.value = slice_of(space->value, rng_below(&rng, MAX_VALUE));
    if (cell.kind == CELL_BLOB) {
        struct buf name = {0};
        blob_name_put(&name, &(struct varve_blob){.pack = 1, .record = n, .size = 1});
        uint8_t *at = space->value;
        cell.value = slice_copy_to(&at, buf_slice(&name));
        buf_free(&name);
    }
    return cell;
}

static void assert_is_cell(const struct cell *got, uint32_t n) {
    struct cell_space space;
    const struct cell wanted = cell_at(n, &space);
    assert_int_equal(got->born, wanted.born);
    assert_true(cell_compare(got, &wanted) == 0 && got->died == wanted.died);
    assert_int_equal(got->kind, wanted.kind);
    assert_slice_equal(got->value, wanted.value);
}

static struct sorted_writer *start_file(struct rig *t, uint32_t cells) {
    static const struct varve_family family = {.name = "f", .versions = 1, .block_bytes = 256};
    const struct sorted_origin origin = {.is_history = true, .through = CELLS};
    struct sorted_writer *w = NULL;
    assert_ok(sorted_writer_new(&t->file_options, &family, &origin, &w, &test_error));
    for (uint32_t n = 0; n < cells; n++) {
        struct cell_space space;
        const struct cell cell = cell_at(n, &space);
        assert_ok(sorted_writer_add(w, &cell, &test_error));
    }
    return w;
}

static void write_file(struct rig *t, uint32_t cells) {
    struct sorted_writer *const w = start_file(t, cells);
    assert_ok(sorted_writer_finish(w, &t->file, &test_error));
    sorted_writer_free(w);
}

/* Reads from `row` on, checking that cell `first` and its successors come. Returns how many. */
static int read_cells(struct rig *t, const struct iter_scope *scope, uint32_t row, uint32_t first) {
    uint8_t key[4];
    store_u32(key, row);
    const struct position start = position_of_row(slice_of(key, sizeof key));
    struct iter *const it = sorted_iter(t->file, scope);
    assert_non_null(it);
    uint32_t n = first;
    int rc = it->ops->seek(it, &start, &test_error);
    for (; rc == 1; rc = it->ops->next(it, &test_error)) assert_is_cell(&it->cell, n++);
    iter_close(it);
    return rc < 0 ? rc : (int)(n - first);
}

static int read_all(struct rig *t) {
    const struct iter_scope scope = scope_of_all(SLICE_EMPTY);
    return read_cells(t, &scope, 0, 0);
}

static int read_row(struct rig *t, uint32_t row) {
    uint8_t end[5] = {0};
    store_u32(end, row);
    struct iter_scope scope = scope_of_all(slice_of(end, sizeof end));
    scope.one_row = true;
    scope.row_hash = bloom_hash(slice_of(end, sizeof row));
    return read_cells(t, &scope, row, row / 2 * CELLS_PER_ROW);
}

static struct buf *file_bytes(struct rig *t) {
    return mem_env_content(t->file_options.env, mem_env_name(t->file_options.env, 0));
}

static int setup(void **state) {
    struct rig *const t = test_alloc(sizeof *t);
    *state = t;
    t->file_options = (struct file_options){.env = mem_env_new(1), .compress_level = 1};
    return cache_new(1, &t->file_options.cache, &test_error); /* Every read goes to the disk. */
}

static int teardown(void **state) {
    struct rig *const t = *state;
    sorted_file_release(t->file);
    cache_free(t->file_options.cache);
    mem_env_free(t->file_options.env);
    free(t);
    return 0;
}

static void test_sorted_file_is_read_back_from_its_summary_after_a_power_cut(void **state) {
    struct rig *const t = *state;
    write_file(t, CELLS);
    struct buf stored = {0};
    sorted_summary_put(&stored, sorted_file_summary(t->file));
    sorted_file_release(t->file);
    assert_ok(t->file_options.env->ops->sync_names(t->file_options.env, &test_error));
    mem_env_reboot(t->file_options.env, MEM_LOSE_ALL);

    struct cursor c = cursor_over(buf_slice(&stored));
    const struct sorted_summary summary = sorted_summary_get(&c);
    assert_true(cursor_done(&c) && summary.cells == CELLS);
    assert_true(summary.earliest_birth == 1 && summary.latest_death == CELLS + 9);
    t->file = sorted_file_new(&t->file_options, &summary);
    buf_free(&stored);
    assert_int_equal(read_all(t), CELLS);
}

static void test_sorted_file_finds_every_row_and_no_other(void **state) {
    struct rig *const t = *state;
    write_file(t, CELLS);
    const uint32_t end = CELLS / CELLS_PER_ROW * 2;
    for (uint32_t row = 0; row < end + 2; row++)
        assert_int_equal(read_row(t, row), row % 2 == 0 && row < end ? CELLS_PER_ROW : 0);
}

static void test_sorted_file_skips_the_blocks_of_other_times(void **state) {
    struct rig *const t = *state;
    write_file(t, CELLS);
    const uint64_t before = mem_env_bytes_read(t->file_options.env);
    assert_int_equal(read_cells(t, &(struct iter_scope){.as_of = 3009}, 0, 3000), 9);
    assert_true(mem_env_bytes_read(t->file_options.env) - before < file_bytes(t)->len / 20);
}

static int tick_off(void *context, const struct varve_blob *blob, vv_error *err) {
    (void)err;
    assert_true(blob->record < CELLS);
    ((bool *)context)[blob->record] = true;
    return 0;
}

static void test_sorted_file_lists_the_blobs_that_it_refers_to(void **state) {
    struct rig *const t = *state;
    write_file(t, CELLS);
    bool listed[CELLS] = {false};
    assert_ok(sorted_file_visit_references(t->file, tick_off, listed, &test_error));
    for (uint32_t n = 0; n < CELLS; n++) assert_int_equal(listed[n], n % BLOB_EVERY == 0);
}

static void test_sorted_file_with_a_damaged_byte_fails_or_is_right(void **state) {
    enum {
        FEW = 30
    };
    struct rig *const t = *state;
    write_file(t, FEW);
    struct buf *const bytes = file_bytes(t);
    size_t noticed = 0;
    for (size_t at = HEADER_BYTES; at < bytes->len; at++) {
        bytes->ptr[at] ^= 4;
        const int counts[] = {read_all(t), read_row(t, 2)};
        if (counts[0] != FEW) assert_int_equal(counts[0], -EBADMSG);
        if (counts[1] != CELLS_PER_ROW) assert_fails_saying(counts[1], -EBADMSG, ".cells");
        noticed += counts[0] < 0;
        bytes->ptr[at] ^= 4;
    }
    assert_true(noticed > bytes->len / 2);
}

static void test_sorted_file_stays_readable_beside_a_damaged_block(void **state) {
    struct rig *const t = *state;
    write_file(t, CELLS);
    file_bytes(t)->ptr[HEADER_BYTES + FRAME_HEAD_BYTES] ^= 1;
    assert_fails(read_row(t, 0), -EBADMSG);
    assert_int_equal(read_row(t, 100), CELLS_PER_ROW);
}

static void test_sorted_file_leaves_nothing_if_empty_unfinished_or_condemned(void **state) {
    struct rig *const t = *state;
    write_file(t, 0);
    assert_null(t->file);
    sorted_writer_free(start_file(t, 100));
    assert_null(mem_env_name(t->file_options.env, 0));

    write_file(t, 100);
    sorted_file_mark_obsolete(t->file);
    sorted_file_release(sorted_file_hold(t->file));
    assert_int_equal(read_all(t), 100);
    sorted_file_release(t->file);
    t->file = NULL;
    assert_null(mem_env_name(t->file_options.env, 0));
}

static void test_bloom_passes_every_key_and_one_stranger_in_a_hundred(void **state) {
    (void)state;
    enum {
        KEYS = 10000,
        STRANGERS = 100000
    };
    static uint64_t hashes[KEYS + STRANGERS];
    for (uint32_t i = 0; i < VV_COUNT(hashes); i++) hashes[i] = bloom_hash(slice_of(&i, sizeof i));
    struct buf filter = {0};
    for (size_t keys = 1; keys <= KEYS; keys *= 10) {
        bloom_build(hashes, keys, &filter);
        for (size_t i = 0; i < keys; i++)
            assert_true(bloom_may_contain(buf_slice(&filter), hashes[i]));
        size_t passed = 0;
        for (size_t i = KEYS; i < VV_COUNT(hashes); i++)
            passed += bloom_may_contain(buf_slice(&filter), hashes[i]);
        assert_in_range(passed, 0, STRANGERS / 70);
        assert_in_range(filter.len, 1, keys * 10 / 8 + 64);
    }
    buf_free(&filter);
}

#define FILE_TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        FILE_TEST(test_sorted_file_is_read_back_from_its_summary_after_a_power_cut),
        FILE_TEST(test_sorted_file_finds_every_row_and_no_other),
        FILE_TEST(test_sorted_file_skips_the_blocks_of_other_times),
        FILE_TEST(test_sorted_file_lists_the_blobs_that_it_refers_to),
        FILE_TEST(test_sorted_file_with_a_damaged_byte_fails_or_is_right),
        FILE_TEST(test_sorted_file_stays_readable_beside_a_damaged_block),
        FILE_TEST(test_sorted_file_leaves_nothing_if_empty_unfinished_or_condemned),
        cmocka_unit_test(test_bloom_passes_every_key_and_one_stranger_in_a_hundred),
    };
    return RUN_TESTS(tests);
}
