#include "tests/table/deltas/delta_rig.h"

#include <stdio.h>

#include "table/inspect_packs.h"
#include "table/replicate.h"

static void attach(struct delta_rig *t) {
    t->docs.db = t->store->db;
    t->docs.table = t->store->table;
}

int delta_rig_setup(void **state) {
    struct delta_rig *const t = test_alloc(sizeof *t);
    (void)store_rig_setup(state);
    t->store = *state;
    t->docs.rng = rng_for_test(1);
    t->replica = mem_env_new(2);
    attach(t);
    *state = t;
    return 0;
}

int delta_rig_teardown(void **state) {
    struct delta_rig *const t = *state;
    (void)store_rig_teardown(&(void *){t->store});
    documents_free(&t->docs);
    mem_env_free(t->replica);
    free(t);
    return 0;
}

void delta_rig_open(struct delta_rig *t) {
    store_rig_open(t->store);
    attach(t);
}

void delta_rig_reopen(struct delta_rig *t) {
    store_rig_close(t->store);
    delta_rig_open(t);
}

void delta_rig_cut_power(struct delta_rig *t, enum mem_loss loss) {
    struct store_rig *const s = t->store;
    mem_env_halt(s->env);
    varve_batch_free(s->batch);
    (void)varve_close(s->db, &test_error);
    mem_env_reboot(s->env, loss);
    delta_rig_open(t);
}

void delta_rig_snapshot(struct delta_rig *t, size_t version) {
    char name[32];
    (void)snprintf(name, sizeof name, "v%zu", version);
    assert_ok(varve_snapshot_create(t->docs.db, name, t->docs.versions.at[version].time, NULL,
                                    &test_error));
}

void delta_rig_gc(struct delta_rig *t) {
    mem_env_pass_time(t->store->env, 2 * VV_NS_PER_MINUTE);
    (void)store_rig_gc(t->store);
}

int delta_rig_replicate(struct delta_rig *t) {
    const int status = copy_store(t->docs.db, t->replica, &(struct replica_options){0},
                                  &(struct copy_result){0}, &test_error);
    if (status == 0) t->replicated = t->docs.versions.len;
    return status;
}

static struct pack_record record_of(struct varve *db, const struct varve_blob *blob) {
    struct pack_record record = {0};
    assert_true(assert_ok(inspect_blob(db, blob, &record, &test_error)) == 1);
    return record;
}

struct pack_record delta_rig_record(struct delta_rig *t, size_t version, uint32_t chunk) {
    const struct varve_blob blob = version_blob(&t->docs, version, chunk);
    return record_of(t->docs.db, &blob);
}

size_t delta_rig_check(struct delta_rig *t) {
    assert_store_is_clean(t->docs.db);
    return documents_check(&t->docs, t->docs.db, t->docs.versions.len);
}

size_t delta_rig_check_replica(struct delta_rig *t) {
    struct varve *db = NULL;
    const struct varve_options options = {.read_only = true, .secret = t->store->options.secret};
    assert_ok(embedded_open(t->replica, &options, EMBEDDED_INLINE, &db, &test_error));
    assert_store_is_clean(db);
    const size_t kept = documents_check(&t->docs, db, t->replicated);
    assert_ok(varve_close(db, &test_error));
    return kept;
}

void assert_present_is_whole(struct delta_rig *t) {
    struct varve_scan *scan = NULL;
    assert_ok(varve_scan_open(t->docs.table, &(struct varve_query){0}, &scan, &test_error));
    for (struct varve_cell cell; assert_ok(varve_scan_next(scan, &cell, &test_error)) > 0;)
        assert_int_equal(record_of(t->docs.db, &cell.blob).level, 0);
    varve_scan_close(scan);
}

void assert_secret_is_gone(struct env *env, uint64_t row) {
    const char *const file = mem_env_search(env, document_secret(row, (uint8_t[SECRET_BYTES]){0}));
    if (file) test_fail("%s still has erased bytes", file);
}
