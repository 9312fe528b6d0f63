/* Clones of tables: what is refused, what making one costs, and what it keeps and frees. The model
 * test and the crash sweeps compare their cells. */
#include <pthread.h>
#include <stdio.h>

#include "region/clone_compaction.h"
#include "region/maintenance.h"
#include "region/retention/erase.h"
#include "region/set_state.h"
#include "tests/table/clone_maintenance/clone_rig.h"

static struct varve_table *clone_of(struct varve_table *parent, const char *name, int64_t as_of) {
    struct varve_table *clone = NULL;
    assert_ok(varve_table_clone(parent, name, as_of, &clone, &test_error));
    return clone;
}

static int try_clone(struct varve_table *parent, const char *name, int64_t as_of) {
    return varve_table_clone(parent, name, as_of, &(struct varve_table *){NULL}, &test_error);
}

static void use_table(struct store_rig *t, const char *name) {
    assert_ok(varve_table_find(t->db, name, &t->table, &test_error));
}

static const char *numbered(const char *prefix, uint32_t number) {
    static _Thread_local char text[32];
    (void)snprintf(text, sizeof text, "%s%06u", prefix, number);
    return text;
}

static void put_rows(struct store_rig *t, const char *prefix, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        const struct varve_column column = column_in(numbered(prefix, i));
        varve_put(t->batch, t->table, &column, VARVE_AUTO_VERSION, slice_of_string("value"));
    }
    store_rig_commit(t);
}

static void delete_rows(struct store_rig *t, const char *prefix, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        const struct varve_column column = column_in(numbered(prefix, i));
        if (i % 2)
            varve_delete_row(t->batch, t->table, column.row);
        else
            varve_delete_column(t->batch, t->table, &column);
    }
    store_rig_commit(t);
}

/* Where a file has this text. */
static uint8_t *find_stored(struct env *env, const char *text) {
    uint8_t *found = NULL;
    for (size_t i = 0; !found && mem_env_name(env, i); i++) {
        const struct buf *const file = mem_env_content(env, mem_env_name(env, i));
        if (file->len > 0) found = memmem(file->ptr, file->len, text, strlen(text));
    }
    VV_ASSERT(found);
    return found;
}

struct measure {
    const char *table;
    uint64_t live_bytes;
};

static int add_live_bytes(void *context, const struct varve_region *region) {
    struct measure *const m = context;
    if (strcmp(region->table, m->table) == 0) m->live_bytes += region->live_bytes;
    return 0;
}

static uint64_t compacted_live_bytes(struct store_rig *t) {
    struct measure m = {varve_table_schema(t->table)->name, 0};
    assert_ok(varve_compact(t->table, &test_error));
    assert_ok(varve_region_list(t->db, add_live_bytes, &m, &test_error));
    return m.live_bytes;
}

static void test_clone_is_refused_with_the_cause_and_leaves_the_format_alone(void **state) {
    struct store_rig *const t = *state;
    const struct varve_schema forgetful = {"f", &(struct varve_family){.name = "f"}, 1, true};
    const int64_t before = varve_now(t->db);
    struct varve_table *other = NULL;
    assert_ok(varve_table_create(t->db, &forgetful, &other, &test_error));
    const uint32_t format = store_rig_status(t).format;

    assert_fails(try_clone(t->table, "f", VARVE_PRESENT), -EEXIST);
    assert_fails(try_clone(t->table, "a b", VARVE_PRESENT), -EINVAL);
    assert_fails(try_clone(t->table, NULL, VARVE_PRESENT), -EINVAL);
    assert_fails(try_clone(t->table, "varve.c", VARVE_PRESENT), -EPERM);
    assert_fails(try_clone(t->table, "c", varve_now(t->db) + VV_NS_PER_S), -ERANGE);
    assert_fails(try_clone(t->table, "c", -1), -ERANGE);
    assert_fails(try_clone(other, "c", before), -ENOENT);
    assert_refused(try_clone(other, "c", VARVE_PRESENT), "no history");
    assert_ok(varve_table_find(t->db, "varve.catalog", &other, &test_error));
    assert_fails(try_clone(other, "c", VARVE_PRESENT), -EPERM);

    const int64_t first = store_rig_put(t, "r", "1");
    store_rig_put(t, "r", "2");
    store_rig_retain(t, "all:0");
    store_rig_gc(t);
    assert_fails(try_clone(t->table, "c", first), -ERANGE);
    assert_int_equal(store_rig_status(t).format, format);
    assert_false(varve_table_origin(t->table, NULL, NULL));
}

struct flag_watch {
    struct region_set *set;
    bool was_unknown;
};

static void look_at_flag(void *context) {
    struct flag_watch *const w = context;
    const struct features features = set_get_features(w->set);
    w->was_unknown = !features_have(&features, FEATURE_CLONES);
}

/* Or another thread could make its clone meanwhile, and a crash leave that without the flag. */
static void test_feature_flag_counts_only_once_it_is_durable(void **state) {
    struct store_rig *const t = *state;
    struct flag_watch watch = {t->table->set, false};
    mem_env_once_durable(t->env, "store", look_at_flag, &watch);
    clone_of(t->table, "c", VARVE_PRESENT);
    assert_true(watch.was_unknown);
}

static void test_clone_reads_through_the_most_ancestors_and_no_more(void **state) {
    struct store_rig *const t = *state;
    for (uint32_t i = 0; i < VARVE_MAX_CLONE_DEPTH; i++) {
        store_rig_put(t, numbered("r", i), "v");
        struct varve_table *const parent = t->table;
        struct varve_table *told = NULL;
        t->table = clone_of(parent, numbered("c", i), VARVE_PRESENT);
        assert_true(varve_table_origin(t->table, &told, NULL));
        assert_ptr_equal(told, parent);
    }
    assert_fails(try_clone(t->table, "deeper", VARVE_PRESENT), -EMLINK);
    store_rig_reopen(t);
    use_table(t, numbered("c", VARVE_MAX_CLONE_DEPTH - 1));
    assert_int_equal(count_cells(t->table, &(struct varve_query){0}), VARVE_MAX_CLONE_DEPTH);
}

static void test_making_a_clone_takes_one_sync_and_one_small_record(void **state) {
    struct store_rig *const t = *state;
    put_rows(t, "r", 2000);
    assert_ok(varve_flush(t->db, &test_error));
    clone_of(t->table, "first", VARVE_PRESENT);
    for (uint32_t i = 0; i < 200; i++) {
        const uint64_t syncs = mem_env_sync_count(t->env);
        const uint64_t calls = mem_env_call_count(t->env);
        const uint64_t bytes = mem_env_stored_bytes(t->env);
        clone_of(t->table, numbered("c", i), VARVE_PRESENT);
        assert_int_equal(mem_env_sync_count(t->env), syncs + 1);
        assert_in_range(mem_env_call_count(t->env), calls, calls + 3);
        assert_in_range(mem_env_stored_bytes(t->env), bytes, bytes + 256);
    }
    store_rig_cut_power(t);
    store_rig_open(t);
    assert_store_is_clean(t->db);
    use_table(t, numbered("c", 199));
    assert_row_holds(t, numbered("r", 7), VARVE_PRESENT, "value");
}

static void test_clone_keeps_its_fork_time_until_it_and_its_past_are_gone(void **state) {
    struct store_rig *const t = *state;
    const int64_t forked = store_rig_put(t, "r", "old");
    store_rig_put(t, "r", "new");
    struct varve_table *const clone = clone_of(t->table, "c", forked);
    assert_refused(varve_retention_set(t->db, clone, &(struct varve_policy){0}, &test_error),
                   "policy of table 't'");
    assert_ok(varve_table_drop(t->table, &test_error));
    store_rig_retain(t, "all:0");
    store_rig_reopen(t);
    store_rig_gc(t);
    use_table(t, "c");
    assert_row_holds(t, "r", VARVE_PRESENT, "old");

    int64_t named = 0;
    assert_ok(varve_snapshot_create(t->db, "s", VARVE_PRESENT, &named, &test_error));
    assert_ok(varve_table_drop(t->table, &test_error));
    store_rig_gc(t);
    assert_row_holds(t, "r", named, "old");
    assert_ok(varve_snapshot_delete(t->db, "s", &test_error));
    store_rig_gc(t);
    assert_true(varve_readable_after(t->db, NULL, forked) > forked);
}

static void test_clone_takes_over_the_policy_and_the_lock_of_a_dropped_root(void **state) {
    struct store_rig *const t = *state;
    struct varve_table *const clone = clone_of(t->table, "c", VARVE_PRESENT);
    assert_ok(varve_table_drop(t->table, &test_error));
    const struct varve_policy wanted = {.all_ns = VV_NS_PER_DAY};
    struct varve_policy policy;
    assert_ok(varve_retention_set_with_lock(t->db, clone, &wanted, VV_NS_PER_HOUR, &test_error));
    assert_true(varve_retention_get(t->db, clone, &policy));
    assert_int_equal(policy.all_ns, wanted.all_ns);
    mem_env_pass_time(t->env, 2 * VV_NS_PER_HOUR);
    assert_ok(varve_snapshot_create(t->db, "s", VARVE_PRESENT, NULL, &test_error));
    assert_fails(varve_snapshot_delete(t->db, "s", &test_error), -EPERM);
}

static void test_clone_keeps_no_time_for_a_table_with_its_own_policy(void **state) {
    struct store_rig *const t = *state;
    const struct varve_schema schema = {"u", &(struct varve_family){.name = "f"}, 1, false};
    struct varve_table *other = NULL;
    assert_ok(varve_table_create(t->db, &schema, &other, &test_error));
    assert_ok(varve_retention_set(t->db, other, &(struct varve_policy){0}, &test_error));
    const int64_t forked = store_rig_put(t, "r", "old");
    clone_of(t->table, "c", forked);
    store_rig_gc(t);
    assert_true(varve_readable_after(t->db, other, forked) > forked);
}

static void test_compaction_drops_a_clones_tombstones_that_hide_nothing_inherited(void **state) {
    struct store_rig *const t = *state;
    put_rows(t, "inherited", 100);
    t->table = clone_of(t->table, "c", VARVE_PRESENT);
    put_rows(t, "own", 1000);
    assert_ok(varve_flush(t->db, &test_error));
    delete_rows(t, "own", 1000);
    assert_int_equal(compacted_live_bytes(t), 0);
    assert_int_equal(count_cells(t->table, &(struct varve_query){0}), 100);
}

/* Without threads, a commit runs maintenance until none is due. */
static void test_tombstones_over_inherited_cells_stay_and_start_no_compaction(void **state) {
    struct store_rig *const t = *state;
    put_rows(t, "r", 1000);
    t->table = clone_of(t->table, "c", VARVE_PRESENT);
    delete_rows(t, "r", 1000);
    assert_true(compacted_live_bytes(t) > 0);
    store_rig_put(t, "x", "1");
    const uint64_t syncs = mem_env_sync_count(t->env);
    for (int i = 0; i < 60; i++)
        assert_int_equal(count_cells(t->table, &(struct varve_query){0}), 1);
    store_rig_put(t, "x", "2");
    assert_int_equal(mem_env_sync_count(t->env), syncs);
}

static void test_clone_of_a_damaged_parent_is_compacted_and_keeps_its_tombstones(void **state) {
    struct store_rig *const t = *state;
    t->options.compress_level = VARVE_NO_COMPRESSION;
    store_rig_reopen(t);
    store_rig_put(t, "r", "inherited");
    t->table = clone_of(t->table, "c", VARVE_PRESENT);
    delete_row(t, "r");
    assert_ok(varve_flush(t->db, &test_error));
    uint8_t *const byte = find_stored(t->env, "inherited");
    *byte ^= 1;
    assert_ok(varve_compact(t->table, &test_error));
    const struct varve_column column = column_in("r");
    struct varve_cell *cell = NULL;
    assert_fails(varve_get(t->table, &column, VARVE_PRESENT, &cell, &test_error), -EBADMSG);
    *byte ^= 1;
    assert_row_holds(t, "r", VARVE_PRESENT, NULL);
}

static void test_busy_inherited_column_does_not_grow_under_a_ttl_or_version_deletes(void **state) {
    struct store_rig *const t = *state;
    const struct varve_family family = {.name = "f", .versions = 2, .ttl_ns = VV_NS_PER_DAY};
    const struct varve_column column = column_in("r");
    assert_ok(varve_table_alter(t->table, &family, 1, &test_error));
    varve_put(t->batch, t->table, &column, 0, slice_of_string("inherited"));
    store_rig_commit(t);
    t->table = clone_of(t->table, "c", VARVE_PRESENT);
    for (int64_t version = 1; version <= 2000; version++) {
        varve_put(t->batch, t->table, &column, version, slice_of_string("own"));
        varve_delete_version(t->batch, t->table, &column, version - 1);
        store_rig_commit(t);
    }
    assert_in_range(compacted_live_bytes(t), 1, 500);
    varve_delete_version(t->batch, t->table, &column, 2000);
    store_rig_commit(t);
    assert_row_holds(t, "r", VARVE_PRESENT, NULL);
}

/* Of three tombstones the first stays live, the second is in history, and the third is gone. */
static void test_tombstone_in_history_does_not_cut_an_older_one_short(void **state) {
    struct store_rig *const t = *state;
    jump_ahead(t, VV_NS_PER_DAY);
    store_rig_put(t, "r", "inherited");
    t->table = clone_of(t->table, "c", VARVE_PRESENT);
    delete_row(t, "r");
    assert_ok(varve_flush(t->db, &test_error));
    delete_row(t, "r");
    delete_row(t, "r");
    assert_ok(varve_compact(t->table, &test_error));
    rewind_store_by(t, VV_NS_PER_DAY);
    use_table(t, "c");
    assert_row_holds(t, "r", VARVE_PRESENT, NULL);
}

static void test_erasure_in_the_parent_reaches_what_a_clone_has_inherited(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(t, "r", "a secret");
    store_rig_put(t, "s", "kept");
    const struct varve_erasure place = {t->table, column_in("r"), true};
    t->table = clone_of(clone_of(t->table, "c", VARVE_PRESENT), "d", VARVE_PRESENT);
    store_rig_put(t, "r", "its own");
    assert_ok(varve_erase(t->db, &place, 1, &test_error));
    assert_int_equal(count_cells(t->table, &(struct varve_query){.kind = VARVE_SCAN_HISTORY}), 2);
    assert_row_holds(t, "r", VARVE_PRESENT, "its own");
    assert_null(mem_env_search(t->env, slice_of_string("a secret")));
}

static bool has_tombstones(const void *context, const struct region *r, const struct run *run) {
    (void)context, (void)r;
    return sorted_file_summary(run->file)->tombstones > 0;
}

/* In a cluster another node rewrites the parent, one file at a time. Once the tombstone is gone,
 * the put that it hid would seem to outrank the clone's. */
static void test_compaction_trusts_no_ancestor_once_an_erasure_has_begun(void **state) {
    struct store_rig *const t = *state;
    struct varve_table *const parent = t->table;
    const struct varve_erasure place = {parent, column_in("r"), true};
    store_rig_put(t, "r", "deleted");
    assert_ok(varve_flush(t->db, &test_error));
    delete_row(t, "r");
    struct varve_table *const clone = clone_of(parent, "c", VARVE_PRESENT);
    varve_put(t->batch, clone, &place.column, 1, slice_of_string("own"));
    const int64_t through = store_rig_commit(t);
    assert_ok(varve_flush(t->db, &test_error));

    const struct iter_scope scope = scope_of_all(SLICE_EMPTY);
    struct iter *const cells = clone_compaction_iter(&(struct clone_compaction){
        clone, 0, clone->regions.at[0]->families[0].live.at, 1, &scope, through});
    struct region *const erased = set_hold_region(parent, SLICE_EMPTY);
    assert_ok(erase_begin(parent->set, &place, 1, &test_error));
    assert_ok(compact_runs_locked(parent, erased, has_tombstones, NULL, &test_error));
    region_release(erased);
    const struct position start = position_of_row(SLICE_EMPTY);
    const int status = cells->ops->seek(cells, &start, &test_error);
    iter_close(cells);
    assert_fails(status, -EREMOTE);
}

struct collector_thread {
    struct varve *db;
    _Atomic bool is_stopping;
    vv_error err;
    int status;
};

static void *collect_until_stopped(void *argument) {
    struct collector_thread *const c = argument;
    while (c->status == 0 && !c->is_stopping) c->status = varve_gc(c->db, NULL, &c->err);
    return NULL;
}

static void test_clone_that_races_with_thinning_is_whole_or_refused(void **state) {
    enum {
        CLONES = 60
    };
    struct store_rig *const t = *state;
    t->work = EMBEDDED_THREADS;
    store_rig_reopen(t);
    store_rig_retain(t, "all:0");
    struct collector_thread collector = {.db = t->db};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, collect_until_stopped, &collector), 0);
    struct varve_table *clones[CLONES] = {0};
    int failure = 0;
    for (uint32_t i = 0; i < CLONES && failure == 0; i++) {
        const int64_t time = store_rig_put(t, "r", numbered("v", i));
        store_rig_put(t, "r", "later");
        failure = varve_table_clone(t->table, numbered("c", i), time, &clones[i], &test_error);
        if (failure == -ERANGE) failure = 0;
    }
    collector.is_stopping = true;
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_ok(failure);
    assert_int_equal(collector.status, 0);
    store_rig_gc(t);
    for (uint32_t i = 0; i < CLONES; i++)
        if ((t->table = clones[i]) != NULL)
            assert_row_holds(t, "r", VARVE_PRESENT, numbered("v", i));
}

static void test_clones_that_flush_together_lose_nothing_when_one_fails(void **state) {
    enum {
        CLONES = 40
    };
    struct store_rig *const t = *state;
    t->work = EMBEDDED_THREADS;
    store_rig_reopen(t);
    struct varve_table *const parent = t->table;
    struct varve_table *clones[CLONES];
    for (uint32_t i = 0; i < CLONES; i++)
        clones[i] = clone_of(parent, numbered("c", i), VARVE_PRESENT);
    assert_ok(varve_flush(t->db, &test_error));
    for (uint32_t i = 0; i < CLONES; i++) {
        t->table = clones[i];
        store_rig_put(t, "r", numbered("v", i));
    }
    assert_ok(varve_sync(t->db, &test_error));
    mem_env_fail_call(t->env, 100, MEM_FAULT_POWER_CUT);
    assert_fails(varve_flush(t->db, &test_error), -EIO);
    store_rig_cut_power(t);
    store_rig_open(t);
    store_rig_reopen(t);
    assert_store_is_clean(t->db);
    for (uint32_t i = 0; i < CLONES; i++) {
        use_table(t, numbered("c", i));
        assert_row_holds(t, "r", VARVE_PRESENT, numbered("v", i));
    }
}

static void test_tables_are_found_by_name_and_time_among_namesakes(void **state) {
    struct store_rig *const t = *state;
    struct varve_table *clones[3];
    int64_t times[3];
    for (size_t i = 0; i < VV_COUNT(clones); i++) {
        clones[i] = clone_of(t->table, "c", VARVE_PRESENT);
        times[i] = varve_now(t->db);
        assert_ok(varve_table_drop(clones[i], &test_error));
    }
    struct varve_table *found = NULL;
    assert_fails(varve_table_find(t->db, "c", &found, &test_error), -ENOENT);
    for (size_t i = 0; i < VV_COUNT(clones); i++) {
        assert_ok(varve_table_find_at(t->db, "c", times[i], &found, &test_error));
        assert_ptr_equal(found, clones[i]);
    }
}

static void test_repair_keeps_what_follows_a_clones_damaged_record(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(t, "r", "inherited");
    struct varve_table *const parent = t->table;
    t->table = clone_of(parent, "damaged", VARVE_PRESENT);
    store_rig_put(t, "r", "orphaned");
    t->table = clone_of(parent, "sound", VARVE_PRESENT);
    store_rig_put(t, "s", "own");
    assert_ok(varve_sync(t->db, &test_error));
    store_rig_cut_power(t);

    memset(find_stored(t->env, "damaged"), 0, strlen("damaged"));
    repair_store(t, NULL);
    store_rig_open(t);
    assert_store_is_clean(t->db);
    use_table(t, "sound");
    assert_row_holds(t, "r", VARVE_PRESENT, "inherited");
    assert_row_holds(t, "s", VARVE_PRESENT, "own");
    use_table(t, "lost.5");
    assert_row_holds(t, "r", VARVE_PRESENT, "orphaned");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_clone_is_refused_with_the_cause_and_leaves_the_format_alone),
        STORE_TEST(test_feature_flag_counts_only_once_it_is_durable),
        STORE_TEST(test_clone_reads_through_the_most_ancestors_and_no_more),
        STORE_TEST(test_making_a_clone_takes_one_sync_and_one_small_record),
        STORE_TEST(test_clone_keeps_its_fork_time_until_it_and_its_past_are_gone),
        STORE_TEST(test_clone_takes_over_the_policy_and_the_lock_of_a_dropped_root),
        STORE_TEST(test_clone_keeps_no_time_for_a_table_with_its_own_policy),
        STORE_TEST(test_compaction_drops_a_clones_tombstones_that_hide_nothing_inherited),
        STORE_TEST(test_tombstones_over_inherited_cells_stay_and_start_no_compaction),
        STORE_TEST(test_clone_of_a_damaged_parent_is_compacted_and_keeps_its_tombstones),
        STORE_TEST(test_busy_inherited_column_does_not_grow_under_a_ttl_or_version_deletes),
        STORE_TEST(test_tombstone_in_history_does_not_cut_an_older_one_short),
        STORE_TEST(test_erasure_in_the_parent_reaches_what_a_clone_has_inherited),
        STORE_TEST(test_compaction_trusts_no_ancestor_once_an_erasure_has_begun),
        STORE_TEST(test_clone_that_races_with_thinning_is_whole_or_refused),
        STORE_TEST(test_clones_that_flush_together_lose_nothing_when_one_fails),
        STORE_TEST(test_tables_are_found_by_name_and_time_among_namesakes),
        STORE_TEST(test_repair_keeps_what_follows_a_clones_damaged_record),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
