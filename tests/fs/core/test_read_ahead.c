/* Reading a large file in order, and out of order. */
#include <unistd.h>

#include "fs/core/fs_state.h"
#include "table/db.h"
#include "tests/fs/core/fs_rig.h"
#include "tests/support/rng.h"

enum {
    FILE_BYTES = 8 << 20,
    WINDOW_BYTES = 2 << 20,
    READ_BYTES = 128 << 10,
};

static uint8_t content[FILE_BYTES];

static uint64_t store_file(struct fs_rig *t) {
    const uint64_t id = fs_rig_create(t, IN_ROOT("f"), "");
    assert_ok(fs_write(t->fs, id, 0, slice_of(content, sizeof content)));
    fs_rig_close_file(t, id);
    fs_rig_reopen(t);
    assert_ok(fs_open_file(t->fs, id));
    return id;
}

static void read_in_order(struct fs_rig *t, struct fs_ref file, size_t from, size_t to) {
    static uint8_t got[READ_BYTES];
    for (size_t at = from; at < to; at += sizeof got) {
        assert_int_equal(fs_read(t->fs, file, at, sizeof got, got), sizeof got);
        assert_memory_equal(got, content + at, sizeof got);
    }
}

static void await_a_cached_window(struct fs_rig *t) {
    for (int tries = 0; cache_used_bytes(t->db->cache) < WINDOW_BYTES; tries++) {
        assert_true(tries < 20 * 1000);
        usleep(1000);
    }
}

static void test_window_is_fetched_ahead_and_dropped_once_read(void **state) {
    struct fs_rig *const t = *state;
    const struct fs_ref file = fs_live(store_file(t));
    read_in_order(t, file, 0, WINDOW_BYTES);
    await_a_cached_window(t);
    const uint64_t before = mem_env_bytes_read(t->env);
    read_in_order(t, file, (size_t)2 * WINDOW_BYTES, (size_t)3 * WINDOW_BYTES - READ_BYTES);
    assert_in_range(mem_env_bytes_read(t->env) - before, 0, READ_BYTES);
    assert_in_range(cache_used_bytes(t->db->cache), 0, WINDOW_BYTES / 2);
}

static void test_what_was_fetched_ahead_does_not_hide_a_later_write(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = store_file(t);
    read_in_order(t, fs_live(id), 0, WINDOW_BYTES);
    await_a_cached_window(t);
    rng_fill(&(struct rng){2}, content, sizeof content);
    assert_ok(fs_write(t->fs, id, 0, slice_of(content, sizeof content)));
    assert_ok(fs_flush(t->fs, id));
    read_in_order(t, fs_live(id), WINDOW_BYTES, FILE_BYTES);
}

static void test_reads_out_of_order_fetch_only_their_own_chunks(void **state) {
    struct fs_rig *const t = *state;
    const struct fs_ref file = fs_live(store_file(t));
    for (size_t end = FILE_BYTES; end > 0; end -= WINDOW_BYTES)
        read_in_order(t, file, end - READ_BYTES, end);
    assert_false(t->fs->shared->read_ahead.is_running);
}

int main(void) {
    rng_fill(&(struct rng){1}, content, sizeof content);
    const struct CMUnitTest tests[] = {
        FS_TEST(test_window_is_fetched_ahead_and_dropped_once_read),
        FS_TEST(test_what_was_fetched_ahead_does_not_hide_a_later_write),
        FS_TEST(test_reads_out_of_order_fetch_only_their_own_chunks),
    };
    return RUN_TESTS(tests);
}
