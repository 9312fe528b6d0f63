/* Diff, log and usage. */
#include <inttypes.h>
#include <stdio.h>

#include "base/cancel.h"
#include "fs/core/actors.h"
#include "fs/history/log.h"
#include "fs/history/usage.h"
#include "fs/history/who_diff.h"
#include "tests/fs/history/history_rig.h"
#include "tests/support/rng.h"

static int add_difference(void *context, const struct diff_entry *d) {
    text_add(context, "%c %s%s%s", diff_letter(d->kind), d->old_path ? d->old_path : "",
             d->old_path ? ">" : "", d->path);
    return 0;
}

static struct buf diff(struct fs_rig *t, const char *path, int64_t from, int64_t to) {
    struct buf text = {0};
    assert_ok(history_diff(
        rows_of(t), &(struct diff_request){.path = path, .visit = add_difference, .context = &text},
        from, to, &test_error));
    return text;
}

static int add_event(void *context, const struct log_event *e) {
    static const char *const words[] = {"existed",    "created", "saved",  "written",
                                        "attributes", "renamed", "deleted"};
    text_add(context, "%s %s%s%s", words[e->kind], e->old_path ? e->old_path : "",
             e->old_path ? ">" : "", e->path);
    return 0;
}

static struct buf events(struct fs_rig *t, const char *path, int64_t since) {
    struct buf text = {0};
    assert_ok(
        history_log(rows_of(t),
                    &(struct log_request){
                        .path = path, .who.since = since, .visit = add_event, .context = &text},
                    &test_error));
    return text;
}

static int add_usage(void *context, const struct held_name *child, const struct path_usage *u) {
    text_add(context, "%s %" PRIu64 "+%" PRIu64, child->name, u->live_bytes, u->history_bytes);
    return 0;
}

static struct buf usage(struct fs_rig *t, const char *path) {
    struct buf text = {0};
    struct path_usage total;
    assert_ok(history_usage(rows_of(t), path, &total, add_usage, &text, &test_error));
    (void)add_usage(&text, &(struct held_name){.name = "total"}, &total);
    return text;
}

static void test_diff_tells_content_from_attributes_and_renames(void **state) {
    struct fs_rig *t = *state;
    rig_mkdir(t, "d");
    rig_mkdir(t, "gone");
    static const char *const files[] = {"d/kept", "d/edited", "gone/f", "editor", "backup",
                                        "same",   "mode",     "xattr",  "moved"};
    for (size_t i = 0; i < VV_COUNT(files); i++) rig_save(t, files[i], "old");
    const int64_t from = fs_rig_moment(t);
    rig_save(t, "d/edited", "new");
    rig_move(t, "d", "e");
    rig_remove(t, "gone");
    rig_save(t, "tmp", "new");
    rig_move(t, "tmp", "editor");
    rig_move(t, "backup", "backup~");
    rig_save(t, "backup", "new");
    rig_save(t, "same", "old");
    rig_chmod(t, "mode", 0600);
    assert_ok(fs_set_xattr(t->fs, rig_id(t, "xattr"), "user.x", slice_of_string("v"), 0));
    rig_move(t, "moved", "e/here");
    assert_text(diff(t, "", from, VARVE_PRESENT),
                "M backup; A backup~; R d>e; M e/edited; R moved>e/here; M editor; D gone; "
                "D gone/f; m mode; m same; m xattr");
    assert_text(diff(t, "editor", from, VARVE_PRESENT), "M editor");
    assert_text(diff(t, "gone", VARVE_PRESENT, from), "A gone; A gone/f");
    assert_text(diff(t, "", from, from), "");
    assert_fails_saying(history_diff(rows_of(t),
                                     &(struct diff_request){.path = "tmp", .visit = add_difference},
                                     from, VARVE_PRESENT, &test_error),
                        -ENOENT, "either time");
    mem_env_pass_time(t->env, VV_NS_PER_HOUR);
    rig_retain(t, "all:0");
    assert_fails(history_diff(rows_of(t),
                              &(struct diff_request){.path = "", .visit = add_difference}, from,
                              VARVE_PRESENT, &test_error),
                 -ERANGE);
}

static void test_diff_compares_bytes_however_they_are_stored(void **state) {
    struct fs_rig *t = *state;
    static uint8_t bytes[3 * FS_CHUNK_BYTES];
    struct rng rng = rng_for_test(1);
    rng_fill(&rng, bytes, 2 * (size_t)FS_CHUNK_BYTES);
    rig_save_bytes(t, "f", slice_of(bytes, sizeof bytes));
    const int64_t from = fs_rig_moment(t);
    rig_patch(t, "f", 5000, slice_of(bytes + 5000, 10));
    fs_rig_truncate(t, rig_id(t, "f"), 2 * (size_t)FS_CHUNK_BYTES);
    fs_rig_truncate(t, rig_id(t, "f"), sizeof bytes);
    assert_text(diff(t, "", from, VARVE_PRESENT), "m f");
    rig_patch(t, "f", sizeof bytes - 1, slice_of_string("!"));
    assert_text(diff(t, "", from, VARVE_PRESENT), "M f");
}

static void test_diff_reads_in_proportion_to_what_changed(void **state) {
    struct fs_rig *t = *state;
    char path[32];
    for (int i = 0; i < 10000; i++) {
        (void)snprintf(path, sizeof path, i % 100 ? "%d/%d" : "%d", i / 100, i);
        if (i % 100)
            rig_save(t, path, path);
        else
            rig_mkdir(t, path);
    }
    const int64_t from = fs_rig_moment(t);
    rig_save(t, "50/5050", "changed");
    rig_move(t, "7", "seven");
    assert_ok(varve_compact(rows_of(t)->table, &test_error));
    fs_rig_reopen(t);
    const uint64_t start = mem_env_bytes_read(t->env);
    assert_text(diff(t, "", from, VARVE_PRESENT), "M 50/5050; R 7>seven");
    const uint64_t after_diff = mem_env_bytes_read(t->env);
    struct buf everything = usage(t, "");
    buf_free(&everything);
    assert_in_range(after_diff - start, 1, (mem_env_bytes_read(t->env) - after_diff) / 4);
}

static void test_log_says_what_happened_under_the_path_of_the_time(void **state) {
    struct fs_rig *t = *state;
    rig_mkdir(t, "d");
    rig_save(t, "d/f", "1");
    rig_save(t, "outside", "o");
    const int64_t since = fs_rig_moment(t);
    rig_save(t, "d/tmp", "2");
    rig_move(t, "d/tmp", "d/f");
    rig_chmod(t, "d/f", 0600);
    rig_save(t, "outside", "p");
    rig_move(t, "outside", "d/g");
    rig_remove(t, "d/g");
    rig_move(t, "d", "e");
    rig_patch(t, "e/f", 0, slice_of_string("3"));
    assert_ok(fs_set_xattr(t->fs, rig_id(t, "e/f"), "user.x", slice_of_string("v"), 0));
    (void)fs_rig_create(t, rig_name(t, "e/open"), "unsaved");
    (void)fs_rig_moment(t);
    assert_text(events(t, "d", since),
                "created d/tmp; saved d/tmp; saved d/tmp>d/f; attributes d/f; "
                "renamed outside>d/g; deleted d/g; renamed d>e");
    assert_text(events(t, "e", since),
                "renamed d>e; saved e/f; attributes e/f; created e/open; written e/open");
    assert_text(events(t, "d/f", 0),
                "created d/f; saved d/f; saved d/tmp>d/f; attributes d/f; renamed d/f>e/f");
    assert_text(events(t, "", VARVE_FOREVER), "");
    mem_env_pass_time(t->env, VV_NS_PER_HOUR);
    rig_retain(t, "all:0");
    assert_text(events(t, "e/f", since), "existed e/f");
}

static void test_log_keeps_a_save_that_thinning_joins_to_a_move(void **state) {
    struct fs_rig *t = *state;
    rig_mkdir(t, "d");
    rig_save(t, "d/f", "1");
    assert_ok(varve_snapshot_create(t->db, "s", VARVE_PRESENT, NULL, &test_error));
    rig_move(t, "d", "e");
    rig_save(t, "e/f", "2");
    mem_env_pass_time(t->env, VV_NS_PER_HOUR);
    rig_retain(t, "all:0");
    assert_text(events(t, "", 0), "existed d; existed d/f; renamed d>e; saved e/f");
}

/* ---- Costs, counted in probes for cancellation: there is one for every few dozen cells. ---- */

static const char *count_probe(void *count) {
    ++*(uint64_t *)count;
    return NULL;
}

static uint64_t cost_of_log(struct fs_rig *t, const char *path, int64_t since) {
    uint64_t probes = 0;
    cancel_begin(count_probe, &probes);
    struct buf text = events(t, path, since);
    cancel_end();
    buf_free(&text);
    return probes;
}

static void rename_link_and_tag(struct fs_rig *t, int first, int end) {
    for (int i = first; i < end; i++) {
        char name[32];
        rig_move(t, "a", "b");
        rig_move(t, "b", "a");
        (void)snprintf(name, sizeof name, "a/link-%d", i);
        rig_link(t, "a/linked", name);
        (void)snprintf(name, sizeof name, "user.%d", i);
        assert_ok(fs_set_xattr(t->fs, rig_id(t, "a/tagged"), name, slice_of_string("x"), 0));
    }
}

static void test_log_is_linear_in_renames_links_and_xattrs(void **state) {
    struct fs_rig *t = *state;
    rig_mkdir(t, "a");
    rig_save(t, "a/linked", "");
    rig_save(t, "a/tagged", "");
    rename_link_and_tag(t, 0, 200);
    const uint64_t cost = cost_of_log(t, "", 0);
    rename_link_and_tag(t, 200, 800);
    assert_in_range(cost_of_log(t, "", 0), 3 * cost, 5 * cost);
}

static void test_recent_log_costs_the_less_of_the_tree_and_the_changes(void **state) {
    struct fs_rig *t = *state;
    const int64_t start = fs_rig_moment(t);
    rig_mkdir(t, "small");
    rig_mkdir(t, "large");
    for (int i = 0; i < 3000; i++) {
        char path[32];
        (void)snprintf(path, sizeof path, "large/%d", i);
        rig_save(t, path, "");
    }
    const int64_t late = fs_rig_moment(t);
    rig_save(t, "large/1", "changed");
    const uint64_t whole = cost_of_log(t, "", start);
    assert_in_range(cost_of_log(t, "small", start), 0, whole / 20);
    assert_in_range(cost_of_log(t, "", late), 0, whole / 20);
}

static void test_diff_of_a_run_does_not_read_later_changes(void **state) {
    struct fs_rig *t = *state;
    struct run run = {0};
    assert_ok(actors_begin_run(t->fs, &run, &test_error));
    rig_save(t, "f", "new");
    assert_ok(actors_end_run(t->fs, run.number, 0, &test_error));
    mem_env_pass_time(t->env, 2 * VV_NS_PER_S);
    for (uint32_t i = 0; i < 3000; i++) rig_chmod(t, "f", i % 2);

    uint64_t probes = 0;
    struct buf text = {0};
    const struct diff_request request = {.path = "", .visit = add_difference, .context = &text};
    cancel_begin(count_probe, &probes);
    assert_ok(history_diff_who(rows_of(t), &request, &(struct who){.run = run.number}, NULL,
                               &test_error));
    cancel_end();
    assert_text(text, "A f");
    assert_in_range(probes, 0, cost_of_log(t, "", 0) / 20);
}

/* ---- Usage ---- */

static void test_usage_counts_each_piece_once(void **state) {
    struct fs_rig *t = *state;
    static uint8_t blob[10000];
    rig_mkdir(t, "d");
    rig_save_bytes(t, "d/a-deleted-copy", slice_of(blob, sizeof blob));
    rig_remove(t, "d/a-deleted-copy");
    rig_save_bytes(t, "d/big", slice_of(blob, sizeof blob));
    rig_save_bytes(t, "d/copy", slice_of(blob, sizeof blob));
    rig_save(t, "d/edited", "12345");
    rig_save(t, "d/edited", "123");
    rig_link(t, "d/edited", "d/link");
    rig_mkdir(t, "d/gone");
    rig_save(t, "d/gone/f", "1234567");
    rig_remove(t, "d/gone");
    rig_save(t, "d/left", "12");
    rig_save(t, "d/left", "1234");
    rig_move(t, "d/left", "left");
    assert_text(usage(t, "d"), "a-deleted-copy 0+0; big 10000+0; copy 0+0; edited 3+5; gone 0+7; "
                               "left 0+2; link 0+0; total 10003+14");
    assert_text(usage(t, "d/a-deleted-copy"), "total 0+10000");
    mem_env_pass_time(t->env, VV_NS_PER_HOUR);
    rig_retain(t, "all:0");
    assert_text(usage(t, ""), "d 10003+0; left 4+0; total 10007+0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_diff_tells_content_from_attributes_and_renames),
        FS_TEST(test_diff_compares_bytes_however_they_are_stored),
        FS_TEST(test_diff_reads_in_proportion_to_what_changed),
        FS_TEST(test_log_says_what_happened_under_the_path_of_the_time),
        FS_TEST(test_log_keeps_a_save_that_thinning_joins_to_a_move),
        FS_TEST(test_log_is_linear_in_renames_links_and_xattrs),
        FS_TEST(test_recent_log_costs_the_less_of_the_tree_and_the_changes),
        FS_TEST(test_diff_of_a_run_does_not_read_later_changes),
        FS_TEST(test_usage_counts_each_piece_once),
    };
    return RUN_TESTS(tests);
}
