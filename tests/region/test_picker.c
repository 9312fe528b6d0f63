/* The choice of what to compact. It looks only at summaries, so the files here are imaginary. */
#include "region/compaction/picker.h"
#include "tests/support/test.h"

enum {
    CELL_BYTES = 100
};

static struct sorted_file *new_file(uint64_t bytes, uint64_t tombstones, bool is_history) {
    const struct sorted_summary summary = {.origin.is_history = is_history,
                                           .bytes = bytes,
                                           .cells = bytes / CELL_BYTES,
                                           .tombstones = tombstones};
    struct sorted_file *const file = sorted_file_new(NULL, &summary);
    assert_non_null(file);
    (void)sorted_file_count_use(file, (int64_t)bytes);
    return file;
}

static void add_run(struct family_store *s, uint64_t bytes, uint64_t tombstones, bool is_history) {
    struct sorted_file *const file = new_file(bytes, tombstones, is_history);
    assert_true(family_store_add(s, file, bytes));
    sorted_file_release(file);
}

/* Returns the bytes that it rewrote. */
static uint64_t compact(struct family_store *s, struct run_window window) {
    const run_list *const runs = family_store_runs(s, window.in_history);
    assert_true(window.count > 1 && window.first + window.count <= runs->len);
    uint64_t bytes = 0;
    for (size_t i = 0; i < window.count; i++) bytes += runs->at[window.first + i].bytes;
    struct rewritten files = {0};
    *(window.in_history ? &files.history : &files.live) = new_file(bytes, 0, window.in_history);
    struct family_store next = {0};
    assert_true(family_store_replace(&next, s, window, &files));
    rewritten_release(&files, false);
    family_store_free(s);
    *s = next;
    return bytes;
}

static uint64_t settle(struct family_store *s) {
    uint64_t rewritten = 0;
    for (struct compaction_choice c; (c = picker_choose(s, 0, 0, false)).urgency > 0;)
        rewritten += compact(s, c.window);
    return rewritten;
}

static void assert_chooses_live(const struct family_store *s, uint64_t wasted, size_t first,
                                size_t count) {
    const struct compaction_choice choice = picker_choose(s, wasted, 0, false);
    assert_true(choice.urgency > 0 && !choice.window.in_history);
    assert_int_equal(choice.window.first, first);
    assert_int_equal(choice.window.count, count);
}

static void test_policy_keeps_runs_few_and_rewrites_each_byte_a_few_times(void **state) {
    (void)state;
    enum {
        FLUSHES = 1000
    };
    struct family_store s = {0};
    uint64_t rewritten = 0;
    for (int i = 0; i < 2 * FLUSHES; i++) {
        add_run(&s, VV_MIB, 0, i % 2);
        rewritten += settle(&s);
        assert_in_range(s.live.len, 1, PICKER_STALL_RUNS / 2);
        assert_in_range(s.history.len, 0, PICKER_STALL_RUNS);
    }
    assert_int_equal(run_list_bytes(&s.live), FLUSHES * VV_MIB);
    assert_in_range(rewritten / (VV_MIB * 2 * FLUSHES), 1, 8);
    family_store_free(&s);
}

static void test_policy_bounds_runs_that_are_all_of_different_sizes(void **state) {
    (void)state;
    struct family_store s = {0};
    for (uint64_t bytes = UINT64_C(1) << 60; bytes > VV_MIB; bytes = bytes / 9 * 4)
        add_run(&s, bytes, 0, false);
    assert_true(s.live.len >= PICKER_STALL_RUNS);
    assert_true(settle(&s) < UINT64_C(1) << 60);
    assert_in_range(s.live.len, 1, PICKER_STALL_RUNS / 2);
    family_store_free(&s);
}

static void test_policy_leaves_a_large_run_alone_until_tombstones_pile_up(void **state) {
    (void)state;
    struct family_store s = {0};
    assert_int_equal(picker_choose(&s, 0, 0, false).urgency, 0);
    add_run(&s, 100 * VV_MIB, 0, false);
    for (int i = 0; i < 4; i++) add_run(&s, VV_MIB, 1000, false);
    assert_chooses_live(&s, 0, 1, 4);
    add_run(&s, 50 * VV_MIB, 50 * VV_MIB / CELL_BYTES, false);
    assert_chooses_live(&s, 0, 0, 6);
    family_store_free(&s);
}

static void test_policy_compacts_once_reads_have_wasted_more_than_that_costs(void **state) {
    (void)state;
    const uint64_t cells = 100 * VV_MIB / CELL_BYTES;
    struct family_store s = {0};
    add_run(&s, 100 * VV_MIB, 0, false);
    add_run(&s, VV_MIB, 10, false);
    assert_int_equal(picker_choose(&s, cells, 0, false).urgency, 0);
    assert_chooses_live(&s, 10 * cells, 0, 2);
    family_store_free(&s);
}

static void test_policy_rewrites_a_shared_file_once_the_other_region_lets_go(void **state) {
    (void)state;
    struct family_store s = {0};
    add_run(&s, 100 * VV_MIB, 0, false);
    assert_int_equal(picker_choose(&s, 0, 0, false).urgency, 0);
    (void)sorted_file_count_use(s.live.at[0].file, -50 * (int64_t)VV_MIB);
    assert_chooses_live(&s, 0, 0, 1);
    family_store_free(&s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_policy_keeps_runs_few_and_rewrites_each_byte_a_few_times),
        cmocka_unit_test(test_policy_bounds_runs_that_are_all_of_different_sizes),
        cmocka_unit_test(test_policy_leaves_a_large_run_alone_until_tombstones_pile_up),
        cmocka_unit_test(test_policy_compacts_once_reads_have_wasted_more_than_that_costs),
        cmocka_unit_test(test_policy_rewrites_a_shared_file_once_the_other_region_lets_go),
    };
    return RUN_TESTS(tests);
}
