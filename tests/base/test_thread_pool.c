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
    uint32_t prepared[CREW_MAX_ITEMS]; /* How often. */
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

static bool runs_rightly(struct crew *crew, size_t count, size_t failing) {
    struct tally t = {.failing = failing};
    vv_error err;
    const int status = crew_run(crew, &(struct crew_job){&t, count, prepare, finish}, &err);
    return status == (failing < count ? -EIO : 0) && t.finished == VV_MIN(count, failing + 1) &&
           t.preparing == 0;
}

/* Returns NULL if a job went wrong. */
static void *run_jobs(void *crew) {
    static char passed;
    for (size_t i = 0; i < JOBS; i++)
        if (!runs_rightly(crew, i % (CREW_MAX_ITEMS + 1), i % 3 ? CREW_MAX_ITEMS : i % 50))
            return NULL;
    return &passed;
}

static void test_a_caller_without_a_crew_does_it_all(void **state) {
    (void)state;
    assert_non_null(run_jobs(NULL));
}

static void test_callers_that_share_a_crew_finish_in_order_up_to_a_failure(void **state) {
    (void)state;
    struct crew *const crew = crew_new(CREW_WAITS);
    assert_non_null(crew);
    pthread_t callers[CALLERS];
    for (size_t i = 0; i < CALLERS; i++)
        assert_ok(thread_start(&callers[i], "caller", run_jobs, crew, &test_error));
    for (size_t i = 0; i < CALLERS; i++) {
        void *outcome = NULL;
        pthread_join(callers[i], &outcome);
        assert_non_null(outcome);
    }
    crew_free(crew);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_caller_without_a_crew_does_it_all),
        cmocka_unit_test(test_callers_that_share_a_crew_finish_in_order_up_to_a_failure),
    };
    return RUN_TESTS(tests);
}
