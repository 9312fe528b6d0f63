/* Loses chosen cells, blobs and records, and looks at what is named and what is moved. */
#include <stdio.h>

#include "fs/core/rows.h"
#include "fs/undo/restore.h"
#include "table/embedded.h"
#include "table/fsck.h"
#include "table/system_tables.h"
#include "tests/fs/fsck/fsck_rig.h"

/* Flips a byte of what was written from this seed, which is stored as it is. */
static void harm_content(struct fs_rig *t, uint64_t seed) {
    uint8_t bytes[32];
    rig_fill(seed, bytes, sizeof bytes);
    uint8_t *found = NULL;
    for (size_t i = 0; !found && mem_env_name(t->env, i); i++) {
        const struct buf *const file = mem_env_content(t->env, mem_env_name(t->env, i));
        found = memmem(file->ptr, file->len, bytes, sizeof bytes);
    }
    assert_non_null(found);
    *found ^= 1;
}

static void flush(struct fs_rig *t) {
    assert_ok(varve_flush(t->db, &test_error));
}

static void test_lost_blob_names_every_path_that_had_it_and_keeps_failing(void **state) {
    struct fs_rig *const t = *state;
    struct told told = {0};
    const uint64_t dir = fs_rig_mkdir(t, IN_ROOT("d"));
    const uint64_t kept = rig_write_file(t, IN_ROOT("kept"), 1, FS_CHUNK_BYTES);
    const uint64_t gone = rig_write_file(t, (struct fs_name){dir, "gone"}, 1, FS_CHUNK_BYTES);
    const int64_t written = varve_last_commit(t->db);
    rig_write_file(t, IN_ROOT("other"), 2, FS_CHUNK_BYTES);
    assert_ok(fs_unlink(t->fs, (struct fs_name){dir, "gone"}));
    const int64_t deleted = varve_last_commit(t->db);
    fs_forget(t->fs, gone);
    assert_ok(fs_rmdir(t->fs, IN_ROOT("d")));
    rig_close(t);
    harm_content(t, 1);

    assert_closed_is(t->env, &told, FSCK_DAMAGED);
    const struct told_path *const path = told_find(&told, FSCK_LOST_BLOB, "/d/gone");
    assert_true(path && told_find(&told, FSCK_LOST_BLOB, "/kept") && told.paths.len == 2);
    assert_int_equal(path->times.from, written);
    assert_int_equal(path->times.until, deleted);
    assert_repairs(t->env, &told);
    assert_closed_is(t->env, &told, FSCK_CLEAN);
    assert_non_null(told_find(&told, FSCK_LOST_BLOB, "/kept"));
    fs_rig_reopen(t);
    assert_int_equal(fs_read(t->fs, fs_live(kept), 0, 1, &(char){0}), -EIO);
    told_free(&told);
}

static void test_uncovered_older_bytes_lose_their_name_and_files_between_do_not(void **state) {
    struct fs_rig *const t = *state;
    struct told told = {0};
    const char *const names[] = {"first", "idle", "later", "last"};
    uint64_t ids[VV_COUNT(names)];
    for (size_t i = 0; i < VV_COUNT(names); i++)
        ids[i] = rig_write_file(t, IN_ROOT(names[i]), i, FS_PAGE_BYTES);
    flush(t);
    rig_overwrite(t, ids[0], 10, 0, FS_PAGE_BYTES);
    rig_overwrite(t, ids[3], 11, 0, FS_PAGE_BYTES);
    flush(t);
    rig_overwrite(t, ids[2], 12, FS_PAGE_BYTES, 1);
    rig_close(t);
    harm_content(t, 10);

    assert_repairs(t->env, &told);
    fs_rig_reopen(t);
    for (size_t i = 0; i < VV_COUNT(names); i++) {
        char path[16];
        snprintf(path, sizeof path, "/%s", names[i]);
        assert_int_equal(rig_resolve(t, path), i == 1 || i == 2 ? ids[i] : 0);
    }
    told_free(&told);
}

enum {
    SPREAD_CHUNKS = 60
};

/* Reads the first page of each chunk, and returns a bit for each that has the bytes of its seed. */
static uint64_t readable_chunks(struct fs_rig *t, struct fs_ref file) {
    uint64_t readable = 0;
    for (uint64_t chunk = 0; chunk < SPREAD_CHUNKS; chunk++) {
        uint8_t got[FS_PAGE_BYTES];
        uint8_t wanted[FS_PAGE_BYTES];
        const ssize_t len = fs_read(t->fs, file, chunk * FS_CHUNK_BYTES, sizeof got, got);
        if (len == -EIO) continue;
        rig_fill(chunk + 1, wanted, sizeof wanted);
        assert_int_equal(len, sizeof got);
        assert_memory_equal(got, wanted, sizeof got);
        readable |= UINT64_C(1) << chunk;
    }
    return readable;
}

/* Returns the file as of a time after its last change. */
static struct fs_ref write_large_file_and_harm_a_block(struct fs_rig *t) {
    const uint64_t file = rig_write_file(t, IN_ROOT("f"), 1000, SPREAD_CHUNKS * FS_CHUNK_BYTES);
    flush(t);
    for (uint64_t chunk = 0; chunk < SPREAD_CHUNKS; chunk++)
        rig_overwrite(t, file, chunk + 1, chunk * FS_CHUNK_BYTES, FS_PAGE_BYTES);
    const struct fs_ref past = {file, fs_rig_moment(t)};
    fs_rig_mkdir(t, IN_ROOT("later"));
    rig_close(t);
    harm_content(t, SPREAD_CHUNKS / 2);
    fs_rig_reopen(t);
    return past;
}

static void test_large_file_keeps_its_name_and_every_chunk_that_could_be_read(void **state) {
    struct fs_rig *const t = *state;
    struct told told = {0};
    const struct fs_ref past = write_large_file_and_harm_a_block(t);
    const uint64_t file = past.id;
    const uint64_t before = readable_chunks(t, fs_live(file));
    assert_in_range(__builtin_popcountll(before), SPREAD_CHUNKS - 10, SPREAD_CHUNKS - 1);
    rig_close(t);

    assert_repairs(t->env, &told);
    fs_rig_reopen(t);
    assert_int_equal(rig_resolve(t, "/f"), file);
    assert_int_equal(readable_chunks(t, fs_live(file)) & before, before);
    assert_int_equal(readable_chunks(t, past) & before, before);
    assert_int_equal(fs_rig_attr(t, fs_live(rig_resolve(t, "/lost+found"))).size, 1);

    /* It can be restored and collected with the lost chunks in it, and overwriting mends them. */
    assert_ok(restore_run(t->fs, &(struct restore_request){"f", fs_rig_moment(t), .to = "copy"},
                          &(struct restore_result){0}, &test_error));
    assert_ok(varve_gc(t->db, NULL, &test_error));
    assert_int_equal(readable_chunks(t, fs_live(rig_resolve(t, "/copy"))),
                     readable_chunks(t, fs_live(file)));
    for (uint64_t chunk = 0; chunk < SPREAD_CHUNKS; chunk++)
        rig_overwrite(t, file, chunk + 1, chunk * FS_CHUNK_BYTES, FS_CHUNK_BYTES);
    assert_int_equal(__builtin_popcountll(readable_chunks(t, fs_live(file))), SPREAD_CHUNKS);
    assert_open_is_clean(t);
    struct varve_status status;
    assert_ok(varve_status(t->db, &status, &test_error));
    assert_int_equal(status.format, 2);
    told_free(&told);
}

static void test_rewinding_the_clock_makes_a_loss_no_larger_and_no_smaller(void **state) {
    struct fs_rig *const t = *state;
    struct told told = {0};
    const int64_t lead_ns = 365 * VV_NS_PER_DAY;
    rig_close(t);
    mem_env_reboot(t->env, MEM_LOSE_ALL);
    mem_env_step_wall_clock(t->env, lead_ns);
    fs_rig_reopen(t);
    struct fs_ref past = write_large_file_and_harm_a_block(t);
    assert_ok(varve_snapshot_create(t->db, "s", past.as_of, NULL, &test_error));
    rig_close(t);
    assert_repairs(t->env, &told);
    fs_rig_reopen(t);
    const uint64_t before = readable_chunks(t, past);
    assert_in_range(__builtin_popcountll(before), SPREAD_CHUNKS - 10, SPREAD_CHUNKS - 1);
    rig_close(t);

    struct rewind_outcome outcome;
    mem_env_step_wall_clock(t->env, -lead_ns);
    assert_ok(rewind_clock(t->env, SLICE_EMPTY, &outcome, &test_error));
    assert_true(outcome.removed_ns > lead_ns / 2);
    fs_rig_reopen(t);
    assert_int_equal(varve_snapshot_find(t->db, "s", &past.as_of, &test_error), 1);
    assert_int_equal(readable_chunks(t, past), before);
    assert_open_is_clean(t);
    told_free(&told);
}

static int ignore_finding(void *context, const struct finding *finding, vv_error *err) {
    (void)context, (void)finding, (void)err;
    return 0;
}

static int be_interrupted(void *context, struct varve *db, struct loss_records *losses,
                          vv_error *err) {
    (void)context, (void)db, (void)losses;
    return vv_fail(err, -EINTR, "interrupted");
}

static void test_filesystem_does_not_open_until_an_interrupted_repair_has_ended(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t file = rig_write_file(t, IN_ROOT("f"), 1, FS_PAGE_BYTES);
    flush(t);
    rig_overwrite(t, file, 2, 0, FS_PAGE_BYTES);
    rig_close(t);
    harm_content(t, 2);
    const struct repair_options options = {.reporter.visit = ignore_finding,
                                           .repair_above = be_interrupted};
    assert_fails(fsck_repair(t->env, &options, &test_error), -EINTR);
    assert_ok(embedded_open(t->env, NULL, EMBEDDED_INLINE, &t->db, &test_error));
    assert_fails_saying(fs_open(t->db, &t->fs, &test_error), -EUCLEAN, "repair");
    rig_close(t);

    struct told told = {0};
    assert_repairs(t->env, &told);
    fs_rig_reopen(t);
    told_free(&told);
}

static void test_file_written_on_both_sides_of_a_lost_record_loses_its_name(void **state) {
    struct fs_rig *const t = *state;
    struct told told = {0};
    const uint64_t idle = rig_write_file(t, IN_ROOT("idle"), 1, FS_PAGE_BYTES);
    const uint64_t mixed = rig_write_file(t, IN_ROOT("mixed"), 2, FS_CHUNK_BYTES);
    rig_overwrite(t, mixed, 3, 0, FS_PAGE_BYTES);
    rig_overwrite(t, mixed, 4, FS_PAGE_BYTES, FS_PAGE_BYTES);
    const uint64_t newer = rig_write_file(t, IN_ROOT("newer"), 5, FS_PAGE_BYTES);
    for (int i = 0; i < 2; i++) (void)fs_rig_moment(t); /* The second says that the first synced. */
    struct env *const crashed = mem_env_clone(t->env);
    rig_close(t);
    mem_env_free(t->env);
    t->env = crashed;
    harm_content(t, 3);

    assert_closed_is(t->env, &told, FSCK_DAMAGED);
    assert_true(told_has(&told, FSCK_LOST_COMMITS));
    assert_repairs(t->env, &told);
    fs_rig_reopen(t);
    assert_int_equal(rig_resolve(t, "/mixed"), 0);
    assert_int_equal(rig_resolve(t, "/idle"), idle);
    assert_int_equal(rig_resolve(t, "/newer"), newer);
    told_free(&told);
}

static void test_check_goes_on_beyond_a_damaged_block(void **state) {
    struct fs_rig *const t = *state;
    struct told told = {0};
    uint64_t id = 0;
    for (unsigned i = 0; i < 30; i++) {
        char name[16];
        snprintf(name, sizeof name, "%u", i);
        id = rig_write_file(t, IN_ROOT(name), i, FS_PAGE_BYTES);
    }
    struct fs_attr attr = fs_rig_attr(t, fs_live(id));
    struct varve_batch *batch = NULL;
    attr.nlink++;
    assert_ok(system_tables_batch_new(t->db, &batch, &test_error));
    rows_put_attr(fs_rows(t->fs), batch, &attr);
    assert_ok(varve_batch_commit(batch, NULL, &test_error));
    varve_batch_free(batch);
    rig_close(t);
    harm_content(t, 10);

    assert_closed_is(t->env, &told, FSCK_DAMAGED);
    assert_true(told_find(&told, FSCK_LOST_CELLS, "/10") &&
                !told_find(&told, FSCK_LOST_CELLS, "/20"));
    assert_true(told_has(&told, FSCK_UNCHECKED) && told_find(&told, FSCK_LINK_COUNT, "/29"));
    assert_false(told_has(&told, FSCK_CONTENT) || told_has(&told, FSCK_ENTRY));
    told_free(&told);
}

int main(void) {
    test_silence_log();
    const struct CMUnitTest tests[] = {
        FS_TEST(test_lost_blob_names_every_path_that_had_it_and_keeps_failing),
        FS_TEST(test_uncovered_older_bytes_lose_their_name_and_files_between_do_not),
        FS_TEST(test_large_file_keeps_its_name_and_every_chunk_that_could_be_read),
        FS_TEST(test_rewinding_the_clock_makes_a_loss_no_larger_and_no_smaller),
        FS_TEST(test_filesystem_does_not_open_until_an_interrupted_repair_has_ended),
        FS_TEST(test_file_written_on_both_sides_of_a_lost_record_loses_its_name),
        FS_TEST(test_check_goes_on_beyond_a_damaged_block),
    };
    return RUN_TESTS(tests);
}
