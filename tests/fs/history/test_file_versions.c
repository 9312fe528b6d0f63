/* Paths, versions and names. */
#include <stdio.h>

#include "fs/history/held_names.h"
#include "tests/fs/history/history_rig.h"

/* The content of each version, oldest first, with a * if it was not saved. */
static struct buf versions(struct fs_rig *t, const char *path) {
    version_list all = rig_versions(t, path, SIZE_MAX);
    version_list singly = rig_versions(t, path, 1);
    assert_int_equal(singly.len, all.len);
    struct buf text = {0};
    for (size_t i = all.len; i-- > 0;) {
        const struct fs_ref file = all.at[i].file;
        assert_int_equal(singly.at[i].file.as_of, file.as_of);
        struct fs_attr attr;
        assert_int_equal(file_version_find(rows_of(t), path, file.as_of, &attr, &test_error), 1);
        assert_int_equal(attr.id, file.id);
        char content[FS_MAX_TARGET + 1] = "";
        assert_ok(S_ISLNK(attr.mode) ? fs_readlink(t->fs, file, content)
                                     : (int)fs_read(t->fs, file, 0, FS_MAX_TARGET, content));
        text_add(&text, "%s%s", content, all.at[i].is_unsaved ? "*" : "");
    }
    VEC_FREE(&all);
    VEC_FREE(&singly);
    return text;
}

static void test_versions_are_one_a_save_however_an_editor_saves(void **state) {
    struct fs_rig *t = *state;
    rig_save(t, "f", "first");
    rig_save(t, "f", "in place");
    rig_chmod(t, "f", 0600);
    rig_save(t, "tmp", "draft");
    rig_save(t, "tmp", "renamed over");
    rig_move(t, "tmp", "f");
    rig_move(t, "f", "f~");
    rig_save(t, "f", "after a backup");
    rig_remove(t, "f~");
    rig_remove(t, "f");
    struct fs_attr attr;
    assert_ok(
        fs_create(t->fs, IN_ROOT("f"), &(struct fs_new){.mode = S_IFLNK, .target = "link"}, &attr));
    assert_text(versions(t, "f"), "first; in place; renamed over; after a backup; link");
    assert_text(versions(t, "never"), "");
}

static void test_versions_follow_the_path_through_renames_of_ancestors(void **state) {
    struct fs_rig *t = *state;
    rig_mkdir(t, "a");
    rig_save(t, "a/f", "1");
    rig_move(t, "a", "b");
    rig_save(t, "b/f", "2");
    rig_mkdir(t, "a");
    rig_save(t, "a/f", "3");
    rig_remove(t, "a");
    rig_move(t, "b", "a");
    assert_text(versions(t, "a/f"), "1; 3; 2");
    assert_text(versions(t, "b/f"), "1; 2");
}

static void test_versions_include_writes_that_were_never_saved(void **state) {
    struct fs_rig *t = *state;
    const uint64_t log = fs_rig_create(t, IN_ROOT("log"), "one");
    (void)fs_rig_create(t, IN_ROOT("empty"), "");
    rig_save(t, "same size", "old");
    assert_ok(fs_write(t->fs, rig_id(t, "same size"), 0, slice_of_string("new")));
    (void)fs_rig_moment(t);
    assert_text(versions(t, "log"), "one*");
    assert_ok(fs_sync(t->fs, log));
    assert_ok(fs_write(t->fs, log, 3, slice_of_string(" two")));
    (void)fs_rig_moment(t);
    fs_rig_kill(t);
    rig_remove(t, "log");
    rig_save(t, "log", "afresh");
    assert_text(versions(t, "log"), "one; one two*; afresh");
    assert_text(versions(t, "empty"), "*");
    assert_text(versions(t, "same size"), "old; new*");
}

static void test_versions_after_thinning_are_those_that_kept_times_show(void **state) {
    struct fs_rig *t = *state;
    rig_save(t, "f", "lost");
    rig_save(t, "f", "named");
    assert_ok(varve_snapshot_create(t->db, "s", VARVE_PRESENT, NULL, &test_error));
    rig_save(t, "f", "lost too");
    const int64_t removed = fs_rig_moment(t);
    rig_save(t, "f", "last");
    mem_env_pass_time(t->env, VV_NS_PER_HOUR);
    rig_retain(t, "all:0");
    assert_text(versions(t, "f"), "named; last");
    struct fs_attr attr;
    assert_int_equal(file_version_find(rows_of(t), "f", removed, &attr, &test_error), 0);
}

static void test_versions_of_a_long_log_are_all_listed_in_parts(void **state) {
    struct fs_rig *t = *state;
    const size_t count = test_setting("VARVE_STEPS", 3000);
    rig_save(t, "log", "x");
    for (size_t i = 1; i < count; i++) rig_patch(t, "log", i, slice_of_string("x"));
    version_list all = rig_versions(t, "log", 50);
    assert_int_equal(all.len, count);
    for (size_t i = 0; i < all.len; i++)
        assert_int_equal(fs_rig_attr(t, all.at[i].file).size, count - i);

    fs_rig_reopen(t);
    const uint64_t calls = mem_env_call_count(t->env);
    struct fs_attr attr;
    const int64_t time = all.at[count / 2].file.as_of;
    assert_int_equal(file_version_find(rows_of(t), "log", time, &attr, &test_error), 1);
    assert_in_range(mem_env_call_count(t->env) - calls, 1, 40);
    VEC_FREE(&all);
}

static int add_binding(void *context, const struct path_binding *binding) {
    text_add(context, "%s%s", binding->path, binding->period.until == VARVE_FOREVER ? "" : " gone");
    return 0;
}

static void test_walk_finds_what_was_below_the_path_only_while_it_was(void **state) {
    struct fs_rig *t = *state;
    rig_mkdir(t, "d");
    rig_mkdir(t, "d/sub");
    rig_save(t, "d/sub/secret", "s");
    rig_remove(t, "d/sub/secret");
    rig_move(t, "d", "elsewhere");
    rig_save(t, "elsewhere/later", "l");
    rig_save(t, "d", "now a file");
    struct buf text = {0};
    assert_ok(
        history_path_walk(rows_of(t), "d", VARVE_PRESENT, NULL, add_binding, &text, &test_error));
    assert_text(text, "d; d gone; d/sub gone; d/sub/secret gone");
    assert_int_equal(history_path_kinds(rows_of(t), "d", &test_error), PATH_DIRECTORY | PATH_FILE);
    assert_int_equal(history_path_kinds(rows_of(t), "d/later", &test_error), 0);

    struct fs_ref last;
    assert_int_equal(history_path_last(rows_of(t), "d/sub/secret", &last, &test_error), 1);
    assert_content(t, last, slice_of_string("s"));
    assert_int_equal(history_path_last(rows_of(t), "d/later", &last, &test_error), 0);
}

static void test_path_that_is_malformed_is_refused(void **state) {
    const struct rows *rows = rows_of(*state);
    static const char *const malformed[] = {"/", "/a", "a/", "a//b", ".", "a/../b"};
    for (size_t i = 0; i < VV_COUNT(malformed); i++)
        assert_fails_saying(history_path_kinds(rows, malformed[i], &test_error), -EINVAL,
                            "component");
    char long_name[FS_MAX_NAME + 2] = "";
    memset(long_name, 'n', FS_MAX_NAME + 1);
    assert_fails(history_path_kinds(rows, long_name, &test_error), -ENAMETOOLONG);
    assert_int_equal(history_path_kinds(rows, "...", &test_error), 0);
}

enum {
    NAMES = 900
};

struct census {
    unsigned kinds[NAMES];
    bool is_live[NAMES];
    size_t count;
    uint64_t cookie;
};

static int count_name(void *context, const struct held_name *name) {
    struct census *c = context;
    const size_t number = strtoul(name->name, NULL, 10);
    assert_true(number < NAMES && c->kinds[number] == 0 && name->cookie > c->cookie);
    c->kinds[number] = name->kinds;
    c->is_live[number] = name->is_live;
    c->cookie = name->cookie;
    return ++c->count % 400 == 0;
}

static void test_names_of_every_directory_at_a_path_are_listed_once(void **state) {
    struct fs_rig *t = *state;
    char path[32];
    rig_mkdir(t, "d");
    for (int i = 0; i < NAMES * 2 / 3; i++) {
        (void)snprintf(path, sizeof path, "d/%d", i);
        rig_save(t, path, "");
    }
    rig_remove(t, "d");
    rig_mkdir(t, "d");
    for (int i = NAMES / 3; i < NAMES; i++) {
        (void)snprintf(path, sizeof path, "d/%d", i);
        rig_mkdir(t, path);
    }
    struct census c = {0};
    while (assert_ok(history_list_names(rows_of(t), "d", c.cookie, count_name, &c, &test_error))) {
    }
    for (int i = 0; i < NAMES; i++) {
        assert_int_equal(c.is_live[i], i >= NAMES / 3);
        assert_int_equal(c.kinds[i], (i < NAMES * 2 / 3 ? PATH_FILE : 0) |
                                         (i >= NAMES / 3 ? PATH_DIRECTORY : 0));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_versions_are_one_a_save_however_an_editor_saves),
        FS_TEST(test_versions_follow_the_path_through_renames_of_ancestors),
        FS_TEST(test_versions_include_writes_that_were_never_saved),
        FS_TEST(test_versions_after_thinning_are_those_that_kept_times_show),
        FS_TEST(test_versions_of_a_long_log_are_all_listed_in_parts),
        FS_TEST(test_walk_finds_what_was_below_the_path_only_while_it_was),
        FS_TEST(test_path_that_is_malformed_is_refused),
        FS_TEST(test_names_of_every_directory_at_a_path_are_listed_once),
    };
    return RUN_TESTS(tests);
}
