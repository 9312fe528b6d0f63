/* The master makes deltas, while the servers have the packs' old forms in their caches. */
#include "tests/table/deltas/documents.h"
#include "tests/tools/cli.h"

enum {
    BODY_BYTES = 16 * DOCUMENT_CHUNK_BYTES,
    VERSIONS = 9,
};

static struct documents docs; /* The fixture's state is the cluster. */

static int teardown(void **state) {
    (void)varve_close(docs.db, &test_error);
    documents_free(&docs);
    docs = (struct documents){0};
    return cli_teardown(state);
}

static uint64_t collect(void) {
    struct varve_status status;
    assert_ok(varve_gc(docs.db, NULL, &test_error));
    assert_ok(varve_status(docs.db, &status, &test_error));
    return status.blob_bytes;
}

static void keep(const char *name, size_t version) {
    assert_ok(
        varve_snapshot_create(docs.db, name, docs.versions.at[version].time, NULL, &test_error));
}

static size_t check(struct varve *db) {
    return documents_check(&docs, db, docs.versions.len);
}

static void test_deltas_outlast_a_restore_a_purge_thinning_and_a_copy(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_use_cluster(rig);
    cli_ok(VARVE("table", "create", rig->store.text, "t", "f"));
    docs.rng = rng_for_test(1);
    assert_ok(varve_open(rig->store.text, NULL, &docs.db, &test_error));
    assert_ok(varve_table_find(docs.db, "t", &docs.table, &test_error));
    document_fill(&docs, 0, BODY_BYTES);
    for (size_t i = 1; i <= VERSIONS; i++) {
        document_edit(&docs, 0);
        document_save(&docs, 0, SAVE_BY_RENAME);
        assert_int_equal(check(docs.db), i);
        if (i % 3 == 0) assert_in_range(collect(), BODY_BYTES, 2 * BODY_BYTES);
    }
    assert_int_equal(check(docs.db), VERSIONS);

    document_restore(&docs, 1);
    assert_in_range(collect(), BODY_BYTES, 2 * BODY_BYTES);
    assert_ok(document_erase(&docs, docs.versions.at[4].row));
    assert_int_equal(check(docs.db), VERSIONS);

    keep("early", 2);
    keep("late", 7);
    keep("last", VERSIONS);
    assert_ok(varve_retention_set(docs.db, NULL, &(struct varve_policy){0}, &test_error));
    assert_in_range(collect(), BODY_BYTES, 2 * BODY_BYTES);
    const size_t kept = check(docs.db);
    assert_in_range(kept, 3, VERSIONS);
    cli_ok(VARVE("fsck", rig->store.text));

    const struct path copy = path_join(rig->folder.text, "copy");
    struct varve *replica = NULL;
    cli_ok(VARVE("copy", rig->store.text, copy.text));
    assert_ok(varve_open(copy.text, NULL, &replica, &test_error));
    assert_in_range(check(replica), 3, kept);
    assert_ok(varve_close(replica, &test_error));
}

static void test_mount_reads_its_old_versions_after_the_master_has_shrunk_them(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_use_cluster(rig);
    mount_rig_mount(rig, NULL);
    docs.rng = rng_for_test(1);
    document_fill(&docs, 0, VV_MIB);
    const struct path file = path_join(rig->mount.text, "file");
    const struct path first = path_join(rig->folder.text, "first");
    file_write(first.text, buf_slice(&docs.bodies[0]));
    file_write(file.text, buf_slice(&docs.bodies[0]));
    cli_ok(VARVE("snapshot", "create", rig->mount.text, "first"));
    for (int i = 0; i < 4; i++) {
        document_edit(&docs, 0);
        file_write(file.text, buf_slice(&docs.bodies[0]));
    }
    assert_ok(varve_open(rig->store.text, NULL, &docs.db, &test_error));
    assert_in_range(collect(), VV_MIB, VV_MIB + VV_MIB / 8);
    const struct path old = path_join(rig->mount.text, ".snapshots/first/file");
    cli_ok(ARGV("cmp", first.text, old.text));
    cli_ok(ARGV("cp", old.text, file.text));
    assert_in_range(collect(), VV_MIB, VV_MIB + VV_MIB / 8);
    cli_ok(ARGV("cmp", first.text, file.text));
    mount_rig_unmount(rig);
    cli_ok(VARVE("fsck", rig->store.text));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_deltas_outlast_a_restore_a_purge_thinning_and_a_copy,
                                        mount_rig_setup, teardown),
        cmocka_unit_test_setup_teardown(
            test_mount_reads_its_old_versions_after_the_master_has_shrunk_them, mount_rig_setup,
            teardown),
    };
    return RUN_TESTS(tests);
}
