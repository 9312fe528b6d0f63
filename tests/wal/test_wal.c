/* The records here are numbered from 1 by their time, and replay must yield an unbroken run. */
#include <semaphore.h>
#include <stdlib.h>

#include "base/endian.h"
#include "base/env/local.h"
#include "base/env/object.h"
#include "base/thread.h"
#include "tests/support/files.h"
#include "tests/support/mem_env.h"
#include "tests/support/rng.h"
#include "tests/support/test.h"
#include "wal/wal.h"

enum {
    TYPE = 9,
    MAX_BODY = 40,
};

struct rig {
    struct env *env;
    struct wal *wal;
    int64_t first; /* As of the latest replay; 0 if it had no record. */
    int64_t last;  /* Replayed or appended. */
    int64_t known_synced;
    int64_t rejected;
    int dependency_failure;
    bool holds_sync; /* The next sync posts `sync_began`, and waits for `may_sync`. */
    sem_t sync_began;
    sem_t may_sync;
};

static vv_slice body_of(int64_t number, uint8_t space[MAX_BODY]) {
    struct rng rng = rng_fork(&(struct rng){(uint64_t)number});
    rng_fill(&rng, space, MAX_BODY);
    return slice_of(space, rng_below(&rng, MAX_BODY));
}

static int replay(void *context, const struct wal_record *record, bool was_synced, vv_error *err) {
    (void)err;
    struct rig *const t = context;
    if (record->time == t->rejected) return WAL_REJECT;
    uint8_t space[MAX_BODY];
    assert_int_equal(record->type, TYPE);
    assert_slice_equal(record->body, body_of(record->time, space));
    if (t->first) assert_int_equal(record->time, t->last + 1);
    if (!t->first) t->first = record->time;
    t->last = record->time;
    if (was_synced) t->known_synced = record->time;
    return WAL_ACCEPT;
}

static int sync_dependencies(struct rig *t, vv_error *err) {
    if (t->holds_sync) {
        t->holds_sync = false;
        sem_post(&t->sync_began);
        sem_wait(&t->may_sync);
    }
    return t->dependency_failure ? vv_fail(err, t->dependency_failure, "no pack") : 0;
}

static int try_sync(struct rig *t, vv_error *err) {
    const int leads = wal_begin_sync(t->wal, err);
    return leads <= 0 ? leads : wal_end_sync(t->wal, sync_dependencies(t, err), err);
}

static void close_log(struct rig *t) {
    wal_close(t->wal);
    t->wal = NULL;
}

static int reopen(struct rig *t) {
    close_log(t);
    t->first = t->last = t->known_synced = 0;
    return wal_open(t->env, replay, t, &t->wal, &test_error);
}

static void cut_power(struct rig *t, enum mem_loss loss) {
    close_log(t);
    mem_env_reboot(t->env, loss);
}

static int try_append(struct rig *t) {
    uint8_t space[MAX_BODY];
    const struct wal_record record = {TYPE, t->last + 1, body_of(t->last + 1, space)};
    int rc = wal_append(t->wal, &record, &test_error);
    if (rc == WAL_SYNC_FIRST && (rc = try_sync(t, &test_error)) == 0)
        rc = wal_append(t->wal, &record, &test_error);
    t->last += rc == 0;
    return rc;
}

static void append(struct rig *t, int count) {
    for (int i = 0; i < count; i++) assert_ok(try_append(t));
}

static void sync_and_mark(struct rig *t) {
    assert_ok(try_sync(t, &test_error));
    assert_ok(wal_mark_synced(t->wal, &test_error));
}

static void assert_replays(struct rig *t, int64_t first, int64_t last) {
    assert_ok(reopen(t));
    assert_int_equal(t->first, first);
    assert_int_equal(t->last, last);
}

static struct buf *segment(struct rig *t, uint64_t id) {
    struct buf *const bytes = mem_env_content(t->env, object_name(OBJECT_LOG, id).text);
    assert_non_null(bytes);
    return bytes;
}

static int setup(void **state) {
    struct rig *const t = test_alloc(sizeof *t);
    *state = t;
    t->env = mem_env_new(1);
    sem_init(&t->sync_began, 0, 0);
    sem_init(&t->may_sync, 0, 0);
    assert_ok(wal_create(t->env, &test_error));
    return reopen(t);
}

static int teardown(void **state) {
    struct rig *const t = *state;
    close_log(t);
    mem_env_free(t->env);
    free(t);
    return 0;
}

static void test_wal_keeps_through_a_power_cut_what_was_synced_or_replayed(void **state) {
    struct rig *const t = *state;
    append(t, 3);
    assert_ok(try_sync(t, &test_error));
    append(t, 2);
    cut_power(t, MEM_LOSE_ALL);
    assert_replays(t, 1, 3);
    append(t, 4);
    assert_replays(t, 1, 7);
    cut_power(t, MEM_LOSE_ALL);
    assert_replays(t, 1, 7);
}

static void test_wal_replay_stops_at_a_tail_torn_at_any_byte(void **state) {
    struct rig *const t = *state;
    append(t, 2);
    assert_ok(try_sync(t, &test_error));
    size_t ends[6] = {[2] = segment(t, 1)->len};
    for (size_t i = 3; i < VV_COUNT(ends); i++) {
        append(t, 1);
        ends[i] = segment(t, 1)->len;
    }
    for (int64_t whole = 5; segment(t, 1)->len > ends[2];) {
        if (--segment(t, 1)->len < ends[whole]) whole--;
        assert_replays(t, 1, whole);
    }
}

static void test_wal_records_beyond_an_unsynced_hole_never_return(void **state) {
    struct rig *const t = *state;
    append(t, 2);
    const size_t hole = segment(t, 1)->len;
    append(t, 3);
    segment(t, 1)->ptr[hole] ^= 1;
    assert_replays(t, 1, 2);
    append(t, 1);
    segment(t, 1)->ptr[hole] ^= 1;
    assert_replays(t, 1, 3);
}

static void assert_any_damage_is_refused(struct rig *t, size_t end) {
    for (size_t at = HEADER_BYTES; at < end; at++) {
        segment(t, 1)->ptr[at] ^= 0x40;
        assert_fails_saying(reopen(t), -EBADMSG, "01.log: damage at byte");
        segment(t, 1)->ptr[at] ^= 0x40;
    }
}

static void test_wal_tells_damage_in_the_middle_from_a_torn_tail(void **state) {
    struct rig *const t = *state;
    append(t, 3);
    assert_ok(try_sync(t, &test_error));
    const size_t synced = segment(t, 1)->len;
    append(t, 1);
    assert_any_damage_is_refused(t, synced);
    assert_replays(t, 1, 4);
    assert_int_equal(t->known_synced, 3);
}

static void test_wal_mark_exposes_damage_to_the_last_records(void **state) {
    struct rig *const t = *state;
    append(t, 3);
    const size_t synced = segment(t, 1)->len;
    sync_and_mark(t);
    const uint64_t calls = mem_env_call_count(t->env);
    sync_and_mark(t);
    assert_int_equal(mem_env_call_count(t->env), calls); /* An idle log leaves the disk alone. */
    assert_any_damage_is_refused(t, synced);
    assert_replays(t, 1, 3);
}

static void test_wal_refuses_an_earlier_segment_that_is_damaged_short_or_gone(void **state) {
    struct rig *const t = *state;
    append(t, 3);
    (void)wal_roll(t->wal);
    append(t, 1);
    assert_any_damage_is_refused(t, segment(t, 1)->len);
    segment(t, 1)->len = HEADER_BYTES;
    assert_fails_saying(reopen(t), -EBADMSG, "01.log");
    object_remove(t->env, OBJECT_LOG, 1);
    assert_fails_saying(reopen(t), -EBADMSG, "01.log");
}

static void test_wal_refuses_an_unknown_version_by_name(void **state) {
    struct rig *const t = *state;
    append(t, 1);
    store_u32(segment(t, 1)->ptr + HEADER_MAGIC_BYTES, 77);
    assert_fails_saying(reopen(t), -EPROTONOSUPPORT, "01.log: has format 77");
}

static void test_wal_trim_drops_the_records_before_a_roll(void **state) {
    struct rig *const t = *state;
    append(t, 3);
    const uint64_t boundary = wal_roll(t->wal);
    append(t, 2);
    assert_int_equal(wal_bytes(t->wal), segment(t, 1)->len + segment(t, 2)->len);
    assert_ok(wal_trim(t->wal, boundary, &test_error));
    assert_null(mem_env_content(t->env, object_name(OBJECT_LOG, 1).text));
    assert_int_equal(wal_bytes(t->wal), segment(t, 2)->len);
    assert_replays(t, 4, 5);

    assert_ok(wal_trim(t->wal, wal_roll(t->wal), &test_error));
    assert_int_equal(wal_bytes(t->wal), 0);
    cut_power(t, MEM_LOSE_ALL);
    assert_replays(t, 0, 0);
    assert_null(mem_env_name(t->env, 1)); /* Only the list is left. */
}

static void test_wal_ends_for_good_before_a_rejected_record(void **state) {
    struct rig *const t = *state;
    append(t, 5);
    t->rejected = 3;
    assert_replays(t, 1, 2);
    t->rejected = 0;
    append(t, 1);
    assert_replays(t, 1, 3);
}

static void test_wal_carries_on_after_a_short_write(void **state) {
    struct rig *const t = *state;
    for (int i = 0; i < 20; i++) {
        append(t, 1);
        mem_env_fail_call(t->env, 1, MEM_FAULT_SHORT_WRITE);
        assert_fails(try_append(t), -ENOSPC);
    }
    append(t, 1);
    assert_replays(t, 1, 21);
}

static void test_wal_takes_nothing_after_a_failed_sync(void **state) {
    struct rig *const t = *state;
    append(t, 1);
    mem_env_fail_call(t->env, 1, MEM_FAULT_EIO);
    assert_fails(try_sync(t, &test_error), -EIO);
    assert_fails(try_sync(t, &test_error), -EIO);
    assert_fails_saying(try_append(t), -EIO, "opened again");
}

static void test_wal_is_not_synced_ahead_of_its_dependencies(void **state) {
    struct rig *const t = *state;
    append(t, 1);
    t->dependency_failure = -EIO;
    assert_fails_saying(try_sync(t, &test_error), -EIO, "no pack");
    cut_power(t, MEM_LOSE_ALL);
    t->dependency_failure = 0;
    assert_replays(t, 0, 0);
}

static void test_wal_leaves_the_sync_before_a_new_segment_to_its_caller(void **state) {
    struct rig *const t = *state;
    append(t, 2);
    (void)wal_roll(t->wal);
    const uint64_t calls = mem_env_call_count(t->env);
    assert_int_equal(wal_append(t->wal, &(struct wal_record){.type = TYPE}, &test_error),
                     WAL_SYNC_FIRST);
    assert_int_equal(mem_env_call_count(t->env), calls);
    append(t, 1);
    assert_replays(t, 1, 3);
}

static void test_wal_does_not_vouch_for_a_record_that_came_during_a_sync(void **state) {
    struct rig *const t = *state;
    append(t, 2);
    assert_int_equal(wal_begin_sync(t->wal, &test_error), 1);
    append(t, 1);
    assert_ok(wal_end_sync(t->wal, 0, &test_error));
    assert_ok(wal_mark_synced(t->wal, &test_error));
    assert_replays(t, 1, 3);
    assert_int_equal(t->known_synced, 2);
}

static void *sync_log(void *rig) {
    vv_error err;
    return try_sync(rig, &err) == 0 ? rig : NULL;
}

static void test_wal_callers_that_wait_together_share_one_sync(void **state) {
    struct rig *const t = *state;
    pthread_t callers[8];
    append(t, 1);
    const uint64_t syncs = mem_env_sync_count(t->env);
    t->holds_sync = true;
    assert_ok(thread_start(&callers[0], "first", sync_log, t, &test_error));
    sem_wait(&t->sync_began);
    for (size_t i = 1; i < VV_COUNT(callers); i++) {
        append(t, 1);
        assert_ok(thread_start(&callers[i], "later", sync_log, t, &test_error));
    }
    sem_post(&t->may_sync);
    for (size_t i = 0; i < VV_COUNT(callers); i++) {
        void *succeeded = NULL;
        pthread_join(callers[i], &succeeded);
        assert_non_null(succeeded);
    }
    assert_int_equal(mem_env_sync_count(t->env) - syncs, 2);
    cut_power(t, MEM_LOSE_ALL);
    assert_replays(t, 1, VV_COUNT(callers));
}

static void test_wal_tells_the_age_of_its_oldest_unsynced_record(void **state) {
    struct rig *const t = *state;
    pthread_t syncer;
    append(t, 1);
    mem_env_pass_time(t->env, 5);
    t->holds_sync = true;
    assert_ok(thread_start(&syncer, "syncer", sync_log, t, &test_error));
    sem_wait(&t->sync_began);
    for (int i = 0; i < 2; i++) {
        append(t, 1);
        mem_env_pass_time(t->env, 1);
    }
    const int64_t during_ns = wal_unsynced_age_ns(t->wal);
    sem_post(&t->may_sync);
    pthread_join(syncer, NULL);
    assert_int_equal(during_ns, 7);
    assert_int_equal(wal_unsynced_age_ns(t->wal), 2);
    sync_and_mark(t);
    mem_env_pass_time(t->env, 1);
    assert_int_equal(wal_unsynced_age_ns(t->wal), 0);
}

static void test_wal_keeps_a_synced_prefix_whenever_the_power_fails(void **state) {
    struct rig *const t = *state;
    struct rng rng = rng_for_test(1);
    for (int round = 0; round < 200; round++) {
        int64_t synced = t->last;
        mem_env_fail_call(t->env, rng_between(&rng, 1, 25), MEM_FAULT_POWER_CUT);
        while (try_append(t) == 0) {
            if (rng_one_in(&rng, 4) && try_sync(t, &test_error) == 0) synced = t->last;
            if (rng_one_in(&rng, 4)) (void)wal_mark_synced(t->wal, &test_error);
            if (rng_one_in(&rng, 10)) (void)wal_roll(t->wal);
        }
        const int64_t attempted = t->last + 1;
        cut_power(t, MEM_LOSE_SOME);
        assert_ok(reopen(t));
        assert_in_range(t->last, synced, attempted);
    }
    assert_true(t->first == 1 && t->last > 200);
}

static void test_wal_padded_for_small_syncs_replays_whole_and_goes_on(void **state) {
    struct rig t = {0};
    assert_ok(env_local_open(*state, false, 0, &t.env, &test_error));
    assert_ok(wal_create(t.env, &test_error));
    assert_ok(reopen(&t));
    for (int i = 0; i < 70; i++) {
        append(&t, 250); /* In all, past the first padding. */
        sync_and_mark(&t);
    }
    append(&t, 3);
    struct buf stored = file_read(path_join(*state, object_name(OBJECT_LOG, 1).text).text);
    assert_true(stored.len > wal_bytes(t.wal));
    buf_free(&stored);
    assert_replays(&t, 1, 17503);
    append(&t, 1);
    assert_replays(&t, 1, 17504);
    close_log(&t);
    t.env->ops->destroy(t.env);
}

#define WAL_TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        WAL_TEST(test_wal_keeps_through_a_power_cut_what_was_synced_or_replayed),
        WAL_TEST(test_wal_replay_stops_at_a_tail_torn_at_any_byte),
        WAL_TEST(test_wal_records_beyond_an_unsynced_hole_never_return),
        WAL_TEST(test_wal_tells_damage_in_the_middle_from_a_torn_tail),
        WAL_TEST(test_wal_mark_exposes_damage_to_the_last_records),
        WAL_TEST(test_wal_refuses_an_earlier_segment_that_is_damaged_short_or_gone),
        WAL_TEST(test_wal_refuses_an_unknown_version_by_name),
        WAL_TEST(test_wal_trim_drops_the_records_before_a_roll),
        WAL_TEST(test_wal_ends_for_good_before_a_rejected_record),
        WAL_TEST(test_wal_carries_on_after_a_short_write),
        WAL_TEST(test_wal_takes_nothing_after_a_failed_sync),
        WAL_TEST(test_wal_is_not_synced_ahead_of_its_dependencies),
        WAL_TEST(test_wal_leaves_the_sync_before_a_new_segment_to_its_caller),
        WAL_TEST(test_wal_does_not_vouch_for_a_record_that_came_during_a_sync),
        WAL_TEST(test_wal_callers_that_wait_together_share_one_sync),
        WAL_TEST(test_wal_tells_the_age_of_its_oldest_unsynced_record),
        WAL_TEST(test_wal_keeps_a_synced_prefix_whenever_the_power_fails),
        FOLDER_TEST(test_wal_padded_for_small_syncs_replays_whole_and_goes_on),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
