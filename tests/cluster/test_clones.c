/* Clones whose ancestors' regions are on other servers. */
#include <signal.h>

#include "cluster/client/node_calls.h"
#include "cluster/metastore/cluster_handle.h"
#include "cluster/metastore/metastore.h"
#include "cluster/storage/env_rados.h"
#include "cluster/storage/parts.h"
#include "region/catalog/retention_rules.h"
#include "region/catalog/root.h"
#include "tests/tools/history/branch_scripts.h"

enum {
    ROWS = 6, /* "a" to "f", each in a region of its own at first. */
    BLOB_BYTES = 20000,
};

static struct varve *db; /* The fixture's state is the cluster. */

static int teardown(void **state) {
    (void)varve_close(db, &test_error);
    db = NULL;
    return cli_teardown(state);
}

static vv_slice row_at(size_t i) {
    return slice_of(&"abcdef"[i], 1);
}

static struct varve_column column_at(size_t i) {
    return (struct varve_column){.row = row_at(i)};
}

/* Gives each row one of the characters. A letter becomes a blob that is full of it. */
static void fill(struct varve_table *table, const char *values) {
    static char blob[BLOB_BYTES];
    struct varve_batch *batch = NULL;
    assert_ok(varve_batch_new(db, &batch, &test_error));
    for (size_t i = 0; i < ROWS; i++) {
        const struct varve_column column = column_at(i);
        memset(blob, values[i], sizeof blob);
        if (values[i] >= 'A')
            varve_put_blob(batch, table, &column, 1, slice_of(blob, sizeof blob));
        else
            varve_put(batch, table, &column, 1, slice_of(blob, 1));
    }
    assert_ok(varve_batch_commit(batch, NULL, &test_error));
    varve_batch_free(batch);
}

static char character_of(const struct varve_cell *cell) {
    char last = 0;
    if (!cell->is_blob) return (char)cell->value.ptr[0];
    assert_ok(varve_blob_read(db, &cell->blob, BLOB_BYTES - 1, 1, &last, &test_error));
    return last;
}

/* As `fill` takes them, with '-' for a missing row. */
static struct path scanned(struct varve_table *table, struct varve_query query) {
    struct path values = {"------"};
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    assert_ok(varve_scan_open(table, &query, &scan, &test_error));
    while (assert_ok(varve_scan_next(scan, &cell, &test_error)) > 0)
        values.text[cell.column.row.ptr[0] - 'a'] = character_of(&cell);
    varve_scan_close(scan);
    return values;
}

static void assert_rows(struct varve_table *table, const char *wanted) {
    assert_string_equal(scanned(table, (struct varve_query){0}).text, wanted);
    assert_string_equal(scanned(table, (struct varve_query){.reverse = true}).text, wanted);
}

static struct varve_table *start_with_table(struct mount_rig *rig, const char *values) {
    static const struct varve_family family = {.name = "f"};
    vv_slice splits[ROWS - 1];
    for (size_t i = 1; i < ROWS; i++) splits[i - 1] = row_at(i);
    struct varve_table *table = NULL;
    mount_rig_use_cluster(rig);
    assert_ok(varve_open(rig->store.text, NULL, &db, &test_error));
    assert_ok(varve_table_create_split(db, &(struct varve_schema){"t", &family, 1, false}, splits,
                                       VV_COUNT(splits), &table, &test_error));
    fill(table, values);
    return table;
}

static struct varve_table *clone_of(struct varve_table *table, const char *name, int64_t as_of) {
    struct varve_table *clone = NULL;
    assert_ok(varve_table_clone(table, name, as_of, &clone, &test_error));
    return clone;
}

static void test_clone_reads_and_updates_what_other_servers_have(void **state) {
    struct varve_table *const table = start_with_table(*state, "000000");
    const int64_t first = varve_now(db);
    fill(table, "111111");
    struct varve_table *const clone = clone_of(table, "clone", VARVE_PRESENT);
    fill(table, "555555");
    assert_rows(clone, "111111");
    assert_string_equal(scanned(clone, (struct varve_query){.as_of = first}).text, "000000");

    struct varve_batch *batch = NULL;
    assert_ok(varve_split(clone, row_at(3), &test_error));
    assert_ok(varve_batch_new(db, &batch, &test_error));
    for (size_t i = 0; i < ROWS; i++) {
        const struct varve_column column = column_at(i);
        assert_ok(varve_increment(clone, &column, (int64_t)i, NULL, &test_error));
        varve_require_value(batch, table, &column, &(struct varve_filter){VARVE_ANY, {0}});
    }
    varve_delete_row(batch, clone, row_at(0));
    assert_ok(varve_batch_commit(batch, NULL, &test_error));
    varve_batch_free(batch);
    assert_rows(clone, "-23456");
    assert_rows(table, "555555");

    /* Two of these share a server, which has loaded older manifests for the first. */
    for (char digits[] = "000000"; digits[0] <= '0' + CLUSTER_SERVERS;
         memset(digits, digits[0] + 1, ROWS)) {
        fill(table, digits);
        assert_rows(clone_of(table, digits, VARVE_PRESENT), digits);
    }
    assert_rows(clone_of(table, "past", first), "000000");
    struct varve_table *const deep = clone_of(clone, "deep", VARVE_PRESENT);
    struct varve_table *parent = NULL;
    assert_rows(deep, "-23456");
    assert_true(varve_table_origin(deep, &parent, NULL));
    assert_ptr_equal(parent, clone);
    assert_false(varve_table_origin(table, &parent, NULL));
    assert_int_equal(varve_table_clone(table, "varve.x", VARVE_PRESENT, &parent, &test_error),
                     -EPERM);
}

static int remove_file(void *writer, const char *name, vv_slice value, vv_error *err) {
    (void)value;
    (void)parts_remove(writer, name, err); /* The master may have been first. */
    return 0;
}

/* What the master would do within seconds. Compacted tables share no file. */
static void empty_trash(const struct mount_rig *rig) {
    struct cluster_handle *cluster = NULL;
    assert_ok(cluster_handle_open(rig->store.text, NULL, &cluster, &test_error));
    assert_ok(metastore_list(cluster->pool, METASTORE_TRASH, remove_file,
                             &(struct writer_id){.pool = cluster->pool}, &test_error));
    cluster_handle_close(cluster);
}

static void test_clone_follows_its_parents_compactions_splits_and_merges(void **state) {
    struct varve_table *const table = start_with_table(*state, "111111");
    struct varve_table *const clone = clone_of(table, "clone", VARVE_PRESENT);
    /* These make its server load the manifests, but read no file. */
    for (size_t i = 0; i < ROWS; i++) {
        const char row[] = {(char)row_at(i).ptr[0], 'x', 0};
        const struct varve_column missing = {.row = slice_of_string(row)};
        assert_int_equal(
            varve_get(clone, &missing, VARVE_PRESENT, &(struct varve_cell *){NULL}, &test_error),
            0);
    }
    fill(table, "222222");
    assert_ok(varve_compact(table, &test_error));
    empty_trash(*state);
    assert_rows(clone, "111111");

    struct varve_table *const unread = clone_of(table, "unread", VARVE_PRESENT);
    for (size_t i = 1; i < ROWS; i += 2) assert_ok(varve_merge(table, row_at(i), &test_error));
    assert_ok(varve_split(table, slice_of_string("ax"), &test_error));
    assert_rows(unread, "222222");
    assert_rows(clone, "111111");
}

static void test_clone_outlasts_its_parent_retention_and_a_failover(void **state) {
    struct mount_rig *const rig = *state;
    struct varve_table *const table = start_with_table(rig, "AB1CD2");
    struct varve_table *const clone = clone_of(table, "clone", VARVE_PRESENT);
    struct varve_table *const deep = clone_of(clone, "deep", VARVE_PRESENT);
    fill(table, "EFGHIJ");
    fill(clone, "KL3MN4");
    assert_rows(deep, "AB1CD2");
    const struct varve_erasure place = {table, column_at(2), true};
    assert_ok(varve_erase(db, &place, 1, &test_error));
    assert_rows(deep, "AB-CD2");

    assert_ok(varve_table_drop(table, &test_error));
    assert_ok(varve_retention_set(db, NULL, &(struct varve_policy){0}, &test_error));
    assert_ok(varve_gc(db, NULL, &test_error));
    assert_ok(varve_set(deep, &(struct varve_column){.row = row_at(2)}, slice_of_string("7"),
                        &test_error));
    for (unsigned i = 0; i < CLUSTER_SERVERS - 1; i++)
        (void)cluster_rig_end(&rig->cluster, i, SIGKILL);
    assert_rows(deep, "AB7CD2");
    assert_rows(clone, "KL3MN4");
    cli_ok(VARVE("fsck", rig->store.text));

    struct varve_status status;
    assert_ok(varve_table_drop(deep, &test_error));
    assert_ok(varve_table_drop(clone, &test_error));
    assert_ok(varve_gc(db, NULL, &test_error));
    assert_ok(varve_status(db, &status, &test_error));
    assert_int_equal(status.blob_bytes, 0);
}

static bool has_flag_for_clones(const struct mount_rig *rig) {
    struct cluster_handle *cluster = NULL;
    struct env *env = NULL;
    struct root root = {0};
    assert_ok(cluster_handle_open(rig->store.text, NULL, &cluster, &test_error));
    assert_ok(env_rados_snapshot(cluster->pool, false, &env, &test_error));
    assert_ok(root_load(env, &root, &test_error));
    env->ops->destroy(env);
    cluster_handle_close(cluster);
    return features_have(&root.features, FEATURE_CLONES);
}

static void test_refused_clone_leaves_the_format_alone(void **state) {
    struct mount_rig *const rig = *state;
    struct varve_table *table = start_with_table(rig, "111111");
    assert_fails(varve_table_clone(table, "t", VARVE_PRESENT, &table, &test_error), -EEXIST);
    assert_fails(varve_table_clone(table, "c", 1, &table, &test_error), -ERANGE);
    assert_false(has_flag_for_clones(rig));
    (void)clone_of(table, "c", VARVE_PRESENT);
    assert_true(has_flag_for_clones(rig));
}

static int forget_kept_times(void *context, struct rules *rules, int64_t now, vv_error *err) {
    (void)context, (void)now, (void)err;
    rules->list.at[RULE_OF_STORE].readable.kept.len = 0;
    return 1;
}

/* An update of a replica that is cut short leaves such rules. */
static void test_clone_outlasts_rules_that_lack_its_fork_time(void **state) {
    struct mount_rig *const rig = *state;
    struct varve_table *table = start_with_table(rig, "111111");
    int64_t forked = 0;
    assert_true(varve_table_origin(clone_of(table, "clone", VARVE_PRESENT), NULL, &forked));
    fill(table, "222222");
    assert_ok(varve_retention_set(db, NULL, &(struct varve_policy){0}, &test_error));
    assert_ok(varve_gc(db, NULL, &test_error));
    assert_ok(system_edit_tree_rules(db, forget_kept_times, NULL, &test_error));
    assert_ok(varve_close(db, &test_error));
    db = NULL;
    assert_true(cluster_rig_stop(&rig->cluster));

    cluster_rig_start(&rig->cluster);
    assert_ok(varve_open(rig->store.text, NULL, &db, &test_error));
    assert_ok(varve_gc(db, NULL, &test_error));
    assert_ok(varve_table_find(db, "clone", &table, &test_error));
    assert_rows(table, "111111");
    assert_string_equal(scanned(table, (struct varve_query){.as_of = forked}).text, "111111");
}

static enum {
    LOSE_NOTHING,
    LOSE_CALL,
    LOSE_ANSWER,
} next_loss;

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker chooses these names. */
__typeof__(client_ask_master) __real_client_ask_master, __wrap_client_ask_master;

int __wrap_client_ask_master(struct client *c, Wire__Call *call, enum call_mode mode,
                             Wire__Answer **answer, vv_error *err) {
    if (next_loss == LOSE_NOTHING) return __real_client_ask_master(c, call, mode, answer, err);
    if (next_loss == LOSE_ANSWER) assert_ok(__real_client_ask_master(c, call, mode, NULL, err));
    next_loss = LOSE_NOTHING;
    return vv_fail(err, -ECONNABORTED, "lost");
}

static void test_writer_learns_the_outcome_when_the_masters_answer_is_lost(void **state) {
    static const struct varve_family family = {.name = "f"};
    struct mount_rig *const rig = *state;
    struct varve_table *table = NULL;
    struct varve_table *clone = NULL;
    mount_rig_use_cluster(rig);
    assert_ok(
        varve_open(rig->store.text, &(struct varve_options){.exclusive = true}, &db, &test_error));
    assert_ok(system_tables_ensure(db, &(struct varve_schema){"varve.t", &family, 1, false}, &table,
                                   &test_error));
    next_loss = LOSE_CALL;
    assert_fails(system_tables_clone(table, "varve.u", VARVE_PRESENT, &clone, &test_error),
                 -ECONNABORTED);
    next_loss = LOSE_ANSWER;
    assert_ok(system_tables_clone(table, "varve.u", VARVE_PRESENT, &clone, &test_error));
    assert_rows(clone, "------");
    next_loss = LOSE_CALL;
    assert_fails(system_tables_destroy(clone, &test_error), -ECONNABORTED);
    next_loss = LOSE_ANSWER;
    assert_ok(system_tables_destroy(clone, &test_error));
    assert_null(varve_table_schema_at(clone, VARVE_PRESENT));
}

static const char *output_of(const char *script) {
    return cli_ok(SCRIPT(script))->out;
}

static void test_branches_follow_the_mount_that_writes_and_go_to_servers_without_it(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_use_cluster(rig);
    assert_sys(setenv("STORE", rig->store.text, true));
    mount_rig_mount(rig, NULL);
    output_of("head -c 1M /dev/urandom >big");
    output_of(IN_MOUNT
              "echo old >f; echo kept >g; branch a; echo main >f; echo a >>$B/a/f;"
              "branch b --from a; echo b >>$B/b/f; branch gone; cp ../big $B/gone; sync $B/b/f");
    mount_rig_unmount(rig);

    mount_rig_mount(rig, "ro");
    assert_string_equal(output_of(IN_MOUNT "cat $B/{a,b}/f $B/b/g; cmp ../big $B/gone/big"),
                        "old\na\nold\na\nb\nkept\n");
    mount_rig_unmount(rig);

    mount_rig_mount(rig, NULL);
    output_of("mkdir follower; varve mount $STORE follower -o ro");
    assert_string_equal(output_of(IN_MOUNT "exec 3<../follower/.varve/branches/gone/big;"
                                           "quiet varve branch delete . gone --yes;"
                                           "quiet varve gc .; echo 2 >>$B/b/f;"
                                           "status tail -c 1 <&3; said 'Stale file handle'"),
                        "1\n");
    assert_string_equal(
        output_of("ls follower/.varve/branches; varve inspect regions $STORE >regions;"
                  "grep -c branch.gone regions || :; varve unmount follower"),
        "a\nb\n0\n");
    struct varve_status status;
    assert_ok(varve_open(rig->store.text, NULL, &db, &test_error));
    assert_ok(varve_status(db, &status, &test_error));
    assert_in_range(status.blob_bytes, 0, VV_MIB / 2);
    assert_string_equal(
        output_of(IN_MOUNT "quiet varve branch merge . b; cat $B/a/f; echo 3 >$B/b/g"),
        "old\na\nb\n2\n");
    mount_rig_unmount(rig);
    assert_string_equal(
        output_of("varve branch diff $STORE b; varve branch merge $STORE b >out 2>&1;"
                  "varve branch delete $STORE b; varve branch diff $STORE a"),
        "M\tg\nM\tf\nM\tg\n");
    cli_ok(VARVE("fsck", rig->store.text));
}

static void test_cluster_takes_a_copy_that_has_living_and_deleted_branches(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_mount(rig, NULL);
    output_of(IN_MOUNT "echo old >f; branch gone; branch a; echo a >>$B/a/f;"
                       "quiet varve branch delete . gone; quiet varve gc .");
    mount_rig_unmount(rig);
    cluster_rig_name(&rig->cluster, rig->folder.text);
    cli_ok(VARVE("copy", rig->store.text, rig->cluster.store.text, "--pool", CLUSTER_POOL));
    rig->store = rig->cluster.store;
    cluster_rig_start(&rig->cluster);
    mount_rig_mount(rig, NULL);
    assert_string_equal(output_of(IN_MOUNT "branch b --from a; ls $B; cat $B/b/f"),
                        "a\nb\nold\na\n");
    mount_rig_unmount(rig);
}

#define CLONE_TEST(test) cmocka_unit_test_setup_teardown(test, cli_setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        CLONE_TEST(test_clone_reads_and_updates_what_other_servers_have),
        CLONE_TEST(test_clone_follows_its_parents_compactions_splits_and_merges),
        CLONE_TEST(test_clone_outlasts_its_parent_retention_and_a_failover),
        CLONE_TEST(test_refused_clone_leaves_the_format_alone),
        CLONE_TEST(test_clone_outlasts_rules_that_lack_its_fork_time),
        CLONE_TEST(test_writer_learns_the_outcome_when_the_masters_answer_is_lost),
        CLONE_TEST(test_branches_follow_the_mount_that_writes_and_go_to_servers_without_it),
        CLONE_TEST(test_cluster_takes_a_copy_that_has_living_and_deleted_branches),
    };
    return RUN_TESTS(tests);
}
