/* What keeps the past complete when commits are slow or fail. */
#include <unistd.h>

#include "fs/core/fs_state.h"
#include "fs/views/time_text.h"
#include "fs/views/views.h"
#include "tests/fs/core/fs_rig.h"

static const uint8_t zeros[VV_MIB];

static size_t pages_left_buffered(struct fs_rig *t, uint64_t id, size_t len) {
    const uint64_t end = fs_rig_attr(t, fs_live(id)).size;
    assert_ok(fs_write(t->fs, id, end, slice_of(zeros, len)));
    return t->fs->shared->dirty.totals.dirty_pages;
}

static void test_write_leaves_only_what_can_be_committed_in_time(void **state) {
    struct fs_rig *const t = *state;

    committer_stop(t->fs);
    const uint64_t small = fs_rig_create(t, IN_ROOT("small"), "hello");
    const uint64_t large = fs_rig_create(t, IN_ROOT("large"), "");
    assert_int_equal(pages_left_buffered(t, large, sizeof zeros), 0); /* The cost is unknown. */
    assert_int_equal(fs_rig_count_cells(t, small, FAMILY_BIT(FAMILY_DATA)), 1);

    for (int i = 0; i < 100; i++) dirty_list_note_cost(&t->fs->shared->dirty, 100, VV_NS_PER_MS);
    assert_int_equal(pages_left_buffered(t, large, sizeof zeros), pages_for(sizeof zeros));
    dirty_list_note_cost(&t->fs->shared->dirty, 100, VV_NS_PER_S);
    assert_int_equal(pages_left_buffered(t, large, 1), 0);
}

static void test_writer_commits_overdue_writes_or_is_refused(void **state) {
    struct fs_rig *const t = *state;
    committer_stop(t->fs); /* As if it were stuck. */
    const uint64_t other = fs_rig_create(t, IN_ROOT("other"), "");
    const uint64_t old = fs_rig_create(t, IN_ROOT("old"), "hello");
    usleep(650 * 1000);
    mem_env_fail_call(t->env, 1, MEM_FAULT_POWER_CUT);
    assert_int_equal(fs_write(t->fs, other, 0, slice_of_string("more")), -EIO);
    fs_rig_kill(t);

    committer_stop(t->fs);
    assert_ok(fs_write(t->fs, old, 0, slice_of_string("hello")));
    usleep(650 * 1000);
    assert_ok(fs_write(t->fs, other, 0, slice_of_string("more")));
    assert_int_equal(fs_rig_count_cells(t, old, FAMILY_BIT(FAMILY_DATA)), 1);
}

static void test_time_that_a_full_disk_cannot_fix_leads_to_the_last_commit(void **state) {
    struct fs_rig *const t = *state;
    struct views *views = NULL;
    assert_ok(views_open(t->db, t->fs, (struct view_rules){0}, &views, &test_error));
    fs_rig_close_file(t, fs_rig_create(t, IN_ROOT("f"), "text"));
    char names[][TIME_TEXT_SIZE] = {"", "1s-ago", "now"};
    for (size_t i = 0; i < VV_COUNT(names); i++) {
        assert_ok(varve_sync(t->db, &test_error));
        char last[TIME_TEXT_SIZE];
        time_format(varve_last_commit(t->db), last);
        mem_env_pass_time(t->env, 60 * VV_NS_PER_S);
        time_format(varve_now(t->db), names[0]);
        mem_env_fail_call(t->env, 1, MEM_FAULT_ENOSPC);

        struct node node;
        char target[FS_MAX_TARGET + 1];
        assert_ok(views_lookup(views, (struct caller){0}, NODE_SNAPSHOTS, names[i], &node));
        assert_true(mem_env_disarm(t->env) && node.has_uncacheable_name);
        assert_ok(views_readlink(views, node.attr.id, target));
        assert_string_equal(target, last);
        assert_ok(views_lookup(views, (struct caller){0}, NODE_SNAPSHOTS, target, &node));
        assert_ok(views_lookup(views, (struct caller){0}, node.attr.id, "f", &node));
        assert_int_equal(node.attr.size, 4);
    }
    views_close(views);
}

int main(void) {
    test_silence_log();
    const struct CMUnitTest tests[] = {
        FS_TEST(test_write_leaves_only_what_can_be_committed_in_time),
        FS_TEST(test_writer_commits_overdue_writes_or_is_refused),
        FS_TEST(test_time_that_a_full_disk_cannot_fix_leads_to_the_last_commit),
    };
    return RUN_TESTS(tests);
}
