/* A purge reaches every tree, and leaves no file half erased. */
#include "fs/undo/purge_past.h"
#include "tests/fs/fsck/fsck_rig.h"
#include "tests/fs/undo/branch_rig.h"

enum {
    SECRET_BYTES = 2 * FS_CHUNK_BYTES,
    PAGE_OF_BRANCH = 7, /* As a seed. */
};

static vv_slice noise(uint64_t seed, size_t len) {
    return rig_noise(seed << 32, len);
}

static bool is_stored(struct fs_rig *t, uint64_t seed) {
    return mem_env_search(t->env, noise(seed, 32)) != NULL;
}

static void assert_never_there(struct fs_rig *t, const char *path) {
    assert_int_equal(history_path_kinds(rows_of(t), path, &test_error), 0);
}

/* b has overwritten a page of dir/secret, and its branch c has a file of its own in dir. */
static void spread_secret(struct fs_rig *t) {
    rig_mkdir(t, "dir");
    rig_save_bytes(t, "dir/secret", noise(1, SECRET_BYTES));
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_patch(&b, "dir/secret", 0, noise(PAGE_OF_BRANCH, FS_PAGE_BYTES));
    struct fs_rig c = rig_fork(&b, "c", VARVE_PRESENT);
    rig_save_bytes(&c, "dir/own", noise(2, FS_CHUNK_BYTES));
    assert_ok(varve_flush(t->db, &test_error));
    assert_true(is_stored(t, 1) && is_stored(t, 2) && is_stored(t, PAGE_OF_BRANCH));
}

static void assert_secret_has_gone(struct fs_rig *t) {
    static const char *const names[] = {NULL, "b", "c"};
    assert_false(is_stored(t, 1) || is_stored(t, 2) || is_stored(t, PAGE_OF_BRANCH));
    for (size_t i = 0; i < VV_COUNT(names); i++) {
        struct fs_rig tree = rig_tree(t, names[i]);
        assert_paths(&tree, VARVE_PRESENT, "");
        assert_never_there(&tree, "dir");
    }
    assert_open_is_clean(t);
}

static void note_tree(void *context, const struct undo_notice *notice) {
    if (notice->kind == UNDO_NAME_CHANGED && strcmp(notice->name, "dir") == 0)
        text_add(context, "%s",
                 fs_branch_name(notice->tree) ? fs_branch_name(notice->tree) : "main");
}

static void test_path_goes_from_every_tree_whichever_is_asked(void **state) {
    struct fs_rig *const t = *state;
    spread_secret(t);
    struct fs_rig b = rig_tree(t, "b");
    rig_preview_purge(&b, "dir",
                      "-.varve/branches/b/dir; -.varve/branches/b/dir/secret; "
                      "-.varve/branches/c/dir; -.varve/branches/c/dir/own; "
                      "-.varve/branches/c/dir/secret; -dir; -dir/secret");
    struct buf told = {0};
    struct purge_result result;
    const struct purge_request request = {.path = "dir",
                                          .listener = {.notify = note_tree, .context = &told}};
    assert_ok(purge_run(b.fs, &request, &result, &test_error));
    assert_text(told, "main; b; c");
    assert_true(result.inodes == 3 && result.names == 3 && result.holders == 0);
    assert_secret_has_gone(t);
}

static void test_what_a_deleted_branch_wrote_goes_too(void **state) {
    struct fs_rig *const t = *state;
    spread_secret(t);
    assert_ok(fs_branch_delete(t->fs, "c", &test_error));
    assert_ok(fs_branch_delete(t->fs, "b", &test_error));
    rig_purge(t, "dir", "");
    assert_false(is_stored(t, 1) || is_stored(t, 2) || is_stored(t, PAGE_OF_BRANCH));
}

static uint64_t syncs_of_idle_purge(struct fs_rig *t) {
    const uint64_t before = mem_env_sync_count(t->env);
    rig_purge(t, "nothing", "");
    return mem_env_sync_count(t->env) - before;
}

static void test_later_purge_does_not_rewrite_the_branches_again(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "f", "secret");
    syncs_of_idle_purge(t);
    const uint64_t at_first = syncs_of_idle_purge(t);
    for (char name[] = "a"; *name < 'j'; ++*name) rig_fork(t, name, VARVE_PRESENT);
    rig_purge(t, "f", "");
    assert_in_range(syncs_of_idle_purge(t), 0, at_first);
}

/* The purged file's id lies between those of two that each branch has written. */
static uint64_t syncs_of_purge_beside(struct fs_rig *t, const char *initials) {
    rig_save(t, "secret", "text");
    rig_remove(t, "secret");
    for (const char *initial = initials; *initial; initial++) {
        struct fs_rig b = rig_fork(t, (char[]){*initial, '\0'}, VARVE_PRESENT);
        rig_patch(&b, "old", 0, slice_of_string("new"));
        rig_save(&b, "own", "text");
    }
    assert_ok(varve_gc(t->db, NULL, &test_error));
    const uint64_t before = mem_env_sync_count(t->env);
    rig_purge(t, "secret", NULL);
    return mem_env_sync_count(t->env) - before;
}

static void test_branches_without_its_cells_cost_a_purge_no_sync(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "old", "old");
    const uint64_t with_one = syncs_of_purge_beside(t, "a");
    assert_in_range(syncs_of_purge_beside(t, "bcdefghijklmnopq"), 0, with_one + 15);
}

static void test_interrupted_purge_harms_no_tree_and_can_be_run_again(void **state) {
    struct fs_rig *const t = *state;
    bool has_struck = true;
    for (uint64_t call = 1; has_struck; call += 1 + call / 8) {
        spread_secret(t);
        test_silence_log();
        mem_env_fail_call(t->env, call, MEM_FAULT_POWER_CUT);
        (void)purge_run(t->fs, &(struct purge_request){.path = "dir"}, &(struct purge_result){0},
                        &test_error);
        has_struck = mem_env_disarm(t->env);
        fs_rig_cut_power(t);
        assert_open_is_clean(t);
        rig_purge(t, "dir", "");
        assert_secret_has_gone(t);
        assert_ok(fs_branch_delete(t->fs, "c", &test_error));
        assert_ok(fs_branch_delete(t->fs, "b", &test_error));
    }
}

static void test_file_that_a_branch_has_under_another_name_stays_whole(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "dir");
    rig_save(t, "dir/renamed", "1");
    rig_save(t, "dir/linked", "2");
    rig_save(t, "dir/left", "3");
    rig_save(t, "dir/goes", "4");
    rig_save(t, "came", "5");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_move(t, "came", "dir/came");
    rig_move(&b, "dir/renamed", "renamed");
    rig_link(&b, "dir/linked", "linked");
    rig_move(&b, "dir/left", "left");
    const struct fs_ref left = {rig_id(&b, "left"), fs_rig_moment(t)};
    rig_remove(&b, "left");

    const struct purge_result result =
        rig_purge(t, "dir",
                  "file .varve/branches/b/came; file .varve/branches/b/linked; "
                  "file .varve/branches/b/renamed; old file .varve/branches/b/left; "
                  "old file came");
    assert_int_equal(result.inodes, 2);
    fs_rig_reopen(t);
    b = rig_tree(t, "b");
    assert_paths(t, VARVE_PRESENT, "");
    assert_paths(&b, VARVE_PRESENT, "came linked renamed");
    assert_string_equal(rig_read(&b, "renamed"), "1");
    assert_string_equal(rig_read(&b, "linked"), "2");
    assert_string_equal(rig_read(&b, "came"), "5");
    assert_content(&b, left, slice_of_string("3"));
    assert_open_is_clean(t);
}

static void test_entry_stays_where_a_branch_has_renamed_its_directory(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "old");
    rig_save(t, "old/f", "text");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_move(&b, "old", "new");
    rig_purge(t, "old/f", "file " IN_BRANCH("b", "new/f"));
    fs_rig_reopen(t);
    b = rig_tree(t, "b");
    assert_paths(t, VARVE_PRESENT, "old");
    assert_string_equal(rig_read(&b, "new/f"), "text");
    assert_open_is_clean(t);
}

static void test_copies_are_reported_in_each_tree_that_has_them(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "secret", "the password");
    rig_save(t, "inherited", "the password");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_save(&b, "own", "the password");
    rig_save(t, "inherited", "harmless");
    rig_purge(t, "secret",
              "copy .varve/branches/b/inherited; copy .varve/branches/b/own; old copy inherited");
}

static void test_branch_of_a_time_before_a_purge_lacks_what_was_purged(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "dir");
    rig_save(t, "dir/f", "secret");
    rig_save(t, "dir/twin", "stays");
    rig_link(t, "dir/twin", "twin");
    const int64_t time = fs_rig_moment(t);
    /* Another file takes the row of the name, so that the purged entry has to stay in it. */
    rig_move(t, "dir/f", "gone");
    rig_move(t, "dir/twin", "gone2");
    rig_save(t, "dir/f", "another");
    rig_purge(t, "gone", NULL);
    rig_purge(t, "dir/twin", NULL);
    struct fs_rig b = rig_fork(t, "b", time);
    assert_paths(&b, VARVE_PRESENT, "dir twin");
    assert_open_is_clean(t);
}

static void test_files_without_history_go_from_the_copies_that_branches_have(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir_without_history(t, "tmp");
    const int64_t time = fs_rig_moment(t);
    rig_save_bytes(t, "tmp/secret", noise(1, SECRET_BYTES));
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_fork(t, "without", time);
    rig_preview_purge(t, "tmp/secret", "-.varve/branches/b/tmp/secret; -tmp/secret");
    rig_purge(t, "tmp/secret", "");
    assert_paths(&b, VARVE_PRESENT, "tmp");
    assert_false(is_stored(t, 1));
    assert_open_is_clean(t);
}

static void test_history_only_frees_the_past_of_every_tree_and_the_present_of_none(void **state) {
    struct fs_rig *const t = *state;
    rig_save_bytes(t, "f", noise(1, FS_CHUNK_BYTES));
    rig_save_bytes(t, "f", noise(2, FS_CHUNK_BYTES));
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    struct fs_rig idle = rig_fork(t, "idle", VARVE_PRESENT);
    rig_save_bytes(t, "f", noise(3, FS_CHUNK_BYTES));
    rig_save_bytes(&b, "f", noise(4, FS_CHUNK_BYTES));
    rig_save_bytes(&b, "f", noise(5, FS_CHUNK_BYTES));
    struct purge_past_result result;
    assert_ok(
        purge_past_run(t->fs, &(struct purge_past_request){.path = "f"}, &result, &test_error));
    assert_int_equal(result.bytes, 2 * FS_CHUNK_BYTES);
    assert_int_equal(result.spared_bytes, FS_CHUNK_BYTES);
    assert_ok(varve_gc(t->db, NULL, &test_error));
    assert_false(is_stored(t, 1) || is_stored(t, 4));
    const struct fs_ref file = fs_live(rig_id(t, "f"));
    assert_content(&idle, file, noise(2, FS_CHUNK_BYTES));
    assert_content(t, file, noise(3, FS_CHUNK_BYTES));
    assert_content(&b, file, noise(5, FS_CHUNK_BYTES));
    assert_open_is_clean(t);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_path_goes_from_every_tree_whichever_is_asked),
        FS_TEST(test_what_a_deleted_branch_wrote_goes_too),
        FS_TEST(test_later_purge_does_not_rewrite_the_branches_again),
        FS_TEST(test_branches_without_its_cells_cost_a_purge_no_sync),
        FS_TEST(test_interrupted_purge_harms_no_tree_and_can_be_run_again),
        FS_TEST(test_file_that_a_branch_has_under_another_name_stays_whole),
        FS_TEST(test_entry_stays_where_a_branch_has_renamed_its_directory),
        FS_TEST(test_copies_are_reported_in_each_tree_that_has_them),
        FS_TEST(test_branch_of_a_time_before_a_purge_lacks_what_was_purged),
        FS_TEST(test_files_without_history_go_from_the_copies_that_branches_have),
        FS_TEST(test_history_only_frees_the_past_of_every_tree_and_the_present_of_none),
    };
    return RUN_TESTS(tests);
}
