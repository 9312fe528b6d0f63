/* Checks, repairs, rewinds and replicas keep each clone on its parent, as of its fork time. */
#include "region/maintenance.h"
#include "table/replicate.h"
#include "table/system_tables.h"
#include "tests/support/rng.h"
#include "tests/table/clone_maintenance/clone_rig.h"

#define A "varve.a"
#define B "varve.b"
#define YEAR_NS (365 * VV_NS_PER_DAY)

/* B reads through A, which is destroyed, and only the forks keep what it shows. */
static void make_family(struct store_rig *t) {
    store_rig_put_blob(on(t, MAIN), "inherited", 1, BLOB_BYTES);
    store_rig_put(t, "deleted", "main");
    clone_table(t, MAIN, "varve.gone", VARVE_PRESENT);
    clone_table(t, MAIN, A, VARVE_PRESENT);
    delete_row(on(t, MAIN), "inherited");
    delete_row(on(t, A), "deleted");
    clone_table(t, A, B, VARVE_PRESENT);
    store_rig_put(on(t, B), "own", "b");
    destroy_table(t, A);
    destroy_table(t, "varve.gone");
    forget_history(t);
}

static int refuse_made_up(void *context, struct varve_table *table) {
    (void)context;
    return strncmp(varve_table_schema(table)->name, "lost.", strlen("lost.")) == 0;
}

static void assert_family_is_whole(struct store_rig *t) {
    assert_store_is_clean(t->db);
    forget_history(t);
    (void)assert_row_holds_blob(on(t, B), "inherited", VARVE_PRESENT, 1);
    assert_row_holds(t, "deleted", VARVE_PRESENT, NULL);
    assert_row_holds(t, "own", VARVE_PRESENT, "b");
    assert_fails(varve_table_find(t->db, A, &t->table, &test_error), -ENOENT);
    assert_int_equal(varve_table_list(t->db, VARVE_PRESENT, refuse_made_up, NULL, &test_error), 0);
}

static void test_repair_needs_only_the_catalog_or_the_manifests(void **state) {
    struct store_rig *const t = *state;
    make_family(t);
    for (int loss = 0; loss < 3; loss++) {
        store_rig_close(t);
        if (loss == 0) remove_catalog(t->env);
        if (loss == 1) remove_files(t->env, ".region");
        if (loss == 2) remove_files(t->env, ".retention");
        if (loss > 0) remove_files(t->env, "store");
        assert_int_equal(repair_store(t, NULL), 0);
        store_rig_open(t);
        assert_family_is_whole(t);
    }
}

/* ---- Damage to an ancestor's past ---- */

#define NOISE "Qx7#Zk9!Wv3$Jm5%"

/* Leaves the store closed. */
static void damage(struct store_rig *t, vv_slice bytes) {
    store_rig_close(t);
    for (size_t i = 0; mem_env_name(t->env, i); i++) {
        const struct buf *const file = mem_env_content(t->env, mem_env_name(t->env, i));
        uint8_t *const found = memmem(file->ptr, file->len, bytes.ptr, bytes.len);
        if (found) *found ^= 1;
    }
}

struct present_losses {
    struct varve *db;
    char tables[64];
};

static int note_present_loss(void *context, const struct finding *finding, vv_error *err) {
    (void)err;
    struct present_losses *const p = context;
    if (finding->loss && finding->loss->until == VARVE_FOREVER)
        strncat(p->tables, varve_table_schema(fsck_table_of(p->db, finding->loss))->name,
                sizeof p->tables - strlen(p->tables) - 1);
    return 0;
}

static void assert_present_is_hit_in(struct store_rig *t, const char *tables) {
    struct present_losses found = {.db = t->db};
    assert_ok(fsck_check(t->db, &(struct reporter){note_present_loss, &found}, &test_error));
    assert_string_equal(found.tables, tables);
}

static void assert_read_fails(struct store_rig *t, const char *row, int64_t as_of) {
    const struct varve_column column = column_in(row);
    struct varve_cell *cell = NULL;
    assert_fails(varve_get(t->table, &column, as_of, &cell, &test_error), -EBADMSG);
}

static void test_damaged_history_is_a_loss_of_the_present_of_a_clone(void **state) {
    struct store_rig *const t = *state;
    clone_table(t, MAIN, "varve.before", VARVE_PRESENT);
    const int64_t lost = store_rig_put(on(t, MAIN), "row", NOISE);
    store_rig_put(t, "other", "sound");
    clone_table(t, MAIN, A, VARVE_PRESENT);
    const int64_t before_repair = store_rig_put(on(t, A), "own", "a");
    store_rig_put(on(t, MAIN), "row", "present");
    clone_table(t, MAIN, "varve.after", VARVE_PRESENT);
    damage(t, slice_of_string(NOISE));
    store_rig_open(t);
    assert_present_is_hit_in(t, A);
    assert_read_fails(on(t, A), "row", VARVE_PRESENT);

    store_rig_close(t);
    assert_int_equal(repair_store(t, NULL), 2);
    store_rig_open(t);
    assert_store_is_clean(t->db);
    const int64_t after_repair = store_rig_put(on(t, A), "own", "later");
    store_rig_put(t, "own", "last");
    assert_row_holds(t, "row", VARVE_PRESENT, NULL);
    assert_row_holds(t, "row", after_repair, NULL);
    assert_read_fails(t, "row", before_repair);
    assert_read_fails(t, "row", lost);
    assert_row_holds(t, "other", before_repair, "sound");
    assert_row_holds(on(t, "varve.after"), "row", VARVE_PRESENT, "present");

    /* A new clone would show an empty row as if that were the truth. */
    struct varve_table *refused = NULL;
    assert_fails_saying(system_tables_clone(on(t, MAIN)->table, B, lost, &refused, &test_error),
                        -EBADMSG, "lost");
    assert_fails_saying(
        system_tables_clone(on(t, A)->table, B, before_repair, &refused, &test_error), -EBADMSG,
        "lost");
    clone_table(t, A, B, after_repair);
    assert_row_holds(on(t, B), "own", VARVE_PRESENT, "later");
}

/* A dropped clone's past is read through its own handle, and a destroyed one's through its child.
 */
static void test_loss_is_recorded_for_the_past_of_a_clone_that_is_gone(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(on(t, "t"), "row", NOISE);
    clone_table(t, "t", "dropped", VARVE_PRESENT);
    const int64_t in_dropped = store_rig_put(on(t, "dropped"), "own", "a");
    assert_ok(varve_table_drop(t->table, &test_error));
    store_rig_put(on(t, "t"), "row", "present");

    store_rig_put(on(t, MAIN), "row", NOISE);
    clone_table(t, MAIN, A, VARVE_PRESENT);
    const int64_t in_destroyed = store_rig_put(on(t, A), "own", "a");
    store_rig_put(t, "own", "later");
    clone_table(t, A, B, VARVE_PRESENT);
    destroy_table(t, A);
    store_rig_put(on(t, MAIN), "row", "present");
    damage(t, slice_of_string(NOISE));
    assert_int_equal(repair_store(t, NULL), 3); /* Of the two roots, and of B. */

    struct varve_table *refused = NULL;
    store_rig_open(t);
    assert_store_is_clean(t->db);
    assert_read_fails(on(t, B), "row", in_destroyed);
    assert_row_holds(t, "own", in_destroyed, "a");
    assert_fails(system_tables_clone(t->table, A, in_destroyed, &refused, &test_error), -EBADMSG);
    assert_ok(varve_table_find_at(t->db, "dropped", in_dropped, &t->table, &test_error));
    assert_read_fails(t, "row", in_dropped);
    assert_fails(varve_table_clone(t->table, "c", in_dropped, &refused, &test_error), -EBADMSG);
}

static void test_lost_blob_is_reported_for_a_clone_and_comes_back_from_a_replica(void **state) {
    struct store_rig *const t = *state;
    struct env *const replica = mem_env_new(3);
    uint8_t start[32];
    make_family(t);
    assert_ok(varve_blob_read(
        t->db,
        (struct varve_blob[]){assert_row_holds_blob(on(t, B), "inherited", VARVE_PRESENT, 1)}, 0,
        sizeof start, start, &test_error));
    assert_ok(copy_store(t->db, replica, &(struct replica_options){0}, &(struct copy_result){0},
                         &test_error));
    damage(t, slice_of(start, sizeof start));
    store_rig_open(t);
    assert_present_is_hit_in(t, B);
    store_rig_close(t);
    assert_int_equal(repair_store(t, replica), 0);
    store_rig_open(t);
    assert_family_is_whole(t);
    mem_env_free(replica);
}

/* ---- Rewinding ---- */

static void test_rewind_moves_forks_and_keeps_tombstones(void **state) {
    struct store_rig *const t = *state;
    jump_ahead(t, YEAR_NS);
    make_family(t);
    rewind_store_by(t, YEAR_NS);
    int64_t forked = 0;
    assert_true(varve_table_origin(on(t, B)->table, NULL, &forked));
    assert_true(forked < t->env->ops->wall_ns(t->env) + VV_NS_PER_MINUTE);
    assert_family_is_whole(t);
}

static int64_t put_version(struct store_rig *t, const char *row, int64_t version,
                           const char *value) {
    const struct varve_column column = column_in(row);
    struct varve_cell *cell = NULL;
    mem_env_pass_time(t->env, VV_NS_PER_S);
    varve_put(t->batch, t->table, &column, version, slice_of_string(value));
    store_rig_commit(t);
    assert_true(assert_ok(varve_get(t->table, &column, VARVE_PRESENT, &cell, &test_error)) == 1);
    version = cell->version;
    varve_cell_free(cell);
    return version;
}

static void delete_version(struct store_rig *t, const char *row, int64_t version) {
    const struct varve_column column = column_in(row);
    varve_delete_version(t->batch, t->table, &column, version);
    store_rig_commit(t);
}

static void test_rewind_brings_back_no_version_that_a_clone_had_ended(void **state) {
    struct store_rig *const t = *state;
    const int64_t now = put_version(t, "unit", VARVE_AUTO_VERSION, "");
    put_version(t, "ahead", now + now / 100, "chosen");
    put_version(t, "pushed out", 1, "old");
    assert_ok(varve_split(t->table, slice_of_string("b"), &test_error));
    jump_ahead(t, YEAR_NS);
    const int64_t moves = put_version(t, "deleted", VARVE_AUTO_VERSION, "automatic");
    clone_table(t, "t", "copy", VARVE_PRESENT);
    delete_version(on(t, "copy"), "deleted", moves);
    put_version(t, "ahead", VARVE_AUTO_VERSION, "own");
    delete_version(t, "pushed out", put_version(t, "pushed out", VARVE_AUTO_VERSION, "own"));

    rewind_store_by(t, YEAR_NS);
    for (int round = 0; round < 2; round++) {
        assert_row_holds(on(t, "copy"), "deleted", VARVE_PRESENT, NULL);
        assert_row_holds(t, "ahead", VARVE_PRESENT, "own");
        assert_row_holds(t, "pushed out", VARVE_PRESENT, NULL);
        assert_row_holds(on(t, "t"), "deleted", VARVE_PRESENT, "automatic");
        forget_history(t);
    }
}

/* ---- Replicas ---- */

static int update(struct store_rig *t, struct env *replica) {
    return copy_store(t->db, replica, &(struct replica_options){0}, &(struct copy_result){0},
                      &test_error);
}

static struct store_rig open_copy_of(const struct store_rig *t, struct env *env) {
    struct store_rig copy = *t;
    copy.env = env;
    store_rig_open(&copy);
    return copy;
}

/* An update stores the rules before it commits, and those no longer keep the fork times. */
static void test_replica_keeps_a_clone_whole_until_an_update_has_removed_it(void **state) {
    struct store_rig *const t = *state;
    struct env *const replica = mem_env_new(3);
    store_rig_encrypt(t, 2);
    make_family(t);
    assert_ok(update(t, replica));
    assert_null(mem_env_search(replica, slice_of_string(B)));
    destroy_table(t, B);
    forget_history(t);
    bool was_cut = true;
    for (uint64_t call = 1; was_cut; call += 2) {
        struct env *const env = mem_env_clone(replica);
        mem_env_fail_call(env, call, MEM_FAULT_POWER_CUT);
        const int status = update(t, env);
        was_cut = mem_env_disarm(env);
        mem_env_reboot(env, MEM_LOSE_SOME);
        struct store_rig copy = open_copy_of(t, env);
        if (varve_table_find(copy.db, B, &copy.table, &test_error) == 0) {
            assert_true(status < 0);
            assert_family_is_whole(&copy);
        }
        assert_true(was_cut || mem_env_stored_bytes(env) < BLOB_BYTES / 2);
        store_rig_close(&copy);
        mem_env_free(env);
    }
    mem_env_free(replica);
}

static void destroy_and_compact_parent(void *clone) {
    struct varve_table *const t = clone;
    assert_ok(region_set_destroy(t, &test_error));
    assert_ok(compact_live_locked(t->parent, SLICE_EMPTY, 0, &test_error));
}

/* The update is as of its flush, and so still has the clone. */
static void test_replica_has_all_of_a_clone_that_is_destroyed_during_the_update(void **state) {
    struct store_rig *const t = *state;
    struct env *const replica = mem_env_new(3);
    clone_table(t, MAIN, A, VARVE_PRESENT);
    store_rig_put(on(t, A), "row", "inherited");
    clone_table(t, A, B, VARVE_PRESENT);
    destroy_table(t, A);
    store_rig_put(on(t, B), "own", "unflushed");
    mem_env_once_durable(t->env, "store", destroy_and_compact_parent, t->table);
    const struct replica_options options = {0};
    struct replica *r = NULL;
    assert_ok(replica_begin(t->table->set, replica, &options, &r, &test_error));
    assert_ok(replica_copy_files(r, &test_error));
    assert_ok(replica_commit(r, &(int64_t){0}, &test_error));
    replica_free(r);
    assert_null(varve_table_schema_at(t->table, VARVE_PRESENT));
    struct store_rig copy = open_copy_of(t, replica);
    assert_row_holds(on(&copy, B), "row", VARVE_PRESENT, "inherited");
    store_rig_close(&copy);
    mem_env_free(replica);
}

static void test_copy_of_a_crashed_store_has_the_clone_that_only_its_log_had(void **state) {
    struct store_rig *const t = *state;
    struct env *const replica = mem_env_new(3);
    store_rig_put(on(t, MAIN), "row", "inherited");
    clone_table(t, MAIN, A, VARVE_PRESENT);
    store_rig_put(on(t, MAIN), "row", "later");
    assert_ok(varve_sync(t->db, &test_error));
    store_rig_cut_power(t);
    const struct varve_options reading = {.read_only = true};
    assert_ok(embedded_open(t->env, &reading, EMBEDDED_INLINE, &t->db, &test_error));
    assert_ok(update(t, replica));
    struct store_rig copy = open_copy_of(t, replica);
    assert_row_holds(on(&copy, A), "row", VARVE_PRESENT, "inherited");
    assert_store_is_clean(copy.db);
    store_rig_close(&copy);
    mem_env_free(replica);
}

static void test_update_is_refused_after_a_replica_made_or_destroyed_a_clone(void **state) {
    struct store_rig *const t = *state;
    make_family(t);
    for (int destroys = 0; destroys <= 1; destroys++) {
        struct env *const replica = mem_env_new(3);
        assert_ok(update(t, replica));
        struct store_rig copy = open_copy_of(t, replica);
        if (destroys)
            destroy_table(&copy, B);
        else
            clone_table(&copy, B, A, VARVE_PRESENT);
        store_rig_close(&copy);
        assert_fails(update(t, replica), -EEXIST);
        mem_env_free(replica);
    }
}

int main(void) {
    test_silence_log();
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_repair_needs_only_the_catalog_or_the_manifests),
        STORE_TEST(test_damaged_history_is_a_loss_of_the_present_of_a_clone),
        STORE_TEST(test_loss_is_recorded_for_the_past_of_a_clone_that_is_gone),
        STORE_TEST(test_lost_blob_is_reported_for_a_clone_and_comes_back_from_a_replica),
        STORE_TEST(test_rewind_moves_forks_and_keeps_tombstones),
        STORE_TEST(test_rewind_brings_back_no_version_that_a_clone_had_ended),
        STORE_TEST(test_replica_keeps_a_clone_whole_until_an_update_has_removed_it),
        STORE_TEST(test_replica_has_all_of_a_clone_that_is_destroyed_during_the_update),
        STORE_TEST(test_copy_of_a_crashed_store_has_the_clone_that_only_its_log_had),
        STORE_TEST(test_update_is_refused_after_a_replica_made_or_destroyed_a_clone),
    };
    return RUN_TESTS(tests);
}
