/* The collector leaves history in dense sorted files, and every past time reads as before. */
#include <stdio.h>

#include "region/catalog/root.h"
#include "region/repair/inspect_files.h"
#include "region/sstable/diff_block.h"
#include "table/inspect_packs.h"
#include "tests/support/rng.h"
#include "tests/table/store_rig.h"

enum {
    COMMITS = 1000,
    FAMILY_BLOCK_BYTES = 16 << 10,
    VALUE_BYTES = 2000,
    LINE_BYTES = 40,
    LARGE_BYTES = 100 << 10,
};

struct write {
    char row[16];
    char value[LARGE_BYTES + 1];
};

typedef void write_maker(unsigned commit, struct write *out);

/* Letters, which compress only a little by themselves. */
static void fill_text(char *out, uint64_t seed, size_t len) {
    struct rng rng = rng_fork(&(struct rng){seed});
    for (size_t i = 0; i < len; i++) out[i] = (char)('0' + rng_below(&rng, 64));
    out[len] = '\0';
}

/* Each page of a log grows by a line at a time. */
static void append_line(unsigned commit, struct write *out) {
    const unsigned page = commit / 100;
    (void)snprintf(out->row, sizeof out->row, "%06u", page);
    fill_text(out->value, page, (size_t)(commit % 100 + 1) * LINE_BYTES);
}

/* Forty files are saved in turn, each version in a row of its own, as in a new inode. */
static void save_file(unsigned commit, struct write *out) {
    (void)snprintf(out->row, sizeof out->row, "%06u", commit);
    fill_text(out->value, commit % 40, VALUE_BYTES);
    memcpy(out->value + commit, out->row, strlen(out->row));
}

static void write_unrelated(unsigned commit, struct write *out) {
    (void)snprintf(out->row, sizeof out->row, "%06u", commit);
    fill_text(out->value, commit, commit % 300 == 7 ? LARGE_BYTES : VALUE_BYTES);
}

struct past {
    write_maker *make;
    unsigned commits;
    int64_t times[COMMITS];
    struct write write;
};

/* Each value is deleted at once, so that one flush leaves them all in one history file. */
static void write_past(struct store_rig *t, struct past *p, write_maker *make, unsigned commits) {
    p->make = make;
    p->commits = commits;
    for (unsigned i = 0; i < p->commits; i++) {
        make(i, &p->write);
        p->times[i] = store_rig_put(t, p->write.row, p->write.value);
        varve_delete_row(t->batch, t->table, slice_of_string(p->write.row));
        (void)store_rig_commit(t);
    }
    assert_ok(varve_flush(t->db, &test_error));
}

/* Returns how many values are damaged. All others must be right. */
static unsigned read_past(struct store_rig *t, struct past *p) {
    unsigned damaged = 0;
    for (unsigned i = 0; i < p->commits; i++) {
        p->make(i, &p->write);
        const struct varve_column column = column_in(p->write.row);
        struct varve_cell *cell = NULL;
        const int found = varve_get(t->table, &column, p->times[i], &cell, &test_error);
        damaged += found == -EBADMSG;
        if (found == -EBADMSG) continue;
        assert_int_equal(found, 1);
        assert_slice_equal(cell->value, slice_of_string(p->write.value));
        varve_cell_free(cell);
    }
    return damaged;
}

static int note_history_file(void *id, const struct file_in_region *file) {
    if (!file->file->origin.is_history || strcmp(file->schema->name, "t") != 0) return 0;
    assert_int_equal(*(uint64_t *)id, 0);
    *(uint64_t *)id = file->file->id;
    return 0;
}

static uint64_t only_history_file(struct store_rig *t) {
    uint64_t id = 0;
    assert_ok(inspect_files(inspect_regions_of(t->db), note_history_file, &id));
    return id;
}

static struct past past;

/* A second collection must find nothing to do. */
static void collect_and_check(struct store_rig *t) {
    (void)store_rig_gc(t);
    const uint64_t id = only_history_file(t);
    (void)store_rig_gc(t);
    assert_int_equal(only_history_file(t), id);
    store_rig_reopen(t);
    assert_int_equal(read_past(t, &past), 0);
    assert_store_is_clean(t->db);
}

static bool has_flag(struct store_rig *t) {
    struct root root = {0};
    assert_int_equal(root_load(t->env, &root, &test_error), 1);
    return features_have(&root.features, FEATURE_DIFF_BLOCKS);
}

static void test_appended_lines_take_little_more_than_their_bytes(void **state) {
    struct store_rig *const t = *state;
    write_past(t, &past, append_line, COMMITS);
    assert_true(store_rig_status(t).history_bytes > 3 * COMMITS * LINE_BYTES);
    assert_false(has_flag(t));
    collect_and_check(t);
    assert_true(has_flag(t));
    assert_in_range(store_rig_status(t).history_bytes, 1, COMMITS * LINE_BYTES);
}

static void test_versions_in_different_rows_share_their_bytes(void **state) {
    struct store_rig *const t = *state;
    write_past(t, &past, save_file, COMMITS);
    const uint64_t before = store_rig_status(t).history_bytes;
    collect_and_check(t);
    assert_in_range(store_rig_status(t).history_bytes, 1, before / 4);
}

static unsigned count_lost_to_one_byte(struct store_rig *t) {
    const struct object_name name = object_name(OBJECT_SORTED, only_history_file(t));
    store_rig_close(t);
    struct buf *const bytes = mem_env_content(t->env, name.text);
    bytes->ptr[bytes->len / 2] ^= 1;
    store_rig_open(t);
    return read_past(t, &past);
}

static void test_damage_loses_one_large_block(void **state) {
    struct store_rig *const t = *state;
    write_past(t, &past, save_file, COMMITS);
    (void)store_rig_gc(t);
    assert_in_range(count_lost_to_one_byte(t), 1, 32 * FAMILY_BLOCK_BYTES / VALUE_BYTES + 1);
}

static void test_unrelated_values_stay_in_small_blocks(void **state) {
    struct store_rig *const t = *state;
    write_past(t, &past, write_unrelated, COMMITS);
    const uint64_t flushed = only_history_file(t);
    collect_and_check(t);
    assert_int_not_equal(only_history_file(t), flushed);
    assert_in_range(count_lost_to_one_byte(t), 1, 4 * FAMILY_BLOCK_BYTES / VALUE_BYTES + 1);
}

static void test_uncompressed_history_is_left_alone(void **state) {
    struct store_rig *const t = *state;
    t->options.compress_level = VARVE_NO_COMPRESSION;
    store_rig_reopen(t);
    write_past(t, &past, save_file, COMMITS);
    const uint64_t flushed = only_history_file(t);
    collect_and_check(t);
    assert_int_equal(only_history_file(t), flushed);
    assert_false(has_flag(t));
}

static int note_diff_block(void *found, const struct frame *frame, struct extent where,
                           vv_error *err) {
    (void)where, (void)err;
    *(bool *)found |= frame->tag == BLOCK_DATA && diff_block_is(&frame->payload);
    return 0;
}

static void test_no_fault_loses_history_or_leaves_diff_blocks_without_their_flag(void **state) {
    struct store_rig *const t = *state;
    write_past(t, &past, save_file, 40);
    store_rig_close(t);
    struct env *const original = t->env;
    for (uint64_t round = 2, has_struck = true; has_struck; round++) {
        t->env = mem_env_clone(original);
        store_rig_open(t);
        mem_env_fail_call(t->env, round / 2, round % 2 ? MEM_FAULT_POWER_CUT : MEM_FAULT_ENOSPC);
        (void)varve_gc(t->db, NULL, &test_error);
        has_struck = mem_env_disarm(t->env);
        store_rig_cut_power(t);
        store_rig_open(t);
        assert_int_equal(read_past(t, &past), 0);
        bool has_diff_blocks = false;
        assert_ok(object_walk_damaged(t->env, OBJECT_SORTED, only_history_file(t), note_diff_block,
                                      &has_diff_blocks, &test_error));
        assert_true(has_flag(t) || !has_diff_blocks);
        assert_true(has_struck || has_diff_blocks);
        store_rig_close(t);
        mem_env_free(t->env);
    }
    t->env = original;
    store_rig_open(t);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_appended_lines_take_little_more_than_their_bytes),
        STORE_TEST(test_versions_in_different_rows_share_their_bytes),
        STORE_TEST(test_damage_loses_one_large_block),
        STORE_TEST(test_unrelated_values_stay_in_small_blocks),
        STORE_TEST(test_uncompressed_history_is_left_alone),
        STORE_TEST(test_no_fault_loses_history_or_leaves_diff_blocks_without_their_flag),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
