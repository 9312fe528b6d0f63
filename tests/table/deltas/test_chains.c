/* What deltas save, what they cost, and what happens to them with their bases. */
#include <errno.h>
#include <pthread.h>

#include "base/thread.h"
#include "table/db.h"
#include "table/fsck.h"
#include "table/replicate.h"
#include "tests/table/deltas/delta_rig.h"

enum {
    CHUNKS = 8,
    BODY_BYTES = CHUNKS * DOCUMENT_CHUNK_BYTES,
    LAST_CHUNK = CHUNKS - 1, /* Every edit shifts it. */
};

static void save_versions(struct delta_rig *t, size_t count, enum save how) {
    for (size_t i = 0; i < count; i++) {
        if (t->docs.bodies[0].len == 0) document_fill(&t->docs, 0, BODY_BYTES);
        document_edit(&t->docs, 0);
        document_save(&t->docs, 0, how);
    }
}

static void save_in_packs_of_their_own(struct delta_rig *t, size_t count) {
    for (size_t i = 0; i < count; i++) {
        save_versions(t, 1, SAVE_BY_RENAME);
        delta_rig_reopen(t);
    }
}

/* And the last version. */
static void keep_only_snapshots(struct delta_rig *t) {
    delta_rig_snapshot(t, t->docs.versions.len - 1);
    store_rig_retain(t->store, "all:0");
}

static uint64_t blob_bytes(struct delta_rig *t) {
    return store_rig_status(t->store).blob_bytes;
}

static uint32_t level_of(struct delta_rig *t, size_t version) {
    return delta_rig_record(t, version, LAST_CHUNK).level;
}

static void test_shifted_versions_take_little_however_they_were_saved(void **state) {
    struct delta_rig *const t = *state;
    for (enum save how = SAVE_IN_PLACE; how <= SAVE_BY_UNLINK; how++) {
        const uint64_t before = how == SAVE_IN_PLACE ? BODY_BYTES : blob_bytes(t);
        save_versions(t, 8, how);
        delta_rig_gc(t);
        assert_in_range(blob_bytes(t) - before, 1, BODY_BYTES);
    }
    assert_int_equal(delta_rig_check(t), 24);
    assert_present_is_whole(t);
}

static void test_chains_are_bounded_also_when_they_grow_a_version_at_a_time(void **state) {
    struct delta_rig *const t = *state;
    size_t whole = 0;
    for (size_t i = 0; i < 2 * DELTA_MAX_LEVEL + 8; i++) {
        save_versions(t, 1, SAVE_BY_RENAME);
        delta_rig_gc(t);
    }
    for (size_t i = 0; i < t->docs.versions.len; i++) whole += level_of(t, i) == 0;
    assert_int_equal(whole, 3);
    assert_int_equal(delta_rig_check(t), t->docs.versions.len);
}

static void test_blob_without_a_base_is_read_only_once_even_across_opens(void **state) {
    struct delta_rig *const t = *state;
    for (int i = 0; i < 4; i++) {
        document_fill(&t->docs, 0, (size_t)16 * BODY_BYTES);
        document_save(&t->docs, 0, SAVE_IN_PLACE);
    }
    delta_rig_gc(t);
    delta_rig_reopen(t);
    const uint64_t before = mem_env_bytes_read(t->store->env);
    delta_rig_gc(t);
    assert_in_range(mem_env_bytes_read(t->store->env) - before, 1, blob_bytes(t) / 4);
}

/* As the collector's thread does, but without its waits. */
static void run_background_round(struct delta_rig *t) {
    struct gc *const gc = &t->docs.db->collector.gc;
    gc->last_collection.work_ns = gc->last_collection.rest_ns = 0;
    assert_int_equal(assert_ok(gc_run_if_due(gc, 0, &test_error)), 1);
}

static void test_background_waits_for_the_next_version_and_needs_no_later_commit(void **state) {
    struct delta_rig *const t = *state;
    save_versions(t, 4, SAVE_BY_UNLINK);
    run_background_round(t);
    assert_int_equal(level_of(t, 0), 0);
    mem_env_pass_time(t->store->env, 2 * VV_NS_PER_MINUTE);
    run_background_round(t);
    assert_in_range(blob_bytes(t), BODY_BYTES, 3 * BODY_BYTES / 2);
    assert_int_equal(delta_rig_check(t), 4);
}

static void test_delta_that_is_restored_or_written_again_becomes_whole(void **state) {
    struct delta_rig *const t = *state;
    save_versions(t, 1, SAVE_IN_PLACE);
    struct buf first = {0};
    buf_set(&first, buf_slice(&t->docs.bodies[0]));
    save_versions(t, 3, SAVE_IN_PLACE);
    delta_rig_gc(t);
    assert_true(level_of(t, 0) > 0 && level_of(t, 2) > 0);
    document_restore(&t->docs, 2);
    run_background_round(t);
    assert_present_is_whole(t);
    buf_set(&t->docs.bodies[0], buf_slice(&first));
    buf_free(&first);
    assert_true(level_of(t, 0) > 0);
    document_save(&t->docs, 0, SAVE_IN_PLACE);
    delta_rig_reopen(t);
    run_background_round(t);
    assert_int_equal(level_of(t, 0), 0);
    assert_int_equal(delta_rig_check(t), 6);
}

static void test_thinning_moves_deltas_to_the_versions_that_stay(void **state) {
    struct delta_rig *const t = *state;
    save_in_packs_of_their_own(t, 12);
    delta_rig_gc(t);
    delta_rig_snapshot(t, 1);
    delta_rig_snapshot(t, 6);
    keep_only_snapshots(t);
    const uint64_t before = blob_bytes(t);
    delta_rig_gc(t);
    assert_true(blob_bytes(t) < before && level_of(t, 1) > 0 && level_of(t, 6) > 0);
    assert_int_equal(delta_rig_check(t), 3);
}

static void test_thinned_history_keeps_no_more_whole_versions_than_it_needs(void **state) {
    struct delta_rig *const t = *state;
    for (size_t day = 0; day < 6; day++) {
        store_rig_retain(t->store, "all:forever");
        save_versions(t, DELTA_MAX_LEVEL + 4, SAVE_BY_RENAME);
        delta_rig_gc(t);
        keep_only_snapshots(t);
        delta_rig_gc(t);
    }
    assert_int_equal(delta_rig_check(t), 6);
    assert_in_range(blob_bytes(t), BODY_BYTES, 3 * BODY_BYTES);
}

static void test_purge_of_a_base_keeps_its_dependants_and_none_of_its_own_bytes(void **state) {
    struct delta_rig *const t = *state;
    save_in_packs_of_their_own(t, 5);
    delta_rig_gc(t);
    for (uint64_t row = 3; row <= 5; row += 2) {
        const vv_slice secret = document_secret(row, (uint8_t[SECRET_BYTES]){0});
        assert_non_null(mem_env_search(t->store->env, secret));
        assert_ok(document_erase(&t->docs, row));
        assert_secret_is_gone(t->store->env, row);
    }
    assert_int_equal(delta_rig_check(t), 3);
    assert_in_range(blob_bytes(t), BODY_BYTES, 3 * BODY_BYTES / 2);
}

static void test_max_gives_up_no_history_that_deltas_make_room_for(void **state) {
    struct delta_rig *const t = *state;
    document_fill(&t->docs, 0, (size_t)8 * BODY_BYTES);
    save_versions(t, 16, SAVE_BY_RENAME);
    mem_env_pass_time(t->store->env, 2 * VV_NS_PER_DAY);
    store_rig_retain(t->store, "all:forever+max:1M");
    delta_rig_gc(t);
    assert_true(mem_env_stored_bytes(t->store->env) < VV_MIB);
    assert_int_equal(delta_rig_check(t), 16);
}

/* ---- Faults ---- */

/* The first version comes back and the last is given up, so that the deltas turn round. */
static void reverse_deltas(struct delta_rig *t) {
    save_in_packs_of_their_own(t, 4);
    delta_rig_gc(t);
    assert_ok(delta_rig_replicate(t));
    document_restore(&t->docs, 0);
    delta_rig_snapshot(t, 1);
    delta_rig_snapshot(t, 3);
    keep_only_snapshots(t);
    mem_env_pass_time(t->store->env, VV_NS_PER_HOUR);
}

static void test_power_cut_at_any_call_of_a_collection_loses_nothing(void **state) {
    struct delta_rig *const t = *state;
    test_silence_log();
    reverse_deltas(t);
    store_rig_close(t->store);
    struct env *const start = t->store->env;
    for (uint64_t call = 1, was_cut = true; was_cut; call++) {
        t->store->env = mem_env_clone(start);
        delta_rig_open(t);
        mem_env_fail_call(t->store->env, call, MEM_FAULT_POWER_CUT);
        (void)varve_gc(t->docs.db, NULL, &test_error);
        was_cut = mem_env_disarm(t->store->env);
        delta_rig_cut_power(t, MEM_LOSE_SOME);
        assert_true(delta_rig_check(t) >= 3);
        delta_rig_gc(t);
        assert_int_equal(delta_rig_check(t), 3);
        assert_true(level_of(t, 4) == 0 && level_of(t, 3) > 0);
        store_rig_close(t->store);
        mem_env_free(t->store->env);
    }
    t->store->env = start;
    delta_rig_open(t);
}

static void test_power_cut_at_any_call_leaves_a_replica_without_loops(void **state) {
    struct delta_rig *const t = *state;
    test_silence_log();
    reverse_deltas(t);
    delta_rig_gc(t);
    struct env *const start = t->replica;
    for (uint64_t call = 1, was_cut = true; was_cut; call++) {
        t->replica = mem_env_clone(start);
        t->replicated = 4;
        mem_env_fail_call(t->replica, call, MEM_FAULT_POWER_CUT);
        (void)delta_rig_replicate(t);
        was_cut = mem_env_disarm(t->replica);
        mem_env_reboot(t->replica, MEM_LOSE_SOME);
        assert_true(delta_rig_check_replica(t) >= 2);
        assert_ok(delta_rig_replicate(t));
        assert_int_equal(delta_rig_check_replica(t), 3);
        assert_true(mem_env_stored_bytes(t->replica) < (uint64_t)2 * BODY_BYTES);
        mem_env_free(t->replica);
    }
    t->replica = start;
}

static void damage(struct delta_rig *t, struct varve_blob blob) {
    struct pack_record record = {0};
    assert_true(assert_ok(packs_find(t->docs.db->packs, &blob, &record, &test_error)) == 1);
    struct buf *const pack =
        mem_env_content(t->store->env, object_name(OBJECT_PACK, blob.pack).text);
    assert_non_null(pack);
    pack->ptr[record.offset + FRAME_HEAD_BYTES] ^= 1;
    delta_rig_reopen(t);
}

static int note_lost_row(void *is_named, const struct finding *finding, vv_error *err) {
    (void)err;
    if (finding->loss) ((bool *)is_named)[load_u64(finding->loss->first_row.ptr)] = true;
    return 0;
}

static int ignore_finding(void *context, const struct finding *finding, vv_error *err) {
    (void)context, (void)finding, (void)err;
    return 0;
}

static void repair(struct delta_rig *t, struct env *replica) {
    store_rig_close(t->store);
    const struct repair_options options = {.replica = replica, .reporter = {ignore_finding, NULL}};
    assert_ok(fsck_repair(t->store->env, &options, &test_error));
    delta_rig_open(t);
}

static void test_damage_to_a_live_blob_loses_one_chain_which_fsck_names(void **state) {
    enum {
        VERSIONS = 2 * DELTA_MAX_LEVEL
    };
    struct delta_rig *const t = *state;
    save_versions(t, VERSIONS, SAVE_BY_RENAME);
    delta_rig_gc(t);
    damage(t, version_blob(&t->docs, VERSIONS - 1, LAST_CHUNK));
    bool is_named[VERSIONS + 1] = {0};
    assert_ok(fsck_check(t->docs.db, &(struct reporter){note_lost_row, is_named}, &test_error));
    for (int repairs = 0; repairs < 2; repairs++) {
        size_t lost = 0;
        for (size_t i = 0; i < VERSIONS; i++) {
            const struct version *const v = &t->docs.versions.at[i];
            assert_int_equal(version_read(t->docs.db, v), is_named[v->row] ? -EBADMSG : 0);
            lost += is_named[v->row];
        }
        assert_in_range(lost, 2, DELTA_MAX_LEVEL + 1);
        repair(t, NULL);
        assert_store_is_clean(t->docs.db);
    }
    /* Deltas that are lost must not hold up a purge of their other bases. */
    const struct varve_blob other = version_blob(&t->docs, VERSIONS - 1, LAST_CHUNK - 1);
    assert_ok(document_erase(&t->docs, VERSIONS));
    assert_int_equal(packs_has(t->docs.db->packs, &other, &test_error), 0);
    assert_store_is_clean(t->docs.db);
}

static void test_repair_takes_a_base_from_a_replica_whose_deltas_run_the_other_way(void **state) {
    struct delta_rig *const t = *state;
    reverse_deltas(t);
    delta_rig_gc(t);
    damage(t, version_blob(&t->docs, 4, LAST_CHUNK));
    assert_int_equal(version_read(t->docs.db, &t->docs.versions.at[3]), -EBADMSG);
    repair(t, t->replica);
    assert_int_equal(delta_rig_check(t), 3);
}

static void test_sweep_spares_the_bases_of_a_delta_that_it_cannot_read(void **state) {
    struct delta_rig *const t = *state;
    save_in_packs_of_their_own(t, 4);
    delta_rig_gc(t);
    delta_rig_snapshot(t, 0);
    const struct varve_blob blob = version_blob(&t->docs, 0, LAST_CHUNK);
    damage(t, blob);
    keep_only_snapshots(t);
    assert_fails(varve_gc(t->docs.db, NULL, &test_error), -EBADMSG);
    save_versions(t, 1, SAVE_BY_RENAME);
    assert_fails(varve_gc(t->docs.db, NULL, &test_error), -EBADMSG);
    assert_true(level_of(t, 3) > 0); /* Deltas are made all the same. */
    damage(t, blob);                 /* That puts it right again. */
    assert_int_equal(delta_rig_check(t), 3);
    delta_rig_gc(t);
    assert_int_equal(delta_rig_check(t), 3);
}

static void collect_without_a_sweep(struct delta_rig *t) {
    const struct gc *const gc = &t->docs.db->collector.gc;
    assert_ok(gc->ops->thin(gc->context, (struct time_window){0}, &test_error));
    assert_ok(gc->ops->reclaim(gc->context, true, &test_error));
}

static void test_update_of_a_replica_refuses_a_store_that_has_lost_a_base(void **state) {
    struct delta_rig *const t = *state;
    save_in_packs_of_their_own(t, 3);
    delta_rig_gc(t);
    delta_rig_snapshot(t, 0);
    const struct varve_blob base = version_blob(&t->docs, 1, LAST_CHUNK);
    keep_only_snapshots(t);
    collect_without_a_sweep(t); /* So that only a delta needs that pack. */
    assert_ok(delta_rig_replicate(t));
    object_remove(t->store->env, OBJECT_PACK, base.pack);
    delta_rig_reopen(t);
    assert_fails_saying(delta_rig_replicate(t), -EBADMSG, "base");
    assert_int_equal(delta_rig_check_replica(t), 2);
}

/* The replica has that delta with an earlier base. */
static void test_garbage_delta_without_its_base_does_not_stop_an_update(void **state) {
    struct delta_rig *const t = *state;
    save_in_packs_of_their_own(t, 4);
    delta_rig_gc(t);
    assert_ok(delta_rig_replicate(t));
    const struct varve_blob base = version_blob(&t->docs, 2, LAST_CHUNK);
    delta_rig_snapshot(t, 0);
    delta_rig_snapshot(t, 2);
    keep_only_snapshots(t);
    delta_rig_gc(t);

    document_fill(&t->docs, 0, BODY_BYTES);
    document_save(&t->docs, 0, SAVE_BY_RENAME);
    delta_rig_snapshot(t, 4);
    for (const char *const *name = (const char *[]){"v0", "v2", "v3", NULL}; *name; name++)
        assert_ok(varve_snapshot_delete(t->docs.db, *name, &test_error));
    collect_without_a_sweep(t);
    object_remove(t->store->env, OBJECT_PACK, base.pack); /* As a sweep that is cut short does. */
    object_remove(t->store->env, OBJECT_PACK_INDEX, base.pack);
    delta_rig_reopen(t);
    assert_ok(delta_rig_replicate(t));
    assert_int_equal(delta_rig_check_replica(t), 1);
}

static void test_update_counts_the_bytes_of_the_deltas_that_it_makes_whole(void **state) {
    struct delta_rig *const t = *state;
    reverse_deltas(t);
    delta_rig_gc(t);
    struct copy_result result;
    assert_ok(
        copy_store(t->docs.db, t->replica, &(struct replica_options){0}, &result, &test_error));
    assert_true(result.bytes > BODY_BYTES / 2);
}

static void test_reference_to_a_delta_whose_base_was_swept_is_stale(void **state) {
    struct delta_rig *const t = *state;
    save_in_packs_of_their_own(t, 3);
    delta_rig_gc(t);
    const struct varve_blob delta = version_blob(&t->docs, 0, LAST_CHUNK);
    object_remove(t->store->env, OBJECT_PACK, version_blob(&t->docs, 1, LAST_CHUNK).pack);
    delta_rig_reopen(t);
    const struct varve_column column = column_in("copy");
    varve_put_reference(t->store->batch, t->docs.table, &column, VARVE_AUTO_VERSION, &delta);
    assert_fails(varve_batch_commit(t->store->batch, NULL, &test_error), -ESTALE);
}

static uint64_t disk_bytes;

static enum env_room room_on_a_small_disk(struct env *env) {
    return mem_env_stored_bytes(env) > disk_bytes ? ROOM_FOR_MAINTENANCE : ROOM_TO_DELETE;
}

static void test_purge_on_a_full_disk_makes_room_for_the_dependants_as_it_goes(void **state) {
    struct delta_rig *const t = *state;
    struct varve_erasure targets[DOCUMENTS];
    uint8_t rows[DOCUMENTS][sizeof(uint64_t)];
    for (unsigned i = 0; i < DOCUMENTS; i++) {
        document_fill(&t->docs, i, (size_t)8 * BODY_BYTES);
        for (int version = 0; version < 2; version++) {
            document_edit(&t->docs, i);
            document_save(&t->docs, i, SAVE_BY_RENAME);
            delta_rig_reopen(t);
            delta_rig_gc(t);
        }
        store_u64(rows[i], t->docs.rows[i]);
        t->docs.versions.at[t->docs.versions.len - 1].is_erased = true;
    }
    for (unsigned i = 0; i < DOCUMENTS; i++)
        targets[i] = (struct varve_erasure){
            t->docs.table, {.row = slice_of(rows[i], sizeof rows[i])}, .whole_row = true};
    static struct env_ops ops;
    ops = *t->store->env->ops;
    ops.room = room_on_a_small_disk;
    t->store->env->ops = &ops;
    disk_bytes = mem_env_stored_bytes(t->store->env) + BODY_BYTES;
    assert_ok(varve_erase(t->docs.db, targets, DOCUMENTS, &test_error));
    assert_int_equal(delta_rig_check(t), DOCUMENTS);
}

/* ---- A reader beside the collector ---- */

struct reader {
    struct varve *db;
    struct varve_blob blob;
    uint8_t wanted[DOCUMENT_CHUNK_BYTES];
    _Atomic bool must_stop;
    vv_error failure;
};

static void *read_again_and_again(void *argument) {
    struct reader *const r = argument;
    uint8_t got[DOCUMENT_CHUNK_BYTES];
    vv_error err;
    while (!r->must_stop && !r->failure.code) {
        if (varve_blob_read(r->db, &r->blob, 0, r->blob.size, got, &err) < 0)
            r->failure = err;
        else if (memcmp(got, r->wanted, r->blob.size) != 0)
            vv_error_set(&r->failure, -EIO, "wrong bytes");
    }
    return NULL;
}

static void test_delta_stays_readable_while_its_bases_come_and_go(void **state) {
    struct delta_rig *const t = *state;
    save_versions(t, 1, SAVE_BY_RENAME);
    delta_rig_snapshot(t, 0);
    store_rig_retain(t->store, "all:3m");
    struct reader r = {.db = t->docs.db, .blob = version_blob(&t->docs, 0, LAST_CHUNK - 1)};
    assert_ok(varve_blob_read(r.db, &r.blob, 0, r.blob.size, r.wanted, &test_error));
    pthread_t thread;
    assert_ok(thread_start(&thread, "reader", read_again_and_again, &r, &test_error));
    for (int i = 0; i < 60; i++) {
        save_versions(t, 2, SAVE_BY_RENAME);
        delta_rig_gc(t);
    }
    r.must_stop = true;
    pthread_join(thread, NULL);
    assert_string_equal(r.failure.msg, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DELTA_TEST(test_shifted_versions_take_little_however_they_were_saved),
        DELTA_TEST(test_chains_are_bounded_also_when_they_grow_a_version_at_a_time),
        DELTA_TEST(test_blob_without_a_base_is_read_only_once_even_across_opens),
        DELTA_TEST(test_background_waits_for_the_next_version_and_needs_no_later_commit),
        DELTA_TEST(test_delta_that_is_restored_or_written_again_becomes_whole),
        DELTA_TEST(test_thinning_moves_deltas_to_the_versions_that_stay),
        DELTA_TEST(test_thinned_history_keeps_no_more_whole_versions_than_it_needs),
        DELTA_TEST(test_purge_of_a_base_keeps_its_dependants_and_none_of_its_own_bytes),
        DELTA_TEST(test_max_gives_up_no_history_that_deltas_make_room_for),
        DELTA_TEST(test_power_cut_at_any_call_of_a_collection_loses_nothing),
        DELTA_TEST(test_power_cut_at_any_call_leaves_a_replica_without_loops),
        DELTA_TEST(test_damage_to_a_live_blob_loses_one_chain_which_fsck_names),
        DELTA_TEST(test_repair_takes_a_base_from_a_replica_whose_deltas_run_the_other_way),
        DELTA_TEST(test_sweep_spares_the_bases_of_a_delta_that_it_cannot_read),
        DELTA_TEST(test_update_of_a_replica_refuses_a_store_that_has_lost_a_base),
        DELTA_TEST(test_garbage_delta_without_its_base_does_not_stop_an_update),
        DELTA_TEST(test_update_counts_the_bytes_of_the_deltas_that_it_makes_whole),
        DELTA_TEST(test_reference_to_a_delta_whose_base_was_swept_is_stale),
        DELTA_TEST(test_purge_on_a_full_disk_makes_room_for_the_dependants_as_it_goes),
        DELTA_TEST(test_delta_stays_readable_while_its_bases_come_and_go),
    };
    return RUN_TESTS(tests);
}
