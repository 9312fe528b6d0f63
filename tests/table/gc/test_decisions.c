/* What the garbage collector decides, for a local store and a cluster alike. Its steps here touch
 * no file: they only keep count of a store's size. */
#include <errno.h>

#include "base/thread.h"
#include "table/gc.h"
#include "tests/table/store_rig.h"

struct steps {
    uint64_t stored_bytes;
    uint64_t log_bytes;     /* Part of those, which the flush before a plan frees. */
    uint64_t garbage_bytes; /* Likewise. Each sweep frees up to BYTES_PER_SWEEP. */
    uint64_t max_bytes;
    int full_passes; /* So many calls of `reclaim` find the disk full. */
    int passes;
    int plan_failure;
    bool is_locked;
    bool has_thinned_unlocked;
};

enum {
    BYTES_PER_SWEEP = 100
};

static int lock(void *steps, vv_error *err) {
    (void)err;
    ((struct steps *)steps)->is_locked = true;
    return 0;
}

static void unlock(void *steps) {
    ((struct steps *)steps)->is_locked = false;
}

static int measure(void *steps, uint64_t *stored_bytes, vv_error *err) {
    (void)err;
    *stored_bytes = ((struct steps *)steps)->stored_bytes;
    return 0;
}

static int plan(void *context, struct size_plan *out, vv_error *err) {
    struct steps *const s = context;
    thread_sleep_ms(1); /* So that the work takes time on any clock. */
    s->stored_bytes -= s->log_bytes;
    s->log_bytes = 0;
    *out = (struct size_plan){.max_bytes = s->max_bytes, .stored_bytes = s->stored_bytes};
    return s->plan_failure ? vv_fail(err, s->plan_failure, "no plan") : 0;
}

static int thin(void *context, struct time_window evicted, vv_error *err) {
    (void)evicted, (void)err;
    struct steps *const s = context;
    s->has_thinned_unlocked |= !s->is_locked;
    return 1;
}

static int reclaim(void *context, bool is_thorough, vv_error *err) {
    (void)is_thorough;
    struct steps *const s = context;
    return s->passes++ < s->full_passes ? vv_fail(err, -ENOSPC, "no room to rewrite") : 0;
}

static int sweep(void *context, enum sweep_effort effort, vv_error *err) {
    (void)effort, (void)err;
    struct steps *const s = context;
    const uint64_t freed = VV_MIN(s->garbage_bytes, BYTES_PER_SWEEP);
    s->garbage_bytes -= freed;
    s->stored_bytes -= freed;
    return 0;
}

static int nothing(void *context, vv_error *err) {
    (void)context, (void)err;
    return 0;
}

static int no_deltas(void *context, struct delta_round round, vv_error *err) {
    (void)round;
    return nothing(context, err);
}

static struct gc gc_with(struct steps *steps, void **state) {
    static const struct gc_ops ops = {lock,
                                      unlock,
                                      measure,
                                      plan,
                                      thin,
                                      reclaim,
                                      sweep,
                                      nothing,
                                      .has_erasure = nothing,
                                      .update_deltas = no_deltas};
    struct gc gc;
    gc_init(&gc, &ops, steps, ((struct store_rig *)*state)->db);
    return gc;
}

static void test_gc_tries_again_on_a_full_disk_while_each_pass_frees_space(void **state) {
    struct steps steps = {.stored_bytes = 1000, .garbage_bytes = 300, .full_passes = 2};
    struct gc gc = gc_with(&steps, state);
    uint64_t freed = 0;
    assert_ok(gc_collect(&gc, &freed, &test_error));
    assert_int_equal(steps.passes, 3);
    assert_int_equal(freed, 300);
}

static void test_gc_reports_a_full_disk_once_a_pass_frees_nothing(void **state) {
    struct steps steps = {.stored_bytes = 1000, .garbage_bytes = 100, .full_passes = 50};
    struct gc gc = gc_with(&steps, state);
    assert_fails_saying(gc_collect(&gc, NULL, &test_error), -ENOSPC, "no room to rewrite");
    assert_int_equal(steps.passes, 2);
    assert_false(steps.is_locked);
}

/* How many times as long as it has worked the collector rests after one round. */
static int64_t rest_after_round(struct steps steps, void **state) {
    struct gc gc = gc_with(&steps, state);
    assert_int_equal(gc_run_if_due(&gc, 0, &test_error),
                     steps.plan_failure ? steps.plan_failure : 1);
    return gc.last_collection.rest_ns / gc.last_collection.work_ns;
}

static void test_gc_rests_briefly_only_while_it_keeps_a_store_within_its_max(void **state) {
    const struct steps over = {.stored_bytes = 1000, .garbage_bytes = 100, .max_bytes = 950};
    assert_int_equal(rest_after_round(over, state), 1);

    struct steps over_by_its_log = over;
    over_by_its_log.log_bytes = 100;
    assert_int_equal(rest_after_round(over_by_its_log, state), 20);

    struct steps stuck = over;
    stuck.garbage_bytes = 0;
    assert_int_equal(rest_after_round(stuck, state), 20);

    struct steps failing = over;
    failing.plan_failure = -EIO;
    assert_int_equal(rest_after_round(failing, state), 20);
}

/* A check or a copy holds that lock to keep every time readable. */
static void test_gc_thins_in_the_background_only_with_its_lock(void **state) {
    struct steps steps = {0};
    struct gc gc = gc_with(&steps, state);
    assert_int_equal(gc_run_if_due(&gc, 0, &test_error), 1);
    assert_false(steps.has_thinned_unlocked);
    assert_int_equal(gc_run_if_due(&gc, VARVE_FOREVER, &test_error), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_gc_tries_again_on_a_full_disk_while_each_pass_frees_space),
        STORE_TEST(test_gc_reports_a_full_disk_once_a_pass_frees_nothing),
        STORE_TEST(test_gc_rests_briefly_only_while_it_keeps_a_store_within_its_max),
        STORE_TEST(test_gc_thins_in_the_background_only_with_its_lock),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
