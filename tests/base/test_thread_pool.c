#include <sched.h>
#include <stdatomic.h>

#include "base/thread.h"
#include "base/thread_pool.h"
#include "tests/support/test.h"

enum {
    CALLERS = 3,
    JOBS = 300,
};

struct tally {
    _Atomic uint32_t preparing;
    uint32_t prepared[THREAD_POOL_MAX_ITEMS]; /* How often. */
    size_t finished;
    size_t failing;
};

static void prepare(void *context, size_t item) {
    struct tally *const t = context;
    t->preparing++;
    if (item % 16 == 0) sched_yield();
    t->prepared[item]++;
    t->preparing--;
}

static int finish(void *context, size_t item, vv_error *err) {
    struct tally *const t = context;
    if (item != t->finished++ || t->prepared[item] != 1) return vv_fail(err, -EPROTO, "disorder");
    return item == t->failing ? vv_fail(err, -EIO, "as asked") : 0;
}

static bool runs_rightly(struct thread_pool *workers, size_t count, size_t failing) {
    struct tally t = {.failing = failing};
    vv_error err;
    const int status =
        thread_pool_run(workers, &(struct thread_pool_job){&t, count, prepare, finish}, &err);
    return status == (failing < count ? -EIO : 0) && t.finished == VV_MIN(count, failing + 1) &&
           t.preparing == 0;
}

/* Returns NULL if a job went wrong. */
static void *run_jobs(void *workers) {
    static char passed;
    for (size_t i = 0; i < JOBS; i++)
        if (!runs_rightly(workers, i % (THREAD_POOL_MAX_ITEMS + 1),
                          i % 3 ? THREAD_POOL_MAX_ITEMS : i % 50))
            return NULL;
    return &passed;
}

static void test_a_caller_without_a_thread_pool_does_it_all(void **state) {
    (void)state;
    assert_non_null(run_jobs(NULL));
}

static void test_callers_that_share_a_thread_pool_finish_in_order_up_to_a_failure(void **state) {
    (void)state;
    struct thread_pool *const workers = thread_pool_new(THREAD_POOL_WAITS);
    assert_non_null(workers);
    pthread_t callers[CALLERS];
    for (size_t i = 0; i < CALLERS; i++)
        assert_ok(thread_start(&callers[i], "caller", run_jobs, workers, &test_error));
    for (size_t i = 0; i < CALLERS; i++) {
        void *outcome = NULL;
        pthread_join(callers[i], &outcome);
        assert_non_null(outcome);
    }
    thread_pool_free(workers);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_caller_without_a_thread_pool_does_it_all),
        cmocka_unit_test(test_callers_that_share_a_thread_pool_finish_in_order_up_to_a_failure),
    };
    return RUN_TESTS(tests);
}
