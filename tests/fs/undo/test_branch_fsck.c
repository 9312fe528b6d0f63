/* Checks and repairs of a store with branches. */
#include <stdio.h>

#include "table/embedded.h"
#include "table/system_tables.h"
#include "tests/fs/fsck/fsck_rig.h"
#include "tests/fs/undo/branch_rig.h"
#include "tests/support/numbered.h"
#include "tests/support/rng.h"

static uint64_t cells_read;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __real_varve_scan_next(struct varve_scan *scan, struct varve_cell *cell, vv_error *err);
int __wrap_varve_scan_next(struct varve_scan *scan, struct varve_cell *cell, vv_error *err);

int __wrap_varve_scan_next(struct varve_scan *scan, struct varve_cell *cell, vv_error *err) {
    __atomic_fetch_add(&cells_read, 1, __ATOMIC_RELAXED);
    return __real_varve_scan_next(scan, cell, err);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static uint64_t cost_of_check(struct fs_rig *t) {
    const uint64_t before = __atomic_load_n(&cells_read, __ATOMIC_RELAXED);
    assert_open_is_clean(t);
    return __atomic_load_n(&cells_read, __ATOMIC_RELAXED) - before;
}

static void test_branch_costs_a_check_of_what_it_has_changed(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "dir");
    for (unsigned i = 0; i < 500; i++) rig_save(t, numbered("dir/", i).text, "text");
    const uint64_t alone = cost_of_check(t);
    for (unsigned i = 0; i < 20; i++) {
        struct fs_rig b = rig_fork(t, numbered("b", i).text, VARVE_PRESENT);
        rig_save(&b, numbered("dir/", i).text, "changed");
        rig_save(&b, "new", "added");
    }
    assert_in_range(cost_of_check(t), alone, 2 * alone);
}

/* ---- Inconsistencies ---- */

static void delete_column(struct fs_rig *tree, struct varve_column column) {
    struct varve_batch *batch = NULL;
    assert_ok(system_tables_batch_new(tree->db, &batch, &test_error));
    varve_delete_column(batch, rows_of(tree)->table, &column);
    assert_ok(varve_batch_commit(batch, NULL, &test_error));
    varve_batch_free(batch);
}

static void delete_entry(struct fs_rig *tree, const char *path) {
    struct rows_key row;
    delete_column(tree, rows_entry_column(rows_of(tree), &row, rig_name(tree, path)));
}

static void find_and_repair(struct fs_rig *t, enum fsck_kind kind, const char *path) {
    struct told told = {0};
    rig_close(t);
    assert_closed_is(t->env, &told, FSCK_DAMAGED);
    if (!told_find(&told, kind, path) || !strstr(told_text(&told), "in the branch b: "))
        test_fail("no %s for %s in:%s", fsck_kind_name(kind), path, told_text(&told));
    assert_repairs(t->env, &told);
    told_free(&told);
    fs_rig_reopen(t);
}

static void test_fault_in_a_branch_is_named_and_mended_there_and_in_its_branch(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "dir");
    rig_save(t, "dir/f", "text");
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    delete_entry(&b, "dir/f");
    rig_fork(&b, "c", VARVE_PRESENT);
    find_and_repair(t, FSCK_LINK, "/" IN_BRANCH("b", "dir/f"));
    b = rig_tree(t, "c");
    assert_string_equal(rig_read(&b, "dir/f"), "text");
}

static void test_fault_that_only_the_parents_past_has_is_one_of_the_present(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "f", "text");
    delete_entry(t, "f");
    rig_fork(t, "b", VARVE_PRESENT);
    struct varve_batch *batch = NULL;
    const struct fs_attr file = {.id = FS_FIRST_ID, .mode = S_IFREG};
    assert_ok(system_tables_batch_new(t->db, &batch, &test_error));
    rows_put_name(rows_of(t), batch, IN_ROOT("f"), &file);
    assert_ok(varve_batch_commit(batch, NULL, &test_error));
    varve_batch_free(batch);
    const int64_t wrong = varve_last_commit(t->db) - 1;
    find_and_repair(t, FSCK_LINK, "/" IN_BRANCH("b", "f"));
    struct fs_rig b = rig_tree(t, "b");
    assert_string_equal(rig_read(&b, "f"), "text");

    /* No check looks at that past any more, but a new branch makes it a present again. */
    assert_ok(fs_branch_delete(t->fs, "b", &test_error));
    rig_fork(t, "b", wrong);
    find_and_repair(t, FSCK_LINK, "/" IN_BRANCH("b", "f"));
}

static void test_lost_and_found_of_a_branch_takes_ids_that_no_tree_gets_again(void **state) {
    struct fs_rig *const t = *state;
    struct fs_rig b = rig_fork(t, "b", VARVE_PRESENT);
    rig_save(&b, "f", "text");
    struct rows_key row;
    delete_column(&b, (struct varve_column){rows_id_key(&row, rig_id(&b, "f")), FAMILY_META,
                                            slice_of_string(ROWS_ATTR)});
    find_and_repair(t, FSCK_ATTRIBUTES, "/" IN_BRANCH("b", "f"));
    b = rig_tree(t, "b");
    assert_int_equal(rig_id(t, "lost+found"), 0);
    rig_save(t, "new", "");
    assert_in_range(rig_id(&b, "lost+found"), FS_FIRST_ID + 1, rig_id(t, "new") - 1);
}

/* ---- Damage ---- */

enum {
    TREES = 3,
    FILES = 12,
    FILE_BYTES = 3000, /* So that the content is in the cells. */
};

static const char *const tree_names[TREES] = {NULL, "b", "c"};

static vv_slice version_of(unsigned tree, unsigned file) {
    /* The main tree has rewritten all files, b a third of them, and c, its branch, another. */
    const unsigned writer = tree == 0 ? 9 : file % 3 <= tree ? file % 3 : 0;
    return rig_noise((uint64_t)(100 * writer + file) << 32, FILE_BYTES);
}

static void make_trees(struct fs_rig *t) {
    for (unsigned f = 0; f < FILES; f++)
        rig_save_bytes(t, numbered("f", f).text, rig_noise((uint64_t)f << 32, FILE_BYTES));
    struct fs_rig tree = *t;
    for (unsigned i = 1; i < TREES; i++) {
        tree = rig_fork(&tree, tree_names[i], VARVE_PRESENT);
        for (unsigned f = i; f < FILES; f += 3)
            rig_save_bytes(&tree, numbered("f", f).text, version_of(i, f));
        assert_ok(varve_flush(t->db, &test_error));
    }
    for (unsigned f = 0; f < FILES; f++) rig_save_bytes(t, numbered("f", f).text, version_of(0, f));
    assert_ok(varve_gc(t->db, NULL, &test_error));
    rig_close(t);
}

/* Returns a bit for each file of each tree that can be read, and so has the right bytes. */
static uint64_t read_all(struct env *env) {
    struct fs_rig t = {.env = env};
    uint64_t readable = 0;
    if (embedded_open(env, &(struct varve_options){.read_only = true}, EMBEDDED_INLINE, &t.db,
                      &test_error) == 0)
        (void)fs_open(t.db, &t.fs, &test_error);
    for (unsigned i = 0; t.fs && i < TREES; i++) {
        struct fs_rig tree = rig_tree(&t, tree_names[i]);
        for (unsigned f = 0; f < FILES; f++) {
            uint8_t got[FILE_BYTES + 1];
            const uint64_t id = rig_id(&tree, numbered("f", f).text);
            const ssize_t len = id ? fs_read(tree.fs, fs_live(id), 0, sizeof got, got) : -EIO;
            if (len == -EIO) continue;
            assert_int_equal(len, FILE_BYTES);
            assert_slice_equal(slice_of(got, FILE_BYTES), version_of(i, f));
            readable |= UINT64_C(1) << (i * FILES + f);
        }
    }
    rig_close(&t);
    return readable;
}

static void test_damage_to_any_file_gives_no_wrong_bytes_and_repair_fails_no_read(void **state) {
    struct fs_rig *const t = *state;
    struct rng rng = rng_for_test(1);
    struct told told = {0};
    const uint64_t of_main_tree = (UINT64_C(1) << FILES) - 1;
    const uint64_t all = (UINT64_C(1) << TREES * FILES) - 1;
    size_t of_branches_only = 0;
    make_trees(t);
    assert_int_equal(read_all(t->env), all);
    for (size_t i = 0; mem_env_name(t->env, i); i++) {
        struct env *const env = mem_env_clone(t->env);
        const char *const name = mem_env_name(t->env, i);
        struct buf *const bytes = mem_env_content(env, name);
        if (bytes->len > 0) bytes->ptr[rng_below(&rng, bytes->len)] ^= 1;
        const uint64_t before = read_all(env);
        const int outcome = fsck_run_offline(env, SLICE_EMPTY, told_anew(&told), &test_error);
        if (before != all) assert_outcome(&told, outcome, FSCK_DAMAGED);
        of_branches_only += before != all && (before & of_main_tree) == of_main_tree &&
                            told_find(&told, FSCK_LOST_CELLS, "/" IN_BRANCH("c", "f0"));
        if (outcome != FSCK_CLEAN) assert_repairs(env, &told);
        if (before & ~read_all(env)) test_fail("%s: a read fails now:%s", name, told_text(&told));
        mem_env_free(env);
    }
    assert_true(of_branches_only > 0);
    told_free(&told);
}

int main(void) {
    test_silence_log();
    const struct CMUnitTest tests[] = {
        FS_TEST(test_branch_costs_a_check_of_what_it_has_changed),
        FS_TEST(test_fault_in_a_branch_is_named_and_mended_there_and_in_its_branch),
        FS_TEST(test_fault_that_only_the_parents_past_has_is_one_of_the_present),
        FS_TEST(test_lost_and_found_of_a_branch_takes_ids_that_no_tree_gets_again),
        FS_TEST(test_damage_to_any_file_gives_no_wrong_bytes_and_repair_fails_no_read),
    };
    return RUN_TESTS(tests);
}
