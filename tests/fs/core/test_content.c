/* A file's bytes, and the cells that hold them. */
#include <stdlib.h>
#include <unistd.h>

#include "base/endian.h"
#include "fs/core/chunks.h"
#include "fs/core/fs_state.h"
#include "fs/core/uncached.h"
#include "tests/fs/core/fs_rig.h"
#include "tests/support/rng.h"

enum {
    PAGE = FS_PAGE_BYTES,
    CHUNK = FS_CHUNK_BYTES,
    MAX_PAST = 8,
};

/* ---- Against an array of bytes ---- */

struct image {
    int64_t time;
    size_t size;
    uint8_t *bytes; /* Zeros beyond the size. */
    bool *written;  /* By page. */
};

struct byte_run {
    struct fs_rig *rig;
    struct rng rng;
    uint64_t id;
    size_t capacity;
    struct image present;
    struct image past[MAX_PAST];
};

static struct image image_new(size_t capacity) {
    return (struct image){.bytes = test_alloc(capacity), .written = test_alloc(capacity / PAGE)};
}

static void image_free(struct image *image) {
    free(image->bytes);
    free(image->written);
}

/* Mostly at or beside the edge of a page or a chunk. */
static size_t pick_offset(struct byte_run *r) {
    static const uint32_t grains[] = {1, PAGE, CHUNK};
    const uint32_t grain = RNG_PICK(&r->rng, grains);
    const size_t edge = (size_t)rng_below(&r->rng, r->capacity / grain + 1) * grain;
    const size_t near = edge + rng_below(&r->rng, 3);
    return near ? VV_MIN(near - 1, r->capacity) : 0;
}

static void write_some(struct byte_run *r) {
    static const uint32_t longest[] = {10, PAGE, 3 * PAGE, 3 * CHUNK};
    struct image *const image = &r->present;
    const size_t from = rng_one_in(&r->rng, 3) ? image->size : pick_offset(r);
    const size_t wanted = rng_one_in(&r->rng, 8)
                              ? pick_offset(r)
                              : rng_between(&r->rng, 1, RNG_PICK(&r->rng, longest));
    const size_t len = VV_MIN(wanted, r->capacity - from);
    if (len == 0) return;
    rng_fill(&r->rng, image->bytes + from, len);
    assert_ok(fs_write(r->rig->fs, r->id, from, slice_of(image->bytes + from, len)));
    memset(image->written + from / PAGE, true, pages_for(from + len) - from / PAGE);
    image->size = VV_MAX(image->size, from + len);
}

static void resize(struct byte_run *r) {
    struct image *const image = &r->present;
    image->size = rng_one_in(&r->rng, 6) ? 0 : pick_offset(r);
    fs_rig_truncate(r->rig, r->id, image->size);
    memset(image->bytes + image->size, 0, r->capacity - image->size);
    const size_t kept = pages_for(image->size);
    memset(image->written + kept, false, r->capacity / PAGE - kept);
}

static void allocate(struct byte_run *r) {
    struct image *const image = &r->present;
    const size_t ends[] = {pick_offset(r), pick_offset(r)};
    const struct span span = {VV_MIN(ends[0], ends[1]), VV_MAX(ends[0], ends[1])};
    const unsigned flags = rng_below(&r->rng, 4);
    if (span_len(span) == 0) return;
    assert_ok(fs_allocate(r->rig->fs, r->id, span.from, span_len(span), flags));
    if (flags & FS_ALLOCATE_PUNCH) {
        memset(image->bytes + span.from, 0, span_len(span));
        const size_t end = span.to > image->size ? pages_for(span.to) : span.to / PAGE;
        for (size_t page = pages_for(span.from); page < end; page++) image->written[page] = false;
    }
    if (flags & FS_ALLOCATE_EXTEND) image->size = VV_MAX(image->size, span.to);
}

/* From the file's own past, or from elsewhere in its present. */
static void copy_some(struct byte_run *r) {
    struct image *const image = &r->present;
    const struct image *source = &r->past[rng_below(&r->rng, MAX_PAST)];
    if (!source->bytes || rng_one_in(&r->rng, 2)) source = image;
    const size_t from = pick_offset(r);
    const size_t to = (size_t)rng_below(&r->rng, r->capacity / CHUNK) * CHUNK + from % CHUNK;
    const size_t picked = pick_offset(r);
    const size_t wanted = VV_MIN(picked, r->capacity - to);
    const size_t len = from < source->size ? VV_MIN(wanted, source->size - from) : 0;
    const bool overlaps = source == image && from < to + len && to < from + len;
    const struct fs_copy copy = {{r->id, source->time}, from, r->id, to, wanted};
    assert_int_equal(fs_copy(r->rig->fs, copy), overlaps ? -EINVAL : (int64_t)len);
    if (overlaps || len == 0) return;

    /* A ragged start is written first, which can lengthen the source if that is the same file. */
    const bool grows_first = source == image && to % CHUNK && chunks_for(to) * CHUNK > image->size;
    const bool shares_tail = !grows_first && from + len == source->size && to + len >= image->size;
    for (size_t page = to / PAGE; page < pages_for(to + len); page++) {
        const struct span chunk = chunk_span(page / CHUNK_PAGES);
        const bool is_shared = chunk.from >= to && (chunk.to <= to + len || shares_tail);
        image->written[page] = !is_shared || source->written[page - to / PAGE + from / PAGE];
    }
    memcpy(image->bytes + to, source->bytes + from, len);
    image->size = VV_MAX(image->size, to + len);
}

static void compare_seek(struct byte_run *r, const struct image *image) {
    const size_t from = pick_offset(r);
    const enum fs_seek_goal goal = rng_one_in(&r->rng, 2) ? FS_SEEK_DATA : FS_SEEK_HOLE;
    size_t at = from;
    while (at < image->size && image->written[at / PAGE] != (goal == FS_SEEK_DATA))
        at = (at / PAGE + 1) * PAGE;
    const bool finds = (goal == FS_SEEK_DATA ? at : from) < image->size;
    assert_int_equal(fs_seek(r->rig->fs, (struct fs_ref){r->id, image->time}, from, goal),
                     finds ? (int64_t)VV_MIN(at, image->size) : -ENXIO);
}

static void remember(struct byte_run *r) {
    struct image *const copy = &r->past[rng_below(&r->rng, MAX_PAST)];
    if (!copy->bytes) *copy = image_new(r->capacity);
    copy->time = fs_rig_moment(r->rig);
    copy->size = r->present.size;
    memcpy(copy->bytes, r->present.bytes, r->capacity);
    memcpy(copy->written, r->present.written, r->capacity / PAGE);
}

static void compare(struct byte_run *r, const struct image *image) {
    const struct fs_ref file = {r->id, image->time};
    size_t pages = 0;
    for (size_t i = 0; i < r->capacity / PAGE; i++) pages += image->written[i];
    const struct fs_attr attr = fs_rig_attr(r->rig, file);
    assert_int_equal(attr.size, image->size);
    assert_int_equal(attr.pages, pages);
    assert_content(r->rig, file, slice_of(image->bytes, image->size));

    static uint8_t got[CHUNK + PAGE];
    const size_t from = pick_offset(r);
    const size_t len = rng_between(&r->rng, 1, sizeof got);
    const vv_slice rest = slice_from(slice_of(image->bytes, image->size), from);
    const vv_slice wanted = slice_head(rest, len);
    assert_int_equal(fs_read(r->rig->fs, file, from, len, got), wanted.len);
    assert_slice_equal(slice_of(got, wanted.len), wanted);
}

static void step(struct byte_run *r) {
    const uint32_t choice = rng_below(&r->rng, 100);
    if (choice < 40) {
        write_some(r);
    } else if (choice < 48) {
        allocate(r);
    } else if (choice < 58) {
        copy_some(r);
    } else if (choice < 64) {
        compare_seek(r, &r->present);
    } else if (choice < 70) {
        resize(r);
    } else if (choice < 82) {
        assert_ok(fs_commit(r->rig->fs, &test_error));
    } else if (choice < 94) {
        assert_ok(fs_flush(r->rig->fs, r->id));
    } else if (choice < 99) {
        remember(r);
    } else {
        assert_ok(fs_flush(r->rig->fs, r->id));
        fs_rig_kill(r->rig);
        assert_ok(fs_open_file(r->rig->fs, r->id));
    }
}

static void run_against_array(struct fs_rig *t, size_t chunks, int steps) {
    struct byte_run r = {t, rng_for_test(chunks), fs_rig_create(t, IN_ROOT("f"), ""),
                         chunks * CHUNK, .present = image_new(chunks * CHUNK)};
    for (int i = 0; i < steps; i++) {
        step(&r);
        compare(&r, &r.present);
        const struct image *const old = &r.past[rng_below(&r.rng, MAX_PAST)];
        if (!old->bytes || !rng_one_in(&r.rng, 4)) continue;
        compare(&r, old);
        compare_seek(&r, old);
    }
    image_free(&r.present);
    for (size_t i = 0; i < MAX_PAST; i++) image_free(&r.past[i]);
}

static void test_small_file_matches_an_array_now_and_in_the_past(void **state) {
    run_against_array(*state, 3, 4000);
}

/* Large enough to be cut by a range delete, and to be committed for its size. */
static void test_large_file_matches_an_array_now_and_in_the_past(void **state) {
    run_against_array(*state, 80, 250);
}

/* ---- Costs ---- */

static uint8_t noise[4 * CHUNK];

static uint64_t write_noise(struct fs_rig *t, const char *name, size_t len) {
    const uint64_t id = fs_rig_create(t, IN_ROOT(name), "");
    assert_ok(fs_write(t->fs, id, 0, slice_of(noise, len)));
    assert_ok(fs_flush(t->fs, id));
    return id;
}

static size_t data_cells(struct fs_rig *t, uint64_t id) {
    return fs_rig_count_cells(t, id, FAMILY_BIT(FAMILY_DATA));
}

static uint64_t stored_bytes(struct fs_rig *t) {
    struct varve_status status;
    assert_ok(varve_flush(t->db, &test_error));
    assert_ok(varve_status(t->db, &status, &test_error));
    return status.blob_bytes + status.live_bytes + status.history_bytes;
}

static void test_small_overwrite_costs_a_page_and_not_a_chunk(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = write_noise(t, "f", sizeof noise);
    const uint64_t before = stored_bytes(t);
    assert_ok(fs_write(t->fs, id, CHUNK + 10, slice_of_string("x")));
    assert_ok(fs_flush(t->fs, id));
    assert_int_equal(data_cells(t, id), 5);
    assert_in_range(stored_bytes(t) - before, PAGE, 2 * PAGE);
}

static void test_file_is_stored_alike_however_commits_cut_it(void **state) {
    struct fs_rig *const t = *state;
    const size_t size = 2 * CHUNK + 10 * PAGE + 7;
    const uint64_t id = fs_rig_create(t, IN_ROOT("piecemeal"), "");
    for (size_t at = 0; at < size; at += 5000) {
        assert_ok(fs_write(t->fs, id, at, slice_of(noise + at, VV_MIN(5000, size - at))));
        assert_ok(fs_commit(t->fs, &test_error));
    }
    fs_rig_close_file(t, id);
    assert_int_equal(data_cells(t, id), 3);

    const uint64_t before = stored_bytes(t);
    write_noise(t, "at once", size);
    assert_true(stored_bytes(t) < before + PAGE);
}

static void test_file_may_reach_the_largest_size_and_no_further(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = fs_rig_create(t, IN_ROOT("f"), "head");
    assert_ok(fs_write(t->fs, id, FS_MAX_SIZE - 4, slice_of_string("tail")));
    assert_int_equal(fs_write(t->fs, id, FS_MAX_SIZE - 4, slice_of_string("tails")), -EFBIG);
    fs_rig_reopen(t);

    char got[10];
    assert_int_equal(fs_read(t->fs, fs_live(id), FS_MAX_SIZE - 5, sizeof got, got), 5);
    assert_memory_equal(got, "\0tail", 5);
    assert_int_equal(fs_rig_attr(t, fs_live(id)).pages, 2);
    fs_rig_truncate(t, id, 2);
    assert_content(t, fs_live(id), slice_of_string("he"));
    assert_int_equal(data_cells(t, id), 1);
}

static void test_copy_of_a_huge_sparse_file_shares_its_chunks(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t far = UINT64_C(1) << 50;
    const size_t pieces = 100; /* More chunks than one batch takes. */
    const uint64_t source = write_noise(t, "source", sizeof noise);
    for (size_t i = 0; i < pieces; i++)
        assert_ok(fs_write(t->fs, source, far + i * sizeof noise, slice_of(noise, sizeof noise)));
    const struct fs_ref then = {source, fs_rig_moment(t)};
    const struct fs_attr attr = fs_rig_attr(t, then);
    fs_rig_truncate(t, source, 0);
    const uint64_t before = stored_bytes(t);

    const uint64_t id = fs_rig_create(t, IN_ROOT("copy"), "");
    assert_int_equal(fs_copy(t->fs, (struct fs_copy){then, 1, id, 0, 10}), -EOPNOTSUPP);
    assert_int_equal(fs_copy(t->fs, (struct fs_copy){then, 0, id, 0, FS_MAX_SIZE}), attr.size);
    fs_rig_close_file(t, id);
    fs_rig_kill(t);
    assert_true(stored_bytes(t) < before + CHUNK);
    assert_int_equal(fs_rig_attr(t, fs_live(id)).pages, attr.pages);
    assert_int_equal(fs_seek(t->fs, fs_live(id), sizeof noise, FS_SEEK_DATA), far);
    static uint8_t got[sizeof noise];
    assert_int_equal(fs_read(t->fs, fs_live(id), attr.size - sizeof got, sizeof got, got),
                     sizeof got);
    assert_memory_equal(got, noise, sizeof got);
}

static void test_any_range_is_allocated_and_punched_in_one_step(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = write_noise(t, "f", sizeof noise);
    assert_int_equal(fs_allocate(t->fs, id, 1, FS_MAX_SIZE, FS_ALLOCATE_EXTEND), -EFBIG);
    assert_ok(fs_allocate(t->fs, id, 0, FS_MAX_SIZE, FS_ALLOCATE_EXTEND));
    assert_ok(fs_write(t->fs, id, FS_MAX_SIZE - 2, slice_of_string("yz")));
    assert_ok(fs_allocate(t->fs, id, 1, FS_MAX_SIZE - 2, FS_ALLOCATE_PUNCH));
    assert_int_equal(data_cells(t, id), 2);
    assert_int_equal(fs_rig_attr(t, fs_live(id)).pages, 2);
    assert_int_equal(fs_seek(t->fs, fs_live(id), FS_MAX_SIZE - 1, FS_SEEK_HOLE), FS_MAX_SIZE);
    char got[2];
    assert_int_equal(fs_read(t->fs, fs_live(id), FS_MAX_SIZE - 2, sizeof got, got), sizeof got);
    assert_memory_equal(got, "\0z", sizeof got);
}

/* ---- Commits ---- */

static void test_writes_to_an_open_file_are_committed_unasked(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = fs_rig_create(t, IN_ROOT("f"), "patience");
    for (int polls = 0; data_cells(t, id) == 0; polls++) {
        assert_true(polls < 3000);
        usleep(10 * 1000);
    }
    fs_rig_kill(t);
    assert_content(t, fs_live(id), slice_of_string("patience"));
}

static void test_synced_file_survives_a_power_cut(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = fs_rig_create(t, IN_ROOT("f"), "");
    assert_ok(fs_write(t->fs, id, 0, slice_of(noise, sizeof noise)));
    assert_ok(fs_sync(t->fs, id));
    fs_rig_cut_power(t);
    assert_content(t, fs_live(id), slice_of(noise, sizeof noise));
}

static void test_close_reports_a_failed_commit_and_the_writes_stay_readable(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = fs_rig_create(t, IN_ROOT("f"), "old");
    assert_ok(fs_flush(t->fs, id));
    mem_env_halt(t->env);
    assert_ok(fs_write(t->fs, id, 3, slice_of_string(" and new")));
    assert_int_equal(fs_flush(t->fs, id), -EIO);
    assert_content(t, fs_live(id), slice_of_string("old and new"));
    fs_rig_kill(t);
    assert_content(t, fs_live(id), slice_of_string("old"));
}

static void test_commit_keeps_an_mtime_that_was_set_after_the_write(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = fs_rig_create(t, IN_ROOT("f"), "text");
    struct fs_attr attr = {.mtime = {-86400, 5}};
    assert_ok(fs_setattr(t->fs, id, FS_SET_MTIME, &attr, &attr));
    fs_rig_close_file(t, id);
    fs_rig_reopen(t);
    attr = fs_rig_attr(t, fs_live(id));
    assert_int_equal(attr.mtime.tv_sec, -86400);
    assert_int_equal(attr.mtime.tv_nsec, 5);
}

/* The time of the file's newest version, or 0. */
static int64_t last_saved(struct fs_rig *t, uint64_t id) {
    uint8_t row[sizeof id];
    store_u64(row, id);
    const struct varve_column column = {slice_of(row, sizeof row), FAMILY_META,
                                        slice_of_string("saved")};
    struct varve_cell *cell = NULL;
    assert_ok(varve_get(t->fs->rows.table, &column, VARVE_PRESENT, &cell, &test_error));
    const int64_t time = cell ? cell->committed : 0;
    varve_cell_free(cell);
    return time;
}

static void test_only_closing_a_changed_file_marks_a_version(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = fs_rig_create(t, IN_ROOT("f"), "one");
    assert_ok(fs_commit(t->fs, &test_error));
    assert_int_equal(last_saved(t, id), 0);
    fs_rig_close_file(t, id);
    const int64_t first = last_saved(t, id);
    assert_content(t, (struct fs_ref){id, first}, slice_of_string("one"));

    assert_ok(fs_open_file(t->fs, id));
    fs_rig_close_file(t, id);
    assert_int_equal(last_saved(t, id), first);

    assert_ok(fs_open_file(t->fs, id));
    fs_rig_truncate(t, id, 0);
    assert_ok(fs_flush(t->fs, id)); /* As a shell's redirection does. */
    assert_int_equal(last_saved(t, id), first);
    fs_release(t->fs, id);
    assert_true(last_saved(t, id) > first);
}

static void test_file_whose_holes_may_be_mapped_never_shows_no_pages(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = fs_rig_create(t, IN_ROOT("f"), "");
    fs_rig_truncate(t, id, VV_MIB);
    assert_true(fs_allow_mapping(t->fs, id));
    assert_false(fs_allow_mapping(t->fs, id));
    assert_int_equal(fs_rig_attr(t, fs_live(id)).pages, 0);
    assert_true(fs_note_cached(t->fs, id));
    assert_int_equal(fs_rig_attr(t, fs_live(id)).pages, 1);
    fs_rig_close_file(t, id);
    assert_int_equal(fs_rig_attr(t, fs_live(id)).pages, 0);
}

static void test_releasing_all_saves_open_files_and_deletes_orphans(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t kept = fs_rig_create(t, IN_ROOT("kept"), "gathered");
    const uint64_t orphan = fs_rig_create(t, IN_ROOT("orphan"), "gathered");
    assert_ok(fs_open_file(t->fs, orphan));
    assert_ok(fs_unlink(t->fs, IN_ROOT("orphan")));
    assert_ok(fs_release_all(t->fs, &test_error));
    assert_content(t, (struct fs_ref){kept, varve_last_commit(t->db)}, slice_of_string("gathered"));
    assert_int_equal(fs_rig_count_cells(t, orphan, 0), 0);
}

static void test_stale_page_of_a_mapping_does_not_undo_an_uncached_write(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = fs_rig_create(t, IN_ROOT("f"), "");
    (void)fs_allow_mapping(t->fs, id);
    assert_ok(fs_write(t->fs, id, 0, slice_of_string("........")));
    assert_ok(fs_write_around(t->fs, id, 2, slice_of_string("ab")));
    assert_ok(fs_write_around(t->fs, id, 4, slice_of_string("cd")));
    assert_ok(fs_write_back(t->fs, id, 0, slice_of_string("m......m")));
    assert_content(t, fs_live(id), slice_of_string("m.abcd.m"));
    assert_ok(fs_write_back(t->fs, id, 0, slice_of_string("n......n")));
    assert_content(t, fs_live(id), slice_of_string("n.abcd.n"));
    /* Once the kernel has fetched it, the page is fresh. */
    assert_ok(fs_note_fetch(t->fs, id, 0, FS_PAGE_BYTES));
    assert_ok(fs_write_back(t->fs, id, 0, slice_of_string("m.aXcd.m")));
    assert_content(t, fs_live(id), slice_of_string("m.aXcd.m"));
    /* As it is after a write through the cache. */
    assert_ok(fs_write_around(t->fs, id, 2, slice_of_string("ef")));
    assert_ok(fs_write(t->fs, id, 0, slice_of_string("12345678")));
    assert_ok(fs_write_back(t->fs, id, 0, slice_of_string("12Y45678")));
    assert_content(t, fs_live(id), slice_of_string("12Y45678"));
}

static void test_write_back_spares_exactly_what_the_kernel_has_not_had(void **state) {
    enum {
        SIZE = 600
    };
    struct fs_rig *const t = *state;
    const uint64_t id = fs_rig_create(t, IN_ROOT("f"), "");
    (void)fs_allow_mapping(t->fs, id);
    uint8_t wanted[SIZE] = {0};
    bool is_unseen[SIZE] = {0};
    assert_ok(fs_write(t->fs, id, 0, slice_of(wanted, SIZE)));
    struct rng rng = {1};
    for (size_t step = 0; step < 3000; step++) {
        const size_t at = rng_below(&rng, SIZE);
        const size_t len = 1 + rng_below(&rng, VV_MIN(SIZE - at, step % 7 ? 5U : 80U));
        const vv_slice bytes = slice_of(noise + step, len);
        const uint64_t kind = rng_below(&rng, 4);
        if (kind == 0) assert_ok(fs_note_fetch(t->fs, id, at, len));
        if (kind == 1) assert_ok(fs_write(t->fs, id, at, bytes));
        if (kind == 2) assert_ok(fs_write_around(t->fs, id, at, bytes));
        if (kind == 3) assert_ok(fs_write_back(t->fs, id, at, bytes));
        for (size_t i = at; i < at + len; i++) {
            if (kind != 3) is_unseen[i] = kind == 2;
            if (kind == 3 ? !is_unseen[i] : kind != 0) wanted[i] = bytes.ptr[i - at];
        }
        assert_content(t, fs_live(id), slice_of(wanted, SIZE));
    }
}

static void test_pages_are_dropped_before_a_file_that_was_written_around_is_mapped(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = fs_rig_create(t, IN_ROOT("f"), "text");
    assert_ok(fs_write_around(t->fs, id, 0, slice_of_string("w")));
    assert_true(fs_allow_mapping(t->fs, id));
    assert_true(fs_allow_mapping(t->fs, id));
    fs_release(t->fs, id);
    assert_ok(fs_open_file(t->fs, id));
    assert_false(fs_allow_mapping(t->fs, id));
}

struct fake_kernel {
    struct fs *fs;
    uint64_t dropped_at;
    bool writes_meanwhile;
};

static bool drop_pages(void *context, uint64_t id, uint64_t offset, uint64_t len) {
    struct fake_kernel *const kernel = context;
    assert_int_equal(len, 1);
    kernel->dropped_at = offset;
    if (kernel->writes_meanwhile)
        assert_ok(fs_write_around(kernel->fs, id, offset, slice_of_string("w")));
    return true;
}

static void test_uncached_writes_are_forgotten_only_once_their_pages_are_dropped(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = fs_rig_create(t, IN_ROOT("f"), "");
    (void)fs_allow_mapping(t->fs, id);
    char stale[2 * (UNCACHED_MAX_SPANS + 1)];
    char wanted[sizeof stale];
    memset(stale, 'm', sizeof stale);
    memset(wanted, 'm', sizeof wanted);
    for (size_t at = 0; at < sizeof stale; at += 2) {
        assert_false(fs_needs_eviction(t->fs, id));
        assert_ok(fs_write_around(t->fs, id, at, slice_of_string("w")));
        wanted[at] = 'w';
    }
    struct fake_kernel kernel = {.fs = t->fs, .writes_meanwhile = true};
    assert_true(fs_evict_uncached(t->fs, id, drop_pages, &kernel));
    assert_ok(fs_write_back(t->fs, id, 0, slice_of(stale, sizeof stale)));
    assert_content(t, fs_live(id), slice_of(wanted, sizeof wanted));

    kernel.writes_meanwhile = false;
    assert_true(fs_evict_uncached(t->fs, id, drop_pages, &kernel));
    assert_int_equal(kernel.dropped_at, 2);
    assert_false(fs_evict_uncached(t->fs, id, drop_pages, &kernel));
    assert_ok(fs_write_back(t->fs, id, 0, slice_of(stale, sizeof stale)));
    wanted[kernel.dropped_at] = 'm';
    assert_content(t, fs_live(id), slice_of(wanted, sizeof wanted));
}

static int tell_no_space(struct env *env, struct env_space *out, vv_error *err) {
    (void)env;
    (void)err;
    *out = (struct env_space){0};
    return 0;
}

/* As a cluster without ceph-mgr does. */
static void test_disk_that_does_not_tell_its_space_refuses_no_allocation(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = write_noise(t, "f", sizeof noise);
    const unsigned flags = FS_ALLOCATE_EXTEND | FS_ALLOCATE_CHECK;
    assert_int_equal(fs_allocate(t->fs, id, 0, FS_MAX_SIZE, flags), -ENOSPC);
    const struct env_ops *const usual = t->env->ops;
    static struct env_ops silent;
    silent = *usual;
    silent.space = tell_no_space;
    t->env->ops = &silent;
    const int rc = fs_allocate(t->fs, id, 0, FS_MAX_SIZE, flags);
    t->env->ops = usual;
    assert_int_equal(rc, 0);
}

int main(void) {
    rng_fill(&(struct rng){1}, noise, sizeof noise);
    const struct CMUnitTest tests[] = {
        FS_TEST(test_disk_that_does_not_tell_its_space_refuses_no_allocation),
        FS_TEST(test_file_whose_holes_may_be_mapped_never_shows_no_pages),
        FS_TEST(test_releasing_all_saves_open_files_and_deletes_orphans),
        FS_TEST(test_stale_page_of_a_mapping_does_not_undo_an_uncached_write),
        FS_TEST(test_write_back_spares_exactly_what_the_kernel_has_not_had),
        FS_TEST(test_pages_are_dropped_before_a_file_that_was_written_around_is_mapped),
        FS_TEST(test_uncached_writes_are_forgotten_only_once_their_pages_are_dropped),
        FS_TEST(test_small_file_matches_an_array_now_and_in_the_past),
        FS_TEST(test_large_file_matches_an_array_now_and_in_the_past),
        FS_TEST(test_small_overwrite_costs_a_page_and_not_a_chunk),
        FS_TEST(test_file_is_stored_alike_however_commits_cut_it),
        FS_TEST(test_file_may_reach_the_largest_size_and_no_further),
        FS_TEST(test_copy_of_a_huge_sparse_file_shares_its_chunks),
        FS_TEST(test_any_range_is_allocated_and_punched_in_one_step),
        FS_TEST(test_writes_to_an_open_file_are_committed_unasked),
        FS_TEST(test_synced_file_survives_a_power_cut),
        FS_TEST(test_close_reports_a_failed_commit_and_the_writes_stay_readable),
        FS_TEST(test_commit_keeps_an_mtime_that_was_set_after_the_write),
        FS_TEST(test_only_closing_a_changed_file_marks_a_version),
    };
    return RUN_TESTS(tests);
}
