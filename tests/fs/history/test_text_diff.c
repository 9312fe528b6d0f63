#include "fs/history/text_diff.h"
#include "tests/fs/history/history_rig.h"

#define TEXT(string) slice_of_string(string)

static void test_text_diff_writes_hunks_and_counts_lines(void **state) {
    (void)state;
    struct buf hunks = {0};
    struct line_counts counts = {0};
    assert_ok(text_diff(TEXT("a\nb\n"), TEXT("a\nc\nd"), &hunks, &counts, &test_error));
    assert_ok(text_diff(SLICE_EMPTY, TEXT("x\r\n"), &hunks, &counts, &test_error));
    assert_text(hunks, "@@ -1,2 +1,3 @@\n a\n-b\n+c\n+d\n\\ No newline at end of file\n"
                       "@@ -0,0 +1 @@\n+x\r\n");
    assert_int_equal(counts.added, 3);
    assert_int_equal(counts.removed, 1);
}

static void test_text_merge_joins_changes_unless_they_meet(void **state) {
    (void)state;
    struct buf merged = {0};
    const vv_slice base = TEXT("1\n2\n3\n");
    assert_int_equal(text_merge(base, TEXT("a\n2\n3\n"), TEXT("1\n2\nc\n"), &merged, &test_error),
                     1);
    assert_int_equal(text_merge(base, TEXT("a\n2\n3\n"), TEXT("b\n2\n3\n"), &merged, &test_error),
                     0);
    assert_text(merged, "a\n2\nc\n");
}

static void test_text_is_neither_binary_nor_huge(void **state) {
    (void)state;
    assert_int_equal(text_kind_of(SLICE_EMPTY), TEXT_PLAIN);
    assert_int_equal(text_kind_of(slice_of("a\0b", 3)), TEXT_BINARY);
    char *const lines = memset(test_alloc(TEXT_MAX_LINES + 1), '\n', TEXT_MAX_LINES + 1);
    assert_int_equal(text_kind_of(slice_of(lines, TEXT_MAX_LINES)), TEXT_PLAIN);
    assert_int_equal(text_kind_of(slice_of(lines, TEXT_MAX_LINES + 1)), TEXT_HUGE);
    free(lines);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_text_diff_writes_hunks_and_counts_lines),
        cmocka_unit_test(test_text_merge_joins_changes_unless_they_meet),
        cmocka_unit_test(test_text_is_neither_binary_nor_huge),
    };
    return RUN_TESTS(tests);
}
